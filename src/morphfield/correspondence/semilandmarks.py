"""Sliding semilandmarks (Bookstein 1997; Gunz, Mitteroecker and Bookstein 2005).

Each pass slides them along their tangents, which is a linear problem, and then puts them back on the curve or surface
through the points as they were digitised. The passes go on until nothing moves.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import null_space
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from morphfield.errors import InputError
from morphfield.geometry.arrays import (
    FloatArray,
    IntArray,
    centred,
    dots,
    even_subset,
    lengths,
    rms_radius,
    sum_by,
    unit,
)
from morphfield.geometry.procrustes import preshapes, turned_onto
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.tracings import usual_configuration
from morphfield.work import Map

if TYPE_CHECKING:
    from scipy.interpolate import CubicSpline

MOST_PASSES = 200
# As a share of the radius.
SETTLED = 1e-5
REFERENCE_ROUNDS, REFERENCE_SUBJECTS = 3, 60
PLANE_POINTS, PATCH_POINTS = 5, 10
# Of the usual distance between neighbours: points nearer than this are one place, marked twice.
COINCIDENT = 0.2


@dataclass(frozen=True)
class Semilandmarks:
    """Which points slide, by what rule, and towards what."""

    curves: IntArray  # (sliders, 3): the point before, the one that slides and the one after
    surface: IntArray  # (sliders,)
    rule: str  # bending or procrustes
    reference: FloatArray  # (points, dim)

    @classmethod
    def learn(
        cls, curves: IntArray, surface: IntArray, rule: str, subjects: Sequence[Groomed], map_: Map
    ) -> Semilandmarks:
        """Returns the semilandmarks with a reference that is learned from the cohort.

        The reference follows the slid mean only across the curves and surfaces, or it would creep along them.
        """
        subjects = even_subset(subjects, REFERENCE_SUBJECTS)
        sliding = cls(curves, surface, rule, usual_configuration([subject.shape.points for subject in subjects]))
        for _ in range(REFERENCE_ROUNDS):
            slid = map_("Sliding towards the mean", sliding.slid, subjects)
            reference = sliding.reference
            configurations = preshapes(np.array([subject.shape.points for subject in slid]))
            change = turned_onto(configurations, reference, None).mean(axis=0)
            change -= reference
            along = np.vstack(
                [sliding.chords(reference), tangent_planes(reference, surface)[:, :2].reshape(-1, reference.shape[1])]
            )
            change -= sum_by(sliding.movers, dots(change[sliding.movers], along)[:, None] * along, len(change))
            sliding = replace(sliding, reference=reference + change)
        return sliding

    @cached_property
    def movers(self) -> IntArray:
        """Returns the point of each direction of sliding: a point has one on a curve, and two on a surface."""
        return np.append(self.curves[:, 1], np.repeat(self.surface, 2))

    @cached_property
    def energy(self) -> FloatArray:
        """Returns the quadratic form (points, points) of a departure from the reference."""
        return bending_energy(self.reference) if self.rule == "bending" else np.eye(len(self.reference))

    @cached_property
    def chains(self) -> list[list[int]]:
        """Returns the points along each curve, with the fixed ones at its ends. A closed one ends where it began."""
        unvisited = {slider: (before, after) for before, slider, after in self.curves.tolist()}
        chains = []

        def onward(last: int, point: int) -> list[int]:
            run = [point]
            while last in unvisited.get(point, ()):
                before, after = unvisited.pop(point)
                following = after if before == last else before
                last, point = point, following
                run.append(point)
            return run

        while unvisited:
            first = next(iter(unvisited))
            before, after = unvisited.pop(first)
            ahead = onward(first, after)
            chains.append([first, *ahead] if ahead[-1] == first else [*onward(first, before)[::-1], first, *ahead])
        return chains

    def chords(self, points: FloatArray) -> FloatArray:
        """Returns each curve slider's unit tangent (sliders, dim), from the point before it to the one after."""
        return unit(points[self.curves[:, 2]] - points[self.curves[:, 0]])

    def one_pass(self, departures: FloatArray, directions: FloatArray) -> FloatArray:
        """Returns how far to go along each direction (movers, dim), from points that depart so from the reference."""
        force = dots(self.energy[self.movers] @ departures, directions)
        if self.rule != "bending":
            return -force / np.maximum(dots(directions, directions), 1e-12)
        stiffness = self.energy[np.ix_(self.movers, self.movers)] * (directions @ directions.T)
        return -np.linalg.solve(stiffness + 1e-12 * np.trace(self.energy) * np.eye(len(force)), force)

    def slid(self, subject: Groomed) -> Groomed:
        """Returns the subject with its semilandmarks slid.

        It is a pure function of the subject, so a new one is slid as the cohort was.
        """
        points = subject.shape.points.copy()
        traced = [curve for curve, count in zip(subject.curves, subject.curve_points, strict=True) if count > 2]
        tracks = [
            _Curve.of(
                traced[k] if subject.resampled else points[chain],
                chain,
                chain[0] in self.curves[:, 1],
                subject.resampled,
            )
            for k, chain in enumerate(self.chains)
        ]
        patches = _Patches.of(points, self.surface)
        along = [track.start for track in tracks]
        across: FloatArray = np.zeros((len(self.surface), 2))
        share, last_moved = 1.0, np.inf
        for _ in range(MOST_PASSES):
            directions = np.vstack([self.chords(points), patches.slopes(across)])
            steps = share * self.one_pass(
                points - Similarity.between(self.reference, points, None)(self.reference), directions
            )
            moves = sum_by(self.movers, steps[:, None] * directions, len(points))
            before = points.copy()
            for k, track in enumerate(tracks):
                along[k] = track.advanced(along[k], points, moves)
                points[track.sliders] = track.spline(along[k])
            across = patches.within_reach(across + steps[len(self.curves) :].reshape(-1, 2))
            points[self.surface] = patches.at(across)
            moved = float(lengths(points - before).max() / rms_radius(points))
            if moved < SETTLED:
                break
            # The tangents turn as the points slide, which can set them swinging.
            if moved > 0.95 * last_moved:
                share *= 0.7
            last_moved = moved
        return replace(subject, shape=subject.shape.moved(points))


def bending_energy(reference: FloatArray) -> FloatArray:
    """Returns the quadratic form of a thin-plate spline's bending energy, in where it takes these points."""
    count, dim = reference.shape
    reference = centred(reference) / rms_radius(reference)
    distances = cdist(reference, reference)
    kernel = distances**2 * np.log(distances + 1e-300) if dim == 2 else -distances
    # The end of a curve is often a landmark too. A spline through both would be bent by their least disagreement.
    nearest = np.partition(distances, 1, axis=1)[:, 1]
    usual = np.quantile(nearest, 0.75) + 1e-9
    kernel += np.diag((nearest < COINCIDENT * usual) * (usual**2 if dim == 2 else usual) * COINCIDENT)
    free = null_space(np.column_stack([np.ones(count), reference]).T, rcond=1e-8)
    spans, axes = np.linalg.eigh(free.T @ kernel @ free)
    free = free @ axes
    # An affine change bends nothing, so on an ellipse only this slight hold stops the points from going round.
    return free / np.maximum(spans, 1e-12) @ free.T + 1e-4 / spans.max(initial=1e-3) * np.eye(count)


def tangent_planes(points: FloatArray, chosen: IntArray) -> FloatArray:
    """Returns (chosen, dim, dim): the principal axes of each chosen point's nearest points, with the normal last."""
    if not len(chosen):
        return np.zeros((0, 3, points.shape[1]))
    return np.linalg.svd(centred(points[KDTree(points).query(points[chosen], min(PLANE_POINTS, len(points)))[1]]))[2]


@dataclass(frozen=True)
class _Curve:
    """A spline through the digitised points, by the length along them."""

    spline: CubicSpline
    chain: list[int]
    closed: bool
    start: FloatArray  # of its sliders

    @classmethod
    def of(cls, points: FloatArray, chain: list[int], slides: bool, evenly: bool) -> _Curve:
        """Returns the curve through `points`. Its sliders start at those points, or else are spread `evenly`."""
        from scipy.interpolate import CubicSpline

        knots = np.append(0, lengths(np.diff(points, axis=0)).cumsum())
        closed = slides and chain[0] == chain[-1]
        distinct = np.append(np.diff(knots) > 1e-9 * knots[-1], True)
        if distinct.sum() < 2:
            raise InputError("all the points of one of its curves are in one place; trace it again")
        through = np.vstack([points[:1], points[distinct][1:]])
        spline = CubicSpline(knots[distinct], through, bc_type="periodic" if closed else "not-a-knot")
        start = np.linspace(0, knots[-1], len(chain)) if evenly else knots
        return cls(spline, chain, closed, start[:-1] if closed else start[1:-1])

    @property
    def sliders(self) -> list[int]:
        return self.chain[:-1] if self.closed else self.chain[1:-1]

    def advanced(self, along: FloatArray, points: FloatArray, moves: FloatArray) -> FloatArray:
        """Returns the sliders' lengths along the curve after these moves. No slider passes another, or an end."""
        from scipy.optimize import isotonic_regression

        # On a closed curve the first point slides too, so it needs the one before it.
        chain = self.chain[-2:-1] + self.chain if self.closed else self.chain
        path = points[chain]
        length = self.spline.x[-1]
        wanted = along + dots(moves[self.sliders], unit(path[2:] - path[:-2]))
        least = 0.05 * length / len(self.chain) * np.arange(1, len(along) + 2)
        ordered = isotonic_regression(wanted - least[:-1]).x
        low = (ordered[0] + ordered[-1] - length + least[-1]) / 2 if self.closed else 0
        return np.clip(ordered, low, low + length - least[-1]) + least[:-1]


@dataclass(frozen=True)
class _Patches:
    """Around each surface slider, a quadric through it that follows its neighbours."""

    origins: FloatArray  # (sliders, dim)
    frames: FloatArray  # (sliders, 3, dim)
    coefficients: FloatArray  # (sliders, 5): of u, v, u², uv and v², which are in units of the reach
    reaches: FloatArray  # (sliders, 1)

    @classmethod
    def of(cls, points: FloatArray, chosen: IntArray) -> _Patches:
        frames = tangent_planes(points, chosen)
        distances, nearest = KDTree(points).query(points[chosen], min(PATCH_POINTS, len(points)))
        reaches = distances[:, 1:PLANE_POINTS].mean(axis=1, keepdims=True) + 1e-300
        local = (points[nearest] - points[chosen, None]) @ frames.mT / reaches[..., None]
        # A point far off the plane is on another sheet.
        weights = np.exp(-((distances / reaches) ** 2) - local[..., 2] ** 2)[..., None]
        terms = weights * _monomials(local[..., :2])
        solved = np.linalg.solve(terms.mT @ terms + 1e-6 * np.eye(5), terms.mT @ (weights * local[..., 2:]))
        return cls(points[chosen], frames, solved[..., 0], reaches)

    def within_reach(self, places: FloatArray) -> FloatArray:
        """Returns the places (sliders, 2) kept within their patches, beyond which nothing is known of the surface."""
        return places / np.maximum(lengths(places)[:, None] / self.reaches, 1)

    def at(self, places: FloatArray) -> FloatArray:
        """Returns the points (sliders, dim) at these places (sliders, 2) on the patches."""
        heights = self.reaches[:, 0] * dots(_monomials(places / self.reaches), self.coefficients)
        return self.origins + (np.column_stack([places, heights])[:, None] @ self.frames)[:, 0]

    def slopes(self, places: FloatArray) -> FloatArray:
        """Returns the two tangents of each patch at these places, as (2 · sliders, dim)."""
        u, v = (places / self.reaches).T
        a, b, c, d, e = self.coefficients.T
        rises = np.column_stack([a + 2 * c * u + d * v, b + d * u + 2 * e * v])
        return (self.frames[:, :2] + rises[..., None] * self.frames[:, 2:]).reshape(-1, self.frames.shape[2])


def _monomials(places: FloatArray) -> FloatArray:
    u, v = places[..., 0], places[..., 1]
    return np.stack([u, v, u * u, u * v, v * v], axis=-1)
