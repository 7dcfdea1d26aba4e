"""A subject after grooming, and the words for what was found on the way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape, enclosed
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.cut_signs import CutSigns
from morphfield.grooming.instances import EACH
from morphfield.options.groups import Piece
from morphfield.wording import counted, percent

# A piece smaller than this share of the largest is a stray island; a larger one may be anatomy.
ISLAND_SHARE = 0.25
MOST_PIECES = 30
MOST_SHARED_TUNNELS = 12


def is_porous(genus: int) -> bool:
    """Returns whether there are so many tunnels that no two subjects have the same ones, and none is an error."""
    return genus > MOST_SHARED_TUNNELS


@dataclass(frozen=True)
class GroomingSettings:
    labels: tuple[int | str, ...] = ()  # values, or the names of segments; none: every non-zero value
    piece: Piece | None = None
    open: bool = False  # outlines are open curves, and surfaces keep their borders
    as_given: bool = False  # the points already correspond, so they are checked and never changed
    all_labels: bool = False  # any number of labels may be merged
    instances: bool = False  # each subject is one of many in its image
    as_landmarks: bool = False  # given points are not joined into an outline
    names: tuple[str, ...] = ()  # of a study's given points, in its order
    curve_points: tuple[int, ...] = ()  # how many points each traced curve is resampled to
    fragment: bool = False  # only a part of the object, to be completed
    ends_at_edge: bool = False  # the cohort's masks do, so that is not noted of each
    jump_limit: float | None = None  # a thick slice that jumps farther from the last is put back
    segment_name: str = ""  # what the cohort's files call the labels' values


@dataclass(frozen=True)
class Finding:
    """Something that the user should know about a subject. `repaired` says whether the shape was changed for it."""

    text: str
    repaired: bool = True
    is_error: bool = False  # in the data, so that the subject is left out unless the user includes it
    is_suspect: bool = False  # it may be an error or anatomy, so the subject is an outlier
    share: float = 0.0  # of the object, that a repair added or took away


class Transformable(Protocol):
    def transformed(self, transform: Similarity) -> Self: ...


@dataclass(frozen=True)
class Groomed:
    shape: Shape
    resolution: float  # the size of a pixel or voxel, or the distance between a mesh's vertices
    enclosed: float  # area or volume; for a mask, that of its pixels or voxels
    findings: tuple[Finding, ...] = ()
    genus: int | None = None  # for a surface on which tunnels can be counted
    mask: Volume | None = None  # in 2D, only one with holes, which it keeps; kept until the cohort has been seen
    openings: int = 0  # of a surface
    pieces: int = 1
    spacing: float | None = None  # of a volume's voxels: the edge of a cube as large
    figures: Transformable | None = None  # the medial model whose boundary it is, if that is what its file held
    labels: tuple[int, ...] = ()  # for a mask: the values that make the object
    tracing: Outline | None = None  # as it came, until it is known whether the cohort's outlines are open
    names: tuple[str, ...] = ()  # of given points, if each has its own
    landmarks: FloatArray | None = None  # that were digitised with its curve
    curves: tuple[FloatArray, ...] = ()  # as they were traced, if the last of its given points lie on them
    curve_points: tuple[int, ...] = ()  # how many lie on each
    resampled: bool = False  # whether those are at equal steps
    cut_signs: CutSigns | None = None
    neighbours: Mapping[int, FloatArray] = field(default_factory=dict)  # points in the labels that touch it
    segment_name: str = ""  # what its file calls the values that chose it
    region_share: float | None = None  # of its boundary, if it has been cut down to a region

    @classmethod
    def of(cls, shape: Shape, findings: Sequence[Finding] = (), genus: int | None = None) -> Groomed:
        """Wraps a shape that was not on a grid. A polygon is taken to be exact, however far apart its corners."""
        if not isinstance(shape, Mesh):
            return cls(shape, 0.0, enclosed(shape), tuple(findings))
        resolution = float(np.sqrt(shape.area / len(shape.points)))
        openings = len(set(shape.topology.border_loops))
        return cls(
            shape.bare(),
            resolution,
            enclosed(shape),
            tuple(findings),
            genus,
            None,
            openings,
            shape.topology.piece_count,
        )

    def scaled(self, scale: float) -> Groomed:
        return self.transformed(Similarity.scaling(self.shape.points.shape[1], scale))

    def transformed(self, move: Similarity) -> Groomed:
        mask = self.mask
        scale = move.scale
        return replace(
            self,
            shape=self.shape.transformed(move),
            resolution=self.resolution * scale,
            spacing=None if self.spacing is None else self.spacing * scale,
            enclosed=self.enclosed * scale ** len(move.rotation),
            tracing=None if self.tracing is None else self.tracing.transformed(move),
            mask=None if mask is None else Volume(mask.values, scale * move.rotation @ mask.axes, move(mask.origin)),
            figures=None if self.figures is None else self.figures.transformed(move),
            cut_signs=None if self.cut_signs is None else self.cut_signs.transformed(move),
            neighbours={label: move(points) for label, points in self.neighbours.items()},
            curves=tuple(map(move, self.curves)),
            landmarks=None if self.landmarks is None else move(self.landmarks),
        )

    def noting(self, finding: Finding) -> Groomed:
        """Returns the subject with one more finding."""
        return replace(self, findings=(*self.findings, finding))


def choose_piece(sizes: FloatArray, leftness: FloatArray, piece: Piece | None) -> tuple[int, list[Finding]]:
    """Returns the index of the piece that is the subject, and the findings.

    An object in several large pieces needs the user's word.
    """
    large = np.flatnonzero(sizes >= ISLAND_SHARE * sizes.max())
    findings = []
    if len(large) > MOST_PIECES:
        raise InputError(
            f"the object is in {len(large)} fragments; check that the file is whole, and the right one; " + EACH
        )
    if len(large) > 1 and piece is None:
        shares = ", ".join(f"{share:.0%}" for share in np.sort(sizes[large])[::-1][:5] / sizes.sum())
        raise InputError(
            f"the object is in {len(large)} large pieces ({shares}); choose one with `piece` left, right or largest; "
            + EACH
        )
    ranking = {"left": leftness, "right": -leftness}.get(piece or "", sizes)
    chosen = int(large[ranking[large].argmax()])
    if len(large) > 1:
        findings.append(Finding(f"took the {piece} of {len(large)} large pieces", repaired=False))
    elif piece in {"left", "right"}:
        findings.append(Finding(f"has only one large piece, which may not be the {piece} one", repaired=False))
    return chosen, findings + islands_removed(len(sizes) - len(large), 1 - sizes[large].sum() / sizes.sum())


def islands_removed(count: int, share: float) -> list[Finding]:
    """Returns the finding that `count` stray islands were removed, or no finding if there were none."""
    if not count:
        return []
    return [Finding(f"removed {counted(count, 'stray island')} ({percent(share)} of the object)", share=share)]
