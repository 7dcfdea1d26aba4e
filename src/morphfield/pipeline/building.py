"""The stages of a build, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from morphfield.cohort.enrolment import Enrolment
from morphfield.cohort.intake import Admission, crash_cause, included, prepared, with_traced_curves
from morphfield.cohort.landmarks import anchoring_landmarks
from morphfield.cohort.prepare import Rules
from morphfield.cohort.screening import screened
from morphfield.cohort.source import Source
from morphfield.cohort.units import shared_coordinates
from morphfield.cohort.verdict import after_matching, before_matching, with_trust_noted
from morphfield.correspondence.atlas import Atlas, Registered
from morphfield.correspondence.learning import Evidence, Learned, learn
from morphfield.correspondence.matchers import matcher_for
from morphfield.correspondence.symmetry import learn_both_ways, register_both_ways
from morphfield.correspondence.trust import UNTRUSTED
from morphfield.covariates.selection import several
from morphfield.errors import Crashed, InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, IntArray, even_subset, rms_radius
from morphfield.grooming.subject import Excluded, Subject
from morphfield.io.ids import subjects_named
from morphfield.models.neighbours import Neighbours
from morphfield.options.groups import ModelOptions, Settings
from morphfield.pipeline.appearance import with_appearance
from morphfield.pipeline.medial import LearnedFigure, MedialFitter, check_slabs, learn_figure, parted
from morphfield.pipeline.modelling import modelled, point_model_of
from morphfield.pipeline.morphometrics import pairing_for, slid
from morphfield.pipeline.multiscale import with_multiscale
from morphfield.pipeline.registering import Inputs, Registrar, held_inputs
from morphfield.pipeline.restricting import restricted
from morphfield.pipeline.settings import checked_points
from morphfield.pipeline.telling import say_what_was_found
from morphfield.reconstruction import training
from morphfield.regions.cuts import WITNESSES
from morphfield.study.assembly import Figures, assemble
from morphfield.study.study import Study
from morphfield.work import Map, among, labelled

MOST_LEARNED = 200
MOST_CRASHES = 3
FAILED_COHORT = 1 / 3


@dataclass(frozen=True)
class Built:
    """A study, with what its report needs beyond it."""

    study: Study
    inputs: Inputs
    moved_by_images: FloatArray | None  # (points,): the mean distance, in the model's units
    excluded: Sequence[Excluded]


class NoCorrespondence(InputError):
    """The fit failed for too much of the cohort."""

    def __init__(self, failed: Sequence[tuple[Registered, str]], count: int, cells: Mapping[str, IntArray]) -> None:
        first, cause = failed[0]
        super().__init__(
            f"the correspondence failed for {len(failed)} of {count} subjects ({first.subject.name} {cause}), "
            "so no model was stored. "
            "If they have parts in different postures, model each rigid part with `label` or `region`, "
            "or pin the parts with "
            "`landmarks`; if they are different objects, build each kind apart"
        )
        self.failed, self.cells = failed, cells


def build_study(enrolment: Enrolment, rules: Rules, settings: Settings, options: ModelOptions, runner: Runner) -> Built:
    """A large cohort is learned on some subjects. Then all are registered, those too, so that all are treated alike."""
    sources, landmarks = enrolment.sources, options.landmarks
    admission = Admission(settings.strict, include=included(sources, options.include))
    # Landmarks are placed with the whole cohort in view, and given points cost nothing to learn.
    is_large = len(sources) > MOST_LEARNED and landmarks is None and settings.method != "given"
    first = Admission(settings.strict, include=admission.include) if is_large else admission
    subjects = prepared(_sample(sources, options.subject) if is_large else sources, rules, first, runner)
    rules = with_traced_curves(rules, subjects)
    if any(own.curve_points for own in rules.groomings.values()):
        if not all(own.as_given for own in rules.groomings.values()) or settings.points or landmarks is not None:
            raise InputError(
                "landmarks with curves are slid as they are; leave out `points` and `landmarks`, or choose a "
                "curve with `label`"
            )
        settings = replace(settings, method="given", slide=settings.slide or "bending")
    subjects, regions = restricted(subjects, options, first, runner)
    groomings = {k: replace(own, names=max(s.objects[k].names for s in subjects)) for k, own in rules.groomings.items()}
    rules, subjects = (
        replace(rules, groomings=groomings, regions=regions, space=shared_coordinates(subjects).space),
        screened(subjects),
    )
    subjects, semilandmarks = slid(subjects, rules, options, first, runner)
    rules = replace(rules, semilandmarks=semilandmarks)
    if settings.method == "given" and all(own.figures for subject in subjects for own in subject.objects.values()):
        settings = replace(settings, medial=True)
    learned, medial, figures = _surviving(subjects, settings, options, first, runner)
    registered, inputs = learned.registered, held_inputs(learned.registered)
    if is_large:
        registrar = _registrar(rules, settings, learned, medial)
        registered, figures = registrar.everyone("Fitting every subject", sources, False, admission, runner)
        registered = with_trust_noted(registered, registrar.atlases)
        subjects, inputs = screened([each.subject for each in registered]), partial(registrar.inputs, sources, runner)
        causes = map(_either, before_matching(subjects), *after_matching(registered, True))
        kept = {subject.id: subject for subject in admission.judged(subjects, list(causes))}
        figures = [own for own, subject in zip(figures, subjects, strict=True) if subject.id in kept]
        registered = [replace(each, subject=kept[each.subject.id]) for each in registered if each.subject.id in kept]
    models = modelled(settings, rules, learned, medial, registered, figures, runner)
    if medial and len(models.neighbours.exclusive):
        figures = runner("Parting neighbours", partial(parted, models.neighbours), figures)
    models = replace(models, is_paired=sources[0].side is not None)
    study = assemble(models, registered, figures, admission.excluded, enrolment.covariates, admission.doubted)
    study = with_multiscale(study, runner) if medial else study
    if settings.appearance:
        study = with_appearance(study, inputs(even_subset(study.ids, training.MOST_SUBJECTS)), runner)
    moved = [
        own.moved_by_images * rms_radius(study.objects[name].model.mean)
        for name, own in learned.objects.items()
        if own.moved_by_images is not None
    ]
    say_what_was_found(study, registered, admission)
    return Built(study, inputs, np.concatenate(moved) if len(moved) == len(study.objects) else None, admission.excluded)


def _sample(sources: Sequence[Source], host: str | None) -> list[Source]:
    """Spread evenly, with both sides of each pair, and with the subject that a region was drawn on."""
    owners = list(dict.fromkeys(source.owner for source in sources))
    chosen = {*even_subset(owners, MOST_LEARNED * len(owners) // len(sources)), *subjects_named(several(host), owners)}
    return [source for source in sources if source.owner in chosen]


def _either(*causes: str) -> str:
    return next(filter(None, causes), "")


def _cells(learned: Learned) -> dict[str, IntArray]:
    return {name: each.atlas.template.cells for name, each in learned.objects.items()}


def _surviving(
    subjects: list[Subject], settings: Settings, options: ModelOptions, admission: Admission, map_: Map
) -> tuple[Learned, dict[str, LearnedFigure], list[Figures]]:
    """A subject that proves an error, or crashes a native library, is left out, and the rest start again."""
    crashes, count = 0, len(subjects)
    failed: dict[str, tuple[Registered, str]] = {}
    while True:
        try:
            learned = _learned(subjects, settings, options, map_)
            atlases = {name: each.atlas for name, each in learned.objects.items()}
            learned = replace(learned, registered=with_trust_noted(learned.registered, atlases))
            failures, strangers = after_matching(learned.registered, settings.method != "given")
            for each, cause in zip(learned.registered, failures, strict=True):
                cause = cause or UNTRUSTED * any(UNTRUSTED in item.notes for item in each.objects.values())
                if cause and each.subject.id not in admission.include:
                    failed[each.subject.id] = each, cause
            if len(failed) >= max(FAILED_COHORT * count, 2):
                raise NoCorrespondence(list(failed.values()), count, _cells(learned))
            if len(kept := admission.judged(subjects, list(map(_either, failures, strangers)))) == len(subjects):
                return learned, *_figures(learned, settings, map_)
            subjects = kept
        except Crashed as crash:
            if crash.subject is None or (crashes := crashes + 1) > MOST_CRASHES:
                raise
            culprit = subjects[crash.subject]
            subjects = admission.kept([s.excluded(crash_cause(crash.stage)) if s is culprit else s for s in subjects])


def _learned(subjects: list[Subject], settings: Settings, options: ModelOptions, map_: Map) -> Learned:
    names, dim = list(subjects[0].objects) * settings.medial, subjects[0].dim
    for name in names:
        check_slabs([subject.objects[name].shape for subject in subjects], settings)
    landmarks = anchoring_landmarks(subjects, options.landmarks)
    matcher = matcher_for(settings, checked_points(settings, dim, max(len(own) for own, _ in landmarks.values())), dim)
    evidence = Evidence(landmarks, settings.pose, images_guide(settings), tuple(settings.image_scales or ()))
    if options.symmetry is None:
        return learn(subjects, matcher, evidence, map_)
    pairing = pairing_for(options.symmetry, subjects, settings.method == "given", next(iter(landmarks.values())))
    return learn_both_ways(subjects, matcher, evidence, pairing, map_)


def _figures(learned: Learned, settings: Settings, map_: Map) -> tuple[dict[str, LearnedFigure], list[Figures]]:
    names, subjects, medial, fits = list(learned.objects) * settings.medial, learned.registered, {}, {}
    for name in names:
        model = point_model_of(learned.registered, name, learned.objects[name].atlas.template.cells, settings.keep_size)
        own_map = among(labelled(map_, name) if len(names) > 1 else map_, range(len(subjects)))
        medial[name], fits[name] = learn_figure(name, model, learned.registered, settings, own_map)
    return medial, [{name: fits[name][k] for name in names} for k in range(len(subjects))]


def images_guide(settings: Settings) -> bool:
    return settings.method == "mdl" and settings.invariants != 0


def _registrar(rules: Rules, settings: Settings, learned: Learned, medial: dict[str, LearnedFigure]) -> Registrar:
    atlases, registered = {name: each.atlas for name, each in learned.objects.items()}, learned.registered
    points = {name: np.array([each.objects[name].points for each in registered]) for name in atlases}
    atlas = Atlas.of(atlases, points, np.array([each.rotation for each in registered]), learned.shared_pose)
    fitter = MedialFitter({name: (each.reference, each.mean) for name, each in medial.items()}, Neighbours.none())
    shapes = [
        {name: own.shape(each.objects[name].points, each.mirrored) for name, own in atlases.items()}
        for each in even_subset(registered, WITNESSES)
    ]
    return Registrar.of(rules, atlases, partial(register_both_ways, atlas, settings.pose), fitter, shapes)
