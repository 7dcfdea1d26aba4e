"""Writing all the figures of a result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from morphfield.errors import InputError
from morphfield.io.folder import replacing
from morphfield.io.names import file_name
from morphfield.library.load import load
from morphfield.options.commands import PlotOptions
from morphfield.options.declaration import task
from morphfield.plot import charts, differences, measurements, point_values, shapes, subjects
from morphfield.plot.centile_charts import centiles
from morphfield.plot.complexes import objects
from morphfield.plot.modules import modules
from morphfield.plot.morphospaces import morphospace
from morphfield.plot.panels import DPI, STYLE, result_of
from morphfield.plot.segmentations import slices
from morphfield.plot.tube_profiles import tubes
from morphfield.report.segmentation import least_sure_first
from morphfield.storage.results import summary_of
from morphfield.study.study import Study
from morphfield.study.subject_findings import least_usual_first, worst_first

MOST_SUBJECTS = 3


def _figures(result: Any) -> Iterator[tuple[str, Callable[[], Figure]]]:
    """Yields the name of each figure of a result, and a function that draws it."""
    kind = type(result).__name__
    if isinstance(result, Study):
        drawers: list[Callable[..., Figure]] = []
        has_modes = bool(len(result.model.variances))
        if result.maps:
            drawers.extend([charts.scores] if has_modes else [])
            ids = least_usual_first(result)[: 4 * MOST_SUBJECTS]
        elif result.shared:
            drawers.extend([shapes.mean, shapes.modes, differences.deformation] if has_modes else [shapes.mean])
            ids = []
        else:
            drawers.extend([shapes.mean, shapes.modes, charts.scores, differences.deformation, charts.quality])
            ids = worst_first(result)[:MOST_SUBJECTS]
        for id_ in ids:
            yield f"subject {id_}", partial(subjects.subject, result, id_)
            if result.charts:
                yield f"centiles {id_}", partial(centiles, result, id_)
        yield from _values(result, ids if result.maps else [])
        names, rows = result.annotations.measures, measurements.MOST_ROWS
        for start in range(0, len(names), rows):
            name = f"measures {start // rows + 1}" if start else "measures"
            yield name, partial(measurements.measures, result, names[start : start + rows])
        if result.annotations.landmarks or result.annotations.regions:
            drawers.append(shapes.landmarks)
        if len(result.objects) > 1 and not result.maps:
            drawers.append(objects)
        if result.is_medial:
            drawers.append(shapes.thickness)
        if len(result.tubes):
            drawers.append(tubes)
    else:
        kinds: dict[str, list[Callable[..., Figure]]] = {
            "Comparison": [differences.means, differences.deformation],
            "Asymmetry": [differences.means, differences.deformation, charts.asymmetry],
            "Covariance": [differences.means, differences.deformation, charts.covariation],
            "Morphospace": [morphospace],
            "Classification": [charts.predictions],
            "Transfer": [shapes.landmarks],
            "Samples": [shapes.samples],
        }
        drawers = kinds[kind]
        if kind == "Covariance" and len(result.modules):
            drawers.append(modules)
        if kind == "Comparison" and len(getattr(result, "trajectories", ())):
            drawers.append(charts.trajectories)
    yield from ((draw.__name__, partial(draw, result)) for draw in drawers)
    if kind == "Morphospace" and result.summary.get("separated"):
        yield "canonical variates", partial(morphospace, result, space="canonical")
    if kind == "Morphospace" and {"group", "cluster"} <= set(result.subjects):
        yield "clusters", partial(morphospace, result, colour="cluster")
    for test, rows in result.tests.groupby("test", sort=False) if hasattr(result, "tests") else ():
        for level in result.canvas.maps_in(rows):
            yield f"effect {test} {level}", partial(differences.effect, result, level, test)


def _values(study: Study, fitted: list[str]) -> Iterator[tuple[str, Callable[[], Figure]]]:
    """Yields the name and the drawing function of each value's mean, and of its z scores in the `fitted` subjects."""
    for name, stored in study.stored_values.items():
        if stored.by_id or stored.norm is not None:
            yield f"values {name}", partial(point_values.values, study, name)
        for id_ in fitted if f"{name}_z" in study.maps else ():
            if np.isfinite(study.maps[f"{name}_z"][study.ids.index(id_)]).any():
                yield f"values {name} {id_}", partial(point_values.values, study, name, id_)


def _slices(result: Any) -> Iterator[tuple[str, Callable[[], Figure]]]:
    """Yields the name and the drawing function of each of a segmentation's least sure images."""
    if getattr(result, "pictures", None):
        for id_ in least_sure_first(result.subjects).index[: 4 * MOST_SUBJECTS]:
            yield f"slices {id_}", partial(slices, result, id_)


@task(PlotOptions)
def save(options: PlotOptions) -> list[Path]:
    """Writes every figure of a result, each named for what it shows, and returns their paths."""
    from matplotlib import pyplot

    loaded = load(options.folder) if isinstance(options.folder, str | PathLike) else options.folder
    if getattr(loaded, "fitted", True) is None:
        raise InputError("nothing was found in any image, so there is nothing to draw; see its report")
    result = result_of(loaded, "canvas", "model", wireframe=options.wireframe)
    folder = Path(options.output).expanduser()
    names = []
    with replacing(folder, "set of figures", summary_of({"format": options.format})) as staging, mpl.rc_context(STYLE):
        for name, draw in chain(_figures(result), _slices(loaded)):
            names.append(file_name(name, f".{options.format}"))
            # matplotlib's writers turn a full disk into errors of their own, so they write to memory.
            figure, content = draw(), BytesIO()
            figure.savefig(content, format=options.format, dpi=DPI)
            pyplot.close(figure)
            (staging / names[-1]).write_bytes(content.getvalue())
    return [folder / name for name in names]
