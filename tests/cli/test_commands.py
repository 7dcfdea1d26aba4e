import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import beans, run, snapshot

import morphfield
from morphfield.geometry.raster import voxelised
from morphfield.io.shapes.meshes import write_mesh
from morphfield.io.shapes.volumes import write_volume


def test_help_imports_nothing_heavy():
    code = "import sys, morphfield.cli.main; print({'numpy', 'pandas', 'scipy', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert "build" in run("--help").stdout


def test_build_writes_the_study_folder_and_leaves_the_inputs_alone(tmp_path, outlines):
    before = snapshot(outlines)
    result = run("build", outlines, "-o", tmp_path / "study", "--points", 40)
    assert result.exit_code == 0 and "Shortening the description" in result.stderr
    assert result.stdout.strip() == str(tmp_path / "study" / "report.html")
    assert snapshot(outlines) == before
    names = {"report.html", "subjects.csv", "summary.json", "model.h5", "previews.h5"}
    names |= {f"points/s0{k}.csv" for k in range(5)}
    assert {path.as_posix() for path in snapshot(tmp_path / "study")} == names
    assert (tmp_path / "study/subjects.csv").read_text().startswith("id,status,note,file,mirrored,size,unit,area,")
    assert pd.read_csv(tmp_path / "study/points/s00.csv").shape == (40, 2)
    assert json.loads((tmp_path / "study/summary.json").read_text())["settings"]["points"] == 40


def test_with_no_output_nothing_is_written(tmp_path, outlines, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = snapshot(tmp_path)
    assert list(morphfield.build(outlines, method="equal").scores.index) == [f"s0{k}" for k in range(5)]
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("kind", ["outlines", "masks"])
def test_file_order_and_jobs_do_not_change_the_points(tmp_path, outlines, kind):
    files = sorted(outlines.iterdir())
    if kind == "masks":
        files = [tmp_path / f"{number}.nii.gz" for number in range(4)]
        for file, mesh in zip(files, beans(4), strict=True):
            write_volume(file, voxelised(mesh))
    run("build", *files, "-o", tmp_path / "one", "--jobs", 1, "--points", 200)
    run("build", *files[::-1], "-o", tmp_path / "two", "--jobs", 2, "--points", 200)
    one, two = (morphfield.load(tmp_path / name).points for name in ("one", "two"))
    assert list(one) == list(two)
    np.testing.assert_allclose(list(one.values()), list(two.values()), rtol=0, atol=1e-8)


def test_unusable_subjects_are_named_everywhere_and_the_rest_goes_on(tmp_path, outlines):
    causes = {"blank": "empty", "infinite": "NaN or infinite", "typo": "'1O'"}
    for name, text in (("blank", ""), ("infinite", "x,y\n0,0\n1,inf\n1,1\n"), ("typo", "x,y\n0,0\n1O,0\n1,1\n")):
        (outlines / f"{name}.csv").write_text(text)
    (outlines / "covariates.csv").write_text("id,age\ns00,3\n")
    result = run("build", outlines, "-o", tmp_path / "study")
    subjects = pd.read_csv(tmp_path / "study/subjects.csv", index_col="id")
    assert result.exit_code == 0 and subjects.status.value_counts().to_dict() == {"ok": 5, "excluded": 3}
    for name, cause in causes.items():
        assert cause in subjects.note[name] and f"{name}.csv: {subjects.note[name]}" in result.stderr
        assert f"<td>{name}</td><td>excluded</td>" in (tmp_path / "study/report.html").read_text(encoding="utf-8")

    strict = run("build", outlines, "-o", tmp_path / "strict", "--strict")
    assert strict.exit_code == 2 and "blank.csv" in strict.stderr and not (tmp_path / "strict").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda folder: [(folder / f"s0{k}.csv").write_text("") for k in range(3)], "at least 3 usable subjects"),
        (lambda folder: write_mesh(folder / "solid.vtk", beans(1)[0]), "mixed with 3D"),
        (lambda folder: (folder / "s01.pts").touch(), "both have the id 's01'"),
        (lambda folder: [path.unlink() for path in list(folder.iterdir())], "no files that can be read"),
        (lambda folder: folder.rename(folder.with_name("moved")), "does not exist"),
        (lambda folder: [p.write_bytes((folder / "s00.csv").read_bytes()) for p in folder.iterdir()], "same shape"),
    ],
)
def test_a_cohort_that_cannot_be_modelled_exits_2_with_the_cause(tmp_path, outlines, change, cause):
    change(outlines)
    result = run("build", outlines, "-o", tmp_path / "study")
    assert (result.exit_code, cause in result.stderr, (tmp_path / "study").exists()) == (2, True, False), result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--points 2", "from 8 to 4096"),
        ("--jobs 0", "--jobs is 0"),
        ("--seed -1", "--seed is -1"),
        ("--curvature nan", "--curvature"),
        ("--label 1.5", "whole numbers"),
        ("--label 2", "it has 1 curve"),
        ("--mirror yes", "COLUMN=VALUE"),
        ("--mirror side=R", "--table"),
        ("--table absent.csv", "absent.csv cannot be opened"),
        ("--method given --points 9", "leave out --points"),
        ("--method best", "best"),
    ],
)
def test_a_bad_option_exits_2_with_the_cause(tmp_path, outlines, options, cause):
    result = run("build", outlines, "-o", tmp_path / "study", *options.split())
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr


def test_sample_writes_shapes_that_depend_only_on_the_seed(tmp_path, fin_study):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert run("sample", fin_study, "--count", 3, "--seed", seed, "-o", tmp_path / name).exit_code == 0
    a, b, c = (snapshot(tmp_path / name / "points") for name in "abc")
    assert len(a) == 3 and a == b != c and (tmp_path / "a/report.html").exists()


def test_sample_with_scores_is_the_models_instance(tmp_path, demo_study):
    import pyvista as pv

    assert run("sample", demo_study, "--scores", "-2,0,1", "-o", tmp_path).exit_code == 0
    expected = morphfield.load(demo_study).model.instance([-2, 0, 1])
    np.testing.assert_array_equal(pv.read(tmp_path / "points/sample_001.vtk").points, expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--scores 1,x", "numbers with commas"),
        ("--scores " + ",".join("1" * 10), "has 9 modes"),
        ("--scores 1 --count 2", "leave out --count"),
        ("--count 0", "1 or more"),
        ("--count 1000000000", "limit"),
    ],
)
def test_a_bad_request_for_samples_exits_2(tmp_path, fin_study, options, cause):
    result = run("sample", fin_study, "-o", tmp_path, *options.split())
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
