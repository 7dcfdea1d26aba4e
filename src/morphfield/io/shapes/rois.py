"""ImageJ's regions of interest: one in a .roi, or many in a RoiSet.zip."""

import logging
import struct
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from morphfield.errors import InputError, NotASubject
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.grooming.subject import AS_STORED, PIXELS
from morphfield.grooming.tracings import Tracing
from morphfield.io.limits import MOST_TEXT_BYTES, MOST_UNPACKED_BYTES, check_file, check_subjects, checked_archive
from morphfield.io.specimens import Specimen

_IN_IMAGEJ = replace(PIXELS, space=AS_STORED)


def read_roi(path: Path) -> list[Specimen]:
    check_file(path, MOST_TEXT_BYTES)
    return [_specimen(path.read_bytes(), path.stem)]


def read_roi_set(path: Path) -> list[Specimen]:
    """Returns a specimen for each region in a RoiSet.zip."""
    with checked_archive(path, MOST_UNPACKED_BYTES) as archive:
        members = {name: PurePosixPath(name) for name in archive.namelist()}
        names = {
            name: member_path.stem
            for name, member_path in members.items()
            if member_path.suffix.lower() == ".roi" and member_path.name[0] != "."
        }
        if not names:
            raise NotASubject("it holds no ImageJ regions; unpack other archives, and give the folder")
        check_subjects(len(names))
        try:
            return [_specimen(archive.read(member), name) for member, name in names.items()]
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
            raise InputError("the archive is damaged or locked; save it from ImageJ again") from None


def _specimen(data: bytes, name: str) -> Specimen:
    """Returns the points or the curves of the region that these bytes hold."""
    from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

    logging.getLogger("roifile").disabled = True
    try:
        roi = ImagejRoi.frombytes(data)
        parts = [np.array(part, dtype=float).reshape(-1, 2) for part in roi.coordinates(multi=True)]
    except (ValueError, TypeError, RuntimeError, IndexError, struct.error):
        raise InputError(f"the region '{name}' is damaged or of a kind that has no points; save it again") from None
    if roi.roitype == ROI_TYPE.POINT:
        return Specimen(Tracing(np.concatenate(parts)), _IN_IMAGEJ, {"name": name})
    # An area's coordinates count from the corner of the first pixel, and a line's from its centre.
    shift = 0.0 if roi.roitype in {ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE, ROI_TYPE.LINE} else 0.5
    if roi.roitype == ROI_TYPE.OVAL or (
        roi.roitype == ROI_TYPE.RECT and roi.rounded_rect_arc_size and not roi.composite
    ):
        if roi.widthd:
            box = [roi.xd, roi.yd, roi.widthd, roi.heightd]
        else:
            box = [roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top]
        diameter = np.inf if roi.roitype == ROI_TYPE.OVAL else roi.rounded_rect_arc_size
        parts = [_rounded_rectangle(np.array(box, dtype=float), diameter)]
    elif roi.options & ROI_OPTIONS.SPLINE_FIT and len(parts[0]) > 2 and np.isfinite(parts[0]).all():
        parts = [_spline(parts[0], closed=bool(shift))]
    return Specimen(Tracing(np.zeros((0, 2)), [part - shift for part in parts]), _IN_IMAGEJ, {"name": name})


def _rounded_rectangle(box: FloatArray, diameter: float) -> FloatArray:
    """Returns the outline of a rectangle (left, top, width, height) whose corners are quarters of an ellipse."""
    angles, half = (np.arange(256) + 0.5) * np.pi / 128, box[2:] / 2
    around, radii = np.column_stack([np.cos(angles), np.sin(angles)]), np.minimum(half, diameter / 2)
    return box[:2] + half + np.sign(around) * (half - radii) + around * radii


def _spline(knots: FloatArray, closed: bool) -> FloatArray:
    """Returns points along a cubic spline through the knots, which are all that ImageJ stores.

    As in ImageJ, the step between two knots is the root of their distance.
    """
    from scipy.interpolate import CubicSpline

    if closed and (knots[0] != knots[-1]).any():
        knots = np.vstack([knots, knots[:1]])
    steps = np.append(0, np.maximum(np.sqrt(lengths(np.diff(knots, axis=0))), 1e-3).cumsum())
    curve = CubicSpline(steps, knots, bc_type="periodic" if closed else "natural")
    return curve(np.linspace(0, steps[-1], max(256, 4 * len(knots)), endpoint=not closed))
