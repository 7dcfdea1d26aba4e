from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
from support import beans, by_id, fins, mirror, sharpest_crease, slab

import morphfield
from morphfield import InputError
from morphfield.geometry.intersections import crossing_cells
from morphfield.geometry.shape import gap_between
from morphfield.geometry.similarity import Similarity
from morphfield.io.medial.m3d import read_m3d
from morphfield.io.shapes.meshes import mesh_from_pyvista
from morphfield.medial.displacement import without_folds
from morphfield.medial.fitting import fitted
from morphfield.medial.subject_fit import STAGES, TREE_STAGES
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.study.canvas import Canvas
from morphfield.study.subject_findings import study_in_words
from morphfield.synthetic.cohorts import random_pose, sphere, torus


def test_an_ellipsoids_known_sheet_and_radii_come_back(rng):
    ball, each = sphere(4), rng.normal([24, 14, 6], [1, 0.6, 0.3], (4, 3))
    study = morphfield.build([ball.moved(ball.points * axes) for axes in each], medial=True, grid="3x7", points=600)
    for (a, b, c), figure in zip(each, study.figures.values(), strict=True):
        x, y, z = figure.atoms.hubs.T
        # The sheet is the ellipse with semi-axes (a² − c²)/a and (b² − c²)/b in the plane z = 0.
        reach = np.hypot(x * a / (a**2 - c**2), y * b / (b**2 - c**2))
        assert np.abs(z).max() < 0.03 * c and reach.max() < 1.02 and reach[figure.cage.border].min() > 0.65
        true_radii = c * np.sqrt(1 - x**2 / (a**2 - c**2) - y**2 / (b**2 - c**2))
        np.testing.assert_allclose(figure.atoms.radii, true_radii, atol=0.04 * c)


def test_a_figures_own_sheet_and_radii_come_back(rng):
    truths = [slab(rng, bend=bend) for bend in (0.02, 0.03, 0.04, 0.025)]
    study = morphfield.build([truth.boundary.mesh for truth in truths], medial=True, grid=(3, 8), points=600)
    for truth, figure in zip(truths, study.figures.values(), strict=True):
        coordinates = truth.from_space(figure.atoms.hubs)
        radii = truth.boundary.radii[
            np.linalg.norm(truth.boundary.hubs[:, None] - figure.atoms.hubs, axis=2).argmin(axis=0)
        ]
        inner = np.setdiff1d(np.arange(24), figure.cage.border)
        assert coordinates[inner, 3].max() < 0.06 and np.median(coordinates[:, 3]) < 0.15
        np.testing.assert_allclose(figure.atoms.radii[inner], radii[inner], rtol=0.05)
    assert study.subjects.medial_error.max() < 0.02


def test_a_small_bump_is_left_to_the_displacements():
    figure = slab(None).transformed(Similarity.turning(np.diag([1.0, -1, 1])))
    plain, normals = figure.boundary.mesh, figure.boundary.normals
    top = np.linalg.norm(plain.points - [0, 0, -3], axis=1).argmin()
    heights = np.exp(-((plain.points - plain.points[top]) ** 2).sum(axis=1) / 4)
    surface = OrientedPoints.of(plain.moved(plain.points + heights[:, None] * normals), 8000)

    def taken_by_the_atoms(stages):
        found = fitted(figure, figure, surface, stages).boundary.mesh
        return (found.points[top] - plain.points[top]) @ normals[top]

    supple = [stage for stage in STAGES if stage.surface]
    assert taken_by_the_atoms(supple) < 0.8 * taken_by_the_atoms([replace(stage, outlying=np.inf) for stage in supple])
    stages = [stage for stage in TREE_STAGES if stage.surface]
    assert taken_by_the_atoms(stages) < 0.1
    assert taken_by_the_atoms([replace(stage, outlying=np.inf) for stage in stages]) > 0.2


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("medial")
    meshes = by_id((mirror(m) if k == 2 else m).transformed(random_pose(rng, 3)) for k, m in enumerate(beans(6)))
    return morphfield.build(meshes, medial=True, points=500, output=folder), meshes, folder


def test_every_figure_is_legal_and_each_level_fits_closer_in_its_own_space(built):
    study, meshes, folder = built
    assert study.subjects.mirrored["s02"]
    for id_, mesh in meshes.items():
        implied, detailed = (
            mesh_from_pyvista(pv.read(folder / level / f"{id_}.vtk")) for level in ("implied", "detailed")
        )
        figure = read_m3d(folder / "atoms" / f"{id_}.m3d").main
        np.testing.assert_allclose(figure.boundary.mesh.points, implied.points, atol=1e-9)
        assert figure.is_legal and sharpest_crease(detailed) < 120
        assert detailed.signed_volume == pytest.approx(mesh.signed_volume, rel=0.02)
        gap = gap_between(mesh, implied).mean
        assert gap_between(mesh, detailed).mean < gap / 3
        assert study.subjects.medial_error[id_] == pytest.approx(gap * mesh.area / 2 / mesh.signed_volume, rel=0.3)


def test_an_atom_is_the_same_place_on_everybody(built):
    study, meshes, _ = built
    tips = np.array([study.figures[id_].from_space(mesh.points[[0, 5, 9]])[:, :3] for id_, mesh in meshes.items()])
    assert tips.std(axis=0).max() < 0.25


def test_the_smallest_grid_within_tolerance_is_chosen(monkeypatch):
    monkeypatch.setattr("morphfield.medial.slab_choice.TOLERANCE", 0.013)
    summary = morphfield.build(beans(3), medial=True, points=300).summary["medial"]
    *smaller, chosen = summary["grids_tried"]
    assert (chosen["rows"], chosen["columns"]) == (summary["rows"], summary["columns"])
    assert all(grid["error"] > 0.013 >= chosen["error"] for grid in smaller) and smaller


def test_thickness_radii_and_the_model_are_stored(built):
    study, _, folder = built
    loaded, written = morphfield.load(folder), pv.read(folder / "detailed/s01.vtk")
    radii = pd.read_csv(folder / "radii.csv", index_col="id")
    np.testing.assert_allclose(written["thickness"][: radii.shape[1]], 2 * radii.loc["s01"])
    np.testing.assert_array_equal(loaded.medial.detailed(1).points, written.points)
    np.testing.assert_array_equal(loaded.medial.reference.carrier.toarray(), study.medial.reference.carrier.toarray())
    assert 'id="thickness-plot"' in (folder / "report.html").read_text(encoding="utf-8")


def test_a_subject_that_one_figure_cannot_fit_is_flagged():
    ball = sphere(4)
    star = ball.moved(14 * ball.points * (0.3 + 1.2 * (ball.points**16).sum(axis=1, keepdims=True)))
    study = morphfield.build([*beans(11), star], include="11", medial=True, grid="3x6", points=300)
    assert study.subjects.note.str.contains("medial model fits it badly").tolist() == [False] * 11 + [True]
    assert all(figure.is_legal for figure in study.figures.values())
    assert study.subjects.note.str.contains("misses a part of it near atom").tolist() == [False] * 11 + [True]
    assert study.subjects.medial_missed.iloc[:11].max() < 0.2 and study.subjects.medial_missed.iloc[11] > 0.5
    assert f"overshoots a part of 1 subject ({study.ids[11]})" in study_in_words(Canvas.of(study), study)


@pytest.mark.parametrize(
    ("cohort", "options", "cause"),
    [
        (fins(3), {"medial": True, "open": True}, "open curves; use a point model"),
        (fins(3), {"medial": True, "grid": "3x8"}, "such as 1x16"),
        ([torus(thickness) for thickness in (0.3, 0.35, 0.4)], {"medial": True, "grid": "3x4"}, "tunnel"),
        (beans(3), {"medial": True, "grid": "3 by 8"}, "such as 3x8"),
        (beans(3), {"medial": True, "grid": "8x1"}, "2 or more each way"),
        (beans(3), {"grid": "3x8"}, "add `medial=True`"),
    ],
)
def test_what_no_slab_can_describe_is_refused(cohort, options, cause):
    with pytest.raises(InputError, match=cause):
        morphfield.build(cohort, **options)


def test_displacements_are_lowered_only_where_the_sides_pass_through_each_other():
    boundary = slab(None).boundary
    distances = np.linalg.norm(boundary.hubs, axis=1)
    heights = 0.1 - 1.2 * np.exp(-(distances**2) / 20)
    assert len(crossing_cells(boundary.displaced(heights))) and sharpest_crease(boundary.displaced(heights)) < 110
    lowered = without_folds(boundary, heights)
    assert not len(crossing_cells(boundary.displaced(lowered)))
    assert lowered.min() < -0.6
    np.testing.assert_array_equal(lowered[distances > 6], heights[distances > 6])
