"""Carrying what was marked on one subject to every subject."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.api.arguments import PathName, checked_output, opened, table_files
from morphfield.errors import InputError
from morphfield.execution.runner import Progress, Runner
from morphfield.io.markings import Markings, landmarks_in, read_markings
from morphfield.io.shapes import needs_native_reader
from morphfield.io.tables import Table
from morphfield.study.evidence import images_by_id, paired_images
from morphfield.study.placing import Host
from morphfield.study.study import Study
from morphfield.study.transfer import Transfer, intensities_at, transferred, write_transfer
from morphfield.wording import log


def transfer(
    study: Study | PathName,
    markings: PathName | pd.DataFrame | Mapping[str, Any] | None = None,
    *,
    subject: str | None = None,
    images: PathName | Mapping[str, Any] | None = None,
    output: PathName | None = None,
    progress: Progress | None = None,
) -> Transfer:
    """Carries landmarks, regions or values from one `subject`, or from "mean", to every subject.

    `markings` is a file, a table of landmarks, or a dictionary from name to place. With `images`, each subject's own
    image is sampled at its points.
    """
    if markings is None and images is None:
        raise InputError("there is nothing to transfer; give a file of landmarks, regions or values, or --images")
    if markings is not None and subject is None:
        raise InputError("say whose landmarks, regions or values these are, with --from ID or --from mean")
    folder, study = checked_output(output, "transfer", table_files(markings)), opened(study)
    host, dim, found = None if subject is None else Host.of(study, subject), study.summary["dim"], Markings()
    if isinstance(markings, Mapping):
        markings = pd.DataFrame([[name, *place] for name, place in markings.items()]).rename(
            columns=dict(enumerate(["landmark", *"xyz"]))
        )
    with Runner(progress=progress) as runner:
        if host and isinstance(markings, pd.DataFrame):
            found = landmarks_in(Table.of_frame(markings), host.name, dim)
        elif host and isinstance(markings, str | PathLike):
            found = runner.alone("Reading", read_markings, Path(markings).expanduser(), host.name, dim)
        name = str(next(iter(table_files(markings)), "the table"))
        result = transferred(
            study, host, found, name, pd.DataFrame() if images is None else _intensities(study, images, runner)
        )
        if folder is not None:
            write_transfer(folder, study, result)
    return result


def _intensities(study: Study, images: Any, runner: Runner) -> pd.DataFrame:
    owners = list(study.covariates.subject[list(study.ids)] if study.is_paired else study.ids)
    items = paired_images(images_by_id(images), owners)
    ids = [id_ for id_, owner in zip(study.ids, owners, strict=True) if owner in items]
    tasks = [
        (items[o], points / study.scales[id_])
        for (id_, points), o in zip(study.points.items(), owners, strict=True)
        if o in items
    ]
    native = any(isinstance(item, Path) and needs_native_reader(item) for item in items.values())
    found = runner.guarded("Sampling the images", intensities_at, tasks, lambda _: "the file is damaged", native)
    results = dict.fromkeys(study.ids, "there is none") | dict(zip(ids, found, strict=True))
    for id_, cause in results.items():
        if isinstance(cause, str):
            log.warning("the image of %s was not sampled: %s", id_, cause)
    rows = {id_: values for id_, values in results.items() if isinstance(values, np.ndarray)}
    if not rows:
        raise InputError(f"no image could be sampled ({ids[0]}: {results[ids[0]]})")
    return pd.DataFrame.from_dict(rows, orient="index").add_prefix("point_").rename_axis("id")
