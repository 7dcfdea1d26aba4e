"""Widths and intensities against known answers, and the walls of real hearts."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from harness import against, built, print_row, run_cases
from scipy.ndimage import gaussian_filter

import morphfield

NULL_GROUPINGS = 400


def _places(spacing: tuple[float, ...], reach: float) -> np.ndarray:
    """Returns the centres of a grid of voxels about the origin, (x, y, z, 3)."""
    return np.stack(np.meshgrid(*(np.arange(-reach, reach, step) for step in spacing), indexing="ij"), axis=-1)


def _save(path: Path, voxels: np.ndarray, spacing: tuple[float, ...]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([*spacing, 1])), path)


def _from_axis(places: np.ndarray, half_length: float) -> np.ndarray:
    """Returns the distance from a segment of the z axis, whose level sets are capsules."""
    return np.linalg.norm(places - np.clip(places, [0, 0, -half_length], [0, 0, half_length]), axis=-1)


def shells(data: Path, work: Path) -> None:
    """Prints the error of the width on cups like a left ventricle's wall, in voxels of 1.5 by 1.5 by 5 mm."""
    spacing, truths = (1.5, 1.5, 5.0), np.array([6, 8, 10, 12, 14, 16])
    places = _places(spacing, 70)
    for number, width in enumerate(truths):
        wall = np.abs(_from_axis(places, 18 + number % 3) - 28) < width / 2
        _save(work / f"cups/{number}.nii.gz", (wall & (places[..., 2] < 18)).astype(np.uint8), spacing)
    study = morphfield.load(built(work / "shells", work / "cups", "--values", "width", "--include", "all", "--jobs", 1))
    errors = np.abs(study.values["width"] / truths[:, None] - 1)
    means = np.abs(np.nanmean(study.values["width"], axis=1) / truths - 1)
    print_row("6 shells: the worst error of a shell's mean width, %", against(100 * means.max(), "≤ 10"))
    print_row("points within 10%", f"{np.mean(errors < 0.1):.0%}; the median error is {np.nanmedian(errors):.1%}")


def cortex(data: Path, work: Path) -> None:
    """Prints what is read of a cortex of 1,500 HU and 3 mm over marrow of 200, in 1 mm voxels blurred by 0.8 mm."""
    spacing = (1.0, 1.0, 1.0)
    places = _places(spacing, 36)
    for number in range(5):
        depths = 12 + number / 2 - _from_axis(places, 15 - number)
        image = gaussian_filter(np.select([depths > 3, depths > 0], [200.0, 1500.0]), 0.8)
        _save(work / f"bones/{number}.nii.gz", (depths > 0).astype(np.uint8), spacing)
        _save(work / f"scans/{number}.nii.gz", image.astype(np.float32), spacing)
    study = built(work / "cortex", work / "bones", "--method", "equal", "--points", 300, "--jobs", 1)
    for depth in (0, 2):
        sampled = morphfield.update(study, values="intensity", images=work / "scans", depth=depth, jobs=1)
        read = sampled.values["intensity"].mean(axis=1)
        error = 100 * np.abs(read / 1500 - 1).max()
        worst = f"; the worst bone's error, %: {against(error, '≤ 15')}" if depth else ""
        print_row(f"--depth {depth}", f"{read.mean():.0f} HU{worst}")


def hearts(data: Path, work: Path) -> None:
    """Prints how the walls of HCM and NOR differ at end diastole, and how often random groups of them differ."""
    conditions = ["phase=ED", "diagnosis!=DCM", "diagnosis!=RV", "diagnosis!=MINF"]
    options = [word for condition in conditions for word in ("--where", condition)]
    options += ["--label", "2", "--table", str(data / "hearts/subjects.csv"), "--values", "width", "--jobs", "1"]
    study = morphfield.load(built(work / "hearts", data / "hearts/labels", *options))
    means = pd.DataFrame(study.values["width"], study.ids).mean(axis=1).groupby(study.covariates.diagnosis).mean()
    rows = morphfield.compare(study, test="diagnosis", reference="NOR").tests.query("level == 'width'")
    found = rows.effect[rows.p_corrected < 0.05]
    print_row(
        f"{len(study.ids)} hearts",
        f"HCM {means['HCM']:.1f} mm, NOR {means['NOR']:.1f} mm; thicker at {(found > 0).sum()} and thinner at "
        f"{(found < 0).sum()} of {len(rows)} points",
    )
    rng, alarms = np.random.default_rng(0), []
    for seed in range(NULL_GROUPINGS):
        table = pd.DataFrame({"id": study.ids, "lot": rng.permutation(np.resize(["a", "b"], len(study.ids)))})
        tests = morphfield.compare(study, test="lot", table=table, permutations=200, seed=seed).tests
        alarms.append(tests.p_corrected[tests.level == "width"].min() < 0.05)
    print_row(f"{NULL_GROUPINGS} null groupings that find any point", f"{np.mean(alarms):.1%} (2% to 8%)")


if __name__ == "__main__":
    run_cases(__doc__, shells, cortex, hearts)
