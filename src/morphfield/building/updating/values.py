"""Keeping the values at a study's points in step with an update."""

from dataclasses import replace

import numpy as np

from morphfield.annotations.values import asked_values, with_values
from morphfield.building.updating.arrivals import Arrivals
from morphfield.building.updating.matching import Matching
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.options.commands import UpdateOptions
from morphfield.study.study import Study
from morphfield.study.values import INTENSITY
from morphfield.wording import listed


def with_updated_values(
    study: Study, earlier: Study, arrivals: Arrivals, matching: Matching, options: UpdateOptions
) -> Study:
    """Returns the study with the values that it had and those that are asked for, which are taken afresh.

    A subject keeps its values for as long as it keeps its points.
    """
    images = arrivals.enrolment.images
    asked, kept = asked_values(options, images is not None, study.is_medial), {}
    for name, values in earlier.stored_values.items():
        if name in asked:
            if options.depth is None:
                asked[name] = replace(asked[name], depth=values.depth)
            continue
        by_id: dict[str, FloatArray] = {}
        unchanged = set()
        for part in (earlier, *arrivals.fits):
            same = {id_ for id_ in part.ids if np.array_equal(part.points[id_], study.points.get(id_, ()))}
            unchanged |= same
            if (held := part.stored_values.get(name)) and held.depth == values.depth:
                by_id |= {id_: row for id_, row in held.by_id.items() if id_ in same}
        needed = [id_ for id_ in study.ids if id_ not in by_id and not (id_ in unchanged and id_ in earlier.ids)]
        if values.source == INTENSITY and needed and images is None:
            raise InputError(f"the study holds intensities, which must be read for {listed(needed)}; add `images`")
        kept[name] = replace(values, by_id=by_id)
    sources = list(matching.sources.values())
    return with_values(study, kept | asked, sources, images, matching.runner, options.strict)
