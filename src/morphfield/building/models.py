"""Fitting the models to a registered cohort, and judging them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from platform import python_version

import numpy as np
import pandas as pd

from morphfield.analysis.quality import Quality
from morphfield.building.medial import LearnedFigure
from morphfield.building.posture import posture_among
from morphfield.cohort.prepare import Rules
from morphfield.cohort.units import shared_coordinates
from morphfield.correspondence.atlas import Registered
from morphfield.correspondence.learning import Learned
from morphfield.correspondence.poses.prior import upright
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, even_subset
from morphfield.geometry.procrustes import symmetric_part
from morphfield.geometry.shape import side_by_side
from morphfield.models.neighbours import Neighbours
from morphfield.models.point_model import PointModel, superimposed
from morphfield.models.posture import Posture
from morphfield.options.groups import Settings
from morphfield.study.assembly import Figures
from morphfield.study.parts import Complex, Diagnostics, Provenance, StudyObject
from morphfield.study.postures import posture_in_words
from morphfield.study.study import Study
from morphfield.version import __version__
from morphfield.wording import log
from morphfield.work import Map

NEIGHBOUR_SUBJECTS = 20
# As a share of the radius: about what matching copies of one shape leaves.
SLIGHTEST_VARIATION = 0.003


def _upright_points(registered: Sequence[Registered], name: str) -> FloatArray:
    """Returns one object's points (subjects, points, dim), turned upright, and made symmetric if it is bilateral."""
    rotations = upright(np.array([member.rotation for member in registered]))
    return (
        np.array([symmetric_part(member.objects[name].points, member.objects[name].partners) for member in registered])
        @ rotations.mT
    )


def point_model_of(registered: Sequence[Registered], name: str, cells: IntArray, keep_size: bool) -> PointModel:
    """Fits the point model of one object, and refuses a cohort with no variation."""
    model = PointModel.fit(_upright_points(registered, name), cells, keep_size)
    if not len(model.variances):
        raise InputError(f"all the subjects have the same shape, so there is no variation to model; {_advice(model)}")
    return model


def _advice(model: PointModel) -> str:
    return "check the inputs" + (", or to model size use `keep_size=True`" if model.size else "")


def neighbours_among(learned: Learned, registered: Sequence[Registered]) -> Neighbours:
    """Returns how the objects lie against each other, from an even subset of the subjects."""
    atlases = learned.atlases.items()
    members = even_subset(registered, NEIGHBOUR_SUBJECTS)
    if len(atlases) == 1:
        return Neighbours.none()
    return Neighbours.among(
        [[atlas.shape(member.objects[name].points, member.mirrored) for name, atlas in atlases] for member in members]
    )


def modelled(
    settings: Settings,
    rules: Rules,
    learned: Learned,
    medial: dict[str, LearnedFigure],
    registered: Sequence[Registered],
    figures: Sequence[Figures],
    neighbours: Neighbours,
    posture: Posture | None,
    is_sampled: bool,
    map_: Map,
    earlier: Study | None = None,
) -> Study:
    """Returns a study with the models and no subjects yet. `registered` are those that shape the modes.

    If the cohort `is_sampled`, the correspondence was `learned` on only some of them. The models take the frame
    and the modes' signs of any `earlier` study with the same correspondence. The joints are those of the
    `posture` that the subjects were judged without.
    """
    subjects = [member.subject for member in registered]
    objects = {}
    if len(units := {subject.coordinates.unit for subject in subjects}) > 1:
        log.warning("the subjects' units differ (%s), so their sizes may not be comparable", ", ".join(sorted(units)))
    for name, learned_object in learned.objects.items():
        model = point_model_of(registered, name, learned_object.atlas.template.cells, settings.keep_size)
        model = model.oriented_like(earlier.objects[name].model) if earlier else model
        if model.variances.sum() < SLIGHTEST_VARIATION**2 * (model.mean**2).sum():
            log.warning("the subjects hardly differ in shape, so the modes may be noise; %s", _advice(model))
        judged = [model.superimpose(_upright_points(registered, name))]
        if not is_sampled and settings.method == "mdl":
            judged.append(superimposed(learned_object.baseline, settings.keep_size))
        judge = partial(Quality.of, cut=learned_object.atlas.reference.objective.cut, seed=settings.seed)
        quality, *equal = map_("Judging the model", judge, judged)
        diagnostics = Diagnostics(
            learned_object.costs, quality, equal[0] if equal else None, learned_object.images_used
        )
        figure = medial.get(name)
        if figure:
            diagnostics = replace(diagnostics, grid_errors=figure.grid_errors, medial_note=figure.note)
        objects[name] = StudyObject(
            model=model,
            points=np.zeros((0, *model.mean.shape)),
            atlas=learned_object.atlas,
            grooming=rules.groomings[name],
            region=rules.regions.get(name),
            semilandmarks=rules.semilandmarks.get(name),
            medial=figure.model(name, model, registered, figures) if figure else None,
            diagnostics=diagnostics,
        )
    versions = {name: metadata.version(name) for name in ("numpy", "scipy", "libigl", "scikit-image")}
    versions = {"morphfield": __version__, "python": python_version(), **versions}
    provenance = Provenance(versions, len(learned.registered) if is_sampled else None, working_folder=str(Path.cwd()))
    study = Study(shared_coordinates(subjects), settings, objects, provenance=provenance)
    if len(objects) == 1:
        return study
    rule = settings.posture if posture else "keep"
    posture = posture_among(registered, learned.atlases, rule, posture)
    whole = _complex(study, learned, registered, neighbours, posture, earlier)
    study = replace(study, complex=whole)
    # An update cannot change the rule, and its study has said this already.
    if (words := posture_in_words(study)) and not (earlier and earlier.posture):
        log.warning("%s To model it as shape, use `posture='keep'`", " ".join(words))
    return study


def _complex(
    study: Study,
    learned: Learned,
    registered: Sequence[Registered],
    neighbours: Neighbours,
    posture: Posture | None,
    earlier: Study | None,
) -> Complex:
    """Returns the joint model of all the study's objects."""
    objects = study.objects.items()
    points, cells = side_by_side(
        [_upright_points(registered, name) for name, _ in objects],
        [study_object.model.cells for _, study_object in objects],
    )
    posed, points = points, posture.posed(points) if posture else points
    model = PointModel.fit(points, cells, study.settings.keep_size)
    costs = pd.DataFrame([learned_object.costs for learned_object in learned.objects.values()]).sum().to_dict()
    diagnostics = Diagnostics(costs, Quality.of(model.superimpose(points), study.cut, study.settings.seed))
    model = model.oriented_like(earlier.model) if earlier else model
    return Complex(
        model=model,
        neighbours=neighbours,
        shared_pose=learned.shared_pose,
        posture=posture and posture.in_frame_of(model.mean, posed),
        diagnostics=diagnostics,
    )
