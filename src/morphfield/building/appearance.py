"""The stage of a build that learns what `segment` needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Subject
from morphfield.reconstruction.ranking import RIGHT_DICE
from morphfield.reconstruction.training import learn_appearance
from morphfield.reconstruction.trials import Example
from morphfield.study.levels import forms
from morphfield.study.priors import segmenter_of
from morphfield.study.study import Study
from morphfield.wording import log
from morphfield.work import Map

FEWEST_IMAGES = 3


def with_appearance(study: Study, subjects: Sequence[Subject], map_: Map) -> Study:
    """Returns the study with an appearance model, learned from these of its `subjects` and their images."""
    examples = {}
    for subject in subjects:
        if image := subject.image:
            points, shapes = study.points[subject.id], list(subject.shapes.values())
            to_own = Similarity.between(study.model.mean, points, study.transforms[subject.id].mirrored)
            number = study.ids.index(subject.id)
            examples[number] = Example(image.read, image.pixel, shapes, points, to_own, int(study.persons[number]))
    if len(examples) < FEWEST_IMAGES:
        raise InputError(
            f"`appearance` needs {FEWEST_IMAGES} or more usable images, and there are {len(examples)}; add more"
        )
    appearance, summary = learn_appearance(
        segmenter_of(study),
        [*examples.values()],
        forms(study, as_posed=True)[[*examples]],
        study.model.gaussian.factor.reshape(study.model.modes.shape),
        study.settings.seed,
        map_,
    )
    dice = float(np.max(summary["dice"]))
    log.info("held-out subjects were segmented with a Dice of %.3f", dice)
    if dice < RIGHT_DICE:
        log.warning("that is poor; check that the images show the object, and are framed and turned alike")
    provenance = replace(study.provenance, appearance=summary | {"images": len(examples)})
    return replace(study, appearance=appearance, provenance=provenance)
