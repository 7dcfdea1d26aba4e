"""How typical new subjects are of a study's people, and where they depart from them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from morphfield.analysis.typicality import Population
from morphfield.covariates.design import Design
from morphfield.covariates.selection import several
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, evenly_chosen
from morphfield.options.groups import Names
from morphfield.pipeline.columns import Asked, columns_of
from morphfield.study.assembly import with_covariates
from morphfield.study.levels import level_rows, local_values, outward
from morphfield.study.study import Study
from morphfield.wording import listed

MOST_PEOPLE = 1500


def adjusting_design(study: Study, adjust: Names = (), categorical: Names = ()) -> Design:
    asked = Asked.of_study(study, categorical)
    design = asked.design(asked.terms(adjust))
    design.say_who_is_missing()
    if adjust and design.people < design.columns(design.terms).shape[1] + 4:
        raise InputError(f"{design.people} people are too few to adjust for {listed(several(adjust))}; adjust for less")
    return design


def judged(study: Study, new: Study, design: Design, is_whole: bool = True) -> Study:
    """With its maps, and with its typicality if its subjects were seen whole. Each is judged by its own covariates."""
    some = np.isin(design.persons, evenly_chosen(design.people, MOST_PEOPLE))
    rows, count = pd.Index(study.ids).get_indexer(design.table.index[some]), int(some.sum())
    table = pd.concat([design.table[some], design.read(columns_of(new), "`adjust`")])
    population = Population(pd.factorize(design.persons[some])[0], design.columns(design.terms, table))

    def both(measure: Callable[[Study], FloatArray]) -> FloatArray:
        return np.concatenate([measure(study)[rows], measure(new)])

    heights, z = population.adjusted(both(outward)), population.local_z(both(local_values))
    spread = np.sqrt((heights[:count] ** 2).mean(axis=0))
    # Where the cohort hardly varies, a shift of pose would otherwise outshine a real bulge.
    maps = {
        "outward": heights[count:],
        "z": z[count:],
        "z_from_mean": heights[count:] / np.maximum(spread, np.median(spread) / 3),
    }
    new = replace(new, maps=maps | new.maps)
    if not is_whole:
        return with_measures(new, {"observed_share": new.maps["observed"].mean(axis=1)})
    theirs = level_rows(new)
    scores = {
        level: population.distances(np.vstack([own[rows], theirs[level]])) for level, own in level_rows(study).items()
    }
    scores["local"] = np.abs(z).max(axis=1)
    joint = population.jointly([scores[level] for level in ("size", "shape", "local") if level in scores])
    measures = {"typicality": population.typicality(joint)} | {
        f"typicality_{k}": population.typicality(v) for k, v in scores.items()
    }
    return with_measures(new, measures | {"peak_z": scores["local"][count:]})


def with_measures(study: Study, measures: dict[str, FloatArray]) -> Study:
    return with_covariates(replace(study, measures=study.measures | measures), study.covariates)
