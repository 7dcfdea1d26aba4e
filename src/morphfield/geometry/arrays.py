"""Array types, and the few vector operations that every shape needs."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.floating[Any]]
ComplexArray: TypeAlias = NDArray[np.complexfloating[Any, Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
T = TypeVar("T")


def dots(one: FloatArray, other: FloatArray) -> FloatArray:
    return np.einsum("...d,...d->...", one, other)


def crosses(one: FloatArray, other: FloatArray) -> FloatArray:
    """Of arrays (..., 3) of one shape. NumPy's own takes twice as long on a few thousand."""
    found = np.empty_like(one)
    for k in range(3):
        np.subtract(one[..., k - 2] * other[..., k - 1], one[..., k - 1] * other[..., k - 2], out=found[..., k])
    return found


def lengths(vectors: FloatArray) -> FloatArray:
    return np.sqrt(dots(vectors, vectors))


def unit(vectors: FloatArray) -> FloatArray:
    """Vectors of length one; a zero vector stays zero."""
    spans = lengths(vectors)
    return vectors / np.maximum(spans, np.finfo(spans.dtype).tiny)[..., None]


def sum_by(groups: IntArray, rows: FloatArray, count: int) -> FloatArray:
    """The sum of the `rows` (n, d) in each of `count` groups."""
    return np.stack([np.bincount(groups, column, count) for column in rows.T], axis=-1)


def centred(points: FloatArray) -> FloatArray:
    """Points (..., n, dim) less their centroid. As a product it is several times as quick as `mean` is on this axis."""
    return points - np.full((1, points.shape[-2]), 1 / points.shape[-2]) @ points


def rms_radius(points: FloatArray) -> FloatArray:
    """Root-mean-square distance from the centroid, for points (..., n, dim)."""
    offsets = centred(points)
    return np.sqrt(np.einsum("...nd,...nd->...", offsets, offsets) / points.shape[-2])


def evenly_chosen(count: int, most: int) -> list[int]:
    """Up to `most` indices, spread over the cohort so that no group that sorts together is missed."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def even_subset(items: Sequence[T], most: int) -> list[T]:
    return [items[k] for k in evenly_chosen(len(items), most)]
