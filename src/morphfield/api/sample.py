"""Drawing shapes from a study's model."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from morphfield.api.arguments import PathName, checked_output, opened
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.study.jobs import Progress, Runner
from morphfield.study.options import check_at_least
from morphfield.study.output import write_samples
from morphfield.study.sampling import given_samples, random_samples
from morphfield.study.study import Study

DEFAULT_COUNT = 10
MOST_COORDINATES = 200_000_000


def sample(
    study: Study | PathName,
    *,
    count: int | None = None,
    scores: Sequence[float] | None = None,
    seed: int = 0,
    output: PathName | None = None,
    progress: Progress | None = None,
) -> FloatArray:
    """Shapes (count, points, dim) in the mean pose and the input's units.

    They are `count` random ones, or the one shape with these `scores`. A medial study draws from its multi-scale model.
    """
    check_at_least("--count", count, 1)
    check_at_least("--seed", seed, 0)
    if count is not None and scores is not None:
        raise InputError("--scores gives one shape and --count gives random ones; use one of them")
    folder, study = checked_output(output, "set of samples"), opened(study)
    if count is not None and count > (most := MOST_COORDINATES // study.model.mean.size // (1 + 9 * study.is_medial)):
        raise InputError(f"--count is {count}, and the limit for this model is {most}; draw several sets with --seed")
    with Runner(progress=progress) as runner:
        if scores is None:
            samples = random_samples(study, count or DEFAULT_COUNT, seed, runner)
        else:
            samples = given_samples(study, [study.model.instance(np.ravel(scores))])
        if samples.redrawn is not None:
            logging.getLogger("morphfield").info("%.0f%% of the figures had to be redrawn", 100 * samples.redrawn)
        if folder is not None:
            given = None if scores is None else np.ravel(scores).astype(float).tolist()
            write_samples(folder, study, samples, {"count": len(samples.points), "scores": given, "seed": int(seed)})
    return samples.points
