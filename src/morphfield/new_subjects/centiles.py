"""Judging new subjects by a study's norms: their centiles, and their typicality at any site."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from morphfield.analysis.norms import Norm, Shift
from morphfield.covariates.design import Design
from morphfield.covariates.norms import Norms
from morphfield.covariates.persons import NOBODY, person_column, persons_in
from morphfield.covariates.selection import as_text, column_of, selected, several
from morphfield.covariates.terms import Term
from morphfield.covariates.variables import Variable
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.io.ids import id_key
from morphfield.io.tables.table import Table
from morphfield.new_subjects.typicality import adjusting_design, judged, with_measures
from morphfield.options.commands import FitOptions
from morphfield.options.groups import Conditions
from morphfield.study.charts import CURVES, Charts
from morphfield.study.levels import outward
from morphfield.study.norms import (
    Cohort,
    form_values,
    is_logarithmic,
    measures_of,
    on_norm_scale,
    sites_of,
    without_shift,
)
from morphfield.study.selection import columns_of
from morphfield.study.study import Study
from morphfield.wording import counted, listed, log

STEPS = 25


@dataclass(frozen=True)
class Newcomers:
    """Newcomers are what a norm needs to know of new subjects."""

    table: pd.DataFrame  # the covariates' values
    persons: IntArray
    sites: IntArray | None  # as the norms number them, with new ones after those; None if sites play no part
    names: list[str]  # each subject's site
    controls: IntArray  # rows
    reasons: list[str]  # why each has no centile, if it has none

    @classmethod
    def of(cls, new: Study, norms: Norms, site: str | None, controls: Sequence[str]) -> "Newcomers":
        columns = columns_of(new)
        table = norms.design.read(columns, "`adjust`")
        reasons = [
            "it could not be fitted" if record.status == "failed" else _out_of_range(norms, table.loc[id_])
            for id_, record in zip(new.ids, new.whole.records, strict=True)
        ]
        sites, names, rows = None, [""] * len(table), np.zeros(0, dtype=int)
        if site:
            given, known = sites_of(new, site), Variable(pd.Series(norms.sites), tuple(norms.sites))
            sites, names = known.codes(known.read(given)), list(given)
            sites = np.where(sites < 0, len(norms.of_measures.site_counts) + pd.factorize(given)[0], sites)
        if controls:
            rows = np.flatnonzero(columns.index.isin(controls) & (np.array(reasons) == ""))
        return cls(table, persons_in(columns, _person_column(new)), sites, names, rows, reasons)

    def shift(self, norm: Norm, values: FloatArray, columns: FloatArray) -> Shift:
        """Returns the shift (subjects, responses) of each one's site."""
        if self.sites is None:
            return Shift(np.zeros_like(values), np.full_like(values, 1 / norm.site_counts.sum()))
        controls = self.controls[np.isfinite(values[self.controls]).all(axis=1)]
        return norm.shifts(values, columns, self.sites, self.persons, controls)

    def in_words(self, norms: Norms, row: int) -> str:
        """Returns whom a subject is compared with, and why it has no centile if it has none."""
        counts = norms.of_measures.site_counts
        at = [f"{name} {variable.shown(self.table[name].iloc[row])}" for name, variable in norms.variables.items()]
        words = f"The norm is of {counts.sum():.0f} individuals{', and is taken at ' + listed(at, 12) if at else ''}."
        if self.sites is not None:
            site = self.sites[row]
            others = set(self.persons[self.controls[self.sites[self.controls] == site]]) - {self.persons[row]}
            words += f" The site, {self.names[row]}, "
            if site < len(counts):
                words += f"is known from {counts[site]:.0f} of them"
                words += f" and {counted(len(others), 'control')}." if others else "."
            elif others:
                words += f"is new, and is learned from {counted(len(others), 'control')}."
            else:
                words += "is new and has no controls, so the norm is wider."
        return words + (f" There is no centile, since {self.reasons[row]}." if self.reasons[row] else "")


def _out_of_range(norms: Norms, values: pd.Series) -> str:
    """Returns in words which of a subject's covariates lie outside the study's range, or nothing."""
    return " and ".join(
        f"its {name} of {variable.shown(values[name])} is outside the study's range of "
        f"{variable.shown(variable.values.min())} to {variable.shown(variable.values.max())}"
        for name, variable in norms.variables.items()
        if not variable.levels and not variable.values.min() <= values[name] <= variable.values.max()
    )


def _controls(columns: pd.DataFrame, conditions: Conditions) -> list[str]:
    """Returns the ids that meet the conditions, which are those of `where` under another name."""
    try:
        return selected(columns, conditions, (), quiet=True)
    except InputError as error:
        raise InputError(str(error).replace("`where", "`controls")) from error


def _person_column(new: Study) -> str | None:
    return new.settings.person or person_column(new.covariates, None, "`person`")


@dataclass(frozen=True)
class Judge:
    """A judge holds what `fit` compares new subjects with. It is made first, so that bad options stop at once."""

    study: Study
    design: Design  # of the study's own subjects, or of a shared model's stand-ins
    options: FitOptions
    norms: Norms | None = None
    cohort: Cohort | None = None  # None for a shared model
    controls: Sequence[str] = ()  # their ids

    @classmethod
    def of(cls, study: Study, options: FitOptions, covariates: pd.DataFrame) -> "Judge":
        """Returns the judge of new subjects that have these `covariates`."""
        if options.controls and not options.site:
            raise InputError("`controls` are for learning a site; name the column of sites with `site`")
        if options.site and options.partial:
            raise InputError("completed subjects get no centiles, so `site` has no use with `partial=True`; drop one")
        if options.site:
            column_of(covariates, options.site, "`site`")
        controls = _controls(covariates, options.controls) if options.controls else []
        if study.shared and (options.adjust or options.site):
            return cls(study, adjusting_design(study), options, _stored_norms(study, options), None, controls)
        design = adjusting_design(study, options.adjust, options.categorical)
        if options.partial or not (options.adjust or options.site):
            return cls(study, design, options)
        site = options.site and Table("the table", study.covariates).column(options.site.strip())
        if options.site and not site:
            log.info(
                "the study has no column '%s', so it is taken to be of one site, and all others are new", options.site
            )
        cohort = Cohort.of(study, design, site)
        return cls(study, design, options, cohort.norms(with_forms=bool(options.site)), cohort, controls)

    @property
    def variables(self) -> list[str]:
        return list((self.norms or self.design).variables)

    def __call__(self, new: Study) -> Study:
        """Returns the new subjects with their maps and typicality, and with their centiles if there are norms."""
        if self.norms is None:
            return judged(self.study, new, self.design, is_whole=not self.options.partial)
        newcomers = Newcomers.of(new, self.norms, self.options.site, self.controls)
        new = self._with_typicality(new, self.norms, newcomers)
        if unjudged := {id_: reason for id_, reason in zip(new.ids, newcomers.reasons, strict=True) if reason}:
            first = min(unjudged)
            whose = f"for {first}, " * (len(unjudged) > 1)
            log.warning("no centile is given for %s: %s%s", listed(list(unjudged)), whose, unjudged[first])
        charts = charts_of(new, self.norms, newcomers, None if self.study.shared else self.study)
        return replace(_noting(new, newcomers.reasons), charts=charts)

    def _with_typicality(self, new: Study, norms: Norms, newcomers: Newcomers) -> Study:
        if (norm := norms.of_forms) is None:
            return judged(self.study, new, self.design)
        columns = norms.columns(newcomers.table)
        shift, keeps = newcomers.shift(norm, form_values(new), columns), self.cohort is not None
        if self.cohort:
            study = self.cohort.without_sites(norms)
        else:
            assert self.study.shared
            study = replace(self.study, shared=replace(self.study.shared, ranks=norms.ranks))
            shift = Shift(shift.mean, shift.variance + norm.leverage(columns))
        drawn_in = without_shift(new, norm, columns, shift, keep_covariates=keeps)
        result = judged(study, drawn_in, self.design)
        # Heights are lengths, which doubt about the site does not shorten.
        shifted = without_shift(new, norm, columns, Shift(shift.mean, 0 * shift.variance), keep_covariates=keeps)
        maps = result.maps | {"outward": result.maps["outward"] + outward(shifted) - outward(drawn_in)}
        objects = {
            name: replace(item, points=new.objects[name].points, partners=new.objects[name].partners)
            for name, item in result.objects.items()
        }
        return with_measures(replace(result, objects=objects, maps=maps), {})


def _stored_norms(study: Study, options: FitOptions) -> Norms:
    """Returns a shared model's norms, if they are for what the options ask."""
    assert study.shared
    norms = study.shared.norms
    if options.partial:
        study.need_subjects("`adjust` with `partial=True`")
    if norms is None:
        raise InputError(
            "`adjust` and `site` need a norm, and a shared model holds none unless it was made with one; "
            "ask its makers to export it with `adjust` or `site`"
        )
    try:
        asked = [Term.parse(text, pd.DataFrame(columns=list(norms.variables))) for text in several(options.adjust)]
    except InputError:
        asked = None
    if asked is None or {needed for term in asked for needed in (*term.lower(), term)} != set(norms.terms):
        terms = listed(list(map(str, norms.terms)), 30) or "no covariate"
        raise InputError(f"this shared model's norm is for {terms}; give just that as `adjust`")
    if norms.site and not options.site:
        raise InputError(f"this shared model's norm depends on the site ('{norms.site}'); name your column with `site`")
    return norms


def _noting(new: Study, reasons: list[str]) -> Study:
    """Returns the study with a note on each subject that has no centile."""
    rows = zip(new.whole.records, reasons, strict=True)
    records = tuple(record.noting(reason and f"has no centile, since {reason}") for record, reason in rows)
    if new.complex:
        return replace(new, complex=replace(new.complex, records=records))
    return replace(new, objects={name: replace(item, records=records) for name, item in new.objects.items()})


def _values_of(study: Study, norms: Norms) -> FloatArray:
    table = measures_of(study)[1]
    return np.reshape([table[name, measure] for name, measure, _ in norms.measures], (-1, len(study.ids))).T


def z_scores(new: Study, norms: Norms, newcomers: Newcomers) -> tuple[FloatArray, Shift]:
    """Returns the z scores (subjects, measures), which are NaN where there is no centile, and the sites' shifts."""
    values, columns = on_norm_scale(_values_of(new, norms), norms.measures), norms.columns(newcomers.table)
    shift = newcomers.shift(norms.of_measures, values, columns)
    z = norms.of_measures.expected(columns, shift).z(values)
    return np.where(np.array(newcomers.reasons)[:, None] == "", z, np.nan), shift


def charts_of(new: Study, norms: Norms, newcomers: Newcomers, study: Study | None) -> Charts:
    """Returns the new subjects' centiles and charts. The `study` may hold earlier visits of theirs."""
    z, shift = z_scores(new, norms, newcomers)
    axis = next((name for name, variable in norms.variables.items() if not variable.levels), "")
    ends = norms.variables[axis].values if axis else pd.Series([0.0, 1.0])
    steps = np.linspace(ends.min(), ends.max(), STEPS if axis else 2)
    along = newcomers.table.loc[newcomers.table.index.repeat(len(steps))].reset_index(drop=True)
    if axis:
        along[axis] = np.tile(steps, len(z))
    shift = Shift(shift.mean.repeat(len(steps), axis=0), shift.variance.repeat(len(steps), axis=0))
    expected = norms.of_measures.expected(norms.columns(along), shift)
    curves = np.array([expected.quantile(centile / 100) for centile in CURVES])
    curves = np.exp(curves, out=curves, where=is_logarithmic(norms.measures))
    curves = curves.reshape(len(CURVES), len(z), len(steps), z.shape[1]).transpose(1, 3, 0, 2)
    places = newcomers.table[axis].to_numpy(dtype=float) if axis else np.full(len(z), 0.5)
    words = [newcomers.in_words(norms, row) for row in range(len(z))]
    visits = _earlier_visits(new, norms, axis, study)
    return Charts(norms.measures, axis, list(new.ids), words, visits, steps, places, _values_of(new, norms), z, curves)


def _earlier_visits(new: Study, norms: Norms, axis: str, study: Study | None) -> list[list[list[float]]]:
    """Returns the covariate and values of each subject's earlier scans of the same side, among the new or the study's.

    Names in the study count only if it knows that they are of individuals.
    """
    person = _person_column(new)
    if not axis or person in {None, NOBODY}:
        return [[] for _ in new.ids]
    scans = []
    for part in [new, study] if study and study.settings.person == person else [new]:
        columns = columns_of(part)
        sides = columns.side if part.is_paired else pd.Series(part.mirrored, columns.index).astype(str)
        names = as_text(columns[person]).map(id_key, na_action="ignore") + " " + sides
        places = norms.variables[axis].read(column_of(columns, axis, "`adjust`"))
        is_sound = [record.status != "failed" for record in part.whole.records]
        scans.append((names.where(is_sound).to_numpy(), np.column_stack([places, _values_of(part, norms)])))
    names, rows = (np.concatenate(part) for part in zip(*scans, strict=True))
    codes = pd.factorize(names)[0]
    return [
        sorted(rows[(codes == codes[k]) & (codes >= 0) & (rows[:, 0] < rows[k, 0])].tolist())
        for k in range(len(new.ids))
    ]
