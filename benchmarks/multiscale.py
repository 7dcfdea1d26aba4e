"""Prints how well the Markov fields describe subjects that they have not seen, their samples, and their speed.

python benchmarks/multiscale.py DATA [likelihood|samples|recovery]... [--plot FILE]
"""

from __future__ import annotations

import time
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
from threadpoolctl import threadpool_limits

import morphfield
from morphfield.gaussian.likelihood import Family
from morphfield.io.shapes.meshes import read_mesh
from morphfield.medial.tree import FigureTree
from morphfield.models.atom_fields import ExactField, PaperFields
from morphfield.models.boundary_field import BoundaryField, Sections, term_weights
from morphfield.models.legal_fields import held_legal
from morphfield.models.multiscale import learn_multiscale
from morphfield.models.node_fields import flexible_field
from morphfield.models.residues import Hierarchy, Parent
from morphfield.work import serial_map

SPLITS = 10
MEDIAL = ("--medial", "--grid", "3x8")
METHODS = ("default", "equation 9", "probabilistic PCA")


def ppca(known: np.ndarray, judged: np.ndarray, ranks: range) -> np.ndarray:
    """The mean log density for each number of modes."""
    _, spans, axes = np.linalg.svd(known - known.mean(axis=0), full_matrices=False)
    variances, offsets, size = spans**2 / (len(known) - 1), judged - known.mean(axis=0), known.shape[1]
    along, total, found = ((offsets @ axes.T) ** 2).mean(axis=0), (offsets**2).sum(axis=1).mean(), []
    for k in ranks:
        rest = variances[k:].sum() / (size - k)
        modes = (along[:k] / variances[:k] + np.log(variances[:k])).sum()
        found.append(
            -(modes + (total - along[:k].sum()) / rest + (size - k) * np.log(rest) + size * np.log(2 * np.pi)) / 2
        )
    return np.array(found)


def held_out(study: morphfield.Study, training: np.ndarray) -> list[float]:
    """All three on the same coordinates, with the similarity projected out and the parent from training alone."""
    shapes = [study.medial_shapes(id_) for id_ in study.ids]
    posed = [study.hierarchy.tree(study.residues[study.ids[k]], "shape") for k in training]
    parent = Parent(FigureTree.mean_of(posed), study.medial.displacements[training].mean(axis=0))
    residues = np.array([Hierarchy({"shape": parent}).split(each)["atom"] for each in shapes])
    known, judged, paper = residues[training], np.delete(residues, training, axis=0), PaperFields(parent.tree)
    unseen, linear = (
        paper.level.unseen(parent.taken_out),
        paper.linear(paper.fit_linear(known - known.mean(0)), known.mean(0)),
    )
    fields = (
        held_legal(flexible_field(paper.level, known, parent.taken_out), parent.tree, known, np.random.default_rng(0)),
        replace(linear, field=replace(linear.field, unseen=unseen)),
    )

    seen = np.linalg.svd(unseen)[2][len(unseen) :].T
    rows, folds, ranks = paper.level.flat(known) @ seen, np.arange(len(known)) % 10, range(len(known) * 9 // 10 - 2)
    rank = int(np.argmax(sum(ppca(rows[folds != k], rows[folds == k], ranks) for k in range(10))))
    return [
        *(f.log_density(judged).mean() for f in fields),
        ppca(rows, paper.level.flat(judged) @ seen, range(rank, rank + 1))[0],
    ]


def likelihood(data: Path, work: Path, plot: Path | None) -> None:
    cohorts = {
        "hippocampus": (built(work / "hippocampus-130", data / "hippocampus/labels", *MEDIAL), (10, 20, 40, 86)),
        "putamen": (built(work / "putamen", data / "subcortical/labels", "--label", 11, *MEDIAL), (10, 20, 40)),
        "callosum": (
            built(work / "callosum", *sorted((data / "callosum/masks").iterdir())[:200], "--medial"),
            (10, 20, 40, 86),
        ),
    }
    print_header("Cohort", "Training subjects", *METHODS, "Default less the better rival")
    rng, means = np.random.default_rng(0), {}
    for name, (folder, sizes) in cohorts.items():
        study = morphfield.load(folder)
        for size in sizes:
            found = np.array([held_out(study, rng.permutation(len(study.ids))[:size]) for _ in range(SPLITS)])
            gains, means[name, size] = (
                found[:, 0] - found[:, 1 + found[:, 1:].mean(axis=0).argmax()],
                found.mean(axis=0),
            )
            gain = f"{gains.mean():.1f} ± {gains.std(ddof=1) / np.sqrt(SPLITS):.1f}"
            print_row(name, size, *(f"{value:.1f}" for value in found.mean(axis=0)), gain)
    if plot:
        from matplotlib.figure import Figure

        figure, table = Figure((10, 3.6), layout="constrained"), pd.DataFrame(means, METHODS).T
        for axes, name in zip(figure.subplots(1, 3), cohorts, strict=True):
            table.loc[name].plot(
                ax=axes, style=["o-", "s--", "^:"], color=["#0072b2", "#d55e00", "#009e73"], title=name, legend=False
            )
            axes.set(xlabel="training subjects", ylabel="held-out log-likelihood (nats a subject)")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
        figure.savefig(plot, dpi=110)


def samples(study: morphfield.Study, folder: Path, work: Path) -> None:
    run_morphfield("sample", folder, "--count", 200, "-o", work / "samples")
    detailed = work / "samples/detailed"
    volumes = pd.Series([read_mesh(path, ".vtk").signed_volume for path in sorted(detailed.iterdir())])
    score = run_scorer("surfaces", detailed, detailed, "--fit-only")
    print_row(
        "200 samples: mean volume, off the cohort's by",
        against(abs(volumes.mean() / study.subjects.volume.mean() - 1), "≤ 0.05"),
    )
    print_row("its spread, off by", against(abs(volumes.std() / study.subjects.volume.std() - 1), "≤ 0.25"))
    print_row("folds_per_subject", against(score["folds_per_subject"], "≤ 0.1") + f", {score['defects']:.0f} defects")
    print_row("share redrawn", pd.read_json(work / "samples/summary.json", typ="series")["redrawn"])
    subjects = list(map(study.medial_shapes, study.ids))
    for kind, limit in (("auto", 10), ("exact", 120)):
        started = time.process_time()
        learn_multiscale(
            study.hierarchy,
            study.neighbours,
            [{"shape": s["shape"].bare()} for s in subjects],
            kind,
            np.random.default_rng(0),
            serial_map,
        )
        print_row(
            f"CPU seconds to learn_multiscale every level, --atom-field {kind}",
            against(time.process_time() - started, f"≤ {limit}"),
        )


def least_errors(family: Family, parameters: np.ndarray, subjects: int) -> np.ndarray:
    """The relative standard errors that no unbiased estimate can better."""
    step, expected = 1e-4, family.expected(parameters)[1]
    slopes = [(expected - family.expected(parameters * (1 + step * k))[1]) / step for k in np.eye(len(parameters))]
    return np.sqrt(np.diag(np.linalg.inv(subjects / 2 * np.array(slopes) * parameters)))


def recovery(study: morphfield.Study) -> None:
    """Simulates 86 subjects from known parameters, on the real subjects' own boundaries."""
    rng, parent = np.random.default_rng(0), study.hierarchy.parents["shape"].tree
    sections = study.multiscale.boundaries["shape"].sections
    weights = [
        term_weights(study.hierarchy.tree(r, "shape").boundary, sections.graph.edges) for r in study.residues.values()
    ]
    thirds = Sections(sections.graph, sections.of_vertex % parent.main.columns // 3)
    whole = Sections(sections.graph, 0 * sections.of_vertex)
    # Real boundaries are so smooth that q1 governs only their few broadest modes, and little can be known of it.
    for name, parts, truth, limit in (
        ("q1 = 200, q2 = 30", whole, [200, 30], 0.05),
        ("three sections that differ from those twofold", thirds, [100, 60, 400, 15, 200, 30], 0.15),
        ("q1 = 2, q2 = 30", whole, [2, 30], 0.05),
        ("three sections that differ from those twofold", thirds, [1, 60, 4, 15, 2, 30], 0.15),
    ):
        errors, families = [], [parts.family(own) for own in weights]
        for values in np.stack([family.field(np.array(truth)).sample(rng, 10) for family in families], axis=1):
            field = BoundaryField.learn(parts, weights, values - values.mean(axis=0), False, serial_map)
            errors.append(field.parameters.ravel() / truth - 1)
        largest, spread = np.abs(errors).max(axis=1), np.sqrt(np.mean(np.square(errors), axis=0)).max()
        print_row(
            name,
            f"the largest error {against(np.median(largest), f'≤ {limit}')} in the median of ten cohorts, "
            f"{(largest <= limit).sum()} within; root mean square {spread:.3f}, "
            f"Cramér-Rao bound {least_errors(families[0], np.array(truth), len(families) - 1).max():.3f}",
        )
    paper, count = PaperFields(parent), len(parent.atoms.radii)
    for name, sigma in (("equation 9", 30), ("equation 8", 30), ("equation 8, wide rotations", 1)):
        truth = np.exp(rng.normal(0, 0.4, len(paper.weights))) * sigma / paper.weights
        field = paper.linear(truth, np.zeros((count, 9)))
        drawn = (field if "9" in name else ExactField.of(field)).sample(rng, 86)
        errors = np.abs((paper.fit_linear(drawn) if "9" in name else paper.fit_exact(drawn, rng)[0]) / truth - 1)
        print_row(
            f"{name}: median error",
            ", ".join(
                f"{n} {against(np.median(e), '≤ 0.2')}" for n, e in zip("στ", np.split(errors, [count]), strict=True)
            ),
        )


def main() -> None:
    parser = parser_with_cases(__doc__)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    with threadpool_limits(1), cases_in_scratch(arguments, ["likelihood", "samples", "recovery"]) as (cases, work):
        if "likelihood" in cases:
            likelihood(arguments.data, work, arguments.plot)
        if {"samples", "recovery"} & set(cases):
            files = sorted((arguments.data / "hippocampus/labels").iterdir())[:86]
            study = morphfield.load(folder := built(work / "hippocampus-86", *files, *MEDIAL))
            print_header("Case", "Figure (limit)")
            if "samples" in cases:
                samples(study, folder, work)
            if "recovery" in cases:
                recovery(study)


if __name__ == "__main__":
    main()
