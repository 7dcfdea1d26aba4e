"""Making the atoms' field keep to legal figures.

The field draws an atom's coordinates apart from each other, while real figures keep their spokes from crossing by
moving them together. So each tight corner and crease gets a term of its own, which holds it as firmly as it needs.
The field stays Gaussian, and its density is that of its samples.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from morphfield.geometry.arrays import lengths
from morphfield.medial.atoms import Atoms
from morphfield.medial.clearance import Clearance
from morphfield.medial.slopes import Slopes
from morphfield.medial.tree import FigureTree
from morphfield.models.node_fields import NodeField

# How many standard deviations of clearance each corner and crease is to have. With more, the field is too narrow for
# real subjects. A tree of figures needs more all the same, since its joints make further faults.
CLEARANCE, CLEARANCE_IN_A_TREE = 3.5, 5.5
# Real figures have much clearance in some subjects and little in the rest, so each term also pulls this many standard
# deviations towards more clearance. The field can then stay wider.
CLEARANCE_PULL = 1.0
ROUNDS = 25
# Creases are far from linear, so only those that the first draws bring this near the limit are held.
DRAWS, TIGHT = 60, 0.45


def held_legal(field: NodeField, parent: FigureTree, rng: np.random.Generator) -> NodeField:
    """Returns the field with holds on its tight corners and creases, and its mean moved towards more clearance."""
    mean = parent.with_atoms(parent.atoms.moved_by(Atoms.exp(field.mean)))
    rows, clearances = [], []
    draws = field.sample(rng, DRAWS)
    for figure, span in zip(mean.figures, mean.spans, strict=True):
        clearance, start = Clearance(figure, figure), parent.atoms[span]
        least = np.min(
            [Clearance(replace(figure, atoms=start.moved_by(Atoms.exp(draw[span]))), figure).values for draw in draws],
            axis=0,
        )
        slopes = np.zeros((int((least < TIGHT).sum()), *field.mean.shape))
        slopes[:, span] = clearance.slopes(Slopes.of(figure), least < TIGHT).reshape(slopes[:, span].shape)
        rows.append(field.level.flat(slopes))
        clearances.append(clearance.values[least < TIGHT])
    deviations = CLEARANCE_IN_A_TREE if parent.joints else CLEARANCE
    limits = field.field.seen(np.vstack(rows)) * deviations / np.maximum(np.concatenate(clearances), 0.05)[:, None]
    spans, axes = np.linalg.eigh(field.field.loose_covariance_times(np.eye(limits.shape[1])))
    root = axes * np.sqrt(np.maximum(spans, 0))
    limits = limits[lengths(limits @ root) > 1]
    if not len(limits):
        return field
    white, weights = limits @ root, np.full(len(limits), 0.1)
    for _ in range(ROUNDS):
        factor = cholesky(np.eye(len(root)) + (white.T * weights) @ white, lower=True, check_finite=False)
        spreads = solve_triangular(factor, white.T, lower=True, check_finite=False)
        shift = spreads @ (CLEARANCE_PULL * weights)
        allowed = np.maximum(1 + shift @ spreads / deviations, 0.5)
        used = weights
        weights = weights * np.clip((spreads**2).sum(axis=0) / allowed**2, 0.3, 3)
    moved = field.mean + field.level.unflat(root @ solve_triangular(factor, shift, lower=True, trans="T"))
    holds = np.asarray(np.linalg.qr(limits * np.sqrt(used)[:, None], mode="r"))
    return replace(field, mean=moved, field=replace(field.field, holds=holds))
