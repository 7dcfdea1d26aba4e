"""Carrying landmarks, regions and values from one subject to all, and sampling each one's image at its points."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, dots, lengths, rms_radius, unit
from morphfield.geometry.shape import Shape, weights_at
from morphfield.imaging.views import values_at
from morphfield.io.folder import replacing
from morphfield.io.markings import Markings, Painting
from morphfield.io.meshes import write_mesh
from morphfield.io.names import file_name
from morphfield.io.notebook import Displayed
from morphfield.io.tables import write_table
from morphfield.report.transfer import transfer_page
from morphfield.study.output import object_folder, summary_of, write_report
from morphfield.study.placing import Host
from morphfield.study.reading import grey_image
from morphfield.study.study import Study
from morphfield.wording import listed

# As shares of the radius.
FARTHEST_LANDMARK, FARTHEST_PAINT = 0.1, 0.02
# In voxels, along the outward normal.
PROBES = (0, -0.7, 0.7, -1.4, -2.1)
# With more landmarks than this, the distances between them are left to the user.
MOST_MEASURED = 100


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


def _carrier(host: Host, places: FloatArray) -> sparse.csr_array:
    """(places, points): each on the object that it is nearest."""
    nearest = np.argmin([shape.distances(places) for shape in host.shapes], axis=0)
    return sparse.hstack(
        [weights_at(s, places) * (nearest == k)[:, None] for k, s in enumerate(host.shapes)], format="csr"
    )


def transferred(study: Study, host: Host | None, markings: Markings, name: str, intensities: pd.DataFrame) -> Transfer:
    points, index = np.array(list(study.points.values())), pd.Index(study.ids, name="id")
    names, places, measures = list(markings.landmarks), points[:, :0], {}
    arrays: dict[str, FloatArray] = {}
    if host and names:
        given = np.array(list(markings.landmarks.values()))
        worst = f"{name}: landmark {names[host.distances(given).argmax()]}"
        host.check(worst, given, FARTHEST_LANDMARK, lambda own: float(host.distances(own).max()))
        places = np.array(list(map(_carrier(host, given).dot, points)))
        for one, other in combinations(range(len(names) * (len(names) <= MOST_MEASURED)), 2):
            measures[f"distance {names[one]} to {names[other]}"] = lengths(places[:, one] - places[:, other])
    for painting in markings.paintings if host else ():
        if host and painting.arrays and len(painting.points):
            arrays |= _painted(host, painting, name, points, measures)

    own = places / np.array(list(study.scales.values()))[:, None, None]
    rows = pd.MultiIndex.from_product([index, names], names=["id", "landmark"])
    landmarks = pd.DataFrame(own.reshape(-1, own.shape[2]), rows, list("xyz"[: own.shape[2]]))
    summary = summary_of({"from": host and host.name}, unit=study.summary["unit"], landmarks=names, arrays=list(arrays))
    return Transfer(landmarks, pd.DataFrame(measures, index), arrays, intensities, summary)


def _painted(
    host: Host, painting: Painting, name: str, points: FloatArray, measures: dict[str, FloatArray]
) -> dict[str, FloatArray]:
    """The arrays at the points. Each region's area, or length on an outline, is added to `measures`."""
    some = painting.points[:: len(painting.points) // 5000 + 1]
    quantile = 0.0 if painting.is_solid else 0.5
    host.check(name, some, FARTHEST_PAINT, lambda own: float(np.quantile(host.distances(own), quantile)))
    tree, cells = KDTree(painting.points), host.cells
    reach = 2 * float(np.quantile(tree.query(some, 2)[0][:, 1], 0.95)) + FARTHEST_PAINT * float(
        rms_radius(host.points)
    ) * (not painting.is_solid)

    normals = np.vstack([shape.forwards().vertex_normals for shape in host.shapes])

    def at(key: str, places: FloatArray, outward: FloatArray) -> FloatArray:
        values = np.zeros((len(places), *painting.arrays[key].shape[1:]))
        # The boundary runs between painted and bare voxels, so where it is bare, those across it are tried.
        for depth in PROBES if painting.is_solid else (0,):
            gaps, nearest = tree.query(places + depth * reach / 2 * outward)
            found = painting.arrays[key][nearest].copy()
            found[gaps > reach] = 0 if painting.is_regions(key) or painting.is_solid else np.nan
            values = np.where(values == 0, found, values)
        return values

    # A cell is probed at several places, so that a region may end inside it.
    shares = np.random.default_rng(0).dirichlet(np.ones(cells.shape[1]), 24)
    sides = points[:, cells[:, 1:]] - points[:, cells[:, :1]]
    extents = np.sqrt(np.abs(np.linalg.det(sides @ sides.mT))) / (cells.shape[1] - 1)
    for key in filter(painting.is_regions, painting.arrays if len(cells) else ()):
        probes = ((shares @ each[cells]).reshape(-1, points.shape[2]) for each in (host.points, normals))
        labels = at(key, *probes).reshape(len(cells), -1)
        present = np.setdiff1d(painting.arrays[key], [0])
        for label in present:
            title = f"{'area' if points.shape[2] == 3 else 'length'} {key}" + f" {label:.0f}" * (len(present) > 1)
            measures[title] = extents @ (labels == label).mean(axis=1)
    return {key: at(key, host.points, normals) for key in painting.arrays}


def intensities_at(task: tuple[Any, FloatArray]) -> FloatArray | str:
    """NaN beyond the image; or why it cannot be used."""
    item, points = task
    try:
        image = grey_image(item)
    except InputError as error:
        return str(error)
    if image.values.ndim != points.shape[1]:
        return f"it is {image.values.ndim}D and the study is {points.shape[1]}D"
    indices = image.to_indices(points)
    within = ((indices >= -0.5) & (indices <= np.array(image.values.shape) - 0.5)).all(axis=1)
    values = values_at(type(image)(image.values.astype(float), image.axes, image.origin), points)
    return (
        np.where(within, values, np.nan)
        if within.mean() > 0.5
        else "it does not cover the shape; check that they share a space"
    )


def _write_points(path: Path, shape: Shape, space: str, arrays: dict[str, FloatArray]) -> None:
    if shape.points.shape[1] == 3:
        write_mesh(path.with_name(f"{path.name}.vtk"), shape, space, **arrays)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {name: values for name, values in arrays.items() if values.ndim == 1}
    write_table(
        path.with_name(f"{path.name}.csv"),
        pd.DataFrame(shape.points, columns=["x", "y"]).assign(**columns).set_index("x"),
    )


def write_transfer(folder: Path, study: Study, result: Transfer) -> None:
    own = np.array(list(study.scales.values()))
    marks = result.landmarks.to_numpy().reshape(len(own), -1, study.summary["dim"]) * own[:, None, None]
    on_mean = np.mean([t.inverse()(places) for t, places in zip(study.transforms.values(), marks, strict=True)], axis=0)
    drawn = result.arrays | (
        {"mean intensity": result.intensities.mean().to_numpy()} if len(result.intensities) else {}
    )
    page = transfer_page(study.model, study.summary, result.summary, on_mean, drawn, result.measurements)
    with replacing(folder, "transfer", result.summary) as staging:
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
                _write_points(
                    path, shape, study.summary["space"], {k: study.by_object(v)[name] for k, v in arrays.items()}
                )
        write_report(staging, page)
