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
from morphfield.building.instances import quickened, settings_for_many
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
from morphfield.cohort.verdict import Verdict, verdicts_on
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
from morphfield.io.instances import Instance
from morphfield.models.neighbours import Neighbours
from morphfield.models.posture import Posture
from morphfield.options.commands import ModelOptions
from morphfield.options.groups import Enrolled, Settings, TableLike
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


@dataclass(frozen=True)
class _Cohort:
    """The subjects that the correspondence is to be learned on, with the build's final rules and settings."""

    subjects: list[Subject]
    rules: Rules
    settings: Settings
    is_sampled: bool  # whether these are only some of a large cohort
    is_quick: bool  # whether it has so many outlines that they go at equal steps
    admission: Admission  # of the whole cohort
    learning_admission: Admission  # of these subjects; the same object as `admission` unless they are a sample


@dataclass(frozen=True)
class _Correspondence:
    """What was learned, and the subjects that are fitted to it. The three lists have a row for each subject."""

    membership: Membership
    learned: Learned
    medial: dict[str, LearnedFigure]  # by object; empty unless the study is medial
    registered: list[Registered]
    figures: list[Figures]
    verdicts: list[Verdict]
    inputs: Inputs
    posture: Posture | None


@dataclass(frozen=True)
class _Refined:
    """The subjects with their final points and verdicts, in the order of the correspondence."""

    registered: list[Registered]
    verdicts: list[Verdict]
    neighbours: Neighbours


def build_study(enrolment: Enrolment, rules: Rules, settings: Settings, options: ModelOptions, runner: Runner) -> Built:
    """Runs the stages of a build, and returns the study with what its report needs.

    A large cohort is learned on some subjects. Then all are registered, those too, so that all are treated alike.
    """
    cohort = _prepare_cohort(enrolment.sources, rules, settings, options, runner)
    correspondence = _learn_correspondence(cohort, enrolment.covariates, options, runner)
    if cohort.is_sampled:
        correspondence = _register_everyone(cohort, correspondence, enrolment.sources, runner)
    refined = _refine_matches(cohort, correspondence, enrolment, options, runner)
    study = _fit_models(cohort, correspondence, refined, enrolment, runner)
    moved_by_images = _moved_by_images(study, correspondence.learned)
    say_what_was_found(study, refined.registered, cohort.admission)
    return Built(study, correspondence.inputs, moved_by_images, cohort.admission.excluded)


def _prepare_cohort(
    sources: Sequence[Source], rules: Rules, settings: Settings, options: ModelOptions, runner: Runner
) -> _Cohort:
    """Reads and admits the subjects to learn on, cuts them to any region, and slides any semilandmarks."""
    admission = Admission(settings.strict, include=included(sources, options.include))
    # Landmarks are placed with the whole cohort in view, and given points cost nothing to learn.
    is_sampled = len(sources) > MOST_LEARNED and options.landmarks is None and settings.method != "given"
    learning_admission = Admission(settings.strict, include=admission.include) if is_sampled else admission
    learning_sources = _sample(sources, options.subject) if is_sampled else sources

    subjects, reading_rules = prepared(learning_sources, rules, learning_admission, runner)
    curve_settings = _settings_for_curves(settings, reading_rules, options)
    subjects, regions = restricted(subjects, options, learning_admission, runner)
    groomings = {
        name: replace(grooming, names=max(subject.objects[name].names for subject in subjects))
        for name, grooming in reading_rules.groomings.items()
    }
    space = shared_coordinates(subjects).space
    cohort_rules = replace(reading_rules, groomings=groomings, regions=regions, space=space)
    subjects, semilandmarks = slid(with_duplicates_noted(subjects), cohort_rules, options, learning_admission, runner)
    quick_settings = settings_for_many(curve_settings, sources, subjects, options) if is_sampled else None
    return _Cohort(
        subjects=subjects,
        rules=replace(cohort_rules, semilandmarks=semilandmarks),
        settings=quick_settings or _settings_for_given_figures(curve_settings, subjects),
        is_sampled=is_sampled,
        is_quick=quick_settings is not None,
        admission=admission,
        learning_admission=learning_admission,
    )


def _settings_for_curves(settings: Settings, rules: Rules, options: ModelOptions) -> Settings:
    """Returns the settings, changed to slide given points if the inputs proved to be landmarks with curves."""
    groomings = rules.groomings.values()
    if not any(grooming.curve_points for grooming in groomings):
        return settings
    if not all(grooming.as_given for grooming in groomings) or settings.points or options.landmarks is not None:
        raise InputError(
            "landmarks with curves are slid as they are; leave out `points` and `landmarks`, or choose a "
            "curve with `label`"
        )
    return replace(settings, method="given", slide=settings.slide or "bending")


def _settings_for_given_figures(settings: Settings, subjects: Sequence[Subject]) -> Settings:
    """Returns the settings, made medial if the points are given and every object came with medial figures."""
    objects = (groomed for subject in subjects for groomed in subject.objects.values())
    if settings.method == "given" and all(groomed.figures for groomed in objects):
        return replace(settings, medial=True)
    return settings


def _learn_correspondence(
    cohort: _Cohort, covariates: pd.DataFrame, options: ModelOptions, runner: Runner
) -> _Correspondence:
    """Learns the correspondence, and any medial figures, on the prepared subjects."""
    membership = membership_for(cohort.subjects, cohort.settings, options, covariates, cohort.learning_admission)
    matched, medial, figures = _with_figures(membership, cohort.subjects, cohort.settings, runner)
    return _Correspondence(
        membership=membership,
        learned=quickened(matched.learned) if cohort.is_quick else matched.learned,
        medial=medial,
        registered=matched.registered,
        figures=figures,
        verdicts=matched.verdicts,
        inputs=held_inputs(matched.registered),
        posture=matched.posture,
    )


def _register_everyone(
    cohort: _Cohort, of_sample: _Correspondence, sources: Sequence[Source], runner: Runner
) -> _Correspondence:
    """Fits every subject of a large cohort to what was learned on a sample, and leaves out those that are errors."""
    registrar = _registrar(cohort.rules, cohort.settings, of_sample)
    fitted, figures = registrar.everyone("Fitting every subject", sources, False, cohort.admission, runner)
    subjects = with_duplicates_noted([member.subject for member in fitted])
    registered = [replace(member, subject=subject) for member, subject in zip(fitted, subjects, strict=True)]
    verdicts = verdicts_on(registered, of_sample.learned.atlases, of_sample.posture)
    membership = replace(of_sample.membership, admission=cohort.admission)
    kept_ids = {member.subject.id for member in membership.without_errors(registered, verdicts)}
    stays = [member.subject.id in kept_ids for member in registered]
    return replace(
        of_sample,
        registered=list(compress(registered, stays)),
        figures=list(compress(figures, stays)),
        verdicts=list(compress(verdicts, stays)),
        inputs=partial(registrar.inputs, sources, runner),
    )


def _refine_matches(
    cohort: _Cohort, correspondence: _Correspondence, enrolment: Enrolment, options: ModelOptions, runner: Runner
) -> _Refined:
    """Settles the verdicts, matches visits again from their individual's mean, and parts objects that touch."""
    registered, learned = correspondence.registered, correspondence.learned
    verdicts = as_included(registered, correspondence.verdicts, cohort.admission)
    are_instances = enrolment.empty_images is not None
    if options.person is None and not are_instances:
        in_modes = [verdict.shapes_the_modes for verdict in verdicts]
        modelled_members = list(compress(registered, in_modes))
        table = enrolment.covariates.loc[[member.subject.id for member in modelled_members]]
        points = np.array([member.points for member in modelled_members])
        if correspondence.posture:
            points = correspondence.posture.posed(points, [member.mirrored for member in modelled_members])
        check_person(cohort.settings.person, table, points, enrolment.sources[0].side is not None)
    ordinary = [member for member, verdict in zip(registered, verdicts, strict=True) if not verdict.departure]
    # The instances of one image are not visits of one individual.
    means = visits.own_means(ordinary, enrolment.covariates, None if are_instances else cohort.settings.person)
    landmarks = correspondence.membership.landmarks
    rematched = visits.from_own_means(registered, means, learned.atlases, landmarks, correspondence.inputs, runner)
    neighbours = neighbours_among(learned, ordinary)
    return _Refined(visits.parted(rematched, learned.atlases, neighbours, runner), verdicts, neighbours)


def _fit_models(
    cohort: _Cohort, correspondence: _Correspondence, refined: _Refined, enrolment: Enrolment, runner: Runner
) -> Study:
    """Returns the study, with its point models, its subjects, and any multi-scale and appearance models."""
    admission, figures = cohort.admission, correspondence.figures
    in_modes = [verdict.shapes_the_modes for verdict in refined.verdicts]
    models = modelled(
        cohort.settings,
        cohort.rules,
        correspondence.learned,
        correspondence.medial,
        list(compress(refined.registered, in_modes)),
        list(compress(figures, in_modes)),
        refined.neighbours,
        correspondence.posture,
        cohort.is_sampled,
        runner,
    )
    if correspondence.medial and len(models.neighbours.exclusive):
        figures = runner("Parting neighbours", partial(parted, models.neighbours), figures)
    study = assemble(
        replace(models, is_paired=enrolment.sources[0].side is not None),
        refined.registered,
        figures,
        admission.excluded,
        enrolment.covariates,
        admission.doubted,
        refined.verdicts,
    )
    if correspondence.medial:
        study = with_multiscale(study, runner)
    if cohort.settings.appearance:
        examples = correspondence.inputs(even_subset(study.modelled_subjects.ids, training.MOST_SUBJECTS))
        study = with_appearance(study, examples, runner)
    return study


def _moved_by_images(study: Study, learned: Learned) -> FloatArray | None:
    """Returns how far the images moved each point, (points,), or None unless they guided every object."""
    moved = [
        learned_object.moved_by_images * rms_radius(study.objects[name].model.mean)
        for name, learned_object in learned.objects.items()
        if learned_object.moved_by_images is not None
    ]
    return np.concatenate(moved) if len(moved) == len(study.objects) else None


def _sample(sources: Sequence[Source], host: str | None) -> list[Source]:
    """Returns an even subset of the sources to learn on.

    It has both sides of each pair, and the `host` that a region was drawn on.
    """
    if isinstance(sources[0].item, Instance):
        usable = [source for source in sources if not source.item.fault] or sources
        ids = [source.id for source in usable]
        wanted = {*even_subset(ids, MOST_LEARNED), *subjects_named(several(host), ids)}
        return [source for source in usable if source.id in wanted]
    owners = list(dict.fromkeys(source.owner for source in sources))
    chosen = {*even_subset(owners, MOST_LEARNED * len(owners) // len(sources)), *subjects_named(several(host), owners)}
    return [source for source in sources if source.owner in chosen]


def check_person(column: str | None, table: pd.DataFrame, points: FloatArray, is_paired: bool) -> None:
    """Checks the column that says which rows are of one individual, against the table and the rows' points."""
    check_person_column(table, column, lambda: Superimposed.of(points, len(points)).offsets, "`person`", is_paired)


def membership_for(
    subjects: Sequence[Subject], settings: Settings, options: Enrolled, covariates: pd.DataFrame, admission: Admission
) -> Membership:
    """Returns the `Membership` that learns these subjects' correspondence, pinned by any landmarks."""
    anchors = anchoring_landmarks(subjects, options.landmarks)
    landmarks = {
        subject.id: {name: dict(zip(names, places[k], strict=True)) for name, (names, places) in anchors.items()}
        for k, subject in enumerate(subjects)
    }
    learner = partial(_learned, settings, getattr(options, "symmetry", None), landmarks)
    return Membership(learner, settings.pose, landmarks, covariates, admission, settings.posture)


def _learned(
    settings: Settings, symmetry: TableLike, places: Mapping[str, NamedPlaces], subjects: list[Subject], map_: Map
) -> Learned:
    """Learns the correspondence of these subjects. `places` has the landmarks of each, by id."""
    dim = subjects[0].dim
    landmarks = {}
    for name in subjects[0].objects:
        if settings.medial:
            check_slabs([subject.objects[name].shape for subject in subjects], settings)
        rows = [places[subject.id][name] for subject in subjects]
        names = [mark for mark in rows[0] if any(np.isfinite(row[mark]).all() for row in rows)]
        landmarks[name] = (
            names,
            np.reshape([[row[mark] for mark in names] for row in rows], (len(rows), len(names), dim)),
        )
    matcher = matcher_for(
        settings, checked_points(settings, dim, max(len(marks) for marks, _ in landmarks.values())), dim
    )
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
    """Returns the matched cohort, the medial figure learned for each object, and each subject's figures.

    A subject that crashes the medial fit is left out, and the rest start again.
    """
    crashes = 0
    while True:
        matched = membership.settled(subjects, map_)
        try:
            return matched, *_figures(matched, settings, map_)
        except Crashed as crash:
            subjects = [member.subject for member in matched.registered]
            crashes += 1
            subjects = membership.without_culprit(subjects, crash, crashes)


def _figures(matched: Matched, settings: Settings, map_: Map) -> tuple[dict[str, LearnedFigure], list[Figures]]:
    """Returns the medial figure learned for each object, and each subject's figures.

    They are learned on the subjects that the correspondence was learned on, and then fitted to the outliers.
    """
    learned, everyone = matched.learned, matched.registered
    if not settings.medial:
        return {}, [{} for _ in everyone]
    ids = {member.subject.id for member in learned.registered}
    medial, fits = {}, {}
    ordinary = [k for k, member in enumerate(everyone) if member.subject.id in ids]
    for name, atlas in learned.atlases.items():
        model = point_model_of(learned.registered, name, atlas.template.cells, settings.keep_size)
        object_map = among(labelled(map_, name) if len(learned.objects) > 1 else map_, ordinary)
        medial[name], fits[name] = learn_figure(name, model, learned.registered, settings, object_map)
    figures: dict[int, Figures] = {k: {name: fits[name][row] for name in fits} for row, k in enumerate(ordinary)}
    if outliers := [k for k in range(len(everyone)) if k not in figures]:
        work = partial(figures_of_outlier, MedialFitter.of_learned(medial), settings.method == "given")
        figures |= zip(outliers, map_some(map_, "Fitting the outliers' figures", work, everyone, outliers), strict=True)
    return medial, [figures[k] for k in range(len(everyone))]


def images_guide(settings: Settings) -> bool:
    """Returns whether grey-level images, if there are any, guide the correspondence."""
    return settings.method == "mdl" and settings.invariants != 0


def _registrar(rules: Rules, settings: Settings, correspondence: _Correspondence) -> Registrar:
    """Returns a `Registrar` that fits any subject to what was learned."""
    learned = correspondence.learned
    atlases, registered = learned.atlases, learned.registered
    fitter, whole = MedialFitter.of_learned(correspondence.medial), atlas_of(learned, correspondence.posture)
    shapes = [
        {name: atlas.shape(member.objects[name].points, member.mirrored) for name, atlas in atlases.items()}
        for member in even_subset(registered, WITNESSES)
    ]
    return Registrar.of(rules, atlases, partial(register_both_ways, whole, settings.pose), fitter, shapes)
