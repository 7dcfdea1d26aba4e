"""Finding the posture of a registered cohort."""

from collections.abc import Mapping, Sequence

import numpy as np

from morphfield.correspondence.atlas import ObjectAtlas, Registered
from morphfield.models.posture import Posture
from morphfield.options.groups import PostureRule


def posture_among(
    registered: Sequence[Registered],
    atlases: Mapping[str, ObjectAtlas],
    rule: PostureRule,
    earlier: Posture | None = None,
) -> Posture | None:
    """Returns the posture that is to be taken out of these subjects, or None if they are modelled as they lie."""
    if rule == "keep" or len(atlases) == 1:
        return None
    points = np.array([member.points @ member.rotation.T for member in registered])
    return Posture.of(points, [atlas.template for atlas in atlases.values()], rule == "remove", earlier)
