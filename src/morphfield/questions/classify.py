"""Predicting a column from a study's shapes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from morphfield.analysis.class_models import ClassModels
from morphfield.analysis.classification import Answers, RidgeRule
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
from morphfield.options.declaration import task
from morphfield.options.groups import ClassifyOptions
from morphfield.questions.prediction import PredictionProblem
from morphfield.report.classification import classification_page
from morphfield.storage.model_file import opened
from morphfield.storage.result_file import write_result_file
from morphfield.storage.results import result_folder, summary_of
from morphfield.study.canvas import Canvas
from morphfield.study.decisions import WITHOUT, WithoutOutliers
from morphfield.study.findings import ALPHA
from morphfield.study.messages import verdicts_of
from morphfield.study.selection import NO_SIZE, Selection
from morphfield.study.study import Study
from morphfield.wording import listed, spelled
from morphfield.work import Map

REPEATS, MEDIAL_REPEATS = 5, 2
FEWEST_IN_A_CLASS, FEWEST_FOR_A_NUMBER, MOST_CLASSES = 5, 10, 50


@dataclass(frozen=True, repr=False)
class Classification(Displayed):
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
    asked, hypothesis, plain, caveat = _question(study, options)
    new = _new_subjects(study, options)
    with Runner(options.jobs, options.progress) as runner:
        problem = PredictionProblem.of(asked, hypothesis, new, options.seed)
        summary = summary_of({"target": options.target} | asked.settings(options), **verdicts_of(study))
        result = _classified(study, problem, plain, summary, runner)
        second = WithoutOutliers.of(study, hypothesis.design.table.index, options, partial(_scores, study, runner))
        other = ""
        if second.result:
            summary |= {name + WITHOUT: value for name, value in second.result.items()}
            if (second.result["p"] < ALPHA) != (summary["p"] < ALPHA):
                other = _in_words(second.result, summary["target"])
        words = [_in_words(summary, summary["target"]), second.in_words(other), _new_outliers(new)]
        summary.update(headline=caveat, finding=asked.decisions([hypothesis.term]).after(*words))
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
    """Returns the subjects, and what `Selection.hypothesis` does."""
    asked = Selection.of(study, options, [options.target])
    term = Term.of(Factor(str(column_of(asked.rows, options.target, "`target`").name)))
    hypothesis, plain, caveat = asked.hypothesis(asked.terms(str(term))[0], asked.terms(options.adjust))
    design, target = hypothesis.design, hypothesis.design.variables[str(term)]
    target.check_groups(design.persons, FEWEST_IN_A_CLASS)
    if design.people < FEWEST_FOR_A_NUMBER and not target.levels:
        raise InputError(f"{design.people} people are too few to predict '{term}'; it takes {FEWEST_FOR_A_NUMBER}")
    if len(target.levels) > MOST_CLASSES:
        raise InputError(f"'{term}' has {len(target.levels)} classes and the limit is {MOST_CLASSES}; merge some")
    if any(str(term) in each.columns for each in hypothesis.adjusted):
        raise InputError(f"'{term}' is the target, so it cannot be in `adjust` too; leave it out there")
    return asked, hypothesis, plain, caveat


def _scores(study: Study, map_: Map, options: ClassifyOptions) -> dict[str, Any]:
    """Returns only the main score, its interval and its p."""
    asked, hypothesis, _, _ = _question(study, options)
    problem = PredictionProblem.of(asked, hypothesis, None, options.seed)
    rule, name = problem.rule, "auc" if problem.rule.classes else "r_squared"
    validation = problem.validated("Cross-validating again", partial(_each_rule, {name: rule}), REPEATS, map_)[name]
    score, *interval = validation.auc() if rule.classes else validation.r_squared()
    p = permutation_p(rule, problem.known, np.random.default_rng(rule.seed))
    return {name: score, f"{name}_interval": interval, "p": p}


def _new_outliers(new: Study | None) -> str:
    ids = list(new.verdicts["outliers"]) if new else []
    return f"Among the new subjects, a prediction is unsure for these outliers: {listed(ids)}." if ids else ""


def _in_words(summary: dict[str, Any], target: str) -> str:
    name, words = ("auc", "AUC") if "auc" in summary else ("r_squared", "held-out R²")
    (low, high), alone = summary[f"{name}_interval"], summary.get(f"{name}_size_only")
    verdict = "predicts" if summary["p"] < ALPHA else "was not found to predict"
    size = "" if alone is None else f" Size alone gives {alone:.3f}."
    return (
        f"Shape {verdict} {target} in subjects that it was not trained on: the {words} is "
        f"{summary[name]:.3f} "
        f"({low:.2f} to {high:.2f}, p = {summary['p']:.2g}).{size}"
    )


def _new_subjects(study: Study, options: ClassifyOptions) -> Study | None:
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
    """A new subject that seems an error in the data keeps its row, and has no prediction."""
    table = result.predictions.copy()
    failed = (table.role == "new") & table.index.isin(list(new.verdicts["left_out"]))
    table.loc[failed, table.columns.drop("role")] = np.nan
    table.loc[failed, "role"] = "failed"
    if outliers := list(new.verdicts["outliers"]):
        table["outlier"] = (table.role == "new") & table.index.isin(outliers)
    return replace(result, predictions=table)


def _each_rule(rules: dict[str, RidgeRule], training: IntArray, judged: IntArray) -> dict[str, Answers]:
    return {name: rule(training, judged) for name, rule in rules.items()}


def _each_level(models: ClassModels, training: IntArray, judged: IntArray) -> dict[str, Answers]:
    levels = models(training, judged)
    levels["total"] = np.sum(list(levels.values()), axis=0)
    return {
        name: Answers(log_softmax(own, axis=1), np.zeros((0, *own.shape)), own[:, :0]) for name, own in levels.items()
    }


def _classified(
    study: Study, problem: PredictionProblem, plain: Hypothesis | None, summary: dict[str, Any], map_: Map
) -> Classification:
    rule, design, known, unknown = problem.rule, problem.hypothesis.design, problem.known, problem.unknown
    target, score = design.variables[str(problem.hypothesis.term)], "auc" if rule.classes else "r_squared"
    rules, notes = (
        {score: rule},
        [f"Size was not used: {NO_SIZE}. Build the study with `scale` to use it."] * (not study.has_size),
    )
    if study.has_size:
        shape, size = np.split(rule.features, [-len(study.objects)], axis=1)
        rules |= {
            f"{score}_shape_only": replace(rule, features=shape),
            f"{score}_size_only": replace(rule, features=size),
        }
    if plain:
        rules[f"{score}_plain"] = replace(rule, covariates=rule.covariates[:, : plain.model.nuisance.shape[1]])
    validations = problem.validated("Cross-validating", partial(_each_rule, rules), REPEATS, map_)
    main, summary[f"{score}_size_only"] = validations[score], None
    for name, validation in validations.items():
        summary[name], *summary[f"{name}_interval"] = validation.auc() if rule.classes else validation.r_squared()
    summary |= {
        "p": permutation_p(rule, known, np.random.default_rng(rule.seed)),
        "target": target.name,
        "adjusted": list(map(str, problem.hypothesis.adjusted)),
        "columns": {name: each.reading for name, each in design.variables.items()},
        "subjects": len(known),
        "people": design.people,
        "independent_units": design.people,
        "without_value": design.missing,
        "notes": list(map(spelled, notes)),
    }
    table = pd.DataFrame({"role": problem.roles, "observed": [*target.values, *[None] * len(unknown)]}).rename_axis(
        "id"
    )
    beyond, scores = (
        rule(known, unknown),
        validations.get(f"{score}_shape_only", main).mean(lambda own: own.predictions),
    )
    if rule.classes:
        probabilities = np.vstack([main.mean(lambda own: np.exp(own.predictions)), np.exp(beyond.predictions)])
        table["predicted"] = np.array(target.levels)[probabilities.argmax(axis=1)]
        table[[f"p_{level}" for level in target.levels]] = probabilities
        hits, scores = (table.predicted == table.observed)[: len(known)], scores - scores.mean(axis=1, keepdims=True)
        summary |= {
            "classes": list(target.levels),
            "balanced_accuracy": float(hits.groupby(rule.target[known]).mean().mean()),
        }
    else:
        table["predicted"] = np.append(
            main.mean(lambda own: own.baseline + own.predictions), beyond.baseline + beyond.predictions
        )
        summary["mean_absolute_error"] = main.mean_absolute_error()
    if study.is_medial and rule.classes and not rule.covariates.size:
        summary["maximum_posterior"], labels = _maximum_posterior(study, problem, map_)
        table["maximum_posterior"] = np.array(target.levels)[labels]
    drawn = dict(list(enumerate(target.levels))[rule.classes == 2 :]) or {0: target.name}
    scores = (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-300)
    slopes = (scores.T @ rule.adjusted(problem.shapes, known, known) / len(scores)).reshape(-1, *study.model.mean.shape)
    curves = {name: main.curve(k) for k, name in drawn.items() if rule.classes}
    return Classification(table, {name: slopes[k] for k, name in drawn.items()}, curves, summary, Canvas.of(study))


def _maximum_posterior(study: Study, problem: PredictionProblem, map_: Map) -> tuple[dict[str, Any], IntArray]:
    """Its AUC at each level, and the class that it gives each row."""
    every, rule = [each for one in problem.studies for each in one.residues.values()], problem.rule
    models = ClassModels.of(
        study.multiscale, [every[k] for k in problem.positions], rule.target.astype(int), rule.classes
    )
    levels = problem.validated("Learning a model for each class", partial(_each_level, models), MEDIAL_REPEATS, map_)
    aucs = {level: validation.auc() for level, validation in levels.items()}
    best = max(set(aucs) - {"total"}, key=lambda level: (aucs[level], level))
    found = [levels["total"].mean(lambda own: np.exp(own.predictions))]
    found += [_each_level(models, problem.known, problem.unknown)["total"].predictions] if len(problem.unknown) else []
    return {"auc": aucs, "strongest_level": best if aucs[best][1] > 0.5 else None}, np.vstack(found).argmax(axis=1)
