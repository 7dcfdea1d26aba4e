"""What each scale level contributes, and how far the levels are from independent."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from morphfield.analysis.permutations import permutation_p_value
from morphfield.geometry.arrays import FloatArray, even_subset, lengths
from morphfield.geometry.shape import Solid
from morphfield.models.residues import Hierarchy, Residues
from morphfield.work import Map

SHARE_SUBJECTS = 24
DEPENDENCE_SUBJECTS = 200
PERMUTATIONS = 999


def refinement(hierarchy: Hierarchy, residues: Residues) -> dict[str, list[Solid]]:
    """A subject's objects after each level in turn, from coarse to fine."""
    levels = residues.levels
    return {
        level: [shape.detailed for shape in hierarchy.rebuild(residues.keeping(*levels[: number + 1])).values()]
        for number, level in enumerate(levels)
    }


def variation_shares(hierarchy: Hierarchy, cohort: Sequence[Residues], map_: Map) -> dict[str, float]:
    """Of the mean squared distance by which each level moves the boundary. The complex's is that of size alone."""
    some = even_subset(cohort, SHARE_SUBJECTS)
    squares = np.mean(map_("Comparing the levels", partial(_moves, hierarchy), some), axis=0)
    return dict(zip(cohort[0].levels, (squares / max(squares.sum(), 1e-300)).tolist(), strict=True))


def _moves(hierarchy: Hierarchy, residues: Residues) -> FloatArray:
    stages = [hierarchy.mean, *refinement(hierarchy, residues.unposed()).values()]
    points = np.array([np.concatenate([mesh.points for mesh in meshes]) for meshes in stages])
    areas = np.concatenate([mesh.vertex_areas for mesh in stages[0]])
    return lengths(np.diff(points, axis=0)) ** 2 @ areas


def dependences(cohort: Sequence[Residues], rng: np.random.Generator) -> list[dict[str, Any]]:
    """For each two levels, the bias-corrected RV coefficient and its permutation p.

    It is a squared correlation between two sets of variables: zero on average if they are independent, and one at most.
    """
    cohort = even_subset(cohort, DEPENDENCE_SUBJECTS)
    if len(cohort) < 5:
        return []
    grams = {level: _u_centred(np.array([each.flat(level) for each in cohort])) for level in cohort[0].levels}
    orders = [rng.permutation(len(cohort)) for _ in range(PERMUTATIONS)]
    found = []
    for (one, ours), (other, theirs) in combinations(grams.items(), 2):
        rv = float(np.vdot(ours, theirs))
        null_rvs = [float(np.vdot(ours[order][:, order], theirs)) for order in orders]
        found.append({"levels": [one, other], "rv": rv, "p": permutation_p_value(rv, null_rvs, scale=1.0)})
    return found


def _u_centred(rows: FloatArray) -> FloatArray:
    """Inner products between different subjects, centred without bias, and of unit norm."""
    count, rows = len(rows), rows - rows.mean(axis=0)
    gram = rows @ rows.T
    np.fill_diagonal(gram, 0)
    sums = gram.sum(axis=0)
    gram += sums.sum() / ((count - 1) * (count - 2)) - (sums + sums[:, None]) / (count - 2)
    np.fill_diagonal(gram, 0)
    return gram / max(float(np.linalg.norm(gram)), 1e-300)
