"""Meshes with holes, pieces and inner walls."""

import numpy as np
import pytest
from support import beans, by_id, together

import morphfield
from morphfield.geometry.mesh import Mesh
from morphfield.synthetic.cohorts import sphere


def test_broken_meshes_are_all_used_and_give_closed_solids():
    shapes, broken = beans(5), []
    for k, shape in enumerate(shapes):
        a, b = shape.faces[10 * k, :2]
        fin = shape.points[a] + 0.3 * shape.vertex_normals[a]
        faces = np.vstack([np.delete(shape.faces, [100, 101, 102], axis=0), [a, b, len(shape.points)]])
        points = np.vstack([shape.points, fin])
        points[300 + k] = np.nan
        broken.append(Mesh.of(points, faces))
    study = morphfield.build(by_id(broken), points=400)
    assert list(study.subjects.status) == ["repaired"] * 5 and study.subjects.note.str.contains("NaN").all()
    assert study.shape("s00").topology.is_closed_manifold
    np.testing.assert_allclose(study.subjects.volume, [shape.signed_volume for shape in shapes], rtol=0.01)


def test_pieces_and_inner_walls_that_the_cohort_shares_are_modelled(rng):
    ball = sphere()
    cohort = [
        together(
            shape,
            ball.moved(rng.normal(2, 0.1) * ball.points + shape.points.mean(axis=0) + [0, 0, 18]),
            shape.moved(0.5 * (shape.points + shape.points.mean(axis=0))),
        )
        for shape in beans(4)
    ]
    study = morphfield.build(by_id(cohort), points=900)
    for id_, given_, outer in zip(study.ids, cohort, beans(4), strict=True):
        assert study.shape(id_).topology.piece_count == 3 and study.shape(id_).distances(given_.points).max() < 0.7
        assert study.shape(id_).signed_volume == pytest.approx(7 / 8 * outer.signed_volume + 33, rel=0.03)
