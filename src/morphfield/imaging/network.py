"""A small neural network as plain arrays, so that it is stored with no pickle."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from morphfield.geometry.arrays import FloatArray, IntArray

HIDDEN = (128, 64)


@dataclass(frozen=True)
class Network:
    weights: tuple[FloatArray, ...]
    biases: tuple[FloatArray, ...]

    def __call__(self, features: FloatArray) -> FloatArray:
        """Returns the log odds (rows, objects) of each object against all else."""
        for weights, biases in zip(self.weights[:-1], self.biases, strict=False):
            features = np.maximum(features @ weights + biases, 0)
        scores = features @ self.weights[-1] + self.biases[-1]
        if scores.shape[1] == 1:
            return scores
        rest = [np.logaddexp.reduce(np.delete(scores, k, axis=1), axis=1) for k in range(1, scores.shape[1])]
        return scores[:, 1:] - np.transpose(rest)


class Trainer:
    """A trainer fits the network over several calls. Class 0 is the background."""

    def __init__(self, classes: int, seed: int) -> None:
        from sklearn.neural_network import MLPClassifier

        self._model: Any = MLPClassifier(HIDDEN, alpha=0.02, batch_size=256, random_state=seed, warm_start=True)
        self._classes = classes

    def trained(self, features: FloatArray, labels: IntArray, rate: float, epochs: int) -> Trainer:
        """Trains for `epochs` more passes from where the last call stopped, and returns this trainer."""
        labels = labels.copy()
        # Every call has to see every class.
        labels[: self._classes] = np.arange(self._classes)
        with warnings.catch_warnings(action="ignore"):
            # scikit-learn turns Ctrl-C into a warning, and would go on with half a network.
            warnings.filterwarnings("error", "Training interrupted")
            self._model.set_params(learning_rate_init=rate, max_iter=epochs, n_iter_no_change=10**6).fit(
                features, labels
            )
        return self

    @property
    def network(self) -> Network:
        return Network(tuple(map(np.copy, self._model.coefs_)), tuple(map(np.copy, self._model.intercepts_)))
