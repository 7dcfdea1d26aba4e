"""Reading, registering and dropping each subject in one piece of work, for `fit` and for large cohorts.

Time then grows with the number of subjects, and memory holds only their points.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from morphfield.geometry.shape import Shape
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.subject import Excluded, Subject
from morphfield.options.groups import NewSubjectOptions, SegmentOptions
from morphfield.regions.cuts import GOES_ON, lost_beside
from morphfield.regions.ends import BoundaryWithEnds
from morphfield.study.assembly import Figures
from morphfield.study.study import Study


@dataclass(frozen=True)
class Registrar:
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

    def _one(self, keep_inputs: bool, source: Source) -> tuple[Registered, Figures] | Excluded:
        subject = prepare(source, self.rules)
        found = (
            subject
            if isinstance(subject, Excluded)
            else self.register(subject.changed(partial(self._with_any_cut, subject)))
        )
        if isinstance(found, Excluded):
            return found
        points = {name: own.points for name, own in found.objects.items()}
        fitted = {name: atlas.shape(points[name], found.mirrored).bare() for name, atlas in self.atlases.items()}
        is_whole = not any(settings.fragment for settings in self.rules.groomings.values())
        figures = self.medial(found.subject.shapes if is_whole else fitted, points, found.mirrored)
        if not keep_inputs:
            found = replace(found, subject=found.subject.changed(lambda name, own: replace(own, shape=fitted[name])))
        return found, figures

    def _with_any_cut(self, subject: Subject, name: str, groomed: Groomed) -> Groomed:
        settings, has_size = self.rules.groomings[name], subject.coordinates.unit != "px"
        if settings.fragment or settings.as_given or (groomed.region_share or 1) < 1 - GOES_ON:
            return groomed
        own = BoundaryWithEnds.of(groomed, has_size)
        lost = lost_beside(
            own, [BoundaryWithEnds.of(Groomed.of(each[name]), has_size) for each in self.witnesses if own.ends]
        )
        return groomed.noting(cut_off(lost, own.is_shown_cut or name in self.rules.regions)) if lost else groomed

    def everyone(
        self, stage: str, sources: Sequence[Source], keep_inputs: bool, admission: Admission, runner: Runner
    ) -> tuple[list[Registered], list[Figures]]:
        """Without `keep_inputs`, each subject has the shape that its points make in place of its own."""
        found = admission.kept(each_source(stage, partial(self._one, keep_inputs), sources, runner))
        admission.check_images([each.subject for each, _ in found], 1)
        return [each for each, _ in found], [figures for _, figures in found]

    def inputs(self, sources: Sequence[Source], runner: Runner, ids: Sequence[str]) -> list[Subject]:
        """These subjects, read again."""
        by_id = {source.id: source for source in sources}
        found = each_source("Reading", partial(prepare, rules=self.rules), [by_id[id_] for id_ in ids], runner)
        return [each for each in found if isinstance(each, Subject)]


Inputs: TypeAlias = Callable[[Sequence[str]], list[Subject]]
"""Gives the subjects with these ids, with their own shapes."""


def held_inputs(registered: Sequence[Registered]) -> Inputs:
    by_id = {each.subject.id: each.subject for each in registered}
    return lambda ids: [by_id[id_] for id_ in ids]


def enrolled_like(study: Study, inputs: Any, options: NewSubjectOptions) -> tuple[Enrolment, Rules]:
    """New subjects, to be read as the study's were. By default they take its scale, and its rule for mirrors."""
    enrolment, settings = Enrolment.of(inputs, options, study.is_paired), study.settings
    own = {name: item.grooming for name, item in study.objects.items()}
    groomings = groomings_like(
        own, options.label, list(own) if isinstance(options, SegmentOptions) else enrolment.objects
    )
    scale = ScaleRule(options.scale is None, study.space.unit == "mm" or set(study.scales.values()) != {1})
    enrolment = enrolment.with_scales(settings.scale if scale.inherited else options.scale, scale.inherited)
    return enrolment.with_sides(mirror_rule(study, options.mirror), may_be_none=True), Rules(
        groomings,
        scale,
        regions={name: item.region for name, item in study.objects.items() if item.region},
        semilandmarks={name: item.semilandmarks for name, item in study.objects.items() if item.semilandmarks},
        space=study.space.space,
    )


def mirror_rule(study: Study, given: str | None) -> str:
    """By default the study's own, where that needs no table."""
    own = study.settings.mirror
    return given or (own if own == "never" or study.is_paired else "auto")
