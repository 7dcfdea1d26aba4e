"""points.csv: the points of thousands of subjects, which would otherwise have a file each."""

from pathlib import Path

import numpy as np

from morphfield.io.tables.delimited import spreadsheet_text
from morphfield.study.study import Study


def write_point_table(path: Path, study: Study) -> None:
    """Writes a row for each point of each subject, in its file's own numbers, with any values and maps."""
    count, dim = study.model.mean.shape
    arrays = {name: values for name, values in {**study.values, **study.maps}.items() if values.ndim == 2}
    titles = [f"{name} (array)" if name.casefold() in {"x", "y", "z", "id", "point"} else name for name in arrays]
    # One format for all of a subject's rows is several times as quick as a table's own writer.
    numbers = ",%.9g" * (dim + len(arrays))
    rows = [f",{point + 1}{numbers}\n" for point in range(count)]
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.write(",".join(["id", "point", *"xyz"[:dim], *map(_cell, titles)]) + "\n")
        for number, id_ in enumerate(study.ids):
            columns = [study.points[id_] / study.scales[id_], *(values[number] for values in arrays.values())]
            file.write(
                _cell(id_).replace("%", "%%").join(["", *rows]) % tuple(np.column_stack(columns).ravel().tolist())
            )


def _cell(text: str) -> str:
    """Returns text as a cell of a CSV file, which no spreadsheet would run."""
    text = spreadsheet_text(text)
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',"\r\n') else text
