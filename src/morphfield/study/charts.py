"""Where fitted subjects lie in a norm, and what their charts show."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray

CURVES = (2.5, 25, 50, 75, 97.5)
MOST_CHARTS = 12


@dataclass(frozen=True)
class Chart:
    """A chart is of one measure of one subject."""

    title: str
    verdict: str
    is_outside: bool
    curves: FloatArray  # (CURVES, steps)
    visits: FloatArray  # (visits, 2): the covariate and the value, with the subject itself last


@dataclass(frozen=True)
class Charts:
    """Charts hold the values and z scores of fitted subjects, and the centile curves that apply to each."""

    measures: list[list[str]]  # the object, name and unit of each
    axis: str  # the first continuous covariate, if there is one
    ids: list[str]
    words: list[str]  # for each subject: whom it is compared with, and any reason that it has no centile
    visits: list[list[list[float]]]  # for each subject and earlier visit: the covariate, and then the values
    steps: FloatArray  # along the axis
    places: FloatArray  # (subjects,) on the axis
    values: FloatArray  # (subjects, measures)
    z: FloatArray  # likewise; NaN where there is no centile
    curves: FloatArray  # (subjects, measures, CURVES, steps)

    @property
    def centiles(self) -> FloatArray:
        from scipy.special import ndtr

        return 100 * ndtr(self.z)

    @property
    def table(self) -> pd.DataFrame:
        """Returns the table of centiles.csv, indexed by id, object and measure."""
        rows = [(id_, name, measure) for id_ in self.ids for name, measure, _ in self.measures]
        columns = {"value": self.values.ravel(), "z": self.z.ravel(), "centile": self.centiles.ravel()}
        return pd.DataFrame(columns, pd.MultiIndex.from_tuples(rows, names=["id", "object", "measure"]))

    def of(self, id_: str) -> list[Chart]:
        """Returns a subject's charts. Of more than a page holds, those farthest from the median are kept."""
        row, charts = self.ids.index(id_), []
        visits, centiles = np.array([*self.visits[row], [self.places[row], *self.values[row]]]), self.centiles[row]
        has_several = len({name for name, _, _ in self.measures}) > 1
        for k in np.sort(np.argsort(-np.abs(self.z[row]), kind="stable")[:MOST_CHARTS]):
            (name, measure, unit), z, centile = self.measures[k], self.z[row, k], centiles[k]
            shown = "under 0.1" if centile < 0.1 else "over 99.9" if centile > 99.9 else f"{centile:.1f}"
            verdict = "no centile" if np.isnan(z) else f"z {z:+.2f}, centile {shown}"
            charts.append(
                Chart(
                    f"{name + ': ' if has_several else ''}{measure}{f' ({unit})' if unit else ''}",
                    f"{self.values[row, k]:.4g}: {verdict}",
                    bool(centile < CURVES[0] or centile > CURVES[-1]),
                    self.curves[row, k],
                    visits[:, [0, k + 1]],
                )
            )
        return charts
