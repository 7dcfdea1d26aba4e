"""Errors in the data stay out of the model, and anatomy stays in."""

import numpy as np
import pandas as pd
import pytest
from support import by_id, fins, run, shaft_picture, write_outlines

import morphfield
from morphfield.geometry.plane import Plane
from morphfield.io.formats import write_shape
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


def test_a_short_new_subject_with_everyones_base_is_no_error(rng):
    study = morphfield.build(by_id(shaft_picture(rng, 240, 270) for _ in range(6)))
    assert morphfield.fit(study, [shaft_picture(rng, 140, 270)]).subjects.status.tolist() == ["ok"]
    assert morphfield.fit(study, [shaft_picture(rng, 999, 140)]).subjects.status.tolist() == ["failed"]
    shapes = by_id([*(shaft_picture(rng, 240, 270) for _ in range(6)), shaft_picture(rng, 999, 120)])
    assert list(morphfield.build(shapes).excluded) == ["s06"]


def test_routine_repairs_take_one_line_and_decisions_come_last(tmp_path):
    shapes = fins(8)
    for shape in shapes[:4]:
        step = (shape.points[11] - shape.points[10]) / 3
        across = step[::-1] * [1, -1]
        shape.points[11:14] = shape.points[10] + [3 * step + across, 2 * step + 2 * across, 3 * step - across]
    folder = write_outlines(tmp_path / "in", [*shapes, scaled(fins(1, seed=4)[0], 25.4)])
    lines = run("build", folder, "-o", tmp_path / "study").stderr.splitlines()
    assert sum("small loop" in line for line in lines) == 1 and "--include" in lines[-2] and "s08" in lines[-2]
