"""Correspondence for a cohort of outlines."""

from __future__ import annotations

from functools import partial

import numpy as np

from morphfield.correspondence.objective import Objective, feature_weights
from morphfield.correspondence.outlines.elastic import warp_at
from morphfield.correspondence.outlines.sliding import Track, coast, slide
from morphfield.correspondence.outlines.start import OutlineMatcher, elastic_warps, most_typical, posed_outlines
from morphfield.correspondence.pose_search import find_poses
from morphfield.correspondence.result import Matched
from morphfield.correspondence.settings import Settings
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline
from morphfield.work import Map

NODE_WEIGHT = 2000.0
CURVATURE_WEIGHT = 46.0
# The nodes that lead in each round, from coarse to fine.
ROUNDS = (8, 16, 32) + (64,) * 12


def match_outlines(outlines: list[Outline], cut: float, settings: Settings, map_: Map) -> Matched:
    """For anticlockwise outlines, centred and of unit radius."""
    seed, template = most_typical(outlines)
    choice, _ = find_poses(OutlineMatcher(), template, seed, outlines, settings, map_)
    posed = posed_outlines(outlines, choice.poses)
    warps = elastic_warps(posed, [pose.warp for pose in choice.poses], map_)
    tracks = [Track.of(outline) for outline in posed]

    even = np.arange(settings.points) / settings.points
    fractions = [warp_at(warp, even) for warp in warps]
    equally_spaced = [even + (f - even).mean() for f in fractions]
    objective = Objective(
        cut,
        NODE_WEIGHT,
        (even - even.mean())[:, None],
        feature_weights([track.features for track in tracks], CURVATURE_WEIGHT * settings.curvature),
    )
    if settings.method == "equal":
        fractions = equally_spaced
    else:
        earlier = fractions
        for nodes in ROUNDS:
            fractions, earlier = [coast(f, e) for f, e in zip(fractions, earlier, strict=True)], fractions
            reference = objective.freeze([t.placement(f) for t, f in zip(tracks, fractions, strict=True)])
            fractions = map_("Shortening the description", partial(slide, reference, nodes), tracks, fractions)

    def points_at(each: list[FloatArray]) -> FloatArray:
        return np.array([outline.at(f) for outline, f in zip(posed, each, strict=True)])

    placements = [t.placement(f) for t, f in zip(tracks, fractions, strict=True)]
    points = points_at(fractions)
    reference = objective.freeze(placements)
    return Matched(
        points=points,
        cells=Outline(points[0]).cells,
        baseline=points_at(equally_spaced),
        choice=choice,
        reference=reference,
        costs=objective.costs(placements),
        template=reference.mean * np.sqrt(settings.points),
    )
