"""Landmarks, regions and values are carried to every subject."""

import numpy as np
import pandas as pd
import pytest
import pyvista as pv

import morphfield
from morphfield import InputError, Volume
from morphfield.geometry.arrays import lengths
from morphfield.geometry.raster import voxelised
from morphfield.io.shapes.meshes import write_mesh
from morphfield.io.shapes.volumes import write_volume
from morphfield.synthetic.cohorts import sphere

MARKS = [5, 100, 400]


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


def test_an_array_may_have_any_name(demo_study, tmp_path):
    mesh, names = morphfield.load(demo_study).shape("bean_01"), ["path", "mesh", "space", "point_arrays"]
    write_mesh(tmp_path / "painted.vtk", mesh, "LPS", dict.fromkeys(names, mesh.points[:, 0]))
    morphfield.transfer(demo_study, tmp_path / "painted.vtk", subject="bean_01", output=tmp_path / "out")
    assert set(pv.read(tmp_path / "out/points/bean_02.vtk").point_data) == set(names)
