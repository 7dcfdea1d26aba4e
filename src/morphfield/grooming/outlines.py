"""From points in order to an outline with no repeated point, which runs anticlockwise if it is closed."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, lengths, rms_radius
from morphfield.geometry.outline import Outline
from morphfield.grooming.groomed import Finding, Groomed
from morphfield.wording import counted

# A loop that is under this share of the length is a slip of the hand.
SMALL_LOOP = 0.05
# As a share of the length: of each side of the lens in which two lobes overlap.
LONGEST_OVERLAP = 0.1
# A loop is a slit if its area is under this share of its squared length, and it reaches that share of the radius.
SLIT, SLIP = 0.03, 0.05
MOST_POINTS = 1_000_000
MOST_CROSSINGS = 1000


def check_points(points: FloatArray, may_be_missing: bool = False) -> None:
    """Raises InputError if the points are too many, too few or not finite. NaN passes if they `may_be_missing`."""
    if len(points) > MOST_POINTS:
        raise InputError(f"it has {len(points):,} points and the limit is {MOST_POINTS:,}; thin them")
    missing = np.isnan(points).any(axis=1) & may_be_missing
    usable = (np.abs(points) < 1e30).all(axis=1) | missing
    if not usable.all():
        raise InputError(f"point {usable.argmin() + 1} is NaN or infinite; correct or remove it")
    if missing.sum() > len(points) / 2:
        raise InputError(f"{missing.sum()} of its {len(points)} landmarks are missing; place at least half of them")
    if (distinct := len(np.unique(points[~missing], axis=0))) < 3:
        raise InputError(f"an outline needs at least 3 distinct points, and this has {distinct}; trace it again")


def _crossings(outline: Outline) -> tuple[IntArray, FloatArray]:
    """Returns the pairs of segments that cross (crossings, 2), and the places where they do (crossings, 2)."""
    starts = outline.path[:-1]
    steps = np.diff(outline.path, axis=0)
    # Long segments are cut up, so that near pieces can be found by their middles.
    size = 2 * outline.length / len(steps) + 1e-300
    pieces = np.ceil(outline.segment_lengths / size).astype(int)
    segment = np.repeat(np.arange(len(steps)), pieces)
    shares = (np.arange(len(segment)) - np.repeat(pieces.cumsum() - pieces, pieces) + 0.5) / pieces[segment]
    middles = starts[segment] + shares[:, None] * steps[segment]
    near = KDTree(middles).query(middles, 16, distance_upper_bound=size)[1] if len(middles) else np.zeros((0, 1), int)
    rows, columns = np.nonzero(near < len(middles))
    first, second = np.unique(np.sort([segment[rows], segment[near[rows, columns]]], axis=0), axis=1)
    a, b, gap = (
        vectors @ np.array([1, 1j]) for vectors in (steps[first], steps[second], starts[second] - starts[first])
    )
    turn = (a.conj() * b).imag
    s, t = ((gap.conj() * direction).imag / np.where(turn == 0, np.inf, turn) for direction in (b, a))
    crossing = (np.minimum(s, t) > 1e-9) & (np.maximum(s, t) < 1 - 1e-9)
    return np.column_stack([first, second])[crossing], (starts[first] + s[:, None] * steps[first])[crossing]


def _are_overlaps(pairs: IntArray, along: FloatArray, closed: bool) -> BoolArray:
    """Returns which crossings come in twos, where one lobe enters another and leaves it again.

    A slip of the hand crosses once. `along` is the share of the length at each point.
    """
    ends = along[pairs]
    paired = np.zeros(len(pairs), dtype=bool)
    # The two stretches between a crossing and its partner, whichever way round they run.
    gaps = np.abs(np.stack([ends[:, None] - ends, ends[:, None] - ends[:, ::-1]]))
    lenses = (np.minimum(gaps, 1 - gaps) if closed else gaps).max(axis=3).min(axis=0) + np.eye(len(pairs))
    spans = np.diff(ends)[:, 0]
    loops = np.minimum(spans, 1 - spans if closed else 1)
    shortest = np.argsort(lenses, axis=None)[: 4 * len(pairs)]
    for first, second in zip(*np.unravel_index(shortest, lenses.shape), strict=True):
        # Two slips side by side are farther apart than either is long.
        is_lens = lenses[first, second] < min(LONGEST_OVERLAP, max(loops[first], loops[second]) / 2)
        if is_lens and not (paired[first] or paired[second]):
            paired[[first, second]] = True
    return paired


def without_loops(outline: Outline) -> tuple[Outline, int, int]:
    """Returns the outline with its small loops cut off, their number, and that of the crossings that are left.

    Lobes that overlap are anatomy, and count as neither. So is a long slit whose sides cross.
    """
    pairs, places = _crossings(outline)
    along = np.append(0, outline.segment_lengths.cumsum()) / max(outline.length, 1e-300)
    points = outline.points.copy()
    kept = np.ones(len(points), dtype=bool)
    small_loops = 0
    large_loops = max(len(pairs) - MOST_CROSSINGS, 0)
    radius = float(rms_radius(points))
    slips = ~_are_overlaps(pairs[:MOST_CROSSINGS], along, outline.closed)
    for (first, second), place in zip(pairs[:MOST_CROSSINGS][slips], places[:MOST_CROSSINGS][slips], strict=True):
        if not (kept[first] and kept[second]):
            continue
        is_inner = along[second] - along[first + 1] < SMALL_LOOP
        if not (is_inner or (outline.closed and along[first] + 1 - along[second + 1] < SMALL_LOOP)):
            large_loops += 1
            continue
        if is_inner:
            loop_points = points[first + 1 : second + 1]
        else:
            loop_points = np.roll(points, -second - 1, axis=0)[: len(points) - second + first]
        loop = Outline(np.vstack([place, loop_points]))
        if abs(loop.signed_area) < SLIT * loop.length**2 and lengths(loop.points - place).max() > SLIP * radius:
            continue
        if is_inner:
            kept[first + 2 : second + 1] = False
            points[first + 1] = place
        else:
            kept[second + 1 :] = False
            kept[:first] = False
            points[first] = place
        small_loops += 1
    return outline.moved(points[kept]), small_loops, large_loops


def without_spurs(outline: Outline) -> tuple[Outline, int]:
    """Returns the outline less its spurs, and their number.

    A spur goes out and straight back, as a tracing of pixels may. It has no width, so points on it have no order.
    """
    points = outline.points
    count = 0
    for passes_done in range(len(points)):
        steps = (points - np.roll(points, 1, axis=0)) @ [1, 1j]
        turns = np.roll(steps, -1) * steps.conj()
        tips = (turns.real < 0) & (np.abs(turns.imag) < -1e-9 * turns.real)
        tips[[0, -1]] &= outline.closed
        if not tips.any() or len(points) - 2 * tips.sum() < 3:
            break
        if passes_done == 0:
            # Later passes only shorten the same spurs.
            count = int(tips.sum())
        points = points[~tips]
        differs_from_next = (points[1:] != points[:-1]).any(axis=1)
        keeps_last = not outline.closed or (points[0] != points[-1]).any()
        points = points[np.append(differs_from_next, keeps_last)]
    return outline.moved(points), count


def has_gap(outline: Outline) -> bool:
    """Returns whether the step from the last point to the first is too long to be one like the rest."""
    steps = Outline(outline.points).segment_lengths
    return bool(steps[-1] > max(0.05 * steps.sum(), 3 * steps[:-1].max()))


def groom_outline(outline: Outline) -> Groomed:
    """Returns the outline without repeated points, spurs or small loops, and anticlockwise if it is closed."""
    tracing = outline
    moves_on = outline.segment_lengths > 1e-12 * outline.length
    outline, spurs = without_spurs(
        outline.moved(outline.points[moves_on if outline.closed else np.append(moves_on, True)])
    )
    outline, loops, crossings = without_loops(outline)
    findings = []
    if loops:
        findings.append(Finding(f"cut off {counted(loops, 'small loop')}"))
    if spurs:
        findings.append(Finding(f"cut off {counted(spurs, 'spur')} with no width"))
    if crossings:
        findings.append(Finding("crosses itself; check that its points are in order", repaired=False))
    if not outline.closed:
        return Groomed.of(outline, findings)
    if has_gap(outline):
        apart = f"its ends are {outline.segment_lengths[-1] / outline.length:.0%} of its length apart"
        findings.append(Finding(f"{apart}, and were joined; for open curves use `open=True`"))
    else:
        check_area(outline)
    return replace(Groomed.of(outline.forwards(), findings), tracing=tracing)


def check_area(outline: Outline) -> None:
    """Raises InputError if the outline encloses almost no area."""
    if abs(outline.signed_area) < 1e-4 * outline.length**2:
        raise InputError("the outline encloses almost no area; check that its points are in order along the boundary")


def with_ends(is_open: bool, subject: Groomed) -> Groomed:
    """Returns an outline that was read as closed, opened again if the cohort's have proved to be open."""
    assert isinstance(subject.shape, Outline)
    if not subject.shape.closed:
        return subject
    if not is_open:
        check_area(subject.shape)
        return replace(subject, tracing=None)
    if subject.tracing is None:
        raise InputError("it is a mask, and the others are open curves; trace it as they are")
    return replace(groom_outline(replace(subject.tracing, closed=False)), landmarks=subject.landmarks)
