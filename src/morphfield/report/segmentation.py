"""The report of a segmentation: contours over slices."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from morphfield.report.page import render
from morphfield.report.slices import COLOURS, UNITS

MOST_DRAWN, MOST_BYTES = 200, 15_000_000


def least_sure_first(subjects: pd.DataFrame) -> pd.DataFrame:
    """Returns the images that could be read: the failed, then the doubtful, and then the rest by rising confidence."""
    segmented = subjects[subjects.status != "excluded"]
    return segmented.sort_values(["status", "doubtful", "confidence"], ascending=[True, False, True], kind="stable")


def segmentation_page(summary: dict[str, Any], subjects: pd.DataFrame, pictures: Mapping[str, str]) -> str:
    """Returns the page. The `pictures` are each image's stacks of slices, as JSON."""
    ranked = least_sure_first(subjects)
    fitting = int(np.searchsorted(np.cumsum([len(pictures[id_]) for id_ in ranked.index]), MOST_BYTES))
    drawn = ranked[: min(max(fitting, 1), MOST_DRAWN)]
    stacks = {id_: json.loads(pictures[id_]) for id_ in drawn.index}
    for stack in (stack for planes in stacks.values() for stack in planes):
        stack["base64"] = Markup(stack["base64"])  # whose slashes are no folders
        stack["contours"] = json.dumps(stack["contours"], separators=(",", ":"))
    return render(
        "segmentation.html",
        subjects.file,
        data={},
        summary=summary,
        ranked=ranked,
        drawn=drawn,
        stacks=stacks,
        drawing={"colours": COLOURS, "units": UNITS},
        noted=subjects[subjects.note != ""],
    )
