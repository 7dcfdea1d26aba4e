"""Carrying what was marked on some subjects to every subject."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.annotations.hosts import Host, marked_subjects
from morphfield.annotations.landmarks import Placed, placed_everywhere
from morphfield.annotations.painted_regions import MOST_MEASURED, intensities_at, painted
from morphfield.cohort.images import images_by_id, paired_images
from morphfield.covariates.selection import several
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, dots, lengths, unit
from morphfield.grooming.subject import Y_UP
from morphfield.io.folder import checked_output
from morphfield.io.formats import needs_native_reader, write_shape
from morphfield.io.landmarks.markups import write_markups
from morphfield.io.markings import Markings
from morphfield.io.names import file_name
from morphfield.io.notebook import Displayed
from morphfield.io.tables.table import table_files, write_table
from morphfield.models.places import cell_extents
from morphfield.options.commands import TransferOptions
from morphfield.options.declaration import task
from morphfield.report.transfer import subjects_data, transfer_page
from morphfield.storage.model_file import opened
from morphfield.storage.result_file import write_result_file
from morphfield.storage.results import object_folder, result_folder, summary_of
from morphfield.study.canvas import Canvas
from morphfield.study.study import Study
from morphfield.wording import listed, log


@dataclass(frozen=True, repr=False)
class Transfer(Displayed):
    """What `transfer` carried to every subject, and measured there."""

    landmarks: pd.DataFrame  # as landmarks.csv, indexed by id and landmark, in each file's own coordinates
    measurements: pd.DataFrame  # as measurements.csv, indexed by id
    arrays: dict[str, FloatArray]  # regions and values at the corresponding points; NaN where nothing was painted
    intensities: pd.DataFrame  # as intensities.csv: a row for each id, and a column for each point
    summary: dict[str, Any]
    errors: pd.Series  # as errors.csv, by id and landmark: each marked subject's, when the others place it
    on_mean: FloatArray  # (landmarks, dim): where they lie on the mean shape
    canvas: Canvas
    # With the rows of `errors`: where the other marked subjects put each landmark, in each file's own coordinates.
    predicted: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        return f"<Transfer of {len(self.summary['landmarks'])} landmarks and {len(self.arrays)} arrays>"

    def _shown(self) -> pd.DataFrame:
        return self.measurements

    def angle(self, one: str, apex: str, other: str) -> pd.Series:
        """Returns for each subject the angle at the landmark `apex`, in degrees."""
        if unknown := {one, apex, other} - set(self.summary["landmarks"]):
            raise InputError(f"there is no landmark '{min(unknown)}'; they are {listed(self.summary['landmarks'], 30)}")
        centre = self.landmarks.xs(apex, level="landmark")
        arms = [unit((self.landmarks.xs(end, level="landmark") - centre).to_numpy()) for end in (one, other)]
        return pd.Series(np.degrees(np.arccos(np.clip(dots(*arms), -1, 1))), centre.index, name=f"{one}-{apex}-{other}")


@task(TransferOptions)
def transfer(options: TransferOptions) -> Transfer:
    """Carries landmarks, regions or values from a `subject`, or from "mean", to every subject.

    The landmarks of several subjects are combined. With `images`, each subject's own image is sampled at its points.
    """
    markings, images = options.markings, options.images
    if markings is None and images is None:
        raise InputError("there is nothing to transfer; give a file of landmarks, regions or values, or `images`")
    folder = checked_output(options.output, "transfer", table_files(markings))
    study = opened(options.study)
    with Runner(progress=options.progress) as runner:
        marked = [] if markings is None else marked_subjects(study, markings, several(options.subject), runner)
        intensities = pd.DataFrame() if images is None else _intensities(study, images, runner)
        result = _transferred(study, marked, intensities, runner)
        if folder is not None:
            _write_transfer(folder, study, result)
    return result


def _intensities(study: Study, images: Any, runner: Runner) -> pd.DataFrame:
    """Returns each subject's image sampled at its points, with a row for each id and a column for each point."""
    owners = list(study.owners[list(study.ids)])
    items = paired_images(images_by_id(images), owners)
    ids = [id_ for id_, owner in zip(study.ids, owners, strict=True) if owner in items]
    tasks = [
        (items[owner], points / study.scales[id_])
        for (id_, points), owner in zip(study.points.items(), owners, strict=True)
        if owner in items
    ]
    native = any(isinstance(item, Path) and needs_native_reader(item) for item in items.values())
    outcomes = runner.guarded("Sampling the images", partial(intensities_at, study.space.space), tasks, native)
    results = dict.fromkeys(study.ids, "there is none") | {
        id_: "the file is damaged" if outcome is None else outcome for id_, outcome in zip(ids, outcomes, strict=True)
    }
    for id_, cause in results.items():
        if isinstance(cause, str):
            log.warning("the image of %s was not sampled: %s", id_, cause)
    rows = {id_: values for id_, values in results.items() if isinstance(values, np.ndarray)}
    if not rows:
        raise InputError(f"no image could be sampled ({ids[0]}: {results[ids[0]]})")
    return pd.DataFrame.from_dict(rows, orient="index").add_prefix("point_").rename_axis("id")


def _transferred(
    study: Study, marked: list[tuple[Host, str, Markings]], intensities: pd.DataFrame, runner: Runner
) -> Transfer:
    """Carries the markings to every subject, and measures the distances and regions on each."""
    points = np.array(list(study.points.values()))
    index = pd.Index(study.ids, name="id")
    placed = Placed([], points[:, :0], pd.Series(name="error", dtype=float), points[0, :0])
    measures = {}
    if landmarked := [(host, file, markings.landmarks) for host, file, markings in marked if markings.landmarks]:
        placed = placed_everywhere(study, landmarked, runner)
    names = placed.names
    places = placed.places * np.array(list(study.scales.values()))[:, None, None]
    if len(names) <= MOST_MEASURED:
        for first, second in combinations(range(len(names)), 2):
            measures[f"distance {names[first]} to {names[second]}"] = lengths(places[:, first] - places[:, second])
    arrays: dict[str, FloatArray] = {}
    for host, file, markings in marked:
        for painting in markings.paintings:
            if painting.arrays and len(painting.points):
                values, regions = painted(host, painting, file)
                arrays |= values
                extents = np.array([cell_extents(subject_points[host.cells]) for subject_points in points if regions])
                kind = "area" if study.dim == 3 else "length"
                measures |= {f"{kind} {name}": extents @ shares for name, shares in regions.items()}

    rows = pd.MultiIndex.from_product([index, names], names=["id", "landmark"])
    landmarks = pd.DataFrame(placed.places.reshape(-1, study.dim), rows, list("xyz"[: study.dim]))
    figures: dict[str, Any] = {
        f"error_by_{key}": placed.errors.groupby(level=level, sort=False).mean().to_dict()
        for key, level in {"subject": "id", "landmark": "landmark"}.items()
        if len(placed.errors)
    }
    predicted = pd.DataFrame()
    if len(placed.errors):
        predicted = pd.DataFrame(placed.predicted, placed.errors.index, landmarks.columns)
        worst_id, worst_landmark = placed.errors.index[int(placed.errors.argmax())]
        figures["worst"] = {"id": worst_id, "landmark": worst_landmark, "error": float(placed.errors.max())}
    if len(intensities):
        figures["images_sampled"] = len(intensities)
    hosts = [host.name for host, _, _ in marked]
    settings = {"from": hosts if len(hosts) > 1 else next(iter(hosts), None)}
    summary = summary_of(
        settings, unit=study.space.unit, landmarks=names, arrays=list(arrays), **figures, **study.verdicts
    )
    on_mean = np.mean(
        [
            to_own.inverse()(subject_places)
            for to_own, subject_places in zip(study.transforms.values(), places, strict=True)
        ],
        axis=0,
    )
    canvas = Canvas.of(study)
    if study.dim == 2 and len(intensities) and study.space.space != Y_UP:
        canvas = replace(canvas, y_down=True)
    return Transfer(
        landmarks,
        pd.DataFrame(measures, index),
        arrays,
        intensities,
        summary,
        placed.errors,
        on_mean,
        canvas,
        predicted,
    )


def _write_transfer(folder: Path, study: Study, result: Transfer) -> None:
    drawn = dict(result.arrays)
    if len(result.intensities):
        drawn["mean intensity"] = result.intensities.mean().to_numpy()
    subjects = subjects_data(study, result.landmarks, result.predicted, result.errors) if result.on_mean.size else None
    page = transfer_page(
        result.canvas, result.summary, result.on_mean, drawn, result.measurements, result.errors, subjects
    )
    with result_folder(folder, "transfer", result.summary, page) as staging:
        write_result_file(staging, result)
        for name, table in {
            "landmarks": result.landmarks,
            "measurements": result.measurements,
            "intensities": result.intensities,
            "errors": result.errors.to_frame(),
        }.items():
            if table.size:
                write_table(staging / f"{name}.csv", table)
        if result.on_mean.size and study.dim == 3:
            for id_ in study.ids:
                path = staging / "markups" / file_name(id_, ".mrk.json")
                places = result.landmarks.loc[[id_]].to_numpy()
                write_markups(path, places, result.summary["landmarks"], study.space.space)
        if drawn:
            for id_, points in study.points.items():
                arrays = dict(result.arrays)
                if id_ in result.intensities.index:
                    arrays["intensity"] = result.intensities.loc[id_].to_numpy()
                for name, shape in study.shapes_of(points / study.scales[id_], study.transforms[id_].mirrored).items():
                    place = object_folder(staging / "points", name, study.objects)
                    object_arrays = {key: study.by_object(values)[name] for key, values in arrays.items()}
                    write_shape(place, id_, shape, study.space.space, arrays=object_arrays)
