"""What a user is told of the subjects: the routine in one line, and last whatever needs a decision."""

import re
from collections import Counter
from collections.abc import Sequence

from morphfield.cohort.intake import Admission
from morphfield.correspondence.atlas import Registered
from morphfield.grooming.instances import ROUTINE
from morphfield.study.study import Study
from morphfield.wording import counted, listed, log, spelled

MOST_NOTES = 5


def say_what_was_found(study: Study, registered: Sequence[Registered], admission: Admission) -> None:
    """Logs the repairs in one line, then the subjects' other notes, and last who was left out."""
    repairs = {
        registration.subject.id: [
            spelled(finding.text)
            for groomed in registration.subject.objects.values()
            for finding in groomed.findings
            if finding.repaired
        ]
        for registration in registered
    }
    kinds = Counter(kind for texts in repairs.values() for kind in set(map(_kind_of, texts)))
    if kinds:
        count = sum(map(bool, repairs.values()))
        listing = ", ".join(f"{kind} in {subjects}" for kind, subjects in kinds.most_common())
        log.info("repaired %s: %s; subjects.csv has each", counted(count, "subject"), listing)
    names: dict[str, list[str]] = {}
    records = dict(zip(study.ids, study.whole.records, strict=True))
    for registration in registered:
        record = records[registration.subject.id]
        note = record.note
        for text in repairs[registration.subject.id]:
            note = re.sub(rf"(^|; )([^;:]+: )?{re.escape(text)}", "", note, count=1)
        if note := note.removeprefix("; "):
            prefix = "failed: " if record.status == "failed" else ""
            names.setdefault(prefix + note, []).append(registration.subject.name)
    if study.has_instances and len(names) > MOST_NOTES:
        # Among many cells, some are always far from the rest.
        count = sum(map(len, names.values()))
        log.warning("%s have a note, such as an outlier's; subjects.csv has each", counted(count, "instance"))
        names = {}
    for note in sorted(names, key=lambda note: note.startswith("failed")):
        log.warning("%s: %s", listed(names[note]), note)
    if study.verdicts["outliers"] and study.whole.diagnostics:
        log.info("every test keeps an outlier, and is also run without it; `include` makes one ordinary")
    for name, item in study.objects.items():
        if item.region and item.diagnostics:
            log.warning(
                "%sonly a region is modelled and measured, which is %.0f%% to %.0f%% of each subject; "
                "`region='whole'` models all",
                f"{name}: " if study.complex else "",
                *(100 * share for share in item.region.kept),
            )
    admission.say_who_is_out()


def _kind_of(repair: str) -> str:
    """Returns the text of a repair without its numbers, and in the plural."""
    return re.sub(
        r"\d+ ([a-z ]+?)(ies|s|y)?\b(?= that|$| with)",
        lambda match: match[1] + ("ies" if match[2] in {"y", "ies"} else "s"),
        re.split(r" \(|[,;]", repair)[0],
    )


def verdicts_of(study: Study) -> dict[str, dict[str, str]]:
    """Returns the study's verdicts for a later result's summary, and reminds the user of them in the log."""
    verdicts = study.verdicts
    for words, key in (("leaves out", "left_out"), ("takes as ordinary, on the user's word,", "kept_against_verdict")):
        if ids := [id_ for id_, cause in verdicts[key].items() if cause not in ROUTINE]:
            log.warning("the study %s %s", words, listed(ids))
    return verdicts
