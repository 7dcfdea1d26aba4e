"""Walls in thick slices, the labels beside them, and the visits of one individual."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import by_id, lumpy_beans, transfer_error

import morphfield
from morphfield import Volume
from morphfield.errors import InputError
from morphfield.geometry.arrays import lengths
from morphfield.geometry.contact import depths_in
from morphfield.geometry.raster import voxelised
from morphfield.geometry.similarity import Similarity, rotations_by
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.registration.pose import are_alike
from morphfield.synthetic.parts import heart_wall

WALL = GroomingSettings(labels=(2,))


def hearts(count, seed=0):
    rng = np.random.default_rng(seed)
    return tuple(zip(*(heart_wall(rng, rng.uniform(-np.pi, np.pi)) for _ in range(count)), strict=True))


def with_slices_moved(stack, first, pixels):
    values = stack.values.copy()
    values[..., first:] = np.roll(values[..., first:], pixels, axis=0)
    return replace(stack, values=values)


@pytest.mark.parametrize("thickness", [3.5, 6])
def test_a_thin_cup_in_thick_slices_is_one_piece_with_no_tunnel(rng, thickness):
    stack = heart_wall(rng, thickness=thickness)[0]
    wall = groom(stack, WALL)
    assert (wall.pieces, wall.genus, wall.findings) == (1, 0, ())
    assert wall.shape.signed_volume == pytest.approx((stack.values == 2).sum() * 18, rel=0.15)


def test_a_wall_that_lacks_a_slice_is_refused_with_that_cause(rng):
    stack = heart_wall(rng)[0]
    stack.values[..., 4] = 0
    with pytest.raises(InputError, match="slices cannot be joined"):
        groom(stack, WALL)


def test_a_jump_between_slices_is_put_right_unless_the_slices_are_kept():
    stacks = by_id(hearts(5)[0])
    jumped = stacks | {"s02": with_slices_moved(stacks["s02"], 5, 7)}
    true, mended, kept = (
        morphfield.build(cohort, label=2, points=400, method="equal", keep_slices=keep)
        for cohort, keep in ((stacks, False), (jumped, False), (jumped, True))
    )
    assert mended.subjects.note.str.contains("had jumped").tolist() == [False, False, True, False, False]
    assert not kept.subjects.note.str.contains("had jumped").any()
    assert true.shape("s02").distances(mended.points["s02"]).max() < 2
    assert true.shape("s02").distances(kept.points["s02"]).max() > 5


def test_a_step_that_the_whole_cohort_has_is_anatomy():
    stepped = by_id(with_slices_moved(stack, 5, 5) for stack in hearts(5)[0])
    assert not morphfield.check(stepped, label=2).note.str.contains("jumped").any()


def test_a_cohort_that_ends_at_the_edge_of_its_images_gets_one_note(caplog):
    table = morphfield.check(by_id(replace(stack, values=stack.values[..., 1:]) for stack in hearts(4)[0]), label=2)
    assert not table.note.str.contains("edge").any()
    assert sum("edge" in message for message in caplog.messages) == 1


@pytest.fixture(scope="module")
def turned_hearts(tmp_path_factory):
    stacks, ends = hearts(8)
    folder = tmp_path_factory.mktemp("hearts")
    morphfield.build(by_id(stacks), label=2, points=500, output=folder)
    return morphfield.load(folder), stacks, ends


def test_a_round_wall_faces_as_its_neighbour_does(turned_hearts):
    study, stacks, ends = turned_hearts
    alone = by_id(replace(stack, values=2 * (stack.values == 2)) for stack in stacks)
    assert 1 in study.summary["guiding_labels"]
    assert transfer_error(study, ends).max() < 0.15
    assert transfer_error(morphfield.build(alone, label=2, points=500), ends).mean() > 0.5


def test_a_wall_that_its_neighbour_posed_has_a_runner_up_that_can_be_taken(turned_hearts):
    study, stacks, _ = turned_hearts
    assert set(study.runners_up) == set(study.ids)
    other = study.runners_up["s03"]
    assert other.probability <= 1 - study.subjects.pose_probability["s03"] + 1e-6
    assert not are_alike(other.rotation, study.transforms["s03"].rotation)
    corrections = {"subjects": {"s03": {"pose": other.rotation.tolist()}}}
    after = morphfield.update(study, {"s03": stacks[3]}, corrections=corrections)
    assert are_alike(after.transforms["s03"].rotation, other.rotation)


def test_a_new_wall_follows_its_neighbour_and_is_fitted_without_one(turned_hearts, rng):
    study, _, ends = turned_hearts
    stack, true = heart_wall(rng, 2.5)
    new = morphfield.fit(study, {"whole": stack, "alone": replace(stack, values=2 * (stack.values == 2))})
    assert lengths(study.shape("s00").interpolation(ends[0]) @ new.points["whole"] - true).max() < 6
    assert new.shape("alone").distances(new.points["whole"]).mean() < 0.5


def test_a_label_that_lies_anywhere_guides_nothing(rng):
    places, stacks = np.moveaxis(np.indices((44, 34, 30)), 0, -1) - [22, 17, 15], []
    for _ in range(8):
        radii, towards = rng.normal([15, 9, 6], 0.4), rng.normal(size=3)
        organ = lengths(places / radii) < 1 + 0.015 * places[..., 0]
        tumour = lengths(places - radii * towards / lengths(towards)) < 4
        stacks.append(Volume(np.select([organ, tumour], [1, 2]).astype(np.uint8), np.eye(3), np.zeros(3)))
    study = morphfield.build(by_id(stacks), label=1, points=300)
    alone = morphfield.build(by_id(replace(each, values=each.values % 2) for each in stacks), label=1, points=300)
    assert "guiding_labels" not in study.summary
    assert np.allclose(study.points["s03"], alone.points["s03"])


def test_objects_that_touch_stay_in_contact_and_do_not_enter_each_other():
    study = morphfield.build(by_id(hearts(4)[0]), label=["wall=2", "cavity=3"], points=800)
    for id_ in study.ids:
        wall, cavity = (study.part(name).shape(id_) for name in ("wall", "cavity"))
        assert max(depths_in(wall, cavity.points).max(), depths_in(cavity, wall.points).max()) < 0.5
        assert np.median(wall.distances(cavity.points)) < 0.5


def rescans(count, visits):
    """Each individual's one shape, in the voxels of a scanner in which it lay a little otherwise at each visit."""
    rng, scans, poses = np.random.default_rng(1), {}, {}
    for person, mesh in enumerate(lumpy_beans(count, 3)):
        for id_ in (f"p{person}v{visit}" for visit in range(visits)):
            poses[id_] = Similarity(rotations_by(rng.normal(0, 0.1, 3)), 1.0, rng.normal(0, 2, 3))
            scans[id_] = voxelised(mesh.transformed(poses[id_]), 1.2)
    return scans, poses, pd.DataFrame({"id": list(scans), "patient": [id_[:2] for id_ in scans]})


def false_change(points, poses, one, other):
    unposed = {id_: poses[id_].inverse()(own) for id_, own in points.items()}
    return np.mean([lengths(unposed[f"p{k}v{one}"] - unposed[f"p{k}v{other}"]).mean() for k in range(5)])


@pytest.fixture(scope="module")
def visits():
    """Two visits in a study and a third given to `fit`, with the individuals known and unknown."""
    (scans, poses, table), points = rescans(5, 3), {}
    later = {id_: scans.pop(id_) for id_ in list(scans) if id_.endswith("2")}
    for person in ("patient", "none"):
        study = morphfield.build(scans, table=table[table.id.isin(scans)], points=400, person=person)
        new = morphfield.fit(study, later, table=table[table.id.isin(later)])
        points[person] = dict(study.points) | dict(new.points)
    return scans, poses, table[table.id.isin(scans)], points


def test_rescans_of_one_individual_differ_less_than_fresh_matches(visits):
    _, poses, _, points = visits
    assert false_change(points["patient"], poses, 0, 1) < 0.95 * false_change(points["none"], poses, 0, 1)
    assert false_change(points["patient"], poses, 0, 2) < 0.7 * false_change(points["none"], poses, 0, 2)


def test_the_order_of_the_visits_changes_nothing(visits):
    scans, _, table, points = visits
    other = {id_: id_[:3] + "10"[int(id_[3])] for id_ in scans}
    swapped = morphfield.build({id_: scans[other[id_]] for id_ in scans}, table=table, points=400, person="patient")
    assert max(lengths(swapped.points[other[id_]] - points["patient"][id_]).mean() for id_ in scans) < 0.01


def test_a_later_visit_differs_from_the_earlier_ones_no_more_than_they_do(visits):
    _, poses, _, points = visits
    assert false_change(points["patient"], poses, 0, 2) < 1.15 * false_change(points["patient"], poses, 0, 1)
