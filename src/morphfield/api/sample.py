"""Drawing shapes from a study's model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from morphfield.api.build import PathName, load
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.study.options import check_at_least
from morphfield.study.output import write_samples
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
) -> FloatArray:
    """Shapes (count, points, dim) in the mean pose and the input's units.

    They are `count` random ones, with size drawn jointly with shape, or the one shape with these `scores`.
    """
    check_at_least("--count", count, 1)
    check_at_least("--seed", seed, 0)
    if count is not None and scores is not None:
        raise InputError("--scores gives one shape and --count gives random ones; use one of them")
    study = study if isinstance(study, Study) else load(study)
    model = study.model
    if count is not None and count > (most := MOST_COORDINATES // model.mean.size):
        raise InputError(f"--count is {count}, and the limit for this model is {most}; draw several sets with --seed")
    if scores is None:
        shapes = model.sample(np.random.default_rng(seed), count or DEFAULT_COUNT)
    else:
        shapes = model.instance(np.ravel(scores))[None]
    if output is not None:
        given = None if scores is None else np.ravel(scores).astype(float).tolist()
        write_samples(
            Path(output).expanduser(), study, shapes, {"count": len(shapes), "scores": given, "seed": int(seed)}
        )
    return shapes
