"""A large cohort: the correspondence is learned on some subjects, and then every subject is fitted to it.

Each is read, fitted and dropped in one piece of work, so time grows with their number and memory holds only points.
Those that it was learned on are fitted again like the rest, so that no subject is treated otherwise than another.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.grooming.groomed import GroomingSettings
from morphfield.grooming.tunnels import with_genus
from morphfield.study.evidence import with_image
from morphfield.study.intake import Cohort, otherwise_bordered, without
from morphfield.study.newcomers import Fitter, Placed
from morphfield.study.reading import Excluded, Member, Source, take_in
from morphfield.study.scaling import scaled
from morphfield.study.screening import screened, traits_of

MOST_LEARNED = 200


@dataclass(frozen=True)
class Task:
    source: Source
    scale: float | None
    image: Any
    mirrored: bool | None


@dataclass(frozen=True)
class Streamed:
    members: dict[str, Member]  # with the shape that its points make in place of its own
    placed: dict[str, Placed]
    traits: dict[str, FloatArray]


@dataclass(frozen=True)
class Streamer:
    groomings: dict[str, GroomingSettings]
    fitter: Fitter
    with_images: bool

    def read(self, task: Task) -> dict[str, Member] | Excluded:
        members = take_in(self.groomings, task.source)
        if isinstance(members, Excluded):
            return members
        try:
            for name, member in members.items():
                template = self.fitter.frozen[name].template
                if member.dim != template.points.shape[1]:
                    raise InputError(f"it is {member.dim}D, and the others are not; build a study of each kind")
                if odd := otherwise_bordered([member], template):
                    raise InputError(odd[0].cause)
                member = scaled(member, task.scale)
                if isinstance(template, Mesh):
                    member = replace(member, groomed=with_genus(template.topology.genus, member.groomed))
                members[name] = with_image(member, task.image) if self.with_images else member
        except InputError as error:
            return Excluded(task.source, str(error))
        return members

    def __call__(self, task: Task) -> Streamed | Excluded:
        members = self.read(task)
        if isinstance(members, Excluded):
            return members
        placed = self.fitter(members, task.mirrored)
        if isinstance(placed, str):
            return Excluded(task.source, placed)
        light = {}
        for name, member in members.items():
            shape = self.fitter.frozen[name].template.moved(placed[name].points)
            light[name] = replace(member, groomed=replace(member.groomed, shape=shape.bare()))
        return Streamed(light, placed, {name: traits_of(member.groomed.shape) for name, member in members.items()})


def streamed(
    streamer: Streamer, tasks: list[Task], strict: bool, runner: Runner
) -> tuple[dict[str, Cohort], list[dict[str, Placed]]]:
    cause = "it is damaged or too large, and crashed the process that had it; export it again"
    found = runner.guarded("Fitting every subject", streamer, tasks, lambda task: Excluded(task.source, cause))
    good = [each for each in found if isinstance(each, Streamed)]
    cohorts = {name: Cohort([each.members[name] for each in good], []) for name in streamer.groomings}
    cohorts = without(cohorts, [each for each in found if isinstance(each, Excluded)], strict)
    cohorts = {name: screened(own, np.array([each.traits[name] for each in good])) for name, own in cohorts.items()}
    return cohorts, [each.placed for each in good]


def with_inputs(
    cohorts: dict[str, Cohort], numbers: list[int], streamer: Streamer, tasks: dict[str, Task], runner: Runner
) -> dict[str, Cohort]:
    """With these subjects' own shapes again, for the report and for learning the appearance."""
    ids = [next(iter(cohorts.values())).members[number].source.id for number in numbers]
    found = runner.guarded(
        "Reading", streamer.read, [tasks[id_] for id_ in ids], lambda task: Excluded(task.source, "")
    )
    members = {name: list(cohort.members) for name, cohort in cohorts.items()}
    for number, each in zip(numbers, found, strict=True):
        for name, member in each.items() if isinstance(each, dict) else ():
            members[name][number] = member
    return {name: replace(cohort, members=members[name]) for name, cohort in cohorts.items()}
