"""Files are read as their writers meant them: their space, their unit, and what they are."""

import json

import meshio
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import SimpleITK as sitk
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi
from support import beans, by_id, fins, write_outlines

import morphfield
from morphfield.errors import InputError
from morphfield.geometry.arrays import lengths
from morphfield.geometry.shape import enclosed
from morphfield.geometry.volume import Volume
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.formats import read_subject, write_shape
from morphfield.io.images import read_image
from morphfield.io.segments import Segments

PLACES = np.indices((30, 26, 22)).transpose(1, 2, 3, 0) - [15.0, 12, 10]
DEPTH = 8 * (1 - lengths(PLACES / [11, 8, 6]))
SOLID = (DEPTH > 0).astype(np.uint8)
TO_LPS = np.array([-1, -1, 1])


def centre_and_volume(path):
    found = groom(groomable(read_subject(path)[0]), GroomingSettings())
    return found.shape.centre_and_radius()[0], found.enclosed


def groomable(data):
    return data.mask(()) if isinstance(data, Segments) else data


def write_markups_file(path, points, labels, **more):
    marks = [{"label": label, "position": list(place)} for label, place in zip(labels, points.tolist(), strict=True)]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"markups": [{"type": "Fiducial", "controlPoints": marks, **more}]}))


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize(("unit", "millimetres"), [("mm", 1), ("micron", 1e-3), ("meter", 1000)])
def test_a_niftis_sform_and_unit_count(kind, unit, millimetres, tmp_path):
    sform = np.array([[1.2, 0.3, 0, 5], [0, 0.9, 0.2, -7], [0, 0, 2, 11], [0, 0, 0, 1]])
    image = kind(SOLID, np.eye(4))
    image.set_qform(np.eye(4), 1)
    image.set_sform(sform, 2)
    image.header.set_xyzt_units(unit)
    nib.save(image, tmp_path / "a.nii.gz")
    centre, volume = centre_and_volume(tmp_path / "a.nii.gz")
    assert volume == pytest.approx(SOLID.sum() * np.linalg.det(sform) * millimetres**3)
    np.testing.assert_allclose(centre / millimetres, TO_LPS * (sform @ [15, 12, 10, 1])[:3], atol=0.1)


def test_one_solid_lies_in_one_place_in_every_volume_format(tmp_path):
    image = sitk.GetImageFromArray(SOLID.T)
    image.SetSpacing((0.5, 0.6, 0.7))
    for name in ("a.nii.gz", "a.nrrd", "a.mha", "a.gipl"):
        sitk.WriteImage(image, tmp_path / name)
    nib.save(nib.MGHImage(SOLID, np.diag([-0.5, -0.6, 0.7, 1])), tmp_path / "a.mgz")
    tifffile.imwrite(
        tmp_path / "a.tif",
        SOLID.T,
        imagej=True,
        resolution=(1 / 500, 1 / 600),
        metadata={"spacing": 700, "unit": "micron", "axes": "ZYX"},
    )
    sizes = {"PhysicalSizeX": 500, "PhysicalSizeY": 600, "PhysicalSizeZ": 700, "axes": "ZYX"}
    tifffile.imwrite(tmp_path / "a.ome.tif", SOLID.T, metadata=sizes)
    header = (
        'NRRD0004\ntype: uint8\ndimension: 3\nspace: LPS\nsizes: 30 26 22\nencoding: raw\nspace units: "um" "um" "um"\n'
    )
    (tmp_path / "b.nrrd").write_bytes(
        f"{header}space directions: (500,0,0) (0,600,0) (0,0,700)\n\n".encode() + SOLID.T.tobytes()
    )
    for path in tmp_path.iterdir():
        centre, volume = centre_and_volume(path)
        np.testing.assert_allclose([*centre, volume / SOLID.sum()], [7.5, 7.2, 7, 0.21], atol=0.02, err_msg=path.name)


def test_one_mesh_lies_in_one_place_in_every_mesh_format(tmp_path):
    (bean,) = beans(1)
    points, faces, centre = bean.points.astype(np.float32), bean.faces.astype(np.int32), np.array([3, -4, 5])
    for name in ("a.ply", "a.stl", "a.obj", "a.vtu", "a.vtk"):
        meshio.write(tmp_path / name, meshio.Mesh(points, [("triangle", faces)]))
    lines = [
        f"OFF\n{len(points)} {len(faces)} 0",
        *(" ".join(map(str, row)) for row in (*points, *np.insert(faces, 0, 3, axis=1))),
    ]
    (tmp_path / "a.off").write_text("\n".join(lines))
    scan = {"head": [20], "valid": "1", "filename": "a", "volume": [256] * 3, "voxelsize": [1] * 3, "cras": centre}
    nib.freesurfer.write_geometry(
        tmp_path / "lh.pial",
        points - centre,
        faces,
        volume_info=scan | dict(zip(("xras", "yras", "zras"), [(-1, 0, 0), (0, 0, -1), (0, 1, 0)], strict=True)),
    )
    arrays = [nib.gifti.GiftiDataArray(points, "pointset"), nib.gifti.GiftiDataArray(faces, "triangle")]
    nib.save(nib.GiftiImage(darrays=arrays), tmp_path / "a.surf.gii")
    for path in tmp_path.iterdir():
        assert bean.distances(read_subject(path)[0].points).max() < 1e-4, path.name


def write_series(folder, places):
    folder.mkdir()
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for k, place in enumerate(places):
        piece = sitk.GetImageFromArray(np.full((8, 8), k, np.int16))
        tags = {
            "0008|0060": "CT",
            "0020|000e": "1.2.3",
            "0020|000d": "1.2.4",
            "0008|0018": f"1.2.5.{k}",
            "0020|0013": str(k),
        }
        for tag, value in (tags | {"0020|0032": "\\".join(map(str, place)), "0020|0037": "1\\0\\0\\0\\1\\0"}).items():
            piece.SetMetaData(tag, value)
        writer.SetFileName(str(folder / f"{k}.dcm"))
        writer.Execute(piece)
    return folder


def test_dicom_slices_lie_where_they_say(tmp_path):
    places = np.outer(range(6), [0, 0.5, 2])
    tilted = read_image(write_series(tmp_path / "tilted", places))
    np.testing.assert_allclose(tilted.to_world(np.array([0, 0, 5])), places[5])
    for name, rows, words in (("gap", [0, 1, 3, 4, 5], "missing"), ("twice", [0, 0, 1, 1, 2, 2], "phases")):
        with pytest.raises(InputError, match=words):
            read_image(write_series(tmp_path / name, places[rows]))


def test_dicom_segmentations_and_structure_sets(tmp_path):
    hd, pydicom = pytest.importorskip("highdicom"), pytest.importorskip("pydicom")
    scans = [
        pydicom.dcmread(path) for path in sorted(write_series(tmp_path / "ct", np.outer(range(6), [0, 0, 2])).iterdir())
    ]
    for scan in scans:
        scan.update(
            {
                "FrameOfReferenceUID": "1.2.6",
                "SliceThickness": 2,
                "SpacingBetweenSlices": 2,
                "PatientSex": "O",
                "StudyID": "1",
                "PatientBirthDate": "",
                "AccessionNumber": "",
                "PatientID": "a",
                "PatientName": "a^b",
            }
        )
    mask, code = np.zeros((6, 8, 8), bool), hd.sr.CodedConcept("10200004", "SCT", "Liver")
    mask[1:5, 2:6, 1:4] = True
    description = hd.seg.SegmentDescription(1, "liver", code, code, "MANUAL")
    hd.seg.Segmentation(scans, mask, "BINARY", [description], hd.UID(), 1, hd.UID(), 1, "a", "b", "1", "1").save_as(
        tmp_path / "seg.dcm"
    )
    centre, volume = centre_and_volume(tmp_path / "seg.dcm")
    np.testing.assert_allclose([*centre, volume], [2, 3.5, 5, 96], atol=0.05)

    def item(**values):
        (found := pydicom.Dataset()).update(values)
        return found

    turn = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    rings = [
        np.column_stack([40 + 10 * np.cos(turn), 7 * np.sin(turn), 0 * turn + z]).round(4) for z in range(0, 20, 2)
    ]
    contours = [item(ContourGeometricType="CLOSED_PLANAR", ContourData=ring.ravel().tolist()) for ring in rings]
    scans[0].update(
        {
            "Modality": "RTSTRUCT",
            "StructureSetROISequence": [item(ROINumber=4, ROIName="Bladder")],
            "ROIContourSequence": [item(ReferencedROINumber=4, ContourSequence=contours)],
        }
    )
    scans[0].save_as(tmp_path / "rt.dcm")
    assert morphfield.check(tmp_path / "rt.dcm", label="bladder").volume.item() == pytest.approx(
        np.pi * 70 * 20, rel=0.02
    )
    np.testing.assert_allclose(centre_and_volume(tmp_path / "rt.dcm")[0], [40, 0, 9], atol=0.2)


@pytest.mark.parametrize("values", [DEPTH, -DEPTH, 1 / (1 + np.exp(-DEPTH))])
def test_a_distance_or_probability_map_is_cut_at_its_boundary(values):
    assert morphfield.check([Volume(values, np.eye(3), np.zeros(3))]).volume.item() == pytest.approx(
        SOLID.sum(), rel=0.01
    )


def test_labels_are_chosen_by_a_niftis_names_or_by_the_files_in_each_subjects_folder(tmp_path):
    image = nib.Nifti1Image(SOLID * np.where(PLACES[..., 0] > 0, 5, 2).astype(np.uint8), np.eye(4))
    image.header.extensions.append(
        nib.nifti1.Nifti1Extension(0, b'<LabelTable><Label Key="5" Red="1"><![CDATA[liver]]></Label></LabelTable>')
    )
    nib.save(image, tmp_path / "a.nii.gz")
    assert morphfield.check(tmp_path / "a.nii.gz", label="liver").volume.item() == (image.get_fdata() == 5).sum()
    for k in range(3):
        (tmp_path / f"all/s{k}").mkdir(parents=True)
        for name, size in (("liver", 1 + k / 10), ("spleen", 0.5)):
            nib.save(nib.Nifti1Image(SOLID, np.diag([size, 1, 1, 1])), tmp_path / f"all/s{k}/{name}.nii.gz")
    assert morphfield.check(tmp_path / "all", label="Liver").volume.to_dict() == pytest.approx(
        {f"s{k}": SOLID.sum() * (1 + k / 10) for k in range(3)}
    )
    with pytest.raises(InputError, match="liver, spleen"):
        morphfield.check(tmp_path / "all")


def test_bids_runs_and_sessions_become_columns(tmp_path):
    for k, (person, session, run_) in enumerate(["a11", "a12", "a21", "b11"]):
        (folder := tmp_path / f"sub-{person}/ses-{session}/anat").mkdir(parents=True, exist_ok=True)
        nib.save(
            nib.Nifti1Image(SOLID, np.diag([1 + k / 20, 1, 1, 1])),
            folder / f"sub-{person}_ses-{session}_run-{run_}_dseg.nii.gz",
        )
    (tmp_path / "sub-a/sub-a_sessions.tsv").write_text("session_id\tage\nses-1\t30\nses-2\t32.5\n")
    columns = morphfield.build(tmp_path, points=100).covariates
    assert list(columns.run) == list("1211") and list(columns.age[:3]) == [30, 30, 32.5]


def test_meshes_in_ras_join_those_in_lps_and_take_their_markups(tmp_path):
    shapes = by_id(beans(4))
    for k, (id_, shape) in enumerate(shapes.items()):
        (tmp_path / "in").mkdir(exist_ok=True)
        marked = pv.PolyData.from_regular_faces(shape.points * (TO_LPS if k else 1), shape.faces)
        marked.field_data["SPACE"] = ["RAS" if k else "LPS"]
        marked.save(tmp_path / f"in/{id_}.vtp")
        write_markups_file(tmp_path / f"marks/{id_}.mrk.json", shape.points[[5, 200]], [f"{id_}-1", f"{id_}-2"])
    mixed = morphfield.build(tmp_path / "in", pose="keep", points=200)
    assert mixed.space.space == "LPS" and max(shapes[id_].distances(mixed.points[id_]).max() for id_ in shapes) < 0.5
    ras = morphfield.build(sorted((tmp_path / "in").iterdir())[1:], landmarks=tmp_path / "marks", points=200)
    np.testing.assert_allclose(
        ras.points["s02"][list(ras.anchors.values())], shapes["s02"].points[[5, 200]] * TO_LPS, atol=0.05
    )
    for extension in ("stl", "ply", "obj"):
        morphfield.sample(ras, count=1, format=extension, output=tmp_path / extension)
        assert read_subject(next((tmp_path / extension / "meshes").iterdir()))[1].space == "RAS"


def test_tps_outlines_lie_on_their_photographs_and_are_pinned_by_their_landmarks(tmp_path):
    turn, (rows, columns), text = np.linspace(0, 2 * np.pi, 60, endpoint=False), np.indices((100, 80)), ""
    for k, (a, b) in enumerate([(20, 12), (22, 11), (18, 13), (21, 14)]):
        Image.fromarray(
            np.where(np.hypot((columns - 40) / (a + 3), (rows - 25) / (b + 3)) < 1, 220, 20).astype(np.uint8)
        ).save(tmp_path / f"s{k}.png")
        curve = [f"{40 + a * np.cos(t):.3f} {74 + b * np.sin(t):.3f}" for t in turn]
        text += "\n".join(
            ["LM=2", curve[7], "40 74", "CURVES=1", "POINTS=60", *curve, f"IMAGE=s{k}.png", "SCALE=0.5" * bool(k), ""]
        )
    (tmp_path / "all.tps").write_text(text)
    study = morphfield.build(tmp_path, output=tmp_path / "study")
    assert list(study.anchors) == ["1"] and not study.has_size
    np.testing.assert_allclose(morphfield.transfer(tmp_path / "study", images=tmp_path).intensities, 220)


def test_imagej_curves_have_their_true_shape(tmp_path):
    turn = np.arange(8) * np.pi / 4
    spline = ImagejRoi.frompoints(100.25 + 50 * np.column_stack([np.cos(turn), np.sin(turn)]))
    spline.roitype, spline.options = ROI_TYPE.POLYGON, spline.options | ROI_OPTIONS.SPLINE_FIT
    box = {"left": 10, "top": 20, "right": 130, "bottom": 80}
    rois = {
        "a": spline,
        "b": ImagejRoi(roitype=ROI_TYPE.RECT, rounded_rect_arc_size=50, **box),
        "c": ImagejRoi(roitype=ROI_TYPE.OVAL, **box),
    }
    for name, roi in rois.items():
        roi.tofile(tmp_path / f"{name}.roi")
    found = morphfield.check(tmp_path, region="whole")
    np.testing.assert_allclose(found.area, [np.pi * 2500, 7200 - (4 - np.pi) * 625, np.pi * 1800], rtol=0.003)
    assert set(found.status) == {"ok"}


def test_outlines_in_long_tables_annotations_and_polylines(tmp_path):
    shapes = by_id(fins(4))
    rows = [(id_, k, *place) for id_, shape in shapes.items() for k, place in enumerate(shape.points)]
    pd.DataFrame(rows, columns=["specimen_id", "coord_id", "x", "y"]).to_csv(tmp_path / "long.csv", index=False)
    features = [
        {
            "type": "Feature",
            "properties": {"name": id_},
            "geometry": {"type": "Polygon", "coordinates": [s.path.tolist()]},
        }
        for id_, s in shapes.items()
    ]
    (tmp_path / "all.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    coco = {"images": [{"id": id_, "file_name": f"{id_}.jpg"} for id_ in shapes]}
    coco["annotations"] = [{"image_id": id_, "segmentation": [s.points.ravel().tolist()]} for id_, s in shapes.items()]
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    for name in ("labelme", "lines"):
        (tmp_path / name).mkdir()
    for id_, shape in shapes.items():
        drawn = [
            {"label": name, "points": own.tolist()} for name, own in (("eye", shape.points / 9), ("Fin", shape.points))
        ]
        (tmp_path / f"labelme/{id_}.json").write_text(json.dumps({"shapes": drawn}))
        Image.new("L", (9, 9)).save(tmp_path / f"labelme/{id_}.jpg")
        pv.lines_from_points(np.pad(shape.points, [(0, 0), (0, 1)]), close=True).save(tmp_path / f"lines/{id_}.vtk")
    for path in tmp_path.iterdir():
        found = morphfield.check(path, label="fin" if path.name == "labelme" else None).area.to_dict()
        assert found == pytest.approx({id_: enclosed(shape) for id_, shape in shapes.items()}), path.name


def test_textures_archives_and_earlier_results_are_not_subjects(tmp_path):
    for id_, shape in by_id(beans(3)).items():
        write_shape(tmp_path / "in", id_, shape)
        Image.new("RGB", (8, 8)).save(tmp_path / f"in/{id_}.png")
    Image.new("RGB", (8, 8)).save(tmp_path / "in/screenshot.jpg")
    (tmp_path / "in/backup.zip").write_bytes(b"PK\5\6" + bytes(18))
    for _ in range(2):
        study = morphfield.build(tmp_path, match="*.*", points=100, output=tmp_path / "study")
        assert list(study.subjects.index) == ["s00", "s01", "s02"]
    assert (tmp_path / "study/points").stat().st_mode == (tmp_path / "in").stat().st_mode


def test_labelled_landmarks_are_matched_by_label_and_codes_are_missing(rng, tmp_path):
    places, labels = rng.normal(0, 10, (6, 3)) + rng.normal(0, 0.3, (7, 6, 3)), np.array(list("abcdef"))
    for k, own in enumerate(places):
        order = rng.permutation(6) if k in {0, 6} else np.arange(6)
        write_markups_file(tmp_path / ("new" if k == 6 else "in") / f"s{k}.mrk.json", own[order], labels[order])
    study = morphfield.build(tmp_path / "in", method="given", output=tmp_path / "study")
    np.testing.assert_allclose(
        [*study.points.values(), morphfield.fit(tmp_path / "study", tmp_path / "new").points["s6"]], places
    )

    flat = places[..., :2].copy()
    flat[2, 3] = -999
    study = morphfield.build(list(flat), kind="landmarks")
    assert not len(study.model.cells) and lengths(study.points["2"][3] - places[2, 3, :2]) < 3

    rows = "\n".join(f"'s{k}\n" + "\n".join(" ".join(map(str, row)) for row in own) for k, own in enumerate(places))
    (tmp_path / "all.txt").write_text(f"[Individuals]\n7\n[landmarks]\n6\n[dimensions]\n3\n[rawpoints]\n{rows}")
    np.testing.assert_allclose(list(morphfield.build(tmp_path / "all.txt", method="given").points.values()), places)


def test_stl_files_that_correspond_are_taken_by_their_triangles(tmp_path):
    shapes = by_id(beans(4))
    study = morphfield.build(dict(list(shapes.items())[:3]), method="given")
    pv.PolyData.from_regular_faces(shapes["s03"].points, shapes["s03"].faces).save(tmp_path / "s03.stl")
    np.testing.assert_allclose(morphfield.fit(study, tmp_path).points["s03"], shapes["s03"].points, atol=1e-5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_table_keeps_its_letters_codes_and_thousands(encoding, tmp_path, caplog):
    halves, genotypes = [("Zürich;1.200", "NA"), ("León;980", "EU")], ("AA", "Aa", "aa")
    rows = [f"s{k:02};{halves[k % 2][0]};3{k},5;{genotypes[k % 3]};{halves[k % 2][1]}" for k in range(12)]
    (table := tmp_path / "table.csv").write_text(
        "\n".join(["Fins; sites; all; of; them", "id;site;icv;age;genotype;region", *rows]), encoding=encoding
    )
    folder = write_outlines(tmp_path / "in", fins(12))
    columns = morphfield.build(folder, table=table, output=tmp_path / "study").covariates
    assert list(columns.site[:2]) == ["Zürich", "León"] and list(columns.icv[:2]) == [1200, 980]
    assert columns.region.isna().sum() == 6 and "'NA' in 6 rows" in caplog.text and "`categorical`" in caplog.text
    found = morphfield.compare(
        tmp_path / "study", test=["genotype", "region"], categorical="region", permutations=19
    ).summary
    assert all(f"{level} (" in json.dumps(found["columns"]) for level in ("AA", "Aa", "aa", "NA"))


@pytest.mark.parametrize(
    "name", ["a.off", "a.gii", "lh.pial", "a.geojson", "a.json", "a.dcm", "a.tif", "a.nii", "a.txt"]
)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    start=st.sampled_from([b"", b"OFF\n3 1 0\n", b"\xff\xff\xfe", b'{"shapes": [', b"II*\0", b"[individuals]\n"]),
    rest=st.binary(max_size=60),
)
def test_any_bytes_give_a_message(name, start, rest, tmp_path):
    (tmp_path / name).write_bytes(start + rest)
    with pytest.raises(InputError):
        groom(read_subject(tmp_path / name)[0], GroomingSettings())


def test_a_stray_row_does_not_make_one_outline_of_a_long_table(tmp_path):
    rows = [f"{id_},{x},{y}" for id_, shape in by_id(fins(3)).items() for x, y in shape.points]
    (tmp_path / "long.csv").write_text("\n".join(["specimen,x,y", *rows, "Total,1,2"]))
    assert morphfield.check(tmp_path).status.to_dict() == {"Total": "excluded", "s00": "ok", "s01": "ok", "s02": "ok"}
