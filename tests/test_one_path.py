"""However a subject comes in, it is read and registered in one way."""

import inspect
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import beans, by_id, fins, mirror, run, transfer_error, write_outlines

import morphfield
from morphfield.cli.main import app
from morphfield.cohort.spaces import HALF_TURN
from morphfield.correspondence.outlines.image_start import MATCH_STEPS
from morphfield.errors import InputError
from morphfield.geometry.arrays import lengths, rms_radius
from morphfield.geometry.raster import voxelised
from morphfield.grooming.subject import SCANNER
from morphfield.io.formats import write_shape
from morphfield.plot.subjects import _input_of
from morphfield.synthetic.images import textured_ovals


def two_objects(count):
    rows = zip(fins(count), fins(count, seed=1), strict=True)
    return [{"upper": one, "lower": other.moved(0.7 * other.points + np.array([10, 70]))} for one, other in rows]


@pytest.mark.parametrize(
    ("subjects", "options"),
    [
        (fins(12), {}),
        (fins(12), {"method": "equal"}),
        ([fin.points[:200] for fin in fins(12)], {"open": True}),
        ([*fins(9), *map(mirror, fins(3, seed=1))], {}),
        (fins(12), {"method": "given"}),
        (two_objects(8), {}),
        ([*beans(7), mirror(beans(1, seed=1)[0])], {"points": 300}),
    ],
    ids=["outlines", "equal", "open", "both hands", "given", "complex", "surfaces"],
)
def test_a_subject_registered_later_gets_the_points_it_had_in_the_build(subjects, options):
    study = morphfield.build(by_id(subjects), **options)
    later = morphfield.fit(study, by_id(subjects))
    assert later.subjects.mirrored.tolist() == study.subjects.mirrored.tolist()
    # Equal steps start where the elastic match does, which is known to half a step along an outline 7 radii long.
    share = 7 / 2 / MATCH_STEPS if options.get("method") == "equal" else 0.01
    for id_, points in study.points.items():
        assert lengths(later.points[id_] - points).mean() < share * rms_radius(points)


@pytest.mark.parametrize("name", app.commands)
def test_the_command_line_and_python_have_the_same_options_and_defaults(name):
    def plain(value):
        return None if value is None or value == () else str(value)

    arguments = dict(
        inspect.signature(morphfield.plot.save if name == "plot" else getattr(morphfield, name)).parameters
    )
    arguments.pop("progress", None)
    command = app.commands[name]
    parsed = command.make_context(name, [], resilient_parsing=True).params
    assert set(parsed) == set(arguments)
    for option in command.params:
        if not option.required:
            assert plain(parsed[option.name]) == plain(arguments[option.name].default), option.name


@pytest.mark.parametrize(("dim", "count", "points"), [(2, 14, 128), (3, 8, 300)])
def test_images_guide_a_later_subject_as_they_did_the_cohort(dim, count, points):
    subjects = textured_ovals(np.random.default_rng(0), count, dim, slip=0.3)
    shapes, images = (by_id(getattr(each, part) for each in subjects) for part in ("shape", "image"))
    study, truth = morphfield.build(shapes, images=images, points=points), [each.landmarks for each in subjects]
    later = morphfield.fit(study, shapes, images=images)
    assert transfer_error(later, truth).mean() < 1.2 * transfer_error(study, truth).mean()


def test_the_transformer_takes_every_option_of_a_build(tmp_path):
    wanted = set(inspect.signature(morphfield.build).parameters) - {"inputs", "output"}
    assert set(morphfield.ShapeModel().get_params()) == wanted | {"n_modes", "size"}
    paths = sorted(write_outlines(tmp_path, [*fins(5), mirror(fins(1, seed=1)[0])]).iterdir())
    table = pd.DataFrame({"id": [path.stem for path in paths], "side": list("LLLLLR")})
    model = morphfield.ShapeModel(2, table=table, mirror="side=R", keep_size=True, exclude="s00", points=32)
    assert model.fit_transform(paths).shape == (6, 3) and model.study_.mirrored.tolist() == [False] * 4 + [True]


def test_a_message_names_an_argument_in_python_and_a_flag_on_the_command_line(outlines, tmp_path):
    with pytest.raises(InputError, match="`method='given'` keeps the points that the files have; leave out `points`"):
        morphfield.build(outlines, method="given", points=9)
    said = run("build", outlines, "--method", "given", "--points", 9, "-o", tmp_path / "study").stderr
    assert "--method given keeps the points that the files have; leave out --points" in said


def test_no_message_in_the_library_names_a_flag():
    for path in Path(morphfield.__file__).parent.rglob("*.py"):
        if path.parent.name not in {"cli", "options"}:
            assert not re.search(r"(?<![\w-])--[a-z]", path.read_text(encoding="utf-8")), path


def test_fitted_subjects_do_not_inherit_the_studys_quality(fin_study):
    fitted = morphfield.fit(fin_study, fins(2, seed=4))
    assert not {"quality", "quality_of_equal", "costs", "timings"} & set(fitted.summary)
    with pytest.raises(InputError, match="no quality curves"):
        _ = fitted.quality


def test_a_study_knows_who_is_one_person(tmp_path):
    table = pd.DataFrame({"id": list(by_id(range(6))), "Rat": ["a", "b", "A", "c", None, None], "age": range(6)})
    morphfield.build(by_id(fins(6)), table=table, person="rat", method="given", output=tmp_path)
    study = morphfield.load(tmp_path)
    assert study.persons.tolist() == [0, 1, 0, 2, 3, 4] and study.summary["settings"]["person"] == "Rat"
    with pytest.raises(InputError, match="no column 'mouse'"):
        morphfield.build(by_id(fins(6)), table=table, person="mouse")


def test_categories_and_dates_keep_their_types(tmp_path):
    days = pd.to_datetime(["2020-01-31", None, *["2021-02-01"] * 6])
    table = pd.DataFrame(
        {
            "id": list(by_id(range(8))),
            "stage": pd.Categorical(["mild", "severe", "early", "mild"] * 2, ["severe", "mild", "early", "late"], True),
            "site": pd.Categorical([3, 1, 2, 3] * 2),
            "day": days,
            "local": days.tz_localize("Europe/Zurich"),
        }
    )
    built = morphfield.build(by_id(fins(8)), table=table, method="given", output=tmp_path)
    for study in (built, morphfield.load(tmp_path)):
        pd.testing.assert_frame_equal(
            study.covariates, table.set_index("id"), check_index_type=False, check_column_type=False
        )
        assert morphfield.compare(study, test="stage", permutations=19).summary["contrasts"][0] == "mild − severe"
        assert morphfield.compare(study, test="site", permutations=19).summary["contrasts"][0] == "2 − 1"


def test_segment_reads_arrays_as_build_does():
    masks = [voxelised(fin).values.T for fin in fins(6)]
    study, coloured = morphfield.build(masks, scale=0.5, points=48), np.repeat(255 * masks[0][..., None], 3, axis=2)
    sizes = morphfield.segment(study, [masks[0], coloured], probabilities=True).subjects["size"]
    np.testing.assert_allclose(sizes, study.subjects["size"]["0"], rtol=0.03)


def test_a_plain_volume_is_in_pixels_for_every_command(medial_study):
    mask = voxelised(beans(1)[0]).values
    study = replace(morphfield.load(medial_study), space=SCANNER)
    assert morphfield.check([mask]).unit.item() == "px"
    for command in (morphfield.fit, partial(morphfield.segment, probabilities=True)):
        with pytest.raises(InputError, match="is in pixels and the study is not"):
            command(study, [mask])


def test_transfer_and_plot_read_a_cohort_of_mixed_spaces_as_the_build_did(tmp_path, caplog):
    for k, mesh in enumerate(beans(5)):
        write_shape(tmp_path, f"s{k}", mesh.transformed(HALF_TURN) if k < 2 else mesh, "RAS" if k < 2 else "LPS")
    study = morphfield.build(tmp_path, points=150)
    caplog.clear()
    carried = morphfield.transfer(study, {"tip": study.model.mean[7]}, subject="mean")
    assert "moved or changed" not in caplog.text
    for id_, mesh in zip(study.ids, beans(5), strict=True):
        assert mesh.distances(carried.landmarks.loc[id_].to_numpy()).max() < 1e-4
        assert _input_of(study, id_, None)[0].distances(study.points[id_]).mean() < 0.2
