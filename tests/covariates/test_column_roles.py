"""A name or a number in the user's table is believed only where the data bear it out."""

import numpy as np
import pandas as pd
import pytest
from support import by_id, fins, landmark_table, run

import morphfield
from morphfield import InputError, Outline
from morphfield.analysis.grouping import association_p
from morphfield.covariates.persons import ALPHA, likeness_p
from morphfield.covariates.variables import Variable

BASE = fins(1)[0].points[::24]


@pytest.mark.parametrize("header", ["landmark", "Landmark"])
def test_a_table_with_a_landmark_column_holds_landmarks(rng, header, fin_study, tmp_path):
    shapes = by_id(BASE + rng.normal(0, 0.5, (8, *BASE.shape)))
    landmark_table(shapes).rename(columns={"landmark": header}).to_csv(file := tmp_path / "marks.csv", index=False)
    study = morphfield.build(file)
    assert study.settings.method == "given" and not len(study.model.cells) and not study.mirrored.any()
    np.testing.assert_allclose(study.points["s03"], shapes["s03"])
    assert list(morphfield.check(file).points) == [10] * 8
    with pytest.raises(InputError, match="rename that column"):
        morphfield.build(file, points=50)
    with pytest.raises(InputError, match="partial"):
        morphfield.fit(fin_study, file)


def test_numbers_that_start_again_in_each_population_are_not_merged(rng, tmp_path):
    points = BASE + rng.normal(0, 0.5, (30, *BASE.shape)) + rng.normal(0, 0.4, (3, *BASE.shape)).repeat(10, axis=0)
    shapes = by_id(points)
    table = pd.DataFrame({"id": list(shapes), "population": np.repeat(list("abc"), 10), "animal": np.arange(30) % 10})
    landmark_table(shapes).to_csv(tmp_path / "marks.csv", index=False)
    table.to_csv(tmp_path / "table.csv", index=False)
    result = run("build", tmp_path / "marks.csv", "--table", tmp_path / "table.csv", "-o", tmp_path / "study")
    assert result.exit_code == 2 and "--person animal" in result.output and "--person none" in result.output
    with pytest.raises(InputError, match="within='none'"):
        morphfield.compare(morphfield.build(tmp_path / "marks.csv"), test="population", table=table)
    study = morphfield.build(tmp_path / "marks.csv", table=table, person="none")
    assert morphfield.compare(study, test="population", permutations=199).summary["people"] == 30


def test_two_phases_stay_one_patient_though_the_phase_changes_more(rng):
    phase = np.arange(20) % 2
    points = BASE + rng.normal(0, 0.4, (10, *BASE.shape)).repeat(2, axis=0) + rng.normal(0, 0.3, (20, *BASE.shape))
    shapes = by_id(points + phase[:, None, None] * rng.normal(0, 3, BASE.shape))
    columns = {"patient": np.arange(20) // 2 + 5, "phase": phase, "name": np.repeat(list("abcdefghij"), 2)}
    study = morphfield.build(shapes, kind="landmarks", table=pd.DataFrame({"id": list(shapes), **columns}))
    assert study.settings.person == "patient"


def test_likeness_that_another_column_explains_is_not_taken_for_a_person(rng):
    """Numbers one to five are the males of every population."""
    numbers, population = np.arange(30) % 10, np.arange(30) // 10
    table, taken = pd.DataFrame({"sex": np.where(numbers < 5, "m", "f"), "site": np.array(list("abc"))[population]}), []
    for _ in range(40):
        shapes = (
            rng.normal(size=(30, 20)) + rng.normal(size=(2, 20))[numbers // 5] + rng.normal(size=(3, 20))[population]
        )
        taken.append([likeness_p(shapes, numbers, others) <= ALPHA for others in (table, table[["site"]])])
    assert np.mean(taken, axis=0)[0] <= 0.05 and np.mean(taken, axis=0)[1] > 0.9


def test_the_association_test_agrees_with_the_f_test(rng):
    from scipy.stats import pearsonr

    x = rng.normal(size=(40, 1))
    y = 0.25 * x + rng.normal(size=(40, 1))
    assert association_p(y, x) == pytest.approx(pearsonr(x[:, 0], y[:, 0]).pvalue, abs=0.04)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([20, 35, 50, 61, 78, -999], [-999]),
        ([20, 35, 50, 61, 78, 999, -99], [999, -99]),
        ([20, 35, 50, 61, 78, -1], [-1]),
        ([0, 1, 0, 1, -9], [-9]),
        ([20, 35, 50, 61, 78, 99], []),
        ([500, 2200, 3100, 4000, 999], []),
        ([-1, 0, 1, 0], []),
        ([0, 1, 3, 9], []),
        ([1, 10, 100, 5000], []),
    ],
)
def test_a_code_for_a_missing_value_is_told_from_a_true_one(values, codes):
    variable = Variable.of(pd.Series(values, dtype=float))
    assert list(variable.missing_codes(variable.values)) == codes


def test_a_missing_value_code_stops_the_test_and_is_named(fin_study):
    study = morphfield.load(fin_study)
    table = pd.DataFrame({"id": study.ids, "weight": [61, 70, -999, 66, 80, 75, 58, 90, 77, 64]})
    with pytest.raises(InputError, match="'weight' is -999 for s02"):
        morphfield.compare(study, test="weight", table=table)
    assert (
        morphfield.compare(study, test="weight", table=table, exclude="s02", permutations=19).summary["subjects"] == 9
    )


def test_a_fragments_completion_does_not_depend_on_the_others_covariates(rng):
    ages = rng.uniform(20, 60, 22)
    shapes = by_id(Outline(each.points * [1 + age / 60, 1]) for each, age in zip(fins(22), ages, strict=True))
    table = pd.DataFrame({"id": list(shapes), "age": ages})
    study = morphfield.build(dict(list(shapes.items())[:20]), table=table[:20], points=64)
    pieces = {id_: Outline(shapes[id_].points[:130], closed=False) for id_ in ("s20", "s21")}

    def completed(age_20, age_21):
        rows = pd.DataFrame({"id": ["s20", "s21"], "age": [age_20, age_21]})
        return morphfield.fit(study, pieces, partial=True, table=rows).points["s20"]

    np.testing.assert_allclose(completed(ages[20], np.nan), completed(*ages[20:]))
    assert np.abs(completed(np.nan, ages[21]) - completed(*ages[20:])).max() > 0.01


@pytest.mark.parametrize("dates", [["03/04/1961", "05/06/1972"], ["1961-04-03", "1972-13-45"]])
def test_unclear_dates_stop_only_what_asks_for_them(rng, dates):
    points = BASE + rng.normal(0, 1, (10, *BASE.shape)).repeat(2, axis=0) + rng.normal(0, 0.1, (20, *BASE.shape))
    shapes = by_id(points)
    table = pd.DataFrame({"id": list(shapes), "patient": np.arange(20) // 2 + 5, "born": np.repeat(dates, 10)})
    study = morphfield.build(shapes, kind="landmarks", table=table)
    assert study.settings.person == "patient"
    with pytest.raises(InputError, match="'born'"):
        morphfield.compare(study, test="born")


def test_a_level_that_the_study_lacks_is_named(fin_study):
    table = pd.DataFrame({"id": ["new"], "group": ["c"]})
    with pytest.raises(InputError, match="cannot use 'group' for new: it is c, "):
        morphfield.fit(fin_study, {"new": fins(1)[0]}, table=table, adjust="group")
