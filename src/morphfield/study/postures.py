"""A study's posture as columns, as an entry of summary.json, and in words.

A `study` is a `Study`, whose module imports this one.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from morphfield.correspondence.atlas import Registered
from morphfield.correspondence.poses.decision import TURNED
from morphfield.wording import listed


def turn_columns(study: Any) -> dict[str, tuple[int, int]]:
    """Returns the joint and the axis of each of the study's columns of turns."""
    return study.posture.columns(list(study.objects)) if study.posture else {}


def turn_table(study: Any) -> pd.DataFrame:
    """Returns each subject's turns in degrees, indexed by id. It has no columns if no posture was taken out."""
    turns = np.degrees(study.posture.turns(study.posed_points, study.mirrored)) if study.posture else np.zeros(0)
    columns = {name: turns[:, joint, axis] for name, (joint, axis) in turn_columns(study).items()}
    return pd.DataFrame(columns, pd.Index(study.ids, name="id"))


def without_notes_of_turns(registered: Registered) -> Registered:
    """Returns the subject with no note that one of its objects lies turned, since at a joint that is usual."""
    objects = {
        name: replace(match, notes=[note for note in match.notes if note != TURNED])
        for name, match in registered.objects.items()
    }
    return replace(registered, objects=objects)


def posture_summary(study: Any) -> list[dict[str, Any]] | None:
    """Returns an entry of summary.json for each joint whose turns were taken out."""
    if (posture := study.posture) is None:
        return None
    names, columns = list(study.objects), turn_columns(study)
    return [
        {
            "object": names[posture.joints[joint, 1]],
            "against": names[posture.joints[joint, 0]],
            "centre": posture.centres[joint].tolist(),
            "distortion": float(posture.distortions[joint]),
            "turn_sd": {
                name: float(np.degrees(posture.spreads[place])) for name, place in columns.items() if place[0] == joint
            },
        }
        for joint in np.flatnonzero(posture.turning)
    ]


def posture_in_words(study: Any) -> list[str]:
    """Returns the sentences that say which turns were taken out, if any were."""
    if not (entries := posture_summary(study)):
        return []
    joints = [
        f"{entry['object']} turns against {entry['against']} by {np.linalg.norm([*entry['turn_sd'].values()]):.0f}°"
        for entry in entries
    ]
    return [
        f"Posture was taken out: {listed(joints, 6)} (root mean square).",
        f"Shape is that in the mean posture, and the turns are in {listed(list(turn_columns(study)), 6)}.",
    ]
