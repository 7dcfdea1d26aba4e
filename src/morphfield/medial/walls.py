"""A first figure for a wall: a ring or a cup of atoms on the shape's own medial surface."""

from itertools import islice

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots, lengths, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.remesh import simplified
from morphfield.geometry.shape import Solid
from morphfield.medial.atoms import Atoms
from morphfield.medial.cages import cage_of
from morphfield.medial.figure import Figure
from morphfield.medial.first_figure import settled_on
from morphfield.medial.tree import FigureTree
from morphfield.medial.wall_cages import APEX, CUP, RING
from morphfield.medial.wall_sheet import CURVE_POINTS, WallSheet, points_along
from morphfield.registration.oriented_points import OrientedPoints

ATOMS = 72
FEWEST_ROWS, FEWEST_COLUMNS, MOST_COLUMNS = 2, 6, 24
# However thick a wall is for its height, a rim's atoms lie no farther in than this share of the height.
DEEPEST_RIM = 0.35
COARSE_VERTICES = 1500
MOST_STARTS = 3
NO_RING = "these shapes have a tunnel, but are no wall around it, so no ring of atoms suits them; use a point model"


def wall_for(shape: Solid, grid: tuple[int, int] | None, figures: int | None) -> FigureTree | None:
    """Returns a ring or a cup fitted to a closed shape of unit radius, or None if neither suits it.

    Neither suits a `grid` with too few columns to go around, or a demand for several `figures`.
    """
    if (figures or 1) > 1 or (grid and grid[1] < FEWEST_COLUMNS):
        return None
    if not isinstance(shape, Mesh) or shape.topology.genus > 1 or not (sheet := WallSheet.of(shape)):
        return None
    rows, columns = grid or grid_for(sheet)
    # On a wall that is low for its thickness, rows that lie close together have spokes that cross.
    counts = [rows] if grid else range(rows, FEWEST_ROWS - 1, -1)
    starts = (FigureTree((rough_wall(shape, sheet, count, columns),)) for count in counts)
    surface = OrientedPoints.of(shape, 8000)
    walls = (settled_on(start, surface, stiff=True) for start in starts if start.is_legal)
    return next((wall for wall in islice(walls, MOST_STARTS) if wall.is_sound), None)


def could_be_ring(surface: Mesh) -> bool:
    """Returns whether a surface with one tunnel is a wall around it. It is quick, since nothing is fitted."""
    coarse = simplified(surface, COARSE_VERTICES)
    return coarse.topology.genus == 1 and WallSheet.of(coarse) is not None


def grid_for(sheet: WallSheet) -> tuple[int, int]:
    """Returns the rows and columns of about `ATOMS` atoms, which lie about as far apart each way."""
    spacing = np.sqrt(sheet.area / ATOMS)
    columns = int(np.clip(round(sheet.area / sheet.travelled[-1].mean() / spacing), FEWEST_COLUMNS + 2, MOST_COLUMNS))
    return max(round(ATOMS / columns), FEWEST_ROWS), columns


def _hubs(surface: Mesh, sheet: WallSheet, rows: int, columns: int) -> FloatArray:
    """Returns places (rows, columns, 3) evenly spread over the sheet, which stop one radius short of each rim."""
    hubs = []
    for column in np.arange(columns) * CURVE_POINTS // columns:
        line, travelled = sheet.points[:, column], sheet.travelled[:, column]
        height = travelled[-1]
        near_ends = points_along(line, travelled, height * np.array([[0.1, 0.2, 0.3], [0.7, 0.8, 0.9]]).ravel())
        insets = np.minimum(surface.distances(near_ends).reshape(2, -1).max(axis=1), DEEPEST_RIM * height)
        if sheet.is_cup:
            distances = (np.arange(rows) - APEX) / (rows - 1 - APEX) * (height - insets[1])
        else:
            distances = np.linspace(insets[0], height - insets[1], rows)
        hubs.append(points_along(line, travelled, distances))
    return np.stack(hubs, axis=1)


def rough_wall(surface: Mesh, sheet: WallSheet, rows: int, columns: int) -> Figure:
    """Returns a figure with its atoms on the sheet and its top spokes on the outside, as a start for fitting."""
    kind, hubs = CUP if sheet.is_cup else RING, _hubs(surface, sheet, rows, columns)
    along = unit(np.gradient(hubs, axis=0, edge_order=2 if rows > 2 else 1))
    n = unit(np.cross(np.roll(hubs, -1, axis=1) - np.roll(hubs, 1, axis=1), along))
    if dots(n, hubs - hubs.mean(axis=(0, 1))).sum() < 0:
        hubs, along, n = hubs[:, ::-1], along[:, ::-1], -n[:, ::-1]
    b = along if sheet.is_cup else along * np.where(np.arange(rows) < rows / 2, -1, 1)[:, None, None]
    hubs, frames = hubs.reshape(-1, 3), np.stack([b, n, np.cross(b, n)], axis=3).reshape(-1, 3, 3)
    on_rim = np.isin(np.arange(len(hubs)), cage_of(rows, columns, kind).border)
    clear = surface.distances(hubs)
    radii = 0.8 * np.maximum(clear, 0.5 * np.median(clear))
    # Where rows lie close, the rims' spokes lean farther out, or the boundary would fold on its way to the crest.
    leaning = np.interp(np.median(lengths(hubs[columns:] - hubs[:-columns]) / radii[columns:]), (1, 2.5), (55, 75))
    atoms = Atoms(hubs, frames, radii, np.radians(np.where(on_rim, leaning, 87)), np.where(on_rim, 1.1, 1))
    return Figure(rows, columns, atoms, kind)
