"""The review in a study's report, driven by the mouse and the keyboard in a real browser."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import by_id, fins, may_skip_without, run, write_outlines

import morphfield
from morphfield.geometry.arrays import lengths, rms_radius

pytestmark = pytest.mark.skipif(may_skip_without("chromium"), reason="needs chromium on the PATH")


def reviewing(opened, folder):
    page = opened(folder, whole=False)
    page.click("nav a[href='#review']")
    return page


def pixel(page, viewer, place):
    """Where on the screen a place of the model's frame is drawn."""
    box = page.locator(f"#review-{viewer}").bounding_box()
    x, y, _ = page.evaluate(f"place => review.{viewer}.place(place)", place.tolist())
    return box["x"] + x, box["y"] + y


def click(page, viewer, place):
    page.locator(f"#review-{viewer}").evaluate("canvas => canvas.scrollIntoView({block: 'center'})")
    page.mouse.click(*pixel(page, viewer, place))


def choose(page, id_):
    page.fill("#review-search", id_)
    assert page.inner_text("#review-name").startswith(id_)


def saved(page, folder):
    with page.expect_download() as saving:
        page.click("#review-save")
    path = folder / saving.value.suggested_filename
    saving.value.save_as(path)
    return json.loads(path.read_text(encoding="utf-8"))


def miss(study, right, id_):
    return lengths(study.points[id_] - right.points[id_]).mean() / rms_radius(right.points[id_])


def turned_wrong(right, id_, turn, folder, inputs=None):
    corrections = {"subjects": {id_: {"pose": (right.transforms[id_].rotation @ turn).tolist(), "use": True}}}
    wrong = morphfield.update(right, *([inputs] if inputs else []), corrections=corrections, output=folder)
    assert miss(wrong, right, id_) > 0.5
    return wrong


def test_three_pairs_put_a_planted_wrong_outline_right(opened, tmp_path, monkeypatch):
    right = morphfield.build(write_outlines(tmp_path / "in", fins(8)), scale=0.25, points=64)
    wrong = turned_wrong(right, "s04", -np.eye(2), tmp_path / "study")
    page = reviewing(opened, tmp_path / "study")
    assert page.locator("#review-subject optgroup").first.get_attribute("label") == "In doubt (1)"
    page.locator("#review-subject option").first.click()
    assert page.inner_text("#review-name").startswith("s04")
    truth = wrong.transforms["s04"].inverse()(right.points["s04"])
    for point in (3, 24, 45):
        click(page, "mean", wrong.model.mean[point])
        click(page, "input", truth[point])
    page.reload()
    assert list(saved(page, tmp_path / "study")["subjects"]) == ["s04"]
    monkeypatch.chdir(tmp_path / "study")
    assert run(*shlex.split(page.inner_text("#review-command"))[1:]).exit_code == 0
    assert miss(morphfield.load(tmp_path / "study"), right, "s04") < 0.02

    page.reload()
    assert "Corrected 1 subject: s04." in page.inner_text("#review-history") and page.is_disabled("#review-save")
    choose(page, "s04")
    for _ in range(3):
        page.click("[aria-label='Remove pair 1']")
    assert saved(page, tmp_path)["subjects"] == {"s04": {"pins": []}}


def test_three_pairs_put_a_planted_wrong_surface_right(opened, posed, tmp_path):
    right, shapes = posed
    inputs = {"s01": shapes["s01"]}
    wrong = turned_wrong(right, "s01", np.diag([-1.0, -1, 1]), tmp_path, inputs)
    page = reviewing(opened, tmp_path)
    assert page.inner_text("#review-name").startswith("s01") and "Its input" in page.inner_text("#review-caption")
    page.uncheck("#review-together")
    places = {"mean": wrong.model.mean, "input": wrong.transforms["s01"].inverse()(right.points["s01"])}
    normals = {viewer: right.shapes_of(at).popitem()[1].vertex_normals for viewer, at in places.items()}
    for point in (*places["mean"][:, :2].argmax(axis=0), places["mean"][:, 0].argmin()):
        for viewer, at in places.items():
            while (np.array(page.evaluate(f"review.{viewer}.pose.view")) @ normals[viewer][point])[2] < 0.9:
                x, y, _ = np.array(page.evaluate(f"review.{viewer}.pose.view")) @ normals[viewer][point]
                page.hover(f"#review-{viewer}")
                start = np.array(pixel(page, viewer, at.mean(axis=0)))
                page.mouse.move(*start)
                page.mouse.down()
                page.mouse.move(*(start + 40 * np.array([-x, y]) / np.hypot(x, y)))
                page.mouse.up()
            click(page, viewer, at[point])
    assert len(saved(page, tmp_path)["subjects"]["s01"]["pins"]) == 3
    mended = morphfield.update(tmp_path, inputs, corrections=tmp_path / "corrections.json")
    assert miss(mended, right, "s01") < 0.04


def test_pointing_buttons_landmarks_undo_and_keys_work_without_storage(opened, fin_study, tmp_path):
    folder = Path(shutil.copytree(fin_study, tmp_path / "study"))
    study = morphfield.update(folder, exclude="s07", output=folder)
    page = opened(folder, whole=False)
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('no'); }})")
    page.reload()
    assert page.is_visible("#review-unkept")
    choose(page, "s02")
    points = {"mean": study.model.mean, "input": study.transforms["s02"].inverse()(study.points["s02"])}
    page.hover("#review-mean")
    for here, there in (("mean", "input"), ("input", "mean")):
        page.mouse.move(*pixel(page, here, points[here][30]))
        np.testing.assert_allclose(page.evaluate(f"review.{there}.marks[0].at"), points[there][30], atol=0.01)
    page.click("#review-runner-up")
    choose(page, "s03")
    page.click("#review-flip")
    choose(page, "s05")
    page.click("#review-leave")
    choose(page, "s07")
    page.click("#review-keep")
    click(page, "mean", study.model.mean[9])
    page.fill("#review-landmark", "<tip>")
    page.keyboard.press("Enter")
    choose(page, "s06")
    page.focus("#review-mean")
    for key in ("ArrowUp", "Enter", "Tab", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    assert "pair 1" in page.inner_text("#review-stated")
    page.keyboard.press("Control+z")
    assert saved(page, tmp_path) == {
        "study": study.fingerprint,
        "subjects": {
            "s02": {"pose": study.runners_up["s02"].rotation.tolist(), "pins": []},
            "s03": {"mirrored": True, "pins": []},
            "s05": {"use": False},
            "s07": {"use": True},
        },
        "landmarks": {"<tip>": 9},
    }
    after = morphfield.update(folder, corrections=tmp_path / "corrections.json")
    assert "s07" in after.ids and "s05" in after.excluded and after.corrections.landmarks == {"<tip>": 9}


def test_a_complex_without_its_input_is_paired_object_by_object(opened, tmp_path):
    cohort = by_id({"large": fin, "small": fin.moved(fin.points * 0.5 + 70)} for fin in fins(4))
    built = morphfield.build(cohort, points=32, method="equal")
    study = morphfield.update(built, {"s00": cohort["s00"]}, include="s00", output=tmp_path)
    page = reviewing(opened, tmp_path)
    choose(page, "s01")
    assert "does not hold its input" in page.inner_text("#review-caption")
    points = study.transforms["s01"].inverse()(study.points["s01"])
    click(page, "mean", study.model.mean[40])
    click(page, "input", points[5])
    assert "is on small" in page.inner_text("#review-prompt")
    page.select_option("#review-object", label="small")
    click(page, "input", points[40])
    (pin,) = saved(page, tmp_path)["subjects"]["s01"]["pins"]
    assert pin["point"] == 40 and np.allclose(pin["at"], study.points["s01"][40], atol=0.3)


def test_given_landmarks_are_named_and_take_no_pins(opened, tmp_path, rng):
    marks = rng.normal(size=(7, 3)) + rng.normal(0, 0.05, (5, 7, 3))
    study = morphfield.build(list(marks), method="given", output=tmp_path)
    page = reviewing(opened, tmp_path)
    click(page, "mean", study.model.mean[2])
    click(page, "input", study.model.mean[2])
    page.fill("#review-landmark", "apex")
    page.click("#review-name-point")
    assert saved(page, tmp_path) == {"study": study.fingerprint, "subjects": {}, "landmarks": {"apex": 2}}
