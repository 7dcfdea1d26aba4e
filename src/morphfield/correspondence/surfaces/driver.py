"""Correspondence for a cohort of closed surfaces."""

from __future__ import annotations

from functools import partial

import numpy as np

from morphfield.correspondence.objective import Objective, feature_weights
from morphfield.correspondence.pose_search import find_poses
from morphfield.correspondence.result import Matched
from morphfield.correspondence.settings import Settings, evenly_chosen
from morphfield.correspondence.surfaces.registration import SurfaceMatcher, mean_template, most_typical, register
from morphfield.correspondence.surfaces.samples import Samples
from morphfield.correspondence.surfaces.sliding import Seat, SurfaceTrack, curvatures, slide
from morphfield.correspondence.surfaces.template import Template
from morphfield.geometry.mesh import Mesh
from morphfield.work import Map

SAMPLES_PER_POINT = 8
# The pose search is the same however many points are asked for.
SEARCH_POINTS = 800
TEMPLATE_SUBJECTS = 30
ROUNDS = 5
# Both are divided by λcut, as the description length is.
NODE_WEIGHT = 0.1
CURVATURE_WEIGHT = 4e-4


def match_surfaces(meshes: list[Mesh], seeds: list[int], cut: float, settings: Settings, map_: Map) -> Matched:
    """For surfaces that are centred and of unit radius. The template takes the topology of the subjects `seeds`."""
    subjects = [Samples.of(mesh.bare(), SAMPLES_PER_POINT * max(settings.points, SEARCH_POINTS)) for mesh in meshes]
    seed = seeds[most_typical([subjects[i] for i in seeds])]
    template = Template.of(meshes[seed], SEARCH_POINTS)
    choice, template = find_poses(SurfaceMatcher(), template, seed, subjects, settings, map_)
    subjects = [subject.turned(pose.rotation) for subject, pose in zip(subjects, choice.poses, strict=True)]

    some = [subjects[i] for i in evenly_chosen(len(subjects), TEMPLATE_SUBJECTS)]
    template = mean_template(template, some, settings.points, map_)
    tracks, seats = zip(*map_("Registering", partial(_start, template), subjects), strict=True)
    start = [seat.placement for seat in seats]
    objective = Objective(
        cut,
        NODE_WEIGHT / cut**2,
        np.mean([placement.nodes for placement in start], axis=0),
        feature_weights([track.features for track in tracks], settings.curvature * CURVATURE_WEIGHT / cut**2),
    )
    placements = start
    for _ in range(ROUNDS if settings.method == "mdl" else 0):
        step = partial(slide, template, objective.freeze(placements))
        seats = tuple(map_("Shortening the description", step, subjects, tracks, seats))
        placements = [seat.placement for seat in seats]
    return Matched(
        points=np.array([placement.points for placement in placements]),
        cells=template.mesh.faces,
        baseline=np.array([placement.points for placement in start]),
        choice=choice,
        reference=objective.freeze(placements),
        costs=objective.costs(placements),
        template=template.mesh.points,
    )


def _start(template: Template, subject: Samples) -> tuple[SurfaceTrack, Seat]:
    mesh = template.mesh.moved(register(template, True, subject))
    track = SurfaceTrack(mesh, curvatures(template, mesh))
    return track, Seat.of(template, track, mesh.points)
