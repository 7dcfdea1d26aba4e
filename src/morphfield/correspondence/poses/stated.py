"""The pose of one subject of which the user has stated something: the pose itself, or where some points lie."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.special import log_softmax

from morphfield.correspondence.poses.cost import TEMPER, descriptions_of
from morphfield.correspondence.poses.decision import PoseDecision, allowed_by
from morphfield.correspondence.poses.reference import PoseReference
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import best_rotation
from morphfield.options.groups import PoseRule

Marks: TypeAlias = tuple[FloatArray, FloatArray]
"""Places (marks, dim) on a subject and the same on the template, each centred on its shape and of unit radius."""
# The standard deviation of each coordinate of a mark about its place on the template, in the right pose and as a share
# of the radius. It covers how shapes differ, and a click that is a little off.
SCATTER = 0.1


def decided(
    reference: PoseReference,
    shapes: Sequence[Shape],
    rule: PoseRule,
    mirrored: bool | None,
    marks: Marks | None,
    pose: FloatArray | None,
) -> PoseDecision[Any]:
    """Returns the decision on one subject's pose. `mirrored` is None to go by the evidence.

    A stated `pose` is taken. With `marks`, the poses that they give are weighed beside those that the search finds, by
    the match and by how near each lays the marks. How the cohort tends to lie then counts for nothing, since it may
    be what misled the search.
    """
    if pose is None and marks is None:
        return reference.decision(shapes, rule, mirrored)
    search, template = reference.search, reference.template
    subject = search.sampled(shapes)
    if pose is not None:
        return PoseDecision(search.candidate_at(template, subject, pose), 1.0)
    assert marks is not None
    places, targets = marks
    candidates = allowed_by(search.candidates(template, True, subject), mirrored)
    if len(places) >= places.shape[1] - 1:
        hands = (False, True) if mirrored is None else (mirrored,)
        candidates += [search.candidate_at(template, subject, best_rotation(places, targets, hand)) for hand in hands]
    misses = np.array([np.sum((places @ candidate.attitude.T - targets) ** 2) for candidate in candidates])
    match_costs = reference.model.costs(descriptions_of(candidates), np.full(len(candidates), -1))
    log_probabilities = log_softmax(-TEMPER * match_costs - misses / (2 * SCATTER**2))
    return PoseDecision.among(candidates, log_probabilities, reference.usual is not None)
