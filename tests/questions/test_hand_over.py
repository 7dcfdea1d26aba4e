"""The table for a paper, Cohen's d, the directions of unsigned maps, and GIFTI."""

from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import beans, by_id

import morphfield
from morphfield import InputError
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.points import Points
from morphfield.models.annotations import Annotations
from morphfield.models.measures import Measures, Recipe
from morphfield.models.places import Place
from morphfield.study.levels import outward

COUNT = 24
QUICK = {"permutations": 199, "progress": False}


def covariates(count=COUNT):
    rng, rows = np.random.default_rng(0), np.arange(count)
    columns = {
        "group": np.where(rows // 2 % 3, "patient", "control"),
        "stage": np.array(["control", "early", "late"])[rows % 3],
        "age": rng.uniform(20, 80, count),
        "owner": rows // 2,
        "visit": np.where(rows % 2, "late", "early"),
    }
    return pd.DataFrame({"id": list(by_id(rows)), **columns})


@pytest.fixture(scope="module")
def study():
    """Surfaces of one triangulation, of which the late ones have a dent."""
    rng, bean = np.random.default_rng(1), beans(1)[0]
    dent = np.exp(-((bean.points - bean.points[0]) ** 2).sum(axis=1) / bean.points.var(axis=0).sum() * 4)
    depth = 0.1 * bean.points.std()
    shapes = [
        Mesh.of(
            bean.points * rng.normal(1, 0.02, 3) - (k % 3 == 2) * depth * dent[:, None] * bean.vertex_normals,
            bean.cells,
        )
        for k in range(COUNT)
    ]
    return morphfield.build(by_id(shapes), table=covariates(), method="given", progress=False)


def cohens_d(effect, first, second):
    squares = first.var() * (len(first) - 1) + second.var() * (len(second) - 1)
    return effect / np.sqrt(squares / (len(first) + len(second) - 2))


def assert_row(row, rows, formula, name, column="group"):
    """Checks a row of the table against statsmodels, whose HC2 errors are CR2 for one row an individual."""
    effect = smf.ols(formula, rows).fit().params[name]
    group, reference = (rows[row.measure][rows[column] == label] for label in (row.group, row.reference))
    assert (row.n, row.n_reference) == (len(group), len(reference))
    expected = [group.mean(), group.std(), reference.mean(), reference.std(), effect]
    assert [*row[["mean", "sd", "mean_reference", "sd_reference", "effect"]]] == pytest.approx(expected)
    assert row.cohens_d == pytest.approx(cohens_d(effect, group, reference))
    error = smf.ols(formula, rows).fit(cov_type="HC2").bse[name]
    assert 1.96 < (row.high - row.effect) / error < 3.3


def test_the_table_agrees_with_statsmodels_when_adjusted_and_for_repeated_scans(study, tmp_path):
    result = morphfield.compare(study, test="group", adjust="age", output=tmp_path / "result", **QUICK)
    table, tests = result.table.set_index("measure", drop=False), result.tests.set_index("level")
    assert list(table.index) == ["volume", "size", "shape"]
    assert_row(table.loc["volume"], study.subjects, "volume ~ group + age", "group[T.patient]")
    assert table.p_corrected["shape"] == tests.p_corrected["shape"] and np.isnan(table["mean"]["shape"])
    assert tests.cohens_d["volume"] == table.cohens_d["volume"]
    assert len(pd.read_csv(tmp_path / "result/table.csv")) == len(morphfield.load(tmp_path / "result").table) == 3
    people = study.subjects.groupby(["owner", "group"]).volume.mean().reset_index()
    repeated = morphfield.compare(study, test="group", within="owner", **QUICK)
    assert_row(repeated.table.iloc[0], people, "volume ~ group", "group[T.patient]")
    heights = pd.DataFrame(outward(study, True)).groupby(study.subjects.owner.to_numpy()).mean()
    first, second = (heights[people.group == name] for name in ("patient", "control"))
    expected = cohens_d(first.mean() - second.mean(), first, second)
    assert repeated.tests.query("level == 'displacement'").cohens_d.to_numpy() == pytest.approx(expected.to_numpy())


def test_numbers_and_changes_within_individuals(study):
    table = morphfield.compare(study, test=["age", "visit"], within="none", **QUICK).table
    slope = table.iloc[0]
    assert slope.effect == pytest.approx(smf.ols("volume ~ age", study.subjects).fit().params["age"])
    assert (slope.n, slope["mean"]) == (COUNT, pytest.approx(study.subjects.volume.mean())) and np.isnan(slope.cohens_d)
    change = morphfield.compare(study, test="visit", within="owner", **QUICK).table.iloc[0]
    assert_row(change, study.subjects, "volume ~ visit + C(owner)", "visit[T.late]", "visit")
    assert list(morphfield.compare(study, test="group", adjust="size", **QUICK).table.measure) == ["shape"]


def test_three_groups_name_the_pair_and_the_direction_and_write_gifti(study, tmp_path):
    result = morphfield.compare(study, test="stage", output=tmp_path / "result", **QUICK)
    row = result.table.query("measure == 'volume' and contrast == 'late − control'").iloc[0]
    assert_row(row, study.subjects, "volume ~ stage", "stage[T.late]", "stage")
    assert result.tests.cohens_d.isna().all() and row.p_overall == result.tests.query("level == 'volume'").p.item()
    assert "inward at its peak (late − " in result.summary["finding"]
    points = nibabel.load(tmp_path / "result/gifti/mean.surf.gii").agg_data("pointset")
    effects = nibabel.load(tmp_path / "result/gifti/displacement late − control.effect.func.gii").agg_data()
    expected = result.pairwise.query("level == 'displacement' and contrast == 'late − control'").effect
    assert len(points) == len(effects) and effects == pytest.approx(expected.to_numpy(), rel=1e-5)


def test_each_side_of_a_pair_is_tested_by_itself(study):
    table = study.covariates.assign(subject=study.covariates.owner.astype(str), side=["left", "right"] * (COUNT // 2))
    paired = replace(study, is_paired=True, covariates=table)
    result = morphfield.compare(paired, test="group", **QUICK)
    assert "sides are averaged" in result.summary["finding"]
    volumes = result.table.query("measure == 'volume'").set_index("side")
    assert list(volumes.index) == ["both", "left", "right"]
    for side, rows in paired.subjects.groupby("side"):
        assert_row(volumes.loc[side], rows, "volume ~ group", "group[T.patient]")
    assert volumes.effect["both"] == pytest.approx(volumes.effect[["left", "right"]].mean())
    for options in ({"test": "side"}, {"test": "group", "within": "none"}, {"test": "group", "where": "side=left"}):
        assert "sides are averaged" not in morphfield.compare(paired, **options, **QUICK).summary["finding"]


def test_stored_measures_have_rows_unless_they_are_in_the_design(study):
    landmarks = {name: Place((point,), (1.0,), 0.1) for name, point in (("base", 0), ("tip", 50))}
    recipes = Measures({}, {"span": Recipe("distance", ("base", "tip"), {})})
    measured = replace(study, annotations=Annotations(landmarks, recipes=recipes))
    table = morphfield.compare(measured, test="group", adjust="age", **QUICK).table.set_index("measure", drop=False)
    assert_row(table.loc["span"], measured.subjects, "span ~ group + age", "group[T.patient]")
    assert "span" not in set(morphfield.compare(measured, test="group", adjust="span", **QUICK).table.measure)


def test_an_object_of_a_complex_has_the_shape_test_that_it_has_alone(tmp_path):
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[:40, :70]

    def ellipse(centre):
        return ((rows - 20) / rng.uniform(7, 10)) ** 2 + ((columns - centre) / rng.uniform(11, 15)) ** 2 < 1

    pictures = by_id([ellipse(18) + 2 * ellipse(52) for _ in range(8)])
    options = {"label": {"a": 1, "b": 2}, "points": 24, "method": "equal", "progress": False}
    study = morphfield.build(pictures, table=covariates(8), **options)
    together = morphfield.compare(study, test="group", **QUICK).table.query("object == 'b'").set_index("measure")
    alone = morphfield.compare(study.part("b"), test="group", **QUICK).table.set_index("measure")
    assert together.loc[alone.index, ["effect", "p"]].to_numpy() == pytest.approx(alone[["effect", "p"]].to_numpy())
    with pytest.raises(InputError, match="these are outlines"):
        morphfield.export(study, to="gifti", output=tmp_path / "export")


def test_a_landmark_is_said_to_move_its_way_and_has_no_gifti(tmp_path):
    rng, angles = np.random.default_rng(0), np.arange(10) * np.pi / 5
    points = np.column_stack([20 * np.cos(angles), 10 * np.sin(angles)]) + rng.normal(0, 0.1, (COUNT, 10, 2))
    points[2::3, 0, 0] += 2
    study = morphfield.build(by_id(list(map(Points, points))), table=covariates(), method="given", progress=False)
    result = morphfield.compare(study, test="stage", output=tmp_path / "result", **QUICK)
    move = (result.means["late"] - result.means["control"])[0]
    assert abs(move[0]) > abs(move[1]) and not (tmp_path / "result/gifti").exists()
    assert f"to the {'right' if move[0] > 0 else 'left'} (late − " in result.summary["finding"]
    with pytest.raises(InputError, match="GIFTI holds surfaces"):
        morphfield.export(study, to="gifti", output=tmp_path / "export")
    assert not (tmp_path / "export").exists()


def test_gifti_is_in_ras_and_winds_outward(study, tmp_path):
    ((name, item),) = study.objects.items()
    space = replace(study.space, space="LPS")
    records = tuple(replace(record, coordinates=space) for record in item.records)
    region = 1.0 * (study.model.mean[:, 0] > 0)
    study = replace(
        study,
        space=space,
        objects={name: replace(item, records=records)},
        annotations=replace(study.annotations, arrays={"half <1>": region}),
    )
    morphfield.export(study, to="gifti", output=tmp_path / "out")
    points, triangles = nibabel.load(tmp_path / "out/subjects/s03.surf.gii").darrays
    assert (points.data.dtype, triangles.data.dtype, points.coordsys.dataspace) == (np.float32, np.int32, 1)
    assert points.data == pytest.approx(study.points["s03"] * [-1, -1, 1], rel=1e-6)
    assert np.linalg.det(points.data[triangles.data]).sum() / 6 == pytest.approx(study.subjects.volume["s03"], rel=0.01)
    heights = nibabel.load(tmp_path / "out/values/displacement/s03.shape.gii").agg_data("shape")
    assert heights == pytest.approx(outward(study, True)[3], rel=1e-5)
    labels = nibabel.load(next((tmp_path / "out/painted").iterdir()))
    assert (labels.agg_data("label") == region).all() and labels.labeltable.get_labels_as_dict()[1] == "half <1> 1"
