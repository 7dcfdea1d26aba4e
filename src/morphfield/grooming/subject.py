"""Grooming one subject, of whatever kind."""

from __future__ import annotations

from morphfield.errors import InputError
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.geometry.volume import Volume
from morphfield.grooming.groomed import Groomed, GroomingSettings
from morphfield.grooming.masks import groom_mask
from morphfield.grooming.meshes import check_mesh, groom_mesh
from morphfield.grooming.outlines import check_outline, groom_outline


def groom(data: Shape | Volume, settings: GroomingSettings) -> Groomed:
    """Raises InputError, with the cause, for a subject that cannot be used."""
    if settings.open:
        if not isinstance(data, Outline):
            raise InputError("--open is for outlines given as points, and this is a mask or a mesh; leave it out")
        data = Outline(data.points, closed=False)
    if not settings.as_given:
        if isinstance(data, Volume):
            return groom_mask(data, settings)
        return groom_outline(data) if isinstance(data, Outline) else groom_mesh(data, settings.piece, settings.fragment)
    if isinstance(data, Volume):
        raise InputError("a mask has no points that correspond; leave out --method given")
    if isinstance(data, Mesh):
        check_mesh(data)
    else:
        check_outline(data)
    return Groomed.of(data)
