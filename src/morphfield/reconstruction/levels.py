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
        """Returns the corresponding points and the medial shapes that fit the logits.

        The guess gives the pose of the complex, and the cells of the corresponding points.
        """
        hierarchy = self.model.hierarchy
        pose = Similarity.between(self.points, np.vstack([shape.points for shape in guess]))
        shapes = {
            name: MedialShape(parent.tree, parent.displacements).transformed(pose)
            for name, parent in hierarchy.parents.items()
        }
        for level, shares in STEPS.items():
            if level == "figure" and not any(shape.tree.joints for shape in shapes.values()):
                continue
            for share in shares:
                residues = hierarchy.split(shapes)
                planes = self._planes(shapes, residues, logits, share, None if level == "boundary" else PLANES)
                if level == "object":
                    shapes = self._posed(residues, planes)
                    continue
                step = self._displaced if level == "boundary" else self._deformed
                shapes = {
                    name: step(level, name, residues, planes[name]).transformed(object_pose)
                    for name, object_pose in hierarchy.poses(residues).items()
                }
        shapes = self.model.neighbours.parted_medial(shapes)
        return moved_together(
            guess, self.carrier @ np.vstack([shape.detailed.points for shape in shapes.values()])
        ), shapes

    def _planes(
        self, shapes: dict[str, MedialShape], residues: Residues, logits: Logits, share: float, most: int | None
    ) -> dict[str, Planes]:
        """Returns the evidence for each object, in its parent's frame."""
        poses = self.model.hierarchy.poses(residues)
        return {
            name: replace(logits, views=[view]).planes([shape.detailed], share, most).transformed(poses[name].inverse())
            for (name, shape), view in zip(shapes.items(), logits.views, strict=True)
        }

    def _shape(self, name: str, residues: Residues) -> MedialShape:
        """Returns the named object as the residues make it, in its parent's frame."""
        heights = self.model.hierarchy.parents[name].displacements + residues["boundary", name][:, 0]
        return MedialShape(self.model.hierarchy.tree(residues, name), heights)

    def _posed(self, residues: Residues, planes: dict[str, Planes]) -> dict[str, MedialShape]:
        """Returns the shapes after one step of the poses of the complex and its objects.

        They are taken together, since the objects' field leaves the complex free.
        """
        hierarchy = self.model.hierarchy
        rows, gaps = [], []
        for (name, evidence), centre, radius in zip(
            planes.items(), hierarchy.arrangement.centres, hierarchy.arrangement.radii, strict=True
        ):
            points, weights = self._shape(name, residues).detailed.points, 1 / np.sqrt(evidence.variances)
            arms = points[evidence.points] - centre
            turns = (evidence.normals[:, None] @ small_turns(arms))[:, 0]
            slopes = np.column_stack([radius * evidence.normals, turns, dots(arms, evidence.normals)])
            rows.append(slopes * weights[:, None])
            gaps.append(evidence.gaps(points) * weights)
        known = residues.values.get(OBJECTS, np.zeros((1, len(hierarchy.arrangement.slopes))))
        step = _gauss_newton_step(block_diag(*rows), np.concatenate(gaps), self.model.fields.get(OBJECTS), known)
        return hierarchy.rebuild(replace(residues, values=residues.values | {OBJECTS: known + step}))

    def _deformed(self, level: str, name: str, residues: Residues, planes: Planes) -> MedialShape:
        """Returns the object after one step of its figures or atoms, shortened until the result is sound."""
        parent, shape = self.model.hierarchy.parents[name], self._shape(name, residues)
        moves = parent.taken_out[MOVE_COORDINATES:].reshape(-1, residues["atom", name].size)
        rows, weights = _atom_slopes(shape.tree, planes), 1 / np.sqrt(planes.variances)
        rows = (rows @ moves.T if level == "figure" else rows) * weights[:, None]
        gaps, field = planes.gaps(shape.detailed.points) * weights, self.model.fields[level, name]
        step = _gauss_newton_step(rows, gaps, field, residues[level, name])
        step = (step.ravel() @ moves).reshape(len(shape.tree.atoms.radii), -1) if level == "figure" else step
        for share in (1, 0.6, 0.3, 0.1):
            tree = shape.tree.with_atoms(shape.tree.atoms.moved_by(Atoms.exp(share * step)))
            tree = replace(tree, figures=tuple(map(mended, tree.figures))).seated()
            if tree.is_sound:
                return replace(shape, tree=tree)
        return shape

    def _displaced(self, level: str, name: str, residues: Residues, planes: Planes) -> MedialShape:
        """Returns the object with the displacements of its boundary fitted to the planes."""
        parent, shape = self.model.hierarchy.parents[name], self._shape(name, residues)
        boundary = shape.tree.boundary
        field, weights = self.model.boundaries[name].on(boundary), boundary.radii**2 / planes.variances
        targets = residues[level, name][:, 0] + planes.gaps(shape.detailed.points) / boundary.radii
        # The Markov part is solved for each mode and for the evidence, and then the modes' scores for what it leaves.
        solve, modes = splu(sparse.csc_array(field.markov.precision + sparse.diags_array(weights))).solve, field.modes
        smooth = solve((np.vstack([targets, modes]) * weights).T).T
        left = modes - smooth[1:]
        scores = np.linalg.solve(np.eye(len(modes)) + modes * weights @ left.T, modes * weights @ (targets - smooth[0]))
        heights = np.maximum(parent.displacements + smooth[0] + scores @ left, -DEEPEST)
        return replace(shape, displacements=without_folds(boundary, heights))


def _atom_slopes(tree: FigureTree, planes: Planes) -> FloatArray:
    """Returns how far each plane's point moves across it with each coordinate of the atoms: (planes, atoms · 9)."""
    columns, start = [], 0
    for figure in tree.figures:
        weights = figure.cage.written.weights
        if tree.skin:
            end = start + len(weights)
            point_weights = tree.skin.carrier[planes.points][:, start:end] @ weights
            start = end
        else:
            point_weights = weights[planes.points]
        controls = Slopes.of(figure).controls
        columns.append(
            (point_weights[:, :, None] * planes.normals[:, None]).reshape(len(point_weights), -1)
            @ controls.reshape(-1, controls.shape[2])
        )
    return np.hstack(columns)


def _gauss_newton_step(rows: FloatArray, gaps: FloatArray, prior: NodeField | None, known: FloatArray) -> FloatArray:
    """Returns the Gauss-Newton step of residues (nodes, coordinates), from weighted derivatives and gaps."""
    present = np.ones(known.shape, dtype=bool) if prior is None else prior.level.present
    rows, step = rows[:, present.ravel()], np.zeros(known.shape)
    curvature, pull = rows.T @ rows + DAMPING * np.eye(rows.shape[1]), gaps @ rows
    if prior is not None:
        curvature += prior.field.pull(np.eye(rows.shape[1]))
        pull -= prior.field.pull(prior.level.flat(known - prior.mean))
    step[present] = np.linalg.solve(curvature, pull)
    return step
