"""From points in order to an outline with no repeated point, which runs anticlockwise if it is closed."""

from __future__ import annotations

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import lengths
from morphfield.geometry.outline import Outline
from morphfield.grooming.groomed import Finding, Groomed


def check_outline(outline: Outline) -> None:
    if not np.isfinite(outline.points).all():
        row = int(np.flatnonzero(~np.isfinite(outline.points).all(axis=1))[0]) + 1
        raise InputError(f"point {row} is NaN or infinite; correct or remove it")
    distinct = len(np.unique(outline.points, axis=0))
    if distinct < 3:
        raise InputError(f"an outline needs at least 3 distinct points, and this has {distinct}; trace it again")


def groom_outline(outline: Outline) -> Groomed:
    check_outline(outline)
    moves_on = outline.segment_lengths > 1e-12 * outline.length
    if not outline.closed:
        return Groomed.of(Outline(outline.points[np.append(moves_on, True)], closed=False))
    outline = Outline(outline.points[moves_on])
    if abs(outline.signed_area) < 1e-4 * outline.length**2:
        raise InputError("the outline encloses almost no area; check that its points are in order along the boundary")
    findings = []
    gap = float(lengths(outline.points[0] - outline.points[-1]))
    if gap > 0.05 * outline.length and gap > 3 * outline.segment_lengths[:-1].max():
        apart = f"its ends are {gap / outline.length:.0%} of its length apart"
        findings.append(Finding(f"{apart}, and were joined; for open curves use --open"))
    return Groomed.of(outline if outline.signed_area > 0 else outline.reversed(), findings)
