import json

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import statsmodels.formula.api as smf
from sklearn.metrics import roc_auc_score
from support import by_id, fins, run

import morphfield
from morphfield import InputError
from morphfield.analysis.classification import RidgeRule, Validation, folds
from morphfield.analysis.permutation import Design
from morphfield.geometry.raster import voxelised
from morphfield.study.levels import outward

COUNT, BULGE = 48, 150


@pytest.fixture(scope="module")
def study():
    """Patients have a bulge, and size grows with age."""
    rng, rows = np.random.default_rng(1), np.arange(COUNT)
    table = pd.DataFrame(
        {
            "id": list(by_id(rows)),
            "group": np.where(rows // 2 % 2, "patient", "control"),
            "age": rng.uniform(20, 80, COUNT).round(),
            "site": rng.permutation(rows % 3 + 1),
            "person": rows // 2,
            "visit": np.where(rows % 2, "late", "early"),
            "same": 1,
        }
    )
    shapes = []
    for fin, row in zip(fins(COUNT), table.itertuples(), strict=True):
        heights = 2 * np.exp(-(((np.arange(240) - BULGE) / 6) ** 2)) * (row.group == "patient") + rng.normal(
            0, 0.1, 240
        )
        shapes.append(fin.moved((fin.points + heights[:, None] * fin.vertex_normals) * (1 + row.age / 400)))
    return morphfield.build(by_id(shapes), table=table.assign(twin=table.group), method="given")


@pytest.mark.parametrize(
    ("options", "formula", "term"),
    [
        (
            {"test": "group", "adjust": ["age", "site"], "categorical": "site"},
            "group + age + C(site)",
            "group[T.patient]",
        ),
        ({"test": "age", "adjust": "size"}, "age + size", "age"),
        ({"test": "group:age"}, "group * age", "group[T.patient]:age"),
        ({"test": "visit", "within": "person"}, "visit + C(person)", "visit[T.late]"),
        (
            {"test": "group:visit", "within": "person"},
            "I((group == 'patient') * (visit == 'late') * 1) + visit + C(person)",
            "I(",
        ),
    ],
)
def test_a_points_statistic_effect_and_interval_are_statsmodels(study, options, formula, term):
    row = morphfield.compare(study, permutations=19, **options).tests.query("level == 'point' and place == 140").iloc[0]
    fit = smf.ols(f"y ~ {formula}", study.subjects.assign(y=outward(study)[:, 140])).fit()
    term = next(name for name in fit.params.index if name == term or (term == "I(" and name.startswith(term)))
    np.testing.assert_allclose(
        [row.statistic, row.effect, row.low, row.high], [fit.tvalues[term], fit.params[term], *fit.conf_int().loc[term]]
    )


def test_several_groups_get_f_and_corrected_pairs(study):
    result = morphfield.compare(study, test="site", categorical="site", reference=2, permutations=199)
    fit = smf.ols("size ~ C(site, Treatment(2.0))", study.subjects).fit()
    assert result.tests.iloc[0][["statistic", "r_squared"]].tolist() == pytest.approx([fit.fvalue, fit.rsquared])
    pairs = result.pairwise.query("level == 'size'").set_index("contrast")
    np.testing.assert_allclose(pairs.statistic[["1 − 2", "3 − 2"]], fit.tvalues[1:])
    assert (pairs.p_corrected >= pairs.p).all() and (pairs.p_corrected > pairs.p).any()


def test_a_bulge_is_found_where_it_is_and_outward_is_positive(study, tmp_path):
    result = morphfield.compare(study, test="GROUP", permutations=500, output=tmp_path)
    tests = pd.read_csv(tmp_path / "tests.csv")
    assert list(tests)[:7] == ["level", "object", "place", "effect", "statistic", "p", "p_corrected"]
    peak = tests.loc[tests.query("level == 'point'").statistic.idxmax()]
    assert abs(peak.place - BULGE) <= 4 and peak.p_corrected < 0.01 and 1.5 < peak.effect < 2.6
    np.testing.assert_allclose(pv.read(tmp_path / "maps/point.vtk")["effect"], tests.query("level == 'point'").effect)
    assert (
        sorted(path.stem for path in (tmp_path / "means").iterdir()) == sorted(result.means) == ["control", "patient"]
    )
    turned = morphfield.compare(study, test="group", reference="Patient", permutations=19).tests
    np.testing.assert_allclose(turned.effect[2:], -result.tests.effect[2:], atol=1e-12)


@pytest.mark.parametrize("kind", ["confounded", "inside", "whole"])
def test_the_family_wise_error_is_held_under_dependence(rng, kind):
    found, blocks = [], np.arange(24) // 3
    for _ in range(400):
        nuisance, shared = rng.normal(size=(24, 1)), 3 * rng.normal(size=(8, 10, 1))[blocks] * (kind != "confounded")
        tested = rng.normal(size=(8, 1))[blocks] + (kind != "whole") * (nuisance + rng.normal(size=(24, 1)))
        design = Design(tested, nuisance, np.ones((1, 1)), np.arange(24) if kind == "confounded" else blocks)
        values = rng.normal(size=(24, 10, 1)) + 2 * nuisance[:, None] + shared
        found.append(design.test(values, design.orders(rng, 39)).p_corrected.min() <= 0.05)
    assert 0.02 < np.mean(found) < 0.085


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"test": "grp"}, "its columns are group, age"),
        ({"test": "same"}, "is 1 for everyone"),
        ({"test": "group", "adjust": "twin"}, "twin leaves nothing"),
        ({"test": "age", "categorical": "age"}, "fewer than 2"),
        ({"test": "group", "reference": "healthy"}, "has control, patient"),
        ({"test": "age", "reference": 3}, "continuous"),
        ({"test": "group", "where": "visit=never"}, "matches no subject"),
        ({"test": "group", "exclude": "nobody"}, "matches no subject"),
    ],
)
def test_a_question_that_cannot_be_asked_says_why(study, options, cause):
    with pytest.raises(InputError, match=cause):
        morphfield.compare(study, **options)


def test_subsets_missing_values_and_strangers_are_counted_and_named(study, caplog):
    table = pd.DataFrame({"id": [*study.ids[1:], "ghost"], "dose": np.arange(COUNT)})
    where = ["site=1", "site=2", "visit=early"]
    summary = morphfield.compare(study, test="dose", table=table, where=where, exclude="s02", permutations=19).summary
    expected = study.subjects.query("site < 3 and visit == 'early'").index.difference(["s00", "s02"])
    assert summary["subjects"] == len(expected) and "ghost" in caplog.text and "s00" in caplog.text


def test_pixels_are_not_a_size_until_they_have_a_length(tmp_path):
    pictures = by_id(voxelised(fin, 1 / (1 + k % 2)).values.T for k, fin in enumerate(fins(10)))
    table = pd.DataFrame({"id": list(pictures), "group": list("ab" * 5), "pixel": [1, 0.5] * 5})
    plain = morphfield.build(pictures, table=table, method="equal")
    result = morphfield.compare(plain, test="group", permutations=99)
    assert "size" not in set(result.tests.level) and "pixels" in result.summary["notes"][0]
    assert morphfield.classify(plain, target="group").summary["auc_size_only"] is None
    with pytest.raises(InputError, match="`scale`"):
        morphfield.compare(plain, test="size")
    scaled = morphfield.build(pictures, table=table, scale="pixel", method="equal", output=tmp_path)
    assert morphfield.compare(scaled, test="group", permutations=99).tests.p[0] > 0.05
    assert scaled.subjects["size"].std() < 2
    np.testing.assert_allclose(pd.read_csv(tmp_path / "points/s01.csv"), 2 * scaled.points["s01"])
    with pytest.raises(InputError, match="s03"):
        morphfield.build(pictures, table=table.assign(pixel=table.pixel.where(table.id != "s03")), scale="pixel")


def test_a_medial_study_is_tested_and_classified_at_every_level(medial_study, tmp_path):
    assert run("compare", medial_study, "--test", "group", "--permutations", 999, "-o", tmp_path / "a").exit_code == 0
    tests = pd.read_csv(tmp_path / "a/tests.csv")
    assert set(tests.level) == {"size", "shape", "point", "complex", "atom", "boundary", "thickness"}
    assert tests.query("level == 'thickness' and p_corrected < 0.05").effect.min() > 0
    assert run("classify", medial_study, "--target", "group", "-o", tmp_path / "b").exit_code == 0
    assert json.loads((tmp_path / "b/summary.json").read_text())["maximum_posterior"]["auc"]["atom"][0] > 0.8


def test_classes_are_told_apart_and_unlabelled_and_new_subjects_are_predicted(study):
    table = study.subjects[["group"]].where(lambda frame: frame.index.to_series() != "s02")
    result = morphfield.classify(study, target="group", table=table, new={"new": study.points["s00"] * 1.01})
    assert result.summary["auc"] > 0.95 > 0.75 > result.summary["auc_size_only"]
    assert result.predictions.loc[["s02", "new"], ["role", "predicted"]].to_numpy().tolist() == [
        ["no target", "patient"],
        ["new", "control"],
    ]
    assert abs((result.directions["patient"] * study.normals).sum(axis=1).argmax() - BULGE) <= 4


def test_a_rule_never_sees_the_labels_that_it_is_judged_on_and_blocks_stay_whole(rng):
    features, labels, blocks = rng.normal(size=(40, 9)) / 3, np.arange(40) // 2 % 2, np.arange(40) // 2
    for training, held_out in folds(labels, blocks, rng):
        assert not set(blocks[training]) & set(blocks[held_out]) and labels[held_out].mean() == 0.5
        spoiled = np.where(np.isin(np.arange(40), held_out), 1 - labels, labels)
        np.testing.assert_array_equal(
            *(RidgeRule(features, own, blocks, 2, 0)(training, held_out) for own in (labels, spoiled))
        )


def test_the_auc_of_one_fold_is_scikit_learns(rng):
    labels = np.arange(50) % 2
    chances = rng.uniform(0.1, 0.6, 50) + 0.2 * labels
    auc, low, high = Validation(
        labels, np.arange(50), np.log([np.c_[1 - chances, chances]]), np.zeros((1, 50), int)
    ).auc(rng)
    assert low < auc == pytest.approx(roc_auc_score(labels, chances)) and auc < high
