"""The medial sections of a study's report."""

from typing import Any

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import side_by_side
from morphfield.models.medial_model import MedialModel
from morphfield.report.page import packed

MODES_DRAWN = 3
SCORES_DRAWN = (-2, 0, 2)


def medial_data(medial: MedialModel, summary: dict[str, Any], scores: FloatArray) -> dict[str, Any]:
    """Returns what a page draws of one object's medial model.

    Each mode runs the way of the point model's mode that is most like it, by their `scores`.
    """
    tree, geodesics = medial.mean_tree, medial.geodesics
    figures = tree.figures
    modes = min(MODES_DRAWN, len(geodesics.variances))
    alike = geodesics.scores[:, :modes].T @ scores[:, :MODES_DRAWN]
    signs = np.where(alike[range(modes), np.abs(alike).argmax(axis=1)] < 0, -1, 1)
    hubs = [figure.atoms.hubs for figure in figures]
    return {
        "boundary": packed(tree.boundary.mesh.points),
        "faces": packed(tree.boundary.mesh.cells),
        "thickness": packed(medial.mean_thickness),
        "atoms": tree.atom_names,
        "hubs": packed(tree.atoms.hubs),
        "links": packed(tree.neighbours),
        "sheet": packed(side_by_side(hubs, [figure.cage.sheet for figure in figures])[1]),
        "hinges": [span.start + atom for span, j in zip(tree.spans[1:], tree.joints, strict=True) for atom in j.hinge],
        "spokeAtoms": packed(side_by_side(hubs, [figure.cage.spoke_atoms for figure in figures])[1]),
        "spokeSides": np.concatenate([figure.cage.spoke_sides for figure in figures]).tolist(),
        "ends": packed(np.concatenate([figure.spoke_hubs + figure.spokes for figure in figures])),
        "sections": packed(tree.sections),
        "grids": summary["grids_tried"],
        "tolerance": summary["tolerance"],
        "shares": (geodesics.variances[:modes] / geodesics.variances.sum()).tolist(),
        "geodesics": [
            [packed(geodesics.instance(score * axis).boundary.mesh.points) for score in SCORES_DRAWN]
            for axis in np.diag(signs)
        ],
    }
