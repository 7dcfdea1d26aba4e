"""How well and how quickly medial models fit, whether their samples are legal as drawn, and chains on outlines.

The case `speed` needs BEFORE, the src folder of version 0.3.0.
"""

from __future__ import annotations

import logging
import os
import sys
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, built, print_row, run_cases, run_measured, run_morphfield, run_scorer

import morphfield
from morphfield.geometry.contact import overlap
from morphfield.geometry.raster import inside
from morphfield.geometry.shape import enclosed
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.formats import read_subject
from morphfield.medial.frames import SheetFrames
from morphfield.samples.draws import drawn_samples
from morphfield.work import serial_map

STRUCTURES = {"caudate": 9, "putamen": 11, "pallidus": 13, "thalamus": 16, "hippocampus": 20, "amygdala": 22}


def report_fit(name: str, folder: Path, labels: Path, *label: object) -> None:
    summary = morphfield.load(folder).summary["medial"]
    errors = [each["error"] for each in summary["grids_tried"]]
    dice = run_scorer(
        "surfaces",
        folder / "implied",
        labels,
        "--fit-only",
        "--subjects",
        len(list((folder / "implied").iterdir())),
        *label,
    )["dice"]
    falling = "falling" if all(a >= b for a, b in pairwise(errors)) else "**rising**"
    print_row(
        f"{name}, {summary['rows']}×{summary['columns']}",
        f"implied dice {against(dice, '≥ 0.955')}; errors {np.round(errors, 3).tolist()}, {falling} "
        f"{summary.get('note', '')}",
    )


def report_frames(name: str, folder: Path) -> None:
    frames = list(map(SheetFrames.of, morphfield.load(folder).figures.values()))
    tilt, turn = np.degrees(np.median([[each.tilts, each.turns] for each in frames], axis=(0, 2)))
    print_row(
        f"{name}, frames",
        f"median degrees: n from the normal {against(tilt, '≤ 8')}, b from the narrowing {against(turn, '≤ 20')}",
    )


def report_samples(name: str, folder: Path, limit: float, count: int = 200) -> None:
    study = morphfield.load(folder)
    samples = drawn_samples(study, count, 0, serial_map)
    ours = pd.Series([sum(enclosed(own.detailed) for own in each.medial.values()) for each in samples])
    theirs = study.subjects["volume" if study.dim == 3 else "area"]
    print_row(
        f"{name}, {count} samples",
        f"drawn again {against(np.mean([each.redrawn for each in samples]), f'≤ {limit}')}; their volumes over the "
        f"cohort's: mean {ours.mean() / theirs.mean():.3f}, spread {ours.std() / theirs.std():.2f}",
    )


def hippocampi(data: Path, work: Path) -> None:
    files = sorted((data / "hippocampus/labels").iterdir())
    # No weight was chosen on the last 44.
    for chosen, grid in (files[:86], "3x8"), (files[:30], "auto"), (files[86:], "auto"):
        name = f"{len(chosen)} hippocampi"
        folder = built(work / f"hippocampus-{len(chosen)}", *chosen, "--medial", "--grid", grid, "--jobs", 1)
        report_fit(name, folder, files[0].parent)
        report_frames(name, folder)
        report_samples(name, folder, 0.08)


def speed(data: Path, work: Path) -> None:
    if "BEFORE" not in os.environ:
        print_row("30 hippocampi, speed", "not run: set BEFORE to the src folder of version 0.3.0")
        return
    build = ("build", *sorted((data / "hippocampus/labels").iterdir())[:30], "--medial", "--jobs", 1, "-o")
    earlier = ("env", f"PYTHONPATH={os.environ['BEFORE']}", sys.executable, "-m", "morphfield")
    before = run_measured(*earlier, *build, work / "speed-before").cpu_seconds
    now = run_morphfield(*build, work / "speed-now").cpu_seconds
    errors = [morphfield.load(work / name).subjects.medial_error.mean() for name in ("speed-now", "speed-before")]
    print_row(
        "30 hippocampi, speed",
        f"{now:.1f} CPU s beside {before:.1f}, a share of {against(now / before, '≤ 0.5')}; "
        "medial_error {:.4f} beside {:.4f}".format(*errors),
    )


def subcortical(data: Path, work: Path) -> None:
    for name, label in STRUCTURES.items():
        folder = built(work / name, labels := data / "subcortical/labels", "--medial", "--label", label)
        report_fit(name, folder, labels, "--label", label)


def demo(_: Path, work: Path) -> None:
    run_morphfield("demo", "-o", work / "demo")
    report_samples("the demo", built(work / "demo-medial", work / "demo/cohort", "--medial"), 0.1, 100)


def livers(data: Path, work: Path) -> None:
    report_samples(
        "two-figure livers", built(work / "livers", data / "livers/meshes", "--medial", "--figures", 2), 0.25, 40
    )


def complexes(data: Path, _: Path) -> None:
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    files, rng = sorted((data / "subcortical/labels").iterdir()), np.random.default_rng(0)
    for subset in range(10):
        # A right structure's label is the left one's plus one.
        labels = {name: STRUCTURES[name] + subset % 2 for name in ("putamen", "pallidus", "hippocampus", "amygdala")}
        study = morphfield.build([files[k] for k in rng.permutation(len(files))[:15]], label=labels, medial=True)
        samples = drawn_samples(study, 10, 0, serial_map)
        each = [[overlap(a.detailed, b.detailed) for a, b in combinations(own.medial.values(), 2)] for own in samples]
        print_row(
            f"complex {subset + 1}", f"the worst pair overlaps by {against(np.mean(each, axis=0).max(), '≤ 0.01')}"
        )


def callosum(data: Path, work: Path) -> None:
    files = sorted((data / "callosum/masks").iterdir())[:200]
    plain, medial = (
        run_morphfield("build", *files, "--jobs", 1, "-o", work / f"callosum-{len(more)}", *more).cpu_seconds
        for more in ([], ["--medial"])
    )
    study, dice, ratios = morphfield.load(work / "callosum-1"), [], []
    for id_, figure in study.figures.items():
        mask = read_subject(Path(study.subjects.file[id_]))[0]
        ours, theirs = inside(figure.boundary.mesh, mask), mask.values > 0
        dice.append(2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()))
        # The largest circle that is centred on the line between an atom's two spoke ends.
        body, outline = slice(figure.columns // 4, -figure.columns // 4), groom(mask, GroomingSettings()).shape
        lines = (
            figure.atoms.hubs[body]
            + np.linspace(-1, 1, 41)[:, None, None] * (figure.atoms.radii[:, None] * figure.atoms.frames[..., 1])[body]
        )
        ratios.append(figure.atoms.radii[body] / outline.distances(lines.reshape(-1, 2)).reshape(41, -1).max(axis=0))
    print_row(
        f"{len(dice)} callosa, 1×{study.medial.mean.columns}",
        f"implied dice {against(np.mean(dice), '≥ 0.95')}; thickness off the inscribed circle's by "
        f"{against(np.abs(np.subtract(ratios, 1)).mean(), '≤ 0.05')}; CPU s each "
        f"{against((medial - plain) / len(files), '≤ 0.05')}",
    )
    report_samples("callosa", work / "callosum-1", 0.05)


if __name__ == "__main__":
    run_cases(__doc__, hippocampi, speed, subcortical, demo, livers, complexes, callosum)
