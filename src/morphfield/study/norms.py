"""Fitting norms to a study, and taking what a site or a covariate adds out of subjects' points."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from morphfield.analysis.norms import Norm, Shift, row_weights, within_sites
from morphfield.covariates.design import Design
from morphfield.covariates.norms import Norms
from morphfield.covariates.selection import as_text, column_of
from morphfield.covariates.terms import Factor, Term
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, centred, rms_radius
from morphfield.study.levels import aligned_points
from morphfield.study.records import enclosed_name, score_columns
from morphfield.study.selection import columns_of
from morphfield.study.study import Study
from morphfield.wording import listed

LEADING_MODES = 5
# A site's shift is estimated along this many modes, and point by point in what they leave.
FORM_MODES = 10
FOLDS = 10
# The held-out variance of a mode is noisy in a small cohort, so this share of the members' own is kept.
MEMBERS_SHARE = 0.15
WHOLE = "all"
LOGARITHMIC = ("size", "area", "volume")


@dataclass(frozen=True)
class Cohort:
    """A cohort is those subjects of a study that a norm is fitted to."""

    study: Study
    design: Design
    site: str | None
    names: list[str]  # of the sites
    sites: IntArray  # (subjects,)
    weights: FloatArray

    @classmethod
    def of(cls, study: Study, design: Design, site: str | None) -> "Cohort":
        """Returns the design's subjects. With no `site` column they are of one site, which has no name."""
        members = study.of_subjects(pd.Index(study.ids).get_indexer(design.table.index).tolist())
        sites, names = np.zeros(len(members.ids), dtype=int), pd.Index([])
        if site:
            values = sites_of(members, site)
            site, (sites, names) = str(values.name), pd.factorize(values, sort=True)
        return cls(members, design, site, list(names), sites, row_weights(design.persons))

    def norms(self, modes: int | None = None, with_forms: bool = True) -> Norms:
        """Returns the norms of the measures, and perhaps of the forms. Only the first `modes` are used."""
        design, columns = self.design, self.design.columns(self.design.terms, self.design.table)
        self._check()
        units, table = measures_of(self.study, modes, design.persons)
        # A measure that is adjusted for is what its own norm expects.
        table = table.loc[:, np.isfinite(table).all()]
        table = table.drop(columns=[key for key in table if key[1] in design.variables and self._is_whole(key[0])])
        measures = [[*key, units[key]] for key in table]
        ends = np.cumsum([design.columns([term]).shape[1] for term in design.terms], dtype=int)
        starts = np.append(0, ends[:-1])
        may_widen = [
            k
            for term, start, end in zip(design.terms, starts, ends, strict=False)
            if len(term.factors) == 1 and term.factors[0].power == 1 and not self._is_bend(term)
            for k in range(start, start + 1 if term.factors[0].form else end)
        ]
        values = on_norm_scale(table.to_numpy(), measures)
        of_measures = Norm.of(values, columns, self.weights, self.sites, np.array(may_widen, dtype=int))
        of_forms = Norm.of(form_values(self.study, modes), columns, self.weights, self.sites) if with_forms else None
        return Norms(design.terms, design.variables, self.site, self.names, measures, of_measures, of_forms)

    def _is_whole(self, name: str) -> bool:
        return name == WHOLE or self.study.complex is None

    def _is_bend(self, term: Term) -> bool:
        return term.factors[0].form == "spline" and Term.of(Factor(term.columns[0])) in self.design.terms

    def _check(self) -> None:
        design = self.design
        for term in design.terms if self.sites.any() else ():
            columns = design.columns([term])
            if (within_sites(columns, self.weights, self.sites).std(axis=0) < 1e-8 * columns.std(axis=0)).any():
                raise InputError(
                    f"'{term}' does not vary within the sites of '{self.site}', which already allow for it; "
                    "leave it out of `adjust`"
                )
        if self.sites.any() and design.people < design.columns(design.terms).shape[1] + self.sites.max() + 4:
            raise InputError(
                f"{design.people} people are too few for {self.sites.max() + 1} sites; check the column '{self.site}'"
            )

    def without_sites(self, norms: Norms, modes: int | None = None, keep_covariates: bool = True) -> Study:
        """Returns the subjects as if from the average site, and perhaps with average covariates."""
        norm, columns = norms.of_forms, norms.columns(self.design.table)
        assert norm
        shifts = [
            norm.shift(count * mean, count) for mean, count in zip(norm.site_means, norm.site_counts, strict=True)
        ]
        means, doubts = (
            np.array(part)[self.sites] for part in zip(*((s.mean, s.variance) for s in shifts), strict=True)
        )
        # A member is nearer to what it helped to estimate, by as much as a newcomer is farther.
        doubts = np.minimum(doubts + (0 if keep_covariates else norm.leverage(columns)), 0.75)
        return without_shift(self.study, norm, columns, Shift(means, -doubts), modes, keep_covariates)


def sites_of(study: Study, column: str) -> pd.Series:
    """Returns each subject's site as text, and refuses subjects that have none."""
    values = as_text(column_of(columns_of(study), column, "`site`"))
    if lacking := list(values.index[values.isna()]):
        raise InputError(
            f"`site` needs '{values.name}' for {listed(lacking)}; fill it in, with any name for a new site"
        )
    return values


def measures_of(
    study: Study, modes: int | None = None, persons: IntArray | None = None
) -> tuple[dict[tuple[str, str], str], pd.DataFrame]:
    """Returns the unit of each measure, and its values by id. Both are keyed by the object and the measure's name.

    With `persons`, the subjects are those that made the modes, and get the scores that newcomers would.
    """
    unit, found = study.space.unit, {}
    powers = ("", unit, f"{unit}²", f"{unit}³") if unit != "unknown" else ("",) * 4
    for name, item in study.objects.items():
        if study.has_size:
            found[name, "size"] = powers[1], item.column("size")
            found[name, enclosed_name(study.dim)] = powers[study.dim], item.column("enclosed")
        count = min(LEADING_MODES, item.scores.shape[1], LEADING_MODES if modes is None else modes)
        scores = item.scores[:, :count]
        if persons is not None and count:
            scores = _as_newcomers(item.scores, np.sqrt(item.model.variances), count, persons)
        found |= {(name, mode): ("SD", values) for mode, values in zip(score_columns(count), scores.T, strict=True)}
    whole, recipes = WHOLE if study.complex else next(iter(study.objects)), study.annotations.recipes
    for measure, column in study.measured.items():
        power = recipes.power_of_length(measure, study.dim) if measure in recipes.measures else 0
        if study.has_size or not power:
            found[whole, measure] = powers[power], column.to_numpy(dtype=float)
    table = pd.DataFrame({key: values for key, (_, values) in found.items()}, list(study.ids))
    return {key: words for key, (words, _) in found.items()}, table


def _as_newcomers(scores: FloatArray, spreads: FloatArray, count: int, persons: IntArray) -> FloatArray:
    """Returns the members' first scores (rows, count), shrunk to vary as those of held-out individuals do.

    Modes lean towards those who made them, whose own scores would make the norm too wide.
    """
    rows, held_out = scores * spreads[: scores.shape[1]], np.zeros((len(scores), count))
    for fold in np.unique(persons % FOLDS):
        is_out = persons % FOLDS == fold
        others = rows[~is_out] - rows[~is_out].mean(axis=0)
        modes = np.linalg.eigh(others.T @ others)[1][:, ::-1][:, :count]
        held_out[is_out] = rows[is_out] @ (modes * np.where(modes.diagonal() < 0, -1, 1))
    ratios = held_out.var(axis=0) / (rows[:, :count].var(axis=0) + 1e-300)
    return scores[:, :count] * np.sqrt(MEMBERS_SHARE + (1 - MEMBERS_SHARE) * ratios)


def is_logarithmic(measures: list[list[str]]) -> list[bool]:
    return [name in LOGARITHMIC for _, name, _ in measures]


def on_norm_scale(values: FloatArray, measures: list[list[str]]) -> FloatArray:
    """Returns values (rows, measures) with logarithms in place of sizes, whose distributions are skewed."""
    return np.where(is_logarithmic(measures), np.log(np.maximum(values, 1e-300)), values)


def _form_modes(study: Study, modes: int | None) -> FloatArray:
    return study.model.gaussian.modes[:modes][:FORM_MODES]


def form_values(study: Study, modes: int | None = None) -> FloatArray:
    """Returns (subjects, k): the logarithm of the size, scores on leading modes, and the moves that those leave."""
    aligned, mean, basis = centred(aligned_points(study)), study.model.mean, _form_modes(study, modes)
    moves = (aligned * (rms_radius(mean) / rms_radius(aligned))[:, None, None] - mean).reshape(len(aligned), -1)
    scores = moves @ basis.T
    return np.column_stack([np.log(rms_radius(study.modelled_points)), scores, moves - scores @ basis])


def without_shift(
    study: Study, norm: Norm, columns: FloatArray, shift: Shift, modes: int | None = None, keep_covariates: bool = True
) -> Study:
    """Returns the subjects with their sites' shifts taken out of their points, and perhaps their covariates' effects.

    What is left of a departure is drawn in by as much as the shift's variance widens the norm.
    """
    values, basis, centre = form_values(study, modes), _form_modes(study, modes), norm.centre(columns)
    residuals = (values - centre - norm.spread * shift.mean) / np.sqrt(1 + shift.variance)
    change = (centre if keep_covariates else norm.mean) + residuals - values
    points = study.posed_points
    moves = (change[:, 1 : 1 + len(basis)] @ basis + change[:, 1 + len(basis) :]).reshape(points.shape)
    rotations = np.array([study.transforms[id_].rotation for id_ in study.ids])
    sizes = rms_radius(points)[:, None, None]
    moved = centred(points + moves @ rotations.mT * sizes / rms_radius(study.model.mean))
    growth = np.exp(change[:, :1, None]) * sizes / rms_radius(moved)[:, None, None]
    parts = study.by_object((moved * growth + points.mean(axis=1, keepdims=True)).swapaxes(0, 1))
    objects = {
        name: replace(item, points=parts[name].swapaxes(0, 1), partners=None) for name, item in study.objects.items()
    }
    return replace(study, objects=objects)
