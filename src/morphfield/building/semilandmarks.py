"""The stages of a build that need to know which landmark is which: sliding them, and pairing them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from morphfield.cohort.intake import Admission, each_subject
from morphfield.cohort.prepare import Rules
from morphfield.correspondence.semilandmarks import Semilandmarks
from morphfield.correspondence.symmetry import crossed_landmarks, mirror_pairing
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.subject import Subject
from morphfield.grooming.tracings import usual_configuration
from morphfield.io.landmarks.point_sets import read_pairing, read_sliders
from morphfield.options.groups import Enrolled, TableLike
from morphfield.wording import listed

# The bending energy ties every point to every other, so each pass costs the cube of their number.
MOST_BENT_POINTS = 2000


def slid(
    subjects: list[Subject], rules: Rules, options: Enrolled, admission: Admission, runner: Runner
) -> tuple[list[Subject], dict[str, Semilandmarks]]:
    found, tables = {}, options.sliders if isinstance(options.sliders, list | tuple) else [options.sliders]
    if options.sliders is not None and len(rules.groomings) > 1:
        raise InputError("`sliders` is for a study of one object; build each by itself")
    for name, settings in rules.groomings.items():
        own = [subject.objects[name] for subject in subjects]
        count, dim = own[0].shape.points.shape
        if options.sliders is not None:
            curves, surface = read_sliders(tables, settings.names, count)
        elif settings.curve_points or options.slide not in {None, "none"}:
            curves, surface = _every_slider(own[0])
        else:
            continue
        if len(surface) and dim == 2:
            raise InputError(
                "`sliders` lists points of a surface, and these are in 2D; give the columns before, slide and after"
            )
        if (rule := options.slide or "bending") == "bending" and count > MOST_BENT_POINTS:
            raise InputError(
                f"there are {count:,} points, and the limit for bending energy is {MOST_BENT_POINTS:,}; use "
                "`slide='procrustes'`"
            )
        if rule != "none":
            found[name] = Semilandmarks.learn(curves, surface, rule, own, runner)
    return each_subject("Sliding", partial(_slid, found), subjects, admission, runner) if found else subjects, found


def _every_slider(subject: Groomed) -> tuple[IntArray, IntArray]:
    """All but the ends of the traced curves or of an outline, or all but the border of a mesh."""
    shape, count, none = subject.shape, len(subject.shape.points), np.zeros(0, dtype=int)
    if isinstance(shape, Mesh):
        return none.reshape(0, 3), np.setdiff1d(np.arange(count), shape.topology.border)
    if isinstance(shape, Outline):
        sliders = np.arange(count) if shape.closed else np.arange(1, count - 1)
    elif subject.curves:
        ends = count - sum(subject.curve_points) + np.cumsum([0, *subject.curve_points])
        sliders = np.concatenate([np.arange(start + 1, end - 1) for start, end in pairwise(ends)])
    else:
        raise InputError("`slide` needs to know which landmarks are semilandmarks; list them in `sliders`")
    return (sliders[:, None] + np.arange(-1, 2)) % count, none


def _slid(found: Mapping[str, Semilandmarks], subject: Subject) -> Subject:
    return subject.changed(lambda name, own: found[name].slid(own) if name in found else own)


def pairing_for(
    symmetry: TableLike, subjects: Sequence[Subject], given: bool, pins: tuple[Sequence[str], FloatArray]
) -> IntArray | None:
    """The partners of the `given` points, or else of the landmarks that pin the correspondence, if there are any."""
    if len(subjects[0].objects) > 1:
        raise InputError("`symmetry` is for one bilateral object; for a left and a right one use `pair`")
    own = [next(iter(subject.objects.values())) for subject in subjects]
    names, places = (max(each.names for each in own), np.array([each.shape.points for each in own])) if given else pins
    if str(symmetry).strip().lower() == "auto":
        return mirror_pairing(usual_configuration(list(places))) if places.size else None
    if not places.size:
        raise InputError(
            "a table in `symmetry` pairs landmarks, and there are none; use `symmetry='auto'`, or give `landmarks`"
        )
    partners, labels = read_pairing(symmetry, names, places.shape[1]), names or range(1, places.shape[1] + 1)
    whole = [own for own in places if np.isfinite(own).all()]
    if crossed := crossed_landmarks(usual_configuration(whole), partners) if whole else {}:
        slips = [
            f"{labels[k]} {'is in no pair' if partners[k] == k else f'is paired with {labels[partners[k]]}'} but lies "
            + ("on the midline" if other == k else f"opposite {labels[other]}")
            for k, other in crossed.items()
        ]
        raise InputError(f"the pairs in `symmetry` do not fit the landmarks: {listed(slips, 8)}; correct the table")
    return partners
