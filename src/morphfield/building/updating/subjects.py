"""Adding, dropping and correcting a study's subjects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from morphfield.building.updating.arrivals import Arrivals
from morphfield.building.updating.matching import Matching
from morphfield.building.updating.members import Member, as_excluded, members_of
from morphfield.building.updating.remodelling import remodelled
from morphfield.building.updating.requests import changed_corrections
from morphfield.cohort.intake import FEWEST_SUBJECTS, Admission
from morphfield.cohort.source import Source
from morphfield.errors import InputError
from morphfield.grooming.subject import Excluded
from morphfield.study.assembly import M, with_covariates
from morphfield.study.corrections import Correction
from morphfield.study.messages import say_what_was_found
from morphfield.study.study import Study

DROPPED = "was left out by the user; `include` takes it back"


def with_subjects(study: Study, earlier: Study, arrivals: Arrivals, matching: Matching, strict: bool) -> Study:
    """Returns the study with its subjects added, dropped and corrected, and modelled again if any is."""
    stated = study.corrections.subjects
    dropped = {id_ for id_, correction in stated.items() if correction.use is False}
    include = {id_ for id_, correction in stated.items() if correction.use} | set(study.doubted)
    changed = changed_corrections(study, earlier)
    if not (changed or arrivals.ids):
        return with_covariates(study, study.covariates)
    members: dict[str, Member] = {}
    excluded: dict[str, Excluded] = {}
    doubted: dict[str, str] = {}
    for part in (study, *arrivals.fits):
        excluded |= {id_: as_excluded(id_, record) for id_, record in part.excluded.items()}
        doubted |= part.doubted
        for (id_, member), record in zip(members_of(part).items(), part.whole.records, strict=True):
            if record.status == "failed":
                excluded[id_] = replace(as_excluded(id_, record), status="excluded")
            else:
                members[id_] = member
                excluded.pop(id_, None)
    corrected = {id_ for id_ in changed if _match_of(study, id_) != _match_of(earlier, id_)}
    again = (corrected | {id_ for id_ in changed if id_ in excluded}) - dropped
    for source in arrivals.new:
        excluded[source.id] = source.excluded(DROPPED)
    waiting = sorted((again | {source.id for source in arrivals.new}) - dropped)
    admission = Admission(strict, fewest=0, include=include | set(doubted))
    matched = matching.matched(waiting, again, admission) if waiting else []
    for id_ in waiting:
        for by_id in (members, excluded, doubted):
            by_id.pop(id_, None)
    members |= {member.id: member for member in matched}
    excluded |= {failure.id: failure for failure in admission.excluded}
    for id_ in dropped & set(members):
        excluded[id_] = members.pop(id_).registered.subject.excluded(DROPPED)
    if len(members) < FEWEST_SUBJECTS:
        raise InputError(f"a model needs at least {FEWEST_SUBJECTS} subjects, and {len(members)} would be left")
    if arrivals.new and not (matched or changed or arrivals.fits or arrivals.moved):
        admission.say_who_is_out()
        raise InputError("none of the new subjects can be used, so the study was not changed")
    updated = remodelled(
        study,
        [members[id_] for id_ in sorted(members)],
        list(excluded.values()),
        admission.include,
        doubted | admission.doubted,
        matching.registrar.rules,
        matching.runner,
    )
    say_what_was_found(updated, [member.registered for member in matched], admission)
    return updated


def _match_of(study: Study, id_: str) -> dict[str, object]:
    """Returns what is stated of a subject's hand, pose and pins."""
    return replace(study.corrections.subjects.get(id_, Correction()), use=None).as_json()


def with_places(study: Study, moved: Sequence[Source]) -> Study:
    """Returns the study with the new files of the subjects that have moved."""
    by_id = {source.id: source for source in moved if source.paths}

    def file_of(id_: str, name: str | None) -> str:
        source = by_id[id_]
        return (
            replace(source, item=source.item[name]).file if name and isinstance(source.item, Mapping) else source.file
        )

    def relocated(part: M, name: str | None) -> M:
        rows = zip(study.ids, part.records, strict=True)
        records = (replace(record, file=file_of(id_, name)) if id_ in by_id else record for id_, record in rows)
        return replace(part, records=tuple(records))

    objects = {name: relocated(item, name) for name, item in study.objects.items()}
    if study.complex is None or not by_id:
        return replace(study, objects=objects)
    table = study.complex.table.copy()
    for id_, name in table.index[table.index.get_level_values("id").isin(by_id)]:
        table.loc[(id_, name), "file"] = file_of(id_, name)
    return replace(study, objects=objects, complex=replace(relocated(study.complex, None), table=table))
