import re
import runpy
import shlex
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from PIL import Image, ImageDraw
from support import beans, by_id, fins, run

from morphfield.annotations.measures_file import read_measures
from morphfield.cli.main import app
from morphfield.geometry.raster import voxelised
from morphfield.io.formats import write_shape
from morphfield.io.landmarks.markups import write_markups
from morphfield.io.shapes.volumes import write_volume
from morphfield.reconstruction import training
from morphfield.synthetic.cohorts import bean

DOCS = Path(__file__).parents[2] / "docs"


def guide(*pages):
    return "\n".join((DOCS / f"guide/{page}.md").read_text(encoding="utf-8") for page in pages)


def commands(text):
    return [shlex.split(command) for command in re.findall(r"^morphfield (.*)$", text, re.M)]


def block(text, language):
    return re.search(rf"```{language}\n(.*?)```", text, re.S)[1]


def follow(text, *build_options):
    """Runs each of the text's commands, which must succeed."""
    for command in commands(text):
        result = run(*command, *build_options * (command[0] == "build"))
        assert result.exit_code == 0, result.stderr


def write_outlines(folder, outlines):
    Path(folder).mkdir()
    for id_, outline in outlines.items():
        write_shape(Path(folder), id_, outline)


@pytest.mark.parametrize("page", sorted((DOCS / "guide").rglob("*.md")), ids=lambda page: page.stem)
def test_every_command_of_the_guide_is_understood(page):
    for name, *arguments in commands(page.read_text(encoding="utf-8")):
        assert app.commands[name].make_context(name, arguments).params


def test_the_tutorials_run_and_show_what_they_say(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training, "VIEWS", 45)
    monkeypatch.setattr(training, "DECOYS", 2)
    follow(guide("first-model", "groups", "one-subject", "segmenting", "thickness"))

    assert pd.read_csv("study/subjects.csv").mirrored.sum() == 3
    groups, ageing = (pd.read_csv(f"{name}/tests.csv").query("p_corrected < 0.05") for name in ("groups", "ageing"))
    assert groups.query("level == 'point'").effect.max() > 0.3
    assert "shape" in set(groups.level) and "size" not in set(groups.level)
    assert pd.read_csv("judged/subjects.csv").unusual.all()
    thinning = ageing.query("level == 'thickness'").effect
    assert "atom" in set(ageing.level) and len(thinning) >= 3 and thinning.max() < 0
    found, true = (
        sitk.GetArrayFromImage(sitk.ReadImage(f"{f}/bean_16.nii.gz")) for f in ("found/masks", "demo/cohort")
    )
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.93


def test_the_jobs_on_surfaces_run(tmp_path, monkeypatch):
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

    follow(guide("jobs/skulls", "jobs/solver", "jobs/visits"), "--points", 200)
    exec(block(guide("jobs/structures"), "python"), {})
    assert len(list(Path("landmarked/markups").iterdir())) == 10 and len(list(Path("population/meshes").iterdir())) == 5
    assert len(pd.read_csv("change/rates.csv")) == 5 and pd.read_csv("structures.csv").q.between(0, 1).all()


def test_the_measures_of_the_joint_are_understood():
    declared = tomllib.loads(block(guide("jobs/joint"), "toml"))
    names = {name for construct in declared["constructs"].values() for parts in construct.values() for name in parts}
    measures = read_measures(declared, names - set(declared["constructs"]))
    assert list(measures.measures) == ["head_radius", "neck_shaft_angle"]


def test_the_job_on_centiles_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outlines = by_id(fins(18))
    table = pd.DataFrame({"id": list(outlines), "group": "control", "sex": list("FM" * 9)})
    controls = table[:15].assign(site="Leeds", age=np.linspace(20, 80, 15))
    clinic = table[15:].assign(site="York", age=[40, 50, 90], group=["control", "patient", "patient"])
    for name, rows in {"controls": controls, "clinic": clinic}.items():
        write_outlines(name, {id_: outlines[id_] for id_ in rows.id})
        rows.to_csv(f"{name}.csv", index=False)

    follow(guide("jobs/centiles"), "--points", 32)
    centiles = pd.read_csv("centiles/centiles.csv").dropna(subset="centile")
    assert set(centiles.id) == {"s15", "s16"} and {"size", "area", "mode_1"} <= set(centiles.measure)


def test_the_job_on_a_morphospace_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, group = np.random.default_rng(0), np.arange(24) % 4
    points = rng.normal(size=(6, 2)) + rng.normal(0, 0.1, (4, 6, 2))[group] + rng.normal(0, 0.01, (24, 6, 2))
    ids = [f"s{number:02}" for number in range(24)]
    rows = pd.MultiIndex.from_product([ids, range(1, 7)], names=["id", "landmark"])
    pd.DataFrame(points.reshape(-1, 2), rows, ["x", "y"]).to_csv("heads.csv")
    pd.DataFrame({"id": ids, "species": list("aabb" * 6), "site": list("cd" * 12)}).to_csv("animals.csv", index=False)

    follow(guide("jobs/morphospace"))
    space = pd.read_csv("space/subjects.csv")
    assert (space.predicted == space.group).all() and {"canonical_1", "held_out_1"} <= set(space)
    assert len(pd.read_csv("space/distances.csv")) == 6 and len(pd.read_csv("clusters/clusters.csv")) == 4


def test_the_job_on_cells_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fields").mkdir()
    cells, ids = iter(fins(16)), [f"field{number}" for number in range(8)]
    for id_ in ids:
        field = Image.new("L", (240, 120))
        for label, centre in enumerate([(55, 50), (165, 50)], 1):
            ImageDraw.Draw(field).polygon((next(cells).points + centre).ravel().tolist(), fill=label)
        field.save(f"fields/{id_}.png")
    pd.DataFrame({"id": ids, "genotype": ["wildtype", "knockout"] * 4}).to_csv("images.csv", index=False)

    follow(guide("jobs/cells"), "--points", 32)
    area = pd.read_csv("by-genotype/table.csv").query("measure == 'area'").iloc[0]
    assert (area.reference, area.n, area.unit) == ("wildtype", 4, "mm²")
    assert len(pd.read_csv("cell-shapes/clusters.csv")) == 5


def test_the_job_on_correcting_and_sharing_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, outlines = guide("jobs/correcting-and-sharing"), list(by_id(fins(13)).items())
    for folder, part in {"masks": outlines[:10], "next-year": outlines[10:12], "their-masks": outlines[12:]}.items():
        write_outlines(folder, dict(part))
    Path("corrections.json").write_text(block(text, "json"))

    follow(text, "--points", 32)
    subjects = pd.read_csv("study/subjects.csv")
    assert len(subjects) == 12 and list(subjects.query("status == 'excluded'").id) == ["s07"]
    assert pd.read_csv("fitted/subjects.csv").typicality.between(0, 1).all()


def test_the_api_reference_is_that_of_the_docstrings():
    assert runpy.run_path(str(DOCS / "write_api.py"))["page"]() == (DOCS / "reference/api.md").read_text(
        encoding="utf-8"
    )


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
