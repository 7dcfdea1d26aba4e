"""How typical new subjects are of a study's individuals, and where they depart from them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from morphfield.analysis.typicality import Population, Ranks, joint_scores
from morphfield.building.membership import as_included
from morphfield.cohort.intake import Admission
from morphfield.cohort.verdict import Verdict, verdicts_on
from morphfield.correspondence.atlas import Registered
from morphfield.covariates.design import Design
from morphfield.covariates.selection import several
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, evenly_chosen
from morphfield.options.groups import Names, PathName
from morphfield.storage.model_file import opened_model
from morphfield.study.assembly import with_covariates
from morphfield.study.levels import outward
from morphfield.study.selection import Selection, columns_of
from morphfield.study.stand_ins import with_stand_ins
from morphfield.study.study import Study
from morphfield.study.unusualness import (
    FALSE_ALARMS,
    JOINED_LEVELS,
    JOINT,
    level_scores,
    local_map,
    local_test,
    scores_beside_stand_ins,
)
from morphfield.wording import listed

MOST_INDIVIDUALS = 1500


def adjusting_design(study: Study, adjust: Names = (), categorical: Names = ()) -> Design:
    """Returns the design of the covariates to adjust for, and refuses one that the cohort is too small for."""
    selection = Selection.of_study(study, categorical)
    design = selection.design(selection.terms(adjust))
    design.say_who_is_missing()
    if adjust and design.people < design.columns(design.terms).shape[1] + 4:
        raise InputError(f"{design.people} people are too few to adjust for {listed(several(adjust))}; adjust for less")
    return design


def judged(study: Study, new: Study, design: Design, is_whole: bool = True) -> Study:
    """Returns the `new` study with its maps, and with its typicality if its subjects were seen whole.

    Each subject is judged by its own covariates.
    """
    chosen = np.isin(design.persons, evenly_chosen(design.people, MOST_INDIVIDUALS))
    rows = pd.Index(study.ids).get_indexer(design.table.index[chosen])
    count = int(chosen.sum())
    table = pd.concat([design.table[chosen], design.read(columns_of(new), "`adjust`")])
    population = Population(pd.factorize(design.persons[chosen])[0], design.columns(design.terms, table))

    def both(measure: Callable[[Study], FloatArray]) -> FloatArray:
        return np.concatenate([measure(study)[rows], measure(new)])

    heights, z = population.adjusted(both(outward)), local_map(population, study, rows, new)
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
    if study.shared:
        ranks, scores = study.shared.ranks, scores_beside_stand_ins(study, new, z)
        chances, local = local_test(z[count:], ranks["local"], study.shared.individuals)
        joined = [level for level in JOINED_LEVELS if level in scores]
        joint = joint_scores([scores[level] for level in joined], [ranks[level].middle_and_high for level in joined])
        by_level = {level: ranks[level].typicality(score) for level, score in ({JOINT: joint} | scores).items()}
    else:
        scores = level_scores(population, study, rows, new, z)
        persons = population.persons
        chances, local = local_test(z[count:], Ranks.of(scores["local"][:count], persons), int(persons.max()) + 1)
        joint = population.jointly([scores[level] for level in JOINED_LEVELS if level in scores])
        by_level = {level: population.typicality(score) for level, score in ({JOINT: joint} | scores).items()}
    measures = {"typicality" if level == JOINT else f"typicality_{level}": p for level, p in by_level.items()}
    new = replace(new, maps=new.maps | {"p_local": chances})
    local["unusual"] = np.asarray(by_level[JOINT] < FALSE_ALARMS)
    return with_measures(new, measures | local)


def with_measures(study: Study, measures: dict[str, FloatArray]) -> Study:
    return with_covariates(replace(study, measures=study.measures | measures), study.covariates)


def built_study(study: Study | PathName) -> Study:
    """Opens the study that new subjects are to be judged against. A shared model is given stand-ins."""
    loaded = opened_model(study)
    if loaded.maps:
        name = "the study" if isinstance(study, Study) else study
        raise InputError(
            f"{name} holds subjects that were fitted to another study, and they cannot stand for its cohort; "
            "give the study that they were fitted to"
        )
    return with_stand_ins(loaded)


def verdicts_on_new(study: Study, registered: Sequence[Registered], admission: Admission) -> list[Verdict]:
    """Returns the verdict on each new subject, judged alone against the study's subjects."""
    atlases = {name: study_object.atlas for name, study_object in study.objects.items()}
    return as_included(registered, verdicts_on(registered, atlases, study.posture, study.known_points), admission)
