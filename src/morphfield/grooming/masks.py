"""From a label image to the outline or surface of one solid piece."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.volume import Volume
from morphfield.grooming.cut_signs import CutSigns
from morphfield.grooming.foreground import foreground
from morphfield.grooming.groomed import Finding, Groomed, GroomingSettings, choose_piece
from morphfield.options.groups import Piece
from morphfield.wording import counted

# Just under a half, so that voxels that meet along an edge are joined, as `_neighbours` has it.
_LEVEL = 0.499
SMOOTHING_PASSES = 8
FEWEST_VOXELS = 8
# Into which one thick slice is cut.
MOST_PARTS = 6


def groom_mask(image: Volume, settings: GroomingSettings) -> Groomed:
    inside, findings, labels = foreground(image.values, settings)
    if any(np.moveaxis(inside, axis, 0)[end].any() for axis in range(inside.ndim) for end in (0, -1)):
        findings.append(Finding("touches the edge of the image, so it may be cut off", repaired=False))
    # Upright, so that the order in which a file stores its voxels changes nothing.
    hollow, more = _one_piece(replace(image, values=inside).cropped(margin=1).upright(), settings.piece)
    return replace(of_piece(hollow, [*findings, *more]), labels=labels, cut_signs=CutSigns.of_mask(image, inside))


def of_piece(hollow: Volume, findings: Sequence[Finding]) -> Groomed:
    mask, filled = _without_cavities(hollow)
    dim, findings = mask.values.ndim, (*findings, *filled)
    if mask.values.sum() < FEWEST_VOXELS:
        size = counted(int(mask.values.sum()), "pixel" if dim == 2 else "voxel")
        raise InputError(f"the object is only {size}, too small to have a shape; check the segmentation")
    cell = abs(float(np.linalg.det(mask.axes)))
    resolution, enclosed = cell ** (1 / dim), cell * int(mask.values.sum())
    if dim == 2:
        return Groomed(_outline(mask), resolution, enclosed, findings, mask=hollow if filled else None)
    mask = _between_slices(given := mask)
    surface = mask_surface(mask)
    if mask is not given:
        # Each step of a pixel is drawn out over the thickness of a slice.
        surface = surface.smoothed(SMOOTHING_PASSES * round(cell / abs(np.linalg.det(mask.axes))))
    return Groomed(surface.bare(), resolution, enclosed, findings, surface.topology.genus, mask, spacing=resolution)


def _between_slices(mask: Volume) -> Volume:
    """Thick slices would leave terraces, so the distance to the edge within each is interpolated."""
    spacing = lengths(mask.axes.T)
    axis = int(spacing.argmax())
    if (parts := min(round(spacing[axis] / np.median(spacing)), MOST_PARTS)) < 2:
        return mask
    from scipy.interpolate import PchipInterpolator

    slices, within = np.moveaxis(np.pad(mask.values, 1), axis, 0), np.delete(spacing, axis)
    depths, filled = np.zeros(slices.shape, np.float32), np.flatnonzero(slices.any(axis=(1, 2)))
    for k in filled:
        inner, outer = (ndimage.distance_transform_edt(side, within) for side in (slices[k], ~slices[k]))
        # The edge lies half a pixel before the nearest centre on its other side.
        depths[k] = inner - outer - np.where(slices[k], 0.5, -0.5) * within.mean()
    for k in np.setdiff1d(np.arange(len(slices)), filled):
        # Beyond an end the object closes as a dome, which reaches not quite to the next slice.
        end = filled[np.abs(filled - k).argmin()]
        depths[k] = depths[end] - (1.3 * depths[end].max() + within.mean()) * abs(k - end)
    places = (np.arange(len(slices) * parts) + 0.5) / parts - 0.5
    finer = np.moveaxis(PchipInterpolator(np.arange(len(slices)), depths)(places.clip(0, len(slices) - 1)) > 0, 0, axis)
    step = np.where(np.arange(3) == axis, 1 / parts, 1)
    return one_solid(Volume(finer, mask.axes * step, mask.to_world((step - 1) / 2 - 1)).cropped(1), "largest")[0]


def _neighbours(dim: int) -> BoolArray:
    return ndimage.generate_binary_structure(dim, 2)


def one_solid(mask: Volume, piece: Piece | None) -> tuple[Volume, list[Finding]]:
    """One piece of a mask that has a margin, with its cavities filled."""
    hollow, findings = _one_piece(mask, piece)
    solid, filled = _without_cavities(hollow)
    return solid, findings + filled


def _one_piece(mask: Volume, piece: Piece | None) -> tuple[Volume, list[Finding]]:
    dim = mask.values.ndim
    mask = replace(mask, values=np.ascontiguousarray(mask.values))
    pieces, count = ndimage.label(mask.values, _neighbours(dim))
    if count == 1 and piece in {None, "largest"}:
        return mask.cropped(margin=1), []
    sizes = np.bincount(pieces[mask.values > 0])[1:].astype(float)
    corners = np.array([[(side.start + side.stop) / 2 for side in box] for box in ndimage.find_objects(pieces)])
    # The patient's left is +x in LPS; a picture's left is −x.
    leftness = mask.to_world(corners)[:, 0] * (1 if dim == 3 else -1)
    chosen, findings = choose_piece(sizes, leftness, piece)
    return replace(mask, values=pieces == chosen + 1).cropped(margin=1), findings


def _without_cavities(mask: Volume) -> tuple[Volume, list[Finding]]:
    spaces, count = ndimage.label(~mask.values)
    solid, words = spaces != spaces.flat[0], ("cavity", "cavities") if spaces.ndim == 3 else ("hole",)
    filled = Finding(f"filled {counted(count - 1, *words)}", share=float(1 - mask.values.sum() / solid.sum()))
    return replace(mask, values=solid), [filled] * (count > 1)


def _outline(mask: Volume) -> Outline:
    from skimage.measure import find_contours

    contour = max(find_contours(mask.values, 0.5, fully_connected="high"), key=len)[:-1]
    # Twice the smoothed curve less the curve smoothed twice: the steps go and the size stays.
    once = ndimage.gaussian_filter1d(contour, 2.0, axis=0, mode="wrap")
    return Outline(mask.to_world(2 * once - ndimage.gaussian_filter1d(once, 2.0, axis=0, mode="wrap"))).forwards()


def voxel_surface(inside: BoolArray) -> Mesh:
    """The marching-cubes surface of a mask that has a margin, in voxel indices."""
    from skimage.measure import marching_cubes

    points, faces, _, _ = marching_cubes(inside.astype(np.float32), _LEVEL)
    return Mesh.of(points, faces)


def mask_surface(mask: Volume) -> Mesh:
    """The smoothed outer surface of a solid mask, in the world, with its faces pointing outward."""
    surface = voxel_surface(mask.values)
    if surface.topology.piece_count > 1:
        pieces = surface.topology.face_pieces()
        surface = surface.with_faces(surface.faces[pieces == np.bincount(pieces).argmax()])
    return surface.moved(mask.to_world(surface.points)).smoothed(SMOOTHING_PASSES).forwards()
