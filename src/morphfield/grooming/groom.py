"""Grooming one subject, of whatever kind."""

from dataclasses import replace
from itertools import compress

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.points import Points
from morphfield.geometry.shape import Shape
from morphfield.geometry.volume import Volume
from morphfield.grooming.clouds import cloud_surface
from morphfield.grooming.groomed import Groomed, GroomingSettings
from morphfield.grooming.masks import groom_mask
from morphfield.grooming.meshes import check_mesh, groom_mesh
from morphfield.grooming.outlines import check_points, groom_outline, has_gap
from morphfield.grooming.steps import without_voxel_steps
from morphfield.grooming.tracings import Tracing, own_names, without_missing_codes


def groom(data: Shape | Tracing | Volume, settings: GroomingSettings) -> Groomed:
    """Returns the subject as a clean shape. Raises InputError, with the cause, if it cannot be used."""
    if isinstance(data, Volume):
        if settings.open:
            raise InputError("`open` is for outlines given as points and for meshes, and this is a mask; leave it out")
        if settings.as_given:
            raise InputError("a mask has no points that correspond; give its points, or build without `method='given'`")
        return groom_mask(data, settings)
    if settings.fragment and (loose := _loose_points(data, settings)):
        return loose
    if not settings.as_given and (cloud := _cloud_in(data)) is not None:
        return groom_mesh(cloud_surface(cloud), settings)
    shape: Shape
    if isinstance(data, Tracing):
        chosen, findings = data.chosen(settings.labels).in_one_piece(settings.piece)
        shape = chosen.shape(settings)
        groomed = groom(shape, settings)
        groomed = replace(groomed, findings=(*findings, *groomed.findings))
        curves = chosen.curves
        if isinstance(shape, Points):
            return replace(
                groomed,
                names=own_names(data.names, len(shape.points)),
                curves=tuple(curves),
                curve_points=tuple(map(len, curves)),
            )
        if data.curves and len(data.landmarks):
            return replace(groomed, landmarks=without_missing_codes(data.landmarks))
        return groomed
    shape = Points(without_missing_codes(data.points)) if settings.as_landmarks else data
    if isinstance(shape, Mesh):
        if not settings.as_given:
            return without_voxel_steps(groom_mesh(shape, settings))
        check_mesh(shape)
        return Groomed.of(shape)
    check_points(shape.points, may_be_missing=settings.as_given or isinstance(shape, Points))
    if isinstance(shape, Points):
        return Groomed.of(shape)
    is_arc = settings.fragment and has_gap(shape)
    outline = Outline(shape.points, closed=shape.closed and not settings.open and not is_arc)
    return Groomed.of(outline) if settings.as_given else groom_outline(outline)


def _cloud_in(data: Shape | Tracing) -> FloatArray | None:
    """Returns the points (n, 3) if the data is a cloud, or else None.

    Points in 3D with no faces and no names are a cloud, unless their file says that they are landmarks.
    """
    if isinstance(data, Tracing):
        is_cloud = data.points.shape[1] == 3 and not (data.curves or data.names or data.is_stated)
        return data.points if is_cloud else None
    has_no_faces = isinstance(data, Points) or (isinstance(data, Mesh) and not len(data.faces))
    return data.points if has_no_faces and data.points.shape[1] == 3 else None


def _loose_points(data: Shape | Tracing, settings: GroomingSettings) -> Groomed | None:
    """Returns a fragment that is named landmarks or a cloud, or None if it is a piece of boundary."""
    if isinstance(data, Tracing):
        if data.points.shape[1] == 2 and (data.curves or not (data.names or settings.as_landmarks)):
            return None
    elif not (isinstance(data, Points) or (isinstance(data, Mesh) and not len(data.faces))):
        return None
    placed = np.isfinite(without_missing_codes(data.points).sum(axis=1))
    names = [name.strip() for name in data.names] if isinstance(data, Tracing) else []
    if not placed.any():
        raise InputError("none of its points has a place; correct the file")
    return replace(Groomed.of(Points(data.points[placed])), names=tuple(compress(names, placed)))
