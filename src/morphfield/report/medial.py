"""The medial section of a study's report."""

from __future__ import annotations

from typing import Any

import numpy as np

from morphfield.models.medial_model import MedialModel
from morphfield.report.page import packed


def medial_data(medial: MedialModel, summary: dict[str, Any]) -> dict[str, Any]:
    mean = medial.mean
    thickness = 2 * np.exp(np.log(medial.atoms.radii) @ mean.cage.written.from_atoms.T).mean(axis=0)
    return {
        "boundary": packed(mean.boundary.mesh.points),
        "faces": packed(mean.boundary.mesh.faces),
        "thickness": packed(thickness),
        "hubs": packed(mean.atoms.hubs),
        "links": packed(mean.cage.neighbours),
        "sheet": packed(mean.cage.sheet),
        "spokeAtoms": packed(mean.cage.spoke_atoms),
        "spokeSides": mean.cage.spoke_sides.tolist(),
        "ends": packed(mean.spoke_hubs + mean.spokes),
        "grids": summary["grids_tried"],
        "tolerance": summary["tolerance"],
    }
