"""Predicting a column from a study's shapes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.class_models import ClassModels
from morphfield.analysis.classification import answers_by_rule, slopes_on_scores
from morphfield.analysis.validation import permutation_p
from morphfield.covariates.hypothesis import Hypothesis
from morphfield.covariates.selection import column_of
from morphfield.covariates.terms import Factor, Term
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.io.folder import checked_output
from morphfield.io.notebook import Displayed
from morphfield.io.tables.delimited import is_number
from morphfield.io.tables.table import write_table
from morphfield.new_subjects.fit import fit
from morphfield.options.commands import ClassifyOptions
from morphfield.options.declaration import task
from morphfield.questions.prediction import PredictionProblem
from morphfield.report.classification import classification_page, gain_in_words, score_of
from morphfield.storage.model_file import opened
from morphfield.storage.result_file import write_result_file
from morphfield.storage.results import result_folder, summary_of
from morphfield.study.canvas import Canvas
from morphfield.study.decisions import WITHOUT, WithoutOutliers
from morphfield.study.findings import ALPHA
from morphfield.study.messages import verdicts_of
from morphfield.study.selection import NO_SIZE, Selection
from morphfield.study.study import Study
from morphfield.wording import joined, listed, spelled
from morphfield.work import Map

REPEATS, MEDIAL_REPEATS = 5, 2
FEWEST_IN_A_CLASS, FEWEST_FOR_A_NUMBER, MOST_CLASSES = 5, 10, 50


@dataclass(frozen=True, repr=False)
class Classification(Displayed):
    """The result of `classify`."""

    predictions: pd.DataFrame  # as predictions.csv, indexed by id
    directions: dict[str, FloatArray]  # how the shape changes as a class's score, or the number, rises by one SD
    curves: dict[str, tuple[FloatArray, FloatArray]]  # for each class: false and true positive rates
    summary: dict[str, Any]
    canvas: Canvas

    def __repr__(self) -> str:
        score = f"AUC {self.summary['auc']:.3f}" if "auc" in self.summary else f"R² {self.summary['r_squared']:.3f}"
        return f"<Classification of {self.summary['target']}: {score}>"

    def _shown(self) -> pd.DataFrame:
        return self.predictions


@task(ClassifyOptions)
def classify(options: ClassifyOptions) -> Classification:
    """Predicts a column from shape and size, with nested cross-validation. `new` and its `scale` are as in `fit`."""
    folder, study = checked_output(options.output, "classification"), opened(options.study)
    selection, hypothesis, plain, caveat = _question(study, options)
    new = _new_subjects(study, options)
    with Runner(options.jobs, options.progress) as runner:
        problem = PredictionProblem.of(selection, hypothesis, new, options.seed)
        summary = summary_of({"target": options.target} | selection.settings(options), **verdicts_of(study))
        result = _classified(study, problem, plain, summary, runner)
        without_outliers = WithoutOutliers.of(
            study, hypothesis.design.table.index, options, partial(_main_score, study, runner)
        )
        other_finding = ""
        if without_outliers.result:
            summary |= {name + WITHOUT: value for name, value in without_outliers.result.items()}
            if (without_outliers.result["p"] < ALPHA) != (summary["p"] < ALPHA):
                other_finding = _in_words(without_outliers.result, summary)
        words = [
            _in_words(summary, summary),
            _parts_in_words(summary),
            without_outliers.in_words(other_finding),
            _new_outliers_in_words(new),
        ]
        decisions = selection.decisions([hypothesis.term], [hypothesis.design])
        summary.update(headline=caveat, finding=decisions.after(*words))
        result = result if new is None else _with_verdicts(result, new)
        if folder is not None:
            page = classification_page(
                result.canvas, result.summary, result.predictions, result.directions, result.curves
            )
            with result_folder(folder, "classification", result.summary, page) as staging:
                write_table(staging / "predictions.csv", result.predictions)
                write_result_file(staging, result)
    return result


def _question(study: Study, options: ClassifyOptions) -> tuple[Selection, Hypothesis, Hypothesis | None, str]:
    """Returns the selected subjects, the hypothesis, its plain form if it was adjusted for voxel size, and a caveat."""
    selection = Selection.of(study, options, [options.target])
    term = Term.of(Factor(str(column_of(selection.rows, options.target, "`target`").name)))
    hypothesis, plain, caveat = selection.hypothesis(selection.terms(str(term))[0], selection.terms(options.adjust))
    design, target = hypothesis.design, hypothesis.design.variables[str(term)]
    target.check_groups(design.persons, FEWEST_IN_A_CLASS)
    if design.people < FEWEST_FOR_A_NUMBER and not target.levels:
        raise InputError(f"{design.people} individuals are too few to predict '{term}'; it takes {FEWEST_FOR_A_NUMBER}")
    if len(target.levels) > MOST_CLASSES:
        raise InputError(f"'{term}' has {len(target.levels)} classes and the limit is {MOST_CLASSES}; merge some")
    if any(str(term) in adjusted.columns for adjusted in hypothesis.adjusted):
        raise InputError(f"'{term}' is the target, so it cannot be in `adjust` too; leave it out there")
    return selection, hypothesis, plain, caveat


def _main_score(study: Study, map_: Map, options: ClassifyOptions) -> dict[str, Any]:
    """Returns only the main score, its interval and its p."""
    selection, hypothesis, _, _ = _question(study, options)
    problem = PredictionProblem.of(selection, hypothesis, None, options.seed)
    rule = problem.whole_rule
    name = "auc" if rule.classes else "r_squared"
    validation = problem.validated("Cross-validating again", partial(answers_by_rule, {name: rule}), REPEATS, map_)[
        name
    ]
    score, *interval = validation.auc() if rule.classes else validation.r_squared()
    p = permutation_p(rule, problem.known, np.random.default_rng(rule.seed))
    return {name: score, f"{name}_interval": interval, "p": p}


def _new_outliers_in_words(new: Study | None) -> str:
    """Returns a sentence on the outliers among the new subjects, or nothing if there are none."""
    ids = list(new.verdicts["outliers"]) if new else []
    return f"Among the new subjects, a prediction is unsure for these outliers: {listed(ids)}." if ids else ""


def _in_words(scores: dict[str, Any], summary: dict[str, Any]) -> str:
    """Returns a sentence on whether the predictors together predict the target, and how well by these `scores`."""
    name, words = score_of(summary)
    low, high = scores[f"{name}_interval"]
    several = len(summary["predictors"]) > 1
    if scores["p"] < ALPHA:
        verdict = "predict" if several else "predicts"
    else:
        verdict = f"{'were' if several else 'was'} not found to predict"
    return (
        f"S{joined(summary['predictors'])[1:]}{' together' * several} {verdict} {summary['target']} in held-out "
        f"subjects: the {words} is {scores[name]:.3f} ({low:.2f} to {high:.2f}, p = {scores['p']:.2g})."
    )


def _parts_in_words(summary: dict[str, Any]) -> str:
    """Returns sentences on what each predictor gives alone, and on whether shape adds to size."""
    name, _ = score_of(summary)
    if len(summary["predictors"]) == 1:
        return ""
    alone = [f"{key} gives {summary[f'{name}_{key}_only']:.3f}" for key in summary["predictors"]]
    return f"Alone, {joined(alone)}. {gain_in_words(summary)}".strip()


def _new_subjects(study: Study, options: ClassifyOptions) -> Study | None:
    """Returns the new subjects, fitted to the study if they are not a study already."""
    if options.new is None or isinstance(options.new, Study):
        return options.new
    # A table need have no rows for the new subjects, unless it holds their scale or their covariates.
    scale = study.settings.scale if options.scale is None else options.scale
    needed = options.adjust or (scale and not is_number(str(scale)))
    table = {"table": options.table, "id_column": options.id_column} if needed else {}
    return fit(
        study,
        options.new,
        scale=options.scale,
        jobs=options.jobs,
        progress=options.progress,
        include=options.include,
        **table,
    )


def _with_verdicts(result: Classification, new: Study) -> Classification:
    """Returns the result with new outliers marked. One that seems an error in the data has a row but no prediction."""
    table = result.predictions.copy()
    failed = (table.role == "new") & table.index.isin(list(new.verdicts["left_out"]))
    table.loc[failed, table.columns.drop("role")] = np.nan
    table.loc[failed, "role"] = "failed"
    if outliers := list(new.verdicts["outliers"]):
        table["outlier"] = (table.role == "new") & table.index.isin(outliers)
    return replace(result, predictions=table)


def _classified(
    study: Study, problem: PredictionProblem, plain: Hypothesis | None, summary: dict[str, Any], map_: Map
) -> Classification:
    """Returns the cross-validated result, and adds its scores to the `summary`."""
    rule, design, known, unknown = problem.whole_rule, problem.hypothesis.design, problem.known, problem.unknown
    target = design.variables[str(problem.hypothesis.term)]
    score = "auc" if rule.classes else "r_squared"
    rules = {score: rule}
    notes = [] if study.has_size else [f"Size was not used: {NO_SIZE}. Build the study with `scale` to use it."]
    if study.has_size:
        shape, size = np.split(problem.rule.features, [-len(study.objects)], axis=1)
        rules |= {
            f"{score}_shape_only": replace(rule, features=shape),
            f"{score}_size_only": replace(rule, features=size),
        }
        if problem.values:
            rules[f"{score}_shape_and_size"] = problem.rule
    elif problem.values:
        rules[f"{score}_shape_only"] = problem.rule
    rules |= {f"{score}_{name}_only": replace(rule, features=features) for name, features in problem.values.items()}
    if unused := [name for name in study.values if name not in problem.values]:
        notes.append(f"Some new subjects have no {listed(unused)}, so that was not used.")
    if problem.values:
        summary["values"] = list(problem.values)
    if plain:
        rules[f"{score}_plain"] = replace(rule, covariates=rule.covariates[:, : plain.model.nuisance.shape[1]])
    validations = problem.validated("Cross-validating", partial(answers_by_rule, rules), REPEATS, map_)
    main = validations[score]
    summary[f"{score}_size_only"] = None
    for name, validation in validations.items():
        summary[name], *summary[f"{name}_interval"] = validation.auc() if rule.classes else validation.r_squared()
    summary |= {
        "p": permutation_p(rule, known, np.random.default_rng(rule.seed)),
        "target": target.name,
        "predictors": ["shape", *["size"] * study.has_size, *problem.values],
        "adjusted": list(map(str, problem.hypothesis.adjusted)),
        "columns": {name: variable.reading for name, variable in design.variables.items()},
        "subjects": len(known),
        "people": design.people,
        "independent_units": design.people,
        "without_value": design.missing,
        "notes": list(map(spelled, notes)),
    }
    summary |= {f"{score}_gain_over_size": None, "shape_adds_to_size": None}
    if study.has_size:
        both = validations.get(f"{score}_shape_and_size", main)
        gain, low, high = both.gain_over(validations[f"{score}_size_only"], bool(rule.classes))
        summary |= {
            f"{score}_gain_over_size": gain,
            f"{score}_gain_over_size_interval": [low, high],
            # Size alone can fall below chance, and a rule that predicts nothing then seems to gain.
            "shape_adds_to_size": bool(low > 0 and summary["p"] < ALPHA),
        }
    table = pd.DataFrame({"role": problem.roles, "observed": [*target.values, *[None] * len(unknown)]}).rename_axis(
        "id"
    )
    of_unknown = rule(known, unknown)
    scores = validations.get(f"{score}_shape_only", main).mean(lambda answers: answers.predictions)
    if rule.classes:
        probabilities = np.vstack(
            [main.mean(lambda answers: np.exp(answers.predictions)), np.exp(of_unknown.predictions)]
        )
        table["predicted"] = np.array(target.levels)[probabilities.argmax(axis=1)]
        table[[f"p_{level}" for level in target.levels]] = probabilities
        hits = (table.predicted == table.observed)[: len(known)]
        scores = scores - scores.mean(axis=1, keepdims=True)
        summary |= {
            "classes": list(target.levels),
            "balanced_accuracy": float(hits.groupby(rule.target[known]).mean().mean()),
        }
    else:
        table["predicted"] = np.append(
            main.mean(lambda answers: answers.baseline + answers.predictions),
            of_unknown.baseline + of_unknown.predictions,
        )
        summary["mean_absolute_error"] = main.mean_absolute_error()
    if study.is_medial and rule.classes and not rule.covariates.size:
        summary["maximum_posterior"], labels = _maximum_posterior(study, problem, map_)
        table["maximum_posterior"] = np.array(target.levels)[labels]
    drawn = dict(enumerate(target.levels)) if target.levels else {0: target.name}
    if rule.classes == 2:
        # The first class's direction is the opposite of the second's.
        del drawn[0]
    slopes = slopes_on_scores(scores, rule.adjusted(problem.shapes, known, known)).reshape(-1, *study.model.mean.shape)
    curves = {name: main.curve(k) for k, name in drawn.items() if rule.classes}
    return Classification(table, {name: slopes[k] for k, name in drawn.items()}, curves, summary, Canvas.of(study))


def _maximum_posterior(study: Study, problem: PredictionProblem, map_: Map) -> tuple[dict[str, Any], IntArray]:
    """Returns the maximum posterior rule's AUC at each level, and the class that it gives each row."""
    rule = problem.rule
    residues = [subject for cohort in problem.studies for subject in cohort.residues.values()]
    models = ClassModels.of(
        study.multiscale, [residues[k] for k in problem.positions], rule.target.astype(int), rule.classes
    )
    levels = problem.validated("Learning a model for each class", models.answers, MEDIAL_REPEATS, map_)
    aucs = {level: validation.auc() for level, validation in levels.items()}
    best = max(set(aucs) - {"total"}, key=lambda level: (aucs[level], level))
    scores = [levels["total"].mean(lambda answers: np.exp(answers.predictions))]
    if len(problem.unknown):
        scores.append(models.answers(problem.known, problem.unknown)["total"].predictions)
    return {"auc": aucs, "strongest_level": best if aucs[best][1] > 0.5 else None}, np.vstack(scores).argmax(axis=1)
