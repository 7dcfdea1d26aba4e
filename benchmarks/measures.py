#!/usr/bin/env python3
"""Measures of femurs: against the raters' landmarks, in samples, and on completed fragments."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyvista as pv
from harness import against, built, print_row, run_cases, run_morphfield

import morphfield
from morphfield.geometry.mesh import Mesh

TARGETS = {"head_radius": "≤ 0.25", "neck_shaft_angle": "≤ 1.1", "anteversion": "≤ 1.1", "length": "≤ 0.4"}


def by_hand(marks: pd.DataFrame, is_left: bool) -> dict[str, float]:
    """The measures from landmarks in a scanner's frame, worked out with none of morphfield's code."""
    at = dict(zip(marks.index, marks[["x", "y", "z"]].to_numpy(), strict=True))
    on_head = np.array([at[f"{letter}FH"] for letter in "AILMPS"])
    *head, rest = np.linalg.lstsq(np.column_stack([2 * on_head, np.ones(6)]), (on_head**2).sum(axis=1))[0]
    neck = head - np.mean([at[f"{letter}NI"] for letter in "AIPS"], axis=0)
    down = at["ICN"] - np.mean([at[name] for name in ("LT", "SGT", "ANI", "PITC")], axis=0)
    down /= np.linalg.norm(down)
    medial = at["PMC"] - at["PLC"]
    medial -= (medial @ down) * down
    forward = np.cross(medial, down) * (1 if is_left else -1)
    return {
        "head_radius": np.sqrt(rest + np.dot(head, head)),
        "neck_shaft_angle": np.degrees(np.arccos(neck @ down / np.linalg.norm(neck))),
        "anteversion": np.degrees(np.arctan2(neck @ forward, neck @ medial)),
        "length": np.linalg.norm(at["SFH"] - at["DMC"]),
    }


def rated(data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The raters' landmarks, and the measures from those."""
    marks = pd.read_csv(data / "femur" / "landmarks.csv")
    rows = {id_: by_hand(rows.set_index("landmark"), id_.endswith("L")) for id_, rows in marks.groupby("id")}
    return marks, pd.DataFrame(rows).T


def annotated(data: Path, folder: Path, files: list[Path]) -> Path:
    """A study of these femurs, with the landmarks of the first five."""
    marked = [argument for file in files[:5] for argument in ("--from", file.stem)]
    femur, output = data / "femur", folder.with_name(f"{folder.name}-measured")
    landmarks, measures = femur / "landmarks.csv", femur / "measures.toml"
    run_morphfield(
        "update", built(folder, *files), "--annotate", landmarks, *marked, "--measures", measures, "-o", output
    )
    return output


def measured(data: Path, work: Path) -> None:
    files, true = sorted((data / "femur" / "meshes").iterdir()), rated(data)[1]
    study = annotated(data, work / "femurs", files)
    run_morphfield("fit", annotated(data, work / "five-femurs", files[:5]), *files[5:], "-o", work / "femurs-fitted")
    for title, folder in {"in the study": study, "through `fit`": work / "femurs-fitted"}.items():
        table = pd.read_csv(folder / "subjects.csv", index_col="id").loc[[file.stem for file in files[5:]]]
        errors = (table[list(TARGETS)] - true.loc[table.index]).abs().mean()
        figures = "; ".join(f"{name} {against(errors[name], limit)}" for name, limit in TARGETS.items())
        sides = table.anteversion.groupby(table.index.str[-1]).mean().round(1).to_dict()
        print_row(f"15 femurs from five marked ones, {title}", f"{figures}; mean anteversion {sides}")


def sampled(data: Path, work: Path) -> None:
    study = annotated(data, work / "femurs", sorted((data / "femur" / "meshes").iterdir()))
    wanted = {"neck_shaft_angle": 120, "anteversion": 25}
    at = [argument for name, value in wanted.items() for argument in ("--at", f"{name}={value}")]
    run_morphfield("sample", study, *at, "--format", "stl", "-o", work / "femur-at")
    run_morphfield("fit", study, work / "femur-at" / "meshes", "-o", work / "femur-at-fitted")
    stored = morphfield.load(study).annotations
    written = stored.measured([np.array(pv.read(work / "femur-at" / "points" / "sample_001.vtk").points)])[0]
    again = pd.read_csv(work / "femur-at-fitted" / "subjects.csv").iloc[0]
    for title, values in {
        "on its points": dict(zip(stored.measures, written, strict=True)),
        "fitted again": again,
    }.items():
        misses = (f"{name} {against(abs(values[name] - value), '≤ 0.5')}" for name, value in wanted.items())
        print_row(f"A femur at 120° and 25°, {title}", "; ".join(misses))


def completed(data: Path, work: Path) -> None:
    """Each femur loses the quarter of its length that has the head, and is completed by a study of 15 others."""
    files, (marks, true) = sorted((data / "femur" / "meshes").iterdir()), rated(data)
    tables = []
    for fold in range(4):
        new = files[fold::4]
        study, fragments = annotated(data, work / f"femurs-{fold}", [file for file in files if file not in new]), {}
        for file in new:
            top, bottom = marks[marks.id == file.stem].set_index("landmark").loc[["SFH", "DMC"], list("xyz")].to_numpy()
            part = pv.read(file).clip(top - bottom, origin=top + (bottom - top) / 4).triangulate()
            fragments[file.stem] = Mesh.of(np.array(part.points, dtype=float), part.regular_faces)
        tables.append(morphfield.fit(study, fragments, partial=True, jobs=1).subjects)
    table = pd.concat(tables).loc[true.index]
    for name in TARGETS:
        low, high = table[f"{name}_low"], table[f"{name}_high"]
        held = int(true[name].between(low, high).sum())
        print_row(f"20 femurs with no head: {name}", f"held {against(held, '≥ 17')}; ± {(high - low).mean() / 2:.1f}")


if __name__ == "__main__":
    run_cases(__doc__, measured, sampled, completed)
