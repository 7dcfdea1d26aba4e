"""Figures, and opening any result."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from PIL import Image
from support import beans, fins

import morphfield
from morphfield import plot
from morphfield.errors import InputError
from morphfield.geometry.raster import voxelised
from morphfield.plot.layouts import sides_of
from morphfield.plot.panels import Frame, finish, grid_of, scale_of
from morphfield.plot.shading import Raster
from morphfield.study.canvas import Canvas


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


def test_the_depth_buffer_sees_what_a_ray_would(rng):
    points, faces = rng.uniform(0, 20, (30, 3)), np.arange(30).reshape(10, 3)
    raster, nearest = Raster.of(points, faces, (20, 20)), np.full((20, 20), -1.0)
    for y, x in np.ndindex(20, 20):
        for corners in points[faces]:
            weights = np.linalg.solve(np.vstack([corners[:, :2].T, np.ones(3)]), [x, y, 1])
            if weights.min() >= 0:
                nearest[y, x] = max(nearest[y, x], weights @ corners[:, 2])
    np.testing.assert_allclose(raster.image(raster.weights @ points[:, 2], -1), nearest, atol=0.01)


def test_a_colour_bars_ticks_do_not_change_with_the_layout():
    figure, axes = grid_of(None, 1, 1)
    bar = finish(figure, axes, True, "title", scale_of([8.7], True), "thicker (mm)").axes[-1]
    ticks = list(bar.get_yticks())
    figure.set_figheight(1.5)
    assert list(bar.get_yticks()) == ticks


def test_a_figure_goes_on_the_users_axes_with_true_scores_and_a_true_scale_bar(fin_study):
    study, (figure, (left, right)) = morphfield.load(fin_study), pyplot.subplots(1, 2)
    assert plot.mean(study, ax=left) is figure is plot.scores(fin_study, colour="age", ax=right)
    scores = study.scores_unscaled.to_numpy()[:, :2] / np.sqrt(len(study.model.mean))
    np.testing.assert_allclose(right.collections[0].get_offsets(), scores)
    length = np.ptp(left.lines[0].get_xdata()) * np.ptp(left.get_xlim())
    assert length == pytest.approx(float(left.texts[0].get_text().split()[0]))
    for wrong, message in [({"modes": [99]}, "numbered from 1"), ({"ax": left}, "9 panels")]:
        with pytest.raises(InputError, match=message):
            plot.modes(study, **wrong)
    with pytest.raises(InputError, match="no tests to draw"):
        plot.effect(study)


def test_an_effect_map_is_red_where_a_group_is_larger(medial_study):
    result = morphfield.compare(medial_study, test="group", permutations=99)
    pixels = plot.effect(result, "thickness").axes[0].images[0].get_array().reshape(-1, 4).astype(int)
    red, _, blue, _ = pixels[pixels[:, 3] > 0].mean(axis=0)
    assert red > blue + 30 and result.regions.query("level == 'thickness'").direction.iloc[0] == "thicker"


@pytest.mark.parametrize("study", ["fin_study", "medial_study"])
def test_every_result_opens_as_it_was_and_has_figures(request, study, tmp_path):
    folder = request.getfixturevalue(study)
    study = morphfield.load(folder)
    new, count = (beans if study.is_medial else fins)(1, seed=3), len(study.ids)
    people = {
        "table": pd.DataFrame({"id": study.ids, "person": np.arange(count) // 2, "$t$": np.arange(count) % 2 * 1.5}),
        "within": "person",
    }
    results = {
        "compare": morphfield.compare(study, test="$t$", permutations=19, output=tmp_path / "compare", **people),
        "sides": morphfield.asymmetry(study, side="group", permutations=19, output=tmp_path / "sides", **people),
        "fit": morphfield.fit(study, new, output=tmp_path / "fit"),
        "transfer": morphfield.transfer(
            study, {"a": study.model.mean[0]}, subject="mean", output=tmp_path / "transfer"
        ),
    }
    if not study.is_medial:
        results["covary"] = morphfield.covary(study, against="age", permutations=19, output=tmp_path / "covary")
        results["classify"] = morphfield.classify(study, target="group", output=tmp_path / "classify")
        results["segment"] = morphfield.segment(
            study, [voxelised(new[0])], probabilities=True, output=tmp_path / "segment"
        )
    for name, result in results.items():
        again = morphfield.load(tmp_path / name)
        assert type(again) is type(result)
        for field, value in ({"subjects": result.subjects} | vars(result) if name == "fit" else vars(result)).items():
            if isinstance(value, pd.DataFrame) and field != "covariates":
                pd.testing.assert_frame_equal(
                    getattr(again, field), value, check_index_type=False, check_column_type=False
                )
    morphfield.sample(study, count=2, output=tmp_path / "sample")
    for each in [folder, *(tmp_path / name for name in [*results, "sample"][: 1 if study.is_medial else None])]:
        paths = plot.save(each, output=tmp_path / "figures", format="png")
        assert paths and all(np.array(Image.open(path).convert("L")).std() > 5 for path in paths)


def test_shapes_go_to_pyvista():
    mesh, outline = beans(1)[0], fins(1)[0]
    assert mesh.to_pyvista().area == pytest.approx(mesh.area)
    assert outline.to_pyvista().n_points == len(outline.points)


def test_an_oblique_view_names_its_sides_and_keeps_its_letters_apart(medial_study):
    canvas = replace(Canvas.of(morphfield.load(medial_study)), oriented=True, space="LPS")
    assert sides_of(canvas, canvas.view_from(np.array([1.0, 0, -1])), None, None, 1)[0][0] == "from inferior-left"
    frame = Frame.around(canvas, [canvas.mean.points], [view := canvas.view_from(np.array([1.0, 0, -1]))])
    letters = [text for text in frame.panel(pyplot.gca(), view, "", False).ax.texts if len(text.get_text()) == 1]
    assert len(letters) == len({tuple(np.round(text.get_position(), 3)) for text in letters}) == 4
