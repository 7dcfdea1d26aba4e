"""How typical new subjects are of a study's people, and where they depart from them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from morphfield.analysis.typicality import Population
from morphfield.cohort.verdict import MOST_COMPARED, after_matching, before_matching
from morphfield.correspondence.atlas import Registered
from morphfield.covariates.design import Design
from morphfield.covariates.selection import several
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, even_subset, evenly_chosen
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
    # Each of the user's own points means something alone.
    cells = study.model.cells[: 0 if study.settings.method == "given" else None]
    scores["local"] = population.largest_lesion(both(local_values), cells)
    joint = population.jointly([scores[level] for level in ("size", "shape", "local") if level in scores])
    measures = {"typicality": population.typicality(joint)} | {
        f"typicality_{k}": population.typicality(v) for k, v in scores.items()
    }
    return with_measures(new, measures | {"peak_z": np.abs(z[count:]).max(axis=1)})


def with_measures(study: Study, measures: dict[str, FloatArray]) -> Study:
    return with_covariates(replace(study, measures=study.measures | measures), study.covariates)


def verdicts_on(
    study: Study, registered: Sequence[Registered], include: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Why new subjects seem errors in the data: for those that the user includes, and for the rest."""
    objects, subjects = study.objects.items(), [each.subject for each in registered]
    radii = {
        name: np.array(
            [item.shape(own).centre_and_radius()[1] for own in even_subset(list(item.points), MOST_COMPARED)]
        )
        for name, item in objects
    }
    later = after_matching(
        registered,
        study.settings.method != "given",
        {k: item.points for k, item in objects},
    )
    rows = zip(subjects, before_matching(subjects, radii), *later, strict=True)
    causes = {subject.id: cause for subject, *own in rows if (cause := next(filter(None, own), ""))}
    return {k: v for k, v in causes.items() if k in include}, {k: v for k, v in causes.items() if k not in include}
