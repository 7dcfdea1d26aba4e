"""The pose and points of a closed outline at equal steps, with every start tried at once by Fourier transform."""

import numpy as np
from scipy.special import log_softmax

from morphfield.correspondence.poses.boundaries import WEIGHTS
from morphfield.correspondence.poses.cost import NOISE, TEMPER
from morphfield.correspondence.poses.decision import PoseDecision
from morphfield.correspondence.poses.prior import PosePrior
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline
from morphfield.registration.pose import PoseCandidate

# Starts that are tried between one point and the next.
FINER = 8
MOST_CANDIDATES = 4
_FLIP = np.diag([-1.0, 1.0])


def quick_match(
    template: FloatArray, outline: Outline, hands: tuple[bool, ...], prior: PosePrior | None
) -> tuple[FloatArray, PoseDecision[PoseCandidate]]:
    """Returns the points (n, 2) at equal steps that are nearest the `template` (n, 2), and the decision on their pose.

    `hands` says whether the outline may be plain, mirrored or either. With no `prior`, it is not turned.
    """
    count = len(template) * FINER
    goal = np.zeros(count, complex)
    goal[::FINER] = (template - template.mean(axis=0)) @ [1, 1j]
    spectrum = np.fft.fft(goal / np.linalg.norm(goal)).conj()
    forwards = outline.forwards().at(np.arange(count) / count)
    candidates, residuals, places = [], [], []
    for mirrored in hands:
        # A mirror reverses the direction of travel.
        path, flip = (forwards[::-1], _FLIP) if mirrored else (forwards, np.eye(2))
        curve = (path - path.mean(axis=0)) @ flip @ [1, 1j]
        overlaps = np.fft.ifft(np.fft.fft(curve) * spectrum) * np.sqrt(FINER) / np.linalg.norm(curve)
        fits = overlaps.real if prior is None else np.abs(overlaps)
        peaks = np.flatnonzero((fits >= np.roll(fits, 1)) & (fits >= np.roll(fits, -1)))
        for start in peaks[np.argsort(-fits[peaks], kind="stable")][: MOST_CANDIDATES if prior else 1]:
            turn = 1 if prior is None else np.exp(-1j * np.angle(overlaps[start]))
            rotation = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]]) @ flip
            candidates.append(PoseCandidate(rotation, rotation, prior is None, ()))
            residuals.append(max(1 - fits[start] ** 2, 0) + NOISE**2)
            places.append(path[(start + FINER * np.arange(len(template))) % count])
    costs = TEMPER * sum(WEIGHTS[2]) / 2 * np.log(residuals)
    if prior:
        costs += prior.costs(np.array([candidate.attitude for candidate in candidates]))
    decision = PoseDecision.among(candidates, log_softmax(-costs), False)
    return next(points for points, pose in zip(places, candidates, strict=True) if pose is decision.pose), decision
