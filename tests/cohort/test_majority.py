"""What most of a cohort has decides how each subject is groomed."""

import logging

import numpy as np
import pytest
from scipy import ndimage
from support import by_id

import morphfield
from morphfield.errors import InputError
from morphfield.geometry.arrays import lengths
from morphfield.geometry.volume import Volume


def test_outlines_whose_ends_are_all_far_apart_are_open(rng):
    along = np.linspace(0, 1, 80)
    arcs = [np.column_stack([along, height * np.sin(3 * along)]) for height in rng.normal(0.4, 0.05, 6)]
    study = morphfield.build(arcs[:5])
    assert not study.shape(study.ids[0]).closed and not study.subjects.note.str.contains("ends").any()
    assert morphfield.fit(study, arcs[5:]).subjects.mean_gap.max() < 1e-3


def test_tips_that_touch_in_one_subject_are_parted(rng):
    x, y = np.indices((120, 120)) - 60.0
    rings = [(np.abs(np.hypot(x, y / rng.normal(1, 0.03)) - 35) < 8) for _ in range(6)]
    masks = [ring & ~((x > 0) & (np.abs(y) < 4)) for ring in rings]
    masks[0] |= (np.abs(x - 35) < 1) & (np.abs(y) < 5)
    subjects = morphfield.build(by_id(masks)).subjects
    assert "parted" in subjects.note["s00"] and subjects.area["s00"] == pytest.approx(subjects.area.median(), rel=0.1)


def test_a_cavity_that_most_have_closed_is_filled_in_the_rest(rng):
    places, masks = np.indices((44, 36, 32)).transpose(1, 2, 3, 0) - [22.0, 18, 16], []
    solids = [lengths(places / rng.normal([18, 14, 12], 0.5)) < 1 for _ in range(5)]
    masks = [solid & ~ndimage.binary_erosion(solid, iterations=3) for solid in solids]
    masks[0] &= ~((lengths(places[..., 1:]) < 1.5) & (places[..., 0] > 0))
    found = morphfield.check(by_id([Volume(mask, np.eye(3), np.zeros(3)) for mask in masks]))
    np.testing.assert_allclose(found.volume, np.sum(solids, axis=(1, 2, 3)), rtol=0.01)


def test_a_few_labels_are_merged_by_name_and_many_need_a_choice(caplog):
    caplog.set_level(logging.INFO, "morphfield")
    x, y = np.indices((60, 60)) - 30
    masks = {
        count: [(np.hypot(x, y / k) < 15) * (1 + (x + 30) // 4 % count) for k in (0.8, 1, 1.2)] for count in (2, 6)
    }
    morphfield.check(masks[2])
    assert "labels 1, 2 were merged" in caplog.text
    with pytest.raises(InputError, match=r"6 labels \(1, 2, 3, 4, 5, 6\).*label='all'"):
        morphfield.check(masks[6])
    assert list(morphfield.check(masks[6], label="all").area) == list(morphfield.check(masks[2]).area)
