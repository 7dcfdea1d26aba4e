"""Completing fragments with a study's model."""

from dataclasses import replace

import numpy as np

from morphfield.correspondence.atlas import Registered, RegisteredObject
from morphfield.correspondence.pose_choice import MIXED_HANDS
from morphfield.errors import InputError
from morphfield.geometry.arrays import evenly_chosen
from morphfield.geometry.shape import enclosed
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Excluded, Subject
from morphfield.options.groups import PoseRule
from morphfield.reconstruction.fragments import FragmentModel
from morphfield.reconstruction.patch import Patch
from morphfield.reconstruction.prior import FormPrior
from morphfield.study.levels import forms
from morphfield.study.study import Study

PRIOR_SUBJECTS = 200
# A cut face can be a third of a fragment. Beyond this share, it is the fit that failed.
MOST_UNEXPLAINED = 0.45


def fragment_model(study: Study, rule: PoseRule) -> FragmentModel:
    if not len(study.model.cells):
        raise InputError(
            "the study is of landmarks, which have no boundary; missing ones are estimated without `partial`"
        )
    return FragmentModel(
        FormPrior.of(forms(study)[evenly_chosen(len(study.ids), PRIOR_SUBJECTS)], not study.has_size),
        [*study.shapes_of(study.model.mean).values()],
        study.shared_pose and rule == "auto",
        bool(study.mirrored.mean() >= MIXED_HANDS),
        float(np.nan_to_num(study.whole.column("mean_gap")).mean()),
    )


def completed(model: FragmentModel, keep_pose: bool, subject: Subject) -> Registered | Excluded:
    """The subject keeps the fragment's shape, and takes the area or volume of the whole."""
    resolution = max(groomed.resolution for groomed in subject.objects.values())
    found = model.completed(Patch.of([*subject.shapes.values()]), resolution, subject.mirrored, keep_pose)
    if found.unexplained > MOST_UNEXPLAINED:
        return subject.excluded(
            f"the model cannot explain {found.unexplained:.0%} of it; check its unit, and that it is of this object"
        )
    objects, sizes, start = {}, {}, 0
    for name, shape in zip(subject.objects, model.shapes, strict=True):
        own = slice(start, start := start + len(shape.points))
        maps = {"uncertainty": found.uncertainty[own], "observed": 1.0 * found.observed[own]}
        objects[name], sizes[name] = (
            RegisteredObject(found.points[own], maps=maps),
            enclosed(shape.moved(found.points[own])),
        )
    rotation = Similarity.between(found.points, model.prior.mean, found.mirrored).rotation
    return Registered(subject.changed(lambda name, groomed: replace(groomed, enclosed=sizes[name])), rotation, objects)
