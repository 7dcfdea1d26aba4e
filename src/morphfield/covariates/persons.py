"""Which rows are of one individual."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from morphfield.analysis.grouping import association_p, indicators, span_of, whitened
from morphfield.covariates.association import MOST_COLUMNS, as_regressors
from morphfield.covariates.selection import as_text, column_of
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.io.ids import bids_entities
from morphfield.wording import log

NOBODY = "none"
"""In place of a column: every row is an individual of its own."""
IMAGE, INSTANCE = "image", "instance"
_PERSON = re.compile(
    r"sub|(subject|person|patient|participant|animal|individual|ind|specimen)[ _.-]?(id|no|nr|number)?", re.I
)
# A column named patient may say only whether someone is one.
_ANSWERS = {"0", "1", "y", "n", "yes", "no", "true", "false"}
# How often numbers that mean nothing are taken for individuals.
ALPHA = 0.02
MOST_ROWS = 300


def person_column(table: pd.DataFrame, named: str | None, option: str) -> str | None:
    """Returns the column that is named, or else one whose name means an individual and whose values repeat.

    Of several, it is the coarsest.
    """
    if named is not None:
        return NOBODY if named.casefold() == NOBODY else str(column_of(table, named, option).name)
    levels = {name: as_text(table[name]).dropna() for name in table if _PERSON.fullmatch(name)}
    counts = {
        name: values.nunique()
        for name, values in levels.items()
        if values.duplicated().any() and set(values.str.lower()) - _ANSWERS
    }
    return str(min(counts, key=counts.__getitem__)) if counts else None


def check_person_column(
    table: pd.DataFrame, column: str | None, shapes: Callable[[], FloatArray], option: str, is_paired: bool
) -> None:
    """Stops unless a column that was found by its name is borne out by the `shapes` (rows, k) of the table's rows.

    Numbers may start again in each population, and rows would then be merged that have nothing to do with each other.
    """
    if column is None or not as_text(table[column]).dropna().duplicated().any():
        return
    is_stated = (is_paired and column == "subject") or (
        column == "sub" and all("sub" in bids_entities(id_) for id_ in table.index)
    )
    nobody = f"{option[:-1]}='none'`"
    if not is_stated and (p := likeness_p(shapes(), persons_in(table, column), table.drop(columns=column))) > ALPHA:
        raise InputError(
            f"the column '{column}' has repeated values, but rows of one value are not clearly more alike in shape "
            f"than other rows (p = {p:.2g}). If they are of one individual, use {option[:-1]}='{column}'`. If each row "
            f"is an individual of its own, as when the numbers start again in each group, use {nobody}"
        )
    log.info("rows with one value of '%s' are taken to be of one individual; if they are not, use %s", column, nobody)


def likeness_p(shapes: FloatArray, persons: IntArray, others: pd.DataFrame) -> float:
    """Returns the p that rows of one individual would be so alike by chance, once the `others` are allowed for.

    Columns are taken from the narrowest up, as long as they leave half of what tells the individuals apart and half of
    what is left within them. So one that names each row, or each individual, is passed over.
    """
    counts = np.bincount(persons)
    order = np.argsort(counts < 2, kind="stable")
    rows = np.flatnonzero(np.isin(persons, order[: max(2, np.searchsorted(counts[order].cumsum(), MOST_ROWS))]))
    tested, nuisance = indicators(persons[rows]), np.zeros((len(rows), 0))
    between, within = tested.shape[1] - 1, len(rows) - tested.shape[1]
    blocks = [as_regressors(others[name].iloc[rows]) for name in others.columns[:MOST_COLUMNS]]
    # Repeated numbers may be codes, as for a phase or a pose.
    repeated = (values.iloc[rows] for _, values in others.iloc[:, :MOST_COLUMNS].items())
    blocks += [indicators(pd.factorize(values)[0]) for values in repeated if values.nunique() <= len(rows) / 3]
    for block in sorted(blocks, key=lambda block: block.shape[1]):
        more = np.hstack([nuisance, block])
        alone, together = span_of(more).shape[1], span_of(more, tested).shape[1]
        if 2 * (together - alone) >= between and 2 * (len(rows) - together) >= within:
            nuisance = more
    # An individual may show in the largest modes, or be drowned in them by posture or growth.
    return min(
        2 * min(association_p(scores, tested, nuisance) for scores in (shapes[rows], whitened(shapes[rows]))), 1.0
    )


def persons_in(table: pd.DataFrame, column: str | None) -> IntArray:
    """Returns a number from zero for each row's individual.

    A row with no value is an individual of its own, except that instances of one image stay together.
    """
    numbers = np.full(len(table), -1) if column in {None, NOBODY} else pd.factorize(as_text(table[column]))[0]
    if column not in {None, NOBODY} and IMAGE in table and INSTANCE in table and (lacking := numbers < 0).any():
        images = pd.factorize(table[IMAGE][lacking])[0]
        numbers[lacking] = np.where(images < 0, -1, numbers.max() + 1 + images)
    return np.where(numbers < 0, numbers.max(initial=-1) + (numbers < 0).cumsum(), numbers)
