"""Telling ragged borders from an open object's own, and finding the part that nearly all such scans have."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, evenly_chosen
from morphfield.geometry.mesh import Mesh
from morphfield.grooming.groomed import Groomed
from morphfield.regions.cuts import GOES_ON, WITNESSES, SharedPart
from morphfield.regions.region import Region
from morphfield.regions.scans import Scan, border_gap, laid_on, warped
from morphfield.work import Map, among, map_some

NEARLY_ALL, LEAST_SHARED, MOST_LARGER = 0.9, 0.15, 1.4
# Borders are ragged if a smooth warp leaves them this share of the radius apart.
RAGGED = 0.06
# Smooth ones may be cuts still, if the surfaces match this much better without them.
BETTER_CUT = 0.4


def part_within_borders(subjects: Sequence[Groomed], is_asked_for: bool, map_: Map) -> SharedPart:
    """Returns the part that nearly all have, if they are open surfaces whose borders are not their own."""
    meshes = [subject.shape for subject in subjects if isinstance(subject.shape, Mesh)]
    opened = [k for k, subject in enumerate(subjects) if meshes and subject.openings and subject.pieces == 1]
    if 2 * len(opened) <= len(subjects) or len(opened) < 2:
        return SharedPart()
    areas = {k: meshes[k].bare().area for k in opened}
    # One that is far larger than the rest may be in another unit, or no such object at all.
    area_limit = MOST_LARGER * np.quantile([*areas.values()], 0.75)
    largest = max((k for k in opened if areas[k] <= area_limit), key=areas.__getitem__)
    host = Scan.of(meshes[largest].bare())
    others = [k for k in opened if k != largest]
    witnesses = [others[k] for k in evenly_chosen(len(others), WITNESSES)]
    gap, ratio = np.median(
        map_some(map_, "Looking at the borders", partial(_border_gap_and_cost_ratio, host), meshes, witnesses), axis=0
    )
    if not (is_asked_for or gap > RAGGED or ratio < BETTER_CUT):
        return SharedPart()
    covered = among(map_, range(len(meshes)))("Finding the shared part", partial(_samples_covered, host), meshes)
    shared = np.mean(covered, axis=0) >= NEARLY_ALL
    if (share := shared[~host.at_border].mean()) > 1 - GOES_ON:
        return SharedPart()
    if share < LEAST_SHARED:
        raise InputError(
            f"the subjects are open, and only {share:.0%} of their surface is in nearly all of them; build each part "
            "apart, or if the borders are their own, use `region='whole'`"
        )
    paint = host.smoothed(shared & ~host.at_border)
    return SharedPart(Region(host.points, painted=paint, at_border=host.at_border), may_be_own_border=gap <= RAGGED)


def _border_gap_and_cost_ratio(host: Scan, mesh: Mesh) -> tuple[float, float]:
    """Returns how far apart the borders stay when they are matched, and a ratio of costs.

    The ratio is the cost of the match with the borders free, over that with them tied.
    """
    subject = Scan.of(mesh.bare())
    free = laid_on(host, subject)
    tied = warped(host, subject, free.start, border_to_border=True)
    return border_gap(host, tied, subject), free.cost / (tied.cost + 1e-12)


def _samples_covered(host: Scan, mesh: Mesh) -> BoolArray:
    """Returns which of the host's samples the mesh has too."""
    return laid_on(host, Scan.of(mesh.bare())).covered
