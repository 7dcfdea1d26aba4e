"""Correspondence for a cohort of outlines."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from morphfield.correspondence.guides import Guides
from morphfield.correspondence.objective import Objective, curvature_weights
from morphfield.correspondence.outlines.anchors import Anchors, CohortAnchors
from morphfield.correspondence.outlines.image_start import image_warps
from morphfield.correspondence.outlines.places import point_places
from morphfield.correspondence.outlines.poses import OutlineMatcher, OutlinePose, most_typical
from morphfield.correspondence.outlines.problem import Fractions, Problem
from morphfield.correspondence.outlines.start import anchored_warps, elastic_warps
from morphfield.correspondence.outlines.track import IMAGE_STEPS, Track
from morphfield.correspondence.pose_choice import PoseChoice
from morphfield.correspondence.pose_search import find_poses
from morphfield.correspondence.result import ImageEffect, Matched
from morphfield.correspondence.settings import Settings
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline
from morphfield.imaging.features import ImageFeatures
from morphfield.registration.elastic import warp_at
from morphfield.work import Map

NODE_WEIGHT = 2000.0
CURVATURE_WEIGHT = 43.0
IMAGE_WEIGHT = 120.0


@dataclass(frozen=True)
class Start:
    """Posed outlines, elastically matched, with the problem that is left to solve."""

    outlines: list[Outline]
    choice: PoseChoice[OutlinePose]
    warps: FloatArray  # (subjects, knots)
    places: FloatArray  # (points,), on the template
    anchors: list[Anchors]
    anchor_points: tuple[int, ...]
    problem: Problem

    @classmethod
    def of(cls, outlines: list[Outline], guides: Guides, cut: float, settings: Settings, map_: Map) -> Start:
        seed, template = most_typical(outlines)
        choice, _ = find_poses(OutlineMatcher(), template, seed, outlines, guides.landmarks, settings, map_)
        outlines = [pose.applied_to(outline) for outline, pose in zip(outlines, choice.poses, strict=True)]
        warps = elastic_warps(outlines, [pose.warp for pose in choice.poses], map_)
        anchors = CohortAnchors.of(outlines, guides.posed_landmarks(choice.poses), warps, guides.names)
        if len(anchors.places):
            warps = anchored_warps(outlines, warps, anchors.each(), map_)

        tracks = [Track.of(outline) for outline in outlines]
        places = point_places(tracks, warps, float(np.mean([outline.length for outline in outlines])), settings.points)
        anchor_points, pinned = anchors.points_among(places)
        weights = curvature_weights([track.curvature for track in tracks], CURVATURE_WEIGHT * settings.curvature)
        problem = Problem(tracks, pinned, Objective(cut, NODE_WEIGHT, tracks[0].nodes(places), weights))
        return cls(outlines, choice, warps, places, anchors.each(), anchor_points, problem)

    def _pinned(self, fractions: Fractions) -> Fractions:
        rows = zip(self.anchors, self.problem.pinned, fractions, strict=True)
        return [anchors.pinning(own, own[list(pinned)]) for anchors, pinned, own in rows]

    @property
    def elastic(self) -> Fractions:
        return self._pinned([warp_at(warp, self.places) for warp in self.warps])

    @property
    def equal(self) -> Fractions:
        """Equal steps of length, between landmarks if there are any, from the start that the elastic match implies."""
        closed = self.problem.closed
        even = np.linspace(0, 1, len(self.places), endpoint=not closed)
        return self._pinned([even + closed * (warp_at(warp, even) - even).mean() for warp in self.warps])

    def points_at(self, fractions: Fractions) -> FloatArray:
        return np.array([outline.at(own) for outline, own in zip(self.outlines, fractions, strict=True)])

    def with_images(self, guides: Guides, weight: float, map_: Map) -> tuple[ImageFeatures | None, Start]:
        """The start, matched again on the images, with their cost in its problem."""
        places = [outline.at(np.linspace(0, 1, IMAGE_STEPS + 1)) for outline in self.outlines]
        features, invariants = guides.invariants(self.choice.poses, places, map_)
        if features is None:
            return None, self
        problem = self.problem.seeing(invariants)
        start = replace(self, warps=image_warps(self.outlines, self.warps, self.anchors, problem.tracks, weight, map_))
        return features, replace(start, problem=problem.trusting_images(start.elastic, weight * IMAGE_WEIGHT))

    def solved(self, settings: Settings, map_: Map) -> Fractions:
        if settings.method == "equal":
            return self.equal
        nodes = settings.optimiser == "nodes"
        *_, (_, fractions) = (
            self.problem.search_nodes(self.elastic) if nodes else self.problem.descend(self.elastic, map_=map_)
        )
        return fractions


def match_outlines(outlines: list[Outline], guides: Guides, cut: float, settings: Settings, map_: Map) -> Matched:
    """For outlines that are centred and of unit radius, and anticlockwise if closed."""
    start = Start.of(outlines, guides, cut, settings, map_)
    fractions, effect = start.solved(settings, map_), None
    features, guided = start.with_images(guides, settings.invariants, map_)
    if features is not None:
        seen = np.array([not np.isnan(track.table).any() for track in guided.problem.tracks])
        effect, fractions = ImageEffect(features, seen, start.points_at(fractions)), guided.solved(settings, map_)

    points, problem = start.points_at(fractions), guided.problem
    reference = problem.objective.freeze(problem.parameterisations(fractions))
    return Matched(
        points=points,
        cells=Outline(points[0], problem.closed).cells,
        baseline=start.points_at(start.equal),
        choice=start.choice,
        reference=reference,
        costs=problem.costs(fractions),
        template=reference.mean * np.sqrt(settings.points),
        anchors=start.anchor_points,
        images=effect,
    )
