"""Filling in between thick slices."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from morphfield.geometry.arrays import BoolArray, FloatArray, lengths
from morphfield.geometry.volume import Volume

# Into which one thick slice is cut.
MOST_PARTS = 6


def thick_axis(image: Volume) -> int | None:
    """Returns the axis of the slices, if they are at least half as thick again as their pixels are wide."""
    spacing = lengths(image.axes.T)
    return int(spacing.argmax()) if len(spacing) == 3 and round(spacing.max() / np.median(spacing)) >= 2 else None


def filled_sections(inside: BoolArray, axis: int) -> BoolArray:
    """Returns the mask with the holes of each slice filled."""
    in_plane = ndimage.generate_binary_structure(3, 1) & (np.indices((3, 3, 3))[axis] == 1)
    spaces = ndimage.label(~np.pad(inside, 1), in_plane)[0]
    outside = spaces[tuple(slice(None) if k == axis else slice(1) for k in range(3))]
    return (spaces != outside)[1:-1, 1:-1, 1:-1]


def between_slices(mask: Volume, axis: int) -> Volume:
    """Returns the mask in thinner slices, by interpolating the distance to the edge within each.

    A section and its holes are interpolated apart. A thin ring would otherwise break wherever it narrows.
    """
    spacing = lengths(mask.axes.T)
    parts = min(round(spacing[axis] / np.median(spacing)), MOST_PARTS)
    pixel_spacing = np.delete(spacing, axis)
    slices = np.moveaxis(np.pad(mask.values, 1), axis, 0)
    places = ((np.arange(len(slices) * parts) + 0.5) / parts - 0.5).clip(0, len(slices) - 1)
    finer = _interpolated(slices, pixel_spacing, places)
    holes = _holes(slices)
    if holes.any():
        occupied = np.flatnonzero(slices.any(axis=(1, 2)))
        nearest = np.rint(places)
        is_within = np.isin(np.floor(places), occupied) & np.isin(np.ceil(places), occupied)
        # Beyond its last slice, a ring closes as its own dome does.
        between = is_within | (np.isin(nearest, occupied) & (np.abs(places - nearest) < 1 / parts))
        wanted = np.where(is_within, places, nearest)[between]
        sections, hollows = (_interpolated(stack, pixel_spacing, wanted) for stack in (slices | holes, holes))
        # A thin wall that slants would have gaps between its voxels.
        finer[between] = (sections | ndimage.binary_dilation(hollows)) & ~hollows
    step = np.where(np.arange(3) == axis, 1 / parts, 1)
    return Volume(np.moveaxis(finer, 0, axis), mask.axes * step, mask.to_world((step - 1) / 2 - 1)).cropped(1)


def _holes(slices: BoolArray) -> BoolArray:
    """Returns the holes in each slice. The bay of a C counts too, where the ring is whole in the next slice."""
    from skimage.morphology import convex_hull_image

    rings = filled_sections(slices, 0) & ~slices
    holes = rings.copy()
    areas = np.count_nonzero(rings.reshape(len(rings), -1), axis=1).tolist()
    for k in np.flatnonzero(slices.any(axis=(1, 2))):
        beside = rings[k - 1] if areas[k - 1] > areas[k + 1] else rings[k + 1]
        if beside.sum() > max(4 * areas[k], slices[k].sum() / 4):
            bays = ndimage.label(convex_hull_image(slices[k]) & ~slices[k])[0]
            shared = np.bincount(bays[beside], minlength=bays.max() + 1)
            whole = np.bincount(bays.ravel())
            holes[k] |= (2 * shared > whole)[bays] & (bays > 0)
    return holes


def depths_within(section: BoolArray, spacing: FloatArray) -> FloatArray:
    """Returns each pixel's distance to the section's edge, which is negative outside."""
    inner, outer = (ndimage.distance_transform_edt(side, spacing) for side in (section, ~section))
    # The edge lies half a pixel before the nearest centre on its other side.
    return inner - outer - np.where(section, 0.5, -0.5) * spacing.mean()


def _interpolated(slices: BoolArray, pixel_spacing: FloatArray, places: FloatArray) -> BoolArray:
    """Returns the sections at `places`, which are counted in slices, from each slice's signed distances."""
    from scipy.interpolate import PchipInterpolator

    depths = np.zeros(slices.shape, np.float32)
    filled = np.flatnonzero(slices.any(axis=(1, 2)))
    for k in filled:
        depths[k] = depths_within(slices[k], pixel_spacing)
    for k in np.setdiff1d(np.arange(len(slices)), filled):
        # Beyond an end the object closes as a dome, which reaches not quite to the next slice.
        end = filled[np.abs(filled - k).argmin()]
        depths[k] = depths[end] - (1.3 * depths[end].max() + pixel_spacing.mean()) * abs(k - end)
    return PchipInterpolator(np.arange(len(slices)), depths)(places) > 0
