"""Choosing the region of each object, and cutting a cohort down to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from morphfield.annotations.hosts import Host
from morphfield.annotations.painted_regions import painted
from morphfield.cohort.defects import cut_off, defects_of
from morphfield.cohort.intake import Admission, each_subject
from morphfield.cohort.norms import CLOSED_AMONG_OPEN
from morphfield.cohort.objects import is_each
from morphfield.cohort.sizes import have_sizes_apart
from morphfield.cohort.spaces import marks_in
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.remesh import simplified
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.subject import Excluded, Subject
from morphfield.io.formats import extension_of
from morphfield.io.ids import subjects_named
from morphfield.io.landmarks.markups import read_planes
from morphfield.io.markings import Painting, read_markings
from morphfield.options.groups import Enrolled
from morphfield.regions.borders import part_within_borders
from morphfield.regions.cuts import most_left_out, shared_part
from morphfield.regions.ends import BoundaryWithEnds, boundary_of
from morphfield.regions.region import Region
from morphfield.wording import listed, log
from morphfield.work import among

PAINTED_VERTICES = 2000
RULES = ("auto", "shared", "whole")
CUT_OR_BASE = (
    "the subjects stop at a flat end, and some go on where others have stopped. The files do not show whether they "
    "were cut there. If they were, as a bone is by a scan, use `region='shared'` to model the part that all have. If "
    "that end is their own, as the base of a bottle is, use `region='whole'`"
)
CUT_OR_BORDER = (
    "the subjects are open, and some go on where others have stopped. If their borders are only where the scans "
    "ended, use `region='shared'` to model the part that nearly all have. If the borders are their own, use "
    "`region='whole'`"
)


def restricted(
    subjects: list[Subject], options: Enrolled, admission: Admission, runner: Runner
) -> tuple[list[Subject], dict[str, Region]]:
    """Returns the subjects, cut down to any regions, and those regions by object."""
    subjects, regions = _cut_to_regions(subjects, options, admission, runner)
    for name in subjects[0].objects:
        is_open = [subject.objects[name].openings > 0 for subject in subjects]
        if 2 * sum(is_open) > len(subjects) and not options.points_are_given:
            cause = (f"{name}: " if len(subjects[0].objects) > 1 else "") + CLOSED_AMONG_OPEN
            subjects = admission.kept(
                [
                    subject if has_opening else subject.excluded(cause)
                    for subject, has_opening in zip(subjects, is_open, strict=True)
                ]
            )
    return subjects, regions


def _cut_to_regions(
    subjects: list[Subject], options: Enrolled, admission: Admission, runner: Runner
) -> tuple[list[Subject], dict[str, Region]]:
    """Chooses each object's region, from a file or from where the subjects end, and cuts the subjects to it."""
    rule = str(options.region).strip().lower()
    regions = {}
    if options.subject is not None and rule in RULES:
        raise InputError("`subject` says whose region a file holds; give that file as `region`")
    if rule == "shared" and _is_given(options, subjects):
        raise InputError("given points already correspond, so `region='shared'` does not apply; leave it out")
    if rule not in RULES:
        regions = _regions_from_file(Path(options.region).expanduser(), subjects, options, runner)
    # Where the units may differ, a smaller subject need not be a shorter one.
    has_size = subjects[0].coordinates.unit != "px" and (rule == "whole" or not have_sizes_apart(subjects))
    subjects, count = list(subjects), len(subjects)
    seeks_cuts = rule in {"auto", "shared"} and not _is_given(options, subjects)
    # An instance is flat where it meets another, and one that its image cuts is out already.
    seeks_cuts = seeks_cuts and (rule == "shared" or not is_each(options.label))
    names = list(subjects[0].objects) if seeks_cuts else []
    for name in names:
        ended = among(runner, range(len(subjects)))(
            "Looking for cuts",
            partial(BoundaryWithEnds.of, has_size=has_size),
            [subject.objects[name] for subject in subjects],
        )
        may_leave_out = 0 if rule == "shared" else most_left_out(count) - (count - len(subjects))
        common = shared_part(ended, may_leave_out, runner)
        prefix = f"{name}: " if len(subjects[0].objects) > 1 else ""
        if common.may_be_a_base and rule == "auto":
            raise InputError(prefix + CUT_OR_BASE)
        if not (common.region or common.short):
            common = part_within_borders([subject.objects[name] for subject in subjects], rule == "shared", runner)
        if common.may_be_own_border and rule == "auto":
            raise InputError(prefix + CUT_OR_BORDER)
        for k, share in common.short.items():
            short = subjects[k].objects[name].noting(cut_off(share, ended[k].is_shown_cut or common.region is not None))
            subjects[k] = replace(subjects[k], objects=subjects[k].objects | {name: short})
        subjects = admission.judged(subjects, defects_of(subjects)) if common.short else subjects
        if common.region:
            regions[name] = common.region
    if not regions:
        if rule == "shared":
            log.warning("no subject ends at a cut that others go past, so the whole of each is modelled")
        return subjects, {}
    work = partial(_cut_subject, regions, has_size, rule not in RULES)
    subjects = each_subject("Cutting to the region", work, subjects, admission, runner)
    for name, region in regions.items():
        shares = [subject.objects[name].region_share or 1.0 for subject in subjects]
        regions[name] = replace(region, kept=(min(shares), max(shares)))
    return admission.judged(subjects, defects_of(subjects)), regions


def _is_given(options: Enrolled, subjects: Sequence[Subject]) -> bool:
    """Returns whether the subjects' points already correspond."""
    return options.points_are_given or any(groomed.resampled for groomed in subjects[0].objects.values())


def _cut_subject(regions: Mapping[str, Region], has_size: bool, is_drawn: bool, subject: Subject) -> Subject | Excluded:
    """Returns the subject cut to the regions, or why it cannot be.

    Unless the region `is_drawn`, it was chosen to suit this subject, so ending a little short of it is no error.
    """

    def cut(name: str, whole: Groomed) -> Groomed:
        if name not in regions:
            return whole
        part = regions[name].cut_from(whole, has_size)
        return (
            part
            if is_drawn
            else replace(part, findings=tuple(replace(finding, is_error=False) for finding in part.findings))
        )

    try:
        return subject.changed(cut)
    except InputError as error:
        return subject.excluded(str(error))


def _regions_from_file(path: Path, subjects: Sequence[Subject], options: Enrolled, runner: Runner) -> dict[str, Region]:
    """Returns by object the region that a file gives, as planes or as paint on one subject."""
    ids = [subject.id for subject in subjects]
    if not path.is_file():
        raise InputError(
            f"`region` is '{options.region}', and there is no such file; use auto, shared, whole or a file"
        )
    if _is_given(options, subjects) or len(subjects[0].objects) > 1:
        raise InputError("a `region` is for one object whose correspondence is to be found; or use PointModel.marginal")
    (id_,) = subjects_named([options.subject or path.name], ids)
    if id_ is None:
        raise InputError(f"say on which subject {path} was drawn, with `subject`: one of {listed(ids)}")
    host = subjects[ids.index(id_)]
    ((name, groomed),) = host.objects.items()
    shape = groomed.shape.bare()
    scale = Similarity.scaling(host.dim, host.coordinates.scale)
    assert isinstance(shape, Mesh | Outline)
    sampled = boundary_of(shape)
    if extension_of(path.name).endswith(".json"):
        planes = [plane.transformed(scale) for plane in read_planes(path, host.dim, host.coordinates.space)]
        region = Region(sampled, tuple(planes))
        share = float(sampled.within(planes).mean())
    else:
        markings = runner.alone("Reading", read_markings, path, id_, host.dim)
        paintings = markings.transformed(marks_in(host.coordinates, markings.coordinates, host.dim)).paintings
        coarse = (
            simplified(shape, PAINTED_VERTICES) if isinstance(shape, Mesh) else shape.resampled(len(sampled.points))
        )
        paint = _paint_on(
            Host(id_, coarse.points / scale.scale, False, [coarse.transformed(scale.inverse())]), paintings, path
        )
        region = Region(sampled, (), coarse if isinstance(coarse, Mesh) else None, paint)
        share = float(paint.mean())
    if not 0.01 < share < 0.999:
        raise InputError(
            f"{path} takes in {share:.0%} of {id_}; check that it was drawn on that subject, in the same space"
        )
    return {name: region}


def _paint_on(host: Host, paintings: Sequence[Painting], path: Path) -> FloatArray:
    """Returns for each of the host's points 1 where any region is painted, and 0 elsewhere."""
    arrays = [
        values
        for painting in paintings
        if painting.arrays and len(painting.points)
        for key, values in painted(host, painting, str(path))[0].items()
        if painting.is_regions(key)
    ]
    if not arrays:
        raise InputError(
            f"{path} holds no planes and no painted region; paint it with whole numbers, and 0 for the rest"
        )
    return np.any(arrays, axis=0).astype(float)
