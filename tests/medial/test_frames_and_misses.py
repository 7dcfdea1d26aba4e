from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import slab

import morphfield
from morphfield.geometry.similarity import Similarity
from morphfield.medial.atoms import Atoms
from morphfield.medial.figure import Figure
from morphfield.medial.frames import SheetFrames
from morphfield.medial.misses import WorstParts, signed_gaps
from morphfield.medial.reference import MedialReference
from morphfield.medial.slab_choice import coarsest_slab, is_beaten_by_a_slab, is_flat
from morphfield.medial.subject_fit import CorrespondedSurface, fit_subject
from morphfield.medial.tree import FigureTree
from morphfield.medial.trials import Trial
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.synthetic.cohorts import random_pose, sphere
from morphfield.work import serial_map


def wedge(turn):
    """A sheared, flat grid whose radius falls by 0.2 along x. Its frames are the paper's, turned by this vector."""
    v, u = (axis.ravel() for axis in np.meshgrid(np.arange(5.0), np.arange(3.0)))
    hubs = np.column_stack([2 * v + 0.5 * u, 3 * u, 0 * u])
    frame = Rotation.from_rotvec(turn, degrees=True).as_matrix() @ np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
    atoms = Atoms(hubs, np.tile(frame, (15, 1, 1)), 3 - 0.2 * hubs[:, 0], np.full(15, 1.3), np.ones(15))
    return Figure(3, 5, atoms)


@pytest.mark.parametrize(("turn", "tilt", "swing"), [([0, 0, 0], 0, 0), ([12, 0, 0], 12, 0), ([0, 0, 25], 0, 25)])
@pytest.mark.parametrize("side", [1, -1])
def test_known_departures_of_the_frames_are_measured_in_any_pose(rng, turn, tilt, swing, side):
    figure = wedge(turn).transformed(Similarity.turning(np.diag([1.0, side, 1]))).transformed(random_pose(rng, 3))
    frames = SheetFrames.of(figure)
    np.testing.assert_allclose(np.degrees(frames.tilts), tilt, atol=1e-4)
    np.testing.assert_allclose(np.degrees(frames.turns), swing, atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(frames.narrowing, axis=1), 0.2)


def test_the_departures_have_the_derivatives_of_finite_differences(rng):
    figure, move = wedge([0, 0, 0]), rng.normal(size=(15, 9))
    ahead, behind = (
        SheetFrames.of(replace(figure, atoms=figure.atoms.moved_by(Atoms.exp(step * move)))).departures()[0]
        for step in (1e-6, -1e-6)
    )
    np.testing.assert_allclose(
        SheetFrames.of(figure).departures()[1] @ move.ravel(), (ahead - behind) / 2e-6, atol=1e-5
    )


def test_fitted_frames_follow_an_ellipsoids_known_sheet():
    ball, (a, b, c) = sphere(4), (24, 14, 6)
    atoms = morphfield.fit_medial(ball.moved(ball.points * [a, b, c]), grid="3x7").atoms
    # The sheet is flat, and r² = c² (1 − x²/(a² − c²) − y²/(b² − c²)).
    falling = atoms.hubs * [1 / (a**2 - c**2), 1 / (b**2 - c**2), 0]
    steepness = np.linalg.norm(falling, axis=1)
    cosines = ((falling * atoms.frames[..., 0]).sum(axis=1) / steepness)[c**2 * steepness / atoms.radii > 0.1]
    assert np.abs(atoms.frames[:, 2, 1]).min() > np.cos(np.radians(3))
    assert len(cosines) >= 16 and np.median(cosines) > np.cos(np.radians(10))


def test_frames_are_held_unless_the_study_is_an_earlier_one(medial_study):
    study = morphfield.load(medial_study)
    mean = study.shapes_of(study.model.mean)["shape"]
    mean = mean.moved(mean.points / np.sqrt((mean.points**2).sum(axis=1).mean()))
    sheared = mean.moved(mean.points + 0.4 * mean.points[:, [2, 0, 1]])
    held, free = (
        SheetFrames.of(
            fit_subject(
                replace(study.medial.reference, holds_frames=holds), False, CorrespondedSurface(sheared, sheared.points)
            ).tree.main
        )
        for holds in (True, False)
    )
    assert study.medial.reference.holds_frames
    assert held.tilts.mean() < 0.7 * free.tilts.mean()


def test_gaps_from_a_sphere_have_their_size_and_sign(rng):
    directions = rng.normal(size=(200, 3))
    heights = rng.uniform(-0.5, 1, 200)
    points = directions * ((1 + heights) / np.linalg.norm(directions, axis=1))[:, None]
    np.testing.assert_allclose(signed_gaps(points, OrientedPoints.of(sphere(4), 4000)), heights, atol=0.03)


def test_a_planted_lobe_is_named_as_missed_or_as_overshot():
    tree = FigureTree((slab(None),))
    plain = tree.boundary.mesh
    # This vertex is the end of the top spoke of the atom in row 1 and column 2.
    tip = 24 + 10
    heights = 3 * np.exp(-((plain.points - plain.points[tip]) ** 2).sum(axis=1) / 6)
    lobed = plain.moved(plain.points + heights[:, None] * tree.boundary.normals[tip])
    same, missing, overshooting = (
        WorstParts.of(tree, model, OrientedPoints.of(given, 8000), 4.0)
        for model, given in ((plain, plain), (plain, lobed), (lobed, plain))
    )
    assert max(same.missed, same.overshot) < 0.05 and not same.notes
    assert missing.missed == pytest.approx(0.75, abs=0.05) and missing.overshot < 0.05
    assert missing.notes == ["its medial model misses a part of it near atom 1_2, by 0.7 times its thickness"]
    assert overshooting.overshot == pytest.approx(0.75, abs=0.05) and overshooting.overshot_at == "1_2"


def test_a_flat_shape_that_tubes_fill_badly_gets_a_slab():
    ball = sphere(3)
    flat = ball.moved(ball.points * [1.5, 0.7, 0.3])
    subjects = [CorrespondedSurface(flat, flat.points)] * 2
    tubes = morphfield.fit_medial(flat, grid="1x6")
    trial = Trial(tubes, MedialReference.of(tubes, flat), 0.1)
    first = coarsest_slab(flat, None)
    assert is_beaten_by_a_slab(trial, first, flat, subjects, serial_map)
    assert not is_beaten_by_a_slab(replace(trial, error=0.02), first, flat, subjects, serial_map)


@pytest.mark.parametrize(("width", "expected"), [(0.33, False), (0.6, True)])
def test_flat_sections_are_told_from_round_ones(width, expected):
    ball = sphere(3)
    shape = ball.moved(ball.points * [1.7, width, 0.3])
    assert is_flat(coarsest_slab(shape, None), shape) == expected
