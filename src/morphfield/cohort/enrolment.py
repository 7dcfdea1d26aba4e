"""The sources that a command was given, joined to their rows of the table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.cohort.images import images_by_id, paired_images
from morphfield.cohort.instances import split
from morphfield.cohort.objects import is_each
from morphfield.cohort.source import SIDES, Source
from morphfield.cohort.sources import Sources
from morphfield.covariates.instances import keys_in
from morphfield.covariates.persons import IMAGE, INSTANCE
from morphfield.covariates.selection import column_of, equal_to, selected, several
from morphfield.covariates.table import apart_from, covariates_for
from morphfield.errors import InputError
from morphfield.io.specimens import CLASS, Specimen
from morphfield.io.tables.delimited import is_number
from morphfield.io.tables.table import Table, table_files, table_of
from morphfield.options.commands import UpdateOptions
from morphfield.options.groups import Located, Selected, Tabled
from morphfield.wording import listed, log


def _with_instance_columns(rows: pd.DataFrame, sources: Sequence[Source]) -> pd.DataFrame:
    """Returns the rows with each instance's image, its name there and any class, before the table's columns."""
    instances = [source.item for source in sources]
    columns = {IMAGE: [item.image for item in instances], INSTANCE: [item.name or None for item in instances]}
    if any(item.kind for item in instances):
        columns[CLASS] = [item.kind or None for item in instances]
    return pd.DataFrame(columns, rows.index).join(apart_from(rows, set(columns)))


@dataclass(frozen=True)
class Enrolment:
    sources: list[Source]
    covariates: pd.DataFrame  # a row for each
    objects: tuple[str, ...]  # if each has a file or an array of its own
    images: dict[str, Any] | None  # by the names that they came with
    files: list[Path]  # which the output must not replace
    missing_words: dict[str, dict[str, str]]  # by column and owner
    empty_images: list[str] | None = None  # None unless the sources are instances

    @classmethod
    def of(cls, inputs: Any, options: Tabled, paired: bool, instances: bool = False) -> Enrolment:
        """Finds the subjects in `inputs`, and joins them to their rows of the table.

        It takes whichever of the options for finding and selecting subjects the command has. With `instances`,
        `label` is "each" unless it is given.
        """
        match, images = (options.match, options.images) if isinstance(options, Located) else (None, None)
        sliders = getattr(options, "sliders", None)
        other_tables = (getattr(options, name, None) for name in ("landmarks", "symmetry"))
        tables = table_files(
            options.table, *other_tables, *(sliders if isinstance(sliders, list | tuple) else [sliders])
        )
        table = table_of(options.table)
        labels = []
        if isinstance(options, Located) and isinstance(options.label, str | list | tuple):
            labels = several(options.label)
        names = [text.rpartition("=")[2] if len(labels) == 1 else text for text in labels]
        label = getattr(options, "label", None)
        instances = instances if label is None else is_each(label)
        if instances and paired:
            raise InputError("`label='each'` makes one subject of each instance, so it does not go with `pair`")
        discovered = (
            inputs
            if isinstance(inputs, Sources)
            else Sources.of(inputs, match, table, [] if instances else names, instances)
        )
        discovered = discovered.without(tables)
        if discovered.passed_over:
            log.warning("passed over files of other kinds: %s", listed([path.name for path in discovered.passed_over]))
        discovered = discovered.absolute() if getattr(options, "scheduler", None) else discovered
        files, owners = discovered.paths, [source.id for source in discovered.subjects]
        empty = None
        if instances and owners:
            discovered, owners = split(
                discovered, getattr(options, "progress", None), isinstance(options, UpdateOptions)
            )
            empty = sorted(set(owners) - {source.owner for source in discovered.subjects})
        sources = (discovered.in_pairs() if paired else discovered).subjects
        keys = pd.Series([source.owner for source in sources], [source.id for source in sources], object)
        is_by_instance = instances and keys_in(table, keys, options.id_column) is not keys
        rows = covariates_for(
            owners, discovered.manifest, *((None, None) if is_by_instance else (table, options.id_column))
        )
        missing_words = rows.attrs.pop("missing_words", {})
        rows = rows.loc[list(keys)].set_axis(list(keys.index))
        if is_by_instance:
            added = covariates_for(list(keys.index), None, table, options.id_column)
            rows = rows.drop(columns=added.columns, errors="ignore").join(added)
        if instances:
            rows = _with_instance_columns(rows, sources)
        if paired:
            pair_columns = {
                "subject": [source.owner for source in sources],
                "side": [SIDES[source.side or 0] for source in sources],
            }
            rows = pd.DataFrame(pair_columns, rows.index).join(apart_from(rows, set(pair_columns)))
        if isinstance(options, Selected):
            rows = rows.loc[selected(rows, options.where, options.exclude)]
        images = discovered.images if images is None else images_by_id(images, discovered.folders, match)
        return cls(
            [source for source in sources if source.id in rows.index],
            rows,
            discovered.objects,
            images,
            files + tables,
            missing_words,
            empty,
        )

    @property
    def holds_landmarks(self) -> bool:
        return any(isinstance(source.item, Specimen) and source.item.tracing.is_stated for source in self.sources)

    def _with_source_fields(self, **columns: Sequence[Any]) -> Enrolment:
        """Returns the enrolment with these fields of its sources set, from one value for each source."""
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return replace(self, sources=[replace(source, **row) for source, row in zip(self.sources, rows, strict=True)])

    def with_images(self) -> Enrolment:
        """Returns the enrolment with each source given the image that is named after it, if there is one."""
        paired = paired_images(self.images or {}, [source.owner for source in self.sources])
        return self._with_source_fields(image=[paired.get(source.owner) for source in self.sources])

    def with_scales(self, scale: str | float | None, inherited: bool = False) -> Enrolment:
        """Returns the enrolment with each source's scale: a length in millimetres, or the name of a column of them."""
        if scale is None:
            return self
        text = str(scale)
        if is_number(text):
            values = pd.Series(float(text.replace(",", ".")), self.covariates.index)
        elif inherited and not Table("", self.covariates).column(text):
            cause = f"the study took its scales from the column '{scale}'; give `table` with that column, or `scale`"
            return self._with_source_fields(lacks_scale=[cause] * len(self.sources))
        else:
            values = pd.to_numeric(column_of(self.covariates, text, "`scale`"), errors="coerce").astype(float)
        causes = [
            ""
            if 0 < value < np.inf
            else f"`scale={scale!r}` gives no length above zero for {id_}; every subject needs one"
            for id_, value in values.items()
        ]
        return self._with_source_fields(scale=values.tolist(), lacks_scale=causes)

    def with_sides(self, rule: str, may_be_none: bool = False) -> Enrolment:
        """Returns the enrolment with the sources to mirror marked.

        `rule` is auto, never, or the condition for those.
        """
        if rule in {"auto", "never"}:
            return self._with_source_fields(mirrored=[None if rule == "auto" else False] * len(self.sources))
        name, sign, wanted = (part.strip() for part in str(rule).partition("="))
        if not sign:
            raise InputError(f"`mirror` is '{rule}'; use auto, never, or COLUMN=VALUE such as side=R")
        option = f"`mirror={rule!r}`"
        values = column_of(self.covariates, name, option)
        causes = [
            f"{option}: '{name}' is empty for {id_}; fill it in" if is_empty else ""
            for id_, is_empty in values.isna().items()
        ]
        return self._with_source_fields(
            mirrored=equal_to(values, wanted, None if may_be_none else option).tolist(), lacks_side=causes
        )
