"""Thin plates, open crowns and lesions."""

import numpy as np
from scipy.spatial.transform import Rotation
from support import beans, by_id, mirror, sharpest_crease

import morphfield
from morphfield.geometry.arrays import lengths, unit
from morphfield.geometry.similarity import Similarity
from morphfield.synthetic.cohorts import sphere


def crown(rng):
    """An open dome with three cusps of different heights, so that it has a hand."""
    ball = sphere(4)
    dome = ball.with_faces(ball.faces[ball.face_centres[:, 2] > 0.05])
    cusps = unit(np.array([[0.6, 0, 0.7], [-0.2, 0.6, 0.7], [-0.5, -0.3, 0.7]]) + rng.normal(0, 0.04, (3, 3)))
    heights = np.exp(-(lengths(dome.points[:, None] - cusps) ** 2) / 0.08) @ [0.6, 0.35, 0.15]
    return dome.moved(dome.points * (1 + heights[:, None]) * rng.normal([1.2, 1, 0.7], 0.04))


def test_the_rim_of_a_blade_is_reached_without_folds(rng):
    x, y, z = sphere().points.T
    blades = [
        sphere().moved(np.column_stack([a * x, b * y * (1 + 0.3 * x), 0.5 * z + 2 * x**2]))
        for a, b in rng.normal([30, 20], 2, (3, 2))
    ]
    study = morphfield.build(by_id(blades))
    for id_, blade in zip(study.ids, blades, strict=True):
        missed = study.shape(id_).distances(blade.spread_points(3000)[0]) > 0.03 * blade.centre_and_radius()[1]
        assert missed.mean() < 0.01 and sharpest_crease(study.shape(id_)) < 120


def test_crowns_of_both_hands_in_any_pose_are_sorted_out_by_build_and_fit(rng):
    hands = np.arange(10) % 3 == 0
    crowns = [mirror(crown(rng)) if hand else crown(rng) for hand in hands]
    posed = by_id([each.transformed(Similarity.turning(Rotation.random(rng=rng).as_matrix())) for each in crowns])
    study = morphfield.build(dict(list(posed.items())[:8]), points=500)
    fitted = morphfield.fit(study, dict(list(posed.items())[8:]))
    assert [*study.mirrored, *fitted.mirrored] == list(hands)
    assert max(study.subjects.mean_gap.max(), fitted.subjects.mean_gap.max()) < 0.01


def test_one_crown_upside_down_among_four_is_turned(rng):
    crowns = [crown(rng) for _ in range(4)]
    crowns[3] = crowns[3].moved(crowns[3].points * [1, -1, -1])
    subjects = morphfield.build(by_id(crowns), points=500).subjects
    assert "was turned" in subjects.note.iloc[3] and subjects.mean_gap.max() < 0.01 and not subjects.mirrored.any()


def test_the_model_leaves_a_lump_its_height():
    shapes = beans(9)
    heights = 3 * np.exp(-(lengths(shapes[0].points - shapes[0].points[7]) ** 2) / 18)
    lumpy = shapes[0].moved(shapes[0].points + heights[:, None] * shapes[0].vertex_normals[7])
    study = morphfield.build(by_id([lumpy, *shapes[1:]]))
    refitted = morphfield.fit(morphfield.build(by_id(shapes[1:])), {"s00": lumpy})
    for found in (study, refitted):
        assert shapes[0].distances(found.points["s00"]).max() > 0.9 * shapes[0].distances(lumpy.points).max()
