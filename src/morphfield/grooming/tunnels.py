"""Bringing a subject's topology to the cohort's.

A tunnel is an error only when the rest of the cohort lacks it, so this runs after every subject has been groomed.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from operator import length_hint
from typing import TypeAlias

import numpy as np
from scipy import ndimage

from morphfield.geometry.arrays import BoolArray
from morphfield.geometry.volume import Volume
from morphfield.grooming.groomed import Finding, Groomed, is_porous
from morphfield.grooming.masks import mask_surface, one_solid, voxel_surface
from morphfield.wording import counted

# Radii, in voxels, of the balls that look for plugs and for thin handles.
_RADII = (1, 1.5, 2, 3, 5, 8)
# No plug or cut may be more than this share of the object.
_LARGEST_PATCH = 0.15

# The search for patches stops when its trials have gone over this many voxels, which takes a few seconds.
_MOST_VOXELS = 1.5e8

_Patch: TypeAlias = tuple[tuple[slice, ...], BoolArray]


def commonest_genus(subjects: Iterable[Groomed]) -> int:
    """Returns the genus that most subjects have. A tie goes to the simpler topology."""
    counts = Counter(subject.genus for subject in subjects if subject.genus is not None)
    return min(counts, key=lambda genus: (-counts[genus], genus), default=0)


def with_genus(genus: int, subject: Groomed) -> Groomed:
    """Plugs tunnels and cuts handles in a mask. On a mesh, the template bridges them when it is fitted."""
    if subject.genus is None or subject.genus == genus or is_porous(genus):
        return replace(subject, mask=None)
    if subject.genus < genus:
        lacking = counted(genus - subject.genus, "tunnel")
        return replace(subject, mask=None).noting(Finding(f"lacks {lacking} that the cohort has; its points keep it"))
    remaining = subject.genus
    if subject.mask is not None:
        surface = mask_surface(_simplified(subject.mask, subject.genus, genus))
        remaining = surface.topology.genus
        if remaining < subject.genus:
            finding = Finding(f"closed {counted(subject.genus - remaining, 'tunnel')} that the cohort lacks")
            subject = replace(subject, shape=surface.bare(), genus=remaining).noting(finding)
    if remaining > genus:
        subject = subject.noting(Finding(f"bridged {counted(remaining - genus, 'tunnel')} that the cohort lacks"))
    return replace(subject, mask=None)


def _simplified(mask: Volume, genus: int, wanted: int) -> Volume:
    """Returns the mask with its genus brought down towards `wanted`.

    It makes the smallest changes first, and only those that take a tunnel away.
    """
    trials = iter(range(int(_MOST_VOXELS / mask.values.size) + 1))
    for radius in _RADII:
        mask = mask.cropped(margin=int(radius) + 3)
        space = ~mask.values
        patches = (
            (box, patch)
            for box, patch in _patches(mask.values, radius)
            if _euler_number(space[box] ^ patch) > _euler_number(space[box])
        )
        while length_hint(trials) and (batch := list(islice(patches, genus - wanted))):
            mask, genus = _patched(mask, genus, wanted, batch, trials)
        if genus == wanted:
            break
    return mask


def _patched(mask: Volume, genus: int, wanted: int, patches: list[_Patch], trials: Iterator[int]) -> tuple[Volume, int]:
    """Returns the mask with those patches that leave it in one piece with fewer tunnels, and its genus.

    The patches are checked many at a time.
    """
    if next(trials, None) is None:
        return mask, genus
    trial = mask.values.copy()
    for box, patch in patches:
        trial[box] ^= patch
    solid, findings = one_solid(replace(mask, values=trial), "largest")
    if not findings:
        remaining = voxel_surface(solid.values).topology.genus
        if wanted <= remaining < genus:
            return replace(mask, values=trial), remaining
    if len(patches) > 1:
        for half in (patches[: len(patches) // 2], patches[len(patches) // 2 :]):
            mask, genus = _patched(mask, genus, wanted, half, trials)
    return mask, genus


def _patches(inside: BoolArray, radius: float) -> Iterator[_Patch]:
    """Yields the pieces that a closing would add or an opening remove, smallest first, each in a box with a margin."""

    candidates = []
    for change in (closed(inside, radius) & ~inside, closed(~inside, radius) & inside):
        pieces, _ = ndimage.label(change, np.ones((3, 3, 3)))
        sizes = np.bincount(pieces.ravel())
        candidates += [(sizes[k], k, box, pieces) for k, box in enumerate(ndimage.find_objects(pieces), start=1)]
    largest = _LARGEST_PATCH * inside.sum()
    for size, number, box, pieces in sorted(candidates, key=lambda patch: patch[0]):
        if size <= largest:
            wider = tuple(slice(side.start - 1, side.stop + 1) for side in box)
            yield wider, pieces[wider] == number


def closed(inside: BoolArray, radius: float) -> BoolArray:
    """Returns the mask with the gaps filled that a ball of this radius, in voxels, cannot enter."""

    def grown(mask: BoolArray) -> BoolArray:
        if radius > 3:
            return ndimage.distance_transform_edt(~mask) <= radius
        ball = np.linalg.norm(np.indices([2 * int(radius) + 1] * 3) - int(radius), axis=0) <= radius
        return ndimage.binary_dilation(mask, ball)

    return ~grown(~grown(inside))


def _euler_number(space: BoolArray) -> int:
    """Returns the Euler number of voxels that are joined through their faces, as those around the object are.

    Each tunnel lowers it by one.
    """
    cells = [(1, space)]
    for axis in range(3):
        before, after = ((slice(None),) * axis + (side,) for side in (slice(-1), slice(1, None)))
        cells += [(-sign, joined[before] & joined[after]) for sign, joined in cells]
    return sum(sign * int(np.count_nonzero(joined)) for sign, joined in cells)
