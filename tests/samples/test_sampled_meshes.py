"""Sampled shapes, as meshes for simulation."""

import meshio
import numpy as np
import pandas as pd
import pytest
import pyvista as pv
from support import fins, run

import morphfield
from morphfield import InputError, Outline
from morphfield.geometry.intersections import crossing_cells
from morphfield.geometry.raster import voxelised
from morphfield.synthetic.cohorts import sphere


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


def test_nastran_files_hold_the_sample(posed, tmp_path):
    (sample,) = morphfield.sample(posed[0], scores=[1], format="bdf", output=tmp_path)
    np.testing.assert_allclose(meshio.read(tmp_path / "meshes/sample_001.bdf").points, sample, atol=1e-7)
