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
    """Returns a subject's objects after each level in turn, from coarse to fine."""
    levels = residues.levels
    return {
        level: [shape.detailed for shape in hierarchy.rebuild(residues.keeping(*levels[: number + 1])).values()]
        for number, level in enumerate(levels)
    }


def variation_shares(hierarchy: Hierarchy, cohort: Sequence[Residues], map_: Map) -> dict[str, float]:
    """Returns each level's share of the mean squared distance by which the levels move the boundary.

    The share of the complex is that of size alone.
    """
    subset = even_subset(cohort, SHARE_SUBJECTS)
    squares = np.mean(map_("Comparing the levels", partial(_squared_moves, hierarchy), subset), axis=0)
    return dict(zip(cohort[0].levels, (squares / max(squares.sum(), 1e-300)).tolist(), strict=True))


def _squared_moves(hierarchy: Hierarchy, residues: Residues) -> FloatArray:
    """Returns the squared distance (levels,) by which each level moves a subject's boundary, summed over its area."""
    stages = [hierarchy.mean, *refinement(hierarchy, residues.unposed()).values()]
    points = np.array([np.concatenate([mesh.points for mesh in meshes]) for meshes in stages])
    areas = np.concatenate([mesh.vertex_areas for mesh in stages[0]])
    return lengths(np.diff(points, axis=0)) ** 2 @ areas


def dependences(cohort: Sequence[Residues], rng: np.random.Generator) -> list[dict[str, Any]]:
    """Returns the bias-corrected RV coefficient and its permutation p, for each two levels.

    It is a squared correlation between two sets of variables: zero on average if they are independent, and one at most.
    """
    cohort = even_subset(cohort, DEPENDENCE_SUBJECTS)
    if len(cohort) < 5:
        return []
    grams = {level: _u_centred(np.array([residues.flat(level) for residues in cohort])) for level in cohort[0].levels}
    orders = [rng.permutation(len(cohort)) for _ in range(PERMUTATIONS)]
    pairs = []
    for (first, first_gram), (second, second_gram) in combinations(grams.items(), 2):
        rv = float(np.vdot(first_gram, second_gram))
        null_rvs = [float(np.vdot(first_gram[order][:, order], second_gram)) for order in orders]
        pairs.append({"levels": [first, second], "rv": rv, "p": permutation_p_value(rv, null_rvs, scale=1.0)})
    return pairs


def _u_centred(rows: FloatArray) -> FloatArray:
    """Returns the inner products between different subjects, centred without bias, and of unit norm."""
    count, rows = len(rows), rows - rows.mean(axis=0)
    gram = rows @ rows.T
    np.fill_diagonal(gram, 0)
    sums = gram.sum(axis=0)
    gram += sums.sum() / ((count - 1) * (count - 2)) - (sums + sums[:, None]) / (count - 2)
    np.fill_diagonal(gram, 0)
    return gram / max(float(np.linalg.norm(gram)), 1e-300)
