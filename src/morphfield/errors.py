"""The errors that users are meant to see."""


class InputError(ValueError):
    """Input or usage that cannot work. The message names the cause and the next step."""


class Crashed(InputError):
    """One row of a stage brought down every process that tried it."""

    def __init__(self, stage: str, row: int) -> None:
        super().__init__(f"a process died in '{stage}', twice on the same work; if memory is short, try fewer `jobs`")
        self.stage, self.row = stage, row
        self.subject: int | None = None  # its number in the cohort, if the stage's rows are subjects


class NotASubject(InputError):
    """A file among the shapes that is something else: a table of covariates, a photograph or an archive."""


class Absent(InputError):
    """An object that a subject's file does not hold."""
