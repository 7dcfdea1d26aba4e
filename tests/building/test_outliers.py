"""Far is not wrong: an outlier stays in every test, and shapes neither the template nor a mode of its own."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import beans, by_id, fins, landmark_table, run

import morphfield
from morphfield import InputError, Outline
from morphfield.analysis.outliers import OutlierScores, Superimposed, held_out_variances
from morphfield.building import stages as building
from morphfield.geometry.arrays import lengths
from morphfield.synthetic.awkward import FAMILIES

BASE = 10 * np.column_stack([2 * np.cos(TURNS := np.arange(10) * 0.6), np.sin(TURNS) + 0.3 * np.cos(2 * TURNS)])


def marks(rng, count, noise=0.3):
    return BASE + rng.normal(0, noise, (count, *BASE.shape))


def of_landmarks(points, table=None, **options):
    shapes = by_id(points)
    table = None if table is None else pd.DataFrame({"id": list(shapes), **table})
    return morphfield.build(shapes, kind="landmarks", table=table, **options)


def swollen(shape, vertex=150, height=0.6):
    radius = shape.centre_and_radius()[1]
    swell = np.exp(-((lengths(shape.points - shape.points[vertex]) / (0.5 * radius)) ** 2))
    return shape.moved(shape.points + height * radius * swell[:, None] * shape.vertex_normals[vertex])


@given(st.integers(0, 2**32), st.integers(0, 3))
def test_the_held_out_variances_are_those_of_solving_afresh(seed, company):
    rows, members = np.random.default_rng(seed).normal(size=(12, 6)), [0, 1, 2, 4, 5, 7, 8, 9]
    robust, plain = held_out_variances(rows @ rows[members].T, (rows**2).sum(axis=1), members, company)

    def solved(row, others):
        weights = np.linalg.solve(others @ others.T + np.eye(len(others)), others @ row)
        return weights, row @ row - weights @ others @ row

    for k, row in enumerate(rows):
        others = rows[[m for m in members if m != k]]
        weights, variance = solved(row, others)
        assert plain[k] == pytest.approx(variance)
        assert robust[k] == pytest.approx(solved(row, others[np.argsort(-weights)[company:]])[1])


def test_cohorts_of_one_kind_have_almost_no_outliers(rng):
    far = []
    for family in sorted(set(FAMILIES) - {"species"}) * 10:
        count = int(rng.integers(8, 50))
        shapes = Superimposed.of(FAMILIES[family](rng, count, 2).points[:, ::6], count)
        far.extend(OutlierScores.of(shapes.offsets, shapes.members).is_far)
    assert np.mean(far) < 0.01


@pytest.mark.parametrize("medial", [False, True])
def test_an_outlier_keeps_its_points_and_changes_nothing(medial, tmp_path):
    shapes = by_id(fins(13))
    shapes["s12"] = swollen(shapes["s12"])
    clean = morphfield.build(dict(list(shapes.items())[:12]), medial=medial)
    morphfield.build(shapes, medial=medial, output=tmp_path)
    study = morphfield.load(tmp_path)
    row = study.subjects.loc["s12"]
    assert list(study.subjects.outlier) == [False] * 12 + [True] and row.status == "ok" and np.isfinite(row.mode_1)
    assert "departs most" in row.note and study.outside_modes == ("s12",)
    assert shapes["s12"].distances(study.points["s12"]).max() < 0.1
    np.testing.assert_allclose(study.model.variances, clean.model.variances)
    np.testing.assert_allclose(study.points["s03"], clean.points["s03"])
    np.testing.assert_allclose(morphfield.sample(study, count=2), morphfield.sample(clean, count=2), atol=1e-6)
    new = {"far": shapes["s12"], "near": fins(1, seed=5)[0]}
    ours, theirs = (morphfield.fit(each, new).subjects for each in (study, clean))
    assert list(ours.outlier) == [True, False] and list(ours.status) == ["ok", "ok"]
    np.testing.assert_allclose(ours.typicality, theirs.typicality, rtol=1e-4)


def test_an_included_outlier_is_ordinary():
    shapes = by_id([*fins(12), swollen(fins(13)[12])])
    study = morphfield.build(shapes, include="s12")
    assert not study.subjects.outlier.any() and study.doubted == {"s12": "is an outlier"}
    assert study.scores.mode_1.abs().idxmax() == "s12"


@pytest.mark.parametrize("dim", [2, 3])
def test_an_outlier_is_pinned_by_its_landmarks(dim):
    shapes = fins(10) if dim == 2 else beans(10)
    shapes[9] = swollen(shapes[9], height=0.9)
    places = by_id(each.points[[5, 60, 110]] for each in shapes)
    study = morphfield.build(by_id(shapes), landmarks=landmark_table(places), points=100 if dim == 2 else 300)
    assert study.subjects.outlier["s09"]
    np.testing.assert_allclose(study.points["s09"][[study.anchors[f"L{k}"] for k in range(3)]], places["s09"], atol=0.1)


def test_a_large_cohort_judges_those_that_it_did_not_learn_on(monkeypatch):
    monkeypatch.setattr(building, "MOST_LEARNED", 8)
    shapes = fins(20)
    shapes[1], shapes[3] = swollen(shapes[1]), Outline(10 * shapes[3].points)
    study = morphfield.build(by_id(shapes))
    assert study.outside_modes == ("s01",) and list(study.excluded) == ["s03"] and study.provenance.learned_on


def test_the_same_swap_made_three_times_is_named(rng):
    points = marks(rng, 20)
    points[:3, [2, 4]] = points[:3, [4, 2]]
    study = of_landmarks(points)
    assert study.outside_modes == ("s00", "s01", "s02")
    assert all("landmarks 3 and 5 seem to be swapped" in note for note in study.verdicts["outliers"].values())
    np.testing.assert_allclose(study.model.variances, of_landmarks(points[3:]).model.variances)


def test_outliers_that_are_alike_shape_the_modes_and_a_larger_group_is_a_kind(rng):
    points = marks(rng, 30)
    points[:3, 5] += 5
    study = of_landmarks(points)
    assert list(study.verdicts["outliers"]) == ["s00", "s01", "s02"] and not study.outside_modes
    assert "at landmark 6" in study.subjects.note["s00"] and study.model.variance_shares[0] > 0.4
    points[3:9, 5] += 5
    assert not of_landmarks(points).subjects.outlier.any()


def test_a_size_at_no_units_ratio_makes_only_an_outlier(rng):
    points = marks(rng, 15) * rng.lognormal(0, 0.03, (15, 1, 1))
    points[0] *= 5
    row = of_landmarks(points).subjects.loc["s00"]
    assert row.outlier and row.status == "ok" and "times the usual size" in row.note


@pytest.mark.parametrize("ratio", [1 / 2.54, 10, 1000])
def test_many_in_another_unit_stop_the_build_and_the_column_is_named(rng, ratio):
    points = marks(rng, 20) * rng.lognormal(0, 0.12, (20, 1, 1))
    points[::2] *= ratio
    table = {"site": ["north", "south"] * 10, "age": rng.uniform(20, 60, 20), "unit": [1 / ratio, 1] * 10}
    with pytest.raises(InputError, match=r"different units: 10 have.*'site'.*scale.*include"):
        of_landmarks(points, table)
    with pytest.raises(InputError, match="different units"):
        morphfield.check(by_id(points), kind="landmarks")
    assert (
        len(of_landmarks(points, table, include="all").ids) == len(of_landmarks(points, table, scale="unit").ids) == 20
    )


@pytest.mark.parametrize("count", [1, 3, 10])
def test_a_small_species_stays_even_at_a_units_ratio(rng, count):
    points = marks(rng, 30) * rng.lognormal(0, 0.05, (30, 1, 1))
    points[:count, 5] += 6
    points[:count] /= 10
    study = of_landmarks(points)
    assert len(study.ids) == 30 and study.subjects.note[:count].str.contains("shape of its own").all()


@pytest.mark.parametrize("ratio", [0.48, 7.2])
def test_a_size_that_is_only_near_a_unit_stays(rng, ratio):
    points = marks(rng, 30) * np.append(ratio, rng.lognormal(0, 0.1, 29))[:, None, None]
    study = of_landmarks(points)
    assert len(study.ids) == 30 and "times the usual size" in study.subjects.note["s00"]


def test_no_shape_makes_a_kind_of_a_group_a_thousand_times_off(rng):
    points = marks(rng, 30)
    points[:12, 5] += 6
    points[:12] *= 1000
    with pytest.raises(InputError, match="different units"):
        of_landmarks(points)


def test_the_note_names_the_side_of_a_bump_and_not_where_points_slid():
    shapes = fins(13)
    lowest = int(shapes[12].points[:, 1].argmin())
    study = morphfield.build([*shapes[:12], swollen(shapes[12], lowest, 0.9)])
    assert "on the lower side" in study.subjects.note["12"]


@given(st.integers(0, 2**32), st.floats(1.5, 30))
def test_growth_is_no_change_of_unit(seed, span):
    rng = np.random.default_rng(seed)
    sizes = np.geomspace(1, span, 25) * rng.lognormal(0, 0.05, 25)
    found = morphfield.check(by_id(marks(rng, 25) * sizes[:, None, None]), kind="landmarks")
    assert (found.status == "ok").all()


@pytest.fixture
def reversed_by_one(rng):
    """Group b differs at one landmark, and one gross slip in group a hides that."""
    points, groups = marks(rng, 24), np.array(list("ab" * 12))
    points[groups == "b", 5] += 0.8
    points[0, 5] += 14
    return points, {"group": groups, "dose": (groups == "b") + rng.normal(0, 0.1, 24)}


def test_a_test_that_one_outlier_reverses_gives_both_answers(reversed_by_one, tmp_path):
    study = of_landmarks(*reversed_by_one)
    result = morphfield.compare(study, test="group", permutations=499, output=tmp_path)
    without = morphfield.compare(study, test="group", permutations=499, exclude="s00").tests
    assert result.summary["subjects"] == 24 and "effect_without_outliers" not in without
    np.testing.assert_allclose(pd.read_csv(tmp_path / "tests.csv").effect_without_outliers, without.effect)
    np.testing.assert_allclose(result.tests.p_corrected_without_outliers, without.p_corrected)
    first, _, second = result.summary["finding"].partition("the outlier s00")
    assert "not found to differ" in first and "Overall shape differs" in second


def test_classify_and_covary_also_answer_without_outliers(reversed_by_one):
    study = of_landmarks(*reversed_by_one)
    for task, options, score in (
        (morphfield.classify, {"target": "group"}, "auc"),
        (morphfield.covary, {"against": "dose", "permutations": 199}, "correlation"),
    ):
        summary, without = task(study, **options).summary, task(study, exclude="s00", **options).summary
        assert summary[f"{score}_without_outliers"] == without[score] != summary[score]
        assert summary["p_without_outliers"] == without["p"] < 0.05 and "the outlier s00" in summary["finding"]


def test_asymmetry_also_answers_without_outliers(reversed_by_one):
    points, table = reversed_by_one
    study = of_landmarks(points, {"side": table["group"], "pair": np.arange(24) // 2}, person="pair")
    result = morphfield.asymmetry(study, permutations=499)
    assert result.anova.p["side"] > 0.05 > result.anova.p_without_outliers["side"]
    assert "the answer depends on it" in result.summary["finding"] and "effect_without_outliers" in result.tests


def test_a_group_of_nothing_but_outliers_has_no_second_answer(rng):
    points = marks(rng, 20)
    points[:3, 5] += 6
    result = morphfield.compare(of_landmarks(points, {"group": ["patient"] * 3 + ["control"] * 17}), test="group")
    assert (
        "too few subjects are left" in result.summary["finding"] and result.tests.effect_without_outliers.isna().all()
    )


def test_the_finding_says_who_was_left_out_and_whether_that_goes_with_the_column(rng):
    shapes = by_id(marks(rng, 28))
    shapes |= {id_: shapes[id_][:-1] for id_ in ("s00", "s01", "s02")}
    table = pd.DataFrame({"id": list(shapes), "group": ["patient"] * 8 + ["control"] * 20, "sex": list("fm" * 14)})
    study = morphfield.build(shapes, kind="landmarks")
    by_group, by_sex = (morphfield.compare(study, test=name, table=table, permutations=19) for name in ("group", "sex"))
    assert "3 of 8 in patient, 0 of 20 in control" in by_group.summary["finding"]
    assert "left out goes with group" in by_group.summary["finding"] and "goes with" not in by_sex.summary["finding"]
    among_men = morphfield.compare(study, test="group", table=table, where="sex=m", permutations=19)
    assert "1 of 4 in patient, 0 of 10 in control" in among_men.summary["finding"]


def test_a_term_with_no_second_answer_leaves_the_others_theirs(reversed_by_one):
    points, table = reversed_by_one
    study = of_landmarks(points, table | {"rare": ["y", "y"] + ["n"] * 22})
    result = morphfield.compare(study, test=["group", "rare"], permutations=199)
    lacking = result.tests.effect_without_outliers.isna().groupby(result.tests.test).mean()
    assert lacking.to_dict() == {"group": 0, "rare": 1} and "left to test rare" in result.summary["finding"]


def test_a_new_subject_that_failed_has_a_row_in_the_report_of_a_classification(reversed_by_one, tmp_path):
    points, table = reversed_by_one
    new = {"good": points[1], "bad": 1000 * points[2]}
    result = morphfield.classify(of_landmarks(points, table), target="group", new=new, output=tmp_path)
    assert result.predictions.role["bad"] == "failed" and "bad" in (tmp_path / "report.html").read_text("utf-8")


def test_a_fit_is_refused_as_a_study(fin_study, tmp_path):
    morphfield.fit(fin_study, fins(3, seed=2), output=tmp_path / "fit")
    result = run("fit", tmp_path / "fit", tmp_path / "fit/points", "-o", tmp_path / "again")
    assert result.exit_code == 2 and "fitted to another study" in result.output
