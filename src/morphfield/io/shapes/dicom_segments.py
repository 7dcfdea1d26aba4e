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
from morphfield.io.segments import Segment, Segments
from morphfield.io.shapes.planes import Planes, distinct_planes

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
            dataset = pydicom.dcmread(path, force=True)
            if dataset.Modality == "RTSTRUCT":
                return _Contours.read(dataset)
            if dataset.Modality != "SEG":
                raise NotASubject("it is a DICOM image, and not a segmentation; give scans with `images`")
            return _Frames.read(dataset)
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
    def read(cls, dataset: Any) -> Segments:
        frames = dataset.PerFrameFunctionalGroupsSequence
        shared = (dataset.get("SharedFunctionalGroupsSequence") or [{}])[0]
        check_size((dataset.Rows, dataset.Columns, max(len(frames), int(dataset.get("NumberOfFrames", 1)))))

        def stated(group: str, name: str) -> FloatArray:
            """Returns an attribute's value for each frame, from the frame's group or else from the shared one."""
            if not all(group in frame or group in shared for frame in frames):
                raise InputError("its frames have no places in a patient, as on a slide; export them as pictures")
            return np.array(
                [(frame if group in frame else shared)[group][0][name].value for frame in frames], dtype=float
            )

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

        pixels = dataset.pixel_array.reshape(len(frames), dataset.Rows, dataset.Columns)
        owners = None
        if dataset.SegmentationType != "LABELMAP":
            owners = stated("SegmentIdentificationSequence", "ReferencedSegmentNumber").astype(int)
            pixels = pixels > int(dataset.get("MaximumFractionalValue", 1)) // 2
        segments = [(str(segment.SegmentLabel), 0, int(segment.SegmentNumber)) for segment in dataset.SegmentSequence]
        return cls(
            [],
            [segment for segment in segments if segment[2]],
            pixels,
            owners,
            numbers,
            corners - corners.min(0),
            planes,
        )

    def _mask_of(self, chosen: Sequence[Segment]) -> Volume:
        values, size = [value for _, _, value in chosen], np.array(self.pixels.shape[1:])
        check_size(shape := (len(self.planes.heights), *(self.corners.max(axis=0) + size).tolist()))
        sections = np.zeros(shape, dtype=bool)
        for k, (frame, number, corner) in enumerate(zip(self.pixels, self.numbers, self.corners, strict=True)):
            if self.owners is None or self.owners[k] in values:
                mask = np.isin(frame, values) if self.owners is None else frame
                sections[(number, *map(slice, corner, corner + size))] |= mask
        return self.planes.volume(sections)

    def _doubt_about(self, chosen: Sequence[Segment]) -> str:
        return "" if self.planes.is_even else UNEVEN


@dataclass(frozen=True)
class _Contours(Segments):
    """Segments that are drawn as polygons on slices. They have no grid until some are chosen."""

    rings: Mapping[int, Sequence[FloatArray]]  # by the segment's value

    @classmethod
    def read(cls, dataset: Any) -> Segments:
        names = {int(roi.ROINumber): str(roi.ROIName) for roi in dataset.StructureSetROISequence}
        rings = {
            int(roi.ReferencedROINumber): [
                np.array(contour.ContourData, dtype=float).reshape(-1, 3)
                for contour in roi.get("ContourSequence", ())
                if contour.ContourGeometricType.startswith("CLOSED") and len(contour.ContourData) >= 9
            ]
            for roi in dataset.ROIContourSequence
        }
        rings = {number: contours for number, contours in rings.items() if contours}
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

    def _mask_of(self, chosen: Sequence[Segment]) -> Volume:
        planes, section, numbers = self._laid_out(chosen)
        check_size(shape := (len(planes.heights), *section.values.shape))
        sections = np.zeros(shape, dtype=bool)
        frame = unit(planes.within.T).T
        remaining = iter(numbers)
        for _, _, value in chosen:
            mask = np.zeros_like(sections)
            # A contour inside another is a hole.
            for ring in self.rings[value]:
                mask[next(remaining)] ^= inside(Outline(ring @ frame).forwards(), section)
            sections |= mask
        return planes.volume(sections)

    def _doubt_about(self, chosen: Sequence[Segment]) -> str:
        return "" if self._laid_out(chosen)[0].is_even else UNEVEN
