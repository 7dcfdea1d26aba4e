"""How unusual subjects are beside a study's, at each level. Typicality is the rank of these scores."""

from dataclasses import replace

import numpy as np

from morphfield.analysis.typicality import Population
from morphfield.geometry.arrays import FloatArray, IntArray, dots, lengths
from morphfield.study.levels import gross_shapes, level_rows, local_values
from morphfield.study.study import Study

JOINT = "joint"
JOINED_LEVELS = ("size", "shape", "local")


def level_scores(population: Population, study: Study, rows: IntArray, new: Study) -> dict[str, FloatArray]:
    """Returns each level's scores: of the study's `rows`, who are the population, and then of the new subjects."""
    cohort_levels, new_levels = (level_rows(part) | {"shape": _shapes(part, study)} for part in (study, new))
    scores = {
        level: population.distances(np.vstack([values[rows], new_levels[level]]))
        for level, values in cohort_levels.items()
    }
    # Each of the user's own points means something alone.
    cells = study.model.cells[:0] if study.settings.method == "given" else study.model.cells
    local = np.concatenate([local_values(study)[rows], local_values(new)])
    return scores | {"local": population.largest_lesion(local, cells)}


def _shapes(subjects: Study, study: Study) -> FloatArray:
    """Returns the subjects' gross shapes, as rows that can be compared with the study's.

    A shared model slides points a little otherwise than its study did, so there only moves along the normals count.
    """
    shapes = gross_shapes(subjects)
    if study.shared is None or study.settings.method == "given" or not len(study.model.cells):
        return shapes
    return dots(shapes.reshape(-1, *study.model.mean.shape), study.normals)


def scores_beside_stand_ins(stand_ins: Study, new: Study) -> dict[str, FloatArray]:
    """Returns each level's scores of the new subjects, (subjects,), beside a shared model's stand-ins.

    Those have no medial models, so a medial level's score is the length of its residues.
    """
    count = len(stand_ins.ids)
    population = Population(stand_ins.persons, np.zeros((count + len(new.ids), 0)))
    scores = level_scores(population, _points_only(stand_ins), np.arange(count), _points_only(new))
    medial = {level: lengths(rows) for level, rows in level_rows(new).items() if level not in scores}
    return {level: values[count:] for level, values in scores.items()} | medial


def _points_only(study: Study) -> Study:
    return replace(study, objects={name: replace(item, medial=None) for name, item in study.objects.items()})
