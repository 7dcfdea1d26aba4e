"""Stored landmarks, regions and measures: in a study, in later subjects and in samples."""

import json

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
from scipy.spatial.transform import Rotation
from support import by_id, fins, run

import morphfield
from morphfield import InputError, PointModel
from morphfield.geometry.arrays import lengths
from morphfield.geometry.mesh import Mesh
from morphfield.models.conditioning import Condition

TOML = """
[constructs]
shaft_axis = { line = "paint 2", towards = "top" }
ball = { sphere = "paint 1" }
floor = { plane = "paint 3" }

[measures]
height = { distance = ["top", "floor"] }
radius = { radius = "ball" }
Tilt = { angle = ["shaft_axis", "floor"] }
band = { area = "paint 2" }
"""
SPAN = {"measures": {"span": {"distance": ["a", "B"]}, "corner": {"angle": ["a", "b", "c"]}}}


def peg(radius, height):
    """A cylinder with a flat floor, and half a ball on top at this height."""
    ball = pv.Sphere(radius=1, theta_resolution=24, phi_resolution=33)
    points = np.array(ball.points, dtype=float)
    polar, outward = np.arccos(points[:, 2].clip(-1, 1)) / np.pi * 32, points[:, :2]
    outward = outward / np.maximum(lengths(outward), 1e-9)[:, None]
    across = radius * np.where(polar < 10, np.sin(polar * np.pi / 20), np.minimum((32 - polar) / 6, 1))
    up = np.where(polar < 10, height + radius * np.cos(polar * np.pi / 20), height * np.maximum(26 - polar, 0) / 16)
    return Mesh.of(np.column_stack([across[:, None] * outward, up]), ball.regular_faces)


@pytest.fixture(scope="module")
def pegs(tmp_path_factory):
    """The folder of a study of pegs with measures, and their true radii and heights."""
    root, rng = tmp_path_factory.mktemp("pegs"), np.random.default_rng(0)
    sizes = pd.DataFrame({"r": rng.normal(10, 1, 12), "h": rng.normal(40, 4, 12)}, list(by_id(range(12))))
    turns = Rotation.random(12, random_state=0).as_matrix()
    turns[0] = np.eye(3)
    shapes = {id_: peg(*row) for id_, row in sizes.iterrows()}
    shapes = {id_: mesh.moved(mesh.points @ turn) for (id_, mesh), turn in zip(shapes.items(), turns, strict=True)}
    study = morphfield.build(shapes, method="given", mirror="never")
    painted = pv.PolyData.from_regular_faces(shapes["s00"].points, shapes["s00"].faces)
    up = painted.cell_centers().points[:, 2] / sizes.h.iloc[0]
    painted.cell_data["paint"] = np.select([up > 1.05, (up > 0.5) & (up < 0.75), up < 1e-6], [1, 2, 3])
    painted.subdivide(2).save(root / "paint.vtp")
    study = morphfield.update(
        study, annotate={"top": [0, 0, sizes.iloc[0].sum()]}, subject="s00", output=root / "study"
    )
    (root / "measures.toml").write_text(TOML)
    options = ["--annotate", root / "paint.vtp", "--from", "s00", "--measures", root / "measures.toml"]
    assert run("update", root / "study", *options, "-o", root / "study").exit_code == 0
    return root / "study", sizes


@pytest.fixture(scope="module")
def marked_fins(fin_study):
    """A study of outlines, three of which are marked at the same points."""
    study = morphfield.load(fin_study)
    rows = [
        (id_, name, *study.points[id_][k]) for id_ in study.ids[:3] for name, k in {"a": 3, "b": 40, "c": 70}.items()
    ]
    marks = pd.DataFrame(rows, columns=["id", "landmark", "x", "y"])
    return morphfield.update(study, annotate=marks, measures=SPAN)


def test_constructs_on_painted_regions_give_the_true_measures(pegs):
    folder, sizes = pegs
    table = pd.read_csv(folder / "subjects.csv", index_col="id")
    np.testing.assert_allclose(table.radius, sizes.r, rtol=1e-3)
    np.testing.assert_allclose(table.height, sizes.r + sizes.h, rtol=1e-3)
    np.testing.assert_allclose(table.Tilt, 90, atol=0.2)
    np.testing.assert_allclose(table.band, 2 * np.pi * sizes.r * sizes.h / 4, rtol=0.03)
    # The band is wider than it is long, so its axis is not its longest direction.
    known = morphfield.load(folder).annotations.construction(peg(10, 40).points[None]).known
    np.testing.assert_allclose(known["shaft_axis"].direction, [[0, 0, 1]], atol=5e-3)
    assert set(pv.read(folder / "points" / "s05.vtk")["paint"]) == {0, 1, 2, 3}
    assert list(pd.read_csv(folder / "mean" / "landmarks.csv").landmark) == ["top"]


def test_a_shared_model_measures_new_subjects_and_meets_measures(pegs, tmp_path):
    morphfield.export(pegs[0], to="model", output=tmp_path / "model")
    assert b"s00" not in (tmp_path / "model" / "model.h5").read_bytes()
    morphfield.fit(tmp_path / "model", {"new": peg(9, 44)}, output=tmp_path / "fit")
    assert morphfield.load(tmp_path / "fit").subjects.height["new"] == pytest.approx(53, rel=1e-3)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "fit" / "landmarks.csv")[list("xyz")], [[0, 0, 53]], atol=0.01)
    morphfield.sample(tmp_path / "model", at={"height": 54}, output=tmp_path / "at")
    assert pd.read_csv(tmp_path / "at" / "subjects.csv").height[0] == pytest.approx(54)


def test_samples_meet_several_measures_at_once(pegs, tmp_path):
    result = run("sample", pegs[0], "--at", "RADIUS=11", "--at", "height=47,5", "--count", 3, "-o", tmp_path)
    assert result.exit_code == 0
    for id_, top in pd.read_csv(tmp_path / "landmarks.csv", index_col="id")[list("xyz")].iterrows():
        points = pv.read(tmp_path / "points" / f"{id_}.vtk").points
        assert lengths(points - top.to_numpy()).max() == pytest.approx(np.hypot(47.5, 11), rel=5e-3)
    for at, cause in [
        ({"radius": 25}, r"radius=25: .* radius is 10"),
        ({"Tilt": 60}, "no plausible"),
        ({"radius": "9mm"}, "a number"),
    ]:
        with pytest.raises(InputError, match=cause):
            morphfield.sample(pegs[0], at=at)


def test_a_table_gives_covariates_or_the_values_of_each_sample(marked_fins, tmp_path):
    spans = marked_fins.subjects.span
    (tmp_path / "rows.csv").write_text(f"ID;span;group\nshort;{spans.min():.1f};a\n\nlong;{spans.max():.1f};\n")
    morphfield.sample(marked_fins, table=tmp_path / "rows.csv", output=tmp_path / "rows")
    written = pd.read_csv(tmp_path / "rows" / "subjects.csv", index_col="id").span
    np.testing.assert_allclose(written[["short", "long"]], [round(spans.min(), 1), round(spans.max(), 1)], rtol=1e-5)
    doubled = pd.DataFrame({"id": list(marked_fins.ids), "months": 12 * marked_fins.subjects.age.to_numpy()})
    by_months = morphfield.sample(marked_fins, at={"months": 480}, table=doubled)
    np.testing.assert_allclose(by_months, morphfield.sample(marked_fins, at={"age": 40}), atol=1e-6)


def test_conditioning_on_a_linear_measure_is_the_gaussians_own(rng):
    model = PointModel.fit(rng.normal(size=(9, 6, 2)) * 0.1 + rng.normal(size=(6, 2)), keep_size=True)
    weights, covariance = rng.normal(size=12), model.gaussian.factor.T @ model.gaussian.factor
    spread = np.sqrt(weights @ covariance @ weights)
    wanted = np.array([weights @ model.gaussian.mean + 2 * spread])
    condition = Condition(model, lambda shapes: shapes.reshape(-1, 12) @ weights[:, None], wanted)
    gain, scores = covariance @ weights / spread, condition.likeliest()
    np.testing.assert_allclose(condition.shapes(scores[None]).ravel(), model.gaussian.mean + 2 * gain, atol=1e-6)
    draws = condition.shapes(condition.drawn(scores, rng, 20000)).reshape(-1, 12)
    np.testing.assert_allclose(np.cov(draws.T), covariance - np.outer(gain, gain), atol=0.03 * covariance.max())


def test_measures_are_columns_of_questions_and_of_later_subjects(marked_fins):
    def span(study):
        return [np.linalg.norm(points[3] - points[40]) for points in study.points.values()]

    np.testing.assert_allclose(marked_fins.subjects.span, span(marked_fins))
    assert marked_fins.summary["measures"]["span"]["error"] == pytest.approx(0, abs=1e-6)
    assert morphfield.compare(marked_fins, test="corner", where="span>0", permutations=99).summary["finding"]
    later = morphfield.update(marked_fins, {"new": fins(1, seed=7)[0]}, exclude="s00")
    np.testing.assert_allclose(later.subjects.span[list(later.ids)], span(later), rtol=1e-6)
    assert list(later.marked.landmarks) == ["s01", "s02"]


def test_a_slip_on_one_subject_shows_in_its_error_and_is_outvoted(marked_fins):
    points = marked_fins.points["s05"]
    slipped = morphfield.update(marked_fins, annotate={"A": points[8], "b": points[40]}, subject="s05")
    np.testing.assert_allclose(slipped.subjects.span, marked_fins.subjects.span, rtol=1e-4)
    error = np.linalg.norm(points[3] - points[40]) - np.linalg.norm(points[8] - points[40])
    assert slipped.marked.errors["s05"] == {"span": pytest.approx(error, rel=1e-4)}
    named = morphfield.update(slipped, corrections={"landmarks": {"a": 8}})
    np.testing.assert_allclose(named.landmarks.loc[("s07", "a")], named.points["s07"][8])


def test_stored_landmarks_complete_a_subject_with_intervals_and_are_exported(marked_fins, tmp_path):
    whole = morphfield.fit(marked_fins, {"new": fins(1, seed=7)[0]})
    whole.landmarks.loc["new"].to_csv(tmp_path / "new.csv")
    row = morphfield.fit(marked_fins, tmp_path / "new.csv", partial=True).subjects.iloc[0]
    assert row.span_low < whole.subjects.span["new"] < row.span_high < 1.1 * row.span
    morphfield.export(marked_fins, to="markups", output=tmp_path / "markups")
    marks = json.loads((tmp_path / "markups" / "stored_landmarks" / "s04.mrk.json").read_text())["markups"][0]
    assert {mark["label"]: mark["position"][0] for mark in marks["controlPoints"]} == marked_fins.landmarks.x[
        "s04"
    ].to_dict()
    morphfield.export(marked_fins, to="tps", output=tmp_path / "tps")
    assert (tmp_path / "tps" / "stored_landmarks" / "landmarks.tps").read_text().count("LM=3") == 10


def test_a_study_of_landmarks_is_measured_by_their_numbers(rng):
    shapes = by_id(rng.normal(size=(5, 6, 3)) * 0.05 + rng.normal(size=(6, 3)))
    study = morphfield.update(
        morphfield.build(shapes, kind="landmarks"), measures={"measures": {"d": {"distance": [1, 6]}}}
    )
    np.testing.assert_allclose(study.subjects.d, [np.linalg.norm(points[0] - points[5]) for points in shapes.values()])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[measures]\nh = {distance = ["top", "tpo"]}', "measure 'h' names 'tpo'.* did you mean top"),
        ('[constructs]\na = {mean = ["b"]}\nb = {mean = ["top", "a"]}', "cycle: '.' needs '.' needs"),
        ('[constructs]\nflat = {sphere = "paint 3"}', "construct 'flat': .* lie in a plane"),
        ('[constructs]\nfew = {sphere = ["top"]}', "construct 'few': a sphere needs 4"),
        ('[constructs]\nl = {line = ["top", "top"]}', "construct 'l': .* fix no line"),
        ('[measures]\nr = {radius = "top"}', "measure 'r': 'top' is a point, and a sphere is needed"),
        ('[measures]\nsize = {area = "paint 1"}', "measure 'size' has the name of"),
        ('[measures]\nr = {volume = "paint 1"}', "give exactly one of distance"),
        ('[measures]\nr = __import__("os")', "not TOML"),
        ("a = " + "[" * 5000, "not TOML"),
    ],
    ids=range(10),
)
def test_a_bad_measure_is_refused_with_its_name_and_cause(pegs, tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=f"bad.toml: .*{cause}"):
        morphfield.update(pegs[0], measures=tmp_path / "bad.toml")
