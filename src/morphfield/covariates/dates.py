"""Dates as time, in years."""

import re

import pandas as pd

from morphfield.errors import InputError

LIKE_A_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}\b|\d{1,2}[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9} \d{1,2},? \d{4}", re.I
)
_ORDERS = (
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%d %m %y",
    "%m %d %y",
    "%d %b %Y",
    "%d %B %Y",
    "%d %b %y",
    "%b %d %Y",
    "%B %d %Y",
)


def as_years(values: pd.Series) -> pd.Series | None:
    """Returns dates as years, such as 2019.5, or None if they are not dates.

    Where day and month could be swapped, it is an error.
    """
    if values.dtype.kind != "M":
        text = values.dropna().astype(str)
        if values.dtype == "category" or text.empty or not text.str.match(LIKE_A_DATE.pattern, case=False).all():
            return None
        values = _parsed_dates(text).reindex(values.index)
    return 1970 + (pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=365.25)


def _parsed_dates(text: pd.Series) -> pd.Series:
    """Returns the dates under the one order of day, month and year that reads them all."""
    if text.str.match(r"\d{4}-\d\d-\d\d").all():
        readings = [pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)]
    else:
        days = text.map(lambda cell: " ".join(re.split(r"[-/., ]+", cell)[:3]))
        readings = [pd.to_datetime(days, format=order, errors="coerce") for order in _ORDERS]
    best, *others = sorted(readings, key=lambda dates: dates.isna().sum())
    if best.isna().any():
        raise InputError(
            f"'{text.name}' holds dates, but '{text[best.isna()].iloc[0]}' is not one like the rest; correct it"
        )
    if unlike := [other != best for other in others if other.notna().all() and (other != best).any()]:
        raise InputError(
            f"in '{text.name}', '{text[unlike[0]].iloc[0]}' could have its day or its month first; "
            "write dates as 2021-03-04"
        )
    return best
