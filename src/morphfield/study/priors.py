"""A study's model as the prior for completing a fragment and for segmenting an image."""

from __future__ import annotations

from morphfield.errors import InputError
from morphfield.geometry.arrays import IntArray, evenly_chosen
from morphfield.models.form_prior import FormPrior
from morphfield.options.groups import PoseRule
from morphfield.reconstruction.fragments import FragmentModel
from morphfield.reconstruction.levels import LevelFitter
from morphfield.reconstruction.segmentation import Segmenter
from morphfield.study.levels import forms
from morphfield.study.study import Study

PRIOR_SUBJECTS = 200
# From this share of mirrored subjects on, a fragment may as well be of either hand.
MIXED_HANDS = 0.15


def fragment_model(study: Study, rule: PoseRule, members: IntArray | None = None) -> FragmentModel:
    """Returns the prior for completing fragments, from these `members` or else from an even choice of subjects."""
    if not len(study.model.cells):
        raise InputError(
            "the study is of landmarks, which have no boundary; missing ones are estimated without `partial`"
        )
    rows = evenly_chosen(len(study.ids), PRIOR_SUBJECTS) if members is None else members
    return FragmentModel(
        FormPrior.of(forms(study, as_posed=True)[rows], not study.has_size),
        [*study.shapes_of(study.model.mean).values()],
        study.shared_pose and rule == "auto",
        bool(study.mirrored.mean() >= MIXED_HANDS),
        study.persons[rows],
    )


def segmenter_of(study: Study) -> Segmenter:
    """Returns a segmenter whose prior is made of the subjects that shape the modes."""
    # The multi-scale model knows only the mean posture.
    by_levels = study.is_medial and not study.posture
    levels = LevelFitter(study.multiscale, study.medial_points, study.carrier) if by_levels else None
    return Segmenter(fragment_model(study.modelled_subjects, "auto"), study.neighbours, levels)
