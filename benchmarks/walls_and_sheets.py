"""Prints the figures for heart walls, sheets, ragged borders and point clouds.

python benchmarks/walls_and_sheets.py DATA [wall|ventricles|cartilage|ragged|clouds]...
"""

import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, built, print_row, run_cases, run_scorer

import morphfield
from morphfield.geometry.contact import depths_in
from morphfield.geometry.similarity import Similarity, rotation_vectors
from morphfield.io.formats import read_subject
from morphfield.synthetic.parts import noisy_cloud, raggedly_cut

CLOUD_POINTS, CLOUD_NOISE = 4000, 0.005
# The side from which the livers are cut, and the least and most that is cut away.
RAGGED_CUTS = [(axis, shares) for axis in np.eye(3) for shares in ((0.1, 0.35), (0.2, 0.5))]


def wall(data: Path, work: Path) -> None:
    inputs = work / "diastole"
    inputs.mkdir(exist_ok=True)
    for file in (data / "hearts/labels").glob("*_ed.*"):
        shutil.copyfile(file, inputs / file.name)
    study = morphfield.load(folder := built(work / "wall", inputs, "--label", 2))
    marks = ("--landmarks", data / "hearts/landmarks.csv", "--subjects", len(study.ids))
    found = run_scorer("surfaces", folder / "points", inputs, "--label", 2, *marks)
    print_row(
        "the heart's wall in diastole",
        f"used {against(len(study.ids), '≥ 49')}, tunnels {against(study.shape(study.ids[0]).topology.genus, '≤ 1')}, "
        f"landmark error {against(found['landmark_error'], '≤ 5')}, dice {against(found['dice'], '≥ 0.95')}",
    )


def ventricles(data: Path, work: Path) -> None:
    """The twist is the turn about the slices' axis that best takes a wall's points from one phase to the other."""
    inputs, table = data / "hearts/labels", data / "hearts/subjects.csv"
    study = morphfield.load(
        folder := built(work / "ventricles", inputs, "--table", table, "--label", "wall=2", "--label", "rv=1")
    )
    marks = ("--landmarks", data / "hearts/landmarks.csv", "--subjects", len(study.ids))
    found = run_scorer("surfaces", folder / "points/wall", inputs, "--label", 2, *marks)
    walls, others = ({id_: part.shape(id_) for id_ in study.ids} for part in map(study.part, ("wall", "rv")))
    depths = [
        max(depths_in(walls[id_], others[id_].points).max(), depths_in(others[id_], walls[id_].points).max())
        for id_ in study.ids
    ]
    phases = [ids for ids in pd.read_csv(table).groupby("patient").id.agg(list) if set(ids) <= set(walls)]
    turns = [Similarity.between(walls[one].points, walls[other].points).rotation for one, other in phases]
    twists = np.degrees(np.abs(rotation_vectors(np.array(turns))[:, 2]))
    print_row(
        f"wall and right ventricle, {len(study.ids)} stacks",
        f"landmark error {against(found['landmark_error'], '≤ 5')}, "
        f"deepest point inside the other {against(np.mean(depths), '≤ 0.5')} and at worst {max(depths):.2f}, "
        f"twist {against(twists.mean(), '≤ 20')} and at worst {twists.max():.0f}",
    )


def cartilage(data: Path, work: Path) -> None:
    inputs = data / "tibial-cartilage/meshes"
    study = morphfield.load(folder := built(work / "cartilage", inputs))
    found = run_scorer("surfaces", folder / "points", inputs, "--open", "--landmarks", inputs.parent / "landmarks.csv")
    print_row(
        "tibial cartilage",
        f"used {against(len(study.ids), '≥ 10')}, landmark error {against(found['landmark_error'], '≤ 1.15')}, "
        + ("a region" if "region_share" in study.subjects else "whole"),
    )


def ragged(data: Path, work: Path) -> None:
    livers = {file.stem: read_subject(file)[0] for file in sorted((data / "livers/meshes").iterdir())}
    for seed, (axis, shares) in enumerate(RAGGED_CUTS):
        rng = np.random.default_rng(seed)
        cut = {id_: raggedly_cut(liver, rng, axis, rng.uniform(*shares)) for id_, liver in livers.items()}
        study = morphfield.build(cut)
        kept = [cut[id_].area / livers[id_].area for id_ in study.ids]
        largest = np.abs(np.corrcoef(kept, study.scores.to_numpy()[:, :3].T)[0, 1:]).max()
        print_row(
            f"livers less {shares[0]:.0%} to {shares[1]:.0%}, from +{'xyz'[axis.argmax()]}",
            f"{len(study.ids)} used, largest correlation with the area kept {against(largest, '≤ 0.4')}",
        )


def clouds(data: Path, work: Path) -> None:
    for name in ("femur", "vertebrae"):
        meshes, inputs, rng = data / name / "meshes", work / f"{name}-points", np.random.default_rng(0)
        inputs.mkdir(exist_ok=True)
        for file in sorted(meshes.iterdir()):
            np.savetxt(inputs / f"{file.stem}.xyz", noisy_cloud(read_subject(file)[0], rng, CLOUD_POINTS, CLOUD_NOISE))
        of_clouds, of_meshes = (
            run_scorer("surfaces", study / "points", meshes, "--landmarks", data / name / "landmarks.csv")
            for study in (built(work / f"{name}-clouds", inputs), built(work / name, meshes))
        )
        ratio = of_clouds["landmark_error"] / of_meshes["landmark_error"]
        print_row(
            f"{name} as clouds",
            f"landmark error {of_clouds['landmark_error']:.3g}, over the meshes' {against(ratio, '≤ 1.15')}, "
            f"defects {of_clouds['defects']}",
        )


if __name__ == "__main__":
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    run_cases(__doc__, wall, ventricles, cartilage, ragged, clouds)
