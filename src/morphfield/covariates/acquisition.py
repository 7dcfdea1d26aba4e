"""Whether the size of the voxels goes with a tested column. Thick slices alone change a shape."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from morphfield.covariates.hypothesis import Hypothesis

RESOLUTION = "resolution"
# Spacings that differ by less than this share are the same.
SAME_SPACING = 0.02
# It is adjusted for where it goes with the column at this p or less. That costs little if it was chance.
SUSPECT = 0.1
# Where adjusting would leave less than this share of what tells the column's values apart, it cannot be done.
INSEPARABLE = 0.1


@dataclass(frozen=True)
class Acquisition:
    """Whether a test is adjusted for the size of the voxels, and what to tell the user of it."""

    adjusted: bool = False
    caveat: str = ""

    @classmethod
    def of(cls, hypothesis: Hypothesis, spacings: pd.Series | None) -> Acquisition:
        """Returns the decision for one hypothesis, from the voxel spacing of each id."""
        model, design, name = hypothesis.model, hypothesis.design, hypothesis.name
        if spacings is None or RESOLUTION in design.variables:
            return cls()
        row_spacings = spacings[design.table.index].to_numpy()
        if not np.ptp(row_spacings) > SAME_SPACING * row_spacings.mean():
            return cls()
        residuals = model.null_residuals(row_spacings[:, None])[:, 0]
        if residuals @ residuals < (SAME_SPACING * row_spacings.mean()) ** 2 / 100 * len(residuals):
            return cls()
        q, freedom = model.tested.shape[1], model.residual_freedom
        shared = float(np.square(model.tested_basis.T @ residuals).sum() / (residuals @ residuals))
        if shared > 1 - INSEPARABLE:
            return cls(
                False,
                f"Voxel size (resolution) cannot be told apart from {name}, "
                "so any finding may be due to how the scans were acquired.",
            )
        if fdtrc(q, freedom, shared / q / ((1 - shared) / freedom)) > SUSPECT:
            return cls()
        if freedom < 3:
            return cls(
                False, f"Voxel size (resolution) goes with {name}, and there are too few individuals to adjust for it."
            )
        return cls(
            True,
            f"Voxel size (resolution) goes with {name}, so the result is adjusted for it; "
            "the plain result is beside it.",
        )
