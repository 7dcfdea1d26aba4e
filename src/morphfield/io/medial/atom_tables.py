"""Atoms as tables, for the figures that no other program's format can hold."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from morphfield.medial.tree import FigureTree


def write_atom_table(path: Path, tree: FigureTree) -> None:
    """Writes a CSV file with a row for each atom: its hub, radius, axes b and n, angle in degrees and elongation.

    In 3D each row starts with the atom's figure, row and column.
    """
    atoms, axes = tree.atoms, "xyz"[: tree.atoms.dim]
    names = [*axes, "r", *(f"{vector}_{axis}" for vector in "bn" for axis in axes), "theta", "elongation"]
    frames = atoms.frames.mT[:, :2].reshape(len(atoms.radii), -1)
    rows = np.column_stack([atoms.hubs, atoms.radii, frames, np.degrees(atoms.angles), atoms.elongations])
    if atoms.dim == 3:
        places = [
            (number, *place)
            for number, figure in enumerate(tree.figures)
            for place in np.ndindex(figure.rows, figure.columns)
        ]
        names, rows = ["figure", "row", "column", *names], np.column_stack([places, rows])
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, "%.12g", ",", header=",".join(names), comments="")
