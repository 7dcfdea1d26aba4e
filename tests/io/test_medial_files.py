import json
from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
from hypothesis import given
from hypothesis import strategies as st
from support import by_id, run, slab

import morphfield
from morphfield import FigureTree, InputError
from morphfield.io.medial.m3d import read_m3d, write_m3d
from morphfield.io.medial.srep import read_srep
from morphfield.synthetic.cohorts import random_pose

# Turned a quarter about z, so that b is +y and n is −x.
ATOM = "{{ y={row};x = 0; z={column}; r = 2; qx=0;qy=0;qz=0.70710678;qw=0.70710678; theta=60; elongation = 1.5; }}\n"
TYPED = (
    "model{\n figure[0] {\n"
    + "".join(f"primitive[{r}][{c}] " + ATOM.format(row=r, column=c) for r in (1, 0) for c in (0, 1))
    + "numColumns=2; numRows = 2;\n}\n figureCount=1;}"
)


def read_text(folder, text):
    (folder / "model.m3d").write_bytes(text.encode())
    return read_m3d(folder / "model.m3d").main


@pytest.mark.parametrize(
    "text", [TYPED, "\ufeff" + TYPED.replace("\n", "\r\n"), TYPED.replace("\n", " "), TYPED.replace("{", "\n{\n")]
)
def test_an_m3d_is_read_in_any_order_and_spacing(tmp_path, text):
    figure = read_text(tmp_path, text)
    np.testing.assert_array_equal(figure.atoms.hubs[:, 1:], [(0, 0), (0, 1), (1, 0), (1, 1)])
    np.testing.assert_allclose(figure.spokes[[0, 4, 8]], [(3**0.5, 1, 0), (-(3**0.5), 1, 0), (0, 3, 0)], atol=1e-7)


def test_comments_strings_and_arrays_are_passed_over(tmp_path):
    text = TYPED.replace("elongation", '\n# old [mm]\n// new\nname = "a;b {c}"; v = { 2 1\n 2 }; elongation')
    np.testing.assert_array_equal(read_text(tmp_path, text).spokes, read_text(tmp_path, TYPED).spokes)


def test_an_inner_atom_written_with_an_obtuse_angle_is_the_same_atom(rng, tmp_path):
    figure = slab(rng)
    frames, angles = figure.atoms.frames.copy(), figure.atoms.angles.copy()
    frames[11], angles[11] = frames[11] * [-1, 1, -1], np.pi - angles[11]
    write_m3d(
        tmp_path / "a.m3d", FigureTree((replace(figure, atoms=replace(figure.atoms, frames=frames, angles=angles)),))
    )
    np.testing.assert_allclose(figure.atoms.residue(read_m3d(tmp_path / "a.m3d").atoms).log(), 0, atol=1e-9)


def test_given_models_must_agree_on_grid_and_on_top_and_bottom(rng):
    figures = [slab(rng) for _ in range(4)]
    assert "a 4×6 grid" in morphfield.build([*figures, slab(rng, 4, 6)], method="given").subjects.note["4"]
    figures[3] = replace(figures[3], atoms=replace(figures[3].atoms, frames=figures[3].atoms.frames * [1, -1, -1]))
    with pytest.raises(InputError, match="spokes of 3 are the other way round"):
        morphfield.build(figures, method="given", mirror="never")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TYPED.replace("theta=60", "theta=-60", 1), "line 3: theta must"),
        (TYPED.replace("x = 0", "x = 1e300", 1), "line 3: x is"),
        (TYPED.replace("numColumns=2;", "numColumns=2; type = TubeFigure;"), "line 7: only a QuadFigure"),
        (TYPED.replace("numColumns", "primitive[2][0] {} numColumns"), "line 2: there are 5 atoms"),
        (TYPED + TYPED, "line 9: the file has model twice"),
        (TYPED.replace("r = 2", "r = two", 1), "line 3: r is 'two'"),
        (TYPED.replace("r = 2", "r = -2", 1), "line 3: r is '-2', not a positive"),
        (TYPED.replace("theta=60;", "", 1), r"line 3: primitive\[1\]\[0\] has no theta"),
        (TYPED.replace("numRows = 2;", "numRows = 2"), "line 7: expected"),
        (TYPED.replace("numRows = 2", "numRows = 3"), r"line 2: figure\[0\] has no primitive\[2\]\[0\]"),
        (TYPED.replace("numRows = 2", "numRows = 1e9"), "line 2: a grid"),
        (TYPED.replace("figureCount=1", "figureCount=2"), "line 1: model has no figureTrees"),
        (TYPED[:-1], "line 1: model is never closed"),
        (TYPED + "\n}", "line 10: expected"),
        ("a {\n" * 10_000, "line 101: blocks are nested"),
    ],
)
def test_a_malformed_m3d_names_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path, text)


@given(st.integers(0, len(TYPED)), st.integers(0, 30), st.text("{};=\n 0-e[]", max_size=4))
def test_any_damage_to_an_m3d_is_read_or_named(tmp_path_factory, at, lost, added):
    try:
        assert np.isfinite(
            read_text(tmp_path_factory.mktemp("m3d"), TYPED[:at] + added + TYPED[at + lost :]).spokes
        ).all()
    except InputError as error:
        assert str(error).startswith("line ")


@pytest.mark.parametrize("format_", ["m3d", "srep-xml"])
def test_models_build_a_study_and_survive_export(rng, tmp_path, format_):
    figures = by_id(slab(rng).transformed(random_pose(rng, 3)) for _ in range(4))
    for id_, figure in figures.items():
        write_m3d(tmp_path / "in" / f"{id_}.m3d", FigureTree((figure,)))
    assert run("build", tmp_path / "in", "--method", "given", "-o", tmp_path / "study").exit_code == 0
    assert run("export", tmp_path / "study", "--to", format_, "-o", tmp_path / "out").exit_code == 0
    again = morphfield.build(tmp_path / "out", method="given")
    assert again.ids == tuple(figures)
    for id_, figure in figures.items():
        np.testing.assert_allclose(again.figures[id_].boundary.mesh.points, figure.boundary.mesh.points, atol=1e-8)
    if format_ == "srep":
        crest = pv.read(tmp_path / "out/s00/crest.vtp")
        np.testing.assert_allclose(crest.points[[0, 7, 9, 17]], figures["s00"].atoms.hubs[[0, 7, 23, 8]], atol=1e-9)
        (tmp_path / "out/s00/down.vtp").unlink()
        with pytest.raises(InputError, match=r"down\.vtp is missing"):
            read_srep(tmp_path / "out/s00/header.xml")


def test_a_study_with_no_medial_models_cannot_export_them(fin_study, tmp_path):
    result = run("export", fin_study, "--to", "m3d", "-o", tmp_path / "out")
    assert result.exit_code == 2 and "--medial" in result.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["hippo", "mcfEll", "mcfHippo"])
def test_real_models_agree_in_their_two_formats(data, name):
    one, other = (
        read_m3d(data / f"formats/medial/{name}.m3d").main,
        read_srep(data / f"formats/medial/{name}/header.xml"),
    )
    gaps = np.linalg.norm(one.spoke_hubs + one.spokes - other.spoke_hubs - other.spokes, axis=1)
    # In these s-reps the crest spokes start outside the sheet, which the .m3d files cannot say.
    assert gaps[one.cage.spoke_sides != 0].max() < 1e-4 and gaps.max() < 0.6 * one.atoms.radii.mean()
    assert one.boundary.mesh.signed_volume > 0 and one.hand == 1


def test_a_real_sreps_boundary_runs_near_the_spoke_ends_in_its_files(data):
    folder = data / "formats/medial/slicersalt-9x9"
    implied = read_srep(folder / "header.xml").boundary.mesh
    for side in ("up", "down", "crest"):
        spokes = pv.read(folder / f"{side}.vtp")
        ends = spokes.points + spokes["spokeLength"][:, None] * spokes["spokeDirection"]
        assert np.median(implied.distances(np.array(ends, float)) / spokes["spokeLength"]) < 0.25


def test_an_srep_json_is_as_slicersalt_reads_it_and_is_an_input(rng, tmp_path):
    figures = by_id(slab(rng) for _ in range(4))
    morphfield.export(morphfield.build(figures, method="given"), to="srep", output=tmp_path)
    srep = json.loads((tmp_path / "s00.srep.json").read_text(encoding="utf-8"))["EllipticalSRep"]
    lines = srep["Skeleton"]
    assert (srep["CrestPoints"], srep["Steps"], len(lines)) == (24, 2, 24)
    assert all([len(place) for place in line] == [2, 2, 3] for line in lines)
    spokes = [spoke for line in lines for place in line for spoke in place.values()]
    assert all(type(x) is float for spoke in spokes for part in spoke.values() for x in part["Value"])
    ends = np.array([np.add(spoke["SkeletalPoint"]["Value"], spoke["Direction"]["Value"]) for spoke in spokes])
    assert figures["s00"].boundary.mesh.distances(ends).max() < 1e-6
    spine = np.array([line[0]["UpSpoke"]["SkeletalPoint"]["Value"] for line in lines])
    assert np.allclose(spine[1:12], spine[:12:-1]) and (np.diff(spine[:13, 0]) > 0).all()
    again = morphfield.build(tmp_path, method="given").figures["s00"]
    assert (
        again.is_legal
        and figures["s00"].boundary.mesh.distances(again.boundary.mesh.points).mean() < 0.02 * again.atoms.radii.mean()
    )


@pytest.mark.parametrize(
    "text", ["{}", "[", '{"EllipticalSRep": {"Skeleton": [[{"UpSpoke": 1}]]}}', '{"EllipticalSRep": {"Skeleton": []}}']
)
def test_a_damaged_srep_json_is_named(tmp_path, text):
    (tmp_path / "a.srep.json").write_text(text)
    with pytest.raises(InputError, match="EllipticalSRep"):
        morphfield.check(tmp_path)
