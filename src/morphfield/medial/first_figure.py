"""A figure for a surface, with no template: slice it across its length, and put a row of atoms in each slice."""

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.linalg import eigsh

from morphfield.geometry.arrays import FloatArray, lengths, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Solid
from morphfield.medial.atoms import Atoms
from morphfield.medial.chains import rough_chain
from morphfield.medial.figure import Figure
from morphfield.medial.fitting import Stage
from morphfield.medial.tree import FigureTree
from morphfield.medial.tree_fitting import fitted_tree
from morphfield.registration.oriented_points import OrientedPoints

SLICES = 41
# Even a round slice gets a sheet of this share of its width.
NARROWEST_SHEET = 0.3
# The first figure keeps well clear of being illegal, to leave the subjects clearance.
WIDE_MARGIN = 0.3
# The hold on the start is loosened in these runs, each of which starts where the last ended.
RUNS = tuple(
    tuple(Stage(parent, margin=WIDE_MARGIN) for parent in np.geomspace(*run))
    for run in ((0.3, 0.01, 7), (0.01, 0.002, 4), (0.003, 0.001, 3))
)
STIFF_RUN = tuple(Stage(parent, margin=0.4) for parent in np.geomspace(0.3, 0.02, 12))


def figure_for(surface: Solid, rows: int, columns: int, stiff: bool = False) -> Figure:
    """Returns a figure fitted to a closed shape of unit radius with no tunnel. The columns run along its length."""
    rough = _rough_figure(surface, rows, columns) if isinstance(surface, Mesh) else rough_chain(surface, columns)
    return settled_on(FigureTree((rough,)), OrientedPoints.of(surface, 8000), stiff).main


def settled_on(tree: FigureTree, surface: OrientedPoints, stiff: bool) -> FigureTree:
    """Returns the tree fitted to the surface, with the hold on its start loosened step by step."""
    for stages in (STIFF_RUN,) if stiff else RUNS:
        tree = fitted_tree(tree, tree, surface, stages)
    return tree


def _lengthwise(surface: Mesh) -> FloatArray:
    """Returns, for each vertex, the share of the area that lies before it along the shape's length.

    The order is that of the slowest vibration, which follows a bent shape too.
    """
    import igl

    areas = surface.vertex_areas
    _, waves = eigsh(
        -igl.cotmatrix(surface.points, surface.faces),
        2,
        sparse.diags_array(areas),
        sigma=-1e-3,
        v0=1 + surface.points[:, 0],
    )
    order = np.argsort(waves[:, 1] * np.sign(waves[:, 1] ** 3 @ areas))
    shares = np.empty(len(areas))
    shares[order] = (np.cumsum(areas[order]) - areas[order] / 2) / areas.sum()
    return shares


def _slices(surface: Mesh) -> tuple[FloatArray, FloatArray]:
    """Returns the centre (slices, 3) and covariance (slices, 3, 3) of the boundary in slices at equal distances."""
    import igl

    subdivisions = 2 if len(surface.points) < 4000 else 0
    dense, faces = igl.upsample(np.column_stack([surface.points, _lengthwise(surface)]), surface.faces, subdivisions)
    surface, along = Mesh.of(dense[:, :3], faces), dense[:, 3]
    levels = np.linspace(0, 1, SLICES)
    for _ in range(3):
        weights = np.exp(-0.5 * ((along - levels[:, None]) * SLICES / 1.5) ** 2) * surface.vertex_areas + 1e-300
        weights /= weights.sum(axis=1, keepdims=True)
        centres = weights @ surface.points
        travelled = np.append(0, np.cumsum(lengths(np.diff(centres, axis=0))))
        along = np.interp(along, levels, travelled / travelled[-1])
    offsets = surface.points - centres[:, None]
    return centres, (offsets * weights[..., None]).mT @ offsets


def _widthwise(tangents: FloatArray, covariances: FloatArray) -> FloatArray:
    """Returns the direction (slices, 3) in which each slice is widest, turning smoothly from slice to slice."""
    carried = [unit(np.cross(tangents[0], np.eye(3)[np.abs(tangents[0]).argmin()]))]
    for tangent in tangents[1:]:
        carried.append(unit(carried[-1] - (carried[-1] @ tangent) * tangent))
    first_axes = np.array(carried)
    second_axes = np.cross(tangents, first_axes)
    # An axis has no sign, so it is averaged as a doubled angle, and a round slice has little say.
    doubled = np.einsum("si,sij,sj->s", first_axes + 1j * second_axes, covariances, first_axes + 1j * second_axes)
    angles = gaussian_filter1d(np.unwrap(np.angle(gaussian_filter1d(doubled, SLICES / 6))), SLICES / 10) / 2
    return np.cos(angles)[:, None] * first_axes + np.sin(angles)[:, None] * second_axes


def _rough_figure(surface: Mesh, rows: int, columns: int) -> Figure:
    """Returns a figure with its atoms across the surface's slices, as a start for fitting."""
    centres, covariances = _slices(surface)
    tangents = unit(gaussian_filter1d(np.gradient(centres, axis=0), SLICES / 12, axis=0))
    across = _widthwise(tangents, covariances)
    normals = np.cross(tangents, across)
    spreads = [np.einsum("si,sij,sj->s", axis, covariances, axis) for axis in (across, normals)]
    widths, depths = gaussian_filter1d(np.sqrt(2 * np.array(spreads)), SLICES / 20)

    inset = 0.4 / columns
    column_slices = np.rint(np.linspace(inset, 1 - inset, columns) * (SLICES - 1)).astype(int)
    slices = np.tile(column_slices, rows)
    sideways, endways = (
        axis.ravel() for axis in np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    )
    half_sheets = np.maximum(widths - depths, NARROWEST_SHEET * widths)[slices]
    hubs = centres[slices] + (sideways * half_sheets)[:, None] * across[slices]

    on_side, on_end = np.trunc(sideways), np.trunc(endways)
    on_border = (on_side != 0) | (on_end != 0)
    outward = (
        on_side[:, None] * across[slices]
        + np.where(on_border, on_end, np.where(endways < 0, -1, 1))[:, None] * tangents[slices]
    )
    b, n = unit(outward), normals[slices]
    radii = 0.8 * np.minimum(depths, widths)[slices] * np.where(on_border, 0.9, 1)
    angles = np.radians(np.where(on_border, 65, 87))
    return Figure(
        rows, columns, Atoms(hubs, np.stack([b, n, np.cross(b, n)], axis=2), radii, angles, np.where(on_border, 1.1, 1))
    )
