"""Statistical shape models from outlines, masks and meshes.

study = morphfield.build("labels/", table="subjects.csv", output="study/")
study.scores
model = morphfield.load("study/").model
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from morphfield.errors import InputError
from morphfield.version import __version__

if TYPE_CHECKING:
    from morphfield.api.arguments import load
    from morphfield.api.build import build
    from morphfield.api.check import check
    from morphfield.api.demo import demo
    from morphfield.api.export import export
    from morphfield.api.fit import fit
    from morphfield.api.imaging import invariants, jet
    from morphfield.api.questions import classify, compare
    from morphfield.api.sample import predict, sample
    from morphfield.api.segment import segment
    from morphfield.api.transfer import transfer
    from morphfield.api.transformer import ShapeModel
    from morphfield.geometry.mesh import Mesh
    from morphfield.geometry.outline import Outline
    from morphfield.geometry.volume import Volume
    from morphfield.medial.atoms import Atoms
    from morphfield.medial.figure import Figure
    from morphfield.medial.tree import FigureTree
    from morphfield.models.point_model import PointModel
    from morphfield.study.study import Study

__all__ = [
    "Atoms",
    "Figure",
    "FigureTree",
    "InputError",
    "Mesh",
    "Outline",
    "PointModel",
    "ShapeModel",
    "Study",
    "Volume",
    "__version__",
    "build",
    "check",
    "classify",
    "compare",
    "demo",
    "export",
    "fit",
    "invariants",
    "jet",
    "load",
    "predict",
    "sample",
    "segment",
    "transfer",
]

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "build": "api.build",
    "load": "api.arguments",
    "check": "api.check",
    "demo": "api.demo",
    "export": "api.export",
    "Atoms": "medial.atoms",
    "Figure": "medial.figure",
    "FigureTree": "medial.tree",
    "classify": "api.questions",
    "compare": "api.questions",
    "fit": "api.fit",
    "segment": "api.segment",
    "transfer": "api.transfer",
    "predict": "api.sample",
    "ShapeModel": "api.transformer",
    "jet": "api.imaging",
    "invariants": "api.imaging",
    "sample": "api.sample",
    "Mesh": "geometry.mesh",
    "Outline": "geometry.outline",
    "Volume": "geometry.volume",
    "PointModel": "models.point_model",
    "Study": "study.study",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'morphfield' has no attribute '{name}'")
    return getattr(import_module(f"morphfield.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
