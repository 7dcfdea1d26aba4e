"""Which of a mesh's separate pieces are anatomy. A piece that most of the cohort has is, whether outside or within."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, evenly_chosen, sum_by
from morphfield.geometry.mesh import Mesh
from morphfield.grooming.groomed import Finding, Groomed, choose_piece, is_porous, islands_removed
from morphfield.options.groups import Piece
from morphfield.wording import counted

# A piece with less than this share of the largest one's area is never kept. Porous bone has real ones far smaller.
SPECK, POROUS_SPECK = 0.005, 0.0001
MOST_FRAGMENTS = 300


@dataclass(frozen=True)
class Pieces:
    """A mesh's connected pieces, with the number of the piece that each vertex and face is in."""

    mesh: Mesh
    of_vertex: IntArray
    of_face: IntArray

    @classmethod
    def of(cls, mesh: Mesh) -> Pieces:
        numbers = mesh.topology.vertex_pieces
        return cls(mesh, numbers, numbers[mesh.faces[:, 0]])

    @cached_property
    def areas(self) -> FloatArray:
        return np.bincount(self.of_face, self.mesh.face_areas).astype(float)

    @cached_property
    def centres(self) -> FloatArray:
        return sum_by(self.of_vertex, self.mesh.points, len(self.areas)) / np.bincount(self.of_vertex)[:, None]

    @cached_property
    def volumes(self) -> FloatArray:
        offsets = self.mesh.face_centres - self.centres[self.of_face]
        return np.bincount(self.of_face, dots(offsets, self.mesh.face_vectors)) / 3

    @cached_property
    def inner(self) -> BoolArray:
        """Whether each piece lies wholly within the largest, judged by a sample of its faces."""
        import igl

        if len(self.areas) == 1:
            return np.zeros(1, dtype=bool)
        largest = self.of_face == self.areas.argmax()
        sampled = np.union1d(np.unique(self.of_face, return_index=True)[1], evenly_chosen(len(largest), 2000))
        sampled = sampled[~largest[sampled]]
        windings = igl.fast_winding_number(self.mesh.points, self.mesh.faces[largest], self.mesh.face_centres[sampled])
        outside = np.bincount(self.of_face[sampled], np.abs(windings) < 0.5, len(self.areas))
        return (outside == 0) & (np.arange(len(self.areas)) != self.areas.argmax())

    def only(self, kept: BoolArray) -> tuple[Mesh, list[Finding]]:
        """Returns the mesh of the `kept` pieces, and findings for the islands and cavities that went."""
        if kept.all():
            return self.mesh, []
        sizes = self.areas**1.5
        islands = ~kept & ~self.inner
        findings = islands_removed(int(islands.sum()), sizes[islands].sum() / sizes.sum())
        return self.mesh.with_faces(self.mesh.faces[kept[self.of_face]]), findings + self._cavity_findings(kept)

    def chosen(self, piece: Piece | None) -> tuple[Mesh, list[Finding]]:
        """Returns the mesh of the one outer piece that `piece` chooses, and the findings."""
        outer = np.flatnonzero(~self.inner)
        chosen, findings = choose_piece(self.areas[outer] ** 1.5, self.centres[outer, 0], piece)
        kept = np.arange(len(self.areas)) == outer[chosen]
        return self.mesh.with_faces(self.mesh.faces[kept[self.of_face]]), findings + self._cavity_findings(kept)

    def _cavity_findings(self, kept: BoolArray) -> list[Finding]:
        count = int((self.inner & ~kept).sum())
        return [Finding(f"filled {counted(count, 'cavity', 'cavities')}")] if count else []


def without_specks(mesh: Mesh, piece: Piece | None) -> tuple[Mesh, list[Finding]]:
    """Returns the mesh without its tiny pieces, and the findings. With `piece`, only that one stays."""
    pieces = Pieces.of(mesh)
    shares = pieces.areas / pieces.areas.max()
    if (count := (shares >= SPECK).sum()) > MOST_FRAGMENTS:
        raise InputError(f"the object is in {count} fragments; check that the file is whole, and the right one")
    kept = shares >= (POROUS_SPECK if len(shares) > 1 and is_porous(mesh.topology.genus) else SPECK)
    return pieces.chosen(piece) if piece else pieces.only(kept)


def with_pieces(count: int, subject: Groomed) -> Groomed:
    """Drops the smallest pieces of a mesh that has more than the cohort's `count`."""
    if subject.pieces <= count or not isinstance(subject.shape, Mesh):
        return subject
    pieces = Pieces.of(subject.shape)
    ranks = np.argsort(np.argsort(-pieces.areas, kind="stable"))
    mesh, findings = pieces.chosen(None) if count == 1 else pieces.only(ranks < count)
    return replace(Groomed.of(mesh, (*subject.findings, *findings), mesh.topology.genus), figures=subject.figures)
