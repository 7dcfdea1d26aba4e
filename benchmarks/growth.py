"""Prints how time and memory grow with the cohort, and what a second process gains.

python benchmarks/growth.py DATA [outlines|surfaces|jobs]...
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from harness import (
    against,
    built,
    print_row,
    run_cases,
    run_morphfield,
)

import morphfield


def tenfold(name: str, files: list[Path], megabytes: int, work: Path) -> None:
    """In one process, so that its peak is the whole."""
    small, large = (
        run_morphfield("build", *some, "--jobs", 1, "-o", work / f"{name}-{len(some)}") for some in (files[::10], files)
    )
    report = (work / f"{name}-{len(files)}/report.html").stat().st_size / 1e6
    print_row(
        f"{len(files) // 10} and {len(files):,} {name}",
        f"{small.cpu_seconds:.0f} and {large.cpu_seconds:.0f} CPU seconds, "
        f"ratio {against(round(large.cpu_seconds / small.cpu_seconds, 1), '≤ 12')}; "
        f"{against(round(large.peak_megabytes), f'≤ {megabytes}')} MB; report {against(round(report, 1), '≤ 25')} MB",
    )


def outlines(data: Path, work: Path) -> None:
    tenfold("masks", sorted((data / "callosum/masks").iterdir()), 2000, work)


def surfaces(data: Path, work: Path) -> None:
    study = built(work / "hippocampi", data / "hippocampus/labels")
    run_morphfield("sample", study, "--count", 1350, "-o", work / "drawn")
    tenfold("surfaces", sorted((work / "drawn/points").iterdir())[:1300], 3000, work)


def jobs(data: Path, work: Path) -> None:
    folders = {1: work / "one-job", 2: work / "hippocampi"}
    command = "build", data / "hippocampus/labels", "--jobs"
    runs = [[run_morphfield(*command, n, "-o", folder).seconds for n, folder in folders.items()] for _ in range(3)]
    one, two = np.median(runs, axis=0)
    points = [np.array(list(morphfield.load(folder).points.values())) for folder in folders.values()]
    print_row(
        "130 hippocampi, --jobs 1 and 2, the median of three",
        f"{one:.0f} and {two:.0f} seconds, "
        f"ratio {against(round(one / two, 2), '≥ 1.6')}; "
        f"the points differ by {np.abs(points[0] - points[1]).max():.1g} mm",
    )


if __name__ == "__main__":
    run_cases(__doc__, jobs, outlines, surfaces)
