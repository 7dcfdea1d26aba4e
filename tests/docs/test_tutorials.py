import re
import runpy
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from support import beans, by_id, run

from morphfield.geometry.raster import voxelised
from morphfield.io.formats import write_shape
from morphfield.io.landmarks.markups import write_markups
from morphfield.io.shapes.volumes import write_volume
from morphfield.reconstruction import training
from morphfield.synthetic.cohorts import bean

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorials_run_and_show_what_they_say(tmp_path, monkeypatch):
    text = (DOCS / "guide/tutorials.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training, "VIEWS", 45)
    monkeypatch.setattr(training, "DECOYS", 2)
    for command in re.findall(r"^morphfield (.*)$", text, re.M):
        result = run(*shlex.split(command))
        assert result.exit_code == 0, result.stderr

    assert pd.read_csv("study/subjects.csv").mirrored.sum() == 3
    groups, ageing = (pd.read_csv(f"{name}/tests.csv").query("p_corrected < 0.05") for name in ("groups", "ageing"))
    assert groups.query("level == 'point'").effect.max() > 0.3
    thinning = ageing.query("level == 'thickness'").effect
    assert "atom" in set(ageing.level) and len(thinning) >= 3 and thinning.max() < 0
    found, true = (
        sitk.GetArrayFromImage(sitk.ReadImage(f"{f}/bean_16.nii.gz")) for f in ("found/masks", "demo/cohort")
    )
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.93


def test_the_real_jobs_run(tmp_path, monkeypatch):
    text = (DOCS / "guide/jobs.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    cohort, number = by_id(beans(10)), np.arange(10)
    for folder in ("skulls", "bones", "scans", "marked", "labels"):
        Path(folder).mkdir()
    rng = np.random.default_rng(0)
    for id_, traits in zip(
        cohort, rng.normal(size=(5, 3)).repeat(2, axis=0) + rng.normal(0, 0.1, (10, 3)), strict=True
    ):
        write_shape(Path("scans"), id_, bean(*traits))
    for id_, mesh in cohort.items():
        for folder in ("skulls", "bones"):
            write_shape(Path(folder), id_, mesh)
        mask = voxelised(mesh, 1.5)
        write_volume(
            Path(f"labels/{id_}.nii.gz"),
            replace(mask, values=np.vstack([17 * mask.values, 18 * mask.values]).astype(np.uint8)),
        )
    for id_ in ("s00", "s01"):
        write_markups(Path(f"marked/{id_}.mrk.json"), cohort[id_].points[[0, 50, 100]], list("abc"), "LPS")
    columns = {
        "strain": list("ab" * 5),
        "group": list("aabb" * 3)[:10],
        "age": 60 + 2 * number,
        "years": number % 2 * (1 + number / 9),
    }
    table = pd.DataFrame({"id": list(cohort), **columns})
    for name in ("specimens", "patients", "people"):
        table.to_csv(f"{name}.csv", index=False)
    table.assign(person=number // 2).to_csv("visits.csv", index=False)
    bone = cohort["s00"]
    nodes, shells = (
        "".join(f"{k}, {', '.join(map(str, row))}\n" for k, row in enumerate(each, 1))
        for each in (bone.points, bone.faces + 1)
    )
    Path("bone.inp").write_text(f"*NODE\n{nodes}*ELEMENT, TYPE=S3, ELSET=BONE\n{shells}")

    for command in re.findall(r"^morphfield (.*)$", text, re.M):
        result = run(*shlex.split(command), *["--points", 200] * command.startswith("build"))
        assert result.exit_code == 0, result.stderr
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], {})
    assert len(list(Path("landmarked/markups").iterdir())) == 10 and len(list(Path("population/meshes").iterdir())) == 5
    assert len(pd.read_csv("change/rates.csv")) == 5 and pd.read_csv("structures.csv").q.between(0, 1).all()


def test_the_api_reference_is_that_of_the_docstrings():
    assert runpy.run_path(str(DOCS / "write_api.py"))["page"]() == (DOCS / "reference/api.md").read_text(encoding="utf-8")


def test_the_pieces_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bones").mkdir()
    for id_, mesh in by_id(beans(4)).items():
        write_shape(Path("bones"), id_, mesh)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / "reference/pieces.md").read_text(encoding="utf-8"), re.S):
        exec(block, names)
    assert len(names["model"].variances) == 3 < len(names["wide"].variances)
    assert names["laid"].gap < 0.01 * names["target"].centre_and_radius()[1]
