"""Fitting a multi-scale model to the logits of being inside: level by level, each under its own Markov field.

Every level above the boundary moves atoms, so its derivatives are the atoms' times what a small move of its own does to
them. After each step the shapes are split into residues again, for the priors' next pull.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.linalg import splu

from morphfield.geometry.arrays import FloatArray, dots
from morphfield.geometry.shape import Shape, moved_together
from morphfield.geometry.similarity import Similarity, small_turns
from morphfield.medial.atoms import Atoms
from morphfield.medial.displacement import DEEPEST, without_folds
from morphfield.medial.fitting import mended
from morphfield.medial.moves import MOVE_COORDINATES
from morphfield.medial.slopes import Slopes
from morphfield.medial.tree import FigureTree
from morphfield.models.form_prior import Planes
from morphfield.models.multiscale import MultiscaleModel
from morphfield.models.node_fields import NodeField
from morphfield.models.residues import OBJECTS, MedialShape, Residues
from morphfield.reconstruction.boundaries import Logits

PLANES = 300
# For each step of a level: the share of the reach that it looks over.
STEPS = {"object": (1.0, 0.7), "figure": (0.7, 0.5), "atom": (1.0, 0.7, 0.5, 0.5, 0.4), "boundary": (0.4, 0.0)}
# The precision of a step, which keeps what no level holds from running away.
DAMPING = 10.0


@dataclass(frozen=True)
class LevelFitter:
    model: MultiscaleModel
    points: FloatArray  # the corresponding points of the mean
    carrier: sparse.csr_array  # from the boundaries' vertices to those points

    def fitted(self, guess: Sequence[Shape], logits: Logits) -> tuple[list[Shape], dict[str, MedialShape]]:
        """The guess gives the pose of the complex, and the cells of the corresponding points."""
        hierarchy = self.model.hierarchy
        pose = Similarity.between(self.points, np.vstack([shape.points for shape in guess]))
        shapes = {name: MedialShape(p.tree, p.displacements).transformed(pose) for name, p in hierarchy.parents.items()}
        for level, shares in STEPS.items():
            for share in shares if level != "figure" or any(shape.tree.joints for shape in shapes.values()) else ():
                residues = hierarchy.split(shapes)
                planes = self._planes(shapes, residues, logits, share, None if level == "boundary" else PLANES)
                if level == "object":
                    shapes = self._posed(residues, planes)
                    continue
                step = self._displaced if level == "boundary" else self._deformed
                shapes = {
                    name: step(level, name, residues, planes[name]).transformed(own)
                    for name, own in hierarchy.poses(residues).items()
                }
        shapes = self.model.neighbours.parted_medial(shapes)
        return moved_together(guess, self.carrier @ np.vstack([s.detailed.points for s in shapes.values()])), shapes

    def _planes(
        self, shapes: dict[str, MedialShape], residues: Residues, logits: Logits, share: float, most: int | None
    ) -> dict[str, Planes]:
        """Each object's, in its parent's frame."""
        poses = self.model.hierarchy.poses(residues)
        return {
            name: replace(logits, views=[view]).planes([shape.detailed], share, most).transformed(poses[name].inverse())
            for (name, shape), view in zip(shapes.items(), logits.views, strict=True)
        }

    def _shape(self, name: str, residues: Residues) -> MedialShape:
        heights = self.model.hierarchy.parents[name].displacements + residues["boundary", name][:, 0]
        return MedialShape(self.model.hierarchy.tree(residues, name), heights)

    def _posed(self, residues: Residues, planes: dict[str, Planes]) -> dict[str, MedialShape]:
        """The complex and its objects in one step, since the objects' field leaves the complex free."""
        hierarchy, rows, gaps = self.model.hierarchy, [], []
        for (name, own), centre, radius in zip(
            planes.items(), hierarchy.arrangement.centres, hierarchy.arrangement.radii, strict=True
        ):
            points, weights = self._shape(name, residues).detailed.points, 1 / np.sqrt(own.variances)
            arms = points[own.points] - centre
            turns = (own.normals[:, None] @ small_turns(arms))[:, 0]
            slopes = np.column_stack([radius * own.normals, turns, dots(arms, own.normals)])
            rows.append(slopes * weights[:, None])
            gaps.append(own.gaps(points) * weights)
        known = residues.values.get(OBJECTS, np.zeros((1, len(hierarchy.arrangement.slopes))))
        step = _step(block_diag(*rows), np.concatenate(gaps), self.model.fields.get(OBJECTS), known)
        return hierarchy.rebuild(replace(residues, values=residues.values | {OBJECTS: known + step}))

    def _deformed(self, level: str, name: str, residues: Residues, planes: Planes) -> MedialShape:
        parent, shape = self.model.hierarchy.parents[name], self._shape(name, residues)
        moves = parent.taken_out[MOVE_COORDINATES:].reshape(-1, residues["atom", name].size)
        rows, weights = _atom_slopes(shape.tree, planes), 1 / np.sqrt(planes.variances)
        rows = (rows @ moves.T if level == "figure" else rows) * weights[:, None]
        gaps, field = planes.gaps(shape.detailed.points) * weights, self.model.fields[level, name]
        step = _step(rows, gaps, field, residues[level, name])
        step = (step.ravel() @ moves).reshape(len(shape.tree.atoms.radii), -1) if level == "figure" else step
        for share in (1, 0.6, 0.3, 0.1):
            tree = shape.tree.with_atoms(shape.tree.atoms.moved_by(Atoms.exp(share * step)))
            tree = replace(tree, figures=tuple(map(mended, tree.figures))).seated()
            if tree.is_sound:
                return replace(shape, tree=tree)
        return shape

    def _displaced(self, level: str, name: str, residues: Residues, planes: Planes) -> MedialShape:
        parent, shape = self.model.hierarchy.parents[name], self._shape(name, residues)
        boundary = shape.tree.boundary
        field, weights = self.model.boundaries[name].on(boundary), boundary.radii**2 / planes.variances
        wanted = residues[level, name][:, 0] + planes.gaps(shape.detailed.points) / boundary.radii
        # The Markov part is solved for each mode and for the evidence, and then the modes' scores for what it leaves.
        solve, modes = splu(sparse.csc_array(field.markov.precision + sparse.diags_array(weights))).solve, field.modes
        smooth = solve((np.vstack([wanted, modes]) * weights).T).T
        left = modes - smooth[1:]
        scores = np.linalg.solve(np.eye(len(modes)) + modes * weights @ left.T, modes * weights @ (wanted - smooth[0]))
        heights = np.maximum(parent.displacements + smooth[0] + scores @ left, -DEEPEST)
        return replace(shape, displacements=without_folds(boundary, heights))


def _atom_slopes(tree: FigureTree, planes: Planes) -> FloatArray:
    """(planes, atoms · 9): how far each plane's point moves across it."""
    columns, start = [], 0
    for figure in tree.figures:
        weights = figure.cage.written.weights
        own = (
            tree.skin.carrier[planes.points][:, start : (start := start + len(weights))] @ weights
            if tree.skin
            else weights[planes.points]
        )
        controls = Slopes.of(figure).controls
        columns.append(
            (own[:, :, None] * planes.normals[:, None]).reshape(len(own), -1) @ controls.reshape(-1, controls.shape[2])
        )
    return np.hstack(columns)


def _step(rows: FloatArray, gaps: FloatArray, prior: NodeField | None, known: FloatArray) -> FloatArray:
    """The Gauss-Newton step of residues (nodes, coordinates), from weighted derivatives and gaps."""
    present = np.ones(known.shape, dtype=bool) if prior is None else prior.level.present
    rows, step = rows[:, present.ravel()], np.zeros(known.shape)
    curvature, pull = rows.T @ rows + DAMPING * np.eye(rows.shape[1]), gaps @ rows
    if prior is not None:
        curvature += prior.field.pull(np.eye(rows.shape[1]))
        pull -= prior.field.pull(prior.level.flat(known - prior.mean))
    step[present] = np.linalg.solve(curvature, pull)
    return step
