"""A label's value that one file names otherwise than the rest, so that it may be another structure there."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from morphfield.analysis.outliers import a_few
from morphfield.errors import InputError
from morphfield.grooming.groomed import Finding, Groomed
from morphfield.grooming.subject import Subject
from morphfield.wording import listed

# A cohort may mix sides, and a default name says nothing.
_IDLE_WORDS = {"left", "right", "l", "r", "lt", "rt", "segment", "segmentation", "label", "roi"}


def _key(name: str) -> str:
    """Returns the name without case, punctuation or idle words, or an empty string if only digits are left."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    kept = [word for word in words if word not in _IDLE_WORDS]
    return "" if all(map(str.isdigit, kept)) else "".join(kept)


def usual_name(subjects: Sequence[Subject], object_name: str, included: Collection[str]) -> str:
    """Returns what most files call the object, or nothing if they have no name in common."""
    segment_names = [(subject.id, subject.objects[object_name].segment_name) for subject in subjects]
    names = {id_: name for id_, name in segment_names if _key(name)}
    counts = Counter(map(_key, names.values())).most_common()
    if not counts or counts[0][1] < 2:
        return ""
    usual = next(name for name in names.values() if _key(name) == counts[0][0])
    odd = [name for id_, name in names.items() if _key(name) != _key(usual) and id_ not in included]
    if len(odd) > a_few(len(subjects)):
        raise InputError(
            f"the value that `label` gives is '{usual}' in {counts[0][1]} files, and {listed(sorted(set(odd)))} in "
            f"{len(odd)}; give `label` the name, or if they are one structure, use `include='all'`"
        )
    return usual


def with_name_checked(usual: str, subject: Groomed) -> Groomed:
    """Returns the subject, with an error among its findings if its segment's name is not the usual one."""
    if not _key(usual) or _key(subject.segment_name) in {"", _key(usual)}:
        return subject
    text = f"its label is named '{subject.segment_name}', where the others' is '{usual}'; give `label` the name"
    return subject.noting(Finding(text, repaired=False, is_error=True))
