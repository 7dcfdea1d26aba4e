"""Clouds of points as plain numbers, a point to a line."""

from pathlib import Path

import pandas as pd

from morphfield.errors import InputError
from morphfield.grooming.tracings import Tracing
from morphfield.io.limits import MOST_FACES, MOST_MESH_BYTES, check_file
from morphfield.io.specimens import Specimen
from morphfield.io.tables.delimited import is_number


def read_cloud(path: Path) -> list[Specimen]:
    """Returns the cloud whose x, y and z are the first three columns. Lines above and further columns are ignored."""
    check_file(path, MOST_MESH_BYTES)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(8192).split("\n")[:20]
    for number, line in enumerate(start):
        if ";" in line:
            separator = ";"
        elif len(line.split()) < 3 or ", " in line:
            separator = ","
        else:
            separator = None
        cells = line.split(separator)
        if len(cells) >= 3 and all(is_number(cell.strip()) for cell in cells[:3]):
            decimal = "," if separator != "," and "," in "".join(start[number:]) else "."
            break
    else:
        raise InputError("its first lines hold no row of x, y and z; save a point on each line")
    try:
        table = pd.read_csv(
            path,
            sep=separator or r"\s+",
            decimal=decimal,
            header=None,
            skiprows=number,
            usecols=range(3),
            dtype=float,
            nrows=MOST_FACES + 1,
            encoding_errors="replace",
        )
    except ValueError as error:
        raise InputError(f"some line is not x, y and z ({str(error).strip()[:80]}); correct or remove it") from None
    if len(table) > MOST_FACES:
        raise InputError(f"it has more than {MOST_FACES:,} points, which is the limit; thin them")
    return [Specimen(Tracing(table.dropna(how="all").to_numpy()))]
