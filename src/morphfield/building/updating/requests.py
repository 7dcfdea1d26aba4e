"""What the user asks an update to correct, in a file and by `exclude` and `include`."""

from dataclasses import replace

import pandas as pd

from morphfield.building.updating.corrections_file import read_corrections
from morphfield.covariates.selection import several
from morphfield.errors import InputError
from morphfield.grooming.instances import ROUTINE
from morphfield.io.ids import subjects_named
from morphfield.options.commands import UpdateOptions
from morphfield.options.groups import Names
from morphfield.study.corrections import Correction, Corrections
from morphfield.study.stored_inputs import stored_source
from morphfield.study.study import Study
from morphfield.wording import listed


def asked_corrections(study: Study, options: UpdateOptions) -> Corrections:
    """Returns the corrections in the file, and then those that `exclude` and `include` make."""
    owners = study.owners
    ids = list(owners.index)
    asked = Corrections() if options.corrections is None else read_corrections(options.corrections, study, ids)
    dropped, kept = _named(options.exclude, owners, "exclude"), _named(options.include, owners, "include")
    # An image's name does not bring back the instances that its edge cuts.
    routine = {id_ for id_, record in study.excluded.items() if record.note in ROUTINE} - set(several(options.include))
    kept = [id_ for id_ in kept if id_ not in routine]
    if "all" in several(options.include):
        # Those that cannot be read have no note that offers `include`.
        lost = {id_ for id_, record in study.excluded.items() if "include" not in record.note}
        kept = [id_ for id_ in kept if id_ not in lost and (id_ not in study.excluded or stored_source(study, id_))]
    if both := [id_ for id_ in dropped if id_ in kept and "all" not in several(options.include)]:
        raise InputError(f"{listed(both)} is named by both `exclude` and `include`; keep one")
    uses = dict.fromkeys(kept, True) | dict.fromkeys(dropped, False)
    subjects = {id_: replace(asked.subjects.get(id_, Correction()), use=use) for id_, use in uses.items()}
    return replace(asked, subjects=asked.subjects | subjects)


def _named(names: Names, owners: pd.Series, option: str) -> list[str]:
    """Returns the ids that are named. The name of a pair stands for both its sides."""
    known = list(dict.fromkeys([*owners.index, *owners]))
    ids: list[str] = []
    for name, id_ in zip(several(names), subjects_named(several(names), known), strict=True):
        if id_ is None and (option, name) != ("include", "all"):
            raise InputError(f"`{option}` names {name}, and the study's ids look like {listed(known, 3)}; use one")
        ids += list(owners.index if id_ is None else owners.index[(owners.index == id_) | (owners == id_)])
    return ids


def changed_corrections(study: Study, earlier: Study) -> set[str]:
    """Returns the ids whose correction is not what it was."""
    before, after = (part.corrections.as_json().get("subjects", {}) for part in (earlier, study))
    return {id_ for id_ in before | after if before.get(id_) != after.get(id_)}
