"""A chain of atoms as a table."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from morphfield.medial.figure import Figure


def write_chain(path: Path, figure: Figure) -> None:
    """Writes a CSV file with a row for each atom: its hub, radius, frame, angle in degrees and elongation."""
    atoms = figure.atoms
    rows = np.column_stack(
        [atoms.hubs, atoms.radii, atoms.frames.mT.reshape(-1, 4), np.degrees(atoms.angles), atoms.elongations]
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, "%.12g", ",", header="x,y,r,b_x,b_y,n_x,n_y,theta,elongation", comments="")
