"""Joining an update's table to its study."""

from dataclasses import replace

from morphfield.building.stages import check_person
from morphfield.building.updating.arrivals import Arrivals
from morphfield.building.updating.columns import under_known_names, with_cells, with_words
from morphfield.covariates.instances import keys_in, unit_column
from morphfield.covariates.persons import IMAGE, INSTANCE, person_column
from morphfield.covariates.table import covariates_for
from morphfield.io.tables.table import table_of
from morphfield.options.commands import UpdateOptions
from morphfield.study.study import Study


def with_columns(study: Study, arrivals: Arrivals, options: UpdateOptions) -> tuple[Study, list[str]]:
    """Returns the study with a row for each arrival and with the table's cells, and the table's columns."""
    covariates, words = with_cells(study.covariates, arrivals.covariates), study.missing_words
    for fitted in arrivals.fits:
        words = with_words(words, fitted.missing_words, fitted.covariates)
    table = table_of(options.table)
    if table is None and options.id_column is None:
        return replace(study, covariates=covariates, missing_words=words), []
    owners = replace(study, covariates=covariates).owners
    owners = keys_in(table, owners, options.id_column) if study.has_instances else owners
    # A table of only the new subjects is as good as one of all.
    may_lack = set(owners.drop(arrivals.ids)) if arrivals.ids else set()
    rows = covariates_for(list(owners.unique()), None, table, options.id_column, may_lack)
    typed_words = rows.attrs.pop("missing_words")
    rows = rows.drop(columns=["subject", "side"] if study.is_paired else [], errors="ignore")
    rows = rows.drop(columns=[IMAGE, INSTANCE] if study.has_instances else [], errors="ignore")
    owners = owners[owners.isin(rows.index)]
    names = list(under_known_names(rows, list(covariates.columns)).values())
    covariates = with_cells(covariates, rows.loc[list(owners)].set_axis(owners.index))
    return replace(study, covariates=covariates, missing_words=with_words(words, typed_words, rows)), names


def with_named_person(study: Study, named: str | None) -> Study:
    """Returns the study with the column of individuals that the user named, if any."""
    if named is None:
        return study
    choose = unit_column if study.has_instances else person_column
    return replace(study, settings=replace(study.settings, person=choose(study.covariates, named, "`person`")))


def with_person(study: Study, earlier: Study) -> Study:
    """Returns the study with the column that says who is one individual, if this update has brought one."""
    if study.settings.person != earlier.settings.person:
        return study.with_members()
    if earlier.settings.person is not None:
        return study
    person = person_column(study.covariates.loc[list(study.ids)], None, "`person`")
    if person is None:
        return study
    members = study.modelled_subjects
    check_person(person, study.covariates.loc[list(members.ids)], members.modelled_points, study.is_paired)
    return replace(study, settings=replace(study.settings, person=person)).with_members()
