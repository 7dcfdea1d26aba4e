"""How unusual subjects are beside a study's, at each level. Typicality is the rank of these scores."""

from dataclasses import replace

import numpy as np

from morphfield.analysis.lesions import strongest, without_lesion, z_by_width
from morphfield.analysis.typicality import Population, Ranks
from morphfield.geometry.arrays import FloatArray, IntArray, dots, lengths
from morphfield.geometry.shape import edges_of
from morphfield.models.remainder import MOST_WAVES
from morphfield.study.levels import gross_shapes, level_rows, local_values, object_points
from morphfield.study.study import Study

JOINT = "joint"
JOINED_LEVELS = ("size", "shape", "local")
# The share of healthy subjects in whom some place stands out, and the fewest individuals whose ranks reach below it.
FALSE_ALARMS, FEWEST_TO_TELL = 0.05, 20
# These releases matched surfaces more smoothly than a new subject is matched.
SMOOTHING_RELEASES = ("0.1.", "0.2.")


def local_map(population: Population, study: Study, rows: IntArray, new: Study, for_show: bool = True) -> FloatArray:
    """Returns the map that is tested for lesions, (rows, points): of the study's `rows`, then of the new subjects.

    With `for_show`, whatever a new subject's strongest lesion causes elsewhere is taken out. No peak changes by that.
    """
    count = len(rows)
    if not len(study.model.cells):
        return population.local_z(np.concatenate([local_values(study)[rows], local_values(new)]))
    means = [item.shape(item.model.mean) for item in study.objects.values()]
    parts = zip(object_points(study, False), object_points(new, False), strict=True)
    objects = [np.concatenate([known[rows], unseen]) for known, unseen in parts]
    is_early = study.provenance.versions.get("morphfield", "").startswith(SMOOTHING_RELEASES)
    has_detail = not is_early or study.dim == 2 or study.settings.method == "given"

    def mapped() -> FloatArray:
        pairs = list(zip(objects, means, strict=True))
        by_object = [
            z_by_width(population, at, mean.points, mean.vertex_normals, edges_of(mean), has_detail)
            for at, mean in pairs
        ]
        maps = [np.hstack(of_width) for of_width in zip(*by_object, strict=True)]
        # Stand-ins are sums of a few waves, and lack the finest detail of a surface.
        if study.shared and study.dim == 3 and len(study.model.mean) > MOST_WAVES:
            maps = maps[1:]
        # Each of the user's own points means something alone.
        if study.settings.method == "given":
            heights = np.hstack([dots(at - mean.points, mean.vertex_normals) for at, mean in pairs])
            maps.append(population.local_z(heights[..., None]))
        return strongest(maps, count)

    z = mapped()
    peaks = z[np.arange(len(z)), np.abs(z).argmax(axis=1)]
    high = count + np.flatnonzero(np.abs(peaks[count:]) > np.quantile(np.abs(peaks[:count]), 0.9))
    if not (for_show and len(high)):
        return z
    cores, zones = study.by_object((z[high] / peaks[high, None]).T > 0.5).values(), []
    for points, mean, core in zip(objects, means, cores, strict=True):
        points[high], zone = without_lesion(points[high], mean.points, edges_of(mean), core.T)
        zones.append(zone)
    rest = np.abs(mapped()[high])
    z[high] = np.where(np.hstack(zones), z[high], np.clip(z[high], -rest, rest))
    return z


def local_test(z: FloatArray, ranks: Ranks, individuals: int) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Returns the corrected probability at each point of new subjects' maps `z`, and their columns of subjects.csv.

    With too few individuals for a rank to reach `FALSE_ALARMS` nothing stands out, and the limit is missing.
    """
    can_tell = individuals >= FEWEST_TO_TELL
    chances = np.maximum(ranks.typicality(np.abs(z)), 0 if can_tell else 1 / (individuals + 1))
    return chances, {
        "typicality_local": chances.min(axis=1),
        "stands_out": chances.min(axis=1) < FALSE_ALARMS,
        "peak_z": np.abs(z).max(axis=1),
        "z_limit": np.full(len(z), ranks.limit(FALSE_ALARMS) if can_tell else np.nan),
    }


def level_scores(
    population: Population, study: Study, rows: IntArray, new: Study, z: FloatArray | None = None
) -> dict[str, FloatArray]:
    """Returns each level's scores: of the study's `rows`, who are the population, and then of the new subjects.

    `z` is their `local_map`, if that is at hand.
    """
    cohort_levels, new_levels = (level_rows(part) | {"shape": _shapes(part, study)} for part in (study, new))
    scores = {
        level: population.distances(np.vstack([values[rows], new_levels[level]]))
        for level, values in cohort_levels.items()
    }
    z = local_map(population, study, rows, new, for_show=False) if z is None else z
    return scores | {"local": np.abs(z).max(axis=1)}


def _shapes(subjects: Study, study: Study) -> FloatArray:
    """Returns the subjects' gross shapes, as rows that can be compared with the study's.

    A shared model slides points a little otherwise than its study did, so there only moves along the normals count.
    """
    shapes = gross_shapes(subjects)
    if study.shared is None or study.settings.method == "given" or not len(study.model.cells):
        return shapes
    return dots(shapes.reshape(-1, *study.model.mean.shape), study.normals)


def scores_beside_stand_ins(stand_ins: Study, new: Study, z: FloatArray | None = None) -> dict[str, FloatArray]:
    """Returns each level's scores of the new subjects, (subjects,), beside a shared model's stand-ins.

    Those have no medial models, so a medial level's score is the length of its residues.
    """
    count = len(stand_ins.ids)
    population = Population(stand_ins.persons, np.zeros((count + len(new.ids), 0)))
    scores = level_scores(population, _points_only(stand_ins), np.arange(count), _points_only(new), z)
    medial = {level: lengths(rows) for level, rows in level_rows(new).items() if level not in scores}
    return {level: values[count:] for level, values in scores.items()} | medial


def _points_only(study: Study) -> Study:
    return replace(study, objects={name: replace(item, medial=None) for name, item in study.objects.items()})
