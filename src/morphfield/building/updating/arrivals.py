"""What an update's inputs are: new subjects, subjects that `fit` has matched, or known ones in a new place."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from morphfield.building.updating.columns import with_cells
from morphfield.cohort.enrolment import Enrolment
from morphfield.cohort.objects import is_each
from morphfield.cohort.source import Source
from morphfield.cohort.sources import Sources
from morphfield.errors import InputError
from morphfield.io.folder import read_summary
from morphfield.io.ids import id_key
from morphfield.io.tables.table import table_files, table_of
from morphfield.options.commands import UpdateOptions
from morphfield.storage.model_file import opened
from morphfield.study.stored_inputs import recorded_place, stored_source
from morphfield.study.study import Study


@dataclass(frozen=True)
class Arrivals:
    new: list[Source]  # with those that the study left out, if they come in another file
    moved: list[Source]  # subjects of the study, whose recorded files are gone
    known: list[Source]  # subjects of the study, in the files that it has recorded
    fits: list[Study]
    covariates: pd.DataFrame  # what came with them, as in a list of files
    enrolment: Enrolment  # with no sources if there are only fits

    @classmethod
    def of(cls, study: Study, options: UpdateOptions) -> Arrivals:
        fits, others = _fits_among(options.inputs)
        for name, fitted in fits:
            _check_fitted_to(study, fitted, name)
        enrolment = _enrolment(others, study, options)
        ids = {id_key(id_): id_ for id_ in (*study.ids, *study.excluded)}
        new, moved, known = [], [], []
        for source in enrolment.sources:
            id_ = ids.get(id_key(source.id))
            recorded = None if id_ is None else stored_source(study, id_)
            if id_ is None:
                new.append(source)
            elif recorded and source.id == id_ and _are_the_same_files(recorded, source):
                known.append(source)
            elif source.id == id_ and id_ in study.excluded:
                new.append(source)
            elif source.id == id_ and recorded is None:
                moved.append(source)
            else:
                raise InputError(already_there(source.name, id_, study))
        taken = {id_key(id_): id_ for id_ in (*study.ids, *(source.id for source in enrolment.sources))}
        covariates = enrolment.covariates.loc[[source.id for source in new]]
        for name, fitted in fits:
            for id_ in (*fitted.ids, *fitted.excluded):
                if id_key(id_) in taken:
                    raise InputError(already_there(f"{id_} of {name}", taken[id_key(id_)], study))
                taken[id_key(id_)] = id_
            covariates = with_cells(covariates, fitted.covariates)
        return cls(new, moved, known, [fitted for _, fitted in fits], covariates, enrolment)

    @property
    def ids(self) -> list[str]:
        """Returns the ids of the subjects that are added."""
        fitted = [id_ for fit in self.fits for id_ in (*fit.ids, *fit.excluded)]
        return sorted([*(source.id for source in self.new), *fitted])


def with_empty_images(study: Study, arrivals: Arrivals) -> Study:
    """Returns a study of instances with the empty images among the arrivals counted too."""
    if not study.has_instances:
        return study
    known = [arrivals.enrolment.empty_images, *(part.provenance.empty_images for part in (study, *arrivals.fits))]
    empty = {name for names in known for name in names or ()} - set(study.owners)
    return replace(study, provenance=replace(study.provenance, empty_images=sorted(empty)))


def already_there(name: str, id_: str, study: Study) -> str:
    """Returns the message for an input whose id is taken."""
    if id_ not in study.ids and id_ not in study.excluded:
        return f"{name} has the same id as another input; rename one of them"
    files = recorded_place(study, id_)
    return f"{name}: the study already has the id {id_}{files and f', from {files}'}; rename it, or leave it out"


def _fits_among(inputs: Any) -> tuple[list[tuple[str, Study]], Any]:
    """Returns the results of `fit` among the inputs, each with its name, and the other inputs."""
    if isinstance(inputs, Mapping):
        return [], inputs
    items = [inputs] if isinstance(inputs, str | PathLike | Study) else list(() if inputs is None else inputs)
    fits, others = [], []
    for item in items:
        kind = read_summary(Path(item).expanduser()).get("kind") if isinstance(item, str | PathLike) else None
        if isinstance(item, Study):
            fits.append(("a fitted study", item))
        elif kind == "segmentation":
            raise InputError(
                f"{item} holds shapes that a model found, which are more ordinary than true ones; "
                f"check and correct the masks in {Path(item) / 'masks'}, and give those"
            )
        elif kind in {"fit", "study"}:
            fits.append((str(item), opened(item)))
        else:
            others.append(item)
    return fits, others


def _check_fitted_to(study: Study, fitted: Study, name: str) -> None:
    if fitted.fingerprint != study.fingerprint or not fitted.maps:
        raise InputError(f"{name} was not written by `fit` with this study; give its subjects' own files instead")
    if fitted.has_instances != study.has_instances:
        raise InputError(f"either every subject of a study comes from `label='each'`, or none; leave out {name}")
    if "uncertainty" in fitted.maps:
        raise InputError(f"{name} holds shapes that this model completed, and they would only confirm it; leave it out")


def _enrolment(inputs: Any, study: Study, options: UpdateOptions) -> Enrolment:
    """Returns the inputs as sources. The table is joined later, to the study's own subjects too."""
    if options.label is not None and is_each(options.label) != study.has_instances:
        raise InputError("either every subject of a study comes from `label='each'`, or none; leave out `label`")
    sources = Sources([])
    if len(inputs):
        sources = Sources.of(inputs, options.match, table_of(options.table), whole=study.has_instances).without(
            table_files(options.table)
        )
    # The study finds its files from the folder that it was built in.
    if study.provenance.working_folder != str(Path.cwd()):
        sources = sources.absolute()
    return Enrolment.of(sources, replace(options, table=None, id_column=None), study.is_paired, study.has_instances)


def _are_the_same_files(recorded: Source, given: Source) -> bool:
    return {path.resolve() for path in recorded.paths} == {path.resolve() for path in given.paths}
