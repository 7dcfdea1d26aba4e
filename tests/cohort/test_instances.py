"""Every instance in an image as a subject."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from roifile import ImagejRoi, roiwrite
from scipy import ndimage

import morphfield
from morphfield.correspondence.outlines.quick import quick_match
from morphfield.correspondence.poses.prior import PosePrior
from morphfield.covariates.persons import persons_in
from morphfield.errors import InputError
from morphfield.geometry.outline import Outline
from morphfield.grooming.instances import CUT_BY_THE_EDGE, TOO_SMALL
from morphfield.io import instances
from morphfield.study.stored_inputs import stored_source
from morphfield.synthetic.cells import cell_field

SQUARE = np.array([[0, 0], [10, 0], [10, 8], [0, 8]])
# The third reaches the right edge of a picture that is 60 wide.
POLYGONS = [SQUARE + 5, 2 * SQUARE + 20, SQUARE + np.array([50, 3])]


def field(seed):
    """Returns four cells with labels spread over 16 bits, a fifth at the edge, and a speck."""
    labels = cell_field(2, 2, np.random.default_rng(seed)) * np.uint16(9000)
    labels[:6, :6], labels[63:65, 63:65] = 7, 8
    labels[32, 32] = 0
    return labels


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cells")
    (folder / "labels").mkdir()
    for k in range(4):
        Image.fromarray(field(k)).save(folder / "labels" / f"f{k}.png")
    Image.fromarray(0 * field(0)).save(folder / "labels" / "f4.png")
    table = pd.DataFrame({"id": [f"f{k}" for k in range(5)], "group": list("ababa")})
    morphfield.build(folder / "labels", label="each", table=table, output=folder / "study", strict=True, jobs=1)
    return folder


def test_every_instance_has_a_row_with_its_exact_area(folder):
    study = morphfield.load(folder / "study")
    areas = {(f"f{k}", str(label)): (field(k) == label).sum() for k in range(4) for label in np.unique(field(k))[1:]}
    assert study.subjects.set_index(["image", "instance"]).area.to_dict() == areas
    assert study.subjects.loc[["f1_7", "f1_8"]].note.tolist() == [CUT_BY_THE_EDGE, TOO_SMALL]
    assert study.subjects.group["f1_9000"] == "b"
    counts = {"images": 5, "empty_images": 1, "found": 24, "cut_by_the_edge": 4, "too_small": 4}
    assert study.summary["instances"] == counts
    assert np.bincount(study.persons).tolist() == [4] * 4
    assert not any("visits" in stage for stage in study.provenance.timings)


def test_how_an_instance_lies_is_not_its_shape(folder):
    study = morphfield.load(folder / "study")
    mean, *cells = (
        np.log(np.divide(*np.linalg.svd(points - points.mean(axis=0))[1]))
        for points in (study.model.mean, *study.points.values())
    )
    # Cells that were left as they lie would average to a disc.
    assert mean > 0.7 * np.mean(cells)
    assert not study.subjects.note.str.contains("pose").any()


def test_a_later_table_joins_on_the_image_which_is_the_unit(folder):
    table = pd.DataFrame({"file": [f"f{k}.png" for k in range(4)], "dose": [1.0, 2.0, 4.0, 7.0]})
    result = morphfield.compare(folder / "study", test="dose", table=table, permutations=99)
    assert result.summary["settings"]["within"] == "image"


def test_the_image_itself_is_no_group_and_one_dish_is_a_sample_of_one(folder):
    with pytest.raises(InputError, match="each image is a sample of one"):
        morphfield.compare(folder / "study", test="image")
    with pytest.raises(InputError, match=r"count as one.*add more"):
        morphfield.compare(folder / "study", test="group", within="group")


def test_the_finding_counts_those_who_have_no_value(folder):
    table = pd.DataFrame({"id": [f"f{k}" for k in range(4)], "dose": [1.0, 2.5, 4.0, None]})
    finding = morphfield.compare(folder / "study", test="dose", table=table, permutations=100).summary["finding"]
    assert "4 subjects were left out for having no dose" in finding and "Nobody" not in finding


def test_an_update_refuses_a_scale_that_it_would_ignore(folder):
    with pytest.raises(InputError, match="build it again"):
        morphfield.update(folder / "study", scale=2)


def test_a_unit_smaller_than_the_image_is_refused(folder):
    with pytest.raises(InputError, match="several values in the image"):
        morphfield.build(folder / "labels", label="each", person="instance")


def test_update_and_fit_find_instances_and_read_each_image_once(folder, tmp_path, monkeypatch):
    Image.fromarray(field(9)).save(tmp_path / "new.png")
    read, paths = instances.read_subject, []
    monkeypatch.setattr(instances, "read_subject", lambda path: paths.append(path) or read(path))
    study = morphfield.update(folder / "study", tmp_path / "new.png", exclude="f0_9000", jobs=1)
    assert len(paths) == len(set(paths))
    assert (len(study.ids), study.subjects.area["new_7"], study.subjects.area["f0_7"]) == (19, 36, 36)
    mask = stored_source(study, "f2_18000").item.data
    places = mask.to_world(np.argwhere(mask.values))
    assert np.array_equal(places, np.argwhere(field(2).T == 18000))
    fitted = morphfield.fit(folder / "study", tmp_path / "new.png", jobs=1)
    assert np.allclose(fitted.points["new_18000"], study.points["new_18000"])


def test_an_image_is_dropped_and_taken_back_by_its_name_after_it_has_moved(folder, tmp_path):
    shutil.copytree(folder / "labels", tmp_path / "labels")
    study = morphfield.build(tmp_path / "labels", label="each", exclude="f3", method="equal", jobs=1)
    study = morphfield.update(study, (tmp_path / "labels").rename(tmp_path / "moved") / "f1.png", jobs=1)
    study = morphfield.update(study, exclude="f1", jobs=1)
    assert len(study.ids) == 8
    assert len(morphfield.update(study, include="f1", jobs=1).ids) == 12


def test_images_with_no_value_of_the_larger_unit_stay_whole():
    table = pd.DataFrame({"image": list("aabbccd"), "instance": "1", "mouse": ["m", "m", *[None] * 4, "m"]})
    assert persons_in(table, "mouse").tolist() == [0, 0, 1, 1, 2, 2, 0]


def test_many_instances_have_one_table_of_points(folder, tmp_path, monkeypatch):
    for module in ("building.instances", "storage.results"):
        monkeypatch.setattr(f"morphfield.{module}.MANY_INSTANCES", 10)
    monkeypatch.setattr("morphfield.building.stages.MOST_LEARNED", 8)
    study = morphfield.build({'a,"%s': field(0), "b": field(1), "c": field(2)}, label="each", output=tmp_path, jobs=1)
    table = pd.read_csv(tmp_path / "points.csv")
    assert not (tmp_path / "points").exists()
    assert list(table.id.unique()) == list(study.ids)
    assert np.allclose(table[["x", "y"]], np.vstack(list(study.points.values())))
    assert morphfield.load(tmp_path).objects["shape"].atlas.matcher.is_quick
    assert study.subjects.mean_gap.max() < 0.1


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_quick_match_undoes_any_start_turn_and_mirror(mirrored):
    angles = np.arange(512) * np.pi / 256
    radii = 1 + 0.3 * np.cos(2 * angles) + 0.2 * np.sin(3 * angles + 1) + 0.1 * np.cos(angles)
    outline = Outline(radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))
    template = outline.resampled(64).points
    turn = np.array([[0.6, -0.8], [0.8, 0.6]]) @ np.diag([-1 if mirrored else 1, 1])
    moved = Outline(np.roll(outline.points, 77, axis=0) @ turn.T * 3 + 5)
    points, decision = quick_match(template, moved, (False, True), PosePrior(np.eye(2)[None]))
    assert np.abs(points - (template @ turn.T * 3 + 5)).max() < 0.04
    assert np.allclose(decision.pose.rotation, turn.T, atol=0.02)


def write_polygons(folder, kind):
    lists = [polygon.tolist() for polygon in POLYGONS]
    if kind == "roi":
        rois = [ImagejRoi.frompoints(polygon, name=str(k + 1)) for k, polygon in enumerate(POLYGONS)]
        roiwrite(folder / "a_RoiSet.zip", rois)
        return folder / "a_RoiSet.zip"
    documents = {
        "labelme": {"imageWidth": 60, "imageHeight": 60, "shapes": [{"label": "c", "points": p} for p in lists]},
        "geojson": [{"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [p]}} for p in lists],
        "coco": {
            "images": [{"id": k, "file_name": f"{name}.png", "width": 60, "height": 60} for k, name in enumerate("ab")],
            "annotations": [{"image_id": 0, "segmentation": [np.ravel(p).tolist()]} for p in lists],
        },
    }
    (folder / "a.json").write_text(json.dumps(documents[kind]))
    return folder / "a.json"


@pytest.mark.parametrize("kind", ["labelme", "geojson", "coco", "roi"])
def test_polygon_files_give_the_same_instances(tmp_path, kind):
    if kind in {"geojson", "roi"}:
        Image.new("L", (60, 60)).save(tmp_path / "a.png")
    table = morphfield.check(write_polygons(tmp_path, kind), label="each", jobs=1)
    assert table.area.to_dict() == {"a_1": 80, "a_2": 320, "a_3": 80}
    assert table.note.tolist() == ["", "", CUT_BY_THE_EDGE]


def test_cellpose_outlines_give_the_masks_own_areas(tmp_path):
    labels, lines = cell_field(1, 3, np.random.default_rng(0)), []
    for label in (1, 2, 3):
        rim = np.argwhere((labels == label) & ~ndimage.binary_erosion(labels == label))[:, ::-1]
        offsets = rim - rim.mean(axis=0)
        lines.append(",".join(map(str, rim[np.argsort(np.arctan2(*offsets.T))].ravel())))
    (tmp_path / "a_cp_outlines.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    (tmp_path / "b_cp_outlines.txt").touch()
    Image.fromarray(labels).save(tmp_path / "a.png")
    table = morphfield.check(tmp_path, label="each", jobs=1)
    assert table.area.to_dict() == {f"a_{label}": (labels == label).sum() for label in (1, 2, 3)}
    with pytest.raises(InputError, match="label='each'"):
        morphfield.check(tmp_path / "a_cp_outlines.txt")


def test_a_pickle_is_never_opened(tmp_path):
    (tmp_path / "a_seg.npy").write_bytes(b"\x93NUMPY")
    for inputs in (tmp_path, tmp_path / "a_seg.npy"):
        with pytest.raises(InputError, match="save the masks as PNG"):
            morphfield.check(inputs, label="each")


@pytest.mark.parametrize("side", [2, 3, 11])
def test_without_the_option_a_field_names_it(side):
    with pytest.raises(InputError, match="label='each'"):
        morphfield.check([cell_field(side, side, np.random.default_rng(0))], jobs=1)


def test_a_binary_mask_and_a_stack_are_split(tmp_path):
    assert len(morphfield.check([cell_field(2, 2, np.random.default_rng(0)) > 0], label="each", jobs=1)) == 4
    stack = np.zeros((12, 20, 20), np.uint16)
    stack[3:8, 3:8, 3:9], stack[:4, 12:17, 12:17] = 300, 2
    tifffile.imwrite(tmp_path / "s.tif", stack)
    table = morphfield.check(tmp_path / "s.tif", label="each", jobs=1)
    assert table.volume.to_dict() == {"s_2": 100, "s_300": 150}
    assert table.status.tolist() == ["excluded", "ok"]


def test_a_report_on_cells_counts_images_and_not_people(folder, tmp_path):
    morphfield.compare(folder / "study", test="group", permutations=19, output=tmp_path / "out")
    assert "16 shapes from 4 images" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
