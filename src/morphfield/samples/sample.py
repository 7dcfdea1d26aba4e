"""Drawing shapes from a study's model."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.covariates.selection import conditions, several
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray
from morphfield.io.folder import checked_output
from morphfield.io.scores import scores_in
from morphfield.io.shapes.solver_meshes import FORMATS, SURFACE_FORMATS
from morphfield.io.tables.table import table_files, table_of
from morphfield.models.point_model import PointModel
from morphfield.options.commands import SampleOptions
from morphfield.options.declaration import check_choice, task
from morphfield.options.groups import Conditions, PathName
from morphfield.samples.draws import drawn_samples, given_samples
from morphfield.samples.files import Meshes, sample_ids, write_samples
from morphfield.samples.mesh_templates import MeshTemplate
from morphfield.samples.postures import posed_samples, without_turns
from morphfield.samples.regression import model_at
from morphfield.samples.wanted import rows_of, shapes_at, shapes_of_rows
from morphfield.storage.model_file import opened, opened_model
from morphfield.storage.results import summary_of
from morphfield.study.canvas import Canvas
from morphfield.study.study import Study
from morphfield.wording import log

DEFAULT_COUNT = 10
MOST_COORDINATES = 200_000_000


def predict(study: Study | PathName, at: Conditions, *, categorical: str | Sequence[str] = ()) -> PointModel:
    """Returns the model of a new subject with these covariates, such as {"age": 70, "sex": "F"}.

    Parameters
    ----------
    study
        A study, or its folder.
    at
        The value of each covariate.
    categorical
        Columns of numbers that are codes for groups.
    """
    return model_at(opened(study), conditions(at, "`at`"), several(categorical))[0]


@task(SampleOptions)
def sample(options: SampleOptions) -> FloatArray:
    """Returns shapes (count, points, dim) in the mean pose and the input's units.

    They are `count` random ones, those with these `scores`, or what is expected `at` some covariates; with a `count`,
    random ones around that. Stored measures in `at` are met exactly. With no `at`, each row of a `table` gives the
    values of one shape. A medial study's random shapes are from its multi-scale model.
    """
    count, scores = options.count, options.scores
    values = conditions(options.at, "`at`")
    table, rng = table_of(options.table), np.random.default_rng(options.seed)
    if table and not values and count is not None:
        raise InputError("with no `at`, each row of `table` gives one shape; leave out `count`, or add `at`")
    folder = checked_output(options.output, "set of samples", table_files(scores, options.template, options.table))
    study = opened_model(options.study)
    if scores is not None and (count is not None or without_turns(study, values) or table):
        raise InputError("`scores` gives particular shapes; leave out `count`, `at` and `table`, or leave it out")
    most = MOST_COORDINATES // study.model.mean.size // (10 if study.is_medial else 1)
    if count is not None and count > most:
        raise InputError(f"`count` is {count}, and the limit for this model is {most}; draw several sets with `seed`")
    meshes = _meshes_to_write(study, options, folder)
    model = study.model
    if study.shared and not len(model.variances):
        log.warning("this shared model kept no modes, so every sample has the mean shape")
    ids = None
    summary: dict[str, Any] = {}
    with Runner(progress=options.progress) as runner:
        if scores is not None:
            shapes, ids = _instances(model, scores, meshes.template.size if meshes.template and model.size else None)
            samples = given_samples(study, shapes, runner)
        elif values:
            shapes, summary = shapes_at(study, values, options, table, rng)
            if prediction := summary.get("prediction"):
                log.info(
                    f"held-out subjects lie {prediction['error']:.3g} {Canvas.of(study).unit} from the shape that "
                    f"their covariates predict, and {prediction['error_of_mean']:.3g} from the mean shape"
                )
            samples = given_samples(study, shapes, runner)
        elif table:
            shapes, ids = shapes_of_rows(study, table, options, rng)
            samples = given_samples(study, shapes, runner)
        elif study.is_medial:
            samples = drawn_samples(study, count or DEFAULT_COUNT, options.seed, runner)
            summary["redrawn"] = float(np.mean([drawn.redrawn or 0 for drawn in samples]))
            log.info("%.0f%% of the figures had to be redrawn", 100 * summary["redrawn"])
        else:
            samples = given_samples(study, model.sample(rng, count or DEFAULT_COUNT), runner)
        samples = posed_samples(study, samples, [*rows_of(table).values()] if table and not values else [values])
        named = dict(zip(ids or sample_ids(len(samples)), samples, strict=True))
        if folder is not None:
            given_scores = (
                None
                if scores is None or isinstance(scores, str | PathLike | pd.DataFrame)
                else np.asarray(scores, float).tolist()
            )
            settings = {
                "count": len(samples),
                "scores": given_scores,
                "at": list(map("=".join, values)),
                "seed": int(options.seed),
            }
            named = write_samples(folder, study, named, meshes, summary_of(settings, **summary, **study.verdicts))
    for id_, drawn in named.items():
        if drawn.note:
            log.warning("%s%s: %s", id_, f" is {drawn.status}" * (drawn.status != "ok"), drawn.note)
    return np.array([drawn.points for drawn in samples])


def _instances(model: PointModel, scores: Any, size: float | None) -> tuple[FloatArray, list[str] | None]:
    """Returns the shapes (count, points, dim) with these scores, and their ids if a table gives any."""
    if not isinstance(scores, str | PathLike | pd.DataFrame):
        return model.instance(np.atleast_2d(scores), size), None
    table = table_of(scores)
    assert table is not None
    rows = scores_in(table)
    sizes = rows.pop("size") if "size" in rows else [size] * len(rows)
    shapes = np.array([model.instance(row, size) for row, size in zip(rows.to_numpy(), sizes, strict=True)])
    return shapes, None if isinstance(rows.index, pd.RangeIndex) else list(rows.index)


def _meshes_to_write(study: Study, options: SampleOptions, folder: Path | None) -> Meshes:
    """Returns which meshes are to be written, after checking `template`, `subject` and `format`."""
    template, subject = options.template, options.subject
    extension = options.format and options.format.lower().lstrip(".")
    if folder is None and (template or extension):
        raise InputError("a template and a format are for files; give an output folder")
    if template is None:
        if subject is not None:
            raise InputError("`subject` says whose mesh the template is; give that with `template`")
        if extension and (study.dim == 2 or not len(study.model.cells)):
            raise InputError("`format` is for surfaces, and these shapes have none; leave it out")
        check_choice("format", extension or "stl", list(FORMATS))
        return Meshes(None, extension)
    template_extension = Path(template).suffix.lower()[1:]
    if extension:
        check_choice("format", extension, list(FORMATS))
    mesh_template = MeshTemplate.of(study, Path(template).expanduser(), subject, options.frame)
    if extension in SURFACE_FORMATS and mesh_template.mesh.corners(3):
        raise InputError(f"a .{extension} file cannot hold the template's solid elements; choose another `format`")
    return Meshes(mesh_template, extension or ("vtk" if template_extension == "vtp" else template_extension))
