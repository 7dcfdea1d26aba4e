"""The stage of a build that learns what `segment` needs, and its entries in model.h5."""

from __future__ import annotations

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import evenly_chosen
from morphfield.geometry.similarity import Similarity
from morphfield.reconstruction.levels import LevelFitter
from morphfield.reconstruction.segmentation import Segmenter
from morphfield.reconstruction.training import MOST_SUBJECTS, Example, learn_appearance
from morphfield.study.completion import fragment_model
from morphfield.study.measures import forms
from morphfield.study.pipeline import Built
from morphfield.study.study import Study
from morphfield.wording import log
from morphfield.work import Map

FEWEST_IMAGES = 3
POOR_DICE = 0.7


def segmenter_of(study: Study) -> Segmenter:
    levels = LevelFitter(study.multiscale, study.model.mean, study.carrier) if study.is_medial else None
    return Segmenter(fragment_model(study, "auto"), study.neighbours, levels)


def with_appearance(built: Built, seed: int, map_: Map) -> Built:
    study, examples = built.study, {}
    for number in evenly_chosen(len(study.ids), MOST_SUBJECTS):
        points = study.points[id_ := study.ids[number]]
        members = [cohort.members[number] for cohort in built.cohorts.values()]
        if (image := members[0].image) and all(member.image for member in members):
            shapes = [member.groomed.shape for member in members]
            to_own = Similarity.between(study.model.mean, points, study.transforms[id_].mirrored)
            examples[number] = Example(image.read, image.pixel, shapes, points, to_own)
    if len(examples) < FEWEST_IMAGES:
        raise InputError(
            f"--appearance needs {FEWEST_IMAGES} or more usable images, and there are {len(examples)}; add more"
        )
    appearance, summary = learn_appearance(
        segmenter_of(study), [*examples.values()], forms(study)[[*examples]], seed, map_
    )
    dice = float(np.max(summary["dice"]))
    log.info("held-out subjects were segmented with a Dice of %.3f", dice)
    if dice < POOR_DICE:
        log.warning("that is poor; check that the images show the object, and are framed and turned alike")
    return built.changed({"appearance": summary | {"images": len(examples)}}, appearance=appearance)
