import numpy as np
import pytest
from support import beans, by_id, fins, landmark_table, mirror, run, sharpest_crease, transfer_error

import morphfield
from morphfield import InputError, Outline
from morphfield.correspondence.outlines.anchors import Anchors
from morphfield.geometry.similarity import Similarity
from morphfield.synthetic.cohorts import random_pose, sphere

ANGLES = np.linspace(0, 2 * np.pi, 240, endpoint=False)


def assert_pinned(study, marks, tolerance):
    for id_, places in marks.items():
        points = study.points[id_][[study.anchors[f"L{k}"] for k in range(len(places))]]
        np.testing.assert_allclose(points, places, atol=tolerance)


@pytest.mark.parametrize("marked", [(0,), (0, 50), (0, 50, 130)])
def test_landmarks_rescue_ellipses_whose_pose_the_shape_cannot_show(rng, marked):
    hands = [False, True, False, False, True, False, False] if len(marked) > 1 else [False] * 7
    outlines = [Outline(np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) * rng.normal([30, 20], 1)) for _ in hands]
    outlines = [
        (mirror(o) if hand else o).transformed(random_pose(rng, 2)) for o, hand in zip(outlines, hands, strict=True)
    ]
    marks, truth = by_id(o.points[list(marked)] for o in outlines), [outline.points[::20] for outline in outlines]
    assert transfer_error(morphfield.build(outlines), truth).mean() > 0.3
    study = morphfield.build(by_id(outlines), landmarks=landmark_table(marks))
    assert transfer_error(study, truth).max() < 0.05
    assert study.subjects.mirrored.tolist() == hands
    assert_pinned(study, marks, 1e-6)


@pytest.mark.parametrize("options", [{}, {"open": True}, {"method": "equal"}, {"optimiser": "nodes", "points": 32}])
def test_landmarks_on_some_outlines_are_pinned_against_what_shape_suggests(options):
    outlines = [Outline(o.points[:200], closed=False) if "open" in options else o for o in fins(4)]
    marks = {
        "s00": outlines[0].points[[150, 10, 0]],
        "s02": outlines[2].points[[165, 14, 0]],
        "s03": outlines[3].points[[140]],
    }
    study = morphfield.build(by_id(o.points for o in outlines), landmarks=landmark_table(marks), **options)
    assert_pinned(study, marks, 1e-6)
    for outline, points in zip(outlines, study.points.values(), strict=True):
        assert (np.diff(outline.fractions_of(points)) < 0).sum() <= 1


def test_landmarks_rescue_ellipsoids_in_any_pose(rng, tmp_path):
    ball = sphere()
    meshes = [
        ball.moved(ball.points * rng.normal([20, 14, 10], 0.5)).transformed(random_pose(rng, 3)) for _ in range(6)
    ]
    marks = by_id(mesh.points[[1, 4, 8]] for mesh in meshes)
    study = morphfield.build(by_id(meshes), landmarks=landmark_table(marks), points=400, output=tmp_path)
    assert transfer_error(study, [mesh.points[::10] for mesh in meshes]).max() < 0.05
    assert not study.subjects.mirrored.any() and study.subjects.note.str.contains("posed by its landmarks").any()
    assert_pinned(morphfield.load(tmp_path), marks, 0.01)


def test_a_landmark_drags_its_surroundings_without_a_fold():
    meshes = beans(5)
    moved = int(np.linalg.norm(meshes[1].points - meshes[1].points[40] - [4, 0, 0], axis=1).argmin())
    marks = {"s00": meshes[0].points[[40]], "s01": meshes[1].points[[moved]], "s03": meshes[3].points[[40]]}
    study = morphfield.build(by_id(meshes), landmarks=landmark_table(marks), points=500)
    assert_pinned(study, marks, 0.01)
    assert sharpest_crease(study.shape("s01")) < 90


def test_a_landmark_file_as_a_spreadsheet_saves_it(outlines, tmp_path):
    x, y = (np.array([outline.points[34] for outline in fins(5)]).T).astype(str)
    rows = [f"S0{k}.csv;{'Tip' if k else 'tip'};{x[k]};{y[k]}".replace(x[k], x[k].replace(".", ",")) for k in range(3)]
    (tmp_path / "marks.csv").write_text(
        "\n".join(["My marks", "ID;Landmark;X;Y", *rows, "s04;tip;;NA", "gone;tip;1;2"])
    )
    result = run("build", outlines, "--landmarks", tmp_path / "marks.csv", "-o", tmp_path / "study")
    study = morphfield.load(tmp_path / "study")
    np.testing.assert_allclose(study.points["s01"][study.anchors["tip"]], fins(5)[1].points[34])
    assert "not in the model: gone" in result.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.drop(columns="y"), "no column 'y'"),
        (lambda table: table.assign(id="other"), "no landmark on any subject"),
        (lambda table: table.assign(landmark="L0"), "twice"),
        (lambda table: table.assign(x=table.x.where(table.index != 1)), "lacks its name or a coordinate"),
        (lambda table: table.assign(x=table.x.astype(object).where(table.index != 1, "12..5")), "such as '12..5'"),
        (lambda table: table.assign(x=table.x + 500 * (table.index == 5)), "landmark L1 is .* away from s01"),
        (lambda table: table.assign(landmark=["L1", "L0", *table.landmark[2:]]), "s00 .* another order"),
    ],
)
def test_landmarks_that_cannot_be_right_are_refused(change, cause):
    outlines = by_id(fins(5))
    table = landmark_table({id_: outline.points[[0, 30, 100, 170]] for id_, outline in outlines.items()})
    with pytest.raises(InputError, match=cause):
        morphfield.build(outlines, landmarks=change(table), method="equal")


def test_swapped_names_on_a_surface_are_refused():
    meshes = by_id(beans(4))
    extremes = [*meshes["s00"].points.argmax(axis=0), *meshes["s00"].points.argmin(axis=0)]
    marks = {id_: mesh.points[extremes] for id_, mesh in meshes.items()}
    marks["s02"] = marks["s02"][[2, 1, 0, 3, 4, 5]]
    with pytest.raises(InputError, match=r"landmarks of s02.*swapped"):
        morphfield.build(meshes, landmarks=landmark_table(marks), points=200)


def test_landmarks_in_ras_get_a_hint():
    meshes = by_id(mesh.transformed(Similarity(np.eye(3), 1, np.array([60.0, 40, 0]))) for mesh in beans(3))
    with pytest.raises(InputError, match="RAS"):
        morphfield.build(
            meshes, landmarks=landmark_table({id_: m.points[:2] * [-1, -1, 1] for id_, m in meshes.items()})
        )


def test_a_last_landmark_may_hold_the_first_point():
    values = np.linspace(0, 1, 20, endpoint=False)
    anchors = Anchors(np.array([0.3, 0.6, 0.99]), np.array([0.32, 0.6, 0.98]), True)
    pinned = anchors.pinning(values, values[[6, 12, 0]])
    assert (np.diff(pinned) > 0).all() and pinned[[6, 12, 0]] % 1 == pytest.approx(anchors.fractions)
