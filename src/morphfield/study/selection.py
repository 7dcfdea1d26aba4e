"""The subjects and columns that a question about a study is asked of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from morphfield.covariates.acquisition import RESOLUTION, Acquisition
from morphfield.covariates.design import Design
from morphfield.covariates.hypothesis import Hypothesis
from morphfield.covariates.instances import keys_in, unit_column
from morphfield.covariates.persons import IMAGE, INSTANCE, NOBODY, check_person_column, person_column, persons_in
from morphfield.covariates.selection import comparisons, selected, several
from morphfield.covariates.table import covariates_for, with_missing_words
from morphfield.covariates.terms import Factor, Term
from morphfield.covariates.variables import SIZE_COLUMNS
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.io.tables.table import Table, table_of
from morphfield.options.commands import QuestionOptions
from morphfield.options.groups import Names, Selected
from morphfield.study.decisions import Decisions
from morphfield.study.levels import aligned_points
from morphfield.study.species import Species
from morphfield.study.study import Study
from morphfield.wording import log

NO_SIZE = "the subjects are in pixels of unknown length, so their sizes may only show how each was photographed"


def columns_of(
    study: Study,
    table: Table | None = None,
    id_column: str | None = None,
    categorical: Names = (),
    excluded: bool = False,
) -> pd.DataFrame:
    """Returns what is known of the subjects in the model, and then perhaps of the `excluded`.

    A further table's columns overrule those of the same name.
    """
    measured = [
        name
        for name in (*SIZE_COLUMNS, "mirrored", RESOLUTION, *study.measured)
        if name in study.subjects and name not in study.covariates
    ]
    stored = study.covariates.join(study.subjects[measured]).loc[[*study.ids, *(study.excluded if excluded else ())]]
    keys = study.owners[stored.index]
    stored = with_missing_words(stored, study.missing_words, categorical, list(keys))
    owners = list(keys_in(table, keys, id_column) if study.has_instances else keys)
    added = covariates_for(list(dict.fromkeys(owners)), None, table, id_column)
    words = added.attrs.pop("missing_words", {})
    added = with_missing_words(added.loc[owners].set_axis(stored.index), words, categorical, owners)
    added = added.drop(columns=[name for name in ("sub", "ses") if name in stored], errors="ignore")
    fixed = {
        *measured,
        *(("subject", "side") if study.is_paired else ()),
        *((IMAGE, INSTANCE) if study.has_instances else ()),
    }
    added = added.rename(columns={name: f"{name} (table)" for name in fixed})
    return stored.drop(columns=added.columns, errors="ignore").join(added)


def selected_rows(study: Study, columns: pd.DataFrame, options: Selected) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the rows that a question is asked of, and those that the study left out."""
    rows = columns.loc[selected(columns, options.where, options.exclude)]
    is_out = rows.index.isin(list(study.verdicts["left_out"]))
    if len(rows) and is_out.all():
        first = rows.index[0]
        raise InputError(
            f"all {len(rows)} subjects were left out or failed ({first}: {study.verdicts['left_out'][first]}); "
            "see their notes in subjects.csv"
        )
    return rows[~is_out], rows[is_out]


def check_person(study: Study, rows: pd.DataFrame, column: str | None) -> None:
    """Checks a column of the `rows` that is taken to identify individuals only because of its name."""
    rows = rows.drop(list(study.outside_modes), errors="ignore").drop(
        columns=[*SIZE_COLUMNS, "mirrored", RESOLUTION, *study.measured], errors="ignore"
    )

    def shapes() -> FloatArray:
        return aligned_points(study)[pd.Index(study.ids).get_indexer(rows.index)].reshape(len(rows), -1)

    check_person_column(rows, column, shapes, "`within`", study.is_paired)


@dataclass(frozen=True)
class Selection:
    study: Study
    rows: pd.DataFrame  # of the subjects that are selected
    person: str | None
    categorical: Names = ()
    spacings: pd.Series | None = None  # of their voxels, if that is to be looked into
    species: Species | None = None
    left_out: pd.DataFrame = field(default_factory=pd.DataFrame)  # the rows of those that the study could not use

    @classmethod
    def of_study(
        cls, study: Study, categorical: Names, table: Table | None = None, id_column: str | None = None
    ) -> Selection:
        return cls(
            study, columns_of(study, table, id_column, categorical if table else ()), study.settings.person, categorical
        )

    @classmethod
    def of(cls, study: Study, options: QuestionOptions, tested: Sequence[str]) -> Selection:
        """Returns the subjects and columns that the options select.

        A column that is `tested` is not taken to identify individuals unless the user says so.
        """
        columns = columns_of(study, table_of(options.table), options.id_column, options.categorical, excluded=True)
        rows, left_out = selected_rows(study, columns, options)
        names = {name for text in tested for name in Term.parse(text, rows).columns}
        study_person = study.settings.person
        named = options.within or (None if study_person in names else study_person)
        if study.has_instances and not named:
            if IMAGE in names:
                raise InputError(
                    f"'{IMAGE}' is the unit of every test, so each image is a sample of one; use a column that groups "
                    "several images, or to take the instances as independent, `within='none'`"
                )
            named = IMAGE
        if study.has_instances and options.within:
            unit_column(rows, options.within, "`within`")
        person = person_column(rows if named else rows.drop(columns=list(names)), named, "`within`")
        if not named:
            check_person(study, rows, person)
        if person and person != NOBODY and person == study_person and not options.within:
            of_one = "one unit" if study.has_instances else "one person"
            log.info(
                "rows with one value of '%s' are of %s, as in the study; `within='none'` overrules that", person, of_one
            )
        spacings = pd.Series(study.whole.column(RESOLUTION), study.ids)
        known = not options.ignore_resolution and bool(spacings[rows.index].notna().all())
        tree = getattr(options, "tree", None)
        species = Species.of(tree, columns, rows.index) if tree else None
        return cls(
            study,
            rows,
            None if person == NOBODY else person,
            options.categorical,
            spacings if known else None,
            species,
            left_out,
        )

    @cached_property
    def persons(self) -> pd.Series:
        """Returns a number for each row, which is the same for the rows of one individual or species."""
        numbers = pd.factorize(self.species.tips)[0] if self.species else persons_in(self.rows, self.person)
        return pd.Series(numbers, self.rows.index)

    def terms(self, texts: Names) -> list[Term]:
        """Returns the terms that the texts name, each once. Size is refused if the study has none."""
        terms = list(dict.fromkeys(Term.parse(text, self.rows) for text in several(texts)))
        recipes = self.study.annotations.recipes
        sized = {*SIZE_COLUMNS, *(name for name in recipes.measures if recipes.power_of_length(name, self.study.dim))}
        if not self.study.has_size and (sizes := {name for term in terms for name in term.columns} & sized):
            raise InputError(f"'{min(sizes)}' cannot be used: {NO_SIZE}; build the study with `scale`")
        return terms

    def design(self, terms: Sequence[Term], continuous: bool = False) -> Design:
        return Design.of(terms, self.rows, self.persons, self.categorical, continuous)

    def hypothesis(
        self, term: Term, adjusted: Sequence[Term], reference: str | None = None
    ) -> tuple[Hypothesis, Hypothesis | None, str]:
        """Returns the hypothesis to test, the plain one, and a caveat about the voxels' size.

        The plain one is None unless the first was adjusted for the voxels' size as well.
        """
        plain = Hypothesis.of(term, adjusted, self.design([*adjusted, term]), reference)
        plain.design.say_who_is_missing()
        acquisition = (
            Acquisition.of(plain, self.spacings)
            if plain.model.is_estimable and plain.model.residual_freedom > 0
            else Acquisition()
        )
        plain = self._on_any_tree(plain)
        plain.check()
        if acquisition.caveat:
            log.warning("%s", acquisition.caveat)
        if not acquisition.adjusted:
            return plain, None, acquisition.caveat
        adjusted = [*adjusted, Term.of(Factor(RESOLUTION))]
        return (
            self._on_any_tree(Hypothesis.of(term, adjusted, self.design([*adjusted, term]), reference)),
            plain,
            acquisition.caveat,
        )

    def _on_any_tree(self, hypothesis: Hypothesis) -> Hypothesis:
        """Returns the hypothesis on the species' tree, or as it is if there is no tree."""
        return hypothesis.on_tree(self.species.brownian(hypothesis.design.table.index)) if self.species else hypothesis

    def decisions(self, terms: Sequence[Term], designs: Sequence[Design] = ()) -> Decisions:
        """Returns what the study decided, as it bears on these tested terms, and whom their `designs` lack."""
        names = list(dict.fromkeys(name for term in terms for name in term.columns))
        columns = pd.concat([self.rows[names], self.left_out[names]]) if len(self.left_out) else self.rows[names]
        lacking = {name: ids for design in designs for name, ids in design.missing.items()}
        return Decisions.of(self.study, columns, lacking)

    def positions(self, design: Design) -> IntArray:
        """Returns the positions of a design's subjects among the study's."""
        return pd.Index(self.study.ids).get_indexer(design.table.index)

    def settings(self, options: QuestionOptions) -> dict[str, Any]:
        """Returns the settings of the question, as summary.json has them."""
        return {
            "adjust": several(options.adjust),
            "within": self.person,
            "where": ["".join(comparison) for comparison in comparisons(options.where, list(self.rows))],
            "exclude": several(options.exclude),
            "ignore_resolution": options.ignore_resolution,
            "seed": int(options.seed),
        }
