"""Testing values of which some are missing, so that each place rests on the subjects that have it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from morphfield.analysis.bootstrap import Tested
from morphfield.analysis.linear_model import LinearModel
from morphfield.geometry.arrays import FloatArray, dots

# A place is tested if its subjects give this share of the information that all of them would.
LEAST_INFORMATION = 0.5


@dataclass(frozen=True)
class Filled:
    """Values whose gaps hold what the model expects with no effect, so that they are evidence for nothing."""

    values: FloatArray  # (rows, places)
    effects: FloatArray  # (contrasts, places), from the known values alone; NaN where a place is not tested
    widening: FloatArray  # (contrasts, places): how much the filling shrinks an effect and its error

    @classmethod
    def of(cls, model: LinearModel, fitted_rows: Callable[[FloatArray], FloatArray], values: FloatArray) -> Filled:
        """Fills the NaN in values (rows, places). `fitted_rows` is the linear map from those rows to the model's."""
        is_missing = ~np.isfinite(values)
        filled = np.where(is_missing, 0, values)
        to_residuals = model.null_residuals(fitted_rows(np.eye(len(values))))
        basis, contrasts = model.tested_basis, model.to_contrasts
        effects, widening = np.full((2, len(contrasts), values.shape[1]), np.nan)
        patterns, numbers = np.unique(is_missing, axis=1, return_inverse=True)
        for number, missing in enumerate(patterns.T):
            places, free = np.flatnonzero(numbers.ravel() == number), to_residuals[:, missing]
            solver = np.linalg.pinv(free, 1e-9)
            information = basis.T @ (basis - free @ (solver @ basis))
            if np.linalg.eigvalsh(information)[0] < LEAST_INFORMATION:
                filled[:, places] = 0
                continue
            filled[np.ix_(missing, places)] = -solver @ (to_residuals @ filled[:, places])
            restoring = contrasts @ np.linalg.inv(information)
            effects[:, places] = restoring @ basis.T @ to_residuals @ filled[:, places]
            widening[:, places] = (dots(restoring, contrasts) / dots(contrasts, contrasts))[:, None]
        return cls(filled, effects, widening)

    def restored(self, tested: Tested) -> Tested:
        """Returns the test of the filled values, with the effects and intervals of the known ones."""
        return replace(
            tested,
            effects=self.effects[..., None],
            errors=tested.errors * self.widening,
            margins=tested.margins * self.widening,
        )
