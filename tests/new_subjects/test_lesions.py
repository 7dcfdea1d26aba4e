"""The test for lesions: its false alarms, its reach, and that words, numbers and pictures agree with it."""

import numpy as np
import pandas as pd
import pytest
from support import by_id, lumpy_beans

import morphfield
from morphfield.analysis.lesions import smoother, strongest, z_by_width
from morphfield.analysis.typicality import Population, Ranks
from morphfield.geometry.arrays import lengths
from morphfield.study.canvas import Canvas
from morphfield.study.subject_findings import subject_in_words

ANGLES = np.linspace(0, 2 * np.pi, 128, endpoint=False)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
EDGES = np.column_stack([np.arange(128), np.roll(np.arange(128), -1)])


def radii(rng, count):
    """Ragged, with heavy tails, and each as rough as its own scan."""
    orders = np.arange(2, 30)
    waves = np.cos(orders[:, None] * ANGLES + rng.uniform(0, 7, (count, len(orders), 1)))
    amplitudes = 0.03 * rng.standard_t(5, (count, len(orders), 1)) / orders[:, None] ** 1.5
    return 1 + (amplitudes * waves).sum(axis=1) * rng.lognormal(0, 0.3, (count, 1))


def bump(width):
    return np.exp(-((ANGLES - np.pi) ** 2) / (2 * width**2))


def outlines(rows):
    return by_id(10 * row[:, None] * CIRCLE for row in rows)


def test_smoothing_has_the_stated_width():
    kernel = smoother(CIRCLE, EDGES, 0.2)(np.eye(128)[[64]])[0]
    assert kernel.sum() == pytest.approx(1) and kernel @ (ANGLES - np.pi) ** 2 == pytest.approx(0.04, rel=0.01)


def test_the_limit_is_where_the_probability_is_reached(rng):
    for count in (8, 20, 200):
        ranks = Ranks.of(rng.gumbel(size=count), np.arange(count))
        assert ranks.typicality(np.array([ranks.limit(0.05)])) == pytest.approx(0.05)


@pytest.mark.parametrize("scans", [1, 3])
def test_one_healthy_subject_in_twenty_has_a_place_that_stands_out(rng, scans):
    chances, persons = [], np.repeat(np.arange(30), scans)
    for _ in range(16):
        rows = np.vstack([radii(rng, 30)[persons], radii(rng, 30)])
        rows += rng.normal(0, 0.001, rows.shape)
        population = Population(persons, np.zeros((len(rows), 0)))
        z = strongest(z_by_width(population, rows[..., None] * CIRCLE, CIRCLE, CIRCLE, EDGES), len(persons))
        chances.append(population.typicality(np.abs(z).max(axis=1)))
    assert 0.02 < np.mean(np.array(chances) < 0.05) < 0.08 and 0.42 < np.median(chances) < 0.58


def test_words_numbers_and_page_agree_on_every_subject(rng, tmp_path, monkeypatch):
    monkeypatch.setattr("morphfield.report.fit.MOST_DRAWN", 3)
    study, rows = morphfield.build(outlines(radii(rng, 50)), method="given"), radii(rng, 24)
    rows[:4] += 0.08 * bump(0.06)
    rows[4:8] -= 0.25 * bump(0.25)
    morphfield.fit(study, outlines(rows), include="all", output=tmp_path)
    fitted, table = morphfield.load(tmp_path), pd.read_csv(tmp_path / "subjects.csv", index_col="id")
    z, page = fitted.maps["z"], (tmp_path / "report.html").read_text(encoding="utf-8")
    assert table.stands_out[:8].all() and table.stands_out[8:].sum() <= 3
    assert (z[:4, 64] > table.z_limit.max()).all() and (z[4:8, 64] < -table.z_limit.max()).all()
    np.testing.assert_array_equal(fitted.maps["p_local"] < 0.05, np.abs(z) > table.z_limit.max())
    listing = page.partition('id="flagged"')[2].partition("</ul>")[0]
    for id_, row in table.iterrows():
        assert row.stands_out == (row.typicality_local < 0.05) == (row.peak_z > row.z_limit)
        assert ("No place on it stands out" in subject_in_words(Canvas.of(fitted), fitted, id_)) != row.stands_out
        assert (f"<li>{id_} " in listing) == (row.stands_out or row.unusual)


def test_a_small_cohort_says_that_it_cannot_tell(rng):
    study = morphfield.build(outlines(radii(rng, 12)), method="given")
    fitted = morphfield.fit(study, outlines(radii(rng, 1) + 0.1 * bump(0.1)), include="all")
    row = fitted.subjects.iloc[0]
    assert not row.stands_out and np.isnan(row.z_limit) and row.typicality_local == pytest.approx(1 / 13)
    assert "too small to tell" in subject_in_words(Canvas.of(fitted), fitted, fitted.ids[0])


@pytest.mark.parametrize("height", [3, 8])
def test_a_lump_does_not_show_on_the_far_side(height):
    *cohort, mesh = lumpy_beans(31, 0)
    distances = lengths(mesh.points - mesh.points[7])
    heights = height * np.exp(-(distances**2) / 18)
    lumpy = mesh.moved(mesh.points + heights[:, None] * mesh.vertex_normals[7])
    fitted = morphfield.fit(morphfield.build(by_id(cohort), method="given"), {"patient": lumpy}, include="all")
    marked = fitted.maps["p_local"][0] < 0.05
    assert marked[7] and distances[marked].max() < 12


def test_a_lump_is_found_on_its_own_object_of_a_complex(rng):
    def pair(first, second):
        return {"first": 10 * first[:, None] * CIRCLE, "second": 4 * second[:, None] * CIRCLE + [20, 0]}

    study = morphfield.build(by_id(map(pair, radii(rng, 30), radii(rng, 30))), method="given")
    first, second = radii(rng, 2)
    fitted = morphfield.fit(study, {"patient": pair(first, second + 0.15 * bump(0.1))}, include="all")
    marked = study.by_object(fitted.maps["p_local"][0] < 0.05)
    assert marked["second"][64] and not marked["first"].any()
