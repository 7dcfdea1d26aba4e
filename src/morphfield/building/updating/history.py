"""The record that a study keeps of its updates."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from morphfield.building.updating.arrivals import Arrivals
from morphfield.building.updating.requests import changed_corrections
from morphfield.study.study import Study
from morphfield.version import __version__
from morphfield.wording import counted, listed

MOST_NAMED = 8


def with_history(
    study: Study,
    earlier: Study,
    arrivals: Arrivals,
    columns: Sequence[str],
    marks: Sequence[str],
    values: Sequence[str],
) -> Study:
    """Returns the study with a record of this update, in sentences and in lists."""
    changed = changed_corrections(study, earlier)
    is_declared = study.annotations.recipes != earlier.annotations.recipes
    lists = {
        "added": sorted(set(study.ids) - set(earlier.ids)),
        "left_out": sorted(set(study.excluded) - set(earlier.excluded)),
        "corrected": sorted(changed & set(study.ids) & set(earlier.ids)),
        "moved": [source.id for source in arrivals.moved if source.paths],
        "columns": list(columns),
        "marks": list(marks),
        "values": list(values),
        "measures": study.annotations.measures if is_declared else [],
    }
    words = {
        "added": ("Added", "subject"),
        "left_out": ("Left out", "subject"),
        "corrected": ("Corrected", "subject"),
        "moved": ("Recorded a new place for", "subject"),
        "columns": ("Set", "column"),
        "marks": ("Stored", "mark"),
        "values": ("Took", "value"),
        "measures": ("Declared", "measure"),
    }
    done = [
        f"{verb} {counted(len(lists[key]), noun)}"
        + ("." if key == "columns" else f": {listed(lists[key], MOST_NAMED)}.")
        for key, (verb, noun) in words.items()
        if lists[key]
    ]
    if study.settings.person != earlier.settings.person:
        done.append("Changed which rows are of one individual.")
    entry = {"date": date.today().isoformat(), "version": __version__, "done": done or ["Wrote the study again."]}
    updates = [*(study.provenance.updates or ()), entry | {key: names for key, names in lists.items() if names}]
    return replace(study, provenance=replace(study.provenance, updates=updates))
