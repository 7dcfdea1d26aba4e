"""Making the atoms' field keep to legal figures.

The field draws an atom's coordinates apart from each other, while real figures keep their spokes from crossing by
moving them together. So each tight corner gets a term of its own, which holds it as firmly as it needs. On a sheet, so
does each departure of a frame from the sheet's normal and the narrowing, and neither varies more than in the subjects.
The field stays Gaussian, and its density is that of its samples.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.medial.atoms import RADIUS, Atoms
from morphfield.medial.clearance import Clearance
from morphfield.medial.figure import Figure
from morphfield.medial.frames import SheetFrames, has_sheet
from morphfield.medial.slopes import Slopes
from morphfield.medial.tree import FigureTree
from morphfield.models.node_fields import NOISE_FLOOR, NodeField

# How many standard deviations of clearance each corner and crease is to have. With more, the field is too narrow for
# real subjects. A tree of figures needs more all the same, since its joints make further faults.
CLEARANCE, CLEARANCE_IN_A_TREE = 3.6, 5.5
# Real figures have much clearance in some subjects and little in the rest, so each term also pulls this many standard
# deviations towards more clearance. The field can then stay wider.
CLEARANCE_PULL = 1.0
ROUNDS = 16
# A sheet's boundary creases only beside a corner with about this little clearance, so its corners are held above it.
CREASING = 0.1
# Creases are far from linear, so on a chain or a tube only those that the first draws bring this near are held.
DRAWS, TIGHT = 60, 0.45
# A spread that is measured on n subjects is widened by this over n.
DOUBT = 3


def _rooms(figure: Figure, start: Atoms, draws: FloatArray) -> FloatArray:
    """Returns the derivatives (limits, atoms · coordinates) of the share of its room that each limit leaves.

    `draws` are residues from `start`.
    """
    clearance = Clearance(figure, figure)
    if has_sheet(figure):
        held = np.arange(len(clearance.values)) < len(figure.corners.volumes)
        rooms = clearance.values[held] - CREASING
    else:
        drawn = (replace(figure, atoms=start.moved_by(Atoms.exp(draw))) for draw in draws)
        held = np.min([Clearance(each, figure).values for each in drawn], axis=0) < TIGHT
        rooms = clearance.values[held]
    return clearance.slopes(Slopes.of(figure), held) / np.maximum(rooms, 0.05)[:, None]


def _as_in_subjects(figure: Figure, rooms: FloatArray, offsets: FloatArray) -> FloatArray:
    """Returns the derivatives of a sheet's `rooms` and of its frames' departures, over their spreads in the subjects.

    `offsets` are the subjects' residues less their mean.
    """
    if not has_sheet(figure):
        return rooms[:0]
    slopes = np.vstack([rooms, *SheetFrames.of(figure).departures()[1]])
    spreads = (slopes @ offsets.reshape(len(offsets), -1).T).std(axis=1) * (1 + DOUBT / len(offsets))
    return slopes / np.maximum(spreads, NOISE_FLOOR * lengths(slopes) + 1e-12)[:, None]


def _girths(tree: FigureTree, shape: tuple[int, ...]) -> FloatArray:
    """Returns the derivatives (figures, atoms, coordinates) of the sum of each figure's ln r.

    Larger radii seem to leave every corner more room, so the pull towards clearance must not change these.
    """
    slopes = np.zeros((len(tree.figures), *shape))
    for number, span in enumerate(tree.spans):
        slopes[number, span, RADIUS] = 1
    return slopes


def held_legal(field: NodeField, parent: FigureTree, residues: FloatArray, rng: np.random.Generator) -> NodeField:
    """Returns the field with holds on its tight corners and its frames, and its mean moved towards more clearance.

    `residues` (subjects, atoms, coordinates) are those that the field was learned from.
    """
    mean = parent.with_atoms(parent.atoms.moved_by(Atoms.exp(field.mean)))
    deviations = CLEARANCE_IN_A_TREE if parent.joints else CLEARANCE
    draws, offsets = field.sample(rng, DRAWS), residues - field.mean
    rows, row_pulls = [], []
    for figure, span in zip(mean.figures, mean.spans, strict=True):
        rooms = deviations * _rooms(figure, parent.atoms[span], draws[:, span])
        for terms, pull in (rooms, CLEARANCE_PULL), (_as_in_subjects(figure, rooms, offsets[:, span]), 0.0):
            slopes = np.zeros((len(terms), *field.mean.shape))
            slopes[:, span] = terms.reshape(slopes[:, span].shape)
            rows.append(field.level.flat(slopes))
            row_pulls.append(np.full(len(terms), pull))
    # Each row may have a standard deviation of one.
    limits = field.field.seen(np.vstack(rows))
    spans, axes = np.linalg.eigh(field.field.loose_covariance_times(np.eye(limits.shape[1])))
    root = axes * np.sqrt(np.maximum(spans, 0))
    too_wide = lengths(limits @ root) > 1
    limits, pulls = limits[too_wide], np.concatenate(row_pulls)[too_wide]
    if not len(limits):
        return field
    white, weights = limits @ root, np.full(len(limits), 0.1)
    girths = field.field.seen(field.level.flat(_girths(parent, field.mean.shape))) @ root
    for _ in range(ROUNDS):
        weighted = white * np.sqrt(weights)[:, None]
        factor = cholesky(np.eye(len(root)) + weighted.T @ weighted, lower=True, check_finite=False)
        spreads = solve_triangular(np.float32(factor), np.float32(white.T), lower=True, check_finite=False)
        fixed = np.linalg.qr(solve_triangular(factor, girths.T, lower=True, check_finite=False))[0]
        shift = spreads @ (pulls * weights)
        shift -= fixed @ (shift @ fixed)
        allowed = np.where(pulls > 0, np.maximum(1 + shift @ spreads / deviations, 0.5), 1)
        used = weights
        weights = weights * np.clip((spreads**2).sum(axis=0) / allowed**2, 0.3, 3)
    moved = field.mean + field.level.unflat(root @ solve_triangular(factor, shift, lower=True, trans="T"))
    holds = np.asarray(np.linalg.qr(limits * np.sqrt(used)[:, None], mode="r"))
    return replace(field, mean=moved, field=replace(field.field, holds=holds))
