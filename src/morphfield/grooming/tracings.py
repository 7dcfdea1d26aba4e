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
        """Labels choose curves, by name or counting from one."""
        numbers, names = list[int](), [name.casefold() for name in self.curve_names]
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
            have = listed(list(dict.fromkeys(self.curve_names)), 20)
            raise InputError(f"it has no curve named '{labels[0]}', only {have}; check `label`")
        if not labels:
            return self
        own_names = [self.curve_names[k] for k in numbers] if names else []
        return Tracing(self.landmarks[:0], [self.curves[k] for k in numbers], curve_names=own_names)

    def in_one_piece(self, piece: Piece | None) -> tuple[Tracing, list[Finding]]:
        """Polygons that all have one name are pieces of one object."""
        if len(self.curves) < 2 or len({name.casefold() for name in self.curve_names}) != 1:
            return self, []
        several = f"has {len(self.curves)} polygons named '{self.curve_names[0]}'"
        for curve in self.curves:
            check_points(curve, may_be_missing=False)
        areas = np.array([abs(Outline(curve).signed_area) + 1e-300 for curve in self.curves])
        try:
            chosen, findings = choose_piece(areas, -np.array([curve[:, 0].mean() for curve in self.curves]), piece)
        except InputError as error:
            raise InputError(f"it {several}: {error}") from None
        return replace(self, curves=[self.curves[chosen]], curve_names=()), [Finding(several, False), *findings]

    def shape(self, settings: GroomingSettings) -> Outline | Points:
        flat = self.points.shape[1] == 2
        if (
            len(self.curves) == 1
            and flat
            and not (settings.as_landmarks or (settings.as_given and len(self.landmarks)))
        ):
            return Outline(self.curves[0])
        if settings.as_given or (self.curves and (len(self.landmarks) or not flat)):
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
        closed = not (settings.open or settings.fragment or (flat and has_gap(Outline(self.points))))
        if not flat or not np.isfinite(self.points).all() or without_loops(Outline(self.points, closed))[2]:
            raise InputError(
                "its points do not run along one flat outline; if they are landmarks, use `method='given'`"
            )
        return Outline(self.points)


def without_missing_codes(points: FloatArray) -> FloatArray:
    """With NaN for each point whose coordinates are all one of the codes that stand for a missing landmark."""
    coded = (points == points[:, :1]).all(axis=1) & np.isin(np.abs(points[:, 0]), (999, 9999, 99999)) | (
        points == -99
    ).all(axis=1)
    return np.where(coded[:, None], np.nan, points)


def own_names(names: Sequence[str], count: int) -> tuple[str, ...]:
    """None unless each point has one. Slicer's running numbers, such as F-1, say no more than the order does."""
    own = tuple(name.strip() for name in names)
    is_running = (
        all(re.fullmatch(r".*-\d+", name) for name in own) and len({name.rpartition("-")[0] for name in own}) == 1
    )
    is_running = is_running and sorted(own, key=lambda name: int(name.rpartition("-")[2])) == list(own)
    return own if len(set(map(str.casefold, own)) - {""}) == count and not is_running else ()


def in_order_of(names: tuple[str, ...], subject: Groomed) -> Groomed:
    """Labelled landmarks are matched by label. One that a subject lacks is missing."""
    numbers = {name.casefold(): k for k, name in enumerate(names)}
    if subject.names == names or not any(name.casefold() in numbers for name in subject.names):
        return subject
    if strangers := [name for name in subject.names if name.casefold() not in numbers]:
        raise InputError(
            f"it has the landmark '{strangers[0]}', which the others lack; label it as they are, or remove it"
        )
    points = np.full((len(names), subject.shape.points.shape[1]), np.nan)
    points[[numbers[name.casefold()] for name in subject.names]] = subject.shape.points
    return replace(subject, shape=Points(points), names=names)


def usual_configuration(subjects: Sequence[FloatArray]) -> FloatArray:
    """The mean of those that lack no landmark."""
    whole = [points for points in subjects if np.isfinite(points).all()]
    if not whole:
        raise InputError("every subject lacks some landmark, so none can be estimated; complete at least one subject")
    units = preshapes(np.array(whole))
    return turned_onto(units, turned_onto(units, units[0], None).mean(axis=0), None).mean(axis=0)


def with_estimates(usual: FloatArray, subject: Groomed) -> Groomed:
    """Missing landmarks are put where a thin-plate spline from the usual configuration takes them."""
    from scipy.interpolate import RBFInterpolator

    points, missing = subject.shape.points.copy(), np.isnan(subject.shape.points).any(axis=1)
    if not missing.any():
        return subject
    # A little smoothing lets landmarks coincide, as the ends of curves do.
    usual, kernel = usual / np.linalg.norm(usual), "thin_plate_spline" if points.shape[1] == 2 else "linear"
    try:
        points[missing] = RBFInterpolator(usual[~missing], points[~missing], kernel=kernel, smoothing=1e-9, degree=1)(
            usual[missing]
        )
    except ValueError:
        raise InputError("the landmarks that it has do not fix the missing ones; place more of them") from None
    numbers = ", ".join(map(str, np.flatnonzero(missing) + 1))
    estimated = Finding(f"estimated {counted(int(missing.sum()), 'missing landmark')} ({numbers})")
    return replace(subject, shape=subject.shape.moved(points)).noting(estimated)


def with_even_curves(counts: tuple[int, ...], subject: Groomed) -> Groomed:
    """With this many points at equal steps along each traced curve."""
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
    """A curve that was traced from its other end is turned round."""

    def distance(points: FloatArray) -> float:
        return float(np.linalg.norm(turned_onto(preshapes(points), usual, None) - preshapes(usual)))

    ends = len(usual) - sum(subject.curve_points) + np.cumsum([0, *subject.curve_points])
    for number, (start, end) in enumerate(pairwise(ends)):
        points, curves = subject.shape.points.copy(), list(subject.curves)
        points[start:end], curves[number] = points[start:end][::-1].copy(), curves[number][::-1]
        if distance(points) < 0.8 * distance(subject.shape.points):
            subject = replace(subject, shape=subject.shape.moved(points), curves=tuple(curves))
            subject = subject.noting(Finding(f"reversed its curve {number + 1}, which was traced from the other end"))
    return subject
