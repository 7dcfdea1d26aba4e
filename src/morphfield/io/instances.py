"""Every instance in a label image, a polygon file or Cellpose's outlines."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from morphfield.errors import InputError, NotASubject
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray
from morphfield.geometry.outline import Outline
from morphfield.geometry.volume import Volume
from morphfield.grooming.instances import FEWEST, MARGIN, fault_of, instances_in
from morphfield.grooming.subject import PIXELS, Coordinates
from morphfield.grooming.tracings import Tracing
from morphfield.io.foreign import CELLPOSE_OUTLINES
from morphfield.io.formats import TRACINGS, extension_of, opening, read_specimens, read_subject
from morphfield.io.ids import id_key
from morphfield.io.limits import MOST_PIXELS, MOST_TEXT_BYTES, check_file, check_subjects
from morphfield.io.segments import Segments
from morphfield.io.shapes import pictures
from morphfield.io.shapes.polygons import Frame, read_frames
from morphfield.io.specimens import CLASS, Specimen
from morphfield.io.text import text_of

# What programs add to an image's name when they save its instances.
_ENDING = re.compile(r"(?i)(?<=.)(_cp_masks|_cp_outlines|_rois|[_ .-]RoiSet)$")


@dataclass(frozen=True)
class PackedMask:
    """The box around an instance, at one bit a pixel, so that a whole cohort's can be held."""

    bits: bytes
    size: tuple[int, ...]
    axes: FloatArray
    origin: FloatArray

    @classmethod
    def of(cls, mask: Volume) -> PackedMask:
        return cls(np.packbits(mask.values).tobytes(), mask.values.shape, mask.axes, mask.origin)

    def unpacked(self) -> Volume:
        """Returns the mask, with a margin of background."""
        values = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=int(np.prod(self.size))).reshape(self.size)
        return Volume(np.pad(values.view(bool), MARGIN), self.axes, self.origin - MARGIN * self.axes.sum(axis=1))


@dataclass(frozen=True)
class Instance:
    image: str
    name: str  # its label, or its name or number in a file of polygons
    shape: PackedMask | Tracing | None = None
    coordinates: Coordinates = PIXELS
    enclosed: float | None = None  # the area or volume of its pixels or polygons, before any repair
    fault: str = ""  # why it is left out
    kind: str = ""  # its class
    path: Path | None = None
    dim: int = 2

    @property
    def id(self) -> str:
        """The image's name and the instance's. An image that could not be read stands for itself."""
        return f"{self.image}_{self.name}" if self.name else self.image

    @property
    def data(self) -> Volume | Tracing:
        if self.fault or self.shape is None:
            raise InputError(self.fault)
        return self.shape.unpacked() if isinstance(self.shape, PackedMask) else self.shape


@dataclass(frozen=True)
class Instances:
    """What one file holds."""

    images: list[str]  # the empty ones too
    instances: list[Instance]
    knows_edges: bool = True
    others: int = 0  # annotations that are no instances, such as points and crowds


def image_name(id_: str) -> str:
    """Returns a file's id without what Cellpose or ImageJ added to the name of its image."""
    return _ENDING.sub("", id_)


def read_instances(image: str, path: Path) -> Instances:
    """Returns the instances in the file of this `image`. A COCO file names its own images."""
    extension = extension_of(path.name)
    with opening():
        if path.name.lower().endswith(CELLPOSE_OUTLINES):
            found = _of_cellpose(image, path)
        elif extension in {".json", ".geojson"}:
            found = _of_frames(image, path, read_frames(path))
        elif extension in TRACINGS:
            found = _of_frames(image, path, [Frame("", None, read_specimens(path))])
        else:
            found = instances_of(image, *read_subject(path))
    return replace(found, instances=[replace(instance, path=path) for instance in found.instances])


def instances_of(image: str, data: object, coordinates: Coordinates) -> Instances:
    """Returns the instances in a label image, or its named segments."""
    named: Iterable[tuple[str, Volume, bool]]
    if isinstance(data, Segments):
        names = _distinct([name for name, _, _ in data.segments])
        masks = (replace(data, segments=[segment]).mask(()) for segment in data.segments)
        named = [(name, *_cropped(mask)) for name, mask in zip(names, masks, strict=True) if mask.values.any()]
    elif isinstance(data, Volume):
        named = instances_in(data)
    else:
        raise InputError("it is one shape, and not a label image or a file of polygons; leave out `label='each'`")
    instances = [_of_mask(image, name, mask, is_cut, coordinates) for name, mask, is_cut in named]
    check_subjects(len(instances))
    return Instances([image], instances)


def _cropped(mask: Volume) -> tuple[Volume, bool]:
    """Returns the box around a mask, and whether the mask reaches its image's edge."""
    is_cut = any(mask.values.take([0, -1], axis).any() for axis in range(mask.values.ndim))
    return replace(mask, values=mask.values > 0).cropped(margin=0), is_cut


def _of_mask(image: str, name: str, mask: Volume, is_cut: bool, coordinates: Coordinates) -> Instance:
    count = int(np.count_nonzero(mask.values))
    # A product of the sides is exact on an upright grid, where a determinant is rounded.
    is_upright = np.count_nonzero(mask.axes) == len(mask.axes)
    cell = abs(float(np.prod(mask.axes.sum(axis=0)) if is_upright else np.linalg.det(mask.axes)))
    fault = fault_of(is_cut, count < FEWEST[mask.values.ndim] or min(mask.values.shape) < 2)
    return Instance(
        image, name, None if fault else PackedMask.of(mask), coordinates, count * cell, fault, dim=mask.values.ndim
    )


def _distinct(*choices: Sequence[str]) -> list[str]:
    """Returns the first of these lists of names in which each is its own, or else numbers from one."""
    for names in choices:
        if all(name.strip() for name in names) and max(Counter(map(id_key, names)).values(), default=1) == 1:
            return [name.strip() for name in names]
    return [str(number + 1) for number in range(len(choices[0]))]


def _of_frames(image: str, path: Path, frames: Sequence[Frame]) -> Instances:
    """Returns the instances among the annotations of each picture."""
    instances, others, knows_edges = [], 0, True
    for frame in frames:
        size = frame.size or _size_beside(path, frame.name)
        specimens = [
            specimen
            for specimen in frame.specimens
            if not isinstance(specimen.fault, NotASubject)
            and (specimen.fault or specimen.mask or specimen.tracing.curves)
        ]
        others += len(frame.specimens) - len(specimens)
        knows_edges &= size is not None or all(specimen.mask for specimen in specimens)
        names = _distinct(*([specimen.names.get(key, "") for specimen in specimens] for key in ("name", "id")))
        instances += [
            replace(_of_specimen(frame.name or image, name, specimen, size), kind=specimen.columns.get(CLASS, ""))
            for name, specimen in zip(names, specimens, strict=True)
        ]
    if others and not instances:
        raise InputError("it holds no polygons, so it has no instances; leave out `label='each'`")
    return Instances([frame.name or image for frame in frames], instances, knows_edges, others)


def _of_specimen(image: str, name: str, specimen: Specimen, size: tuple[float, float] | None) -> Instance:
    if specimen.fault:
        return Instance(image, name, fault=str(specimen.fault))
    if specimen.mask:
        mask = specimen.mask.mask(())
        if not mask.values.any():
            return Instance(image, name, enclosed=0.0, fault=fault_of(False, True))
        return _of_mask(image, name, *_cropped(mask), specimen.coordinates)
    curves = specimen.tracing.curves
    points = np.vstack(curves)
    if points.shape[1] != 2 or not (np.abs(points) < 1e100).all():
        return Instance(image, name, fault="its points are missing, or are not in a plane; trace it again")
    area = sum(abs(Outline(curve).signed_area) for curve in curves if len(curve) > 2)
    is_in_pixels = specimen.coordinates.unit == "px"
    # Pixels' centres are on whole numbers, and a polygon that comes to the outermost ones is cut.
    is_cut = bool((points <= 0).any() or (size is not None and (points >= np.subtract(size, 1)).any()))
    fault = fault_of(is_in_pixels and is_cut, is_in_pixels and area < FEWEST[2])
    tracing = Tracing(points[:0], curves, curve_names=["polygon"] * len(curves))
    return Instance(image, name, None if fault else tracing, specimen.coordinates, area, fault)


def _size_beside(path: Path, name: str = "") -> tuple[int, int] | None:
    """Returns the width and height of the picture that lies beside a file of polygons and has its name, if one does."""
    stem = name or image_name(path.stem)
    for extension in (*pictures.EXTENSIONS, *map(str.upper, pictures.EXTENSIONS)):
        with suppress(InputError, OSError, ValueError):
            return pictures.picture_size(path.with_name(stem + extension))
    return None


def _of_cellpose(image: str, path: Path) -> Instances:
    """Returns an instance for each line, which lists x and y of the outermost pixels of one mask."""
    lines = []
    if path.stat().st_size:
        check_file(path, MOST_TEXT_BYTES)
        lines = text_of(path).splitlines()
    check_subjects(len(lines))
    size, instances = _size_beside(path), []
    for number, line in enumerate(lines, start=1):
        if not (words := line.replace(",", " ").replace(";", " ").split()):
            continue
        if len(words) % 2 or not all(re.fullmatch(r"[0-9]{1,9}", word) for word in words):
            raise InputError(f"line {number} is not x,y,x,y in whole pixels; save the outlines from Cellpose again")
        pixels = np.array(words, dtype=int).reshape(-1, 2)
        corner = pixels.min(axis=0)
        if np.prod(np.ptp(pixels, axis=0) + 1) > MOST_PIXELS:
            raise InputError(f"line {number} spans more than {MOST_PIXELS:,} pixels; save the outlines again")
        is_cut = bool((corner == 0).any() or (size is not None and (pixels >= np.subtract(size, 1)).any()))
        mask = Volume(_filled(pixels - corner), np.eye(2), corner.astype(float))
        instances.append(_of_mask(image, str(number), mask, is_cut, PIXELS))
    return Instances([image], instances, size is not None or not instances)


def _filled(pixels: IntArray) -> BoolArray:
    """Returns the mask of a closed chain of pixels (n, 2) and of all that it encloses."""
    from skimage.draw import line

    mask = np.zeros(pixels.max(axis=0) + 1, dtype=bool)
    mask[tuple(pixels.T)] = True
    following = np.roll(pixels, -1, axis=0)
    for k in np.flatnonzero(np.abs(following - pixels).max(axis=1) > 1):
        mask[line(*pixels[k], *following[k])] = True
    return np.asarray(ndimage.binary_fill_holes(mask))
