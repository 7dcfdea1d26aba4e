"""Landmarks as other programs save them, in long and wide tables, and their names in every output."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
from scipy.spatial.transform import Rotation

import morphfield
from morphfield import InputError
from morphfield.io.formats import read_specimens
from morphfield.io.landmarks.point_sets import read_pairing, read_sliders

NAMES = ["nasion", "Bregma", "lambda", "left ear", "basion", "inion"]
_rng = np.random.default_rng(0)
POINTS = (_rng.normal(0, 10, (6, 3)) + _rng.normal(0, 0.5, (5, 6, 3))).round(3)


def lines(pattern, points=POINTS[0]):
    return "".join(pattern.format(*place, name=NAMES[k], k=k) + "\n" for k, place in enumerate(points))


FILES = {
    "a.pts": "Version 1.0\n6\n" + lines("{name}  {} {} {}"),
    "a.ckpt": "Version 6\n[Landmarks]\nNumberOfPoints: 6\nUnits: mm\n"
    + lines('{k}: 0 N 0x48 {} {} {} 0 0 1 "{name}" 0 1')
    + "\n[SinglePoints]\n0: 0 0 1\n",
    "a.pp": "<!DOCTYPE PickedPoints>\n<PickedPoints>\n"
    + lines('<point z="{2}" x="{0}" y="{1}" active="1" name="{name}"/>')
    + "</PickedPoints>",
    "a.txt": "<shapes type=list>\n\t<landmarks type=matrix rownames=TRUE colnames=FALSE nrow=6 ncol=3 >\n"
    + lines("\t\t{name}\t{}\t{}\t{}")
    + "\t</landmarks>\n</shapes>\n",
    "a.json": json.dumps([{"id": n, "coordinates": p} for n, p in zip(NAMES, POINTS[0].tolist(), strict=True)]),
    "slicer.csv": "label,r,a,s,defined,selected\n" + lines("{name},{},{},{},1,1", POINTS[0] * [-1, -1, 1]),
    "lps.csv": "label,l,p,s,defined,selected\n" + lines("{name},{},{},{},1,1"),
    "scalismo.csv": lines("{name},{},{},{}"),
    "own.csv": "x;y;z;Landmark\n" + lines("{};{};{};{name}").replace(".", ","),
    "a.landmarkAscii": "# AmiraMesh 3D ASCII 2.0\ndefine Markers 6\nMarkers { float[3] Coordinates } @1\n\n@1\n"
    + lines("{} {} {}"),
    "bare.txt": lines("{} {} {}"),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("ending", ["\n", "\r\n\r\n"])
def test_each_program_s_landmarks_are_read_with_their_names(tmp_path, name, ending):
    (tmp_path / name).write_bytes(FILES[name].replace("\n", ending).encode())
    (found,) = read_specimens(tmp_path / name)
    assert found.tracing.points.tolist() == POINTS[0].tolist()
    assert list(found.tracing.names) == ([] if name in {"a.landmarkAscii", "bare.txt"} else NAMES)


@pytest.mark.parametrize("name", ["a.pts", "a.ckpt", "a.pp", "a.txt", "a.json", "a.landmarkAscii"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, name):
    (tmp_path / name).write_text(FILES[name][: 2 * len(FILES[name]) // 3])
    with pytest.raises(InputError, match="again"):
        read_specimens(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "placed", "missing"),
    [("a.ckpt", "0: 0 N", "0: 0 M"), ("a.pp", 'active="1"', 'active="0"'), ("slicer.csv", ",1,1\n", ",0,1\n")],
)
def test_a_landmark_that_was_not_placed_is_missing(tmp_path, name, placed, missing):
    (tmp_path / name).write_text(FILES[name].replace(placed, missing, 1))
    assert np.isnan(read_specimens(tmp_path / name)[0].tracing.points[:, 0]).tolist() == [True] + [False] * 5


def test_stereomorph_s_photographs_have_a_scale_and_curves(tmp_path):
    (tmp_path / "a.txt").write_text(
        "<shapes type=list>\n<scaling type=numeric >0.02</scaling>\n<scaling.units>cm</scaling.units>\n"
        f"<landmarks.pixel type=matrix>\n{lines('{name}' + chr(9) + '{}' + chr(9) + '{}')}</landmarks.pixel>\n"
        "<curves.pixel type=list>\n<back type=matrix>\n1\t2\n3\t4\n5\t6\n</back>\n</curves.pixel>\n</shapes>"
    )
    (found,) = read_specimens(tmp_path / "a.txt")
    assert found.tracing.landmarks.tolist() == POINTS[0, :, :2].tolist()
    assert (found.tracing.curves[0].shape, found.coordinates.scale, found.coordinates.unit) == ((3, 2), 0.2, "mm")


def long_table(subject="id", point="landmark", names=NAMES, dim=3):
    rows = [
        (f"s{k}", name, *place[:dim]) for k, own in enumerate(POINTS) for name, place in zip(names, own, strict=True)
    ]
    return pd.DataFrame(rows, columns=[subject, point, *"xyz"[:dim]])


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("order", ["by subject", "by landmark", "at random"])
@pytest.mark.parametrize(
    "header", [("specimen", "LM"), ("sample", "name"), ("Name", "point"), ("specimen", "id"), ("skull", "Landmark")]
)
def test_a_long_table_is_matched_by_name_whatever_its_headers_and_order(tmp_path, header, order, dim):
    table = long_table(*header, dim=dim)
    table = {
        "by subject": table,
        "by landmark": table.sort_values(header[1]),
        "at random": table.sample(frac=1, random_state=0),
    }[order]
    table.to_csv(tmp_path / "all.csv", index=False)
    found = {each.names["id"]: each.tracing for each in read_specimens(tmp_path / "all.csv")}
    assert sorted(found) == ["s0", "s1", "s2", "s3", "s4"]
    assert found["s3"].points[list(map(found["s3"].names.index, NAMES))].tolist() == POINTS[3, :, :dim].tolist()


def test_where_either_column_could_be_the_subject_it_asks(tmp_path):
    long_table("name", "label").to_csv(tmp_path / "all.csv", index=False)
    with pytest.raises(InputError, match="either 'name' or 'label' could name the subjects"):
        morphfield.build(tmp_path / "all.csv", method="given")


def test_a_slip_in_one_name_costs_only_that_subject(tmp_path):
    table = long_table()
    table.loc[7, "landmark"] = "bregna"
    table.to_csv(tmp_path / "all.csv", index=False)
    found = morphfield.check(tmp_path / "all.csv")
    assert found.status.tolist() == ["ok", "excluded", "ok", "ok", "ok"] and "'bregna'" in found.note["s1"]


def test_labels_in_each_subject_s_own_file_are_matched(tmp_path):
    for id_, rows in long_table(point="label").groupby("id"):
        (rows[::-1] if id_ == "s2" else rows).drop(columns="id").to_csv(tmp_path / f"{id_}.csv", index=False)
    np.testing.assert_allclose(morphfield.build(tmp_path, method="given").points["s2"], POINTS[2])


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("column", ["RawCoord{n}", "{axis}{k}", "{k}.{axis}", "lm{k}_{axis}"])
def test_a_row_for_each_specimen_is_read_with_its_covariates(tmp_path, column, dim):
    turns = Rotation.from_rotvec(np.outer(np.arange(5), [0, 0, 0.3])).as_matrix()
    points = (POINTS @ turns + 20 * np.arange(15).reshape(5, 1, 3) % 7)[..., :dim]
    header = [column.format(n=n + 1, axis="XYZ"[n % dim], k=n // dim + 1) for n in range(6 * dim)]
    table = pd.DataFrame(points.reshape(5, -1), pd.Index(list("abcde"), name="Id"), header).assign(sex=list("fmfmf"))
    table.to_csv(tmp_path / "all.txt", sep="\t")
    study = morphfield.build(tmp_path / "all.txt")
    np.testing.assert_allclose(study.points["c"], points[2])
    assert study.covariates.sex["b"] == "m"


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("names", [NAMES, ["1", "2", "3", "10", "11", "20"], ["=a", "b,c", 'd"', "é", "f g", "h"]])
def test_landmarks_keep_the_user_s_order_and_names_in_every_output(tmp_path, names, dim):
    long_table(names=names, dim=dim).replace({"id": {"s4": "SCALE=2"}}).to_csv(tmp_path / "all.csv", index=False)
    study = morphfield.build(tmp_path / "all.csv", output=tmp_path / "study")
    np.testing.assert_allclose(study.points["s1"], POINTS[1, :, :dim])
    for kind in ("csv", "markups", "tps"):
        morphfield.export(tmp_path / "study", to=kind, output=tmp_path / kind)

    def column(path):
        return pd.read_csv(tmp_path / path, dtype=str).landmark.str.removeprefix("'").tolist()

    own = column("study/points/s1.csv") if dim == 2 else pv.read(tmp_path / "study/points/s1.vtk")["landmark"].tolist()
    marks = json.loads((tmp_path / "markups/s1.mrk.json").read_text())["markups"][0]["controlPoints"]
    assert own == column("csv/mean.csv") == column("tps/landmark_names.csv") == [m["label"] for m in marks] == names
    # geomorph takes the first line of a record that holds SCALE.
    records = re.split(r"LM3?=", (tmp_path / "tps/points.tps").read_text())[1:]
    assert [re.search("SCALE.*", record)[0] for record in records] == ["SCALE=1"] * 5


@pytest.mark.parametrize(
    "text",
    [
        "nasion,bregma\nlambda,left ear\n",
        "Pairs\n\nLeft;Right\nnasion;bregma\nlambda;left ear\n",
        "basion,basion\n1,2\n3,4\n",
        '"","V1","V2"\n"1",1,2\n"2",3,4\n',
        "1.0E+00 2.0E+00\n3.0E+00 4.0E+00\n",
    ],
)
def test_a_table_of_pairs_keeps_its_first_row(tmp_path, text):
    (tmp_path / "pairs.csv").write_text(text)
    assert read_pairing(tmp_path / "pairs.csv", NAMES, 6).tolist() == [1, 0, 3, 2, 4, 5]


def test_sliders_may_be_written_as_powers_of_ten(tmp_path):
    (tmp_path / "sliders.csv").write_text("9,1.0E+01,1.1E+01\n1,2,3\n")
    assert read_sliders([tmp_path / "sliders.csv"], (), 12)[0].tolist() == [[8, 9, 10], [0, 1, 2]]


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        ([(1, 5), (2, 6), (3, 7), (4, 8)], None),
        ([(5, 1), (2, 6), (3, 7), (4, 8)], None),
        ([(1, 6), (2, 5), (3, 7), (4, 8)], "1 is paired with 6 but lies opposite 5"),
        ([(1, 5), (2, 6), (3, 7)], "4 is in no pair but lies opposite 8"),
    ],
)
def test_pairs_are_checked_against_the_geometry(rng, pairs, cause):
    side = np.array([(3, 0, 1), (4, 4, 0), (2, 8, 3), (3, 12, 0)])
    face = np.vstack([side, side * [-1, 1, 1], [(0, -2, 0), (0, 6, 5), (0, 15, 1)]])
    cohort = list(face + rng.normal(0, 0.15, (6, 11, 3)))
    if cause is None:
        assert len(morphfield.build(cohort, method="given", symmetry=pairs).ids) == 6
    else:
        with pytest.raises(InputError, match=cause):
            morphfield.build(cohort, method="given", symmetry=pairs)


def test_a_tree_with_further_tips_gives_the_result_of_the_pruned_one(tmp_path, caplog):
    long_table().to_csv(tmp_path / "all.csv", index=False)
    (tmp_path / "full.nwk").write_text("(((s0:1,a:1):1,s1:2):1,((s2:1,s3:1):1,(s4:1,b:1):1):1);")
    (tmp_path / "pruned.nwk").write_text("((s0:2,s1:2):1,((s2:1,s3:1):1,s4:2):1);")
    study = morphfield.build(tmp_path / "all.csv")
    full, pruned = (morphfield.compare(study, tree=tmp_path / f"{name}.nwk").tests for name in ("full", "pruned"))
    pd.testing.assert_frame_equal(full, pruned)
    assert "pruned 2 tips" in caplog.text
    (tmp_path / "other.nwk").write_text("((s0:2,s1:2):1,((x2:1,x3:1):1,x4:2):1);")
    with pytest.raises(InputError, match="no tip for s2, s3"):
        morphfield.compare(study, tree=tmp_path / "other.nwk")


def test_a_stata_table_joins_by_its_numbers_and_keeps_its_labels(tmp_path):
    table = pd.DataFrame(
        {"id": np.arange(5.0), "age": np.float32([0.1, 2, 3, 4, 5]), "arm": pd.Categorical(list("ababa"))}
    )
    table.to_stata(tmp_path / "t.dta", write_index=False)
    found = morphfield.build(list(POINTS), method="given", table=tmp_path / "t.dta").covariates
    assert (found.age.tolist(), found.arm.tolist()) == ([0.1, 2, 3, 4, 5], list("ababa"))
    (tmp_path / "t.sav").write_bytes(b"$FL2")
    with pytest.raises(InputError, match="SPSS tables are not read"):
        morphfield.build(list(POINTS), method="given", table=tmp_path / "t.sav")
