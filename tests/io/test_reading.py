import gzip

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation
from support import beans

import morphfield
from morphfield import InputError
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.discovery import find_subjects
from morphfield.io.formats import read_subject
from morphfield.io.names import file_name
from morphfield.io.shapes.meshes import write_mesh
from morphfield.io.tables.table import Table, join, read_table, write_table
from morphfield.synthetic.cohorts import bean

VOLUMES, MESHES = [".nii", ".nii.gz", ".nrrd", ".mha"], [".ply", ".stl", ".obj", ".vtk", ".vtp"]


def saved(folder, text, name="file.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def oblique_image():
    values = np.zeros((20, 24, 28), np.uint8)
    values[4:11, 6:15, 8:21] = 1
    image = sitk.GetImageFromArray(values)
    image.SetSpacing((0.5, 1.0, 2.5))
    image.SetOrigin((10, -20, 30))
    image.SetDirection((Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix() * [1, -1, 1]).ravel().tolist())
    return image


def example(folder, extension):
    path = folder / f"example{extension}"
    if extension in MESHES:
        pv.PolyData.from_regular_faces(bean().points, bean().faces).save(path)
    elif extension == ".png":
        Image.fromarray(255 * sitk.GetArrayFromImage(oblique_image())[5]).save(path)
    else:
        sitk.WriteImage(oblique_image(), path)
    return path


@pytest.mark.parametrize("extension", [*VOLUMES, ".mhd", ".nhdr"])
def test_a_volume_lands_where_its_spacing_origin_and_direction_put_it(tmp_path, extension):
    volume, coordinates = read_subject(example(tmp_path, extension))
    groomed = groom(volume, GroomingSettings())
    centre = oblique_image().TransformContinuousIndexToPhysicalPoint((14, 10, 7))
    np.testing.assert_allclose(groomed.shape.centre_and_radius()[0], centre, atol=0.03)
    assert groomed.enclosed == pytest.approx(7 * 9 * 13 * 1.25, rel=1e-5)
    assert (coordinates.unit, coordinates.space) == ("mm", "LPS")


@pytest.mark.parametrize("extension", MESHES)
def test_every_mesh_format_gives_the_same_solid(tmp_path, extension):
    groomed = groom(read_subject(example(tmp_path, extension))[0], GroomingSettings())
    assert (groomed.genus, groomed.enclosed) == (0, pytest.approx(bean().signed_volume, rel=1e-5))


@pytest.mark.parametrize("extension", [*VOLUMES, *MESHES, ".png"])
def test_extensions_in_capitals_are_read(tmp_path, extension):
    path = example(tmp_path, extension)
    expected = groom(read_subject(path)[0], GroomingSettings()).enclosed
    renamed = path.rename(tmp_path / path.name.upper())
    assert groom(read_subject(renamed)[0], GroomingSettings()).enclosed == expected


def test_damaged_files_are_left_out_even_if_they_crash_their_reader(tmp_path, capfd):
    for extension in (*VOLUMES, *MESHES):
        path = example(tmp_path, extension)
        whole = path.read_bytes()
        for damage, contents in (("empty", b""), ("halved", whole[: len(whole) // 2]), ("text", b"no shape\n" * 50)):
            (tmp_path / f"{damage} {extension.replace('.', '')}{extension}").write_bytes(contents)
        path.unlink()
    for number, mesh in enumerate(beans(3)):
        write_mesh(tmp_path / f"whole {number}.vtk", mesh)
    study = morphfield.build(tmp_path, method="equal", points=100)
    assert study.ids == ("whole 0", "whole 1", "whole 2") and len(study.subjects) == 30
    assert capfd.readouterr().err == ""


def test_a_text_mesh_that_ends_inside_its_faces_is_left_out_or_repaired(tmp_path):
    for number, mesh in enumerate(beans(3)):
        pv.PolyData.from_regular_faces(mesh.points, mesh.faces).save(tmp_path / f"{number}.ply", binary=False)
    whole = (tmp_path / "0.ply").read_bytes()
    for lost in (300, 1003, 5006):
        (tmp_path / f"cut {lost}.ply").write_bytes(whole[:-lost])
    statuses = morphfield.build(tmp_path, method="equal", points=100).subjects.status
    assert (statuses == "ok").tolist() == [True] * 3 + [False] * 3


def test_a_header_that_claims_too_many_voxels_is_refused_unread(tmp_path):
    header = "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 10000 10000 10000\nencoding: gzip\n\n"
    (tmp_path / "huge.nrrd").write_bytes(header.encode() + gzip.compress(b"0"))
    with pytest.raises(InputError, match="limit"):
        read_subject(tmp_path / "huge.nrrd")


@pytest.mark.parametrize(
    "mode", ["1", "L", "P", "RGB", "RGBA", "LA", "I;16", "alpha only", "red on white", "translucent"]
)
def test_a_picture_has_x_right_and_y_down_with_pixel_centres_on_integers(tmp_path, mode):
    pixels = np.zeros((40, 60), np.uint8)
    pixels[5:16, 30:51] = 255
    if mode == "alpha only":
        picture = Image.fromarray(np.dstack([0 * pixels] * 3 + [pixels]))
    elif mode == "red on white":
        picture = Image.fromarray(np.dstack([pixels | 255, ~pixels, ~pixels]))
    elif mode == "translucent":
        picture = Image.fromarray(np.dstack([pixels, 0 * pixels, 0 * pixels, pixels // 3]))
    else:
        picture = Image.fromarray(pixels).convert(mode)
    picture.save(tmp_path / "mask.png")
    groomed = groom(read_subject(tmp_path / "mask.png")[0], GroomingSettings())
    np.testing.assert_allclose(groomed.shape.centre_and_radius()[0], (40, 10), atol=1e-6)
    assert groomed.enclosed == 11 * 21


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\n3,-4.25\n1200,6\n",
        "\ufeffX , Y\r\n1.5 , 2\r\n3,-4.25\r\n\r\n1.2e3,6",
        "1.5,2\n3,-4.25\n1200,6\n",
        "1.5  2\n  3  -4.25 \n1200  6\n",
        "x;y\n1,5;2\n3;-4,25\n1.200,0;6\n",
        "sep=;\nx (mm);y (mm);\n1,5;2;\n;;\n3;\u22124,25;\n1 200;6;\n",
        "Outline 7, left side\n\ny\tnote\tx\n2\ta, b\t1.5\n-4.25\t\t3\n6\t\t1200\n",
        ',x,y,z\n0,1.5,2,9\n1,3,-4.25,9\n2,"1,200",6,9\n',
        "# traced twice\nx,y\n1.5,2\n# here\n3,-4.25\n1200,6\n",
    ],
)
def test_outlines_as_people_save_them_give_the_same_points(tmp_path, text):
    np.testing.assert_array_equal(read_subject(saved(tmp_path, text))[0].points, [(1.5, 2), (3, -4.25), (1200, 6)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,2\n3,oops\n", "line 3: y is 'oops'"),
        ("x,y\n1,2\n#DIV/0!,3\n", "line 3: x is '#DIV/0!'"),
        ("x,y\n1,2\n3,\n", "line 3: y is missing"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "decimal commas"),
        ("x\ty\n1,200\t2\n3\t4\n", "decimal comma or a thousands separator"),
        ("x;y\n1,5;2.5\n3;4\n", "mixed"),
        ("1,2,3,4,5\n4,5,6,7,8\n", "no columns named x and y"),
        ("x1,y1,x,y,x_2\n1,2,3,4,5\n", "several x or y"),
    ],
)
def test_an_ambiguous_or_broken_outline_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_subject(saved(tmp_path, text))


@given(st.text(alphabet='xyid019,.;\t "\n-e#', max_size=60))
def test_any_text_is_read_or_refused_clearly(tmp_path_factory, text):
    path = saved(tmp_path_factory.mktemp("text"), text)
    for read in (read_subject, lambda path: join(read_table(path), ["1", "9"])):
        try:
            read(path)
        except InputError as error:
            assert ";" in str(error), "the message has no next step"


@pytest.mark.parametrize(
    "text",
    [
        "id,age,sex\n007,31.5,F\nb,,M\n",
        "\ufeffID;age;sex\r\nB;n/a;M\r\n\r\n 007 ;31,5;F\r\n",
        "Cohort 2,,\n,,\nsubject,age,sex\nb.nii.gz,NA,M\n007.nii.gz,31.5,F\nother,1,F\n",
        "age\tsex\tcase\n31.5\tF\t007\n\tM\tb\n",
    ],
)
def test_tables_join_on_the_id_and_never_on_row_order(tmp_path, text):
    joined = join(read_table(saved(tmp_path, text)), ["007", "b", "c"])
    assert joined.covariates.astype(object).fillna("none").to_dict("list") == {
        "age": [31.5, "none", "none"],
        "sex": ["F", "M", "none"],
    }
    assert joined.without_row == ["c"]


def test_a_frame_joins_by_its_index_or_a_column():
    frame = pd.DataFrame({"id": ["b", "a"], "age": [2, 1]})
    for table in (frame, frame.set_index("id"), frame.set_index("id").rename_axis(None), frame[::-1]):
        assert join(Table.of_frame(table), ["a", "b"]).covariates.to_dict("list") == {"age": [1, 2]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,age\na,1\nA,2\n", "several rows for a"),
        ("id,age\nx,1\n", "no row of .* matches"),
        ("subject,twin\na,b\nb,a\n", "could be in subject, twin"),
        ("id,age,age\na,1,2\n", "two columns named 'age'"),
        ("id,age\na,1\nb,1,5\nc,2\n", "line 3 has more cells"),
        ('id,note\na,"open\nb,shut\n', "quote"),
    ],
)
def test_a_table_that_could_mislead_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        join(read_table(saved(tmp_path, text)), ["a", "b"])


def test_written_text_is_not_a_formula(tmp_path):
    write_table(tmp_path / "out.csv", pd.DataFrame({"=a": ["@b"], "n": [-1.5]}, pd.Index(["=1+1"], name="id")))
    assert (tmp_path / "out.csv").read_text().split() == ["id,'=a,n", "'=1+1,'@b,-1.5"]


@given(st.text(min_size=1, max_size=300), st.text(min_size=1, max_size=300))
def test_ids_become_distinct_plain_file_names(one, other):
    name = file_name(one, ".csv")
    assert not set(name) & set("/\\:\0") and not name.startswith(".") and len(name.encode()) < 255
    assert (name == file_name(other, ".csv")) == (one == other)


def test_ordinary_ids_are_their_own_file_names():
    assert [file_name(id_, ".vtk") for id_ in ("Müller 01", "a.b", "../x", "CON")] == [
        "Müller 01.vtk", "a.b.vtk", "%2E.%2Fx.vtk", "%43ON.vtk",
    ]  # fmt: skip


def test_ids_are_names_less_the_extension_or_the_part_of_the_path_that_differs(tmp_path):
    for name in ("a/mri/seg.nii.gz", "b/mri/seg.nii.gz", "b/mri/.hidden.png", "b/mri/v1.2.ply", "b/mri/notes.doc"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list(find_subjects(sorted(tmp_path.glob("*/mri/seg.nii.gz"))).files) == ["a", "b"]
    found = find_subjects([tmp_path / "b/mri"])
    assert (list(found.files), [path.name for path in found.passed_over]) == (["seg", "v1.2"], ["notes.doc"])


def test_a_table_of_paths_is_relative_to_itself(tmp_path):
    found = find_subjects([saved(tmp_path, "id,path,age\n01,in/a.ply,30\n")])
    assert found.files == {"01": tmp_path / "in/a.ply"}
    assert join(found.manifest, ["01"]).covariates.age.tolist() == [30]
