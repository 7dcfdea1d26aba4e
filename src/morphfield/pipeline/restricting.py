"""Choosing the region of each object, and cutting a cohort down to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from morphfield.cohort.intake import Admission, each_subject
from morphfield.cohort.screening import traits_of
from morphfield.cohort.spaces import marks_in
from morphfield.cohort.verdict import before_matching, cut_off
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.remesh import simplified
from morphfield.geometry.shape import extent
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.subject import Excluded, Subject
from morphfield.io.ids import subjects_named
from morphfield.io.markings import Painting, read_markings
from morphfield.io.markups import read_planes
from morphfield.io.shapes import extension_of
from morphfield.options.groups import Enrolled
from morphfield.pipeline.carrying import painted
from morphfield.pipeline.placing import Host
from morphfield.regions.cuts import shared_region
from morphfield.regions.ends import Ended, boundary_of
from morphfield.regions.region import Region
from morphfield.wording import listed
from morphfield.work import among

PAINTED_VERTICES = 2000


def restricted(
    subjects: list[Subject], options: Enrolled, admission: Admission, runner: Runner
) -> tuple[list[Subject], dict[str, Region]]:
    rule, regions = str(options.region).strip().lower(), {}
    if options.subject is not None and rule in {"auto", "whole"}:
        raise InputError("`subject` says whose region a file holds; give that file as `region`")
    if rule not in {"auto", "whole"}:
        regions = _from_file(Path(options.region).expanduser(), subjects, options, runner)
    for name in subjects[0].objects if rule == "auto" and not _is_given(options, subjects) else ():
        found = among(runner, range(len(subjects)))(
            "Looking for cuts", partial(Ended.of, has_size=_has_size(subjects[0])), [s.objects[name] for s in subjects]
        )
        region, short = shared_region(found, runner)
        prefix = f"{name}: " * (len(subjects[0].objects) > 1)
        subjects = admission.judged(
            subjects, [prefix + cut_off(short[k]) if k in short else "" for k in range(len(subjects))]
        )
        if region:
            regions[name] = region
    if not regions:
        return subjects, {}
    wholes = {subject.id: subject for subject in subjects}
    subjects = each_subject("Cutting to the region", partial(_within, regions), subjects, admission, runner)
    for name, region in regions.items():
        shares = [
            extent(s.objects[name].shape.bare()) / extent(wholes[s.id].objects[name].shape.bare()) for s in subjects
        ]
        regions[name] = replace(region, kept=(min(min(shares), 1), min(max(shares), 1)))
    return admission.judged(subjects, before_matching(subjects)), regions


def _is_given(options: Enrolled, subjects: Sequence[Subject]) -> bool:
    return options.points_are_given or any(own.resampled for own in subjects[0].objects.values())


def _has_size(subject: Subject) -> bool:
    return subject.coordinates.unit != "px"


def _within(regions: Mapping[str, Region], subject: Subject) -> Subject | Excluded:
    def cut(name: str, whole: Groomed) -> Groomed:
        part = regions[name].cut_from(whole, _has_size(subject)) if name in regions else whole
        return replace(part, traits=traits_of(part.shape.bare()))

    try:
        return subject.changed(cut)
    except InputError as error:
        return subject.excluded(str(error))


def _from_file(path: Path, subjects: Sequence[Subject], options: Enrolled, runner: Runner) -> dict[str, Region]:
    ids = [subject.id for subject in subjects]
    if not path.is_file():
        raise InputError(f"`region` is '{options.region}', and there is no such file; use auto, whole or a file")
    if _is_given(options, subjects) or len(subjects[0].objects) > 1:
        raise InputError("a `region` is for one object whose correspondence is to be found; or use PointModel.marginal")
    (id_,) = subjects_named([options.subject or path.name], ids)
    if id_ is None:
        raise InputError(f"say on which subject {path} was drawn, with `subject`: one of {listed(ids)}")
    host = subjects[ids.index(id_)]
    ((name, groomed),) = host.objects.items()
    shape, scale = groomed.shape.bare(), Similarity.scaling(host.dim, host.coordinates.scale)
    assert isinstance(shape, Mesh | Outline)
    sampled = boundary_of(shape)
    if extension_of(path.name).endswith(".json"):
        planes = [plane.transformed(scale) for plane in read_planes(path, host.dim, host.coordinates.space)]
        region = Region(sampled, tuple(planes))
        share = float(sampled.within(planes).mean())
    else:
        found = runner.alone("Reading", read_markings, path, id_, host.dim)
        paintings = found.transformed(marks_in(host.coordinates, found.coordinates, host.dim)).paintings
        own = simplified(shape, PAINTED_VERTICES) if isinstance(shape, Mesh) else shape.resampled(len(sampled.points))
        paint = _paint_on(
            Host(id_, own.points / scale.scale, False, [own.transformed(scale.inverse())]), paintings, path
        )
        region, share = Region(sampled, (), own if isinstance(own, Mesh) else None, paint), float(paint.mean())
    if not 0.01 < share < 0.999:
        raise InputError(
            f"{path} takes in {share:.0%} of {id_}; check that it was drawn on that subject, in the same space"
        )
    return {name: region}


def _paint_on(host: Host, paintings: Sequence[Painting], path: Path) -> FloatArray:
    """One wherever any region is painted."""
    arrays = [
        values
        for painting in paintings
        if painting.arrays and len(painting.points)
        for key, values in painted(host, painting, str(path), host.points[None], {}).items()
        if painting.is_regions(key)
    ]
    if not arrays:
        raise InputError(
            f"{path} holds no planes and no painted region; paint it with whole numbers, and 0 for the rest"
        )
    return np.any(arrays, axis=0).astype(float)
