"""Completing a fragment from the posterior, with an uncertainty at each point.

Only the fragment is matched to the model, never the other way. A cut face must not count, or the model would shrink to
end there. Flat faces are therefore set aside until the pose is found, and by then they lie deep inside it, where the
robust weights drop them, as they drop a rough break.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, evenly_chosen, lengths, rms_radius, unit
from morphfield.geometry.shape import Shape, moved_together
from morphfield.geometry.similarity import Similarity
from morphfield.models.form_prior import FormPrior, Planes
from morphfield.models.known_points import widening_from
from morphfield.models.margins import Doubts
from morphfield.regions.ends import MOST_ENDS, SMALLEST_END, flat_faces
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pose import are_alike, lying_poses
from morphfield.registration.rigid import Placements, along_principal_axes, matched

SAMPLES = 4000
# As a share of the fragment.
LARGEST_FACES = 0.45
# A rigid match to the mean says little about a fragment of another build, so many go on.
FINALISTS = 24
# Each step's tolerance, as a share of the model's radius.
TRYING = (0.12, 0.08, 0.06, 0.04, 0.03)
# The modes bend to whatever they first meet, so a fit is loosened again to let it slide along the fragment.
SLIDING = (0.06,) * 5 + (0.04,)
SETTLING = (0.03, 0.02, 0.015, 0.015)
TRYING_PLANES, SETTLING_PLANES, REHEARSAL_PLANES = 150, 800, 200
# What a start costs for being mirrored against the cohort's habit, or turned out of its pose.
HANDICAP = 1.25
REHEARSALS = 24
# Fits are distinct from this share of the radius on. One whose cost is higher by that share is e times less likely.
CANDIDATES, DISTINCT, AS_GOOD = 4, 0.1, 0.1


def fragment_of(shapes: Sequence[Shape | None]) -> OrientedPoints:
    """Returns the fragment sampled from what is known of each object of the model, with None for a missing one."""
    return OrientedPoints.of_objects(shapes, SAMPLES)


def without_flat_faces(fragment: OrientedPoints, resolution: float) -> OrientedPoints:
    """Returns the fragment less its largest flat faces, as long as most of it is left."""
    tolerance = max(0.01 * fragment.radius, 0.6 * resolution)
    kept = np.ones(len(fragment.points), dtype=bool)
    # That of a ball will do, since it only sets how far behind a face to look.
    extent = 2 * np.pi * fragment.radius * (2 * fragment.radius if fragment.dim == 3 else 1)
    for face in flat_faces(fragment, extent, tolerance, SMALLEST_END, LARGEST_FACES)[:MOST_ENDS]:
        rest = kept & (face.plane.heights(fragment.points) < -1.5 * tolerance)
        if rest.mean() > 1 - LARGEST_FACES:
            kept = rest
    return fragment[kept]


@dataclass(frozen=True)
class Fit:
    """A fit is a form of the model, and the transform that takes the fragment to it."""

    to_model: Similarity
    form: FloatArray
    cost: float = 0.0

    @property
    def points(self) -> FloatArray:
        """Returns the form in the fragment's space."""
        return self.to_model.inverse()(self.form)


@dataclass(frozen=True)
class Completion:
    """A completion is the whole shape that a fragment most probably comes from, in the fragment's space."""

    points: FloatArray
    mirrored: bool
    observed: BoolArray  # (points,)
    uncertainty: FloatArray  # (points,): the radius of each one's 95% region
    unexplained: float  # the share of the fragment that the result does not pass through
    pose_probability: float | None = None  # where poses were searched: the share of the odds that this one has
    doubts: Doubts | None = None


@dataclass(frozen=True)
class FragmentModel:
    prior: FormPrior
    shapes: Sequence[Shape]  # the objects, in any position
    shared_pose: bool
    mixed_hands: bool
    persons: IntArray  # of the prior's members

    def _oriented_points(self, form: FloatArray) -> OrientedPoints:
        """Returns the vertices and normals of the objects when they take this form."""
        return OrientedPoints.at_vertices(moved_together(self.shapes, form))

    def completed(
        self, fragment: OrientedPoints, resolution: float, mirrored: bool | None, keep_pose: bool
    ) -> Completion:
        """Returns the completion of the best fit, with an uncertainty that allows for the other good fits."""
        fits = self.candidates(fragment, resolution, mirrored, keep_pose)
        fit = fits[0]
        planes, _ = self._planes(fit, fragment.thinned(SETTLING_PLANES), SETTLING[-1])
        spreads = self.prior.given(planes).spreads()
        fit = self._snapped(fit, fragment)
        observed, unexplained = self._coverage(fit, fragment)
        true, rehearsed = self._rehearsals(observed, fragment, REHEARSALS if unexplained < 1 else 0)
        missing = ~observed if (~observed).sum() > 10 else np.ones_like(observed)
        widening = widening_from(list((lengths(rehearsed - true) / spreads)[:, missing])) if len(true) else 1.0
        # The Gaussian knows only its own pose. A fragment that fits about as well elsewhere is that much less sure.
        odds = np.exp([(1 - candidate.cost / fits[0].cost) / AS_GOOD for candidate in fits])
        apart = np.array([lengths(candidate.points - fits[0].points) for candidate in fits])
        doubt = np.sqrt(odds @ apart**2 / odds.sum())
        uncertainty = np.hypot(widening * spreads / fit.to_model.scale, 2 * doubt)
        alike = are_alike(np.array([candidate.to_model.rotation for candidate in fits]), fit.to_model.rotation)
        rivals = np.array([candidate.points for candidate in fits])
        doubts = Doubts(true / fit.to_model.scale, rehearsed / fit.to_model.scale, rivals, odds)
        return Completion(
            fit.points, fit.to_model.mirrored, observed, uncertainty, unexplained, odds @ alike / odds.sum(), doubts
        )

    def candidates(
        self,
        fragment: OrientedPoints,
        resolution: float,
        mirrored: bool | None,
        keep_pose: bool,
        most: int = CANDIDATES,
    ) -> list[Fit]:
        """Returns the few best fits that differ, with the best first."""
        trusted = without_flat_faces(fragment, resolution)
        starts, few = self._starts(trusted, mirrored, keep_pose), trusted.thinned(TRYING_PLANES)
        fits = [self.fitted(self.prior, Fit(start, self.prior.mean), few, TRYING) for start in starts]
        chosen: list[Fit] = []
        for fit in sorted(map(self._handicapped, fits), key=lambda fit: fit.cost):
            gaps = [lengths(fit.points - earlier.points).mean() * fit.to_model.scale for earlier in chosen]
            if len(chosen) < most and min(gaps, default=np.inf) > DISTINCT * self.prior.radius:
                chosen.append(fit)
        fits = [self.fitted(self.prior, fit, trusted.thinned(SETTLING_PLANES // 2), SLIDING) for fit in chosen]
        fits = [self.fitted(self.prior, fit, fragment.thinned(SETTLING_PLANES), SETTLING) for fit in fits]
        return sorted(map(self._handicapped, fits), key=lambda fit: fit.cost)

    def _handicapped(self, fit: Fit) -> Fit:
        """Returns the fit with its cost multiplied by the handicap of its pose."""
        return replace(fit, cost=fit.cost * self._handicap(fit.to_model.rotation) + 1e-9)

    def _handicap(self, rotation: FloatArray) -> float:
        """Returns the factor on a fit's cost for being turned or mirrored against the cohort's habit."""
        turned = self.shared_pose and not are_alike(rotation, lying_poses(len(rotation))).any()
        return HANDICAP ** (int(turned) + int(np.linalg.det(rotation) < 0 and not self.mixed_hands))

    def _starts(self, fragment: OrientedPoints, mirrored: bool | None, keep_pose: bool) -> list[Similarity]:
        """Returns the best few of many rigid matches of the fragment to the model's mean.

        It is tried as it lies and along the model's axes, at the middle and at each end.
        """
        model = self._oriented_points(self.prior.mean)
        dim = fragment.points.shape[1]
        centre = fragment.points.mean(axis=0)
        scale = 0.8 * self.prior.radius / float(rms_radius(fragment.points)) if self.prior.free_size else 1.0
        samples = fragment.thinned(64).transformed(Similarity.about(centre, 1 / scale))
        axes = model.principal_axes.T
        turns = lying_poses(dim)
        if not keep_pose:
            turns = np.concatenate([turns, along_principal_axes(fragment, model)])
        turns = turns if mirrored is None else turns[(np.linalg.det(turns) < 0) == mirrored]
        along, reached = model.points @ axes, samples.points @ turns.mT @ axes
        ends = np.stack([along.min(axis=0) - reached.min(axis=1), along.max(axis=0) - reached.max(axis=1)], axis=1)
        offsets = np.concatenate([0 * ends[:, :1], ends * np.eye(dim)[-1], ends * np.eye(dim)[-2]], axis=1)
        turns, shifts = np.repeat(turns, offsets.shape[1], axis=0), (offsets @ axes.T).reshape(-1, 1, dim)

        placements = matched(samples, model, Placements(turns.mT, shifts, np.zeros(len(turns))), 6)
        order = np.argsort(np.sqrt(placements.costs) * list(map(self._handicap, placements.maps.mT)))
        placements = placements[placements.distinct(samples, order, 0.15 * self.prior.radius, FINALISTS)]
        return [
            Similarity.about(centre, 1 / scale).then(replace(pose, scale=1.0)) for pose in placements.similarities()
        ]

    def _planes(self, fit: Fit, fragment: OrientedPoints, tolerance: float) -> tuple[Planes, FloatArray]:
        """Returns the fragment's planes in the model's frame, and each sample's squared miss, in tolerances."""
        model = self._oriented_points(fit.form)
        posed = fragment.transformed(fit.to_model)
        width = tolerance * self.prior.radius
        nearest = model.nearest(posed.points, posed.normals, posed.objects, slack=0.3)
        normals, gaps = unit(posed.normals + model.normals[nearest]), posed.points - fit.form[nearest]
        beside = np.maximum(lengths(gaps) - 2 * self._spacing, 0)
        misses = (np.maximum(np.abs(dots(gaps, normals)), beside) / width) ** 2
        if fragment.normals.any():
            misses += (lengths(posed.normals - model.normals[nearest]) / 0.8) ** 4
        # A fragment says as much however few of its samples are used.
        variances = width**2 * (1 + misses) ** 2 * len(misses) / SETTLING_PLANES
        return Planes(nearest, normals, posed.points, variances), misses

    @cached_property
    def _spacing(self) -> float:
        """Returns the median distance from a point of the mean to its nearest neighbour."""
        return float(np.median(KDTree(self.prior.mean).query(self.prior.mean, 2)[0][:, 1]))

    def fitted(self, prior: FormPrior, fit: Fit, fragment: OrientedPoints, tolerances: Sequence[float]) -> Fit:
        """Returns the fit after one step of matching and conditioning at each of the tolerances, with its cost."""
        for tolerance in tolerances:
            posterior = prior.given(self._planes(fit, fragment, tolerance)[0])
            fit = Fit(fit.to_model.then(posterior.move.inverse()), posterior.form)
        misses = self._planes(fit, fragment, tolerances[-1])[1]
        return replace(fit, cost=float(SETTLING_PLANES * (misses / (1 + misses)).mean() + posterior.strain))

    def _coverage(self, fit: Fit, fragment: OrientedPoints) -> tuple[BoolArray, float]:
        """Returns which points the fragment covers, and the share of the fragment that the fit does not explain."""
        fitting = self._planes(fit, fragment, 2 * SETTLING[-1])[1] < 1
        if not fitting.any():
            return np.zeros(len(fit.form), dtype=bool), 1.0
        # An object is seen only through its own samples, however closely its neighbour lies against it.
        explained, gaps = fragment[fitting], np.full(len(fit.form), np.inf)
        owners = np.repeat(np.arange(len(self.shapes)), [len(shape.points) for shape in self.shapes])
        sampled = np.zeros(len(explained), dtype=int) if explained.objects is None else explained.objects
        for number in np.unique(sampled):
            samples = KDTree(fit.to_model(explained.points[sampled == number]))
            gaps[owners == number] = samples.query(fit.form[owners == number])[0]
        return gaps < self._spacing + SETTLING[-1] * self.prior.radius, float(1 - fitting.mean())

    def _snapped(self, fit: Fit, fragment: OrientedPoints) -> Fit:
        """Returns the fit with the covered points moved smoothly the rest of the way to the fragment."""
        for _ in range(3):
            planes, misses = self._planes(fit, fragment, 2 * SETTLING[-1])
            pairs = KDTree(fit.form).sparse_distance_matrix(
                KDTree(fit.form[planes.points]), 2 * self._spacing, output_type="ndarray"
            )
            weights = np.exp(-((pairs["v"] / self._spacing) ** 2)) / (1 + misses[pairs["j"]]) ** 2
            pulls = np.bincount(pairs["i"], weights * planes.gaps(fit.form)[pairs["j"]], len(fit.form))
            steps = pulls / (np.bincount(pairs["i"], weights, len(fit.form)) + 0.5)
            fit = replace(fit, form=fit.form + steps[:, None] * self._oriented_points(fit.form).normals)
        return fit

    def _rehearsals(self, observed: BoolArray, like: OrientedPoints, most: int) -> tuple[FloatArray, FloatArray]:
        """Returns some members' forms, and those when the same part of each is completed from the other individuals.

        Their errors say how far to widen the posterior's spread.
        """
        forms = self.prior.forms
        members, completed = evenly_chosen(len(forms), most), []
        for member in members:
            others = self.prior.without(np.flatnonzero(self.persons == self.persons[member]))
            fragment = self._oriented_points(forms[member])[observed].thinned(min(REHEARSAL_PLANES, len(like.points)))
            if not like.normals.any():
                fragment = replace(fragment, normals=0 * fragment.normals)
            fit = self.fitted(
                others, Fit(Similarity.identity(forms.shape[2]), others.mean), fragment, TRYING[:1] + SLIDING + SETTLING
            )
            completed.append(fit.points)
        return forms[members], np.reshape(completed, (-1, *forms.shape[1:]))
