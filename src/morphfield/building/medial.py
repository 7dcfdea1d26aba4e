"""Medial models of registered subjects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from morphfield.building.settings import parse_grid
from morphfield.correspondence.atlas import Registered
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape, Solid, shape_from_cells
from morphfield.geometry.similarity import Similarity
from morphfield.medial.cage import check_grid
from morphfield.medial.cohort import MedialCohort, fit_cohort
from morphfield.medial.reference import MedialReference
from morphfield.medial.subject_fit import CorrespondedSurface, MedialFit, fit_subject
from morphfield.medial.tree import FigureTree
from morphfield.medial.walls import FEWEST_COLUMNS, NO_RING, could_be_ring
from morphfield.models.medial_model import MedialModel
from morphfield.models.neighbours import Neighbours
from morphfield.models.point_model import PointModel
from morphfield.models.residues import MedialShape
from morphfield.options.groups import Settings
from morphfield.study.assembly import Figures
from morphfield.study.study import Study
from morphfield.wording import counted, listed, log
from morphfield.work import Map

# One subject may be too ragged for a ring that suits the cohort.
RINGS_TRIED = 3


def check_slabs(shapes: Sequence[Shape], settings: Settings) -> None:
    """Refuses, before the long work, what no figure could describe."""
    # One row suits an outline as a chain, and a solid as a tube.
    if (grid := parse_grid(settings.grid)) and grid[0] > 1:
        check_grid(*grid, shapes[0].points.shape[1])
    if isinstance(shapes[0], Outline):
        if not shapes[0].closed:
            raise InputError("a medial model needs closed outlines, and these are open curves; use a point model")
        if settings.figures not in {1, "auto"}:
            raise InputError("an outline gets one chain of atoms; leave out `figures`")
        return
    meshes = [shape.bare() for shape in shapes if isinstance(shape, Mesh)]
    if not meshes or len(meshes[0].topology.border):
        raise InputError(
            "a medial model needs closed surfaces, and these are landmarks or have a border; use a point model"
        )
    _check_tunnels(meshes[:: len(meshes) // 20 + 1], grid, settings.figures)


def _check_tunnels(meshes: Sequence[Mesh], grid: tuple[int, int] | None, figures: int | str) -> None:
    """Refuses shapes with several tunnels, or with one that no ring can go around."""
    tunnels = sorted(mesh.topology.genus for mesh in meshes)[(len(meshes) - 1) // 2]
    if tunnels > 1:
        raise InputError(
            f"these shapes have about {tunnels} tunnels each, and a medial figure can have one at most; "
            "use a point model"
        )
    if not tunnels:
        return
    if figures not in {1, "auto"}:
        raise InputError("these shapes have a tunnel, and get one ring of atoms; leave out `figures`")
    if grid and grid[1] < FEWEST_COLUMNS:
        raise InputError(
            f"these shapes have a tunnel, which takes {FEWEST_COLUMNS} or more columns of atoms to go around; "
            "use a `grid` such as 6x12, or `grid='auto'`"
        )
    if not any(map(could_be_ring, [mesh for mesh in meshes if mesh.topology.genus == 1][:RINGS_TRIED])):
        raise InputError(NO_RING)


def _in_own_space(fit: MedialFit, to_unit: Similarity) -> MedialFit:
    return replace(fit, tree=fit.tree.transformed(to_unit.inverse()))


def _at_unit_radius(
    surface: Shape, points: FloatArray, mirrored: bool, mean: FloatArray
) -> tuple[CorrespondedSurface, Similarity]:
    """Returns the surface and its points laid on the mean at unit radius, and the transform that does so."""
    assert isinstance(surface, Mesh | Outline)
    to_unit = Similarity.between(points, mean / rms_radius(mean), mirrored)
    return CorrespondedSurface(surface.transformed(to_unit), to_unit(points)), to_unit


@dataclass(frozen=True)
class LearnedFigure:
    """The medial reference that was learned for one object."""

    reference: MedialReference
    mean: FloatArray  # the corresponding points in its frame
    grid_errors: dict[tuple[int, int], float]
    note: str

    def model(
        self, name: str, points: PointModel, registered: Sequence[Registered], figures: Sequence[Figures]
    ) -> MedialModel:
        """Returns the medial model, with no subjects yet, in the frame of the point model `points`."""
        trees = [
            fits[name].tree.transformed(Similarity.between(member.objects[name].points, points.mean, member.mirrored))
            for member, fits in zip(registered, figures, strict=True)
        ]
        reference = self.reference.transformed(Similarity.turning(Similarity.between(self.mean, points.mean).rotation))
        # The mean of legal figures need not be legal, and the reference is.
        mean = FigureTree.mean_of(trees)
        legal = reference.mean.transformed(Similarity.scaling(points.mean.shape[1], float(rms_radius(points.mean))))
        nearer = (mean.towards(legal, share) if share else mean for share in (0, 0.1, 0.25, 0.5, 0.75, 1))
        return MedialModel(
            next((tree for tree in nearer if tree.is_sound), mean), trees[0].atoms[:0], np.zeros((0, 0)), reference
        )


def learn_figure(
    name: str, model: PointModel, registered: Sequence[Registered], settings: Settings, map_: Map
) -> tuple[LearnedFigure, list[MedialFit]]:
    """Returns the figure that is learned for one object, and each subject's fit in that subject's own space."""
    mean_shape = shape_from_cells(model.mean / rms_radius(model.mean), model.cells)
    assert isinstance(mean_shape, Mesh | Outline)
    grid = parse_grid(settings.grid)
    count = None if settings.figures == "auto" else int(settings.figures)
    surfaces, to_unit = zip(
        *(
            _at_unit_radius(member.subject.shapes[name], member.objects[name].points, member.mirrored, model.mean)
            for member in registered
        ),
        strict=True,
    )
    trees = [member.subject.objects[name].figures for member in registered]
    given_trees = [
        tree.transformed(transform)
        for tree, transform in zip(trees, to_unit, strict=True)
        if isinstance(tree, FigureTree)
    ]
    if len(given_trees) < len(trees) or settings.method != "given":
        cohort = fit_cohort(mean_shape, surfaces, grid, count, map_)
    elif grid or count not in {1, None}:
        raise InputError("`method='given'` keeps the models' own grid and figures; leave out `grid` and `figures`")
    else:
        cohort = _as_given(given_trees, [member.subject.id for member in registered], mean_shape)
    note, supported = cohort.note, len(cohort.reference.mean.figures)
    if supported < (count or 0):
        note = f"the data supports {counted(supported, 'figure')}, not {count}: another brought the fit hardly closer"
        log.warning("%s: %s", name, note)
    for branch in sorted({branch for fit in cohort.fits for branch in fit.lacking}):
        ids = [member.subject.id for member, fit in zip(registered, cohort.fits, strict=True) if branch in fit.lacking]
        log.warning("%s: figure %d is a branch that is not found on %s", name, branch, listed(ids))
    fits = list(map(_in_own_space, cohort.fits, to_unit))
    return LearnedFigure(cohort.reference, model.mean, cohort.grid_errors, note), fits


def _as_given(trees: list[FigureTree], ids: list[str], mean_shape: Solid) -> MedialCohort:
    """Returns the cohort of figures that came in the files, and refuses any of the other hand."""
    hands = np.array([tree.main.hand for tree in trees])
    if (odd := hands != (1 if hands.sum() >= 0 else -1)).any():
        raise InputError(
            f"the top and bottom spokes of {listed([*compress(ids, odd)])} are the other way round "
            "than the rest's; swap them, or if those subjects are of the other hand, say so with `mirror`"
        )
    fits = [MedialFit(tree, 0.0, np.zeros(len(mean_shape.points))) for tree in trees]
    return MedialCohort(MedialReference.of(FigureTree.mean_of(trees), mean_shape), fits, {})


@dataclass(frozen=True)
class MedialFitter:
    """Gives any subject its figures. It has no objects unless the study is medial."""

    objects: dict[str, tuple[MedialReference, FloatArray]]  # each one's reference, and the mean points in its frame
    neighbours: Neighbours

    @classmethod
    def of(cls, study: Study) -> MedialFitter:
        return cls(
            {
                name: (study_object.medial.reference, study_object.model.mean)
                for name, study_object in study.objects.items()
                if study_object.medial
            },
            study.neighbours,
        )

    @classmethod
    def of_learned(cls, figures: Mapping[str, LearnedFigure]) -> MedialFitter:
        return cls({name: (figure.reference, figure.mean) for name, figure in figures.items()}, Neighbours.none())

    def __call__(self, surfaces: Mapping[str, Shape], points: Mapping[str, FloatArray], mirrored: bool) -> Figures:
        fits = {}
        for name, (reference, mean) in self.objects.items():
            surface, to_unit = _at_unit_radius(surfaces[name], points[name], mirrored, mean)
            fits[name] = _in_own_space(fit_subject(reference, True, surface), to_unit)
        return parted(self.neighbours, fits)


def figures_of_outlier(fitter: MedialFitter, are_given: bool, registered: Registered) -> Figures:
    """Returns an outlier's figures. If the points `are_given`, figures that came in its files stay as they are."""
    if are_given and (figures := given_figures(registered)):
        return figures
    points = {name: match.points for name, match in registered.objects.items()}
    return fitter(registered.subject.shapes, points, registered.mirrored)


def given_figures(registered: Registered) -> Figures | None:
    """Returns the figures that came in a subject's files, or None unless every object has some."""
    fits = {
        name: MedialFit(groomed.figures, 0.0, np.zeros(len(registered.objects[name].points)))
        for name, groomed in registered.subject.objects.items()
        if isinstance(groomed.figures, FigureTree)
    }
    return fits if len(fits) == len(registered.objects) else None


def parted(neighbours: Neighbours, fits: Figures) -> Figures:
    """Returns one subject's fits, with the boundaries of neighbouring objects moved out of each other."""
    if not fits:
        return fits
    apart = neighbours.parted_medial({name: MedialShape(fit.tree, fit.displacements) for name, fit in fits.items()})
    return {name: replace(fit, displacements=apart[name].displacements) for name, fit in fits.items()}
