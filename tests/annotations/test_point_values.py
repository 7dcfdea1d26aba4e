"""Values at each point: how they are taken, kept, tested and judged."""

import h5py
import meshio
import numpy as np
import pandas as pd
import pytest
import pyvista as pv
from scipy.ndimage import gaussian_filter
from support import beans, by_id, mirror

import morphfield
from morphfield import InputError, plot
from morphfield.annotations.sampling import Probe, intensity_at
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.volume import Volume
from morphfield.geometry.widths import widths_of
from morphfield.grooming.subject import Coordinates
from morphfield.new_subjects.value_maps import z_scores

BALL = pv.Icosphere(radius=20, nsub=2)
TOP = BALL.points[:, 2] > 10
IDS = [f"s{k:02}" for k in range(24)]
TABLE = pd.DataFrame({"id": IDS, "group": ["a", "b"] * 12, "age": np.arange(24.0)})


def ball(rng, raised=0.0):
    mesh = BALL.copy()
    mesh.points = mesh.points * np.array([1, 1.2, 1.5]) * rng.normal(1, 0.03, 3)
    mesh["density"] = 100 + raised * TOP + rng.normal(0, 1, mesh.n_points)
    mesh.cell_data["size"] = np.full(mesh.n_cells, rng.normal(7))
    return mesh


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("values"), np.random.default_rng(0)
    meshes = {id_: ball(rng, 8 * (k % 2)) for k, id_ in enumerate(IDS)}
    for k, id_ in enumerate(IDS):
        meshes[id_]["density"][[0] if k < 5 else [1] if k > 8 else []] = np.nan
    (folder / "in").mkdir()
    for id_, mesh in meshes.items():
        mesh.save(folder / "in" / f"{id_}.vtp")
    names = ["density", "size", "width", "jacobian"]
    morphfield.build(folder / "in", method="given", table=TABLE, values=names, output=folder / "study", jobs=1)
    return folder, meshes, morphfield.load(folder / "study")


def test_a_curved_strip_has_its_width_up_to_its_ends():
    angles = np.linspace(0, 4, 100)
    arc = np.column_stack([np.cos(angles), np.sin(angles)])
    outline = Outline(np.vstack([30 * arc, 24 * arc[::-1]]))
    for shape in (outline, outline.reversed()):
        widths = widths_of(shape)
        assert np.nanmedian(widths) == pytest.approx(6, rel=0.02)
        assert np.nanmax(widths) < 6.01


def test_a_wall_that_passes_through_itself_has_no_width_there():
    along = np.linspace(0, 40, 81)
    half = np.column_stack([along, 3 - along / 10])
    widths = widths_of(Outline(np.vstack([half * [1, -1], half[::-1]])))
    assert np.isnan(widths[65:80]).all()
    assert np.nanmax(widths) < 6


def test_columns_of_outline_files_are_values_of_each_object(tmp_path):
    angles, rng, files = np.linspace(0, 2 * np.pi, 40, endpoint=False), np.random.default_rng(0), []
    for id_ in IDS[:5]:
        files.append({"id": id_, "a": tmp_path / f"a-{id_}.csv", "b": tmp_path / f"b-{id_}.csv"})
        for name, shift in {"a": 0, "b": 50}.items():
            x, y = shift + rng.normal(20, 1) * np.cos(angles), 9 * np.sin(angles)
            pd.DataFrame({"x": x, "y": y, "Strain": x + y}).to_csv(files[-1][name], index=False)
    pd.DataFrame(files).to_csv(tmp_path / "files.csv", index=False)
    study = morphfield.build(tmp_path / "files.csv", method="equal", values="strain", jobs=1).part("b")
    assert np.allclose(study.values["strain"], np.sum(list(study.points.values()), axis=2), atol=0.3)


@pytest.mark.parametrize("binary", [True, False])
def test_properties_of_ply_files_follow_mirrored_and_corrected_subjects(tmp_path, binary):
    for id_, bean in by_id(beans(4)).items():
        mesh = mirror(bean) if id_ == "s01" else bean
        cells, quality = [("triangle", mesh.faces.astype(np.int32))], {"quality": mesh.points.sum(axis=1)}
        meshio.write_points_cells(tmp_path / f"{id_}.ply", mesh.points, cells, quality, binary=binary)
    study = morphfield.build(tmp_path, points=200, values="Quality", mirror="never", jobs=1)
    study = morphfield.update(study, corrections={"subjects": {"s01": {"mirrored": True}}}, jobs=1)
    misses = study.values["Quality"] - np.sum(list(study.points.values()), axis=2)
    assert study.subjects.mirrored["s01"] and np.abs(misses).mean(axis=1).max() < 0.2


def test_a_thin_cortex_reads_its_own_intensity():
    radii = np.linalg.norm(np.indices((56, 56, 56)).T - 27.5, axis=-1)
    voxels = gaussian_filter(np.select([radii < 17, radii < 20], [200.0, 1500.0]), 0.6)
    bone = Mesh.of(np.array(BALL.points, dtype=float), BALL.regular_faces)
    probe = Probe({"bone": bone}, -bone.vertex_normals, Coordinates())
    task = probe, Volume(voxels, np.eye(3), np.full(3, -27.5))
    assert intensity_at(2, task).mean() == pytest.approx(1500, rel=0.15)
    assert intensity_at(0, task).mean() < 900


def test_intensities_are_read_inside_outlines_and_follow_an_update():
    rows, columns = np.indices((64, 64)) - 32
    masks = {id_: (rows / (12 + k)) ** 2 + (columns / 25) ** 2 < 1 for k, id_ in enumerate(IDS[:6])}
    images = {id_: gaussian_filter(mask * (100.0 + 10 * k), 0.6) for k, (id_, mask) in enumerate(masks.items())}
    study = morphfield.build({id_: masks[id_] for id_ in IDS[:5]}, method="equal", scale=0.5, jobs=1)
    study = morphfield.update(study, values=["intensity", "width"], images=images, depth=2, jobs=1)
    with pytest.raises(InputError, match="must be read for s05"):
        morphfield.update(study, {"s05": masks["s05"]}, jobs=1)
    study = morphfield.update(study, {"s05": masks["s05"]}, images={"s05": images["s05"]}, jobs=1)
    assert np.allclose(study.values["intensity"].T, 100 + 10 * np.arange(6), rtol=0.03)
    assert np.allclose(np.nanmax(study.values["width"], axis=1), 12 + np.arange(6), rtol=0.05)


def test_arrays_are_stored_and_written(cohort):
    folder, meshes, study = cohort
    assert np.allclose(study.values["density"], [mesh["density"] for mesh in meshes.values()], equal_nan=True)
    assert np.allclose(study.values["size (array)"][:, 0], [mesh["size"][0] for mesh in meshes.values()])
    assert np.allclose(pv.read(folder / "study/points/s03.vtk")["width"], study.values["width"][3])
    areas = np.array([mesh.area for mesh in meshes.values()])
    assert np.allclose(study.values["jacobian"].mean(axis=1), areas / areas.mean(), rtol=0.01)


def test_each_point_is_compared_among_those_who_have_it(cohort, tmp_path):
    study = cohort[2]
    result = morphfield.compare(study, test="group", adjust="age", permutations=199, output=tmp_path / "result")
    rows = result.tests[result.tests.level == "density"]
    design = np.column_stack([np.ones(24), TABLE.age, TABLE.group == "b"])
    assert rows.effect.iloc[0] == pytest.approx(np.linalg.lstsq(design[5:], study.values["density"][5:, 0])[0][2])
    assert np.isnan(rows.effect.iloc[1])
    assert ((rows.p_corrected < 0.05) == TOP)[2:].all()
    assert "The density differs" in result.summary["finding"]
    assert set(result.regions.direction[result.regions.level == "density"]) == {"higher"}
    assert "higher" in [ax.get_ylabel() or ax.get_xlabel() for ax in plot.effect(tmp_path / "result", "density").axes]


def test_values_classify_what_shape_cannot(cohort, tmp_path):
    summary = morphfield.classify(cohort[2], target="group", jobs=1, output=tmp_path / "result").summary
    assert summary["auc_density_only"] > 0.95
    assert summary["auc"] > summary["auc_shape_only"]


def test_what_is_lacking_is_named(cohort, caplog):
    meshes = dict(list(cohort[1].items())[:6])
    with pytest.raises(InputError, match=r"no input has an array 'densty'.*density"):
        morphfield.build(meshes, method="given", values="densty")
    meshes["s02"] = pv.PolyData(meshes["s02"].points, meshes["s02"].faces)
    study = morphfield.build(meshes, method="given", values="density", jobs=1)
    assert "'density' is missing for 1 subject: s02" in caplog.text
    assert np.isnan(study.values["density"][2]).all()
    with pytest.raises(InputError, match="s02"):
        morphfield.build(meshes, method="given", values="density", strict=True, jobs=1)


def test_values_follow_fits_updates_and_sharing(cohort, tmp_path):
    study, mesh = cohort[2], ball(np.random.default_rng(1))
    mesh["density"][20] = 80
    morphfield.export(study, to="model", output=tmp_path / "shared")
    (file,) = [path for path in [*tmp_path.rglob("*")] if path.is_file() and h5py.is_hdf5(path)]
    with h5py.File(file) as stored:
        assert "subjects" not in stored["values/0"]
    fits = [morphfield.fit(model, {"s01": mesh}, jobs=1) for model in (study, file)]
    assert np.nanargmin(fits[0].maps["density_centile"][0]) == 20
    assert np.allclose(fits[0].maps["density_z"][0, 2:], fits[1].maps["density_z"][0, 2:], atol=0.15)
    assert "s01: density" in plot.values(fits[0], "density", "s01").get_suptitle()
    updated = morphfield.update(study, {"new": mesh}, exclude="s00", jobs=1)
    assert np.allclose(updated.values["density"], [mesh["density"], *study.values["density"][1:]], equal_nan=True)


def test_controls_take_a_new_site_out_of_the_maps(cohort):
    rng = np.random.default_rng(2)
    meshes = {f"n{k}": ball(rng) for k in range(8)}
    for mesh in meshes.values():
        mesh["density"] += 5
    table = pd.DataFrame({"id": list(meshes), "site": "far", "group": "a", "age": [*range(7), 90]})
    options = {"table": table, "adjust": ["group", "age"], "jobs": 1}
    plain = morphfield.fit(cohort[2], meshes, **options).maps["density_z"]
    adapted = morphfield.fit(cohort[2], meshes, site="site", controls="group=a", **options).maps["density_z"]
    assert np.nanmean(plain) > 3
    assert abs(np.nanmean(adapted)) < 0.35
    assert np.isnan(adapted[7]).all()


def test_centiles_allow_for_covariates_and_gaps():
    rng = np.random.default_rng(0)
    ages = rng.normal(size=(230, 1))
    values = 5 * ages + rng.normal(size=(230, 400))
    values[:8, :200] = np.nan
    z = z_scores(values[:30], values[30:], np.arange(30), ages)
    assert 0.035 < np.mean(np.abs(z) > 1.96) < 0.065
