"""The smaller text formats for traced points: NTS, Morphologika, ASF, .pts and ShapeWorks particles."""

import math
import re
from pathlib import Path, PureWindowsPath

import numpy as np

from morphfield.errors import InputError
from morphfield.grooming.subject import PIXELS
from morphfield.grooming.tracings import Tracing
from morphfield.io.landmarks.programs import landmark_editor_points
from morphfield.io.shapes.clouds import read_cloud
from morphfield.io.shapes.pictures import picture_size
from morphfield.io.specimens import Specimen, numbers_in
from morphfield.io.text import text_of

_NTS_HEADER = re.compile(r"1\s+(\d{1,9})([LBE]?)\s+(\d{1,9})(L?)\s+(?:0|1\s+(\S+))(?:\s+dim\s*=\s*([23]))?\s*", re.I)
_CUT_SHORT = "it may be cut short, so export it again"


def read_nts(path: Path) -> list[Specimen]:
    """Returns the specimens of an NTS matrix: one for each row, unless it has only as many columns as dimensions."""
    lines = [line.strip() for line in text_of(path).split("\n") if line.strip() and line.strip()[0] not in "\"'"]
    if not lines or not (header := _NTS_HEADER.fullmatch(lines[0])):
        raise InputError("its first line is not that of an NTS matrix, such as '1 20L 60 0 dim=2'; export it again")
    rows, columns = int(header[1]), int(header[3])
    # Row labels are listed above the numbers (L), or begin (B) or end (E) each row.
    style = header[2].upper()
    words = " ".join(lines[1:]).split()
    dim = int(header[6] or (columns if columns <= 3 else 0))
    labels_above = (rows if style == "L" else 0) + (columns if header[4] else 0)
    row_width = columns + 1 if style in {"B", "E"} else columns
    if dim < 2 or not columns or columns % dim:
        raise InputError(f"its header does not say whether {columns} columns are in 2D or 3D; add dim=2 or dim=3 to it")
    if not rows or len(words) != labels_above + rows * row_width:
        raise InputError(f"it does not hold the {rows} rows of {columns} numbers that it announces; {_CUT_SHORT}")
    table = np.array(words[labels_above:], dtype=object).reshape(rows, -1)
    if style == "L":
        names = words[:rows]
    elif style == "B":
        names, table = list(table[:, 0]), table[:, 1:]
    elif style == "E":
        names, table = list(table[:, -1]), table[:, :-1]
    else:
        names = [""] * rows
    values = numbers_in(list(table.ravel()), "below the header").reshape(rows, -1, dim)
    if header[5]:
        values[(values == numbers_in([header[5]], "the header")).any(axis=2)] = np.nan
    if columns == dim:
        return [Specimen(Tracing(values[:, 0]))]
    return [Specimen(Tracing(points), names={"row label": name}) for points, name in zip(values, names, strict=True)]


def read_asf(path: Path) -> list[Specimen]:
    """Returns the curves of an ASF file in pixels. It stores them as shares of the size of the picture it names."""
    lines = [line.strip() for line in text_of(path).split("\n") if line.strip() and not line.strip().startswith("#")]
    if not lines or not re.fullmatch("[0-9]{1,9}", lines[0]):
        raise InputError("it does not begin with a number of points, so it is not an ASF file; export it again")
    rows = [line.split() for line in lines[1 : int(lines[0]) + 1]]
    if len(lines) < int(lines[0]) + 2 or not rows or min(map(len, rows)) < 7:
        raise InputError(f"it lacks some of its {lines[0]} points, or the name of its picture; {_CUT_SHORT}")
    values = numbers_in([word for row in rows for word in row[:4]], "among its points").reshape(-1, 4)
    picture = path.with_name(PureWindowsPath(lines[len(rows) + 1]).name or "its picture")
    if not picture.is_file():
        raise InputError(f"its coordinates are shares of {picture.name}, which is not beside it; put that there")
    points = values[:, 2:] * picture_size(picture)
    curves = [points[values[:, 0] == number] for number in np.unique(values[:, 0])]
    return [Specimen(Tracing(points[:0], curves), PIXELS)]


def read_pts(path: Path) -> list[Specimen]:
    """Returns the specimen in a .pts file: Menpo's pixels, Landmark Editor's named points or a scanner's cloud."""
    text = text_of(path)
    if re.match(r"\s*Version\s+\d", text):
        return landmark_editor_points(text)
    if re.match(r"\s*[-\d]", text):
        return read_cloud(path)
    match = re.search(r"n_points:\s*(\d{1,9})\s*\{([^{}]*)\}", text, re.I)
    if not match or len(words := match[2].split()) != 2 * int(match[1]):
        raise InputError(f"it does not hold n_points pairs of numbers between braces; {_CUT_SHORT}")
    # The format counts pixels from one.
    return [Specimen(Tracing(numbers_in(words, "between the braces").reshape(-1, 2) - 1), PIXELS)]


def read_particles(path: Path) -> list[Specimen]:
    text = text_of(path)
    rows = [line.split() for line in text.split("\n") if line.strip()]
    if {len(row) for row in rows} != {3}:
        raise InputError(f"each of its lines must hold x, y and z; {_CUT_SHORT}")
    points = numbers_in([word for row in rows for word in row], "among its particles").reshape(-1, 3)
    return [Specimen(Tracing(points, is_stated=True) if points[:, 2].any() else Tracing(points[:, :2]))]


def read_morphologika(path: Path) -> list[Specimen]:
    parts = re.split(r"(?m)^\s*\[(\w+)\]\s*$", text_of(path))
    sections = {
        name.lower(): [line.strip() for line in body.split("\n") if line.strip() and not line.strip().startswith("'")]
        for name, body in zip(parts[1::2], parts[2::2], strict=True)
    }
    counts = ["".join(sections.get(name, ())) for name in ("individuals", "landmarks", "dimensions")]
    if not all(re.fullmatch("[1-9][0-9]{0,8}", count) for count in counts) or counts[2] not in {"2", "3"}:
        raise InputError("it needs a number under each of [individuals], [landmarks] and [dimensions]; export it again")
    words, shape = " ".join(sections.get("rawpoints", ())).split(), tuple(map(int, counts))
    if len(words) != math.prod(shape):
        raise InputError(f"[rawpoints] does not hold the {' × '.join(counts)} numbers that it announces; {_CUT_SHORT}")
    names = sections.get("names", [])
    return [
        Specimen(Tracing(points), names={"[names]": names[k] if len(names) == shape[0] else ""})
        for k, points in enumerate(numbers_in(words, "under [rawpoints]").reshape(shape))
    ]
