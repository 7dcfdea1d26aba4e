"""What a user is told of the subjects: the routine in one line, and last whatever needs a decision."""

import re
from collections import Counter
from collections.abc import Sequence

from morphfield.cohort.intake import Admission
from morphfield.correspondence.atlas import Registered
from morphfield.study.study import Study
from morphfield.wording import counted, listed, log, spelled


def say_what_was_found(study: Study, registered: Sequence[Registered], admission: Admission) -> None:
    repairs = {
        each.subject.id: [spelled(f.text) for own in each.subject.objects.values() for f in own.findings if f.repaired]
        for each in registered
    }
    kinds = Counter(kind for texts in repairs.values() for kind in set(map(_kind_of, texts)))
    if kinds:
        count, listing = (
            sum(map(bool, repairs.values())),
            ", ".join(f"{kind} in {n}" for kind, n in kinds.most_common()),
        )
        log.info("repaired %s: %s; subjects.csv has each", counted(count, "subject"), listing)
    names: dict[str, list[str]] = {}
    for each, record in zip(registered, study.whole.records, strict=True):
        note = record.note
        for text in repairs[each.subject.id]:
            note = re.sub(rf"(^|; )([^;:]+: )?{re.escape(text)}", "", note, count=1)
        if note := note.removeprefix("; "):
            names.setdefault("failed: " * (record.status == "failed") + note, []).append(each.subject.name)
    for note in sorted(names, key=lambda note: note.startswith("failed")):
        log.warning("%s: %s", listed(names[note]), note)
    if study.verdicts["outliers"] and study.whole.diagnostics:
        log.info("every test keeps an outlier, and is also run without it; `include` makes one ordinary")
    for name, item in study.objects.items():
        if item.region and item.diagnostics:
            log.warning(
                "%sonly a region is modelled and measured, which is %.0f%% to %.0f%% of each subject; "
                "`region='whole'` models all",
                f"{name}: " * bool(study.complex),
                *(100 * share for share in item.region.kept),
            )
    admission.say_who_is_out()


def _kind_of(repair: str) -> str:
    """Without its figures, and in the plural."""
    return re.sub(
        r"\d+ ([a-z ]+?)(ies|s|y)?\b(?= that|$| with)",
        lambda m: m[1] + ("ies" if m[2] in {"y", "ies"} else "s"),
        repair.partition(" (")[0].partition(",")[0],
    )


def verdicts_of(study: Study) -> dict[str, dict[str, str]]:
    """For a later result's summary. Its user is reminded too."""
    found = study.verdicts
    for words, key in (("leaves out", "left_out"), ("takes as ordinary, on the user's word,", "kept_against_verdict")):
        if found[key]:
            log.warning("the study %s %s", words, listed(list(found[key])))
    return found
