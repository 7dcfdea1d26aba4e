"""Testing where shape differs between groups, or changes with a variable."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from morphfield.analysis.bootstrap import random_signs
from morphfield.covariates.hypothesis import Hypothesis
from morphfield.covariates.selection import several
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.procrustes import tangent_coordinates
from morphfield.io.folder import checked_output
from morphfield.io.notebook import Displayed
from morphfield.io.tables.table import write_table
from morphfield.options.commands import CompareOptions
from morphfield.options.declaration import task
from morphfield.questions.change import Change
from morphfield.questions.comparison_summary import comparison_summary, phylogenetic_signal
from morphfield.questions.effects import with_cohens_d, with_landmark_directions
from morphfield.questions.level_tests import (
    TestedLevels,
    anova_table,
    check_permutations,
    disparities,
    expected_shapes,
    tested_levels,
)
from morphfield.questions.paper_table import paper_table, sides_in_words
from morphfield.report.comparison import change_data, comparison_page
from morphfield.storage.comparison import write_maps, write_means
from morphfield.storage.model_file import opened
from morphfield.storage.result_file import write_result_file
from morphfield.storage.results import result_folder
from morphfield.study.canvas import Canvas
from morphfield.study.decisions import WithoutOutliers, tests_disagree, tests_with_both
from morphfield.study.findings import comparison_in_words, regions_of
from morphfield.study.levels import Level, aligned_points, levels_of
from morphfield.study.selection import Selection
from morphfield.study.study import Study
from morphfield.study.tubes import stand_in_caveats
from morphfield.wording import listed, log
from morphfield.work import Map


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """The result of `compare`."""

    tests: pd.DataFrame  # as tests.csv
    pairwise: pd.DataFrame  # as pairwise.csv; empty unless there are several contrasts
    means: dict[str, FloatArray]  # adjusted shapes at their own sizes, in the model's frame
    trajectories: pd.DataFrame  # as trajectories.csv; empty unless a tested column changes within individuals
    rates: pd.DataFrame  # as rates.csv; likewise
    summary: dict[str, Any]
    anova: pd.DataFrame  # as anova.csv
    disparity: pd.DataFrame  # as disparity.csv; empty unless groups are tested
    regions: pd.DataFrame  # as regions.csv
    canvas: Canvas
    table: pd.DataFrame = field(default_factory=pd.DataFrame)  # as table.csv: the short table for a paper

    def __repr__(self) -> str:
        return (
            f"<Comparison of {self.summary['tested']}: {len(self.tests)} tests on {self.summary['subjects']} subjects>"
        )

    def _shown(self) -> pd.DataFrame:
        return self.tests.loc[self.tests.groupby(["test", "level"], sort=False).p_corrected.idxmin()].set_index("level")


@task(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    """Tests each term, such as "group" or "group:time", on size, shape, every point and every medial level."""
    folder, study = checked_output(options.output, "comparison"), opened(options.study)
    check_permutations(options.permutations, len(study.ids))
    if options.tree and study.has_size and not several(options.test):
        options = replace(options, test="log(size)")
    if not several(options.test):
        raise InputError("there is nothing to test; name a column in `test`")
    with Runner(1, options.progress) as runner:
        levels = levels_of(study)
        answer = _Answer.of(study, levels, runner, options)
        ids = {id_ for hypothesis in answer.hypotheses for id_ in hypothesis.design.table.index}
        without_outliers = WithoutOutliers.of(study, ids, options, partial(_Answer.of_possible, study, levels, runner))
        selection, hypotheses = answer.asked, answer.hypotheses
        tested = with_cohens_d(answer.tested, hypotheses, selection, levels)
        tests, pairs = tested.tests, tested.pairs
        canvas = Canvas.of(study)
        if any(answer.plain):
            plain_tested = answer.run(
                [plain or hypothesis for plain, hypothesis in zip(answer.plain, hypotheses, strict=True)]
            )
            plain_tests, plain_pairs = (
                table.filter(["effect", "p", "p_corrected"]).add_suffix("_plain")
                for table in (plain_tested.tests, plain_tested.pairs)
            )
            tests, pairs = tests.join(plain_tests), pairs.join(plain_pairs)
        if without_outliers.outliers:
            tests = tests_with_both(tests, without_outliers.result.tested.tests if without_outliers.result else None)

        def shapes(level: str | None) -> dict[str, dict[str, FloatArray]]:
            """Returns the expected shapes by test and case, as whole forms or for the map of one level."""
            return {
                str(hypothesis.term): expected_shapes(
                    study,
                    hypothesis,
                    selection.positions(hypothesis.design),
                    level,
                    tested.alignments.get((str(hypothesis.term), level or "")),
                )
                for hypothesis in hypotheses
            }

        means = {
            f"{test}: {label}" if len(hypotheses) > 1 else label: points
            for test, by_case in shapes(None).items()
            for label, points in by_case.items()
        }
        changes = (
            Change.of(selection, hypothesis, levels["shape"].values[:, 0])
            for hypothesis in hypotheses
            if not hypothesis.brownian
        )
        change = next(filter(None, changes), None)
        coordinates = tangent_coordinates(aligned_points(study))
        settings: dict[str, Any] = {
            "test": options.test if isinstance(options.test, str) else several(options.test),
            "reference": None if options.reference is None else str(options.reference),
        }
        settings |= {
            "tree": options.tree and str(options.tree),
            "correction": options.correction,
            "permutations": int(options.permutations),
        } | selection.settings(options)
        caveats = [*answer.caveats, *stand_in_caveats(study.objects, study.ids, ids)]
        summary = comparison_summary(selection, hypotheses, caveats, settings)
        summary["aligned_on_unchanged"] = [{"test": test, "level": level} for test, level in tested.alignments]
        if selection.species:
            summary |= phylogenetic_signal(selection, selection.species, coordinates, levels, options)
        if change:
            summary["change"] = {"time": change.time, "groups": change.groups}
        regions = answer.regions(canvas)
        summary["finding"] = _finding(canvas, tests, regions, answer, without_outliers)
        anova, disparity = (
            pd.concat(
                [
                    tabulate(hypothesis, coordinates[selection.positions(hypothesis.design)])
                    for hypothesis in hypotheses
                ],
                ignore_index=True,
            )
            for tabulate in (anova_table, disparities)
        )
        p = tests[tests.level == "shape"].set_index("test").p
        anova.insert(5, "p", anova.test.map(p).where(anova.term == anova.test))
        result = Comparison(
            tests,
            pairs,
            means,
            change.trajectories if change else pd.DataFrame(),
            change.rates if change else pd.DataFrame(),
            summary,
            anova,
            disparity,
            regions,
            canvas,
            paper_table(selection, hypotheses, levels, tested, answer.run, settings["reference"]),
        )
        if folder is not None:
            _write(
                folder,
                study,
                result,
                {level: shapes(level) for level in ("point", "displacement") if level in levels},
                change,
            )
    return result


@dataclass(frozen=True)
class _Answer:
    """The tests of the subjects that the options select."""

    asked: Selection
    hypotheses: Sequence[Hypothesis]
    plain: Sequence[Hypothesis | None]  # where one was adjusted for the voxels' size
    caveats: Sequence[str]
    run: Callable[..., TestedLevels]  # takes hypotheses, and perhaps other `levels`
    tested: TestedLevels
    levels: dict[str, Level]

    @classmethod
    def of(cls, study: Study, levels: dict[str, Level], map_: Map, options: CompareOptions) -> Self:
        selection = Selection.of(study, options, several(options.test))
        reference = None if options.reference is None else str(options.reference)
        adjusted = selection.terms(options.adjust)
        hypotheses, plain, caveats = zip(
            *(selection.hypothesis(term, adjusted, reference) for term in selection.terms(options.test)), strict=True
        )
        _say_references(hypotheses, reference)
        signs = random_signs(np.random.default_rng(options.seed), options.permutations, selection.persons.max() + 1)
        enhance = options.correction == "tfce"
        run = partial(tested_levels, selection=selection, levels=levels, signs=signs, enhance=enhance, map_=map_)
        return cls(selection, hypotheses, plain, caveats, run, run(hypotheses), levels)

    @classmethod
    def of_possible(cls, study: Study, levels: dict[str, Level], map_: Map, options: CompareOptions) -> Self:
        """Returns the answer to those of the tests for which there are enough subjects."""
        selection = Selection.of(study, options, several(options.test))
        possible = []
        for term in selection.terms(options.test):
            with suppress(InputError):
                selection.hypothesis(term, selection.terms(options.adjust))
                possible.append(str(term))
        return cls.of(study, levels, map_, replace(options, test=possible or options.test))

    def regions(self, canvas: Canvas) -> pd.DataFrame:
        """Returns the regions that differ, each with its contrast and direction."""
        regions = regions_of(canvas, self.tested.tests, self.tested.pairs)
        first = {str(hypothesis.term): hypothesis.contrasts[0] for hypothesis in self.hypotheses}
        regions["contrast"] = regions.contrast.where(regions.contrast.notna(), regions.test.map(first).astype(object))
        return with_landmark_directions(regions, canvas, self.tested, self.hypotheses, self.asked, self.levels)

    def in_words(self, canvas: Canvas, regions: pd.DataFrame, number: int) -> str:
        """Returns the finding of the hypothesis at this position."""
        hypothesis, tests = self.hypotheses[number], self.tested.tests
        words = comparison_in_words(canvas, tests[tests.test == str(hypothesis.term)], regions, hypothesis.contrasts)
        return f"{words} {self.tested.in_words(canvas, str(hypothesis.term))}".strip()


def _finding(
    canvas: Canvas,
    tests: pd.DataFrame,
    regions: pd.DataFrame,
    answer: _Answer,
    without_outliers: WithoutOutliers[_Answer],
) -> str:
    """Returns every test's finding, and what changes without the outliers."""
    terms = [hypothesis.term for hypothesis in answer.hypotheses]
    other_finding = ""
    if without_outliers.result:
        answered = [str(hypothesis.term) for hypothesis in without_outliers.result.hypotheses]
        differing = [k for k, term in enumerate(answered) if tests_disagree(tests[tests.test == term])]
        # These regions are on no map, so they have no numbers.
        other_regions = without_outliers.result.regions(canvas).drop(columns="region")
        other_finding = " ".join(without_outliers.result.in_words(canvas, other_regions, k) for k in differing)
        if lost := [str(term) for term in terms if str(term) not in answered]:
            other_finding = f"{other_finding} Too few subjects are left to test {listed(lost)}.".strip()
    findings = [answer.in_words(canvas, regions, k) for k in range(len(terms))]
    if sides := sides_in_words(answer.asked, answer.hypotheses):
        findings.append(sides)
    decisions = answer.asked.decisions(terms, [hypothesis.design for hypothesis in answer.hypotheses])
    return decisions.after(*findings, without_outliers.in_words(other_finding))


def _say_references(hypotheses: Sequence[Hypothesis], wanted: str | None) -> None:
    """Logs the reference of each grouping. A `wanted` reference that no grouping has is refused."""
    groupings = {name: hypothesis.design.variables[name] for hypothesis in hypotheses for name in hypothesis.references}
    if wanted is not None and not any(variable.level_named(wanted) for variable in groupings.values()):
        if not groupings:
            raise InputError(
                f"`reference` names a group, and '{hypotheses[0].term}' is continuous; for codes, add `categorical`"
            )
        have = "; ".join(f"'{name}' has {listed(sorted(variable.levels), 20)}" for name, variable in groupings.items())
        raise InputError(f"`reference='{wanted}'` matches no subject; {have}")
    for name, variable in groupings.items():
        log.info("the reference in '%s' is %s", name, variable.levels[0])


def _write(folder: Path, study: Study, result: Comparison, means: dict[str, Any], change: Change | None) -> None:
    tests, pairs = result.tests, result.pairwise
    has_several_tests = len(result.summary["tests"]) > 1
    tables = {(str(test), ""): rows for test, rows in tests.groupby("test", sort=False)}
    if len(pairs):
        tables |= dict(iter(pairs.groupby(["test", "contrast"], sort=False)))
    curves = (
        None
        if change is None
        else change_data(change.time, change.groups, change.scans, change.trajectories, change.rates)
    )
    page = comparison_page(
        study, result.canvas, result.summary, tests, pairs, result.regions, tables, means, curves, result.table
    )
    with result_folder(folder, "comparison", result.summary, page) as staging:
        write_table(staging / "tests.csv", tests.set_index("level"))
        write_table(staging / "table.csv", result.table.set_index("object"))
        write_table(staging / "anova.csv", result.anova.set_index("term"))
        if len(result.disparity):
            write_table(staging / "disparity.csv", result.disparity.set_index("group"))
        if len(pairs):
            write_table(staging / "pairwise.csv", pairs.set_index("contrast"))
        if change:
            write_table(staging / "trajectories.csv", change.trajectories.set_index([*change.groups, change.time]))
        if len(result.rates):
            write_table(staging / "rates.csv", result.rates)
        write_table(staging / "regions.csv", result.regions.drop(columns="vertex").set_index("test"))
        maps = {}
        for (test, contrast), rows in tables.items():
            words = [test, contrast] if has_several_tests else [contrast]
            maps[" ".join(filter(None, words))] = rows
        write_maps(staging, result.canvas, maps)
        write_means(staging, result.canvas, result.means)
        write_result_file(staging, result)
