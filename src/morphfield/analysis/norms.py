"""What is usual for many responses at once, given covariates and a site. See docs/methods/new-subjects.md."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from morphfield.analysis.linear_model import person_means, summing
from morphfield.geometry.arrays import FloatArray, IntArray

# A site's shift is normal with one of these SDs, which are in SDs of individuals. Their shares make the tail heavy.
SITE_SPREADS = np.geomspace(0.02, 10, 19)
SITE_FREEDOM = 3
# Before any site is seen, the scale of the sites' shifts is half-Cauchy with this median.
USUAL_SITE_SCALE = 0.25


@dataclass(frozen=True)
class Shift:
    """A shift is what is known of a site's offset from the average site, in SDs of individuals."""

    mean: FloatArray  # (..., responses)
    variance: FloatArray


@dataclass(frozen=True)
class Expected:
    """Student's t distributions, with arrays (rows, responses)."""

    centre: FloatArray
    scale: FloatArray
    freedom: FloatArray

    def z(self, values: FloatArray) -> FloatArray:
        """Returns the normal scores that have the values' centiles. They are NaN where the cohort does not vary."""
        t = (values - self.centre) / np.where(self.scale > 1e-9 * np.abs(self.centre), self.scale, np.nan)
        return -np.sign(t) * special.ndtri(np.maximum(special.stdtr(self.freedom, -np.abs(t)), 1e-300))

    def quantile(self, share: float) -> FloatArray:
        """Returns the values that this share of the population lies below."""
        freedoms, places = np.unique(self.freedom, return_inverse=True)
        return self.centre + self.scale * special.stdtrit(freedoms, share)[places].reshape(self.freedom.shape)


@dataclass(frozen=True)
class Norm:
    """A norm is a regression of each response's mean and log variance, and a population of sites."""

    middle: FloatArray  # (columns,): the cohort's mean of each
    inverse: FloatArray  # (columns, columns): the covariance of the slopes, for unit variance
    mean: FloatArray  # (responses,): at the middle, in the average site
    slopes: FloatArray  # (columns, responses)
    spread: FloatArray  # (responses,): the SD of individuals within a site, over the whole cohort
    freedom: float
    log_variance: FloatArray  # (1 + columns, responses): a constant and slopes, relative to the spread
    squares: FloatArray  # (columns,): the sums of squares about the middle
    site_means: FloatArray  # (sites, responses): in spreads, from the mean
    site_counts: FloatArray  # (sites,): individuals
    site_shares: FloatArray  # (SITE_SPREADS, responses)

    @classmethod
    def of(
        cls,
        values: FloatArray,
        columns: FloatArray,
        weights: FloatArray,
        sites: IntArray | None = None,
        may_widen: IntArray | None = None,
    ) -> Norm:
        """Returns the norm of values (rows, responses) on columns (rows, k), which hold no constant.

        The `weights` (rows,) are those of `row_weights`. The spread may change with the columns in `may_widen`.
        """
        sites = np.zeros(len(values), dtype=int) if sites is None else sites
        counts, middle = np.bincount(sites, weights).astype(float), weights @ columns / weights.sum()
        columns = columns - middle
        within = within_sites(columns, weights, sites)
        squares = weights @ columns**2
        lengths = np.sqrt(np.outer(squares, squares)) + 1e-300
        inverse = np.linalg.pinv(within.T * weights @ within / lengths, 1e-10, hermitian=True) / lengths
        slopes = inverse @ (within.T * weights @ values)
        adjusted = values - columns @ slopes
        means = summing(sites) @ (weights[:, None] * adjusted) / counts[:, None]
        residuals = adjusted - means[sites]
        leverages = (within @ inverse * within).sum(axis=1) + 1 / counts[sites]
        freedom = float(weights @ (1 - leverages))
        spread = np.sqrt(weights @ residuals**2 / freedom) + 1e-100
        mean, shares = _population_of_sites(means / spread, counts)
        told = leverages < 0.9
        ratios = (residuals[told] / spread) ** 2 / (1 - leverages[told, None])
        log_variance = _log_variance(ratios, columns[told], weights[told], [] if may_widen is None else list(may_widen))
        offsets = means / spread - mean
        return cls(
            middle, inverse, mean * spread, slopes, spread, freedom, log_variance, squares, offsets, counts, shares
        )

    def centre(self, columns: FloatArray) -> FloatArray:
        """Returns the means (rows, responses) in the average site."""
        return self.mean + (columns - self.middle) @ self.slopes

    def leverage(self, columns: FloatArray) -> FloatArray:
        """Returns the variance (rows, 1) that the slopes' errors add, in variances of individuals."""
        return ((columns - self.middle) @ self.inverse * (columns - self.middle)).sum(axis=1, keepdims=True)

    def expected(self, columns: FloatArray, shift: Shift | None = None) -> Expected:
        """Returns the distributions of new individuals. With no `shift`, they come from where the cohort did."""
        centred = columns - self.middle
        variance = np.exp(np.clip(self.log_variance[0] + centred @ self.log_variance[1:], -30, 30))
        offset, doubt = (shift.mean, shift.variance) if shift else (0.0, 1 / self.site_counts.sum())
        # A spread that was fitted to change is less sure, and most so far from the middle.
        freedom = 1 / (1 / self.freedom + centred**2 / (self.squares + 1e-300) @ (self.log_variance[1:] != 0))
        scale = self.spread * np.sqrt(variance + self.leverage(columns) + doubt)
        return Expected(self.centre(columns) + self.spread * offset, scale, freedom)

    def shift(self, total: FloatArray, count: float) -> Shift:
        """Returns a site's shift, from the sum (responses,) of the residuals of `count` of its individuals, in spreads.

        Its variance is that of the normal which gives a further individual the same 95% range.
        """
        priors = SITE_SPREADS[:, None] ** 2 * (1 + 1 / len(self.site_counts)) + 1 / self.site_counts.sum()
        variances = priors / (1 + count * priors)
        means = variances * total
        shares = special.softmax(np.log(self.site_shares) + (np.log(variances / priors) + means * total) / 2, axis=0)
        mean, widths = (shares * means).sum(axis=0), np.sqrt(1 + variances)
        low, high, reach = np.zeros_like(mean), np.full_like(mean, 3.0), special.ndtri(0.975)
        for _ in range(14):
            trial = (low + high) / 2
            ends = [(side * (means - mean) - reach * np.exp(trial)) / widths for side in (1, -1)]
            is_narrow = (shares * special.ndtr(ends)).sum(axis=(0, 1)) > 0.05
            low, high = np.where(is_narrow, trial, low), np.where(is_narrow, high, trial)
        return Shift(mean, np.expm1(low + high))

    def shifts(
        self, values: FloatArray, columns: FloatArray, sites: IntArray, persons: IntArray, controls: IntArray
    ) -> Shift:
        """Returns the shift (rows, responses) of each new row's site, from the cohort and the rows of `controls`.

        Sites that are numbered beyond the cohort's are new. No row of an individual bears on its own shift.
        """
        residuals = (values[controls] - self.centre(columns[controls])) / self.spread
        means, variances = np.zeros_like(values), np.zeros_like(values)
        for site in np.unique(sites):
            count = float(self.site_counts[site]) if site < len(self.site_counts) else 0.0
            total = count * self.site_means[site] if count else np.zeros(values.shape[1])
            here = sites[controls] == site
            healthy, numbers = np.unique(persons[controls][here], return_inverse=True)
            parts = person_means(residuals[here], numbers) if len(healthy) else residuals[:0]
            total, count = total + parts.sum(axis=0), count + len(healthy)
            cases = [(~np.isin(persons, healthy), total, count)]
            cases += [(persons == person, total - part, count - 1) for person, part in zip(healthy, parts, strict=True)]
            for rows, *evidence in cases:
                if (chosen := rows & (sites == site)).any():
                    shift = self.shift(*evidence)  # type: ignore[arg-type]
                    means[chosen], variances[chosen] = shift.mean, shift.variance
        return Shift(means, variances)


def row_weights(persons: IntArray) -> FloatArray:
    """Returns weights (rows,) with which individuals count alike, however many rows they have."""
    return 1 / np.bincount(persons)[persons]


def within_sites(columns: FloatArray, weights: FloatArray, sites: IntArray) -> FloatArray:
    """Returns the columns (rows, k), less their means in each site."""
    return columns - (summing(sites) @ (weights[:, None] * columns) / np.bincount(sites, weights)[:, None])[sites]


def _population_of_sites(means: FloatArray, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Returns the centre (responses,) of sites' means (sites, responses), and the shares of `SITE_SPREADS`.

    Shifts follow Student's t. Its scale is integrated out, so a few sites leave a wide population.
    """
    sites, scales = len(counts), SITE_SPREADS[:, None]
    ratios = (scales / SITE_SPREADS) ** 2
    mixtures = special.softmax(SITE_FREEDOM / 2 * (np.log(ratios) - ratios), axis=1)
    evidence = np.log(scales / (1 + (scales / USUAL_SITE_SCALE) ** 2)) + np.zeros(means.shape[1])
    centre = np.median(means, axis=0)
    for _ in range(5):
        precisions = 1 / (1 / counts[:, None] + (np.median((means - centre) ** 2, axis=0) + (means - centre) ** 2) / 2)
        centre = (precisions * means).sum(axis=0) / precisions.sum(axis=0)
    # The centre takes up one site's worth of the evidence.
    left = 1 - 1 / sites
    for mean, count in zip(means, counts, strict=True) if left else ():
        variances = scales**2 + 1 / count
        densities = np.exp(-((mean - centre) ** 2) / left / variances / 2) / np.sqrt(variances)
        evidence += left * np.log(mixtures @ densities + 1e-300)
    return centre, mixtures.T @ special.softmax(evidence, axis=0) + 1e-300


def _log_variance(ratios: FloatArray, columns: FloatArray, weights: FloatArray, candidates: list[int]) -> FloatArray:
    """Returns the constant and slopes (1 + k, responses) of the logarithm of squared residuals' mean.

    A column gets a slope if Koenker's statistic, which heavy tails do not inflate, passes Schwarz's criterion by 2.
    """
    count, fitted = weights.sum(), np.zeros((1 + columns.shape[1], ratios.shape[1]))
    columns = np.column_stack([np.ones(len(columns)), columns])
    squares, excess = weights @ columns**2 + 1e-300, ratios - weights @ ratios / count
    statistics = (columns.T * weights @ excess) ** 2 / squares[:, None] / (weights @ excess**2 / count + 1e-300)
    chosen = {1 + k: statistics[1 + k] > np.log(count) + 2 for k in candidates}
    changing = np.flatnonzero(np.any([np.zeros(ratios.shape[1], dtype=bool), *chosen.values()], axis=0))
    for _ in range(30):
        for k, is_chosen in ({0: np.ones(ratios.shape[1], dtype=bool)} | chosen).items():
            errors = ratios[:, changing] * np.exp(-columns @ fitted[:, changing]) - 1
            limit = np.sqrt(count / squares[k]) / 2
            step = np.clip(columns[:, k] * weights @ errors / squares[k], -limit, limit)
            fitted[k, changing] += 0.7 * step * is_chosen[changing]
    return fitted
