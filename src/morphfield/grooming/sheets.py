"""Which side of an open piece of surface is its outside.

A crown or a tube shows that by the volume that it would enclose. A nearly flat sheet does not, so its cohort says.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, lengths, sum_by, unit
from morphfield.geometry.mesh import Mesh
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.meshes import PLAINLY_HOLLOW, turned_over, with_lids
from morphfield.grooming.pieces import Pieces

# Hollowness is volume over area to the power 1.5, which is 0.07 for half a ball. A piece is flat for its cohort under
# this share of the usual one, and a whole cohort is flat under that hollowness.
FLAT_SHARE, FLAT = 0.3, 0.004
# Pieces face along one axis if this share of them is within this cosine of it.
MOST, ALONG = 0.8, 0.7


@dataclass(frozen=True)
class _Sheets:
    """The pieces of one mesh."""

    hollowness: FloatArray  # (pieces,): negative if it is hollow towards the side that it faces
    normals: FloatArray  # (pieces, 3): the mean one, which is short unless the piece is flat

    @classmethod
    def of(cls, mesh: Mesh) -> _Sheets:
        pieces, lidded = Pieces.of(mesh), Pieces.of(with_lids(mesh))
        normals = sum_by(pieces.of_face, mesh.face_vectors, len(pieces.areas)) / pieces.areas[:, None]
        return cls(lidded.volumes / lidded.areas**1.5, normals)


@dataclass(frozen=True)
class UsualSide:
    """Which way a cohort's open pieces of surface face."""

    hollowness: float  # of the median piece
    direction: FloatArray | None  # in which the pieces face, if they lie alike

    @classmethod
    def of(cls, meshes: Sequence[Mesh]) -> UsualSide:
        sheets = [_Sheets.of(mesh.bare()) for mesh in meshes]
        hollowness = np.concatenate([sheet.hollowness for sheet in sheets])
        normals = np.concatenate([sheet.normals for sheet in sheets])
        usual = float(np.median(np.abs(hollowness)))
        axis = np.linalg.eigh(normals.T @ normals)[1][:, -1]
        if (np.abs(normals @ axis) > ALONG * ALONG).mean() < MOST:
            return cls(usual, None)
        votes = np.sign(normals @ axis) * (hollowness if usual > FLAT else 1)
        return cls(usual, axis if votes.sum() >= 0 else -axis)

    def applied(self, subject: Groomed) -> Groomed:
        """Returns the subject with each open piece facing as the cohort's do."""
        mesh = subject.shape
        if not isinstance(mesh, Mesh) or not subject.openings:
            return subject
        sheets = _Sheets.of(mesh)
        is_clear: BoolArray = np.abs(sheets.hollowness) > (
            FLAT_SHARE * self.hollowness if self.hollowness > FLAT else PLAINLY_HOLLOW
        )
        is_wrong = is_clear & (sheets.hollowness < 0) & (sheets.hollowness > -PLAINLY_HOLLOW)
        if (direction := self.direction) is not None:
            # Its own clear pieces show how it lies, which may be otherwise than the cohort does.
            clear_normal = np.where(is_wrong[:, None], -sheets.normals, sheets.normals)[is_clear].sum(axis=0)
            direction = unit(clear_normal) if lengths(clear_normal) > ALONG * ALONG else direction
            is_wrong |= ~is_clear & (unit(sheets.normals) @ direction < -ALONG)
        return replace(subject, shape=turned_over(mesh, is_wrong).bare())


CLOSED = UsualSide(2 * FLAT, None)
"""For an open subject among closed ones, which goes by its own volume."""
