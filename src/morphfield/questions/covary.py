"""How shape goes with a block of columns, or with the shape of other objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.linear_model import person_means
from morphfield.analysis.partial_least_squares import Covariation
from morphfield.covariates.acquisition import RESOLUTION, SAME_SPACING
from morphfield.covariates.design import Design
from morphfield.covariates.selection import several
from morphfield.covariates.terms import Factor, Term
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, lengths, unit
from morphfield.geometry.procrustes import tangent_coordinates
from morphfield.io.folder import checked_output
from morphfield.io.ids import id_key
from morphfield.io.notebook import Displayed
from morphfield.io.tables.table import write_table
from morphfield.options.declaration import task
from morphfield.options.groups import CovaryOptions
from morphfield.questions.level_tests import check_permutations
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
    axes: pd.DataFrame  # as axes.csv, indexed by axis
    scores: pd.DataFrame  # as scores.csv, indexed by id
    loadings: pd.DataFrame  # as loadings.csv, indexed by column; empty against objects
    levels: pd.DataFrame  # as levels.csv, indexed by level
    means: dict[str, FloatArray]  # the shapes at both ends of each axis, in the model's frame
    summary: dict[str, Any]
    canvas: Canvas

    def __repr__(self) -> str:
        return f"<Covariance of shape with {listed(self.summary['against'])}: r = {self.summary['correlation']:.2f}>"

    def _shown(self) -> pd.DataFrame:
        return self.axes


@task(CovaryOptions)
def covary(options: CovaryOptions) -> Covariance:
    """Finds the pairs of axes along which shape and another block covary most, and tests the first.

    The other block is some columns, each scaled to unit variance, or some of the study's objects.
    """
    folder, study = checked_output(options.output, "covariance"), opened(options.study)
    check_permutations(options.permutations, len(study.ids))
    result, decisions = _covariance(study, options)
    second = WithoutOutliers.of(study, result.scores.index, options, lambda others: _covariance(study, others)[0])
    other = ""
    if second.result:
        result.summary.update({name + WITHOUT: second.result.summary[name] for name in ("correlation", "p")})
        result = replace(result, levels=result.levels.join(second.result.levels.add_suffix(WITHOUT)))
        if (second.result.summary["p"] < ALPHA) != (result.summary["p"] < ALPHA):
            other = _in_words(second.result)
    result.summary["finding"] = decisions.after(_in_words(result), second.in_words(other))
    if folder is not None:
        page = covariance_page(
            result.canvas, result.summary, result.axes, result.scores, result.loadings, result.levels, result.means
        )
        with result_folder(folder, "covariance", result.summary, page) as staging:
            for name in ("axes", "scores", "levels", *(["loadings"] if len(result.loadings) else [])):
                write_table(staging / f"{name}.csv", getattr(result, name))
            write_means(staging, result.canvas, result.means)
            write_result_file(staging, result)
    return result


def _covariance(study: Study, options: CovaryOptions) -> tuple[Covariance, Decisions]:
    against, objects = several(options.against), {id_key(name): name for name in study.objects}
    theirs = list(dict.fromkeys(objects[id_key(name)] for name in against if id_key(name) in objects))
    ours = [name for name in study.objects if name not in theirs]
    if not (against and ours) or (theirs and any(id_key(name) not in objects for name in against)):
        raise InputError(
            "`against` takes columns, or else some but not all of the objects, which are "
            f"{listed(list(study.objects), 30)}"
        )
    asked = Selection.of(study, options, [] if theirs else against)
    tested, adjusted = asked.terms([] if theirs else against), asked.terms(options.adjust)
    if any(asked.hypothesis(term, adjusted)[1] for term in tested if asked.spacings is not None) or (
        theirs and _spacings_differ(asked)
    ):
        adjusted = [*adjusted, Term.of(Factor(RESOLUTION))]
    design = asked.design([*adjusted, *tested], continuous=True)
    design.say_who_is_missing()
    rows, rng = asked.positions(design), np.random.default_rng(options.seed)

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
    if theirs:
        other = {level: averaged(values) for level, values in _levels([study.part(name) for name in theirs]).items()}
        columns: list[str] = []
    else:
        block, columns = _standardised(design, tested)
    found = {
        level: Covariation.of(averaged(values), other[level] if theirs else block, nuisance, rng, options.permutations)
        for level, values in _levels([study.part(name) for name in ours] if theirs else [study]).items()
        if not theirs or level in other
    }
    shape, count = found["shape"], min(MOST_AXES, len(found["shape"].singular_values))
    numbers, values = pd.RangeIndex(1, count + 1, name="axis"), shape.singular_values
    axes = pd.DataFrame(
        {"singular_value": values, "share": values**2 / (values @ values), "correlation": shape.correlations}
    )[:count].set_axis(numbers)
    scores = {
        f"{block}_{k + 1}": own[design.persons, k]
        for k in range(count)
        for block, own in zip(("shape", "against"), shape.scores, strict=True)
    }
    settings = {"against": against, "permutations": int(options.permutations)} | asked.settings(options)
    result = Covariance(
        axes,
        pd.DataFrame(scores, design.table.index).rename_axis("id"),
        pd.DataFrame(
            shape.loadings[: len(columns), :count], pd.Index(columns, name="column"), [f"axis_{k}" for k in numbers]
        ),
        pd.DataFrame(
            [(each.correlations[0], each.p) for each in found.values()],
            pd.Index(found, name="level"),
            ["correlation", "p"],
        ),
        _shapes(
            study,
            averaged(np.hstack(placed_objects(study, False)) if theirs else aligned_points(study)),
            shape.scores[..., :count],
            theirs,
        ),
        summary_of(
            settings,
            **verdicts_of(study),
            against=theirs or list(map(str, tested)),
            adjusted=list(map(str, adjusted)),
            subjects=len(rows),
            people=design.people,
            correlation=float(shape.correlations[0]),
            p=shape.p,
            singular_values=values.tolist(),
            without_value=design.missing,
        ),
        Canvas.of(study),
    )
    return result, asked.decisions(tested)


def _in_words(result: Covariance) -> str:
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


def _spacings_differ(asked: Selection) -> bool:
    """Thick slices change every object of a scan at once."""
    spacings = None if asked.spacings is None else asked.spacings[asked.rows.index]
    return spacings is not None and bool(np.ptp(spacings) > SAME_SPACING * spacings.mean())


def _levels(parts: Sequence[Study]) -> dict[str, FloatArray]:
    """Side by side. Each part is aligned by itself, since a shared alignment would make them covary."""
    each = [level_rows(part) | {"shape": tangent_coordinates(aligned_points(part))} for part in parts]
    levels = [level for level in each[0] if all(level in own for own in each) and level not in {"size", "complex"}]
    found = {level: np.hstack([own[level] for own in each]) for level in levels}
    return {level: values for level, values in found.items() if np.ptp(values, axis=0).max() > 1e-9}


def _standardised(design: Design, terms: Sequence[Term]) -> tuple[FloatArray, list[str]]:
    """A row for each person, and the columns' names. Otherwise the one with the largest numbers would be the axis."""
    blocks, names = [design.columns([term]) for term in terms], []
    for term, block in zip(terms, blocks, strict=True):
        levels = design.variables[term.columns[0]].levels[1:] if len(term.columns) == 1 else ()
        names += (
            [f"{term}: {level}" for level in levels or range(1, block.shape[1] + 1)]
            if levels or block.shape[1] > 1
            else [str(term)]
        )
    values = person_means(np.hstack(blocks), design.persons)
    spreads = values.std(axis=0, ddof=1)
    if same := [
        name
        for name, spread, column in zip(names, spreads, np.hstack(blocks).T, strict=True)
        if spread <= 1e-9 * column.std()
    ]:
        raise InputError(
            f"{listed(same)} changes only within individuals, whose rows are averaged; test it with compare"
        )
    return (values - values.mean(axis=0)) / spreads, names


def _shapes(study: Study, points: FloatArray, scores: FloatArray, theirs: Sequence[str]) -> dict[str, FloatArray]:
    """Each object is regressed on the scores of its own block."""
    mean = points.mean(axis=0).reshape(study.model.mean.shape)
    found: dict[str, FloatArray] = {}
    steps = (unit(scores.mT) @ points).reshape(2, -1, *mean.shape) / np.sqrt(len(points) - 1)
    for axis, both in enumerate(steps.swapaxes(0, 1), start=1):
        step = np.vstack([study.by_object(both[int(name in theirs)])[name] for name in study.objects])
        found |= {f"axis {axis}, {score:+} SD": mean + score * step for score in (-SHOWN_AT, SHOWN_AT)}
    return found
