"""The point distribution model: equation 1 of Wang, Qi and Li, with size as a variable of its own.

Shapes are superimposed, and then scaled so that each has the same extent along the mean (tangent coordinates). The
modes are then exactly orthogonal to every change of pose and size, so `project` undoes `instance`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphfield.errors import InputError
from morphfield.gaussian.kernels import smooth_factor
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray, IntArray, centred, evenly_chosen, rms_radius
from morphfield.geometry.drawing import svg_row
from morphfield.geometry.procrustes import generalised_procrustes, turned_onto
from morphfield.geometry.similarity import Similarity
from morphfield.models.form_prior import FormPrior
from morphfield.models.known_points import RADIUS_OF_95, KnownPoints, widening_from

MOST_MEMBERS = 200
NORMAL_95 = 1.96
# `augment` keeps this many modes along each axis, which may leave out that share of a point's added variance.
MOST_SMOOTH_MODES, MOST_LEFT_OUT = 600, 0.05


@dataclass(frozen=True)
class SizeModel:
    """The logarithm of the root-mean-square radius, as a regression on the mode scores."""

    log_mean: float
    slopes: FloatArray  # (modes,)
    spread: float  # the standard deviation that the scores leave unexplained


@dataclass(frozen=True)
class Members:
    """Some of the real subjects of a model, on whom `posterior` checks its intervals."""

    scores: FloatArray  # (subjects, modes): the leading ones
    sizes: FloatArray  # (subjects,)
    persons: IntArray  # (subjects,)

    @classmethod
    def among(cls, scores: FloatArray, sizes: FloatArray, persons: IntArray) -> Members:
        some = evenly_chosen(len(scores), MOST_MEMBERS)
        return cls(scores[some], sizes[some], persons[some])


@dataclass(frozen=True, repr=False)
class PointModel:
    """A Gaussian over corresponding points, centred on the origin and in the input's units.

    Scores are in standard deviations. The model never changes: `truncate`, `augment` and the like return new ones.
    """

    gaussian: LowRankGaussian  # over (points · dim,)
    cells: IntArray  # the segments or triangles that join the points
    pole: FloatArray  # (points, dim): the cohort's mean, on which shapes are superimposed
    size: SizeModel | None  # None when size is in the modes
    members: Members | None = None  # None for one that was derived from another

    def __repr__(self) -> str:
        return f"<PointModel of {len(self.pole)} points in {self.pole.shape[1]}D, {self.gaussian.rank} modes>"

    def _repr_svg_(self) -> str:
        """Returns a picture for a notebook, of the mean and the first two modes."""
        shapes = {"mean": self.mean}
        for mode, axis in enumerate(np.eye(min(2, self.gaussian.rank)), start=1):
            shapes |= {f"mode {mode}, {score:+} SD": self.instance(score * axis) for score in (-2, 2)}
        return svg_row(shapes, self.cells)

    @classmethod
    def fit(cls, points: ArrayLike, cells: ArrayLike | None = None, keep_size: bool = False) -> PointModel:
        """Returns the model of corresponding points of one hand, in any pose.

        Parameters
        ----------
        points
            An array (subjects, points, dim), or a list of shapes that have `points`.
        cells
            The segments or triangles that join the points. With none, they are landmarks.
        keep_size
            Whether size goes into the modes. Otherwise it is a variable of its own.
        """
        shapes = checked_cohort(points)
        cells = _checked_cells(cells, *shapes.shape[1:])
        sizes = rms_radius(shapes)
        aligned = superimposed(shapes, keep_size)
        gaussian = LowRankGaussian.fit(aligned.reshape(len(shapes), -1))
        pole, scores = aligned.mean(axis=0), gaussian.project(aligned.reshape(len(shapes), -1))
        members = Members.among(scores, sizes, np.arange(len(shapes)))
        if keep_size:
            return cls(gaussian, cells, pole, None, members)
        logs = np.log(sizes) - np.log(sizes).mean()
        slopes = logs @ scores / (len(shapes) - 1)
        spread = float(np.std(logs - scores @ slopes, ddof=1))
        return cls(gaussian, cells, pole, SizeModel(float(np.log(sizes).mean()), slopes, spread), members)

    @property
    def mean(self) -> FloatArray:
        """The mean shape (points, dim)."""
        return self.gaussian.mean.reshape(self.pole.shape)

    @property
    def modes(self) -> FloatArray:
        """The orthonormal modes (modes, points, dim). As fitted, the largest coordinate of each is positive."""
        return self.gaussian.modes.reshape(-1, *self.pole.shape)

    @property
    def variances(self) -> FloatArray:
        """The variance of each mode, in squared units, summed over the points."""
        return self.gaussian.variances

    @property
    def variance_shares(self) -> FloatArray:
        return self.variances / self.variances.sum()

    def instance(self, scores: ArrayLike = (), size: float | None = None) -> FloatArray:
        """Returns the shape (points, dim) with these leading scores, at the cohort's mean size or at radius `size`.

        Parameters
        ----------
        scores
            In standard deviations: (k,), or (shapes, k) for several shapes.
        size
            A root-mean-square radius.
        """
        scores = checked_scores(scores, self.gaussian.rank)
        if size is not None and not size > 0:
            raise InputError("size is a root-mean-square radius, and must be above zero")
        shape = self.gaussian.instance(scores).reshape(*scores.shape[:-1], *self.pole.shape)
        return shape if size is None else shape * (size / rms_radius(shape))[..., None, None]

    def project(self, shape: Any) -> FloatArray:
        """Returns the scores of corresponding points in any pose and either hand: an array, or a shape.

        Parameters
        ----------
        shape
            An array (points, dim), or a stack of such arrays.
        """
        return self.gaussian.project(self._aligned_rows(shape))

    def _aligned_rows(self, shape: Any) -> FloatArray:
        """Returns the superimposed coordinates (..., points · dim) of a user's corresponding points."""
        points = np.asarray(getattr(shape, "points", shape), dtype=float)
        if points.shape[-2:] != self.pole.shape or not np.isfinite(points).all():
            raise InputError(
                f"the model needs finite points of shape {self.pole.shape} in its own order, not {points.shape}; "
                "take them from the study's points folder"
            )
        return self.superimpose(points, mirrored=None).reshape(*points.shape[:-2], -1)

    def log_density(self, points: Any, noise: float = 0.0) -> FloatArray:
        """Returns the logarithm of the Gaussian density of corresponding points, once they are superimposed.

        Size counts only if it is in the modes. With no `noise`, only the part within the modes counts.

        Parameters
        ----------
        points
            An array (points, dim), or a stack of such arrays, in any pose and either hand.
        noise
            A standard deviation that is added to every coordinate, so that the residual after the modes counts too.
        """
        if not 0 <= noise < np.inf:
            raise InputError("noise is a standard deviation, and must be zero or more")
        offsets = self._aligned_rows(points) - self.gaussian.mean
        along, variances = offsets @ self.gaussian.modes.T, self.variances + noise**2
        deviance = (along**2 / variances + np.log(2 * np.pi * variances)).sum(axis=-1)
        if noise:
            left = ((offsets - along @ self.gaussian.modes) ** 2).sum(axis=-1)
            deviance += left / noise**2 + (self.pole.size - self.gaussian.rank) * np.log(2 * np.pi * noise**2)
        return -deviance / 2

    def augment(self, scale: float, length: float) -> PointModel:
        """Returns the model with smooth deformations added, so that it fits shapes that a small cohort lacked.

        Each coordinate gains the covariance scale² · exp(−d² / length²), where d is the distance between two points
        of the mean (Lüthi et al. 2018).

        Parameters
        ----------
        scale
            The standard deviation of the added moves, in the input's units.
        length
            How far they reach, in the same units.
        """
        if not (0 < scale < np.inf and 0 < length < np.inf):
            raise InputError("scale and length are in the input's units, and must be above zero")
        rows, left_out = smooth_factor(self.mean, length, MOST_SMOOTH_MODES)
        if left_out > MOST_LEFT_OUT:
            raise InputError(f"a length of {length:g} needs over {MOST_SMOOTH_MODES} modes an axis; give a longer one")
        factor = np.vstack([self.gaussian.factor, np.kron(scale * rows, np.eye(self.pole.shape[1]))])
        gaussian, size = LowRankGaussian.from_factor(self.gaussian.mean, factor), self.size
        if size is not None:
            # Size keeps its variance, and its covariance with each point.
            slopes = gaussian.modes @ (size.slopes @ self.gaussian.factor) / gaussian.variances**0.5
            unexplained = size.spread**2 + size.slopes @ size.slopes - slopes @ slopes
            size = SizeModel(size.log_mean, slopes, float(np.sqrt(max(unexplained, 0))))
        return replace(self, gaussian=gaussian, size=size, members=None)

    def superimpose(self, shapes: FloatArray, mirrored: bool | None = False) -> FloatArray:
        """Returns shapes (..., points, dim) in the model's frame.

        Parameters
        ----------
        shapes
            Corresponding points, in any pose.
        mirrored
            Whether they are of the other hand. None takes whichever hand fits better.
        """
        turned = turned_onto(centred(shapes), self.pole, mirrored)
        return turned + self.pole.mean(axis=0) if self.size is None else _in_tangent_plane(turned, self.pole)

    def transform_to(self, points: FloatArray, mirrored: bool) -> Similarity:
        """Returns the transform from the model's frame to the space of these corresponding points."""
        return Similarity.between(self.superimpose(points, mirrored), points, mirrored)

    def sample(self, rng: np.random.Generator, count: int | None = None) -> FloatArray:
        """Returns one shape (points, dim), or `count` of them, with size drawn jointly with shape.

        Parameters
        ----------
        rng
            A NumPy generator.
        count
            How many shapes to draw. With None the result has no first axis.
        """
        scores = rng.standard_normal((1 if count is None else count, self.gaussian.rank + 1))
        shapes = self.instance(scores[:, 1:])
        if self.size is not None:
            sizes = np.exp(self.size.log_mean + scores @ np.append(self.size.spread, self.size.slopes))
            shapes = shapes * (sizes / rms_radius(shapes))[:, None, None]
        return shapes[0] if count is None else shapes

    def truncate(self, modes: int) -> PointModel:
        """Returns the model of the first `modes` modes. Size keeps its whole variance.

        Parameters
        ----------
        modes
            How many modes to keep.
        """
        if modes < 0:
            raise InputError("truncate takes the number of modes to keep, from 0 up")
        size = self.size
        if size is not None:
            spread = float(np.linalg.norm(np.append(size.slopes[modes:], size.spread)))
            size = SizeModel(size.log_mean, size.slopes[:modes], spread)
        return replace(self, gaussian=self.gaussian.truncate(modes), size=size, members=None)

    def oriented_like(self, other: PointModel) -> PointModel:
        """Returns the model in the frame of another, with each mode pointing as the other's most like it does.

        Parameters
        ----------
        other
            A model of the same points.
        """
        turn = Similarity.between(self.mean, other.mean).rotation.T
        modes = (self.modes @ turn).reshape(self.gaussian.modes.shape)
        cosines = modes @ other.gaussian.modes.T
        signs = np.where(cosines[np.arange(len(modes)), np.abs(cosines).argmax(axis=1)] < 0, -1.0, 1.0)
        gaussian = LowRankGaussian((self.mean @ turn).ravel(), modes * signs[:, None], self.variances)
        size = self.size and replace(self.size, slopes=self.size.slopes * signs)
        members = self.members and replace(
            self.members, scores=self.members.scores * signs[: self.members.scores.shape[1]]
        )
        return PointModel(gaussian, self.cells, self.pole @ turn, size, members)

    def marginal(self, points: ArrayLike) -> PointModel:
        """Returns the model of some points alone, given by their numbers or as a mask, aligned again on just those.

        The cells that have all their corners among them stay. Size is then that of those points.

        Parameters
        ----------
        points
            The points' indices, or a Boolean mask.
        """
        count, dim = self.pole.shape
        try:
            kept = np.unique(np.arange(count)[np.asarray(points)])
        except IndexError:
            raise InputError(f"give numbers of points from 0 to {count - 1}, or a mask of that many") from None
        if len(kept) <= dim:
            raise InputError(f"a shape needs at least {dim + 1} points, and {len(kept)} were given")
        # A small pair of shapes along each source of variation carries the covariance through the alignment.
        rank, step = self.gaussian.rank, 1e-4
        scores = step * np.vstack([np.eye(rank + 1), -np.eye(rank + 1)])
        shapes = self.instance(scores[:, 1:])
        if self.size is not None:
            sizes = np.exp(self.size.log_mean + scores @ np.append(self.size.spread, self.size.slopes))
            shapes = shapes * (sizes / rms_radius(shapes))[:, None, None]
        cells = np.searchsorted(kept, self.cells[np.isin(self.cells, kept).all(axis=1)])
        small, gain = PointModel.fit(shapes[:, kept], cells, self.size is None), np.sqrt(rank + 0.5) / step
        size = small.size and SizeModel(small.size.log_mean, small.size.slopes * gain, small.size.spread * gain)
        return replace(
            small, gaussian=replace(small.gaussian, variances=small.variances * gain**2), size=size, members=None
        )

    def posterior(
        self, known: Mapping[int, ArrayLike], noise: float | None = None, mirrored: bool = False, plain: bool = False
    ) -> PointModel:
        """Returns the model given where some points are.

        The result lies in their frame, and its modes hold what is left of pose and size too. Points that are too few to
        fix a pose are taken to be in the frame of `mean`. Its spread is set so that 95% intervals hold for the model's
        own subjects, when each is completed from the other individuals and the same points.

        Parameters
        ----------
        known
            A dictionary from a point's index to its place, in any frame.
        noise
            The standard deviation of each known coordinate. By default 0.3% of the radius.
        mirrored
            Whether the subject is of the other hand.
        plain
            Gives the Gaussian's own conditional, with no pose, size or calibration. Places are in the frame of `mean`.
        """
        count, dim = self.pole.shape
        indices = np.array(list(known), dtype=int)
        places = [np.asarray(place, dtype=float) for place in known.values()]
        if not places or any(place.shape != (dim,) or not np.isfinite(place).all() for place in places):
            raise InputError(f"each known place needs {dim} finite coordinates, and there must be at least one")
        if ((indices < 0) | (indices >= count)).any():
            raise InputError(f"known points are numbered from 0 to {count - 1}")
        noise = 0.003 * float(rms_radius(self.pole)) if noise is None else noise
        if not noise > 0:
            raise InputError("noise must be above zero")
        observed = (dim * indices[:, None] + np.arange(dim)).ravel()
        if plain:
            conditional = self.gaussian.posterior(observed, np.ravel(places), noise)
            return PointModel(conditional, self.cells, conditional.mean.reshape(count, dim), None)
        evidence, prior = KnownPoints(indices, np.array(places), np.full(len(places), noise)), self._prior()
        prior = replace(prior, free_pose=bool(evidence.extents(prior)[dim - 2] > 0.01))
        persons = self.members.persons if self.members else np.arange(len(prior.factor))
        prior, widening = evidence.calibrated(prior, persons)
        fitted, to_model = evidence.fitted(prior, mirrored)
        rows = prior.low_rank().reshape(-1, count * dim)
        left = LowRankGaussian.from_factor(prior.mean.ravel(), rows).posterior(
            observed, prior.mean.ravel()[observed], noise
        )
        widening /= RADIUS_OF_95[dim]
        if len(errors := evidence.held_out_errors(prior, persons)):
            spreads = np.maximum(np.linalg.norm(left.factor, axis=0), 1e-9 * prior.radius)
            widening = widening_from(list(np.abs(errors).reshape(len(errors), -1) / spreads), caution=8) / NORMAL_95
        to_own, mean = to_model.inverse(), to_model.inverse()(fitted.form)
        factor = left.factor.reshape(-1, count, dim) @ to_own.rotation.T * (to_own.scale * widening)
        cells = self.cells[:, ::-1] if to_own.mirrored and dim == 3 else self.cells
        return PointModel(LowRankGaussian.from_factor(mean.ravel(), factor.reshape(len(factor), -1)), cells, mean, None)

    def _prior(self) -> FormPrior:
        """Returns the prior of the real members, or else of made-up ones with just the model's mean and covariance."""
        if members := self.members:
            forms = self.instance(members.scores)
            return FormPrior.of(forms * (members.sizes / rms_radius(forms))[:, None, None], False)
        rows = self.gaussian.factor.reshape(self.modes.shape)
        centred_mean, scale = self.mean - self.mean.mean(axis=0), 1.0
        if self.size is not None:
            scale = float(np.exp(self.size.log_mean) / rms_radius(self.mean))
            rows = scale * (rows + self.size.slopes[:, None, None] * centred_mean)
            rows = (
                np.concatenate([rows, [scale * self.size.spread * centred_mean]]) if self.size.spread > 1e-6 else rows
            )
        draws = np.random.default_rng(0).normal(size=(len(rows) + 1, len(rows)))
        mixing = np.linalg.qr(draws - draws.mean(axis=0))[0]
        return FormPrior(self.mean + (scale - 1) * centred_mean, np.tensordot(mixing, rows, 1), False)


def checked_cohort(points: Any) -> FloatArray:
    """Returns a user's corresponding points as an array (subjects, points, dim)."""
    try:
        arrays = [np.asarray(getattr(shape, "points", shape), dtype=float) for shape in points]
    except (TypeError, ValueError):
        raise InputError(
            "the points must be numbers, in an array (subjects, points, dim) or a list of shapes"
        ) from None
    sizes = list(dict.fromkeys(shape.shape for shape in arrays))
    if len(arrays) < 2 or any(len(size) != 2 or size[0] < 2 or size[1] not in {2, 3} for size in sizes):
        raise InputError("give two or more shapes, each an array (points, 2) or (points, 3)")
    if len({dim for _, dim in sizes}) > 1:
        raise InputError("2D shapes are mixed with 3D ones; give shapes of one kind")
    if len(sizes) > 1:
        raise InputError(
            f"some shapes have {sizes[0][0]} points and some {sizes[1][0]}, so they do not correspond; use `build`"
        )
    # An array keeps its layout in memory, and so the rounding of what follows.
    shapes = np.asarray(points, dtype=float) if isinstance(points, np.ndarray) else np.array(arrays)
    if not (is_finite := np.isfinite(shapes).all(axis=(1, 2))).all():
        raise InputError(f"shape {is_finite.argmin()} has NaN or infinite coordinates; correct or remove it")
    if not (has_extent := np.ptp(shapes, axis=1).any(axis=1)).all():
        raise InputError(f"all points of shape {has_extent.argmin()} coincide; correct or remove it")
    return shapes


def _checked_cells(cells: ArrayLike | None, count: int, dim: int) -> IntArray:
    if cells is None:
        return np.zeros((0, dim), dtype=int)
    corners = np.asarray(cells)
    is_table = corners.ndim == 2 and corners.shape[1] == dim and corners.dtype.kind in "iu"
    if corners.size and not (is_table and corners.min() >= 0 and corners.max() < count):
        raise InputError(f"each cell must be {dim} whole numbers from 0 to {count - 1}")
    return corners


def checked_scores(given: ArrayLike, modes: int) -> FloatArray:
    scores = np.atleast_1d(np.asarray(given, dtype=float))
    if scores.shape[-1] > modes:
        raise InputError(f"{scores.shape[-1]} scores were given, but the model has {modes} modes")
    if not np.isfinite(scores).all():
        raise InputError("scores must be finite numbers, in standard deviations, such as 2,0,-1")
    return scores


def superimposed(shapes: FloatArray, keep_size: bool = False) -> FloatArray:
    """Returns a cohort (subjects, points, dim) in one pose: each at its own size, or all at the mean size."""
    sizes = rms_radius(shapes)
    aligned = generalised_procrustes(shapes) * np.sqrt(shapes.shape[1])
    # Scaling changes the mean a little, and with it the best rotations, so the two are settled together.
    for _ in range(100):
        pole = aligned.mean(axis=0)
        aligned = turned_onto(aligned, pole)
        if keep_size:
            aligned *= (sizes / rms_radius(aligned))[:, None, None]
        else:
            aligned = _in_tangent_plane(aligned, pole * sizes.mean() / rms_radius(pole))
        if np.abs(aligned.mean(axis=0) - pole).max() < 1e-13 * sizes.mean():
            break
    return aligned


def _in_tangent_plane(shapes: FloatArray, pole: FloatArray) -> FloatArray:
    return shapes * (np.vdot(pole, pole) / np.einsum("...pd,pd->...", shapes, pole))[..., None, None]
