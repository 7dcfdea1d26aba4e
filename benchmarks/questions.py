"""Prints the false positive rates of `compare`, what it finds, and how well `classify` predicts.

python benchmarks/questions.py DATA SCORER [null|bulge|epilepsy|callosum]...
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from harness import (
    against,
    built,
    print_header,
    print_row,
    run_cases,
    run_morphfield,
)

import morphfield
from morphfield.analysis.permutation import Design
from morphfield.geometry.arrays import lengths
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.shapes import read_subject
from morphfield.study.levels import levels_of

GROUPINGS, PERMUTATIONS, SUBJECTS = 2000, 99, 60


def null_design(kind: str, sizes: np.ndarray, rng: np.random.Generator) -> tuple[Design, np.ndarray, np.ndarray]:
    """A design, and the two subjects whose sum makes each row. What rows of a block share makes them dependent."""
    count, nothing = len(sizes), np.zeros((len(sizes), 0))
    rows, groups, pairs = np.arange(count), 1.0 * rng.permutation(count)[:, None] % 2, np.arange(count) // 2
    if kind == "plain":
        return Design(groups, nothing, np.ones((1, 1)), rows), rows, 0 * rows
    if kind == "confounder":
        standard = (sizes - sizes.mean()) / sizes.std()
        groups = 1.0 * (standard + rng.standard_normal(count) > 0)[:, None]
        return Design(groups, standard[:, None], np.ones((1, 1)), rows), rows, 0 * rows
    order, of_pair, time = (
        rng.permutation(count),
        1.0 * rng.permutation(count // 2)[pairs, None] % 2,
        1.0 * rows[:, None] % 2,
    )
    tested, nuisance = {
        "pairs": (time, nothing),
        "whole blocks": (of_pair, nothing),
        "interaction": (of_pair * time, time),
    }[kind]
    return Design(tested, nuisance, np.ones((1, 1)), pairs), order, count + pairs


def null(data: Path, work: Path) -> None:
    """With 99 permutations, p ≤ 0.05 has a chance of exactly 5%."""
    study = morphfield.load(built(work / "hippocampus-130", data / "hippocampus/labels", "--medial", "--grid", "3x8"))
    levels, rng, sizes = levels_of(study), np.random.default_rng(0), study.subjects["size"].to_numpy()
    print_header("Design", *levels)
    for kind in ("plain", "confounder", "pairs", "whole blocks", "interaction"):
        found = []
        for _ in range(GROUPINGS):
            some = rng.permutation(len(sizes))
            # Adjusting for size leaves nothing of it to test, so the confounder is size with some noise.
            design, own, shared = null_design(kind, sizes[some[:SUBJECTS]] + rng.normal(0, 0.2, SUBJECTS), rng)
            orders = design.orders(rng, PERMUTATIONS)
            rows = [
                each.values[some[own]] + each.values[some[shared]] * (shared > 0)[:, None, None]
                for each in levels.values()
            ]
            found.append([design.test(values, orders).p_corrected.min() <= 0.05 for values in rows])
        print_row(
            kind, *(f"{rate:.1%}" + " **missed**" * (not 0.03 <= rate <= 0.07) for rate in np.mean(found, axis=0))
        )


def bulge(data: Path, work: Path) -> None:
    """A raised cosine, 1.5 mm high, that is 10 mm across at half its height."""
    files = sorted((data / "hippocampus/labels").iterdir())[:80]
    plain = morphfield.load(built(work / "hippocampus-130", data / "hippocampus/labels", "--medial", "--grid", "3x8"))
    centre, rng, cohort = int(lengths(plain.model.mean - [0, 0, 4]).argmin()), np.random.default_rng(0), {}
    table = pd.DataFrame({"id": plain.ids[:80], "group": np.where(rng.permutation(80) < 40, "bulged", "plain")})
    for file, id_, group in zip(files, table.id, table.group, strict=True):
        surface = groom(read_subject(file)[0], GroomingSettings()).shape
        normal, distances = plain.shape(id_).vertex_normals[centre], lengths(surface.points - plain.points[id_][centre])
        heights = (
            1.5
            * np.cos(np.minimum(distances / 10, 1) * np.pi / 2) ** 2
            * np.clip(2 * surface.vertex_normals @ normal, 0, 1)
        )
        cohort[id_] = surface.moved(surface.points + (group == "bulged") * heights[:, None] * normal)
    study = morphfield.build(cohort, table=table)
    tests = morphfield.compare(study, test="group", reference="plain").tests.query("level == 'point'")
    found = tests[tests.p_corrected < 0.05]
    distances = np.mean([lengths(study.points[id_] - plain.points[id_][centre]) for id_ in study.ids], axis=0)
    near = (distances[found.place.to_numpy(int)] < 8).mean()
    print_row(
        "a bulge on 40 of 80",
        f"{len(found)} points, the largest effect {found.effect.max():.2f} mm; within 8 mm: {against(near, '≥ 0.7')}",
    )


def epilepsy(data: Path, work: Path) -> None:
    study = morphfield.load(
        built(work / "epilepsy", data / "epilepsy/meshes", "--table", data / "epilepsy/subjects.csv")
    )
    found = pd.DataFrame([morphfield.classify(study, target="group", seed=seed, jobs=1).summary for seed in range(5)])
    print_row(
        "epilepsy, five seeds",
        f"auc {against(found.auc.mean(), '≥ 0.91')}, size alone {found.auc_size_only.mean():.3f}",
    )
    rng, groups = np.random.default_rng(0), study.subjects.group
    tables = [pd.DataFrame({"id": groups.index, "group": rng.permutation(groups)}) for _ in range(20)]
    aucs = pd.Series(
        [morphfield.classify(study, target="group", table=table, jobs=1).summary["auc"] for table in tables]
    )
    print_row("with the groups shuffled, 20 times", f"auc {aucs.mean():.3f} ± {aucs.sem():.3f}")


def callosum(data: Path, work: Path) -> None:
    study = built(work / "callosum", data / "callosum/masks", "--table", data / "callosum/subjects.csv")
    usage = run_morphfield("compare", study, "--test", "age", "--adjust", "sex", "--adjust", "site", "-o", work / "age")
    print_row("1,100 callosum masks, 5,000 permutations", f"{against(usage.cpu_seconds, '≤ 30')} CPU seconds")


if __name__ == "__main__":
    run_cases(__doc__, bulge, epilepsy, callosum, null)
