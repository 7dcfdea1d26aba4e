#!/usr/bin/env python3
"""Adding subjects to a study, and correcting a wrong match with pins."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, built, print_row, run_cases, run_morphfield, second_run
from scipy.linalg import subspace_angles
from scipy.spatial.transform import Rotation

import morphfield
from morphfield.geometry.arrays import lengths
from morphfield.geometry.shape import weights_at


def cpu_seconds(function, *arguments, **options) -> float:
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def score_angles(study: morphfield.Study, other: morphfield.Study) -> np.ndarray:
    """Returns the principal angles in degrees between the spans of the first five scores of the study's subjects."""
    scores = [model.scores.loc[list(study.ids)].iloc[:, :5] for model in (study, other)]
    return np.degrees(subspace_angles(*(table - table.mean() for table in scores)))


def added(data: Path, work: Path) -> None:
    files = sorted((data / "hippocampus" / "labels").iterdir())
    new = files[12::13]
    study = built(work / "hippocampi-120", *(file for file in files if file not in new))
    build = second_run("build", *files, "--jobs", 1, "-o", work / "hippocampi-130").cpu_seconds
    update = second_run("update", study, *new, "--jobs", 1, "-o", work / "hippocampi-updated").cpu_seconds
    rebuilt, updated = (morphfield.load(work / name) for name in ("hippocampi-130", "hippocampi-updated"))
    in_python = cpu_seconds(morphfield.update, study, new, jobs=1, output=work / "hippocampi-updated")
    in_python /= cpu_seconds(morphfield.build, files, jobs=1, output=work / "hippocampi-in-python")
    print_row(
        "10 hippocampi added to 120",
        f"{update:.1f} s against {build:.1f} s: {against(update / build, '≤ 0.2')}; "
        f"with the libraries loaded {in_python:.2f}",
    )
    angles = score_angles(updated, rebuilt)
    print_row(
        "Their first five scores, against a new build's",
        f"largest angle {against(angles.max(), '≤ 10')}, median {np.median(angles):.0f}; "
        f"between the builds of 120 and 130 {score_angles(morphfield.load(study), rebuilt).max():.0f}; "
        f"variances of modes 5 to 7 {rebuilt.model.variances[4:7].round()}",
    )


def corrected(data: Path, work: Path) -> None:
    """Each pin joins a landmark on the subject to the point nearest that landmark on the subjects that are right."""
    folder = built(work / "molars", data / "molars" / "meshes")
    study, rng = morphfield.load(folder), np.random.default_rng(0)
    table = pd.read_csv(data / "molars" / "landmarks.csv").set_index(["id", "landmark"]).sort_index()
    marks = {id_: table.loc[id_].to_numpy() for id_ in study.ids}
    chosen = rng.choice(study.ids, 10, replace=False).tolist()
    others = [id_ for id_ in study.ids if id_ not in chosen]
    weights = {id_: weights_at(study.shape(id_), marks[id_]) for id_ in others}

    def errors(result: morphfield.Study, id_: str) -> np.ndarray:
        carried = np.mean([weights[other] @ result.points[id_] for other in others if other != id_], axis=0)
        return lengths(carried - marks[id_])

    def updated(source: Path, name: str, subjects: dict) -> morphfield.Study:
        (work / f"{name}.json").write_text(json.dumps({"subjects": subjects}))
        run_morphfield("update", source, "--corrections", work / f"{name}.json", "-o", work / name)
        return morphfield.load(work / name)

    def wrong_pose(id_: str) -> list:
        axis = rng.normal(size=3)
        turn = Rotation.from_rotvec(axis / np.linalg.norm(axis) * rng.uniform(np.pi / 2, np.pi)).as_matrix()
        return (rng.choice([-1, 1]) * study.transforms[id_].rotation @ turn).tolist()

    wrong = updated(folder, "molars-wrong", {id_: {"pose": wrong_pose(id_), "use": True} for id_ in chosen})
    on_mean = np.mean([weights[id_] @ study.model.mean for id_ in others], axis=0)
    points = lengths(on_mean[:, None] - study.model.mean).argmin(axis=1)
    pinned = {id_: rng.choice(len(points), 4, replace=False) for id_ in chosen}
    pins = {
        id_: {"pins": [{"point": int(points[k]), "at": marks[id_][k].tolist()} for k in pinned[id_]]} for id_ in chosen
    }
    right = updated(work / "molars-wrong", "molars-right", pins)
    median = np.median([errors(study, id_).mean() for id_ in others])
    as_built, forced, after = (
        np.array([np.delete(errors(result, id_), pinned[id_]).mean() for id_ in chosen]) / median
        for result in (study, wrong, right)
    )
    print_row(
        "Ten molars, corrected with four pins",
        f"error over the cohort's median: mean {after.mean():.2f}, worst {against(after.max(), '≤ 1.5')}; "
        f"in the wrong pose {forced.mean():.1f}; as built {as_built.mean():.2f}, worst {as_built.max():.2f}",
    )


if __name__ == "__main__":
    run_cases(__doc__, added, corrected)
