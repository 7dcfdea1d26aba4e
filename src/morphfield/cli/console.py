"""Progress, warnings and errors, all on standard error."""

import logging
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from morphfield.errors import InputError
from morphfield.options.groups import Progress
from morphfield.wording import FLAGS, log, spelled

# In a log file, a long stage gets a line this often.
_SECONDS_BETWEEN_LINES = 10


def printable(text: str) -> str:
    """Returns the text with control characters escaped, since those in a file's name must not reach the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def say(text: str) -> None:
    """Prints a line to standard error, with its options spelled as flags."""
    print(printable(spelled(text)), file=sys.stderr, flush=True)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


class _ProgressLines:
    """Shows progress as plain lines, for a log file."""

    def __init__(self) -> None:
        self._stage, self._last_printed = "", 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage != self._stage or time.monotonic() - self._last_printed > _SECONDS_BETWEEN_LINES:
            say(f"{stage}: {done} of {total}" if done else f"{stage} ...")
            self._stage, self._last_printed = stage, time.monotonic()


@contextmanager
def _progress() -> Iterator[Progress]:
    """Yields a progress callback, which draws a bar on a terminal and prints lines elsewhere."""
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)


@contextmanager
def running(flags: Mapping[str, str]) -> Iterator[Progress]:
    """Yields a progress callback. Bad input ends the command with its message and status 2."""
    handler, spelling = _Warnings(), FLAGS.set(flags)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with _progress() as progress:
            yield progress
    except InputError as error:
        say(f"error: {error}")
        raise SystemExit(2) from None
    except MemoryError:
        say("error: out of memory; try fewer --points or --jobs")
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        say("interrupted")
        raise SystemExit(130) from None
    finally:
        log.removeHandler(handler)
        FLAGS.reset(spelling)
