"""New subjects' values at each point, and where they lie among the cohort's."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from morphfield.analysis.norms import Expected, Norm, row_weights
from morphfield.annotations.values import with_values
from morphfield.cohort.enrolment import Enrolment
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.new_subjects.centiles import Judge, Newcomers
from morphfield.study.study import Study
from morphfield.wording import log

# A point has a norm if it has this many more individuals than there are covariates and sites.
LEAST_FREEDOM = 3


def with_value_maps(judge: Judge, new: Study, enrolment: Enrolment, runner: Runner) -> Study:
    """Returns the `new` study with the cohort's values taken, and for each a map of its z score and of its centile."""
    stored = judge.study.stored_values
    asked = {name: replace(values, by_id={}) for name, values in stored.items()}
    new = with_values(new, asked, enrolment.sources, enrolment.images, runner, judge.options.strict)
    maps: dict[str, FloatArray] = {}
    for name, values in stored.items():
        if values.norm is None:
            z = _against_cohort(judge, new, name)
        elif judge.norms:
            log.warning("a shared model holds no norm of '%s' for `adjust` or `site`, so it has no centiles", name)
            continue
        else:
            mean, spread, count = values.norm
            z = Expected(mean, spread * np.sqrt(1 + 1 / count), count - 1).z(new.values[name])
        maps |= {f"{name}_z": z, f"{name}_centile": 100 * ndtr(z)}
    return replace(new, maps=new.maps | maps)


def _against_cohort(judge: Judge, new: Study, name: str) -> FloatArray:
    """Returns z scores (new subjects, points), which are NaN for a subject that gets no centiles."""
    study, norms, cohort, values = judge.study, judge.norms, judge.cohort, new.values[name]
    if norms is None or cohort is None:
        return z_scores(study.values[name], values, study.persons, np.zeros((len(study.ids) + len(values), 0)))
    newcomers = Newcomers.of(new, norms, judge.options.site, judge.controls)
    columns = norms.columns(pd.concat([cohort.design.table, newcomers.table]))
    z = z_scores(cohort.study.values[name], values, cohort.design.persons, columns, cohort.sites, newcomers)
    return np.where(np.array(newcomers.reasons)[:, None] == "", z, np.nan)


def z_scores(
    known: FloatArray,
    new: FloatArray,
    persons: IntArray,
    columns: FloatArray,
    sites: IntArray | None = None,
    newcomers: Newcomers | None = None,
) -> FloatArray:
    """Returns the z scores of `new` values (rows, points), each point among those of the `known` who have it.

    The covariates' `columns` have the rows of both. `persons` and `sites` are those of the known.
    """
    z, sites = np.full(new.shape, np.nan), np.zeros(len(known), dtype=int) if sites is None else sites
    known_columns, new_columns = np.split(columns, [len(known)])
    patterns, numbers = np.unique(np.isfinite(known), axis=1, return_inverse=True)
    for number, has in enumerate(patterns.T):
        places, (codes, present) = numbers.ravel() == number, pd.factorize(sites[has])
        if len(set(persons[has])) - columns.shape[1] - len(present) < LEAST_FREEDOM:
            continue
        norm, shift = Norm.of(known[has][:, places], known_columns[has], row_weights(persons[has]), codes), None
        if newcomers and newcomers.sites is not None:
            # A site in which nobody has these points is as good as new.
            renumbered = pd.factorize(np.append(present, newcomers.sites))[0][len(present) :]
            shift = replace(newcomers, sites=renumbered).shift(norm, new[:, places], new_columns)
        z[:, places] = norm.expected(new_columns, shift).z(new[:, places])
    return z
