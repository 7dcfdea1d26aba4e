"""Writing GIFTI files: a surface, or one array at its points."""

import colorsys
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Shape

# Hues this far apart never repeat, and neighbouring labels get unlike ones.
_GOLDEN = 0.618034


def write_gifti_surface(path: Path, mesh: Shape, space: str, in_scanner: bool = False) -> None:
    """Writes a triangle mesh as a .surf.gii, in RAS if its `space` is known and otherwise as it is.

    `in_scanner` says that it lies where it was scanned, which a mean does not.
    """
    from nibabel.gifti import GiftiCoordSystem
    from nibabel.nifti1 import xform_codes

    # From LPS to RAS is half a turn, so the triangles still wind anticlockwise from outside.
    points = mesh.points * ([-1, -1, 1] if space == "LPS" else 1)
    frame = "NIFTI_XFORM_SCANNER_ANAT" if in_scanner and space in {"LPS", "RAS"} else "NIFTI_XFORM_UNKNOWN"
    pointset = _array(points.astype(np.float32), "POINTSET", GeometricType="Anatomical")
    pointset.coordsys = GiftiCoordSystem(xform_codes.code[frame], xform_codes.code[frame], np.eye(4))
    _save(path, [pointset, _array(mesh.cells.astype(np.int32), "TRIANGLE")])


def write_gifti_values(path: Path, name: str, values: FloatArray, intent: str = "SHAPE") -> None:
    """Writes values (points,), or an array for each column of (points, k). `intent` follows NIFTI_INTENT_."""
    columns = values.reshape(len(values), -1).T.astype(np.float32)
    _save(path, [_array(column, intent, Name=name) for column in columns])


def write_gifti_labels(path: Path, name: str, labels: FloatArray) -> None:
    """Writes whole numbers (points,) from 0 up as a .label.gii, with a colour for each. Label 0 is clear."""
    from nibabel.gifti import GiftiLabel, GiftiLabelTable

    table = GiftiLabelTable()
    for number, key in enumerate(np.unique(labels).astype(int).tolist()):
        label = GiftiLabel(key, *colorsys.hsv_to_rgb(number * _GOLDEN % 1, 0.7, 0.9), float(key > 0))
        label.label = _printable(f"{name} {key}")
        table.labels.append(label)
    _save(path, [_array(labels.astype(np.int32), "LABEL", Name=name)], table)


def _printable(text: str) -> str:
    """Returns the text without the characters that XML cannot hold."""
    return "".join(character if character.isprintable() else " " for character in text)


def _array(values: Any, intent: str, **metadata: str) -> Any:
    """Returns a data array with no coordinate system, which only a point set may have."""
    from nibabel.gifti import GiftiDataArray

    array = GiftiDataArray(
        values, f"NIFTI_INTENT_{intent}", meta={key: _printable(text) for key, text in metadata.items()}
    )
    array.coordsys = None
    return array


def _save(path: Path, arrays: list[Any], labels: Any = None) -> None:
    from nibabel.gifti import GiftiImage

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(GiftiImage(darrays=arrays, labeltable=labels).to_bytes())
