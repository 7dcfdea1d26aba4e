import json

import igl
import numpy as np
import pandas as pd
import pytest
from support import beans, mirror

import morphfield
from morphfield.building.medial import check_slabs
from morphfield.errors import InputError
from morphfield.geometry.mesh import Mesh
from morphfield.medial.atoms import RADIUS
from morphfield.medial.cages import cage_of
from morphfield.medial.wall_sheet import WallSheet
from morphfield.medial.walls import could_be_ring, rough_wall
from morphfield.options.groups import Settings
from morphfield.synthetic.cohorts import torus
from morphfield.synthetic.walls import wall

GRID = "5x8"


@pytest.mark.parametrize(("kind", "tunnels", "rims"), [("ring", 1, 2), ("cup", 0, 1)])
def test_a_walls_cage_is_closed_and_interpolates_its_atoms(kind, tunnels, rims):
    cage = cage_of(5, 8, kind)
    sampling = cage.fitted
    assert sampling.cells.topology.is_closed_manifold
    assert sampling.cells.topology.genus == tunnels
    assert len(cage.border) == 8 * rims
    assert (np.diag(cage.laplacian).reshape(5, 8).T == [3, 4, 4, 4, 3]).all()
    np.testing.assert_allclose(sampling.from_atoms.sum(axis=1), 1)
    np.testing.assert_allclose(sampling.from_atoms[: len(cage.spoke_atoms)], np.eye(40)[cage.spoke_atoms], atol=1e-8)


@pytest.mark.parametrize("kind", ["ring", "cup"])
def test_a_wall_gets_its_known_thickness(kind):
    surface = wall(np.random.default_rng(1), kind == "cup", thickness=9)
    figure = morphfield.fit_medial(surface, grid=GRID).main
    assert figure.kind == kind
    assert figure.is_legal
    assert np.median(np.abs(2 * figure.atoms.radii / 9 - 1)) < 0.04
    assert figure.boundary.mesh.signed_volume == pytest.approx(surface.signed_volume, rel=0.04)


@pytest.mark.parametrize("is_cup", [False, True])
def test_figure_coordinates_cross_the_seam_and_the_apex(is_cup, rng):
    surface = mirror(wall(rng, is_cup))
    figure = rough_wall(surface, WallSheet.of(surface), 5, 8)
    boundary = figure.boundary
    cells = boundary.mesh.faces
    awkward = cells[(np.ptp(boundary.coordinates[cells, 1], axis=1) > 4) | (boundary.coordinates[cells, 0] < 0).any(1)]
    points = (0.3 * boundary.hubs + 0.7 * boundary.mesh.points)[awkward].mean(axis=1)
    np.testing.assert_allclose(figure.to_space(figure.from_space(points)), points, atol=1e-5)
    assert figure.hand == 1
    assert set(morphfield.FigureTree((figure,)).sections) == set(range(40))


def test_only_walls_have_a_walls_sheet(rng):
    assert WallSheet.of(beans(1)[0]) is None
    assert WallSheet.of(wall(rng, True, 4, 20, opening=35)) is None
    assert could_be_ring(torus())


def solid_where_negative(function):
    x, y, z = np.meshgrid(*[np.linspace(-1, 1, 36)] * 3, indexing="ij")
    places = np.column_stack([axis.ravel("F") for axis in (x, y, z)])
    return Mesh.of(*igl.marching_cubes(function(x, y, z).ravel("F"), places, 36, 36, 36, 0.0)[:2]).forwards()


def test_a_tunnel_that_no_wall_surrounds_is_refused():
    def mug(x, y, z):
        cup = np.maximum(np.abs(np.hypot(np.hypot(x + 0.3, y), np.minimum(z + 0.3, 0)) - 0.48) - 0.1, z - 0.9)
        return np.minimum(cup, np.maximum(np.hypot(np.hypot(x - 0.3, z - 0.2) - 0.45, y) - 0.1, 0.2 - x))

    with pytest.raises(InputError, match="no wall around it"):
        check_slabs([solid_where_negative(mug)], Settings(medial=True))


def test_several_tunnels_are_refused_with_their_number():
    plate = solid_where_negative(
        lambda x, y, z: np.maximum.reduce([abs(x) - 0.9, abs(y) - 0.6, abs(z) - 0.3, 0.2 - np.hypot(abs(x) - 0.4, y)])
    )
    with pytest.raises(InputError, match="2 tunnels"):
        check_slabs([plate], Settings(medial=True))
    with pytest.raises(InputError, match="leave out `figures`"):
        check_slabs([torus()], Settings(medial=True, figures=2))


def test_a_study_of_walls_is_stored_sampled_and_tested(tmp_path):
    rng = np.random.default_rng(0)
    thickness = np.array([7, 7.3, 6.8, 7.1, 10, 10.3, 9.8, 10.1])
    walls = {f"w{k}": wall(rng, False, value) for k, value in enumerate(thickness)}
    morphfield.build(walls, medial=True, grid=GRID, method="given", jobs=1, output=tmp_path / "study")
    study = morphfield.load(tmp_path / "study")
    assert (
        study.medial.mean.kind == json.loads((tmp_path / "study/summary.json").read_text())["medial"]["kind"] == "ring"
    )
    np.testing.assert_allclose(2 * study.radii.median(axis=1), thickness, rtol=0.05)
    atoms = pd.read_csv(tmp_path / "study/atoms/w0.csv")
    np.testing.assert_allclose(atoms[["x", "y", "z"]], study.figures["w0"].atoms.hubs)
    assert 'id="walls"' in (tmp_path / "study/report.html").read_text(encoding="utf-8")
    learned = np.mean([study.residues[id_]["atom"] for id_ in study.ids], axis=0)
    assert (study.multiscale.fields["atom", "shape"].mean - learned)[:, RADIUS].mean() == pytest.approx(0, abs=1e-3)
    sample = study.multiscale.sample(rng).shapes["shape"]
    assert sample.tree.is_sound
    assert sample.detailed.topology.genus == 1
    table = pd.DataFrame({"id": list(walls), "group": np.where(thickness > 9, "thick", "plain")})
    rows = morphfield.compare(study, test="group", reference="plain", table=table).tests.query("level == 'thickness'")
    assert (rows.effect > 0).all()
    with pytest.raises(InputError, match="cannot hold this study's ring"):
        morphfield.export(study, to="m3d", output=tmp_path / "pablo")


@pytest.mark.parametrize("seed", range(12))
def test_a_tangled_sheet_still_gets_its_top_spokes_outside(seed):
    sheet = WallSheet(np.random.default_rng(seed).normal(size=(32, 96, 3)), False)
    atoms = rough_wall(torus(), sheet, 4, 8).atoms
    assert np.sum(atoms.frames[:, :, 1] * (atoms.hubs - atoms.hubs.mean(axis=0))) > 0
