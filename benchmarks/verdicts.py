"""Prints who is left out of real cohorts or is an outlier, what errors are caught, and how cut femurs are modelled.

python benchmarks/verdicts.py DATA [real|young_rats|planted|spreads|dents|femurs]...
"""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, print_row, run_cases

import morphfield
from morphfield.geometry.arrays import lengths, rms_radius
from morphfield.geometry.plane import Plane
from morphfield.geometry.raster import grid_around, inside
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.formats import read_subject
from morphfield.regions.ends import boundary_of
from morphfield.regions.region import clipped

REAL: dict[str, dict[str, object]] = {
    **{
        f"{name}/outlines": {}
        for name in (
            "leaves",
            "mixed-leaves",
            "right-lungs",
            "heart-shadows",
            "drawn-hearts",
            "hands",
            "bottles",
            "cells",
        )
    },
    "flakes/2D-Upper-view.TPS": {},
    "callosum/masks": {},
    "rats/landmarks.csv": {},
    **{
        f"geomorph/{name}/landmarks.csv": {}
        for name in ("hummingbirds", "lizards", "mosquito", "plethShapeFood", "plethodon", "plethspecies", "scallops")
    },
    **{
        f"{name}/labels": {}
        for name in ("aortas", "pancreases", "stomachs", "hippocampus", "left-atria", "tracheas", "hearts", "spine-ct")
    },
    **{
        f"{name}/meshes": {}
        for name in ("femur", "hip-bones", "vertebrae", "sacra", "livers", "molars", "aortic-arches", "epilepsy")
    },
    "mouse-skulls/meshes": {},
    "subcortical/labels": {"label": 22},
    "kidneys/labels": {"label": 1, "piece": "left"},
}
CUTS = {"capped": "shared", "open": "auto", "masks": "auto"}
TRIALS = 300


def real(data: Path, work: Path) -> None:
    for folder, options in REAL.items():
        table = (data / folder).with_name("subjects.csv")
        study = morphfield.build(data / folder, table=table if table.exists() else None, **options)
        causes = "; ".join(f"{id_} {own.note}" for id_, own in study.excluded.items())
        whole, outliers = "a region" if "region" in study.summary else "whole", list(study.verdicts["outliers"])
        print_row(
            folder,
            f"{len(study.excluded)} of {len(study.subjects)} left out, {whole}; outliers {outliers or 'none'}; "
            f"individuals by {study.settings.person or 'row'}. {causes}",
        )


def young_rats(data: Path, work: Path) -> None:
    """Each rat of a week or two, in turn, among those of 90 days and more."""
    rats = morphfield.build(data / "rats/landmarks.csv", table=data / "rats/subjects.csv")
    days = rats.covariates.day
    adults = {id_: rats.points[id_] for id_ in days.index[days >= 90]}
    rows = pd.DataFrame(
        morphfield.build(adults | {id_: rats.points[id_]}, kind="landmarks").subjects.loc[id_]
        for id_ in days.index[days <= 14]
    )
    print_row(
        f"{len(rows)} young rats",
        f"{against((rows.status == 'excluded').sum(), '≤ 0')} left out; {rows.outlier.sum()} outliers",
    )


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
            missed += [kind] * ("x" not in {*study.excluded, *study.verdicts["outliers"]})
            worst = max(worst, np.abs(study.model.variances[:5] / clean.model.variances[:5] - 1).max())
        fitted = morphfield.fit(clean, dict(zip("abcde", errors.values(), strict=True))).subjects
        caught = ((fitted.status == "failed") | fitted.outlier).sum()
        print_row(
            name,
            f"missed: {', '.join(missed) or 'none'}; variances off by {against(worst, '≤ 0.05')}; "
            f"fit catches {caught} of 5",
        )


def spreads(data: Path, work: Path) -> None:
    """Groups of 10 and 30 lizards, of which the smaller has three times the spread, and perhaps another mean."""
    lizards, rng = morphfield.build(data / "geomorph/lizards/landmarks.csv"), np.random.default_rng(0)
    mean = lizards.model.mean
    residuals = lizards.model.superimpose(np.array(list(lizards.points.values())))[::2] - mean
    ids, is_wide = [f"s{k:02}" for k in range(40)], np.arange(40) < 10
    table = pd.DataFrame({"id": ids, "group": np.where(is_wide, "wide", "narrow")})
    for name, effect in (("no effect", 0.0), ("an effect", 1.3)):
        found, outliers = [], []
        for _ in range(TRIALS):
            *drawn, shift = rng.permutation(residuals)[:41] * rng.choice([-1, 1], (41, 1, 1))
            shapes = dict(
                zip(
                    ids,
                    mean + np.where(is_wide[:, None, None], 3 * np.array(drawn) + effect * shift, drawn),
                    strict=True,
                )
            )
            studies = [morphfield.build(shapes, kind="landmarks", table=table, include=who) for who in ((), "all")]
            tests = [morphfield.compare(study, test="group", permutations=199).tests for study in studies]
            found.append([each.p_corrected[each.level == "shape"].item() < 0.05 for each in tests])
            outliers.append(len(studies[0].verdicts["outliers"]))
        default, everyone = np.mean(found, axis=0)
        print_row(
            f"unequal spread, {name}",
            f"found in {default:.1%}, and with include all in {everyone:.1%}; {np.mean(outliers):.1f} outliers a study",
        )


def dents(data: Path, work: Path) -> None:
    """Half of 200 callosa or 130 hippocampi get one dent on their points, and the rest of the map should be empty."""
    rng = np.random.default_rng(0)
    for name, files in (("callosum/masks", slice(200)), ("hippocampus/labels", slice(None))):
        study = morphfield.build(sorted((data / name).iterdir())[files])
        item, radius = study.objects["shape"], rms_radius(study.model.mean)
        alarms, strays, hits = [], [], []
        for trial in range(TRIALS // 2):
            groups = rng.permutation(len(study.ids)) % 2
            table = pd.DataFrame({"id": study.ids, "group": groups})
            apart = lengths(study.model.mean - rng.choice(study.model.mean)) / radius
            depths = (
                0.2 * item.column("size")[:, None] * np.exp(-((apart / 0.3) ** 2)) * groups[:, None] * (trial % 3 == 0)
            )
            normals = np.array([study.shape(id_).vertex_normals for id_ in study.ids])
            dented = replace(study, objects={"shape": replace(item, points=item.points - depths[..., None] * normals)})
            tests = morphfield.compare(dented, test="group", table=table, permutations=199).tests
            found = (tests.p_corrected[tests.level == "point"] < 0.05).to_numpy()
            if trial % 3:
                alarms.append(found.any())
            else:
                hits.append(found[apart.argmin()])
                strays.append(found[apart > 0.9].sum() / len(found))
        print_row(
            f"dents in {name}",
            f"found in {np.mean(hits):.0%}; {np.mean(strays):.1%} of the boundary is found far from it; with no dent, "
            f"false alarms in {np.mean(alarms):.0%}",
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
    for kind, region in CUTS.items():
        study = morphfield.build(
            {id_: cut(id_, depths[id_], kind) for id_ in ids}, region=region, output=work / f"femurs-{kind}"
        )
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
    run_cases(__doc__, real, young_rats, planted, spreads, dents, femurs)
