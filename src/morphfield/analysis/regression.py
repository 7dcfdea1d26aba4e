"""Shape and size as a linear function of covariates."""

from dataclasses import dataclass, replace

import numpy as np

from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.models.point_model import PointModel, SizeModel


@dataclass(frozen=True)
class Prediction:
    model: PointModel  # of a new subject with those covariates
    error: float  # the mean distance of a subject's points from what the other subjects predict for it
    error_of_mean: float  # and from their mean


def predicted(
    model: PointModel, aligned: FloatArray, sizes: FloatArray, columns: FloatArray, at: FloatArray
) -> Prediction:
    """From aligned points, their radii, and covariates (subjects, k) of full rank. Its spread includes the fit's."""
    count, design = len(aligned), np.column_stack([np.ones(len(aligned)), columns])
    solver, freedom = np.linalg.pinv(design), count - design.shape[1]
    weights, rows = np.append(1, at) @ solver, np.column_stack([aligned.reshape(count, -1), np.log(sizes)])
    expected, residuals = weights @ rows, rows - design @ (solver @ rows)
    factor = residuals * np.sqrt((1 + weights @ weights) / freedom)
    # Its mean is of the expected size.
    zoom = 1 if model.size is None else np.exp(expected[-1]) / rms_radius(expected[:-1].reshape(model.pole.shape))
    gaussian, size = LowRankGaussian.from_factor(zoom * expected[:-1], zoom * factor[:, :-1]), None
    if model.size is not None:
        slopes = factor[:, -1] @ (zoom * factor[:, :-1] @ gaussian.modes.T) / np.sqrt(gaussian.variances)
        size = SizeModel(
            float(expected[-1]), slopes, float(np.sqrt(max(factor[:, -1] @ factor[:, -1] - slopes @ slopes, 0)))
        )

    def forms(each: FloatArray) -> FloatArray:
        shapes = each[:, :-1].reshape(aligned.shape)
        return shapes if size is None else shapes * (np.exp(each[:, -1]) / rms_radius(shapes))[:, None, None]

    leverages = np.minimum(np.einsum("sk,ks->s", design, solver), 1 - 1e-9)[:, None]
    # A subject that alone has some level cannot be predicted, and counts by the mean.
    others = (rows.sum(axis=0) - rows) / (count - 1)
    left_out = np.where(leverages < 1 - 1e-6, rows - residuals / (1 - leverages), others)
    errors = (float(lengths(forms(guess) - forms(rows)).mean()) for guess in (left_out, others))
    return Prediction(replace(model, gaussian=gaussian, pole=zoom * model.pole, size=size), *errors)
