"""Which pixels or voxels of a mask are the object."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from morphfield.errors import Absent, InputError, NotASubject
from morphfield.geometry.arrays import BoolArray
from morphfield.grooming.groomed import Finding, GroomingSettings
from morphfield.grooming.instances import EACH, plainly_holds_instances
from morphfield.grooming.maps import object_in_map
from morphfield.wording import listed

# A frame drawn around a picture is at most this wide.
FRAME = 2
MOST_MERGED = 4
# More values than this make grey levels, not labels: in a picture, and in a volume.
MOST_LABELS = {2: 100, 3: 2000}


def foreground(values: NDArray[Any], settings: GroomingSettings) -> tuple[BoolArray, list[Finding], tuple[int, ...]]:
    """Returns the object's mask, the findings, and the labels that were merged without the user's word.

    If none were merged in that way, there is just one label.
    """
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError("the image holds NaN or infinite values; set them to 0 and save it again")
    if not settings.labels and values.dtype != bool and (from_map := object_in_map(values, _corners(values))):
        inside, note = from_map
        return inside, [Finding(note, repaired=False)], (1,)
    values = np.rint(values) if values.dtype.kind == "f" else values
    if settings.labels:
        return _mask_of_labels(values, settings.labels), [], (1,)
    values = values.astype(np.uint8) if values.dtype == bool else values
    low, high = values.min().item(), values.max().item()
    if low == high:
        cause = "the object fills the whole image" if high else "the image is empty: every value is 0"
        raise InputError(f"{cause}; check the segmentation")

    findings = []
    if low >= 0 and (_corners(values) > (low + high) / 2).mean() >= 0.75:
        values = high - values
        findings.append(Finding("read as a dark object on a light background", repaired=False))
    elif low > 0:
        values = values - low
    inside = values != 0
    # In the order of memory, which for a NIfTI file is ten times as quick.
    levels = values.ravel(order="K")[inside.ravel(order="K")]
    present = np.unique(levels[:: len(levels) // 200_000 + 1])
    count = len(present)
    labels = tuple(int(level) + max(int(low), 0) for level in present)
    if count > MOST_MERGED and not settings.all_labels and plainly_holds_instances(values, count):
        raise InputError(
            f"it has {count} labels ({listed(list(map(str, labels)), 8)}) that lie apart; {EACH}; or choose with "
            "`label`, or merge them with `label='all'`"
        )
    if count > MOST_MERGED and _is_soft(levels):
        inside = values > levels.max() / 2
        labels = (1,)
        findings.append(Finding("has soft edges, and was cut at half its brightest value", repaired=False))
    elif count > MOST_LABELS[values.ndim]:
        raise (NotASubject if values.ndim == 2 else InputError)(
            f"it has {count} grey levels, so it is not a mask; give segmentations, and scans with `images`; "
            "if the levels are labels of instances, use `label='each'`"
        )
    check_merged(list(map(str, labels)), settings)

    within = (slice(FRAME, -FRAME),) * 2
    if values.ndim == 2 and inside[[0, -1]].all() and inside[:, [0, -1]].all() and not _corners(inside).any():
        inside = np.pad(inside[within], FRAME)
        findings.append(Finding("removed a frame around the picture"))
        if not inside.any():
            raise InputError("the picture is empty inside its frame; check the segmentation")
    return inside, findings, labels[:1] if settings.all_labels else labels


def check_merged(labels: Sequence[str], settings: GroomingSettings) -> None:
    """Raises InputError if there are too many labels to merge without being asked to."""
    if len(labels) > MOST_MERGED and not settings.all_labels:
        raise InputError(
            f"it has {len(labels)} labels ({listed(labels, 40)}); choose with `label`, or merge them with "
            f"`label='all'`; {EACH}"
        )


def _mask_of_labels(values: NDArray[Any], labels: tuple[int | str, ...]) -> BoolArray:
    """Returns the mask of these labels, or raises `Absent` if the image has none of them."""
    if names := [label for label in labels if isinstance(label, str)]:
        raise InputError(
            f"it has no segment '{names[0]}', since only a .seg.nrrd names them; give `label` whole numbers"
        )
    inside = np.isin(values, labels)
    if not inside.any():
        present = [str(int(value)) for value in np.unique(values) if value]
        ellipsis = ", …" if len(present) > 40 else ""
        contents = f"it has {', '.join(present[:40])}{ellipsis}" if present else "it is empty"
        raise Absent(f"the image has no label {', '.join(map(str, labels))} ({contents}); check `label`")
    return inside


def _corners(values: NDArray[Any]) -> NDArray[Any]:
    """Returns the values at the image's corners, inside any frame.

    Even an object that is cut off or tightly cropped leaves most corners to the background.
    """
    inset = FRAME if values.ndim == 2 and min(values.shape) > 10 * FRAME else 0
    return values[np.ix_(*[[inset, -1 - inset]] * values.ndim)]


def _is_soft(levels: NDArray[Any]) -> bool:
    """Returns whether the non-zero values are one bright object with anti-aliasing, blur or ringing around it."""
    top = float(levels.max())
    bright = levels[levels > top / 2]
    full_scale = 100 <= top <= 255 or top > 30_000
    return bool(
        full_scale and np.median(bright) >= 0.85 * top and bright.sum(dtype=float) >= 0.6 * levels.sum(dtype=float)
    )
