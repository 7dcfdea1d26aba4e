"""Small pictures of shapes, as SVG."""

from collections.abc import Mapping

import numpy as np

from morphfield.geometry.arrays import FloatArray, IntArray, unit

SIDE = 150


def svg_row(shapes: Mapping[str, FloatArray], cells: IntArray) -> str:
    """Returns an SVG picture of centred shapes side by side, to one scale.

    The keys are the captions. They are not escaped, so they must not be a user's text.
    """
    first = next(iter(shapes.values()))
    view = np.linalg.eigh(first.T @ first)[1][:, ::-1] if first.shape[1] == 3 else np.diag([1.0, -1.0])
    scale = 0.47 * SIDE / max(np.abs(points @ view).max() for points in shapes.values())
    parts = []
    for number, (caption, points) in enumerate(shapes.items()):
        placed = points @ view * scale
        placed[:, :2] += (number + 0.5) * SIDE, SIDE / 2
        corners = placed[cells] if len(cells) else placed[:, None][:, [0, 0]]
        lights = np.zeros(len(corners))
        if corners.shape[1] == 3:
            corners = corners[np.argsort(corners[..., 2].mean(axis=1))]
            lights = np.abs(unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))[:, 2])
        for polygon, light in zip(corners[..., :2].round(1).tolist(), lights, strict=True):
            colour = f"hsl(205,55%,{35 + 40 * light:.0f}%)"
            path = "L".join(f"{x} {y}" for x, y in polygon)
            parts.append(f'<path d="M{path}" fill="{colour}" stroke="{colour}"/>')
        parts.append(
            f'<text x="{(number + 0.5) * SIDE}" y="{SIDE + 12}" text-anchor="middle" fill="gray">{caption}</text>'
        )
    width: float
    if not len(cells):
        width = 5
    elif cells.shape[1] == 3:
        width = 0.5
    else:
        width = 2
    style = f'stroke-width="{width}" stroke-linecap="round" font-size="12"'
    size = f'width="{SIDE * len(shapes)}" height="{SIDE + 16}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>{"".join(parts)}</svg>'
