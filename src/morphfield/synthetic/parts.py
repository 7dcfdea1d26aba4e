"""Generated objects with parts, and complexes of objects."""

import numpy as np
from scipy.spatial.transform import Rotation

from morphfield.geometry.arrays import FloatArray, lengths, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.volume import Volume

SPACING = 0.7


def _voxel_centres(half_extent: tuple[float, float, float]) -> tuple[FloatArray, FloatArray]:
    """Returns the voxel centres (..., 3) of a grid that reaches `half_extent` each way from zero, and its origin."""
    origin = -np.array(half_extent, dtype=float)
    shape = np.ceil(-2 * origin / SPACING).astype(int)
    return origin + SPACING * np.moveaxis(np.indices(tuple(shape)), 0, -1), origin


def _in_oval(points: FloatArray, semi_axes: FloatArray, bend: float = 0.0, taper: float = 0.0) -> FloatArray:
    """Returns a value at each point that is below one inside an oval that is bent and tapered along x."""
    x = points[..., :1] / semi_axes[0]
    straight = points - bend * x**2 * [0, 1, 0]
    return lengths(straight / semi_axes / (1 + taper * np.tanh(x) * np.array([0, 1, 1])))


def _in_thumb(points: FloatArray, foot: FloatArray, swing: float, size: float) -> FloatArray:
    """Returns a value at each point that is below one inside a flat lobe.

    The lobe stands on `foot`, and leans along x by `swing` radians.
    """
    local = (points - foot) @ Rotation.from_rotvec([0, swing, 0]).as_matrix()
    return _in_oval(local - [0, 0, 3], size * np.array([4.0, 6.5, 12.0]))


def lobed_slab(rng: np.random.Generator, indentation: bool = False) -> Volume:
    """Draws the mask of a slab about 50 mm long with a lobe on its top, or with a pit of that shape in it."""
    points, origin = _voxel_centres((32, 26, 28))
    semi_axes = np.array([25, 16, 12 if indentation else 6]) * rng.normal(1, 0.04, 3)
    slab = _in_oval(points, semi_axes, rng.normal(4, 0.6), 0.15) < 1
    foot = np.array([rng.normal(5, 0.8), 0, 8 if indentation else 4])
    lobe = _in_thumb(points, foot, rng.normal(0, 0.08), rng.normal(1.2 if indentation else 1.0, 0.04)) < 1
    return Volume((slab & ~lobe if indentation else slab | lobe).astype(np.uint8), SPACING * np.eye(3), origin)


def three_objects(
    rng: np.random.Generator, shift: float = 0.0, swing: float = 0.0, widening: float = 0.0, bulge: float = 0.0
) -> Volume:
    """Draws labels 1 to 3: a slab with a lobe, an oval that touches its underside, and an oval beyond its end.

    The last is shifted along y by `shift` mm, and the lobe swings by `swing` radians. The middle of the second is
    thickened by the share `widening`, and a patch about 5 mm across bulges from the third by `bulge` mm.
    """
    points, origin = _voxel_centres((52, 28, 26))
    noise = rng.normal(0, 1, (3, 8))

    def oval(number: int, centre: list[float], semi_axes: list[float], bend: float) -> FloatArray:
        deviations = noise[number]
        local = points - centre - 0.25 * deviations[:3]
        if number == 1:
            local[..., 2] /= 1 + widening * np.exp(-(lengths(local[..., :2]) ** 2) / 60)
        return _in_oval(local, semi_axes * (1 + 0.015 * deviations[3:6]), bend + 0.15 * deviations[6], 0.15)

    slab = oval(0, [-15, 0, 0], [25, 16, 6], 4) < 1
    slab |= _in_thumb(points, np.array([-10, 0, 4]) + 0.25 * noise[0, :3], swing + 0.02 * noise[0, 7], 1) < 1
    patch = np.exp(-(lengths(points - [33, 3.5 + shift, 5]) ** 2) / 10)
    third = oval(2, [29, shift, 0], [16, 10, 6], -3) < 1 + bulge * patch / 6
    labels = np.select([slab, oval(1, [-15, 1, -11.5], [19, 12, 6], 3) < 1, third], [1, 2, 3]).astype(np.uint8)
    return Volume(labels, SPACING * np.eye(3), origin)


def raggedly_cut(mesh: Mesh, rng: np.random.Generator, direction: FloatArray, share: float) -> Mesh:
    """Returns the mesh less about this share of its faces, from the side that lies in about that direction."""
    centre, radius = mesh.centre_and_radius()
    places = (mesh.face_centres - centre) / radius
    waves = np.sin(places @ rng.normal(0, 4, (3, 6)) + rng.uniform(0, 2 * np.pi, 6)).sum(axis=1)
    heights = places @ unit(direction + rng.normal(0, 0.2, 3)) + 0.06 * waves
    left = mesh.with_faces(mesh.faces[heights < np.quantile(heights, 1 - share)])
    pieces = left.topology.face_pieces()
    return left.with_faces(left.faces[pieces == np.bincount(pieces).argmax()])


def noisy_cloud(mesh: Mesh, rng: np.random.Generator, count: int, noise: float) -> FloatArray:
    """Returns points at random places on the mesh. The noise in each coordinate is that share of its radius."""
    faces = mesh.faces[rng.choice(len(mesh.faces), count, p=mesh.face_areas / mesh.area)]
    places = np.einsum("pc,pcd->pd", rng.dirichlet(np.ones(3), count), mesh.points[faces])
    return places + rng.normal(0, noise * mesh.centre_and_radius()[1], places.shape)


def heart_wall(rng: np.random.Generator, facing: float = 0.0, thickness: float = 6.0) -> tuple[Volume, FloatArray]:
    """Returns a round cup in 8 mm slices (2), its cavity (3) and a crescent beside it (1), and the crescent's two ends.

    Only the crescent shows the angle that the cup is `facing`.
    """
    axes, origin = np.diag([1.5, 1.5, 8.0]), np.array([-60.0, -60.0, -8.0])
    x, y, z = np.moveaxis(np.moveaxis(np.indices((81, 81, 12)), 0, -1) @ axes + origin, -1, 0)
    radius, depth = rng.normal(28, 1.5), rng.normal(68, 2)
    across, angle = np.hypot(x, y), np.angle((x + 1j * y) * np.exp(-1j * facing))
    outer = (across / radius) ** 2 + (z / depth) ** 2
    cavity = (across / (radius - thickness)) ** 2 + (z / (depth - 10)) ** 2 < 1
    crescent = (np.sqrt(outer) < 1 + 0.6 * np.cos(np.clip(1.5 * angle, -np.pi / 2, np.pi / 2))) & (z < 0.7 * depth)
    labels = np.select([z < 0, cavity, outer < 1, crescent], [0, 3, 2, 1]).astype(np.uint8)
    ends = radius * np.sqrt(1 - 0.3**2) * np.exp(1j * (facing + np.array([-1, 1]) * np.pi / 3))
    return Volume(labels, axes, origin), np.column_stack([ends.real, ends.imag, np.full(2, 0.3 * depth)])
