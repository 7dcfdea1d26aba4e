"""Builds each real cohort with the default settings, and prints the scorer's figures beside their targets.

python benchmarks/accuracy.py DATA [CASE...] [--half first|second]
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, parser_with_data, print_header, print_row, run_morphfield, run_scorer

import morphfield
from morphfield.geometry.outline import Outline
from morphfield.geometry.volume import Volume
from morphfield.io.formats import read_subject, without_extension, write_shape
from morphfield.io.shapes.volumes import write_volume
from morphfield.synthetic.cohorts import random_pose


@dataclass(frozen=True)
class Case:
    folder: str
    limits: dict[str, str]
    options: tuple[str, ...] = ()
    first: int | None = None  # how many subjects, by name
    random_pose: bool = False
    scorer_options: tuple[str, ...] = ()
    detailed_limits: dict[str, str] | None = None  # a medial study: `limits` are then for its implied boundary


ON_OUTLINE = {"landmark_worst_subject": "≤ 25", "off_outline": "≤ 0.05", "missed_mean": "≤ 0.1", "missed_max": "≤ 8"}
NO_FOLDS = {"folds_per_subject": "≤ 0.1"}
HIPPOCAMPUS_FIT = {"dice": "≥ 0.965", "dice_min": "≥ 0.94", **NO_FOLDS}
OPEN = ("--open",)
CASES = {
    "right-lungs": Case("right-lungs/outlines", {"landmark_error": "≤ 3.0", "length_ratio": "≤ 0.85", **ON_OUTLINE}),
    "heart-shadows": Case("heart-shadows/outlines", {"landmark_error": "≤ 6.5", "length_ratio": "≤ 1.0", **ON_OUTLINE}),
    "drawn-hearts": Case("drawn-hearts/outlines", {"landmark_error": "≤ 5.5", "length_ratio": "≤ 0.76", **ON_OUTLINE}),
    "hippocampus": Case(
        "hippocampus/labels",
        {
            **HIPPOCAMPUS_FIT,
            "dice": "≥ 0.977",
            "generalisation": "≤ 0.55",
            "specificity": "≤ 0.72",
            "crowding": "≤ 1.3",
        },
        first=30,
    ),
    "femur": Case(
        "femur/meshes", {"landmark_error": "≤ 2.0", "landmark_worst_subject": "≤ 5", "distance": "≤ 0.25", **NO_FOLDS}
    ),
    "livers": Case("livers/meshes", {"distance": "≤ 1.0", "folds_per_subject": "≤ 1.5"}),
    "hip-bones": Case("hip-bones/meshes", {"landmark_error": "≤ 2.35", **NO_FOLDS}),
    "vertebrae": Case("vertebrae/meshes", {"landmark_error": "≤ 1.9", **NO_FOLDS}),
    "sacra": Case("sacra/meshes", {"landmark_error": "≤ 1.15", "missed": "≤ 1.5"}),
    "left-atria": Case(
        "left-atria/labels", {"missed": "≤ 1", "missed_worst_subject": "≤ 4"}, scorer_options=("--fit-only",)
    ),
    "molars": Case(
        "molars/meshes", {"pairwise_error": "≤ 0.041", "landmark_worst_subject": "≤ 0.1"}, scorer_options=OPEN
    ),
    "skulls": Case("mouse-skulls/meshes", {"landmark_error": "≤ 0.135", "missed": "≤ 0.5"}, scorer_options=OPEN),
    "skull-labels": Case("mouse-skulls/labels", {"landmark_error": "≤ 0.2"}),
}
CASES |= {f"{name}-posed": replace(CASES[name], random_pose=True) for name in ("right-lungs", "hippocampus", "femur")}
EVERYONE = ("--include", "all")
CASES |= {
    "leaves": Case("leaves/outlines", {"landmark_error": "≤ 8", "missed_max": "≤ 10"}, EVERYONE),
    "mixed-leaves": Case("mixed-leaves/outlines", {"landmark_error": "≤ 20"}, EVERYONE),
    # Two aortas are in two pieces, and cannot be used.
    "aortas": Case("aortas/labels", {"landmark_error": "≤ 6.3"}, EVERYONE, scorer_options=("--subjects", "13")),
    "pancreases": Case("pancreases/labels", {"landmark_error": "≤ 6.3"}, EVERYONE),
}
CHEST_IMAGES = ("--images", "{data}/right-lungs/images")
CASES |= {
    "right-lungs-images": Case("right-lungs/outlines", {"landmark_error": "≤ 2.7"}, CHEST_IMAGES),
    "heart-shadows-images": Case("heart-shadows/outlines", {"landmark_error": "≤ 6.0"}, CHEST_IMAGES),
    "hippocampus-images": Case(
        "hippocampus/labels", HIPPOCAMPUS_FIT, ("--images", "{data}/hippocampus/images"), first=30
    ),
    "hands": Case("hands/outlines", {"landmark_error": "≤ 2.5", "missed_mean": "≤ 0.3"}, OPEN, scorer_options=OPEN),
}
CASES["hippocampus-medial"] = Case(
    "hippocampus/labels",
    {
        "dice": "≥ 0.93",
        "dice_min": "≥ 0.90",
        "folds_per_subject": "≤ 0.05",
        "variance_per_point": "≤ 1.2",
        "illegal": "≤ 0",
    },
    ("--medial", "--grid", "3x8"),
    first=86,
    detailed_limits={"dice": "≥ 0.97", "dice_min": "≥ 0.95", **NO_FOLDS},
)
for structure, label in {"caudate": "9", "putamen": "11", "pallidus": "13", "thalamus": "16", "amygdala": "22"}.items():
    CASES[f"{structure}-medial"] = Case(
        "subcortical/labels",
        {"dice": "≥ 0.92", "illegal": "≤ 0"},
        ("--medial", "--label", label),
        scorer_options=("--fit-only", "--label", label),
        detailed_limits={},
    )


def chosen_files(data: Path, case: Case, half: str | None) -> list[Path]:
    files = sorted((data / case.folder).iterdir())
    if half is None:
        return files[: case.first]
    middle = len(files) // 2
    return (files[:middle] if half == "first" else files[middle:])[: case.first]


def copy_in_random_poses(files: list[Path], landmarks: pd.DataFrame | None, folder: Path) -> None:
    """Turns and shifts each subject, and its landmarks with it. Sizes stay, so that distances keep their unit."""
    rng = np.random.default_rng(0)
    for file in files:
        id_, shape = without_extension(file.name), read_subject(file)[0]
        shape = Outline(shape.points) if file.suffix == ".csv" else shape
        axes = ["x", "y"] if isinstance(shape, Outline) else ["x", "y", "z"]
        pose = replace(random_pose(rng, len(axes)), scale=1.0)
        if isinstance(shape, Volume):
            write_volume(folder / file.name, Volume(shape.values, pose.rotation @ shape.axes, pose(shape.origin)))
        else:
            write_shape(folder, id_, shape.transformed(pose))
        if landmarks is not None:
            landmarks.loc[landmarks.id == id_, axes] = pose(landmarks.loc[landmarks.id == id_, axes].to_numpy())


def measure(
    data: Path, case: Case, half: str | None, work: Path
) -> Iterator[tuple[str, dict[str, float], dict[str, str]]]:
    """Yields what was scored, its figures and their limits."""
    inputs, marks_file = work / "inputs", (data / case.folder).parent / "landmarks.csv"
    inputs.mkdir(parents=True)
    landmarks = pd.read_csv(marks_file, dtype={"id": str, "x": float, "y": float}) if marks_file.exists() else None
    files = chosen_files(data, case, half)
    if case.random_pose:
        copy_in_random_poses(files, landmarks, inputs)
    else:
        for file in files:
            shutil.copyfile(file, inputs / file.name)
    run_morphfield("build", inputs, "-o", work / "study", *(option.format(data=data) for option in case.options))

    options = list(case.scorer_options)
    if landmarks is not None:
        landmarks.to_csv(work / "landmarks.csv", index=False)
        options += ["--landmarks", str(work / "landmarks.csv")]
    kind = "outlines" if files[0].suffix == ".csv" else "surfaces"
    if case.detailed_limits is None:
        yield "", run_scorer(kind, work / "study/points", inputs, *options), case.limits
        return
    study = morphfield.load(work / "study")
    grid = f" {study.medial.mean.rows}×{study.medial.mean.columns}"
    illegal = {"illegal": sum(not figure.is_legal for figure in study.figures.values())}
    yield f"{grid}, implied", run_scorer(kind, work / "study/implied", inputs, *options) | illegal, case.limits
    if case.detailed_limits:
        yield (
            f"{grid}, detailed",
            run_scorer(kind, work / "study/detailed", inputs, "--fit-only", *options),
            case.detailed_limits,
        )


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--half", choices=["first", "second"], help="build from that half of each cohort, by name")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the studies")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no case named {min(unknown)}")

    print_header("Case", "Subjects", "Points", "Defects", "Figures (target)")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.cases or CASES:
            work = (arguments.keep or Path(scratch)) / name
            for what, found, limits in measure(arguments.data, CASES[name], arguments.half, work):
                figures = [f"{figure} {against(found[figure], limit)}" for figure, limit in limits.items()]
                print_row(
                    name + what, *(int(found[key]) for key in ("subjects", "points", "defects")), ", ".join(figures)
                )


if __name__ == "__main__":
    main()
