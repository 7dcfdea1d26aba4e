"""ImageJ's regions of interest: one in a .roi, or many in a RoiSet.zip."""

import logging
import struct
import zipfile
import zlib
from pathlib import Path, PurePosixPath

import numpy as np

from morphfield.errors import InputError
from morphfield.grooming.subject import PIXELS
from morphfield.grooming.tracings import Tracing
from morphfield.io.limits import MOST_TEXT_BYTES, MOST_UNPACKED_BYTES, check_file, check_subjects
from morphfield.io.specimens import Specimen, checked_archive


def read_roi(path: Path) -> list[Specimen]:
    check_file(path, MOST_TEXT_BYTES)
    return [_specimen(path.read_bytes(), path.stem)]


def read_roi_set(path: Path) -> list[Specimen]:
    with checked_archive(path, MOST_UNPACKED_BYTES) as archive:
        members = {name: PurePosixPath(name) for name in archive.namelist()}
        names = {name: own.stem for name, own in members.items() if own.suffix.lower() == ".roi" and own.name[0] != "."}
        if not names:
            raise InputError("it holds no ImageJ regions; unpack other archives, and give the folder")
        check_subjects(len(names))
        try:
            return [_specimen(archive.read(member), name) for member, name in names.items()]
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
            raise InputError("the archive is damaged or locked; save it from ImageJ again") from None


def _specimen(data: bytes, name: str) -> Specimen:
    from roifile import ROI_TYPE, ImagejRoi

    logging.getLogger("roifile").disabled = True
    try:
        roi = ImagejRoi.frombytes(data)
        parts = [np.array(part, dtype=float).reshape(-1, 2) for part in roi.coordinates(multi=True)]
    except (ValueError, TypeError, RuntimeError, IndexError, struct.error):
        raise InputError(f"the region '{name}' is damaged or of a kind that has no points; save it again") from None
    if roi.roitype == ROI_TYPE.POINT:
        return Specimen(Tracing(np.concatenate(parts)), PIXELS, {"name": name})
    # An area's coordinates count from the corner of the first pixel, and a line's from its centre.
    shift = 0.0 if roi.roitype in {ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE, ROI_TYPE.LINE} else 0.5
    return Specimen(Tracing(np.zeros((0, 2)), [part - shift for part in parts]), PIXELS, {"name": name})
