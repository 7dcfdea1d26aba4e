"""Compactness, generalisation and specificity (Davies et al.), against the number of modes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.correspondence.description_length import description_length
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray, evenly_chosen, lengths

MOST_MODES = 15
MOST_SUBJECTS = 300
MOST_LEFT_OUT = 50
DRAWS = 100
# A subject is fitted poorly when its gap is this many times the median one. Gaps under the second share of the radius
# are no concern, however they compare. One over the third is, even if every subject has it.
POOR_RATIO, HARMLESS_GAP, LARGE_GAP = 3.0, 0.004, 0.05
POOR_FIT = "its points fit it poorly; look at it in the report"
FLOATING = "some of its points float far off it, where it may lack a part that the others have"


def gap_scores(gaps: FloatArray, sizes: FloatArray) -> FloatArray:
    """Returns each subject's mean gap, on a scale where over one is a poor fit for this cohort."""
    shares = gaps / sizes
    return shares / np.clip(POOR_RATIO * np.median(shares), POOR_RATIO * HARMLESS_GAP, LARGE_GAP)


@dataclass(frozen=True)
class QualityCurves:
    """Entry k is for a model of k + 1 modes. Lower is better in all three."""

    compactness: FloatArray  # variance in those modes, for each point
    generalisation: FloatArray  # mean distance between a subject and its reconstruction by a model of the others
    specificity: FloatArray  # mean distance between a random sample and the nearest subject


def quality_curves(aligned: FloatArray, rng: np.random.Generator) -> QualityCurves:
    """Returns the three curves for superimposed points (subjects, points, dim), in their units."""
    aligned = aligned[evenly_chosen(len(aligned), MOST_SUBJECTS)]
    count, points, dim = aligned.shape
    rows = aligned.reshape(count, -1)
    model = LowRankGaussian.fit(rows)
    modes = min(MOST_MODES, model.rank)

    def distances(differences: FloatArray) -> FloatArray:
        return lengths(differences.reshape(len(differences), points, dim)).mean(axis=1)

    # Leaving out is done on coordinates along the modes, which are far fewer than the points'.
    coordinates = (rows - model.mean) @ model.modes.T
    reduced = LowRankGaussian(np.zeros(model.rank), np.eye(model.rank), model.variances)
    errors = []
    for subject in coordinates[evenly_chosen(count, MOST_LEFT_OUT)]:
        others = reduced.without(subject, count).truncate(modes)
        offset = subject - others.mean
        explained = np.zeros((modes, model.rank))
        explained[: others.rank] = (others.modes @ offset)[:, None] * others.modes
        errors.append(distances((offset - explained.cumsum(axis=0)) @ model.modes))

    draws = rng.standard_normal((DRAWS, modes)) * np.sqrt(model.variances[:modes])
    specificity = []
    for used in range(1, modes + 1):
        nearest = ((coordinates**2).sum(axis=1) - 2 * draws[:, :used] @ coordinates[:, :used].T).argmin(axis=1)
        specificity.append(distances(model.mean + draws[:, :used] @ model.modes[:used] - rows[nearest]).mean())
    return QualityCurves(model.variances[:modes].cumsum() / points, np.mean(errors, axis=0), np.array(specificity))


@dataclass(frozen=True)
class Quality:
    """The description length and the curves by which a model is judged."""

    description_length: float
    curves: QualityCurves

    @classmethod
    def of(cls, aligned: FloatArray, cut: float, seed: int) -> Quality:
        return cls(description_length(aligned, cut), quality_curves(aligned, np.random.default_rng(seed)))
