"""The stages of a build, in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from morphfield.cohort.enrolment import Enrolment
from morphfield.cohort.intake import Admission, crash_cause, prepared
from morphfield.cohort.landmarks import anchoring_landmarks
from morphfield.cohort.prepare import Rules
from morphfield.cohort.screening import screened
from morphfield.cohort.source import Source
from morphfield.correspondence.atlas import Atlas
from morphfield.correspondence.learning import Evidence, Learned, learn
from morphfield.correspondence.matchers import matcher_for
from morphfield.errors import Crashed
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, even_subset, rms_radius
from morphfield.grooming.subject import Subject
from morphfield.io.tables import Table
from morphfield.models.neighbours import Neighbours
from morphfield.options.groups import Settings
from morphfield.pipeline.appearance import with_appearance
from morphfield.pipeline.medial import LearnedFigure, MedialFitter, check_slabs, learn_figure, parted
from morphfield.pipeline.modelling import modelled, point_model_of
from morphfield.pipeline.multiscale import with_multiscale
from morphfield.pipeline.registering import Inputs, Registrar, held_inputs
from morphfield.pipeline.settings import checked_points
from morphfield.reconstruction import training
from morphfield.study.assembly import Figures, assemble
from morphfield.study.study import Study
from morphfield.work import Map, among, labelled

MOST_LEARNED = 200
MOST_CRASHES = 3


@dataclass(frozen=True)
class Built:
    """A study, with what its report needs beyond it."""

    study: Study
    inputs: Inputs
    moved_by_images: FloatArray | None  # (points,): the mean distance, in the model's units


def build_study(
    enrolment: Enrolment, rules: Rules, settings: Settings, landmarks: Table | None, runner: Runner
) -> Built:
    """A large cohort is learned on some subjects. Then all are registered, those too, so that all are treated alike."""
    sources, admission = enrolment.sources, Admission(settings.strict)
    # Landmarks are placed with the whole cohort in view, and given points cost nothing to learn.
    is_large = len(sources) > MOST_LEARNED and landmarks is None and settings.method != "given"
    first = Admission(settings.strict, quiet=True) if is_large else admission
    subjects = prepared(_sample(sources) if is_large else sources, rules, first, runner)
    if settings.method == "given" and all(own.figures for subject in subjects for own in subject.objects.values()):
        settings = replace(settings, medial=True)
    learned, medial, figures = _surviving(subjects, settings, landmarks, first, runner)
    registered, inputs = learned.registered, held_inputs(learned.registered)
    if is_large:
        registrar = _registrar(rules, settings, learned, medial)
        registered, figures = registrar.everyone("Fitting every subject", sources, False, admission, runner)
        subjects, inputs = screened([each.subject for each in registered]), partial(registrar.inputs, sources, runner)
        registered = [replace(each, subject=subject) for each, subject in zip(registered, subjects, strict=True)]
    models = modelled(settings, rules.groomings, learned, medial, registered, figures, runner)
    if medial and len(models.neighbours.exclusive):
        figures = runner("Parting neighbours", partial(parted, models.neighbours), figures)
    models = replace(models, is_paired=sources[0].side is not None)
    study = assemble(models, registered, figures, admission.excluded, enrolment.covariates)
    study = with_multiscale(study, runner) if medial else study
    if settings.appearance:
        study = with_appearance(study, inputs(even_subset(study.ids, training.MOST_SUBJECTS)), runner)
    moved = [
        own.moved_by_images * rms_radius(study.objects[name].model.mean)
        for name, own in learned.objects.items()
        if own.moved_by_images is not None
    ]
    return Built(study, inputs, np.concatenate(moved) if len(moved) == len(study.objects) else None)


def _sample(sources: Sequence[Source]) -> list[Source]:
    """Spread evenly, with both sides of each pair."""
    owners = list(dict.fromkeys(source.owner for source in sources))
    chosen = set(even_subset(owners, MOST_LEARNED * len(owners) // len(sources)))
    return [source for source in sources if source.owner in chosen]


def _surviving(
    subjects: list[Subject], settings: Settings, landmarks: Table | None, admission: Admission, map_: Map
) -> tuple[Learned, dict[str, LearnedFigure], list[Figures]]:
    """A subject that crashes a native library is left out, and the rest start again."""
    for _ in range(MOST_CRASHES):
        try:
            return _learned(subjects, settings, landmarks, map_)
        except Crashed as crash:
            if crash.subject is None:
                raise
            culprit = subjects[crash.subject]
            subjects = admission.kept([s.excluded(crash_cause(crash.stage)) if s is culprit else s for s in subjects])
    return _learned(subjects, settings, landmarks, map_)


def _learned(
    subjects: list[Subject], settings: Settings, table: Table | None, map_: Map
) -> tuple[Learned, dict[str, LearnedFigure], list[Figures]]:
    names, dim = list(subjects[0].objects) * settings.medial, subjects[0].dim
    for name in names:
        check_slabs([subject.objects[name].shape for subject in subjects])
    landmarks = anchoring_landmarks(subjects, table)
    matcher = matcher_for(settings, checked_points(settings, dim, max(len(own) for own, _ in landmarks.values())), dim)
    evidence = Evidence(landmarks, settings.pose, images_guide(settings), tuple(settings.image_scales or ()))
    learned, medial, fits = learn(subjects, matcher, evidence, map_), {}, {}
    for name in names:
        model = point_model_of(learned.registered, name, learned.objects[name].atlas.template.cells, settings.keep_size)
        own_map = among(labelled(map_, name) if len(names) > 1 else map_, range(len(subjects)))
        medial[name], fits[name] = learn_figure(name, model, learned.registered, settings, own_map)
    return learned, medial, [{name: fits[name][k] for name in names} for k in range(len(subjects))]


def images_guide(settings: Settings) -> bool:
    return settings.method == "mdl" and settings.invariants != 0


def _registrar(rules: Rules, settings: Settings, learned: Learned, medial: dict[str, LearnedFigure]) -> Registrar:
    atlases, registered = {name: each.atlas for name, each in learned.objects.items()}, learned.registered
    points = {name: np.array([each.objects[name].points for each in registered]) for name in atlases}
    atlas = Atlas.of(atlases, points, np.array([each.rotation for each in registered]))
    fitter = MedialFitter({name: (each.reference, each.mean) for name, each in medial.items()}, Neighbours.none())
    return Registrar.of(rules, atlases, partial(atlas.register, rule=settings.pose), fitter)
