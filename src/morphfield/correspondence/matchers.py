"""Choosing a matcher, and its weights."""

from dataclasses import replace
from typing import Any

from morphfield.correspondence.given import GivenMatcher
from morphfield.correspondence.matcher import Matcher
from morphfield.correspondence.outlines.matcher import OutlineMatcher
from morphfield.correspondence.surfaces.matcher import SurfaceMatcher
from morphfield.options.groups import Settings


def matcher_for(settings: Settings, points: int | None, dim: int) -> Matcher:
    """Returns the matcher for shapes of this dimension, with the schedule and weights that the settings ask for."""
    if settings.method == "given":
        return GivenMatcher()
    matcher: Any = SurfaceMatcher(points).more_compact(settings.compactness)
    if dim == 2:
        matcher = OutlineMatcher(points, settings.optimiser).more_compact(settings.compactness)
    return replace(
        matcher,
        rounds=matcher.rounds if settings.method == "mdl" else (),
        curvature_weight=matcher.curvature_weight * settings.curvature,
        image_weight=matcher.image_weight * (1 if settings.invariants is None else settings.invariants),
    )
