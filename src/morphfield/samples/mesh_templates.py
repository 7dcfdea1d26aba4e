"""Deforming a user's own mesh of one subject into samples, by a smooth warp of space."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from morphfield.annotations.hosts import Host
from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, evenly_chosen, rms_radius
from morphfield.geometry.intersections import crossing_cells
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.io.formats import opening
from morphfield.io.shapes.solver_meshes import SolverMesh
from morphfield.options.groups import Frame
from morphfield.study.study import Study
from morphfield.wording import counted, log

MOST_CENTRES = 2500
# The median distance from the subject's points to the mesh, as a share of the radius.
FARTHEST = 0.02
# Tried in turn until no element is inverted, as shares of the distance between points.
SMOOTHINGS = (0.1, 1.0, 4.0, 16.0)
NODES_AT_ONCE = 2000


@dataclass(frozen=True)
class MeshTemplate:
    mesh: SolverMesh
    host: Host
    boundary: Shape
    scale: float | None  # the length of one of the mesh's units; None for samples in the mean's frame

    @classmethod
    def of(cls, study: Study, path: Path, subject: str | None, frame: Frame) -> MeshTemplate:
        """With no `subject`, it is whichever the mesh lies on."""
        dim = study.dim
        try:
            with opening():
                mesh = SolverMesh.read(path)
            boundary = mesh.boundary(dim)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

        def distance(host: Host, nodes: FloatArray) -> float:
            """A mesh of one object of a complex lies on only some of the points."""
            each = [shape.points[evenly_chosen(len(shape.points), 60)] for shape in host.shapes]
            gaps = (
                boundary.moved(nodes).distances(np.vstack(each))
                if dim == 3
                else KDTree(nodes).query(np.vstack(each))[0] / 2
            )
            return float(min(map(np.median, np.split(gaps, np.cumsum(list(map(len, each)))[:-1]))))

        if subject is None:
            hosts, tree = [Host.of(study, name) for name in (*study.ids, "mean")], KDTree(boundary.points)
            named = [host for host in hosts if host.name.casefold() in path.name.casefold()]
            near = sorted(hosts, key=lambda host: float(tree.query(host.points[::16])[0].mean()))[:3]
            host = min(near, key=lambda host: distance(host, boundary.points))
            if named and distance(host, boundary.points) > FARTHEST * rms_radius(host.points):
                host = max(named, key=lambda host: len(host.name))
        else:
            host = Host.of(study, subject)
        host.check(str(path), boundary.points, FARTHEST, lambda nodes: distance(host, nodes))
        hand = ", which was mirrored, so its samples are reflected in x" * (host.mirrored and frame == "mean")
        log.info("%s is a mesh of %s%s", path, host.name, hand)
        return cls(mesh, host, boundary, study.scales.get(host.name, 1.0) if frame == "template" else None)

    @property
    def size(self) -> float | None:
        """That of a sample whose scores come with none."""
        return self.scale and self.scale * float(rms_radius(self.host.points))

    @cached_property
    def _corners(self) -> list[IntArray]:
        return self.mesh.corners(self.host.points.shape[1])

    def _orientations(self, nodes: FloatArray) -> list[BoolArray]:
        return [np.linalg.det(nodes[each[..., 1:]] - nodes[each[..., :1]]) > 0 for each in self._corners]

    def _crossings(self, nodes: FloatArray) -> set[tuple[int, ...]]:
        found = crossing_cells(self.boundary.moved(nodes)) if isinstance(self.boundary, Mesh) else np.zeros((0, 2))
        return set(map(tuple, np.sort(found).tolist()))

    @cached_property
    def _as_given(self) -> tuple[list[BoolArray], set[tuple[int, ...]]]:
        return self._orientations(self.boundary.points), self._crossings(self.boundary.points)

    def deformed(self, sample: FloatArray) -> tuple[FloatArray, str]:
        """Its nodes, and what is wrong with them if anything. Faults that the mesh came with do not count."""
        sample = sample * np.where(np.arange(sample.shape[1]) == 0, -1 if self.host.mirrored else 1, 1)
        if self.scale:
            # Loads and constraints mean something only where the template lies. The sample keeps its size.
            laid = Similarity.between(sample, self.host.points).rotation
            sample = (sample - sample.mean(axis=0)) @ laid.T / self.scale + self.host.points.mean(axis=0)
        pose, some = Similarity.between(self.host.points, sample), evenly_chosen(len(sample), MOST_CENTRES)
        centres, start = pose(self.host.points)[some], pose(self.boundary.points)
        for smoothing in SMOOTHINGS:
            nodes = start + _warp(centres, sample[some] - centres, smoothing, start)
            rows = zip(self._orientations(nodes), self._as_given[0], strict=True)
            inverted = sum(int((now != before).any(axis=1).sum()) for now, before in rows)
            if inverted:
                fault = f"its mesh has {counted(inverted, 'inverted element')}"
            elif not (fault := "its mesh passes through itself" * bool(self._crossings(nodes) - self._as_given[1])):
                break
        return nodes, fault


def _warp(centres: FloatArray, moves: FloatArray, smoothing: float, nodes: FloatArray) -> FloatArray:
    """The spline whose kernel is the distance: the least bent in 3D, and one that never overshoots."""
    distances, basis = cdist(centres, centres), np.column_stack([np.ones(len(centres)), centres])
    spacing = np.median(np.partition(distances, 1, axis=1)[:, 1])
    system = np.block(
        [[smoothing * spacing * np.eye(len(centres)) - distances, basis], [basis.T, -1e-9 * np.eye(basis.shape[1])]]
    )
    solved = lu_solve(lu_factor(system, check_finite=False), np.pad(moves, [(0, basis.shape[1]), (0, 0)]))
    weights, (shift, *linear) = solved[: len(centres)], solved[len(centres) :]
    parts = np.array_split(nodes, len(nodes) // NODES_AT_ONCE + 1)
    return shift + nodes @ np.array(linear) - np.vstack([cdist(part, centres) @ weights for part in parts])
