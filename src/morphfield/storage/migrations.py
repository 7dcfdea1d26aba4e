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
from morphfield.registration.template import USUAL_VERTICES
from morphfield.storage.tables import table_from, types_text
from morphfield.study.records import score_columns
from morphfield.study.study import Study
from morphfield.work import serial_map

BY_THE_CUT = {"cuts": [0.002, 0.006, 0.01], "says": [0.03, 0.03, 8.0], "smoothness": [2.0, 1.0, 1.0]}


def up_to_date(entries: Entries, version: int) -> Entries:
    """Returns the entries of a file of format `version` as the present format has them."""
    entries = entries if version >= 3 else _as_format_3(entries)
    for stored_object in numbered(entries["objects"]):
        stored_object["reference"]["matcher"] = _with_one_weight(stored_object["reference"])
    if "usual_agreement" in entries.get("appearance", ()):
        entries["appearance"]["ranking"] = _ranking(entries["appearance"])
    summary = json.loads(entries["summary"])
    summary["settings"].setdefault("posture", "keep")
    return entries | {"summary": json.dumps(summary)}


def _ranking(appearance: Entries) -> Any:
    """Returns the ranking of an appearance that had no decoys: the shares of the usual score that it went by."""
    usual = appearance["usual_likeness"] * appearance["usual_agreement"] ** 3
    return np.array([0.6 * usual, usual / 3, 0, 0])


def _with_one_weight(reference: Entries) -> str:
    """Returns a reference's matcher as JSON, with one weight and one set of steps.

    In earlier files, a surface matcher looks up its weight and its steps by the cut.
    """
    kind, schedule = json.loads(reference["matcher"])
    if "cuts" in schedule:
        weight, scale = (np.interp(reference["cut"], schedule["cuts"], schedule[key]) for key in ("says", "smoothness"))
        schedule = {key: value for key, value in schedule.items() if key not in BY_THE_CUT}
        schedule["description_weight"] = float(weight * min(USUAL_VERTICES / len(reference["template"]), 1) ** 2)
        schedule["rounds"] = [{key: float(scale * value) for key, value in step.items()} for step in schedule["rounds"]]
    return json.dumps([kind, schedule])


def _as_format_3(entries: Entries) -> Entries:
    """Returns the entries of format 1 or 2 with the matchers, settings and types of covariates that format 3 has."""
    summary, table = json.loads(entries["summary"]), table_from(entries["subjects"], ["id"])
    settings, objects = summary["settings"], numbered(entries["objects"])
    # The user's columns were those after the scores.
    modes = score_columns(len(entries.get("complex", objects[0])["model"]["variances"]))
    first = table.columns.get_loc("mode_1")
    score_count = sum(1 for _ in takewhile(bool, map(operator.eq, table.columns[first:], modes)))
    covariates = table.iloc[:, first + score_count :]
    summary.setdefault("y_down", summary["unit"] == "px")
    settings.setdefault("pair", False)
    settings["person"] = person_column(covariates.loc[json.loads(entries["ids"])], None, "`person`")
    for stored_object in objects:
        matcher = matcher_for(
            Settings(**{name: settings[name] for name in ("method", "curvature", "invariants", "optimiser")}),
            *stored_object["points"].shape[1:],
        )
        schedule = asdict(cast(Any, matcher))
        if matcher.kind == "surfaces":
            schedule |= BY_THE_CUT | {"rounds": [{"membrane": 0.005, "bending": 0.02}] * len(schedule["rounds"])}
        stored_object["reference"]["matcher"] = json.dumps([matcher.kind, schedule])
    return entries | {"summary": json.dumps(summary), "covariates": types_text(covariates)}


def with_fields(study: Study) -> Study:
    """Returns the study with a multi-scale model, which is learned here for a medial study of format 1."""
    if study.stored_multiscale or not study.is_medial:
        return study
    subjects, rng = list(map(study.medial_shapes, study.ids)), np.random.default_rng(0)
    learned = learn_multiscale(study.hierarchy, study.neighbours, subjects, "auto", rng, serial_map)
    return replace(study, stored_multiscale=learned.model)
