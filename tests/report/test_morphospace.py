"""The command morphospace: its files, figures, page and refusals."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.spatial.distance import pdist
from support import may_skip_without

import morphfield
from morphfield.cli.main import app
from morphfield.geometry.procrustes import tangent_coordinates

KINDS = ["<b>ant</b>", "bee", "wasp"]


def insects(dim=2, **options):
    rng = np.random.default_rng(0)
    base, kinds = 3 * rng.normal(size=(8, dim)), np.arange(24) % 3
    shapes = base + 0.25 * rng.normal(size=(3, 8, dim))[kinds] + 0.04 * rng.normal(size=(24, 8, dim))
    ids = [f"s{k:02}" for k in range(24)]
    table = pd.DataFrame({"id": ids, "kind": np.array(KINDS)[kinds], "lot": [*"a" * 12, *"b" * 12]})
    return morphfield.build(dict(zip(ids, shapes, strict=True)), table=table, kind="landmarks", jobs=1, **options)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("morphospace")
    insects(output=folder / "study")
    (folder / "tree.nwk").write_text("(wasp:2,((bee:1,gnat:1):0.5,'<b>ant</b>':1.5):0.5);")
    asked = ["--groups", "kind", "--clusters", "auto", "--modes", "30", "--tree", folder / "tree.nwk"]
    outcome = CliRunner().invoke(app, list(map(str, ["morphospace", folder / "study", *asked, "-o", folder / "out"])))
    assert outcome.exit_code == 0, outcome.output
    return folder


def test_the_files_hold_the_groups_clusters_and_ancestors(root):
    result, subjects = morphfield.load(root / "out"), pd.read_csv(root / "out/subjects.csv", index_col="id")
    assert result.summary["accuracy"] == 1
    assert "can bear only" in result.summary["finding"]
    assert subjects.groupby("group").cluster.agg(set).map(len).eq(1).all()
    assert sorted(subjects.cluster[subjects.representative]) == [1, 2, 3]
    assert subjects.canonical_2.to_numpy() == pytest.approx(result.subjects.canonical_2.to_numpy())
    centres = subjects.groupby("group")[["canonical_1", "canonical_2"]].mean()
    assert pd.read_csv(root / "out/distances.csv").mahalanobis.to_numpy() == pytest.approx(pdist(centres))
    ancestors = pd.read_csv(root / "out/ancestors.csv")
    assert list(ancestors) == ["node", "landmark", "x", "y"]
    assert list(ancestors.node.unique()) == ["<b>ant</b>|bee", "<b>ant</b>|bee|wasp"]


@pytest.mark.parametrize("dim", [2, 3])
def test_scores_are_procrustes_distances_and_give_the_shapes_back(dim):
    study = insects(dim)
    result = morphfield.morphospace(study, modes=30)
    assert pdist(result.subjects) == pytest.approx(pdist(tangent_coordinates(np.array([*study.points.values()]))))
    both = np.array([result.shape_at(**result.subjects.loc["s05"]), study.points["s05"]])
    assert pdist(tangent_coordinates(both)) < 1e-3


def test_the_figure_explains_its_marks_and_rings_representatives_only_among_clusters(root):
    by_group, by_cluster = (morphfield.plot.morphospace(root / "out", colour=name) for name in ("group", "cluster"))
    assert "root" in by_group.get_supxlabel() and "Rings" not in by_group.get_supxlabel()
    assert "Rings" in by_cluster.get_supxlabel()
    plt.close("all")


def test_a_separation_that_is_not_borne_out_is_not_drawn(root, tmp_path):
    result = morphfield.morphospace(root / "study", groups="lot")
    assert set(result.axes.space) == {"principal"}
    with pytest.raises(morphfield.InputError, match="no canonical variates"):
        morphfield.plot.morphospace(result, space="canonical")
    assert [path.stem for path in morphfield.plot.save(result, tmp_path / "figures", format="svg")] == ["morphospace"]


def test_two_groups_and_subjects_with_none_are_drawn_with_equal_axes_and_clear_labels(root):
    table = pd.DataFrame({"id": [f"s{k:02}" for k in range(24)], "pair": ["x", "y", None] * 8})
    result = morphfield.morphospace(root / "study", table=table, groups="pair")
    assert len(result.summary["without_value"]) == 8
    figure = morphfield.plot.morphospace(result, space="canonical", names=True)
    ax = figure.axes[0]
    boxes = [text.get_window_extent() for text in ax.texts]
    plt.close(figure)
    assert ax.get_aspect() == 1
    assert len(boxes) > 12
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"groups": ["kind", "lot"], "exclude": ["s01", "s04", "s07"]}, r"one individual.*bee:a \(s10\)"),
        ({"groups": "kind", "where": "kind=bee"}, "1 group"),
        ({"groups": "colour"}, "colour"),
        ({"clusters": "many"}, "use auto"),
        ({"clusters": 0}, "use auto"),
        ({"clusters": 25}, "24 subjects"),
    ],
)
def test_bad_requests_are_named(root, options, words):
    with pytest.raises(morphfield.InputError, match=words):
        morphfield.morphospace(root / "study", **options)


@pytest.mark.skipif(may_skip_without("chromium"), reason="needs chromium on the PATH")
def test_pointing_shows_the_shape_there(root, opened):
    page, result = opened(root / "out"), morphfield.load(root / "out")
    place = result.subjects.loc["s03", ["pc_1", "pc_2"]]
    x, y = page.evaluate("at => plane.place(at)", list(place))
    page.hover("#plane", position={"x": x, "y": y})
    assert "<b>ant</b>" in page.inner_text("#pointed-words")
    shown = np.reshape(page.evaluate("pointsAt(plane.axes, pointed)"), result.mean.shape)
    assert np.abs(shown - result.shape_at(**place)).max() < 0.03 * np.abs(shown - result.mean).max()
    assert page.evaluate("plane.labels.length") >= 6
    assert page.evaluate("plane.labels.every(a => plane.labels.every(b => a === b || !overlap(a, b)))")
    page.select_option("#space", "1")
    assert page.evaluate("plane.axes[0].title").startswith("CV 1")
