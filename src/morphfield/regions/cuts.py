"""Telling a cut from a flat base, and finding the part that a cohort shares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from morphfield.geometry.arrays import even_subset, unit
from morphfield.geometry.plane import Plane
from morphfield.geometry.similarity import Similarity
from morphfield.regions.ends import BoundaryWithEnds, FlatEnd
from morphfield.regions.overlap import mutual_cost, overlap_on
from morphfield.regions.region import Region
from morphfield.work import Map, among, map_some

WITNESSES = 7
# A cut is one where another subject goes on for this share of its boundary, and matches this much better for
# being cut there too than for being squeezed to the same length.
GOES_ON, BETTER_CUT = 0.08, 0.6
# A flat end that the others lack is itself a sign of a cut, and leaves less to prove.
LONE_END = 0.85
# The one or two shortest are left out if the region is then this much larger.
WORTH_LEAVING_OUT, MOST_LEFT_OUT = 1.3, 2
SAME_DIRECTION = 0.7


def share_cut_off(short: BoundaryWithEnds, other: BoundaryWithEnds) -> float:
    """Returns the share of the other's boundary past the ends of `short`, if those are cuts, or else zero."""
    part = short.inside(short.planes)
    move = overlap_on(other, part, short.planes).transform
    planes = [plane.transformed(move) for plane in short.planes]
    whole = other.boundary
    beyond = [float((plane.heights(whole.points) > 0.03 * whole.radius).mean()) for plane in planes]
    if not GOES_ON < max(beyond) < 0.9:
        return 0.0
    plane = planes[int(np.argmax(beyond))]
    laid = short.boundary.transformed(move)
    heights = plane.heights(laid.points)
    normal = plane.normal
    growth = plane.heights(whole.points).max() / -heights.min()
    longer = replace(
        laid,
        points=laid.points + growth * (heights - heights.min())[:, None] * normal,
        normals=unit(laid.normals - growth / (1 + growth) * (laid.normals @ normal)[:, None] * normal),
    )
    within = other.inside([*planes, *other.planes])
    if not len(within):
        return 0.0
    as_cut = mutual_cost(part.transformed(move), within, normal)
    as_stretched = mutual_cost(longer, whole, normal)
    ratio_needed = BETTER_CUT if other.ends else LONE_END
    return max(beyond) if as_cut < ratio_needed * as_stretched else 0.0


def lost_beside(short: BoundaryWithEnds, others: Sequence[BoundaryWithEnds]) -> float:
    """Returns the share that a subject with flat ends lacks, as most of these others have it."""
    witnesses = even_subset(others, WITNESSES)
    shares = []
    if not (short.ends and others):
        return 0.0
    for other in witnesses:
        # One that is no larger has nothing more to show.
        is_larger = not short.has_size or other.boundary.radius > short.boundary.radius
        shares.append(share_cut_off(short, other) if is_larger else 0.0)
        if 2 * shares.count(0) > len(witnesses):
            return 0.0
    return float(np.median(shares))


@dataclass(frozen=True)
class SharedPart:
    """The part that a cohort shares, and the subjects that are too short to have it."""

    region: Region | None = None  # if the subjects are cut unlike
    short: dict[int, float] = field(default_factory=dict)  # those that are too short, and the share that each lacks
    may_be_a_base: bool = False  # all have the flat end, and their files show no cut there
    may_be_own_border: bool = False  # they are open, and their borders differ but are smooth


def most_left_out(count: int) -> int:
    """Returns how many of a cohort may be left out for being short: two or a tenth, and under a third."""
    return min(max(MOST_LEFT_OUT, count // 10), (count - 1) // 3)


def shared_part(subjects: Sequence[BoundaryWithEnds], may_leave_out: int, map_: Map) -> SharedPart:
    """Returns the part that the subjects share, once up to `may_leave_out` short ones have gone."""
    all_rows = range(len(subjects))
    with_ends = [k for k in all_rows if subjects[k].ends]
    if len(with_ends) <= max(MOST_LEFT_OUT, len(subjects) / 3):
        lost = partial(lost_beside, others=[subject for subject in subjects if not subject.ends])
        shares = map_some(map_, "Looking at flat ends", lost, subjects, with_ends)
        short = {k: share for k, share in zip(with_ends, shares, strict=True) if share}
        # A flat end that nearly all the others lack is no base of theirs.
        if len(short) <= may_leave_out:
            return SharedPart(None, short)
        with_ends = list(short)
    # The wider its end is beside the rest of it, the shorter a subject is likely to be, in any unit.
    with_ends.sort(key=lambda k: -_relative_width_of_ends(subjects[k]))
    longest = [subjects[k] for k in [*with_ends[len(with_ends) // 2 :], *(k for k in all_rows if k not in with_ends)]]
    reference = next((k for k in with_ends[: MOST_LEFT_OUT + 1] if lost_beside(subjects[k], longest)), None)
    if reference is None:
        return SharedPart()
    first = subjects[reference]
    overlaps = among(map_, all_rows)(
        "Finding the shared part", partial(overlap_on, part=first.inside(first.planes), planes=first.planes), subjects
    )
    to_reference = [overlap.transform.inverse() for overlap in overlaps]
    # One that is nothing like the rest has no say. It is judged once it has been matched.
    cost_limit = 5 * np.median([overlap.cost for overlap in overlaps]) + 1e-3
    usual = [k for k in all_rows if overlaps[k].cost < cost_limit or k == reference]
    return _largest_shared(
        [subjects[k] for k in usual], [to_reference[k] for k in usual], usual, min(may_leave_out, MOST_LEFT_OUT)
    )


def _relative_width_of_ends(subject: BoundaryWithEnds) -> float:
    """Returns the number of samples on the flat ends, over the squared radius if the subject has a size."""
    samples = sum(len(end.rim) for end in subject.ends)
    return samples * subject.boundary.radius**-2 if subject.has_size else samples


def _largest_shared(
    subjects: Sequence[BoundaryWithEnds], to_common: Sequence[Similarity], numbers: Sequence[int], may_leave_out: int
) -> SharedPart:
    """Returns the region within every subject's ends, leaving out short subjects where that is worth it.

    `to_common` lays the subjects on each other, and `numbers` are their rows in the cohort.
    """
    laid = [subject.boundary.transformed(move) for subject, move in zip(subjects, to_common, strict=True)]
    longest = max(laid, key=lambda boundary: boundary.radius)
    groups: list[list[tuple[int, FlatEnd]]] = []
    for k, subject, move in zip(numbers, subjects, to_common, strict=True):
        for end in (replace(end, plane=end.plane.transformed(move), rim=move(end.rim)) for end in subject.ends):
            alike = [group for group in groups if group[0][1].plane.normal @ end.plane.normal > SAME_DIRECTION]
            if alike:
                alike[0].append((k, end))
            else:
                groups.append([(k, end)])
    planes = []
    may_be_a_base = False
    short: dict[int, float] = {}
    for group in groups:
        normal = unit(np.mean([end.plane.normal for _, end in group], axis=0))
        # One whose end is too rough to be flat stops somewhere too.
        reaches = {k: float((boundary.points @ normal).max()) for k, boundary in zip(numbers, laid, strict=True)}
        reaches |= {k: float((end.rim @ normal).min()) for k, end in group}
        lowest = sorted((height, k) for k, height in reaches.items())
        stops = [Plane(height * normal, normal) for height, _ in lowest]
        shares = [float(longest.within([stop]).mean()) for stop in stops]
        most_to_drop = min(may_leave_out - len(short), len(stops) - 1)
        count = max((m for m in range(1, most_to_drop + 1) if shares[m] > WORTH_LEAVING_OUT * shares[m - 1]), default=0)
        short |= {k: 1 - shares[m] / shares[count] for m, (_, k) in enumerate(lowest[:count])}
        if shares[count] < 1 - GOES_ON:
            planes.append(stops[count])
            may_be_a_base |= 2 * sum(end.is_shown_cut for _, end in group) < len(group)
    if not planes:
        return SharedPart(None, short)
    typical = [laid[m] for m, k in enumerate(numbers) if k not in short]
    host = typical[int(np.argsort([boundary.radius for boundary in typical])[len(typical) // 2])]
    # A little short of the shortest, since each subject's place is found again from this one.
    region = Region(host, tuple(plane.raised(-0.02 * host.radius) for plane in planes))
    return SharedPart(region, short, may_be_a_base)
