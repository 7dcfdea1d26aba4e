import numpy as np
import pandas as pd
import pytest
import pyvista as pv
from scipy import ndimage
from support import beans, by_id, fins, mirror, run, snapshot, transfer_error, write_outlines

import morphfield
from morphfield import InputError, Mesh, Outline
from morphfield.geometry.arrays import lengths, unit
from morphfield.geometry.raster import voxelised
from morphfield.geometry.similarity import Similarity
from morphfield.models.form_prior import REACH, FormPrior, Planes
from morphfield.synthetic.cohorts import random_pose, sphere


def rigid(rng, dim):
    pose = random_pose(rng, dim)
    return Similarity(pose.rotation, 1.0, pose.translation)


def test_the_posterior_is_a_dense_gaussians(rng):
    forms = rng.normal(size=(20, 2)) * 5 + rng.normal(size=(9, 20, 2))
    prior = FormPrior.of(forms - forms.mean(axis=(0, 1)), free_size=False)
    seen, normals = np.arange(12), unit(rng.normal(size=(12, 2)))
    planes = Planes(seen, normals, prior.mean[seen] + rng.normal(size=(12, 2)), np.full(12, 0.1))
    near = np.exp(-(lengths(prior.mean[:, None] - prior.mean) ** 2) / (2 * (REACH * prior.radius) ** 2))
    own = np.cov(forms.reshape(9, -1).T) * np.kron(1 - prior.fading + prior.fading * near, np.ones((2, 2)))
    own += prior.motion * prior.spread**2 * np.kron(near, np.eye(2))
    poses = np.array([*np.tile(prior.radius * np.eye(2), 20), (prior.mean[:, ::-1] * [-1, 1]).ravel()])
    whole, looks = own + poses.T @ poses, (np.eye(20)[seen, :, None] * normals[:, None]).reshape(12, -1)
    inverse = np.linalg.inv(looks @ whole @ looks.T + 0.1 * np.eye(12))
    posterior = prior.given(planes)
    np.testing.assert_allclose(
        (posterior.form - prior.mean).ravel(), own @ looks.T @ inverse @ planes.gaps(prior.mean), atol=1e-4
    )
    left = np.diag(whole - whole @ looks.T @ inverse @ looks @ whole).reshape(20, 2).sum(axis=1)
    np.testing.assert_allclose(posterior.spreads() ** 2, left, rtol=1e-3)


def test_new_outlines_in_any_pose_and_hand_take_the_studys_correspondence(fin_study, rng, tmp_path):
    before, shapes = snapshot(fin_study), [fin.transformed(rigid(rng, 2)) for fin in fins(4, seed=5)]
    shapes[1] = mirror(shapes[1])
    circle = Outline(30 * unit(fins(1)[0].points))
    assert (
        run("fit", fin_study, write_outlines(tmp_path / "in", [*shapes, circle]), "-o", tmp_path / "out").exit_code == 0
    )
    table = pd.read_csv(tmp_path / "out/subjects.csv")
    assert table.mirrored[:4].tolist() == [False, True, False, False] and snapshot(fin_study) == before
    assert table.typicality[4] < 0.01 < table.typicality[:4].min()
    together = morphfield.fit(fin_study, by_id(shapes))
    assert transfer_error(together, [shape.points[[34, 92, 180]] for shape in shapes]).mean() < 0.03
    np.testing.assert_array_equal(morphfield.fit(fin_study, shapes[2:3]).points["0"], together.points["s02"])


def test_a_new_surface_gets_points_an_m_rep_and_a_map_of_where_it_is_unusual(medial_study, rng, tmp_path):
    bean, pose = beans(1, seed=7)[0], rigid(rng, 3)
    heights = 3 * np.exp(-(lengths(bean.points - bean.points[300]) ** 2) / 30)
    odd = bean.moved(bean.points + heights[:, None] * bean.vertex_normals)
    ball = sphere().moved(12 * sphere().points)
    found = morphfield.fit(
        medial_study, {"plain": mirror(bean).transformed(pose), "odd": odd, "ball": ball}, output=tmp_path
    )
    assert found.subjects.mirrored["plain"] and found.subjects.mean_gap["plain"] < 0.15
    assert found.subjects.typicality["ball"] < 0.02 and found.subjects.typicality_boundary["odd"] < 0.1
    assert found.figures["plain"].is_legal and (tmp_path / "atoms/odd.m3d").exists()
    drawn = pv.read(tmp_path / "maps/odd.vtk")
    assert lengths(drawn.points[drawn["z"].argmax()] - odd.points[300]) < 6


@pytest.mark.parametrize("closed", [True, False])
def test_a_fragment_is_completed_past_its_cut(medial_study, rng, closed):
    bean, pose = beans(1, seed=3)[0], rigid(rng, 3)
    mask = voxelised(bean, 0.6)
    mask.values[mask.to_world(np.indices(mask.values.shape).transpose(1, 2, 3, 0))[..., 0] < -10] = 0
    fragment = bean.with_faces(bean.faces[bean.face_centres[:, 0] > -10]).transformed(pose)
    if closed:
        fragment = morphfield.Volume(mask.values, pose.rotation @ mask.axes, pose(mask.origin))
    found = morphfield.fit(medial_study, [fragment], partial=True)
    points, seen = pose.inverse()(found.points["0"]), found.maps["observed"][0] > 0
    assert points[:, 0].min() < -18 and bean.distances(points[~seen]).mean() < 0.8
    assert seen[points[:, 0] > -8].mean() > 0.95 and not seen[points[:, 0] < -14].any()
    assert found.maps["uncertainty"][0][~seen].mean() > found.maps["uncertainty"][0][seen].mean()
    assert isinstance(found.shape("0"), Mesh)


def test_a_piece_of_an_outline_is_completed(fin_study):
    fin = fins(1, seed=9)[0]
    points = morphfield.fit(fin_study, [fin.points[fin.points[:, 0] > -18]], partial=True).points["0"]
    assert points[:, 0].min() < -28 and fin.distances(points).mean() < 0.7


@pytest.mark.parametrize("way", [1, -1])
def test_the_gap_of_an_arc_is_not_taken_for_anatomy(fin_study, way):
    fin = fins(1, seed=9)[0]
    found = morphfield.fit(fin_study, [fin.points[:160][::way]], partial=True)
    in_gap = lengths(found.points["0"][:, None] - fin.points).argmin(axis=1) > 170
    assert found.subjects.status.item() == "ok" and fin.distances(found.points["0"]).mean() < 0.7
    assert found.maps["observed"][0][in_gap].mean() < 0.2


def test_new_subjects_take_the_studys_scale():
    shapes, new = by_id(fins(10)), fins(1, seed=3)
    table = pd.DataFrame({"id": list(shapes), "group": list("ab" * 5), "px": 0.1})
    size = morphfield.fit(morphfield.build(shapes), new).subjects["size"].item()
    assert morphfield.fit(morphfield.build(shapes, scale=0.1), new).subjects["size"].item() == pytest.approx(size / 10)
    study = morphfield.build(shapes, table=table, scale="px")
    with pytest.raises(InputError, match="column 'px'"):
        morphfield.classify(study, target="group", new=new)
    assert len(morphfield.classify(study, target="group", new=new, scale=0.1).predictions) == 11


def test_subjects_of_another_kind_are_refused(fin_study):
    with pytest.raises(InputError, match="3D and the study is 2D"):
        morphfield.fit(fin_study, beans(1))


def test_a_lump_is_noticed_and_a_subject_is_judged_against_its_own_covariates(rng):
    def outline(age, seed):
        points = fins(1, seed)[0].points[::4] * (1 + age / 100)
        return points + ndimage.gaussian_filter1d(rng.normal(0, 0.4, points.shape), 1, axis=0, mode="wrap")

    ages = rng.uniform(20, 80, 60)
    table = pd.DataFrame({"id": list(by_id(ages)), "age": ages})
    study = morphfield.build(by_id(map(outline, ages, range(60))), table=table, method="given")
    new = {"usual": outline(70, 100), "young for its size": outline(75, 101), "lump": outline(50, 102)}
    new["lump"][40] += 2 * Outline(new["lump"]).vertex_normals[40]
    rows = pd.DataFrame({"id": list(new), "age": [70, 25, 50]})
    plain, adjusted = (morphfield.fit(study, new, table=rows, adjust=own) for own in ((), "age"))
    assert (plain.subjects.typicality < 0.05).to_dict() == {"lump": True, "usual": False, "young for its size": False}
    assert (adjusted.subjects.typicality < 0.05).to_dict() == {"lump": True, "usual": False, "young for its size": True}
    assert plain.maps["z"][0].argmax() == 40 and plain.subjects.peak_z["lump"] == plain.maps["z"][0].max()
    with pytest.raises(InputError, match="needs 'age' for usual"):
        morphfield.fit(study, new, table=rows[1:], adjust="age")
