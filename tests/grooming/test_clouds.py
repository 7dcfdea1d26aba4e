"""Clouds of points as subjects."""

import numpy as np
import pytest
import pyvista as pv
from support import beans, by_id, run

import morphfield
from morphfield.errors import InputError
from morphfield.geometry.arrays import lengths
from morphfield.grooming.clouds import cloud_surface
from morphfield.io.formats import read_subject
from morphfield.synthetic.cohorts import bean, sphere, torus
from morphfield.synthetic.parts import noisy_cloud


def clouds(count, seed=0):
    rng = np.random.default_rng(seed)
    return [noisy_cloud(mesh, rng, 1500, 0.003) for mesh in beans(count, seed)]


@pytest.mark.parametrize("mesh", [bean(), torus()], ids=["bean", "torus"])
def test_a_cloud_gives_the_surface_that_it_came_from(rng, mesh):
    found = morphfield.check([noisy_cloud(mesh, rng, 3000, 0.003)])
    assert found.volume.iloc[0] == pytest.approx(mesh.signed_volume, rel=0.03)
    surface = cloud_surface(noisy_cloud(mesh, rng, 3000, 0.003))
    assert surface.topology.genus == mesh.topology.genus
    assert mesh.distances(surface.points).mean() < 0.005 * mesh.centre_and_radius()[1]


def test_an_open_cloud_gives_an_open_surface(rng):
    points = noisy_cloud(sphere(4), rng, 6000, 0.002)
    surface = cloud_surface(points[points[:, 2] > 0])
    assert len(surface.topology.border)
    assert surface.area == pytest.approx(2 * np.pi, rel=0.1)


def test_clouds_from_every_kind_of_file_give_the_model_of_their_meshes(tmp_path):
    points = clouds(5)
    np.savetxt(tmp_path / "s00.xyz", points[0])
    np.savetxt(tmp_path / "s01.csv", points[1], delimiter=",", header="x,y,z", comments="")
    np.savetxt(tmp_path / "s02.csv", points[2], delimiter=",")
    pv.PolyData(points[3]).save(tmp_path / "s03.ply")
    pv.PolyData(points[4]).save(tmp_path / "s04.vtk")
    study, of_meshes = (morphfield.build(inputs, points=300) for inputs in (tmp_path, by_id(beans(5))))
    assert np.abs(np.corrcoef(study.scores.mode_1, of_meshes.scores.mode_1)[0, 1]) > 0.99
    assert study.subjects["size"].to_numpy() == pytest.approx(of_meshes.subjects["size"].to_numpy(), rel=0.02)

    new = morphfield.fit(of_meshes, {"again": points[2]})
    assert lengths(new.points["again"] - of_meshes.points["s02"]).mean() < 0.03 * new.subjects["size"].iloc[0]


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2 3\n4 5 6.25\n",
        "\ufeff2\r\n# X Y Z R G B\r\n\r\n1.5\t2\t3\t0\t0\t255\r\n\r\n4\t5\t6.25\t0\t0\t255\r\n",
        "//X,Y,Z\n1.5,2,3\n4,5,6.25",
        "x;y;z\n1,5;2;3\n4;5;6,25\n",
        "  1,5 2 3\n  4 5 6,25\n",
    ],
)
def test_an_xyz_file_is_read_as_it_was_meant(tmp_path, text):
    (tmp_path / "a.xyz").write_bytes(text.encode())
    assert read_subject(tmp_path / "a.xyz")[0].points.tolist() == [[1.5, 2, 3], [4, 5, 6.25]]


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (np.random.default_rng(0).normal(size=(3000, 3)), "too sparse or too scattered"),
        (np.linspace(0, 1, 500)[:, None] * [1, 2, 3], "too sparse or too scattered"),
        (np.ones((500, 3)), "no faces"),
        (np.full((500, 3), np.inf), "infinite"),
    ],
)
def test_points_that_are_on_no_surface_are_refused(points, cause):
    with pytest.raises(InputError, match=cause):
        cloud_surface(points)


def test_a_sparse_cloud_is_left_out_with_that_cause(tmp_path):
    for id_, points in by_id(clouds(4)).items():
        np.savetxt(tmp_path / f"{id_}.xyz", points[:60] if id_ == "s01" else points)
    result = run("check", tmp_path)
    assert "s01" in result.output
    assert "a cloud needs 200 to have a surface" in " ".join(result.output.split())
