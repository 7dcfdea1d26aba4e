"""The measures of a study's tubes along their length."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict

import pandas as pd

from morphfield.medial.tube_cage import TUBE
from morphfield.medial.tubes import Profile
from morphfield.study.parts import StudyObject
from morphfield.wording import listed

KEYS = ["id", "object", "figure", "atom"]
MEASURES = ["distance", "radius", "curvature", "torsion"]


def lack_note(figure: int) -> str:
    """Returns the note of a subject that lacks this branch."""
    return f"it lacks the branch that is figure {figure}, so the mean's stands in for it"


def tube_table(objects: Mapping[str, StudyObject], ids: Sequence[str]) -> pd.DataFrame:
    """Returns a row for each atom of each tube of each subject. A branch that a subject lacks has no rows."""
    tables = {}
    for name, item in objects.items():
        if item.medial is None or item.medial.mean.kind != TUBE:
            continue
        for subject, (id_, record) in enumerate(zip(ids, item.records, strict=True)):
            for number, tube in enumerate(item.medial.tree(subject).figures):
                if lack_note(number) not in record.note:
                    tables[id_, name, number] = pd.DataFrame(asdict(Profile.of(tube)))
    return pd.concat(tables, names=KEYS) if tables else pd.DataFrame(columns=KEYS + MEASURES).set_index(KEYS)


def profile_at(tube: pd.DataFrame, quantile: float) -> pd.DataFrame:
    """Returns a quantile of each measure at each atom of one tube's rows, wherever half the subjects have a value."""
    by_atom = tube.groupby("atom")
    return by_atom.quantile(quantile).where(by_atom.count().ge(by_atom.size() / 2, axis=0))


def stand_in_caveats(objects: Mapping[str, StudyObject], ids: Sequence[str], tested: Collection[str]) -> list[str]:
    """Returns a sentence for each branch that some of the `tested` subjects lack."""
    caveats = []
    for name, item in objects.items():
        for number in range(1, len(item.medial.mean_tree.figures) if item.medial else 0):
            notes = zip(ids, (record.note for record in item.records), strict=True)
            if lacking := [id_ for id_, note in notes if id_ in tested and lack_note(number) in note]:
                branch = f"Figure {number}" + (f" of {name}" if len(objects) > 1 else "")
                caveats.append(
                    f"{branch} is a branch that is not found on {listed(lacking)}, where the mean's stands in for it; "
                    "test that branch without them."
                )
    return caveats
