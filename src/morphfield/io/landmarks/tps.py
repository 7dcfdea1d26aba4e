"""TPS files, as tpsDig writes them: records of landmarks and curves, in pixels with y up."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path, PureWindowsPath

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.grooming.subject import Y_UP, Coordinates
from morphfield.grooming.tracings import Tracing
from morphfield.io.specimens import Specimen, numbers_in
from morphfield.io.text import text_of

_FIELD = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")
_KEYWORD = re.compile(r"(LM3?|SCALE|ID|IMAGE|COMMENT|CURVES|POINTS)=", re.I)


def read_tps(path: Path) -> list[Specimen]:
    lines = ((number, line.strip()) for number, line in enumerate(text_of(path).split("\n"), start=1) if line.strip())
    records: list[tuple[list[FloatArray], dict[str, str], int]] = []
    for number, line in lines:
        if not (match := _FIELD.fullmatch(line)):
            if not records:
                continue
            # Some files give the points of their curves with no CURVES= and POINTS= above them.
            curves = records[-1][0]
            row = _read_points(iter([(number, line)]), "1", curves[0].shape[1], number)
            records[-1][1]["unannounced"] = str(int(records[-1][1].get("unannounced", 0)) + 1)
            curves.append(row)
        elif (key := match[1].upper()) in {"LM", "LM3"}:
            landmarks = _read_points(lines, match[2], 3 if key == "LM3" else 2, number)
            landmarks[(landmarks == -1).all(axis=1)] = np.nan
            records.append(([landmarks], {}, number))
        elif not records:
            raise InputError(f"line {number}: {key}= comes before any LM=; start each record with LM=")
        elif key == "POINTS":
            records[-1][0].append(_read_points(lines, match[2], records[-1][0][0].shape[1], number))
        else:
            records[-1][1][key] = match[2]
    if not records:
        raise InputError("it has no line that starts with LM=, so it is not a TPS file; export it again")
    return [_specimen(*record) for record in records]


def _read_points(lines: Iterator[tuple[int, str]], count: str, dim: int, start: int) -> FloatArray:
    """Returns the next `count` lines as points (count, dim). `start` is the line that announces them."""
    if not re.fullmatch(r"[0-9]{1,9}", count):
        raise InputError(f"line {start}: '{count[:40]}' is not a number of points; correct it")
    words = []
    for number, line in islice(lines, int(count)):
        if len(row := line.split()) != dim:
            raise InputError(f"line {number}: expected {dim} coordinates, as line {start} announces; correct it")
        words += ["nan" if word.upper() == "NA" else word for word in row]
    if len(words) < dim * int(count):
        raise InputError(f"line {start} announces {count} points, and the file ends first; it may be cut short")
    return numbers_in(words, f"below line {start}").reshape(-1, dim)


def _specimen(parts: list[FloatArray], fields: dict[str, str], line: int) -> Specimen:
    """Returns the specimen of the record that starts on `line`. `parts` holds its landmarks and then its curves."""
    landmarks, *curves = parts
    if loose := int(fields.get("unannounced", 0)):
        if loose != len(curves):
            raise InputError(f"the record on line {line} has more points than it announces; correct its counts")
        landmarks, curves = np.concatenate(parts), []
    announced = sum(
        int(fields[key]) for key in ("CURVES", "OUTLINES") if re.fullmatch("[0-9]{1,9}", fields.get(key, ""))
    )
    if announced > len(curves):
        raise InputError(f"the record on line {line} has fewer curves than it announces; the file may be cut short")
    coordinates = Coordinates("px", Y_UP) if landmarks.shape[1] == 2 else Coordinates()
    if fields.get("SCALE"):
        (scale,) = numbers_in([fields["SCALE"]], f"SCALE= in the record on line {line}")
        if not 0 < scale < np.inf:
            raise InputError(f"SCALE= in the record on line {line} is not above zero; correct or remove it")
        coordinates = Coordinates(space=coordinates.space, scale=float(scale), scaled=True)
    names = {"ID=": fields.get("ID", ""), "IMAGE=": PureWindowsPath(fields.get("IMAGE", "")).stem}
    return Specimen(Tracing(landmarks, curves), coordinates, names)


def write_tps(path: Path, specimens: Mapping[str, FloatArray], has_size: bool) -> None:
    """Writes a record for each specimen, with a scale of one if the points have their size.

    geomorph takes the first line that holds SCALE for the scale, and any that holds LM= for a record's start.
    """
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for id_, points in specimens.items():
            file.write(f"{'LM3' if points.shape[1] == 3 else 'LM'}={len(points)}\n")
            file.writelines(" ".join(map(repr, row)) + "\n" for row in points.tolist())
            if has_size:
                file.write("SCALE=1\n")
            file.write("ID=" + _KEYWORD.sub(r"\1_", " ".join(id_.split())) + "\n")
