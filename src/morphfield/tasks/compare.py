"""Testing a question at every level of a study."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.permutation import Tested
from morphfield.covariates.question import Question
from morphfield.covariates.selection import several
from morphfield.covariates.variables import NO_SIZE, SIZE_COLUMNS
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.geometry.shape import Shape
from morphfield.io.folder import checked_output
from morphfield.io.meshes import write_mesh
from morphfield.io.names import file_name
from morphfield.io.notebook import Displayed
from morphfield.io.shapes import write_shape
from morphfield.io.tables import write_table
from morphfield.options.declaration import task
from morphfield.options.groups import CompareOptions
from morphfield.pipeline.columns import asked_of
from morphfield.report.comparison import comparison_page
from morphfield.storage.model_file import opened
from morphfield.storage.results import object_folder, result_folder, summary_of
from morphfield.study.levels import aligned_points, levels_of
from morphfield.study.study import Study
from morphfield.work import Map

MOST_PERMUTED_ROWS = 200_000_000
_FIRST = ["level", "object", "place", "effect", "statistic", "p", "p_corrected"]
_MAPPED = ["effect", "low", "high", "statistic", "p", "p_corrected"]


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    tests: pd.DataFrame  # as tests.csv
    pairwise: pd.DataFrame  # as pairwise.csv; empty unless there are several contrasts
    means: dict[str, FloatArray]  # adjusted shapes, in the model's frame
    summary: dict[str, Any]

    def __repr__(self) -> str:
        return (
            f"<Comparison of {self.summary['tested']}: {len(self.tests)} tests on {self.summary['subjects']} subjects>"
        )

    def _shown(self) -> pd.DataFrame:
        return self.tests.loc[self.tests.groupby("level", sort=False).p_corrected.idxmin()].set_index("level")


@task(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    """Tests a column, or an interaction such as "group:time", on size, shape, every point and every medial level."""
    folder, study = checked_output(options.output, "comparison"), opened(options.study)
    if options.permutations > (most := MOST_PERMUTED_ROWS // len(study.ids)):
        raise InputError(f"`permutations` is {options.permutations}, and the limit for this study is {most}; use fewer")
    rows, within, settings = asked_of(study, options)
    level = None if options.reference is None else str(options.reference)
    question = Question.of(
        study.has_size, rows, options.test, several(options.adjust), within, level, several(options.categorical)
    )
    with Runner(1, options.progress) as runner:
        result = _compared(
            study,
            question,
            {"test": options.test, "reference": level, "permutations": int(options.permutations)} | settings,
            runner,
        )
        if folder is not None:
            _write(folder, study, result)
    return result


def _compared(study: Study, question: Question, settings: dict[str, Any], map_: Map) -> Comparison:
    design, ids = question.design, question.complete.table.index
    rows, levels = pd.Index(study.ids).get_indexer(ids), levels_of(study)
    notes = [] if study.has_size else [f"Size was not tested: {NO_SIZE}. Build the study with `scale` to test it."]
    if {variable.name for variable in (*question.tested, *question.adjusted)} & set(SIZE_COLUMNS):
        notes.append("Size is in the design, so it was not tested as an outcome.")
        levels = {level: each for level, each in levels.items() if level not in {"size", "complex"}}
    orders = design.orders(np.random.default_rng(settings["seed"]), settings["permutations"])
    values = [each.values[rows] for each in levels.values()]
    found = map_("Permuting", design.test, values, [orders] * len(values))

    tests = [_rows(each.places, tested, None) for each, tested in zip(levels.values(), found, strict=True)]
    pairwise = [
        _rows(each.places, tested, number).assign(contrast=label)
        for number, label in enumerate(question.contrasts if design.tested.shape[1] > 1 else ())
        for each, tested in zip(levels.values(), found, strict=True)
    ]
    summary = summary_of(
        settings | {"within": question.within},
        tested=question.name,
        contrasts=question.contrasts,
        adjusted=[variable.name for variable in question.adjusted],
        columns={variable.name: variable.reading for variable in (*question.tested, *question.adjusted)},
        subjects=len(ids),
        independent_units=design.units,
        permuted="inside blocks" if design.inside_blocks else "whole blocks" if question.within else "subjects",
        without_value=question.complete.missing,
        notes=notes,
    )
    joined = pd.concat(pairwise, ignore_index=True) if pairwise else pd.DataFrame()
    return Comparison(pd.concat(tests, ignore_index=True), joined, _means(study, question, rows), summary)


def _rows(places: pd.DataFrame, tested: Tested, contrast: int | None) -> pd.DataFrame:
    """For one contrast, or with None for all together. An effect with no sign has F, and any other has t."""
    single = len(tested.f) == 1
    row, signed = (
        0 if contrast is None else contrast + 1,
        tested.effects.shape[2] == 1 and (single or contrast is not None),
    )
    effects = tested.effects[contrast or 0, :, 0] if signed else lengths(tested.effects)
    if not signed:
        effects = effects.max(axis=0) if contrast is None else effects[contrast]
    margins = tested.margins[contrast or 0] if signed else np.nan
    table = places.assign(
        place=places.place.astype("Int64"),
        effect=effects,
        statistic=np.sign(effects) * np.sqrt(tested.f[row]) if signed else tested.f[row],
        p=tested.p[row],
        p_corrected=tested.p_corrected[row],
        low=effects - margins,
        high=effects + margins,
        r_squared=tested.r_squared if contrast is None else np.nan,
    )
    return table[[*_FIRST, *table.columns.difference(_FIRST, sort=False)]]


def _means(study: Study, question: Question, rows: Any) -> dict[str, FloatArray]:
    """Each at its own expected size."""
    aligned, sizes = aligned_points(study)[rows], np.log(study.subjects.loc[list(study.ids), "size"].to_numpy()[rows])
    both = np.column_stack([aligned.reshape(len(aligned), -1), sizes])
    means, slopes = {}, question.design.coefficients(both)
    for label, profile in question.profiles.items():
        expected = both.mean(axis=0) + profile @ slopes
        shape = expected[:-1].reshape(aligned.shape[1:])
        means[label] = shape * (np.exp(expected[-1]) / rms_radius(shape) if study.has_size else 1)
    return means


def _canvases(study: Study, level: str) -> dict[str, tuple[Shape, Any]]:
    """For each object: the shape that a level is drawn on, and the place that each of its points shows."""
    if level == "point":
        return {name: (shape, slice(None)) for name, shape in study.shapes_of(study.model.mean).items()}
    rows = zip(study.hierarchy.parents.items(), study.hierarchy.mean, strict=True)
    return {name: (mesh, slice(None) if level == "boundary" else parent.tree.sections) for (name, parent), mesh in rows}


def _write(folder: Path, study: Study, result: Comparison) -> None:
    tables = {"": result.tests} | (
        dict(iter(result.pairwise.groupby("contrast", sort=False))) if len(result.pairwise) else {}
    )
    canvases = {
        level: _canvases(study, level)
        for level in ("point", "thickness", "boundary")
        if (result.tests.level == level).any()
    }
    maps = {
        (level, contrast): {
            name: (shape, table[(table.level == level) & (table.object == name)][_MAPPED].iloc[places])
            for name, (shape, places) in shapes.items()
        }
        for level, shapes in canvases.items()
        for contrast, table in tables.items()
    }
    page = comparison_page(study, result.summary, result.tests, result.pairwise, result.means, maps)
    with result_folder(folder, "comparison", result.summary, page) as staging:
        write_table(staging / "tests.csv", result.tests.set_index("level"))
        if len(result.pairwise):
            write_table(staging / "pairwise.csv", result.pairwise.set_index("contrast"))
        for (level, contrast), parts in maps.items():
            for name, (shape, values) in parts.items():
                path = object_folder(staging / "maps", name, parts) / file_name(f"{level} {contrast}".strip(), ".vtk")
                write_mesh(path, shape, study.space.space, {k: v.to_numpy() for k, v in values.dropna(axis=1).items()})
        for label, points in result.means.items():
            for name, shape in study.shapes_of(points).items():
                write_shape(object_folder(staging / "means", name, study.objects), label, shape, study.space.space)
