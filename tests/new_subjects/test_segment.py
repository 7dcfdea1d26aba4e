from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage
from support import beans, by_id, fins, run

import morphfield
from morphfield import InputError, Volume, plot
from morphfield.geometry.raster import inside, voxelised
from morphfield.imaging.network import Trainer
from morphfield.io.shapes.volumes import write_volume
from morphfield.reconstruction import training
from morphfield.report import segmentation as report


def dice(one, other):
    return 2 * ((one > 0) & (other > 0)).sum() / ((one > 0).sum() + (other > 0).sum())


def scene(fin, rng):
    """A picture's rows and their labels: a bright fin, and a dark disc below it."""
    grid, shift = Volume(np.zeros((130, 130)), np.eye(2), np.zeros(2)), rng.normal([62, 50], 3)
    labels = inside(fin.moved(fin.points + shift), grid).astype(np.uint8)
    labels[np.hypot(*(np.indices(labels.shape) - (shift + np.array([5, 48]))[:, None, None])) < rng.normal(14, 1)] = 2
    values = ndimage.gaussian_filter(np.choose(labels, [0.0, 1, -1]), 1) + rng.normal(0, 0.3, labels.shape)
    return (40 * values + 120).clip(0, 255).astype(np.uint8).T, labels.T


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("appearance")
    images, labels = zip(*(scene(fin, rng) for fin in fins(8)), strict=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "VIEWS", 32)
        patch.setattr(training, "DECOYS", 8)
        morphfield.build(by_id(labels), images=by_id(images), appearance=True, label=["fin=1", "disc=2"], output=folder)
    return folder


def test_the_stored_network_answers_as_scikit_learns_does(rng):
    features, trainer = rng.normal(size=(600, 5)).astype(np.float32), Trainer(3, 0)
    network = trainer.trained(features, features[:, :3].argmax(axis=1), 0.01, 3).network
    chances = trainer._model.predict_proba(features)[:, 1:]
    np.testing.assert_allclose(1 / (1 + np.exp(-network(features))), chances, atol=1e-4)


def test_a_complex_is_found_whatever_the_gain_offset_and_pixel_size(trained, rng, tmp_path):
    image, labels = scene(fins(1, seed=4)[0], rng)
    Image.fromarray(image).save(tmp_path / "a.png")
    assert run("segment", trained, tmp_path / "a.png", "-o", tmp_path / "out").exit_code == 0
    mask = np.array(Image.open(tmp_path / "out/masks/a.png"))
    assert min(dice(mask == k, labels == k) for k in (1, 2)) > 0.93
    assert {"confidence", "typicality", "mode_1"} <= set(pd.read_csv(tmp_path / "out/subjects.csv"))
    found = morphfield.segment(trained, {"gain": 70.0 * image - 3000, "fine": np.kron(image, np.ones((2, 2)))})
    assert dice(found.mask("gain").values.T, mask) > 0.995
    assert dice(found.mask("fine").values.T, np.kron(labels, np.ones((2, 2)))) > 0.92


def test_near_finds_an_object_that_is_framed_otherwise(trained, rng):
    image, labels = (np.pad(each, ((300, 0), (0, 300)), mode="edge") for each in scene(fins(1, seed=4)[0], rng))
    found = morphfield.segment(trained, [image], near=[65, 370])
    assert dice(found.mask("0").values.T, labels) > 0.92


def test_no_negative_passes_for_the_object_from_any_of_its_starts(trained, rng):
    negatives = [255 - scene(fin, rng)[0] for fin in fins(5)]
    table = morphfield.segment(trained, [*negatives, scene(fins(1)[0], rng)[0]], jobs=1).subjects
    assert list(table.status) == ["failed"] * 5 + ["ok"]


def test_images_without_the_object_fail_and_get_no_mask(trained, rng, tmp_path):
    image = scene(fins(1)[0], rng)[0]
    others = {"blank": 0 * image, "noise": rng.normal(size=image.shape), "negative": 255 - image, "good": image}
    table = morphfield.segment(trained, others, output=tmp_path).subjects
    assert table.status.to_dict() == {"blank": "failed", "good": "ok", "negative": "failed", "noise": "failed"}
    assert table.confidence.idxmax() == "good" and [path.name for path in (tmp_path / "masks").iterdir()] == [
        "good.png"
    ]


def test_what_cannot_be_segmented_says_what_to_do(trained, fin_study):
    with pytest.raises(InputError, match="`appearance`"):
        morphfield.segment(fin_study, [np.zeros((9, 9))])
    with pytest.raises(InputError, match="3D and the study is 2D"):
        morphfield.segment(trained, [np.zeros((9, 9, 9))])
    with pytest.raises(InputError, match="`images`"):
        morphfield.build(fins(3), appearance=True)


@pytest.mark.parametrize("medial", [True, False])
def test_a_damaged_mask_is_mended_on_its_own_grid(medial_study, tmp_path, medial):
    study, truth = morphfield.load(medial_study), voxelised(beans(1, seed=11)[0], np.array([0.8, 0.8, 1.2]))
    if not medial:
        study = replace(study, objects={"shape": replace(study.objects["shape"], medial=None)})
    rough = truth.values.copy()
    rough[20:27], rough[:3, :3, :3] = 0, 1
    write_volume(tmp_path / "a.nii.gz", Volume(rough, truth.axes * [-1, -1, 1], truth.origin))
    morphfield.segment(study, tmp_path / "a.nii.gz", probabilities=True, output=tmp_path / "out")
    given, found = (sitk.ReadImage(path) for path in (tmp_path / "a.nii.gz", tmp_path / "out/masks/a.nii.gz"))
    assert (found.GetOrigin(), found.GetDirection()) == (given.GetOrigin(), given.GetDirection())
    assert dice(sitk.GetArrayFromImage(found).T, truth.values) > 0.96 > 0.92 > dice(rough, truth.values)
    assert (tmp_path / "out/detailed/a.vtk").exists() == medial


def test_soft_masks_and_logits_serve_and_an_empty_one_fails(fin_study):
    mask = voxelised(fins(1, seed=4)[0], 1.0)
    soft = ndimage.gaussian_filter(mask.values.astype(float), 1.5)
    soft[30:35] = 0
    given = {"soft": soft, "bytes": np.rint(255 * soft), "logits": 12 * (soft - 0.5), "empty": 0 * soft}
    given["inverted"] = 255 - given["bytes"]
    found = morphfield.segment(fin_study, {k: replace(mask, values=v) for k, v in given.items()}, probabilities=True)
    assert found.subjects.status["empty"] == "failed"
    assert min(dice(found.mask(name).values, mask.values) for name in ("soft", "bytes", "logits", "inverted")) > 0.96


@pytest.mark.parametrize("hand", [1, -1])
def test_a_medial_result_has_the_points_that_fit_gives_its_surface(medial_study, hand):
    mask = voxelised(beans(1, seed=11)[0], 1.0)
    mask = Volume(mask.values, mask.axes * [hand, 1, 1], mask.origin)
    found = morphfield.segment(medial_study, {"a": mask}, probabilities=True).fitted
    again = morphfield.fit(medial_study, {"a": found.medial_shapes("a")["shape"].detailed})
    assert found.transforms["a"].mirrored == (hand < 0)
    assert np.linalg.norm(found.points["a"] - again.points["a"], axis=1).mean() < 0.1


def test_an_object_is_found_however_it_is_turned(trained, rng):
    image, labels = scene(fins(1, seed=9)[0], rng)
    for quarters in (1, 2, 3):
        found = morphfield.segment(trained, [np.rot90(image, quarters)])
        assert dice(found.mask(found.subjects.index[0]).values.T > 0, np.rot90(labels, quarters) > 0) > 0.9


def test_a_result_below_the_held_out_scans_keeps_its_mask_and_is_flagged(trained, rng, tmp_path):
    study, (image, labels) = morphfield.load(trained), scene(fins(1, seed=4)[0], rng)
    ranking = study.appearance.ranking
    assert ranking.scans == 8 and ranking.decoys >= 16
    strict = replace(study, appearance=replace(study.appearance, ranking=replace(ranking, true_floor=0.999)))
    found = morphfield.segment(strict, {"a": image}, output=tmp_path)
    assert found.subjects.doubtful["a"] and found.subjects.note["a"].startswith("doubtful")
    assert found.summary["doubtful"] == ["a"] and "doubtful in a" in (tmp_path / "report.html").read_text()
    assert dice(found.mask("a").values.T, labels) > 0.9
    assert len(plot.slices(tmp_path, "a").axes[0].patches) == 2


def test_the_page_draws_no_more_than_its_bytes_allow(fin_study, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_BYTES", 1)
    morphfield.segment(fin_study, [voxelised(fin) for fin in fins(2)], probabilities=True, output=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/jpeg") == 1 and "The first 1 of 2" in page


def test_a_mask_of_noise_is_refused(fin_study, rng):
    noise = ndimage.gaussian_filter(rng.normal(size=(150, 150)), 3) > 0
    assert morphfield.segment(fin_study, [noise.astype(np.uint8)], probabilities=True).subjects.status["0"] == "failed"
