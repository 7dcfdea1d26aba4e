"""Chains of atoms on outlines, and fields that keep to legal figures."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from support import by_id, mirror, run, slab, slope

import morphfield
from morphfield import Atoms, Figure, Outline
from morphfield.gaussian.graph import Graph
from morphfield.gaussian.markov import MarkovField, ModalField
from morphfield.geometry.raster import inside, voxelised
from morphfield.medial.chains import chain_through
from morphfield.medial.clearance import Clearance
from morphfield.medial.slopes import Slopes
from morphfield.medial.tree import FigureTree
from morphfield.models.atom_fields import atom_level
from morphfield.models.legal_fields import held_legal
from morphfield.models.node_fields import flexible_field
from morphfield.models.residues import Parent


def worm(bend, waist, taper):
    """The envelope of discs along an arc, and the function that gives their centres and radii."""

    def discs(s):
        return np.column_stack([np.sin(bend * s), np.cos(bend * s)]) * 40 / bend, 8 + taper * s - waist * np.exp(
            -8 * s**2
        )

    hubs, radii = discs(np.linspace(-1, 1, 400))
    steps = np.gradient(hubs, axis=0) @ [1, 1j]
    angles = np.arccos(-np.gradient(radii) / np.abs(steps))
    turns = [
        angles,
        np.linspace(angles[-1], -angles[-1], 30)[1:-1],
        -angles[::-1],
        np.linspace(-angles[0], angles[0] - 2 * np.pi, 30)[1:-1],
    ]
    at = np.concatenate([np.arange(400), np.full(28, 399), np.arange(400)[::-1], np.zeros(28, int)])
    points = hubs[at] @ [1, 1j] + radii[at] * steps[at] / np.abs(steps[at]) * np.exp(1j * np.concatenate(turns))
    return Outline(np.column_stack([points.real, points.imag])), hubs, radii


@pytest.fixture(scope="module")
def worms(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("worms")
    made = by_id(worm(rng.normal(0.9, 0.08), rng.normal(1 + 2 * (k % 2), 0.3), rng.normal(2, 0.2)) for k in range(16))
    shapes = {id_: mirror(own[0]) if id_ == "s03" else own[0] for id_, own in made.items()}
    table = pd.DataFrame(
        {"id": list(made), "group": list("ab" * 8), "hand": ["R" if id_ == "s03" else "L" for id_ in made]}
    )
    morphfield.build(shapes, table=table, medial=True, mirror="hand=R", output=folder)
    return morphfield.load(folder), made, folder


def test_the_known_axis_and_radii_come_back(worms):
    study, made, folder = worms
    for id_, (_, hubs, radii) in made.items():
        atoms = pd.read_csv(folder / "atoms" / f"{id_}.csv")[2:-2]
        distances = np.linalg.norm(
            atoms[["x", "y"]].to_numpy()[:, None] - hubs * [-1 if id_ == "s03" else 1, 1], axis=2
        )
        assert distances.min(axis=1).max() < 0.25 and study.figures[id_].is_legal
        assert np.allclose(atoms.r, radii[distances.argmin(axis=1)], rtol=0.02)


def test_a_chain_has_the_levels_and_coordinates_of_a_slab(worms, rng):
    study = worms[0]
    for id_ in ("s00", "s03"):
        rebuilt = study.hierarchy.rebuild(study.residues[id_])["shape"]
        assert np.allclose(rebuilt.detailed.points, study.medial.detailed(study.ids.index(id_)).points, atol=1e-7)
        assert list(study.multiscale.log_density(study.residues[id_])) == ["complex", "atom", "boundary", "total"]
        figure = study.figures[id_]
        points = figure.atoms.hubs + rng.uniform(-2, 2, figure.atoms.hubs.shape)
        assert np.allclose(figure.to_space(figure.from_space(points)), points, atol=1e-6)


def test_the_thinner_waist_is_found_and_samples_are_drawn(worms, tmp_path):
    study, _, folder = worms
    assert run("compare", folder, "--test", "group", "--permutations", 499, "-o", tmp_path / "groups").exit_code == 0
    thickness = pd.read_csv(tmp_path / "groups/tests.csv").query("level == 'thickness'")
    peak = thickness.loc[thickness.effect.idxmin()]
    assert peak.p_corrected < 0.05 and peak.effect == pytest.approx(-4, abs=0.7) and 6 <= peak.place <= 9
    morphfield.sample(study, count=30, output=tmp_path / "samples")
    assert pd.read_csv(tmp_path / "samples/subjects.csv").area.mean() == pytest.approx(
        study.subjects.area.mean(), rel=0.05
    )
    assert run("export", folder, "--to", "m3d", "-o", tmp_path / "m3d").exit_code == 2


def test_new_outlines_and_masks_get_chains(worms):
    study, (outline, _, _) = worms[0], worm(0.85, 2, 2)
    assert morphfield.fit(study, [outline]).subjects.medial_error.item() < 0.02
    mask = voxelised(outline, 0.5)
    found = morphfield.segment(study, [mask], probabilities=True)
    assert (inside(found.fitted.medial.detailed(0), mask) != mask.values).sum() < 0.05 * mask.values.sum()


@pytest.mark.parametrize("stretch", [1.02, 1.3])
def test_nearly_round_outlines_get_legal_chains(rng, stretch):
    turn = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    shapes = [np.column_stack([(stretch + each) * np.cos(turn), np.sin(turn)]) for each in rng.uniform(0, 0.05, 5)]
    study = morphfield.build(shapes, medial=True)
    assert all(figure.is_legal for figure in study.figures.values()) and study.subjects.medial_error.max() < 0.02


@pytest.mark.parametrize("dim", [2, 3])
def test_the_slopes_of_the_room_match_finite_differences(rng, dim):
    figure = slab(rng) if dim == 3 else chain_through(*(each[::40] for each in worm(0.9, 2, 2)[1:]))
    room, step = Clearance(figure, figure), rng.normal(size=(len(figure.atoms.radii), 3 * dim))
    count = len(figure.corners.margins)
    which = (np.arange(len(room.values)) < count) | (room.values < 0.95)

    def values(move):
        moved = Figure(figure.rows, figure.columns, figure.atoms.moved_by(Atoms.exp(move)))
        return np.append(moved.corners.volumes * figure.corners.scales, Clearance(moved, figure).values[count:])[which]

    assert np.allclose(
        room.slopes(Slopes.of(figure), which) @ step.ravel(), slope(values, 0 * step, step), atol=0.01, rtol=0.01
    )


def test_a_held_field_is_the_dense_gaussian(rng):
    markov = MarkovField(Graph(6, np.column_stack([np.arange(5), np.arange(1, 6)])), rng.uniform(1, 3, 11))
    modes, holds, values = rng.normal(size=(2, 6)), rng.normal(size=(3, 6)), rng.normal(size=6)
    field = ModalField(markov, modes, modes[:0], holds)
    covariance = np.linalg.inv(
        np.linalg.inv(np.linalg.inv(markov.precision.toarray()) + modes.T @ modes) + holds.T @ holds
    )
    assert field.log_density(values) == pytest.approx(multivariate_normal(cov=covariance).logpdf(values))
    assert np.allclose(np.cov(field.sample(rng, 100_000).T), covariance, atol=0.01)


def test_holds_keep_the_draws_legal(rng):
    parent = Parent(FigureTree((slab(None),)), np.zeros(0))
    level = atom_level(parent.tree)
    residues = level.unflat(level.flat(rng.normal(0, [0.35] * 3 + [0.12] * 6, (30, 24, 9))))
    loose = flexible_field(level, residues - residues.mean(axis=0), parent.taken_out)
    before, after = (
        np.mean([not parent.joined(np.zeros(0), own).is_sound for own in field.sample(rng, 100)])
        for field in (loose, held_legal(loose, parent.tree, residues, rng))
    )
    assert before > 0.3 and after <= 0.05
