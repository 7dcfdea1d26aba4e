"""Prints the fit of complexes and of objects with parts, and how much a change at one level leaks into the others.

python benchmarks/complexes.py DATA [subcortical|slabs|livers|femur|leak|chest]...
"""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import (
    against,
    built,
    cases_in_scratch,
    parser_with_cases,
    print_header,
    print_row,
    run_morphfield,
    run_scorer,
)

import morphfield
from morphfield.geometry.arrays import dots
from morphfield.geometry.contact import overlap
from morphfield.io.shapes.meshes import read_mesh
from morphfield.io.shapes.volumes import write_volume
from morphfield.synthetic.parts import lobed_slab, three_objects

LEFT = {"caudate": 9, "putamen": 11, "pallidus": 13, "thalamus": 16, "hippocampus": 20, "amygdala": 22}
CHANGES = {
    "the third object moves 3 mm": {"shift": 3},
    "the first's subfigure swings 20°": {"swing": np.radians(20)},
    "the second's middle widens 30%": {"widening": 0.3},
    "a patch of the third bulges 1.5 mm": {"bulge": 1.5},
}


def overlaps(folder: Path, pairs: list[list[str]]) -> str:
    files = sorted(path.name for path in (folder / pairs[0][0]).iterdir())
    means = [
        np.mean([overlap(*(read_mesh(folder / name / f, ".vtk") for name in pair)) for f in files]) for pair in pairs
    ]
    return f"{np.mean(means):.2%} over {len(pairs)} pairs; {max(means):.2%} for {' and '.join(pairs[np.argmax(means)])}"


def subcortical(data: Path, work: Path) -> None:
    labels, study = data / "subcortical/labels", work / "subcortical"
    named = [part for name, label in LEFT.items() for part in ("--label", f"{name}={label}")]
    usage = run_morphfield("build", labels, *named, "--medial", "--jobs", 1, "-o", study)
    print_row(
        "six structures",
        f"{against(usage.cpu_seconds / 60, '≤ 10')} CPU minutes, {against(usage.peak_megabytes, '≤ 3000')} MB",
    )
    for name, label in LEFT.items():
        scores = {
            kind: run_scorer("surfaces", study / kind / name, labels, "--fit-only", "--label", label)
            for kind in ("implied", "detailed")
        }
        dices = [
            f"{kind} dice {against(scores[kind]['dice'], limit)}"
            for kind, limit in zip(scores, ("≥ 0.90", "≥ 0.95"), strict=True)
        ]
        print_row(name, ", ".join(dices) + f", {sum(s['defects'] for s in scores.values()):.0f} defects")
    pairs = morphfield.load(study).summary["neighbours"]
    run_morphfield("sample", study, "--count", 30, "-o", work / "subcortical-samples")
    print_row("overlap of neighbours in detailed/ (≤ 1%)", overlaps(study / "detailed", pairs))
    print_row("and in 30 samples (≤ 2%)", overlaps(work / "subcortical-samples/detailed", pairs))


def slabs(work: Path) -> None:
    for name in ("protrusion", "indentation"):
        rng = np.random.default_rng(0)
        (work / name).mkdir(parents=True, exist_ok=True)
        for number in range(10):
            write_volume(work / name / f"{number}.nii.gz", lobed_slab(rng, name == "indentation"))
        study = built(work / f"{name}-study", work / name, "--medial", "--figures", "auto")
        found = [
            "indentation" if j.indentation else "protrusion" for j in morphfield.load(study).medial.mean_tree.joints
        ]
        score = run_scorer("surfaces", study / "implied", work / name, "--fit-only")
        print_row(f"slabs with a {name}", f"found {found}, implied dice {against(score['dice'], '≥ 0.95')}")


def two_figures(meshes: Path, work: Path) -> None:
    for grid, figures in (("3x8", 2), ("3x12", 1), ("4x9", 1)):
        study = built(work / f"{meshes.parent.name}-{grid}", meshes, "--medial", "--grid", grid, "--figures", figures)
        score, tree = (
            run_scorer("surfaces", study / "implied", meshes, "--fit-only"),
            morphfield.load(study).medial.mean_tree,
        )
        grids = " + ".join(f"{figure.rows}×{figure.columns}" for figure in tree.figures)
        folds = against(score["folds_per_subject"], "≤ 1.5")
        print_row(
            f"{meshes.parent.name}, {grids}", f"implied distance {score['distance']:.2f}, folds_per_subject {folds}"
        )


def leak() -> None:
    """Six subjects, each without a change and with each. A share is of the squared movement along the normals."""
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    changes = {"none": {}, **CHANGES}
    cohort = {
        f"{name} {k}": three_objects(np.random.default_rng(k), **how) for name, how in changes.items() for k in range(6)
    }
    study = morphfield.build(cohort, label={"first": 1, "second": 2, "third": 3}, medial=True, figures="auto")
    still = study.residues["none 0"].keeping()
    print_header("Change", *still.levels, "Largest at")
    for name in CHANGES:
        moves = {}
        for key, nothing in still.values.items():
            change = np.mean(
                [study.residues[f"{name} {k}"][key] - study.residues[f"none {k}"][key] for k in range(6)], axis=0
            )
            shapes = study.hierarchy.rebuild(replace(still, values=still.values | {key: nothing + change}))
            for (part, shape), mean in zip(shapes.items(), study.hierarchy.mean, strict=True):
                squares = dots(shape.detailed.points - mean.points, mean.vertex_normals) ** 2 @ mean.vertex_areas
                if key[1] in {"", part}:
                    node = np.linalg.norm(change if key[0] != "atom" else change[:, 6:7], axis=1).argmax()
                    moves[key[0], part, node] = squares
        table = pd.Series(moves) / sum(moves.values())
        level, part, node = table.idxmax()
        place = f", atom {study.hierarchy.parents[part].tree.atom_names[node]}" if level == "atom" else ""
        if level == "boundary":
            there = study.transforms["none 0"](study.hierarchy.mean[list(study.objects).index(part)].points[node])
            place = f", {np.linalg.norm(there - [33, 3.5, 5]):.1f} mm from the patch"
        print_row(
            name,
            *(f"{table[each].sum():.0%}" for each in still.levels),
            f"{level} level of the {part}{place} ({table.max():.0%})",
        )


def chest(data: Path, work: Path) -> None:
    names = {"lung": "right-lungs", "heart": "heart-shadows"}
    files = {name: sorted((data / folder / "outlines").resolve().iterdir()) for name, folder in names.items()}
    work.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(files).to_csv(work / "chest.csv", index=False)
    both = built(work / "chest", work / "chest.csv")
    for name, folder in names.items():
        together, alone = (
            run_scorer("outlines", points, files[name][0].parent, "--landmarks", data / folder / "landmarks.csv")[
                "landmark_error"
            ]
            for points in (both / "points" / name, built(work / name, *files[name]) / "points")
        )
        print_row(
            f"{folder} in a complex", f"landmark_error {together:.2f}: {against(together / alone, '≤ 1.1')} of its own"
        )


def main() -> None:
    arguments = parser_with_cases(__doc__).parse_args()
    data = arguments.data
    with cases_in_scratch(arguments, ["subcortical", "slabs", "livers", "femur", "chest", "leak"]) as (cases, work):
        print_header("Case", "Figures (target)")
        for case in cases:
            if case in {"livers", "femur"}:
                two_figures(data / case / "meshes", work)
            elif case == "slabs":
                slabs(work)
            elif case == "leak":
                leak()
            else:
                {"subcortical": subcortical, "chest": chest}[case](data, work)


if __name__ == "__main__":
    main()
