"""The mesh that is fitted to every subject, with the operators that fitting needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.folds import eased, has_knife_edges
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.remesh import simplified
from morphfield.geometry.similarity import Similarity
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pins import PIN_WEIGHT
from morphfield.registration.warp import Warp, WarpLevel


@dataclass(frozen=True)
class Stiffness:
    """A stiffness gives the distances over which a displacement is kept smooth, as shares of the root of the area."""

    membrane: float
    bending: float


SUPPLE = Stiffness(0.002, 0.01)
USUAL_VERTICES = 1024


@dataclass(frozen=True)
class Template:
    """A template is an evenly triangulated surface, centred and of unit radius."""

    mesh: Mesh
    _factors: dict[tuple[Stiffness, float, tuple[int, ...]], Callable[[FloatArray], FloatArray]] = field(
        default_factory=dict
    )
    _warps: dict[tuple[WarpLevel, ...], list[Warp]] = field(default_factory=dict)
    _forms: dict[Stiffness, sparse.csr_array] = field(default_factory=dict)

    @classmethod
    def of(cls, surface: Mesh, vertices: int) -> Template:
        """Returns the template made by remeshing a surface to about this many vertices."""
        return cls.at_unit_size(simplified(surface, vertices))

    @classmethod
    def at_unit_size(cls, even: Mesh) -> Template:
        """Returns the template of an even mesh, whose folds are eased unless they are part of the anatomy."""
        even = even if has_knife_edges(even) else eased(even)
        return cls(even.transformed(Similarity.about(*even.centre_and_radius())))

    @staticmethod
    def shared(mesh: Mesh) -> Template:
        """Returns the template of this very mesh, with whatever was worked out for it before."""
        return _cached_template(mesh.points.tobytes(), mesh.faces.tobytes())

    def __reduce__(self) -> tuple[object, ...]:
        return _cached_template, (self.mesh.points.tobytes(), self.mesh.faces.tobytes())

    @cached_property
    def samples(self) -> OrientedPoints:
        return OrientedPoints.of(self.mesh, 3000)

    @cached_property
    def probing(self) -> sparse.csr_array:
        """Returns the matrix that takes the vertices to every vertex and then the centre of every face."""
        return sparse.vstack([sparse.eye_array(len(self.mesh.points)), self.mesh.topology.incidence.T / 3], "csr")

    @cached_property
    def probing_back(self) -> sparse.csc_array:
        return self.probing.T

    def warps(self, levels: tuple[WarpLevel, ...]) -> list[Warp]:
        """Returns these levels of the warp, made ready for this template."""
        if levels not in self._warps:
            self._warps[levels] = Warp.all_of(self.mesh, levels)
        return self._warps[levels]

    @property
    def fineness(self) -> float:
        """Returns a factor that is one up to `USUAL_VERTICES`, and then falls as the root of an edge's length."""
        return min(USUAL_VERTICES / len(self.mesh.points), 1) ** 0.25

    def at_own_spacing(self, stiffness: Stiffness) -> Stiffness:
        """Returns a stiffness that is meant for `USUAL_VERTICES`, scaled to this template's spacing.

        More vertices follow finer detail only if they may bend more.
        """
        return Stiffness(stiffness.membrane * self.fineness, stiffness.bending * self.fineness)

    def distortion(self, stiffness: Stiffness) -> sparse.csr_array:
        """Returns the quadratic form that gives the mean membrane and bending energy of a displacement."""
        if stiffness not in self._forms:
            adjacency = self.mesh.topology.adjacency
            # On equilateral triangles, the cotangent weight of every edge is 1/√3.
            laplacian = (sparse.diags_array(adjacency.sum(axis=1)) - adjacency) / np.sqrt(3)
            bending = len(self.mesh.points) * laplacian @ laplacian
            self._forms[stiffness] = sparse.csr_array(
                stiffness.membrane**2 * laplacian + stiffness.bending**4 * bending
            )
        return self._forms[stiffness]

    def smoother(
        self, stiffness: Stiffness, hold: float, pinned: tuple[int, ...] = ()
    ) -> Callable[[FloatArray], FloatArray]:
        """Returns a solver for the displacement under given forces, with every vertex held by a share of `hold`."""
        key = stiffness, hold, pinned
        if key not in self._factors:
            holds = np.full(len(self.mesh.points), hold / len(self.mesh.points))
            holds[list(pinned)] += PIN_WEIGHT
            matrix = sparse.csc_array(self.distortion(stiffness) + sparse.diags_array(holds))
            factor = splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
            # Pins differ between subjects, so only a few factors are kept.
            if len(self._factors) > 16:
                self._factors.clear()
            self._factors[key] = factor.solve
        return self._factors[key]

    @cached_property
    def _affine_basis(self) -> FloatArray:
        return np.linalg.qr(np.column_stack([self.mesh.points, np.ones(len(self.mesh.points))]))[0]

    def beyond_affine(self, points: FloatArray) -> FloatArray:
        """Returns what is left of `points` when the nearest affine image of the template is taken away."""
        return points - self._affine_basis @ (self._affine_basis.T @ points)


@lru_cache(maxsize=8)
def _cached_template(points: bytes, faces: bytes) -> Template:
    """Returns the template of the mesh with these bytes.

    It is cached, so that a worker that is sent the same template with every batch keeps its factors.
    """
    return Template(
        Mesh.of(
            np.frombuffer(bytearray(points)).reshape(-1, 3), np.frombuffer(bytearray(faces), np.int64).reshape(-1, 3)
        )
    )
