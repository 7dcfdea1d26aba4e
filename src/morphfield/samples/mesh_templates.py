"""Deforming a user's own mesh of one subject into samples, by a smooth warp of space."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from morphfield.annotations.hosts import Host
from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, evenly_chosen, rms_radius
from morphfield.geometry.distance_spline import spline_displacements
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


@dataclass(frozen=True)
class MeshTemplate:
    """A user's mesh, and the subject that it is of."""

    mesh: SolverMesh
    host: Host
    boundary: Shape
    scale: float | None  # the length of one of the mesh's units; None for samples in the mean's frame

    @classmethod
    def of(cls, study: Study, path: Path, subject: str | None, frame: Frame) -> MeshTemplate:
        """Reads a mesh of this `subject`. With no `subject`, the host is whichever one the mesh lies on."""
        dim = study.dim
        try:
            with opening():
                mesh = SolverMesh.read(path)
            boundary = mesh.boundary(dim)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

        def distance(host: Host, nodes: FloatArray) -> float:
            """Returns the median distance from the host's points to the mesh, for the object that is nearest.

            A mesh of one object of a complex lies on only some of the points.
            """
            probes = [shape.points[evenly_chosen(len(shape.points), 60)] for shape in host.shapes]
            gaps = (
                boundary.moved(nodes).distances(np.vstack(probes))
                if dim == 3
                else KDTree(nodes).query(np.vstack(probes))[0] / 2
            )
            return float(min(map(np.median, np.split(gaps, np.cumsum(list(map(len, probes)))[:-1]))))

        if subject is None:
            hosts = [Host.of(study, name) for name in (*study.ids, "mean")]
            tree = KDTree(boundary.points)
            named = [host for host in hosts if host.name.casefold() in path.name.casefold()]
            near = sorted(hosts, key=lambda host: float(tree.query(host.points[::16])[0].mean()))[:3]
            host = min(near, key=lambda host: distance(host, boundary.points))
            if named and distance(host, boundary.points) > FARTHEST * rms_radius(host.points):
                host = max(named, key=lambda host: len(host.name))
        else:
            host = Host.of(study, subject)
        host.check(str(path), boundary.points, FARTHEST, lambda nodes: distance(host, nodes))
        hand = ", which was mirrored, so its samples are reflected in x" if host.mirrored and frame == "mean" else ""
        log.info("%s is a mesh of %s%s", path, host.name, hand)
        return cls(mesh, host, boundary, study.scales.get(host.name, 1.0) if frame == "template" else None)

    @property
    def size(self) -> float | None:
        """Returns the size of a sample whose scores come with none, or None in the mean's frame."""
        return None if self.scale is None else self.scale * float(rms_radius(self.host.points))

    @cached_property
    def _corners(self) -> list[IntArray]:
        return self.mesh.corners(self.host.points.shape[1])

    def _orientations(self, nodes: FloatArray) -> list[BoolArray]:
        """Returns whether each corner of each element is right-handed, for each kind of element."""
        return [np.linalg.det(nodes[corners[..., 1:]] - nodes[corners[..., :1]]) > 0 for corners in self._corners]

    def _crossings(self, nodes: FloatArray) -> set[tuple[int, ...]]:
        """Returns the pairs of boundary cells that pass through each other."""
        pairs = crossing_cells(self.boundary.moved(nodes)) if isinstance(self.boundary, Mesh) else np.zeros((0, 2))
        return set(map(tuple, np.sort(pairs).tolist()))

    @cached_property
    def _as_given(self) -> tuple[list[BoolArray], set[tuple[int, ...]]]:
        """Returns the orientations and the crossings of the mesh as it was read."""
        return self._orientations(self.boundary.points), self._crossings(self.boundary.points)

    def deformed(self, sample: FloatArray) -> tuple[FloatArray, str]:
        """Returns the mesh's nodes, warped onto the sample, and what is wrong with them, or "".

        Faults that the mesh came with do not count.
        """
        sample = sample * np.where(np.arange(sample.shape[1]) == 0, -1 if self.host.mirrored else 1, 1)
        if self.scale:
            # Loads and constraints mean something only where the template lies. The sample keeps its size.
            laid = Similarity.between(sample, self.host.points).rotation
            sample = (sample - sample.mean(axis=0)) @ laid.T / self.scale + self.host.points.mean(axis=0)
        pose = Similarity.between(self.host.points, sample)
        chosen = evenly_chosen(len(sample), MOST_CENTRES)
        centres, start = pose(self.host.points)[chosen], pose(self.boundary.points)
        for smoothing in SMOOTHINGS:
            nodes = start + spline_displacements(centres, sample[chosen] - centres, smoothing, start)
            rows = zip(self._orientations(nodes), self._as_given[0], strict=True)
            inverted = sum(int((now != before).any(axis=1).sum()) for now, before in rows)
            if inverted:
                fault = f"its mesh has {counted(inverted, 'inverted element')}"
            elif self._crossings(nodes) - self._as_given[1]:
                fault = "its mesh passes through itself"
            else:
                return nodes, ""
        return nodes, fault
