"""Reading, registering and dropping each subject in one piece of work, for `fit` and for large cohorts.

Time then grows with the number of subjects, and memory holds only their points.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

from morphfield.building.medial import MedialFitter
from morphfield.cohort.defects import cut_off
from morphfield.cohort.enrolment import Enrolment
from morphfield.cohort.intake import Admission, each_source
from morphfield.cohort.norms import Norm
from morphfield.cohort.objects import groomings_like
from morphfield.cohort.prepare import Rules, prepare
from morphfield.cohort.source import Source
from morphfield.cohort.units import ScaleRule
from morphfield.correspondence.atlas import ObjectAtlas, Registered
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import even_subset
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.subject import Excluded, Subject
from morphfield.options.commands import NewSubjectOptions, SegmentOptions
from morphfield.regions.cuts import GOES_ON, WITNESSES, lost_beside
from morphfield.regions.ends import BoundaryWithEnds
from morphfield.study.assembly import Figures
from morphfield.study.study import Study


@dataclass(frozen=True)
class Registrar:
    """Reads subjects and fits them to a correspondence that is already learned."""

    rules: Rules
    atlases: dict[str, ObjectAtlas]
    register: Callable[[Subject], Registered | Excluded]
    medial: MedialFitter
    witnesses: Sequence[Mapping[str, Shape]]  # some of the cohort, beside whom a subject may prove to be cut off

    @classmethod
    def of(
        cls,
        rules: Rules,
        atlases: dict[str, ObjectAtlas],
        register: Callable[[Subject], Registered | Excluded],
        medial: MedialFitter,
        witnesses: Sequence[Mapping[str, Shape]],
    ) -> Registrar:
        norms = {name: Norm.of_template(atlas.template) for name, atlas in atlases.items()}
        return cls(replace(rules, norms=norms), atlases, register, medial, witnesses)

    def _register_source(self, keep_inputs: bool, source: Source) -> tuple[Registered, Figures] | Excluded:
        """Reads and registers one subject, and fits its figures."""
        subject = prepare(source, self.rules)
        if isinstance(subject, Excluded):
            return subject
        registered = self.register(subject.changed(partial(self._with_any_cut, subject)))
        if isinstance(registered, Excluded):
            return registered
        points = {name: match.points for name, match in registered.objects.items()}
        fitted = {name: atlas.shape(points[name], registered.mirrored).bare() for name, atlas in self.atlases.items()}
        is_whole = not any(settings.fragment for settings in self.rules.groomings.values())
        figures = self.medial(registered.subject.shapes if is_whole else fitted, points, registered.mirrored)
        if not keep_inputs:
            registered = replace(
                registered,
                subject=registered.subject.changed(lambda name, groomed: replace(groomed, shape=fitted[name])),
            )
        return registered, figures

    @cached_property
    def _witness_boundaries(self) -> dict[str, list[BoundaryWithEnds]]:
        return {
            name: [BoundaryWithEnds.of(Groomed.of(witness[name]), True) for witness in self.witnesses]
            for name, atlas in self.atlases.items()
            if isinstance(atlas.template, Mesh | Outline)
        }

    def _with_any_cut(self, subject: Subject, name: str, groomed: Groomed) -> Groomed:
        """Returns the object, with a note if it is cut off where the witnesses go on."""
        settings = self.rules.groomings[name]
        has_size = subject.coordinates.unit != "px"
        if settings.fragment or settings.as_given or settings.instances or (groomed.region_share or 1) < 1 - GOES_ON:
            return groomed
        boundary = BoundaryWithEnds.of(groomed, has_size)
        others = self._witness_boundaries[name] if boundary.ends else []
        lost = lost_beside(boundary, [replace(other, has_size=has_size) for other in others])
        return groomed.noting(cut_off(lost, boundary.is_shown_cut or name in self.rules.regions)) if lost else groomed

    def everyone(
        self, stage: str, sources: Sequence[Source], keep_inputs: bool, admission: Admission, runner: Runner
    ) -> tuple[list[Registered], list[Figures]]:
        """Returns the subjects that could be registered, and their figures.

        Without `keep_inputs`, each subject has the shape that its points make in place of its own.
        """
        fitted = admission.kept(each_source(stage, partial(self._register_source, keep_inputs), sources, runner))
        admission.check_images([member.subject for member, _ in fitted], 1)
        return [member for member, _ in fitted], [figures for _, figures in fitted]

    def inputs(self, sources: Sequence[Source], runner: Runner, ids: Sequence[str]) -> list[Subject]:
        """Returns the subjects with these ids, read again."""
        by_id = {source.id: source for source in sources}
        outcomes = each_source("Reading", partial(prepare, rules=self.rules), [by_id[id_] for id_ in ids], runner)
        return [outcome for outcome in outcomes if isinstance(outcome, Subject)]


Inputs: TypeAlias = Callable[[Sequence[str]], list[Subject]]
"""Gives the subjects with these ids, with their own shapes."""


def held_inputs(registered: Sequence[Registered]) -> Inputs:
    """Returns the `Inputs` of subjects whose shapes are still in memory."""
    by_id = {member.subject.id: member.subject for member in registered}
    return lambda ids: [by_id[id_] for id_ in ids]


def enrolled_like(study: Study, inputs: Any, options: NewSubjectOptions) -> tuple[Enrolment, Rules]:
    """Returns the enrolment of new subjects, and the rules to read them as the study's were read.

    By default they take its scale, and its rule for mirrors.
    """
    return read_like(
        study,
        Enrolment.of(inputs, options, study.is_paired, study.has_instances and not isinstance(options, SegmentOptions)),
        options,
    )


def read_like(study: Study, enrolment: Enrolment, options: NewSubjectOptions) -> tuple[Enrolment, Rules]:
    """Returns the enrolment with the study's scale and sides, and the rules to read it by."""
    settings = study.settings
    study_groomings = {name: study_object.grooming for name, study_object in study.objects.items()}
    groomings = groomings_like(
        study_groomings,
        options.label,
        list(study_groomings) if isinstance(options, SegmentOptions) else enrolment.objects,
    )
    scale = ScaleRule(options.scale is None, study.space.unit == "mm" or set(study.scales.values()) != {1})
    enrolment = enrolment.with_scales(settings.scale if scale.inherited else options.scale, scale.inherited)
    return enrolment.with_sides(mirror_rule(study, options.mirror), may_be_none=True), Rules(
        groomings,
        scale,
        regions={name: study_object.region for name, study_object in study.objects.items() if study_object.region},
        semilandmarks={
            name: study_object.semilandmarks
            for name, study_object in study.objects.items()
            if study_object.semilandmarks
        },
        space=study.space.space,
    )


def witnesses_in(study: Study) -> list[dict[str, Shape]]:
    """Returns the shapes of some of a study's subjects, beside whom a new one may prove to be cut off."""
    ids = even_subset(study.ids, WITNESSES)
    return [study.shapes_of(study.points[id_], study.transforms[id_].mirrored) for id_ in ids]


def mirror_rule(study: Study, asked: str | None) -> str:
    """Returns the rule for mirrors that was asked for, or by default the study's own, where that needs no table."""
    study_rule = study.settings.mirror
    return asked or (study_rule if study_rule == "never" or study.is_paired else "auto")
