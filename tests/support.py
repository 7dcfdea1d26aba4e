"""Generated inputs and measures that several test files share."""

import os
import shutil

import numpy as np
import pandas as pd
from click.testing import CliRunner

from morphfield import Atoms, Figure
from morphfield.cli.main import app
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.similarity import Similarity, axis_mirrors
from morphfield.synthetic.cohorts import bean, fin
from morphfield.synthetic.truth import transfer_errors


def run(*arguments):
    """The command's result. A traceback fails the test."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def fins(count, seed=0):
    rng = np.random.default_rng(seed)
    return [fin(rng) for _ in range(count)]


def beans(count, seed=0):
    return [bean(*traits) for traits in np.random.default_rng(seed).normal(size=(count, 3))]


def lumpy_beans(count, seed):
    """Each has small lumps of its own, on a coarse mesh."""
    rng, found = np.random.default_rng(seed), []
    for mesh in beans(count, seed):
        heights = np.sin(mesh.points @ rng.normal(0, 0.35, (3, 12)) + rng.uniform(0, 7, 12)).sum(axis=1)
        found.append(mesh.moved(mesh.points + 0.15 * heights[:, None] * mesh.vertex_normals))
    return found


def slab(rng, rows=3, columns=8, bend=0.02):
    """A figure of radius about 3, on a sheet 32 by 10 that is bent along its length with this curvature."""
    v, u = (axis.ravel() for axis in np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows)))
    turn = 16 * bend * v if bend < 0.1 else 1.2 * v
    tangent, n = (
        np.column_stack([np.cos(turn), 0 * v, np.sin(turn)]),
        np.column_stack([np.sin(turn), 0 * v, -np.cos(turn)]),
    )
    hubs = (n + np.array([0, 0, 1])) / bend + np.outer(5 * u, [0, 1, 0])
    border = (abs(u) == 1) | (abs(v) == 1)
    b = np.outer(np.trunc(u), [0, 1, 0]) + np.where(border, np.trunc(v), 1)[:, None] * tangent
    b /= np.linalg.norm(b, axis=1, keepdims=True)
    atoms = Atoms(
        hubs, np.stack([b, n, np.cross(b, n)], axis=2), 3 + 0 * u, np.radians(89 - 6 * border), 1 + 0.2 * border
    )
    if rng is not None:
        atoms = atoms.moved_by(Atoms.exp(rng.normal(0, 0.01, (len(u), 9)) * [1, 1, 1, 1, 1, 1, 2, 0.3, 0]))
    return Figure(rows, columns, atoms)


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
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and ".morphfield-cache" not in path.parts
    }


def transfer_error(study, landmarks):
    return transfer_errors([study.shape(id_) for id_ in study.ids], landmarks)


def by_id(items):
    return {f"s{number:02}": item for number, item in enumerate(items)}


def landmark_table(landmarks):
    """From each id's (landmarks, dim) array."""
    rows = [(id_, f"L{k}", *place) for id_, places in landmarks.items() for k, place in enumerate(places)]
    return pd.DataFrame(rows, columns=["id", "landmark", *"xyz"[: len(rows[0]) - 2]])


def sharpest_crease(mesh):
    """In degrees, by libigl."""
    import igl

    normals = igl.per_face_normals(mesh.points, mesh.faces, np.zeros(3))
    beside = igl.triangle_triangle_adjacency(mesh.faces)[0]
    return np.degrees(np.arccos(np.einsum("fd,fkd->fk", normals, normals[beside]).min()))


def slope(function, at, direction, step=1e-6):
    return (function(at + step * direction) - function(at - step * direction)) / (2 * step)


def together(*meshes):
    offsets = np.cumsum([0] + [len(mesh.points) for mesh in meshes])
    faces = [mesh.faces + offset for mesh, offset in zip(meshes, offsets, strict=False)]
    return Mesh.of(np.concatenate([mesh.points for mesh in meshes]), np.concatenate(faces))


def may_skip_without(program):
    """Says whether the program is missing where it is not required. CI requires what it could install."""
    return not shutil.which(program) and not os.environ.get("MORPHFIELD_NEEDS_PROGRAMS")


def aged(age, female, rng=None):
    x, y = fins(1)[0].points[::4].T
    noise = np.zeros(4) if rng is None else rng.normal(0, 0.01, 4)
    points = np.column_stack(
        [x + (age / 8000 + noise[0] / 10) * y**2, y * (1 + 0.15 * female + noise[1]) + noise[2] * x]
    )
    return points * np.exp(age / 300 - 0.1 * female + noise[3])


def shaft_picture(rng, length, rows):
    """A bone with a head and a knob, whose shaft stops at the row `length`, or at the picture's edge."""
    y, x = np.indices((rows, 110))
    a, b = rng.normal(1, 0.04, 2)
    shaft = (np.abs(x - 45 - 0.03 * y) < 12 * a) & (y > 40) & (y + 0.1 * rng.uniform(-1, 1) * (x - 45) < length)
    return shaft | (np.hypot(x - 65, y - 40) < 23 * b) | (np.hypot(x - 30, y - 62) < 15)
