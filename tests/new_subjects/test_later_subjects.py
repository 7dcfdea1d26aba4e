"""A subject that comes later is read and registered as the build's were."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from support import beans, by_id, fins, mirror, transfer_error

import morphfield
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


@pytest.mark.parametrize(("dim", "count", "points"), [(2, 14, 128), (3, 8, 300)])
def test_images_guide_a_later_subject_as_they_did_the_cohort(dim, count, points):
    subjects = textured_ovals(np.random.default_rng(0), count, dim, slip=0.3)
    shapes, images = (by_id(getattr(each, part) for each in subjects) for part in ("shape", "image"))
    study, truth = morphfield.build(shapes, images=images, points=points), [each.landmarks for each in subjects]
    later = morphfield.fit(study, shapes, images=images)
    assert transfer_error(later, truth).mean() < 1.2 * transfer_error(study, truth).mean()


def test_fitted_subjects_do_not_inherit_the_studys_quality(fin_study):
    fitted = morphfield.fit(fin_study, fins(2, seed=4))
    assert not {"quality", "quality_of_equal", "costs", "timings"} & set(fitted.summary)
    with pytest.raises(InputError, match="no quality curves"):
        _ = fitted.quality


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
        (drawn,) = _input_of(study, id_, None).shapes.values()
        assert drawn.distances(study.points[id_]).mean() < 0.2
