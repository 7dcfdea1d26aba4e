"""An object as a tree of figures: a main figure, with protrusions and indentations hinged on their parents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray
from morphfield.geometry.folds import folded_vertices
from morphfield.geometry.shape import edges_of, weights_at
from morphfield.geometry.similarity import Similarity
from morphfield.medial.atoms import Atoms
from morphfield.medial.boundary import Boundary
from morphfield.medial.cage import SLAB
from morphfield.medial.figure import Figure
from morphfield.medial.skin import Skin
from morphfield.medial.tubes import untwisted

MOST_FIGURES = 6


@dataclass(frozen=True)
class Joint:
    """How a subfigure is attached."""

    parent: int  # an earlier figure
    hinge: tuple[int, ...]  # its atoms whose hubs lie on the parent's boundary
    indentation: bool


@dataclass(frozen=True)
class FigureTree:
    """A main figure and its subfigures, whose blend is then the boundary.

    Atoms are numbered through the figures in turn.
    """

    figures: tuple[Figure, ...]  # the main figure first
    joints: tuple[Joint, ...] = ()  # for each of the rest
    skin: Skin | None = None  # shared by a cohort, so that its blends have the same vertices

    def __reduce__(self) -> tuple[object, ...]:
        return FigureTree, (self.figures, self.joints, self.skin)

    @classmethod
    def mean_of(cls, trees: Sequence[FigureTree]) -> FigureTree:
        """Returns the intrinsic mean of like trees in one pose."""
        return trees[0].with_atoms(Atoms.stack([tree.atoms for tree in trees]).mean()).seated()

    @property
    def main(self) -> Figure:
        return self.figures[0]

    @property
    def hollow(self) -> tuple[bool, ...]:
        """Returns whether each figure is taken away from those before it."""
        return (False, *(joint.indentation for joint in self.joints))

    @cached_property
    def atoms(self) -> Atoms:
        return Atoms.joined([figure.atoms for figure in self.figures])

    @property
    def spans(self) -> list[slice]:
        """Returns the slice of `atoms` that belongs to each figure."""
        ends = np.cumsum([0, *(figure.rows * figure.columns for figure in self.figures)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @property
    def atom_names(self) -> list[str]:
        """Returns each atom's name: ROW_COLUMN, after fFIGURE_ on a subfigure."""
        return [
            f"f{number}_{row}_{column}" if number else f"{row}_{column}"
            for number, figure in enumerate(self.figures)
            for row in range(figure.rows)
            for column in range(figure.columns)
        ]

    @property
    def neighbours(self) -> IntArray:
        """Returns the pairs (pairs, 2) of atoms that are next to each other in a figure."""
        return np.concatenate(
            [figure.cage.neighbours + span.start for figure, span in zip(self.figures, self.spans, strict=True)]
        )

    @property
    def on_border(self) -> BoolArray:
        """Returns whether each atom is on its figure's border."""
        return np.concatenate(
            [np.isin(np.arange(figure.rows * figure.columns), figure.cage.border) for figure in self.figures]
        )

    def with_atoms(self, atoms: Atoms) -> FigureTree:
        figures = (replace(figure, atoms=atoms[span]) for figure, span in zip(self.figures, self.spans, strict=True))
        return replace(self, figures=tuple(figures))

    def transformed(self, transform: Similarity) -> FigureTree:
        return replace(self, figures=tuple(figure.transformed(transform) for figure in self.figures))

    def seated(self) -> FigureTree:
        """Returns the tree with every hinge hub moved to the nearest place on its parent, and no tube twisted."""
        figures = [untwisted(self.main)]
        for figure, joint in zip(self.figures[1:], self.joints, strict=True):
            figures.append(untwisted(seated_on(figures[joint.parent], figure, joint.hinge)))
        return replace(self, figures=tuple(figures))

    @property
    def links(self) -> list[FloatArray]:
        """Returns, for each subfigure, the places (u, v, t) of its hinge atoms on its parent."""
        boundaries = [self.figures[joint.parent].boundary for joint in self.joints]
        return [
            weights_at(boundary.mesh, figure.atoms.hubs[list(joint.hinge)]) @ boundary.coordinates
            for boundary, figure, joint in zip(boundaries, self.figures[1:], self.joints, strict=True)
        ]

    @property
    def has_only_slabs(self) -> bool:
        return all(figure.kind == SLAB for figure in self.figures)

    @property
    def is_legal(self) -> bool:
        return all(figure.is_legal for figure in self.figures)

    @property
    def is_folded(self) -> bool:
        return bool(folded_vertices(self.boundary.mesh).any())

    @property
    def is_sound(self) -> bool:
        """Returns whether every figure is legal and the boundary has no fold."""
        return self.is_legal and not self.is_folded

    def towards(self, other: FigureTree, share: float) -> FigureTree:
        """Returns the tree that is this share of the way to `other`, along the atoms' geodesics."""
        return self.with_atoms(self.atoms.moved_by(Atoms.exp(share * self.atoms.residue(other.atoms).log()))).seated()

    def with_own_skin(self) -> FigureTree:
        """Returns the tree with a skin made on its figures, or with none if it has only one."""
        return replace(self, skin=Skin.of(self.figures, self.hollow) if self.joints else None)

    @cached_property
    def boundary(self) -> Boundary:
        if not self.joints:
            return self.main.boundary
        return (self.skin or Skin.of(self.figures, self.hollow)).over(self.figures, self.hollow)

    @property
    def vertex_neighbours(self) -> IntArray:
        """Returns the sides (pairs, 2) of a figure's quads, or of a blend's triangles."""
        if self.joints:
            return edges_of(self.boundary.mesh)
        return self.main.cage.written.quad_edges

    @property
    def sections(self) -> IntArray:
        """Returns, for each vertex of the boundary, the atom whose (u, v) is nearest to its own."""
        owners = self.skin.owners if self.skin else 0
        starts, columns = np.array(
            [(span.start, figure.columns) for figure, span in zip(self.figures, self.spans, strict=True)]
        ).T
        # Halves go towards the middle of the grid, whose sections have no crest.
        middles = (np.array([(figure.rows, figure.columns) for figure in self.figures])[owners] - 1) / 2
        places = self.boundary.coordinates[:, :2]
        row, column = np.rint(places + 1e-6 * np.sign(middles - places)).astype(int).T
        # A tube has one row, and its u is no row number.
        row *= middles[..., 0] > 0
        return starts[owners] + row * columns[owners] + column % columns[owners]


def seated_on(parent: Figure, figure: Figure, hinge: tuple[int, ...]) -> Figure:
    """Returns the figure with its hinge's hubs moved to the nearest places on the parent's boundary."""
    hubs = figure.atoms.hubs.copy()
    hubs[list(hinge)] = parent.boundary.mesh.closest(hubs[list(hinge)])[0]
    return replace(figure, atoms=replace(figure.atoms, hubs=hubs))
