"""Runs morphfield and each peer on the same subjects, and prints CPU time, peak memory and accuracy.

python benchmarks/peers.py DATA [CASE...] --environments DIR

Each peer is installed once, in an environment of its own under DIR. Reading, posing and the template are done for it,
outside its time. morphfield's time covers the whole command, from the files to the report.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import venv
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import (
    Usage,
    cases_in_scratch,
    parser_with_cases,
    print_header,
    print_row,
    run_measured,
    run_morphfield,
    run_scorer,
)
from scipy import ndimage

import morphfield
from morphfield import Mesh, Outline, Volume
from morphfield.geometry.arrays import rms_radius
from morphfield.geometry.remesh import remeshed
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.formats import read_subject, without_extension, write_shape
from morphfield.io.shapes.volumes import write_volume
from morphfield.registration.warp import farthest_first

VERTICES, POINTS, MARGIN = 1024, 128, 5
# Alpha, beta, points and iterations, for shapes of unit radius. `--tune` compares these on the first few subjects.
DRIFTS = [
    (2, 2, 4500, 40),
    *((alpha, beta, 2500, 40) for alpha in (30, 300) for beta in (0.5, 0.8, 1.4)),
    (100, 0.8, 4500, 40),
]
BEST_DRIFTS = {"mouse-skulls": (100, 0.8, 4500, 40), "molars": (300, 0.8, 2500, 40)}


@dataclass(frozen=True)
class Peer:
    script: str
    installs: tuple[str, ...]  # the arguments of each `pip install`

    def run(self, environments: Path, prepared: Path, output: Path, *settings: float | str) -> Usage:
        home = environments.absolute() / self.script.split("_")[0]
        if not (home / "ready").exists():
            venv.create(home, with_pip=True)
            for arguments in self.installs:
                subprocess.run([home / "bin/pip", "install", "--quiet", *arguments.split()], check=True)
            (home / "ready").touch()
        output.mkdir(exist_ok=True)
        return run_measured(
            home / "bin/python", Path(__file__).parent / "peer_runs" / self.script, prepared, output, *settings
        )


ANTS = Peer("ants_syn.py", ("antspyx==0.6.3",))
GREEDY = Peer("greedy_warp.py", ("picsl-greedy==1.4.0.3 SimpleITK numpy",))
CPD = Peer("cpd_warp.py", ("rustcpd==4.0.0",))
FDASRSF = Peer("fdasrsf_mean.py", ("fdasrsf==2.7.5",))


def first_subjects(folder: Path, copies: Path, count: int | None) -> dict[str, Path]:
    copies.mkdir(parents=True, exist_ok=True)
    files = sorted(folder.iterdir())[:count]
    return {without_extension(file.name): Path(shutil.copyfile(file, copies / file.name)) for file in files}


def prepare_surfaces(files: dict[str, Path], prepared: Path) -> Mesh:
    """Returns the template: the majority of the masks, once each is centred."""
    (prepared / "masks").mkdir(parents=True, exist_ok=True)
    votes = Volume(np.zeros((48, 64, 48), np.float32), np.eye(3), np.array([-24.0, -32, -24]))
    places = votes.to_world(np.moveaxis(np.indices(votes.values.shape), 0, -1))
    for id_, file in files.items():
        labels = read_subject(file)[0]
        mask = Volume((labels.values > 0).astype(np.float32), labels.axes, labels.origin)
        centre = groom(labels, GroomingSettings()).shape.centre_and_radius()[0]
        write_volume(prepared / f"masks/{id_}.nii.gz", mask)
        votes.values[:] += ndimage.map_coordinates(mask.values, mask.to_indices(places + centre).T, order=1).T
    # A peer's time grows with the template's voxels, so it has no more than it needs.
    majority = Volume((votes.values > len(files) / 2).astype(np.float32), votes.axes, votes.origin).cropped(MARGIN)
    template = remeshed(groom(majority, GroomingSettings()).shape, VERTICES)
    write_volume(prepared / "template.nii.gz", majority)
    np.save(prepared / "template", template.points)
    return template


def print_run(case: str, tool: str, usage: Usage, found: dict[str, float], *figures: str) -> None:
    shown = ", ".join(f"{name} {found[name]:.4g}" for name in figures)
    print_row(case, tool, f"{usage.cpu_seconds:.1f}", f"{usage.peak_megabytes:.0f}", shown)


def hippocampi(
    peers: dict[str, tuple[Peer, *tuple[str, ...]]], data: Path, arguments: argparse.Namespace, work: Path
) -> None:
    """Each of the `peers` is given with its settings."""
    files = first_subjects(data / "hippocampus/labels", work / "inputs", None)
    template, case = prepare_surfaces(files, work / "prepared"), f"{len(files)} hippocampi"
    figures = "dice", "generalisation", "specificity"
    for tool, (peer, *settings) in peers.items():
        theirs = peer.run(arguments.environments, work / "prepared", work / "theirs", *settings)
        for id_ in files:
            write_shape(work / "points", id_, template.moved(np.load(work / "theirs" / f"{id_}.npy").astype(float)))
        print_run(case, tool, theirs, run_scorer("surfaces", work / "points", work / "inputs"), *figures)
    ours = run_morphfield("build", work / "inputs", "-o", work / "study", "--jobs", 1)
    print_run(case, "morphfield", ours, run_scorer("surfaces", work / "study/points", work / "inputs"), *figures)


def beside_drift(cohort: str, figure: str, data: Path, arguments: argparse.Namespace, work: Path) -> None:
    """Coherent point drift is given morphfield's poses and mean shape, and its result is projected, as ALPACA's is."""
    files = first_subjects(data / cohort / "meshes", work / "inputs", 5 if arguments.tune else None)
    ours = run_morphfield("build", work / "inputs", "-o", work / "study", "--jobs", 1)
    study = morphfield.load(work / "study")
    radius = float(rms_radius(study.model.mean))
    template = Mesh.of(study.model.mean / radius, study.model.cells)
    to_own = {id_: Similarity.scaling(3, radius).then(own) for id_, own in study.transforms.items()}
    inputs = {id_: read_subject(file)[0] for id_, file in files.items()}
    (work / "prepared/clouds").mkdir(parents=True, exist_ok=True)

    def cloud(mesh: Mesh) -> np.ndarray:
        points = mesh.spread_points(30000)[0]
        return points[farthest_first(points, 4500)]

    np.save(work / "prepared/template", template.points)
    np.save(work / "prepared/samples", cloud(template))
    for id_, mesh in inputs.items():
        np.save(work / "prepared/clouds" / id_, to_own[id_].inverse()(cloud(mesh)))
    case, options = (
        f"{len(files)} {cohort}",
        (work / "inputs", "--open", "--landmarks", data / cohort / "landmarks.csv"),
    )
    for settings in DRIFTS if arguments.tune else [BEST_DRIFTS[cohort]]:
        theirs = CPD.run(arguments.environments, work / "prepared", work / "cpd", *settings)
        for id_, mesh in inputs.items():
            points = mesh.closest(to_own[id_](np.load(work / "cpd" / f"{id_}.npy")))[0]
            write_shape(work / "points", id_, template.moved(points))
        print_run(
            case, f"rustcpd {settings}", theirs, run_scorer("surfaces", work / "points", *options), figure, "missed"
        )
    print_run(case, "morphfield", ours, run_scorer("surfaces", work / "study/points", *options), figure, "missed")


def hearts(data: Path, arguments: argparse.Namespace, work: Path) -> None:
    files, outlines = first_subjects(data / "drawn-hearts/outlines", work / "inputs", 12), {}
    for folder in ("prepared/curves", "points"):
        (work / folder).mkdir(parents=True, exist_ok=True)
    for id_, file in files.items():
        outlines[id_] = Outline(pd.read_csv(file)[["x", "y"]].to_numpy(float)).forwards()
        np.save(work / "prepared/curves" / id_, outlines[id_].at(np.linspace(0, 1, POINTS + 1)))
    peer = FDASRSF.run(arguments.environments, work / "prepared", work / "fdasrsf")
    for id_, outline in outlines.items():
        write_shape(work / "points", id_, Outline(outline.at(np.load(work / "fdasrsf" / f"{id_}.npy"))))
    ours = run_morphfield("build", work / "inputs", "-o", work / "study", "--jobs", 1)
    options = work / "inputs", "--landmarks", data / "drawn-hearts/landmarks.csv"
    for tool, usage, points in (("fdasrsf", peer, "points"), ("morphfield", ours, "study/points")):
        print_run("12 drawn hearts", tool, usage, run_scorer("outlines", work / points, *options), "landmark_error")


def main() -> None:
    every = {
        "greedy": partial(hippocampi, {f"greedy -n {steps}": (GREEDY, steps) for steps in ("100x50x10", "10x5x3")}),
        "ants": partial(hippocampi, {"ANTs SyN": (ANTS,)}),
        "skulls": partial(beside_drift, "mouse-skulls", "landmark_error"),
        "molars": partial(beside_drift, "molars", "pairwise_error"),
        "hearts": hearts,
    }
    parser = parser_with_cases(__doc__)
    parser.add_argument("--tune", action="store_true", help="try each setting of coherent point drift on five subjects")
    parser.add_argument("--environments", type=Path, required=True, help="a folder for the peers' environments")
    arguments = parser.parse_args()
    # Idle threads spin, which would count against a peer.
    os.environ |= dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"), "1"
    )
    print_header("Case", "Tool", "CPU seconds", "Peak MB", "Figures")
    with cases_in_scratch(arguments, every) as (cases, scratch):
        for name in cases:
            (scratch / name / "points").mkdir(parents=True, exist_ok=True)
            every[name](arguments.data, arguments, scratch / name)


if __name__ == "__main__":
    main()
