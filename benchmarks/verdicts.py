"""Prints who is left out of real cohorts, how many planted errors are caught, and how well cut femurs are modelled.

python benchmarks/verdicts.py DATA [real|planted|femurs]...
"""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, print_row, run_cases

import morphfield
from morphfield.geometry.plane import Plane
from morphfield.geometry.raster import grid_around, inside
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.shapes import read_subject
from morphfield.regions.ends import boundary_of
from morphfield.regions.region import clipped

REAL: dict[str, dict[str, object]] = {
    "hippocampus/labels": {},
    "epilepsy/meshes": {},
    "callosum/masks": {},
    "subcortical/labels": {"label": 22},
    "flakes/2D-Upper-view.TPS": {},
    "rats/landmarks.csv": {"method": "given"},
    "bottles/outlines": {},
    "hands/outlines": {},
}


def real(data: Path, work: Path) -> None:
    """The cohorts of accuracy.py are not here, since the scorer refuses them if anyone is left out."""
    for folder, options in REAL.items():
        study = morphfield.build(data / folder, output=work / folder.partition("/")[0], **options)
        causes = "; ".join(f"{id_} {own.note}" for id_, own in study.excluded.items())
        whole = "a region" if "region" in study.summary else "whole"
        print_row(folder, f"{len(study.excluded)} of {len(study.subjects)} left out, {whole}. {causes}")


def shapes_in(folder: Path, count: int, **settings: object) -> list[Shape]:
    return [groom(read_subject(f)[0], GroomingSettings(**settings)).shape for f in sorted(folder.iterdir())[:count]]


def errors_from(shape: Shape, other: Shape) -> dict[str, Shape]:
    """The other structure is brought to the same size. The merged object is two copies that overlap at an angle."""
    (centre, radius), (theirs, size) = shape.centre_and_radius(), other.centre_and_radius()
    axes, dim = boundary_of(shape).principal_axes, len(centre)
    heights = shape.points @ axes[-1]
    turn = axes.T @ Similarity.exp(np.array([0, 0, 0.8, 0] if dim == 2 else [0, 0, 0, 0.8, 0, 0, 0])).rotation @ axes
    pivot = centre + 0.3 * radius * axes[-1]
    twin = shape.transformed(Similarity(turn, 1.0, pivot - turn @ pivot))
    grid = grid_around(np.vstack([shape.points, twin.points]), radius / 40)
    union = replace(grid, values=inside(shape, grid) | inside(twin, grid))
    return {
        "×10": shape.moved(10 * shape.points),
        "÷25.4": shape.moved(shape.points / 25.4),
        "another structure": other.moved((other.points - theirs) * radius / size + centre),
        "a third cut off": clipped(shape, Plane(axes[-1] * (heights.max() - np.ptp(heights) / 3), axes[-1])),
        "two merged": groom(union, GroomingSettings(piece="largest")).shape,
    }


def planted(data: Path, work: Path) -> None:
    cohorts = {
        "hippocampi": (
            shapes_in(data / "hippocampus/labels", 16),
            shapes_in(data / "subcortical/labels", 1, labels=(11,)),
        ),
        "femurs": (shapes_in(data / "femur/meshes", 9), shapes_in(data / "hip-bones/meshes", 1)),
        "bottles": (shapes_in(data / "bottles/outlines", 40), shapes_in(data / "callosum/masks", 1)),
    }
    for name, ((*shapes, last), (other,)) in cohorts.items():
        known = {f"s{k:02}": shape for k, shape in enumerate(shapes)}
        clean, missed, worst = morphfield.build(known), [], 0.0
        for kind, error in (errors := errors_from(last, other)).items():
            study = morphfield.build(known | {"x": error})
            missed += [kind] * (list(study.excluded) != ["x"])
            worst = max(worst, np.abs(study.model.variances[:5] / clean.model.variances[:5] - 1).max())
        failed = (
            morphfield.fit(clean, dict(zip("abcde", errors.values(), strict=True))).subjects.status == "failed"
        ).sum()
        print_row(
            name,
            f"missed: {', '.join(missed) or 'none'}; variances off by {against(worst, '≤ 0.05')}; "
            f"fit fails {failed} of 5",
        )


def femurs(data: Path, work: Path) -> None:
    """Each is cut across its own long axis, 110 to 200 mm below its top, or at 110 mm for its size."""
    table, rng = pd.read_csv(data / "femur/landmarks.csv", dtype={"id": str}), np.random.default_rng(0)
    ids = [file.stem for file in sorted((data / "femur/meshes").iterdir())]
    bones = dict(zip(ids, shapes_in(data / "femur/meshes", 20), strict=True))
    depths = dict(zip(ids, rng.permutation(np.linspace(110, 200, 20)), strict=True))

    def cut(id_: str, depth: float, kind: str = "capped") -> object:
        bone, down = bones[id_], boundary_of(bones[id_]).principal_axes[-1]
        head = table[(table.id == id_) & (table.landmark == "SFH")][list("xyz")].to_numpy()[0]
        down = down * np.sign(down @ (bone.points.mean(axis=0) - head))
        if kind == "masks":
            down = np.rint(down)
            grid = grid_around(bone.points[(bone.points - head) @ down < depth], 1.0)
            grid = (
                grid
                if (grid.origin - head) @ down < 0
                else replace(grid, values=grid.values[..., 4:], origin=grid.to_world(np.array([0, 0, 4])))
            )
            return replace(grid, values=inside(bone, grid).astype(np.uint8))
        part = clipped(bone, plane := Plane(head + depth * down, down))
        return part.with_faces(part.faces[plane.heights(part.face_centres) < -1e-3]) if kind == "open" else part

    def spread(study: morphfield.Study) -> float:
        return float(study.model.variances.sum() / len(study.model.mean))

    alike = spread(morphfield.build({id_: cut(id_, 110) for id_ in ids}, region="whole"))
    for kind in ("capped", "open", "masks"):
        study = morphfield.build({id_: cut(id_, depths[id_], kind) for id_ in ids}, output=work / f"femurs-{kind}")
        marks = {id_: own.set_index("landmark")[list("xyz")] for id_, own in table.groupby("id")}
        near = pd.concat(
            [pd.Series(study.shape(id_).distances(marks[id_].to_numpy()), marks[id_].index) for id_ in study.ids],
            axis=1,
        )
        shared = table[table.landmark.isin(near.index[near.max(axis=1) < 4]) & table.id.isin(study.ids)]
        error = morphfield.transfer(study, shared).errors.mean()
        print_row(
            f"{kind}: {len(study.ids)} femurs",
            f"variance {against(spread(study) / alike, '≤ 1.5')} times that of bones cut alike; "
            f"{shared.landmark.nunique()} landmarks within "
            f"{against(error, '≤ 2.6')} mm; {against(study.summary['region']['kept'][1], '≥ 0.9')} of the "
            "shortest is kept",
        )


if __name__ == "__main__":
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    run_cases(__doc__, real, planted, femurs)
