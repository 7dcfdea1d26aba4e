"""Volumes, in LPS millimetres whatever the format stores."""

import gzip
import logging
import math
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.volume import Volume
from morphfield.io.limits import MOST_VOXELS, check_file
from morphfield.io.segments import Segments

_FRAMES = "the image has several frames or channels; export one as a label map"
_ITK = {".nii": "Nifti", ".nii.gz": "Nifti", ".seg.nrrd": "Nrrd", ".nrrd": "Nrrd", ".nhdr": "Nrrd", ".mha": "Meta"}
_ITK |= {".mhd": "Meta", ".gipl": "Gipl", ".gipl.gz": "Gipl", ".dcm": "GDCM"}
# ITK has no reader for FreeSurfer's files, and ignores where SPM puts an Analyze image.
_NIBABEL = (".mgz", ".mgh", ".hdr", ".hdr.gz")
EXTENSIONS = (*(extension for extension in _ITK if extension != ".dcm"), *_NIBABEL)


def read_volume(path: Path, extension: str) -> Volume:
    found = read_labels(path, extension)
    if isinstance(found, Volume):
        return found
    return found.mask(()) if len(found.layers) > 1 else found.layers[0]


def read_labels(path: Path, extension: str) -> Volume | Segments:
    check_file(path)
    if extension in _NIBABEL:
        return _through_nibabel(path, extension)
    import SimpleITK as sitk

    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    reader = sitk.ImageFileReader()
    reader.SetImageIO(f"{_ITK[extension]}ImageIO")
    reader.SetFileName(str(path))
    with _itk_errors(path, f"a {extension} image"):
        reader.ReadImageInformation()
        named = reader.HasMetaDataKey("Segment0_Name")
        _check_size((*reader.GetSize(), reader.GetNumberOfComponents()) if named else reader.GetSize())
        if reader.GetDimension() > 3 or (reader.GetNumberOfComponents() > 1 and not named):
            raise InputError(_FRAMES)
        if _ITK[extension] == "Nifti":
            voxel_bytes = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
            _check_is_whole(path, int(float(reader.GetMetaData("vox_offset"))) + voxel_bytes)
        image = reader.Execute()
    if _ITK[extension] == "Gipl":
        _check_is_whole(path, 256 + sitk.GetArrayViewFromImage(image).nbytes)
    if not named:
        return _volume(image)
    count = image.GetNumberOfComponentsPerPixel()
    layers = [_volume(sitk.VectorIndexSelectionCast(image, k) if count > 1 else image) for k in range(count)]
    return Segments.of(layers, lambda key: reader.GetMetaData(key) if reader.HasMetaDataKey(key) else None)


def read_series(folder: Path) -> Volume:
    """A folder of DICOM slices."""
    import SimpleITK as sitk

    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    with _itk_errors(folder, "a DICOM series"):
        series = sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder))
        if len(series) != 1:
            raise InputError(f"the folder holds {len(series)} DICOM series; give each subject a folder with one")
        files, first = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), series[0]), sitk.ImageFileReader()
        first.SetFileName(files[0])
        first.ReadImageInformation()
        _check_size((*first.GetSize(), len(files)))
        image = sitk.ReadImage(files if len(files) > 1 else files[0])
    if image.GetDimension() > 3 or image.GetNumberOfComponentsPerPixel() > 1:
        raise InputError(_FRAMES)
    uneven = "ITK_non_uniform_sampling_deviation"
    if image.HasMetaDataKey(uneven) and float(image.GetMetaData(uneven)) > 0.1 * image.GetSpacing()[2]:
        raise InputError("its slices are unevenly spaced, so some may be missing; export the series again")
    return _volume(image)


@contextmanager
def _itk_errors(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        detail = str(error).strip().splitlines()[-1].split("): ")[-1].replace(str(path), path.name)[:160]
        detail = "" if detail.endswith("Success") else f" ({detail})"
        raise InputError(f"the file is damaged or is not {kind}{detail}; export it again") from None


def _volume(image: Any) -> Volume:
    import SimpleITK as sitk

    axes = np.reshape(image.GetDirection(), (image.GetDimension(), -1)) * image.GetSpacing()
    return _flat_if_one_slice(sitk.GetArrayFromImage(image).T, axes, np.array(image.GetOrigin()))


def _flat_if_one_slice(values: NDArray[Any], axes: FloatArray, origin: FloatArray) -> Volume:
    if values.ndim < 2 or not np.isfinite([*axes.ravel(), *origin]).all() or not np.linalg.det(axes):
        raise InputError("its header gives no usable spacing or direction; export it again")
    if values.ndim == 3 and values.shape[2] == 1 and np.allclose(axes[2, :2], 0):
        return Volume(values[..., 0], axes[:2, :2], origin[:2])
    return Volume(values, axes, origin)


def _through_nibabel(path: Path, extension: str) -> Volume:
    import nibabel

    logging.getLogger("nibabel.global").disabled = True
    try:
        with warnings.catch_warnings(action="ignore"):
            image = nibabel.load(path)
            _check_size(shape := tuple(map(int, image.shape)))
            if math.prod(shape[3:]) > 1:
                raise InputError(_FRAMES)
            values, to_lps = (
                np.asanyarray(image.dataobj).reshape((*shape, 1)[:3]),
                np.diag([-1, -1, 1]) @ image.affine[:3],
            )
    except InputError:
        raise
    except Exception as error:  # nibabel lets through whatever its readers raise.
        partner = ", or its .img is missing" * extension.startswith(".hdr")
        raise InputError(f"the file is damaged or is not a {extension} image{partner}; export it again") from error
    return _flat_if_one_slice(values.astype(values.dtype.newbyteorder("=")), to_lps[:, :3], to_lps[:, 3])


def _check_size(size: Sequence[int]) -> None:
    if math.prod(size) > MOST_VOXELS:
        raise InputError(f"the image has {' × '.join(map(str, size))} voxels and the limit is {MOST_VOXELS:,}; crop it")


def _check_is_whole(path: Path, size: int) -> None:
    """ITK reads a NIfTI or GIPL file that was cut short without complaint, and makes up the voxels that are missing."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            file.seek(size - 1)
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
