"""From a label image to the outline or surface of one solid piece."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.volume import Volume
from morphfield.grooming.cut_signs import CutSigns
from morphfield.grooming.foreground import foreground
from morphfield.grooming.groomed import Finding, Groomed, GroomingSettings, choose_piece
from morphfield.grooming.neighbours import neighbours_in
from morphfield.grooming.slices import between_slices, filled_sections, thick_axis
from morphfield.options.groups import Piece
from morphfield.wording import counted

# Just under a half, so that voxels that meet along an edge are joined, as `_connectivity` has it.
_LEVEL = 0.499
SMOOTHING_PASSES = 8
FEWEST_VOXELS = 8
# The share of a stack's volume that its slices have to make once they are joined.
JOINED = 0.7
UNJOINED = "its slices cannot be joined into one wall; check for a missing or misplaced slice, or choose with `piece`"
AT_THE_EDGE = "touches the edge of the image, so it may be cut off"
COHORT_AT_THE_EDGE = "most of the subjects reach the edge of their images, so the model may end where the scans do"


def groom_mask(image: Volume, settings: GroomingSettings) -> Groomed:
    """Returns the outline or surface of the object in a label image."""
    inside, findings, labels = foreground(image.values, settings)
    at_edge = any(np.moveaxis(inside, axis, 0)[end].any() for axis in range(inside.ndim) for end in (0, -1))
    if at_edge and not settings.ends_at_edge:
        findings.append(Finding(AT_THE_EDGE, repaired=False))
    # Upright, so that the order in which a file stores its voxels changes nothing.
    mask = replace(image, values=inside).cropped(margin=1).upright()
    axis = thick_axis(mask)
    if axis is None:
        hollow, piece_findings = _one_piece(mask, settings.piece)
    else:
        hollow, piece_findings = _one_stack(mask, axis, settings.piece)
    groomed = of_piece(hollow, [*findings, *piece_findings])
    neighbours = neighbours_in(image, settings.labels, groomed.shape) if settings.labels else {}
    return replace(groomed, labels=labels, cut_signs=CutSigns.of_mask(image, inside), neighbours=neighbours)


def of_piece(hollow: Volume, findings: Sequence[Finding]) -> Groomed:
    """Returns the subject for a mask of one piece, with its cavities filled and thick slices interpolated."""
    mask, cavity_findings = _without_cavities(hollow)
    dim = mask.values.ndim
    findings = (*findings, *cavity_findings)
    if mask.values.sum() < FEWEST_VOXELS:
        size = counted(int(mask.values.sum()), "pixel" if dim == 2 else "voxel")
        raise InputError(f"the object is only {size}, too small to have a shape; check the segmentation")
    cell_size = abs(float(np.linalg.det(mask.axes)))
    resolution = cell_size ** (1 / dim)
    enclosed = cell_size * int(mask.values.sum())
    if dim == 2:
        return Groomed(_outline(mask), resolution, enclosed, findings, mask=hollow if cavity_findings else None)
    original = mask
    if (axis := thick_axis(original)) is not None:
        mask = one_solid(between_slices(original, axis), "largest")[0]
        if abs(np.linalg.det(mask.axes)) * mask.values.sum() < JOINED * enclosed:
            raise InputError(UNJOINED)
    surface = mask_surface(mask)
    if mask is not original:
        # Each step of a pixel is drawn out over the thickness of a slice.
        surface = surface.smoothed(SMOOTHING_PASSES * round(cell_size / abs(np.linalg.det(mask.axes))))
    return Groomed(surface.bare(), resolution, enclosed, findings, surface.topology.genus, mask, spacing=resolution)


def _one_stack(mask: Volume, axis: int, piece: Piece | None) -> tuple[Volume, list[Finding]]:
    """Returns one piece of a stack of thick slices, and the findings.

    Slices are of one piece if interpolation will join them, as it does rings of which one lies within the other.
    """
    sections = replace(mask, values=filled_sections(mask.values, axis))
    try:
        chosen, findings = _one_piece(sections, piece)
    except InputError as error:
        raise InputError(UNJOINED if sections.values.sum() > 1.25 * mask.values.sum() else str(error)) from None
    corner = np.rint(mask.to_indices(chosen.origin)).astype(int)
    box = tuple(slice(start, start + size) for start, size in zip(corner, chosen.values.shape, strict=True))
    return replace(chosen, values=chosen.values & mask.values[box]), findings


def _connectivity(dim: int) -> BoolArray:
    return ndimage.generate_binary_structure(dim, 2)


def one_solid(mask: Volume, piece: Piece | None) -> tuple[Volume, list[Finding]]:
    """Returns one piece of a mask that has a margin, with its cavities filled, and the findings."""
    hollow, findings = _one_piece(mask, piece)
    solid, cavity_findings = _without_cavities(hollow)
    return solid, findings + cavity_findings


def _one_piece(mask: Volume, piece: Piece | None) -> tuple[Volume, list[Finding]]:
    """Returns the chosen connected piece, cropped with a margin, and the findings."""
    dim = mask.values.ndim
    mask = replace(mask, values=np.ascontiguousarray(mask.values))
    pieces, count = ndimage.label(mask.values, _connectivity(dim))
    if count == 1 and piece in {None, "largest"}:
        return mask.cropped(margin=1), []
    sizes = np.bincount(pieces[mask.values > 0])[1:].astype(float)
    centres = np.array([[(side.start + side.stop) / 2 for side in box] for box in ndimage.find_objects(pieces)])
    # The patient's left is +x in LPS; a picture's left is −x.
    leftness = mask.to_world(centres)[:, 0] * (1 if dim == 3 else -1)
    chosen, findings = choose_piece(sizes, leftness, piece)
    return replace(mask, values=pieces == chosen + 1).cropped(margin=1), findings


def _without_cavities(mask: Volume) -> tuple[Volume, list[Finding]]:
    spaces, count = ndimage.label(~mask.values)
    solid = spaces != spaces.flat[0]
    words = ("cavity", "cavities") if spaces.ndim == 3 else ("hole",)
    filled = Finding(f"filled {counted(count - 1, *words)}", share=float(1 - mask.values.sum() / solid.sum()))
    return replace(mask, values=solid), [filled] if count > 1 else []


def _outline(mask: Volume) -> Outline:
    """Returns the smoothed outer contour of a 2D mask, in the world, running anticlockwise."""
    from skimage.measure import find_contours

    contour = max(find_contours(mask.values, 0.5, fully_connected="high"), key=len)[:-1]
    # Twice the smoothed curve less the curve smoothed twice: the steps go and the size stays.
    once = ndimage.gaussian_filter1d(contour, 2.0, axis=0, mode="wrap")
    return Outline(mask.to_world(2 * once - ndimage.gaussian_filter1d(once, 2.0, axis=0, mode="wrap"))).forwards()


def voxel_surface(inside: BoolArray) -> Mesh:
    """Returns the marching-cubes surface of a mask that has a margin, in voxel indices."""
    from skimage.measure import marching_cubes

    points, faces, _, _ = marching_cubes(inside.astype(np.float32), _LEVEL)
    return Mesh.of(points, faces)


def mask_surface(mask: Volume) -> Mesh:
    """Returns the smoothed outer surface of a solid mask, in the world, with its faces pointing outward."""
    surface = voxel_surface(mask.values)
    if surface.topology.piece_count > 1:
        pieces = surface.topology.face_pieces()
        surface = surface.with_faces(surface.faces[pieces == np.bincount(pieces).argmax()])
    return surface.moved(mask.to_world(surface.points)).smoothed(SMOOTHING_PASSES).forwards()
