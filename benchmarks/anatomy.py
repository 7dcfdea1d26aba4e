"""Prints what the scorer does not: automatic landmarks on skulls, their cost, and the hands of molars.

python benchmarks/anatomy.py DATA [skulls|hands]...
"""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, print_row, run_cases, run_morphfield

import morphfield

TARGETS = ["B6C3F1", "BALB_CJ", "CAST_EIJ", "NZO"]
# Root-mean-square errors in mm, from SlicerMorph's tutorials.
PEERS = {
    "ALPACA": (["A_J"], [0.26, 0.36, 0.35, 0.35]),
    "MALPACA": (["SPRET", "PERC", "SF", "FVB_NJ", "B6129PF1"], [0.19, 0.23, 0.26, 0.28]),
}
SUBSETS = 20


def skulls(data: Path, work: Path) -> None:
    used = run_morphfield("build", data / "mouse-skulls/meshes", "-o", work / "skulls", "--jobs", 1)
    print_row(
        "16 skulls",
        f"{against(used.cpu_seconds / 16, '≤ 2')} CPU seconds each, {against(used.peak_megabytes, '≤ 1500')} MB",
    )
    table = pd.read_csv(data / "mouse-skulls/landmarks.csv")
    for peer, (sources, limits) in PEERS.items():
        found = morphfield.transfer(work / "skulls", table[table.id.isin(sources)]).landmarks
        errors = ((found - table.set_index(["id", "landmark"])) ** 2).sum(axis=1).groupby("id").mean() ** 0.5
        cells = [f"{id_} {against(errors[id_], f'≤ {limit}')}" for id_, limit in zip(TARGETS, limits, strict=True)]
        print_row(f"from {', '.join(sources)}, against {peer}", ", ".join(cells))


def hands(data: Path, work: Path) -> None:
    """A tooth's true hand is that in which its landmarks match those of the first."""
    files, rng = sorted((data / "molars/meshes").iterdir()), np.random.default_rng(1)
    table = pd.read_csv(data / "molars/landmarks.csv", dtype={"id": str}).sort_values("landmark")
    marks = {
        id_: own[list("xyz")].to_numpy() - own[list("xyz")].to_numpy().mean(axis=0) for id_, own in table.groupby("id")
    }
    wrong = []
    for _ in range(SUBSETS):
        study = morphfield.build([files[k] for k in np.sort(rng.choice(len(files), 10, replace=False))])
        differs = study.mirrored != [np.linalg.det(marks[files[0].stem].T @ marks[id_]) < 0 for id_ in study.ids]
        wrong.append(min(differs.sum(), (~differs).sum()))
    print_row(f"{SUBSETS} random sets of ten molars", f"{against(sum(wrong), '≤ 0')} of the wrong hand")


if __name__ == "__main__":
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    run_cases(__doc__, skulls, hands)
