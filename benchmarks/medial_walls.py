"""Medial models of walls: generated rings and cups, real hearts, their likelihood, and the refusal of skulls."""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, built, print_row, run_cases, run_morphfield, run_scorer
from multiscale import METHODS, held_out
from scipy.spatial import KDTree
from values import shells

import morphfield
from morphfield.samples.draws import drawn_samples
from morphfield.synthetic.walls import wall
from morphfield.work import serial_map

SPLITS = 5


def _mean_thickness(figure: morphfield.Figure) -> float:
    return float(np.average(2 * figure.boundary.radii, weights=figure.boundary.areas))


def _between_rims(ring: morphfield.Figure, points: np.ndarray, widths: np.ndarray) -> float:
    """Returns the mean thickness over the mean width, at the points that are half a row or more from both rims."""
    nearest = KDTree(ring.boundary.mesh.points).query(points)[1]
    rows = ring.boundary.coordinates[nearest, 0]
    kept = np.isfinite(widths) & (rows >= 0.5) & (rows <= ring.rows - 1.5)
    return float(2 * ring.boundary.radii[nearest[kept]].mean() / widths[kept].mean())


def generated(_: Path, __: Path) -> None:
    """Prints the worst error of the thickness on single rings and cups of 3 to 16 mm, low and tall."""
    rng = np.random.default_rng(0)
    for kind in ("ring", "cup"):
        errors = []
        for thickness, height in ((3, 55), (8, 30), (8, 55), (8, 90), (16, 55)):
            figure = morphfield.fit_medial(wall(rng, kind == "cup", thickness, height)).main
            assert figure.kind == kind
            errors.append(np.abs(2 * figure.atoms.radii / thickness - 1))
        worst_mean, worst = max(error.mean() for error in errors), max(error.max() for error in errors)
        print_row(
            f"5 {kind}s", f"an atom's thickness is off by {worst_mean:.1%} on the worst wall; at most {worst:.1%}"
        )


def thick_slices(data: Path, work: Path) -> None:
    """Prints the thickness and the width of cups of 6 to 16 mm, which are drawn in voxels of 1.5 by 1.5 by 5 mm."""
    shells(data, work)
    options = ["--medial", "--values", "width", "--include", "all", "--jobs", 1]
    study, truths = morphfield.load(built(work / "medial-shells", work / "cups", *options)), np.arange(6, 17, 2)
    thickness = [_mean_thickness(figure) for figure in study.figures.values()]
    for name, found in (("thickness", thickness), ("width", np.nanmean(study.values["width"], axis=1))):
        print_row(f"their {name} off the truth, %", np.round(100 * (found / truths - 1), 1).tolist())


def _hearts(data: Path, work: Path) -> Path:
    options = ["--where", "phase=ED", "--label", 2, "--table", data / "hearts/subjects.csv", "--values", "width"]
    return built(work / "hearts-50-medial", data / "hearts/labels", *options, "--medial", "--jobs", 1)


def hearts(data: Path, work: Path) -> None:
    """Prints the fit of 50 walls at end diastole, their thickness beside their width, and how HCM and NOR differ."""
    study = morphfield.load(folder := _hearts(data, work))
    labels, count, mean = data / "hearts/labels", len(study.ids), study.medial.mean
    score = run_scorer("surfaces", folder / "implied", labels, "--fit-only", "--subjects", count, "--label", 2)
    print_row(
        f"{count} hearts, a {mean.kind} of {mean.rows}×{mean.columns}",
        f"implied dice {against(score['dice'], '≥ 0.88')}; {score['defects']:.0f} defects",
    )
    thickness = pd.Series({id_: _mean_thickness(figure) for id_, figure in study.figures.items()})
    widths = study.values["width"]
    inner = [_between_rims(study.figures[id_], study.points[id_], widths[k]) for k, id_ in enumerate(study.ids)]
    for where, ratios in (("", thickness / np.nanmean(widths, axis=1)), (" between the rims", pd.Series(inner))):
        errors = 100 * (ratios - 1)
        print_row(
            f"mean thickness off the mean width{where}, %",
            f"{against(errors.abs().mean(), '≤ 10')} on average; {errors.min():.1f} to {errors.max():.1f}; "
            f"{(errors.abs() <= 10).sum()} of {count} within 10",
        )
    means = thickness.groupby(study.covariates.diagnosis).mean()
    others = [f"diagnosis!={name}" for name in means.index.difference(["HCM", "NOR"])]
    rows = morphfield.compare(study, test="diagnosis", reference="NOR", where=others).tests.query(
        "level == 'thickness'"
    )
    found = rows.effect[rows.p_corrected < 0.05]
    print_row(
        "HCM against NOR",
        f"{means['HCM']:.1f} and {means['NOR']:.1f} mm; thicker at {(found > 0).sum()} and thinner at "
        f"{(found < 0).sum()} of {len(rows)} atoms",
    )
    samples = drawn_samples(study, 50, 0, serial_map)
    print_row("50 samples", f"{np.mean([sample.redrawn for sample in samples]):.0%} were drawn again")


def likelihood(data: Path, work: Path) -> None:
    """Prints the held-out log-likelihood of the hearts' atoms, in nats a subject, as the mean over random splits."""
    study, rng = morphfield.load(_hearts(data, work)), np.random.default_rng(0)
    for size in (10, 20, 40):
        found = np.array([held_out(study, rng.permutation(len(study.ids))[:size]) for _ in range(SPLITS)])
        gains = found[:, 0] - found[:, 2]
        print_row(
            f"{size} training hearts",
            ", ".join(f"{name} {value:.0f}" for name, value in zip(METHODS, found.mean(axis=0), strict=True))
            + f"; the default less PCA {gains.mean():.0f} ± {gains.std(ddof=1) / np.sqrt(SPLITS):.0f}",
        )


def refusals(data: Path, work: Path) -> None:
    """Prints how long it takes to refuse cohorts that no figure suits."""
    for inputs in ("mouse-skulls/labels", "mouse-skulls/meshes", "sacra/meshes", "hip-bones/meshes"):
        usage = run_morphfield("build", data / inputs, "--medial", "--jobs", 1, "-o", work / "refused", status=2)
        print_row(inputs, f"refused after {usage.cpu_seconds:.0f} CPU seconds")


if __name__ == "__main__":
    run_cases(__doc__, generated, thick_slices, hearts, likelihood, refusals)
