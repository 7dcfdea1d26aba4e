"""A Markov field of rotations: the one part of equation 8 of Lu, Pizer and Joshi that is not Gaussian.

Against Haar measure, its energy is half the sum of each term's precision times its squared angle: that of the node's
rotation, or that of Rᵢ⁻¹Rⱼ along an edge. Rotations are held as rotation vectors, in which the Gaussian field with the
same precisions is close to it. Chains therefore take steps that leave that Gaussian as it is (preconditioned
Crank-Nicolson), and accept them on the difference. Narrow rotations are then drawn almost independently.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from morphfield.gaussian.markov import MarkovField
from morphfield.geometry.arrays import FloatArray, dots, lengths

WARM_UP_STEPS = 100
WANTED_ACCEPTANCE = 0.35


@dataclass(frozen=True)
class Chains:
    """The last states of a run of MCMC chains, and their statistics."""

    last: FloatArray  # (chains, nodes, 3)
    halves: FloatArray  # (2 · chains, terms): the mean squared angles in each half of each chain
    within: FloatArray  # (terms,): their variance within a half
    steps: int  # in a half
    acceptance: float

    @property
    def squares(self) -> FloatArray:
        """Returns the mean squared angle of each term, over all the chains."""
        return self.halves.mean(axis=0)

    @property
    def r_hat(self) -> float:
        """Returns Gelman and Rubin's ratio on split chains, for the worst term. It falls to one as the chains mix."""
        return float(np.sqrt(1 - 1 / self.steps + self.halves.var(axis=0, ddof=1) / self.within).max())

    @property
    def effective_draws(self) -> float:
        """Returns the effective number of independent draws, for the worst term."""
        between = np.maximum(self.halves.var(axis=0, ddof=1), 1e-300)
        return float((len(self.halves) * (self.within / between + 1)).min())


@dataclass(frozen=True)
class RotationField:
    linear: MarkovField  # of each of the three coordinates

    def squares(self, vectors: FloatArray) -> FloatArray:
        """Returns the squared angle of each term, for rotation vectors (..., nodes, 3)."""
        angles = lengths(vectors)
        scalar, axial = np.cos(angles / 2), vectors * (np.sinc(angles / (2 * np.pi)) / 2)[..., None]
        first, second = self.linear.graph.edges.T
        cosines = scalar[..., first] * scalar[..., second] + dots(axial[..., first, :], axial[..., second, :])
        return np.concatenate([angles, 2 * np.arccos(np.minimum(np.abs(cosines), 1))], axis=-1) ** 2

    def energy(self, vectors: FloatArray) -> FloatArray:
        return self.squares(vectors) @ self.linear.precisions / 2

    def _log_weights(self, vectors: FloatArray) -> FloatArray:
        """Returns the logarithm of this field's unnormalised density over the Gaussian's, both on rotation vectors."""
        angles, flat = lengths(vectors), vectors.mT.reshape(-1, vectors.shape[-2])
        gaussian = (self.linear.graph.squares(flat) @ self.linear.precisions).reshape(-1, 3).sum(axis=1) / 2
        haar = 2 * np.log(np.sinc(np.minimum(angles, np.pi) / (2 * np.pi))).sum(axis=-1)
        return np.where((angles < np.pi).all(axis=-1), gaussian - self.energy(vectors) + haar, -np.inf)

    def _linear_draws(self, rng: np.random.Generator, count: int) -> FloatArray:
        """Returns rotation vectors (count, nodes, 3) drawn from the Gaussian field."""
        return self.linear.sample(rng, 3 * count).reshape(count, 3, -1).mT

    def log_normaliser(self, rng: np.random.Generator, draws: int = 20_000) -> float:
        """Returns the logarithm of the normaliser, by importance sampling.

        Haar measure is scaled to agree with volume among small rotation vectors.
        """
        weights = self._log_weights(self._linear_draws(rng, draws))
        return 3 * self.linear.log_normaliser + float(logsumexp(weights) - np.log(draws))

    def run(self, rng: np.random.Generator, chains: int, steps: int) -> Chains:
        """Runs the chains for `steps` steps in each of two halves, after a warm-up that sets the length of a step."""
        state = self._linear_draws(rng, chains)
        state /= np.maximum(lengths(state) / 3, 1)[..., None]
        weights = self._log_weights(state)
        reach = 1.0
        accepted = 0.0
        sums = np.zeros((2, 2, chains, len(self.linear.precisions)))
        for step in range(-WARM_UP_STEPS, 2 * steps):
            trial = np.sqrt(1 - reach**2) * state + reach * self._linear_draws(rng, chains)
            trial_weights = self._log_weights(trial)
            taken = -rng.exponential(size=chains) < trial_weights - weights
            state[taken], weights[taken] = trial[taken], trial_weights[taken]
            if step < 0:
                reach = min(1.0, reach * np.exp((taken.mean() - WANTED_ACCEPTANCE) / 2))
            else:
                squares = self.squares(state)
                sums[:, step // steps] += squares, squares**2
                accepted += taken.mean() / (2 * steps)
        means, mean_squares = sums.reshape(2, 2 * chains, -1) / steps
        return Chains(state, means, np.maximum((mean_squares - means**2).mean(axis=0), 1e-300), steps, float(accepted))
