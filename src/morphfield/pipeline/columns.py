"""The columns that a question about a study may name."""

from typing import Any

import pandas as pd

from morphfield.covariates.selection import conditions, selected, several
from morphfield.covariates.table import covariates_for
from morphfield.covariates.variables import SIZE_COLUMNS
from morphfield.io.tables import Table, table_of
from morphfield.options.groups import QuestionOptions
from morphfield.study.study import Study


def columns_of(study: Study, table: Table | None, id_column: str | None) -> pd.DataFrame:
    """What is known of the subjects in the model. A further table's columns overrule those of the same name."""
    measured = [name for name in (*SIZE_COLUMNS, "mirrored") if name in study.subjects]
    own = study.covariates.join(study.subjects[measured]).loc[list(study.ids)]
    owners = list(own.subject if study.is_paired else own.index)
    more = covariates_for(list(dict.fromkeys(owners)), None, table, id_column).loc[owners].set_axis(own.index)
    more = more.drop(columns=[name for name in ("sub", "ses") if name in own], errors="ignore")
    fixed = {*measured, *(("subject", "side") if study.is_paired else ())}
    more = more.rename(columns={name: f"{name} (table)" for name in fixed})
    return own.drop(columns=more.columns, errors="ignore").join(more)


def asked_of(study: Study, options: QuestionOptions) -> tuple[pd.DataFrame, str | None, dict[str, Any]]:
    """The rows that are selected, the column of their persons, and those choices as summary.json has them."""
    columns, within = (
        columns_of(study, table_of(options.table), options.id_column),
        options.within or study.settings.person,
    )
    where, exclude = list(map("=".join, conditions(options.where, "`where`"))), several(options.exclude)
    settings = {"within": within, "where": where, "exclude": exclude, "seed": int(options.seed)}
    return columns.loc[selected(columns, options.where, options.exclude)], within, settings
