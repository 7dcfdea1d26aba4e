"""A figure of one segmented image."""

from __future__ import annotations

import json
from os import PathLike
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from morphfield.errors import InputError
from morphfield.library.load import load
from morphfield.options.declaration import check_choice
from morphfield.plot.panels import add_caption, finish, grid_of, styled
from morphfield.report.slices import COLOURS, SLICES, UNITS, slices_of

# Where the letters stand: left, right, top and bottom.
SIDES = ((0.06, 0.5), (0.94, 0.5), (0.5, 0.94), (0.5, 0.06))


@styled
def slices(segmentation: Any, id: str, count: int = 5, ax: Any = None) -> Figure:
    """Draws the contours that were found over the image. A volume gets a row of slices for each of three planes.

    Parameters
    ----------
    segmentation
        The result of `segment`, or its folder.
    id
        The image's id.
    count
        How many slices of a volume are in a row, from 1 to 15.
    ax
        Axes to draw on: one for each slice.
    """
    result = load(segmentation) if isinstance(segmentation, str | PathLike) else segmentation
    if not getattr(result, "pictures", None):
        raise InputError("this result holds no slices; give one of `segment`, and run that again if it is an old one")
    check_choice("id", id, list(result.pictures))
    if count not in range(1, SLICES + 1):
        raise InputError(f"`count` is {count}; give a whole number from 1 to {SLICES}")
    stacks = json.loads(result.pictures[id])
    total = len(stacks[0]["places"])
    columns = min(int(count), total)
    figure, axes = grid_of(ax, len(stacks), columns, aspect=1.1)
    panels = iter(axes)
    lettering: Any = {"color": "white", "ha": "center", "va": "center"}
    lettering["path_effects"] = [withStroke(linewidth=1.5, foreground="black")]
    for stack in stacks:
        greys = slices_of(stack)
        for number in ((np.arange(columns) + 0.5) * total / columns).astype(int):
            panel = next(panels)
            panel.imshow(greys[number], "gray", vmin=0, vmax=1, extent=(0, UNITS, UNITS, 0), interpolation="bilinear")
            for owner, *line in stack["contours"][number]:
                panel.fill(line[::2], line[1::2], fill=False, edgecolor=COLOURS[owner % len(COLOURS)], linewidth=0.9)
            for letter, (x, y) in zip(stack["letters"], SIDES, strict=False):
                panel.text(x, y, letter, transform=panel.transAxes, **lettering)
            if total > 1:
                panel.set_title(f"{stack['name']} {stack['across']} = {stack['places'][number]:g}".strip())
            panel.set_axis_off()
    row = result.subjects.loc[id]
    verdict = "failed" if row["status"] != "ok" else f"confidence {row['confidence']:.2f}"
    contours = "that were found" if row["status"] == "ok" else "of the fit that was rejected"
    add_caption(figure, ax is None, f"The lines are the contours {contours}, over the image.")
    return finish(figure, axes, ax is None, f"{id}: {verdict}{', doubtful' if row['doubtful'] else ''}")
