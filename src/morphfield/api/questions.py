"""Comparing groups, and predicting them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from morphfield.api.arguments import PathName, checked_output, opened, table_of
from morphfield.api.fit import fit
from morphfield.errors import InputError
from morphfield.execution.runner import Progress, Runner
from morphfield.io.delimited import is_number
from morphfield.study.classification import Classification, classified, write_classification
from morphfield.study.comparison import Comparison, compared, write_comparison
from morphfield.study.options import check_at_least
from morphfield.study.question import Question
from morphfield.study.selection import Conditions, conditions, selected, several
from morphfield.study.study import Study
from morphfield.study.variables import Complete, blocking_column, columns_of

MOST_PERMUTED_ROWS = 200_000_000


def compare(
    study: Study | PathName,
    *,
    test: str,
    adjust: str | Sequence[str] = (),
    within: str | None = None,
    reference: object = None,
    categorical: str | Sequence[str] = (),
    permutations: int = 5000,
    table: PathName | pd.DataFrame | None = None,
    id_column: str | None = None,
    where: Conditions = (),
    exclude: str | Sequence[str] = (),
    seed: int = 0,
    output: PathName | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Tests a column, or an interaction such as "group:time", on size, shape, every point and every medial level."""
    check_at_least("--permutations", permutations, 19)
    check_at_least("--seed", seed, 0)
    folder, study = checked_output(output, "comparison"), opened(study)
    if permutations > (most := MOST_PERMUTED_ROWS // len(study.ids)):
        raise InputError(f"--permutations is {permutations}, and the limit for this study is {most}; use fewer")
    columns, level = columns_of(study, table_of(table), id_column), None if reference is None else str(reference)
    chosen = columns.loc[selected(columns, where, exclude)]
    question = Question.of(study, chosen, test, several(adjust), within, level, several(categorical))
    settings = {"test": test, "reference": level, "permutations": int(permutations)} | _choices(where, exclude, seed)
    with Runner(1, progress) as runner:
        result = compared(study, question, settings, runner)
        if folder is not None:
            write_comparison(folder, study, result)
    return result


def classify(
    study: Study | PathName,
    *,
    target: str,
    within: str | None = None,
    new: Any = None,
    scale: str | float | None = None,
    categorical: str | Sequence[str] = (),
    table: PathName | pd.DataFrame | None = None,
    id_column: str | None = None,
    where: Conditions = (),
    exclude: str | Sequence[str] = (),
    jobs: int | None = None,
    seed: int = 0,
    output: PathName | None = None,
    progress: Progress | None = None,
) -> Classification:
    """Predicts a column from shape and size, with nested cross-validation. `new` and its `scale` are as in `fit`."""
    check_at_least("--seed", seed, 0)
    check_at_least("--jobs", jobs, 1)
    folder, study = checked_output(output, "classification"), opened(study)
    columns = columns_of(study, table_of(table), id_column)
    chosen = selected(columns, where, exclude)
    within = blocking_column(study, columns.loc[chosen], within)
    complete = Complete.of(study, columns.loc[chosen], [target, *several(within)], several(categorical))
    if not (new is None or isinstance(new, Study)):
        # A table need have no rows for the new subjects, unless it holds their scale.
        named = study.summary["settings"].get("scale") if scale is None else str(scale)
        rows = table if named and not is_number(named) else None
        new = fit(
            study,
            new,
            table=rows,
            id_column=None if rows is None else id_column,
            scale=scale,
            jobs=jobs,
            progress=progress,
        )
    settings = {"target": target, "within": within} | _choices(where, exclude, seed)
    with Runner(jobs, progress) as runner:
        result = classified(study, new, chosen, complete, settings, runner)
        if folder is not None:
            write_classification(folder, study, result)
    return result


def _choices(where: Conditions, exclude: str | Sequence[str], seed: int) -> dict[str, Any]:
    return {"where": list(map("=".join, conditions(where, "--where"))), "exclude": several(exclude), "seed": int(seed)}
