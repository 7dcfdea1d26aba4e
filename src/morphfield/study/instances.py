"""The counts of a study whose subjects are instances."""

from collections import Counter
from typing import Any

from morphfield.grooming.instances import ROUTINE
from morphfield.wording import counted


def instances_in_words(study: Any) -> str:
    """Returns sentences on how many instances were found and left out, or nothing if the subjects are not instances."""
    if (counts := instance_counts(study)) is None:
        return ""
    empty = f" ({counts['empty_images']} empty)" if counts["empty_images"] else ""
    unit = {"image": "The image is", "none": "Each instance is"}.get(
        study.settings.person, f"The column '{study.settings.person}' gives"
    )
    return (
        f"There are {counted(counts['found'], 'instance')} in {counted(counts['images'], 'image')}{empty}. "
        f"Left out are {counts['cut_by_the_edge']} that an image's edge cuts and {counts['too_small']} too small to "
        f"have a shape. {unit} the unit of every test."
    )


def instance_counts(study: Any) -> dict[str, int] | None:
    """Returns how many images and instances there were, and how many were left out for each routine cause."""
    if not study.has_instances or study.shared:
        return None
    causes = Counter(record.note for record in study.excluded.values())
    empty = len(study.provenance.empty_images or ())
    return {
        "images": int(study.owners.nunique()) + empty,
        "empty_images": empty,
        "found": int(study.covariates["instance"].notna().sum()),
        **{name: causes[cause] for cause, name in ROUTINE.items()},
    }
