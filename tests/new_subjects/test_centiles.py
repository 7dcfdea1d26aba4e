import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from support import aged

import morphfield
from morphfield import InputError
from morphfield.analysis.norms import Norm
from morphfield.study.norms import _as_newcomers

TERMS = {"adjust": ["age", "sex"], "site": "site"}
DENT = np.exp(-(((np.arange(len(aged(50, 0))) - 20) / 6) ** 2))[:, None] * [0, 1.5]


def scans(prefix, sites, rng):
    """Outlines that grow with age. The site named far makes them larger, and dents them."""
    count = len(sites)
    table = pd.DataFrame({"id": [f"{prefix}{k:03}" for k in range(count)], "site": sites, "group": "control"})
    table["age"] = np.linspace(20, 80, count)[rng.permutation(count)] if prefix == "s" else rng.uniform(30, 70, count)
    table["sex"] = np.resize(["F", "M"], count)
    shapes = {}
    for row in table.itertuples():
        points = aged(row.age, row.sex == "F", rng)
        points = points + ndimage.gaussian_filter1d(rng.normal(0, 0.3, points.shape), 1, axis=0, mode="wrap")
        shapes[row.id] = (points + DENT) * 1.05 if row.site == "far" else points
    return shapes, table


@pytest.fixture(scope="module")
def study():
    shapes, table = scans("s", ["a"] * 30 + ["b"] * 25 + ["c"] * 24 + ["lone"], np.random.default_rng(0))
    return morphfield.build(shapes, table=table, method="given", scale=1, jobs=1)


@pytest.fixture(scope="module")
def model(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("norm") / "model"
    morphfield.export(study, to="model", output=folder, **TERMS)
    return folder


@pytest.mark.parametrize("source", ["study", "model"])
def test_controls_take_a_sites_shift_out_of_centiles_maps_and_typicality(request, source, rng):
    shapes, table = scans("n", ["far"] * 24, rng)
    shapes["n000"] = shapes["n000"] * 1.1
    table.loc[0, "group"] = "patient"
    plain, adapted = (
        morphfield.fit(request.getfixturevalue(source), shapes, table=table, scale=1, jobs=1, controls=given, **TERMS)
        for given in ((), "group=control")
    )
    before, after = (fit.centiles.z.xs("size", level="measure").to_numpy() for fit in (plain, adapted))
    assert before[1:].mean() > 2 and abs(after[1:].mean()) < 0.3 and after[0] > 4
    assert (plain.subjects.typicality[1:] < 0.05).mean() > 0.6 and (adapted.subjects.typicality[1:] < 0.05).sum() <= 3
    assert adapted.subjects.typicality["n000"] < 0.05
    dents = [np.abs(fit.maps["outward"][1:].mean(axis=0)).max() for fit in (plain, adapted)]
    assert dents[1] < dents[0] / 4
    assert np.array_equal(adapted.points["n003"], plain.points["n003"])
    assert adapted.subjects["size"].equals(plain.subjects["size"])


def test_a_small_cohorts_modes_give_honest_centiles(rng):
    outside = []
    for _ in range(100):
        rows = rng.normal(size=(70, 30)) / np.sqrt(np.arange(1, 31))
        rows -= rows[:20].mean(axis=0)
        scores = rows @ np.linalg.svd(rows[:20])[2][:19].T
        norm = Norm.of(_as_newcomers(scores[:20], np.ones(19), 5, np.arange(20)), np.zeros((20, 0)), np.ones(20))
        outside.append(np.abs(norm.expected(np.zeros((50, 0))).z(scores[20:, :5])) > 1.96)
    assert np.vstack(outside).mean(axis=0) == pytest.approx(0.05, abs=0.025)


def test_the_folder_has_centiles_earlier_visits_and_the_reason_for_none(study, rng, tmp_path):
    ages = {"first": 40.0, "second": 50.0, "<old>": 91.0}
    table = pd.DataFrame({"id": list(ages), "age": list(ages.values()), "patient": ["p", "p", "q"], "sex": "M"})
    shapes = {id_: aged(age, False, rng) for id_, age in ages.items()}
    folder = tmp_path / "fit"
    fit = morphfield.fit(study, shapes, table=table, scale=1, adjust=["age", "sex"], output=folder, jobs=1)
    written = pd.read_csv(folder / "centiles.csv")
    assert list(written) == ["id", "object", "measure", "value", "z", "centile"]
    assert written.centile.isna().equals(written.id == "<old>")
    assert "age of 91 is outside the study's range of 20 to 80" in fit.subjects.note["<old>"]
    assert [len(fit.charts.of(id_)[0].visits) for id_ in ages] == [1, 2, 1]
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert page.count('<article class="sheet') == 3 and "<h3><old>" not in page
    pd.testing.assert_frame_equal(morphfield.load(folder).centiles, fit.centiles)
    assert len(morphfield.plot.centiles(folder, "second").axes[0].lines[1].get_xdata()) == 2


def test_a_shared_norm_holds_no_row_no_small_site_and_no_ones_age_as_an_end(model):
    norms = morphfield.load(model).shared.norms
    assert norms.sites == ["a", "b"] and list(norms.of_forms.site_counts) == [30, 25, 25]
    assert 20 < norms.variables["age"].values.min() < norms.variables["age"].values.max() < 80
    shapes = []
    with h5py.File(model / "model.h5") as file:
        file["norms"].visititems(lambda _, item: shapes.extend(getattr(item, "shape", ())))
    assert 80 not in shapes and b"lone" not in (model / "model.h5").read_bytes()


def test_what_a_norm_cannot_do_is_refused(study, model, rng, tmp_path):
    shapes, table = scans("n", ["far"], rng)
    for source, options, words in [
        (study, {"controls": "group=control"}, "name the column of sites"),
        (study, {"site": "site", "controls": "group=well"}, "`controls='group=well'` matches no subject"),
        (study, {"site": "site", "adjust": "site"}, "does not vary within the sites"),
        (model, {"site": "site", "adjust": "age"}, "norm is for age, sex"),
        (model, {"adjust": ["age", "sex"]}, "depends on the site"),
    ]:
        with pytest.raises(InputError, match=words):
            morphfield.fit(source, shapes, table=table, scale=1, **options)
    with pytest.raises(InputError, match="under 10 individuals are lone"):
        morphfield.export(study, to="model", output=tmp_path / "model", adjust="site")
