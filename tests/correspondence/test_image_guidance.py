from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import by_id, mirror, run, sharpest_crease, transfer_error, write_outlines

import morphfield
from morphfield import Volume
from morphfield.io.shapes.volumes import write_volume
from morphfield.synthetic.cohorts import random_pose
from morphfield.synthetic.images import Imaged, textured_ovals


@pytest.fixture(scope="module")
def ellipses():
    return textured_ovals(np.random.default_rng(1), 8, dim=2)


def build(subjects, images=None, **options):
    return morphfield.build(
        by_id(s.shape for s in subjects), images=by_id(images or [s.image for s in subjects]), **options
    )


def points_of(study):
    return np.array(list(study.points.values()))


def test_texture_gives_the_correspondence_on_ellipses(ellipses, tmp_path):
    truth = [subject.landmarks for subject in ellipses]
    guided, plain = build(ellipses, output=tmp_path), build(ellipses, invariants=0)
    assert transfer_error(guided, truth).mean() < transfer_error(plain, truth).mean() / 3
    moved = np.linalg.norm(points_of(guided) - points_of(plain), axis=2).mean(axis=1)
    np.testing.assert_allclose(guided.subjects.moved_by_images, moved)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Where the images moved the points" in page and "<td>invariants</td>" in page
    stored, built = (study.objects["shape"].atlas.features for study in (morphfield.load(tmp_path), guided))
    assert stored.scales == built.scales and (stored.knees == built.knees).all()


def test_texture_tells_which_way_round_an_ellipse_lies(ellipses, rng):
    poses = [random_pose(rng, 2) for _ in ellipses]
    moved = [
        Imaged(
            s.shape.transformed(pose),
            Volume(s.image.values, pose.scale * pose.rotation, pose.translation),
            pose(s.landmarks),
        )
        for s, pose in zip(ellipses, poses, strict=True)
    ]
    assert transfer_error(build(moved), [subject.landmarks for subject in moved]).max() < 0.08


def test_texture_gives_the_correspondence_on_ellipsoids(tmp_path):
    subjects = textured_ovals(np.random.default_rng(1), 6, dim=3)
    for id_, subject in by_id(subjects).items():
        write_volume(tmp_path / f"{id_}.nii.gz", subject.image)
    shapes, truth = by_id(subject.shape for subject in subjects), [subject.landmarks for subject in subjects]
    guided, plain = (morphfield.build(shapes, points=500, images=images) for images in (tmp_path, None))
    assert transfer_error(guided, truth).mean() < transfer_error(plain, truth).mean() / 3
    assert max(sharpest_crease(guided.shape(id_)) for id_ in guided.ids) < 90
    assert guided.subjects.mean_gap.max() < 0.1


def test_gain_offset_and_a_mirrored_subject_change_nothing(ellipses):
    table = pd.DataFrame({"id": list(by_id(ellipses)), "side": list("LLLRLLLL")})
    expected = points_of(build(ellipses, mirror="never"))
    rescanned = [replace(s.image, values=s.image.values * 10.0**k - 300) for k, s in enumerate(ellipses, start=-2)]
    np.testing.assert_allclose(points_of(build(ellipses, rescanned, mirror="never")), expected, atol=1e-3)

    subjects = list(ellipses)
    image = subjects[3].image
    subjects[3] = replace(
        subjects[3], shape=mirror(subjects[3].shape), image=Volume(image.values, np.diag([-1.0, 1]), image.origin)
    )
    found = points_of(build(subjects, table=table, mirror="side=R"))
    found[3] *= [-1, 1]
    np.testing.assert_allclose(found, expected, atol=0.3)


def test_constant_images_add_nothing(ellipses):
    blank = np.full((160, 160), 7.0)
    plain = build(ellipses, invariants=0)
    np.testing.assert_array_equal(points_of(build(ellipses, [blank] * 8)), points_of(plain))
    one, none = (build(ellipses, [first, *(s.image for s in ellipses[1:])]) for first in (blank, None))
    np.testing.assert_allclose(points_of(one), points_of(none), atol=1e-9)
    assert "constant" in one.subjects.note["s00"] and one.summary["costs"] == pytest.approx(none.summary["costs"])


def test_images_of_pure_noise_hardly_move_the_points(ellipses, rng):
    study = build(ellipses, list(rng.normal(size=(8, 160, 160))))
    assert (study.subjects.moved_by_images / study.subjects["size"]).mean() < 0.02


@pytest.fixture
def folders(ellipses, tmp_path):
    (tmp_path / "images").mkdir()
    for (id_, subject), end in zip(by_id(ellipses).items(), ["JPG", "jpeg", "png", "tif"] * 2, strict=True):
        grey = subject.image.values.T
        picture = Image.fromarray((255 * (grey - grey.min()) / np.ptp(grey)).astype(np.uint8))
        picture.convert("RGB" if id_ < "s04" else "L").save(tmp_path / "images" / f"{id_}.{end}")
    return write_outlines(tmp_path / "outlines", [subject.shape for subject in ellipses]), tmp_path / "images"


def test_colour_and_jpeg_pictures_are_paired_by_id_from_a_folder_or_a_table(ellipses, folders, tmp_path):
    outlines, images = folders
    assert run("build", outlines, "--images", images, "-o", tmp_path / "study").exit_code == 0
    study = morphfield.load(tmp_path / "study")
    assert transfer_error(study, [subject.landmarks for subject in ellipses]).mean() < 0.05
    rows = [
        f"{file.stem},outlines/{file.stem}.csv,images/{file.name}\n" for file in sorted(images.iterdir(), reverse=True)
    ]
    (tmp_path / "list.csv").write_text("id,path,image\n" + "".join(rows))
    np.testing.assert_array_equal(points_of(morphfield.build(tmp_path / "list.csv")), points_of(study))


def test_an_image_that_is_missing_damaged_or_too_small_is_named_and_its_subject_stays(folders, tmp_path):
    outlines, images = folders
    (images / "s00.JPG").unlink()
    (images / "s01.jpeg").write_text("no picture")
    Image.new("L", (90, 160)).save(images / "s02.png")
    result = run("build", outlines, "--images", images, "-o", tmp_path / "study")
    study = morphfield.load(tmp_path / "study")
    for id_, cause in (("s00", "has no image"), ("s01", "s01.jpeg was not used"), ("s02", "does not cover the shape")):
        assert cause in study.subjects.note[id_] and f"{id_}.csv: {study.subjects.note[id_]}" in result.stderr
    assert (len(study.ids), study.summary["images"]["used"]) == (8, 5)
    assert run("build", outlines, "--images", images, "--strict", "-o", tmp_path / "strict").exit_code == 2


def test_options_about_images_need_images_of_these_subjects(folders, tmp_path):
    outlines, images = folders
    for file in list(images.iterdir()):
        file.rename(images / f"scan {file.name}")
    for options, cause in (
        (("--invariants", 1), "give those with --images"),
        (("--images", images), "no image has a subject's id"),
        (("--images", tmp_path / "absent"), "not a folder"),
        (("--images", images, "--image-scales", "4,0"), "above 0"),
    ):
        result = run("build", outlines, "-o", tmp_path / "study", *options)
        assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
