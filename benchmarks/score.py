#!/usr/bin/env python3
"""Score a study's output files against its inputs, with no help from the product's code.

    score.py outlines POINTS_DIR OUTLINES_DIR [--landmarks CSV] [--open]
    score.py surfaces MESH_DIR INPUT_DIR [--label N ...] [--landmarks CSV] [--fit-only] [--open]
    score.py masks PREDICTED_DIR TRUE_DIR

Prints one JSON object. Files pair up by name, less the extension. Every input needs an output, unless
--subjects N says how many are expected; a missing mask scores 0. `defects` counts the subjects whose points
are out of order, whose mesh is open or inside out, or whose mask is on another grid. It has to be 0.
With --open, a surface need not enclose a solid. `missed` is the percentage of an input's area that lies more
than 3% of its radius from the output. `pairwise_error` carries landmarks from one subject at a time.
Needs numpy, scipy, pandas, pyvista, SimpleITK and libigl.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

SIGMA_CUT = 0.003  # on shapes of unit centroid size


def by_id(folder: Path) -> dict[str, Path]:
    files = (p for p in sorted(folder.iterdir()) if p.is_file() and not p.name.startswith("."))
    return {Path(p.name.removesuffix(".gz")).stem: p for p in files}


def paired(args: argparse.Namespace) -> tuple[dict[str, Path], dict[str, Path], int]:
    """Outputs, inputs, and how many outputs are missing."""
    outputs, inputs = by_id(args.output), by_id(args.input)
    expected = args.subjects or len(inputs)
    missing = expected - len(outputs)
    if strangers := outputs.keys() - inputs.keys():
        raise SystemExit(f"no input for {min(strangers)}")
    if not outputs or missing < 0 or (missing and args.kind != "masks"):
        raise SystemExit(f"{len(outputs)} outputs, but {expected} subjects")
    return outputs, inputs, missing


def turned_onto(shape: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Reflection is allowed, since outputs lie in each subject's own space."""
    u, _, vt = np.linalg.svd(shape.T @ target)
    return shape @ u @ vt


def procrustes(shapes: np.ndarray) -> tuple[np.ndarray, float]:
    """Aligned shapes of unit centroid size, and the mean size that was taken out."""
    shapes = shapes - shapes.mean(1, keepdims=True)
    sizes = np.linalg.norm(shapes, axis=(1, 2), keepdims=True)
    shapes = shapes / sizes
    mean = shapes[0]
    for _ in range(8):
        shapes = np.array([turned_onto(s, mean) for s in shapes])
        mean = shapes.mean(0)
    return shapes, float(sizes.mean())


def pca(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = shapes.reshape(len(shapes), -1)
    _, s, vt = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    return rows.mean(0), s[:-1] ** 2 / (len(rows) - 1), vt[:-1]


def description_length(shapes: np.ndarray) -> float:
    ratio = pca(procrustes(shapes)[0])[1] / SIGMA_CUT**2
    return float(np.where(ratio > 1, 1 + np.log(np.maximum(ratio, 1)), ratio).sum())


# ---- outlines


def onto_polyline(points: np.ndarray, line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distance to the line, and the fractional vertex index of the nearest place on it."""
    step = np.diff(line, axis=0)
    offset = points[:, None] - line[:-1]
    t = np.clip((offset * step).sum(2) / np.maximum((step**2).sum(1), 1e-300), 0, 1)
    distance = np.linalg.norm(offset - t[..., None] * step, axis=2)
    k, rows = distance.argmin(1), np.arange(len(points))
    return distance[rows, k], k + t[rows, k]


def along(line: np.ndarray, knots: np.ndarray, at: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(at, knots, column) for column in line.T], -1)


def resample(line: np.ndarray, count: int, closed: bool) -> np.ndarray:
    arc = np.r_[0, np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1))]
    return along(line, arc, np.linspace(0, arc[-1], count, endpoint=not closed))


def equal_spacing(lines: list[np.ndarray], count: int, closed: bool) -> np.ndarray:
    """The baseline: equal arc length, with the best start and direction and no mirroring."""
    fine = 8 if closed else 1
    dense = [resample(line, count * fine, closed) @ [1, 1j] for line in lines]
    mean = dense[0] - dense[0].mean()
    for _ in range(4):
        aligned = []
        for i, z in enumerate(dense):
            options = []
            for way in (z, z[::-1]):
                match = np.fft.ifft(np.fft.fft(way - way.mean()) * np.fft.fft(mean).conj())
                k = int(abs(match).argmax()) if closed else 0
                options.append((match[k], np.roll(way, -k)))
            turn, dense[i] = max(options, key=lambda option: abs(option[0]))
            centred = dense[i] - dense[i].mean()
            aligned.append(centred * turn.conj() / abs(turn) / np.linalg.norm(centred))
        mean = np.mean(aligned, 0)
    z = np.array(dense)[:, ::fine]
    return np.stack([z.real, z.imag], -1)


def outline_transfer(shapes: np.ndarray, marks: np.ndarray, closed: bool) -> np.ndarray:
    """Distance from each landmark to where the other subjects' same landmark is carried."""
    count = shapes.shape[1]
    lines = np.concatenate([shapes, shapes[:, :1]], 1) if closed else shapes
    where = np.array([onto_polyline(m, line)[1] for m, line in zip(marks, lines, strict=False)])
    if closed:
        phase = np.exp(2j * np.pi * where / count)
        others = np.angle(phase.sum(0) - phase) % (2 * np.pi) * count / (2 * np.pi)
    else:
        others = (where.sum(0) - where) / (len(where) - 1)
    carried = [along(line, np.arange(len(line)), at) for line, at in zip(lines, others, strict=False)]
    return np.linalg.norm(np.array(carried) - marks, axis=2)


def in_order(points: np.ndarray, line: np.ndarray, closed: bool) -> bool:
    """Whether the points run along the line one way, once."""
    where = onto_polyline(points, line)[1]
    steps = np.diff(np.r_[where, where[0]] if closed else where)
    return bool(min((steps < -1e-6).sum(), (steps > 1e-6).sum()) <= closed)


def read_landmarks(path: Path, ids: list[str], axes: str) -> np.ndarray:
    table = pd.read_csv(path, dtype={"id": str}).sort_values("landmark")
    return np.array([table[table.id == i][list(axes)].to_numpy() for i in ids])


def score_outlines(args: argparse.Namespace) -> dict[str, float]:
    """Lengths are percentages of each outline's root-mean-square radius."""
    closed, (outputs, inputs, _) = not args.open, paired(args)
    shapes = np.array([pd.read_csv(p)[["x", "y"]].to_numpy(float) for p in outputs.values()])
    lines = [pd.read_csv(inputs[i])[["x", "y"]].to_numpy(float) for i in outputs]
    lines = [np.r_[line, line[:1]] if closed else line for line in lines]
    even = [resample(line, 1000, closed) for line in lines]
    percent = np.array([np.sqrt(e.var(0).sum()) / 100 for e in even])
    polygons = np.concatenate([shapes, shapes[:, :1]], 1) if closed else shapes
    missed = np.array([onto_polyline(e, p)[0] for e, p in zip(even, polygons, strict=False)]) / percent[:, None]
    off = np.array([onto_polyline(s, line)[0] for s, line in zip(shapes, lines, strict=False)]) / percent[:, None]
    baseline = equal_spacing(lines, shapes.shape[1], closed)
    result = {
        "subjects": len(shapes),
        "points": shapes.shape[1],
        "defects": sum(not in_order(s, line, closed) for s, line in zip(shapes, lines, strict=False)),
        "off_outline": off.mean(),
        "missed_mean": missed.mean(),
        "missed_max": missed.max(),
        "length": description_length(shapes),
        "length_ratio": description_length(shapes) / description_length(baseline),
    }
    if args.landmarks:
        marks = read_landmarks(args.landmarks, list(outputs), "xy")
        error = outline_transfer(shapes, marks, closed) / percent[:, None]
        equal = outline_transfer(baseline, marks, closed) / percent[:, None]
        result |= {
            "landmark_error": error.mean(),
            "landmark_worst_subject": error.mean(1).max(),
            "landmark_ratio": error.mean() / equal.mean(),
        }
    return result


# ---- surfaces

Mesh = tuple[np.ndarray, np.ndarray]


def read_mesh(path: Path) -> Mesh:
    import pyvista as pv

    mesh = pv.read(path).triangulate()
    points, faces = np.array(mesh.points, float), np.array(mesh.regular_faces, np.int64)
    return np.nan_to_num(points), faces[np.isfinite(points[faces]).all((1, 2))]


def read_mask(path: Path, labels: list[int] | None) -> tuple[np.ndarray, Mesh]:
    """Centres of the object's voxels and of those around it, as (x, y, z, inside), and its surface; LPS."""
    import pyvista as pv
    import SimpleITK as sitk

    image = sitk.ReadImage(str(path))
    values = sitk.GetArrayFromImage(image).T
    mask = np.isin(values, labels) if labels else values > 0
    index = np.argwhere(mask)
    low, high = index.min(0), index.max(0) + 1
    mask = np.pad(mask[low[0] : high[0], low[1] : high[1], low[2] : high[2]], 6)
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()

    def world(ijk: np.ndarray) -> np.ndarray:
        return (ijk + low - 6) @ axes.T + image.GetOrigin()

    surface = pv.ImageData(dimensions=mask.shape).contour([0.5], mask.ravel("F").astype(float))
    voxels = np.c_[world(np.indices(mask.shape).reshape(3, -1).T), mask.ravel()]
    return voxels, (world(np.array(surface.points, float)), np.array(surface.regular_faces, np.int64))


def nearest(points: np.ndarray, mesh: Mesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    import igl

    squared, face, place = igl.point_mesh_squared_distance(
        np.ascontiguousarray(points), np.ascontiguousarray(mesh[0]), mesh[1]
    )
    return np.sqrt(squared), face, place


def face_vectors(mesh: Mesh) -> np.ndarray:
    a, b, c = mesh[0][mesh[1].T]
    return np.cross(b - a, c - a)


def mean_distance(one: Mesh, other: Mesh) -> float:
    """Symmetric, weighted by area."""

    def from_to(a: Mesh, b: Mesh) -> float:
        areas = np.linalg.norm(face_vectors(a), axis=1)
        return float(np.average(nearest(a[0][a[1]].mean(1), b)[0], weights=areas))

    return (from_to(one, other) + from_to(other, one)) / 2


def missed(mesh: Mesh, truth: Mesh) -> float:
    centres, areas = truth[0][truth[1]].mean(1), np.linalg.norm(face_vectors(truth), axis=1)
    offsets = centres - np.average(centres, 0, areas)
    radius = np.sqrt(np.average((offsets**2).sum(1), weights=areas))
    return float(100 * np.average(nearest(centres, mesh)[0] > 0.03 * radius, weights=areas))


def dice(mesh: Mesh, voxels: np.ndarray) -> float:
    import igl

    centres, truth = voxels[:, :3], voxels[:, 3] > 0
    near = ((centres >= mesh[0].min(0)) & (centres <= mesh[0].max(0))).all(1)
    inside = np.zeros(len(centres), bool)
    inside[near] = abs(igl.fast_winding_number(*mesh, np.ascontiguousarray(centres[near]))) > 0.5
    return float(2 * (inside & truth).sum() / (inside.sum() + truth.sum()))


def folds(mesh: Mesh) -> int:
    """Edges across which the normal turns by more than 120 degrees."""
    import igl

    normals = face_vectors(mesh)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    beside = igl.triangle_triangle_adjacency(mesh[1])[0]
    return int(((np.einsum("fk,fjk->fj", normals, normals[beside]) < -0.5) & (beside >= 0)).sum() // 2)


def encloses_a_solid(mesh: Mesh) -> bool:
    import igl

    closed = (igl.triangle_triangle_adjacency(mesh[1])[0] >= 0).all()
    return bool(closed and (mesh[0][mesh[1][:, 0]] * face_vectors(mesh)).sum() > 0)


def crowding(meshes: list[Mesh]) -> float:
    """1 where every vertex stands for the same share of the cohort's surface, and more where they gather."""
    areas = np.mean([np.linalg.norm(face_vectors(m), axis=1) for m in meshes], 0)
    shares = np.bincount(meshes[0][1].ravel(), np.repeat(areas, 3))
    return float((shares**2).mean() / shares.mean() ** 2)


def model_quality(shapes: np.ndarray) -> dict[str, float]:
    """In input units at the cohort's mean size; leave-one-out and sampling use ten modes."""
    aligned, size = procrustes(shapes)
    aligned = aligned * size
    mean, variances, modes = pca(aligned)
    left_out = []
    for i, shape in enumerate(aligned):
        centre, _, basis = pca(np.delete(aligned, i, 0))
        error = shape.ravel() - centre
        error -= basis[:10].T @ (basis[:10] @ error)
        left_out.append(np.linalg.norm(error.reshape(-1, 3), axis=1).mean())
    spread = np.sqrt(variances[:10])
    draws = mean + (np.random.default_rng(0).standard_normal((300, len(spread))) * spread) @ modes[:10]
    closest = [np.linalg.norm(aligned - d.reshape(-1, 3), axis=2).mean(1).min() for d in draws]
    return {
        "variance_per_point": variances.sum() / shapes.shape[1],
        "generalisation": float(np.mean(left_out)),
        "specificity": float(np.mean(closest)),
    }


def surface_transfer(shapes: np.ndarray, faces: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, float]:
    """Distance from each landmark to the mean of where the other subjects carry theirs; and to each, on average."""
    carried = np.empty((len(shapes), *marks.shape))
    for j, (shape, points) in enumerate(zip(shapes, marks, strict=False)):
        _, face, place = nearest(points, (shape, faces))
        a, b, c = (shape[faces[face, k]] - place for k in range(3))
        weights = np.linalg.norm([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=2).T + 1e-300
        weights /= weights.sum(1, keepdims=True)
        carried[j] = np.einsum("lk,slkd->sld", weights, shapes[:, faces[face]])
    own = np.einsum("ssld->sld", carried)
    pairwise = np.linalg.norm(carried - marks, axis=3)[~np.eye(len(shapes), dtype=bool)].mean()
    return np.linalg.norm((carried.sum(0) - own) / (len(shapes) - 1) - marks, axis=2), float(pairwise)


def score_surfaces(args: argparse.Namespace) -> dict[str, float]:
    outputs, inputs, _ = paired(args)
    meshes = [read_mesh(p) for p in outputs.values()]
    distances, misses, overlaps = [], [], []
    for name, mesh in zip(outputs, meshes, strict=False):
        if inputs[name].suffix in {".ply", ".stl", ".obj", ".vtk", ".vtp"}:
            truth = read_mesh(inputs[name])
        else:
            voxels, truth = read_mask(inputs[name], args.label)
            overlaps.append(dice(mesh, voxels))
        distances.append(mean_distance(mesh, truth))
        misses.append(missed(mesh, truth))
    result = {
        "subjects": len(meshes),
        "points": len(meshes[0][0]),
        "defects": 0 if args.open else sum(not encloses_a_solid(m) for m in meshes),
        "distance": np.mean(distances),
        "distance_max": np.max(distances),
        "missed": np.mean(misses),
        "missed_worst_subject": np.max(misses),
        "folds_per_subject": np.mean([folds(m) for m in meshes]),
    }
    if overlaps:
        result |= {"dice": np.mean(overlaps), "dice_min": np.min(overlaps)}
    if args.fit_only:
        return result
    shapes = np.array([m[0] for m in meshes])
    result |= model_quality(shapes) | {"crowding": crowding(meshes)}
    if args.landmarks:
        error, pairwise = surface_transfer(shapes, meshes[0][1], read_landmarks(args.landmarks, list(outputs), "xyz"))
        result |= {
            "landmark_error": error.mean(),
            "landmark_worst_subject": error.mean(1).max(),
            "pairwise_error": pairwise,
        }
    return result


def score_masks(args: argparse.Namespace) -> dict[str, float]:
    import SimpleITK as sitk

    outputs, inputs, missing = paired(args)
    overlaps, defects = [0.0] * missing, 0
    for name, path in outputs.items():
        images = [sitk.ReadImage(str(p)) for p in (path, inputs[name])]
        defects += not np.allclose(*(i.GetOrigin() + i.GetSpacing() + i.GetDirection() for i in images), atol=1e-3)
        found, truth = (sitk.GetArrayFromImage(i) > 0 for i in images)
        overlaps.append(2 * (found & truth).sum() / (found.sum() + truth.sum()))
    return {"subjects": len(overlaps), "defects": defects, "dice": np.mean(overlaps), "dice_min": np.min(overlaps)}


def main() -> None:
    scorers = {"outlines": score_outlines, "surfaces": score_surfaces, "masks": score_masks}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=scorers)
    parser.add_argument("output", type=Path)
    parser.add_argument("input", type=Path)
    parser.add_argument("--subjects", type=int)
    parser.add_argument("--landmarks", type=Path)
    parser.add_argument("--label", type=int, nargs="+")
    parser.add_argument("--open", action="store_true")
    parser.add_argument("--fit-only", action="store_true")
    args = parser.parse_args()
    print(json.dumps({k: round(float(v), 4) for k, v in scorers[args.kind](args).items()}))


if __name__ == "__main__":
    main()
