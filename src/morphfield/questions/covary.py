"""How shape goes with a block of columns or with the shape of other objects, and how its modules go together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.linear_model import person_means
from morphfield.analysis.partial_least_squares import Covariation, steps_along_axes
from morphfield.covariates.acquisition import RESOLUTION, SAME_SPACING
from morphfield.covariates.design import Design
from morphfield.covariates.selection import several
from morphfield.covariates.terms import Factor, Term
from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, lengths
from morphfield.geometry.procrustes import tangent_coordinates
from morphfield.io.folder import checked_output
from morphfield.io.ids import id_key
from morphfield.io.notebook import Displayed
from morphfield.io.tables.table import write_table
from morphfield.options.commands import CovaryOptions
from morphfield.options.declaration import task
from morphfield.questions.level_tests import check_permutations
from morphfield.questions.modules import Integration, Modules, modules_in_words, sources_of
from morphfield.report.morphometrics import covariance_page
from morphfield.storage.comparison import write_means
from morphfield.storage.model_file import opened
from morphfield.storage.result_file import write_result_file
from morphfield.storage.results import result_folder, summary_of
from morphfield.study.canvas import Canvas
from morphfield.study.decisions import WITHOUT, Decisions, WithoutOutliers
from morphfield.study.findings import ALPHA
from morphfield.study.levels import aligned_points, level_rows, placed_objects
from morphfield.study.messages import verdicts_of
from morphfield.study.selection import Selection
from morphfield.study.study import Study
from morphfield.wording import counted, listed

MOST_AXES = 5
# In standard deviations of an axis's scores.
SHOWN_AT = 2


@dataclass(frozen=True, repr=False)
class Covariance(Displayed):
    """The result of `covary`."""

    axes: pd.DataFrame  # as axes.csv, indexed by axis
    scores: pd.DataFrame  # as scores.csv, indexed by id
    loadings: pd.DataFrame  # as loadings.csv, indexed by column; empty against objects
    levels: pd.DataFrame  # as levels.csv, indexed by level
    means: dict[str, FloatArray]  # the shapes at both ends of each axis, in the model's frame
    summary: dict[str, Any]
    canvas: Canvas
    modules: pd.DataFrame = field(default_factory=pd.DataFrame)  # as modules.csv; empty without `modules`
    module_pairs: pd.DataFrame = field(default_factory=pd.DataFrame)  # as module_pairs.csv, likewise

    def __repr__(self) -> str:
        if len(self.modules):
            ratio = self.summary["covariance_ratio"]
            return f"<Covariance of the modules {listed(list(self.summary['modules']))}: ratio = {ratio:.2f}>"
        return f"<Covariance of shape with {listed(self.summary['against'])}: r = {self.summary['correlation']:.2f}>"

    def _shown(self) -> pd.DataFrame:
        return self.module_pairs if len(self.modules) else self.axes


@task(CovaryOptions)
def covary(options: CovaryOptions) -> Covariance:
    """Finds the pairs of axes along which shape and another block covary most, and tests the first.

    The other block is some columns, each scaled to unit variance, or some of the study's objects. With `modules`, the
    blocks are parts of one object, and their modularity is tested too.
    """
    folder, study = checked_output(options.output, "covariance"), opened(options.study)
    check_permutations(options.permutations, len(study.ids))
    if bool(sources_of(options.modules)) == bool(several(options.against)):
        raise InputError("give either `against`, with columns or objects, or `modules`, with the parts of one object")
    modules = Modules.of(study, options) if sources_of(options.modules) else None
    result, decisions = _covariance(study, options, modules)
    without_outliers = WithoutOutliers.of(
        study, result.scores.index, options, lambda fewer: _covariance(study, fewer, modules)[0]
    )
    other_finding = ""
    if without_outliers.result:
        others = without_outliers.result.summary
        tests = {"correlation": "p"} | ({"covariance_ratio": "p_modularity"} if modules else {})
        result.summary.update({name + WITHOUT: others[name] for pair in tests.items() for name in pair})
        result = replace(result, levels=result.levels.join(without_outliers.result.levels.add_suffix(WITHOUT)))
        if any((others[p] < ALPHA) != (result.summary[p] < ALPHA) for p in tests.values()):
            other_finding = _in_words(without_outliers.result)
    on_tree = "That allows for the tree, under Brownian motion." if options.tree else ""
    result.summary["finding"] = decisions.after(_in_words(result), on_tree, without_outliers.in_words(other_finding))
    if folder is not None:
        names = ("axes", "scores", "loadings", "levels", "modules", "module_pairs")
        tables = {name: getattr(result, name) for name in names}
        page = covariance_page(result.canvas, result.summary, tables, result.means)
        with result_folder(folder, "covariance", result.summary, page) as staging:
            for name, table in tables.items():
                if len(table):
                    write_table(staging / f"{name}.csv", table)
            write_means(staging, result.canvas, result.means)
            write_result_file(staging, result)
    return result


def _covariance(study: Study, options: CovaryOptions, modules: Modules | None) -> tuple[Covariance, Decisions]:
    """Returns the result for the subjects that the options select, and the decisions on who is left out."""
    against = several(options.against)
    objects = {id_key(name): name for name in study.objects}
    against_objects = list(dict.fromkeys(objects[id_key(name)] for name in against if id_key(name) in objects))
    shape_objects = [name for name in study.objects if name not in against_objects]
    if not shape_objects or (against_objects and any(id_key(name) not in objects for name in against)):
        raise InputError(
            "`against` takes columns, or else some but not all of the objects, which are "
            f"{listed(list(study.objects), 30)}"
        )
    selection = Selection.of(study, options, [] if against_objects else against)
    tested, adjusted = selection.terms([] if against_objects else against), selection.terms(options.adjust)
    if any(selection.hypothesis(term, adjusted)[1] for term in tested if selection.spacings is not None) or (
        (against_objects or modules) and _spacings_differ(selection)
    ):
        adjusted = [*adjusted, Term.of(Factor(RESOLUTION))]
    design = selection.design([*adjusted, *tested], continuous=True)
    design.say_who_is_missing()
    rows = selection.positions(design)
    rng, canvas = np.random.default_rng(options.seed), Canvas.of(study)

    def averaged(values: FloatArray) -> FloatArray:
        return person_means(values[rows].reshape(len(rows), -1), design.persons)

    nuisance = person_means(
        design.columns([term for term in design.terms if term not in tested or term in adjusted]), design.persons
    )
    if design.people < nuisance.shape[1] + 4:
        raise InputError(
            f"{counted(design.people, 'individual is', 'individuals are')} too few; add subjects, adjust for "
            "less, or check `within`"
        )
    whitening = selection.species.brownian(design.table.index).whitening if selection.species else None

    def independent(means: FloatArray) -> FloatArray:
        return means if whitening is None else whitening @ means

    def covariation(first: FloatArray, second: FloatArray) -> Covariation:
        return Covariation.of(independent(first), independent(second), independent(nuisance), rng, options.permutations)

    columns: list[str] = []
    integration = None
    if modules:
        coordinates = averaged(tangent_coordinates(aligned_points(study)))
        integration = Integration.of(
            study, modules, independent(coordinates), independent(nuisance), rng, options.permutations
        )
        by_level = {"shape": integration.covariation}
        blocks = [modules.numbers == k for k in integration.closest]
    elif against_objects:
        others = _joined_levels([study.part(name) for name in against_objects])
        by_level = {
            level: covariation(averaged(values), averaged(others[level]))
            for level, values in _joined_levels([study.part(name) for name in shape_objects]).items()
            if level in others
        }
        is_other = np.isin(list(study.objects), against_objects)[canvas.mean.objects]
        blocks = [~is_other, is_other]
    else:
        block, columns = _standardised(design, tested)
        by_level = {level: covariation(averaged(values), block) for level, values in _joined_levels([study]).items()}
        blocks = [np.full(len(study.model.mean), is_first) for is_first in (True, False)]
    shape = by_level["shape"]
    values = shape.singular_values
    count = min(MOST_AXES, len(values))
    numbers = pd.RangeIndex(1, count + 1, name="axis")
    axes = pd.DataFrame(
        {"singular_value": values, "share": values**2 / (values @ values), "correlation": shape.correlations}
    )[:count].set_axis(numbers)
    # On a tree the axes come from contrasts, but the scores are those of the species.
    by_block = shape.scores[..., :count] if whitening is None else np.linalg.solve(whitening, shape.scores[..., :count])
    scores = {
        f"{block}_{k + 1}": block_scores[design.persons, k]
        for k in range(count)
        for block, block_scores in zip(("shape", "against"), by_block, strict=True)
    }
    settings = {"against": against, "permutations": int(options.permutations)} | selection.settings(options)
    settings["tree"] = options.tree and str(options.tree)
    result = Covariance(
        axes,
        pd.DataFrame(scores, design.table.index).rename_axis("id"),
        pd.DataFrame(
            shape.loadings[: len(columns), :count], pd.Index(columns, name="column"), [f"axis_{k}" for k in numbers]
        ),
        pd.DataFrame(
            [(found.correlations[0], found.p) for found in by_level.values()],
            pd.Index(by_level, name="level"),
            ["correlation", "p"],
        ),
        _shapes_along_axes(
            averaged(np.hstack(placed_objects(study, False)) if against_objects else aligned_points(study)),
            by_block,
            blocks,
        ),
        summary_of(
            settings,
            **verdicts_of(study),
            against=against_objects or list(map(str, tested)),
            adjusted=list(map(str, adjusted)),
            subjects=len(rows),
            people=design.people,
            correlation=float(shape.correlations[0]),
            p=shape.p,
            singular_values=values.tolist(),
            without_value=design.missing,
        ),
        canvas,
    )
    if modules and integration:
        result = replace(
            result,
            levels=result.levels.assign(**{name: integration.summary[name] for name in result.levels}),
            summary=result.summary | integration.summary,
            modules=modules.table(canvas),
            module_pairs=integration.pairs,
        )
    return result, selection.decisions(tested, [design])


def _in_words(result: Covariance) -> str:
    """Returns the finding: whether shape covaries with the other block, and where."""
    if len(result.modules):
        return modules_in_words(result.summary)
    against, p, r = listed(result.summary["against"]), result.summary["p"], result.summary["correlation"]
    if p >= ALPHA:
        return (
            f"Shape was not found to covary with {against} (p = {p:.2g}). "
            f"The first axes correlate at {r:.2f}, which chance often gives with so many points."
        )
    low, high, *_ = result.means.values()
    where = result.canvas.place_in_words(result.canvas.mean, int(lengths(high - low).argmax()))
    most = f", and {result.loadings.axis_1.abs().idxmax()} weighs most in it" if len(result.loadings) > 1 else ""
    return (
        f"Shape covaries with {against} (r = {r:.2f}, p = {p:.2g}). Along the first axis it changes most {where}{most}."
    )


def _spacings_differ(selection: Selection) -> bool:
    """Returns whether the scans' voxels differ in size. Thick slices change every object of a scan at once."""
    spacings = None if selection.spacings is None else selection.spacings[selection.rows.index]
    return spacings is not None and bool(np.ptp(spacings) > SAME_SPACING * spacings.mean())


def _joined_levels(parts: Sequence[Study]) -> dict[str, FloatArray]:
    """Returns the parts' values side by side, at each level that they all have and that varies.

    Each part is aligned by itself, since a shared alignment would make them covary.
    """
    by_part = [level_rows(part) | {"shape": tangent_coordinates(aligned_points(part))} for part in parts]
    levels = [
        level
        for level in by_part[0]
        if all(level in part_levels for part_levels in by_part) and level not in {"size", "complex"}
    ]
    joined = {level: np.hstack([part_levels[level] for part_levels in by_part]) for level in levels}
    return {level: values for level, values in joined.items() if np.ptp(values, axis=0).max() > 1e-9}


def _standardised(design: Design, terms: Sequence[Term]) -> tuple[FloatArray, list[str]]:
    """Returns the terms' columns at unit variance, with a row for each individual, and the columns' names.

    Unscaled, the column with the largest numbers would be the axis.
    """
    blocks, names = [design.columns([term]) for term in terms], []
    for term, block in zip(terms, blocks, strict=True):
        levels = design.variables[term.columns[0]].levels[1:] if len(term.columns) == 1 else ()
        if levels:
            names += [f"{term}: {level}" for level in levels]
        elif block.shape[1] > 1:
            names += [f"{term}: {number}" for number in range(1, block.shape[1] + 1)]
        else:
            names.append(str(term))
    values = person_means(np.hstack(blocks), design.persons)
    spreads = values.std(axis=0, ddof=1)
    constant = [
        name
        for name, spread, column in zip(names, spreads, np.hstack(blocks).T, strict=True)
        if spread <= 1e-9 * column.std()
    ]
    if constant:
        raise InputError(
            f"{listed(constant)} changes only within individuals, whose rows are averaged; test it with compare"
        )
    return (values - values.mean(axis=0)) / spreads, names


def _shapes_along_axes(points: FloatArray, scores: FloatArray, blocks: Sequence[BoolArray]) -> dict[str, FloatArray]:
    """Returns the shapes at both ends of each axis, from points (rows, points · dim) and scores (2, rows, axes).

    The points of the two `blocks` are regressed on their own scores, and any others on both alike.
    """
    mean = points.mean(axis=0).reshape(len(blocks[0]), -1)
    first, second = steps_along_axes(scores - scores.mean(axis=1, keepdims=True), points).reshape(2, -1, *mean.shape)
    steps = np.select([block[:, None] for block in blocks], [first, second], (first + second) / 2)
    return {
        f"axis {axis}, {score:+} SD": mean + score * step
        for axis, step in enumerate(steps, start=1)
        for score in (-SHOWN_AT, SHOWN_AT)
    }
