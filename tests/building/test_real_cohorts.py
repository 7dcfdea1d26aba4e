"""Small parts of the public cohorts. benchmarks/accuracy.py measures the whole ones."""

import igl
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from support import sharpest_crease, transfer_error

import morphfield


def landmarks(folder, ids):
    table = pd.read_csv(folder / "landmarks.csv", dtype={"id": str}).sort_values("landmark")
    return [table[table.id == id_].filter(["x", "y", "z"]).to_numpy() for id_ in ids]


@pytest.mark.parametrize(("cohort", "limit"), [("right-lungs", 0.03), ("heart-shadows", 0.09), ("drawn-hearts", 0.055)])
def test_landmarks_are_carried_between_real_outlines(data, cohort, limit):
    study = morphfield.build(sorted((data / cohort / "outlines").iterdir())[:25])
    assert transfer_error(study, landmarks(data / cohort, study.ids)).mean() < limit
    assert study.summary["shared_pose"] and not study.subjects.mirrored.any()


def test_masks_give_the_same_model_as_their_outlines(data):
    masks, outlines = (
        morphfield.build(sorted((data / "right-lungs" / kind).iterdir())[:12]) for kind in ("masks", "outlines")
    )
    assert abs(masks.scores.mode_1.corr(outlines.scores.mode_1)) > 0.98
    np.testing.assert_allclose(masks.subjects.area, outlines.subjects.area, rtol=0.02)


def test_hippocampi_overlay_their_own_labels(data):
    files = sorted((data / "hippocampus/labels").iterdir())[:6]
    study = morphfield.build(files)
    for file, id_ in zip(files, study.ids, strict=True):
        image, mesh = sitk.ReadImage(file), study.shape(id_)
        centres = sitk.PhysicalPointSource(
            sitk.sitkVectorFloat64, image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()
        )
        inside = igl.fast_winding_number(mesh.points, mesh.faces, sitk.GetArrayFromImage(centres).reshape(-1, 3)) > 0.5
        truth = sitk.GetArrayFromImage(image).ravel() > 0
        assert 2 * (inside & truth).sum() / (inside.sum() + truth.sum()) > 0.95
        assert sharpest_crease(mesh) < 120


def test_left_and_right_femurs_are_told_apart(data):
    study = morphfield.build(sorted((data / "femur/meshes").iterdir())[10:16], table=data / "femur/subjects.csv")
    assert (study.subjects.mirrored == (study.subjects.side == "R")).all()
    assert study.subjects.status.tolist().count("repaired") == 2
    assert transfer_error(study, landmarks(data / "femur", study.ids)).max() < 0.03
