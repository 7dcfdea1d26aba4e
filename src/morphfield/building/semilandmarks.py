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
    """Returns the subjects with their semilandmarks slid, and by object the rule that slides them."""
    semilandmarks = {}
    tables = options.sliders if isinstance(options.sliders, list | tuple) else [options.sliders]
    if options.sliders is not None and len(rules.groomings) > 1:
        raise InputError("`sliders` is for a study of one object; build each by itself")
    for name, settings in rules.groomings.items():
        groomed = [subject.objects[name] for subject in subjects]
        count, dim = groomed[0].shape.points.shape
        if options.sliders is not None:
            curves, surface = read_sliders(tables, settings.names, count)
        elif settings.curve_points or options.slide not in {None, "none"}:
            curves, surface = _every_slider(groomed[0])
        else:
            continue
        if len(surface) and dim == 2:
            raise InputError(
                "`sliders` lists points of a surface, and these are in 2D; give the columns before, slide and after"
            )
        rule = options.slide or "bending"
        if rule == "bending" and count > MOST_BENT_POINTS:
            raise InputError(
                f"there are {count:,} points, and the limit for bending energy is {MOST_BENT_POINTS:,}; use "
                "`slide='procrustes'`"
            )
        if rule != "none":
            semilandmarks[name] = Semilandmarks.learn(curves, surface, rule, groomed, runner)
    if semilandmarks:
        subjects = each_subject("Sliding", partial(_slide_subject, semilandmarks), subjects, admission, runner)
    return subjects, semilandmarks


def _every_slider(subject: Groomed) -> tuple[IntArray, IntArray]:
    """Returns the sliders on curves (sliders, 3), as before, slide and after, and those on a surface (sliders,).

    They are all but the ends of the traced curves or of an outline, or all but the border of a mesh.
    """
    shape = subject.shape
    count = len(shape.points)
    none = np.zeros(0, dtype=int)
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


def _slide_subject(semilandmarks: Mapping[str, Semilandmarks], subject: Subject) -> Subject:
    return subject.changed(
        lambda name, groomed: semilandmarks[name].slid(groomed) if name in semilandmarks else groomed
    )


def pairing_for(
    symmetry: TableLike, subjects: Sequence[Subject], given: bool, pins: tuple[Sequence[str], FloatArray]
) -> IntArray | None:
    """Returns the partners of the `given` points, or else of the landmarks that pin the correspondence, if any."""
    if len(subjects[0].objects) > 1:
        raise InputError("`symmetry` is for one bilateral object; for a left and a right one use `pair`")
    objects = [next(iter(subject.objects.values())) for subject in subjects]
    names, places = (
        (max(groomed.names for groomed in objects), np.array([groomed.shape.points for groomed in objects]))
        if given
        else pins
    )
    if str(symmetry).strip().lower() == "auto":
        return mirror_pairing(usual_configuration(list(places))) if places.size else None
    if not places.size:
        raise InputError(
            "a table in `symmetry` pairs landmarks, and there are none; use `symmetry='auto'`, or give `landmarks`"
        )
    partners = read_pairing(symmetry, names, places.shape[1])
    labels = names or range(1, places.shape[1] + 1)
    whole = [configuration for configuration in places if np.isfinite(configuration).all()]
    crossed = crossed_landmarks(usual_configuration(whole), partners) if whole else {}
    if crossed:
        slips = [
            f"{labels[k]} {'is in no pair' if partners[k] == k else f'is paired with {labels[partners[k]]}'} but lies "
            + ("on the midline" if other == k else f"opposite {labels[other]}")
            for k, other in crossed.items()
        ]
        raise InputError(f"the pairs in `symmetry` do not fit the landmarks: {listed(slips, 8)}; correct the table")
    return partners
