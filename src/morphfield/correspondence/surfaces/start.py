"""The start for surfaces: the template is warped onto each subject, and then fitted along its surface."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import mode

import numpy as np

from morphfield.geometry.arrays import FloatArray, evenly_chosen, lengths
from morphfield.geometry.folds import has_knife_edges, sharp_share
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.procrustes import generalised_procrustes
from morphfield.geometry.remesh import simplified
from morphfield.geometry.shape import gap_between, rough_gaps, thickness_of
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import Groomed, is_porous
from morphfield.grooming.tunnels import commonest_genus
from morphfield.registration.nonrigid_icp import nonrigid_icp_step
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pins import NO_PINS, Pins
from morphfield.registration.template import SUPPLE, Template
from morphfield.registration.warp import WarpLevel
from morphfield.work import Map, map_some

AUTO_POINTS = (1024, 8192)
POINTS_PER_TUNNEL = 100
# A template is fine enough once it lies this near its subject: as a share of the radius, or of a voxel.
SLIGHT_GAP = 0.001
GAP_IN_VOXELS = 0.05
# On generated masks, a tenth of the faces are under this share of a voxel's side, and nine tenths under 2.3 times that.
SMALL_FACE, EVEN_FACES = 0.2, 2.5
# As a share of the edges.
THIN_RIMS = 0.003
# The fit goes on while this share of the subject is farther than that share of the radius.
MOST_UNREACHED, NEAR, FURTHER_STEPS = 0.02, 0.03, 8
# The share of the weight that then goes to distances from the subject.
REACHING = 0.8
TEMPLATE_SUBJECTS = 16
# A template may lack a part if it misses most subjects somewhere by this share of its thickness.
LOST_PART = 0.5
# Another subject then replaces it if that leaves this share of the miss.
FAR_BETTER = 0.5


def warped_template(
    template: Template, levels: tuple[WarpLevel, ...], subject: OrientedPoints, pins: Pins = NO_PINS
) -> Mesh:
    """Returns the template warped, coarse to fine, onto a posed subject of unit radius."""
    mesh = template.mesh
    for warp in template.warps(levels):
        mesh = warp.applied(mesh, subject, pins)
    return mesh


def fitted_template(template: Template, levels: tuple[WarpLevel, ...], subject: OrientedPoints, pins: Pins) -> Mesh:
    """Returns the template warped onto a posed subject, and then fitted along its surface by non-rigid ICP."""
    mesh = warped_template(template, levels, subject, pins)
    stiffness = template.at_own_spacing(SUPPLE)
    # On knife edges a step along the surface makes folds, and gets no nearer than the warp.
    if has_knife_edges(template.mesh):
        return mesh
    mesh = nonrigid_icp_step(template, mesh, subject, stiffness, pins, rough=True)
    # A long process that the template lacks, such as a vein, is only reached a little further at each step.
    for _ in range(FURTHER_STEPS):
        if (rough_gaps(mesh, subject.thinned(600).points)[0] > NEAR).mean() < MOST_UNREACHED:
            break
        mesh = nonrigid_icp_step(template, mesh, subject, stiffness, pins, backward_share=REACHING)
    return mesh


def first_template(subject: Groomed) -> Template:
    """Returns one subject as a template of unit radius, with as many vertices as its anatomy needs."""
    surface = subject.shape
    assert isinstance(surface, Mesh)
    fewest = _rounded_point_count(POINTS_PER_TUNNEL * (subject.genus or 0))
    template = simplified(surface, fewest)
    tolerance = max(SLIGHT_GAP, GAP_IN_VOXELS * _voxel_size(subject, surface))
    # The gap falls as one over the number of vertices.
    needed = min(fewest * gap_between(surface, template).mean / tolerance, len(surface.points))
    if sharp_share(template) > THIN_RIMS:
        # The rim of a thin plate has to be blunted, which costs it less if the triangles are small.
        needed = max(needed, 4 * fewest)
    needed = _rounded_point_count(needed)
    return Template.at_unit_size(simplified(surface, needed) if needed > fewest else template)


def _voxel_size(subject: Groomed, surface: Mesh) -> float:
    """Returns the size of the voxels that a surface came from, or zero if it shows no sign of any.

    A mesh with faces as even as a mask's surface has counts as one, so that both get as many points.
    """
    if subject.spacing is not None:
        return subject.resolution
    small, large = np.quantile(surface.face_areas, [0.1, 0.9])
    return float(np.sqrt(small / SMALL_FACE)) if large < EVEN_FACES * small else 0.0


def _rounded_point_count(points: float) -> int:
    """Returns the nearest power of two within `AUTO_POINTS`."""
    return int(2 ** np.round(np.log2(np.clip(points, *AUTO_POINTS))))


@dataclass(frozen=True)
class SeedTrial:
    """One subject as a template, and how it warps onto a few of the cohort."""

    template: Template
    warped: FloatArray  # (tried, vertices, 3)
    misses: dict[int, float]  # by subject: how far its farthest place is from the warped template

    @classmethod
    def of(
        cls, template: Template, levels: tuple[WarpLevel, ...], subjects: Sequence[OrientedPoints], map_: Map
    ) -> SeedTrial:
        tried = evenly_chosen(len(subjects), TEMPLATE_SUBJECTS)
        meshes = map_some(map_, "Making the template", partial(warped_template, template, levels), subjects, tried)
        misses = {
            k: float(rough_gaps(mesh, subjects[k].thinned(3000).points)[0].max())
            for k, mesh in zip(tried, meshes, strict=True)
        }
        return cls(template, np.array([mesh.points for mesh in meshes]), misses)

    @property
    def usual_miss(self) -> float:
        return float(np.median(list(self.misses.values())))

    @property
    def may_lack_a_part(self) -> bool:
        """Returns whether most subjects are missed somewhere. Knife edges always are, and a sheet has no thickness."""
        mesh = self.template.mesh
        return self.usual_miss > LOST_PART * thickness_of(mesh) and not has_knife_edges(mesh)

    @property
    def mean(self) -> Template:
        """Returns a template with the same triangles, at the mean shape."""
        return Template.at_unit_size(self.template.mesh.moved(generalised_procrustes(self.warped).mean(axis=0)))


def seed_template(seed: Groomed, rotation: FloatArray) -> Template:
    """Returns one subject as a template in the cohort's pose."""
    return Template(first_template(seed).mesh.transformed(Similarity.turning(rotation)))


def mean_template(
    first: Template,
    levels: tuple[WarpLevel, ...],
    subjects: Sequence[Groomed],
    rotations: FloatArray,
    posed: Sequence[OrientedPoints],
    map_: Map,
) -> Template:
    """Returns a template at the mean shape of the posed subjects, with the triangles of the `first` template.

    A subject can be typical as a whole and yet lack a branch, which no warp grows. Then one that it misses is tried.
    """
    trial = SeedTrial.of(first, levels, posed, map_)
    if not trial.may_lack_a_part:
        return trial.mean
    missed = [k for k, miss in trial.misses.items() if miss >= trial.usual_miss]
    seed = missed[seed_among([subjects[k] for k in missed])]
    rival = SeedTrial.of(seed_template(subjects[seed], rotations[seed]), levels, posed, map_)
    return (rival if rival.usual_miss < FAR_BETTER * trial.usual_miss else trial).mean


def seed_among(subjects: Sequence[Groomed]) -> int:
    """Returns the index of the most typical subject among those whose topology is the nearest to the cohort's."""
    meshes = [subject.shape.bare() for subject in subjects if isinstance(subject.shape, Mesh)]
    usual = mode((subject.pieces, subject.openings) for subject in subjects)
    genus = commonest_genus(subjects)
    ranks = [((subject.pieces, subject.openings) != usual, abs((subject.genus or 0) - genus)) for subject in subjects]
    if is_porous(genus):
        # A warp cannot grow a plate that its template lacks, so a porous one should be among the most complete.
        areas = np.array([mesh.bare().area for mesh in meshes])
        ranks = [(False, bool(area < np.quantile(areas, 0.75))) for area in areas]
    best_rank = min(ranks)
    traits = np.array([OrientedPoints.of(mesh.bare(), 4000).pose_free_traits() for mesh in meshes])
    distances = lengths(traits - np.median(traits, axis=0))
    return min((k for k, rank in enumerate(ranks) if rank == best_rank), key=distances.__getitem__)
