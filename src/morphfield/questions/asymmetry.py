"""How the two sides differ: of one bilateral object, or of a left and a right one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.asymmetry import TERMS, Sides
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
from morphfield.options.declaration import task
from morphfield.options.groups import AsymmetryOptions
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
    second = WithoutOutliers.of(study, result.subjects.index, options, lambda others: _asymmetry(study, others)[0])
    other = ""
    if second.outliers:
        result = replace(result, tests=tests_with_both(result.tests, second.result.tests if second.result else None))
    if second.result:
        result = replace(result, anova=result.anova.join(second.result.anova[["f", "p"]].add_suffix(WITHOUT)))
        found = result.anova[["p", "p" + WITHOUT]] < ALPHA
        # One gross slip can swamp the error of measurement, and so the repeatability, without changing a p.
        changes = (found.nunique(axis=1) > 1) | (
            np.abs(np.log(result.anova.f / result.anova["f" + WITHOUT])) > np.log(2)
        )
        if tests_disagree(result.tests) or changes.get("individual:side", False):
            other = second.result.summary["finding"]
    result.summary["finding"] = decisions.after(result.summary["finding"], second.in_words(other))
    if folder is not None:
        _write(folder, result)
    return result


def _asymmetry(study: Study, options: AsymmetryOptions) -> tuple[Asymmetry, Decisions]:
    asked, owners, decisions = _both_sides(study, options)
    reference = None if options.reference is None else str(options.reference)
    reference = reference if asked.study is study else "mirror image"
    hypothesis, rng = asked.hypothesis(Term.of(Factor(SIDE)), [], reference)[0], np.random.default_rng(options.seed)
    side, rows = hypothesis.design.variables[SIDE], asked.positions(hypothesis.design)
    if reference and not side.level_named(reference):
        raise InputError(f"`reference='{reference}'` is not a side; they are {listed(side.levels)}")
    coordinates = (tangent_coordinates if asked.study is study else mirrored_coordinates)(
        aligned_points(asked.study)[rows]
    )
    sides, names = Sides(coordinates, asked.persons.to_numpy(), side.codes(side.values)), owners.unique()
    signs, levels = random_signs(rng, options.permutations, len(names)), levels_of(asked.study)
    # A mirror image has its subject's size.
    levels = levels if asked.study is study else {name: levels[name] for name in ("shape", "point")}
    with Runner(1, options.progress) as runner:
        tested = tested_levels([hypothesis], asked, levels, signs, False, runner)
    tests = tested.tests[~tested.tests.level.isin(["spread", "asymmetry"])].reset_index(drop=True)
    freedom, squares, f = sides.anova()
    p = [
        sides.p_of_individuals(signs, _dimensions(study) if asked.study is not study else 1),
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
    summary = summary_of(
        settings,
        **verdicts_of(study),
        symmetry="matching" if asked.study is study else "object",
        contrast=hypothesis.contrasts[0],
        individuals=len(names),
        subjects=len(owners),
        directional_asymmetry=float(lengths(differences.mean(axis=0))),
        **dict(
            zip(
                ("repeatability", "asymmetry_repeatability"),
                sides.repeatabilities() if freedom[3] else (None, None),
                strict=True,
            )
        ),
    )
    means = expected_shapes(asked.study, hypothesis, rows, None)
    subjects = individuals.loc[owners].set_axis(owners.index).rename_axis("id")
    regions = regions_of(canvas := Canvas.of(asked.study), tests)
    words = [comparison_in_words(canvas, tests, regions, hypothesis.contrasts), tested.in_words(canvas, SIDE)]
    summary["finding"] = " ".join(filter(None, words)) + _fluctuation(anova, individuals, summary)
    return Asymmetry(anova[anova.df > 0], individuals, subjects, tests, means, summary, regions, canvas), decisions


def _both_sides(study: Study, options: AsymmetryOptions) -> tuple[Selection, pd.Series, Decisions]:
    """Rows with a side, of the individuals that have both; whose each is; and who is out."""
    columns = columns_of(study, table_of(options.table), options.id_column, excluded=True)
    rows, left_out = selected_rows(study, columns, options)
    sides = [name] if (name := Table("", columns).column(options.side or SIDE)) else []
    decisions = Decisions.of(study, columns.loc[[*rows.index, *left_out.index], sides])
    person = person_column(rows, options.within or study.settings.person, "`within`")
    if not (options.within or study.settings.person):
        check_person(study, rows, person)
    ids = rows.index.to_series()
    owners = ids if person in {None, NOBODY} else as_text(rows[person]).fillna(ids)
    if options.side is None and next(iter(study.objects.values())).partners is not None:
        study, count = with_mirror_images(study), len(study.ids)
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
    whole = side.notna() & (side.groupby(owners).transform("nunique") == 2)
    if not whole.all():
        log.warning("left out for want of a side, or of the other side: %s", listed(list(side.index[~whole]), 20))
    if (count := owners[whole].nunique()) < FEWEST_INDIVIDUALS:
        raise InputError(
            f"{counted(count, 'individual has', 'individuals have')} both sides, and {FEWEST_INDIVIDUALS} are "
            "needed; check `within`"
        )
    table = pd.DataFrame({SIDE: side, "individual": pd.factorize(owners)[0]})[whole]
    return Selection(study, table, "individual", SIDE), owners[whole], decisions


def _dimensions(study: Study) -> float:
    """The number of ways in which a bilateral shape can vary symmetrically, over that of the others."""
    pairing = next(iter(study.objects.values())).atlas.pairing
    if pairing is None or not len(pairing) or study.dim == 2:
        return 1.0
    midline = int((pairing == np.arange(len(pairing))).sum())
    paired = 3 * (len(pairing) - midline) / 2
    return (paired + 2 * midline - 4) / max(paired + midline - 3, 1)


def _fluctuation(anova: pd.DataFrame, individuals: pd.DataFrame, summary: dict[str, Any]) -> str:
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
        result.canvas, result.summary, result.anova, result.individuals, result.tests, result.regions, result.means
    )
    with result_folder(folder, "asymmetry", result.summary, page) as staging:
        for name in ("anova", "individuals", "subjects"):
            write_table(staging / f"{name}.csv", getattr(result, name))
        write_table(staging / "tests.csv", result.tests.set_index("level"))
        write_table(staging / "regions.csv", result.regions.drop(columns="vertex").set_index("test"))
        write_maps(staging, result.canvas, {"": result.tests})
        write_means(staging, result.canvas, result.means)
        write_result_file(staging, result)
