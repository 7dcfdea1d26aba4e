"""Whether something that was decided about the subjects goes with a column of the user's table."""

import numpy as np
import pandas as pd

from morphfield.analysis.grouping import association_p, indicators
from morphfield.covariates.selection import as_clear_numbers, as_text
from morphfield.geometry.arrays import FloatArray

ALPHA = 0.05
MOST_COLUMNS, MOST_LEVELS = 100, 100


def as_regressors(values: pd.Series) -> FloatArray:
    """Returns any column as numbers (rows, k). A missing number is the mean, and a missing word is a level."""
    if (numbers := as_clear_numbers(values)) is not None:
        numbers = numbers.astype(float).replace([np.inf, -np.inf], np.nan)
        return (numbers - numbers.mean()).fillna(0).to_numpy()[:, None]
    codes = pd.factorize(as_text(values))[0]
    return indicators(codes) if codes.max(initial=0) < MOST_LEVELS else np.zeros((len(values), 0))


def association_with(values: pd.Series, column: pd.Series) -> float:
    """Returns a permutation p for values and a column, over the ids that have both."""
    column = column.reindex(values.dropna().index).dropna()
    if len(column) < 3:
        return 1.0
    return association_p(values[column.index].to_numpy(dtype=float)[:, None], as_regressors(column))


def columns_going_with(values: pd.Series, table: pd.DataFrame) -> list[str]:
    """Returns the names of the table's columns that go with the values, with the surest first."""
    p_values = {str(name): association_with(values, table[name]) for name in table.columns[:MOST_COLUMNS]}
    return sorted((name for name, p in p_values.items() if p < ALPHA), key=p_values.__getitem__)
