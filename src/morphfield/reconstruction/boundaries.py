"""The most probable shape, given each place's logit of being inside: for the point model, with a smooth remainder.

The evidence for a point is read along its normal. Its likelihood is greatest where the logits inside it are high and
those outside it low, and is summarised as a plane with a variance. Where no edge is in reach, it says nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.special import expit, softmax

from morphfield.geometry.arrays import FloatArray, IntArray, evenly_chosen, lengths
from morphfield.geometry.folds import moved_without_folding
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Shape, edges_of, extent, moved_together
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.imaging.views import values_at
from morphfield.models.form_prior import FormPrior, Planes

SUREST = 5.0
PROFILE = np.linspace(-1, 1, 25)
# Of each step, as a share of the first one's.
REACHES = (1.0, 1.0, 0.7, 0.5, 0.5)
PLANES = 350
# Places nearer than this many voxels do not give independent evidence.
INDEPENDENT = 3.0
# In voxels: the remainder's standard deviation, and the distance over which it is smooth.
REMAINDER, SMOOTHNESS = 1.0, 1.5


@dataclass(frozen=True)
class Logits:
    """This holds each object's logits of being inside, on one grid."""

    views: Sequence[Volume]
    reach: float  # how far from the first guess the boundary may be
    balance: float  # the weight of this evidence beside the prior

    @property
    def voxel(self) -> float:
        return float(self.views[0].axes[0, 0])

    def planes(self, shapes: Sequence[Shape], share: float, most: int | None = None) -> Planes:
        """Returns the evidence for up to `most` points on each object, looking `share` of the reach each way."""
        reach = max(share * self.reach, 2.5 * self.voxel)
        parts = []
        start = 0
        for shape, view in zip(shapes, self.views, strict=True):
            chosen: IntArray = np.array(evenly_chosen(len(shape.points), most or len(shape.points)))
            points, normals = shape.points[chosen], shape.vertex_normals[chosen]
            offsets = reach * PROFILE
            logits = np.clip(values_at(view, points[:, None] + offsets[:, None] * normals[:, None]), -SUREST, SUREST)
            gains = (logits.cumsum(axis=1) - logits / 2) * (offsets[1] - offsets[0]) / self.voxel
            probabilities = softmax(2 * gains - 2 * PROFILE**2, axis=1)
            moves = probabilities @ offsets
            before = np.maximum.accumulate(logits, axis=1)
            after = np.minimum.accumulate(logits[:, ::-1], axis=1)[:, ::-1]
            edges = (probabilities * expit(before) * expit(-after)).sum(axis=1)
            variances = probabilities @ offsets**2 - moves**2 + (0.3 * self.voxel) ** 2 + (moves / 2) ** 2
            weights = (
                self.balance
                * (edges**4 + 1e-6)
                * extent(shape)
                / len(chosen)
                / (INDEPENDENT * self.voxel) ** (points.shape[1] - 1)
            )
            parts.append((start + chosen, normals, points + moves[:, None] * normals, variances / weights))
            start += len(shape.points)
        return Planes(*map(np.concatenate, zip(*parts, strict=True)))


def model_fitted(
    prior: FormPrior, shapes: Sequence[Shape], logits: Logits, reaches: Sequence[float] = REACHES
) -> list[Shape]:
    """Returns the objects as the model alone can make them, from a first guess in the frame of the logits."""
    for share in reaches:
        points = np.concatenate([shape.points for shape in shapes])
        to_model = Similarity.between(points, prior.mean)
        if not prior.free_size:
            to_model = Similarity(to_model.rotation, 1.0, -to_model.rotation @ points.mean(axis=0))
        planes = logits.planes(shapes, share, int(PLANES / np.sqrt(len(shapes))))
        posterior = prior.given(planes.transformed(to_model))
        targets = moved_together(shapes, to_model.inverse()(posterior.move(posterior.form)))
        shapes = [_moved(shape, target.points - shape.points) for shape, target in zip(shapes, targets, strict=True)]
    return list(shapes)


def with_remainder(shapes: Sequence[Shape], logits: Logits) -> list[Shape]:
    """Returns the shapes with each point moved along its normal towards the evidence, under a Markov field."""
    starts, priors = list(shapes), [_remainder_precision(shape, logits.voxel) for shape in shapes]
    for _ in range(3):
        planes = logits.planes(shapes, 0)
        ends = np.cumsum([len(shape.points) for shape in shapes])[:-1]
        weights = np.split(1 / planes.variances, ends)
        gaps = np.split(planes.gaps(np.vstack([shape.points for shape in starts])), ends)
        shapes = [
            _moved(
                start,
                spsolve(sparse.csc_array(prior + sparse.diags_array(weight)), weight * gap)[:, None]
                * current.vertex_normals,
            )
            for start, current, prior, weight, gap in zip(starts, shapes, priors, weights, gaps, strict=True)
        ]
    return list(shapes)


def _remainder_precision(shape: Shape, voxel: float) -> sparse.csr_array:
    """Returns the precision matrix (points, points) of the Markov field of moves along the normals."""
    edges = edges_of(shape)
    count, dim = shape.points.shape
    entries = np.tile([1.0, -1.0], len(edges)), edges.ravel(), np.arange(0, edges.size + 1, 2)
    slopes = sparse.csr_array(entries, shape=(len(edges), count)) / lengths(np.subtract(*shape.points[edges.T])).mean()
    membrane = (SMOOTHNESS * voxel) ** 2 * (slopes.T @ slopes) * (dim - 1) * count / len(edges)
    stiffness = sparse.eye_array(count) + membrane
    return stiffness * extent(shape) / count / (INDEPENDENT * voxel) ** (dim - 1) / (REMAINDER * voxel) ** 2


def _moved(shape: Shape, step: FloatArray) -> Shape:
    """Returns the shape after `step`, which on a mesh is held back wherever it would make a fold."""
    return moved_without_folding(shape, step) if isinstance(shape, Mesh) else shape.moved(shape.points + step)
