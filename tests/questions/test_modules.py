"""Modularity and integration within one object."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from support import run

import morphfield
from morphfield.analysis.modularity import Layout, ModularityTest, covariance_ratios
from morphfield.errors import InputError
from morphfield.io.landmarks.groupings import read_modules
from morphfield.io.newick import read_tree
from morphfield.models.places import Patch

HALVES = {"front": range(1, 9), "back": range(9, 17)}


def planted(count=50, shared=0.0, **options):
    """Returns a study of 16 landmarks whose halves each have a factor, which `shared` makes alike."""
    rng = np.random.default_rng(0)
    base = np.column_stack([np.repeat(np.arange(8), 2), np.tile([0, 2], 8)]) + 0.2 * rng.normal(size=(16, 2))
    factors = (1 - shared) * rng.normal(size=(count, 2)) + shared * rng.normal(size=(count, 1))
    moves = np.repeat(factors, 8, axis=1)[..., None] * rng.normal(size=base.shape)
    shapes = base + 0.05 * moves + 0.02 * rng.normal(size=moves.shape)
    shapes = {f"s{k:02}": shape for k, shape in enumerate(shapes)}
    return morphfield.build(shapes, kind="landmarks", include="all", jobs=1, **options)


@pytest.fixture(scope="module")
def study():
    return planted()


@pytest.mark.parametrize("rows", [8, 40])
def test_the_ratio_is_that_of_the_covariance_matrix_along_the_axes_of_the_mean(rng, rows):
    mean = np.vstack([np.diag([3.0, 2, 1]), -np.diag([3.0, 2, 1])])
    residuals, modules = rng.normal(size=(rows, 6, 3)), np.array([0, 1, 0, 1, 1, 1])
    residuals -= residuals.mean(axis=0)
    squares, first = np.cov(residuals.reshape(rows, -1).T) ** 2 * (1 - np.eye(18)), np.repeat(modules == 0, 3)
    within = squares[first][:, first].sum() * squares[~first][:, ~first].sum()
    expected = np.sqrt(squares[first][:, ~first].sum() / np.sqrt(within))
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    assert covariance_ratios(residuals @ turn, mean @ turn, modules) == pytest.approx([expected])


def test_smoothness_is_not_taken_for_modularity_and_a_true_seam_is_found(rng):
    points = np.stack(np.meshgrid(np.arange(9), np.arange(6)), axis=-1).reshape(-1, 2) / 4
    gaps, modules = cdist(points, points), (points[:, 0] > 1).astype(int)
    values, vectors = np.linalg.eigh(np.exp(-((gaps / 0.8) ** 2)))
    fields = vectors * np.sqrt(values.clip(0)) @ rng.normal(size=(40, 40, *points.shape))
    fields -= fields.mean(axis=1, keepdims=True)

    def tested(field):
        return ModularityTest.of(field, 39, Layout(points, [gaps]), modules, rng, 199)

    smooth = [tested(field) for field in fields]
    assert np.mean([test.p_scattered < 0.05 for test in smooth]) > 0.9
    assert sum(test.p < 0.05 for test in smooth) <= 5
    assert np.median([tested(np.where(modules[:, None], *fields[k : k + 2])).p for k in range(5)]) < 0.05


def test_planted_modules_are_distinct_and_a_shared_factor_is_integration(study):
    apart = morphfield.covary(study, modules=HALVES, permutations=499).summary
    joined = morphfield.covary(planted(shared=1.0), modules=HALVES, permutations=499).summary
    assert apart["p_modularity"] < 0.05 < min(joined["p_modularity"], apart["p_aligned_apart"])
    assert max(joined["p"], joined["p_aligned_apart"]) < 0.01
    assert apart["covariance_ratio"] < 0.8 < joined["covariance_ratio"]


def test_the_command_writes_a_result_that_loads_and_plots(tmp_path):
    planted(20, output=tmp_path / "study")
    rows = "".join(f"{name};{k}\n" for name, landmarks in HALVES.items() for k in landmarks)
    (table := tmp_path / "modules.csv").write_text("Module;Landmark\n" + rows, encoding="utf-8-sig")
    assert not run("covary", tmp_path / "study", "--modules", table, "-o", tmp_path / "out").exit_code
    result = morphfield.load(tmp_path / "out")
    assert result.summary["modules"] == {"front": 8, "back": 8}
    assert result.module_pairs.covariance_ratio["front", "back"] == result.summary["covariance_ratio"]
    legend = morphfield.plot.modules(result).axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["front", "back"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modules": {"a": range(1, 16), "tip": 16}}, "'tip' has only landmark 16"),
        ({"modules": {"a": range(1, 9), "b": range(10, 17)}}, "landmark 9 in no module"),
        ({"modules": {"a": range(1, 10), "b": range(9, 17)}}, "landmark 9 in both 'a' and 'b'"),
        ({"modules": {"a": range(1, 9), "b": range(9, 18)}}, "names 17"),
        ({"modules": {"a": range(1, 17)}}, "only the module 'a'"),
        ({"modules": HALVES, "against": "size"}, "either `against`"),
        ({}, "either `against`"),
    ],
)
def test_bad_modules_are_named(study, options, message):
    with pytest.raises(InputError, match=message):
        morphfield.covary(study, **options)


def test_modules_go_by_the_landmarks_names():
    table = pd.DataFrame({"landmark": ["CHIN", "eye", "tip", "ear"], "module": ["Jaw", "head", "jaw ", "head"]})
    assert list(read_modules(table, ["tip", "eye", "ear", "chin"], 4)) == ["Jaw", "head", "head", "Jaw"]


def test_a_stored_region_is_set_against_the_rest(fin_study):
    study = morphfield.load(fin_study)
    cells = study.model.cells
    patch = Patch.of(cells, 1.0 * (np.arange(len(cells)) < 20), study.model.mean)
    study = replace(study, annotations=replace(study.annotations, regions={"tip": patch}))
    found = morphfield.covary(study, modules="Tip", permutations=99).summary
    assert found["modules"] == {"tip": 21, "the rest": len(study.model.mean) - 21}
    with pytest.raises(InputError, match="its regions are tip"):
        morphfield.covary(study, modules="base")


def test_a_star_tree_changes_nothing(study, tmp_path):
    (tree := tmp_path / "star.nwk").write_text(f"({','.join(f'{id_}:2' for id_ in study.ids)});", encoding="utf-8")
    for options in ({"modules": HALVES}, {"against": "size"}):
        plain, on_tree = (morphfield.covary(study, tree=path, permutations=19, **options) for path in (None, tree))
        assert on_tree.summary["correlation"] == pytest.approx(plain.summary["correlation"])
        assert np.allclose(on_tree.scores, plain.scores)


@pytest.mark.parametrize("width", [2, 9])
def test_the_signal_from_one_pass_is_that_of_the_contrasts(rng, tmp_path, width):
    (path := tmp_path / "tree.nwk").write_text("((a:1,(b:2,x:1):1,c:0.5):1,((d:1,e:3):2,f:1):2);", encoding="utf-8")
    tree = read_tree(path)
    brownian = tree.among([node for node, name in tree.tips.items() if name != "x"][::-1])
    values = rng.normal(size=(6, width))
    ratio = ((values - brownian.root @ values) ** 2).sum() / ((brownian.contrasts @ values) ** 2).sum()
    assert brownian.signal(values, rng, 19)[0] == pytest.approx(ratio / brownian.expected_ratio)


def test_species_on_a_tree_agree_with_geomorph(data):
    folder = data / "geomorph" / "plethspecies"
    expected = json.loads((folder / "expected_morphospace.json").read_text(encoding="utf-8"))["modules_three"]["phylo"]
    study = morphfield.build(folder / "landmarks.csv", jobs=1)
    found = morphfield.covary(study, modules=folder / "modules_three.csv", tree=folder / "tree.nwk", permutations=99)
    assert found.summary["covariance_ratio"] == pytest.approx(expected["CR_mean_over_turns"], rel=0.005)
    assert found.summary["correlation"] == pytest.approx(expected["r_pls"], rel=0.005)
