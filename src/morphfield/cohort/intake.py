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
from morphfield.grooming.instances import ROUTINE
from morphfield.grooming.jumps import jump_limit
from morphfield.grooming.masks import AT_THE_EDGE, COHORT_AT_THE_EDGE
from morphfield.grooming.subject import Excluded, Subject
from morphfield.grooming.tracings import with_even_curves
from morphfield.io.formats import needs_native_reader
from morphfield.io.ids import subjects_named
from morphfield.io.instances import Instance
from morphfield.options.groups import Names
from morphfield.wording import counted, listed, log

T = TypeVar("T")
FEWEST_SUBJECTS = 3
MOST_CURVE_POINTS = 100
MOST_LINES = 50


@dataclass(frozen=True)
class Admission:
    """The one way that a subject fails: it is named with its cause, and the rest go on if they may."""

    strict: bool = False
    fewest: int = FEWEST_SUBJECTS
    include: Collection[str] = ()  # ids that stay whatever the verdict
    excluded: list[Excluded] = field(default_factory=list)  # so far
    doubted: dict[str, str] = field(default_factory=dict)  # those that stayed, and the verdict

    def kept(self, outcomes: Sequence[T | Excluded]) -> list[T]:
        """Returns the outcomes that are usable, and records the rest.

        Raises InputError if too few are left, or if any is left out under `strict`.
        """
        failed = [outcome for outcome in outcomes if isinstance(outcome, Excluded)]
        kept = [outcome for outcome in outcomes if not isinstance(outcome, Excluded)]
        for failure in failed:
            if failure.status == "passed over":
                log.warning("passed over %s: %s", failure.name, failure.cause)
        self.excluded.extend(failure for failure in failed if failure.status != "passed over")
        errors = [failure for failure in self.excluded if failure.cause not in ROUTINE]
        left_out = errors or self.excluded or failed
        first_cause = f" ({left_out[0].name}: {left_out[0].cause})" if left_out else ""
        if len(kept) < self.fewest or (errors and self.strict):
            self.say_who_is_out()
        if len(kept) < self.fewest:
            need = f"a model needs at least {self.fewest} usable subjects and there are {len(kept)}"
            advice = f"{len(self.excluded)} could not be used" if self.excluded else "add more"
            raise InputError(f"{need if self.fewest > 1 else 'there is no usable subject'}; {advice}{first_cause}")
        if errors and self.strict:
            raise InputError(
                f"with `strict=True` every subject must be usable, and {len(errors)} cannot be{first_cause}"
            )
        return kept

    def judged(self, subjects: Sequence[Subject], causes: Sequence[str]) -> list[Subject]:
        """Returns the subjects without those that are errors in the data, unless the user includes them."""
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
        """Logs the subjects that were left out. Those with one cause share a line."""
        groups: dict[tuple[str, str], list[str]] = {}
        for excluded in self.excluded:
            status: str = "left out" if excluded.status == "excluded" else excluded.status
            groups.setdefault((status, excluded.cause), []).append(excluded.name)
        for (_, cause), names in groups.items():
            if cause in ROUTINE:
                log.info("left out %s: %s", counted(len(names), "instance"), ROUTINE[cause].replace("_", " "))
        others = [(*key, names) for key, names in groups.items() if key[1] not in ROUTINE]
        for status, cause, names in others[:MOST_LINES]:
            log.warning("%s %s: %s", status, listed(names), cause)
        if more := sum(len(names) for *_, names in others[MOST_LINES:]):
            log.warning("left out %d more; the table of subjects has each cause", more)

    def check_images(self, subjects: Sequence[Subject], fewest: int) -> None:
        """Raises InputError if faults leave fewer than `fewest` usable images, or if there is any under `strict`."""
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
    """Returns the outcome of the work on each source.

    A source that crashes its process is tried once more without its image, which may be what is damaged.
    """
    unread = [path for source in sources if not isinstance(source.item, Instance) for path in source.paths]
    paths = {*unread, *(source.image for source in sources if isinstance(source.image, Path))}
    outcomes = runner.guarded(stage, work, sources, any(map(needs_native_reader, paths)))
    retries = {
        k: replace(sources[k], image=DAMAGED)
        for k, outcome in enumerate(outcomes)
        if outcome is None and sources[k].image is not None
    }
    if retries:
        retried = runner.guarded(stage, work, list(retries.values()), True)
        for k, outcome in zip(retries, retried, strict=True):
            outcomes[k] = outcome
    cause = "it is damaged or too large, and crashed the process that had it; export it again"
    return [
        source.excluded(cause) if outcome is None else outcome
        for source, outcome in zip(sources, outcomes, strict=True)
    ]


def included(sources: Sequence[Source], include: Names) -> set[str]:
    """Returns the ids that are named. The name of a pair stands for both its sides."""
    ids = [source.id for source in sources]
    names = several(include)
    known = list(dict.fromkeys([*ids, *(source.owner for source in sources)]))
    named = dict(zip(names, subjects_named(names, known), strict=True))
    if unknown := [name for name, id_ in named.items() if id_ is None and name.casefold() != "all"]:
        raise InputError(
            f"`include` names {listed(unknown)}, but the subjects are {listed(ids)}; use their ids, or all"
        )
    # The only name that can still have no id is "all".
    return {source.id for source in sources if {None, source.id, source.owner} & set(named.values())}


def prepared(
    sources: Sequence[Source], rules: Rules, admission: Admission, runner: Runner
) -> tuple[list[Subject], Rules]:
    """Returns the subjects, made like each other and without plain errors, and the rules that the cohort has set."""
    outcomes = each_source("Reading", partial(prepare, rules=rules), sources, runner)
    outcomes, rules = _with_jumps_undone(outcomes, sources, rules, runner)
    subjects, rules = _with_one_note_of_the_edge(with_one_skin(admission.kept(outcomes)), rules)
    names_2d, names_3d = ([subject.name for subject in subjects if subject.dim == dim] for dim in (2, 3))
    if names_2d and names_3d:
        raise InputError(
            f"2D shapes ({listed(names_2d, 2)}) are mixed with 3D ones ({listed(names_3d, 2)}); "
            "build a study of each kind"
        )
    subjects = with_one_scale(subjects)
    shared_coordinates(subjects)
    if {subject.coordinates.space for subject in subjects} >= {"LPS", "RAS"}:
        subjects = [in_space("LPS", subject) for subject in subjects]
    objects = [groomed for subject in subjects for groomed in subject.objects.values()]
    labels = sorted({label for groomed in objects if len(groomed.labels) > 1 for label in groomed.labels})
    if labels:
        log.info(
            "labels %s were merged into one object; `label` chooses among them", listed(list(map(str, labels)), 20)
        )
    groomings = {
        name: replace(settings, segment_name=usual_name(subjects, name, admission.include))
        for name, settings in rules.groomings.items()
    }
    rules = _with_traced_curves(replace(rules, groomings=groomings), subjects)
    subjects = admission.kept([_resampled(rules, subject) for subject in subjects])
    norms = {
        name: Norm.of_cohort([subject.objects[name] for subject in subjects], settings.as_given)
        for name, settings in rules.groomings.items()
    }
    if names_2d and any(norm.bordered and not rules.groomings[name].open for name, norm in norms.items()):
        log.info("the outlines have their ends far apart, so they are taken to be open curves")
    subjects = each_subject("Repairing", partial(conformed, replace(rules, norms=norms)), subjects, admission, runner)
    admission.check_images(subjects, min(2, admission.fewest))
    return admission.judged(subjects, defects_of(subjects)), rules


def _with_jumps_undone(
    outcomes: list[Subject | Excluded], sources: Sequence[Source], rules: Rules, runner: Runner
) -> tuple[list[Subject | Excluded], Rules]:
    """Returns the outcomes, and the rules with the cohort's limit on jumps between slices.

    Those whose slices jump more than the cohort's do are read again, and so are any that a jump may have broken.
    """
    if rules.keep_slices:
        return outcomes, rules
    limit = jump_limit([outcome.largest_jump for outcome in outcomes if isinstance(outcome, Subject)])
    if limit is None:
        return outcomes, rules
    rules = replace(
        rules, groomings={name: replace(settings, jump_limit=limit) for name, settings in rules.groomings.items()}
    )
    rows = [
        k for k, outcome in enumerate(outcomes) if isinstance(outcome, Excluded) or (outcome.largest_jump or 0) > limit
    ]
    work = partial(prepare, rules=rules)
    new_outcomes = each_source("Moving slices back", work, [sources[k] for k in rows], runner) if rows else []
    reread = dict(zip(rows, new_outcomes, strict=True))
    return [reread.get(k, outcome) for k, outcome in enumerate(outcomes)], rules


def _with_one_note_of_the_edge(subjects: list[Subject], rules: Rules) -> tuple[list[Subject], Rules]:
    """Warns once of each object that ends at the edge of most images, and drops that finding from its subjects."""
    for name, settings in rules.groomings.items():
        at_edge = sum(
            any(finding.text == AT_THE_EDGE for finding in subject.objects[name].findings) for subject in subjects
        )
        if 2 * at_edge > max(len(subjects), 2):
            log.warning("%s%s", f"{name}: " if len(rules.groomings) > 1 else "", COHORT_AT_THE_EDGE)
            rules = replace(rules, groomings=rules.groomings | {name: replace(settings, ends_at_edge=True)})

    def unnoted(name: str, groomed: Groomed) -> Groomed:
        kept = (
            finding
            for finding in groomed.findings
            if not (finding.text == AT_THE_EDGE and rules.groomings[name].ends_at_edge)
        )
        return replace(groomed, findings=tuple(kept))

    return [subject.changed(unnoted) for subject in subjects], rules


def each_subject(
    stage: str,
    work: Callable[[Subject], Subject | Excluded],
    subjects: Sequence[Subject],
    admission: Admission,
    runner: Runner,
) -> list[Subject]:
    """Returns the subjects that are still usable after the work on each. One that crashes its process is left out."""
    outcomes = runner.guarded(stage, work, subjects, False)
    return admission.kept(
        [outcome or subject.excluded(crash_cause(stage)) for subject, outcome in zip(subjects, outcomes, strict=True)]
    )


def crash_cause(stage: str) -> str:
    return f"it crashed the process that had it, in '{stage}'; check the file, or repair the shape"


def _with_traced_curves(rules: Rules, subjects: Sequence[Subject]) -> Rules:
    """Returns the rules, with the number of points that each traced curve is to have.

    Landmarks with several curves are given points, once each curve has as many as is usual.
    """
    groomings = dict(rules.groomings)
    for name, settings in rules.groomings.items():
        counts = [subject.objects[name].curve_points for subject in subjects]
        curve_count = mode(map(len, counts))
        if curve_count and (rules.resample or not settings.as_given):
            counts_by_curve = zip(*(count for count in counts if len(count) == curve_count), strict=True)
            points = tuple(min(max(median_low(curve), 3), MOST_CURVE_POINTS) for curve in counts_by_curve)
            groomings[name] = replace(settings, as_given=True, curve_points=points)
    return replace(rules, groomings=groomings)


def _resampled(rules: Rules, subject: Subject) -> Subject | Excluded:
    """Returns the subject with its traced curves resampled as the rules say, or the reason why they cannot be."""

    def even(name: str, groomed: Groomed) -> Groomed:
        counts = rules.groomings[name].curve_points
        return with_even_curves(counts, groomed) if counts else groomed

    try:
        return subject.changed(even)
    except InputError as error:
        return subject.excluded(str(error))
