"""How the two sides differ: of one bilateral object, or of a left and a right one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.asymmetry import TERMS, Sides, symmetric_dimension_ratio
from morphfield.analysis.bootstrap import random_signs
from morphfield.covariates.persons import NOBODY, person_column
from morphfield.covariates.selection import as_text, column_of
from morphfield.covariates.terms import Factor, Term
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.procrustes import mirrored_coordinates, tangent_coordinates
from morphfield.io.folder import checked_output
from morphfield.io.notebook import Displayed
from morphfield.io.tables.table import Table, table_of, write_table
from morphfield.options.commands import AsymmetryOptions
from morphfield.options.declaration import task
from morphfield.questions.level_tests import check_permutations, expected_shapes, tested_levels
from morphfield.report.morphometrics import asymmetry_page
from morphfield.storage.comparison import write_maps, write_means
from morphfield.storage.model_file import opened
from morphfield.storage.result_file import write_result_file
from morphfield.storage.results import result_folder, summary_of
from morphfield.study.canvas import Canvas
from morphfield.study.decisions import WITHOUT, Decisions, WithoutOutliers, tests_disagree, tests_with_both
from morphfield.study.findings import ALPHA, comparison_in_words, regions_of
from morphfield.study.levels import aligned_points, levels_of, with_mirror_images
from morphfield.study.messages import verdicts_of
from morphfield.study.selection import Selection, check_person, columns_of, selected_rows
from morphfield.study.study import Study
from morphfield.wording import counted, listed, log

SIDE = "side"
FEWEST_INDIVIDUALS = 3


@dataclass(frozen=True, repr=False)
class Asymmetry(Displayed):
    """The result of `asymmetry`."""

    anova: pd.DataFrame  # as anova.csv, indexed by term
    individuals: pd.DataFrame  # as individuals.csv, indexed by id
    subjects: pd.DataFrame  # as subjects.csv: each row of the study, with its individual's scores
    tests: pd.DataFrame  # as tests.csv: directional asymmetry at every level
    means: dict[str, FloatArray]  # of each side, in the model's frame
    summary: dict[str, Any]
    regions: pd.DataFrame  # as regions.csv
    canvas: Canvas

    def __repr__(self) -> str:
        return f"<Asymmetry of {len(self.individuals)} individuals>"

    def _shown(self) -> pd.DataFrame:
        return self.anova


@task(AsymmetryOptions)
def asymmetry(options: AsymmetryOptions) -> Asymmetry:
    """Gives the Procrustes ANOVA of individual and side, a map of directional asymmetry, and each individual's score.

    The study is one that was built with `symmetry` or `pair`, or one whose rows have a `side`.
    """
    folder, study = checked_output(options.output, "asymmetry"), opened(options.study)
    check_permutations(options.permutations, len(study.ids))
    result, decisions = _asymmetry(study, options)
    without_outliers = WithoutOutliers.of(
        study, result.subjects.index, options, lambda others: _asymmetry(study, others)[0]
    )
    other_finding = ""
    if without_outliers.outliers:
        result = replace(
            result,
            tests=tests_with_both(result.tests, without_outliers.result.tests if without_outliers.result else None),
        )
    if without_outliers.result:
        result = replace(result, anova=result.anova.join(without_outliers.result.anova[["f", "p"]].add_suffix(WITHOUT)))
        significant = result.anova[["p", "p" + WITHOUT]] < ALPHA
        # One gross slip can swamp the error of measurement, and so the repeatability, without changing a p.
        changes = (significant.nunique(axis=1) > 1) | (
            np.abs(np.log(result.anova.f / result.anova["f" + WITHOUT])) > np.log(2)
        )
        if tests_disagree(result.tests) or changes.get("individual:side", False):
            other_finding = without_outliers.result.summary["finding"]
    result.summary["finding"] = decisions.after(result.summary["finding"], without_outliers.in_words(other_finding))
    if folder is not None:
        _write(folder, result)
    return result


def _asymmetry(study: Study, options: AsymmetryOptions) -> tuple[Asymmetry, Decisions]:
    """Returns the result for the subjects that the options select, and the decisions on who is left out."""
    selection, owners, decisions = _both_sides(study, options)
    reference = None if options.reference is None else str(options.reference)
    is_matching = selection.study is study
    if not is_matching:
        reference = "mirror image"
    hypothesis = selection.hypothesis(Term.of(Factor(SIDE)), [], reference)[0]
    rng = np.random.default_rng(options.seed)
    side = hypothesis.design.variables[SIDE]
    rows = selection.positions(hypothesis.design)
    if reference and not side.level_named(reference):
        raise InputError(f"`reference='{reference}'` is not a side; they are {listed(side.levels)}")
    points = aligned_points(selection.study)[rows]
    coordinates = tangent_coordinates(points) if is_matching else mirrored_coordinates(points)
    sides = Sides(coordinates, selection.persons.to_numpy(), side.codes(side.values))
    names = owners.unique()
    signs = random_signs(rng, options.permutations, len(names))
    levels = levels_of(selection.study)
    if not is_matching:
        # A mirror image has its subject's size.
        levels = {name: levels[name] for name in ("shape", "point")}
    with Runner(1, options.progress) as runner:
        tested = tested_levels([hypothesis], selection, levels, signs, False, runner)
    tests = tested.tests[~tested.tests.level.isin(["spread", "asymmetry"])].reset_index(drop=True)
    freedom, squares, f = sides.anova()
    p = [
        sides.p_of_individuals(signs, 1 if is_matching else _dimension_ratio(study)),
        tests.p[tests.level == "shape"].item(),
        sides.p_of_fluctuation(rng, options.permutations),
        np.nan,
    ]
    anova = pd.DataFrame({"df": freedom, "sum_of_squares": squares, "f": f, "p": p}, pd.Index(TERMS, name="term"))
    differences = sides.differences
    scores = {
        "asymmetry": lengths(differences),
        "fluctuating_asymmetry": lengths(differences - differences.mean(axis=0)),
    }
    individuals = pd.DataFrame(scores, pd.Index(names, name="id"))
    owners = owners[owners.index.isin(study.ids)]
    settings = {
        "side": options.side,
        "within": options.within,
        "permutations": int(options.permutations),
        "seed": int(options.seed),
    }
    repeatability, asymmetry_repeatability = sides.repeatabilities() if freedom[3] else (None, None)
    summary = summary_of(
        settings,
        **verdicts_of(study),
        symmetry="matching" if is_matching else "object",
        contrast=hypothesis.contrasts[0],
        individuals=len(names),
        subjects=len(owners),
        directional_asymmetry=float(lengths(differences.mean(axis=0))),
        repeatability=repeatability,
        asymmetry_repeatability=asymmetry_repeatability,
    )
    means = expected_shapes(selection.study, hypothesis, rows, None)
    subjects = individuals.loc[owners].set_axis(owners.index).rename_axis("id")
    canvas = Canvas.of(selection.study)
    regions = regions_of(canvas, tests)
    words = [comparison_in_words(canvas, tests, regions, hypothesis.contrasts), tested.in_words(canvas, SIDE)]
    summary["finding"] = " ".join(filter(None, words)) + _fluctuation_in_words(anova, individuals, summary)
    return Asymmetry(anova[anova.df > 0], individuals, subjects, tests, means, summary, regions, canvas), decisions


def _both_sides(study: Study, options: AsymmetryOptions) -> tuple[Selection, pd.Series, Decisions]:
    """Returns the sided rows of the individuals that have both sides, each row's individual, and who is left out."""
    columns = columns_of(study, table_of(options.table), options.id_column, excluded=True)
    rows, left_out = selected_rows(study, columns, options)
    side_column = Table("", columns).column(options.side or SIDE)
    sides = [side_column] if side_column else []
    decisions = Decisions.of(study, columns.loc[[*rows.index, *left_out.index], sides])
    person = person_column(rows, options.within or study.settings.person, "`within`")
    if not (options.within or study.settings.person):
        check_person(study, rows, person)
    ids = rows.index.to_series()
    owners = ids if person in {None, NOBODY} else as_text(rows[person]).fillna(ids)
    if options.side is None and next(iter(study.objects.values())).partners is not None:
        count = len(study.ids)
        study = with_mirror_images(study)
        owners = pd.concat([owners, owners.rename(dict(zip(study.ids[:count], study.ids[count:], strict=True)))])
        side = pd.Series(np.repeat(["as it is", "mirror image"], len(rows)), owners.index)
    else:
        if options.side is None and not Table("", rows).column(SIDE):
            raise InputError(
                "the study has no two sides; build it with `symmetry` or `pair`, or name each row's side with `side`"
            )
        side = as_text(column_of(rows, options.side or SIDE, "`side`"))
        if side.nunique() != 2:
            raise InputError(
                f"'{side.name}' has {listed(sorted(side.dropna().unique())) or 'no values'}; `side` needs a "
                "column with two values"
            )
        if person in {None, NOBODY}:
            raise InputError("it is not known which rows are of one individual; name that column with `within`")
    has_both = side.notna() & (side.groupby(owners).transform("nunique") == 2)
    if not has_both.all():
        log.warning("left out for want of a side, or of the other side: %s", listed(list(side.index[~has_both]), 20))
    count = owners[has_both].nunique()
    if count < FEWEST_INDIVIDUALS:
        raise InputError(
            f"{counted(count, 'individual has', 'individuals have')} both sides, and {FEWEST_INDIVIDUALS} are "
            "needed; check `within`"
        )
    table = pd.DataFrame({SIDE: side, "individual": pd.factorize(owners)[0]})[has_both]
    return Selection(study, table, "individual", SIDE), owners[has_both], decisions


def _dimension_ratio(study: Study) -> float:
    """Returns the number of ways in which the study's shape can vary symmetrically, over that of the others."""
    pairing = next(iter(study.objects.values())).atlas.pairing
    if pairing is None or not len(pairing) or study.dim == 2:
        return 1.0
    return symmetric_dimension_ratio(pairing)


def _fluctuation_in_words(anova: pd.DataFrame, individuals: pd.DataFrame, summary: dict[str, Any]) -> str:
    """Returns sentences on who is most asymmetric, and on whether fluctuating asymmetry exceeds error."""
    p, scores = anova.p["individual:side"], individuals.asymmetry
    ratio = scores.max() / max(scores.median(), 1e-300)
    most = f" The most asymmetric is {scores.idxmax()}, at {ratio:.1f} times the median."
    if np.isnan(p):
        return most + " With no replicates, individuals' own asymmetries cannot be told from error."
    return (
        f"{most} Individuals' own asymmetries {'differ by more than' if p < ALPHA else 'cannot be told from'} error "
        f"(p = {p:.2g}; repeatability {summary['asymmetry_repeatability']:.2f})."
    )


def _write(folder: Path, result: Asymmetry) -> None:
    page = asymmetry_page(
        result.canvas,
        result.summary,
        result.anova,
        result.individuals,
        result.tests,
        result.regions,
        result.means,
        result.subjects.index,
    )
    with result_folder(folder, "asymmetry", result.summary, page) as staging:
        for name in ("anova", "individuals", "subjects"):
            write_table(staging / f"{name}.csv", getattr(result, name))
        write_table(staging / "tests.csv", result.tests.set_index("level"))
        write_table(staging / "regions.csv", result.regions.drop(columns="vertex").set_index("test"))
        write_maps(staging, result.canvas, {"": result.tests})
        write_means(staging, result.canvas, result.means)
        write_result_file(staging, result)
