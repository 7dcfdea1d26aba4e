"""The profiles of a study's tubes, for its report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import evenly_chosen
from morphfield.study.tubes import profile_at

SUBJECTS_DRAWN = 40


def tube_profiles(table: pd.DataFrame, name: str, ids: Sequence[str]) -> list[dict[str, Any]]:
    """Returns, for each tube of one object in `Study.tubes`, each measure's median and some subjects' own values."""
    profiles = []
    of_object = table[table.index.get_level_values("object") == name]
    for figure in range(of_object.index.get_level_values("figure").max() + 1 if len(of_object) else 0):
        tube = of_object[of_object.index.get_level_values("figure") == figure]
        by_atom = tube.droplevel(["object", "figure"]).unstack("atom")
        drawn = by_atom.iloc[evenly_chosen(len(by_atom), SUBJECTS_DRAWN)]
        medians = profile_at(tube, 0.5)
        profiles.append(
            {"ids": drawn.index.tolist(), "lacking": [id_ for id_ in ids if id_ not in by_atom.index]}
            | {key: {"median": _plain(medians[key]), "subjects": _plain(drawn[key])} for key in table}
        )
    return profiles


def _plain(values: pd.DataFrame | pd.Series) -> Any:
    """Returns nested lists of rounded numbers, with None where a value is missing."""
    return np.where(values.isna(), np.array(None), values.map(lambda value: float(f"{value:.4g}"))).tolist()
