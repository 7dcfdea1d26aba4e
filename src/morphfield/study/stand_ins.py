"""Made-up subjects for a shared model, wherever a method compares a new subject with a cohort.

They are drawn from the model's modes and its aggregates, always with the same seed, and are never stored or shown.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from morphfield.cohort.source import SIDES
from morphfield.correspondence.atlas import ObjectAtlas
from morphfield.correspondence.objective import MOST_MODES
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import BoolArray, FloatArray, centred, rms_radius
from morphfield.geometry.similarity import Similarity
from morphfield.models.point_model import PointModel
from morphfield.models.remainder import Waves
from morphfield.study.parts import StudyObject
from morphfield.study.records import Record
from morphfield.study.shared import Aggregates
from morphfield.study.study import Study

STAND_INS = 100


def waves_of(study: Study) -> Waves:
    mean = study.model.mean
    return Waves.on(mean, study.normals if len(study.model.cells) else np.zeros_like(mean))


def with_stand_ins(study: Study) -> Study:
    """Returns a shared model with stand-ins for subjects, and any other study as it is."""
    if study.shared is None:
        return study
    study = among_stand_ins(study, study.model, study.shared, waves_of(study))
    objects = {name: replace(item, atlas=_with_modes(item, study.mirrored)) for name, item in study.objects.items()}
    return replace(study, objects=objects)


def _with_modes(item: StudyObject, mirrored: BoolArray) -> ObjectAtlas:
    """Returns the atlas with modes for the description length: the model's, and the stand-ins' beyond those."""
    model, reference = item.model, item.atlas.reference
    aligned = np.array(list(map(model.superimpose, item.points, mirrored))).reshape(STAND_INS, -1)
    beyond = (aligned - model.gaussian.instance(model.gaussian.project(aligned))) / np.sqrt(STAND_INS)
    laid, mean = Similarity.between(model.mean, reference.mean, None), reference.shapes.mean
    factor = np.vstack([model.gaussian.factor, beyond]).reshape(-1, *model.mean.shape) @ laid.rotation.T * laid.scale
    factor = factor.reshape(len(factor), -1)
    # A preshape has no size.
    shapes = LowRankGaussian.from_factor(mean, factor - np.outer(factor @ mean, mean) / (mean @ mean))
    return replace(item.atlas, reference=replace(reference, shapes=shapes.truncate(MOST_MODES)))


def without_stand_ins(study: Study) -> Study:
    return study.of_subjects([]) if study.shared else study


def among_stand_ins(study: Study, model: PointModel, shared: Aggregates, waves: Waves) -> Study:
    """Returns the study with subjects that are drawn from this `model` and these aggregates."""
    rng = np.random.default_rng(0)
    forms = _drawn_forms(model, shared, waves, rng)
    if posture := study.posture:
        forms = centred(posture.posed(forms, turns=rng.normal(0, posture.spreads, (STAND_INS, *posture.spreads.shape))))
    poses = list(map(Similarity.turning, shared.poses.sample(rng, STAND_INS)))
    ids = [f"stand-in {number:03}" for number in range(STAND_INS)]
    columns = {}
    if shared.other_side:
        radii = rms_radius(forms[::2]).tolist()
        poses[1::2] = [shared.other_side.beside(*first, rng) for first in zip(poses[::2], radii, strict=True)]
    if study.is_paired:
        columns = {"subject": np.repeat(ids[::2], 2), "side": np.tile(SIDES, STAND_INS // 2)}
        ids = [f"{owner}_{side}" for owner, side in zip(*columns.values(), strict=True)]
    points = np.array([pose(form) for pose, form in zip(poses, forms, strict=True)])
    coordinates = replace(study.space, scale=shared.pixel_length)

    def records(part: FloatArray) -> tuple[Record, ...]:
        rows = zip(poses, rms_radius(part).tolist(), strict=True)
        return tuple(Record("ok", "", "", pose.mirrored, coordinates, size) for pose, size in rows)

    parts = {name: part.swapaxes(0, 1) for name, part in study.by_object(points.swapaxes(0, 1)).items()}
    no_scores = np.zeros((STAND_INS, 0))
    return replace(
        study,
        objects={
            name: replace(item, points=parts[name], records=records(parts[name]), scores=no_scores)
            for name, item in study.objects.items()
        },
        complex=study.complex and replace(study.complex, records=records(points), scores=no_scores),
        ids=tuple(ids),
        shared=shared,
        transforms={
            id_: study.model.transform_to(own_points, pose.mirrored)
            for id_, own_points, pose in zip(ids, points, poses, strict=True)
        },
        covariates=pd.DataFrame(columns, pd.Index(ids, name="id")),
    )


def _drawn_forms(model: PointModel, shared: Aggregates, waves: Waves, rng: np.random.Generator) -> FloatArray:
    """Returns centred shapes (stand-ins, points, dim), each at its own size. Of pairs, the two follow each other."""
    moves = shared.remainder.sample(waves, rng, STAND_INS).reshape(STAND_INS, -1)
    scores = rng.standard_normal((STAND_INS, model.gaussian.rank + 1))
    if shared.other_side:
        of_shape, of_size = shared.other_side.correlations
        for values, correlation in ((moves, of_shape), (scores[:, 1:], of_shape), (scores[:, :1], of_size)):
            values[1::2] = correlation * values[::2] + np.sqrt(1 - correlation**2) * values[1::2]
    # The draws are given just the model's mean and spread, so that the seed hardly matters.
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    moves -= moves.mean(axis=0)
    modes = model.gaussian.modes
    shapes = centred(model.instance(scores[:, 1:]) + (moves - moves @ modes.T @ modes).reshape(-1, *model.mean.shape))
    if model.size is None:
        return shapes
    sizes = np.exp(model.size.log_mean + scores @ np.append(model.size.spread, model.size.slopes))
    return shapes * (sizes / rms_radius(shapes))[:, None, None]
