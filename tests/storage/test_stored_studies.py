"""A study that a release stored opens whole, and answers as that release did.

Each file in stored/ was built from generated subjects by the release that brought in its format. answers.npz has what
version 0.2.0 computed from each of formats 1 and 2, and what version 0.3.0 did from format 3.
"""

import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from support import lumpy_beans

import morphfield
from morphfield.geometry.arrays import lengths, rms_radius
from morphfield.geometry.raster import voxelised
from morphfield.medial.fitting import mended
from morphfield.medial.tree import FigureTree

STORED = Path(__file__).parents[1] / "stored"
every_stored_study = pytest.mark.parametrize("path", sorted(STORED.glob("*.h5")), ids=lambda path: path.stem)


def answer(path, name):
    with np.load(STORED / "answers.npz") as answers:
        return answers[f"{path.stem} {name}"]


def unseen_subject(study):
    shapes = study.shapes_of(study.model.instance([0.7, -0.5]))
    return {"new": shapes if study.complex else shapes["shape"]}


def within(stored, now):
    """Whether all that was stored is still there, with the same values."""
    if isinstance(stored, dict):
        return all(key in now and within(value, now[key]) for key, value in stored.items())
    return stored == now or np.allclose(stored, now, rtol=1e-12, atol=0)


@every_stored_study
def test_it_opens_with_the_values_that_were_stored(path):
    study = morphfield.load(path)
    with h5py.File(path) as file:
        summary, columns = json.loads(file["summary"][()]), dict(json.loads(file["subjects"][()]))
    assert within(summary, study.summary)
    stored = pd.DataFrame(columns).set_index("id").fillna(np.nan)
    pd.testing.assert_frame_equal(study.subjects, stored, check_dtype=False, check_exact=True)
    for id_, transform in study.transforms.items():
        np.testing.assert_allclose(transform(study.model.instance(study.scores.loc[id_])), study.points[id_], atol=1e-6)
    if "medial" in path.stem:
        volumes = [study.medial.detailed(number).signed_volume for number in range(3)]
        np.testing.assert_allclose(volumes, study.subjects.volume, rtol=0.03)
    if "outlines" in path.stem:
        assert study.anchors.keys() == {"L0"} and (study.appearance is None) == path.stem.startswith("format-1")


def test_an_appearance_without_decoys_still_segments_and_refuses(rng):
    study = morphfield.load(STORED / "format-2-outlines.h5")
    mask = voxelised(study.shapes_of(study.points[study.ids[0]])["shape"]).cropped(margin=15)
    noise = rng.normal(0, 0.1, mask.values.shape)
    images = {"scan": replace(mask, values=mask.values + noise), "noise": replace(mask, values=noise)}
    found = morphfield.segment(study, images, jobs=1)
    assert found.subjects.status.to_dict() == {"noise": "failed", "scan": "ok"}
    assert (found.mask("scan").values != mask.values).sum() < 0.05 * mask.values.sum()


@every_stored_study
def test_it_gives_the_same_samples(path, monkeypatch):
    # The releases that stored them clipped a medial sample's angles and elongations.
    def clipped(tree, seated=FigureTree.seated):
        return seated(replace(tree, figures=tuple(map(mended, tree.figures))))

    monkeypatch.setattr(FigureTree, "seated", clipped)
    np.testing.assert_allclose(morphfield.sample(path, count=2, seed=1), answer(path, "sample"), atol=1e-4)


@every_stored_study
def test_it_gives_the_same_effects(path):
    tests = morphfield.compare(path, test="age", permutations=19).tests
    np.testing.assert_allclose(tests.query("level in ('size', 'point')").effect, answer(path, "compare"), atol=1e-9)


@every_stored_study
def test_it_fits_a_new_subject_as_it_did(path):
    study, expected = morphfield.load(path), answer(path, "fit")
    found = morphfield.fit(study, unseen_subject(study)).points["new"]
    assert lengths(found - expected).mean() < 0.01 * rms_radius(expected)


@every_stored_study
def test_it_works_with_the_other_commands(path, tmp_path):
    study = morphfield.load(path)
    for format_ in ("csv", "shapeworks", "statismo", "tps", *("m3d", "srep") * study.is_medial):
        morphfield.export(path, to=format_, output=tmp_path / format_)
    carried = morphfield.transfer(path, {"tip": study.model.mean[3]}, subject="mean", output=tmp_path / "transfer")
    np.testing.assert_allclose(carried.landmarks, [study.points[k][3] / study.scales[k] for k in study.ids], atol=1e-6)
    completed = morphfield.fit(
        path, unseen_subject(study), partial=True, scale=1 if study.complex else None, output=tmp_path / "completed"
    )
    assert completed.subjects.observed_share["new"] > 0.8
    assert len(morphfield.sample(path, count=2, output=tmp_path / "samples")) == 2


def test_ordinary_new_subjects_are_typical_of_a_study_from_an_earlier_matcher():
    """Version 0.2.0 built it from lumpy_beans(24, seed=0), and gave these a median `typicality_shape` of 0.36.

    Its points carry less detail than today's would. Where that detail counts, both medians fall to 0.06.
    """
    subjects = morphfield.fit(STORED / "cohorts/lumpy-beans.h5", lumpy_beans(24, seed=1)).subjects
    assert 0.2 < subjects.typicality_shape.median() < 0.7 and 0.3 < subjects.typicality.median() < 0.7
    assert not subjects.outlier.any()
