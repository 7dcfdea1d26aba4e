"""Segmentations in DICOM: SEG through highdicom, and RTSTRUCT through pydicom. Both are in the extra `dicom`."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.errors import InputError, NotASubject
from morphfield.geometry.volume import Volume
from morphfield.io.limits import MOST_MESH_BYTES, check_file, check_size
from morphfield.io.segments import Contours, Segments


def read_dicom_segments(path: Path) -> Segments:
    check_file(path, MOST_MESH_BYTES)
    try:
        import highdicom
        import pydicom
    except ImportError:
        raise InputError("DICOM segmentations need further libraries; pip install 'morphfield[dicom]'") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            found = pydicom.dcmread(path)
            if found.Modality == "RTSTRUCT":
                return _contours(found)
            if found.Modality != "SEG":
                raise NotASubject("it is a DICOM image, and not a segmentation; give scans with `images`")
            return _segments(highdicom.seg.Segmentation.from_dataset(found, copy=False))
    except InputError:
        raise
    except Exception as error:  # Both libraries let through whatever a damaged file causes.
        raise InputError("the file is damaged, or is not a DICOM-SEG or an RTSTRUCT; export it again") from error


def _segments(found: Any) -> Segments:
    geometry, numbers = found.get_volume_geometry(), list(found.segment_numbers)
    check_size((*geometry.spatial_shape, len(numbers)))
    volume = found.get_volume(segment_numbers=numbers)
    layers = [
        Volume(
            (volume.array[..., k] > 0.5).astype(np.uint8) * np.min_scalar_type(number).type(number),
            volume.affine[:3, :3],
            volume.affine[:3, 3],
        )
        for k, number in enumerate(numbers)
    ]
    return Segments(layers, [(found.get_segment_description(n).segment_label, k, n) for k, n in enumerate(numbers)])


def _contours(found: Any) -> Contours:
    names = {int(each.ROINumber): str(each.ROIName) for each in found.StructureSetROISequence}
    rings = {
        int(each.ReferencedROINumber): [
            np.array(own.ContourData, dtype=float).reshape(-1, 3)
            for own in each.get("ContourSequence", ())
            if own.ContourGeometricType.startswith("CLOSED")
        ]
        for each in found.ROIContourSequence
    }
    rings = {number: own for number, own in rings.items() if own}
    return Contours([], [(names[number], 0, number) for number in rings], rings)
