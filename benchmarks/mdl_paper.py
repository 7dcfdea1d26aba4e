"""Reproduces the experiments of Wang, Qi and Li: Tables 1 and 2, Figures 2 to 5, and their claims.

python benchmarks/mdl_paper.py [DATA] -o FIGURES

Without DATA, only the generated box-bumps are run. docs/benchmarks/mdl-paper.md explains the set-up and the results.
"""

from __future__ import annotations

import argparse
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from harness import print_header, print_row
from mdl_paper_figures import draw_marks, draw_modes

from morphfield.analysis.quality import quality_curves
from morphfield.correspondence.guides import Guides
from morphfield.correspondence.learning import normalised
from morphfield.correspondence.outlines.matcher import OutlineMatcher, Start
from morphfield.correspondence.outlines.problem import Fractions, Problem
from morphfield.correspondence.poses.search import find_poses
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.procrustes import generalised_procrustes
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import Groomed, GroomingSettings
from morphfield.imaging.features import SubjectImage
from morphfield.io.formats import read_subject
from morphfield.io.images import read_image
from morphfield.synthetic.images import grey_box_bumps
from morphfield.work import serial_map

MARKS = 64
SCALES = (4.0, 5.0, 6.0)
# More than a build takes, since equal spacing is a far worse start.
ROUNDS = (8,) * 3 + (16,) * 3 + (32,) * 3 + (64,) * 31
METHODS = ("equal spacing", "MDL", "MDL with invariants")


@dataclass(frozen=True)
class Experiment:
    name: str
    cut: float
    passes: int
    published: tuple[tuple[float, ...], ...]  # for each of METHODS: three variances and F
    figures: tuple[int, int]


BOX_BUMPS = Experiment(
    "box-bumps",
    0.003,
    40,
    (
        (0.0071548, 0.0032664, 0.0007587, 31.677),
        (0.0045953, 0.0023326, 0.0006353, 17.809),
        (0.0036741, 0.0016741, 0.0003023, 15.6021),
    ),
    (2, 4),
)
CALLOSUM = Experiment(
    "callosum",
    0.001,
    160,
    (
        (0.0018313, 0.0013193, 0.0011177, 38.239),
        (0.0016861, 0.0013196, 0.0008383, 25.292),
        (0.0015949, 0.0011758, 0.0008604, 22.234),
    ),
    (3, 5),
)


@dataclass(frozen=True)
class Run:
    """One optimiser's way from one start."""

    evaluations: list[int]  # so far, after each round
    totals: list[float]  # the whole cost after each round
    fractions: Fractions  # at the end


def optimise(passes: int, problem: Problem, start: Fractions, optimiser: str) -> Run:
    counts, rounds = zip(
        *(problem.descend(start, ROUNDS) if optimiser == "gradient" else problem.search_nodes(start, passes)),
        strict=True,
    )
    return Run(np.cumsum(counts).tolist(), [problem.total(each) for each in rounds], rounds[-1])


@dataclass(frozen=True)
class Bench:
    """A cohort, posed and elastically matched, with and without its images."""

    experiment: Experiment
    plain: Start
    guided: Start
    corners: FloatArray | None  # posed, (subjects, corners, 2)

    @classmethod
    def of(
        cls, experiment: Experiment, subjects: list[Groomed], images: list[SubjectImage], corners: FloatArray | None
    ) -> Bench:
        count, matcher = len(subjects), OutlineMatcher(MARKS)
        guides = Guides([""] * count, (), np.zeros((count, 0, 2)), images=images)
        subjects, guides, _ = normalised(subjects, guides, np.tile(np.eye(2), (count, 1, 1)), SCALES)
        shapes = [subject.shape for subject in subjects]
        choice = find_poses(matcher.pose_search(shapes[:1]), [[shape] for shape in shapes], guides, serial_map)
        start = matcher.start(shapes, choice.rotations, guides, experiment.cut, serial_map)
        # The paper's marks are evenly spread on average; they do not gather at bends.
        even = np.arange(MARKS) / MARKS
        objective = replace(start.problem.objective, node_target=start.problem.tracks[0].nodes(even))
        plain = replace(start, places=even, problem=replace(start.problem, objective=objective))
        if corners is not None:
            rows = zip(guides.to_own, corners, start.rotations, strict=True)
            corners = np.array([to_own.inverse()(own) @ rotation.T for to_own, own, rotation in rows])
        return cls(experiment, plain, matcher.with_images(plain, guides, serial_map)[1], corners)

    def f(self, fractions: Fractions) -> float:
        costs = self.plain.problem.costs(fractions)
        return costs["description_length"] + costs["node"]

    def aligned(self, fractions: Fractions) -> FloatArray:
        return generalised_procrustes(self.plain.points_at(fractions))

    def corner_error(self, fractions: Fractions) -> str:
        """The distance from each corner to where the other subjects' same corner is carried, in % of the radius."""
        if self.corners is None:
            return ""
        laps = [np.append(own, own[0] + 1) for own in fractions]
        indices, outlines = np.linspace(0, 1, MARKS + 1), self.plain.outlines
        rows = zip(outlines, self.corners, laps, strict=True)
        phases = np.exp(
            [2j * np.pi * np.interp((o.fractions_of(c) - lap[0]) % 1, lap - lap[0], indices) for o, c, lap in rows]
        )
        others = np.angle(phases.sum(axis=0) - phases) / (2 * np.pi) % 1
        carried = [o.at(np.interp(at, indices, lap)) for o, at, lap in zip(outlines, others, laps, strict=True)]
        return f"{100 * lengths(carried - self.corners).mean():.1f}"

    def print_model(self, names: tuple[str, ...], fractions: Fractions) -> None:
        aligned = self.aligned(fractions)
        curves = quality_curves(100 * np.sqrt(MARKS) * aligned, np.random.default_rng(0))
        variances = np.linalg.eigvalsh(np.cov(aligned.reshape(len(aligned), -1).T))[::-1][:3]
        f = self.f(fractions)
        print_row(
            *names,
            *(f"{1000 * variance:.2f}" for variance in variances),
            f"{f:.1f}",
            f"{f / self.f(self.plain.equal):.2f}",
            f"{curves.generalisation[:10].mean():.2f}",
            f"{curves.specificity[:10].mean():.2f}",
            self.corner_error(fractions),
        )


def report(bench: Bench, figures: Path, runner: Runner) -> None:
    experiment, starts = bench.experiment, {"MDL": bench.plain, "MDL with invariants": bench.guided}
    keys = [
        (method, start, optimiser)
        for method in starts
        for start in ("equal", "elastic")
        for optimiser in ("nodes", "gradient")
    ]
    columns = zip(
        *((starts[m].problem, getattr(bench.plain if s == "equal" else starts[m], s), o) for m, s, o in keys),
        strict=True,
    )
    runs = dict(zip(keys, runner("Optimising", partial(optimise, experiment.passes), *columns), strict=True))

    print(f"\n### {experiment.name}\n")
    print_header(
        "Method",
        "Start",
        "Optimiser",
        "λ1",
        "λ2",
        "λ3",
        "F",
        "F ratio",
        "Generalisation",
        "Specificity",
        "Corner error",
    )
    for method, (*variances, f) in zip(METHODS, experiment.published, strict=True):
        ratio = f / experiment.published[0][3]
        print_row(
            f"*paper:* {method}",
            "",
            "",
            *(f"{1000 * v:.2f}" for v in variances),
            f"{f:.1f}",
            f"{ratio:.2f}",
            "",
            "",
            "",
        )
    bench.print_model(("equal spacing", "", ""), bench.plain.equal)
    for key, run in runs.items():
        bench.print_model(key, run.fractions)
    for method, change in (
        ("MDL, no curvature", {"curvature_weights": np.zeros(1)}),
        ("MDL, curvature in the PCA", {"curvature_inside": True}),
    ):
        problem = replace(bench.plain.problem, objective=replace(bench.plain.problem.objective, **change))
        bench.print_model(
            (method, "elastic", "gradient"), optimise(0, problem, bench.plain.elastic, "gradient").fractions
        )

    print()
    print_header(
        "Method",
        "Start",
        "Nodes: cost",
        "evaluations",
        "Gradient: final cost",
        "evaluations to the nodes' cost",
        "Ratio",
    )
    for method, start in dict.fromkeys(key[:2] for key in keys):
        nodes, gradient = runs[method, start, "nodes"], runs[method, start, "gradient"]
        needed = next(
            (n for n, total in zip(gradient.evaluations, gradient.totals, strict=True) if total <= nodes.totals[-1]), 0
        )
        outcome = (needed, f"1/{nodes.evaluations[-1] / needed:.0f}") if needed else ("not reached", "")
        print_row(
            method, start, f"{nodes.totals[-1]:.1f}", nodes.evaluations[-1], f"{gradient.totals[-1]:.1f}", *outcome
        )

    best = {method: runs[method, "elastic", "gradient"].fractions for method in starts}
    marks, modes = (figures / f"figure-{number}.png" for number in experiment.figures)
    draw_marks(marks, bench.plain.outlines, {method: bench.plain.points_at(each) for method, each in best.items()})
    draw_modes(modes, bench.aligned(best["MDL with invariants"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of public cohorts")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder for the figures")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)

    def groomed(shapes: list) -> list[Groomed]:
        return [groom(shape, GroomingSettings()) for shape in shapes]

    with Runner(jobs=2) as runner:
        boxes = grey_box_bumps(np.random.default_rng(0), 24)
        images = [SubjectImage(lambda box=box: box.image, 1.0) for box in boxes]
        corners = np.array([box.landmarks for box in boxes])
        report(Bench.of(BOX_BUMPS, groomed([box.shape for box in boxes]), images, corners), arguments.output, runner)
        if arguments.data:
            files = sorted((arguments.data / "callosum/images").iterdir())[:20]
            masks = [read_subject(arguments.data / f"callosum/masks/{file.stem}.png")[0] for file in files]
            images = [SubjectImage(partial(read_image, file), 1.0) for file in files]
            report(Bench.of(CALLOSUM, groomed(masks), images, None), arguments.output, runner)


if __name__ == "__main__":
    main()
