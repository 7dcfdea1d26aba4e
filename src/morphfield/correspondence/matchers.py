"""Choosing a matcher, and its weights."""

from dataclasses import replace
from typing import Any

from morphfield.correspondence.given import GivenMatcher
from morphfield.correspondence.matcher import Matcher
from morphfield.correspondence.outlines.matcher import OutlineMatcher
from morphfield.correspondence.surfaces.matcher import SurfaceMatcher
from morphfield.options.groups import Settings


def matcher_for(settings: Settings, points: int | None, dim: int) -> Matcher:
    if settings.method == "given":
        return GivenMatcher()
    usual: Any = SurfaceMatcher(points).more_compact(settings.compactness)
    if dim == 2:
        usual = OutlineMatcher(points, settings.optimiser).more_compact(settings.compactness)
    return replace(
        usual,
        rounds=usual.rounds * (settings.method == "mdl"),
        curvature_weight=usual.curvature_weight * settings.curvature,
        image_weight=usual.image_weight * (1 if settings.invariants is None else settings.invariants),
    )
