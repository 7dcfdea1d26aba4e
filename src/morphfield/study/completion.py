"""Completing fragments with a study's model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import pandas as pd

from morphfield.correspondence.pose_choice import MIXED_HANDS, PoseRule
from morphfield.errors import InputError
from morphfield.geometry.arrays import evenly_chosen
from morphfield.geometry.shape import enclosed
from morphfield.reconstruction.fragments import FragmentModel
from morphfield.reconstruction.patch import Patch
from morphfield.reconstruction.prior import FormPrior
from morphfield.study.measures import forms
from morphfield.study.newcomers import MedialFitter, Placed
from morphfield.study.reading import Member
from morphfield.study.study import Study

PRIOR_SUBJECTS = 200
# A cut face can be a third of a fragment. Beyond this share, it is the fit that failed.
MOST_UNEXPLAINED = 0.45


def fragment_model(study: Study, rule: PoseRule) -> FragmentModel:
    if not len(study.model.cells):
        raise InputError(
            "the study is of landmarks, which have no boundary; missing ones are estimated without --partial"
        )
    return FragmentModel(
        FormPrior.of(forms(study)[evenly_chosen(len(study.ids), PRIOR_SUBJECTS)], not study.has_size),
        [*study.shapes_of(study.model.mean).values()],
        study.summary["shared_pose"] and rule == "auto",
        study.summary["mirrored"] >= MIXED_HANDS * len(study.ids),
        study.summary["quality"]["mean_gap"],
    )


@dataclass(frozen=True)
class Completer:
    model: FragmentModel
    keep_pose: bool
    medial: MedialFitter

    @classmethod
    def of(cls, study: Study, rule: PoseRule) -> Completer:
        return cls(fragment_model(study, rule), rule == "keep", MedialFitter.of(study))

    def __call__(self, members: dict[str, Member], mirrored: bool | None) -> dict[str, Placed] | str:
        fragment = Patch.of([member.groomed.shape.bare() for member in members.values()])
        resolution = max(member.groomed.resolution for member in members.values())
        found = self.model.completed(fragment, resolution, mirrored, self.keep_pose)
        if found.unexplained > MOST_UNEXPLAINED:
            return (
                f"the model cannot explain {found.unexplained:.0%} of it; check its unit, and that it is of this object"
            )
        placed, shapes, start = {}, {}, 0
        for name, shape in zip(members, self.model.shapes, strict=True):
            own = slice(start, start := start + len(shape.points))
            arrays = {"uncertainty": found.uncertainty[own], "observed": 1.0 * found.observed[own]}
            placed[name] = Placed(found.points[own], found.mirrored, [], arrays=arrays)
            shapes[name] = shape.moved(found.points[own]).forwards()
        return self.medial(placed, shapes)

    @staticmethod
    def with_measures(new: Study) -> Study:
        """The area or volume is that of the completed shape."""
        table = new.subjects.copy()
        sizes = {id_: sum(map(enclosed, new.shapes_of(points).values())) for id_, points in new.points.items()}
        table["area" if new.summary["dim"] == 2 else "volume"] = pd.Series(sizes)
        table.insert(
            table.columns.get_loc("mode_1"), "observed_share", pd.Series(new.maps["observed"].mean(axis=1), new.ids)
        )
        return replace(new, subjects=table)
