"""A finite-element deck survives being deformed, and still means the same to a solver."""

import subprocess

import meshio
import numpy as np
import pytest
import pyvista as pv
from scipy.spatial.transform import Rotation
from support import beans, by_id, may_skip_without, mirror

import morphfield
from morphfield.errors import InputError
from morphfield.geometry.similarity import Similarity
from morphfield.io.shapes.decks import Deck
from morphfield.io.shapes.solver_meshes import SolverMesh

STEP = """*NSET, NSET=FIX
101,102,103,104
*NSET, NSET=TIP
300
*MATERIAL, NAME=M
*ELASTIC
1000,0.3
*SOLID SECTION, ELSET={name}, MATERIAL=M
*STEP
*STATIC
*BOUNDARY
FIX,1,3
*CLOAD
300,1,1.
*NODE PRINT, NSET=TIP
U
*END STEP
"""


@pytest.fixture(scope="module")
def solid():
    """A study whose first subject is mirrored and lies askew, and a fan of tetrahedra that fills that one."""
    shapes = beans(5)
    shapes[0] = mirror(shapes[0]).transformed(
        Similarity(Rotation.from_rotvec([0.5, 0.2, 0.4]).as_matrix(), 1.1, np.full(3, 30.0))
    )
    points, faces = np.vstack([shapes[0].points, shapes[0].points.mean(axis=0)]), shapes[0].faces
    cells = np.column_stack([np.full(len(faces), len(points) - 1), faces])
    cells = cells[np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]]) > 0]
    return morphfield.build(by_id(shapes), points=300), points, cells


def mesh_text(points, cells):
    nodes = [f"{k}, {x:.9g}, {y:.9g}, {z:.9g}" for k, (x, y, z) in enumerate(points, start=101)]
    elements = [f"{k}, " + ", ".join(map(str, row + 101)) for k, row in enumerate(cells, start=1)]
    rows = [
        "*Node",
        *nodes[:50],
        "** more",
        *nodes[50:99],
        "*NODE, NSET=REST",
        *nodes[99:],
        "*Element, type=C3D4, elset=BONE",
    ]
    return "\n".join([*rows, *elements[:9], "** more", *elements[9:], ""])


def own_sample(study, template, folder, **options):
    morphfield.sample(study, scores=study.scores.loc["s00"].to_numpy(), template=template, output=folder, **options)
    return next((folder / "meshes").iterdir())


def solved(deck):
    if may_skip_without("ccx"):
        pytest.skip("CalculiX is not installed")
    subprocess.run(["ccx", deck.stem], cwd=deck.parent, check=True, capture_output=True)
    return np.array(deck.with_suffix(".dat").read_text().split()[-3:], dtype=float)


def test_with_its_own_scores_a_deck_solves_as_it_did(solid, tmp_path):
    study, points, cells = solid
    (tmp_path / "mesh.inp").write_text(mesh_text(points, cells))
    (deck := tmp_path / "deck.inp").write_text("*INCLUDE, INPUT=mesh.inp\n" + STEP.format(name="BONE"))
    written = own_sample(study, deck, tmp_path / "out")
    np.testing.assert_allclose(Deck.read(written).points, points, atol=1e-4)
    assert written.read_text().endswith(STEP.format(name="BONE")) and written.read_text().count("** more") == 2
    assert np.abs(Deck.read(own_sample(study, deck, tmp_path / "mean", frame="mean")).points.mean(axis=0)).max() < 3
    expected = solved(deck)
    assert np.linalg.norm(solved(written) - expected) < 0.01 * np.linalg.norm(expected)


def test_another_format_becomes_a_deck_that_solves(solid, tmp_path):
    study, points, cells = solid
    meshio.write(tmp_path / "a.vtu", meshio.Mesh(points, [("triangle", cells[:, 1:]), ("tetra", cells)]))
    written = own_sample(study, tmp_path / "a.vtu", tmp_path / "out", format="inp")
    written.write_text(written.read_text() + STEP.format(name="EALL"))
    assert solved(written)[0] > 0


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5], [0, 2, 1, 3, 5, 4]], ids=["since VTK 9.7", "before"])
def test_wedges_in_either_order_become_a_deck_that_solves(solid, tmp_path, order):
    study, points, cells = solid
    count, inner = len(points) - 1, 0.7 * points[:-1] + 0.3 * points[-1]
    wedges = np.hstack([cells[:, 1:] + count, cells[:, 1:]])[:, order]
    pv.UnstructuredGrid({pv.CellType.WEDGE: wedges}, np.vstack([points[:-1], inner])).save(tmp_path / "a.vtu")
    again = pv.read(own_sample(study, tmp_path / "a.vtu", tmp_path / "vtu"))
    assert again.cells_dict[pv.CellType.WEDGE].tolist() == wedges.tolist()
    written = own_sample(study, tmp_path / "a.vtu", tmp_path / "out", format="inp")
    written.write_text(written.read_text() + STEP.format(name="EALL"))
    assert solved(written)[0] > 0


@pytest.mark.parametrize("kind", ["tetra", "tetra10", "pyramid", "wedge", "wedge15", "hexahedron", "hexahedron20"])
def test_an_element_that_is_inside_out_is_written_as_its_mirror_image_was(tmp_path, kind):
    from vtkmodules import vtkCommonDataModel

    name = ("Quadratic" if kind[-1].isdigit() else "") + kind.rstrip("0123456789").title()
    cell = getattr(vtkCommonDataModel, f"vtk{name}")()
    nodes = np.reshape(cell.GetParametricCoords(), (-1, 3))
    if kind == "pyramid":
        nodes[4] = 0.5, 0.5, 1
    mirrored = nodes[:, [1, 0, 2]]
    rows = [f"{k}, {x}, {y}, {z}" for k, (x, y, z) in enumerate(mirrored, start=1)]
    element = ", ".join(map(str, [1, *range(1, len(nodes) + 1)]))
    (tmp_path / "b.inp").write_text("\n".join(["*NODE", *rows, f"*ELEMENT, TYPE=C3D{len(nodes)}", element]))
    read = SolverMesh.read(tmp_path / "b.inp")
    assert read.boundary(3).area > 1
    SolverMesh(read.mesh).write(tmp_path / "a.inp", mirrored)
    deck = Deck.read(tmp_path / "a.inp")
    np.testing.assert_allclose(deck.points[deck.cells[0][1][0]], nodes)


def test_parts_keep_their_own_nodes_and_their_places_in_the_assembly(solid, tmp_path):
    study, points, cells = solid
    centre = points[-1]
    # Shifted by 5 in x, and then turned a quarter about z, this is half the size of the bone and inside it.
    implant = ((points + centre) / 2) @ Rotation.from_euler("z", 90, degrees=True).as_matrix() - [5, 0, 0]
    parts = "".join(
        f"*Part, name={name}\n{mesh_text(own, cells)}*End Part\n"
        for name, own in (("Implant", implant), ("Bone", points))
    )
    bone = "*Instance, name=B, part=Bone\n*End Instance\n"
    placed = "*Instance, name=I, part=Implant\n5., 0., 0.\n0,0,0, 0,0,1, 90.\n*End Instance\n"
    assembly = f"*Assembly\n{bone}{placed}*Node\n1, 30., 30., 30.\n*End Assembly\n"
    (deck := tmp_path / "deck.inp").write_text(parts + assembly)
    np.testing.assert_allclose(Deck.read(deck).points[: len(points)], (points + centre) / 2, atol=1e-5)
    found = Deck.read(own_sample(study, deck, tmp_path / "out"))
    np.testing.assert_allclose(found.places, [*implant, *points, [30] * 3], atol=1e-4)
    assert found.cells[0][1].max() < len(points) <= found.cells[1][1].min()

    for more, words in (
        (bone, "several instances"),
        ("*NGEN\n1, 9\n", "NGEN"),
        ("*INCLUDE, INPUT=deck.inp\n", "includes itself"),
        ("*INCLUDE, INPUT=no.inp\n", "no.inp"),
    ):
        deck.write_text(parts + assembly + more)
        with pytest.raises(InputError, match=words):
            own_sample(study, deck, tmp_path / "refused")
