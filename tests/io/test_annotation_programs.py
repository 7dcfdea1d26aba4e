"""Annotation programs' classes and masks, drawings, and meshes that used to be refused."""

import json

import meshio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import beans, by_id, fins

import morphfield
from morphfield import InputError
from morphfield.io.formats import read_subject
from morphfield.io.shapes.run_lengths import run_length_mask


def runs_of(mask):
    edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return np.diff([0, *edges, mask.size]).tolist()


@given(arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12))).filter(np.any))
def test_a_run_length_mask_has_its_pixels_in_their_places(mask):
    found = run_length_mask(mask.shape, runs_of(mask))
    assert found.to_world(np.argwhere(found.values)).tolist() == np.argwhere(mask.T).tolist()


def test_packed_runs_are_unpacked():
    mask = np.hypot(*(np.indices((50, 9)) - [[[30]], [[4]]])) < 3.2
    # As pycocotools packs it.
    found = run_length_mask((50, 9), "_23^12N2O0001N2Nf0")
    assert found.to_world(np.argwhere(found.values)).tolist() == np.argwhere(mask.T).tolist()


def test_coco_s_classes_are_a_column_and_nothing_is_dropped_unsaid(tmp_path, caplog):
    disc = np.hypot(*(np.indices((40, 40)) - 20.0) * [[[1]], [[1.5]]]) < 15
    shapes = [[(30 * fin.points).ravel().tolist()] for fin in fins(3)] + [
        {"size": [40, 40], "counts": runs_of(disc)},
        [],
    ]
    marks = [{"id": k, "image_id": 1, "category_id": 1 + k // 3, "segmentation": s} for k, s in enumerate(shapes)]
    classes = [{"id": 1, "name": "fin"}, {"id": 2, "name": "egg"}]
    (path := tmp_path / "a.json").write_text(
        json.dumps({"images": [{"id": 1, "file_name": "p.png"}], "annotations": marks, "categories": classes})
    )
    eggs = morphfield.check(path, label="Egg")
    assert eggs.area["p_3"] == disc.sum() and "no outline" in eggs.note["p_4"]
    assert morphfield.build(path, label="fin", points=40).covariates["class"].tolist() == ["fin"] * 3
    assert len(morphfield.check(path)) == 5 and "3 of 'fin', 2 of 'egg'" in caplog.text
    with pytest.raises(InputError, match="names no class"):
        morphfield.check(path, label="leaf")


def test_qupath_s_cells_are_chosen_by_class_and_its_annotation_is_no_cell(tmp_path):
    kinds = [("annotation", None), ("cell", {"name": "Tumor"}), ("cell", {"names": ["Tumor", "Positive"]})]
    features = [
        {
            "type": "Feature",
            "id": f"c{k}",
            "geometry": {"type": "Polygon", "coordinates": [fin.points.tolist()]},
            "properties": {"objectType": kind, "classification": stated},
        }
        for k, (fin, (kind, stated)) in enumerate(zip(fins(3), kinds, strict=True))
    ]
    (path := tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert morphfield.check(path)["class"].to_dict() == {"c1": "Tumor", "c2": "Tumor: Positive"}
    assert morphfield.check(path, label="tumor").index.tolist() == ["c1"]


@pytest.mark.parametrize(("scale", "piece", "taken"), [(0.1, None, 0), (0.9, "right", 1), (0.9, None, None)])
def test_polygons_of_one_name_are_pieces(tmp_path, scale, piece, taken):
    (fin,) = fins(1)
    polygons = [fin.points, scale * fin.points + 1000]
    shapes = [{"label": "leaf", "points": each.tolist()} for each in polygons] + [{"shape_type": "circle"}]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes}))
    if taken is None:
        with pytest.raises(InputError, match="2 polygons named 'leaf'"):
            morphfield.check(tmp_path, label="leaf")
        return
    found = morphfield.check(tmp_path, label="leaf", piece=piece).iloc[0]
    assert found.area == pytest.approx(abs(fin.signed_area) * scale ** (2 * taken))
    assert "2 polygons named 'leaf'" in found.note and "circle" in found.note


@pytest.mark.parametrize(
    ("body", "area"),
    [
        ('<path d="m 10,10 h 30 v 20 h -30 z"/>', 600),
        (
            '<rect width="100%" height="100%"/><g transform="scale(2 3)"><circle cx="20" cy="15" r="10"/></g>',
            600 * np.pi,
        ),
        ('<path d="M 0,0 A 10,10 0 0 1 20,0 Z"/><path style="display:none" d="M0,0 9,0 9,9z"/>', 50 * np.pi),
        ('<path d="M 0,0 Q 15,40 30,0 Z"/>', 400),
        ('<polygon points="0,0 40,0 0,30"/>', 600),
    ],
)
def test_a_drawing_s_path_is_an_outline(tmp_path, body, area):
    (tmp_path / "a.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg" width="100" height="100">{body}</svg>')
    assert morphfield.check(tmp_path).area.item() == pytest.approx(area, rel=0.01)


CUBE = "0 0 0{0}\n1 0 0{0}\n1 1 0{0}\n0 1 0{0}\n0 0 1{0}\n1 0 1{0}\n1 1 1{0}\n0 1 1{0}\n"
SIDES = "4 3 2 1 0{0}\n4 4 5 6 7{0}\n4 0 1 5 4{0}\n4 1 2 6 5{0}\n4 2 3 7 6{0}\n4 3 0 4 7{0}\n"


@pytest.mark.parametrize(
    "text",
    [
        "OFF 8 6 0\n" + (CUBE + SIDES).format(""),
        "COFF\n# made by hand\n\n8 6 12\n" + (CUBE + SIDES).format(" 255 0 0 255"),
        ("OFF\n8 6 0\n" + (CUBE + SIDES).format("")).replace(" ", "\t  ").replace("\n", "\r\n"),
    ],
)
def test_off_files_may_have_colours_quads_and_any_spacing(tmp_path, text):
    (tmp_path / "a.off").write_bytes(text.encode())
    assert read_subject(tmp_path / "a.off")[0].signed_volume == pytest.approx(1)


@pytest.mark.parametrize("binary", [True, False])
def test_corresponded_stl_files_may_have_vertices_that_coincide(tmp_path, binary):
    meshes = by_id(beans(4))
    for id_, (one, other) in {"s01": meshes["s01"].faces[7, :2], "s02": (5, 200)}.items():
        meshes[id_].points[one] = meshes[id_].points[other]
    for id_, mesh in meshes.items():
        with np.errstate(invalid="ignore"):
            meshio.write(tmp_path / f"{id_}.stl", meshio.Mesh(mesh.points, [("triangle", mesh.faces)]), binary=binary)
    study = morphfield.build(tmp_path, method="given", include="all")
    for id_, mesh in meshes.items():
        np.testing.assert_allclose(
            study.points[id_][study.model.cells].sum(axis=1), mesh.points[mesh.faces].sum(axis=1), atol=1e-4
        )


@pytest.mark.parametrize(
    ("name", "start", "kind"),
    [
        ("a.surf", b"# HyperSurface 0.1 ASCII", "an Amira surface"),
        ("a.am", b"# AmiraMesh", "an Amira file"),
        ("a.hdr", b"ENVI\n", "an ENVI"),
    ],
)
def test_a_kind_that_is_not_read_is_called_that(tmp_path, name, start, kind):
    (tmp_path / name).write_bytes(start)
    for given_path in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=f"it is {kind}.* not read") as error:
            morphfield.check(given_path)
        assert "damaged" not in str(error.value)
