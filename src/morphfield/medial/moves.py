"""The moves of a whole figure, which belong to the levels above its atoms.

Each is fitted to leave the atoms the smallest residues, so that those hold no more of it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from morphfield.geometry.arrays import FloatArray, lengths, unit
from morphfield.geometry.shape import enclosed, weights_at
from morphfield.geometry.similarity import Similarity, best_rotation
from morphfield.medial.atoms import Atoms
from morphfield.medial.figure import Figure
from morphfield.medial.tree import seated_on
from morphfield.medial.tube_cage import TUBE

MOVE_COORDINATES = 7
# The coordinates of a subfigure's move.
SLIDE, SWING, WIDENING, LENGTHENING = slice(0, 2), slice(2, 5), 5, 6


def _residue_slopes(moved: Callable[[FloatArray], Atoms], count: int = MOVE_COORDINATES) -> FloatArray:
    """Returns the residues (count, atoms · coordinates) that a small step in each coordinate of a move makes."""
    rest, small = moved(np.zeros(count)), 1e-5 * np.eye(count)
    return np.array([(rest.residue(moved(h)).log() - rest.residue(moved(-h)).log()).ravel() / 2e-5 for h in small])


@dataclass(frozen=True)
class Posing:
    """The similarity that takes a parent figure to any like it.

    Its scale matches their volumes. Long subjects are thin, so a scale taken from lengths would depend on the atoms'
    residues, and drawing the two apart would give volumes that vary far too much. A tube's volume follows its calibre,
    which says little of its extent, so its scale is taken from lengths.
    """

    parent: Figure

    @cached_property
    def slopes(self) -> FloatArray:
        """Returns the residues (moves, atoms · coordinates) that a small step in each coordinate of a pose makes."""
        return _residue_slopes(
            lambda move: self.parent.atoms.transformed(Similarity.exp(move)), 3 * self.parent.atoms.dim - 2
        )

    def pose_of(self, figure: Figure) -> Similarity:
        """Returns the similarity that takes the parent to `figure`."""
        parent_ends, ends = (posed.spoke_hubs + posed.spokes for posed in (self.parent, figure))
        pose = Similarity.between(parent_ends, ends, mirrored=figure.hand != self.parent.hand)
        if figure.kind != TUBE:
            volumes = enclosed(figure.coarse_boundary) / enclosed(self.parent.coarse_boundary)
            pose = replace(pose, scale=volumes ** (1 / figure.atoms.dim))
        solver = np.linalg.pinv(self.slopes[:-1])
        for _ in range(50):
            residues = self.parent.atoms.residue(figure.atoms.transformed(pose.inverse())).log()
            step = np.append(residues.ravel() @ solver, 0)
            pose = Similarity.exp(step).then(pose)
            if np.abs(step).max() < 1e-10:
                break
        return pose


@dataclass(frozen=True)
class Hinging:
    """A subfigure follows the patch of its parent around its hinge, and then slides, swings, widens and lengthens.

    The slide is along the hinge and across it, in units of the subfigure's radius. The swing is a rotation vector about
    those two directions and the parent's normal. Widening and lengthening are logarithms.
    """

    host: Figure  # the mean of its parent
    figure: Figure  # its own mean
    hinge: tuple[int, ...]

    @cached_property
    def _hubs(self) -> FloatArray:
        return self.figure.atoms.hubs[list(self.hinge)]

    @cached_property
    def _patch(self) -> FloatArray:
        """Returns weights on the parent's vertices, which fall off with distance from the hinge."""
        boundary, centre = self.host.boundary, self._hubs.mean(axis=0)
        reach = lengths(self._hubs - centre).max() + self.figure.atoms.radii.mean()
        squares = (lengths(boundary.mesh.points - centre) / reach) ** 2
        weights = boundary.areas * np.exp((squares.min() - squares) / 2)
        return weights / weights.sum()

    @cached_property
    def _seats(self) -> FloatArray:
        """Returns the weights that give the centre of the hinge's places on the parent."""
        return weights_at(self.host.boundary.mesh, self._hubs).mean(axis=0)

    @cached_property
    def _axes(self) -> FloatArray:
        """Returns three rows: the direction along the hinge, that across it, and the parent's normal."""
        normal = unit(self._seats @ self.host.boundary.normals)
        along = self._hubs[-1] - self._hubs[0]
        if len(self.hinge) == 1:
            # A branch is hinged at one point, so the way that its parent runs there stands in for the hinge's.
            along = self.host.atoms.frames[lengths(self.host.atoms.hubs - self._hubs).argmin(), :, 2]
            if np.linalg.norm(np.cross(normal, along)) < 0.1:
                along = self.figure.atoms.frames[0, :, 0]
        across = unit(np.cross(normal, along))
        return np.array([np.cross(across, normal), across, normal])

    def following(self, host: Figure) -> Similarity:
        """Returns the rigid motion that takes the patch on the mean parent to that on `host`."""
        before, after = self.host.boundary.mesh.points, host.boundary.mesh.points
        rotation = best_rotation(self._patch[:, None] * (before - self._patch @ before), after)
        return Similarity(rotation, 1.0, self._seats @ after - rotation @ (self._seats @ before))

    def _moved_atoms(self, move: FloatArray) -> Atoms:
        """Returns the mean subfigure's atoms after a move (7,)."""
        atoms, centre = self.figure.atoms, self._hubs.mean(axis=0)
        along = unit(atoms.hubs.mean(axis=0) - centre)
        width, length = np.exp(move[[WIDENING, LENGTHENING]])
        turn = Rotation.from_rotvec(move[SWING] @ self._axes).as_matrix()
        hubs = (atoms.hubs - centre) @ (width * np.eye(3) + (length - width) * np.outer(along, along)) @ turn.T
        slide = atoms.radii.mean() * move[SLIDE] @ self._axes[:2]
        return replace(atoms, hubs=centre + slide + hubs, frames=turn @ atoms.frames, radii=width * atoms.radii)

    @cached_property
    def slopes(self) -> FloatArray:
        """Returns the residues (7, atoms · coordinates) that a small step in each coordinate of a move makes."""
        return _residue_slopes(self._moved_atoms)

    def move_of(self, host: Figure, figure: Figure) -> FloatArray:
        """Returns the move (7,) that leaves `figure` the smallest residues, once it has followed `host`."""
        from scipy.optimize import least_squares

        atoms = figure.atoms.transformed(self.following(host).inverse())
        return least_squares(
            lambda move: self._moved_atoms(move).residue(atoms).log().ravel(), np.zeros(MOVE_COORDINATES), method="lm"
        ).x

    def placed(self, host: Figure, move: FloatArray) -> Figure:
        """Returns the mean subfigure after this move, following `host` and seated on it."""
        figure = replace(self.figure, atoms=self._moved_atoms(move).transformed(self.following(host)))
        return seated_on(host, figure, self.hinge)
