import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import statsmodels.formula.api as smf
from matplotlib import pyplot
from matplotlib.text import Text
from scipy import stats
from scipy.interpolate import CubicSpline
from support import beans, by_id, fins, run

import morphfield
from morphfield import InputError, plot
from morphfield.geometry.arrays import dots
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
            "pair": rows // 2,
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


def test_regions_have_one_number_in_the_finding_the_table_and_the_figure(study, tmp_path):
    result = morphfield.compare(study, test="group", permutations=199, output=tmp_path)
    regions = pd.read_csv(tmp_path / "regions.csv").query("level == 'point'")
    assert list(regions.region) == list(range(1, len(regions) + 1)) and abs(regions.place.iloc[0] - BULGE) < 6
    assert "in region 1 of the" in result.summary["finding"]
    figure = plot.effect(tmp_path, level="point")
    (first,) = (text for text in figure.axes[0].texts if text.get_text() == "1")
    assert np.linalg.norm(first.get_position() - study.model.mean[BULGE]) < 0.15 * np.ptp(study.model.mean)
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
    pyplot.close(figure)
    figure = plot.means(result, exaggeration=5)
    assert "by group" in figure.get_suptitle() and "exaggerated × 5" in figure.get_suptitle()
    pyplot.close(figure)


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
    assert result.summary["tests"][0]["references"] == {"group": "control"}
    turned = morphfield.compare(study, test="group", reference="Patient", permutations=19).tests
    np.testing.assert_allclose(turned.effect[2:], -result.tests.effect[2:], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"test": "grp"}, "its columns are group, age.*a:b, age\\^2, log"),
        ({"test": "__import__('os').getcwd()"}, "is not a term"),
        ({"test": "log(group)"}, "needs numbers"),
        ({"test": "group:twin"}, "cannot estimate 'group:twin'"),
        ({"test": "group", "where": "visit<3"}, "only numbers and dates"),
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
    assert morphfield.compare(scaled, test="group").tests.p[0] > 0.05
    assert scaled.subjects["size"].std() < 2
    np.testing.assert_allclose(pd.read_csv(tmp_path / "points/s01.csv"), 2 * scaled.points["s01"])
    with pytest.raises(InputError, match="s03"):
        morphfield.build(pictures, table=table.assign(pixel=table.pixel.where(table.id != "s03")), scale="pixel")


def test_a_medial_study_is_tested_and_classified_at_every_level(medial_study, tmp_path):
    assert run("compare", medial_study, "--test", "group", "--permutations", 999, "-o", tmp_path / "a").exit_code == 0
    tests = pd.read_csv(tmp_path / "a/tests.csv")
    assert set(tests.level) == {
        "size",
        "shape",
        "point",
        "displacement",
        "volume",
        "spread",
        "complex",
        "atom",
        "boundary",
        "thickness",
    }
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
        ({"test": "age^2"}, "age + I(age ** 2)", "I(age ** 2)"),
        ({"test": "log(age)", "adjust": "group:visit"}, "np.log(age) + group * visit", "np.log(age)"),
        (
            {"test": "group", "adjust": "spline(age)"},
            "group + cr(age, knots=k[1:3], lower_bound=k[0], upper_bound=k[3]) - 1",
            None,
        ),
    ],
)
def test_a_points_effect_and_statistic_are_statsmodels_with_hc2_errors(study, options, formula, term):
    row = morphfield.compare(study, permutations=19, **options).tests.query("level == 'point' and place == 140").iloc[0]
    table = study.subjects.assign(y=outward(study)[:, 140])
    if term is None:
        knots = np.quantile(table.age.unique(), [0.05, 0.35, 0.65, 0.95])
        inside, spline = table.age.clip(*knots[[0, -1]]), CubicSpline(knots, np.eye(4), bc_type="natural")
        table[list("abcd")] = spline(inside) + (table.age - inside).to_numpy()[:, None] * spline(inside, 1)
        formula, term = "group + b + c + d", "group[T.patient]"
    fit = smf.ols(f"y ~ {formula}", table).fit(cov_type="HC2")
    np.testing.assert_allclose([row.statistic, row.effect], [fit.tvalues[term], fit.params[term]], rtol=1e-6)


def test_two_groups_get_welchs_t_and_pairs_the_paired_one(study):
    sizes, first = study.subjects["size"], study.subjects.index[:36]
    row = morphfield.compare(study, test="visit", within="pair", permutations=19).tests.iloc[0]
    paired = stats.ttest_rel(sizes[1::2], sizes[::2])
    np.testing.assert_allclose([row.statistic, row.low, row.high], [paired.statistic, *paired.confidence_interval()])
    table = pd.DataFrame({"id": study.ids, "arm": np.where(sizes.index.isin(first), "a", "b")})
    row = morphfield.compare(study, test="arm", table=table, permutations=19).tests.iloc[0]
    assert row.statistic == pytest.approx(stats.ttest_ind(sizes.drop(first), sizes[first], equal_var=False).statistic)


def test_several_groups_get_f_and_corrected_pairs(study):
    result = morphfield.compare(study, test="site", categorical="site", reference=2, permutations=199)
    fit = smf.ols("size ~ C(site, Treatment(2.0))", study.subjects).fit(cov_type="HC2")
    plain = smf.ols("size ~ C(site)", study.subjects).fit()
    # With equal groups, the pooled sandwich is the ordinary F.
    assert result.tests.iloc[0][["statistic", "r_squared"]].tolist() == pytest.approx([plain.fvalue, plain.rsquared])
    pairs = result.pairwise.query("level == 'size'").set_index("contrast")
    np.testing.assert_allclose(pairs.statistic[["1 − 2", "3 − 2"]], fit.tvalues[1:])
    assert (pairs.p_corrected >= pairs.p).all() and (pairs.p_corrected > pairs.p).any()


def test_a_repeated_test_tests_each_and_corrects_over_all(fin_study, study, tmp_path):
    assert run("compare", fin_study, "--test", "group", "--test", "spline(age)", "-o", tmp_path).exit_code == 0
    assert set(pd.read_csv(tmp_path / "tests.csv").test) == {"group", "spline(age)"}
    both = morphfield.compare(study, test=["visit", "site"], permutations=499).tests.query("test == 'visit'")
    alone = morphfield.compare(study, test="visit", permutations=499).tests
    np.testing.assert_array_equal(both.p, alone.p)
    assert (both.p_corrected >= alone.p_corrected).all() and (both.p_corrected > 1.3 * alone.p_corrected).any()


def test_conditions_compare_numbers_and_dates_and_dates_are_years(study):
    days = pd.Timestamp("2001-01-13") + pd.to_timedelta(study.subjects.age * 365.25, "D")
    expected = morphfield.compare(study, test="age", where=["age>=30", "age < 60", "site!=2"], permutations=19)
    assert expected.summary["subjects"] == len(study.subjects.query("30 <= age < 60 and site != 2"))
    for column in (days, days.dt.strftime("%Y-%m-%d"), days.dt.strftime("%d.%m.%Y"), days.dt.strftime("%b %d, %Y")):
        where = ["day>2030-06-01", "day<2060-06-01", "site!=2"]
        found = morphfield.compare(study, test="day", table=column.to_frame("day"), where=where, permutations=19)
        assert found.tests.effect[0] == pytest.approx(expected.tests.effect[0], rel=1e-3)
    unclear = pd.DataFrame({"id": study.ids, "day": [f"0{1 + k % 9}/0{2 + k % 5}/2020" for k in range(COUNT)]})
    with pytest.raises(InputError, match="day or its month first"):
        morphfield.compare(study, test="day", table=unclear)


def test_there_may_be_many_groups():
    table = pd.DataFrame({"id": [f"{k:03}" for k in range(120)], "genus": [f"g{k % 40}" for k in range(120)]})
    study = morphfield.build([fin.points[::12] for fin in fins(120)], table=table, method="given")
    assert morphfield.compare(study, test="genus", permutations=19).pairwise.contrast.nunique() == 780


def test_size_is_not_hidden_and_the_means_agree_with_the_map(study):
    result = morphfield.compare(study, test="age", permutations=199)
    moves = result.tests.query("level == 'displacement'")
    assert result.tests.query("level == 'area'").p.item() < 0.01 and moves.query("p_corrected < 0.05").effect.min() > 0
    young, _, old = result.means.values()
    span = np.ptp(study.subjects.age.quantile([0.05, 0.95]))
    np.testing.assert_allclose(dots(old - young, study.normals) / span, moves.effect, atol=1e-9)


@pytest.fixture(scope="module")
def visits():
    """Twelve patients, of whom the treated grow by 2% a year, with one to four visits each."""
    rng, counts = np.random.default_rng(2), [1, *[2, 3, 4] * 3, 4, 4]
    table = pd.DataFrame(
        {"Patient": np.repeat(range(12), counts), "year": np.concatenate([np.arange(k) for k in counts])}
    )
    table["arm"], own = np.where(table.Patient % 2, "active", "placebo"), fins(12)
    growth = 1 + table.year * 0.02 * (table.arm == "active")
    shapes = by_id(
        own[k].points[::6] * g + rng.normal(0, 0.05, (40, 2)) for k, g in zip(table.Patient, growth, strict=True)
    )
    return morphfield.build(shapes, table=table.assign(id=list(shapes)), method="given")


def test_people_are_found_counted_and_followed_over_time(visits, tmp_path, caplog):
    caplog.set_level("INFO", "morphfield")
    result = morphfield.compare(visits, test="arm:year", permutations=499, output=tmp_path)
    assert "'Patient'" in caplog.text and "the reference in 'arm' is placebo" in caplog.text
    assert (result.summary["people"], result.summary["subjects"]) == (12, 36) and result.tests.p[0] < 0.01
    assert "36 shapes from 12 individuals" in (tmp_path / "report.html").read_text(encoding="utf-8")
    rates = pd.read_csv(tmp_path / "rates.csv", index_col=0)
    own = visits.subjects.query("Patient == 3")
    assert rates.size_rate[3] == pytest.approx(np.polyfit(own.year, own["size"], 1)[0]) and np.isnan(rates.size_rate[0])
    slopes = {arm: np.polyfit(rows.year, rows["size"], 1)[0] for arm, rows in result.trajectories.groupby("arm")}
    assert slopes["active"] - slopes["placebo"] == pytest.approx(result.tests.effect[0])
    assert morphfield.compare(visits, test="arm", within="none", permutations=19).summary["people"] == 36


def test_too_few_people_are_said_to_be_so_and_give_no_small_p(visits):
    result = morphfield.compare(visits, test="year", where=["Patient=1", "Patient=3", "Patient=5", "Patient=7"])
    assert "too few" in result.summary["headline"] and result.tests.p_corrected.min() > 0.1


def test_a_column_that_says_who_is_a_patient_is_not_the_person(study):
    table = pd.DataFrame({"id": study.ids, "patient": ["yes", "no"] * 24})
    assert morphfield.compare(study, test="age", table=table, permutations=19).summary["people"] == COUNT


def test_voxel_size_is_adjusted_for_or_named(tmp_path):
    thick = np.array([0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 1, 1, 1, 1, 1, 1])
    masks = by_id(voxelised(bean, np.array([1.5, 1.5, 1.5 + own])) for bean, own in zip(beans(16), thick, strict=True))
    table = pd.DataFrame({"id": list(masks), "group": np.repeat(["a", "b"], 8), "site": thick, "other": [*"xy" * 8]})
    study = morphfield.build(masks, table=table, points=100, method="equal")
    np.testing.assert_allclose(study.subjects.resolution, (1.5**2 * (1.5 + thick)) ** (1 / 3), rtol=1e-4)
    ask = partial(morphfield.compare, study, permutations=99)
    found, plain = ask(test="group", output=tmp_path), ask(test="group", ignore_resolution=True)
    assert found.summary["adjusted"] == ["resolution"] and not plain.summary["headline"]
    np.testing.assert_array_equal(found.tests.effect_plain, plain.tests.effect)
    np.testing.assert_array_equal(found.tests.effect, ask(test="group", adjust="resolution").tests.effect)
    assert (
        "cannot be told apart from site" in ask(test="site").summary["headline"]
        and not ask(test="other").summary["headline"]
    )
    assert "auc_plain" in morphfield.classify(study, target="group", output=tmp_path / "classes").summary
    assert "resolution" not in morphfield.build(beans(3), method="given").subjects


def test_a_number_is_predicted_and_covariates_are_taken_out_inside_the_folds(study, tmp_path):
    found = morphfield.classify(study, target="age", new={"new": study.points["s00"]}, output=tmp_path)
    assert found.summary["r_squared"] > 0.6 and found.summary["p"] < 0.01 and found.summary["mean_absolute_error"] < 8
    assert found.predictions.predicted["new"] == pytest.approx(study.subjects.age["s00"], abs=15)
    follows = (study.subjects.group == "patient") ^ (np.arange(COUNT) % 5 == 0)
    plain, adjusted = (
        morphfield.classify(study, target="label", table=follows.to_frame("label"), adjust=own).summary
        for own in ((), "group")
    )
    assert plain["p"] < 0.05 < adjusted["p"] and adjusted["auc_interval"][0] < 0.5 < adjusted["auc_interval"][1]
