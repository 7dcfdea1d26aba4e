"""Carrying what was marked on one subject to every subject."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.cohort.images import images_by_id, paired_images
from morphfield.covariates.table import apart_from
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, dots, lengths, unit
from morphfield.geometry.shape import Shape
from morphfield.io.folder import checked_output
from morphfield.io.markings import Markings, landmarks_in, read_markings
from morphfield.io.meshes import write_mesh
from morphfield.io.names import file_name
from morphfield.io.notebook import Displayed
from morphfield.io.shapes import needs_native_reader
from morphfield.io.tables import Table, table_files, write_table
from morphfield.options.declaration import task
from morphfield.options.groups import TransferOptions
from morphfield.pipeline.carrying import FARTHEST_LANDMARK, MOST_MEASURED, carrier_to, intensities_at, painted
from morphfield.pipeline.placing import Host
from morphfield.report.transfer import transfer_page
from morphfield.storage.model_file import opened
from morphfield.storage.results import object_folder, result_folder, summary_of
from morphfield.study.study import Study
from morphfield.wording import listed, log


@dataclass(frozen=True, repr=False)
class Transfer(Displayed):
    landmarks: pd.DataFrame  # as landmarks.csv, indexed by id and landmark, in each file's own coordinates
    measurements: pd.DataFrame  # as measurements.csv, indexed by id
    arrays: dict[str, FloatArray]  # regions and values at the corresponding points; NaN where nothing was painted
    intensities: pd.DataFrame  # as intensities.csv: a row for each id, and a column for each point
    summary: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Transfer of {len(self.summary['landmarks'])} landmarks and {len(self.arrays)} arrays>"

    def _shown(self) -> pd.DataFrame:
        return self.measurements

    def angle(self, one: str, apex: str, other: str) -> pd.Series:
        """In degrees, at the landmark `apex`, for each subject."""
        if unknown := {one, apex, other} - set(self.summary["landmarks"]):
            raise InputError(f"there is no landmark '{min(unknown)}'; they are {listed(self.summary['landmarks'], 30)}")
        centre = self.landmarks.xs(apex, level="landmark")
        arms = [unit((self.landmarks.xs(end, level="landmark") - centre).to_numpy()) for end in (one, other)]
        return pd.Series(np.degrees(np.arccos(np.clip(dots(*arms), -1, 1))), centre.index, name=f"{one}-{apex}-{other}")


@task(TransferOptions)
def transfer(options: TransferOptions) -> Transfer:
    """Carries landmarks, regions or values from one `subject`, or from "mean", to every subject.

    With `images`, each subject's own image is sampled at its points.
    """
    markings, subject, images = options.markings, options.subject, options.images
    if markings is None and images is None:
        raise InputError("there is nothing to transfer; give a file of landmarks, regions or values, or `images`")
    if markings is not None and subject is None:
        raise InputError("say whose landmarks, regions or values these are, with `subject`, an id or mean")
    folder, study = checked_output(options.output, "transfer", table_files(markings)), opened(options.study)
    host, dim, found = None if subject is None else Host.of(study, subject), study.dim, Markings()
    if isinstance(markings, Mapping):
        markings = pd.DataFrame([[name, *place] for name, place in markings.items()]).rename(
            columns=dict(enumerate(["landmark", *"xyz"]))
        )
    with Runner(progress=options.progress) as runner:
        if host and isinstance(markings, pd.DataFrame):
            found = landmarks_in(Table.of_frame(markings), host.name, dim)
        elif host and isinstance(markings, str | PathLike):
            found = runner.alone("Reading", read_markings, Path(markings).expanduser(), host.name, dim)
        name = str(next(iter(table_files(markings)), "the table"))
        result = _transferred(
            study, host, found, name, pd.DataFrame() if images is None else _intensities(study, images, runner)
        )
        if folder is not None:
            _write(folder, study, result)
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
    found = runner.guarded("Sampling the images", intensities_at, tasks, native)
    results = dict.fromkeys(study.ids, "there is none") | {
        id_: "the file is damaged" if own is None else own for id_, own in zip(ids, found, strict=True)
    }
    for id_, cause in results.items():
        if isinstance(cause, str):
            log.warning("the image of %s was not sampled: %s", id_, cause)
    rows = {id_: values for id_, values in results.items() if isinstance(values, np.ndarray)}
    if not rows:
        raise InputError(f"no image could be sampled ({ids[0]}: {results[ids[0]]})")
    return pd.DataFrame.from_dict(rows, orient="index").add_prefix("point_").rename_axis("id")


def _transferred(study: Study, host: Host | None, markings: Markings, name: str, intensities: pd.DataFrame) -> Transfer:
    points, index = np.array(list(study.points.values())), pd.Index(study.ids, name="id")
    names, places, measures = list(markings.landmarks), points[:, :0], {}
    arrays: dict[str, FloatArray] = {}
    if host and names:
        given = np.array(list(markings.landmarks.values()))
        worst = f"{name}: landmark {names[host.distances(given).argmax()]}"
        host.check(worst, given, FARTHEST_LANDMARK, lambda own: float(host.distances(own).max()))
        places = np.array(list(map(carrier_to(host, given).dot, points)))
        for one, other in combinations(range(len(names) * (len(names) <= MOST_MEASURED)), 2):
            measures[f"distance {names[one]} to {names[other]}"] = lengths(places[:, one] - places[:, other])
    for painting in markings.paintings if host else ():
        if host and painting.arrays and len(painting.points):
            arrays |= painted(host, painting, name, points, measures)

    own = places / np.array(list(study.scales.values()))[:, None, None]
    rows = pd.MultiIndex.from_product([index, names], names=["id", "landmark"])
    landmarks = pd.DataFrame(own.reshape(-1, own.shape[2]), rows, list("xyz"[: own.shape[2]]))
    summary = summary_of({"from": host and host.name}, unit=study.space.unit, landmarks=names, arrays=list(arrays))
    return Transfer(landmarks, pd.DataFrame(measures, index), arrays, intensities, summary)


def _write_points(path: Path, shape: Shape, space: str, arrays: dict[str, FloatArray]) -> None:
    if shape.points.shape[1] == 3:
        write_mesh(path.with_name(f"{path.name}.vtk"), shape, space, arrays)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {name: values for name, values in arrays.items() if values.ndim == 1}
    write_table(
        path.with_name(f"{path.name}.csv"),
        pd.DataFrame(shape.points, columns=["x", "y"])
        .join(apart_from(pd.DataFrame(columns, range(len(shape.points))), {"x", "y"}))
        .set_index("x"),
    )


def _write(folder: Path, study: Study, result: Transfer) -> None:
    own = np.array(list(study.scales.values()))
    marks = result.landmarks.to_numpy().reshape(len(own), -1, study.dim) * own[:, None, None]
    on_mean = np.mean([t.inverse()(places) for t, places in zip(study.transforms.values(), marks, strict=True)], axis=0)
    drawn = result.arrays | (
        {"mean intensity": result.intensities.mean().to_numpy()} if len(result.intensities) else {}
    )
    page = transfer_page(study, result.summary, on_mean, drawn, result.measurements)
    with result_folder(folder, "transfer", result.summary, page) as staging:
        for name, table in {
            "landmarks": result.landmarks,
            "measurements": result.measurements,
            "intensities": result.intensities,
        }.items():
            if table.size:
                write_table(staging / f"{name}.csv", table)
        for id_, points in study.points.items() if drawn else ():
            arrays = result.arrays | (
                {"intensity": result.intensities.loc[id_].to_numpy()} if id_ in result.intensities.index else {}
            )
            for name, shape in study.shapes_of(points / study.scales[id_], study.transforms[id_].mirrored).items():
                path = object_folder(staging / "points", name, study.objects) / file_name(id_, "")
                _write_points(path, shape, study.space.space, {k: study.by_object(v)[name] for k, v in arrays.items()})
