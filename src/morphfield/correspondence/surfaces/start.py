"""The start for surfaces: the template is warped onto each subject, and then fitted along its surface."""

from collections.abc import Sequence
from functools import partial
from statistics import mode

import numpy as np

from morphfield.geometry.arrays import lengths
from morphfield.geometry.folds import has_knife_edges, sharp_share
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.procrustes import generalised_procrustes
from morphfield.geometry.remesh import simplified
from morphfield.geometry.shape import gap_between, rough_gaps
from morphfield.grooming.groomed import Groomed, is_porous
from morphfield.grooming.tunnels import commonest_genus
from morphfield.registration.nonrigid_icp import nonrigid_icp_step
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pins import NO_PINS, Pins
from morphfield.registration.template import SUPPLE, Template
from morphfield.registration.warp import WarpLevel
from morphfield.work import Map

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


def mean_template(
    template: Template, levels: tuple[WarpLevel, ...], subjects: Sequence[OrientedPoints], map_: Map
) -> Template:
    """Returns a template with the same triangles, at the mean shape of the posed subjects."""
    fitted = map_("Making the template", partial(warped_template, template, levels), subjects)
    mean = generalised_procrustes(np.array([mesh.points for mesh in fitted])).mean(axis=0)
    return Template.at_unit_size(template.mesh.moved(mean))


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
