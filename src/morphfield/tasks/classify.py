"""Predicting a column from a study's shapes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from morphfield.analysis.class_models import ClassModels
from morphfield.analysis.classification import RidgeRule, Validation, folds
from morphfield.covariates.selection import several
from morphfield.covariates.variables import NO_SIZE, Complete
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.io.delimited import is_number
from morphfield.io.folder import checked_output
from morphfield.io.notebook import Displayed
from morphfield.io.tables import write_table
from morphfield.options.declaration import task
from morphfield.options.groups import ClassifyOptions
from morphfield.pipeline.columns import asked_of
from morphfield.report.classification import classification_page
from morphfield.storage.model_file import opened
from morphfield.storage.results import result_folder, summary_of
from morphfield.study.levels import aligned_points, log_sizes
from morphfield.study.study import Study
from morphfield.tasks.fit import fit
from morphfield.work import Map

REPEATS, MEDIAL_REPEATS = 5, 2
FEWEST_IN_A_CLASS = 5


@dataclass(frozen=True, repr=False)
class Classification(Displayed):
    predictions: pd.DataFrame  # as predictions.csv, indexed by id
    directions: dict[
        str, FloatArray
    ]  # for each class: how the shape changes as its odds rise by one standard deviation
    curves: dict[str, tuple[FloatArray, FloatArray]]  # for each class: false and true positive rates
    summary: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Classification of {self.summary['target']}: AUC {self.summary['auc']:.3f}>"

    def _shown(self) -> pd.DataFrame:
        return self.predictions


@dataclass(frozen=True)
class _Task:
    """Rows are the study's subjects and then any new ones."""

    known: IntArray  # the rows that have a target
    labels: IntArray  # of those
    blocks: IntArray  # of those
    seed: int
    map_: Map

    def validated(self, stage: str, rule: Callable[..., dict[str, FloatArray]], repeats: int) -> dict[str, Validation]:
        """`rule` takes the rows to learn from and those to judge, and gives log densities under several names."""
        rng = np.random.default_rng(self.seed)
        splits = [(repeat, *split) for repeat in range(repeats) for split in folds(self.labels, self.blocks, rng)]
        answers = self.map_(stage, rule, *([self.known[split[k]] for split in splits] for k in (1, 2)))
        fold_of = np.zeros((repeats, len(self.known)), dtype=int)
        found = {name: np.zeros((*fold_of.shape, values.shape[1])) for name, values in answers[0].items()}
        for number, ((repeat, _, held_out), answer) in enumerate(zip(splits, answers, strict=True)):
            fold_of[repeat, held_out] = number
            for name, values in answer.items():
                found[name][repeat, held_out] = log_softmax(values, axis=1)
        return {name: Validation(self.labels, self.blocks, values, fold_of) for name, values in found.items()}

    def auc(self, validation: Validation) -> tuple[float, float, float]:
        return validation.auc(np.random.default_rng(self.seed))


@dataclass(frozen=True)
class _Rules:
    each: dict[str, RidgeRule]

    def __call__(self, training: IntArray, judged: IntArray) -> dict[str, FloatArray]:
        return {name: rule(training, judged) for name, rule in self.each.items()}


@dataclass(frozen=True)
class _Posterior:
    models: ClassModels

    def __call__(self, training: IntArray, judged: IntArray) -> dict[str, FloatArray]:
        levels = self.models(training, judged)
        return levels | {"total": np.sum(list(levels.values()), axis=0)}


@task(ClassifyOptions)
def classify(options: ClassifyOptions) -> Classification:
    """Predicts a column from shape and size, with nested cross-validation. `new` and its `scale` are as in `fit`."""
    folder, study, new = checked_output(options.output, "classification"), opened(options.study), options.new
    rows, within, settings = asked_of(study, options)
    complete = Complete.of(study.has_size, rows, [options.target, *several(within)], several(options.categorical))
    if not (new is None or isinstance(new, Study)):
        # A table need have no rows for the new subjects, unless it holds their scale.
        scale = study.settings.scale if options.scale is None else options.scale
        table = {"table": options.table, "id_column": options.id_column} if scale and not is_number(str(scale)) else {}
        new = fit(study, new, scale=options.scale, jobs=options.jobs, progress=options.progress, **table)
    with Runner(options.jobs, options.progress) as runner:
        result = _classified(study, new, list(rows.index), complete, {"target": options.target} | settings, runner)
        if folder is not None:
            page = classification_page(study, result.summary, result.predictions, result.directions, result.curves)
            with result_folder(folder, "classification", result.summary, page) as staging:
                write_table(staging / "predictions.csv", result.predictions)
    return result


def _classified(
    study: Study, new: Study | None, chosen: list[str], complete: Complete, settings: dict[str, Any], map_: Map
) -> Classification:
    target, blocks = complete.variable(settings["target"]), complete.blocks(settings["within"])
    if not target.levels:
        raise InputError(
            f"'{target.name}' is continuous; test it with compare, or if those are codes, add `categorical`"
        )
    target.check_groups(blocks, FEWEST_IN_A_CLASS)
    studies, classes = [study, *filter(None, [new])], len(target.levels)
    ids, index = [id_ for each in studies for id_ in each.ids], pd.Index(study.ids)
    task = _Task(index.get_indexer(complete.table.index), target.codes, blocks, settings["seed"], map_)
    unknown = np.append(np.setdiff1d(index.get_indexer(chosen), task.known), np.arange(len(index), len(ids)))
    labels, all_blocks = np.zeros((2, len(ids)), dtype=int)
    labels[task.known], all_blocks[task.known] = task.labels, blocks

    shapes = np.concatenate([aligned_points(each) for each in studies]).reshape(len(ids), -1)
    sizes = np.concatenate([log_sizes(each) for each in studies])
    features = RidgeRule.features_of(shapes, sizes, len(index))
    rules = {"auc": RidgeRule(features, labels, all_blocks, classes, task.seed)}
    if study.has_size:
        parts = np.split(features, [-sizes.shape[1]], axis=1)
        rules |= {
            f"auc_{name}_only": replace(rules["auc"], features=p)
            for name, p in zip(("shape", "size"), parts, strict=True)
        }
    validations = task.validated("Cross-validating", _Rules(rules), REPEATS)
    main, summary = validations["auc"], summary_of(settings, target=target.name, auc_size_only=None)
    for name, validation in validations.items():
        summary[name], *summary[f"{name}_interval"] = task.auc(validation)

    rows = np.append(task.known, unknown)
    probabilities = np.vstack([main.probabilities, np.exp(rules["auc"](task.known, unknown))])
    table = pd.DataFrame(
        {
            "role": ["held out"] * len(task.known) + ["new" if row >= len(index) else "no target" for row in unknown],
            "observed": [*target.values, *[None] * len(unknown)],
            "predicted": np.array(target.levels)[probabilities.argmax(axis=1)],
            **{f"p_{level}": column for level, column in zip(target.levels, probabilities.T, strict=True)},
        },
        pd.Index(np.array(ids, dtype=object)[rows], name="id"),
    )
    if study.is_medial:
        residues = [each for one in studies for each in one.residues.values()]
        rule = _Posterior(ClassModels.of(study.multiscale, residues, labels, classes))
        levels = task.validated("Learning a model for each class", rule, MEDIAL_REPEATS)
        aucs = {level: task.auc(validation) for level, validation in levels.items()}
        best = max(set(aucs) - {"total"}, key=lambda level: (aucs[level], level))
        summary["maximum_posterior"] = {"auc": aucs, "strongest_level": best if aucs[best][1] > 0.5 else None}
        beyond = rule(task.known, unknown)["total"] if len(unknown) else probabilities[:0]
        table["maximum_posterior"] = np.array(target.levels)[
            np.vstack([levels["total"].probabilities, beyond]).argmax(axis=1)
        ]

    hits = main.probabilities.argmax(axis=1) == task.labels
    summary |= {
        "classes": list(target.levels),
        "columns": {target.name: target.reading},
        "balanced_accuracy": float(np.mean(np.bincount(task.labels, hits) / np.bincount(task.labels))),
        "subjects": len(task.known),
        "independent_units": int(blocks.max()) + 1,
        "without_value": complete.missing,
        "notes": [] if study.has_size else [f"Size was not used: {NO_SIZE}. Build the study with `scale` to use it."],
    }
    drawn = dict(list(enumerate(target.levels))[classes == 2 :])
    scores = (validations.get("auc_shape_only") or main).log_probabilities.mean(axis=0)
    scores -= scores.mean(axis=1, keepdims=True)
    scores = (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-300)
    slopes = (scores.T @ shapes[task.known] / len(scores)).reshape(classes, *study.model.mean.shape)
    directions, curves = (
        {name: slopes[k] for k, name in drawn.items()},
        {name: main.curve(k) for k, name in drawn.items()},
    )
    return Classification(table, directions, curves, summary)
