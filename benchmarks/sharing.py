#!/usr/bin/env python3
"""A shared model beside the study that it was exported from: the same points, typicality, and how well members hide."""

from pathlib import Path

import numpy as np
from harness import against, built, print_row, run_cases, run_morphfield
from scipy.stats import kstest, mannwhitneyu

import morphfield
from morphfield.geometry.arrays import lengths
from morphfield.study.levels import aligned_points


def _residuals(fitted: morphfield.Study) -> np.ndarray:
    """What the modes leave of each subject."""
    model, aligned = fitted.model, aligned_points(fitted)
    return lengths((aligned - model.instance(model.project(aligned))).reshape(len(aligned), -1))


def _auc(members: morphfield.Study, others: morphfield.Study) -> float:
    return mannwhitneyu(_residuals(others), _residuals(members)).statistic / len(members.ids) / len(others.ids)


def _calibration(fitted: morphfield.Study) -> str:
    p = fitted.measures["typicality"]
    return (
        f"{(p < 0.05).sum()} under 0.05, {(p < 0.2).sum()} under 0.2, {(p < 0.5).sum()} under 0.5, "
        f"Kolmogorov-Smirnov p {kstest(p, 'uniform').pvalue:.2g}, {fitted.subjects.outlier.sum()} outliers"
    )


def _measure(name: str, members: list[Path], others: list[Path], work: Path) -> None:
    """Members are fitted afresh from their files, as by someone who has a scan and asks whether it was used."""
    study, shared = built(work / name, *members, "--jobs", 1), work / f"{name}-shared"
    usage = run_morphfield("export", study, "--to", "model", "-o", shared)
    model = morphfield.load(shared)
    by_study, by_shared = (morphfield.fit(source, others, jobs=1) for source in (study, shared))
    moves = np.array([lengths(by_shared.points[id_] - by_study.points[id_]).mean() for id_ in by_study.ids])
    auc = _auc(morphfield.fit(shared, members, jobs=1), by_shared)
    print_row(name, f"{model}, {model.shared.variance_kept:.0%} of the variance, in {usage.cpu_seconds:.1f} s")
    print_row(f"Points of {len(moves)} others", f"mean {against(moves.mean(), '≤ 0.1')}, worst {moves.max():.3f}")
    print_row("Typicality, shared", _calibration(by_shared))
    print_row("Typicality, study", _calibration(by_study))
    print_row(
        "AUC",
        f"{against(auc, '≤ 0.7')}; estimated at export {model.shared.membership_auc}; "
        f"with all modes {_auc(morphfield.load(study), by_study):.2f}",
    )


def hippocampi(data: Path, work: Path) -> None:
    """Two models, of two random sets of 60. Chance differences between the sets then push the AUCs opposite ways."""
    files = np.random.default_rng(0).permutation(sorted((data / "hippocampus" / "labels").iterdir())).tolist()
    _measure("hippocampi-60", files[:60], files[60:], work)
    _measure("other-hippocampi-60", files[60:120], files[:60] + files[120:], work)


if __name__ == "__main__":
    run_cases(__doc__, hippocampi)
