"""What a digitising program records of one specimen, and the shape that it stands for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline
from morphfield.geometry.points import Points
from morphfield.geometry.procrustes import preshapes, turned_onto
from morphfield.grooming.groomed import Finding, Groomed, GroomingSettings, choose_piece
from morphfield.grooming.outlines import check_points, has_gap, without_loops
from morphfield.options.groups import Piece
from morphfield.wording import counted, listed


@dataclass(frozen=True)
class Tracing:
    landmarks: FloatArray  # (landmarks, dim); NaN where one is missing
    curves: Sequence[FloatArray] = ()
    names: Sequence[str] = ()  # of the landmarks, if they have any
    curve_names: Sequence[str] = ()
    is_stated: bool = False  # whether its file says that they are landmarks, so that they are never an outline

    @property
    def points(self) -> FloatArray:
        return np.concatenate([self.landmarks, *self.curves])

    def chosen(self, labels: Sequence[int | str]) -> Tracing:
        """Returns the curves that the labels choose, by name or counting from one. With no labels it returns itself."""
        numbers = list[int]()
        names = [name.casefold() for name in self.curve_names]
        for label in labels:
            if str(label).casefold() in names:
                numbers += [k for k, name in enumerate(names) if name == str(label).casefold()]
            elif isinstance(label, int) and 1 <= label <= len(self.curves):
                numbers.append(label - 1)
            elif isinstance(label, int) or not names:
                raise InputError(
                    f"it has {counted(len(self.curves), 'curve')}, and `label` counts those from 1; check it"
                )
        if labels and not numbers:
            available = listed(list(dict.fromkeys(self.curve_names)), 20)
            raise InputError(f"it has no curve named '{labels[0]}', only {available}; check `label`")
        if not labels:
            return self
        chosen_names = [self.curve_names[k] for k in numbers] if names else []
        return Tracing(self.landmarks[:0], [self.curves[k] for k in numbers], curve_names=chosen_names)

    def in_one_piece(self, piece: Piece | None) -> tuple[Tracing, list[Finding]]:
        """Returns the tracing and the findings, with one polygon chosen if all have one name.

        Such polygons are pieces of one object.
        """
        if len(self.curves) < 2 or len({name.casefold() for name in self.curve_names}) != 1:
            return self, []
        note = f"has {len(self.curves)} polygons named '{self.curve_names[0]}'"
        for curve in self.curves:
            check_points(curve, may_be_missing=False)
        areas = np.array([abs(Outline(curve).signed_area) + 1e-300 for curve in self.curves])
        try:
            chosen, findings = choose_piece(areas, -np.array([curve[:, 0].mean() for curve in self.curves]), piece)
        except InputError as error:
            raise InputError(f"it {note}: {error}") from None
        return replace(self, curves=[self.curves[chosen]], curve_names=()), [Finding(note, False), *findings]

    def shape(self, settings: GroomingSettings) -> Outline | Points:
        """Returns the outline or the points that the tracing stands for, or raises InputError if that is unclear."""
        is_2d = self.points.shape[1] == 2
        if (
            len(self.curves) == 1
            and is_2d
            and not (settings.as_landmarks or (settings.as_given and len(self.landmarks)))
        ):
            return Outline(self.curves[0])
        if settings.as_given or (self.curves and (len(self.landmarks) or not is_2d)):
            return Points(without_missing_codes(self.points))
        if len(self.curves) > 1:
            raise InputError(
                f"it has {len(self.curves)} curves and no landmarks; choose one with `label`, repeat that for "
                "several objects, "
                "or take them as semilandmarks with `slide='bending'`"
            )
        if self.is_stated and self.names:
            raise InputError(
                "its table has a column 'landmark', and the study is not of landmarks; to complete it from them, add "
                "`partial=True`, or if the points run along an outline, rename that column to 'point'"
            )
        if np.nanmax(np.abs(self.points), initial=0) > 1e100:
            check_points(self.points, may_be_missing=True)
        closed = not (settings.open or settings.fragment or (is_2d and has_gap(Outline(self.points))))
        if not is_2d or not np.isfinite(self.points).all() or without_loops(Outline(self.points, closed))[2]:
            raise InputError(
                "its points do not run along one flat outline; if they are landmarks, use `method='given'`"
            )
        return Outline(self.points)


def without_missing_codes(points: FloatArray) -> FloatArray:
    """Returns the points, with NaN for each whose coordinates are all one of the codes for a missing landmark."""
    is_repeated = (points == points[:, :1]).all(axis=1)
    is_nines = is_repeated & np.isin(np.abs(points[:, 0]), (999, 9999, 99999))
    coded = is_nines | (points == -99).all(axis=1)
    return np.where(coded[:, None], np.nan, points)


def own_names(names: Sequence[str], count: int) -> tuple[str, ...]:
    """Returns the names if each of the `count` points has its own, or else an empty tuple.

    Slicer's running numbers, such as F-1, say no more than the order does.
    """
    stripped = tuple(name.strip() for name in names)
    is_running = (
        all(re.fullmatch(r".*-\d+", name) for name in stripped)
        and len({name.rpartition("-")[0] for name in stripped}) == 1
    )
    is_running = is_running and sorted(stripped, key=lambda name: int(name.rpartition("-")[2])) == list(stripped)
    return stripped if len(set(map(str.casefold, stripped)) - {""}) == count and not is_running else ()


def in_order_of(names: tuple[str, ...], subject: Groomed) -> Groomed:
    """Returns the subject with its labelled landmarks in the order of `names`. One that it lacks is NaN."""
    numbers = {name.casefold(): k for k, name in enumerate(names)}
    if subject.names == names or not any(name.casefold() in numbers for name in subject.names):
        return subject
    if unknown := [name for name in subject.names if name.casefold() not in numbers]:
        raise InputError(
            f"it has the landmark '{unknown[0]}', which the others lack; label it as they are, or remove it"
        )
    points = np.full((len(names), subject.shape.points.shape[1]), np.nan)
    points[[numbers[name.casefold()] for name in subject.names]] = subject.shape.points
    return replace(subject, shape=Points(points), names=names)


def usual_configuration(subjects: Sequence[FloatArray]) -> FloatArray:
    """Returns the Procrustes mean (landmarks, dim) of the subjects that lack no landmark."""
    complete = [points for points in subjects if np.isfinite(points).all()]
    if not complete:
        raise InputError("every subject lacks some landmark, so none can be estimated; complete at least one subject")
    units = preshapes(np.array(complete))
    return turned_onto(units, turned_onto(units, units[0], None).mean(axis=0), None).mean(axis=0)


def with_estimates(usual: FloatArray, subject: Groomed) -> Groomed:
    """Returns the subject with missing landmarks put where a thin-plate spline from `usual` takes them."""
    from scipy.interpolate import RBFInterpolator

    points, missing = subject.shape.points.copy(), np.isnan(subject.shape.points).any(axis=1)
    if not missing.any():
        return subject
    # A little smoothing lets landmarks coincide, as the ends of curves do.
    usual = usual / np.linalg.norm(usual)
    kernel = "thin_plate_spline" if points.shape[1] == 2 else "linear"
    try:
        spline = RBFInterpolator(usual[~missing], points[~missing], kernel=kernel, smoothing=1e-9, degree=1)
        points[missing] = spline(usual[missing])
    except ValueError:
        raise InputError("the landmarks that it has do not fix the missing ones; place more of them") from None
    numbers = ", ".join(map(str, np.flatnonzero(missing) + 1))
    estimated = Finding(f"estimated {counted(int(missing.sum()), 'missing landmark')} ({numbers})")
    return replace(subject, shape=subject.shape.moved(points)).noting(estimated)


def with_even_curves(counts: tuple[int, ...], subject: Groomed) -> Groomed:
    """Returns the subject with `counts` points at equal steps along its traced curves."""
    if len(subject.curves) != len(counts):
        raise InputError(
            f"it has {counted(len(subject.curves), 'curve')} where the others have {len(counts)}; trace it as they are"
        )
    parts = [subject.shape.points[: len(subject.shape.points) - sum(subject.curve_points)]]
    for number, (curve, count) in enumerate(zip(subject.curves, counts, strict=True), start=1):
        if not (np.isfinite(without_missing_codes(curve)).all() and len(curve) > 1 and np.ptp(curve, axis=0).any()):
            raise InputError(f"its curve {number} has missing points, or no length; trace it again")
        parts.append(Outline(curve, closed=False).resampled(count).points)
    return replace(subject, shape=subject.shape.moved(np.vstack(parts)), curve_points=counts, resampled=True)


def with_curves_forward(usual: FloatArray, subject: Groomed) -> Groomed:
    """Returns the subject with any curve that was traced from its other end turned round."""

    def distance(points: FloatArray) -> float:
        return float(np.linalg.norm(turned_onto(preshapes(points), usual, None) - preshapes(usual)))

    ends = len(usual) - sum(subject.curve_points) + np.cumsum([0, *subject.curve_points])
    for number, (start, end) in enumerate(pairwise(ends)):
        points = subject.shape.points.copy()
        curves = list(subject.curves)
        points[start:end] = points[start:end][::-1].copy()
        curves[number] = curves[number][::-1]
        if distance(points) < 0.8 * distance(subject.shape.points):
            subject = replace(subject, shape=subject.shape.moved(points), curves=tuple(curves))
            subject = subject.noting(Finding(f"reversed its curve {number + 1}, which was traced from the other end"))
    return subject
