"""A whole form from some of its points, with its pose and size, and with an uncertainty that the cohort has checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from morphfield.geometry.arrays import FloatArray, IntArray, evenly_chosen, lengths, rms_radius
from morphfield.geometry.similarity import Similarity
from morphfield.models.form_prior import FormPrior, Planes, Posterior

REHEARSALS, REHEARSED_POINTS = 24, 40
MOST_REHEARSED_POINTS = 400
# What is tried: whether size comes from the points alone, and the shares of fading and of smooth motion.
# A small cohort needs more of those, and shows links between size and shape that are only chance.
SLACKS = ((False, 0.1, 0.02), (True, 0.1, 0.02), (True, 0.5, 0.1))
# By dimension: the radius that holds 95% of a round Gaussian, over its root mean square.
RADIUS_OF_95 = {2: 1.731, 3: 1.614}


def widening_from(ratios: Sequence[FloatArray], caution: float = 16) -> float:
    """Returns the bound that should hold 95% of a new subject's ratios of error to spread, from some rehearsals'.

    A subject's errors go together, so few rehearsals miss the upper tail, and a higher quantile is taken of them.
    With as many rehearsals as `caution`, the tail is halved.
    """
    return float(np.quantile(ratios, 1 - 0.05 * len(ratios) / (len(ratios) + caution)))


@dataclass(frozen=True)
class KnownPoints:
    """Some of a model's points, and where they were seen."""

    points: IntArray
    places: FloatArray  # (points, dim), in any frame
    noise: FloatArray  # (points,): the standard deviation of each coordinate, in the model's units

    def extents(self, prior: FormPrior) -> FloatArray:
        """Returns the spreads of these points on the mean, along their principal axes, as shares of its radius.

        The longest is first.
        """
        centred = prior.mean[self.points] - prior.mean[self.points].mean(axis=0)
        return np.sqrt(np.maximum(np.linalg.eigvalsh(centred.T @ centred / len(centred)), 0))[::-1] / prior.radius

    def fitted(self, prior: FormPrior, mirrored: bool, steps: int = 4) -> tuple[Posterior, Similarity]:
        """Returns the posterior given the places, and the transform from their frame to the model's."""
        to_model, target = Similarity.identity(self.places.shape[1]), prior.mean[self.points]
        if prior.free_pose:
            to_model = Similarity.between(self.places, target, mirrored)
            if not prior.free_size:
                to_model = Similarity(
                    to_model.rotation, 1.0, target.mean(axis=0) - to_model.rotation @ self.places.mean(axis=0)
                )
        for _ in range(steps):
            posterior = prior.given(Planes.through(self.points, to_model(self.places), self.noise))
            to_model = to_model.then(posterior.move.inverse())
        return posterior, to_model

    def misfit(self, prior: FormPrior, mirrored: bool) -> float:
        """Returns the squared Mahalanobis distance of the places."""
        posterior = self.fitted(prior, mirrored)[0]
        return float(posterior.weights @ posterior.planes.gaps(prior.mean))

    def held_out_errors(self, prior: FormPrior, persons: IntArray) -> FloatArray:
        """Returns the errors (rehearsals, points, dim) of some members, when the other individuals complete them."""
        true, rehearsed = self.rehearsals(prior, persons)
        return rehearsed - true

    def rehearsals(self, prior: FormPrior, persons: IntArray) -> tuple[FloatArray, FloatArray]:
        """Returns some members' forms (rehearsals, points, dim), and those when the other individuals complete them."""
        rng = np.random.default_rng(0)
        rehearsed = evenly_chosen(len(self.points), MOST_REHEARSED_POINTS)
        points, noise = self.points[rehearsed], self.noise[rehearsed]
        forms = prior.forms
        members, completed = [], []
        for member in evenly_chosen(len(forms), REHEARSALS):
            if (persons != persons[member]).sum() > 1:
                places = forms[member, points] + rng.normal(size=(len(points), forms.shape[2])) * noise[:, None]
                others = prior.without(np.flatnonzero(persons == persons[member]))
                posterior, to_model = KnownPoints(points, places, noise).fitted(others, False, 2)
                members.append(member)
                completed.append(to_model.inverse()(posterior.form))
        return forms[members], np.reshape(completed, (-1, *prior.mean.shape))

    def calibrated(self, prior: FormPrior, persons: IntArray, judged: slice = slice(None)) -> tuple[FormPrior, float]:
        """Returns the prior that best completes each individual of the cohort from the others, given the same points.

        It also returns how many times the posterior's spread held 95% of the `judged` points in those rehearsals.
        """
        rng = np.random.default_rng(0)
        forms = prior.forms
        rehearsed = evenly_chosen(len(self.points), REHEARSED_POINTS)
        known = KnownPoints(self.points[rehearsed], self.places[rehearsed], self.noise[rehearsed])
        shown = evenly_chosen(len(prior.mean), 400)
        # A few of the points do for measuring errors.
        kept = np.union1d(np.intersect1d(shown, np.arange(len(prior.mean))[judged]), known.points)
        known_in_kept = np.searchsorted(kept, known.points)
        scored = ~np.isin(kept, known.points) | (len(kept) == len(known.points))
        members = [k for k in evenly_chosen(len(forms), REHEARSALS) if (persons != persons[k]).sum() > 1]
        perturbations = rng.normal(size=(len(members), *known.places.shape)) * known.noise[:, None]
        trials = []

        def variant(forms: FloatArray, free_size: bool, fading: float, motion: float) -> FormPrior:
            free_size = prior.free_size or (free_size and prior.free_pose)
            if free_size:
                forms = forms * (rms_radius(forms).mean() / rms_radius(forms))[:, None, None]
            return replace(FormPrior.of(forms, free_size), fading=fading, motion=motion, free_pose=prior.free_pose)

        for slack in SLACKS if members else ():
            errors, ratios = [], []
            for member, perturbation in zip(members, perturbations, strict=True):
                others = variant(forms[persons != persons[member]][:, kept], *slack)
                rehearsal = KnownPoints(known_in_kept, forms[member, known.points] + perturbation, known.noise)
                posterior, to_model = rehearsal.fitted(others, False, 2)
                errors.append(lengths(to_model.inverse()(posterior.form) - forms[member, kept])[scored])
                ratios.append(
                    errors[-1] * to_model.scale / np.maximum(posterior.spreads()[scored], 1e-9 * prior.radius)
                )
            trials.append((float(np.mean(errors)), slack, widening_from(ratios)))
        _, slack, widening = min(trials, default=(0.0, SLACKS[-1], 2 * RADIUS_OF_95[forms.shape[2]]))
        return variant(forms, *slack), widening
