"""SlicerSALT's .srep.json: lines of spokes that run from a spine out to the crest, all the way round.

With S steps, the crest's points are the border of a grid of 2S + 1 rows, starting in the middle of one end.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.io.limits import MOST_MODEL_BYTES, check_file
from morphfield.io.text import text_of
from morphfield.medial.cage import MOST_ATOMS, check_grid
from morphfield.medial.cages import cage_of
from morphfield.medial.figure import Figure
from morphfield.medial.regridding import figure_through, spokes_at

SREP_JSON = ".srep.json"
STEPS, FEWEST_COLUMNS = 2, 9
_SPOKES = ("UpSpoke", "DownSpoke", "CrestSpoke")


def _crest(rows: int, columns: int) -> IntArray:
    """Returns the row and column at which each line ends, (lines, 2)."""
    return np.column_stack(np.divmod(np.roll(cage_of(rows, columns).border, rows // 2), columns))


def write_srep_json(path: Path, figure: Figure, space: str) -> None:
    rows, columns = 2 * STEPS + 1, max(min(figure.columns, MOST_ATOMS // (2 * STEPS + 1)), FEWEST_COLUMNS)
    crest = _crest(rows, columns)
    # The lines of each end fan out from the last half of a cell of the spine.
    inset = np.where(crest[:, 1] % (columns - 1), 0, 0.5 + 0.15 * np.abs(crest[:, 0] - STEPS))
    spine = np.column_stack([np.full(len(crest), STEPS), crest[:, 1] + np.where(crest[:, 1], -inset, inset)])
    places = np.linspace(spine, crest, STEPS + 1, axis=1) * [
        (figure.rows - 1) / (rows - 1),
        (figure.columns - 1) / (columns - 1),
    ]
    to_lps = np.array([-1, -1, 1] if space == "RAS" else [1, 1, 1], dtype=float)
    hubs, spokes = (to_lps * vectors for vectors in spokes_at(figure, places.reshape(-1, 2)))

    def vector(values: FloatArray) -> dict[str, object]:
        return {"CoordinateSystem": "LPS", "Value": values.tolist()}

    lines = []
    for numbers in np.arange(len(hubs)).reshape(len(crest), -1).tolist():
        line = []
        for k in numbers:
            # Only the last place of a line has a crest spoke.
            names = _SPOKES if k == numbers[-1] else _SPOKES[:2]
            line.append(
                {
                    name: {"SkeletalPoint": vector(hubs[k]), "Direction": vector(spoke)}
                    for name, spoke in zip(names, spokes[k], strict=False)
                }
            )
        lines.append(line)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        json.dumps({"EllipticalSRep": {"CrestPoints": len(crest), "Steps": STEPS, "Skeleton": lines}}, indent=1),
        encoding="utf-8",
    )


def read_srep_json(path: Path) -> Figure:
    """Returns the nearest m-rep on a rectangular grid, in LPS."""
    check_file(path, MOST_MODEL_BYTES)

    def vector(entry: Any) -> FloatArray:
        return np.array(entry["Value"], dtype=float).reshape(3) * (
            [-1, -1, 1] if entry.get("CoordinateSystem") == "RAS" else 1
        )

    def spoke_end(place: Any, name: str, is_on_crest: bool) -> FloatArray:
        """Returns the tip of a spoke. Inside the crest, the up spoke stands in for one that is absent."""
        spoke = place[name] if is_on_crest else place.get(name, place["UpSpoke"])
        return vector(spoke["SkeletalPoint"]) + vector(spoke["Direction"])

    try:
        skeleton = json.loads(text_of(path))["EllipticalSRep"]["Skeleton"]
        hubs = np.array([[vector(place["UpSpoke"]["SkeletalPoint"]) for place in line] for line in skeleton])
        ends = np.array(
            [[[spoke_end(place, name, place is line[-1]) for name in _SPOKES] for place in line] for line in skeleton]
        )
        (lines, places, _) = hubs.shape
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError("it is not a whole EllipticalSRep, with the same steps on every line; save it again") from None
    if lines % 2 or lines < 8 or places < 2:
        raise InputError(
            f"it has {lines} crest points and {places - 1} steps; an even number from 8 up, and one step or more, "
            "are needed"
        )
    steps = min(places - 1, STEPS, (lines - 4) // 4)
    rows, columns = 2 * steps + 1, lines // 2 - 2 * steps + 1
    check_grid(rows, columns)
    line, step = np.zeros((2, rows, columns), dtype=int)
    line[tuple(_crest(rows, columns).T)] = np.arange(lines)
    line[1 : steps + 1, 1:-1], line[steps + 1 : -1, 1:-1] = line[0, 1:-1], line[-1, 1:-1]
    step[:] = np.rint(np.abs(np.linspace(-1, 1, rows)) * (places - 1))[:, None]
    step[:, [0, -1]] = places - 1
    at = line.ravel(), step.ravel()
    return figure_through(rows, columns, hubs[at], ends[at] - hubs[at][:, None])
