"""The rows, features and rule with which a column is predicted from shape."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from morphfield.analysis.classification import Answers, RidgeRule, features_of, folds
from morphfield.analysis.validation import Validation, random_perturbations
from morphfield.covariates.hypothesis import Hypothesis
from morphfield.geometry.arrays import FloatArray, IntArray, centred, rms_radius
from morphfield.study.levels import aligned_points, log_sizes
from morphfield.study.selection import Selection, columns_of
from morphfield.study.study import Study
from morphfield.work import Map


def _value_features(values: FloatArray, cohort: int) -> FloatArray:
    """Returns features (rows, k) of values (rows, points). A gap takes the mean of the first `cohort` rows."""
    means = np.ma.masked_invalid(values[:cohort]).mean(axis=0).filled(np.nan)
    return features_of(np.nan_to_num(values - means), values[:, :0], cohort)


@dataclass(frozen=True)
class PredictionProblem:
    """A column to predict. Rows are the subjects that have a target, and then those to predict."""

    hypothesis: Hypothesis
    studies: list[Study]
    positions: IntArray  # of the rows, among all the subjects of those
    roles: pd.Series  # by id
    shapes: FloatArray
    rule: RidgeRule  # its features are of the shape and the size
    values: dict[str, FloatArray]  # the features (rows, k) of each stored value that every new subject has too

    @classmethod
    def of(cls, selection: Selection, hypothesis: Hypothesis, new: Study | None, seed: int) -> PredictionProblem:
        design, study, name = hypothesis.design, selection.study, str(hypothesis.term)
        target = design.variables[name]
        others = {column: variable for column, variable in design.variables.items() if column != name}
        adjusting = replace(design, variables=others)
        unknown = selection.rows.drop(design.table.index).dropna(subset=list(others))
        tables = [design.table, adjusting.read(unknown, "`adjust`")]
        studies = [study]
        if new:
            tables.append(adjusting.read(columns_of(new), "`adjust`"))
            studies.append(new)
        roles = pd.concat(
            [
                pd.Series(role, table.index)
                for role, table in zip(("held out", "no target", "new"), tables, strict=False)
            ]
        )
        in_study = pd.Index(study.ids).get_indexer([*design.table.index, *unknown.index])
        positions = np.append(in_study, len(study.ids) + np.arange(len(roles) - len(in_study)))
        points = np.concatenate([aligned_points(cohort) for cohort in studies])
        shapes = points.reshape(len(points), -1)
        # A model may keep size in its points. Here size has features of its own, so that the two can be told apart.
        unsized = shapes if study.model.size is not None else (centred(points) / rms_radius(points)[:, None, None])
        sizes = np.concatenate([log_sizes(cohort) for cohort in studies])
        features = features_of(unsized.reshape(shapes.shape), sizes, len(study.ids))[positions]
        covariates = design.columns([term for term in design.terms if term != hypothesis.term], pd.concat(tables))
        values = target.codes(target.values) if target.levels else target.values.to_numpy()
        spare = (0, len(roles) - len(design.table))
        perturbations = random_perturbations(np.random.default_rng(seed), design.people)
        rule = RidgeRule(
            features,
            covariates,
            np.pad(values, spare),
            np.pad(design.persons, spare),
            len(target.levels),
            perturbations,
            seed,
        )
        value_features = {
            key: _value_features(np.vstack([cohort.values[key] for cohort in studies]), len(study.ids))[positions]
            for key in study.values
            if new is None or (key in new.values and np.isfinite(new.values[key]).any(axis=1).all())
        }
        return cls(hypothesis, studies, positions, roles, shapes[positions], rule, value_features)

    @property
    def whole_rule(self) -> RidgeRule:
        """Returns the rule that also sees the stored values, each of which weighs as much as the shape."""
        return replace(self.rule, features=np.hstack([self.rule.features, *self.values.values()]))

    @property
    def known(self) -> IntArray:
        """Returns the rows that have a target."""
        return np.flatnonzero(self.roles == "held out")

    @property
    def unknown(self) -> IntArray:
        """Returns the rows that have no target, and those of the new subjects."""
        return np.flatnonzero(self.roles != "held out")

    def validated(
        self, stage: str, rule: Callable[..., dict[str, Answers]], repeats: int, map_: Map
    ) -> dict[str, Validation]:
        """Returns the held-out answers of repeated folds, under each name that the `rule` gives.

        `rule` takes the rows to learn from and those to judge, and gives answers under several names.
        """
        rng, known = np.random.default_rng(self.rule.seed), self.known
        persons = self.rule.persons[known]
        training, held_out = zip(
            *(fold for _ in range(repeats) for fold in folds(self.rule.strata(known), persons, rng)), strict=True
        )
        answers = map_(stage, rule, training, held_out)
        return {
            name: Validation(self.rule.target[known], persons, held_out, [by_name[name] for by_name in answers])
            for name in answers[0]
        }
