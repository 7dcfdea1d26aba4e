"""Prints how well subjects that a study has not seen are fitted, judged and completed.

python benchmarks/new_subjects.py DATA [whole|hippocampus|femur]...
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, cases_in_scratch, parser_with_cases, print_header, print_row, run_morphfield, run_scorer

import morphfield
from morphfield.geometry.arrays import lengths
from morphfield.geometry.raster import voxelised
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.formats import read_subject, without_extension
from morphfield.new_subjects.completion import fragment_model
from morphfield.reconstruction.fragments import TRYING, Fit, fragment_of
from morphfield.synthetic.cohorts import random_pose

FEMUR_FOLDS = 4


def whole(data: Path, work: Path) -> None:
    files = sorted((data / "hippocampus/labels").iterdir())
    run_morphfield("build", *files[:65], "-o", work / "study")
    usage = run_morphfield("fit", work / "study", *files[65:], "-o", work / "fit", "--jobs", 1)
    score = run_scorer("surfaces", work / "fit/points", files[0].parent, "--subjects", 65, "--fit-only")
    table = pd.read_csv(work / "fit/subjects.csv")
    print_row("65 hippocampi, dice", against(score["dice"], "≥ 0.96") + f", {score['defects']:.0f} defects")
    print_row("CPU seconds each", against(usage.cpu_seconds / 65, "≤ 0.5"))
    for name, values in table.filter(like="typicality").items():
        print_row(name, f"{(values < 0.05).mean():.1%} below 0.05, median {values.median():.2f}")
    putamens = morphfield.fit(work / "study", sorted((data / "subcortical/labels").iterdir())[:10], label=11)
    print_row("ten putamens, highest typicality", against(putamens.subjects.typicality.max(), "≤ 0.02"))


def cut(mask: Volume, far_end: bool) -> tuple[Volume, np.ndarray]:
    """Less a quarter of its length, and the plane (normal, height) beyond which it is gone."""
    indices = np.argwhere(mask.values)
    points = mask.to_world(indices)
    axis = np.linalg.eigh(np.cov(points.T))[1][:, -1]
    axis *= np.sign(axis[np.abs(axis).argmax()]) * (1 if far_end else -1)
    height = (points @ axis).max() - np.ptp(points @ axis) / 4
    values = np.zeros(mask.values.shape, np.uint8)
    values[tuple(indices[points @ axis < height].T)] = 1
    return Volume(values, mask.axes, mask.origin), np.append(axis, height)


def completions(training: list[Path], unseen: list[Path]) -> pd.DataFrame:
    """Each unseen subject loses one end or the other, and is put in a random pose."""
    study, rng = morphfield.build(training), np.random.default_rng(0)
    truth, fragments, cuts = morphfield.fit(study, unseen), {}, {}
    for number, file in enumerate(unseen):
        given, id_ = read_subject(file)[0], without_extension(file.name)
        surface = groom(given, GroomingSettings()).shape
        fragment, plane = cut(given if isinstance(given, Volume) else voxelised(surface, 1.2), bool(number % 2))
        pose = Similarity.turning(random_pose(rng, 3).rotation)
        fragments[id_] = Volume(fragment.values, pose.rotation @ fragment.axes, pose(fragment.origin))
        cuts[id_] = surface, plane, pose
    found, rows = morphfield.fit(study, fragments, partial=True, strict=True), []
    model = fragment_model(study, "auto")
    still = replace(model.prior, factor=0 * model.prior.factor, motion=0.0)
    baselines = {"aligned mean": still, "aligned and scaled mean": replace(still, free_size=True)}
    for number, id_ in enumerate(found.ids):
        (surface, plane, pose), true = cuts[id_], truth.points[id_]
        gone, lost = true @ plane[:3] > plane[3], surface.points[surface.points @ plane[:3] > plane[3]]
        groomed, guesses = groom(fragments[id_], GroomingSettings()), {"ours": found.points[id_]}
        for name, prior in baselines.items():
            # The baselines are spared the search for the pose.
            start = Fit(replace(found.transforms[id_], scale=1.0).inverse(), prior.mean)
            fit = model.fitted(prior, start, fragment_of([groomed.shape]).thinned(400), TRYING + (TRYING[-1],) * 5)
            guesses[name] = fit.to_model.inverse()(fit.form)
        row = {}
        for name, guess in guesses.items():
            shape = study.objects["shape"].shape(pose.inverse()(guess))
            row["points", name] = lengths(shape.points - true)[gone].mean()
            row["surfaces", name] = (surface.distances(shape.points[gone]).mean() + shape.distances(lost).mean()) / 2
        errors = lengths(pose.inverse()(found.points[id_]) - true)
        rows.append(row | {("covered", ""): (errors < found.maps["uncertainty"][number])[gone].mean()})
    return pd.DataFrame(rows, found.ids)


def print_completions(name: str, table: pd.DataFrame) -> None:
    found = table.mean()
    for measure in ("points", "surfaces"):
        ours = found[measure, "ours"]
        shares = [
            f"{against(round(ours / found[measure, baseline], 2), '≤ 0.75')} of the {baseline}'s"
            for baseline in ("aligned mean", "aligned and scaled mean")
        ]
        print_row(f"{len(table)} {name}, error between {measure}", f"{ours:.2f} mm: " + ", ".join(shares))
    print_row("in their 95% regions", f"{found['covered', '']:.1%}")


def main() -> None:
    arguments = parser_with_cases(__doc__).parse_args()
    print_header("Case", "Figure (limit)")
    with cases_in_scratch(arguments, ["whole", "hippocampus", "femur"]) as (cases, work):
        if "whole" in cases:
            whole(arguments.data, work / "whole")
    if "hippocampus" in cases:
        files = sorted((arguments.data / "hippocampus/labels").iterdir())
        print_completions("cut hippocampi", completions(files[:65], files[65:]))
    if "femur" in cases:
        files = sorted((arguments.data / "femur/meshes").iterdir())
        folds = [files[start : start + 5] for start in range(0, 5 * FEMUR_FOLDS, 5)]
        tables = [completions([file for file in files if file not in fold], fold) for fold in folds]
        print_completions("cut femurs", pd.concat(tables))


if __name__ == "__main__":
    main()
