"""Shape and size from covariates."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import aged, by_id

import morphfield
from morphfield import InputError
from morphfield.geometry.arrays import lengths, rms_radius
from morphfield.geometry.similarity import Similarity


def test_shape_and_size_are_predicted_and_their_regions_cover(rng, tmp_path, caplog):
    table = pd.DataFrame({"id": list(by_id(range(80))), "age": rng.uniform(20, 80, 80), "sex": list("FM" * 40)})
    shapes = [aged(row.age, row.sex == "F", rng) for row in table.itertuples()]
    study = morphfield.build(by_id(shapes), table=table, method="given")
    (found,) = morphfield.sample(study, at=["age=70", "sex=f"], output=tmp_path)

    def off(shape, true):
        pose = Similarity.between(shape, true)
        return lengths(pose(shape) - true).mean() + abs(rms_radius(shape) - rms_radius(true))

    assert off(found, aged(70, True)) < 0.1 * off(study.model.mean, aged(70, True))
    errors = json.loads((tmp_path / "summary.json").read_text())["prediction"]
    assert errors["error"] < 0.3 * errors["error_of_mean"]
    model = morphfield.predict(study, {"age": 70, "sex": "F"})
    np.testing.assert_allclose(model.mean, found)
    low, high = np.quantile(model.sample(rng, 3000), [0.025, 0.975], axis=0)
    new = np.array([aged(70, True, rng) for _ in range(1000)])
    new = model.superimpose(new) * (rms_radius(new) / rms_radius(model.superimpose(new)))[:, None, None]
    assert 0.92 < ((new > low) & (new < high)).mean() < 0.98
    assert rms_radius(morphfield.sample(study, at="size=20")[0]) == pytest.approx(20)
    morphfield.sample(study, at="age=120", count=2)
    assert "outside the cohort's range" in caplog.text
    for at, cause in (
        ("sex=X", "has F, M"),
        ("height=2", "its columns are"),
        ("age=old", "give a number"),
        ("age=1e6", "far outside"),
    ):
        with pytest.raises(InputError, match=cause):
            morphfield.sample(study, at=at)


def test_a_predictions_interval_is_students(rng):
    table = pd.DataFrame({"id": list(by_id(range(7))), "age": rng.uniform(20, 80, 7)})
    study = morphfield.build(by_id(aged(age, True, rng) for age in table.age), table=table, method="given")
    size = morphfield.predict(study, {"age": 60}).size
    fit = smf.ols("np.log(size) ~ age", study.subjects).fit().get_prediction({"age": [60]})
    half = 1.959964 * np.linalg.norm([size.spread, *size.slopes])
    np.testing.assert_allclose([size.log_mean - half, size.log_mean + half], fit.conf_int(obs=True)[0], rtol=1e-6)
