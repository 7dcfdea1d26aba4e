"""Whole shapes from landmarks, clouds, neighbours and other sides, with regions that hold what they say."""

import numpy as np
import pytest
from matplotlib import pyplot
from scipy.spatial.transform import Rotation
from support import beans, by_id, fins, landmark_table, mirror

import morphfield
from morphfield import plot
from morphfield.geometry.arrays import lengths, rms_radius
from morphfield.geometry.raster import inside
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.models.form_prior import FormPrior
from morphfield.new_subjects.completion import adjusted_to
from morphfield.study.subject_findings import given_in_words, predicted_points

MARKS = [5, 40, 200, 333, 470, 600]


@pytest.fixture(scope="module")
def cohort():
    """A study of both hands, and new subjects in any pose, of which every other is mirrored."""
    rng = np.random.default_rng(0)
    shapes = [each.moved(each.points * rng.lognormal(0, 0.1)) for each in beans(22)]
    shapes = [mirror(each) if k % 2 else each for k, each in enumerate(shapes)]
    new = [
        each.transformed(Similarity(Rotation.random(rng=rng).as_matrix(), 1.0, rng.normal(0, 300, 3)))
        for each in shapes[16:]
    ]
    study = morphfield.build(by_id(shapes[:16]), points=300)
    marked = landmark_table({id_: shape.points[MARKS] for id_, shape in by_id(shapes[:8]).items()})
    return study, marked, by_id(new), morphfield.fit(study, by_id(new))


def errors_and_cover(found, truth):
    errors = np.array([lengths(found.points[id_] - truth.points[id_]) for id_ in found.ids])
    return errors.mean(), (errors < found.maps["uncertainty"]).mean()


def test_landmarks_give_the_whole_in_their_own_frame_and_hand(cohort, tmp_path):
    study, marked, new, truth = cohort
    landmark_table({id_: shape.points[MARKS] for id_, shape in new.items()}).to_csv(tmp_path / "new.csv", index=False)
    found = morphfield.fit(study, tmp_path / "new.csv", partial=True, landmarks=marked, output=tmp_path / "out")
    error, cover = errors_and_cover(found, truth)
    assert list(found.mirrored) == list(truth.mirrored) and error < 0.6 and cover > 0.88
    assert set(found.subjects.given_landmarks) == {len(MARKS)}
    assert "was completed from 6 landmarks" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    figure = plot.subject(tmp_path / "out", "s00", views=["front"])
    assert "completed from 6 landmarks" in figure.get_suptitle() and "Blue was given" in figure.get_supxlabel()
    assert {text.get_text() for text in figure.axes[0].texts} & set(marked.landmark)
    pyplot.close(figure)


def test_landmarks_that_cannot_do_it_fail_with_the_cause(cohort, tmp_path):
    study, marked, new, _ = cohort
    places = new["s00"].points[MARKS]
    table = landmark_table(
        {"good": places, "two": places[:2], "flat": places[:3], "inches": places / 25.4, "odd": places}
    )
    table.loc[len(table) - 1, "landmark"] = "nose"
    table.to_csv(tmp_path / "new.csv", index=False)
    found = morphfield.fit(study, tmp_path / "new.csv", partial=True, landmarks=marked).subjects
    for id_, words in {
        "two": "too few",
        "flat": "`mirror`",
        "inches": "no plausible",
        "odd": "nose; it has l0, l1",
    }.items():
        assert found.status[id_] == "failed" and words in found.note[id_]
    assert found.status["good"] == "ok"


def test_a_cloud_with_no_order_gives_the_whole(cohort, rng):
    study, _, new, truth = cohort
    clouds = {id_: rng.permutation(new[id_].points)[:120] for id_ in ("s00", "s01")}
    found = morphfield.fit(study, clouds, partial=True)
    assert errors_and_cover(found, truth)[0] < 1
    assert given_in_words(found, "s00") == "a cloud of 120 points" and predicted_points(found, "s00").all()


def two_fins(size, seed, labels=(1, 2)):
    """A picture of a fin and of its mirror image, which is broader."""
    fin, grid = fins(1, seed)[0], Volume(np.zeros((420, 300), np.uint8), np.eye(2), np.array([-210.0, -150]))
    centre, radius = fin.centre_and_radius()
    one = fin.moved((fin.points - centre) * size * 40 / radius + [100, 0])
    for label, shape in zip((1, 2), (one, mirror(one.moved(one.points * [1, 1.25]))), strict=True):
        grid.values[inside(shape, grid)] = label * (label in labels)
    return grid


@pytest.mark.parametrize("options", [{"pair": "fin=1,2"}, {"label": ["a=1", "b=2"]}])
def test_one_side_or_one_object_gives_the_other(options, rng):
    sizes = rng.lognormal(0, 0.08, 17)
    study = morphfield.build(by_id(map(two_fins, sizes[:16], range(16))), **options)
    truth = morphfield.fit(study, {"x": two_fins(sizes[16], 99)})
    found = morphfield.fit(study, {"x": two_fins(sizes[16], 99, labels=(1,))}, partial=True)
    assert found.ids == truth.ids and errors_and_cover(found, truth)[0] < 2.5
    assert list(found.mirrored) == list(truth.mirrored)
    assert given_in_words(found, found.ids[-1]) == ("its other side" if "pair" in options else "100% of a")


def test_an_absent_object_is_not_observed_through_the_neighbour_that_it_touches(tmp_path, rng):
    def halves(labels):
        rows, columns = np.mgrid[-40:40, -60:60] / rng.normal([22, 45], 1.5)[:, None, None]
        image = (rows**2 + columns**2 < 1) * np.where(rows + 0.3 * columns**2 < 0.4, 1, 2)
        return Volume((image * np.isin(image, labels)).astype(np.uint8), np.eye(2), np.zeros(2))

    study = morphfield.build(by_id(halves((1, 2)) for _ in range(6)), label=["a=1", "b=2"], method="equal", points=48)
    found = morphfield.fit(study, {"x": halves((1,))}, partial=True, output=tmp_path)
    given, absent = found.by_object(found.maps["observed"][0]).values()
    assert given.mean() > 0.9 and not absent.any()
    assert "None of b was observed" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_covariate_sharpens_the_prior_and_noise_does_not_blunt_it(rng):
    ages, noise = rng.normal(size=(2, 40, 1))
    forms = fins(1)[0].resampled(30).points * (1 + 0.1 * ages[..., None]) + rng.normal(0, 0.1, (40, 30, 2))
    prior = FormPrior.of(forms, False)
    older, same = adjusted_to(prior, ages - 2), adjusted_to(prior, noise - 2)
    np.testing.assert_allclose(rms_radius(older.mean), 1.2 * rms_radius(fins(1)[0].resampled(30).points), rtol=0.01)
    assert older.spread < 0.3 * prior.spread and rms_radius(same.mean) == pytest.approx(prior.radius, rel=0.02)
