"""Volumes, in LPS millimetres whatever the format stores."""

import gzip
import logging
import math
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.volume import Volume
from morphfield.grooming.subject import SCANNER, Coordinates
from morphfield.io.length_units import in_unknown_unit, millimetres_in
from morphfield.io.limits import check_file, check_size
from morphfield.io.segments import Segments

# How closely two statements of a header have to agree.
AGREEMENT = 0.01
_FRAMES = "the image has several frames or channels; export one as a label map"
# As Connectome Workbench and TotalSegmentator write them, in an extension of a NIfTI header.
_LABEL_NAME = re.compile(r'<Label\s[^<>]*?Key="(\d{1,9})"[^<>]*>\s*(?:<!\[CDATA\[)?([^<>\]]+)')
ITK = {".seg.nrrd": "Nrrd", ".nrrd": "Nrrd", ".nhdr": "Nrrd", ".mha": "Meta"}
ITK |= {".mhd": "Meta", ".gipl": "Gipl", ".gipl.gz": "Gipl", ".dcm": "GDCM"}
# ITK has no reader for FreeSurfer's files, ignores where SPM puts an Analyze image, and prefers a NIfTI's qform.
_NIBABEL = (".nii", ".nii.gz", ".mgz", ".mgh", ".hdr", ".hdr.gz")
EXTENSIONS = (*(extension for extension in ITK if extension != ".dcm"), *_NIBABEL)


def read_volume(path: Path, extension: str) -> Volume:
    """Returns the image in a file. Segments in several layers are merged into one mask."""
    image = read_labels(path, extension)[0]
    if isinstance(image, Volume):
        return image
    return image.mask(()) if len(image.layers) > 1 else image.layers[0]


def read_labels(path: Path, extension: str) -> tuple[Volume | Segments, Coordinates]:
    """Returns the image in a file, as segments if its header names any, and what its coordinates mean."""
    check_file(path)
    if extension in _NIBABEL:
        return _through_nibabel(path, extension)
    import SimpleITK as sitk

    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    reader = sitk.ImageFileReader()
    reader.SetImageIO(f"{ITK[extension]}ImageIO")
    reader.SetFileName(str(path))
    with _itk_errors(path, f"a {extension} image"):
        reader.ReadImageInformation()
        has_segments = reader.HasMetaDataKey("Segment0_Name")
        check_size((*reader.GetSize(), reader.GetNumberOfComponents()) if has_segments else reader.GetSize())
        if reader.GetDimension() > 3 or (reader.GetNumberOfComponents() > 1 and not has_segments):
            raise InputError(_FRAMES)
        image = reader.Execute()
    if ITK[extension] == "Gipl":
        _check_is_whole(path, 256 + sitk.GetArrayViewFromImage(image).nbytes)
    unit = _nrrd_unit(path) if ITK[extension] == "Nrrd" else "mm"
    if length := millimetres_in(unit):
        scale, coordinates = length, SCANNER
    else:
        scale, coordinates = 1.0, in_unknown_unit(SCANNER, unit)
    if not has_segments:
        return _volume_from_itk(image).scaled(scale), coordinates
    count = image.GetNumberOfComponentsPerPixel()
    layers = [
        _volume_from_itk(sitk.VectorIndexSelectionCast(image, k) if count > 1 else image).scaled(scale)
        for k in range(count)
    ]
    return Segments.of(layers, lambda key: reader.GetMetaData(key) if reader.HasMetaDataKey(key) else None), coordinates


def _nrrd_unit(path: Path) -> str:
    with path.open("rb") as file:
        header = re.split(rb"\n\r?\n", file.read(2**20), maxsplit=1)[0].decode(errors="replace")
    stated = re.search(r'(?m)^(?:space )?units:\s*"([^"]*)"', header)
    return stated[1] if stated and stated[1] else "mm"


def read_series(folder: Path) -> Volume:
    """Returns the volume in a folder of DICOM slices.

    Each slice lies where it says, so the grid is sheared if the gantry was tilted.
    """
    import SimpleITK as sitk

    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    with _itk_errors(folder, "a DICOM series"):
        series = sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder))
        if len(series) != 1:
            raise InputError(f"the folder holds {len(series)} DICOM series; give each subject a folder with one")
        files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), series[0])
        reader = sitk.ImageFileReader()
        origins = []
        for file in files:
            reader.SetFileName(file)
            reader.ReadImageInformation()
            origins.append(reader.GetOrigin())
        check_size((*reader.GetSize(), len(files)))
        steps = np.diff(origins, axis=0)
        step = steps.mean(axis=0) if len(steps) else None
        if step is not None and not lengths(steps - step).max() < 0.1 * lengths(step):
            cause = (
                "lie at the same places, so it holds several phases"
                if lengths(steps).min() < 1e-3
                else "are unevenly spaced, so some may be missing"
            )
            raise InputError(f"its slices {cause}; export one whole series")
        image = sitk.ReadImage(files if len(files) > 1 else files[0])
    if image.GetDimension() > 3 or image.GetNumberOfComponentsPerPixel() > 1:
        raise InputError(_FRAMES)
    volume = _volume_from_itk(image)
    if step is None:
        return volume
    return Volume(volume.values, np.column_stack([volume.axes[:, :2], step]), np.array(origins[0]))


@contextmanager
def _itk_errors(path: Path, kind: str) -> Iterator[None]:
    """Turns ITK's errors into an InputError that says that the file is damaged or is not `kind`."""
    try:
        yield
    except RuntimeError as error:
        detail = str(error).strip().splitlines()[-1].split("): ")[-1].replace(str(path), path.name)[:160]
        detail = "" if detail.endswith("Success") else f" ({detail})"
        raise InputError(f"the file is damaged or is not {kind}{detail}; export it again") from None


def _volume_from_itk(image: Any) -> Volume:
    import SimpleITK as sitk

    axes = np.reshape(image.GetDirection(), (image.GetDimension(), -1)) * image.GetSpacing()
    return _flat_if_one_slice(sitk.GetArrayFromImage(image).T, axes, np.array(image.GetOrigin()))


def _flat_if_one_slice(values: NDArray[Any], axes: FloatArray, origin: FloatArray) -> Volume:
    """Returns the volume, in 2D if it is a single slice at constant z."""
    if values.ndim < 2 or not np.isfinite([*axes.ravel(), *origin]).all() or not np.linalg.det(axes):
        raise InputError("its header gives no usable spacing or direction; export it again")
    if values.ndim == 3 and values.shape[2] == 1 and np.allclose(axes[2, :2], 0):
        return Volume(values[..., 0], axes[:2, :2], origin[:2])
    return Volume(values, axes, origin)


def _nifti_affine(header: Any) -> tuple[FloatArray, str]:
    """Returns the (3, 4) map to RAS, in the file's unit, and a note if its header has several that disagree."""
    spacing, qform = np.abs(header["pixdim"][1:4]).astype(float), header.get_qform(coded=True)[0]
    if not header["sform_code"]:
        # With neither, it is the standard's oldest method. nibabel would centre the image, and mirror it.
        return np.diag([-1, -1, 1]) @ np.eye(3, 4) * np.append(spacing, 0) if qform is None else qform[:3], ""
    sform, used = header.get_sform()[:3], np.array((*header.get_data_shape(), 1, 1)[:3]) > 1
    steps = lengths(sform[:, :3].T)
    if np.allclose(steps[used], spacing[used], rtol=AGREEMENT):
        is_sheared = not np.isclose(abs(np.linalg.det(sform[:, :3])), steps.prod(), rtol=1e-5)
        agree = qform is None or is_sheared or np.allclose(qform[:3], sform, AGREEMENT, AGREEMENT * steps.min())
        return sform, "" if agree else "its header's sform and qform place it differently; the sform was used"
    if np.allclose(steps, 1, rtol=1e-4):
        note = "its header's sform has unit steps, which is a placeholder; pixdim gave the spacing"
        return sform * np.append(spacing, 1) if qform is None else qform[:3], note
    # Under a shear, pixdim is the distance between the slices.
    agree = (
        np.isclose(abs(np.linalg.det(sform[:, :3])), spacing.prod(), rtol=1e-4) and np.sum(steps > 1.01 * spacing) == 1
    )
    agree = agree and (steps > 0.99 * spacing).all()
    return sform, "" if agree else "its header's sform and pixdim give different spacings; the sform was used"


def _through_nibabel(path: Path, extension: str) -> tuple[Volume | Segments, Coordinates]:
    """Returns the image in a NIfTI, Analyze or FreeSurfer file, and what its coordinates mean."""
    import nibabel

    logging.getLogger("nibabel.global").disabled = True
    try:
        with warnings.catch_warnings(action="ignore"):
            image = nibabel.load(path)
            check_size(shape := tuple(map(int, image.shape)))
            if math.prod(shape[3:]) > 1 or image.get_data_dtype().kind == "V":
                raise InputError(_FRAMES)
            header, affine = image.header, image.affine[:3]
            names = {}
            note = ""
            if isinstance(header, nibabel.Nifti1Header):
                affine, note = _nifti_affine(header)
                affine = affine * {1: 1000, 3: 1e-3}.get(int(header["xyzt_units"]) % 8, 1)
                text = b"".join(header_extension.content for header_extension in header.extensions).decode(
                    errors="replace"
                )
                names = {int(key): name for key, name in _LABEL_NAME.findall(text)}
            values = np.asarray(image.dataobj).reshape((*shape, 1)[:3])
            to_lps = np.diag([-1, -1, 1]) @ affine
    except InputError:
        raise
    except Exception as error:  # nibabel lets through whatever its readers raise.
        partner = ", or its .img is missing" if extension.startswith(".hdr") else ""
        raise InputError(
            f"the file is cut short, damaged or not a {extension} image{partner}; export it again"
        ) from error
    volume = _flat_if_one_slice(values.astype(values.dtype.newbyteorder("="), copy=False), to_lps[:, :3], to_lps[:, 3])
    if not names or len(present := np.unique(values[values > 0])) > len(names) + 100:
        return volume, SCANNER.noting(note)
    segments = [(names.get(int(value), str(value)), 0, int(value)) for value in present]
    return Segments([volume], segments), SCANNER.noting(note)


def _check_is_whole(path: Path, size: int) -> None:
    """Refuses a file of fewer than `size` bytes, unpacked.

    ITK reads a GIPL file that was cut short without complaint, and makes up the voxels that are missing.
    """
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            file.seek(size - 1)
            whole = bool(file.read(2))
    except (EOFError, gzip.BadGzipFile, zlib.error):
        whole = False
    if not whole:
        raise InputError("the file is cut short or damaged; copy or export it again")


def write_volume(path: Path, volume: Volume) -> None:
    if volume.values.ndim == 3 and path.name.endswith((".nii", ".nii.gz")):
        import nibabel

        # Only the sform can hold a sheared grid.
        affine = np.diag([-1, -1, 1, 1]) @ np.vstack([np.column_stack([volume.axes, volume.origin]), [0, 0, 0, 1]])
        nifti = nibabel.Nifti1Image(volume.values, affine, dtype=volume.values.dtype)
        nifti.set_qform(affine, "scanner")
        nifti.set_sform(affine, "scanner")
        nifti.header.set_xyzt_units("mm")
        nibabel.save(nifti, path)
        return
    import SimpleITK as sitk

    spacing = np.linalg.norm(volume.axes, axis=0)
    image = sitk.GetImageFromArray(volume.values.T)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((volume.axes / spacing).ravel().tolist())
    image.SetOrigin(volume.origin.tolist())
    sitk.WriteImage(image, str(path), useCompression=True)
