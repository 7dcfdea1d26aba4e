"""Generated inputs, and measures that share no code with what they check."""

import numpy as np
from scipy.spatial import KDTree
from typer.testing import CliRunner

from morphfield.cli.main import app
from morphfield.geometry.similarity import Similarity, axis_mirrors
from morphfield.synthetic.cohorts import bean, fin


def run(*arguments):
    """The command's result. A traceback fails the test."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def fins(count, seed=0):
    rng = np.random.default_rng(seed)
    return [fin(rng) for _ in range(count)]


def beans(count, seed=0):
    return [bean(*traits) for traits in np.random.default_rng(seed).normal(size=(count, 3))]


def mirror(shape):
    """The reflection, with its points in the same order."""
    reflected = shape.transformed(Similarity.turning(axis_mirrors(shape.points.shape[1])[0]))
    return reflected.reversed() if shape.points.shape[1] == 2 else reflected


def write_outlines(folder, shapes):
    folder.mkdir(parents=True, exist_ok=True)
    for number, shape in enumerate(shapes):
        np.savetxt(folder / f"s{number:02}.csv", shape.points, delimiter=",", header="x,y", comments="")
    return folder


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def transfer_error(study, landmarks):
    """For each subject, how far its true landmarks lie from where the others' are carried, over its radius."""
    shapes = [study.shape(id_) for id_ in study.ids]
    corners = shapes[0].points.shape[1]
    weights = np.random.default_rng(0).dirichlet(np.ones(corners), 30)
    dense = np.array([(weights @ shape.points[study.model.cells]).reshape(-1, corners) for shape in shapes])
    places = np.array([KDTree(points).query(marks)[1] for points, marks in zip(dense, landmarks, strict=True)])
    errors = []
    for number, (points, marks) in enumerate(zip(dense, landmarks, strict=True)):
        carried = points[np.delete(places, number, axis=0)].mean(axis=0)
        errors.append(np.linalg.norm(carried - marks, axis=1).mean() / np.sqrt(points.var(axis=0).sum()))
    return np.array(errors)


def sharpest_crease(mesh):
    """In degrees, by libigl."""
    import igl

    normals = igl.per_face_normals(mesh.points, mesh.faces, np.zeros(3))
    beside = igl.triangle_triangle_adjacency(mesh.faces)[0]
    return np.degrees(np.arccos(np.einsum("fd,fkd->fk", normals, normals[beside]).min()))


def slope(function, at, direction, step=1e-6):
    return (function(at + step * direction) - function(at - step * direction)) / (2 * step)
