"""Ridge regression, with its penalty chosen by leave-one-out cross-validation."""

import numpy as np

from morphfield.geometry.arrays import FloatArray

# Per row, for predictors of unit variance. The last leaves practically no slope.
PENALTIES = (0.02, 0.2, 1.0, 5.0, 1e6)


def ridge_slopes(predictors: FloatArray, responses: FloatArray) -> FloatArray:
    """Returns the slopes (k, m) of centred `responses` (rows, m) on `predictors` (rows, k) of unit variance.

    The intercept is not penalised. The penalty is the one of `PENALTIES` with the least leave-one-out squared error.
    """
    count = len(responses)
    centred = predictors - predictors.mean(axis=0)

    def solver(penalty: float) -> FloatArray:
        return np.linalg.solve(centred.T @ centred + penalty * count * np.eye(centred.shape[1]), centred.T)

    def left_out_error(penalty: float) -> float:
        hat = centred @ solver(penalty) + 1 / count
        return float((((responses - hat @ responses) / (1 - np.diag(hat))[:, None]) ** 2).sum())

    return solver(min(PENALTIES, key=left_out_error)) @ responses
