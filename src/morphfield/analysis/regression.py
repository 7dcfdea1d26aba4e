"""Shape and size as a linear function of covariates."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from morphfield.analysis.linear_model import left_out_residuals, summing
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray, IntArray, lengths, rms_radius
from morphfield.models.point_model import PointModel, SizeModel


@dataclass(frozen=True)
class Prediction:
    """The shapes that are expected at some covariates, and how well such predictions do."""

    model: PointModel  # of a new subject with those covariates
    error: float  # the mean distance of a subject's points from what the other individuals predict for it
    error_of_mean: float  # and from their mean


def predicted(
    model: PointModel, aligned: FloatArray, sizes: FloatArray, columns: FloatArray, persons: IntArray, at: FloatArray
) -> Prediction:
    """Returns the prediction `at` some covariates, from aligned points, radii, and full-rank covariates (subjects, k).

    Its spread includes the fit's, and is widened so that 1.96 standard deviations span the 95% interval of Student's t.
    """
    count, design = len(aligned), np.column_stack([np.ones(len(aligned)), columns])
    solver, basis = np.linalg.pinv(design), np.linalg.qr(design).Q
    weights = np.append(1, at) @ solver
    rows = np.column_stack([aligned.reshape(count, -1), np.log(sizes)])
    expected, residuals = weights @ rows, rows - design @ (solver @ rows)
    # An individual's rows are taken to share their errors, which is the worst case.
    people, shares = int(persons.max()) + 1, np.bincount(persons, weights)
    freedom = people - design.shape[1]
    widening = stdtrit(freedom, 0.975) / stdtrit(np.inf, 0.975)
    factor = residuals * widening * np.sqrt((1 + shares @ shares) * people / (count * freedom))
    # Its mean is of the expected size.
    zoom = 1 if model.size is None else np.exp(expected[-1]) / rms_radius(expected[:-1].reshape(model.pole.shape))
    gaussian = LowRankGaussian.from_factor(zoom * expected[:-1], zoom * factor[:, :-1])
    size = None
    if model.size is not None:
        slopes = factor[:, -1] @ (zoom * factor[:, :-1] @ gaussian.modes.T) / np.sqrt(gaussian.variances)
        size = SizeModel(
            float(expected[-1]), slopes, float(np.sqrt(max(factor[:, -1] @ factor[:, -1] - slopes @ slopes, 0)))
        )

    def forms(form_rows: FloatArray) -> FloatArray:
        """Returns the points of rows that end in a log size, at that size if the model has one."""
        shapes = form_rows[:, :-1].reshape(aligned.shape)
        return shapes if size is None else shapes * (np.exp(form_rows[:, -1]) / rms_radius(shapes))[:, None, None]

    adding = summing(persons)
    mean_of_others = ((rows.sum(axis=0) - adding @ rows) / (count - np.bincount(persons))[:, None])[persons]
    left_out = rows - left_out_residuals(rows, basis, persons)
    # An individual who alone has some level cannot be predicted, and counts by the mean.
    left_out = np.where(lengths(left_out - rows)[:, None] > 1e-9, left_out, mean_of_others)
    errors = (float(lengths(forms(guess) - forms(rows)).mean()) for guess in (left_out, mean_of_others))
    return Prediction(replace(model, gaussian=gaussian, pole=zoom * model.pole, size=size, members=None), *errors)
