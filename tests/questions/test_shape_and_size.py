"""Whether shape adds to size."""

import json

import numpy as np
import pandas as pd
import pytest
from support import by_id

import morphfield
from morphfield.analysis.classification import Answers
from morphfield.analysis.validation import TRAINING_SHARES, Validation, Z

FORM = np.array([[0, 0], [30, 0], [35, 12], [30, 20], [12, 24], [0, 10.0]])


def study_of(table, sizes, shifts, rng, **options):
    """Returns a study of landmarks at these sizes, in which the first lies off its place by these shifts."""
    shapes = FORM + 0.5 * rng.normal(size=(len(table), *FORM.shape))
    shapes[:, 0, 0] += shifts
    shapes = by_id(shapes * sizes[:, None, None])
    return morphfield.build(shapes, table=table.assign(id=list(shapes)), kind="landmarks", include="all", **options)


@pytest.mark.parametrize(("shift", "keep_size"), [(0, False), (0, True), (2.5, False)])
def test_shape_adds_to_size_only_where_it_differs(shift, keep_size, rng, tmp_path):
    group = np.arange(60) % 2
    sizes = np.exp(0.05 * (rng.normal(size=60) + (1 if shift else 2) * group))
    study = study_of(pd.DataFrame({"group": np.where(group, "b", "a")}), sizes, shift * group, rng, keep_size=keep_size)
    morphfield.classify(study, target="group", output=tmp_path, jobs=1)
    summary = json.loads((tmp_path / "summary.json").read_text(encoding="utf-8"))
    low, high = summary["auc_gain_over_size_interval"]
    assert low < summary["auc_gain_over_size"] == pytest.approx(summary["auc"] - summary["auc_size_only"])
    assert summary["shape_adds_to_size"] == (low > 0) == (summary["auc_shape_only"] > 0.75) == bool(shift)
    assert summary["finding"].startswith("Shape and size together predict group")
    verdict = "Shape adds to size" if shift else "Shape was not found to add to size"
    assert verdict in summary["finding"] and f"{low:+.3f} to {high:+.3f}" in summary["finding"]
    assert verdict in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_days_that_all_individuals_share_can_be_predicted(rng):
    table = pd.DataFrame({"animal": np.repeat(list("abcdefghijkl"), 3), "day": np.tile([7.0, 30, 90], 12)})
    study = study_of(table, np.exp(0.05 * rng.normal(size=36)), table.day.to_numpy() / 20, rng, person="animal")
    summary = morphfield.classify(study, target="day", jobs=1).summary
    assert summary["p"] < 0.01 and summary["shape_adds_to_size"]


def test_the_gain_has_delongs_variance_and_a_repeated_scan_does_not_narrow_it(rng):
    labels = np.arange(400) % 2
    first = labels + rng.normal(size=400)
    scores = np.array([first + labels + rng.normal(size=400), first])

    def gain(copies):
        rows = np.repeat(np.arange(400), copies)
        logs = np.stack([0 * scores, scores], axis=-1)[:, rows]
        answers = (Answers(log, log[None], log[:, :0]) for log in logs)
        one, other = (Validation(labels[rows], rows, [np.arange(len(rows))], [fold]) for fold in answers)
        return one.gain_over(other, of_classes=True)

    wins = scores[:, labels == 1, None] > scores[:, None, labels == 0]
    differences = 1.0 * wins[0] - wins[1]
    variance = sum(differences.mean(axis=axis).var(ddof=1) / 200 for axis in (0, 1))
    estimate, low, high = gain(1)
    assert estimate == pytest.approx(differences.mean())
    assert (high - low) / 2 == pytest.approx(Z * np.sqrt(variance * (1 + TRAINING_SHARES[0])), rel=0.03)
    assert gain(3) == pytest.approx((estimate, low, high))
