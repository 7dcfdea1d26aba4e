"""The hands of complexes with joints. A limb that is bent one way looks like the mirror image of one bent the other."""

import numpy as np

from morphfield.correspondence.atlas import at_unit_size, within_complex
from morphfield.correspondence.guides import Guides
from morphfield.correspondence.learning import Learned
from morphfield.correspondence.poses.decision import outvoted
from morphfield.correspondence.poses.search import find_poses
from morphfield.geometry.arrays import BoolArray
from morphfield.work import Map, labelled


def hands_by_objects(learned: Learned, map_: Map) -> BoolArray | None:
    """Returns which subjects are mirrored, going by their objects alone, or None if those agree with the complexes."""
    subjects = [member.subject for member in learned.registered]
    rotations = np.array([member.rotation for member in learned.registered])
    guides = Guides([subject.id for subject in subjects], (), np.zeros((len(subjects), 0, subjects[0].dim)))
    against = []
    for name, atlas in learned.atlases.items():
        laid, expected, _ = within_complex(atlas.matcher, rotations, "auto")
        shapes = [[at_unit_size(subject.shapes[name], turn)[0]] for subject, turn in zip(subjects, laid, strict=True)]
        decisions = find_poses(atlas.matcher.pose_search(shapes[0]), shapes, guides, labelled(map_, name)).decisions
        # The search may have taken either hand as the plain one.
        if np.mean(expected != [decision.pose.mirrored for decision in decisions]) > 0.5:
            expected = ~expected
        against.append([decision.is_surely_not(hand) for decision, hand in zip(decisions, expected, strict=True)])
    if not (wrong := np.array(list(map(outvoted, np.transpose(against))))).any():
        return None
    hands: BoolArray = (np.linalg.det(rotations) < 0) != wrong
    return ~hands if hands.mean() > 0.5 else hands
