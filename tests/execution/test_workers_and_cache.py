"""However the work is run, and whatever befalls it, the result is the same and nothing is lost."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from support import beans, by_id, fins, mirror, run, transfer_error

import morphfield
from morphfield.analysis.quality import Quality
from morphfield.building import stages as building
from morphfield.correspondence import learning
from morphfield.execution import cache
from morphfield.execution.digest import digest
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import lengths
from morphfield.geometry.shape import gap_between
from morphfield.io.folder import claimed
from morphfield.io.shapes.meshes import write_mesh

OPTIONS = {"points": 150}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """A folder of meshes, and their points from one job."""
    folder = tmp_path_factory.mktemp("meshes")
    for id_, mesh in by_id(beans(6)).items():
        write_mesh(folder / f"{id_}.vtk", mesh)
    return folder, points_of(morphfield.build(folder, jobs=1, **OPTIONS))


def points_of(study):
    return np.array(list(study.points.values()))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def started(*command):
    process = subprocess.Popen(
        [sys.executable, "-m", *map(str, command)], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def test_a_cluster_gives_the_same_points_even_if_it_loses_a_worker(cohort, tmp_path, monkeypatch):
    from distributed import Client

    (folder, expected), port = cohort, free_port()
    address, local = f"tcp://127.0.0.1:{port}", ("--host", "127.0.0.1", "--no-dashboard")
    worker = ("dask", "worker", address, *local, "--no-nanny", "--nthreads", 1, "--local-directory", tmp_path)
    with (
        started("dask", "scheduler", "--port", port, *local, "--dashboard-address", "127.0.0.1:0"),
        started(*worker) as doomed,
        started(*worker),
    ):
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        monkeypatch.chdir(folder)
        study = morphfield.build(".", scheduler=address, **OPTIONS)
        np.testing.assert_allclose(points_of(study), expected, atol=1e-6)
        np.testing.assert_allclose(
            *(points_of(morphfield.fit(study, beans(2, 5), scheduler=each)) for each in (address, None)), atol=1e-6
        )

        def lose_one(stage, done, total):
            if stage == "Registering" and done == 1:
                doomed.kill()

        np.testing.assert_allclose(
            points_of(morphfield.build(".", scheduler=address, progress=lose_one, **OPTIONS)), expected, atol=1e-6
        )
        assert doomed.poll() is not None


def test_an_unreachable_scheduler_is_a_clear_error(outlines, tmp_path):
    result = run("build", outlines, "--scheduler", f"127.0.0.1:{free_port()}", "-o", tmp_path / "study")
    assert result.exit_code == 2 and "no dask scheduler answers" in result.stderr and not (tmp_path / "study").exists()


KILLED_MIDWAY = """
import os, signal, sys, morphfield, morphfield.execution.runner
morphfield.execution.runner.WORTH_KEEPING = 0
def progress(stage, done, total):
    if (stage, done) == ("Registering", 3):
        os.kill(os.getpid(), signal.SIGKILL)
morphfield.build(sys.argv[1], output=sys.argv[2], points=150, progress=progress)
"""


def test_a_killed_run_resumes_from_its_cache(cohort, tmp_path, monkeypatch):
    folder, expected = cohort
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY, folder, tmp_path]).returncode == -signal.SIGKILL
    found, get = [], cache.Cache.get
    monkeypatch.setattr(cache.Cache, "get", lambda self, key: found.append(get(self, key)) or found[-1])
    np.testing.assert_allclose(points_of(morphfield.build(folder, output=tmp_path, **OPTIONS)), expected, atol=1e-6)
    assert sum(map(len, found)) >= 10 and not list(tmp_path.glob(".*"))


def test_the_cache_is_keyed_on_content_and_trusts_only_what_it_signed(tmp_path):
    (tmp_path / "a.csv").write_text("1")
    before = digest((fins, tmp_path / "a.csv"))
    (tmp_path / "a.csv").write_text("2")
    assert digest((fins, tmp_path / "a.csv")) != before and digest(fins(2)) == digest(fins(2)) != digest(fins(2, 1))
    kept = cache.Cache(tmp_path / "cache")
    kept.put("one", [1])
    shutil.copy(tmp_path / "cache/one", tmp_path / "cache/other")
    assert (kept.get("one"), kept.get("other"), kept.get("none")) == ([[1]], [], [])


def test_two_runs_cannot_write_one_study(outlines, tmp_path):
    with claimed(tmp_path / "study"):
        other = subprocess.run(
            [sys.executable, "-m", "morphfield", "build", outlines, "-o", tmp_path / "study"],
            capture_output=True,
            text=True,
        )
    assert other.returncode == 2 and "another run" in other.stderr


def dying_once(marker, number):
    if number == 3 and not Path(marker).exists():
        Path(marker).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return number**2


def gap_or_crash(subject, fitted):
    if len(subject.points) == 239:
        os.kill(os.getpid(), signal.SIGKILL)
    return gap_between(subject, fitted)


def test_a_lost_process_costs_nothing_and_a_crashing_subject_only_itself(tmp_path, monkeypatch):
    with Runner(2) as runner:
        assert runner("Squaring", dying_once, [str(tmp_path / "died")] * 9, range(9)) == [k**2 for k in range(9)]
    monkeypatch.setattr(learning, "gap_between", gap_or_crash)
    shapes = [fin.points for fin in fins(5)]
    shapes[2] = shapes[2][:-1]
    study = morphfield.build(shapes, jobs=2, method="equal")
    assert study.ids == ("0", "1", "3", "4") and "crashed" in study.subjects.note["2"]


def test_a_large_cohort_is_learned_on_some_and_all_are_fitted(monkeypatch, tmp_path):
    shapes = fins(24)
    shapes[7] = mirror(shapes[7])
    marks = [shape.points[[34, 92, 180]] for shape in shapes]
    whole = morphfield.build(by_id(shapes))
    monkeypatch.setattr(building, "MOST_LEARNED", 10)
    morphfield.build(by_id(shapes) | {"bad": np.zeros((4, 2))}, output=tmp_path)
    study = morphfield.load(tmp_path)
    assert study.summary["subjects"] == {"used": 24, "repaired": 0, "excluded": 1} and len(study.model.variances) == 23
    assert (
        study.subjects.mirrored["s07"]
        and transfer_error(study, marks).mean() < 1.2 * transfer_error(whole, marks).mean() + 0.003
    )
    np.testing.assert_allclose(
        study.transforms["s07"](study.model.instance(study.scores.loc["s07"])), study.points["s07"], atol=1e-6
    )


def test_a_large_medial_complex_is_streamed_too(monkeypatch, tmp_path):
    monkeypatch.setattr(building, "MOST_LEARNED", 3)
    cohort = [
        {"a": one, "b": other.moved(other.points + np.array([0, 0, 25]))}
        for one, other in zip(beans(5), beans(5, 1), strict=True)
    ]
    morphfield.build(cohort, points=150, medial=True, grid="3x4", output=tmp_path)
    study = morphfield.load(tmp_path)
    assert study.summary["learned_on"] == 3 and len(study.part("b").figures) == 5
    part = study.part("b")
    whole, alone = (each.multiscale.log_density(each.residues["3"]) for each in (study, part))
    assert part.multiscale.fields["atom", "b"] is study.multiscale.fields["atom", "b"]
    other = study.part("a")
    assert alone["atom"] + other.multiscale.log_density(other.residues["3"])["atom"] == pytest.approx(
        whole["atom"], rel=1e-3
    )
    assert lengths(morphfield.sample(part, count=4).mean(axis=0) - part.model.mean).mean() < 1.5
    assert cohort[3]["b"].distances(study.hierarchy.rebuild(study.residues["3"])["b"].detailed.points).mean() < 0.15


def judging_crashes(aligned, cut, seed):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_crash_in_work_that_is_no_subjects_names_the_stage_and_leaves_nobody_out(monkeypatch, caplog):
    monkeypatch.setattr(Quality, "of", judging_crashes)
    with pytest.raises(morphfield.InputError, match="died in 'Judging the model'"):
        morphfield.build(fins(5), jobs=2, points=16)
    assert "left out" not in caplog.text
