"""Prints how well whole bones are found from landmarks and clouds, and one structure from others.

python benchmarks/reconstruction.py DATA [femurs|hips|sides|neighbours]...
"""

import logging
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, print_row, run_cases

import morphfield
from morphfield.geometry.arrays import centred, lengths, unit
from morphfield.geometry.procrustes import turned_onto
from morphfield.geometry.similarity import Similarity
from morphfield.io.formats import read_subject
from morphfield.models.known_points import RADIUS_OF_95

FOLDS = 4
FEMUR_MARKS = {"three landmarks": ["SGT", "LEC", "MEC"], "six landmarks": ["SGT", "LEC", "MEC", "SFH", "LT", "ICN"]}


def aligned_error(found: np.ndarray, true: np.ndarray) -> float:
    return float(lengths(turned_onto(centred(found), centred(true)) - centred(true)).mean())


def scores(found: morphfield.Study, truth: morphfield.Study, rivals: dict[str, np.ndarray]) -> list[list[float]]:
    rows = zip(found.points.items(), found.maps["uncertainty"], strict=True)
    return [
        [
            aligned_error(own, truth.points[id_]),
            aligned_error(rivals[id_], truth.points[id_]),
            (lengths(own - truth.points[id_]) < radii).mean(),
            radii.mean(),
        ]
        for (id_, own), radii in rows
    ]


def print_scores(name: str, rows: list[list[float]], rival: str) -> None:
    error, theirs, cover, radius = np.mean(rows, axis=0)
    print_row(
        f"{name} ({len(rows)})",
        f"{error:.2f} mm, and {rival} {theirs:.2f}; {cover:.1%} covered, by a radius of {radius:.1f} mm",
    )


def bones(folder: Path, work: Path, sets: dict[str, list[str]], with_clouds: bool) -> None:
    """The side is given. The rival is the mean, scaled to the same evidence."""
    files, rng = sorted((folder / "meshes").iterdir()), np.random.default_rng(0)
    table, results = pd.read_csv(folder / "landmarks.csv", dtype={"id": str}), {}
    for fold in np.array_split(files, FOLDS):
        study = morphfield.build([file for file in files if file not in fold], points=1024)
        truth, known = morphfield.fit(study, list(fold)), table[table.id.isin(study.ids)]
        sides = {
            "table": pd.DataFrame({"id": truth.ids, "hand": np.where(truth.mirrored, "other", "same")}),
            "mirror": "hand=other",
        }
        on_mean = morphfield.transfer(study, known).landmarks
        on_mean = (
            pd.concat(
                [
                    pd.DataFrame(t.inverse()(on_mean.loc[k].to_numpy()), on_mean.loc[k].index)
                    for k, t in study.transforms.items()
                ]
            )
            .groupby(level=0)
            .mean()
        )

        def scaled(ours: np.ndarray, theirs: np.ndarray, id_: str) -> np.ndarray:
            return Similarity.between(ours, theirs, truth.transforms[id_].mirrored)(study.model.mean)  # noqa: B023

        for name, marks in sets.items():
            own = table[table.id.isin(truth.ids) & table.landmark.isin(marks or table.landmark)]
            own.to_csv(work / "marks.csv", index=False)
            found = morphfield.fit(study, work / "marks.csv", partial=True, landmarks=known, **sides)
            rivals = {
                k: scaled(on_mean.loc[rows.landmark].to_numpy(), rows[list("xyz")].to_numpy(), k)
                for k, rows in own.groupby("id")
            }
            results.setdefault(name, []).extend(scores(found, truth, rivals))
        if not with_clouds:
            continue
        heights = (study.model.mean - on_mean.loc["ICN"].to_numpy()) @ unit(
            (on_mean.loc["SGT"] - on_mean.loc["ICN"]).to_numpy()
        )
        lower = rng.choice(np.flatnonzero(heights < heights.min() + np.ptp(heights) / 3), 100, replace=False)
        clouds = {}
        for id_, points in truth.points.items():
            surface = truth.shape(id_).spread_points(4000)[0]
            clouds[id_] = rng.permutation(surface[lengths(surface[:, None] - points[lower]).min(axis=1) < 8])[:100]
        started, found = time.process_time(), morphfield.fit(study, clouds, partial=True, jobs=1, **sides)
        seconds = (time.process_time() - started) / len(clouds)
        rivals = {id_: scaled(study.model.mean[lower], points[lower], id_) for id_, points in truth.points.items()}
        results.setdefault("100 points on the lower third", []).extend(scores(found, truth, rivals))
        for count in (5, 20, 100):
            for id_, points in list(truth.points.items())[:2]:
                some = rng.choice(len(points), count, replace=False)
                model = study.model.posterior(
                    dict(zip(some, points[some], strict=True)), mirrored=truth.transforms[id_].mirrored
                )
                radii = RADIUS_OF_95[3] * np.sqrt(np.einsum("m,mpd->p", model.variances, model.modes**2))
                rival = aligned_error(scaled(study.model.mean[some], points[some], id_), points)
                row = [
                    aligned_error(model.mean, points),
                    rival,
                    (lengths(model.mean - points) < radii).mean(),
                    radii.mean(),
                ]
                results.setdefault(f"posterior from {count} points", []).append(row)
    for name, rows in results.items():
        print_scores(f"{folder.name}: {name}", rows, "the scaled mean")
    if with_clouds:
        print_row("CPU seconds a cloud", against(seconds, "≤ 2"))


def femurs(data: Path, work: Path) -> None:
    bones(data / "femur", work, FEMUR_MARKS, True)


def hips(data: Path, work: Path) -> None:
    bones(data / "hip-bones", work, {"six landmarks": []}, False)


def without(missing: int, data: Path, **options: object) -> tuple[morphfield.Study, morphfield.Study, morphfield.Study]:
    """A study of 24 brains, and 8 others with and without one label."""
    files = sorted((data / "subcortical/labels").iterdir())
    study, new = (
        morphfield.build(files[:24], points=400, **options),
        {file.name[:6]: read_subject(file)[0] for file in files[24:32]},
    )
    lacking = {id_: replace(own, values=own.values * (own.values != missing)) for id_, own in new.items()}
    return study, morphfield.fit(study, new), morphfield.fit(study, lacking, partial=True)


def sides(data: Path, work: Path) -> None:
    _, truth, found = without(21, data, pair="hippocampus=20,21")
    rivals = {id_: truth.points[id_.replace("right", "left")] * [-1, 1, 1] for id_ in found.ids}
    rows = [row for row, id_ in zip(scores(found, truth, rivals), found.ids, strict=True) if id_.endswith("right")]
    print_scores("a right hippocampus from the left", rows, "the mirrored left")


def neighbours(data: Path, work: Path) -> None:
    study, truth, found = without(13, data, label=["putamen=11", "pallidus=13", "thalamus=16"])
    radii = [study.by_object(own)["pallidus"] for own in found.maps["uncertainty"]]
    part = replace(found.part("pallidus"), maps={"uncertainty": np.array(radii)})
    rivals = dict.fromkeys(found.ids, study.part("pallidus").model.mean)
    print_scores("the pallidus from its neighbours", scores(part, truth.part("pallidus"), rivals), "the mean")


if __name__ == "__main__":
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    run_cases(__doc__, femurs, hips, sides, neighbours)
