"""Draws each invariant of a generated image, for docs/reference/images.md.

python benchmarks/invariant_pictures.py docs/figures
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import morphfield
from morphfield.geometry.raster import voxelised
from morphfield.imaging.invariants import NAMES
from morphfield.synthetic.cohorts import bean
from morphfield.synthetic.images import grey_box_bumps


def draw(path: Path, image: morphfield.Volume, plane: np.ndarray, sigma: float) -> None:
    """`plane` holds the points (rows, columns, dim) to show."""
    dim = plane.shape[2]
    points = plane.reshape(-1, dim)
    maps = [morphfield.jet(image, points, sigma / 4).value, *morphfield.invariants(image, points, sigma).T]
    figure = Figure(figsize=(10, 3.7), layout="constrained")
    panels = figure.subplots(2, 5).ravel()
    for panel in panels:
        panel.set_axis_off()
    for panel, name, values in zip(panels, ("image", *NAMES[dim]), maps, strict=False):
        limit = np.abs(values).max()
        style = {"cmap": "gray"} if name == "image" else {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
        panel.imshow(values.reshape(plane.shape[:2]), **style)
        panel.set_title(name)
    figure.savefig(path, dpi=80)


def main() -> None:
    folder = Path(sys.argv[1])
    y, x = np.mgrid[15:140, 15:178]
    draw(folder / "invariants-2d.png", grey_box_bumps(np.random.default_rng(0), 1)[0].image, np.dstack([x, y]), 5)
    z, x = np.mgrid[18:-18:120j, -25:25:166j]
    draw(folder / "invariants-3d.png", voxelised(bean(knob=2), 0.4), np.dstack([x, 0 * x + 3, z]), 2)


if __name__ == "__main__":
    main()
