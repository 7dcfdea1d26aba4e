"""Figures for papers. Each function takes a result or its folder, and returns a matplotlib figure."""

from morphfield.plot.centile_charts import centiles
from morphfield.plot.charts import asymmetry, covariation, predictions, quality, scores, trajectories
from morphfield.plot.complexes import objects
from morphfield.plot.differences import deformation, effect, means
from morphfield.plot.measurements import measures
from morphfield.plot.modules import modules
from morphfield.plot.morphospaces import morphospace
from morphfield.plot.point_values import values
from morphfield.plot.saving import save
from morphfield.plot.segmentations import slices
from morphfield.plot.shapes import landmarks, mean, modes, samples, thickness
from morphfield.plot.subjects import subject
from morphfield.plot.tube_profiles import tubes

__all__ = [
    "asymmetry",
    "centiles",
    "covariation",
    "deformation",
    "effect",
    "landmarks",
    "mean",
    "means",
    "measures",
    "modes",
    "modules",
    "morphospace",
    "objects",
    "predictions",
    "quality",
    "samples",
    "save",
    "scores",
    "slices",
    "subject",
    "thickness",
    "trajectories",
    "tubes",
    "values",
]
