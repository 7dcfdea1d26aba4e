"""How far the measures of a completed shape may be from the true ones."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from morphfield.geometry.arrays import FloatArray
from morphfield.models.annotations import Annotations


@dataclass(frozen=True)
class Doubts:
    """What shows how wrong a completion may be. All shapes are (shapes, points, dim), in the subject's units."""

    true: FloatArray  # some members of the cohort
    rehearsed: FloatArray  # those, when the others complete them from the same part
    rivals: FloatArray  # the subject's own completions, the best first, if it also fits in other places
    odds: FloatArray  # (rivals,)

    def margins(self, annotations: Annotations) -> dict[str, float]:
        """Returns half the width of each measure's 95% interval, by Student's t on the rehearsals' errors."""
        errors = annotations.measured(self.rehearsed) - annotations.measured(self.true)
        if not len(errors):
            return dict.fromkeys(annotations.measures, np.nan)
        margins = stdtrit(len(errors), 0.975) * np.sqrt((errors**2).mean(axis=0))
        if len(self.rivals):
            values = annotations.measured(self.rivals)
            margins = np.hypot(margins, 2 * np.sqrt(self.odds @ (values - values[0]) ** 2 / self.odds.sum()))
        return dict(zip(annotations.measures, margins.tolist(), strict=True))
