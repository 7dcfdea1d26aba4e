"""Runs morphfield and each peer on the same subjects, and prints CPU time, peak memory and accuracy.

python benchmarks/peers.py DATA [hippocampi] [hearts] --environments DIR

Each peer is installed once, in an environment of its own under DIR. Its inputs are prepared for it, and its points are
written for the outside its time. morphfield's time covers the whole command, from the files to the report.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import venv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from harness import (
    Usage,
    against,
    cases_in_scratch,
    parser_with_cases,
    print_header,
    print_row,
    run_measured,
    run_scorer,
    second_run,
)
from scipy import ndimage

from morphfield import Mesh, Outline, Volume
from morphfield.geometry.remesh import remeshed
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.shapes import read_subject, without_extension, write_shape
from morphfield.io.volumes import write_volume

SUBJECTS, VERTICES, POINTS = 30, 1024, 128


@dataclass(frozen=True)
class Peer:
    script: str
    installs: tuple[str, ...]  # the arguments of each `pip install`

    def run(self, environments: Path, prepared: Path, output: Path) -> Usage:
        home = environments / self.script.split("_")[0]
        if not (home / "ready").exists():
            venv.create(home, with_pip=True)
            for arguments in self.installs:
                subprocess.run([home / "bin/pip", "install", "--quiet", *arguments.split()], check=True)
            (home / "ready").touch()
        output.mkdir(exist_ok=True)
        return run_measured(home / "bin/python", Path(__file__).parent / "peer_runs" / self.script, prepared, output)


SURFACE_PEERS = {
    "ANTs SyN": Peer("ants_syn.py", ("antspyx==0.6.3",)),
    "Deformetrica": Peer(
        "deformetrica_atlas.py",
        ("torch==2.13.0 scipy pyvista nibabel psutil scikit-learn", "--no-deps deformetrica==4.3.0"),
    ),
}
FDASRSF = Peer("fdasrsf_mean.py", ("fdasrsf==2.7.5",))


def first_subjects(folder: Path, copies: Path) -> dict[str, Path]:
    copies.mkdir(parents=True, exist_ok=True)
    files = sorted(folder.iterdir())[:SUBJECTS]
    return {without_extension(file.name): Path(shutil.copyfile(file, copies / file.name)) for file in files}


def prepare_surfaces(files: dict[str, Path], prepared: Path) -> Mesh:
    """Returns the template: the majority of the masks, once each is centred."""
    for folder in ("masks", "surfaces", "centres"):
        (prepared / folder).mkdir(parents=True, exist_ok=True)
    votes = Volume(np.zeros((48, 64, 48), np.float32), np.eye(3), np.array([-24.0, -32, -24]))
    places = votes.to_world(np.moveaxis(np.indices(votes.values.shape), 0, -1))
    for id_, file in files.items():
        labels = read_subject(file)[0]
        mask = Volume((labels.values > 0).astype(np.float32), labels.axes, labels.origin)
        surface = remeshed(groom(labels, GroomingSettings()).shape, VERTICES)
        centre = surface.centre_and_radius()[0]
        write_volume(prepared / f"masks/{id_}.nii.gz", mask)
        write_legacy_vtk(prepared / f"surfaces/{id_}.vtk", surface.moved(surface.points - centre))
        np.save(prepared / f"centres/{id_}", centre)
        votes.values[:] += ndimage.map_coordinates(mask.values, mask.to_indices(places + centre).T, order=1).T
    majority = Volume((votes.values > len(files) / 2).astype(np.float32), votes.axes, votes.origin)
    template = remeshed(groom(majority, GroomingSettings()).shape, VERTICES)
    write_volume(prepared / "template.nii.gz", majority)
    write_legacy_vtk(prepared / "template.vtk", template)
    np.save(prepared / "template", template.points)
    return template


def write_legacy_vtk(path: Path, mesh: Mesh) -> None:
    """As Deformetrica writes them itself."""
    points, faces = ("\n".join(" ".join(map(str, row)) for row in each.tolist()) for each in (mesh.points, mesh.faces))
    path.write_text(
        f"# vtk DataFile Version 3.0\nvtk output\nASCII\nDATASET POLYDATA\nPOINTS {len(mesh.points)} float\n{points}\n"
        f"POLYGONS {len(mesh.faces)} {4 * len(mesh.faces)}\n3 " + faces.replace("\n", "\n3 ") + "\n"
    )


def hippocampi(data: Path, environments: Path, work: Path) -> None:
    files = first_subjects(data / "hippocampus/labels", work / "inputs")
    template, times, specificities = prepare_surfaces(files, work / "prepared"), [], []
    for name, peer in SURFACE_PEERS.items():
        usage, points = peer.run(environments, work / "prepared", work / name), work / f"{name} points"
        points.mkdir(exist_ok=True)
        for id_ in files:
            write_shape(points, id_, template.moved(np.load(work / name / f"{id_}.npy").astype(float)))
        found = run_scorer("surfaces", points, work / "inputs")
        figures = ", ".join(f"{each} {found[each]:.3f}" for each in ("dice", "generalisation", "specificity"))
        print_row("30 hippocampi", name, f"{usage.cpu_seconds:.0f}", f"{usage.peak_megabytes:.0f}", figures)
        times.append(usage.cpu_seconds)
        specificities.append(found["specificity"])
    usage = second_run("build", work / "inputs", "-o", work / "study")
    found = run_scorer("surfaces", work / "study/points", work / "inputs")
    limits = {"dice": "≥ 0.97", "generalisation": "≤ 0.37", "specificity": f"≤ {min(specificities):.3f}"}
    figures = ", ".join(f"{each} {against(found[each], limit)}" for each, limit in limits.items())
    seconds = against(round(usage.cpu_seconds, 1), f"≤ {min(times) / 20:.1f}")
    print_row("30 hippocampi", "morphfield", seconds, f"{usage.peak_megabytes:.0f}", figures)


def hearts(data: Path, environments: Path, work: Path) -> None:
    files, outlines = first_subjects(data / "drawn-hearts/outlines", work / "inputs"), {}
    for folder in ("prepared/curves", "points"):
        (work / folder).mkdir(parents=True, exist_ok=True)
    for id_, file in files.items():
        outlines[id_] = Outline(pd.read_csv(file)[["x", "y"]].to_numpy(float)).forwards()
        np.save(work / "prepared/curves" / id_, outlines[id_].at(np.linspace(0, 1, POINTS + 1)))
    peer = FDASRSF.run(environments, work / "prepared", work / "fdasrsf")
    for id_, outline in outlines.items():
        write_shape(work / "points", id_, Outline(outline.at(np.load(work / "fdasrsf" / f"{id_}.npy"))))
    usage = second_run("build", work / "inputs", "-o", work / "study")
    options = work / "inputs", "--landmarks", data / "drawn-hearts/landmarks.csv"
    theirs, ours = (
        run_scorer("outlines", work / folder, *options)["landmark_error"] for folder in ("points", "study/points")
    )
    case, seconds = "30 drawn hearts", against(round(usage.cpu_seconds, 2), f"≤ {peer.cpu_seconds / 100:.2f}")
    print_row(case, "fdasrsf", f"{peer.cpu_seconds:.0f}", f"{peer.peak_megabytes:.0f}", f"landmark_error {theirs:.2f}")
    figure = f"landmark_error {against(ours, f'≤ {theirs:.2f}')}"
    print_row(case, "morphfield", seconds, f"{usage.peak_megabytes:.0f}", figure)


def main() -> None:
    parser, every = parser_with_cases(__doc__), {"hippocampi": hippocampi, "hearts": hearts}
    parser.add_argument("--environments", type=Path, required=True, help="a folder for the peers' environments")
    arguments = parser.parse_args()
    # Idle threads spin, which would count against a peer.
    os.environ |= dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"), "1"
    )
    print_header("Case", "Tool", "CPU seconds (limit)", "Peak MB", "Figures (limit)")
    with cases_in_scratch(arguments, every) as (cases, scratch):
        for name in cases:
            every[name](arguments.data, arguments.environments.absolute(), scratch / f"peers-{name}")


if __name__ == "__main__":
    main()
