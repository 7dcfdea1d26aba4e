"""Nothing of the user's is lost, and a stored study opens whole."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from support import fins, run, snapshot

import morphfield
from morphfield import InputError


@pytest.fixture
def earlier(tmp_path, fin_study):
    return Path(shutil.copytree(fin_study, tmp_path / "study"))


@pytest.mark.parametrize("name", ["thesis.txt", "summary.json", "model.h5"])
def test_a_folder_that_is_not_a_study_is_never_written_to(tmp_path, outlines, name):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / name).write_text("{}")
    result = run("build", outlines, "-o", tmp_path / "mine")
    assert result.exit_code == 2 and "not a morphfield study" in result.stderr
    assert snapshot(tmp_path / "mine") == {Path(name): b"{}"}


def test_a_study_is_not_replaced_by_samples_or_by_a_build_from_its_own_points(earlier):
    before = snapshot(earlier)
    assert run("sample", earlier, "-o", earlier).exit_code == 2
    assert run("build", earlier / "points", "--method", "given", "-o", earlier).exit_code == 2
    assert run("build", earlier / "points", "-o", earlier / "model.h5" / "inner").exit_code == 2
    assert snapshot(earlier) == before


def test_building_again_drops_the_old_subjects_and_keeps_the_users_files(earlier, outlines):
    for name in ("notes.txt", "points/mine.txt"):
        (earlier / name).write_text("keep")
    assert run("build", outlines, "-o", earlier).exit_code == 0
    assert sorted(path.stem for path in (earlier / "points").iterdir()) == ["mine", "s00", "s01", "s02", "s03", "s04"]
    assert (earlier / "notes.txt").read_text() == "keep"


def test_a_summary_cannot_claim_files_outside_its_folder(earlier, outlines):
    summary = json.loads((earlier / "summary.json").read_text())
    summary["files"] += ["../outlines/s00.csv", str(outlines / "s01.csv")]
    (earlier / "summary.json").write_text(json.dumps(summary))
    assert run("build", outlines, "-o", earlier).exit_code == 0
    assert len(snapshot(outlines)) == 5


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 2)])
def test_a_run_that_fails_while_writing_leaves_the_earlier_study_whole(earlier, outlines, monkeypatch, failure, status):
    def fail(*_):
        raise failure

    before = snapshot(earlier)
    monkeypatch.setattr("morphfield.building.writing.write_model_file", fail)
    assert run("build", outlines, "-o", earlier).exit_code == status
    assert snapshot(earlier) == before


@pytest.mark.parametrize("moves", [0, 1, 5, 8])
def test_a_run_killed_while_moving_files_is_finished_by_whoever_opens_the_study(earlier, outlines, monkeypatch, moves):
    replace, done = Path.replace, []

    def replace_until_killed(source, target):
        if len(done) == moves:
            raise SystemExit
        done.append(replace(source, target))

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", replace_until_killed)
        morphfield.build(outlines, output=earlier, method="equal")
    assert len(morphfield.load(earlier).ids) == len(list((earlier / "points").iterdir())) == 5
    assert len(snapshot(earlier)) == 10


@pytest.mark.parametrize("keep_size", [False, True])
def test_a_moved_study_opens_as_it_was_built(tmp_path, keep_size):
    ids = ["007", "../x", "=1+1", "Müller 01", "empty"]
    table = pd.DataFrame({"id": ids, "size": [1, 2, None, 4, 5], "code": ["01", None, "03", "04", "05"]})
    subjects = dict(zip(ids, [*fins(4), np.zeros((0, 2))], strict=True))
    built = morphfield.build(subjects, table=table, keep_size=keep_size, output=tmp_path / "a")
    loaded = morphfield.load((tmp_path / "a").rename(tmp_path / "b"))
    assert len(snapshot(tmp_path)) == 9
    pd.testing.assert_frame_equal(loaded.subjects, built.subjects, check_dtype=False, check_exact=True)
    assert loaded.subjects["size (table)"]["Müller 01"] == 4
    assert (loaded.ids, loaded.summary) == (built.ids, built.summary)
    np.testing.assert_array_equal(*(study.model.sample(np.random.default_rng(0), 3) for study in (loaded, built)))
    np.testing.assert_array_equal(*(study.objects["shape"].atlas.reference.feature_mean for study in (loaded, built)))
    for id_, transform in loaded.transforms.items():
        np.testing.assert_allclose(
            transform(loaded.model.instance(loaded.scores.loc[id_])), built.points[id_], atol=1e-6
        )


def test_a_studys_own_table_serves_as_covariates_again_and_again(tmp_path, outlines):
    table = None
    for name in "abc":
        study = morphfield.build(outlines, table=table, method="equal", output=tmp_path / name)
        table = tmp_path / name / "subjects.csv"
    assert study.subjects.columns.is_unique and len(study.subjects.filter(like="size").columns) == 3


def test_a_missing_damaged_or_later_model_file_is_explained(earlier):
    with h5py.File(earlier / "model.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="upgrade morphfield"):
        morphfield.load(earlier)
    (earlier / "model.h5").write_bytes((earlier / "model.h5").read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        morphfield.load(earlier)
    with pytest.raises(InputError, match="not a study"):
        morphfield.load(earlier / "points")


FULL_DISK = """
import resource, signal, sys
from morphfield.cli.main import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a limit on the size of files stands for the full disk")
@pytest.mark.parametrize("command", ["build", "export"])
def test_a_disk_that_fills_under_an_hdf5_file_leaves_the_earlier_result_whole(command, fin_study, outlines, tmp_path):
    words = ("build", outlines) if command == "build" else ("export", fin_study, "--to", "statismo")
    words = [*map(str, words), "-o", str(tmp_path / "out")]
    assert run(*words).exit_code == 0
    before = snapshot(tmp_path / "out")
    result = subprocess.run([sys.executable, "-B", "-c", FULL_DISK, *words], capture_output=True, text=True)
    assert (result.returncode, "free space" in result.stderr, "Traceback" in result.stderr) == (2, True, False)
    assert snapshot(tmp_path / "out") == before


def test_no_changed_byte_loads_as_another_value(earlier, rng):
    path = earlier / "model.h5"
    whole, expected = path.read_bytes(), morphfield.load(earlier)
    for place in [whole.index(b'"cut": ') + 11, whole.index(b'["age", ') + 9, *rng.integers(len(whole), size=60)]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            study = morphfield.load(earlier)
        except InputError as error:
            assert "damaged" in str(error)
        else:
            assert study.summary == expected.summary and study.subjects.equals(expected.subjects)
            np.testing.assert_array_equal(study.model.modes, expected.model.modes)


@pytest.mark.parametrize(
    "name", ["objects/0/points", "objects/0/model/variances", "objects/0/reference/template", "transforms/scale"]
)
def test_an_array_of_the_wrong_length_is_damage_even_in_a_format_with_no_checksum(name, tmp_path):
    path = Path(shutil.copy(Path(__file__).parents[1] / "stored" / "format-2-outlines.h5", tmp_path))
    with h5py.File(path, "r+") as file:
        file[name] = file.pop(name)[:-1]
    result = run("sample", path, "-o", tmp_path / "samples")
    assert result.exit_code == 2 and "damaged" in result.stderr
