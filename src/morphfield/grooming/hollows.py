"""Whether a hollow is inside or outside the object, which only the cohort can tell.

One voxel can open a bone's cavity to the outside, or close a C into a ring.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from morphfield.geometry.shape import extent
from morphfield.grooming.groomed import Finding, Groomed
from morphfield.grooming.masks import of_piece
from morphfield.grooming.tunnels import closed

# A subject is looked into when it is this much fuller or emptier than usual.
UNUSUAL = 1.25
# In voxels: of the balls that look for a cavity's mouth.
MOUTHS = (1.5, 3, 5)
LARGE_HOLE = 0.1


def fullness(subject: Groomed) -> float:
    """Returns the logarithm of what the subject encloses, over what its boundary could."""
    shape, dim = subject.shape.bare(), subject.shape.points.shape[1]
    return float(np.log(subject.enclosed / extent(shape) ** (dim / (dim - 1)) + 1e-300))


def with_fullness(usual: float, subject: Groomed) -> Groomed:
    """Parts tips that touch, or fills a cavity that has a small mouth, if that makes a mask far more like the rest."""
    if subject.mask is None:
        return subject
    excess = fullness(subject) - usual
    is_unusual = abs(excess) > np.log(UNUSUAL)
    if not is_unusual:
        return subject
    if subject.mask.values.ndim == 2:
        candidates = _with_tips_parted(subject)
    elif excess < 0:
        candidates = _with_cavity_filled(subject)
    else:
        return subject
    for candidate in candidates:
        if abs(fullness(candidate) - usual) < abs(excess) / 2:
            return replace(candidate, labels=subject.labels, resolution=subject.resolution, spacing=subject.spacing)
    return subject


def _with_tips_parted(subject: Groomed) -> Iterator[Groomed]:
    """Yields the 2D subject with the shortest cut from its largest hole to the outside, if that hole is large."""
    from skimage.draw import line

    assert subject.mask is not None
    inside, spaces = subject.mask.values, ndimage.label(~subject.mask.values)[0]
    sizes = np.bincount(spaces.ravel())
    sizes[[0, spaces.flat[0]]] = 0
    if sizes.max() < LARGE_HOLE * inside.sum():
        return
    distances, nearest = ndimage.distance_transform_edt(spaces != spaces.flat[0], return_indices=True)
    start = np.unravel_index(np.where(spaces == sizes.argmax(), distances, np.inf).argmin(), inside.shape)
    cut = np.zeros_like(inside)
    cut[line(*start, *nearest[(slice(None), *start)])] = True
    findings = [finding for finding in subject.findings if not finding.text.startswith("filled")]
    mask = replace(subject.mask, values=inside & ~ndimage.binary_dilation(cut))
    yield of_piece(mask, [*findings, Finding("parted two tips that touched")])


def _with_cavity_filled(subject: Groomed) -> Iterator[Groomed]:
    """Yields the 3D subject with its cavity filled, once for each size of ball that seals a large one."""
    assert subject.mask is not None
    mask = subject.mask.cropped(margin=int(MOUTHS[-1]) + 2)
    for radius in MOUTHS:
        sealed = closed(mask.values, radius)
        cavity = ndimage.binary_fill_holes(sealed) & ~sealed
        if cavity.sum() > LARGE_HOLE * mask.values.sum():
            # Only what the closing added around the cavity is kept, and not its rounding of the outside.
            added = ndimage.label((sealed | cavity) & ~mask.values)[0]
            solid = mask.values | np.isin(added, np.unique(added[cavity]))
            note = Finding("filled a cavity that had a small opening, as the others' are filled")
            yield of_piece(replace(mask, values=solid), [*subject.findings, note])
