"""Moving a figure's atoms until its implied boundary meets a surface, by damped Gauss-Newton steps.

The cost has five parts, with lengths in units of the surface's radius:

- distances to the surface's tangent planes, both ways;
- distances to where dense correspondence says the boundary's vertices belong, which keep atoms from sliding;
- the atoms' residues from a parent figure, and their differences between neighbours;
- the boundary's roughness, which keeps creases out of it;
- a barrier against illegal figures.

A subfigure's hinge is also held on its parent.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, unit
from morphfield.geometry.folds import SHARPEST_CREASE
from morphfield.geometry.mesh import Mesh
from morphfield.medial.atoms import ANGLE, COORDINATES, ELONGATION, Atoms
from morphfield.medial.figure import Figure
from morphfield.medial.slopes import Slopes
from morphfield.registration.oriented_points import OrientedPoints

BACKWARD_SHARE = 0.4
# Of each coordinate of a residue. Near θ = π/2 the spokes do not say where b points, so that turn must be held.
RESIDUE_WEIGHTS = np.array([0.3, 0.3, 0.3, 1, 2, 1, 1, 2, 2])
NEIGHBOUR_WEIGHT = 1.0
BENDING_WEIGHT = 1e-6
DAMPING = 0.003
BARRIER_WEIGHT = 0.3
HINGE_WEIGHT = 0.3
SMALLEST_ANGLE = np.radians(25)
# In median gaps. A gap this wide pulls with a quarter of its weight.
OUTLYING_GAP = 8.0


@dataclass(frozen=True)
class Stage:
    """The weights of one step, beside that of the distance to the surface."""

    parent: float  # of the residues
    places: float = 0.0  # of the corresponding places
    surface: bool = True
    margin: float = 0.2  # the barrier starts where a corner's margin falls below this
    robust: bool = False  # a small bump is then left to the displacements, and does not bend the figure


@dataclass(frozen=True)
class Duty:
    """What one of several figures answers for."""

    exposed: BoolArray  # (probes,): those on the boundary of the whole
    part: OrientedPoints  # of the surface
    hinge: tuple[int, ...] = ()
    seats: OrientedPoints | None = None  # the planes that the hinge's hubs must lie in


def fitted(
    figure: Figure,
    parent: Figure,
    surface: OrientedPoints,
    stages: Sequence[Stage],
    places: FloatArray | None = None,
    duty: Duty | None = None,
) -> Figure:
    """`places` (probes, 3) are where the probes belong. A legal figure stays legal."""
    faults = faults_of(figure)
    for stage in stages:
        step = _step(figure, parent, surface, stage, places, duty)
        for share in (1, 0.6, 0.3, 0.1):
            trial = _moved(figure, share * step)
            if (trial_faults := faults_of(trial)) <= faults:
                figure, faults = trial, trial_faults
                break
    return figure


def faults_of(figure: Figure) -> float:
    """Zero for a legal figure whose boundary has no fold."""
    creases = figure.cage.written.mesh(figure.controls).crease_cosines()
    return float(np.maximum(0.01 - figure.corners.margins, 0).sum() + 0.01 * (creases < SHARPEST_CREASE).sum())


def _moved(figure: Figure, step: FloatArray) -> Figure:
    return mended(replace(figure, atoms=figure.atoms.moved_by(Atoms.exp(step))))


def mended(figure: Figure) -> Figure:
    atoms = figure.atoms
    atoms = replace(
        atoms, angles=np.clip(atoms.angles, SMALLEST_ANGLE, np.pi / 2), elongations=np.maximum(atoms.elongations, 1)
    )
    return replace(figure, atoms=atoms)


def _step(
    figure: Figure, parent: Figure, surface: OrientedPoints, stage: Stage, places: FloatArray | None, duty: Duty | None
) -> FloatArray:
    atoms, slopes, sampling = figure.atoms, Slopes.of(figure), figure.cage.fitted
    count, probes, boundary = len(atoms.radii), sampling.probes, figure.coarse_boundary
    controls = slopes.controls.astype(np.float32)
    moves = (sampling.weights[probes].astype(np.float32) @ controls.reshape(len(controls), -1)).reshape(
        len(probes), 3, -1
    )

    tight = figure.corners.margins < stage.margin
    # Terms without a length of their own are measured against the figure's thickness.
    thickness = float(np.mean(parent.atoms.radii**2))
    barrier = np.sqrt(BARRIER_WEIGHT * thickness / count)
    terms = [(barrier * slopes.margins(tight), barrier * (figure.corners.margins[tight] - stage.margin))]
    bending = np.sqrt(BENDING_WEIGHT) * figure.cage.bending
    terms.append(
        (
            (bending.astype(np.float32) @ controls.reshape(len(controls), -1)).reshape(-1, moves.shape[2]),
            (bending @ figure.controls).ravel(),
        )
    )
    if stage.surface and duty is None:
        terms.append(_distances(boundary, probes, moves, surface, surface, stage.robust))
    elif stage.surface and duty and duty.exposed.any() and len(duty.part):
        terms.append(_distances(boundary, probes[duty.exposed], moves[duty.exposed], surface, duty.part, stage.robust))
    if duty and duty.seats:
        planes, hinge = np.sqrt(HINGE_WEIGHT) * duty.seats.normals, list(duty.hinge)
        terms.append(
            ((planes[:, None] @ slopes.hubs[hinge])[:, 0], dots(atoms.hubs[hinge] - duty.seats.points, planes))
        )
    if places is not None:
        scale = np.float32(np.sqrt(stage.places / len(probes)))
        terms.append(
            (scale * moves[::2].reshape(-1, moves.shape[2]), scale * (boundary.points[probes] - places)[::2].ravel())
        )

    prior = np.kron(np.eye(count) + NEIGHBOUR_WEIGHT * figure.cage.laplacian, np.diag(RESIDUE_WEIGHTS))
    prior *= stage.parent * thickness / count
    curvature = (
        prior
        + sum(rows.T @ rows for rows in (np.asarray(rows, float) for rows, _ in terms))
        + DAMPING * thickness / count * np.eye(len(prior))
    )
    gradient = prior @ parent.atoms.residue(atoms).log().ravel() + sum(residuals @ rows for rows, residuals in terms)

    # Coordinates that press against their bounds are held.
    pressing = gradient.reshape(count, COORDINATES)
    held = np.zeros(pressing.shape, dtype=bool)
    held[:, ANGLE] = (atoms.angles >= np.pi / 2 - 1e-9) & (pressing[:, ANGLE] < 0)
    held[:, ELONGATION] = (atoms.elongations <= 1 + 1e-9) & (pressing[:, ELONGATION] >= 0)
    held[np.setdiff1d(np.arange(count), figure.cage.border), ELONGATION] = True
    free, step = ~held.ravel(), np.zeros(held.size)
    step[free] = -cho_solve(cho_factor(curvature[np.ix_(free, free)], check_finite=False), gradient[free])
    return step.reshape(count, COORDINATES)


def _distances(
    boundary: Mesh, probes: IntArray, moves: FloatArray, surface: OrientedPoints, part: OrientedPoints, robust: bool
) -> tuple[FloatArray, FloatArray]:
    """Weighted point-to-plane distances, to the surface and from a part of it: their derivatives and their values."""
    points, normals, areas = boundary.points[probes], boundary.vertex_normals[probes], boundary.vertex_areas[probes]
    some, ahead = part.thinned(len(moves)), surface.nearest(points, normals)
    probe = np.concatenate(
        [np.arange(len(probes)), OrientedPoints(points, normals, surface.reach).nearest(some.points, some.normals)]
    )
    targets = np.concatenate([surface.points[ahead], some.points])
    planes = unit(np.concatenate([surface.normals[ahead], some.normals]) + normals[probe])
    weights = np.concatenate(
        [(1 - BACKWARD_SHARE) * areas / areas.sum(), np.full(len(some), BACKWARD_SHARE / len(some))]
    )
    gaps = dots(points[probe] - targets, planes)
    roots = np.sqrt(weights * trust_in(gaps) if robust else weights)
    return ((planes * roots[:, None]).astype(np.float32)[:, None] @ moves[probe])[:, 0], roots * gaps


def trust_in(gaps: FloatArray) -> FloatArray:
    """Geman and McClure's weights, scaled so that the surface pulls as hard in all, and the parent gains nothing."""
    sizes = np.abs(gaps) + 1e-9
    trust = (1 + (sizes / (OUTLYING_GAP * np.median(sizes))) ** 2) ** -2
    return trust * sizes.sum() / (trust @ sizes)
