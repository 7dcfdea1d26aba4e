"""Prints what `compare` finds on real cohorts, and how well `classify` predicts.

python benchmarks/questions.py DATA [bulge|epilepsy|rats|callosum|intervals|gain|site]...
"""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import (
    against,
    built,
    print_row,
    run_cases,
    run_morphfield,
    second_run,
)
from sklearn.metrics import roc_auc_score

import morphfield
from morphfield.analysis.classification import RidgeRule, features_of, folds
from morphfield.analysis.validation import Validation, permutation_p, random_perturbations
from morphfield.geometry.arrays import lengths
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.formats import read_subject
from morphfield.questions.classify import REPEATS
from morphfield.study.levels import aligned_points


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
        f"auc {against(found.auc.mean(), '≥ 0.94')}, size alone {found.auc_size_only.mean():.3f}",
    )
    for level, rows in (
        morphfield.compare(study, test="group").tests.query("p_corrected < 0.05 and place >= 0").groupby("level")
    ):
        print_row(
            f"significant points of {level}", f"{(rows.effect < 0).sum()} inward, {(rows.effect > 0).sum()} outward"
        )


def rats(data: Path, work: Path) -> None:
    table, rng = pd.read_csv(data / "rats/subjects.csv"), np.random.default_rng(0)
    study = morphfield.build(data / "rats/landmarks.csv", table=table, method="given", person="rat")
    tests = morphfield.compare(study, test="log(day)").tests.groupby("level", sort=False).p_corrected.min()
    print_row("rats: growth", ", ".join(f"{level} p = {p:.2g}" for level, p in tests.items()))
    found, rats_ = [], table.rat.unique()
    for _ in range(400):
        groups = table.assign(group=table.rat.isin(rng.permutation(rats_)[:9]))
        tests = morphfield.compare(study, test="group:day", table=groups, permutations=99).tests
        found.append(tests.groupby("level", sort=False).p_corrected.min() <= 0.05)
    print_row(
        "400 random groupings, group:day",
        ", ".join(f"{level} {rate:.1%}" for level, rate in pd.DataFrame(found).mean().items()),
    )


def callosum_study(data: Path, work: Path) -> Path:
    return built(work / "callosum", data / "callosum/masks", "--table", data / "callosum/subjects.csv")


def callosum(data: Path, work: Path) -> None:
    study, adjust = callosum_study(data, work), ("--adjust", "sex", "--adjust", "site")
    usage = second_run("compare", study, "--test", "age", *adjust, "-o", work / "age")
    print_row("1,100 callosum masks, 5,000 draws", f"{against(usage.cpu_seconds, '≤ 10')} CPU seconds")
    usage = run_morphfield("classify", study, "--target", "group", *adjust, "-o", work / "classes")
    print_row("classify, with its interval and p", f"{against(usage.cpu_seconds, '≤ 60')} CPU seconds")


def intervals(data: Path, work: Path) -> None:
    """Cohorts of 60 callosa, with random labels or with labels that follow the shape. The truth is a held-out AUC."""
    study, rng = morphfield.load(callosum_study(data, work)), np.random.default_rng(0)
    shapes, scores = aligned_points(study).reshape(len(study.ids), -1), study.scores.to_numpy()[:, :6].clip(-3, 3)
    features, everyone = features_of(shapes, shapes[:, :0], len(shapes))[:, :30], np.arange(len(shapes))
    for strength in (0, 1, 4):
        runs = []
        for _ in range(300):
            labels = 1 * (strength * scores.sum(axis=1) / np.sqrt(6) + rng.logistic(size=len(shapes)) > 0)
            rule = RidgeRule(features, shapes[:, :0], labels, everyone, 2, random_perturbations(rng, len(shapes)), 0)
            order = rng.permutation(everyone)
            own, rest = order[:60], order[60:]
            splits = [each for _ in range(REPEATS) for each in folds(labels[own], everyone[:60], rng)]
            answers = [rule(own[training], own[held_out]) for training, held_out in splits]
            _, low, high = Validation(labels[own], everyone[:60], [held_out for _, held_out in splits], answers).auc()
            truth = roc_auc_score(labels[rest], rule(own, rest).predictions[:, 1]) if strength else 0.5
            runs.append((truth, low <= truth <= high, permutation_p(rule, own, rng) <= 0.05))
        truth, covered, found = np.mean(runs, axis=0)
        print_row(
            f"300 cohorts, true AUC {truth:.2f}",
            f"the interval covers {covered:.1%} (90% to 98%); p ≤ 0.05 in {found:.1%}",
        )


def _gain(
    seed: int, people: int, scans: int, by_size: float, by_shape: float
) -> tuple[float, float, float, float, bool]:
    """Returns the gain over size in one cohort, its interval, the gain in 1,000 others, and whether it is declared.

    Two groups differ by so many SDs in size, and in one of 20 modes. Another mode follows size.
    """
    rng, count = np.random.default_rng(seed), people * scans
    persons = np.append(np.repeat(np.arange(people), scans), people + np.arange(1000))
    labels = np.arange(people + 1000) % 2
    sizes, modes = rng.normal(size=len(labels)) + by_size * labels, rng.normal(size=(len(labels), 20))
    modes[:, 0] += sizes
    modes[:, 2] += by_shape * labels
    shapes = (modes[persons] + 0.2 * rng.normal(size=(len(persons), 20))) / np.arange(1, 21) ** 0.7
    features, labels = features_of(shapes, sizes[persons, None], count), labels[persons]
    both = RidgeRule(features, shapes[:, :0], labels, persons, 2, random_perturbations(rng, people), 0)
    rules, others = (both, replace(both, features=features[:, -1:])), np.arange(count, len(persons))
    training, held_out = zip(
        *(fold for _ in range(REPEATS) for fold in folds(labels[:count], persons[:count], rng)), strict=True
    )
    with_shape, size_alone = (
        Validation(labels[:count], persons[:count], held_out, list(map(rule, training, held_out))) for rule in rules
    )
    estimate, low, high = with_shape.gain_over(size_alone, of_classes=True)
    aucs = [roc_auc_score(labels[others], rule(training[0], others).predictions[:, 1]) for rule in rules]
    return estimate, low, high, aucs[0] - aucs[1], low > 0 and permutation_p(both, np.arange(count), rng) < 0.05


def gain(data: Path, work: Path) -> None:
    """Whether shape adds to size, in generated cohorts."""
    cases = {
        "nothing differs": (40, 1, 0, 0),
        "size alone differs": (40, 1, 1.2, 0),
        "size alone differs, 3 scans each": (40, 3, 1.2, 0),
        "shape differs too, 3 scans each": (60, 3, 1, 1.5),
        "shape differs too": (200, 1, 1, 1.5),
    }
    for name, case in cases.items():
        estimates, lows, highs, truths, declared = np.array([_gain(seed, *case) for seed in range(100)]).T
        truth = truths.mean()
        print_row(
            f"100 cohorts of {case[0]}: {name}",
            f"gain {estimates.mean():+.3f}, truly {truth:+.3f}; the interval covers "
            f"{((lows <= truth) & (truth <= highs)).mean():.0%}; shape adds in {declared.mean():.0%}",
        )


def site(data: Path, work: Path) -> None:
    """The label goes with the site in 80% of the subjects of two sites, and has nothing to do with shape."""
    study, rng = morphfield.load(callosum_study(data, work)), np.random.default_rng(0)
    sites = study.subjects.site.value_counts().index[:2]
    rows, found = study.subjects[study.subjects.site.isin(sites)], []
    for _ in range(20):
        table = ((rows.site == sites[0]) ^ (rng.random(len(rows)) < 0.2)).to_frame("label")
        ask = partial(morphfield.classify, study, target="label", table=table, where={"site": list(sites)}, jobs=1)
        found.append([each.summary[key] for each in (ask(), ask(adjust="site")) for key in ("auc", "p")])
    plain, _, adjusted, _ = np.mean(found, axis=0)
    print_row(
        "a label that goes with site, 20 times",
        f"auc {plain:.3f}; adjusted {adjusted:.3f}, p ≤ 0.05 in {sum(f[3] <= 0.05 for f in found)}",
    )


if __name__ == "__main__":
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    run_cases(__doc__, bulge, epilepsy, rats, callosum, intervals, gain, site)
