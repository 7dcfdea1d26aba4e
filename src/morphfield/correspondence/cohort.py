"""Correspondence for a groomed cohort, of either kind, in the subjects' own spaces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

import numpy as np

from morphfield.correspondence.given import match_given
from morphfield.correspondence.guides import Guides
from morphfield.correspondence.outlines.driver import match_outlines
from morphfield.correspondence.pose_choice import commonest_pose
from morphfield.correspondence.result import Matched
from morphfield.correspondence.settings import Settings
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.tunnels import commonest_genus
from morphfield.imaging.features import ImageScales, SubjectImage
from morphfield.work import Map, serial_map

# The cut is this many pixels, voxels or vertex spacings: about what is left of their rounding after smoothing.
CUT_IN_PIXELS = 0.13
# As a share of the radius. The lower limit for outlines is the paper's cut.
CUT_LIMITS = {2: (0.003, 0.01), 3: (0.001, 0.015)}


@dataclass(frozen=True)
class Correspondence:
    matched: Matched
    to_posed: list[Similarity]  # from each subject's own space to the frame of `matched`

    def in_own_space(self, posed: FloatArray) -> FloatArray:
        return np.array([transform.inverse()(points) for transform, points in zip(self.to_posed, posed, strict=True)])

    def upright(self, posed: FloatArray) -> FloatArray:
        """The points at life size and all of one hand, lying as most of the unmirrored subjects do."""
        plain = [pose for pose in self.matched.choice.poses if not pose.mirrored]
        sized = posed / np.array([transform.scale for transform in self.to_posed])[:, None, None]
        return sized @ commonest_pose(plain)[0] if plain else sized


@dataclass(frozen=True)
class Evidence:
    """What the user gave beside the shapes, in each subject's own space."""

    names: Sequence[str]
    landmarks: FloatArray  # (subjects, landmarks, dim); NaN where one was not placed
    images: Sequence[SubjectImage | None] = ()
    scales: tuple[float, ...] = ()  # in the images' units; none for the default
    laid: Sequence[
        FloatArray
    ] = ()  # rotations, perhaps with a mirror, that bring the subjects' complexes into one pose


def at_unit_size(subjects: Sequence[Groomed], evidence: Evidence) -> tuple[list[Shape], Guides, float]:
    """The shapes centred and of unit radius, the evidence in that frame, and the cut that suits their resolution."""
    to_unit, shapes = [], []
    for number, subject in enumerate(subjects):
        shape = subject.shape.bare()
        to_unit.append(Similarity.about(*shape.centre_and_radius()))
        if evidence.laid:
            to_unit[-1] = to_unit[-1].then(Similarity.turning(evidence.laid[number]))
        shapes.append(shape.transformed(to_unit[-1]).bare())
    dim, per_radius = evidence.landmarks.shape[2], np.array([transform.scale for transform in to_unit])
    cut = np.clip(
        CUT_IN_PIXELS * np.median([subject.resolution for subject in subjects] * per_radius), *CUT_LIMITS[dim]
    )

    scales = None
    if pixels := [image.pixel * per_radius[i] for i, image in enumerate(evidence.images) if image is not None]:
        scales = (
            ImageScales(evidence.scales, False)
            if evidence.scales
            else ImageScales.default(dim, float(np.median(pixels)))
        )
    landmarks = np.array([transform(own) for transform, own in zip(to_unit, evidence.landmarks, strict=True)])
    guides = Guides(evidence.names, [transform.inverse() for transform in to_unit], landmarks, evidence.images, scales)
    return shapes, guides, float(cut)


def correspond(
    subjects: Sequence[Groomed], evidence: Evidence, settings: Settings, map_: Map = serial_map
) -> Correspondence:
    shapes, guides, cut = at_unit_size(subjects, evidence)
    if settings.method == "given":
        matched = match_given(shapes, cut, settings)
    elif settings.dim == 2:
        matched = match_outlines([shape for shape in shapes if isinstance(shape, Outline)], guides, cut, settings, map_)
    else:
        from morphfield.correspondence.surfaces.driver import match_surfaces

        meshes = [shape for shape in shapes if isinstance(shape, Mesh)]
        matched = match_surfaces(meshes, _template_candidates(subjects), guides, cut, settings, map_)
    turns = [Similarity.turning(pose.rotation) for pose in matched.choice.poses]
    return Correspondence(matched, [own.inverse().then(turn) for own, turn in zip(guides.to_own, turns, strict=True)])


def _template_candidates(subjects: Sequence[Groomed]) -> list[int]:
    genus = commonest_genus(subjects)
    openings = mode(subject.openings for subject in subjects)
    candidates = [k for k, subject in enumerate(subjects) if (subject.genus, subject.openings) == (genus, openings)]
    if not candidates:
        raise InputError(
            "every mesh has edges or vertices where more than two sheets meet, so none can be the template; "
            "repair at least one (in MeshLab: Repair non Manifold Edges), or give the segmentations instead"
        )
    return candidates
