"""Smooth warps, and the hinges that keep a template from folding."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import beans, slope

from morphfield.correspondence.surfaces.matcher import SurfaceMatcher
from morphfield.correspondence.surfaces.start import warped_template
from morphfield.geometry.arrays import lengths
from morphfield.geometry.folds import hinge_angles
from morphfield.geometry.mesh import Mesh
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.template import Template


def test_a_warp_undoes_a_smooth_deformation_whatever_the_subjects_triangles():
    template = Template.of(beans(1)[0], 1024)
    x, y, z = template.mesh.points.T
    bent = template.mesh.moved(np.column_stack([1.2 * x, y + 0.15 * x**2, z + 0.1 * np.sin(2 * x)]))
    loose = Mesh.of(bent.points[bent.faces.ravel()], np.arange(bent.faces.size).reshape(-1, 3))
    subject = replace(OrientedPoints.of(loose, 8000), rim=None)
    warped = warped_template(template, SurfaceMatcher().levels, subject)
    assert bent.distances(warped.points).mean() < 0.1 * bent.distances(template.mesh.points).mean()
    # A smooth surface shows only part of how its points slid.
    assert lengths(warped.points - bent.points).mean() < 0.5 * lengths(template.mesh.points - bent.points).mean()


@given(st.integers(0, 2**32))
def test_a_hinges_gradient_is_that_of_its_angle(seed):
    points, direction = np.random.default_rng(seed).normal(size=(2, 4, 3))
    hinge = np.arange(4)[:, None]
    expected = slope(lambda at: hinge_angles(at, hinge)[0][0], points, direction)
    assert np.vdot(hinge_angles(points, hinge)[1], direction) == pytest.approx(expected, rel=1e-4, abs=1e-6)
