"""A subject as what each scale level adds to the one above: Table 1 and section 3.2 of Lu, Pizer and Joshi."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Solid
from morphfield.geometry.similarity import Similarity
from morphfield.medial.atoms import Atoms
from morphfield.medial.figure import Figure
from morphfield.medial.moves import MOVE_COORDINATES, Hinging, Posing
from morphfield.medial.tree import FigureTree
from morphfield.models.arrangement import Arrangement

LEVELS = ("complex", "object", "figure", "atom", "boundary")
Key: TypeAlias = tuple[str, str]
"""A level, and the object that it is of. The two coarsest are of the whole complex, and have no name."""
SIZE: Key = ("complex", "")
OBJECTS: Key = ("object", "")


@dataclass(frozen=True)
class MedialShape:
    """One object on one subject."""

    tree: FigureTree
    displacements: FloatArray  # (vertices,), in units of the local radius

    def transformed(self, transform: Similarity) -> MedialShape:
        return MedialShape(self.tree.transformed(transform), self.displacements)

    def bare(self) -> MedialShape:
        """Returns the same shape with nothing cached."""
        return MedialShape(self.tree.with_atoms(self.tree.atoms), self.displacements)

    @property
    def implied(self) -> Solid:
        """Returns the boundary that the figures imply, without the displacements."""
        return self.tree.boundary.mesh

    @property
    def detailed(self) -> Solid:
        """Returns the boundary with its displacements."""
        return self.tree.boundary.displaced(self.displacements)


def find_key(keys: Mapping[Key, object], wanted: str | Key) -> Key:
    """Returns the one key that `wanted` names. A level alone will do where only one object has it."""
    matches = [key for key in keys if wanted in (key, key[0])]
    if len(matches) != 1:
        known = ", ".join(repr(key if key[1] else key[0]) for key in keys)
        raise InputError(f"{wanted!r} does not name one level of one object; use one of {known}")
    return matches[0]


@dataclass(frozen=True)
class Residues:
    """One subject's residues, as an array (nodes, coordinates) for each level of each object.

    A level with no nodes, such as that of the objects when there is one, is absent.
    """

    placing: Similarity  # the complex's pose, less its size
    values: dict[Key, FloatArray]

    def __getitem__(self, level: str | Key) -> FloatArray:
        return self.values[find_key(self.values, level)]

    @property
    def pose(self) -> Similarity:
        """Returns the complex's pose, with its size."""
        return replace(self.placing, scale=float(np.exp(self.values[SIZE].item())))

    @property
    def levels(self) -> list[str]:
        return [level for level in LEVELS if any(key[0] == level for key in self.values)]

    def flat(self, level: str) -> FloatArray:
        """Returns one level of all the objects, as a vector."""
        return np.concatenate([values.ravel() for key, values in self.values.items() if key[0] == level])

    def unposed(self) -> Residues:
        """Returns the residues of the subject in the mean pose, at its own size."""
        return replace(self, placing=Similarity.identity(len(self.placing.rotation)))

    def keeping(self, *levels: str) -> Residues:
        """Returns the residues with all but these levels at the cohort's mean.

        Without "complex", the subject is in the model's frame.
        """
        if unknown := set(levels) - set(LEVELS):
            raise InputError(f"there is no level '{min(unknown)}'; the levels are {', '.join(LEVELS)}")
        return Residues(
            self.placing if "complex" in levels else Similarity.identity(len(self.placing.rotation)),
            {key: values * (key[0] in levels) for key, values in self.values.items()},
        )


@dataclass(frozen=True)
class Parent:
    """What one object's residues are taken from. The cohort's mean displacement belongs here."""

    tree: FigureTree  # in the frame of the mean complex
    displacements: FloatArray  # (vertices,)

    @cached_property
    def posing(self) -> Posing:
        return Posing(self.tree.main)

    @cached_property
    def hingings(self) -> list[Hinging]:
        """Returns how each subfigure is hinged on its parent."""
        figures, joints = self.tree.figures, self.tree.joints
        return [
            Hinging(figures[joint.parent], figure, joint.hinge)
            for figure, joint in zip(figures[1:], joints, strict=True)
        ]

    def split(self, tree: FigureTree) -> tuple[FloatArray, FloatArray]:
        """Returns the moves of the subfigures and the residues of the atoms, for a tree in this frame."""
        moves, parents = [], [self.tree.main]
        for hinging, joint, figure in zip(self.hingings, tree.joints, tree.figures[1:], strict=True):
            moves.append(hinging.move_of(tree.figures[joint.parent], figure))
            parents.append(hinging.placed(tree.figures[joint.parent], moves[-1]))
        residues = Atoms.joined([parent.atoms for parent in parents]).residue(tree.atoms)
        return np.reshape(moves, (-1, MOVE_COORDINATES)), residues.log()

    def joined(self, moves: FloatArray, residues: FloatArray) -> FigureTree:
        """Returns the tree with these moves of its subfigures and residues of its atoms. It undoes `split`."""
        figures: list[Figure] = []
        for number, span in enumerate(self.tree.spans):
            parent = self.tree.main
            if number:
                host = figures[self.tree.joints[number - 1].parent]
                parent = self.hingings[number - 1].placed(host, moves[number - 1])
            figures.append(replace(parent, atoms=parent.atoms.moved_by(Atoms.exp(residues[span]))))
        return replace(self.tree, figures=tuple(figures))

    @property
    def taken_out(self) -> FloatArray:
        """Returns the directions (7 · figures, atoms, 9) among the atoms' residues that the levels above have taken."""
        from scipy.linalg import block_diag

        directions = block_diag(self.posing.slopes, *(hinging.slopes for hinging in self.hingings))
        return directions.reshape(len(directions), len(self.tree.atoms.radii), -1)


@dataclass(frozen=True)
class Hierarchy:
    """The maps between subjects and their residues. Each undoes the other exactly."""

    parents: dict[str, Parent]

    @cached_property
    def arrangement(self) -> Arrangement:
        return Arrangement.of(
            [parent.tree.main.spoke_hubs + parent.tree.main.spokes for parent in self.parents.values()]
        )

    @cached_property
    def mean(self) -> list[Solid]:
        """Returns each object with no residue at any level."""
        return [MedialShape(parent.tree, parent.displacements).detailed for parent in self.parents.values()]

    def split(self, shapes: Mapping[str, MedialShape]) -> Residues:
        """Returns one subject's residues at every level."""
        poses = [parent.posing.pose_of(shapes[name].tree.main) for name, parent in self.parents.items()]
        pose, relative = self.arrangement.split(poses)
        values = {SIZE: np.log([[pose.scale]])}
        if len(poses) > 1:
            values[OBJECTS] = relative
        for (name, parent), object_pose in zip(self.parents.items(), poses, strict=True):
            moves, atoms = parent.split(shapes[name].tree.transformed(object_pose.inverse()))
            if len(moves):
                values["figure", name] = moves
            values["atom", name] = atoms
            values["boundary", name] = (shapes[name].displacements - parent.displacements)[:, None]
        return Residues(replace(pose, scale=1.0), values)

    def tree(self, residues: Residues, name: str) -> FigureTree:
        """Returns one object's tree in the model's frame, with no move as a whole."""
        return self.parents[name].joined(residues.values.get(("figure", name), np.zeros(0)), residues["atom", name])

    def poses(self, residues: Residues) -> dict[str, Similarity]:
        """Returns the similarity that takes each object from the model's frame to the subject's."""
        relative = residues.values.get(OBJECTS, np.zeros((1, len(self.arrangement.slopes))))
        return dict(zip(self.parents, self.arrangement.joined(residues.pose, relative), strict=True))

    def rebuild(self, residues: Residues) -> dict[str, MedialShape]:
        """Returns the shapes that have these residues. It undoes `split`."""
        return {
            name: MedialShape(
                self.tree(residues, name).transformed(pose),
                self.parents[name].displacements + residues["boundary", name][:, 0],
            )
            for name, pose in self.poses(residues).items()
        }
