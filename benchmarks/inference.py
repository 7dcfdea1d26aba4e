"""Prints how often `compare` finds what is not there, how often its intervals cover, and its power.

python benchmarks/inference.py DATA [hippocampi|outlines|power]...
"""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import against, built, print_header, print_row, run_cases
from null_designs import NULL_DESIGNS, NullDesign, groups

import morphfield
from morphfield.analysis.bootstrap import bootstrap_test, corrected_p, random_signs
from morphfield.analysis.linear_model import LinearModel
from morphfield.analysis.tfce import tfce
from morphfield.covariates.design import Design
from morphfield.covariates.hypothesis import Hypothesis
from morphfield.covariates.persons import persons_in
from morphfield.covariates.terms import Term
from morphfield.geometry.arrays import lengths
from morphfield.questions.level_tests import levels_for
from morphfield.study.levels import Level, levels_of

RUNS = int(os.environ.get("RUNS", 1000))
# With this many, p ≤ 0.05 has a chance of 5% in an exact test.
DRAWS = 99


def one_run(
    design: NullDesign, levels: dict[str, Level], rng: np.random.Generator, effect: Any = 0, enhance: bool = False
) -> dict[str, tuple[float, float]]:
    """For each level: the least corrected p, and the share of its intervals that hold zero."""
    table, terms = design.table, [Term.parse(text, design.table) for text in (*design.adjust, design.test)]
    persons = pd.Series(persons_in(table, "person" if "person" in table else None))
    hypothesis = Hypothesis.of(terms[-1], terms[:-1], Design.of(terms, table, persons))
    some = rng.choice(len(levels["shape"].values), design.mixing.shape[1], replace=design.mixing.shape[1] > 130)
    mixed = {
        name: replace(own, values=np.tensordot(design.mixing, own.values[some], 1)) for name, own in levels.items()
    }
    signs, found = random_signs(rng, DRAWS, hypothesis.design.people), {}
    for name, level in levels_for(hypothesis, mixed, np.arange(len(table))).items():
        values = level.values + (effect if name == "point" else 0)
        tested = bootstrap_test(
            hypothesis.model, values, signs, partial(tfce, level.edges) if enhance and len(level.edges) else None
        )
        covered = (np.abs(tested.effects[..., 0]) <= tested.margins).mean() if values.shape[2] == 1 else np.nan
        (p,) = corrected_p([tested])
        found[name] = p[0].min(), covered
        if len(p) > 1 and name == "point":
            found["pairs of groups"] = p[1:].min(), covered
    return found


def residuals_of(study: Path) -> dict[str, Level]:
    return {
        name: replace(own, values=own.values - own.values.mean(axis=0))
        for name, own in levels_of(morphfield.load(study)).items()
    }


def print_rates(levels: dict[str, Level]) -> None:
    rng, every = np.random.default_rng(0), []
    print_header("Design", *levels, "spread", "pairs of groups", "Least coverage")
    for name, make in NULL_DESIGNS.items():
        runs = np.array([list(one_run(design := make(rng), levels, rng).values()) for _ in range(RUNS)])
        names = list(one_run(design, levels, rng))
        rates, covered = (
            pd.Series((runs[..., 0] <= 0.05).mean(axis=0), names),
            pd.Series(runs[..., 1].mean(axis=0), names),
        )
        judged = [key for key in names if key != "spread" or design.equal_spread]
        cells = [
            ""
            if key not in rates
            else f"({rates[key]:.0%})"
            if key not in judged
            else f"{rates[key]:.1%}" + " **missed**" * (not 0.02 <= rates[key] <= 0.09)
            for key in (*levels, "spread", "pairs of groups")
        ]
        print_row(name, *cells, against(round(100 * covered[judged].min(), 1), "≥ 92"))
        every.append(rates[judged])
    print_row(
        "all designs",
        *(against(round(100 * rate, 1), "≤ 6.5") for rate in pd.DataFrame(every).mean()[[*levels, "spread"]]),
    )
    wider = [
        one_run(groups((30, 30), (1, 1.5))(rng), {"shape": levels["shape"]}, rng)["spread"][0] for _ in range(RUNS)
    ]
    print_row("1.5 times the spread in 30 against 30 is found", f"{np.mean(np.less_equal(wider, 0.05)):.1%}")


def hippocampus_study(data: Path, work: Path) -> Path:
    return built(work / "hippocampus-130", data / "hippocampus/labels", "--medial", "--grid", "3x8")


def hippocampi(data: Path, work: Path) -> None:
    print_rates(residuals_of(hippocampus_study(data, work)))


def outlines(data: Path, work: Path) -> None:
    print_rates(
        residuals_of(built(work / "callosum", data / "callosum/masks", "--table", data / "callosum/subjects.csv"))
    )


def permutation_finds(values: np.ndarray, rng: np.random.Generator) -> bool:
    """The earlier test: two equal groups are permuted, and the largest pooled t corrects."""
    values, halves = (values - values.mean(axis=0)) / values.std(axis=0), np.repeat([-1, 1], len(values) // 2)
    peaks = np.abs(np.vstack([halves, rng.permuted(np.tile(halves, (DRAWS, 1)), axis=1)]) @ values).max(axis=1)
    return bool((peaks >= peaks[0]).mean() <= 0.05)


def power(data: Path, work: Path) -> None:
    """Effects are bumps on the mean hippocampus. Subjects are random signs times real residuals, so any number can
    be had.
    """
    study, rng = morphfield.load(hippocampus_study(data, work)), np.random.default_rng(0)
    point = residuals_of(hippocampus_study(data, work))["point"]
    centres = rng.integers(len(study.model.mean), size=RUNS // 4)

    def found(count: int, width: float, height: float, centre: int) -> list[bool]:
        bump = height * np.exp(-(lengths(study.model.mean - study.model.mean[centre]) ** 2) / (2 * width**2))
        values = rng.choice([-1, 1], (count, 1, 1)) * point.values[rng.choice(130, count, replace=count > 130)]
        values[count // 2 :, :, 0] += bump
        model = LinearModel(
            np.repeat([0.0, 1], count // 2)[:, None], np.zeros((count, 0)), np.ones((1, 1)), np.arange(count)
        )
        signs = random_signs(rng, DRAWS, count)
        tests = [bootstrap_test(model, values, signs, each) for each in (None, partial(tfce, point.edges))]
        return [*(corrected_p([each])[0].min() <= 0.05 for each in tests), permutation_finds(values[..., 0], rng)]

    print_header("Effect", "Subjects", "max", "tfce", "Permutation")
    for name, width, height, counts in (("focal", 2, 0.7, (40, 60, 80)), ("broad", 10, 0.25, (60, 90, 130, 180, 250))):
        powers = np.array([np.mean([found(count, width, height, k) for k in centres], axis=0) for count in counts])
        for count, row in zip(counts, powers, strict=True):
            print_row(f"{name}: {height} mm high, σ {width} mm", count, *(f"{share:.1%}" for share in row))
    needed = [np.interp(0.8, column, counts) for column in powers.T]
    print_row(
        "broad: subjects for 80% power",
        "",
        f"{needed[0]:.0f}",
        f"{needed[1]:.0f}, {against(needed[1] / needed[0], '≤ 0.8')}",
        "",
    )


if __name__ == "__main__":
    run_cases(__doc__, hippocampi, outlines, power)
