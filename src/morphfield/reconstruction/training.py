"""Learning the appearance from a cohort's images, and from held-out ones how far to trust it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from morphfield.geometry.arrays import FloatArray, IntArray, evenly_chosen, rms_radius
from morphfield.geometry.raster import voxelised
from morphfield.geometry.shape import moved_together
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.imaging.network import Trainer
from morphfield.imaging.views import resampled, standardised, values_at
from morphfield.models.form_prior import FormPrior
from morphfield.reconstruction.appearance import Appearance, Frame
from morphfield.reconstruction.localiser import Localiser, Sighting, template_grid
from morphfield.reconstruction.ranking import RIGHT_DICE, Ranking
from morphfield.reconstruction.segmentation import Segmenter
from morphfield.reconstruction.trials import BALANCES, Example, Trial, trial_of
from morphfield.registration.warp import farthest_first
from morphfield.work import Map

MOST_SUBJECTS = 200
# Each view is of one subject, warped towards a shape from the model, from a wrong guess and with another contrast.
VIEWS, SAMPLES = 192, 1250
WARP_POINTS, MOST_MODES = 80, 30
# In this share of the views the object has shrunk, and left a gap that is filled with something dark or bright.
WITH_A_GAP = 0.2
# The standard deviation of the logarithm of its size, beside its surroundings.
GROWTH = 0.07
# Each fold of the individuals is held out in turn, and one scan of each is tried.
FOLDS, MOST_TRIED = 3, 39
# Decoys of each kind, and the most scans that they are made from.
DECOYS, MOST_DECOY_SCANS = 20, 10
# The Markov fields hold a shape more tightly than the point model does.
LEAST_MEDIAL_BALANCE = 3.0
# Learning rates and passes: before the held-out subjects join, and after.
FIRST, LAST = (((0.002, 2), (0.0004, 1)), ((0.001, 2), (0.0002, 1)))
# Standard deviations of a first guess's error: a shift as a share of the reach, radians, and a logarithm.
SHIFT, TURN, ZOOM = 0.25, 0.08, 0.05


def _image_summary(frame: Frame, example: Example) -> tuple[Sighting, FloatArray, FloatArray]:
    """Returns where the example lies in its image, its part of the localiser's template, and its profiles."""
    image, guess = example.read(), moved_together(frame.shapes, example.to_own.inverse()(example.points))
    view, covered = resampled(image, template_grid(frame.mean, float(rms_radius(frame.mean))), example.to_own)
    profiles = frame.looked_at(image, example.to_own, guess).profiles(guess)
    return Sighting.of(image, example.to_own), standardised(view, covered).values, profiles


def _displacement_field(grid: Volume, places: FloatArray, moves: FloatArray, reach: float) -> FloatArray:
    """Returns a move (..., dim) at every voxel: that of the places near it, fading away from them."""
    dim, size = places.shape[1], grid.values.shape
    coarse = np.indices([length // 3 + 2 for length in size])
    squares = cdist(grid.to_world(3 * coarse.reshape(dim, -1).T), places, "sqeuclidean") / reach**2
    broad = np.exp(-np.minimum(squares, 40, dtype=np.float32) / 4)
    weights = np.square(np.square(np.square(broad))) + 0.02 * broad
    field = (weights @ moves.astype(np.float32) / (weights.sum(axis=1, keepdims=True) + 0.05)).T.reshape(coarse.shape)
    for axis, length in enumerate(size, start=1):
        below, share = np.divmod(np.arange(length) / 3, 1)
        low, high = (field.take(below.astype(int) + k, axis=axis) for k in (0, 1))
        field = low + (high - low) * share.reshape(-1, *[1] * (dim - axis))
    return np.moveaxis(field, 0, -1)


def _with_another_contrast(values: FloatArray, labels: IntArray, rng: np.random.Generator) -> FloatArray:
    """Returns the image with a random contrast, noise and blur, and sometimes with a gap beside the objects."""
    if rng.random() < WITH_A_GAP:
        side = ndimage.gaussian_filter(rng.standard_normal(values.shape), 4)
        gap = (labels == 0) & (ndimage.distance_transform_edt(labels == 0) < 1.2 + side / side.std())
        values = values + ndimage.gaussian_filter(1.0 * gap, 0.5) * (
            np.quantile(values, rng.choice([0.01, 0.99])) - values
        )
    values = values * rng.normal(1, 0.1) + rng.normal(0, 0.1)
    values += rng.normal(0, 0.06) * np.minimum(values**2, 4) + rng.uniform(0, 0.1) * rng.standard_normal(values.shape)
    return ndimage.gaussian_filter(values, rng.uniform(0, 0.6)).astype(np.float32)


def _training_samples(
    frame: Frame, modes: FloatArray, views: int, example: Example, rng: np.random.Generator
) -> tuple[FloatArray, IntArray]:
    """Returns the features and labels of voxels drawn from `views` randomly altered views of one example.

    The `modes` (k, points, dim) are each one standard deviation long.
    """
    image = example.read()
    dim = frame.mean.shape[1]
    to_model = example.to_own.inverse()
    points = to_model(example.points)
    controls = farthest_first(frame.mean, min(WARP_POINTS * len(frame.shapes), len(frame.mean)))
    spreads = np.repeat([SHIFT * frame.reach, TURN, ZOOM], [dim, 2 * dim - 3, 1])
    solids = [voxelised(shape.transformed(to_model), frame.voxel / 2) for shape in example.shapes]
    solids = [replace(solid, values=ndimage.gaussian_filter(solid.values.astype(np.float32), 0.5)) for solid in solids]
    rows = []
    for _ in range(views):
        wrongness = rng.uniform(0.4, 1.2)
        drawn = frame.mean + np.tensordot(rng.standard_normal(len(modes)), modes, 1)
        error = Similarity.exp(wrongness * rng.normal(0, spreads))
        share = rng.uniform(0, 1)
        zoom = Similarity.scaling(dim, float(np.exp(rng.normal(0, GROWTH))))
        target = frame.mean + np.sqrt(1 - share**2) * (points - frame.mean) + share * (drawn - frame.mean)
        guess = moved_together(frame.shapes, target + min(wrongness + 0.1, 1) * (frame.mean - target))
        grid, places = frame.grid(guess), error.inverse()(target[controls])
        moves = _displacement_field(grid, places, error.inverse()(zoom(points[controls])) - places, frame.reach)
        look = frame.looked_at(image, error.then(example.to_own), guess, moves)
        sources = error(grid.to_world(np.argwhere(look.near)) + moves[look.near])
        labels = look.solids.argmax(axis=0) + look.solids.any(axis=0)
        labels[look.near] = np.argmax(
            [np.full(len(sources), 0.5), *(values_at(solid, sources) for solid in solids)], axis=0
        )
        look = replace(look, view=replace(look.view, values=_with_another_contrast(look.view.values, labels, rng)))
        voxels = np.argwhere(look.near & look.covered)
        at_edge = ndimage.maximum_filter(labels, 5) != ndimage.minimum_filter(labels, 5)
        probabilities = 0.3 + at_edge[tuple(voxels.T)]
        voxels = voxels[rng.choice(len(voxels), SAMPLES, p=probabilities / probabilities.sum())]
        rows.append((look.features(voxels), labels[tuple(voxels.T)]))
    return np.vstack([features for features, _ in rows]), np.concatenate([labels for _, labels in rows])


def learn_appearance(
    segmenter: Segmenter, examples: Sequence[Example], forms: FloatArray, modes: FloatArray, seed: int, map_: Map
) -> tuple[Appearance, dict[str, Any]]:
    """Returns the appearance learned from the examples, and how the held-out subjects fared.

    `forms` are those of the examples, and `modes` are the model's.
    """
    rng = np.random.default_rng(seed)
    frame = Frame.of(
        segmenter.model.shapes, float(np.median([example.pixel / example.to_own.scale for example in examples]))
    )
    summaries = map_("Looking at the images", partial(_image_summary, frame), examples)
    views = partial(_training_samples, frame, modes[:MOST_MODES], math.ceil(VIEWS / len(examples)))
    samples = map_("Sampling the images", views, examples, rng.spawn(len(examples)))
    radius = float(rms_radius(frame.mean))

    def learned(trainer: Trainer, among: IntArray, schedule: Sequence[tuple[float, int]]) -> tuple[Trainer, Appearance]:
        """Trains a network further on the examples `among`, and returns its trainer and the appearance."""
        features, labels = np.vstack([samples[k][0] for k in among]), np.concatenate([samples[k][1] for k in among])
        sightings, templates, profiles = zip(*(summaries[k] for k in among), strict=True)
        for rate, passes in schedule:
            (trainer,) = map_("Learning the appearance", partial(trainer.trained, features, labels), [rate], [passes])
        template = replace(template_grid(frame.mean, radius), values=np.mean(templates, axis=0))
        profile = np.mean(profiles, axis=0)
        profile /= max(float(np.linalg.norm(profile)), 1e-6)
        localiser, untried = Localiser.of(template, radius, sightings), Ranking.of([], [])
        return trainer, Appearance(frame.voxel, localiser, trainer.network, profile, 1.0, untried, 1.0, 1.0)

    folds, tried, decoy_starts = _plan([example.individual for example in examples])
    trials: list[Trial] = []
    for fold in range(FOLDS):
        rest, held_out = np.flatnonzero(folds != fold), tried[folds[tried] == fold]
        trainer, appearance = learned(Trainer(len(frame.shapes) + 1, seed), rest, FIRST)
        model = replace(segmenter.model, prior=FormPrior.of(forms[rest], segmenter.model.prior.free_size))
        # The multi-scale model has seen the held-out subjects, and would be trusted too far if it were tried on them.
        trial = partial(trial_of, replace(segmenter, model=model, levels=None), appearance)
        arguments = [examples[k] for k in held_out], decoy_starts[held_out].tolist(), rng.spawn(len(held_out))
        trials += map_("Segmenting held-out subjects", trial, *arguments)
    dice = np.mean([trial.dice for trial in trials], axis=0)
    best = int(dice.argmax())
    ranking = Ranking.of(
        [float(trial.scores[best]) for trial in trials if trial.dice[best] >= RIGHT_DICE],
        [score for trial in trials for score in trial.decoy_scores],
    )
    appearance = replace(
        learned(trainer, np.arange(len(examples)), LAST)[1],
        usual_correlation=max(float(np.median([trial.correlations[best] for trial in trials])), 0.1),
        ranking=ranking,
        balance=BALANCES[best],
        medial_balance=max(BALANCES[best], LEAST_MEDIAL_BALANCE),
    )
    return appearance, {"held_out": len(trials), "balances": BALANCES, "dice": dice.tolist()}


def _plan(individuals: Sequence[int]) -> tuple[IntArray, IntArray, IntArray]:
    """Returns each example's fold, the examples that are tried, and how many decoys of a kind each example gives.

    An individual's scans share a fold, unless there are fewer individuals than folds.
    """
    is_enough = len(set(individuals)) >= FOLDS
    _, firsts, numbers = np.unique(
        individuals if is_enough else range(len(individuals)), return_index=True, return_inverse=True
    )
    chosen = np.array(evenly_chosen(len(firsts), MOST_TRIED))
    folds = np.arange(len(firsts)) % FOLDS
    folds[chosen] = np.arange(len(chosen)) % FOLDS
    sources = firsts[chosen][evenly_chosen(len(chosen), MOST_DECOY_SCANS)]
    decoy_starts = np.zeros(len(individuals), int)
    decoy_starts[sources] = math.ceil(DECOYS / len(sources))
    return folds[numbers], firsts[chosen], decoy_starts
