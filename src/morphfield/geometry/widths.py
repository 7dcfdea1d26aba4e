"""How wide a solid is beneath each point of its boundary."""

import numpy as np

from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Solid

# The first step inward, as a share of the radius, and the factor by which steps grow.
FIRST_STEP, GROWTH = 0.004, 1.3
MOST_STEPS, HALVINGS = 30, 5


def widths_of(solid: Solid) -> FloatArray:
    """Returns (points,) the diameter of the largest ball or disc inside a closed shape that lies beneath each point.

    Its centre is on the inward normal, within one diameter of the point. Unlike the length of a ray, this is the width
    of a wall even where the normal is tilted, or runs along the wall from its rim. It is NaN where no such ball
    lies inside.
    """
    points, inward = solid.points, -(solid.forwards() if isinstance(solid, Mesh) else solid).vertex_normals
    radii, depths = np.zeros(len(points)), np.zeros(len(points))

    def try_balls(rows: np.ndarray, tried: FloatArray) -> np.ndarray:
        """Keeps the balls at these depths that are the largest so far, and returns the rows whose ball is near."""
        clear = solid.distances(points[rows] + tried[:, None] * inward[rows])
        is_near = clear >= tried / 2
        is_better = is_near & (clear > radii[rows])
        radii[rows[is_better]], depths[rows[is_better]] = clear[is_better], tried[is_better]
        return rows[is_near]

    rows = everyone = np.arange(len(points))
    for depth in FIRST_STEP * rms_radius(points) * GROWTH ** np.arange(MOST_STEPS):
        if not len(rows := try_balls(rows, np.full(len(rows), depth))):
            break
    for factor in GROWTH ** (0.5 ** np.arange(1, HALVINGS + 1)):
        for tried in (depths * factor, depths / factor):
            try_balls(everyone, tried)
    import igl

    # Where a wall has passed through itself, the normal leads outside.
    turns = igl.winding_number(solid.points, solid.cells, points + depths[:, None] * inward)
    return np.where((np.abs(turns) > 0.5) & (radii > 0), 2 * radii, np.nan)
