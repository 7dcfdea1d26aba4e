"""Volumes, DICOM segmentations, TIFF files and brain surfaces lie where their writers meant."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support import beans, by_id

import morphfield
from morphfield import InputError, Volume
from morphfield.cohort.reading import grey_image
from morphfield.geometry.raster import voxelised
from morphfield.grooming.subject import AS_STORED
from morphfield.io.formats import read_subject

BALL = (np.linalg.norm(np.indices((20, 24, 28)).T - [9.5, 11.5, 13.5], axis=-1).T < 8).astype(np.uint8)
ELLIPSOID = 4 / 3 * np.pi * 20 * 14 * 12


def checked(path, **options):
    return morphfield.check(path, **options).iloc[0]


@pytest.mark.parametrize(
    ("steps", "voxel", "note"),
    [((-1, -1, 1), 1.5 * 1.5 * 2, "placeholder"), ((1.5, 1.5, 2), 4.5, "^$"), ((3, 3, 3), 27, "different spacings")],
)
def test_an_sform_of_unit_steps_yields_to_pixdim(tmp_path, steps, voxel, note):
    image = nib.Nifti1Image(BALL, None)
    image.header.set_sform(np.diag([*steps, 1]), 2)
    image.header["pixdim"][1:4] = 1.5, 1.5, 2
    nib.save(image, tmp_path / "a.nii")
    found = morphfield.check(tmp_path / "a.nii")
    assert found.volume.item() == pytest.approx(BALL.sum() * voxel)
    assert found.note.str.contains(note).item()


def test_the_published_hearts_have_their_volumes(data):
    assert checked(data / "hearts/as-published/p001_ed.nii.gz", label="2,3").volume == pytest.approx(460e3, rel=0.005)


def dataset(**values):
    import pydicom

    (found := pydicom.Dataset()).update(values)
    return found


def saved(path, **values):
    import pydicom

    found = dataset(SOPClassUID="1.2.3", SOPInstanceUID="1.2.4", **values)
    found.file_meta = pydicom.dataset.FileMetaDataset()
    found.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    found.save_as(path, enforce_file_format=True)
    return path


def structure_set(path, heights, turn, digits):
    angles, contours = np.linspace(0, 2 * np.pi, 80, endpoint=False), []
    for z in heights:
        width = np.sqrt(1 - (z / 12) ** 2)
        ring = np.column_stack([20 * width * np.cos(angles), 14 * width * np.sin(angles), np.full(80, z)])
        places = (ring @ turn.T + [30, -50, 101.3]).round(digits)
        contours.append(dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=places.ravel().tolist()))
    return saved(
        path,
        Modality="RTSTRUCT",
        StructureSetROISequence=[dataset(ROINumber=1, ROIName="organ")],
        ROIContourSequence=[dataset(ReferencedROINumber=1, ContourSequence=contours[::-1])],
    )


HEIGHTS = {
    "thin": np.arange(-11.5625, 12, 0.625),
    "one missing": np.delete(np.arange(-11.25, 12, 1.5), 6),
    "finer in the middle": np.array([-11, -9, -7, -5, -3, -2, -1, 0, 1, 2, 3, 5, 7, 9, 11]),
    "on no lattice": np.array([-11.2, -9.5, -8.1, -6, -4.4, -2.2, -0.9, 1.3, 3, 4.9, 6.2, 8.3, 9.7, 11.2]),
}


@pytest.mark.parametrize("slices", HEIGHTS)
@pytest.mark.parametrize(("tilt", "digits"), [(0, 1), (0, 4), (0.4, 2)])
def test_each_contour_lies_where_it_says(tmp_path, slices, tilt, digits):
    pytest.importorskip("pydicom")
    path = structure_set(tmp_path / "a.dcm", HEIGHTS[slices], Rotation.from_rotvec([tilt, tilt, 0]).as_matrix(), digits)
    segments = read_subject(path)[0]
    mask = segments.mask(())
    assert ndimage.label(mask.values)[1] == 1
    assert mask.values.sum() * abs(np.linalg.det(mask.axes)) == pytest.approx(ELLIPSOID, rel=0.025)
    np.testing.assert_allclose(mask.to_world(np.argwhere(mask.values).mean(axis=0)), [30, -50, 101.3], atol=0.2)
    assert not any(np.take(mask.values, [0, -1], axis).any() for axis in range(3))
    assert bool(segments.doubt(())) == (slices != "thin")


def test_contours_far_apart_are_two_pieces(tmp_path):
    pytest.importorskip("pydicom")
    path = structure_set(tmp_path / "a.dcm", [-11, -10, -9, -8, 8, 9, 10, 11], np.eye(3), 3)
    assert ndimage.label(read_subject(path)[0].mask(()).values)[1] == 2


@pytest.mark.parametrize("slices", HEIGHTS)
@pytest.mark.parametrize("tilt", [0, 0.3])
def test_each_frame_of_a_segmentation_lies_where_it_says(tmp_path, slices, tilt):
    pytest.importorskip("pydicom")
    across, down, heights = np.array([1.0, 0, 0]), np.array([0, np.cos(tilt), np.sin(tilt)]), HEIGHTS[slices]
    corners = np.outer(heights, [0, 0, 1]) - 24 * across - 19.2 * down
    rows, columns = np.indices((64, 96))
    places = corners[:, None, None] + 0.6 * rows[..., None] * down + 0.5 * columns[..., None] * across
    frames = np.linalg.norm(places / [20, 14, 11], axis=-1) < 1
    shared = dataset(
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=np.append(across, down).round(6).tolist())],
        PixelMeasuresSequence=[dataset(PixelSpacing=[0.6, 0.5])],
        SegmentIdentificationSequence=[dataset(ReferencedSegmentNumber=1)],
    )
    own = [dataset(PlanePositionSequence=[dataset(ImagePositionPatient=each.round(2).tolist())]) for each in corners]
    path = saved(
        tmp_path / "a.dcm",
        **{"Modality": "SEG", "SegmentationType": "BINARY", "Rows": 64, "Columns": 96, "NumberOfFrames": len(frames)},
        **{"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0, "PixelRepresentation": 0, "SamplesPerPixel": 1},
        PhotometricInterpretation="MONOCHROME2",
        PixelData=np.packbits(frames, bitorder="little").tobytes(),
        SegmentSequence=[dataset(SegmentNumber=1, SegmentLabel="organ")],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=own,
    )
    mask = read_subject(path)[0].mask(["organ"])
    inside = mask.to_world(np.argwhere(mask.values))
    assert len(inside) * abs(np.linalg.det(mask.axes)) == pytest.approx(ELLIPSOID * 11 / 12, rel=0.03)
    assert np.linalg.norm(inside / [20, 14, 11], axis=1).max() < 1.1
    assert "edge" not in checked(path).note


@pytest.mark.parametrize(
    ("options", "millimetres", "note"),
    [
        ({"imagej": True, "metadata": {"axes": "ZYX", "unit": "\\u00B5m", "spacing": 3}}, 0.75e-9, ""),
        ({"imagej": True, "metadata": {"axes": "ZYX", "unit": "nm", "zunit": "micron", "spacing": 3}}, 0.75e-15, ""),
        ({"imagej": True, "metadata": {"axes": "ZYX", "unit": "cubit", "spacing": 1}}, 2, "unit 'cubit'"),
        ({"ome": True, "metadata": {"axes": "ZYX", **{f"PhysicalSize{a}": 2 for a in "XYZ"}}}, 8e-9, ""),
        ({"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 2}}, 1, "only some axes"),
        ({"compression": "lzw", "photometric": "minisblack"}, 1, ""),
    ],
)
def test_a_stack_has_the_spacing_that_its_writer_states(tmp_path, options, millimetres, note):
    tifffile.imwrite(tmp_path / "a.tif", BALL, resolution=(2, 2), **options)
    found = checked(tmp_path / "a.tif")
    assert found.volume == pytest.approx(BALL.sum() * millimetres, rel=1e-6, abs=0)
    assert note in found.note
    assert found.unit == ("mm" if millimetres < 1 else "px")


def test_an_escaped_unit_in_ome_is_understood(tmp_path):
    sizes = " ".join(f'PhysicalSize{axis}="2" PhysicalSize{axis}Unit="&#181;m"' for axis in "XYZ")
    xml = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image ID="Image:0">'
        f'<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" SizeX="28" SizeY="24" SizeZ="20" SizeC="1" '
        f'SizeT="1" {sizes}><TiffData/></Pixels></Image></OME>'
    )
    tifffile.imwrite(tmp_path / "a.tif", BALL, description=xml, metadata=None, photometric="minisblack")
    assert checked(tmp_path / "a.tif").volume == pytest.approx(BALL.sum() * 8e-9, rel=1e-6, abs=0)


@pytest.mark.parametrize(("axes", "cause"), [("TYX", "several times"), ("CYX", "several channels")])
def test_times_and_channels_are_no_solid(tmp_path, axes, cause):
    tifffile.imwrite(tmp_path / "a.tif", BALL[5:11], imagej=True, metadata={"axes": axes})
    with pytest.raises(InputError, match=cause):
        morphfield.check(tmp_path / "a.tif")


def test_a_calibrated_picture_has_a_size_and_lies_on_its_photograph(tmp_path):
    for k in range(3):
        tifffile.imwrite(tmp_path / f"s{k}.tif", BALL[5 + k], imagej=True, resolution=(5, 5), metadata={"unit": "um"})
    study = morphfield.build(tmp_path, points=40)
    assert study.subjects.area.tolist() == pytest.approx([BALL[5 + k].sum() * 4e-8 for k in range(3)], abs=0)
    ramp = np.indices((24, 28))[1].astype(float)
    found = morphfield.transfer(study, images=dict.fromkeys(study.ids, ramp)).intensities
    assert found.mean(axis=1).tolist() == pytest.approx([13.5] * 3, abs=0.3)


def test_an_unknown_unit_in_nrrd_is_not_millimetres(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 28 24 20\nspacings: 1 1 1\n"
    header += 'units: "ell" "ell" "ell"\nencoding: raw\n\n'
    (tmp_path / "a.nrrd").write_bytes(header.encode() + BALL.tobytes())
    assert checked(tmp_path / "a.nrrd").unit == "unknown"


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_a_photograph_is_turned_as_its_exif_says_except_under_imagej(tmp_path, orientation):
    shown, exif = np.arange(12, dtype=np.uint8).reshape(3, 4), Image.Exif()
    stored, exif[0x0112] = np.rot90(shown, {3: 2, 6: 1, 8: 3}[orientation]), orientation
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    assert grey_image(tmp_path / "a.png", 2).values.T.tolist() == shown.tolist()
    assert grey_image(tmp_path / "a.png", 2, space=AS_STORED).values.T.tolist() == stored.tolist()


@pytest.mark.parametrize("x_step", [-1.5, 1.5])
def test_a_mesh_from_first_lies_on_its_image_in_the_right_hand(tmp_path, x_step):
    affine, truths = np.diag([x_step, 1.5, 1.5, 1]), by_id(beans(3))
    affine[:3, 3] = -20 * np.diag(affine)[:3] + [7, 0, 0]
    ras = np.moveaxis(np.indices((50, 40, 40)), 0, -1) @ affine[:3, :3] + affine[:3, 3]
    for folder in ("meshes", "images"):
        (tmp_path / folder).mkdir()
    for id_, mesh in truths.items():
        nib.save(nib.Nifti1Image((ras @ [1, 2, 3]).astype(np.float32), affine), tmp_path / f"images/{id_}.nii")
        indices = (mesh.points - affine[:3, 3]) / np.diag(affine)[:3]
        indices[:, 0] = 49 - indices[:, 0] if x_step > 0 else indices[:, 0]
        lines = ["# vtk DataFile Version 3.0", "this file was written using fslvtkio", "ASCII", "DATASET POLYDATA"]
        lines += [f"POINTS {len(indices)} float", *(" ".join(map(str, row)) for row in 1.5 * indices)]
        lines += [f"POLYGONS {len(mesh.faces)} {4 * len(mesh.faces)}", *(f"3 {a} {c} {b}" for a, b, c in mesh.faces)]
        (tmp_path / f"meshes/{id_}.vtk").write_text("\n".join(lines) + "\n")
    study = morphfield.build(tmp_path / "meshes", method="given")
    assert np.ptp(study.points["s01"] - truths["s01"].points, axis=0).max() < 1e-3
    found = morphfield.transfer(study, images=tmp_path / "images").intensities.loc["s01"].to_numpy(float)
    assert np.nanmax(np.abs(found - truths["s01"].points @ [1, 2, 3])) < 0.01


@pytest.mark.parametrize("axes", [np.eye(3), -np.eye(3), Rotation.from_rotvec([0.2, 0.5, 0]).as_matrix()])
def test_a_freesurfer_surface_lies_in_a_scan_that_was_not_conformed(tmp_path, axes):
    (bean,), affine = beans(1), np.eye(4)
    affine[:3] = np.column_stack([axes * [1, 2, 1.5], [4, 5, 6]])
    header = nib.MGHImage(np.zeros((10, 12, 14), np.uint8), affine).header
    stored = nib.affines.apply_affine(header.get_vox2ras_tkr() @ np.linalg.inv(affine), bean.points)
    scan = {"head": [20], "valid": "1", "filename": "a", "volume": [10, 12, 14], "voxelsize": [1, 2, 1.5]}
    scan |= dict(zip(("xras", "yras", "zras", "cras"), (*axes.T, header["Pxyz_c"]), strict=True))
    nib.freesurfer.write_geometry(tmp_path / "lh.white", stored, bean.faces, volume_info=scan)
    np.testing.assert_allclose(read_subject(tmp_path / "lh.white")[0].points, bean.points, atol=1e-3)


@pytest.mark.parametrize(("space", "shift"), [(3, 0), (0, 5)])
def test_a_gifti_is_shifted_only_if_that_has_not_been_done(tmp_path, space, shift):
    (bean,) = beans(1)
    system = nib.gifti.GiftiCoordSystem(space, 3, np.eye(4))
    points = nib.gifti.GiftiDataArray(bean.points.astype("f4"), "pointset", coordsys=system, meta={"VolGeomC_R": "5"})
    faces = nib.gifti.GiftiDataArray(bean.faces.astype("i4"), "triangle")
    nib.save(nib.GiftiImage(darrays=[points, faces]), tmp_path / "a.surf.gii")
    np.testing.assert_allclose(read_subject(tmp_path / "a.surf.gii")[0].points - [shift, 0, 0], bean.points, atol=1e-4)


def write_segments(folder, names):
    folder.mkdir(exist_ok=True)
    for k, (name, mesh) in enumerate(zip(names, beans(len(names)), strict=True)):
        values = voxelised(mesh, 2.0).values
        header = (
            f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: {' '.join(map(str, values.shape[::-1]))}\nencoding: raw\n"
        )
        (folder / f"s{k}.seg.nrrd").write_bytes(f"{header}Segment0_Name:={name}\n\n".encode() + values.tobytes())
    return folder


def test_a_value_with_another_name_in_one_file_is_an_error(tmp_path):
    folder = write_segments(tmp_path / "a", ["tibia", "Tibia_L", "right tibia", "fibula", "Segment_1"])
    morphfield.build(folder, label=1, points=100, method="equal", output=tmp_path / "study")
    subjects = morphfield.load(tmp_path / "study").subjects
    assert subjects.index[subjects.status == "excluded"].tolist() == ["s3"]
    assert morphfield.fit(tmp_path / "study", folder).subjects.status["s3"] == "failed"
    with pytest.raises(InputError, match="'tibia' in 3 files, and fibula in 3"):
        morphfield.check(write_segments(tmp_path / "b", ["tibia", "fibula"] * 3), label=1)


def test_four_slices_in_an_array_are_a_solid_and_a_colour_picture_is_not():
    slices, picture = BALL[:, :, 6:10], np.repeat(255 * BALL[10, ..., None], 4, axis=2)
    picture[..., 3] = 255
    assert morphfield.check([slices]).volume.item() == slices.sum()
    assert morphfield.check([picture]).area.item() == BALL[10].sum()
    with pytest.raises(InputError, match="a colour picture or a stack"):
        morphfield.check([255 * BALL[:, :, 19:23]])


OUTSIDE, INSIDE = (ndimage.distance_transform_edt(side, (1, 1, 2)) for side in (1 - BALL, BALL))


@pytest.mark.parametrize(
    "values",
    [np.rint(100 * (OUTSIDE - INSIDE)).astype(np.int16), np.rint(INSIDE - OUTSIDE).astype(np.int8), OUTSIDE, INSIDE],
    ids=["signed hundredths", "signed whole", "outside", "inside"],
)
def test_a_distance_map_of_any_kind_gives_its_mask(values):
    found = morphfield.check([Volume(values, np.eye(3), np.zeros(3))])
    assert found.volume.item() == BALL.sum()
    assert "distance" in found.note.item()


def test_a_distance_with_no_sign_is_named():
    with pytest.raises(InputError, match="distance to a surface"):
        morphfield.check([np.abs(np.linalg.norm(np.indices((30, 30, 30)) - 14.3, axis=0) - 9)])
