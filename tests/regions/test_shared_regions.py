"""Subjects that were cut unlike are modelled on what they share."""

import json

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
from scipy.spatial.transform import Rotation
from support import by_id, fins, mirror, shaft_picture

import morphfield
from morphfield.errors import InputError
from morphfield.geometry.arrays import lengths
from morphfield.geometry.outline import Outline
from morphfield.geometry.plane import Plane
from morphfield.geometry.raster import voxelised
from morphfield.geometry.shape import enclosed
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.masks import mask_surface
from morphfield.models.point_model import PointModel
from morphfield.regions.ends import boundary_of
from morphfield.regions.region import clipped


def cut_short(shape, share):
    along = boundary_of(shape).principal_axes[-1]
    heights = shape.points @ along
    return clipped(shape, Plane(along * (heights.max() - share * np.ptp(heights)), along))


def bone(rng):
    """A shaft along −z, 100 long, with a head to one side and a knob behind it."""
    places, (a, b, c) = np.indices((44, 36, 126)).transpose(1, 2, 3, 0) - [16.0, 16, 106], rng.normal(1, 0.04, 3)
    depths = [
        7 * a - lengths(places - np.clip(places[..., 2:], -100, 0) * [0, 0, 1]),
        10 * b - lengths(places - [12, 0, 6]),
        5 * c - lengths(places - [-3, 9, -6]),
    ]
    return mask_surface(Volume(np.pad(np.max(depths, axis=0) > 0, 1), np.eye(3), np.array([-17.0, -17, -107])))


@pytest.fixture(scope="module")
def bones():
    rng = np.random.default_rng(0)
    return [bone(rng) for _ in range(7)]


def test_shafts_cut_unlike_are_modelled_on_what_they_share(bones, rng, tmp_path):
    def cut(shape, depth):
        return clipped(shape, Plane(np.array([0, 0, -depth]), np.array([0, 0, -1.0])))

    def posed(shape):
        return shape.transformed(Similarity.turning(Rotation.random(rng=rng).as_matrix()))

    shapes = [cut(each, depth) for each, depth in zip(bones, [45, 50, 60, 70, 80, 90, 15], strict=True)]
    shapes[2] = mirror(shapes[2])
    opened = [each.with_faces(each.faces[each.face_centres[:, 2] > each.points[:, 2].min() + 1e-3]) for each in shapes]
    study = morphfield.build(by_id(map(posed, opened)), points=500, output=tmp_path)
    alike = morphfield.build(by_id([cut(each, 45) for each in bones[:6]]), points=500)
    assert (
        list(study.excluded) == ["s06"] and "region" not in alike.summary and study.summary["region"]["kept"][1] > 0.9
    )
    np.testing.assert_allclose(study.subjects.volume[:6], alike.subjects.volume, rtol=0.15)
    assert study.model.variances.sum() < 2 * alike.model.variances.sum()
    fitted = morphfield.fit(tmp_path, {"whole": posed(bones[6]), "short": shapes[6]}).subjects
    assert fitted.volume["whole"] == pytest.approx(enclosed(cut(bones[6], 45)), rel=0.15)
    assert list(fitted.status[["whole", "short"]]) == ["ok", "failed"]
    with pytest.raises(InputError, match=r"region='shared'.*region='whole'"):
        morphfield.check(by_id(map(posed, shapes)))
    everyone = morphfield.check(by_id(map(posed, shapes)), region="shared")
    assert (everyone.status == "ok").all() and everyone.volume.max() < 1.3 * everyone.volume.min()


def test_a_flat_base_is_no_cut(rng):
    domes = [cut_short(Outline(fins(1)[0].points), 0.3) for _ in range(8)]
    along = boundary_of(fins(1)[0]).principal_axes[-1]
    taller = [each.moved(each.points + rng.uniform(0, 0.6) * np.outer(each.points @ along, along)) for each in domes]
    study = morphfield.build(taller)
    assert len(study.ids) == 8 and "region" not in study.summary


def test_pictures_are_cut_unasked_only_at_their_edge(rng):
    lengths_ = [130, 240, 160, 200, 145, 225, 180, 250]
    table = pd.DataFrame({"id": list(by_id(lengths_)), "group": ["long" if k > 190 else "short" for k in lengths_]})
    inside, at_edge = (
        by_id(shaft_picture(rng, *size(k)) for k in lengths_) for size in (lambda k: (k, 270), lambda k: (999, k))
    )
    with pytest.raises(InputError, match="base of a bottle"):
        morphfield.build(inside)
    assert "region" not in morphfield.build(inside, region="whole").summary
    for study in (morphfield.build(inside, region="shared", table=table), morphfield.build(at_edge, table=table)):
        ends = np.array([points[:, 1].max() for points in study.points.values()])
        assert len(ends) == 8 and np.abs(ends - 127).max() < 10
    finding = morphfield.compare(study, test="group", permutations=19).summary["finding"]
    assert "Only a region was modelled" in finding and "modelled goes with group" in finding


def test_a_cap_in_a_slice_is_a_cut(bones):
    masks = [voxelised(each) for each in bones[:5]]
    for mask, depth in zip(masks, [45, 55, 70, 80, 90], strict=True):
        mask.values[..., : int(mask.to_indices(np.array([0.0, 0, -depth]))[2])] = 0
    found = morphfield.check(by_id(masks))
    assert (found.status == "ok").all() and found.region_share.min() < 0.7 < found.region_share.max()


@pytest.mark.parametrize("kind", ["planes", "paint"])
def test_a_region_drawn_on_one_subject_is_carried_to_all(bones, kind, tmp_path):
    if kind == "planes":
        plane = {"type": "Plane", "coordinateSystem": "RAS", "center": [0, 0, -25], "normal": [0, 0, 1]}
        (file := tmp_path / "region.mrk.json").write_text(json.dumps({"markups": [plane]}))
    else:
        painted = pv.PolyData.from_regular_faces(bones[0].points, bones[0].faces)
        painted["top"] = (bones[0].points[:, 2] > -25).astype(int)
        painted.save(file := tmp_path / "region.vtp")
    shapes = by_id([each.moved(each.points + np.array([0, 0, 10 * k])) for k, each in enumerate(bones[:5])])
    morphfield.build(dict(list(shapes.items())[:4]), region=file, subject="s00", points=400, output=tmp_path / "study")
    points = (
        morphfield.load(tmp_path / "study").points | morphfield.fit(tmp_path / "study", {"s04": shapes["s04"]}).points
    )
    lowest = [own[:, 2].min() - 10 * k for k, own in enumerate(points.values())]
    np.testing.assert_allclose(lowest, -25, atol=4)
    with pytest.raises(InputError, match="on which subject"):
        morphfield.build(shapes, region=file)


@pytest.mark.parametrize("keep_size", [False, True])
def test_a_marginal_model_is_the_model_of_those_points(rng, keep_size):
    shapes = (fins(1)[0].resampled(30).points * rng.lognormal(0, 0.01, (40, 1, 1))) + rng.normal(0, 0.05, (40, 30, 2))
    cells = Outline(shapes[0]).cells
    found, direct = (
        PointModel.fit(shapes, cells, keep_size).marginal(range(10)),
        PointModel.fit(shapes[:, :10], cells[:9], keep_size),
    )
    np.testing.assert_allclose(found.variances[:8], direct.variances[:8], rtol=0.05)
    np.testing.assert_array_equal(found.cells, direct.cells)
    assert keep_size or np.hypot(found.size.spread, np.linalg.norm(found.size.slopes)) == pytest.approx(
        np.hypot(direct.size.spread, np.linalg.norm(direct.size.slopes)), rel=0.05
    )
