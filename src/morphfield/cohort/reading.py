"""Shapes and images from files or from memory, and what their numbers mean."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from morphfield.cohort.spaces import image_in
from morphfield.errors import InputError
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.points import Points
from morphfield.geometry.volume import Volume
from morphfield.grooming.subject import AS_STORED, PIXELS, SCANNER, Y_UP, Coordinates
from morphfield.grooming.tracings import Tracing
from morphfield.io.formats import Data, extension_of, read_subject
from morphfield.io.images import read_image
from morphfield.io.instances import Instance
from morphfield.io.shapes import pictures, tiffs
from morphfield.io.shapes.meshes import mesh_from_pyvista
from morphfield.io.specimens import Specimen
from morphfield.medial.figure import Figure
from morphfield.medial.tree import FigureTree

# A picture's channels run to 255, and labels seldom past this.
MOST_LABELS = 100


def read_item(item: Any) -> tuple[Data, Coordinates]:
    """Returns the data in a file, a specimen or an object in memory, and what its numbers mean."""
    if isinstance(item, Path):
        return read_subject(item)
    if isinstance(item, Specimen | Instance):
        return item.data, item.coordinates
    data = _from_memory(item)
    return data, grid_coordinates(item) if isinstance(data, Volume) else Coordinates()


def grid_coordinates(item: Any) -> Coordinates:
    """Returns the coordinates of a mask or an image. A plain array, like a picture, is in pixels."""
    if isinstance(item, Path):
        if extension_of(item.name, tiffs.EXTENSIONS):
            # What is wrong with the file is said when it is read.
            with suppress(InputError, OSError):
                return tiffs.read_spacing(item)[1]
        return PIXELS if extension_of(item.name, pictures.EXTENSIONS) else SCANNER
    return Coordinates() if isinstance(item, Volume) else PIXELS


def volume_from_array(array: NDArray[Any], dim: int) -> Volume:
    """Returns the volume for a picture's rows, grey or in colour, or for a 3D array indexed by x, y and z."""
    if dim == 2 and array.ndim == 3 and array.shape[2] in {3, 4}:
        array = array[..., :3] @ [0.299, 0.587, 0.114]
    return Volume.of_picture(array) if array.ndim == 2 else Volume(array, np.eye(array.ndim), np.zeros(array.ndim))


def _dimension_of_mask(array: NDArray[Any]) -> int:
    """Returns 2 for a picture and 3 for a solid. Three or four planes may be either channels or slices."""
    if array.ndim == 2 or array.shape[2] not in {3, 4} or not array.size:
        return min(array.ndim, 3)
    colours, alpha = array[..., :3], array[..., 3:]
    is_opaque = bool((alpha == array.max()).all())
    if is_opaque and (array.shape[2] == 4 or (colours == colours[..., :1]).all()):
        return 2
    if array.dtype.kind == "b" or (array.max() < MOST_LABELS and (array == np.rint(array)).all()):
        return 3
    if is_opaque and len(np.unique(colours.reshape(-1, 3), axis=0)) <= 2:
        return 2
    raise InputError(
        f"an array of {' × '.join(map(str, array.shape))} may be a colour picture or a stack of slices; give one "
        "channel, or a `Volume`"
    )


def grey_image(item: Any, dim: int, scale: float = 1.0, space: str = "") -> Volume:
    """Returns the image in a path, an array or a volume, in the space and scale of shapes in `dim` dimensions."""
    if isinstance(item, Path):
        item = read_image(item, as_stored=space in {AS_STORED, Y_UP})
    return image_in(space, item if isinstance(item, Volume) else volume_from_array(np.asarray(item), dim)).scaled(scale)


def _from_memory(item: Any) -> Data:
    """Returns the shape, tracing or mask that a Python object stands for, or raises InputError."""
    if isinstance(item, Outline | Mesh | Points | Volume | FigureTree):
        return item
    if isinstance(item, Figure):
        return FigureTree((item,))
    if hasattr(item, "n_cells"):
        return mesh_from_pyvista(item)
    try:
        if isinstance(item, tuple) and len(item) == 2 and all(np.shape(part)[1:] == (3,) for part in item):
            return Mesh.of(*item)
        array = np.asarray(item)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind in "biuf":
        if array.ndim == 2 and array.shape[1] == 3:
            return Tracing(array.astype(float))
        if array.ndim == 2 and array.shape[1] == 2:
            return Outline(array.astype(float))
        if array.ndim == 3 or (array.ndim == 2 and array.shape[1] > 3):
            return volume_from_array(array, _dimension_of_mask(array))
    raise InputError("it is not a shape; give (n, 2) outline points, a mask, (points, faces) or a PyVista mesh")


def checked_image(item: Any, coordinates: Coordinates, dim: int) -> Volume:
    """Returns the grey image in these coordinates, if it has `dim` dimensions and finite, real values."""
    image = grey_image(item, dim, coordinates.scale, coordinates.space)
    if image.values.ndim != dim:
        raise InputError(f"it is {image.values.ndim}D and the study is {dim}D; give {dim}D images")
    if image.values.dtype.kind not in "biuf" or not np.isfinite(image.values).all():
        raise InputError("it holds NaN, infinite or complex values; set them to 0 and save it again")
    return image
