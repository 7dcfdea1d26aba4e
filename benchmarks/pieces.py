"""Prints the accuracy and the cost of `register`, and what `PointModel.augment` gains.

python benchmarks/pieces.py DATA [pairs|augmented]...
"""

import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, built, print_row, run_cases

import morphfield
from morphfield.geometry.arrays import lengths
from morphfield.geometry.shape import weights_at
from morphfield.synthetic.cohorts import random_pose

COHORTS = {"femur": "meshes", "aortic-arches": "meshes", "right-lungs": "outlines"}
PAIRS = 16


def pairs(data: Path, work: Path) -> None:
    """The target is turned, shifted and scaled at random. A build has the whole cohort, as it lies."""
    for name, folder in COHORTS.items():
        study, rng = morphfield.load(built(work / name, data / name / folder)), np.random.default_rng(0)
        table = pd.read_csv(data / name / "landmarks.csv", dtype={"id": str}).sort_values("landmark")
        marks = {id_: rows[list("xyz"[: study.dim])].to_numpy() for id_, rows in table.groupby("id")}
        of_register, of_build, seconds = [], [], []
        for one, other in (rng.choice(study.ids, 2, replace=False) for _ in range(PAIRS)):
            source, target = (morphfield.read(study.subjects.file[id_]) for id_ in (one, other))
            pose, started = random_pose(rng, study.dim), time.process_time()
            laid = morphfield.register(source, target.transformed(pose)).shape
            seconds.append(time.process_time() - started)
            carried = weights_at(source, marks[one]) @ pose.inverse()(laid.points)
            of_register.append(lengths(carried - marks[other]).mean())
            by_build = weights_at(study.shape(one), marks[one]) @ study.points[other]
            of_build.append(lengths(by_build - marks[other]).mean())
        print_row(
            f"{PAIRS} pairs of {name}",
            f"landmark error {np.mean(of_register):.3g} (worst pair {max(of_register):.3g}), over a build's "
            f"{against(np.mean(of_register) / np.mean(of_build), '≤ 1.2')}, CPU s {against(np.median(seconds), '≤ 1')}",
        )


def augmented(data: Path, work: Path) -> None:
    """Each other femur is fitted to every tenth point, with noise of 1 mm, and is judged on the rest."""
    study = morphfield.load(built(work / "femur", data / "femur/meshes"))
    shapes = study.model.superimpose(np.array(list(study.points.values())), mirrored=None)
    plain = morphfield.PointModel.fit(shapes[:5], study.model.cells)
    is_known, errors = np.arange(shapes.shape[1]) % 10 == 0, []
    for model in (plain, plain.augment(scale=2.0, length=30.0).truncate(500)):
        gaps = [
            model.posterior(dict(zip(np.flatnonzero(is_known), shape[is_known], strict=True)), 1.0, plain=True).mean
            - shape
            for shape in model.superimpose(shapes[5:])
        ]
        errors.append(lengths(np.array(gaps))[:, ~is_known].mean())
    print_row(
        "five femurs", f"{errors[0]:.2f} mm, augmented {errors[1]:.2f}; ratio {against(errors[1] / errors[0], '≤ 0.7')}"
    )


if __name__ == "__main__":
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    run_cases(__doc__, pairs, augmented)
