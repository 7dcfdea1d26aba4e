"""A shared model's norms, and fitted subjects' centile charts, as entries of model.h5."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd

from morphfield.analysis.norms import Norm
from morphfield.analysis.typicality import Ranks
from morphfield.covariates.norms import Norms
from morphfield.covariates.terms import Factor, Term
from morphfield.covariates.variables import Variable
from morphfield.io.hdf5 import Entries, numbered
from morphfield.study.charts import Charts


def norms_entries(norms: Norms) -> Entries:
    described = {
        "terms": [[asdict(factor) for factor in term.factors] for term in norms.terms],
        "variables": {
            name: [variable.values.tolist(), variable.levels, variable.is_date]
            for name, variable in norms.variables.items()
        },
        "site": norms.site,
        "sites": norms.sites,
        "measures": norms.measures,
        "levels": list(norms.ranks),
    }
    return {
        "described": json.dumps(described),
        "fitted": {str(k): asdict(norm) for k, norm in enumerate([norms.of_measures, norms.of_forms]) if norm},
        "ranks": {str(number): asdict(ranks) for number, ranks in enumerate(norms.ranks.values())},
    }


def stored_norms(entries: Entries) -> Norms:
    described = json.loads(entries["described"])
    of_measures, of_forms = (Norm(**norm) for norm in numbered(entries["fitted"]))
    return Norms(
        [Term.of(*(Factor(**factor) for factor in term)) for term in described["terms"]],
        {
            name: Variable(pd.Series(values, name=name), tuple(levels), is_date)
            for name, (values, levels, is_date) in described["variables"].items()
        },
        described["site"],
        described["sites"],
        described["measures"],
        of_measures,
        of_forms,
        dict(zip(described["levels"], (Ranks(**level) for level in numbered(entries["ranks"])), strict=True)),
    )


def charts_entries(charts: Charts) -> Entries:
    arrays = {name: value for name, value in vars(charts).items() if isinstance(value, np.ndarray)}
    return arrays | {"described": json.dumps({key: value for key, value in vars(charts).items() if key not in arrays})}


def stored_charts(entries: Entries) -> Charts:
    arrays = {name: value for name, value in entries.items() if name != "described"}
    return Charts(**arrays, **json.loads(entries["described"]))
