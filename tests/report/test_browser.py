"""Every kind of report, offline, in a real browser."""

import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import beans, by_id, fins, may_skip_without

import morphfield
from morphfield.geometry.arrays import lengths, rms_radius, unit
from morphfield.geometry.raster import voxelised
from morphfield.study.canvas import Canvas

pytestmark = pytest.mark.skipif(may_skip_without("chromium"), reason="needs chromium on the PATH")
HAS_INK = "canvas => canvas.getContext('2d').getImageData(0, 0, 480, 360).data.some(Boolean)"


def shown(page, plot):
    """The plot, once it is in sight and up to date."""
    chart = page.query_selector(f"#{plot}")
    chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
    page.wait_for_function("chart => chart._fullLayout && !waiting.has(chart)", arg=chart)
    return chart


def saved(page, figure, folder):
    with page.expect_download() as saving:
        page.click(f"[data-figure]:has({figure}) + button")
    saving.value.save_as(folder / "figure.png")
    return saving.value.suggested_filename, np.array(Image.open(folder / "figure.png").convert("RGB"))


def drawn(page, plot, key="x", trace=-1):
    shown(page, plot)
    return page.evaluate(f"document.getElementById('{plot}').data.at({trace}).{key}")


def test_sliders_colours_picking_and_saving_work_in_a_study(opened, fin_study, tmp_path):
    page = opened(fin_study)
    page.select_option("#mode-choice", "1")
    page.fill("#mode-score", "-3")
    np.testing.assert_allclose(
        drawn(page, "mode-plot"), morphfield.load(fin_study).model.instance([0, -3])[:, 0], atol=0.01
    )
    page.select_option("#score-colour", label="group")
    shown(page, "score-plot")
    assert page.locator("#score-plot .legend .traces").count() == 2
    page.click("figure[data-subject='2']")
    assert page.inner_text("#subject-name") == page.inner_text("figure[data-subject='2'] b")
    name, picture = saved(page, ".mode-grid", tmp_path)
    panels = [np.array_split(row, 4, axis=1)[1:] for row in np.array_split(picture, 5)]
    assert (
        name == "modes of variation.png"
        and picture.shape[1] > 1600
        and all(p.min() < 200 for row in panels for p in row)
    )
    assert saved(page, "#score-plot", tmp_path)[0] == "scores on modes 1 and 2 by group.png"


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
    assert page.locator("[data-figure^='residues and their densities, atom ']").count() == 1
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
        morphfield.compare(
            study, test=["age", "group"], table=people, within="person", permutations=19, output=tmp_path / "compare"
        )
        page = opened(tmp_path / "compare")
        before = drawn(page, "change-plot", "y")
        page.select_option("#change-choice", "2")
        assert drawn(page, "change-plot", "y") != before and "10 shapes from 5 individuals" in page.inner_text(
            "#method"
        )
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


def eye_of(page, plot):
    eye = shown(page, plot).evaluate("chart => chart._fullLayout.scene._scene.getCamera().eye")
    return unit(np.array([eye[axis] for axis in "xyz"]))


@pytest.fixture(scope="module")
def lumps(tmp_path_factory):
    """A study of 24 beans, half of them with a lump on the side that a study's report turns away."""
    root, plain = tmp_path_factory.mktemp("lumps"), beans(25)
    plain_study = morphfield.build(plain[:12], points=300, jobs=1)
    away = -Canvas.of(plain_study).view[2]

    def lumpy(mesh, height):
        mesh = mesh.moved(mesh.points - mesh.points.mean(axis=0))
        centre = mesh.points[(unit(mesh.points) @ away).argmax()]
        swell = np.exp(-((lengths(mesh.points - centre) / (0.3 * rms_radius(mesh.points))) ** 2))
        return mesh.moved(mesh.points + height * rms_radius(mesh.points) * swell[:, None] * mesh.vertex_normals)

    cohort = by_id(lumpy(mesh, 0.15 * (k % 2)) for k, mesh in enumerate(plain[:24]))
    table = pd.DataFrame({"id": list(cohort), "group": ["control", "lump"] * 12})
    study = morphfield.build(cohort, table=table, points=300, jobs=1)
    morphfield.compare(study, test="group", permutations=199, output=root / "compare")
    healthy = morphfield.build(plain[:24], points=300, jobs=1)
    morphfield.fit(healthy, {"plain": plain[24], "patient": lumpy(plain[24], 0.2)}, output=root / "fit")
    return root, away


def test_a_planted_group_difference_is_told_and_faced(opened, lumps):
    page = opened(lumps[0] / "compare", whole=False)
    assert re.search(r"clearest difference is .* outward at its peak \(lump − control", page.inner_text("#finding"))
    assert eye_of(page, "effect-plot") @ lumps[1] > 0.7
    peak = np.array([drawn(page, "effect-plot", axis)[0] for axis in "xyz"])
    assert unit(peak) @ lumps[1] > 0.8 and "outward" in page.inner_text("[data-region='0']")
    assert "in region 1 of the" in page.inner_text("#finding") and "near (" not in page.inner_text("main")
    assert drawn(page, "effect-plot", "text", -2)[0] == "<b>1</b>"
    assert page.inner_text("[data-region='0'] td") == "1"
    assert page.locator("#means figure").all_inner_texts() == ["control", "lump"]
    control, lump = (np.nanmax(np.array(drawn(page, "means-plot", "y", k), dtype=float)) for k in (0, 1))
    assert lump > control


def test_landmarks_hover_by_their_names_and_means_say_how_far_they_are_exaggerated(opened, rng, tmp_path):
    shapes = np.array([[0, 0], [3, 0], [3, 2], [0, 1.0]]) + 0.05 * rng.normal(size=(12, 4, 2))
    shapes[::2, 0, 0] -= 0.6
    names, ids = ["Landmark 18", "<i>eye", "7", "chin"], list(by_id(shapes))
    rows = pd.MultiIndex.from_product([ids, names], names=["id", "landmark"])
    pd.DataFrame(shapes.reshape(-1, 2), rows, ["x", "y"]).to_csv(tmp_path / "marks.csv")
    study = morphfield.build(tmp_path / "marks.csv", table=pd.DataFrame({"id": ids, "group": list("ab" * 6)}))
    morphfield.compare(study, test="group", permutations=99, output=tmp_path / "compare")
    page = opened(tmp_path / "compare", whole=False)
    marks = shown(page, "effect-plot").query_selector_all(".trace")[1].query_selector_all(".point")
    for mark, name in zip(marks, ["Landmark 18", "<i>eye", "landmark 7"], strict=False):
        box = mark.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.wait_for_function("name => document.querySelector('.hovertext')?.textContent.endsWith(name)", arg=name)
    assert len(marks) == len(names)
    page.fill("#exaggeration", "5")
    assert re.match("Mean shapes by group.*exaggerated 5 times", page.inner_text("#means-title"))


def test_cameras_are_linked_values_show_and_the_wheel_scrolls(opened, lumps):
    page = opened(lumps[0] / "compare", whole=False)
    before, box = eye_of(page, "evidence-plot"), shown(page, "effect-plot").bounding_box()
    x, y = box["x"] + 0.4 * box["width"], box["y"] + box["height"] / 2
    for step in range(50):
        page.mouse.move(x + step % 5, y)
        if page.locator("#effect-plot .hovertext").count():
            break
        page.wait_for_timeout(200)
    assert "effect (" in page.text_content("#effect-plot .hovertext")
    page.mouse.down()
    page.mouse.move(x + 120, y, steps=4)
    page.wait_for_timeout(300)
    page.mouse.up()
    page.wait_for_function("camera.view !== data.view")
    assert (
        eye_of(page, "evidence-plot") @ before < 0.95
        and eye_of(page, "evidence-plot") @ eye_of(page, "effect-plot") > 0.999
    )
    top = page.evaluate("scrollY")
    page.mouse.wheel(0, 200)
    page.wait_for_function(f"scrollY > {top}")


def test_a_planted_lump_is_told_and_faced(opened, lumps):
    page = opened(lumps[0] / "fit", whole=False)
    assert re.search(r"patient (is unusual|has one place).* outside the mean shape", page.inner_text("#finding"))
    points = np.column_stack([drawn(page, "subject-plot", axis, 0) for axis in "xyz"])
    highest = points[np.argmax(drawn(page, "subject-plot", "intensity", 0))]
    assert page.inner_text("#subject-name") == "patient" and unit(highest) @ eye_of(page, "subject-plot") > 0.7


def test_every_score_dot_shows_its_subject_and_back_keeps_controls_and_plots_together(opened, tmp_path, monkeypatch):
    monkeypatch.setattr("morphfield.report.study.MOST_DRAWN", 2)
    study = morphfield.build(by_id(fins(6)), output=tmp_path)
    page = opened(tmp_path, whole=False)
    for id_, number in zip(study.ids, range(6), strict=True):
        shown(page, "score-plot")
        page.wait_for_timeout(400)
        box = page.locator("#score-plot .point").nth(number).bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.wait_for_function("id => element('subject-name').textContent === id", arg=id_)
        page.wait_for_timeout(400)
    page.select_option("#mode-choice", "1")
    page.fill("#mode-score", "-3")
    page.goto("about:blank")
    page.go_back()
    mode, score = int(page.input_value("#mode-choice")), float(page.input_value("#mode-score"))
    np.testing.assert_allclose(drawn(page, "mode-plot"), study.model.instance(score * np.eye(2)[mode])[:, 0], atol=0.01)


def test_a_chart_of_one_dot_is_not_shown_and_y_can_point_down(opened, medial_study, fin_study, tmp_path):
    assert not opened(medial_study, whole=False).is_visible("#grid-plot")
    images = dict.fromkeys(morphfield.load(fin_study).ids, voxelised(fins(1)[0]))
    morphfield.transfer(fin_study, images=images, output=tmp_path)
    page = opened(tmp_path)
    y_range = "chart => chart.layout.yaxis.range"
    assert np.diff(shown(page, "transfer-plot").evaluate(y_range)) < 0
    page.uncheck("#y-down")
    assert np.diff(shown(page, "transfer-plot").evaluate(y_range)) > 0


def test_the_reports_of_asymmetry_and_covariation_draw_themselves(opened, fin_study, tmp_path):
    study = morphfield.load(fin_study)
    people = pd.DataFrame({"id": study.ids, "person": np.arange(10) // 2})
    morphfield.asymmetry(study, side="group", table=people, within="person", permutations=19, output=tmp_path / "sides")
    assert len(drawn(opened(tmp_path / "sides"), "individuals-plot", "y")) == 5
    morphfield.covary(study, against=["age", "group"], permutations=19, output=tmp_path / "covary")
    page = opened(tmp_path / "covary")
    before = drawn(page, "means-plot")
    page.select_option("#axis-choice", index=1)
    assert drawn(page, "means-plot") != before
