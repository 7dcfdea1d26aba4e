"""Taking in a cohort, and deciding who is in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Shape
from morphfield.grooming.groomed import Groomed, GroomingSettings
from morphfield.grooming.tracings import usual_configuration, with_estimates
from morphfield.grooming.tunnels import commonest_genus, with_genus
from morphfield.io.shapes import needs_native_reader
from morphfield.medial.skin import Skin
from morphfield.study.reading import Excluded, Member, log, take_in
from morphfield.study.sources import Sources
from morphfield.wording import counted, listed
from morphfield.work import Map

FEWEST_SUBJECTS = 3


@dataclass(frozen=True)
class Cohort:
    members: list[Member]
    excluded: list[Excluded]

    @property
    def ids(self) -> list[str]:
        return sorted([entry.source.id for entry in self.members] + [entry.source.id for entry in self.excluded])


def gather(
    sources: Sources,
    objects: dict[str, GroomingSettings],
    strict: bool,
    runner: Runner,
    fewest: int = FEWEST_SUBJECTS,
    like: dict[str, Shape] | None = None,
) -> dict[str, Cohort]:
    """A cohort for each object, all of the same subjects. They must be like each other, or `like` a study's means."""
    if sources.passed_over:
        log.warning("passed over files of other kinds: %s", listed([path.name for path in sources.passed_over]))
    read, risky = partial(take_in, objects), any(map(needs_native_reader, sources.paths))
    cause = "the file is damaged or too large, and crashed its reader; export it again"
    taken = runner.guarded("Reading", read, sources.subjects, lambda source: Excluded(source, cause), risky)
    left_out = {entry.source.id: entry for entry in taken if isinstance(entry, Excluded)}
    members = {name: [entry[name] for entry in taken if isinstance(entry, dict)] for name in objects}
    _check_one_dimension([member for each in members.values() for member in each])
    for name, settings in objects.items():
        if settings.as_given and not like:
            members[name] = _with_one_skin(members[name])
            left_out |= {entry.source.id: entry for entry in _unlike(members[name])}
        elif not settings.as_given and not settings.fragment:
            left_out |= {
                entry.source.id: entry for entry in otherwise_bordered(members[name], like[name] if like else None)
            }
        usable = [member for member in members[name] if member.source.id not in left_out]
        if any(np.isnan(member.groomed.shape.points).any() for member in usable):
            usual = like[name].points if like else usual_configuration([m.groomed.shape.points for m in usable])
            members[name] = []
            for member in usable:
                try:
                    if member.groomed.shape.points.shape == usual.shape:
                        member = replace(member, groomed=with_estimates(usual, member.groomed))
                    members[name].append(member)
                except InputError as error:
                    left_out[member.source.id] = Excluded(member.source, str(error))
    return without({name: Cohort(each, []) for name, each in members.items()}, list(left_out.values()), strict, fewest)


def leaving_out(cohorts: dict[str, Cohort], causes: dict[str, str], strict: bool) -> dict[str, Cohort]:
    """Without some more subjects, by id."""
    sources = [member.source for member in next(iter(cohorts.values())).members if member.source.id in causes]
    return without(cohorts, [Excluded(source, causes[source.id]) for source in sources], strict, fewest=1)


def without(
    cohorts: dict[str, Cohort], left_out: list[Excluded], strict: bool, fewest: int = FEWEST_SUBJECTS
) -> dict[str, Cohort]:
    for entry in left_out:
        log.warning("%s %s: %s", "left out" if entry.is_subject else "passed over", entry.source.name, entry.cause)
    excluded, ids = [entry for entry in left_out if entry.is_subject], {entry.source.id for entry in left_out}
    kept = {
        name: Cohort([member for member in cohort.members if member.source.id not in ids], cohort.excluded + excluded)
        for name, cohort in cohorts.items()
    }
    first = "".join(f" ({entry.source.name}: {entry.cause})" for entry in (excluded or left_out)[:1])
    if (usable := len(next(iter(kept.values())).members)) < fewest:
        need = f"a model needs at least {fewest} usable subjects and there are {usable}"
        advice = f"{len(excluded)} could not be used{first}" if excluded else f"add more{first}"
        raise InputError(f"{need if fewest > 1 else 'there is no usable subject'}; {advice}")
    if excluded and strict:
        raise InputError(f"with --strict every subject must be usable, and {len(excluded)} cannot be{first}")
    return kept


def without_stray_tunnels(cohort: Cohort, map_: Map, genus: int | None = None) -> Cohort:
    """By default, those beyond the commonest number."""
    if cohort.members[0].dim == 2:
        return cohort
    groomed = [member.groomed for member in cohort.members]
    repair = partial(with_genus, commonest_genus(groomed) if genus is None else genus)
    rows = zip(cohort.members, map_("Repairing tunnels", repair, groomed), strict=True)
    return replace(cohort, members=[replace(member, groomed=each) for member, each in rows])


def otherwise_bordered(members: list[Member], like: Shape | None) -> list[Excluded]:
    """Surfaces are open by design if most of them are."""
    are_open = [member.groomed.openings > 0 for member in members]
    by_design = bool(len(like.topology.border)) if isinstance(like, Mesh) else 2 * sum(are_open) > len(members)
    cause = (
        "the surface is closed, and the others have a border; cut it as they are"
        if by_design
        else "the surface is open, and the others are closed; check that the file is whole, or close the surface"
    )
    return [Excluded(member.source, cause) for member, own in zip(members, are_open, strict=True) if own != by_design]


def _with_one_skin(members: list[Member]) -> list[Member]:
    """Like trees of figures have the same vertices only if they are blended alike."""
    skins: dict[Hashable, Skin | None] = {}

    def blended(member: Member) -> Member:
        if member.tree is None or not member.tree.joints:
            return member
        structure = member.tree.joints, tuple(member.tree.atom_names)
        tree = replace(member.tree, skin=skins.setdefault(structure, member.tree.skin))
        return replace(member, tree=tree, groomed=Groomed.of(tree.boundary.mesh))

    return list(map(blended, members))


def _check_one_dimension(members: list[Member]) -> None:
    flat, solid = ([member.source.name for member in members if member.dim == dim] for dim in (2, 3))
    if flat and solid:
        raise InputError(
            f"2D shapes ({listed(flat, 2)}) are mixed with 3D ones ({listed(solid, 2)}); build a study of each kind"
        )


def _unlike(members: list[Member]) -> list[Excluded]:
    """Given points correspond only if the subjects have as many of them, joined in the same way."""

    def structure(member: Member) -> tuple[int, Hashable]:
        shape = member.groomed.shape
        triangles = (
            np.unique(np.sort(shape.faces, axis=1), axis=0).tobytes()
            if isinstance(shape, Mesh)
            else type(shape).__name__
        )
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
        if member.tree:
            what = f"a {' and a '.join(f'{f.rows}×{f.columns}' for f in member.tree.figures)} grid, unlike the others"
        return Excluded(member.source, f"it has {what}; export it like the rest, or leave out --method given")

    return [unlike(member, own[0]) for member, own in zip(members, structures, strict=True) if own != usual]
