"""A study keeps its covariates' types, and who is one person."""

import pandas as pd
import pytest
from support import by_id, fins

import morphfield
from morphfield.errors import InputError


def test_a_study_knows_who_is_one_person(tmp_path):
    table = pd.DataFrame({"id": list(by_id(range(6))), "Rat": ["a", "b", "A", "c", None, None], "age": range(6)})
    morphfield.build(by_id(fins(6)), table=table, person="rat", method="given", output=tmp_path)
    study = morphfield.load(tmp_path)
    assert study.persons.tolist() == [0, 1, 0, 2, 3, 4] and study.summary["settings"]["person"] == "Rat"
    with pytest.raises(InputError, match="no column 'mouse'"):
        morphfield.build(by_id(fins(6)), table=table, person="mouse")


def test_categories_and_dates_keep_their_types(tmp_path):
    days = pd.to_datetime(["2020-01-31", None, *["2021-02-01"] * 6])
    table = pd.DataFrame(
        {
            "id": list(by_id(range(8))),
            "stage": pd.Categorical(["mild", "severe", "early", "mild"] * 2, ["severe", "mild", "early", "late"], True),
            "site": pd.Categorical([3, 1, 2, 3] * 2),
            "day": days,
            "local": days.tz_localize("Europe/Zurich"),
        }
    )
    built = morphfield.build(by_id(fins(8)), table=table, method="given", output=tmp_path)
    for study in (built, morphfield.load(tmp_path)):
        pd.testing.assert_frame_equal(
            study.covariates, table.set_index("id"), check_index_type=False, check_column_type=False
        )
        assert morphfield.compare(study, test="stage", permutations=19).summary["contrasts"][0] == "mild − severe"
        assert morphfield.compare(study, test="site", permutations=19).summary["contrasts"][0] == "2 − 1"
