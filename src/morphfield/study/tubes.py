"""The measures of a study's tubes along their length."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import pandas as pd

from morphfield.medial.tube_cage import TUBE
from morphfield.medial.tubes import Profile

if TYPE_CHECKING:
    from morphfield.study.study import Study

KEYS = ["id", "object", "figure", "atom"]
MEASURES = ["distance", "radius", "curvature", "torsion"]


def lack_note(figure: int) -> str:
    """Returns the note of a subject that lacks this branch."""
    return f"it lacks the branch that is figure {figure}, so the mean's stands in for it"


def tube_table(study: Study) -> pd.DataFrame:
    """Returns a row for each atom of each tube of each subject. A branch that a subject lacks has no rows."""
    tables = {}
    for name, item in study.objects.items():
        if item.medial is None or item.medial.mean.kind != TUBE:
            continue
        for subject, (id_, record) in enumerate(zip(study.ids, item.records, strict=True)):
            for number, tube in enumerate(item.medial.tree(subject).figures):
                if lack_note(number) not in record.note:
                    tables[id_, name, number] = pd.DataFrame(asdict(Profile.of(tube)))
    return pd.concat(tables, names=KEYS) if tables else pd.DataFrame(columns=KEYS + MEASURES).set_index(KEYS)
