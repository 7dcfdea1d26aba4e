"""Bringing the entries of an earlier format up to date, so that nothing else need know of it."""

import json
import operator
from dataclasses import asdict, replace
from itertools import takewhile
from typing import Any, cast

import numpy as np

from morphfield.correspondence.matchers import matcher_for
from morphfield.covariates.persons import person_column
from morphfield.io.hdf5 import Entries, numbered
from morphfield.models.multiscale import learn_multiscale
from morphfield.options.groups import Settings
from morphfield.storage.tables import table_from, types_text
from morphfield.study.records import score_columns
from morphfield.study.study import Study
from morphfield.work import serial_map


def up_to_date(entries: Entries, version: int) -> Entries:
    if version >= 3:
        return entries
    summary, table = json.loads(entries["summary"]), table_from(entries["subjects"], ["id"])
    settings, objects = summary["settings"], numbered(entries["objects"])
    # The user's columns were those after the scores.
    modes = score_columns(len(entries.get("complex", objects[0])["model"]["variances"]))
    first = table.columns.get_loc("mode_1")
    covariates = table.iloc[
        :, first + sum(1 for _ in takewhile(bool, map(operator.eq, table.columns[first:], modes))) :
    ]
    summary.setdefault("y_down", summary["unit"] == "px")
    settings.setdefault("pair", False)
    settings["person"] = person_column(covariates.loc[json.loads(entries["ids"])], None, "`person`")
    for each in objects:
        matcher = matcher_for(
            Settings(**{name: settings[name] for name in ("method", "curvature", "invariants", "optimiser")}),
            *each["points"].shape[1:],
        )
        each["reference"]["matcher"] = json.dumps([matcher.kind, asdict(cast(Any, matcher))])
    return entries | {"summary": json.dumps(summary), "covariates": types_text(covariates)}


def with_fields(study: Study) -> Study:
    """Format 1 had no multi-scale model."""
    if study.stored_multiscale or not study.is_medial:
        return study
    subjects, rng = list(map(study.medial_shapes, study.ids)), np.random.default_rng(0)
    learned = learn_multiscale(study.hierarchy, study.neighbours, subjects, "auto", rng, serial_map)
    return replace(study, stored_multiscale=learned.model)
