"""Labels that keep clear of each other."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from morphfield.geometry.arrays import lengths
from morphfield.plot.panels import Label, Panel

MOST_LABELS = 150
# Each place to try is a gap in typographic points and a turn from the preferred direction, the best first.
_PLACES = sorted(
    product((3, 9, 16, 24, 34, 46), np.arange(-7, 9) * np.pi / 8), key=lambda place: place[0] + 9 * abs(place[1])
)


def write_labels(panels: Sequence[Panel]) -> None:
    """Writes the labels that the panels have gathered. The rest of the figure must be drawn, since it moves them."""
    if labelled := [panel for panel in panels if panel.labels]:
        figure = labelled[0].ax.get_figure(root=True)
        assert figure is not None
        figure.draw_without_rendering()
        for panel in labelled:
            _write(panel.ax, panel.labels[:MOST_LABELS], figure.dpi / 72)


def _write(ax: Axes, labels: list[Label], pixels: float) -> None:
    """Puts each label at the nearest free place, or leaves it out. A typographic point is so many `pixels`."""
    anchors = ax.transData.transform([label.at for label in labels])
    taken = [Bbox([anchor, anchor]).padded(2 * pixels) for anchor in anchors]
    taken += [text.get_window_extent() for text in ax.texts]
    for label, anchor in zip(labels, anchors, strict=True):
        text = ax.text(
            label.at[0], label.at[1], label.text, size=7, ha="center", va="center", zorder=6, in_layout=False
        )
        half = np.array(text.get_window_extent().size) / 2 + pixels
        near = anchors[lengths(anchors - anchor) < 35 * pixels]
        across, up = anchor - 0.98 * near.mean(axis=0) - 0.02 * ax.bbox.get_points().mean(axis=0)
        for gap, turn in _PLACES:
            step = np.array([np.cos(np.arctan2(up, across) + turn), np.sin(np.arctan2(up, across) + turn)])
            centre = anchor + step * (gap * pixels + (half / np.maximum(np.abs(step), 1e-9)).min())
            box = Bbox([centre - half, centre + half])
            if ax.bbox.count_contains(box.get_points()) == 2 and not box.count_overlaps(taken):
                break
        else:
            text.remove()
            continue
        taken.append(box)
        place, edge = ax.transData.inverted().transform([centre, np.clip(anchor, centre - half, centre + half)])
        backing = {"facecolor": label.colour} if label.is_strong else {"facecolor": "white", "alpha": 0.8}
        text.set(position=place, color="white" if label.is_strong else label.colour, bbox=backing | {"lw": 0, "pad": 1})
        ax.plot(*np.column_stack([label.at, edge]), color=label.colour, lw=0.4, zorder=5)
