"""A figure's spokes between its atoms, and the same figure on another grid."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots, lengths, unit
from morphfield.medial.atoms import Atoms, nearest_atom
from morphfield.medial.cage import BOTTOM, CREST, TOP
from morphfield.medial.cages import cage_of
from morphfield.medial.chains import chain_through
from morphfield.medial.figure import Figure


def spokes_at(figure: Figure, places: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Returns the hubs, and the bottom, top and crest spokes, at places (n, 2) in (u, v).

    The crest spoke is for places on the border.
    """

    def at(side: int, depth: int) -> FloatArray:
        return figure.to_space(np.column_stack([places, np.tile([side, depth], (len(places), 1))]))

    hubs = at(TOP, 0)
    return hubs, np.stack([at(side, 1) - hubs for side in (BOTTOM, TOP, CREST)], axis=1)


def figure_through(rows: int, columns: int, hubs: FloatArray, spokes: FloatArray) -> Figure:
    """Returns the figure nearest to one with these hubs and spokes, which are listed row by row."""
    counts = 2 + np.isin(np.arange(rows * columns), cage_of(rows, columns).border)
    nearest_atoms = [
        nearest_atom(hub, atom_spokes[:count], lengths(atom_spokes[:count]))
        for hub, atom_spokes, count in zip(hubs, spokes, counts, strict=True)
    ]
    atoms = Atoms.stack(nearest_atoms)
    # Between atoms the crest need not bisect the other two spokes, and it says far more of where b points.
    n, b = atoms.frames[..., 1], np.where(counts[:, None] == 3, spokes[:, 2], atoms.frames[..., 0])
    b = unit(b - dots(b, n)[:, None] * n)
    return Figure(rows, columns, replace(atoms, frames=np.stack([b, n, np.cross(b, n)], axis=2)))


def regridded(figure: Figure, rows: int, columns: int) -> Figure:
    """Returns a figure on another grid with nearly the same boundary. It may be slightly illegal until it is fitted."""
    places = np.indices((rows, columns)).reshape(2, -1).T * [
        (figure.rows - 1) / max(rows - 1, 1),
        (figure.columns - 1) / (columns - 1),
    ]
    hubs, spokes = spokes_at(figure, places)
    return chain_through(hubs, lengths(spokes[:, 1])) if rows == 1 else figure_through(rows, columns, hubs, spokes)
