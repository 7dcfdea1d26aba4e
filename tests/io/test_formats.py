"""The field's files: generated ones with known answers, real ones measured another way, and damaged ones."""

import json
import re
import zipfile

import h5py
import nibabel
import numpy as np
import openpyxl
import pandas as pd
import pytest
import pyvista as pv
import roifile
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from support import beans, fins, run, write_outlines

import morphfield
from morphfield import InputError, Mesh, Outline, Volume
from morphfield.geometry.arrays import lengths
from morphfield.geometry.raster import voxelised
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.formats import read_specimens, read_subject
from morphfield.io.ids import subjects_named
from morphfield.io.images import read_image
from morphfield.io.shapes.volumes import write_volume
from morphfield.io.tables.table import join, read_table
from morphfield.synthetic.cohorts import sphere

KITE = np.array([[1.5, 2], [9, 1], [12, 6], [4, 8]])
ROWS = "".join(f"{x} {y}\n" for x, y in KITE)
TEXTS = {
    "a.tps": f"LM=0\r\nOUTLINES=1\r\nPOINTS=4\r\n{ROWS.replace('.', ',')}SCALE=\r\nID=0\r\n",
    "b.TPS": f"a title\nlm=4\n{ROWS}\nimage=C:\\photos\\b.jpg\n",
    "a.nts": f'" a comment\n1 1L 8 0 dim=2\nname\n{ROWS}',
    "b.nts": f"1 4 2 1 9999\n{ROWS}",
    "a.pts": f"version: 1\nn_points: 4\n{{\n{ROWS}}}",
    "a.txt": ROWS,
    "a.particles": ROWS.replace("\n", " 0\n"),
    "a.fcsv": "# CoordinateSystem = 0\n" + "".join(f"n,{-x},{-y},0,0,0,0,1,1,1,0,F,,\n" for x, y in KITE),
    "a.mrk.json": json.dumps({"markups": [{"controlPoints": [{"position": [x, y, 0]} for x, y in KITE.tolist()]}]}),
}


def shoelace(points):
    x, y = np.asarray(points, dtype=float).T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


@pytest.mark.parametrize("name", TEXTS)
def test_each_text_format_gives_its_points(tmp_path, name):
    (tmp_path / name).write_text(TEXTS[name], newline="")
    np.testing.assert_array_equal(read_subject(tmp_path / name)[0].points[:, :2], KITE - name.endswith(".pts"))


@given(st.data())
@pytest.mark.parametrize("name", [*TEXTS, "a.asf"])
def test_any_damage_to_a_text_format_is_read_or_named(tmp_path_factory, name, data):
    text, folder = TEXTS.get(name, "3\n" + "0 0 .1 .2 0 0 1\n" * 3 + "a.bmp\n"), tmp_path_factory.mktemp("damaged")
    at, lost = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 40))
    (folder / name).write_text(text[:at] + data.draw(st.text('0189-.,=eLM{}[]" \n\0', max_size=6)) + text[at + lost :])
    try:
        assert morphfield.check(folder / name, method="given").status.isin(["ok", "repaired", "excluded"]).all()
    except InputError as error:
        assert name in str(error) or "landmark" in str(error)


def test_a_tps_file_takes_ids_from_the_field_that_has_them_and_applies_its_scale(tmp_path, caplog):
    def records(scales):
        curves = ["".join(f"{x} {y}\n" for x, y in fin.points) for fin in fins(3)]
        return "".join(
            f"LM=0\nCURVES=1\nPOINTS=240\n{c}IMAGE=f{k}.jpg\nID={k}\nSCALE={s}\n"
            for k, (c, s) in enumerate(zip(curves, scales, strict=True))
        )

    caplog.set_level("INFO")
    (tmp_path / "all.tps").write_text(records(["0,5"] * 3))
    study = morphfield.build(
        tmp_path / "all.tps",
        table=pd.DataFrame({"row": [2, 1, 0], "photo": ["f2.jpg", "f1.jpg", "f0.jpg"]}),
        output=tmp_path / "s",
    )
    assert (
        study.ids == ("f0", "f1", "f2") and study.subjects.row.tolist() == [0, 1, 2] and "field IMAGE=" in caplog.text
    )
    assert study.subjects.area["f0"] == pytest.approx(shoelace(fins(1)[0].points) / 4)
    assert fins(1)[0].distances(pd.read_csv(tmp_path / "s/points/f0.csv").to_numpy()).max() < 1e-6
    (tmp_path / "all.tps").write_text(records(["0.5", "", "0.5"]))
    assert not morphfield.build(tmp_path / "all.tps").has_size and "shape alone" in caplog.text


@pytest.mark.parametrize("dim", [2, 3])
def test_sparse_landmarks_build_a_study_and_missing_ones_are_estimated(rng, tmp_path, dim):
    true = rng.normal(0, 10, (9, dim)) * rng.normal(1, 0.1, (8, 1, dim))
    known = true.copy()
    known[2, 4] = -1
    records = (
        f"LM{'3' * (dim == 3)}=9\n" + "".join(" ".join(map(str, p)) + "\n" for p in each) + f"ID=s{k}\n"
        for k, each in enumerate(known)
    )
    (tmp_path / "marks.tps").write_text("".join(records))
    assert "--method given" in run("build", tmp_path / "marks.tps", "-o", tmp_path / "s").stderr
    study = morphfield.build(
        tmp_path / "marks.tps",
        method="given",
        table=pd.DataFrame({"id": [f"s{k}" for k in range(8)], "g": list("ab" * 4)}),
        output=tmp_path / "s",
    )
    assert "estimated 1 missing landmark (5)" in study.subjects.note["s2"]
    np.testing.assert_allclose(study.points["s2"], true[2], atol=1e-3)
    assert (
        morphfield.compare(tmp_path / "s", test="g", permutations=19, output=tmp_path / "c").tests.level == "point"
    ).sum() == 9
    assert morphfield.sample(study, count=2, output=tmp_path / "d").shape == (2, 9, dim)


def test_a_roi_set_is_a_cohort_and_pictures_beside_it_are_not(tmp_path):
    roifile.roiwrite(
        tmp_path / "RoiSet.zip",
        [roifile.ImagejRoi.frompoints(f.points + 100, name=f"cell{k}") for k, f in enumerate(fins(3))],
    )
    for name, text in {
        "README.txt": "About these cells.\n",
        "scan.json": "{}",
        "._RoiSet.zip": "x",
        "ages.csv": "name,age\na,3\n",
    }.items():
        (tmp_path / name).write_text(text)
    table = morphfield.check(tmp_path)
    np.testing.assert_allclose(table.area, [shoelace(fin.points) for fin in fins(3)], rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "mode", "inverted"),
    [("a.gif", "L", True), ("a.jpg", "RGB", False), ("a.tif", "RGB", True), ("a.bmp", "1", False)],
)
def test_masks_in_other_picture_formats_have_their_area(tmp_path, name, mode, inverted):
    mask = voxelised(fins(1)[0], 0.5).values
    Image.fromarray(255 * np.pad(mask, 9) ^ np.uint8(255 * inverted)).convert(mode).save(tmp_path / name)
    assert morphfield.check(tmp_path / name).area.item() == pytest.approx(mask.sum(), rel=0.003)


@pytest.mark.parametrize("name", ["a.mgz", "a.hdr"])
def test_freesurfer_and_paired_files_land_in_lps(tmp_path, name):
    affine = np.array([[0, 0, -2, 10], [1, 0, 0, 20], [0, -1.5, 0, 30], [0, 0, 0, 1.0]])
    nibabel.save(
        (nibabel.MGHImage if name == "a.mgz" else nibabel.Nifti1Pair)(np.ones((4, 5, 6), np.uint8), affine),
        tmp_path / name,
    )
    volume = read_subject(tmp_path / name)[0]
    np.testing.assert_allclose(
        volume.to_world(np.array([1, 2, 3])), (affine @ [1, 2, 3, 1])[:3] * [-1, -1, 1], atol=1e-5
    )


def test_a_dicom_series_is_read_in_order_of_position(tmp_path, rng):
    values, writer = rng.integers(0, 900, (5, 6, 7)).astype(np.int16), sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for k, name in enumerate("cadbe"):
        image = sitk.GetImageFromArray(values[k])
        for tag, value in {
            "0008|0060": "CT",
            "0020|000e": "1.2.3",
            "0020|0032": f"4\\5\\{3 * k}",
            "0020|0037": "1\\0\\0\\0\\1\\0",
        }.items():
            image.SetMetaData(tag, value)
        writer.SetFileName(str(tmp_path / f"{name}.dcm"))
        writer.Execute(image)
    volume = read_image(tmp_path)
    np.testing.assert_array_equal(volume.values, values.T)
    np.testing.assert_allclose(volume.to_world(np.array([0, 0, 2])), [4, 5, 6])


def test_freesurfer_and_bids_trees_work_as_they_are(tmp_path):
    scans = ["sub-01_ses-a", "sub-01_ses-b", "sub-02_ses-a"]
    for scan, bean in zip(scans, beans(3), strict=True):
        mask, folder = voxelised(bean, 2.0), tmp_path / "bids" / scan.replace("_", "/") / "anat"
        for path in (
            folder / f"{scan}_dseg.nii.gz",
            folder / f"{scan}_T1w.nii.gz",
            *(tmp_path / f"fs/{scan[4:]}/mri/{n}.nii" for n in ("aseg", "norm")),
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_volume(path, mask)
        (folder / f"{scan}_dseg.json").write_text("{}")
    (tmp_path / "bids/participants.tsv").write_text("participant_id\tage\nsub-02\t7\nsub-01\t9\n")
    study = morphfield.build(
        tmp_path / "bids", table=tmp_path / "bids/participants.tsv", images=tmp_path / "bids", points=100
    )
    assert study.covariates.to_numpy().tolist() == [["01", "a", 9], ["01", "b", 9], ["02", "a", 7]]
    assert study.summary["images"]["used"] == 3
    table = morphfield.check(tmp_path / "fs", match="*/mri/aseg.nii", images="*/mri/norm.nii")
    assert list(table.index) == [scan[4:] for scan in scans] and not any(table.note)
    assert "--match" in run("check", tmp_path / "fs").stderr


def test_ids_match_without_a_shared_ending_and_never_ambiguously():
    ids = ["007_dseg", "07_dseg", "x_dseg"]
    assert subjects_named(["X", "007", "7", "07_dseg.nii.gz"], ids) == ["x_dseg", "007_dseg", None, "07_dseg"]
    assert subjects_named(["Rat\u00a0 1"], ["rat 1"]) == ["rat 1"]
    assert subjects_named(["a_seg", "b_seg"], ["a", "b"]) == ["a", "b"]
    assert subjects_named(["a_right", "b_right"], ["a_left", "b_left"]) == [None, None]
    with pytest.raises(InputError, match="could be"):
        subjects_named(["a_seg"], ["a_seg", "a_seg_seg"])


def test_semicolons_in_cells_and_escaped_ids_are_text(tmp_path):
    (tmp_path / "t.csv").write_text("id,history,age\n'-3,asthma; copd,4\n'=1+1,a; b,5\nc,d; e,6\n")
    found = join(read_table(tmp_path / "t.csv"), ["=1+1", "-3"]).covariates
    assert found.to_numpy().tolist() == [["a; b", 5], ["asthma; copd", 4]]


def test_a_workbook_keeps_leading_zeros_under_a_title(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Our cohort"], [], ["Code", "Age ", "Sex"], [7, 31.5, "F"], [], ["012", "n/a", " M"]):
        book.active.append(row)
    book.active["A4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    found = join(read_table(tmp_path / "t.xlsx"), ["012", "007"]).covariates
    assert found.fillna(0).to_numpy().tolist() == [[0, "M"], [31.5, "F"]]


def test_thick_slices_leave_no_terraces():
    ball = sphere(4).moved(20 * sphere(4).points)
    surface = groom(voxelised(ball, np.array([0.7, 0.7, 4])), GroomingSettings()).shape
    radial = (surface.face_normals * surface.face_centres).sum(axis=1) / lengths(surface.face_centres)
    assert np.average(np.abs(lengths(surface.points) - 20)) < 0.3
    assert np.degrees(np.average(np.arccos(radial.clip(-1, 1)), weights=surface.face_areas)) < 10


def test_axis_orders_and_flips_give_the_same_points():
    masks = [voxelised(bean, 1.0) for bean in beans(4)]
    others = [
        Volume(
            m.values[::-1].transpose(2, 0, 1),
            (m.axes * [-1, 1, 1])[:, [2, 0, 1]],
            m.to_world(np.array([len(m.values) - 1, 0, 0])),
        )
        for m in masks
    ]
    one, other = (np.array(list(morphfield.build(each, points=300).points.values())) for each in (masks, others))
    assert lengths(one - other).mean() < 0.2


def test_a_small_loop_is_cut_off_an_outline():
    points = fins(1)[0].points.copy()
    points[[150, 151, 152, 153]] = points[[150, 153, 152, 151]] + [[0, 0], [0, 0], [-1, -1], [0.2, 0.2]]
    groomed = groom(Outline(points), GroomingSettings())
    assert "small loop" in groomed.findings[0].text
    assert groomed.enclosed == pytest.approx(shoelace(fins(1)[0].points), rel=0.002)


def test_surfaces_that_are_open_by_design_keep_their_border():
    kept = sphere(4).face_centres[:, 0] > -0.4
    shells = [
        Mesh.of(morphfield.synthetic.cohorts.bean(*t, subdivisions=4).points, sphere(4).faces[kept])
        for t in np.eye(4, 3)
    ]
    study = morphfield.build([*shells, beans(1)[0]], points=400)
    assert "the others have a border" in study.subjects.note["4"]
    for fitted, shell in zip(
        [*map(study.shape, "012"), morphfield.fit(study, shells[3:]).shape("0")], shells, strict=True
    ):
        rim = shell.points[shell.topology.border[:, 0]]
        assert lengths(fitted.points[fitted.topology.border[:, 0], None] - rim).min(axis=1).mean() < 0.8
        assert shell.distances(fitted.points).mean() < 0.15


def test_check_points_out_other_units_a_duplicate_and_a_stranger(tmp_path):
    shapes = fins(8)
    needle = Outline(shapes[0].points * [2, 0.1])
    write_outlines(tmp_path, [*shapes, shapes[2], Outline(shapes[3].points / 25.4), needle])
    result = run("check", tmp_path)
    notes = dict(re.findall(r"^(s\d+) +(?:ok +area \S+|excluded) *(.*)$", result.stdout, re.M))
    assert "duplicate of s02" in notes["s08"] and "another unit" in notes["s09"] and "may not belong" in notes["s10"]
    assert result.exit_code == 0 and not any(notes[f"s0{k}"] for k in range(8))


def test_claims_beyond_the_limits_are_refused_from_headers(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w") as archive:
        archive.writestr("a.roi", b"0")
        archive.filelist[0].file_size = 10**11
    (tmp_path / "deep.m3d").write_text("model {" * 10_000)
    (tmp_path / "deep.mrk.json").write_text('{"markups":' + "[" * 100_000)
    (tmp_path / "big.ply").write_text(f"ply\nformat ascii 1.0\nelement vertex {10**12}\nproperty float x\nend_header\n")
    causes = {"bomb.zip": "unpacks to", "deep.m3d": "nested", "deep.mrk.json": "damaged", "big.ply": "announces"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_subject(tmp_path / name)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, shapes = tmp_path_factory.mktemp("exports"), beans(4)
    ids = ["=1+1", "../x", "CON", "Müller 01"]
    table = pd.DataFrame({"id": ids, "hand": list("llrl")})
    shapes[2] = shapes[2].transformed(Similarity.turning(np.diag([-1.0, 1, 1])))
    study = morphfield.build(dict(zip(ids, shapes, strict=True)), table=table, mirror="hand=r", points=100)
    for kind in ("shapeworks", "statismo", "tps", "csv"):
        morphfield.export(study, to=kind, output=folder / kind)
    return study, folder


def test_a_shapeworks_project_holds_the_points_and_their_alignment(exported):
    study, folder = exported
    header, *rows = openpyxl.load_workbook(folder / "shapeworks/project.xlsx")["data"].iter_rows()
    for cells in rows:
        row = {name.value: cell.value for name, cell in zip(header, cells, strict=True)}
        local, world = (
            np.loadtxt(folder / "shapeworks" / row[f"{kind}_particles_shape"]) for kind in ("local", "world")
        )
        matrix = np.array(row["alignment_shape"].split(), dtype=float).reshape(4, 4)
        np.testing.assert_array_equal(local, study.points[row["name"]])
        np.testing.assert_allclose(local @ matrix[:3, :3].T + matrix[:3, 3], world, atol=1e-9)
        assert cells[0].data_type == "s" and pv.read(folder / "shapeworks" / row["shape_shape"]).n_points == 100
    again = morphfield.build(folder / "shapeworks/particles", method="given")
    np.testing.assert_allclose(again.points["Müller 01"], study.points["Müller 01"], atol=1e-12)


def test_a_statismo_model_spans_the_subjects_at_their_own_size(exported):
    study, folder = exported
    with h5py.File(folder / "statismo/model.h5") as file:
        mean, basis, variances = (file[f"model/{name}"][()] for name in ("mean", "pcaBasis", "pcaVariance"))
        assert file["representer/points"].shape == (3, 100) and file["version/minorVersion"][()] == 9
        np.testing.assert_array_equal(file["representer/cells"][()].T, study.model.cells)
    scores = []
    for points, transform in zip(study.points.values(), study.transforms.values(), strict=True):
        pose = Similarity.between(points, mean.reshape(-1, 3).astype(float), transform.mirrored)
        form = pose(points) / pose.scale
        scores.append((form.ravel() - mean) @ basis / np.sqrt(variances))
        np.testing.assert_allclose(mean + basis @ (np.sqrt(variances) * scores[-1]), form.ravel(), atol=0.01)
    np.testing.assert_allclose(np.std(scores, axis=0, ddof=1), 1, atol=0.01)


def test_tps_and_csv_exports_give_the_same_shapes(exported):
    study, folder = exported
    for block, id_ in re.findall(r"LM3=100\n([^S]*)SCALE=1\nID=(.*)\n", (folder / "tps/points.tps").read_text("utf-8")):
        np.testing.assert_array_equal(
            np.array(block.split(), dtype=float).reshape(-1, 3), study.points[id_] * [-1 if id_ == "CON" else 1, 1, 1]
        )
    tables = {path.stem: pd.read_csv(path) for path in (folder / "csv").glob("*.csv")}
    scores = tables["scores"].query("id == 'CON'").score.to_numpy() * np.sqrt(tables["variances"].variance.to_numpy())
    rebuilt = tables["mean"][list("xyz")] + np.tensordot(
        scores, tables["modes"][list("xyz")].to_numpy().reshape(3, 100, 3), 1
    )
    np.testing.assert_allclose(rebuilt, tables["coordinates"].query("id == 'CON'")[list("xyz")], atol=1e-8)


def solid_volume(mask, cell):
    pieces = ndimage.label(mask, ndimage.generate_binary_structure(mask.ndim, 2))[0]
    return cell * ndimage.binary_fill_holes(pieces == np.bincount(pieces.ravel())[1:].argmax() + 1).sum()


def real(data, *patterns):
    return [path for pattern in patterns for path in sorted((data / "formats").glob(pattern))]


def test_real_volumes_have_the_volume_of_their_voxels(data):
    for path in real(data, "3d/*.gz", "3d/*.mhd", "3d/*.mha", "3d/*.hdr", "3d/*.mgz"):
        if path.suffix == ".mgz":
            values, cell, label = np.asarray(nibabel.load(path).dataobj), 1, 17
        else:
            image = sitk.ReadImage(path)
            values, cell = sitk.GetArrayFromImage(image), np.prod(image.GetSpacing())
            label = int(np.bincount(values[values > 0].astype(int)).argmax())
        (box,) = ndimage.find_objects((values == label).astype(np.uint8))
        found = groom(read_subject(path)[0], GroomingSettings((1 if path.suffix == ".hdr" else label,), "largest"))
        assert found.enclosed == pytest.approx(solid_volume(values[box] == label, cell), rel=1e-4), path.name


@pytest.mark.parametrize(
    ("name", "label", "layer", "value"),
    [("Segmentation", "Right Lung", 0, 5), ("SegmentationOverlapping", "overlapping sphere", 1, 1)],
)
def test_real_segments_are_chosen_by_name(data, name, label, layer, value):
    path = data / f"formats/3d/{name}.seg.nrrd"
    image = sitk.ReadImage(path)
    values = sitk.GetArrayFromImage(image).reshape(34, 128, 128, -1)[..., layer]
    assert morphfield.check(path, label=label).volume.item() == pytest.approx(
        solid_volume(values == value, np.prod(image.GetSpacing()))
    )


def test_real_meshes_have_their_counts_and_areas(data):
    for path in real(data, "3d/*.vt?", "3d/*.ply", "3d/*.stl", "3d/Amos*"):
        assert read_subject(path)[0].area == pytest.approx(pv.read(path).area, rel=1e-5)
    for name, vertices, faces in (("hippocampus_01_surface.byu", 625, 1246), ("right_sub.obj", 502, 1000)):
        mesh = read_subject(data / "formats/3d" / name)[0]
        assert (len(mesh.points), len(mesh.faces)) == (vertices, faces) and mesh.topology.is_closed_manifold


def test_real_tracings_have_their_counts(data):
    for path in real(data, "tps/*", "pts/*"):
        pairs = re.findall(r"^\s*(-?[\d.]+)\s+(-?[\d.]+)\s*$", path.read_text(), re.M)
        np.testing.assert_array_equal(
            np.vstack([s.tracing.points for s in read_specimens(path)]),
            np.array(pairs, dtype=float) - (path.suffix == ".pts"),
        )
    counts = {
        "nts/*": (174, 70),
        "asf/*.asf": (1, 66),
        "txt/imm*": (40, 56),
        "txt/inc*": (1, 40),
        "slicer/4074*": (1, 55),
    }
    for pattern, expected in counts.items():
        for specimens in map(read_specimens, real(data, pattern)):
            assert (len(specimens), len(specimens[0].tracing.points)) == expected
    np.testing.assert_allclose(*(read_specimens(path)[0].tracing.points for path in real(data, "slicer/Gorilla*")))
    for path in real(data, "imagej/*"):
        rois = roifile.roiread(path)
        areas = sorted(shoelace(roi.coordinates()) for roi in (rois if isinstance(rois, list) else [rois]))
        np.testing.assert_allclose(np.sort(morphfield.check(path).area), areas, rtol=0.05)


def test_real_pictures_have_the_area_of_their_pixels(data):
    for path in real(data, "gif-masks/*", "jpeg-masks/*"):
        bright = np.array(Image.open(path).convert("L")) > 127
        assert morphfield.check(path).area.item() == solid_volume(bright, 1), path.name


def test_real_files_that_are_cut_short_emptied_or_misnamed_are_named(data, tmp_path):
    by_kind = {"".join(path.suffixes): path for path in real(data, "*/*.*") if path.stat().st_size < 400_000}
    kinds = [kind for kind in by_kind if kind not in {".zraw", ".label"}]
    for number, kind in enumerate(kinds):
        whole, other = by_kind[kind].read_bytes(), by_kind[kinds[number - 1]].read_bytes()
        for damage, content in {"short": whole[: len(whole) // 2], "empty": b"", "other": other}.items():
            (tmp_path / f"{damage}{number}{kind}").write_bytes(content)
    for path in sorted(tmp_path.iterdir()):
        if path.name.startswith("empty"):
            with pytest.raises(InputError):
                read_subject(path)
    flat = [
        p
        for p in tmp_path.iterdir()
        if p.suffix.lower()
        not in {".vtk", ".vtp", ".ply", ".stl", ".obj", ".byu", ".gz", ".nrrd", ".mha", ".mhd", ".mgz", ".hdr", ".m3d"}
    ]
    for group in ([path] for path in flat), [[p for p in tmp_path.iterdir() if p not in flat and p.stem[0] != "o"]]:
        for paths in group:
            assert run("check", *paths).exit_code in {0, 2}


def test_flakes_join_their_table_and_keep_their_pose(data):
    study = morphfield.build(
        data / "flakes/2D-Upper-view.TPS", table=data / "flakes/Attributes data.csv", method="equal"
    )
    assert study.subjects.Strategy.notna().sum() == 139 and not study.has_size and not study.summary["y_down"]
    assert study.summary["shared_pose"] and not study.summary["mirrored"]
