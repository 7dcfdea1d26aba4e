"""Prediction, transfer, meshes for simulation, and scikit-learn."""

import json
import pickle

import meshio
import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import statsmodels.formula.api as smf
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from support import beans, by_id, fins, mirror, run, write_outlines

import morphfield
from morphfield import InputError, Outline, ShapeModel, Volume
from morphfield.geometry.arrays import lengths, rms_radius
from morphfield.geometry.intersections import crossing_cells
from morphfield.geometry.raster import voxelised
from morphfield.geometry.similarity import Similarity
from morphfield.io.shapes.meshes import write_mesh
from morphfield.io.shapes.volumes import write_volume
from morphfield.synthetic.cohorts import random_pose, sphere

MARKS = [5, 100, 400]


def aged(age, female, rng=None):
    x, y = fins(1)[0].points[::4].T
    noise = np.zeros(4) if rng is None else rng.normal(0, 0.01, 4)
    points = np.column_stack(
        [x + (age / 8000 + noise[0] / 10) * y**2, y * (1 + 0.15 * female + noise[1]) + noise[2] * x]
    )
    return points * np.exp(age / 300 - 0.1 * female + noise[3])


@pytest.fixture(scope="module")
def posed():
    """A study of beans in random poses, one of them mirrored, and those beans."""
    rng = np.random.default_rng(0)
    shapes = by_id((mirror(b) if k == 1 else b).transformed(random_pose(rng, 3)) for k, b in enumerate(beans(6)))
    return morphfield.build(
        shapes, points=500, mirror="id2=x", table=pd.DataFrame({"id": list(shapes), "id2": list("oxoooo")})
    ), shapes


def test_shape_and_size_are_predicted_and_their_regions_cover(rng, tmp_path, caplog):
    table = pd.DataFrame({"id": list(by_id(range(80))), "age": rng.uniform(20, 80, 80), "sex": list("FM" * 40)})
    shapes = [aged(row.age, row.sex == "F", rng) for row in table.itertuples()]
    study = morphfield.build(by_id(shapes), table=table, method="given")
    (found,) = morphfield.sample(study, at=["age=70", "sex=f"], output=tmp_path)

    def off(shape, true):
        pose = Similarity.between(shape, true)
        return lengths(pose(shape) - true).mean() + abs(rms_radius(shape) - rms_radius(true))

    assert off(found, aged(70, True)) < 0.1 * off(study.model.mean, aged(70, True))
    errors = json.loads((tmp_path / "summary.json").read_text())["prediction"]
    assert errors["error"] < 0.3 * errors["error_of_mean"]
    model = morphfield.predict(study, {"age": 70, "sex": "F"})
    np.testing.assert_allclose(model.mean, found)
    low, high = np.quantile(model.sample(rng, 3000), [0.025, 0.975], axis=0)
    new = np.array([aged(70, True, rng) for _ in range(1000)])
    new = model.superimpose(new) * (rms_radius(new) / rms_radius(model.superimpose(new)))[:, None, None]
    assert 0.92 < ((new > low) & (new < high)).mean() < 0.98
    assert rms_radius(morphfield.sample(study, at="size=20")[0]) == pytest.approx(20)
    morphfield.sample(study, at="age=120", count=2)
    assert "outside the cohort's range" in caplog.text
    for at, cause in (
        ("sex=X", "has F, M"),
        ("height=2", "its columns are"),
        ("age=old", "give a number"),
        ("age=1e6", "far outside"),
    ):
        with pytest.raises(InputError, match=cause):
            morphfield.sample(study, at=at)


def test_a_table_of_scores_gives_a_shape_for_each_row(fin_study, tmp_path):
    (tmp_path / "scores.csv").write_text("ID;PC2;Mode_1\nwide;1,5;-1\n../x;0;2\n")
    assert run("sample", fin_study, "--scores", tmp_path / "scores.csv", "-o", tmp_path / "out").exit_code == 0
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out/points/wide.csv"), morphfield.load(fin_study).model.instance([-1, 1.5])
    )
    assert len(list((tmp_path / "out/points").iterdir())) == 2


def test_crossings_are_found_and_only_real_ones():
    ball = sphere(3)
    assert not len(crossing_cells(ball)) and not len(crossing_cells(fins(1)[0]))
    pushed = ball.points.copy()
    pushed[0] *= -1.3
    assert (ball.faces[crossing_cells(ball.moved(pushed))] == 0).any(axis=(1, 2)).mean() == 1
    assert len(crossing_cells(Outline(np.array([[0, 0], [1, 1], [1, 0], [0, 1.0]])))) == 1


def test_a_sample_that_stays_invalid_is_named_and_kept_apart(posed, tmp_path, caplog):
    morphfield.sample(posed[0], scores=[[0, 0], [60, -60]], format="stl", output=tmp_path)
    assert (
        pd.read_csv(tmp_path / "subjects.csv").status.tolist() == ["ok", "invalid"]
        and "sample_002 is invalid" in caplog.text
    )
    assert [path.name for path in (tmp_path / "points").iterdir()] == ["sample_001.vtk"]
    assert pv.read(tmp_path / "meshes/sample_001.stl").volume == pytest.approx(
        pv.read(tmp_path / "points/sample_001.vtk").volume, rel=1e-4
    )


def tetrahedra(surface):
    """Its voxels, cut up."""
    mask = voxelised(surface, 1.0)
    grid = pv.ImageData(dimensions=np.add(mask.values.shape, 1), spacing=(1,) * 3, origin=mask.origin - 0.5)
    solid = grid.extract_cells(np.flatnonzero(mask.values.ravel("F"))).triangulate()
    return np.array(solid.points, dtype=float), solid.cells_dict[pv.CellType.TETRA]


@pytest.mark.parametrize("id_", ["s00", "s01"])
def test_a_tetrahedral_mesh_follows_the_sample_and_keeps_its_numbers_and_sets(posed, tmp_path, id_):
    (study, shapes), path = posed, tmp_path / "bone.inp"
    points, cells = tetrahedra(shapes[id_])
    nodes = "".join(f"{10 * k + 7}, {x}, {y}, {z}\n" for k, (x, y, z) in enumerate(points))
    rest = "*ELEMENT, TYPE=C3D4, ELSET=BONE\n" + "".join(
        f"{k + 1}, {', '.join(map(str, 10 * c + 7))}\n" for k, c in enumerate(cells)
    )
    rest += "*ELSET, ELSET=HEAD\n1, 2, 3\n*MATERIAL, NAME=CORTICAL\n"
    path.write_text(f"*HEADING\nmine\n*NODE\n{nodes}{rest}")
    (sample,) = morphfield.sample(study, scores=[2], template=path, frame="mean", output=tmp_path / "out")
    written = tmp_path / "out/meshes/sample_001.inp"
    assert written.read_text().endswith(rest) and "\n17, " in written.read_text()
    moved = meshio.read(written).points
    signs = [np.sign(np.linalg.det(each[cells[:, 1:]] - each[cells[:, :1]])) for each in (points, moved)]
    np.testing.assert_array_equal(*signs)
    np.testing.assert_allclose(np.ptp(moved, axis=0), np.ptp(sample, axis=0), atol=2.5)

    meshio.write(tmp_path / "ras.vtu", meshio.Mesh(points * [-1, -1, 1] / 1000, [("tetra", cells)]))
    with pytest.raises(InputError, match=r"RAS.*metres"):
        morphfield.sample(study, template=tmp_path / "ras.vtu", subject=id_, output=tmp_path / "other")


def test_landmarks_distances_and_angles_are_carried_to_every_subject(posed, tmp_path):
    study, shapes = posed
    rows = "".join(
        f"id,{-x},{-y},{z},0,0,0,1,1,1,0,L{k},,\n" for k, (x, y, z) in enumerate(shapes["s02"].points[MARKS])
    )
    (tmp_path / "marks.fcsv").write_text("# CoordinateSystem = RAS\n" + rows)
    found = morphfield.transfer(study, tmp_path / "marks.fcsv", subject="s02", output=tmp_path / "out")
    written = pd.read_csv(tmp_path / "out/landmarks.csv")
    assert list(written) == ["id", "landmark", "x", "y", "z"]
    true = np.array([shape.points[MARKS] for shape in shapes.values()])
    assert lengths(written[list("xyz")].to_numpy() - true.reshape(-1, 3)).mean() < 0.8
    np.testing.assert_allclose(found.measurements["distance L0 to L1"], lengths(true[:, 0] - true[:, 1]), atol=1.5)
    arms = true[:, [0, 2]] - true[:, [1]]
    angles = np.degrees(np.arccos((arms[:, 0] * arms[:, 1]).sum(axis=1) / lengths(arms).prod(axis=1)))
    np.testing.assert_allclose(found.angle("L0", "L1", "L2"), angles, atol=6)
    with pytest.raises(InputError, match=r"lies .* from s02; it seems to be in RAS"):
        morphfield.transfer(study, {"a": true[2, 0] * [-1, -1, 1]}, subject="s02")


def test_regions_values_and_intensities_are_carried(posed, tmp_path):
    (study, shapes), along = posed, sphere().points[:, 0]
    painted = pv.PolyData.from_regular_faces(shapes["s00"].points, shapes["s00"].faces)
    painted["part"], painted["stress"] = (along > 0.3) * 4, along
    painted.save(tmp_path / "painted.vtp")
    grids = {id_: voxelised(shape, 2.0) for id_, shape in shapes.items()}
    images = {
        id_: Volume(g.to_world(np.moveaxis(np.indices(g.values.shape), 0, -1))[..., 2], g.axes, g.origin)
        for id_, g in grids.items()
    }
    found = morphfield.transfer(study, tmp_path / "painted.vtp", subject="s00", images=images, output=tmp_path / "out")
    areas = [shape.vertex_areas[along > 0.3].sum() for shape in shapes.values()]
    np.testing.assert_allclose(found.measurements["area part"], areas, rtol=0.07)
    written = pv.read(tmp_path / "out/points/s04.vtk")
    nearest = lengths(written.points[:, None] - shapes["s04"].points).argmin(axis=1)
    assert np.abs(written["stress"] - along[nearest]).mean() < 0.06 and set(written["part"]) == {0, 4}
    np.testing.assert_allclose(written["intensity"], written.points[:, 2], atol=1e-6)


def test_a_subjects_own_labels_cover_all_of_it(posed, tmp_path):
    study, shapes = posed
    mask = voxelised(shapes["s01"], 1.0)
    mask.values[: len(mask.values) // 2] *= 2
    write_volume(tmp_path / "labels.nii", mask)
    found = morphfield.transfer(study, tmp_path / "labels.nii", subject="s01")
    assert set(found.arrays["region"]) == {1, 2}
    assert found.measurements.loc["s01"].sum() == pytest.approx(shapes["s01"].area, rel=0.03)


def test_nastran_files_hold_the_sample(posed, tmp_path):
    (sample,) = morphfield.sample(posed[0], scores=[1], format="bdf", output=tmp_path)
    np.testing.assert_allclose(meshio.read(tmp_path / "meshes/sample_001.bdf").points, sample, atol=1e-7)


def test_the_transformer_clones_pickles_keeps_order_and_undoes_itself(tmp_path, monkeypatch):
    paths = sorted(write_outlines(tmp_path / "in", fins(11)).iterdir())
    monkeypatch.chdir(tmp_path)
    model = clone(ShapeModel(None, points=64)).fit(paths[::-1])
    rows = pickle.loads(pickle.dumps(model)).transform([paths[3], fins(1, seed=8)[0].points, paths[0]])
    assert rows.shape == (3, 11) and list(model.get_feature_names_out()[-2:]) == ["mode_10", "log_size"]
    back, own = model.inverse_transform(rows)[0], model.study_.points["s03"]
    assert Similarity.between(back, own).scale == pytest.approx(1)
    np.testing.assert_allclose(Similarity.between(back, own)(back), own, atol=1e-6)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    with pytest.raises(InputError, match="3 distinct"):
        model.transform([paths[0], np.zeros((5, 2))])


def test_the_transformer_keeps_the_modes_that_hold_a_share_of_the_variance(rng):
    shapes = np.array([aged(rng.uniform(20, 80), k % 2, rng) for k in range(24)])
    shapes += rng.normal(0, 0.002 * shapes.std(), shapes.shape)
    model = ShapeModel(method="given", size=False).fit(shapes)
    kept, variances = model.transform(shapes).shape[1], model.study_.model.variances
    assert variances[: kept - 1].sum() < 0.95 * variances.sum() <= variances[:kept].sum() and kept < 10
    for wrong in (0, 1.0, 2.5, "all"):
        with pytest.raises(InputError, match="n_modes"):
            ShapeModel(wrong).fit(shapes)


def test_the_transformer_takes_a_generator_and_a_dictionary():
    shapes = [fin.points for fin in fins(5)]
    rows = ShapeModel(2, points=40).fit_transform(shapes)
    np.testing.assert_array_equal(ShapeModel(2, points=40).fit_transform(iter(shapes)), rows)
    model = ShapeModel(2, points=40).fit(by_id(shapes))
    assert model.study_.ids[0] == "s00"
    np.testing.assert_array_equal(model.transform({"b": shapes[3], "a": shapes[1]}), rows[[3, 1]])
    tags = get_tags(model).input_tags
    assert tags.string and tags.dict and not tags.two_d_array


def test_the_transformer_runs_in_a_grid_search(rng):
    female = np.arange(24) % 2 == 0
    shapes = np.array([aged(rng.uniform(20, 80), each, rng) for each in female])
    search = GridSearchCV(
        make_pipeline(ShapeModel(method="given"), LogisticRegression()),
        {"shapemodel__n_modes": [2, 3]},
        scoring="roc_auc",
        cv=3,
    )
    assert search.fit(shapes, female).best_score_ > 0.95


def test_an_array_may_have_any_name(demo_study, tmp_path):
    mesh, names = morphfield.load(demo_study).shape("bean_01"), ["path", "mesh", "space", "point_arrays"]
    write_mesh(tmp_path / "painted.vtk", mesh, "LPS", dict.fromkeys(names, mesh.points[:, 0]))
    morphfield.transfer(demo_study, tmp_path / "painted.vtk", subject="bean_01", output=tmp_path / "out")
    assert set(pv.read(tmp_path / "out/points/bean_02.vtk").point_data) == set(names)


def test_a_predictions_interval_is_students(rng):
    table = pd.DataFrame({"id": list(by_id(range(7))), "age": rng.uniform(20, 80, 7)})
    study = morphfield.build(by_id(aged(age, True, rng) for age in table.age), table=table, method="given")
    size = morphfield.predict(study, {"age": 60}).size
    fit = smf.ols("np.log(size) ~ age", study.subjects).fit().get_prediction({"age": [60]})
    half = 1.959964 * np.linalg.norm([size.spread, *size.slopes])
    np.testing.assert_allclose([size.log_mean - half, size.log_mean + half], fit.conf_int(obs=True)[0], rtol=1e-6)
