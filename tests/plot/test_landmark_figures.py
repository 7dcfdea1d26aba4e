"""The names, links and arrows of landmarks, and figures of awkward input."""

import errno
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import LineCollection
from matplotlib.quiver import Quiver
from support import run

import morphfield
from morphfield import plot
from morphfield.errors import InputError

NAMES = ["tip", "Landmark 18", "eye", "chin"]
BANDS = ["$10k_$20k", "$20k_$30k", "none_$"]


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Returns the folder of a study of named landmarks, whose table of links has since been deleted."""
    root = tmp_path_factory.mktemp("landmarks")
    shapes = np.array([[0, 0], [3, 0], [3, 2], [0, 1.0]]) + 0.05 * np.random.default_rng(0).normal(size=(18, 4, 2))
    shapes[::3, 0, 0] -= 0.4
    ids = pd.Index([f"s{k:02}" for k in range(18)], name="id")
    rows = pd.MultiIndex.from_product([ids, NAMES], names=["id", "landmark"])
    pd.DataFrame(shapes.reshape(-1, 2), rows, ["x", "y"]).to_csv(root / "landmarks.csv")
    (links := root / "links.csv").write_text("from,to\ntip,eye\nEYE,Landmark 18\n", encoding="utf-8")
    table = pd.DataFrame({"band": BANDS * 6}, ids)
    morphfield.build(root / "landmarks.csv", table=table, wireframe=links, include="all", jobs=1, output=root / "study")
    links.unlink()
    return root / "study"


@pytest.fixture(scope="module")
def comparison(folder):
    return morphfield.compare(folder, test="band", permutations=99)


def of_kind(figure, kind):
    return [collection for collection in figure.axes[0].collections if isinstance(collection, kind)]


def test_a_study_keeps_its_wireframe_and_its_page_has_the_names(folder):
    study, figure = morphfield.load(folder), plot.mean(folder)
    page = (folder / "report.html").read_text(encoding="utf-8")
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    links = [[data["landmarkNames"][k] for k in link] for link in data["links"]]
    assert links == [["tip", "eye"], ["eye", "Landmark 18"]]
    assert np.allclose(of_kind(figure, LineCollection)[0].get_segments(), study.model.mean[data["links"]])
    assert set(NAMES) <= {text.get_text() for text in figure.axes[0].texts}


def test_another_wireframe_may_be_drawn_and_a_wrong_one_is_named(folder, comparison, fin_study):
    assert len(of_kind(plot.effect(comparison, wireframe=[(1, 2)]), LineCollection)[0].get_segments()) == 1
    with pytest.raises(InputError, match="names nose"):
        plot.modes(folder, wireframe=[("tip", "nose")])
    with pytest.raises(InputError, match="outlines or surfaces"):
        plot.mean(fin_study, wireframe=[(1, 2)])


def test_arrows_lead_from_one_mean_to_the_other(folder):
    result = morphfield.compare(folder, test="band", exclude=[f"s{k:02}" for k in range(2, 18, 3)], permutations=19)
    first, second = result.means.values()
    (arrows,) = of_kind(plot.means(result, exaggeration=1), Quiver)
    assert np.allclose([arrows.X, arrows.Y, arrows.U, arrows.V], np.hstack([first, second - first]).T)


def test_a_map_of_several_groups_has_a_one_sided_scale(comparison):
    figure = plot.effect(comparison)
    assert figure.axes[-1].get_ylim()[0] == 0
    assert "either direction" in figure.get_suptitle()


def test_dollar_signs_stay_text(comparison):
    figure = plot.deformation(comparison)
    figure.draw_without_rendering()
    assert BANDS[0] in figure.get_suptitle()


def test_a_full_disk_is_named(folder, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    outcome = run("plot", folder, "-o", tmp_path / "figures")
    assert outcome.exit_code == 2
    assert "No space left" in outcome.output


def test_a_series_colours_the_scores_by_id(folder):
    by_name = plot.scores(folder, colour="band")
    bands = morphfield.load(folder).subjects.band
    for colour in (bands[::-1], list(bands)):
        groups = zip(by_name.axes[0].collections, plot.scores(folder, colour=colour).axes[0].collections, strict=True)
        assert all(np.array_equal(first.get_offsets(), second.get_offsets()) for first, second in groups)
    with pytest.raises(InputError, match="2 values for 18"):
        plot.scores(folder, colour=[1, 2])
