"""Prints what the description length buys on surfaces, and draws the trade that `--compactness` makes.

python benchmarks/compactness.py DATA [against_equal|hippocampi|trade]... [--keep DIR]

`trade` leaves its figure, compactness.png, in that folder.
"""

import shutil
from pathlib import Path

from harness import against, built, print_row, run_cases, run_scorer
from matplotlib.figure import Figure

COHORTS = {"femur": (), "hip-bones": (), "vertebrae": (), "molars": ("--open",)}
WEIGHTS = (0.3, 1, 3, 10, 20)


def scored(data: Path, work: Path, name: str, weight: float | None) -> dict[str, float]:
    """With no weight, the points are those of the first registration."""
    options = ("--method", "equal") if weight is None else ("--compactness", weight)
    study = built(work / f"{name}-{weight or 'equal'}", data / name / "meshes", *options)
    marks = ("--landmarks", data / name / "landmarks.csv")
    return run_scorer("surfaces", study / "points", data / name / "meshes", *marks, *COHORTS[name])


def changes(found: dict[str, float], equal: dict[str, float]) -> list[float]:
    return [100 * (found[figure] / equal[figure] - 1) for figure in ("generalisation", "landmark_error")]


def against_equal(data: Path, work: Path) -> None:
    for name in COHORTS:
        general, marks = changes(scored(data, work, name, 1), scored(data, work, name, None))
        print_row(name, f"generalisation {against(general, '≤ -4')}%, landmark error {against(marks, '≤ 3')}%")


def hippocampi(data: Path, work: Path) -> None:
    (inputs := work / "thirty").mkdir(exist_ok=True)
    for file in sorted((data / "hippocampus/labels").iterdir())[:30]:
        shutil.copyfile(file, inputs / file.name)
    found = run_scorer("surfaces", built(work / "hippocampi-20", inputs, "--compactness", 20) / "points", inputs)
    limits = {"generalisation": "≤ 0.38", "specificity": "≤ 0.46", "dice": "≥ 0.975", "folds_per_subject": "≤ 0"}
    print_row("30 hippocampi at 20", ", ".join(f"{key} {against(found[key], own)}" for key, own in limits.items()))


def trade(data: Path, work: Path) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name in COHORTS:
        equal = scored(data, work, name, None)
        places = [changes(scored(data, work, name, weight), equal) for weight in WEIGHTS]
        print_row(name, ", ".join(f"at {w}: {x:+.0f}%, {y:+.0f}%" for w, (x, y) in zip(WEIGHTS, places, strict=True)))
        (line,) = axes.plot(*zip(*places, strict=True), "o-", label=name.replace("-", " "), markersize=4)
        for weight, place in zip(WEIGHTS, places, strict=True):
            axes.annotate(str(weight), place, (0, 5), textcoords="offset points", size=7, color=line.get_color())
    axes.axhline(0, color="0.7", linewidth=0.8)
    axes.set(xlabel="Change in generalisation error (%): tighter →", ylabel="Change in landmark error (%)")
    axes.invert_xaxis()
    axes.legend(frameon=False)
    figure.savefig(work / "compactness.png", dpi=110)


if __name__ == "__main__":
    run_cases(__doc__, against_equal, hippocampi, trade)
