"""Taking in a cohort, and deciding who is in it."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.mesh import Mesh
from morphfield.grooming.groomed import counted
from morphfield.grooming.tunnels import commonest_genus, with_genus
from morphfield.io.shapes import needs_native_reader
from morphfield.io.tables import listed
from morphfield.study.jobs import Runner
from morphfield.study.options import BuildOptions
from morphfield.study.reading import Excluded, Member, take_in
from morphfield.study.sources import Sources

FEWEST_SUBJECTS = 3

log = logging.getLogger("morphfield")


@dataclass(frozen=True)
class Cohort:
    members: list[Member]
    excluded: list[Excluded]

    @property
    def ids(self) -> list[str]:
        return sorted([entry.source.id for entry in self.members] + [entry.source.id for entry in self.excluded])


def gather(sources: Sources, options: BuildOptions, runner: Runner) -> Cohort:
    if sources.passed_over:
        log.warning("passed over files of other kinds: %s", listed([path.name for path in sources.passed_over]))
    read = partial(take_in, options.grooming)
    if any(needs_native_reader(path) for path in sources.paths):
        cause = "the file is damaged or too large, and crashed its reader; export it again"
        taken = runner.guarded("Reading", read, sources.subjects, lambda source: Excluded(source, cause))
    else:
        taken = runner("Reading", read, sources.subjects)
    members = [entry for entry in taken if isinstance(entry, Member)]
    _check_one_dimension(members)
    if options.method == "given":
        taken = [entry for entry in taken if isinstance(entry, Excluded)] + _alike(members)
        members = [entry for entry in taken if isinstance(entry, Member)]

    excluded = []
    for entry in taken:
        if isinstance(entry, Excluded):
            log.warning("%s %s: %s", "left out" if entry.is_subject else "passed over", entry.source.name, entry.cause)
            excluded += [entry] * entry.is_subject
    first = f" ({excluded[0].source.name}: {excluded[0].cause})" if excluded else ""
    if len(members) < FEWEST_SUBJECTS:
        advice = f"{len(excluded)} could not be used{first}" if excluded else "add more"
        raise InputError(
            f"a model needs at least {FEWEST_SUBJECTS} usable subjects and there are {len(members)}; {advice}"
        )
    if excluded and options.strict:
        raise InputError(f"with --strict every subject must be usable, and {len(excluded)} cannot be{first}")

    if members[0].dim == 3:
        groomed = [member.groomed for member in members]
        groomed = runner("Repairing tunnels", partial(with_genus, commonest_genus(groomed)), groomed)
        members = [replace(member, groomed=each) for member, each in zip(members, groomed, strict=True)]
    return Cohort(members, excluded)


def _check_one_dimension(members: list[Member]) -> None:
    flat, solid = ([member.source.name for member in members if member.dim == dim] for dim in (2, 3))
    if flat and solid:
        raise InputError(
            f"2D shapes ({listed(flat, 2)}) are mixed with 3D ones ({listed(solid, 2)}); build a study of each kind"
        )


def _alike(members: list[Member]) -> list[Member | Excluded]:
    """Given points correspond only if the subjects have as many of them, joined in the same way."""

    def structure(member: Member) -> tuple[int, Hashable]:
        shape = member.groomed.shape
        triangles = np.unique(np.sort(shape.faces, axis=1), axis=0).tobytes() if isinstance(shape, Mesh) else None
        return len(shape.points), triangles

    structures = [structure(member) for member in members]
    if not structures:
        return []
    usual, count = Counter(structures).most_common(1)[0]
    if count <= len(members) / 2 and len(members) >= FEWEST_SUBJECTS:
        raise InputError(
            "--method given needs the same points, joined in the same way, on every subject, and these differ; "
            "leave it out to find the correspondence"
        )

    def unlike(member: Member, points: int) -> Excluded:
        what = (
            f"{counted(points, 'point')} where the others have {usual[0]}" if points != usual[0] else "other triangles"
        )
        if member.figure:
            what = f"a {member.figure.rows}×{member.figure.columns} grid, unlike the others"
        return Excluded(member.source, f"it has {what}; export it like the rest, or leave out --method given")

    return [m if own == usual else unlike(m, own[0]) for m, own in zip(members, structures, strict=True)]
