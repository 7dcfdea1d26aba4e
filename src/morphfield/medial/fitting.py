"""Moving a figure's atoms until its implied boundary meets a surface, by damped Gauss-Newton steps.

The cost has six parts, with lengths in units of the surface's radius:

- distances to the surface's tangent planes, both ways;
- distances to where dense correspondence says the boundary's vertices belong, which keep atoms from sliding;
- the atoms' residues from a parent figure, and their differences between neighbours;
- on a slab, the frames' departures from the sheet's normal and from the fastest narrowing;
- the boundary's roughness, which keeps creases out of it;
- a barrier against illegal figures.

A subfigure's hinge is also held on its parent.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, sum_by, unit
from morphfield.geometry.shape import Solid, thickness_of
from morphfield.medial.atoms import ANGLE, ELONGATION, RADIUS, Atoms
from morphfield.medial.cage import neighbour_mean
from morphfield.medial.clearance import Clearance
from morphfield.medial.curvatures import Curvatures, plane_curvature
from morphfield.medial.figure import Figure
from morphfield.medial.frames import SheetFrames, has_sheet
from morphfield.medial.slopes import Slopes
from morphfield.registration.oriented_points import OrientedPoints

BACKWARD_SHARE, MOST_BACKWARD = 0.4, 800
# A vertex's gap counts as at least this many times those around it, so that a bump's skirt is left out with it.
SKIRT = 2.0
UNDER_A_BUMP = 0.01
# Gaps are never taken to be usually under this share of the thickness.
SLIGHT = 0.005
# Of each coordinate of a residue. Near θ = π/2 the spokes do not say where b points, so that turn must be held.
RESIDUE_WEIGHTS = {2: np.array([0.3, 0.3, 1, 1, 2, 2]), 3: np.array([0.3, 0.3, 0.3, 1, 2, 1, 1, 2, 2])}

NEIGHBOUR_WEIGHT = 1.0
# The boundary alone lets one atom thin while the next thickens, which would be noise in a map of thickness.
EVEN_THICKNESS = 0.003
BENDING_WEIGHT = 2e-6
BARRIER_WEIGHT = 0.3
HINGE_WEIGHT = 0.3
# Of n's two tilts from the sheet's normal, and of b's turn from the narrowing, times the root of the number of atoms.
# The surface pulls harder on the frames of a coarse grid, which is further from it.
FRAME_WEIGHTS = np.array([7.0, 7.0, 1.7])
# A spoke that leans in a wall would read it as too thick.
WALL_FRAME_WEIGHTS = np.array([4.0, 4.0, 0.45])
SMALLEST_ANGLE = np.radians(25)
# A step that makes a fault is solved again this often, with the atoms there held more firmly each time.
ATTEMPTS, FIRMER = 5, 8.0


@dataclass(frozen=True)
class Stage:
    """The weights of one step, beside that of the distance to the surface."""

    parent: float  # of the residues
    places: float = 0.0  # of the corresponding places
    surface: bool = True
    margin: float = 0.2  # the barrier starts where the clearance falls below this
    outlying: float = np.inf  # in median gaps. A bump this high pulls with a quarter of its weight, from this step on
    broad: int = 16  # passes of smoothing that leave what is too broad to be a bump; with none, any gap may be one
    frames: float = 0.0065  # of the frames' departures from the paper's
    damping: float = 0.003


@dataclass(frozen=True)
class ExposedPart:
    """What one of several figures answers for."""

    exposed: BoolArray  # for each vertex of its coarse boundary: whether it is on that of the whole
    part: OrientedPoints  # of the surface
    hinge: tuple[int, ...] = ()
    seats: OrientedPoints | None = None  # the planes that the hinge's hubs must lie in


def fitted(
    figure: Figure,
    parent: Figure,
    surface: OrientedPoints,
    stages: Sequence[Stage],
    places: FloatArray | None = None,
    exposed_part: ExposedPart | None = None,
    curvatures: Curvatures | None = None,
) -> Figure:
    """Returns the figure after one step towards the surface for each stage. A legal figure stays legal.

    `places` (probes, dim) are where the probes belong. `exposed_part` is for a figure that is one of several.
    With the parent's `curvatures`, the steps are quicker.
    """
    current = Clearance(figure, parent)
    firmness = np.ones(len(figure.atoms.radii))
    trust: FloatArray = np.ones(len(figure.cage.fitted.weights))
    reusable: dict[tuple[bool, float], FloatArray] = {}
    for stage in stages:
        # Most of a step's work is its second derivative, which serves for the next step too if that is of its kind.
        kind = (stage.surface, stage.places)
        earlier = reusable.pop(kind, None)
        step = _Step.of(current, surface, stage, places, exposed_part, trust, earlier, curvatures)
        watched = current.values < stage.margin
        trust = step.trust
        reusable = {kind: step.of_data} if earlier is None else {}
        firmness = np.maximum(firmness / FIRMER, 1)
        for attempt in range(ATTEMPTS):
            atoms = current.figure.atoms.moved_by(Atoms.exp(step.solved(watched, firmness)))
            trial = Clearance(mended(replace(figure, atoms=atoms)), parent)
            if trial.faults.sum() <= current.faults.sum():
                current = trial
                break
            watched |= trial.values < stage.margin / 2
            worse = trial.faults > current.faults
            beside_worse = figure.cage.laplacian @ worse < 0
            firmness[(worse | beside_worse) if attempt else worse] *= FIRMER
    return current.figure


def mended(figure: Figure) -> Figure:
    """Returns the figure with its angles and elongations clipped to their bounds.

    In a chain b runs one way throughout, so the angle is obtuse where the shape widens.
    """
    atoms = figure.atoms
    widest = np.pi / 2 if atoms.dim == 3 else np.pi - SMALLEST_ANGLE
    atoms = replace(
        atoms, angles=np.clip(atoms.angles, SMALLEST_ANGLE, widest), elongations=np.maximum(atoms.elongations, 1)
    )
    return replace(figure, atoms=atoms)


@dataclass(frozen=True)
class _Step:
    """The cost near one figure, as a quadratic in its atoms' moves; less the barrier and the damping."""

    slopes: Slopes
    clearance: Clearance
    stage: Stage
    unit: float  # terms without a length of their own are measured against the figure's thickness
    of_data: FloatArray  # the second derivative of the distances and the roughness
    prior: FloatArray  # the second derivative of the other terms
    gradient: FloatArray
    trust: FloatArray  # (vertices,): low on a small bump, which is left to the displacements

    @classmethod
    def of(
        cls,
        clearance: Clearance,
        surface: OrientedPoints,
        stage: Stage,
        places: FloatArray | None,
        exposed_part: ExposedPart | None,
        trust: FloatArray,
        of_data: FloatArray | None,
        curvatures: Curvatures | None,
    ) -> _Step:
        """Returns the cost near the clearance's figure. `of_data` is an earlier step's to use again, or None."""
        figure, parent = clearance.figure, clearance.parent
        atoms, boundary = figure.atoms, figure.coarse_boundary
        slopes = Slopes.of(figure)
        sampling = figure.cage.fitted
        probes = sampling.probes
        count = len(atoms.radii)
        unit_ = float(np.mean(parent.atoms.radii**2)) / count
        roughness, bending = BENDING_WEIGHT * unit_ * count, figure.cage.bending
        is_quick = curvatures is not None and of_data is None
        if curvatures and is_quick:
            of_data = stage.places * curvatures.of_places + roughness * curvatures.of_roughness
        forces = np.zeros_like(boundary.points)
        rows = []
        if exposed_part:
            exposed, part = np.flatnonzero(exposed_part.exposed), exposed_part.part
        else:
            exposed, part = np.arange(len(forces)), surface
        if stage.surface and len(exposed) and len(part):
            vertices, planes, gaps, weights = _matches(boundary, exposed, surface, part)
            trust = _updated_trust(trust, vertices, gaps, stage, boundary)
            # The surface pulls as hard in all as before, so that the parent gains nothing.
            weights = weights * trust[vertices] / (weights @ trust[vertices])
            forces += sum_by(vertices, (weights * gaps)[:, None] * planes, len(forces))
            if curvatures and of_data is not None and is_quick:
                # While the places hold firmly, the parent's planes are near enough.
                pulls = sum_by(vertices, weights[:, None] * planes, len(forces))
                of_data = of_data + (curvatures.of_planes if stage.places >= 1 else plane_curvature(slopes, pulls))
            elif of_data is None:
                # The planes that one vertex is matched to are nearly one plane.
                facing = unit(sum_by(vertices, weights[:, None] * planes, len(forces)))
                facing *= np.sqrt(np.bincount(vertices, weights, len(forces)))[:, None]
                rows.append(slopes.along(sampling.weights, facing))
        if places is not None:
            held = probes[::2]
            firmness = stage.places / len(probes) * trust[held, None]
            forces[held] += firmness * (boundary.points[held] - places[::2])
            if of_data is None:
                rows += list(slopes.through(np.sqrt(firmness) * sampling.weights[held]).swapaxes(0, 1))
        if of_data is None:
            stacked = np.concatenate([*rows, *slopes.through(np.sqrt(roughness) * bending).swapaxes(0, 1)])
            of_data = stacked.T @ stacked
        gradient = slopes.pulled_back(sampling.weights.T @ forces + bending.T @ (bending @ figure.controls * roughness))
        # Where the surface is not trusted, the parent takes its place.
        vertex_counts = np.maximum(np.bincount(sampling.nearest_atoms, None, count), 1)
        doubts = np.bincount(sampling.nearest_atoms, 1 - trust, count) / vertex_counts
        under_bumps = np.diag(UNDER_A_BUMP * doubts**4)
        holds = stage.parent * (np.eye(count) + NEIGHBOUR_WEIGHT * figure.cage.laplacian) + under_bumps
        prior = np.kron(holds, np.diag(RESIDUE_WEIGHTS[atoms.dim] * unit_))
        radii = slice(len(prior) // count + RADIUS, None, len(prior) // count)
        prior[radii, radii] += EVEN_THICKNESS * unit_ * figure.cage.laplacian
        gradient = gradient + prior @ parent.atoms.residue(atoms).log().ravel()
        if stage.frames and has_sheet(figure):
            departures, turning = SheetFrames.of(figure).departures()
            of_frames = WALL_FRAME_WEIGHTS if figure.cage.period else FRAME_WEIGHTS / np.sqrt(count)
            roots = np.sqrt(stage.frames * unit_ * of_frames)
            turning = (roots[:, None] * turning).astype(np.float32).reshape(departures.size, -1)
            gradient += (roots * departures).ravel() @ turning
            prior += turning.T @ turning
        if exposed_part and exposed_part.seats:
            planes, hinge = np.sqrt(HINGE_WEIGHT) * exposed_part.seats.normals, list(exposed_part.hinge)
            seating = (planes[:, None] @ slopes.hubs[hinge])[:, 0]
            gradient += dots(atoms.hubs[hinge] - exposed_part.seats.points, planes) @ seating
            prior += seating.T @ seating
        return cls(slopes, clearance, stage, unit_, of_data, prior, gradient, trust)

    def solved(self, watched: BoolArray, firmness: FloatArray) -> FloatArray:
        """Returns the atoms' moves (atoms, coordinates) that minimise the cost.

        There is a barrier wherever the clearance is `watched`, and each atom is damped by its `firmness`.
        """
        figure, atoms = self.slopes.figure, self.slopes.figure.atoms
        clearances, margin = self.clearance.values[watched], self.stage.margin
        # The barrier stiffens as the clearance runs out.
        roots = np.sqrt(BARRIER_WEIGHT * self.unit * margin / np.clip(clearances, margin / 10, margin))
        rows = self.clearance.slopes(self.slopes, watched) * roots[:, None]
        curvature = self.of_data + self.prior + rows.T @ rows
        gradient = self.gradient + roots * np.minimum(clearances - margin, 0) @ rows
        pressing = gradient.reshape(len(firmness), -1)
        diagonal, firm = np.diag_indices(len(gradient)), np.repeat(firmness, pressing.shape[1])
        curvature[diagonal] += self.stage.damping * self.unit * firm
        curvature[diagonal] *= 1 + 1e-4 * firm
        # Coordinates that press against their bounds are held.
        held = np.zeros(pressing.shape, dtype=bool)
        held[:, ANGLE] = (atoms.angles >= np.pi / 2 - 1e-9) & (pressing[:, ANGLE] < 0) & (atoms.dim == 3)
        held[:, ELONGATION] = True
        at_shortest = (atoms.elongations <= 1 + 1e-9) & (pressing[:, ELONGATION] >= 0)
        held[figure.cage.border, ELONGATION] = at_shortest[figure.cage.border]
        free, step = ~held.ravel(), np.zeros(held.size)
        step[free] = -cho_solve(
            cho_factor(curvature.compress(free, 0).compress(free, 1), check_finite=False),
            gradient[free],
            check_finite=False,
        )
        return step.reshape(held.shape)


def _matches(
    boundary: Solid, exposed: IntArray, surface: OrientedPoints, part: OrientedPoints
) -> tuple[IntArray, FloatArray, FloatArray, FloatArray]:
    """Returns the vertices, planes, gaps and weights of the matches between the boundary and the surface.

    They run from the `exposed` vertices to the surface, and back from `part` of it.
    """
    points, normals, areas = boundary.points[exposed], boundary.vertex_normals[exposed], boundary.vertex_areas[exposed]
    samples = part.thinned(min(len(exposed), MOST_BACKWARD))
    ahead = surface.nearest(points, normals)
    matched = np.append(
        np.arange(len(exposed)), OrientedPoints(points, normals, surface.reach).nearest(samples.points, samples.normals)
    )
    targets = np.concatenate([surface.points[ahead], samples.points])
    planes = unit(np.concatenate([surface.normals[ahead], samples.normals]) + normals[matched])
    weights = np.append(
        (1 - BACKWARD_SHARE) * areas / areas.sum(), np.full(len(samples), BACKWARD_SHARE / len(samples))
    )
    return exposed[matched], planes, dots(points[matched] - targets, planes), weights


def _updated_trust(
    trust: FloatArray, vertices: IntArray, gaps: FloatArray, stage: Stage, boundary: Solid
) -> FloatArray:
    """Returns Geman and McClure's weights, for the part of each gap that is too narrow for the atoms to follow.

    They never rise again, or a supple figure would creep up the side of a bump.
    """
    if not np.isfinite(stage.outlying):
        return trust
    around = neighbour_mean(boundary)
    vertex_gaps = np.bincount(vertices, gaps, len(trust)) / np.maximum(np.bincount(vertices, None, len(trust)), 1)
    broad = vertex_gaps
    for _ in range(stage.broad):
        broad = (broad + around @ broad) / 2
    sizes = np.abs(vertex_gaps - broad if stage.broad else vertex_gaps)
    sizes = np.maximum(sizes, SKIRT * (around @ (around @ sizes)))
    usual = max(float(np.median(np.abs(gaps))), SLIGHT * thickness_of(boundary))
    return np.minimum(trust, (1 + (sizes / (stage.outlying * usual)) ** 2) ** -2)
