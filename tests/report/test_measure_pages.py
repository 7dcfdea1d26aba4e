"""Landmarks and measures are drawn as they are computed, on pages and in print."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from support import fins, may_skip_without

import morphfield
from morphfield.cli import main as commands
from morphfield.geometry.arrays import unit
from morphfield.geometry.raster import voxelised
from morphfield.models.annotations import Annotations
from morphfield.models.measures import Measures, Recipe
from morphfield.models.places import Place
from morphfield.report import transfer as transfer_report
from morphfield.report.constructs import measures_drawn
from morphfield.report.measures import varied_shapes

needs_browser = pytest.mark.skipif(may_skip_without("chromium"), reason="needs chromium on the PATH")
POINTS = {"<b>tip": 0, "next": 1, "third": 2, "side": 20, "far": 40}
MEASURES = {
    "constructs": {"circle": {"sphere": ["<b>tip", "side", "far"]}},
    "measures": {"bend": {"angle": ["next", "side", "far"]}, "reach": {"radius": "circle"}},
}


@pytest.fixture(scope="module")
def marks(fin_study):
    """Five landmarks on four subjects, of which one is misplaced."""
    study = morphfield.load(fin_study)
    rows = [
        (id_, name, *study.points[id_][point + 5 * ((id_, name) == ("s02", "side"))])
        for id_ in study.ids[:4]
        for name, point in POINTS.items()
    ]
    return pd.DataFrame(rows, columns=["id", "landmark", "x", "y"])


@pytest.fixture(scope="module")
def measured(fin_study, marks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured") / "study"
    morphfield.update(fin_study, annotate=marks, measures=MEASURES, output=folder)
    return folder


def labels_of(page, viewer):
    """Returns the texts of a viewer's labels, none of which may cover another."""
    page.wait_for_function(f"{viewer}.labels && !{viewer}.frame")
    labels = page.evaluate(f"{viewer}.labels")
    for one, other in combinations(labels, 2):
        assert max(one["left"] - other["right"], other["left"] - one["right"], abs(one["y"] - other["y"]) - 17) > -1e-6
    return {label["label"] for label in labels}


@pytest.mark.parametrize("seed", range(5))
def test_every_drawn_segment_and_angle_is_as_large_as_its_measure(seed):
    points = np.random.default_rng(seed).normal(size=(8, 3))
    kinds = {
        "L": ("line", "ab"),
        "M": ("line", "cd"),
        "N": ("line", "gh"),
        "P": ("plane", "efg"),
        "Q": ("plane", "abh"),
    }
    constructs = {name: Recipe(kind, tuple(parts)) for name, (kind, parts) in kinds.items()}
    recipes = [Recipe("distance", tuple(parts)) for parts in ("ab", "cL", "Pa", "LM", "Sa")] + [
        Recipe("radius", ("S",))
    ]
    recipes += [Recipe("angle", tuple(parts)) for parts in ("abc", "LM", "LP", "PQ")]
    recipes += [Recipe("angle", ("L", "M"), {"about": axis, "positive_towards": "e"}) for axis in "NP"]
    stored = Annotations(
        {name: Place((k,), (1.0,), 0.1) for k, name in enumerate("abcdefgh")},
        recipes=Measures(constructs | {"S": Recipe("sphere", tuple("abcd"))}, {str(item): item for item in recipes}),
    )
    for drawing, value in zip(measures_drawn(stored, points, np.eye(3)[0]), stored.measured([points])[0], strict=True):
        arms = drawing.path[:3:2] - drawing.path[1]
        drawn = np.linalg.norm(arms) if len(arms) == 1 else np.degrees(np.arccos(unit(arms[0]) @ unit(arms[1])))
        assert drawn == pytest.approx(abs(value)), drawing.name


def test_size_is_followed_over_the_cohorts_own_spread(fin_study):
    study = morphfield.load(fin_study)
    small, large = np.linalg.norm(varied_shapes(study)["size"], axis=(1, 2))
    assert np.log(large / small) == pytest.approx(4 * np.log(study.subjects["size"]).std(), rel=0.1)


@needs_browser
def test_a_study_shows_each_measure_with_its_constructs_spread_error_and_change(opened, measured):
    study, page = morphfield.load(measured), opened(measured, whole=False)
    assert labels_of(page, "measuresViewer") == set(POINTS)
    cells = page.locator("#measure-table tr[data-measure='0'] td").all_inner_texts()
    assert float(cells[2]) == pytest.approx(study.measured.bend.std(), abs=0.06)
    assert cells[4].endswith(study.measured.bend.idxmax()) and cells[7].endswith("s02")
    assert float(cells[5].split()[0]) == pytest.approx(study.summary["measures"]["bend"]["error"], rel=0.05)
    low, high = study.annotations.measured(study.model.instance([[-2], [2]]))[:, 0]
    change = page.locator("#change-table tr[data-measure='0'] td[data-shape='4']")
    assert float(change.inner_text()) == pytest.approx(high - low, abs=0.06)
    change.click()
    assert labels_of(page, "measuresViewer") >= {"side", f"{high:.1f}°"}
    page.click("#measure-table tr[data-measure='1']")
    assert {"circle", "next"} & labels_of(page, "measuresViewer") == {"circle"}
    assert "bend" in page.locator("#score-colour option").all_inner_texts()
    with page.expect_download() as saving:
        page.click("[data-figure]:has(#measures-view) + button")
    assert saving.value.suggested_filename.startswith("reach")


def test_new_subjects_and_samples_list_their_measures(measured, tmp_path):
    row = morphfield.fit(measured, fins(1, seed=5), partial=True, output=tmp_path / "fit").subjects.iloc[0]
    assert f"({row.bend_low:.1f} to {row.bend_high:.1f})" in (tmp_path / "fit/report.html").read_text("utf-8")
    morphfield.sample(measured, count=1, output=tmp_path / "sample")
    bend = pd.read_csv(tmp_path / "sample/subjects.csv").bend[0]
    page, cohort = (tmp_path / "sample/report.html").read_text("utf-8"), morphfield.load(measured).measured.bend
    assert f">{bend:.1f}<" in page and f"{cohort.mean():.1f} ± {cohort.std():.1f}" in page


def test_print_figures_keep_their_labels_apart(measured, fin_study):
    study = morphfield.load(measured)
    figure = morphfield.plot.landmarks(study)
    figure.canvas.draw()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_text() in POINTS]
    assert len(boxes) == len(POINTS) and not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    axes = morphfield.plot.measures(study, "bend").axes
    np.testing.assert_allclose(axes[1].collections[0].get_offsets()[:, 0], np.sort(study.measured.bend))
    assert "leave-one-out" in axes[1].get_title()
    pyplot.close("all")
    with pytest.raises(morphfield.InputError, match="no stored measures"):
        morphfield.plot.measures(replace(study, annotations=Annotations()))


@needs_browser
def test_transfer_names_the_worst_pair_and_shows_subjects_it_has_no_room_for(
    opened, fin_study, marks, tmp_path, monkeypatch
):
    study = morphfield.load(fin_study)
    monkeypatch.setattr(transfer_report, "MOST_COORDINATES", 6 * study.model.mean.size)
    result = morphfield.transfer(study, marks.drop(index=1), output=tmp_path)
    gaps = np.linalg.norm(result.predicted - result.landmarks.loc[result.errors.index], axis=1)
    np.testing.assert_allclose(gaps, result.errors)
    page = opened(tmp_path)
    assert "landmark side of s02" in page.inner_text("#finding")
    assert {label.split(":")[0] for label in labels_of(page, "landmarkViewer")} == set(POINTS)
    page.click("#worst-table tr[data-pair]")
    given, predicted = page.evaluate("landmarkViewer.marks[0].path")
    np.testing.assert_allclose(
        study.transforms["s02"](np.array(predicted)), result.predicted.loc["s02", "side"], atol=0.02
    )
    np.testing.assert_allclose(study.transforms["s02"](np.array(given)), study.points["s02"][25], atol=0.02)
    page.select_option("#landmark-choice", label="all")
    page.select_option("#landmark-subject", label="s09")
    assert labels_of(page, "landmarkViewer") == set(POINTS) and "approximate" in page.inner_text("#landmark-words")


def test_transfer_counts_the_images_that_it_sampled(fin_study, tmp_path, monkeypatch):
    result = morphfield.transfer(
        fin_study, images=dict.fromkeys(["s01", "s04"], voxelised(fins(1)[0])), output=tmp_path
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "The images of 2 of 10 subjects were sampled." in page and "Every subject" not in page
    announced = []
    monkeypatch.setattr(commands, "_finish", lambda words, _: announced.append(words))
    commands.transfer(result, tmp_path)
    assert announced == ["Sampled the images of 2 of 10 subjects."]
