"""Every kind of report, offline, in a real browser."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import beans, by_id, fins

import morphfield
from morphfield.geometry.raster import voxelised

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
HAS_INK = "canvas => canvas.getContext('2d').getImageData(0, 0, 480, 360).data.some(Boolean)"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def opened(browser):
    """Opens a folder's report. Any error in the console fails the test."""
    page, errors = browser.new_page(offline=True), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)

    def open_report(folder):
        page.goto((folder / "report.html").as_uri())
        assert page.locator(".plot").count() == page.locator(".plot.js-plotly-plot").count()
        return page

    yield open_report
    page.close()
    assert not errors


def drawn(page, plot, key="x", trace=-1):
    return page.evaluate(f"document.getElementById('{plot}').data.at({trace}).{key}")


def test_sliders_colours_picking_and_saving_work_in_a_study(opened, fin_study, tmp_path):
    page = opened(fin_study)
    page.select_option("#mode-choice", "1")
    page.fill("#mode-score", "-3")
    np.testing.assert_allclose(
        drawn(page, "mode-plot"), morphfield.load(fin_study).model.instance([0, -3])[:, 0], atol=0.01
    )
    page.select_option("#score-colour", label="group")
    assert page.locator("#score-plot .legend .traces").count() == 2
    page.click("figure[data-subject='2']")
    assert page.inner_text("#subject-name") == page.inner_text("figure[data-subject='2'] b")
    with page.expect_download() as saving:
        page.dblclick("figure[data-subject='2'] canvas")
    saving.value.save_as(tmp_path / "shape.png")
    assert Image.open(tmp_path / "shape.png").width == 2400 and np.array(Image.open(tmp_path / "shape.png")).any()


def test_pictures_turn_and_sections_are_picked_in_a_medial_study(opened, medial_study):
    page = opened(medial_study)
    canvas = page.locator("canvas[data-mode]").first
    canvas.hover()
    page.wait_for_function(HAS_INK, arg=canvas.element_handle())
    before = canvas.evaluate("canvas => canvas.toDataURL()")
    canvas.drag_to(canvas, target_position={"x": 10, "y": 10})
    assert canvas.evaluate("canvas => canvas.toDataURL()") != before
    everywhere = drawn(page, "histogram-2", "y", 0)
    page.select_option("#field-place", "4")
    assert drawn(page, "histogram-2", "y", 0) != everywhere and drawn(page, "precision-plot")
    assert page.locator("#refinement figure").count() == 3 and page.locator("#sampled figure").count() == 6


@pytest.mark.parametrize("study", ["fin_study", "medial_study"])
def test_the_other_commands_reports_draw_themselves(opened, request, tmp_path, study):
    study = morphfield.load(request.getfixturevalue(study))
    new = (beans if study.is_medial else fins)(2, seed=3)
    morphfield.compare(study, test="group", permutations=99, output=tmp_path / "compare")
    page = opened(tmp_path / "compare")
    before = drawn(page, "means-plot")
    page.fill("#exaggeration", "5")
    page.check("#only-found")
    assert drawn(page, "means-plot") != before

    if not study.is_medial:
        people = pd.DataFrame({"id": study.ids, "person": np.arange(10) // 2})
        morphfield.compare(study, test=["age", "group"], table=people, permutations=19, output=tmp_path / "compare")
        page = opened(tmp_path / "compare")
        before = drawn(page, "change-plot", "y")
        page.select_option("#change-choice", "2")
        assert drawn(page, "change-plot", "y") != before and "10 scans of 5 people" in page.inner_text("#method")
        morphfield.classify(study, target="age", output=tmp_path / "classify")
        opened(tmp_path / "classify")
    morphfield.classify(study, target="group", output=tmp_path / "classify")
    opened(tmp_path / "classify").fill("#class-score", "-3")
    for partial in (False, True):
        morphfield.fit(study, new, partial=partial, output=tmp_path / "fit")
        opened(tmp_path / "fit").click("figure[data-subject='1']")
        assert page.inner_text("#subject-name") == page.inner_text("figure[data-subject='1'] b")
    morphfield.transfer(
        study, {"<b>": study.model.mean[0], "end": study.model.mean[9]}, subject="mean", output=tmp_path / "transfer"
    )
    assert "distance <b> to end" in opened(tmp_path / "transfer").inner_text("table")
    morphfield.sample(study, at="group=a", count=2, output=tmp_path / "sample")
    opened(tmp_path / "sample").wait_for_function(HAS_INK, arg=page.query_selector("canvas"))
    morphfield.segment(study, [voxelised(new[0])], probabilities=True, output=tmp_path / "segment")
    assert opened(tmp_path / "segment").evaluate("document.querySelector('img').naturalWidth") > 300


def test_reports_of_complexes_and_landmarks_draw_themselves(opened, tmp_path, rng):
    cohort = by_id({"<i>": fin, "other": fin.moved(fin.points[::-1] * 0.5 + 70)} for fin in fins(6))
    study = morphfield.build(
        cohort, table=pd.DataFrame({"id": list(cohort), "g": list("abc" * 2)}), output=tmp_path / "complex"
    )
    page = opened(tmp_path / "complex")
    page.select_option("#own-object", label="other")
    assert page.locator("#own-modes figure").count() == 9
    morphfield.compare(study, test="g", permutations=19, output=tmp_path / "pairs")
    opened(tmp_path / "pairs").select_option("#map-choice", "2")
    morphfield.build(
        list(rng.normal(size=(7, 3)) + rng.normal(0, 0.1, (5, 7, 3))), method="given", output=tmp_path / "marks"
    )
    assert len(drawn(opened(tmp_path / "marks"), "mean-plot")) == 7


def test_a_study_a_model_and_a_result_display_themselves_in_a_notebook(opened, browser, fin_study):
    study, page = morphfield.load(fin_study), browser.new_page(offline=True)
    page.set_content(study._repr_html_() + morphfield.compare(study, test="age", permutations=19)._repr_html_())
    assert page.locator("table").count() == 2 and page.locator("svg path").count() == 5 * 128
    page.close()
