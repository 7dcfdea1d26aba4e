"""Evidence of an error that shows before any matching, and duplicates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from morphfield.grooming.groomed import Finding, Groomed
from morphfield.grooming.subject import Subject

# Of the object, for a repair that few others needed.
LARGEST_REPAIR = 0.2
SUSPECTED_CUT = "has what may be a flat cut"


def cut_off(share: float, is_shown: bool) -> Finding:
    """Returns the finding for a subject that ends flat and lacks this share of what the others have.

    It is an error if the cut `is_shown` by its file. Otherwise the flat end may be the subject's own.
    """
    end = "ends at a flat cut" if is_shown else SUSPECTED_CUT
    text = f"{end}, and lacks about {share:.0%} of what the others have"
    return Finding(text, repaired=False, is_error=is_shown, is_suspect=not is_shown)


def defects_of(subjects: Sequence[Subject], are_new: bool = False) -> list[str]:
    """Returns why each subject is an error in the data, or an empty string.

    The repairs of subjects that `are_new` are not judged, since a study does not keep what its own were.
    """
    names = list(subjects[0].objects)
    causes = []
    for name in names:
        objects = [subject.objects[name] for subject in subjects]
        repairs = [""] * len(objects) if are_new else _large_repairs(objects)
        object_causes = [
            next((finding.text for finding in groomed.findings if finding.is_error), repair)
            for groomed, repair in zip(objects, repairs, strict=True)
        ]
        prefix = f"{name}: " if len(names) > 1 else ""
        causes.append([prefix + cause if cause else "" for cause in object_causes])
    return ["; ".join(filter(None, row)) for row in zip(*causes, strict=True)]


def _large_repairs(objects: Sequence[Groomed]) -> list[str]:
    """Returns a cause for each object that needed far more repair than the others, and an empty string for the rest."""
    shares = np.array([sum(finding.share for finding in groomed.findings) for groomed in objects])
    limit = LARGEST_REPAIR + 2 * np.quantile(shares, 0.75, method="lower")
    return [f"had to be repaired over {share:.0%} of it" if share > limit else "" for share in shares]


def with_duplicates_noted(subjects: Sequence[Subject]) -> list[Subject]:
    """Returns the subjects, with a finding on each object that repeats an earlier subject's.

    Two are the same if they have as many points, and the same radius and area or volume to seven digits. Small
    instances often are by chance, so those have to lie in the same place too.
    """
    first_ids: dict[tuple[str, int, str], str] = {}

    def noted(subject: Subject, name: str, groomed: Groomed) -> Groomed:
        id_ = subject.id
        if np.isnan(groomed.enclosed):
            return groomed
        centre, radius = groomed.shape.bare().centre_and_radius()
        measures = f"{radius:.7g} {groomed.enclosed:.7g} {centre.tolist() if subject.is_instance else ''}"
        first_id = first_ids.setdefault((name, len(groomed.shape.points), measures), id_)
        return groomed if first_id == id_ else groomed.noting(Finding(f"is a duplicate of {first_id}", repaired=False))

    return [
        replace(subject, objects={name: noted(subject, name, groomed) for name, groomed in subject.objects.items()})
        for subject in subjects
    ]
