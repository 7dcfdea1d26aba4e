"""Running `prepare` over a cohort, and deciding who is in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from morphfield.cohort.norms import Norm, with_one_skin
from morphfield.cohort.prepare import DAMAGED, Rules, conformed, prepare
from morphfield.cohort.screening import screened
from morphfield.cohort.source import Source
from morphfield.cohort.units import shared_coordinates
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.grooming.subject import Excluded, Subject
from morphfield.io.shapes import needs_native_reader
from morphfield.wording import listed, log

T = TypeVar("T")
FEWEST_SUBJECTS = 3


@dataclass(frozen=True)
class Admission:
    """The one way that a subject fails: it is named with its cause, and the rest go on if they may."""

    strict: bool = False
    fewest: int = FEWEST_SUBJECTS
    quiet: bool = False  # for subjects that will be read, and reported, again
    excluded: list[Excluded] = field(default_factory=list)  # so far

    def kept(self, outcomes: Sequence[T | Excluded]) -> list[T]:
        failed, kept = (
            [o for o in outcomes if isinstance(o, Excluded)],
            [o for o in outcomes if not isinstance(o, Excluded)],
        )
        for each in () if self.quiet else failed:
            log.warning("%s %s: %s", "left out" if each.status == "excluded" else each.status, each.name, each.cause)
        self.excluded.extend(each for each in failed if each.status != "passed over")
        first = "".join(f" ({each.name}: {each.cause})" for each in (self.excluded or failed)[:1])
        if len(kept) < self.fewest:
            need = f"a model needs at least {self.fewest} usable subjects and there are {len(kept)}"
            advice = f"{len(self.excluded)} could not be used" if self.excluded else "add more"
            raise InputError(f"{need if self.fewest > 1 else 'there is no usable subject'}; {advice}{first}")
        if self.excluded and self.strict:
            raise InputError(
                f"with `strict=True` every subject must be usable, and {len(self.excluded)} cannot be{first}"
            )
        return kept

    def check_images(self, subjects: Sequence[Subject], fewest: int) -> None:
        faults = [f"{subject.name}: {subject.image_fault}" for subject in subjects if subject.image_fault]
        if faults and (self.strict or len(subjects) - len(faults) < fewest):
            need = (
                "with `strict=True` every subject needs a usable image"
                if self.strict
                else f"{fewest} or more usable images are needed"
            )
            raise InputError(f"{need}, and {len(faults)} of {len(subjects)} lack one ({faults[0]})")


def each_source(
    stage: str, work: Callable[[Source], T | Excluded], sources: Sequence[Source], runner: Runner
) -> list[T | Excluded]:
    """A source that crashes its process is tried once more without its image, which may be what is damaged."""
    paths = [path for each in sources for path in (*each.paths, each.image) if isinstance(path, Path)]
    found = runner.guarded(stage, work, sources, any(map(needs_native_reader, paths)))
    again = {
        k: replace(sources[k], image=DAMAGED)
        for k, each in enumerate(found)
        if each is None and sources[k].image is not None
    }
    for k, each in zip(again, runner.guarded(stage, work, list(again.values()), True) if again else (), strict=True):
        found[k] = each
    cause = "it is damaged or too large, and crashed the process that had it; export it again"
    return [source.excluded(cause) if each is None else each for source, each in zip(sources, found, strict=True)]


def prepared(sources: Sequence[Source], rules: Rules, admission: Admission, runner: Runner) -> list[Subject]:
    """Made like each other, and screened."""
    subjects = with_one_skin(admission.kept(each_source("Reading", partial(prepare, rules=rules), sources, runner)))
    flat, solid = ([subject.name for subject in subjects if subject.dim == dim] for dim in (2, 3))
    if flat and solid:
        raise InputError(
            f"2D shapes ({listed(flat, 2)}) are mixed with 3D ones ({listed(solid, 2)}); build a study of each kind"
        )
    shared_coordinates(subjects)
    norms = {
        name: Norm.of_cohort([s.objects[name] for s in subjects], own.as_given) for name, own in rules.groomings.items()
    }
    found = runner.guarded("Repairing", partial(conformed, replace(rules, norms=norms)), subjects, False)
    subjects = admission.kept(
        [own or s.excluded(crash_cause("Repairing")) for s, own in zip(subjects, found, strict=True)]
    )
    admission.check_images(subjects, min(2, admission.fewest))
    return screened(subjects)


def crash_cause(stage: str) -> str:
    return f"it crashed the process that had it, in '{stage}'; check the file, or repair the shape"
