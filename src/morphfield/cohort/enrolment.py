"""The sources that a command was given, joined to their rows of the table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.cohort.images import images_by_id, paired_images
from morphfield.cohort.source import SIDES, Source
from morphfield.cohort.sources import Sources
from morphfield.covariates.selection import column_of, equal_to, selected, several
from morphfield.covariates.table import apart_from, covariates_for
from morphfield.errors import InputError
from morphfield.io.specimens import Specimen
from morphfield.io.tables.delimited import is_number
from morphfield.io.tables.table import Table, table_files, table_of
from morphfield.options.groups import Located, Selected, Tabled
from morphfield.wording import listed, log


@dataclass(frozen=True)
class Enrolment:
    sources: list[Source]
    covariates: pd.DataFrame  # a row for each
    objects: tuple[str, ...]  # if each has a file or an array of its own
    images: dict[str, Any] | None  # by the names that they came with
    files: list[Path]  # which the output must not replace
    missing_words: dict[str, dict[str, str]]  # by column and owner

    @classmethod
    def of(cls, inputs: Any, options: Tabled, paired: bool) -> Enrolment:
        """It takes whichever of the options for finding and selecting subjects the command has."""
        match, images = (options.match, options.images) if isinstance(options, Located) else (None, None)
        sliders = getattr(options, "sliders", None)
        others = (getattr(options, name, None) for name in ("landmarks", "symmetry"))
        tables = table_files(options.table, *others, *(sliders if isinstance(sliders, list | tuple) else [sliders]))
        cells = table_of(options.table)
        label = (
            several(options.label)
            if isinstance(options, Located) and isinstance(options.label, str | list | tuple)
            else []
        )
        names = [text.rpartition("=")[2] if len(label) == 1 else text for text in label]
        found = (inputs if isinstance(inputs, Sources) else Sources.of(inputs, match, cells, names)).without(tables)
        if found.passed_over:
            log.warning("passed over files of other kinds: %s", listed([path.name for path in found.passed_over]))
        rows = covariates_for([source.id for source in found.subjects], found.manifest, cells, options.id_column)
        words = rows.attrs.pop("missing_words", {})
        found = found.absolute() if getattr(options, "scheduler", None) else found
        sources = (found.in_pairs() if paired else found).subjects
        rows = rows.loc[[source.owner for source in sources]].set_axis([source.id for source in sources])
        if paired:
            own = {"subject": [each.owner for each in sources], "side": [SIDES[each.side or 0] for each in sources]}
            rows = pd.DataFrame(own, rows.index).join(apart_from(rows, set(own)))
        if isinstance(options, Selected):
            rows = rows.loc[selected(rows, options.where, options.exclude)]
        images = found.images if images is None else images_by_id(images, found.folders, match)
        return cls(
            [each for each in sources if each.id in rows.index],
            rows,
            found.objects,
            images,
            found.paths + tables,
            words,
        )

    @property
    def holds_landmarks(self) -> bool:
        return any(isinstance(source.item, Specimen) and source.item.tracing.is_stated for source in self.sources)

    def _with(self, **columns: Sequence[Any]) -> Enrolment:
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return replace(self, sources=[replace(source, **row) for source, row in zip(self.sources, rows, strict=True)])

    def with_images(self) -> Enrolment:
        paired = paired_images(self.images or {}, [source.owner for source in self.sources])
        return self._with(image=[paired.get(source.owner) for source in self.sources])

    def with_scales(self, scale: str | float | None, inherited: bool = False) -> Enrolment:
        """`scale` is a length in millimetres, or the name of a column of them."""
        if scale is None:
            return self
        if is_number(text := str(scale)):
            values = pd.Series(float(text.replace(",", ".")), self.covariates.index)
        elif inherited and not Table("", self.covariates).column(text):
            cause = f"the study took its scales from the column '{scale}'; give `table` with that column, or `scale`"
            return self._with(lacks_scale=[cause] * len(self.sources))
        else:
            values = pd.to_numeric(column_of(self.covariates, text, "`scale`"), errors="coerce").astype(float)
        lacks = [
            ""
            if 0 < value < np.inf
            else f"`scale={scale!r}` gives no length above zero for {id_}; every subject needs one"
            for id_, value in values.items()
        ]
        return self._with(scale=values.tolist(), lacks_scale=lacks)

    def with_sides(self, rule: str, may_be_none: bool = False) -> Enrolment:
        """`rule` is auto, never, or the condition of those to mirror."""
        if rule in {"auto", "never"}:
            return self._with(mirrored=[None if rule == "auto" else False] * len(self.sources))
        name, sign, wanted = (part.strip() for part in str(rule).partition("="))
        if not sign:
            raise InputError(f"`mirror` is '{rule}'; use auto, never, or COLUMN=VALUE such as side=R")
        values = column_of(self.covariates, name, what := f"`mirror={rule!r}`")
        lacks = [f"{what}: '{name}' is empty for {id_}; fill it in" * empty for id_, empty in values.isna().items()]
        return self._with(mirrored=equal_to(values, wanted, None if may_be_none else what).tolist(), lacks_side=lacks)
