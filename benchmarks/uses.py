"""Prints how well a model predicts shapes, carries landmarks and meshes, and serves in scikit-learn.

python benchmarks/uses.py DATA [covariates|landmarks|tetrahedra|pipeline]...
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import meshio
import numpy as np
import pandas as pd
import pyvista as pv
from harness import (
    against,
    built,
    print_row,
    run_cases,
    run_morphfield,
)
from scipy.spatial import Delaunay
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline

import morphfield
from morphfield import Mesh
from morphfield.geometry.arrays import centred, dots, lengths
from morphfield.geometry.procrustes import turned_onto
from morphfield.geometry.raster import voxelised
from morphfield.geometry.remesh import remeshed
from morphfield.geometry.shape import spread_over
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.formats import read_subject
from morphfield.io.shapes.meshes import read_mesh
from morphfield.synthetic.cohorts import bean


def grown(age: float, female: bool, noise: np.ndarray) -> Mesh:
    """Age bends and enlarges it; women's are thicker and smaller."""
    shape = bean((age - 50) / 15 + 0.3 * noise[0], 2.0 * female + 0.3 * noise[1], 0.3 * noise[2])
    return shape.moved(shape.points * np.exp((age - 50) / 300 - 0.1 * female + 0.01 * noise[3]))


def covariate_errors(seed: int) -> tuple[float, float]:
    """The prediction's error over the true effect, and the coverage of its intervals, on one generated cohort."""
    rng = np.random.default_rng(seed)
    ids = [f"s{number:03}" for number in range(100)]
    table = pd.DataFrame({"id": ids, "age": rng.uniform(20, 80, 100), "sex": [*"FM" * 50]})
    cohort = {row.id: grown(row.age, row.sex == "F", rng.normal(size=4)) for row in table.itertuples()}
    unseen = [grown(70, True, noise) for noise in (np.zeros(4), *rng.normal(size=(200, 4)))]
    study = morphfield.build(cohort, table=table, points=600)
    model = morphfield.predict(study, {"age": 70, "sex": "F"})
    fitted = turned_onto(centred(np.array(list(morphfield.fit(study, unseen).points.values()))), model.mean)
    # Along the normals, where it does not matter how the points have slid.
    heights = partial(dots, Mesh.of(model.mean, model.cells).vertex_normals)
    error, effect = (np.abs(heights(each.mean - fitted[0])).mean() for each in (model, study.model))
    low, high = np.quantile(heights(model.sample(rng, 4000)), [0.025, 0.975], axis=0)
    return error / effect, ((heights(fitted[1:]) > low) & (heights(fitted[1:]) < high)).mean()


def covariates(data: Path, work: Path) -> None:
    errors, covered = np.array([covariate_errors(seed) for seed in range(5)]).T
    print_row(
        "five cohorts of 100 generated beans, at age 70 and sex F",
        f"error over the true effect {against(errors.mean(), '≤ 0.1')}, of {errors.round(3)}; "
        f"95% intervals cover {covered.mean():.1%} (92% to 98%), of {covered.round(3)}",
    )


def femurs(data: Path, work: Path) -> Path:
    return built(work / "femur", data / "femur/meshes", "--points", 2048)


def landmarks(data: Path, work: Path) -> None:
    study, errors = morphfield.load(femurs(data, work)), []
    table = pd.read_csv(data / "femur/landmarks.csv", dtype={"id": str, "landmark": str}).set_index(["id", "landmark"])
    for id_ in study.ids:
        found = morphfield.transfer(study, dict(table.loc[id_].T.items()), subject=id_).landmarks
        misses = (found.reset_index().set_index(["id", "landmark"])[[*"xyz"]] - table).drop(id_)
        errors.append(lengths(misses.to_numpy()))
    print_row("femur, each one's 22 landmarks on the other 19", f"mean error {against(np.mean(errors), '≤ 3.6')} mm")


def tetrahedral(surface: Mesh, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """The Delaunay tetrahedra inside it, of an even surface and a body-centred lattice. Slivers are dropped."""
    import igl

    shell, grid = remeshed(surface, round(1.15 * surface.area / spacing**2)), voxelised(surface, spacing)
    inner = grid.to_world(np.argwhere(grid.values))
    inner = np.vstack([inner, inner + spacing / 2])
    inner = inner[(igl.winding_number(shell.points, shell.faces, inner) > 0.5) & (shell.distances(inner) > spacing / 2)]
    points = np.vstack([shell.points, inner + np.random.default_rng(0).normal(0, 0.01 * spacing, inner.shape)])
    cells = Delaunay(points).simplices
    cells = cells[igl.winding_number(shell.points, shell.faces, points[cells].mean(axis=1)) > 0.5]
    signed = volumes(points, cells)
    cells = np.where(signed[:, None] > 0, cells, cells[:, [1, 0, 2, 3]])
    return points, cells[np.abs(signed) > 0.1 * np.median(np.abs(signed))]


def volumes(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]]) / 6


def tetrahedra(data: Path, work: Path) -> None:
    study = morphfield.load(femurs(data, work))
    id_ = next(id_ for id_ in study.ids if not study.transforms[id_].mirrored)
    (file,) = (data / "femur/meshes").glob(f"{id_}.*")
    points, cells = tetrahedral(groom(read_subject(file)[0], GroomingSettings()).shape, 3.9)
    meshio.write(work / "femur.vtu", meshio.Mesh(points, [("tetra", cells)]))
    scores = pd.DataFrame(np.vstack([2 * np.eye(3), -2 * np.eye(3)]), columns=["mode_1", "mode_2", "mode_3"])
    scores.to_csv(work / "scores.csv", index=False)
    options = "--scores", work / "scores.csv", "--template", work / "femur.vtu", "--frame", "mean"
    usage, inverted, gaps = run_morphfield("sample", work / "femur", *options, "-o", work / "solids"), 0, []
    for path in sorted((work / "solids/meshes").iterdir()):
        inverted += (volumes(meshio.read(path).points, cells) <= 0).sum()
        outer = pv.read(path).extract_surface(algorithm=None).connectivity("largest")
        places = spread_over(Mesh.of(outer.points, outer.regular_faces), 20_000)
        gaps.append(read_mesh(work / f"solids/points/{path.stem}.vtk", ".vtk").distances(places).mean())
    print_row(
        f"a femur of {len(cells):,} tetrahedra, at ±2 on three modes",
        f"{against(len(gaps), '≥ 6')} valid, {against(inverted, '≤ 0')} inverted, "
        f"mean gap {against(max(gaps), '≤ 0.5')} mm at worst, "
        f"{against(usage.cpu_seconds / 6, '≤ 2')} CPU seconds a shape",
    )


def pipeline(data: Path, work: Path) -> None:
    table = pd.read_csv(data / "epilepsy/subjects.csv", dtype={"id": str}).set_index("id")
    paths = sorted((data / "epilepsy/meshes").iterdir())
    search = GridSearchCV(
        make_pipeline(morphfield.ShapeModel(), LogisticRegression(max_iter=1000), memory=str(work / "pipeline")),
        {"logisticregression__C": [0.1, 1]},
        scoring="roc_auc",
        cv=StratifiedKFold(3, shuffle=True, random_state=0),
        refit=False,
    ).fit(paths, table.group[[path.stem for path in paths]])
    aucs = ", ".join(f"{auc:.3f}" for auc in search.cv_results_["mean_test_score"])
    print_row("epilepsy, ShapeModel and logistic regression", f"auc {against(search.best_score_, '≥ 0.90')}, of {aucs}")


if __name__ == "__main__":
    run_cases(__doc__, covariates, landmarks, tetrahedra, pipeline)
