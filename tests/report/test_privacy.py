"""No report holds a folder, or a column that says who someone is."""

import numpy as np
import pandas as pd
import pytest
from support import fins, write_outlines

import morphfield
from morphfield.geometry.raster import voxelised
from morphfield.report.privacy import Scrubber, columns_to_draw
from morphfield.report.verdicts import failure_page


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("cannot read '/home/ann/Smith, John/a.nii.gz': denied", "cannot read 'a.nii.gz': denied"),
        (r"C:\Users\Ann Lee\a.stl is like \\host\share\b.stl", "a.stl is like b.stl"),
        ("scans/Ann Lee/a.csv is like ~/x/b.csv; see ../y/c.csv", "a.csv is like b.csv; see c.csv"),
        ("John Smith/left/a.ply is empty", "a.ply is empty"),
        *((text, text) for text in ("AD/MCI − control, 0.5 mm/year", "a / b / c", "1/2.5 of tests.csv", "</b>")),
    ],
)
def test_folders_go_and_other_text_stays(text, left):
    assert Scrubber(["John Smith/left/a.ply"])({"notes": [text]}) == {"notes": [left]}


def test_columns_are_judged_by_name_and_by_value(rng):
    def repeated(*levels):
        return np.resize(levels, 24)

    harmless = {
        "age": np.arange(24.0) + 20,
        "birth_weight": rng.normal(3, 0.4, 24),
        "brain": rng.normal(1.2e6, 1e5, 24),
        "year": repeated("first", "second"),
        "patient": repeated("yes", "no"),
        "site_name": repeated("New York", "San Diego"),
        "species": repeated("Homo sapiens", "Pan paniscus"),
        "dx": repeated("AD/MCI", "control"),
    }
    personal = {
        "PatientName": repeated("ann", "bob"),
        "MRN": np.arange(24.0),
        "date of birth": np.arange(24.0),
        "participant": repeated(1.0, 2, 3),
        "rat": repeated("x", "y"),
        "a": repeated("Ann Lee", "SMITH, JOHN"),
        "b": repeated(*"abcdefgh"),
        "c": 4_100_000.0 + np.arange(24),
        "d": repeated("03/04/1961", "1970-01-02"),
        "e": pd.date_range("1960", periods=24),
        "f": repeated("H0012345", "H0012346"),
        "g": repeated("a@b.example", "c@d.example"),
        "h": repeated("scans/a.nii", "scans/b.nii"),
    }
    assert columns_to_draw(pd.DataFrame(harmless | personal), "rat") == list(harmless)


def test_no_page_holds_a_planted_secret(tmp_path):
    inputs = write_outlines(tmp_path / "Ward Qzx, Wvk" / "scans", fins(12))
    (inputs / "s12.csv").write_text("x,y\n1,oops\n")
    (inputs / "s13.png").write_text("no picture")
    secrets = {
        "who": [f"Zebulon Quix{'abcdef'[k // 2]}" for k in range(12)],
        "number": [77123400 + k // 2 for k in range(12)],
        "when": [f"1931-07-2{k // 2}" for k in range(12)],
        "remark": [f"Xylophone {k}" for k in range(12)],
    }
    drawn = {"id": [f"s{k:02}" for k in range(12)], "side": ["lefty", "righty"] * 6, "age": np.arange(12.0) ** 1.5}
    table = inputs.parent / "table.csv"
    pd.DataFrame(drawn | secrets).to_csv(table, index=False)
    out, study = tmp_path / "out", tmp_path / "out" / "study"
    built = morphfield.build(inputs, table=table, points=32, method="equal", output=study)
    morphfield.update(study, exclude="s11", table=table, output=out / "update")
    morphfield.fit(study, inputs, table=table, output=out / "fit")
    morphfield.compare(study, test="age", within="who", permutations=19, output=out / "compare")
    morphfield.asymmetry(study, side="side", within="number", permutations=19, output=out / "asymmetry")
    morphfield.covary(study, against="age", within="who", permutations=19, output=out / "covary")
    morphfield.classify(study, target="side", within="who", output=out / "classify")
    morphfield.sample(study, count=2, output=out / "sample")
    morphfield.transfer(study, {"tip": built.model.mean[0]}, subject="mean", output=out / "transfer")
    images = {"good": voxelised(fins(1)[0]), "bad": inputs / "s13.png"}
    morphfield.segment(study, images, probabilities=True, output=out / "segment")
    pages = {path.parent.name: path.read_text(encoding="utf-8") for path in out.glob("*/report.html")}
    pages["failure"] = failure_page(f"it failed ({inputs / 's00.csv'} is folded)", [], {})
    assert len(pages) == 11 and "lefty" in pages["study"] and "s12" in pages["study"]
    planted = ["Ward Qzx", "Wvk", tmp_path.name, "Zebulon", "7712340", "1931-07", "Xylophone"]
    assert not [(name, secret) for name, page in pages.items() for secret in planted if secret in page]
