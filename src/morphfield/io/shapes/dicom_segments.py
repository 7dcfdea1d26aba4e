"""Segmentations in DICOM: SEG and RTSTRUCT, through pydicom, which is in the extra `dicom`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from morphfield.errors import InputError, NotASubject
from morphfield.geometry.arrays import FloatArray, IntArray, lengths, unit
from morphfield.geometry.outline import Outline
from morphfield.geometry.raster import grid_around, inside
from morphfield.geometry.volume import Volume
from morphfield.io.limits import MOST_MESH_BYTES, check_file, check_size
from morphfield.io.shapes.planes import Planes, distinct_planes
from morphfield.io.shapes.segments import Segment, Segments

# Contours are filled at this many pixels across the widest.
PIXELS_ACROSS = 160
UNEVEN = "its slices are unevenly spaced, or some are missing; the gaps were interpolated"


def read_dicom_segments(path: Path) -> Segments:
    check_file(path, MOST_MESH_BYTES)
    try:
        import pydicom
    except ImportError:
        raise InputError("DICOM segmentations need further libraries; pip install 'morphfield[dicom]'") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            # Some planning systems write no preamble.
            found = pydicom.dcmread(path, force=True)
            if found.Modality == "RTSTRUCT":
                return _Contours.read(found)
            if found.Modality != "SEG":
                raise NotASubject("it is a DICOM image, and not a segmentation; give scans with `images`")
            return _Frames.read(found)
    except InputError:
        raise
    except Exception as error:  # pydicom lets through whatever a damaged file causes.
        raise InputError("the file is damaged, or is not a DICOM-SEG or an RTSTRUCT; export it again") from error


@dataclass(frozen=True)
class _Frames(Segments):
    """The frames of a SEG. Each shows one segment on one plane, or in a label map all of them."""

    pixels: NDArray[Any]  # (frames, rows, columns)
    owners: IntArray | None  # (frames,): each one's segment, unless its pixels say that
    numbers: IntArray  # (frames,): of each one's plane
    corners: IntArray  # (frames, 2): each one's first pixel in its plane
    planes: Planes

    @classmethod
    def read(cls, found: Any) -> Segments:
        frames, shared = (
            found.PerFrameFunctionalGroupsSequence,
            (found.get("SharedFunctionalGroupsSequence") or [{}])[0],
        )
        check_size((found.Rows, found.Columns, max(len(frames), int(found.get("NumberOfFrames", 1)))))

        def stated(group: str, name: str) -> FloatArray:
            if not all(group in frame or group in shared for frame in frames):
                raise InputError("its frames have no places in a patient, as on a slide; export them as pictures")
            return np.array([(own if group in own else shared)[group][0][name].value for own in frames], dtype=float)

        positions = stated("PlanePositionSequence", "ImagePositionPatient")
        directions = stated("PlaneOrientationSequence", "ImageOrientationPatient").reshape(-1, 2, 3)[:, ::-1]
        steps = directions * stated("PixelMeasuresSequence", "PixelSpacing")[..., None]
        if not np.abs(steps - steps[0]).max() < 0.01 * lengths(steps[0]).min():
            raise InputError("its frames are not parallel, or their pixels differ; resample it onto one series")
        heights = positions @ unit(np.cross(*steps[0]))
        distinct, numbers = distinct_planes(heights)
        rise, origin = np.polyfit(heights, positions, 1)
        corners = np.rint((positions - origin - np.outer(heights, rise)) @ np.linalg.pinv(steps[0])).astype(int)
        planes = Planes(distinct, steps[0].T, origin + corners.min(axis=0) @ steps[0], rise)

        pixels, owners = found.pixel_array.reshape(len(frames), found.Rows, found.Columns), None
        if found.SegmentationType != "LABELMAP":
            owners = stated("SegmentIdentificationSequence", "ReferencedSegmentNumber").astype(int)
            pixels = pixels > int(found.get("MaximumFractionalValue", 1)) // 2
        names = [(str(each.SegmentLabel), 0, int(each.SegmentNumber)) for each in found.SegmentSequence]
        return cls([], [each for each in names if each[2]], pixels, owners, numbers, corners - corners.min(0), planes)

    def _filled(self, chosen: Sequence[Segment]) -> Volume:
        values, size = [value for _, _, value in chosen], np.array(self.pixels.shape[1:])
        check_size(shape := (len(self.planes.heights), *(self.corners.max(axis=0) + size).tolist()))
        sections = np.zeros(shape, dtype=bool)
        for k, (frame, number, corner) in enumerate(zip(self.pixels, self.numbers, self.corners, strict=True)):
            if self.owners is None or self.owners[k] in values:
                own = np.isin(frame, values) if self.owners is None else frame
                sections[(number, *map(slice, corner, corner + size))] |= own
        return self.planes.volume(sections)

    def _doubt(self, chosen: Sequence[Segment]) -> str:
        return "" if self.planes.is_even else UNEVEN


@dataclass(frozen=True)
class _Contours(Segments):
    """Segments that are drawn as polygons on slices. They have no grid until some are chosen."""

    rings: Mapping[int, Sequence[FloatArray]]  # by the segment's value

    @classmethod
    def read(cls, found: Any) -> Segments:
        names = {int(each.ROINumber): str(each.ROIName) for each in found.StructureSetROISequence}
        rings = {
            int(each.ReferencedROINumber): [
                np.array(own.ContourData, dtype=float).reshape(-1, 3)
                for own in each.get("ContourSequence", ())
                if own.ContourGeometricType.startswith("CLOSED") and len(own.ContourData) >= 9
            ]
            for each in found.ROIContourSequence
        }
        rings = {number: own for number, own in rings.items() if own}
        return cls([], [(names[number], 0, number) for number in rings], rings)

    def _laid_out(self, chosen: Sequence[Segment]) -> tuple[Planes, Volume, IntArray]:
        """Returns the planes, an empty section, and the plane of each contour of these segments in turn."""
        rings = [ring for _, _, value in chosen for ring in self.rings[value]]
        if not rings or not np.abs(np.vstack(rings)).max() < 1e9:
            raise InputError("it has no closed contours; export the structure set again")
        offsets = np.vstack([ring - ring.mean(axis=0) for ring in rings])
        spreads, directions = np.linalg.eigh(offsets.T @ offsets)
        if not spreads[0] < 1e-3 * spreads[1]:
            raise InputError("its contours are not on parallel planes; export the structure set on one series")
        normal = directions[:, 0]
        across = unit(np.cross(np.eye(3)[np.abs(normal).argmin()], normal))
        frame = np.column_stack([across, np.cross(normal, across)])
        heights, numbers = distinct_planes(np.array([ring.mean(axis=0) @ normal for ring in rings]))
        points = np.vstack(rings) @ frame
        section = grid_around(points, np.ptp(points, axis=0).max() / PIXELS_ACROSS)
        return Planes(heights, frame @ section.axes, frame @ section.origin, normal), section, numbers

    def _filled(self, chosen: Sequence[Segment]) -> Volume:
        planes, section, numbers = self._laid_out(chosen)
        check_size(shape := (len(planes.heights), *section.values.shape))
        sections, frame, remaining = np.zeros(shape, dtype=bool), unit(planes.within.T).T, iter(numbers)
        for _, _, value in chosen:
            own = np.zeros_like(sections)
            # A contour inside another is a hole.
            for ring in self.rings[value]:
                own[next(remaining)] ^= inside(Outline(ring @ frame).forwards(), section)
            sections |= own
        return planes.volume(sections)

    def _doubt(self, chosen: Sequence[Segment]) -> str:
        return "" if self._laid_out(chosen)[0].is_even else UNEVEN
