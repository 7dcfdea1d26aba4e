"""Open surfaces: the side that they face, and borders that differ."""

import numpy as np
import pytest
from scipy.spatial import Delaunay
from support import by_id, together

import morphfield
from morphfield import Mesh
from morphfield.synthetic.cohorts import bean
from morphfield.synthetic.parts import raggedly_cut


def sheet(rng, dome, shift=0.0):
    """An egg-shaped sheet that faces up, and rises by `dome` in its middle."""
    rings = [k / 9 * np.exp(2j * np.pi * np.arange(6 * k) / (6 * k)) for k in range(1, 10)]
    disc = np.concatenate([[0], *rings])
    x, y = disc.real, disc.imag
    across = rng.normal([20, 12], 0.5) * np.column_stack([x, y * (1 + 0.3 * x)]) + [0, shift]
    return Mesh.of(np.column_stack([across, dome * (1 - abs(disc) ** 2)]), Delaunay(np.column_stack([x, y])).simplices)


def test_a_flat_piece_keeps_the_side_that_its_cohort_has(rng):
    domes = [1.5, 2, 1, 1.8, -0.2, 1.2]
    cohort = [together(sheet(rng, 2), sheet(rng, dome, 32)) for dome in domes]
    cohort[1] = cohort[1].inside_out()
    study = morphfield.build(by_id(cohort), points=400)
    assert len(study.ids) == 6
    assert "region_share" not in study.subjects
    assert all((study.shape(id_).face_normals[:, 2] > 0.8).all() for id_ in study.ids)
    assert study.subjects.largest_gap.max() < 1


def faces(count, seed):
    """Returns scans of one side of some beans, and the share of its bean that each covers."""
    rng, scans, shares = np.random.default_rng(seed), [], []
    for traits in rng.normal(size=(count, 3)):
        whole = bean(*traits, subdivisions=4)
        scans.append(raggedly_cut(whole, rng, np.array([0, 0, -1.0]), rng.uniform(0.15, 0.5)))
        shares.append(scans[-1].area / whole.area)
    return scans, np.array(shares)


def explained(study, values):
    """The share of the variance in shape that the values explain."""
    shapes = study.model.superimpose(np.array(list(study.points.values()))).reshape(len(values), -1)
    shapes, values = shapes - shapes.mean(axis=0), values - values.mean()
    return ((values @ shapes) ** 2).sum() / (values @ values) / (shapes**2).sum()


def test_the_area_that_was_scanned_is_no_mode(tmp_path):
    scans, shares = faces(14, 0)
    morphfield.build(by_id(scans), points=400, output=tmp_path)
    study, whole = morphfield.load(tmp_path), morphfield.build(by_id(scans), points=400, region="whole", include="all")
    # Any values would explain a thirteenth.
    assert explained(study, shares) < 1.5 / 13 < 2 / 13 < explained(whole, shares)
    assert np.corrcoef(study.subjects.region_share, shares)[0, 1] < -0.7

    closed = bean(subdivisions=4)
    cuts = {
        f"less {share}": raggedly_cut(closed, np.random.default_rng(1), -np.eye(3)[2], share) for share in (0.1, 0.3)
    }
    new = morphfield.fit(study, cuts | {"closed": closed})
    assert new.subjects.status.isin(["ok", "repaired"]).all()
    assert new.subjects["size"].to_numpy() == pytest.approx(new.subjects["size"].mean(), rel=0.05)
