"""Learning and registering outlines.

The start is an elastic match to the cohort's mean. From equal spacing, the description length stops in a wrong minimum.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from morphfield.correspondence.guides import Guides
from morphfield.correspondence.matcher import Correspondence, FeatureSampler, ImageEffect
from morphfield.correspondence.objective import Objective, Reference, curvature_weights, reliabilities
from morphfield.correspondence.outlines import first_match
from morphfield.correspondence.outlines.anchors import Anchors, CohortAnchors
from morphfield.correspondence.outlines.image_start import (
    MATCH_STEPS,
    SEAM_SHIFTS,
    ImageTarget,
    invariants_at,
    on_the_same_knots,
    turned_to_agree,
    turned_to_target,
)
from morphfield.correspondence.outlines.places import needed_points, point_places
from morphfield.correspondence.outlines.problem import Fractions, Problem
from morphfield.correspondence.outlines.sliding import Slide, in_order
from morphfield.correspondence.outlines.track import IMAGE_STEPS, Track
from morphfield.correspondence.poses.boundaries import BoundaryPoseSearch
from morphfield.errors import InputError
from morphfield.geometry.arrays import ComplexArray, FloatArray, IntArray
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import Groomed
from morphfield.imaging.features import ImageFeatures
from morphfield.options.groups import Optimiser
from morphfield.registration.elastic import Warps, centred_warps, mean_velocity, velocities, warp_at
from morphfield.registration.pins import Pins
from morphfield.work import Map

# A subject is settled when a step with all its nodes moves its points by this share of the cut.
SETTLED = 0.5
KNOTS = np.linspace(0, 1, MATCH_STEPS + 1)
IMAGE_PLACES = np.linspace(0, 1, IMAGE_STEPS + 1)


@dataclass(frozen=True)
class Start:
    """Posed outlines, elastically matched, with the problem that is left to solve."""

    outlines: list[Outline]
    rotations: FloatArray  # (subjects, 2, 2): what posed them
    warps: FloatArray  # (subjects, knots)
    places: FloatArray  # (points,), on the template
    anchors: list[Anchors]
    anchor_points: tuple[int, ...]
    problem: Problem

    def _at_landmarks(self, fractions: Fractions) -> Fractions:
        """Returns each subject's fractions, stretched so that its pinned points lie at its landmarks."""
        rows = zip(self.anchors, self.problem.pinned, fractions, strict=True)
        return [anchors.pinning(row, row[list(pinned)]) for anchors, pinned, row in rows]

    @property
    def elastic(self) -> Fractions:
        """Returns the points' fractions as the elastic match places them."""
        return self._at_landmarks([warp_at(warp, self.places) for warp in self.warps])

    @property
    def equal(self) -> Fractions:
        """Returns the points' fractions at equal steps, between landmarks if there are any."""
        return self._at_landmarks([_equal_steps(warp, len(self.places), self.problem.closed) for warp in self.warps])

    def points_at(self, fractions: Fractions) -> FloatArray:
        """Returns the points (subjects, points, 2) at these fractions of the posed outlines."""
        return np.array([outline.at(row) for outline, row in zip(self.outlines, fractions, strict=True)])


def _equal_steps(warp: FloatArray, count: int, closed: bool) -> FloatArray:
    """Returns `count` evenly spaced fractions, from the start that the elastic match implies."""
    even = np.linspace(0, 1, count, endpoint=not closed)
    if not closed:
        return even
    return even + (warp_at(warp, even) - even).mean()


def _mean_template(outlines: list[Outline], warps: FloatArray) -> ComplexArray:
    """Returns the mean square-root velocity of the warped outlines."""
    return mean_velocity(velocities(outlines[0], warps[0]), outlines, warps)


@dataclass(frozen=True)
class OutlineMatcher:
    kind: ClassVar[str] = "outlines"
    takes_points_as_given: ClassVar[bool] = False
    may_confuse_parts: ClassVar[bool] = False

    points: int | None = None  # by default, as many as the outlines need
    optimiser: Optimiser = "gradient"
    elastic_rounds: int = 2
    image_rounds: int = 4
    rounds: tuple[int, ...] = (8, 16, 32) + (64,) * 7  # the nodes that lead in each; none for equal steps
    node_weight: float = 2000.0
    curvature_weight: float = 43.0
    image_weight: float = 120.0
    elastic_image_share: float = 2.5e-4  # of that weight, in elastic matching
    is_quick: bool = False  # later subjects get equal steps from their best start, with no elastic match

    def more_compact(self, compactness: float) -> OutlineMatcher:
        """Returns the matcher in which the description length weighs this many times as much beside the other costs."""
        return replace(
            self,
            node_weight=self.node_weight / compactness,
            curvature_weight=self.curvature_weight / compactness,
            image_weight=self.image_weight / compactness,
            elastic_image_share=self.elastic_image_share * compactness,
        )

    def pose_search(self, shapes: Sequence[Shape]) -> BoundaryPoseSearch:
        return BoundaryPoseSearch(2)

    @staticmethod
    def initialise(
        template: ComplexArray,
        target: ImageTarget | None,
        round_: int,
        outline: Outline,
        warp: FloatArray,
        anchors: Anchors | None = None,
        track: Track | None = None,
    ) -> FloatArray:
        """Returns the warp after one more round of elastic matching, on any landmarks and image features too."""
        terms = [partial(anchors.mismatch, MATCH_STEPS)] if anchors else []
        uses_images = False
        if target and track and track.sees:
            uses_images = True
            terms.append(partial(target.mismatch, track))

        def mismatch(knots: IntArray, fractions: FloatArray) -> FloatArray:
            return np.sum([term(knots, fractions) for term in terms], axis=0)

        shifts = np.array(SEAM_SHIFTS if outline.closed and uses_images else [0])
        starts = Warps.of(template, outline, warp + shifts[:, None])
        seam = round_ * MATCH_STEPS // 3 % MATCH_STEPS
        matches = starts.refined(template, outline, seam, mismatch if terms else None)
        mismatches = [
            np.diagonal(mismatch(np.arange(len(warp)), candidate)).mean() if uses_images else 0
            for candidate in matches.warps
        ]
        return matches.warps[(matches.costs / 2 + mismatches).argmin()]

    @staticmethod
    def refine(
        reference: Reference, nodes: int, track: Track, fractions: FloatArray, pinned: tuple[int, ...]
    ) -> FloatArray:
        """Returns the fractions of a subject that is not in the reference after one step, if that lowers its cost.

        It is the step that `Problem.descend` takes for a whole cohort.
        """
        slide = Slide.of(reference, track, fractions, member=False)
        cost, _, step = slide.newton_step(fractions, nodes, pinned)
        trials = (fractions + share * in_order(fractions, step, track.closed) for share in (1, 0.5, 0.2))
        return next((trial for trial in trials if slide.cost(trial) < cost), fractions)

    def register(
        self,
        template: Shape,
        reference: Reference,
        subject: Shape,
        rotation: FloatArray,
        sample_features: FeatureSampler | None,
        pins: Pins,
    ) -> FloatArray:
        """Returns the corresponding points of one more subject, which slide against the learned reference."""
        assert isinstance(template, Outline) and isinstance(subject, Outline)
        posed = subject.transformed(Similarity.turning(rotation))
        outline, warp = first_match.first_match(velocities(template, first_match.KNOTS), posed)
        mean = velocities(template, KNOTS)
        warp = warp_at(warp, KNOTS)
        for round_ in range(self.elastic_rounds):
            warp = self.initialise(mean, None, round_, outline, warp)
        places = np.append(0, template.segment_lengths.cumsum())[: len(template.points)] / template.length
        order = np.argsort(pins.vertices)
        pinned = tuple(pins.vertices[k] for k in order)
        anchors = (
            Anchors(places[list(pinned)], outline.fractions_of(pins.places[order]), outline.closed) if pinned else None
        )

        if anchors and not anchors.are_in_order:
            raise InputError("they coincide, or run along the outline in another order than on the mean; correct them")

        def at_landmarks(fractions: FloatArray) -> FloatArray:
            return anchors.pinning(fractions, fractions[list(pinned)]) if anchors else fractions

        if anchors:
            for round_ in range(self.elastic_rounds + 1):
                warp = self.initialise(mean, None, round_, outline, anchors.pinned_warp(warp), anchors)
        if not self.rounds:
            return outline.at(at_landmarks(_equal_steps(warp, len(places), outline.closed)))
        track = Track.of(outline)
        if sample_features:
            track = track.seeing(sample_features(outline.at(IMAGE_PLACES)))
        if sample_features and track.sees:
            period = 1 if outline.closed else None
            usual = np.column_stack(
                [np.interp(KNOTS, places, feature, period=period) for feature in reference.feature_mean.T[1:]]
            )
            target = ImageTarget(usual, self.elastic_image_share * reference.objective.image_weights)
            if outline.closed and not anchors:
                warp = turned_to_target(mean, target, warp, track)
            for round_ in range(self.image_rounds):
                warp = self.initialise(mean, target, round_, outline, warp, anchors, track)
        fractions = at_landmarks(warp_at(warp, places))
        for nodes in self.rounds:
            before = fractions
            fractions = self.refine(reference, nodes, track, fractions, pinned)
            moved = np.abs(fractions - before).mean() * outline.length
            if nodes == self.rounds[-1] and moved < SETTLED * reference.objective.cut:
                break
        return outline.at(fractions)

    def learn(
        self, subjects: Sequence[Groomed], rotations: FloatArray, guides: Guides, cut: float, map_: Map
    ) -> Correspondence:
        """Returns the correspondence of a posed cohort: it is matched elastically, and its points then slide."""
        start = self.start(
            [subject.shape for subject in subjects if isinstance(subject.shape, Outline)], rotations, guides, cut, map_
        )
        fractions = self._optimised_fractions(start, map_)
        features, guided = self.with_images(start, guides, map_)
        effect = None
        if features is not None:
            effect = ImageEffect(
                features, np.array([track.sees for track in guided.problem.tracks]), start.points_at(fractions)
            )
        if guided is not start:
            fractions = self._optimised_fractions(guided, map_)
        problem = guided.problem
        reference = problem.objective.freeze(problem.parameterisations(fractions))
        return Correspondence(
            start.points_at(fractions),
            start.points_at(start.equal),
            Outline(reference.mean * np.sqrt(len(start.places)), problem.closed),
            reference,
            problem.costs(fractions),
            start.anchor_points,
            effect,
        )

    def start(self, outlines: list[Outline], rotations: FloatArray, guides: Guides, cut: float, map_: Map) -> Start:
        """Poses the outlines, matches them elastically, and returns them with the problem that is left to solve."""
        posed = [
            outline.transformed(Similarity.turning(turn)) for outline, turn in zip(outlines, rotations, strict=True)
        ]
        outlines, warps = first_match.first_matches(posed, map_)

        def matched(round_: int, warps: FloatArray, *anchors: list[Anchors]) -> FloatArray:
            match = partial(self.initialise, _mean_template(outlines, warps), None, round_)
            return np.array(map_("Elastic matching", match, outlines, list(warps), *anchors))

        warps = centred_warps(np.array([warp_at(warp, KNOTS) for warp in warps]))
        for round_ in range(self.elastic_rounds):
            warps = centred_warps(matched(round_, warps))
        cohort_anchors = CohortAnchors.of(outlines, guides.posed_landmarks(rotations), warps, guides.names)
        subject_anchors = cohort_anchors.by_subject()
        for round_ in range(self.elastic_rounds + 1 if len(cohort_anchors.places) else 0):
            pinned_warps = [anchors.pinned_warp(warp) for anchors, warp in zip(subject_anchors, warps, strict=True)]
            warps = matched(round_, np.array(pinned_warps), subject_anchors)
        tracks = [Track.of(outline) for outline in outlines]
        length = float(np.mean([outline.length for outline in outlines]))
        count = self.points or needed_points(outlines)
        places = point_places(tracks, warps, length, count)
        anchor_points, pinned = cohort_anchors.points_among(places)
        weights = curvature_weights([track.curvature for track in tracks], self.curvature_weight)
        problem = Problem(tracks, pinned, Objective(cut, self.node_weight, tracks[0].nodes(places), weights))
        return Start(outlines, rotations, warps, places, subject_anchors, anchor_points, problem)

    def with_images(self, start: Start, guides: Guides, map_: Map) -> tuple[ImageFeatures | None, Start]:
        """Returns any image features, and the start matched again on the images, with their cost in its problem."""
        outlines, warps = start.outlines, start.warps
        features, invariants = guides.surroundings(
            start.rotations, [outline.at(IMAGE_PLACES) for outline in outlines], map_
        )
        if not invariants:
            return None, start
        problem = start.problem.seeing(invariants)
        if problem.closed and not start.anchor_points:
            warps = turned_to_agree(_mean_template(outlines, warps), warps, problem.tracks)
        for round_ in range(self.image_rounds):
            seen = np.array(list(map(invariants_at, problem.tracks, warps)))
            target = ImageTarget(
                np.nanmean(seen, axis=0), self.elastic_image_share * self.image_weight * reliabilities(seen)
            )
            match = partial(self.initialise, _mean_template(outlines, warps), target, round_)
            warps = np.array(map_("Matching the images", match, outlines, list(warps), start.anchors, problem.tracks))
        start = replace(start, warps=on_the_same_knots(warps, start.warps))
        return features, replace(start, problem=problem.trusting_images(start.elastic, self.image_weight))

    def _optimised_fractions(self, start: Start, map_: Map) -> Fractions:
        """Returns the fractions after the optimiser's last round, or equal steps if there are no rounds."""
        if not self.rounds:
            return start.equal
        if self.optimiser == "nodes":
            progress = start.problem.search_nodes(start.elastic)
        else:
            progress = start.problem.descend(start.elastic, self.rounds, map_)
        _, fractions = list(progress)[-1]
        return fractions
