"""Finding the files of a study's subjects, and matching those that are new or corrected."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from morphfield.building import visits
from morphfield.building.medial import MedialFitter, given_figures
from morphfield.building.membership import as_included
from morphfield.building.registrar import Registrar, read_like, witnesses_in
from morphfield.building.updating.arrivals import Arrivals, already_there
from morphfield.building.updating.corrected import Corrector
from morphfield.building.updating.members import Member
from morphfield.cohort.intake import Admission
from morphfield.cohort.source import Source
from morphfield.cohort.verdict import verdicts_on
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.shape import gap_between
from morphfield.grooming.subject import Subject
from morphfield.io.tables.table import Table
from morphfield.options.commands import UpdateOptions
from morphfield.study.corrections import Correction
from morphfield.study.stored_inputs import recorded_place, stored_source
from morphfield.study.study import Study
from morphfield.wording import listed, log

# A file is the same subject if its points lie on it within this many times their recorded gap, plus that share of its
# radius. Another version's grooming moves a surface by less.
SAME_GAP, SAME_SHARE = 1.5, 0.005


@dataclass(frozen=True)
class Matching:
    """Reads any subject of an update as its study would, and registers it."""

    study: Study  # with the update's corrections and columns
    sources: dict[str, Source]  # by id; a subject whose file is gone has none
    registrar: Registrar
    runner: Runner

    @classmethod
    def of(cls, study: Study, arrivals: Arrivals, options: UpdateOptions, runner: Runner) -> Matching:
        recorded = (stored_source(part, id_) for part in (study, *arrivals.fits) for id_ in (*part.ids, *part.excluded))
        found = {source.id: source for source in (*recorded, *arrivals.moved, *arrivals.new) if source}
        enrolment = replace(
            arrivals.enrolment, sources=list(found.values()), covariates=study.covariates.loc[list(found)]
        )
        if study.complex and not enrolment.objects and not (arrivals.new or arrivals.moved):
            has_labels = all(item.grooming.labels for item in study.objects.values())
            enrolment = replace(enrolment, objects=() if has_labels else tuple(study.objects))
        mirror_column = study.settings.mirror.partition("=")[0].strip()
        is_stated = "=" in study.settings.mirror and Table("", study.covariates).column(mirror_column)
        enrolment, rules = read_like(
            study, enrolment, replace(options, mirror=options.mirror or (study.settings.mirror if is_stated else None))
        )
        atlases = {name: item.atlas for name, item in study.objects.items()}
        if enrolment.images is not None and any(atlas.features for atlas in atlases.values()):
            enrolment, rules = enrolment.with_images(), replace(rules, images=True)
        sources = {source.id: source for source in enrolment.sources}
        for part in (study, *arrivals.fits):
            for id_, record in zip(part.ids, part.whole.records, strict=True):
                if id_ in sources and record.coordinates and record.coordinates.scaled:
                    sources[id_] = replace(sources[id_], scale=record.coordinates.scale, lacks_scale="")
        members = study.modelled_subjects
        registrar = Registrar.of(rules, atlases, Corrector.of(study), MedialFitter.of(members), witnesses_in(members))
        return cls(study, sources, registrar, runner)

    def inputs(self, ids: Sequence[str]) -> list[Subject]:
        """Returns those of these subjects whose files can be read."""
        sources = [replace(self.sources[id_], lacks_side="") for id_ in ids if id_ in self.sources]
        registrar = replace(self.registrar, rules=replace(self.registrar.rules, images=False))
        return registrar.inputs(sources, self.runner, [source.id for source in sources])

    def check_moved(self, moved: Sequence[Source]) -> None:
        """Refuses a file that takes the place of a subject's, unless the subject's points lie on it."""
        subjects = {subject.id: subject for subject in self.inputs([source.id for source in moved])}
        for source in moved:
            if source.id not in subjects or not self._lies_on(subjects[source.id]):
                raise InputError(already_there(f"{source.name} is another shape", source.id, self.study))

    def _lies_on(self, subject: Subject) -> bool:
        number = self.study.ids.index(subject.id)
        for name, item in self.study.objects.items():
            record = item.records[number]
            gap = gap_between(subject.shapes[name], item.shape(item.points[number]))
            if gap.mean > SAME_GAP * (record.mean_gap or 0) + SAME_SHARE * (record.size or 0):
                return False
        return True

    def matched(self, ids: Sequence[str], needed: Collection[str], admission: Admission) -> list[Member]:
        """Returns these subjects registered, less those that are errors. Those that are `needed` have to be read."""
        self._check_found(ids)
        study, atlases = self.study.modelled_subjects, self.registrar.atlases
        if not self.registrar.rules.images and any(atlas.features for atlas in atlases.values()):
            log.warning("images guided this study's points; without `images`, these are matched by shape alone")
        sources = [self.sources[id_] for id_ in ids]
        registered, figures = self.registrar.everyone("Fitting", sources, False, admission, self.runner)
        for failure in admission.excluded:
            if failure.id in needed:
                raise InputError(f"{failure.name} cannot be matched again: {failure.cause}")
        if not registered:
            return []
        free = [member for member in registered if member.subject.id not in study.corrections.subjects]
        means = visits.own_means(
            free, study.covariates.reindex(ids), None if study.has_instances else study.settings.person
        )
        means = dict(means) | visits.earlier_means(study, free, self.study.covariates)

        def with_images(ids: Sequence[str]) -> list[Subject]:
            return self.registrar.inputs(sources, self.runner, ids)

        registered = visits.from_own_means(registered, means, atlases, {}, with_images, self.runner)
        registered = visits.parted(registered, atlases, study.neighbours, self.runner)
        verdicts = verdicts_on(registered, atlases, study.posture, study.known_points)
        errors = [verdict.error for verdict in as_included(registered, verdicts, admission)]
        for member, error in zip(registered, errors, strict=True):
            if error and self.study.corrections.subjects.get(member.subject.id, Correction()).guides_the_match:
                raise InputError(
                    f"as it is corrected, {member.subject.id} {error}; check its pins and its hand, "
                    "or keep it all the same with `include`"
                )
        kept = {subject.id for subject in admission.judged([member.subject for member in registered], errors)}
        are_given = study.settings.method == "given" and study.is_medial
        return [
            Member(member, (given_figures(member) if are_given else None) or fits)
            for member, fits in zip(registered, figures, strict=True)
            if member.subject.id in kept
        ]

    def _check_found(self, ids: Sequence[str]) -> None:
        if lost := [id_ for id_ in ids if id_ not in self.sources]:
            place = recorded_place(self.study, lost[0])
            where = f"is no longer at {place}" if place else "is in no file that the study knows"
            raise InputError(
                f"{listed(lost)} must be matched again, and the input of {lost[0]} {where}; "
                "give its new place as an INPUT, after the study"
            )
