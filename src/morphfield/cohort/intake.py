"""Running `prepare` over a cohort, and deciding who is in it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median_low, mode
from typing import TypeVar

from morphfield.cohort.defects import defects_of
from morphfield.cohort.norms import Norm, with_one_skin
from morphfield.cohort.prepare import DAMAGED, Rules, conformed, prepare
from morphfield.cohort.segment_names import usual_name
from morphfield.cohort.source import Source
from morphfield.cohort.spaces import in_space
from morphfield.cohort.units import shared_coordinates, with_one_scale
from morphfield.covariates.selection import several
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.jumps import jump_limit
from morphfield.grooming.masks import AT_THE_EDGE, COHORT_AT_THE_EDGE
from morphfield.grooming.subject import Excluded, Subject
from morphfield.grooming.tracings import with_even_curves
from morphfield.io.formats import needs_native_reader
from morphfield.io.ids import subjects_named
from morphfield.options.groups import Names
from morphfield.wording import listed, log

T = TypeVar("T")
FEWEST_SUBJECTS = 3
MOST_CURVE_POINTS = 100


@dataclass(frozen=True)
class Admission:
    """The one way that a subject fails: it is named with its cause, and the rest go on if they may."""

    strict: bool = False
    fewest: int = FEWEST_SUBJECTS
    include: Collection[str] = ()  # ids that stay whatever the verdict
    excluded: list[Excluded] = field(default_factory=list)  # so far
    doubted: dict[str, str] = field(default_factory=dict)  # those that stayed, and the verdict

    def kept(self, outcomes: Sequence[T | Excluded]) -> list[T]:
        failed, kept = (
            [o for o in outcomes if isinstance(o, Excluded)],
            [o for o in outcomes if not isinstance(o, Excluded)],
        )
        for each in failed:
            if each.status == "passed over":
                log.warning("passed over %s: %s", each.name, each.cause)
        self.excluded.extend(each for each in failed if each.status != "passed over")
        first = "".join(f" ({each.name}: {each.cause})" for each in (self.excluded or failed)[:1])
        if len(kept) < self.fewest or (self.excluded and self.strict):
            self.say_who_is_out()
        if len(kept) < self.fewest:
            need = f"a model needs at least {self.fewest} usable subjects and there are {len(kept)}"
            advice = f"{len(self.excluded)} could not be used" if self.excluded else "add more"
            raise InputError(f"{need if self.fewest > 1 else 'there is no usable subject'}; {advice}{first}")
        if self.excluded and self.strict:
            raise InputError(
                f"with `strict=True` every subject must be usable, and {len(self.excluded)} cannot be{first}"
            )
        return kept

    def judged(self, subjects: Sequence[Subject], causes: Sequence[str]) -> list[Subject]:
        """Without those that are errors in the data, unless the user includes them."""
        outcomes: list[Subject | Excluded] = []
        for subject, cause in zip(subjects, causes, strict=True):
            if cause and subject.id not in self.include:
                advice = f"{cause}; if it is right, keep it with `include`"
                outcomes.append(replace(subject.excluded(advice), shapes=tuple(subject.shapes.values())))
                continue
            if cause:
                self.doubted.setdefault(subject.id, cause)
            outcomes.append(subject)
        return self.kept(outcomes)

    def say_who_is_out(self) -> None:
        """Those with one cause share a line."""
        groups: dict[tuple[str, str], list[str]] = {}
        for each in self.excluded:
            groups.setdefault(("left out" if each.status == "excluded" else each.status, each.cause), []).append(
                each.name
            )
        for (status, cause), names in groups.items():
            log.warning("%s %s: %s", status, listed(names), cause)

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


def included(sources: Sequence[Source], include: Names) -> set[str]:
    """Returns the ids that are named. The name of a pair stands for both its sides."""
    ids, names = [source.id for source in sources], several(include)
    known = list(dict.fromkeys([*ids, *(source.owner for source in sources)]))
    named = dict(zip(names, subjects_named(names, known), strict=True))
    if unknown := [name for name, id_ in named.items() if id_ is None and name.casefold() != "all"]:
        raise InputError(
            f"`include` names {listed(unknown)}, but the subjects are {listed(ids)}; use their ids, or all"
        )
    return {source.id for source in sources if {None, source.id, source.owner} & set(named.values())}


def prepared(
    sources: Sequence[Source], rules: Rules, admission: Admission, runner: Runner
) -> tuple[list[Subject], Rules]:
    """Returns the subjects, made like each other and without plain errors, and the rules that the cohort has set."""
    found, rules = _with_jumps_undone(
        each_source("Reading", partial(prepare, rules=rules), sources, runner), sources, rules, runner
    )
    subjects, rules = _with_one_note_of_the_edge(with_one_skin(admission.kept(found)), rules)
    flat, solid = ([subject.name for subject in subjects if subject.dim == dim] for dim in (2, 3))
    if flat and solid:
        raise InputError(
            f"2D shapes ({listed(flat, 2)}) are mixed with 3D ones ({listed(solid, 2)}); build a study of each kind"
        )
    subjects = with_one_scale(subjects)
    shared_coordinates(subjects)
    if {subject.coordinates.space for subject in subjects} >= {"LPS", "RAS"}:
        subjects = [in_space("LPS", subject) for subject in subjects]
    if len(
        labels := sorted({k for s in subjects for own in s.objects.values() if len(own.labels) > 1 for k in own.labels})
    ):
        log.info(
            "labels %s were merged into one object; `label` chooses among them", listed(list(map(str, labels)), 20)
        )
    named = {
        name: replace(own, segment_name=usual_name(subjects, name, admission.include))
        for name, own in rules.groomings.items()
    }
    rules = _with_traced_curves(replace(rules, groomings=named), subjects)
    subjects = admission.kept([_resampled(rules, subject) for subject in subjects])
    norms = {
        name: Norm.of_cohort([s.objects[name] for s in subjects], own.as_given) for name, own in rules.groomings.items()
    }
    if flat and any(norm.bordered and not rules.groomings[name].open for name, norm in norms.items()):
        log.info("the outlines have their ends far apart, so they are taken to be open curves")
    subjects = each_subject("Repairing", partial(conformed, replace(rules, norms=norms)), subjects, admission, runner)
    admission.check_images(subjects, min(2, admission.fewest))
    return admission.judged(subjects, defects_of(subjects)), rules


def _with_jumps_undone(
    found: list[Subject | Excluded], sources: Sequence[Source], rules: Rules, runner: Runner
) -> tuple[list[Subject | Excluded], Rules]:
    """Those whose slices jump more than the cohort's do are read again, and so are any that a jump may have broken."""
    limit = (
        None if rules.keep_slices else jump_limit([each.largest_jump for each in found if isinstance(each, Subject)])
    )
    if limit is None:
        return found, rules
    rules = replace(rules, groomings={name: replace(own, jump_limit=limit) for name, own in rules.groomings.items()})
    again = [k for k, each in enumerate(found) if isinstance(each, Excluded) or (each.largest_jump or 0) > limit]
    work = partial(prepare, rules=rules)
    read = dict(
        zip(
            again,
            each_source("Moving slices back", work, [sources[k] for k in again], runner) if again else (),
            strict=True,
        )
    )
    return [read.get(k, each) for k, each in enumerate(found)], rules


def _with_one_note_of_the_edge(subjects: list[Subject], rules: Rules) -> tuple[list[Subject], Rules]:
    """For each object that ends at the edge of most images."""
    for name, settings in rules.groomings.items():
        if 2 * sum(any(f.text == AT_THE_EDGE for f in s.objects[name].findings) for s in subjects) > max(
            len(subjects), 2
        ):
            log.warning("%s%s", f"{name}: " if len(rules.groomings) > 1 else "", COHORT_AT_THE_EDGE)
            rules = replace(rules, groomings=rules.groomings | {name: replace(settings, ends_at_edge=True)})

    def unnoted(name: str, groomed: Groomed) -> Groomed:
        kept = (f for f in groomed.findings if not (f.text == AT_THE_EDGE and rules.groomings[name].ends_at_edge))
        return replace(groomed, findings=tuple(kept))

    return [subject.changed(unnoted) for subject in subjects], rules


def each_subject(
    stage: str,
    work: Callable[[Subject], Subject | Excluded],
    subjects: Sequence[Subject],
    admission: Admission,
    runner: Runner,
) -> list[Subject]:
    found = runner.guarded(stage, work, subjects, False)
    return admission.kept([own or s.excluded(crash_cause(stage)) for s, own in zip(subjects, found, strict=True)])


def crash_cause(stage: str) -> str:
    return f"it crashed the process that had it, in '{stage}'; check the file, or repair the shape"


def _with_traced_curves(rules: Rules, subjects: Sequence[Subject]) -> Rules:
    """Landmarks with several curves are given points, once each curve has as many as is usual."""
    groomings = dict(rules.groomings)
    for name, own in rules.groomings.items():
        counts = [subject.objects[name].curve_points for subject in subjects]
        if (usual := mode(map(len, counts))) and (rules.resample or not own.as_given):
            each = zip(*(count for count in counts if len(count) == usual), strict=True)
            points = tuple(min(max(median_low(curve), 3), MOST_CURVE_POINTS) for curve in each)
            groomings[name] = replace(own, as_given=True, curve_points=points)
    return replace(rules, groomings=groomings)


def _resampled(rules: Rules, subject: Subject) -> Subject | Excluded:
    def even(name: str, own: Groomed) -> Groomed:
        return with_even_curves(counts, own) if (counts := rules.groomings[name].curve_points) else own

    try:
        return subject.changed(even)
    except InputError as error:
        return subject.excluded(str(error))
