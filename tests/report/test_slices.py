import numpy as np
import pytest
from support import beans

from morphfield.geometry.raster import voxelised
from morphfield.report.slices import UNITS, slices_of, stacks_through


@pytest.mark.parametrize(("space", "towards"), [("LPS", "LPS"), ("RAS", "RAS"), ("", ["+x", "+y", "+z"])])
def test_the_letters_name_the_sides_that_they_stand_on(space, towards):
    bean = beans(1)[0]
    grid = voxelised(bean)
    for axis, letter in enumerate(towards):
        ramp = type(grid)(1.0 + np.indices(grid.values.shape)[axis], grid.axes, grid.origin)
        stacks = [stack for stack in stacks_through(ramp, [bean], space) if letter in stack["letters"]]
        assert len(stacks) == 2
        for stack in stacks:
            grey = slices_of(stack)[7]
            middle = len(grey) // 2
            sides = grey[[middle, middle, middle - 5, middle + 5], [middle - 5, middle + 5, middle, middle]]
            assert stack["letters"][sides.argmax()] == letter


def test_the_contours_enclose_what_the_slices_show():
    bean = beans(1)[0]
    for stack in stacks_through(voxelised(bean, 0.5), [bean], "LPS"):
        (line,), grey = stack["contours"][7], slices_of(stack)[7]
        corners, shown = np.reshape(line[1:], (-1, 2)) / UNITS, (np.argwhere(grey > 0.5)[:, ::-1] + 0.5) / len(grey)
        np.testing.assert_allclose([corners.min(0), corners.max(0)], [shown.min(0), shown.max(0)], atol=0.025)
