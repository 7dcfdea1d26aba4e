"""What summary.json says of a comparison."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.linear_model import person_means
from morphfield.covariates.hypothesis import Hypothesis
from morphfield.covariates.variables import SIZE_COLUMNS
from morphfield.geometry.arrays import FloatArray
from morphfield.options.commands import CompareOptions
from morphfield.storage.results import summary_of
from morphfield.study.levels import Level
from morphfield.study.messages import verdicts_of
from morphfield.study.selection import NO_SIZE, Selection
from morphfield.study.species import Species
from morphfield.wording import log, spelled

# Under this many degrees of freedom, a test rests on so few individuals that it can show little.
LEAST_FREEDOM = 3
SIGNAL_PERMUTATIONS = 999


def _warning_of_too_few(hypothesis: Hypothesis) -> str:
    """Returns a warning if the test rests on too few individuals, and otherwise nothing."""
    people, name = hypothesis.model.people, hypothesis.name
    if 2.0 ** (1 - people) > 0.05:
        return f"{people} individuals are too few for a test of {name}: no p can be under 0.05, whatever the effect."
    if hypothesis.model.freedom.min() < LEAST_FREEDOM:
        return f"The test of {name} rests on very few subjects, so even a large effect may not be found."
    return ""


def comparison_summary(
    selection: Selection, hypotheses: Sequence[Hypothesis], caveats: Sequence[str], settings: dict[str, Any]
) -> dict[str, Any]:
    """Returns the design of each test, and any warnings, as summary.json has them."""
    variables = {name: variable for hypothesis in hypotheses for name, variable in hypothesis.design.variables.items()}
    ids = list({id_ for hypothesis in hypotheses for id_ in hypothesis.design.table.index})
    warnings = list(filter(None, map(_warning_of_too_few, hypotheses)))
    people = int(selection.persons[ids].nunique())
    for note in warnings:
        log.warning("%s", note)
    notes = []
    if not selection.study.has_size:
        notes.append(f"Size was not tested: {NO_SIZE}. Build the study with `scale` to test it.")
    if set(variables) & set(SIZE_COLUMNS):
        notes.append("Size is in the design, so it was not tested as an outcome.")
    tests = [
        {
            "test": str(hypothesis.term),
            "contrasts": hypothesis.contrasts,
            "references": hypothesis.references,
            "adjusted": list(map(str, hypothesis.adjusted)),
            "brought": list(map(str, hypothesis.term.lower())),
            "scans": len(hypothesis.design.table),
            "people": hypothesis.design.people,
            "within_people": hypothesis.model.within,
        }
        for hypothesis in hypotheses
    ]
    return summary_of(
        settings,
        **verdicts_of(selection.study),
        tested=", ".join(hypothesis.name for hypothesis in hypotheses),
        headline=" ".join(filter(None, [*caveats, *warnings])),
        contrasts=[label for hypothesis in hypotheses for label in hypothesis.contrasts],
        adjusted=list(dict.fromkeys(str(term) for hypothesis in hypotheses for term in hypothesis.adjusted)),
        columns={name: variable.reading for name, variable in variables.items()},
        subjects=len(ids),
        people=people,
        independent_units=people,
        tests=tests,
        without_value={
            name: lacking for hypothesis in hypotheses for name, lacking in hypothesis.design.missing.items()
        },
        notes=list(map(spelled, notes)),
    )


def phylogenetic_signal(
    selection: Selection, species: Species, coordinates: FloatArray, levels: dict[str, Level], options: CompareOptions
) -> dict[str, Any]:
    """Returns the summary's entries on phylogenetic signal: of the shape, with its p, and at each level."""
    rows = pd.Index(selection.study.ids).get_indexer(selection.rows.index)
    brownian = species.brownian(selection.rows.index)

    def signal(values: FloatArray, permutations: int) -> tuple[float, float]:
        means = person_means(values[rows].reshape(len(rows), -1), selection.persons.to_numpy())
        return brownian.signal(means, np.random.default_rng(options.seed), permutations)

    k, p = signal(coordinates, min(options.permutations, SIGNAL_PERMUTATIONS))
    # A level whose measures have different units has no distances.
    by_level = {
        name: signal(level.values, 0)[0]
        for name, level in levels.items()
        if level.places.unit.nunique() == 1 and np.isfinite(level.values).all()
    }
    return {
        "phylogenetic_signal": k,
        "phylogenetic_signal_p": p,
        "phylogenetic_signal_by_level": by_level,
        "species": len(brownian.root),
    }
