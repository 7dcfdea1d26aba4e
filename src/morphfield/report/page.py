"""Filling a page's template, and packing arrays for its scripts."""

import base64
from collections.abc import Iterable
from importlib import resources
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.report.privacy import Scrubber
from morphfield.study.canvas import Canvas
from morphfield.study.findings import figure
from morphfield.version import __version__


def render(template: str, files: Iterable[str] = (), **values: Any) -> str:
    """Returns the filled template. Every value is escaped, so that an id or a column's name stays text.

    No folder gets into the page. `files` are the subjects' files, whose folders its notes may name.
    """
    scrubbed = Scrubber(files)
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        finalize=scrubbed,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = figure
    environment.filters["tojson"] = lambda value: htmlsafe_json_dumps(scrubbed(value), separators=(",", ":"))
    return environment.get_template(template).render(asset=_asset, version=__version__, **values)


def _asset(name: str) -> Markup:
    if name == "plotly.js":
        from plotly.offline import get_plotlyjs

        return Markup(get_plotlyjs())
    return Markup((resources.files(__package__) / "assets" / name).read_text(encoding="utf-8"))


def packed(values: FloatArray | IntArray, coarse: bool = False) -> dict[str, Any]:
    """Returns an array as base64.

    Real numbers become 16-bit multiples of `step`, which is finer than any screen, or 8-bit ones if `coarse`.
    """
    if values.dtype.kind == "f":
        kind, dtype = ("Int8", "i1") if coarse else ("Int16", "<i2")
        step = float(np.abs(values).max(initial=0)) / np.iinfo(dtype).max or 1.0
        stored = np.rint(values / step).astype(dtype)
    else:
        small = values.max(initial=0) < 2**16
        step = 1
        kind = "Uint16" if small else "Uint32"
        stored = values.astype("<u2" if small else "<u4")
    return {"packed": kind, "step": step, "base64": base64.b64encode(stored.tobytes()).decode()}


def model_data(canvas: Canvas, view: FloatArray | None = None) -> dict[str, Any]:
    """Returns what every page needs to draw a shape: the mean, how its points are joined, and the first view."""
    return {
        "dim": canvas.dim,
        "unit": canvas.unit,
        "yDown": canvas.y_down,
        "mean": packed(canvas.mean.points),
        "cells": packed(canvas.mean.cells),
        "normals": packed(canvas.mean.normals),
        "landmarkNames": canvas.landmark_labels,
        "links": canvas.links.tolist(),
        "view": (canvas.view if view is None else view).tolist(),
        "sides": [[name[0].upper(), direction.tolist()] for name, direction in canvas.directions.items()],
    }
