"""Completing a subject from a fragment, landmarks, a cloud, some of its objects, or its other side."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from morphfield.analysis.ridge import ridge_slopes
from morphfield.cohort.sizes import SIZE_GAP
from morphfield.cohort.source import SIDES
from morphfield.correspondence.atlas import Atlas, Registered, RegisteredObject
from morphfield.covariates.design import Design
from morphfield.covariates.selection import several
from morphfield.covariates.variables import Variable
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, even_subset, evenly_chosen, rms_radius
from morphfield.geometry.points import Points
from morphfield.geometry.shape import enclosed
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.subject import Excluded, Subject
from morphfield.models.annotations import Annotations
from morphfield.models.form_prior import FormPrior
from morphfield.models.known_points import KnownPoints
from morphfield.models.margins import Doubts
from morphfield.models.places import Place
from morphfield.models.point_model import superimposed
from morphfield.new_subjects.typicality import adjusting_design
from morphfield.options.groups import Names, PoseRule
from morphfield.reconstruction.fragments import Completion, FragmentModel, fragment_of
from morphfield.study.priors import PRIOR_SUBJECTS, fragment_model
from morphfield.study.records import GIVEN_COUNTS
from morphfield.study.study import Study
from morphfield.wording import listed, log

# A cut face can be a third of a fragment. Beyond this share, it is the fit that failed.
MOST_UNEXPLAINED = 0.45
FEWEST_IN_A_CLOUD = 20
# As a share of the radius: landmarks that are thinner than this lie on a line or a plane.
THIN = 0.03
# The squared Mahalanobis distance for each coordinate, beyond which no plausible shape explains them.
IMPLAUSIBLE = 12.0
POINTS_OF_A_SIDE = 200


@dataclass(frozen=True)
class Completer:
    """Registers a subject of which only a part is known, by predicting the rest."""

    model: FragmentModel
    names: tuple[str, ...]  # of the objects
    keep_pose: bool
    annotations: Annotations
    landmarks: Mapping[str, Place]  # by name in lower case
    covariates: Mapping[str, FloatArray]  # by id: how those of the prior's members differ from the new subject's
    pairs: tuple[Atlas, FloatArray] | None  # the points (individuals, 2 · points, dim) of the left and then the right

    @classmethod
    def of(
        cls,
        study: Study,
        rule: PoseRule,
        landmarks: Mapping[str, Place],
        design: Design,
        new: pd.DataFrame,
        categorical: Names,
    ) -> Completer:
        """Returns the completer for these new subjects.

        The `design` has the covariates that are to sharpen it, and `new` is the new subjects' table. If the design has
        none, each subject takes the columns that it shares with the study.
        """
        chosen = evenly_chosen(len(design.table), PRIOR_SUBJECTS)
        model = fragment_model(study, rule, pd.Index(study.ids).get_indexer(design.table.index[chosen]))
        members = design.table.index[chosen]
        covariates: dict[str, FloatArray] = {}
        groups = {(): new.index} if design.terms else _by_shared_columns(study, new, categorical)
        for names, ids in groups.items():
            if names:
                log.info("completing %s with the help of %s", listed(list(ids)), listed(names))
            group_design = adjusting_design(study, names, categorical) if names else design
            table = pd.concat([group_design.table.loc[members], group_design.read(new.loc[ids], "`adjust`")])
            columns = group_design.columns(group_design.terms, table)
            covariates |= {
                id_: columns[: len(chosen)] - row for id_, row in zip(ids, columns[len(chosen) :], strict=True)
            }
        pairs = None
        if study.is_paired:
            sides = [[f"{owner}_{side}" for side in SIDES] for owner in study.covariates.subject.unique()]
            both = [np.vstack([study.points[id_] for id_ in pair]) for pair in sides if set(pair) <= set(study.ids)]
            if len(both) > 2:
                pairs = study.atlas, superimposed(np.array(even_subset(both, PRIOR_SUBJECTS)), keep_size=True)
        named = {name.casefold(): place for name, place in (study.annotations.landmarks | dict(landmarks)).items()}
        return cls(model, tuple(study.objects), rule == "keep", study.annotations, named, covariates, pairs)

    def __call__(self, subject: Subject) -> Registered | Excluded:
        """Returns the completed subject, or why it failed.

        The subject keeps the shapes that were given, and takes the area or volume of the whole.
        """
        model = replace(self.model, prior=adjusted_to(self.model.prior, self.covariates[subject.id]))
        try:
            completion = (
                self._from_other_side(subject) if subject.is_other_side else self._from_own_parts(model, subject)
            )
        except InputError as error:
            return replace(subject.excluded(str(error)), status="failed")
        objects, groomed = {}, {}
        start = 0
        for name, shape in zip(self.names, model.shapes, strict=True):
            rows = slice(start, start + len(shape.points))
            start = rows.stop
            whole = shape.moved(completion.points[rows])
            maps = {"uncertainty": completion.uncertainty[rows], "observed": 1.0 * completion.observed[rows]}
            objects[name] = RegisteredObject(whole.points, maps=maps, pose_probability=completion.pose_probability)
            part = subject.objects.get(name)
            is_boundary = part is not None and not isinstance(part.shape, Points)
            groomed[name] = replace(part if part and is_boundary else Groomed.of(whole), enclosed=enclosed(whole))
        rotation = Similarity.between(completion.points, model.prior.mean, completion.mirrored).rotation
        margins = completion.doubts.margins(self.annotations) if completion.doubts else {}
        first, given = next(iter(subject.objects.values())), {}
        if isinstance(first.shape, Points):
            landmarks, points = GIVEN_COUNTS
            given = {landmarks if self._are_landmarks(first) else points: len(first.shape.points)}
        return Registered(replace(subject, objects=groomed), rotation, objects, margins=margins, given=given)

    def _are_landmarks(self, points: Groomed) -> bool:
        """Returns whether bare points are to be matched by their names, and not as a cloud."""
        return bool(self.landmarks and points.names)

    def _from_own_parts(self, model: FragmentModel, subject: Subject) -> Completion:
        """Completes a subject from its own fragment, landmarks or cloud."""
        first, shapes = next(iter(subject.objects.values())), subject.shapes
        if isinstance(first.shape, Points):
            if self._are_landmarks(first):
                return _from_landmarks(model, self.landmarks, first, subject.mirrored, bool(self.annotations.measures))
            if len(first.shape.points) < FEWEST_IN_A_CLOUD:
                raise InputError(
                    f"a cloud needs {FEWEST_IN_A_CLOUD} points, and it has {len(first.shape.points)}; if they are "
                    "named landmarks, say where those lie on the study's subjects with `landmarks`, or store them in it"
                )
            shapes = {self.names[0]: first.shape}
        resolution = max(groomed.resolution for groomed in subject.objects.values())
        completion = model.completed(
            fragment_of(list(map(shapes.get, self.names))), resolution, subject.mirrored, self.keep_pose
        )
        if completion.unexplained > MOST_UNEXPLAINED:
            raise InputError(
                f"the model cannot explain {completion.unexplained:.0%} of it; "
                "check its unit, and that it is of this object"
            )
        return completion

    def _from_other_side(self, subject: Subject) -> Completion:
        """Predicts one side of a pair from the other, through the study's whole pairs."""
        if self.pairs is None:
            raise InputError("it has only its other side, and the study has too few whole pairs to learn from")
        atlas, both = self.pairs
        is_right = subject.id.endswith(SIDES[1])
        seen = atlas.register(replace(subject, mirrored=None if subject.mirrored is None else not is_right))
        points = np.vstack([match.points for match in seen.objects.values()])
        prior = FormPrior.of(both, False)
        count = len(points)
        chosen = np.array(evenly_chosen(count, POINTS_OF_A_SIDE))
        seen_start, wanted_start = (0, count) if is_right else (count, 0)
        # What one side does not share with the other is like noise, and far larger than that of the scan.
        known = KnownPoints(chosen + seen_start, points[chosen], np.full(len(chosen), prior.spread / 2))
        wanted = slice(wanted_start, wanted_start + count)
        completion = _completion(known, prior, np.arange(len(both)), False, wanted, bool(self.annotations.measures))
        return replace(completion, mirrored=not seen.mirrored)


def _by_shared_columns(study: Study, new: pd.DataFrame, categorical: Names) -> dict[tuple[str, ...], pd.Index]:
    """Returns the ids that have each set of columns, as far as the cohort can afford them.

    The columns are the numbers and the pairs of groups that all of the study's subjects have.
    """
    table = study.covariates.loc[list(study.ids)].drop(columns=[study.settings.person], errors="ignore")
    has = {}
    for name, values in table.items():
        is_usable = values.nunique() == 2 or (values.dtype == float and values.nunique() > 2)
        if name in new and values.notna().all() and is_usable:
            try:
                variable = Variable.of(values, str(name).casefold() in map(str.casefold, several(categorical)))
                read = variable.read(new[name])
            except InputError:
                continue  # nobody asked for this column, so unclear dates in it stop nothing
            has[name] = (
                read.notna()
                & ~read.index.isin(variable.missing_codes(read).index)
                & bool(variable.missing_codes(variable.values).empty)
            )
    groups: dict[tuple[str, ...], list[str]] = {}
    for id_ in new.index:
        names = [str(name) for name in has if has[name][id_]]
        groups.setdefault(tuple(names[: len(set(study.persons)) // 5]), []).append(id_)
    return {names: pd.Index(ids) for names, ids in groups.items()}


def _completion(
    known: KnownPoints, prior: FormPrior, persons: IntArray, mirrored: bool, wanted: slice, is_measured: bool
) -> Completion:
    """Returns the `wanted` points of the likeliest form through the known ones, with none of them observed."""
    prior, widening = known.calibrated(prior, persons, wanted)
    posterior, to_model = known.fitted(prior, mirrored)
    points, doubts = to_model.inverse()(posterior.form[wanted]), None
    if is_measured:
        true, rehearsed = (forms[:, wanted] / to_model.scale for forms in known.rehearsals(prior, persons))
        doubts = Doubts(true, rehearsed, true[:0], np.zeros(0))
    uncertainty = widening * posterior.spreads()[wanted] / to_model.scale
    return Completion(points, mirrored, np.zeros(len(points), dtype=bool), uncertainty, 0.0, doubts=doubts)


def _from_landmarks(
    model: FragmentModel, named: Mapping[str, Place], groomed: Groomed, mirrored: bool | None, is_measured: bool
) -> Completion:
    """Completes a subject from its named landmarks, in whichever hand fits if that is not known."""
    if strangers := [name for name in groomed.names if name.casefold() not in named]:
        raise InputError(f"the study has no landmark {listed(strangers)}; it has {listed(list(named), 60)}")
    places = [named[name.casefold()] for name in groomed.names]
    count, dim = model.prior.mean.shape
    # The landmarks join the form as further points.
    forms = model.prior.forms
    prior = FormPrior.of(np.hstack([forms, *(place.on(forms)[:, None] for place in places)]), model.prior.free_size)
    known = KnownPoints(
        count + np.arange(len(places)), groomed.shape.points, np.array([place.noise for place in places])
    )
    extents = known.extents(prior)
    if extents[dim - 2] < THIN:
        condition = " that are not in a line" if dim == 3 else ""
        raise InputError(f"its landmarks are too few to fix a pose; give at least {dim}{condition}")
    if mirrored is None and model.mixed_hands and extents[-1] < THIN / 2:
        raise InputError(
            f"its landmarks lie in a {'plane' if dim == 3 else 'line'}, which fits either hand; "
            "give its side with `mirror`"
        )
    if mirrored is not None:
        hands = [mirrored]
    elif extents[-1] >= THIN / 2:
        hands = [False, True]
    else:
        hands = [False]
    misfits = {hand: known.misfit(prior, hand) for hand in hands}
    hand = min(hands, key=lambda hand: misfits[hand] + (10 if hand and not model.mixed_hands else 0))
    sizes = rms_radius(prior.forms[:, count:]) / rms_radius(groomed.shape.points)
    is_of_a_size = prior.free_size or sizes.min() / SIZE_GAP < 1 < sizes.max() * SIZE_GAP
    if misfits[hand] > IMPLAUSIBLE * groomed.shape.points.size or not is_of_a_size:
        raise InputError("no plausible shape passes through its landmarks; check their names, their unit and its side")
    observed = np.isin(np.arange(count), [place.corners[np.argmax(place.weights)] for place in places])
    return replace(_completion(known, prior, model.persons, hand, slice(count), is_measured), observed=observed)


def adjusted_to(prior: FormPrior, covariates: FloatArray) -> FormPrior:
    """Returns the prior with each member as it would be with the new subject's covariates.

    `covariates` (members, k) has how each member's differ from the new subject's. The slopes are shrunk as far as
    cross-validation says, so a column that tells nothing does no harm.
    """
    scales = covariates.std(axis=0)
    if not (scales > 0).any():
        return prior
    offsets = covariates[:, scales > 0] / scales[scales > 0]
    forms = prior.forms
    slopes = ridge_slopes(offsets, (forms - prior.mean).reshape(len(forms), -1))
    return FormPrior.of(forms - (offsets @ slopes).reshape(forms.shape), prior.free_size)
