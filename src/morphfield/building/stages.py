"""The stages of a build, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from morphfield.analysis.outliers import Superimposed
from morphfield.building import visits
from morphfield.building.appearance import with_appearance
from morphfield.building.medial import (
    LearnedFigure,
    MedialFitter,
    check_slabs,
    figures_of_outlier,
    learn_figure,
    parted,
)
from morphfield.building.membership import Matched, Membership, as_included, atlas_of
from morphfield.building.models import modelled, neighbours_among, point_model_of
from morphfield.building.multiscale import with_multiscale
from morphfield.building.regions import restricted
from morphfield.building.registrar import Inputs, Registrar, held_inputs
from morphfield.building.semilandmarks import pairing_for, slid
from morphfield.building.settings import checked_points
from morphfield.cohort.defects import with_duplicates_noted
from morphfield.cohort.enrolment import Enrolment
from morphfield.cohort.intake import Admission, included, prepared
from morphfield.cohort.landmarks import anchoring_landmarks
from morphfield.cohort.prepare import Rules
from morphfield.cohort.source import Source
from morphfield.cohort.units import shared_coordinates
from morphfield.cohort.verdict import verdicts_on
from morphfield.correspondence.atlas import NamedPlaces, Registered
from morphfield.correspondence.learning import Evidence, Learned, learn
from morphfield.correspondence.matchers import matcher_for
from morphfield.correspondence.symmetry import learn_both_ways, register_both_ways
from morphfield.covariates.persons import check_person_column
from morphfield.covariates.selection import several
from morphfield.errors import Crashed, InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, even_subset, rms_radius
from morphfield.grooming.subject import Excluded, Subject
from morphfield.io.ids import subjects_named
from morphfield.options.groups import Enrolled, ModelOptions, Settings, TableLike
from morphfield.reconstruction import training
from morphfield.regions.cuts import WITNESSES
from morphfield.study.assembly import Figures, assemble
from morphfield.study.messages import say_what_was_found
from morphfield.study.study import Study
from morphfield.work import Map, among, labelled, map_some

MOST_LEARNED = 200


@dataclass(frozen=True)
class Built:
    """A study, with what its report needs beyond it."""

    study: Study
    inputs: Inputs
    moved_by_images: FloatArray | None  # (points,): the mean distance, in the model's units
    excluded: Sequence[Excluded]


def build_study(enrolment: Enrolment, rules: Rules, settings: Settings, options: ModelOptions, runner: Runner) -> Built:
    """A large cohort is learned on some subjects. Then all are registered, those too, so that all are treated alike."""
    sources, landmarks = enrolment.sources, options.landmarks
    admission = Admission(settings.strict, include=included(sources, options.include))
    # Landmarks are placed with the whole cohort in view, and given points cost nothing to learn.
    is_large = len(sources) > MOST_LEARNED and landmarks is None and settings.method != "given"
    first = Admission(settings.strict, include=admission.include) if is_large else admission
    subjects, rules = prepared(_sample(sources, options.subject) if is_large else sources, rules, first, runner)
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
        with_duplicates_noted(subjects),
    )
    subjects, semilandmarks = slid(subjects, rules, options, first, runner)
    rules = replace(rules, semilandmarks=semilandmarks)
    if settings.method == "given" and all(own.figures for subject in subjects for own in subject.objects.values()):
        settings = replace(settings, medial=True)
    membership = membership_for(subjects, settings, options, enrolment.covariates, first)
    matched, medial, figures = _with_figures(membership, subjects, settings, runner)
    learned, registered, verdicts = matched.learned, matched.registered, matched.verdicts
    inputs = held_inputs(registered)
    if is_large:
        registrar = _registrar(rules, settings, learned, medial)
        registered, figures = registrar.everyone("Fitting every subject", sources, False, admission, runner)
        inputs, subjects = partial(registrar.inputs, sources, runner), [each.subject for each in registered]
        registered = [
            replace(each, subject=s) for each, s in zip(registered, with_duplicates_noted(subjects), strict=True)
        ]
        verdicts = verdicts_on(registered, learned.atlases)
        kept = {
            each.subject.id for each in replace(membership, admission=admission).without_errors(registered, verdicts)
        }
        stays = [each.subject.id in kept for each in registered]
        registered, figures, verdicts = (
            [*compress(registered, stays)],
            [*compress(figures, stays)],
            [*compress(verdicts, stays)],
        )
    verdicts = as_included(registered, verdicts, admission)
    in_modes = [verdict.shapes_the_modes for verdict in verdicts]
    if options.person is None:
        _check_person(settings.person, enrolment, [*compress(registered, in_modes)])
    ordinary = [each for each, verdict in zip(registered, verdicts, strict=True) if not verdict.departure]
    means = visits.own_means(ordinary, enrolment.covariates, settings.person)
    registered = visits.from_own_means(registered, means, learned.atlases, membership.landmarks, inputs, runner)
    neighbours = neighbours_among(learned, ordinary)
    registered = visits.parted(registered, learned.atlases, neighbours, runner)
    members, their_figures = [*compress(registered, in_modes)], [*compress(figures, in_modes)]
    models = modelled(settings, rules, learned, medial, members, their_figures, neighbours, is_large, runner)
    if medial and len(models.neighbours.exclusive):
        figures = runner("Parting neighbours", partial(parted, models.neighbours), figures)
    models = replace(models, is_paired=sources[0].side is not None)
    study = assemble(models, registered, figures, admission.excluded, enrolment.covariates, admission.doubted, verdicts)
    study = with_multiscale(study, runner) if medial else study
    if settings.appearance:
        study = with_appearance(study, inputs(even_subset(study.modelled_subjects.ids, training.MOST_SUBJECTS)), runner)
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


def _check_person(column: str | None, enrolment: Enrolment, registered: Sequence[Registered]) -> None:
    def shapes() -> FloatArray:
        points = np.array([np.vstack([own.points for own in each.objects.values()]) for each in registered])
        return Superimposed.of(points, len(points)).offsets

    table = enrolment.covariates.loc[[each.subject.id for each in registered]]
    check_person_column(table, column, shapes, "`person`", enrolment.sources[0].side is not None)


def membership_for(
    subjects: Sequence[Subject], settings: Settings, options: Enrolled, covariates: pd.DataFrame, admission: Admission
) -> Membership:
    found = anchoring_landmarks(subjects, options.landmarks)
    landmarks = {
        subject.id: {name: dict(zip(names, places[k], strict=True)) for name, (names, places) in found.items()}
        for k, subject in enumerate(subjects)
    }
    learner = partial(_learned, settings, getattr(options, "symmetry", None), landmarks)
    return Membership(learner, settings.pose, landmarks, covariates, admission)


def _learned(
    settings: Settings, symmetry: TableLike, places: Mapping[str, NamedPlaces], subjects: list[Subject], map_: Map
) -> Learned:
    dim, landmarks = subjects[0].dim, {}
    for name in subjects[0].objects:
        if settings.medial:
            check_slabs([subject.objects[name].shape for subject in subjects], settings)
        rows = [places[subject.id][name] for subject in subjects]
        names = [mark for mark in rows[0] if any(np.isfinite(row[mark]).all() for row in rows)]
        landmarks[name] = (
            names,
            np.reshape([[row[mark] for mark in names] for row in rows], (len(rows), len(names), dim)),
        )
    matcher = matcher_for(settings, checked_points(settings, dim, max(len(own) for own, _ in landmarks.values())), dim)
    evidence = Evidence(
        landmarks, settings.pose, images_guide(settings), tuple(settings.image_scales or ()), settings.method == "mdl"
    )
    if symmetry is None:
        return learn(subjects, matcher, evidence, map_)
    pairing = pairing_for(symmetry, subjects, settings.method == "given", next(iter(landmarks.values())))
    return learn_both_ways(subjects, matcher, evidence, pairing, map_)


def _with_figures(
    membership: Membership, subjects: list[Subject], settings: Settings, map_: Map
) -> tuple[Matched, dict[str, LearnedFigure], list[Figures]]:
    """A subject that crashes the medial fit is left out, and the rest start again."""
    crashes = 0
    while True:
        matched = membership.settled(subjects, map_)
        try:
            return matched, *_figures(matched, settings, map_)
        except Crashed as crash:
            subjects = [each.subject for each in matched.registered]
            subjects = membership.without_culprit(subjects, crash, crashes := crashes + 1)


def _figures(matched: Matched, settings: Settings, map_: Map) -> tuple[dict[str, LearnedFigure], list[Figures]]:
    """They are learned on the subjects that the correspondence was, and then fitted to the outliers."""
    learned, everyone = matched.learned, matched.registered
    if not settings.medial:
        return {}, [{} for _ in everyone]
    ids, medial, fits = {each.subject.id for each in learned.registered}, {}, {}
    ordinary = [k for k, each in enumerate(everyone) if each.subject.id in ids]
    for name, atlas in learned.atlases.items():
        model = point_model_of(learned.registered, name, atlas.template.cells, settings.keep_size)
        own_map = among(labelled(map_, name) if len(learned.objects) > 1 else map_, ordinary)
        medial[name], fits[name] = learn_figure(name, model, learned.registered, settings, own_map)
    figures: dict[int, Figures] = {k: {name: fits[name][row] for name in fits} for row, k in enumerate(ordinary)}
    if outliers := [k for k in range(len(everyone)) if k not in figures]:
        work = partial(figures_of_outlier, MedialFitter.of_learned(medial), settings.method == "given")
        figures |= zip(outliers, map_some(map_, "Fitting the outliers' figures", work, everyone, outliers), strict=True)
    return medial, [figures[k] for k in range(len(everyone))]


def images_guide(settings: Settings) -> bool:
    return settings.method == "mdl" and settings.invariants != 0


def _registrar(rules: Rules, settings: Settings, learned: Learned, medial: dict[str, LearnedFigure]) -> Registrar:
    atlases, registered, fitter = learned.atlases, learned.registered, MedialFitter.of_learned(medial)
    shapes = [
        {name: own.shape(each.objects[name].points, each.mirrored) for name, own in atlases.items()}
        for each in even_subset(registered, WITNESSES)
    ]
    return Registrar.of(rules, atlases, partial(register_both_ways, atlas_of(learned), settings.pose), fitter, shapes)
