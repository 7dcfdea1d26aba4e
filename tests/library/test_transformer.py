"""The transformer for scikit-learn."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from support import aged, by_id, fins, write_outlines

from morphfield import InputError, ShapeModel
from morphfield.geometry.similarity import Similarity


def test_the_transformer_clones_pickles_keeps_order_and_undoes_itself(tmp_path, monkeypatch):
    paths = sorted(write_outlines(tmp_path / "in", fins(11)).iterdir())
    monkeypatch.chdir(tmp_path)
    model = clone(ShapeModel(None, points=64)).fit(paths[::-1])
    rows = pickle.loads(pickle.dumps(model)).transform([paths[3], fins(1, seed=8)[0].points, paths[0]])
    assert rows.shape == (3, 11) and list(model.get_feature_names_out()[-2:]) == ["mode_10", "log_size"]
    back, own = model.inverse_transform(rows)[0], model.study_.points["s03"]
    assert Similarity.between(back, own).scale == pytest.approx(1)
    np.testing.assert_allclose(Similarity.between(back, own)(back), own, atol=1e-6)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    with pytest.raises(InputError, match="3 distinct"):
        model.transform([paths[0], np.zeros((5, 2))])


def test_the_transformer_keeps_the_modes_that_hold_a_share_of_the_variance(rng):
    shapes = np.array([aged(rng.uniform(20, 80), k % 2, rng) for k in range(24)])
    shapes += rng.normal(0, 0.002 * shapes.std(), shapes.shape)
    model = ShapeModel(method="given", size=False).fit(shapes)
    kept, variances = model.transform(shapes).shape[1], model.study_.model.variances
    assert variances[: kept - 1].sum() < 0.95 * variances.sum() <= variances[:kept].sum() and kept < 10
    for wrong in (0, 1.0, 2.5, "all"):
        with pytest.raises(InputError, match="n_modes"):
            ShapeModel(wrong).fit(shapes)


def test_the_transformer_takes_a_generator_and_a_dictionary():
    shapes = [fin.points for fin in fins(5)]
    rows = ShapeModel(2, points=40).fit_transform(shapes)
    np.testing.assert_array_equal(ShapeModel(2, points=40).fit_transform(iter(shapes)), rows)
    model = ShapeModel(2, points=40).fit(by_id(shapes))
    assert model.study_.ids[0] == "s00"
    np.testing.assert_array_equal(model.transform({"b": shapes[3], "a": shapes[1]}), rows[[3, 1]])
    tags = get_tags(model).input_tags
    assert tags.string and tags.dict and not tags.two_d_array


def test_the_transformer_runs_in_a_grid_search(rng):
    female = np.arange(24) % 2 == 0
    shapes = np.array([aged(rng.uniform(20, 80), each, rng) for each in female])
    search = GridSearchCV(
        make_pipeline(ShapeModel(method="given"), LogisticRegression()),
        {"shapemodel__n_modes": [2, 3]},
        scoring="roc_auc",
        cv=3,
    )
    assert search.fit(shapes, female).best_score_ > 0.95
