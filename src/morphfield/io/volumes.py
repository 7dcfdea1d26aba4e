"""Label volumes, through SimpleITK, which gives LPS millimetres whatever the format stores."""

from __future__ import annotations

import gzip
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.volume import Volume
from morphfield.io.limits import MOST_VOXELS, check_file

READERS = {".nii": "Nifti", ".nii.gz": "Nifti", ".nrrd": "Nrrd", ".nhdr": "Nrrd", ".mha": "Meta", ".mhd": "Meta"}


def read_volume(path: Path, extension: str) -> Volume:
    import SimpleITK as sitk

    check_file(path)
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    reader = sitk.ImageFileReader()
    reader.SetImageIO(f"{READERS[extension]}ImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        _check_header(reader)
        if READERS[extension] == "Nifti":
            _check_nifti_is_whole(path, reader)
        image = reader.Execute()
    except RuntimeError as error:
        detail = str(error).strip().splitlines()[-1].split("): ")[-1].replace(str(path), path.name)[:160]
        detail = "" if detail.endswith("Success") else f" ({detail})"
        raise InputError(f"the file is damaged or is not a {extension} image{detail}; export it again") from None

    dim = image.GetDimension()
    values = sitk.GetArrayFromImage(image).T
    axes, origin = np.reshape(image.GetDirection(), (dim, dim)) * image.GetSpacing(), np.array(image.GetOrigin())
    if dim == 3 and values.shape[2] == 1 and np.allclose(axes[2, :2], 0):
        return Volume(values[..., 0], axes[:2, :2], origin[:2])
    return Volume(values, axes, origin)


def _check_header(reader: Any) -> None:
    size = " × ".join(map(str, reader.GetSize()))
    if math.prod(reader.GetSize()) > MOST_VOXELS:
        raise InputError(f"the image has {size} voxels and the limit is {MOST_VOXELS:,}; crop it")
    if reader.GetDimension() > 3 or reader.GetNumberOfComponents() > 1:
        raise InputError(f"the image ({size}) has several frames or channels; export one as a label map")


def _check_nifti_is_whole(path: Path, reader: Any) -> None:
    """ITK reads a NIfTI file that was cut short without complaint, and makes up the voxels that are missing."""
    voxel_bytes = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
    last = int(float(reader.GetMetaData("vox_offset"))) + voxel_bytes - 1
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            file.seek(last)
            whole = bool(file.read(2))
    except (EOFError, gzip.BadGzipFile, zlib.error):
        whole = False
    if not whole:
        raise InputError("the file is cut short or damaged; copy or export it again")


def write_volume(path: Path, volume: Volume) -> None:
    import SimpleITK as sitk

    spacing = np.linalg.norm(volume.axes, axis=0)
    image = sitk.GetImageFromArray(volume.values.T)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((volume.axes / spacing).ravel().tolist())
    image.SetOrigin(volume.origin.tolist())
    sitk.WriteImage(image, str(path), useCompression=True)
