"""Fitted spheres, lines and planes, against closed forms and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from morphfield.geometry.constructs import Cloud, Line, Plane, Point, angle_between, distance_between


def cloud(places):
    return Cloud(places[None], np.full((1, len(places)), 1 / len(places)))


def line(start, end):
    return Line(np.array([start], float), np.array([end], float))


@pytest.mark.parametrize(("dim", "unit"), [(2, 1), (3, 1e-7), (3, 1e5)])
def test_a_sphere_has_the_least_squared_distance_from_a_noisy_cap(rng, dim, unit):
    spokes = rng.normal(size=(40, dim)) + 1.5
    places = 100 + 7 * spokes / np.linalg.norm(spokes, axis=1, keepdims=True) + 0.2 * rng.normal(size=spokes.shape)
    best = least_squares(lambda v: np.linalg.norm(places - v[1:], axis=1) - v[0], [7] + [100] * dim, xtol=1e-14).x
    sphere = cloud(unit * places).sphere()
    np.testing.assert_allclose([*sphere.radius, *sphere.centre[0]], unit * best, rtol=1e-4)


@given(st.floats(-80, 80), st.integers(0, 99), st.booleans())
def test_a_signed_angle_is_the_same_in_any_pose_and_either_hand(degrees, seed, is_mirrored):
    turn = Rotation.random(random_state=seed).as_matrix() * (-1 if is_mirrored else 1)
    lean = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 0.7])
    first, second, axis = (
        line(turn @ start, turn @ end)
        for start, end in [([0, -9, -40], [5, -9, -41]), ([0, 3, 0], np.add(lean, [0, 3, 0])), ([0, 0, 0], [0, 0, -1])]
    )
    # The landmark is behind the first line, and in front only as seen from where the second begins.
    assert angle_between(first, second, axis, Point(np.array([turn @ [1, 4, 2]])))[0] == pytest.approx(
        degrees, abs=1e-6
    )
    assert angle_between(first, second, axis, Point(np.array([turn @ [1, 2, 2]])))[0] == pytest.approx(
        -degrees, abs=1e-6
    )


def test_distances_and_angles_with_lines_and_planes():
    floor = Plane(np.zeros((1, 3)), np.array([[0.0, 0, -1]]), np.ones(1))
    above, x_axis = Point(np.array([[9.0, 3, 4]])), line([0, 0, 0], [1, 0, 0])
    assert distance_between(above, floor) == 4 and distance_between(above, x_axis) == 5
    assert distance_between(x_axis, line([7, 1, 2], [8, 5, 2])) == pytest.approx(2)
    assert distance_between(x_axis, line([7, 3, 4], [8, 3, 4])) == pytest.approx(5)
    falling = line([0, 0, 1], [3**0.5, 0, 0])
    assert angle_between(floor, falling) == pytest.approx(30)
    assert angle_between(floor, falling, towards=above) == pytest.approx(-30)
    assert angle_between(floor, cloud(np.eye(3)).plane()) == pytest.approx(np.degrees(np.arccos(3**-0.5)))
    assert angle_between(x_axis, line([0, 0, 0], [-1, 1, 9]), about=floor) == pytest.approx(135)
