"""Sliding, symmetry, covariation and phylogenies, against closed forms, dense solves and geomorph's results."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import pdist, squareform
from support import beans, by_id, fins, run

import morphfield
from morphfield import InputError
from morphfield.analysis.partial_least_squares import Covariation
from morphfield.correspondence.semilandmarks import bending_energy
from morphfield.geometry.arrays import lengths
from morphfield.geometry.outline import Outline
from morphfield.io.newick import read_tree

HALF = np.array([[1.0, 2], [2, 0.5], [1.5, -1], [0.6, -2.5]])
BASE = np.vstack([HALF, HALF * [-1, 1], [[0, 3], [0, -3]]])
PAIRS = [(k + 1, k + 5) for k in range(4)]
TREE = "((s00:1,s01:1):2,((s02:.5,s03:.7,s04:.2):1,(s05:1,(s06:.4,s07:.4):.6):.5):1.5);"


def arcs(traits, spacing, count):
    """Two curves between two landmarks, at equal steps of a parameter to this power."""
    t = np.linspace(0, 1, count) ** spacing
    upper = np.column_stack(
        [4 * t, (1 + 0.2 * traits[0]) * np.sin(np.pi * t) + 0.1 * traits[1] * np.sin(2 * np.pi * t)]
    )
    return [upper, np.column_stack([4 * t, -(2 + 0.4 * traits[2]) * t * (1 - t)])]


def marks(traits):
    return np.array([[0, 0], [4, 0], [1 + 0.1 * traits[3], 0.3], [3, 0.1 * traits[4]]])


def write_tps(path, records):
    def rows(points):
        return "".join(f"{x} {y}\n" for x, y in points + 10)

    path.write_text(
        "".join(
            f"LM={len(own)}\n{rows(own)}CURVES={len(curves)}\n"
            + "".join(f"POINTS={len(curve)}\n{rows(curve)}" for curve in curves)
            + f"ID={id_}\n"
            for id_, (own, curves) in records.items()
        )
    )
    return path


def landmark_study(rng, count=8, **options):
    shapes = by_id(BASE + 0.05 * rng.normal(size=(count, *BASE.shape)))
    return morphfield.build(shapes, kind="landmarks", **options)


@given(strategies.integers(0, 1000), strategies.sampled_from([2, 3]))
def test_bending_energy_is_least_where_scipys_spline_goes(seed, dim):
    rng = np.random.default_rng(seed)
    reference = np.indices((3,) * dim).reshape(dim, -1).T + rng.uniform(-0.2, 0.2, (3**dim, dim))
    target, energy = rng.normal(size=len(reference)), bending_energy(reference)
    spline = RBFInterpolator(reference[1:], target[1:], kernel="thin_plate_spline" if dim == 2 else "linear", degree=1)
    assert -energy[0, 1:] @ target[1:] / energy[0, 0] == pytest.approx(spline(reference[:1])[0], abs=5e-3)


@pytest.mark.parametrize("rule", ["bending", "procrustes"])
def test_sliding_takes_away_the_digitisers_spacing_and_keeps_points_on_their_curves(rng, rule):
    traits, shapes = rng.normal(size=(10, 5)), {}
    for k, own in enumerate(traits):
        for name, spacing in (("a", 1), ("b", 1.3)):
            curves = [curve[1:-1] for curve in arcs(own, spacing, 12)]
            shapes[f"{name}{k}"] = np.vstack([marks(own), *curves]) + rng.normal(0, 0.002, (24, 2))
    chains = [[1, *range(5, 15), 2], [1, *range(15, 25), 2]]
    sliders = np.array([chain[k : k + 3] for chain in chains for k in range(10)])
    table = pd.DataFrame({"id": list(shapes), "digitiser": [id_[0] for id_ in shapes]})
    frozen, slid = (
        morphfield.build(shapes, table=table, kind="landmarks", **more)
        for more in ({}, {"sliders": sliders, "slide": rule})
    )
    before, after = (morphfield.compare(s, test="digitiser", permutations=199).anova.iloc[0] for s in (frozen, slid))
    assert before.p < 0.01 and before.r_squared > 0.4
    assert after.p > 0.5 and after.r_squared < 0.001
    assert all(np.array_equal(frozen.points[id_].round(9), own.round(9)) for id_, own in shapes.items())
    for id_, points in slid.points.items():
        assert Outline(arcs(traits[int(id_[1:])], 1, 500)[0], closed=False).distances(points[4:14]).max() < 0.012
        assert np.allclose(points[:4], shapes[id_][:4])


def test_a_tps_file_with_several_curves_builds_as_it_is_and_new_subjects_are_slid_alike(rng, tmp_path):
    traits = rng.normal(size=(8, 5))
    records = by_id([(marks(own), arcs(own, rng.uniform(0.8, 1.4), rng.integers(20, 30))) for own in traits])
    records["s03"][1][0] = records["s03"][1][0][::-1]
    path = write_tps(tmp_path / "in.tps", records)
    assert run("build", path, "-o", tmp_path / "study").exit_code == 0
    study = morphfield.load(tmp_path / "study")
    assert study.settings.slide == "bending" and "reversed its curve 1" in study.subjects.note["s03"]
    again = morphfield.fit(study, write_tps(tmp_path / "new.tps", by_id([(marks(t), arcs(t, 1, 60)) for t in traits])))
    assert max(lengths(again.points[id_] - study.points[id_]).max() for id_ in study.ids) < 0.005
    assert np.allclose(morphfield.fit(study, path).scores, study.scores, atol=1e-6)


def test_surface_sliders_stay_on_the_surface(rng):
    grid = np.indices((6, 6)).reshape(2, -1).T / 5 - 0.5
    inner, heights, shapes = np.abs(grid).max(axis=1) < 0.5, rng.normal(1, 0.15, 8), []
    for height in heights:
        flat = grid + inner[:, None] * rng.uniform(-0.05, 0.05, grid.shape)
        shapes.append(np.column_stack([flat, height * (flat**2).sum(axis=1)]))
    study = morphfield.build(by_id(shapes), sliders=pd.DataFrame({"landmark": np.flatnonzero(inner) + 1}))
    points = np.array(list(study.points.values()))
    assert np.abs(points[..., 2] - heights[:, None] * (points[..., :2] ** 2).sum(axis=2)).max() < 0.005
    assert points[..., :2].std(axis=0).max() < 0.005


@pytest.mark.parametrize(
    ("option", "text", "words"),
    [
        ("--sliders", "before,slide,after\n1,2,77\n", "77"),
        ("--sliders", "before,slide,after\n1,2,3\n4,2,3\n", "more than once"),
        ("--symmetry", "left;right\n1;5\n2;nose\n", "nose"),
    ],
)
def test_tables_that_name_no_landmark_are_refused(rng, tmp_path, option, text, words):
    path = write_tps(tmp_path / "in.tps", by_id([(BASE + rng.normal(0, 0.05, BASE.shape), []) for _ in range(5)]))
    (tmp_path / "table.csv").write_text(text)
    result = run("build", path, "--method", "given", option, tmp_path / "table.csv", "-o", tmp_path / "study")
    assert result.exit_code == 2 and words in result.output


def test_landmarks_are_paired_unaided_and_the_model_is_symmetric(rng, tmp_path):
    study = landmark_study(rng, symmetry="auto", output=tmp_path / "study")
    assert study.summary["symmetry"]["pairs"] == [list(pair) for pair in PAIRS]
    partners = [4, 5, 6, 7, 0, 1, 2, 3, 8, 9]
    for shape in (study.model.mean, study.model.instance([2, -2, 1])):
        assert np.allclose(pdist(shape), pdist(shape[partners]), atol=1e-6)
    stored = morphfield.load(tmp_path / "study")
    assert np.allclose(morphfield.fit(stored, study.points).scores, study.scores, atol=1e-6)
    assert run("asymmetry", tmp_path / "study", "-o", tmp_path / "out").exit_code == 0
    assert list(pd.read_csv(tmp_path / "out/anova.csv")) == ["term", "df", "sum_of_squares", "f", "p"]
    scores = pd.read_csv(tmp_path / "out/individuals.csv", index_col="id").asymmetry
    tests = morphfield.compare(stored, table=tmp_path / "out/subjects.csv", test="asymmetry", permutations=19).tests
    assert list(scores.index) == list(study.ids)
    assert tests.effect[tests.level == "asymmetry"].item() == pytest.approx(1)


def test_a_planted_lean_is_the_asymmetry_of_outlines(rng):
    turn, leans, shapes = np.linspace(0, 2 * np.pi, 200, endpoint=False), np.linspace(0, 0.2, 10), []
    for lean, (a, b) in zip(leans, rng.normal(size=(10, 2)), strict=True):
        radius = 1 + (0.2 + 0.03 * a) * np.cos(2 * turn) + (0.15 + 0.03 * b) * np.cos(3 * turn)
        x, y = radius * np.sin(turn), radius * np.cos(turn)
        shapes.append(np.column_stack([x + lean * y**2, y]))
    study = morphfield.build(by_id(shapes), symmetry="auto")
    found = morphfield.asymmetry(study, permutations=999)
    assert np.corrcoef(found.individuals.asymmetry, leans)[0, 1] > 0.98
    assert found.anova.p["side"] < 0.02 and not study.mirrored.any()
    assert np.abs(morphfield.fit(study, by_id(shapes)).scores - study.scores).mode_1.max() < 0.3


def test_an_object_with_no_symmetry_says_so(rng):
    with pytest.raises(InputError, match="no mirror symmetry"):
        morphfield.build(by_id(fins(6)), symmetry="auto")
    with pytest.raises(InputError, match="no mirror symmetry"):
        morphfield.build(
            by_id(rng.normal(size=(12, 3)) + rng.normal(0, 0.03, (6, 12, 3))), kind="landmarks", symmetry="auto"
        )
    with pytest.raises(InputError, match="no two sides"):
        morphfield.asymmetry(landmark_study(rng))


def test_unbalanced_sides_give_statsmodels_table_and_the_true_repeatability(rng):
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    rows = pd.DataFrame(
        [(f"i{k}", side) for k in range(40) for side in "LR" for _ in range(rng.integers(1, 4))],
        columns=["animal", "wing"],
    )
    owners, cells = pd.factorize(rows.animal)[0], pd.factorize(rows.animal + rows.wing)[0]
    noise = rng.normal(size=(3, len(rows), *BASE.shape))
    shapes = {
        f"s{k:03}": own for k, own in enumerate(BASE + 0.01 * (2 * noise[0, owners] + noise[1, cells] + noise[2]))
    }
    study = morphfield.build(shapes, table=rows.assign(id=list(shapes)), kind="landmarks")
    found = morphfield.asymmetry(study, side="wing", permutations=199)
    tables = [
        anova_lm(ols("y ~ animal * wing", rows.assign(y=own.to_numpy())).fit())
        for _, own in study.scores_unscaled.items()
    ]
    assert np.allclose(
        found.anova.sum_of_squares, sum(each.sum_sq for each in tables) / (study.model.mean**2).sum(), rtol=1e-3
    )
    assert found.summary["repeatability"] == pytest.approx(5 / 6, abs=0.03)
    assert found.summary["asymmetry_repeatability"] == pytest.approx(1 / 2, abs=0.06)
    assert list(found.anova.p[:3] < 0.01) == [True, False, True]


def test_covariation_is_the_svd_of_the_covariances_and_is_not_fooled_by_spread(rng):
    first, second = rng.normal(size=(20, 50)), rng.normal(size=(20, 3))
    found = Covariation.of(first, second, np.zeros((20, 0)), rng, 19)
    assert np.allclose(found.singular_values, np.linalg.svd(np.cov(first.T, second.T)[:50, 50:])[1])
    doses = rng.lognormal(size=(300, 30, 1))
    p = [Covariation.of(rng.normal(size=(30, 10)) * np.sqrt(x), x, np.zeros((30, 0)), rng, 99).p for x in doses]
    assert 0.02 <= np.mean(np.less_equal(p, 0.05)) <= 0.08


def test_covary_finds_the_planted_axis_and_adjusting_removes_it(rng, tmp_path):
    age, step = rng.normal(size=30), rng.normal(size=BASE.shape)
    shapes = by_id(BASE + 0.05 * age[:, None, None] * step + rng.normal(0, 0.01, (30, *BASE.shape)))
    table = pd.DataFrame(
        {"id": list(shapes), "age": age, "mass": 1000 * (age + rng.normal(0, 0.3, 30)), "other": rng.normal(size=30)}
    )
    study = morphfield.build(shapes, table=table, kind="landmarks", output=tmp_path / "study")
    assert (
        run("covary", tmp_path / "study", "--against", "mass", "--against", "other", "-o", tmp_path / "out").exit_code
        == 0
    )
    summary = json.loads((tmp_path / "out/summary.json").read_text(encoding="utf-8"))
    assert summary["correlation"] > 0.9 and summary["p"] < 0.001 and len(summary["singular_values"]) == 2
    means = morphfield.covary(study, against="mass", permutations=19).means
    assert (
        abs(np.corrcoef((means["axis 1, +2 SD"] - means["axis 1, -2 SD"]).ravel(), study.model.modes[0].ravel())[0, 1])
        > 0.99
    )
    assert morphfield.covary(study, against=["mass", "other"], adjust="age").summary["p"] > 0.05


def test_covary_against_an_object_and_on_medial_levels(medial_study):
    assert {"shape", "atom", "boundary"} <= set(
        morphfield.covary(medial_study, against="group", permutations=99).levels.index
    )
    shapes = {
        id_: {"one": own, "other": own.moved(own.points * [1, 0.8] + [300, 0])} for id_, own in by_id(fins(12)).items()
    }
    found = morphfield.covary(morphfield.build(shapes), against="other", permutations=199)
    assert found.summary["correlation"] > 0.95 and found.summary["p"] < 0.02


def test_pgls_and_kmult_equal_dense_solves(rng, tmp_path):
    import dendropy

    (path := tmp_path / "tree.nwk").write_text(TREE)
    tree, x = dendropy.Tree.get(data=TREE, schema="newick", rooting="force-rooted"), rng.normal(size=8)
    tips, apart = sorted(tree.leaf_nodes(), key=lambda tip: tip.taxon.label), tree.phylogenetic_distance_matrix()
    depths = np.array([tip.distance_from_root() for tip in tips])
    shared = (depths + depths[:, None] - [[apart(a.taxon, b.taxon) for a in tips] for b in tips]) / 2
    study = landmark_study(rng, table=pd.DataFrame({"id": list(by_id(x)), "x": x}))
    y, inverse = study.scores_unscaled.to_numpy() / np.linalg.norm(study.model.mean), np.linalg.inv(shared)

    def left(*columns):
        design = np.column_stack([np.ones(8), *columns])
        return y - design @ np.linalg.solve(design.T @ inverse @ design, design.T @ inverse @ y)

    total, residual = (np.trace(own.T @ inverse @ own) for own in (left(), left(x)))
    found = morphfield.compare(study, test="x", tree=path, permutations=99)
    assert np.allclose(found.anova.sum_of_squares, [total - residual, residual, total], rtol=5e-3)
    k = (left() ** 2).sum() / total / ((np.trace(shared) - 8 / inverse.sum()) / 7)
    assert found.summary["phylogenetic_signal"] == pytest.approx(k, rel=5e-3)
    assert morphfield.compare(study, test="x", tree=path, exclude="s03", permutations=99).summary["species"] == 7


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TREE.replace("s05", "Homo_sapiens"), "Homo_sapiens"),
        (TREE.replace(",s04:.2", ""), "no tip for s04"),
        ("((s00,s01),(s02,s03),(s04,s05),(s06,s07));", "no branch length.*s00"),
        (TREE.replace(":.4", ":0"), "s06, s07"),
        ("((s00:1,", "not a Newick tree"),
    ],
)
def test_a_tree_that_does_not_fit_is_refused_with_names(rng, tmp_path, text, words):
    (path := tmp_path / "tree.nwk").write_text(text)
    with pytest.raises(InputError, match=words):
        morphfield.compare(landmark_study(rng), test="size", tree=path)


def test_a_ladder_is_not_too_deep(tmp_path):
    (path := tmp_path / "tree.nwk").write_text(
        "(" * 1999 + "t0:1" + "".join(f",t{k}:1):1" for k in range(1, 2000)) + ";"
    )
    assert len(read_tree(path).tips) == 2000


def test_unscaled_scores_keep_the_distances_between_shapes(tmp_path):
    from scipy.spatial import procrustes

    study = morphfield.build(by_id(beans(5)), method="given")
    distances, points = study.procrustes_distances, list(study.points.values())
    assert distances.iloc[0, 1] == pytest.approx(np.sqrt(procrustes(points[0], points[1])[2]), rel=0.01)
    assert np.allclose(
        squareform(pdist(study.scores_unscaled)) / np.linalg.norm(study.model.mean), distances, rtol=0.02, atol=1e-7
    )
    morphfield.export(study, to="csv", output=tmp_path)
    assert np.allclose(pd.read_csv(tmp_path / "procrustes_distances.csv", index_col="id"), distances)
    assert np.allclose(pd.read_csv(tmp_path / "scores.csv").score_unscaled, study.scores_unscaled.stack())


@pytest.mark.parametrize("name", ["lizards", "scallops", "mosquito"])
def test_asymmetry_equals_geomorphs(data, name):
    folder = data / "geomorph" / name
    pairs, expected = (
        folder / "pairs.csv",
        json.loads((folder / "expected.json").read_text(encoding="utf-8"))["symmetry"],
    )
    study = morphfield.build(
        folder / "landmarks.csv",
        table=folder / "subjects.csv",
        method="given",
        person="ind",
        symmetry=pairs if pairs.exists() else None,
    )
    found, expected = morphfield.asymmetry(study, permutations=19), expected.get("none", expected)
    assert np.allclose(
        found.anova.sum_of_squares, [row["SS"] for row in expected["shape_anova"]["value"][:-1]], rtol=1e-4
    )
    assert found.individuals.asymmetry.to_dict() == pytest.approx(expected["unsigned_asymmetry"]["value"], rel=1e-4)
