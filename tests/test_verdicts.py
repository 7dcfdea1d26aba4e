"""Errors in the data stay out of the model, anatomy stays in, and cut subjects share a region."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support import by_id, fins, mirror, run, write_outlines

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
from morphfield.io.formats import write_shape
from morphfield.models.point_model import PointModel
from morphfield.regions.ends import boundary_of
from morphfield.regions.region import clipped
from morphfield.synthetic.awkward import figure_with_limbs

TABLE = pd.DataFrame({"id": list(by_id(range(14))), "group": list("ab" * 7)})


def scaled(shape, factor):
    return shape.moved(shape.points * factor)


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


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (lambda fin: scaled(fin, 10), "another unit"),
        (lambda fin: scaled(fin, 1 / 25.4), "another unit"),
    ],
)
def test_an_error_shapes_nothing_is_drawn_and_can_be_included(error, words, tmp_path):
    shapes = by_id(fins(15))
    shapes["s14"] = error(shapes["s14"])
    study = morphfield.build(shapes, table=TABLE, output=tmp_path / "study")
    clean = morphfield.build(dict(list(shapes.items())[:14]), table=TABLE)
    assert study.subjects.status["s14"] == "excluded" and words in study.subjects.note["s14"]
    np.testing.assert_allclose(study.model.variances, clean.model.variances)
    assert "<svg" in (tmp_path / "study/report.html").read_text("utf-8").partition('id="errors"')[2][:600]
    assert list(morphfield.compare(tmp_path / "study", test="group", permutations=19).summary["left_out"]) == ["s14"]

    morphfield.build(shapes, table=TABLE, include="S14", output=tmp_path / "kept")
    kept = morphfield.compare(tmp_path / "kept", test="group", permutations=19, output=tmp_path / "groups")
    assert words in kept.summary["kept_against_verdict"]["s14"] and words in (
        tmp_path / "groups/report.html"
    ).read_text("utf-8")

    new = {"bad": shapes["s14"], "good": fins(1, seed=5)[0]}
    assert list(morphfield.fit(clean, new).subjects.status) == ["failed", "ok"]
    predictions = morphfield.classify(clean, target="group", new=new).predictions
    assert predictions.role["bad"] == "failed" and list(predictions.predicted[["bad", "good"]].isna()) == [True, False]


def test_a_lone_flat_end_that_no_file_shows_to_be_a_cut_makes_an_outlier():
    shapes = by_id([*fins(14), cut_short(fins(15)[14], 0.25)])
    study, clean = morphfield.build(shapes), morphfield.build(dict(list(shapes.items())[:14]))
    assert study.outside_modes == ("s14",) and "may be a flat cut" in study.subjects.note["s14"]
    np.testing.assert_allclose(study.model.variances, clean.model.variances)
    assert morphfield.fit(clean, [shapes["s14"]]).subjects.outlier.tolist() == [True]


def test_a_transformer_learns_without_an_error_and_gives_it_a_row(caplog):
    shapes = [*fins(8), scaled(fins(1, seed=3)[0], 1000)]
    model = morphfield.ShapeModel(n_modes=2).fit(shapes)
    caplog.clear()
    assert len(model.study_.ids) == 8 and np.isfinite(model.transform(shapes)).all() and "another unit" in caplog.text


def test_limbs_in_any_posture_are_never_ok_and_wrong(rng, tmp_path):
    for k in range(6):
        write_shape(tmp_path / "in", f"s{k}", figure_with_limbs(rng.uniform(-1.3, 1.3, (4, 2)))[0])
    result = run("build", tmp_path / "in", "-o", tmp_path / "study", "--points", 800)
    assert result.exit_code == 2 and "different postures" in result.output
    assert (
        "as fitted" in (tmp_path / "study/report.html").read_text("utf-8")
        and not (tmp_path / "study/model.h5").exists()
    )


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


def shaft_picture(rng, length, rows):
    """A bone with a head and a knob, whose shaft stops at the row `length`, or at the picture's edge."""
    y, x = np.indices((rows, 110))
    a, b = rng.normal(1, 0.04, 2)
    shaft = (np.abs(x - 45 - 0.03 * y) < 12 * a) & (y > 40) & (y + 0.1 * rng.uniform(-1, 1) * (x - 45) < length)
    return shaft | (np.hypot(x - 65, y - 40) < 23 * b) | (np.hypot(x - 30, y - 62) < 15)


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


def test_a_short_new_subject_with_everyones_base_is_no_error(rng):
    study = morphfield.build(by_id(shaft_picture(rng, 240, 270) for _ in range(6)))
    assert morphfield.fit(study, [shaft_picture(rng, 140, 270)]).subjects.status.tolist() == ["ok"]
    assert morphfield.fit(study, [shaft_picture(rng, 999, 140)]).subjects.status.tolist() == ["failed"]
    shapes = by_id([*(shaft_picture(rng, 240, 270) for _ in range(6)), shaft_picture(rng, 999, 120)])
    assert list(morphfield.build(shapes).excluded) == ["s06"]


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


def test_outlines_whose_ends_are_all_far_apart_are_open(rng):
    along = np.linspace(0, 1, 80)
    arcs = [np.column_stack([along, height * np.sin(3 * along)]) for height in rng.normal(0.4, 0.05, 6)]
    study = morphfield.build(arcs[:5])
    assert not study.shape(study.ids[0]).closed and not study.subjects.note.str.contains("ends").any()
    assert morphfield.fit(study, arcs[5:]).subjects.mean_gap.max() < 1e-3


def test_tips_that_touch_in_one_subject_are_parted(rng):
    x, y = np.indices((120, 120)) - 60.0
    rings = [(np.abs(np.hypot(x, y / rng.normal(1, 0.03)) - 35) < 8) for _ in range(6)]
    masks = [ring & ~((x > 0) & (np.abs(y) < 4)) for ring in rings]
    masks[0] |= (np.abs(x - 35) < 1) & (np.abs(y) < 5)
    subjects = morphfield.build(by_id(masks)).subjects
    assert "parted" in subjects.note["s00"] and subjects.area["s00"] == pytest.approx(subjects.area.median(), rel=0.1)


def test_a_cavity_that_most_have_closed_is_filled_in_the_rest(rng):
    places, masks = np.indices((44, 36, 32)).transpose(1, 2, 3, 0) - [22.0, 18, 16], []
    solids = [lengths(places / rng.normal([18, 14, 12], 0.5)) < 1 for _ in range(5)]
    masks = [solid & ~ndimage.binary_erosion(solid, iterations=3) for solid in solids]
    masks[0] &= ~((lengths(places[..., 1:]) < 1.5) & (places[..., 0] > 0))
    found = morphfield.check(by_id([Volume(mask, np.eye(3), np.zeros(3)) for mask in masks]))
    np.testing.assert_allclose(found.volume, np.sum(solids, axis=(1, 2, 3)), rtol=0.01)


def test_a_few_labels_are_merged_by_name_and_many_need_a_choice(caplog):
    caplog.set_level(logging.INFO, "morphfield")
    x, y = np.indices((60, 60)) - 30
    masks = {
        count: [(np.hypot(x, y / k) < 15) * (1 + (x + 30) // 4 % count) for k in (0.8, 1, 1.2)] for count in (2, 6)
    }
    morphfield.check(masks[2])
    assert "labels 1, 2 were merged" in caplog.text
    with pytest.raises(InputError, match=r"6 labels \(1, 2, 3, 4, 5, 6\).*label='all'"):
        morphfield.check(masks[6])
    assert list(morphfield.check(masks[6], label="all").area) == list(morphfield.check(masks[2]).area)


def test_routine_repairs_take_one_line_and_decisions_come_last(tmp_path):
    shapes = fins(8)
    for shape in shapes[:4]:
        step = (shape.points[11] - shape.points[10]) / 3
        across = step[::-1] * [1, -1]
        shape.points[11:14] = shape.points[10] + [3 * step + across, 2 * step + 2 * across, 3 * step - across]
    folder = write_outlines(tmp_path / "in", [*shapes, scaled(fins(1, seed=4)[0], 25.4)])
    lines = run("build", folder, "-o", tmp_path / "study").stderr.splitlines()
    assert sum("small loop" in line for line in lines) == 1 and "--include" in lines[-2] and "s08" in lines[-2]
