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


def dots(first: FloatArray, second: FloatArray) -> FloatArray:
    """Returns the dot products (...,) of vectors (..., dim)."""
    return np.einsum("...d,...d->...", first, second)


def crosses(first: FloatArray, second: FloatArray) -> FloatArray:
    """Returns the cross products of two arrays (..., 3) of one shape.

    NumPy's own function takes twice as long on a few thousand vectors.
    """
    products = np.empty_like(first)
    for k in range(3):
        np.subtract(
            first[..., k - 2] * second[..., k - 1], first[..., k - 1] * second[..., k - 2], out=products[..., k]
        )
    return products


def lengths(vectors: FloatArray) -> FloatArray:
    """Returns the lengths (...,) of vectors (..., dim)."""
    return np.sqrt(dots(vectors, vectors))


def unit(vectors: FloatArray) -> FloatArray:
    """Returns the vectors scaled to length one. A zero vector stays zero."""
    spans = lengths(vectors)
    return vectors / np.maximum(spans, np.finfo(spans.dtype).tiny)[..., None]


def sum_by(groups: IntArray, rows: FloatArray, count: int) -> FloatArray:
    """Returns the sum (count, d) of the `rows` (n, d) in each of `count` groups."""
    return np.stack([np.bincount(groups, column, count) for column in rows.T], axis=-1)


def centred(points: FloatArray) -> FloatArray:
    """Returns points (..., n, dim) less their centroid."""
    # A matrix product is several times as quick as `mean` is on this axis.
    return points - np.full((1, points.shape[-2]), 1 / points.shape[-2]) @ points


def rms_radius(points: FloatArray) -> FloatArray:
    """Returns the root-mean-square distance of points (..., n, dim) from their centroid."""
    offsets = centred(points)
    return np.sqrt(np.einsum("...nd,...nd->...", offsets, offsets) / points.shape[-2])


def evenly_chosen(count: int, most: int) -> list[int]:
    """Returns up to `most` indices below `count`, spread evenly so that no group that sorts together is missed."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def even_subset(items: Sequence[T], most: int) -> list[T]:
    """Returns up to `most` of the items, spread evenly over the sequence."""
    return [items[k] for k in evenly_chosen(len(items), most)]
