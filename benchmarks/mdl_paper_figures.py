"""The two kinds of figure in Wang, Qi and Li. y points down, as in the images."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline

SHOWN = 6


def _panels(rows: list[str], columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(1.9 * columns, 1.7 * len(rows)), layout="constrained")
    panels = figure.subplots(len(rows), columns, sharex=True, sharey=True, subplot_kw={"aspect": 1, "frame_on": False})
    panels[0, 0].set(xticks=[], yticks=[])
    panels[0, 0].invert_yaxis()
    for panel, name in zip(panels[:, 0], rows, strict=True):
        panel.set_ylabel(name)
    return figure, panels


def _draw(panel: Axes, outline: Outline, marks: FloatArray) -> None:
    panel.plot(*outline.path.T, color="0.5", linewidth=1)
    panel.scatter(*marks.T, s=4, color="0.2", zorder=2)
    panel.scatter(*marks[:: len(marks) // 8].T, s=30, c=range(8), cmap="Dark2", zorder=3)


def draw_marks(path: Path, outlines: list[Outline], marks_by_method: dict[str, FloatArray]) -> None:
    """Figures 2 and 3: the first subjects' marks, with the eight nodes in colour."""
    figure, panels = _panels(list(marks_by_method), SHOWN)
    for row, marks in zip(panels, marks_by_method.values(), strict=True):
        for panel, outline, own in zip(row, outlines, marks, strict=False):
            _draw(panel, outline, own)
    figure.savefig(path, dpi=90)


def draw_modes(path: Path, aligned: FloatArray) -> None:
    """Figures 4 and 5: the first two modes at −3, 0 and +3 standard deviations."""
    model = LowRankGaussian.fit(aligned.reshape(len(aligned), -1))
    figure, panels = _panels(["mode 1", "mode 2"], 3)
    for mode, row in zip(np.eye(2), panels, strict=True):
        for score, panel in zip((-3, 0, 3), row, strict=True):
            marks = model.instance(score * mode).reshape(-1, 2)
            _draw(panel, Outline(marks), marks)
            panel.set_title(f"{score:+} SD" if score else "mean", fontsize=9)
    figure.savefig(path, dpi=90)
