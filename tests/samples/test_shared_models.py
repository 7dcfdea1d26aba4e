"""`export --to model`: nothing of a subject is in it, and it still serves new ones."""

from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from support import beans, by_id, fins, mirror, run, snapshot, write_outlines

import morphfield
from morphfield.errors import InputError
from morphfield.geometry.arrays import lengths, rms_radius
from morphfield.geometry.outline import Outline
from morphfield.geometry.plane import Plane
from morphfield.geometry.procrustes import preshapes, turned_onto
from morphfield.geometry.raster import inside, voxelised
from morphfield.geometry.shape import enclosed
from morphfield.geometry.volume import Volume
from morphfield.grooming.groomed import Groomed
from morphfield.regions.ends import boundary_of
from morphfield.regions.region import Region, clipped
from morphfield.storage.shared_model import allowed
from morphfield.synthetic.cohorts import bean
from morphfield.synthetic.parts import raggedly_cut


def shared(study, folder):
    morphfield.export(study, to="model", output=folder)
    return morphfield.load(folder)


def arrays_in(folder):
    found = {}
    with h5py.File(folder / "model.h5") as file:
        file.visititems(lambda name, entry: found.update({name: entry[()]}) if hasattr(entry, "dtype") else None)
    return {name: np.asarray(array) for name, array in found.items() if np.asarray(array).dtype.kind == "f"}


def distance(points, other):
    return np.linalg.norm(turned_onto(preshapes(points), preshapes(other), None) - preshapes(other))


def assert_holds_nobody(folder, study):
    """No number is one of a subject's, and no array of points is much nearer to a subject than the mean is."""
    own = [study.whole.scores, study.whole.column("size"), *study.points.values()]
    own += [part for item in study.objects.values() if item.medial for part in item.medial.atoms.parts[:1]]
    own = np.concatenate([values.ravel() for values in own])
    for name, array in arrays_in(folder).items():
        assert not np.isin(array[array != np.round(array, 3)], own).any(), name
        for item in study.objects.values():
            if array.size and array.size % item.model.mean.size == 0 and array.any():
                nearest = min(distance(points, item.model.mean) for points in item.points)
                for shape in array.reshape(-1, *item.model.mean.shape):
                    assert min(distance(points, shape) for points in item.points) > 0.6 * nearest, name


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The folder of a study with secrets in its ids, its paths and its table, and of its shared model."""
    root = tmp_path_factory.mktemp("SECRETward")
    shapes = fins(24)
    write_outlines(root / "in", [mirror(shapes[0]), *shapes[1:]])
    for path in (root / "in").iterdir():
        path.rename(path.with_name(f"SECRET{path.name}"))
    (root / "in" / "SECRETbroken.csv").write_text("x,y\n")
    table = pd.DataFrame(
        {"id": [f"SECRET{id_}" for id_ in by_id(shapes)], "SECRETname": [f"SECRET{k}" for k in range(24)]}
    )
    table = table.assign(hand=["SECRETleft"] + ["SECRETright"] * 23, age=np.arange(24.0))
    morphfield.build(root / "in", table=table, mirror="hand=SECRETleft", person="SECRETname", output=root / "study")
    morphfield.update(root / "study", exclude="SECRETs23", output=root / "study")
    assert run("export", root / "study", "--to", "model", "-o", root / "shared").exit_code == 0
    return root / "study", root / "shared"


def test_no_id_path_cell_or_shape_is_in_the_files(planted):
    study, model = planted
    files = snapshot(model)
    assert sorted(map(str, files)) == ["model.h5", "summary.json"]
    assert b"SECRET" in (study / "model.h5").read_bytes()
    assert not any(b"secret" in contents.lower() for contents in files.values())
    assert_holds_nobody(model, morphfield.load(study))


def test_all_its_means_are_one_so_that_no_difference_is_a_subject(planted):
    item = morphfield.load(planted[1]).objects["shape"]
    assert distance(item.atlas.template.points, item.model.mean) < 1e-9
    assert distance(item.atlas.reference.mean, item.model.mean) < 1e-9 and not item.atlas.reference.shapes.rank


def test_an_entry_that_is_not_named_is_not_written():
    entries = {"ids": "a", "objects": {"0": {"name": "b", "points": 1, "later": {"mean": 2}, "model": {"mean": 3}}}}
    assert allowed(entries) == {"objects": {"0": {"name": "b", "model": {"mean": 3}}}}


def test_it_loads_fits_completes_samples_and_plots(planted, tmp_path):
    study, model = map(morphfield.load, planted)
    modes = len(model.model.variances)
    assert not model.ids and "23 individuals" in repr(model) and 0 < modes < 8 and model._repr_html_()
    assert np.array_equal(model.model.modes, study.model.modes[:modes])
    new = by_id(fins(3, seed=5))
    new["s02"] = mirror(new["s02"])
    by_study, by_model = morphfield.fit(study, new), morphfield.fit(planted[1], new, output=tmp_path / "fit")
    assert list(by_model.mirrored) == [False, False, True] and morphfield.load(tmp_path / "fit").ids == tuple(new)
    assert not any(b"stand-in" in contents for contents in snapshot(tmp_path / "fit").values())
    for id_, points in by_study.points.items():
        assert lengths(by_model.points[id_] - points).mean() < 0.02 * rms_radius(points)
    whole = new["s00"]
    part = Outline(whole.points[: 3 * len(whole.points) // 4], closed=False)
    completed = morphfield.fit(model, {"part": part}, partial=True).points["part"]
    assert whole.distances(completed).mean() < 0.03 * rms_radius(completed)
    assert run("sample", planted[1], "--count", 3, "-o", tmp_path / "samples").exit_code == 0
    assert morphfield.sample(model, scores=[2])[0] == pytest.approx(study.model.instance([2]))
    assert run("plot", planted[1], "-o", tmp_path / "figures", "--format", "svg").exit_code == 0


@pytest.mark.parametrize(
    "command",
    [
        "compare --test age",
        "classify --target hand",
        "covary --against age",
        "asymmetry",
        "transfer FILE --from mean",
        "update FILE",
        "export --to csv",
        "export --to model",
        "fit FILE --adjust age",
        "sample --at age=3",
    ],
)
def test_what_needs_subjects_says_so(planted, tmp_path, command):
    file = write_outlines(tmp_path / "in", fins(1)) / "s00.csv"
    name, *rest = [file if word == "FILE" else word for word in command.split()]
    result = run(name, planted[1], *rest, "-o", tmp_path / "out")
    assert result.exit_code == 2 and "a shared model holds none" in " ".join(result.output.split())
    assert not (tmp_path / "out" / "summary.json").exists()


def test_ten_individuals_are_needed_and_rows_do_not_count(fin_study, tmp_path):
    study = morphfield.load(fin_study)
    assert morphfield.sample(shared(study, tmp_path / "ten"), count=2).shape[0] == 2
    paired = replace(study, settings=replace(study.settings, person="group"))
    with pytest.raises(InputError, match="2 individuals"):
        shared(paired, tmp_path / "two")
    assert not (tmp_path / "two").exists()


def test_typicality_is_calibrated_on_landmarks_that_are_not_gaussian(tmp_path):
    rng = np.random.default_rng(0)
    mean, factors = rng.normal(0, 10, (12, 3)), rng.normal(size=(15, 12, 3)) / np.arange(2, 17)[:, None, None]

    def cohort(count):
        shapes = mean + np.tensordot(rng.standard_t(4, (count, 15)), factors, 1) + rng.normal(0, 0.03, (count, 12, 3))
        return by_id(shapes * rng.lognormal(0, 0.1, (count, 1, 1)))

    study = morphfield.build(cohort(90), kind="landmarks", include="all")
    fitted = morphfield.fit(shared(study, tmp_path), cohort(150), include="all")
    assert_holds_nobody(tmp_path, study)
    for chances in (fitted.measures[name] for name in ("typicality", "typicality_shape", "typicality_local")):
        assert np.mean(chances < 0.05) < 0.11 and np.mean(chances < 0.5) == pytest.approx(0.5, abs=0.15)


def test_a_medial_model_is_shared(medial_study, tmp_path):
    study, model = morphfield.load(medial_study), shared(medial_study, tmp_path / "shared")
    assert_holds_nobody(tmp_path / "shared", study)
    assert model.medial.mean_thickness == pytest.approx(study.medial.mean_thickness, rel=0.05)
    new = beans(1, seed=4)[0]
    fitted = morphfield.fit(model, {"new": new})
    assert fitted.subjects.medial_error["new"] < 0.1 and 0 < fitted.subjects.typicality_atom["new"] <= 1
    assert morphfield.sample(model, count=1, output=tmp_path / "samples").shape == (1, 300, 3)
    truth = voxelised(new)
    assert (morphfield.segment(model, {"new": truth}, probabilities=True).mask("new").values != truth.values).sum() < (
        0.15 * truth.values.sum()
    )


def two_sides(fin, rng):
    """Labels 1 and 2 are a fin and its mirror image, and 3 and 4 a disc under each."""
    grid = Volume(np.zeros((130, 130), np.uint8), np.eye(2), np.zeros(2))
    halves = []
    for label in (1, 2):
        half = label * inside(fin.moved(fin.points * rng.normal(1, 0.01, 2) + [62, 50]), grid).astype(np.uint8)
        half[np.hypot(*(np.indices(half.shape) - np.array([67, 100])[:, None, None])) < rng.normal(14, 1)] = label + 2
        halves.append(half)
    return np.vstack([halves[0], halves[1][::-1]]).T


def test_a_complex_of_pairs_is_shared_and_one_side_predicts_the_other(tmp_path, rng):
    *pictures, new = (two_sides(fin, rng) for fin in fins(11))
    study = morphfield.build(by_id(pictures), pair=["fin=1,2", "disc=3,4"], points=40, method="equal")
    model = shared(study, tmp_path)
    assert_holds_nobody(tmp_path, study)
    whole = morphfield.fit(model, {"new": new})
    assert model.shared.individuals == 10 and whole.mirrored.sum() == 1
    half = morphfield.fit(model, {"new": new * (new % 2)}, partial=True)
    truth = whole.points["new_right"]
    assert KDTree(truth).query(half.points["new_right"])[0].mean() < 0.1 * rms_radius(truth)


def test_ragged_scans_are_cut_to_the_mean_of_their_shared_part(rng):
    down = np.array([0, 0, -1.0])
    part, scan = (raggedly_cut(bean(subdivisions=4), rng, down, share) for share in (0.5, 0.2))
    region = Region(boundary_of(scan), painted=np.ones(1), at_border=np.zeros(1, bool)).on_mean(part)
    assert scan.area > 1.3 * part.area
    assert region.cut_from(Groomed.of(scan), True).shape.area == pytest.approx(part.area, rel=0.15)


def test_a_region_moves_from_its_subject_to_the_mean():
    host, other = fins(2)
    along = boundary_of(host).principal_axes[-1]
    plane = Plane(along * np.quantile(host.points @ along, 0.7), along)
    region = Region(boundary_of(host), (plane,))
    moved = region.on_mean(clipped(fins(3)[2], plane))
    assert np.median(host.distances(moved.host.points)) > 0.1
    areas = [enclosed(cutter.cut_from(Groomed.of(other), True).shape) for cutter in (region, moved)]
    assert areas[1] == pytest.approx(areas[0], rel=0.05)
    with pytest.raises(InputError, match="painted on one subject"):
        Region(region.host, painted=np.ones(len(region.host.points))).on_mean(other)


def test_samples_of_a_model_with_no_modes_say_why_they_are_alike(rng, tmp_path):
    base = fins(1)[0].points[::6]
    noise = morphfield.build(by_id(base + rng.normal(0, 0.5, (10, *base.shape))), kind="landmarks")
    measures = {"measures": {"bend": {"angle": ["a", "b", "c"]}}}
    study = morphfield.update(noise, corrections={"landmarks": {"a": 0, "b": 15, "c": 30}}, measures=measures)
    assert not len(shared(study, tmp_path / "shared").model.variances)
    assert "every sample has the mean shape" in run("sample", tmp_path / "shared", "-o", tmp_path / "samples").output
    with pytest.raises(InputError, match="kept no modes"):
        morphfield.sample(tmp_path / "shared", at={"bend": study.measured.bend.max()})
