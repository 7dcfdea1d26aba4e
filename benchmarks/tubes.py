"""Medial models of tubes: generated vessels, aortic arches, aortas and tracheas, and their likelihood beside PCA's."""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, built, print_row, run_cases, run_scorer
from multiscale import METHODS, held_out
from score import face_vectors, read_mask

import morphfield
from morphfield.synthetic.vessels import PLANTED, WIDTH, Vessel, vessel

SPLITS = 5
GROUPS = {"plain": {}, "narrowed": {"narrowing": 0.2}, "bent": {"bend": 8.0}}
IN_A_GROUP, IN_LIKELIHOOD = 12, 60


def _study_of(vessels: dict[str, Vessel], **options: object) -> morphfield.Study:
    meshes = {id_: drawn.mesh for id_, drawn in vessels.items()}
    return morphfield.build(meshes, medial=True, points=800, jobs=1, **options)


def _curvatures(drawn: Vessel) -> np.ndarray:
    first = np.gradient(drawn.curve, axis=0, edge_order=2)
    second = np.gradient(first, axis=0, edge_order=2)
    return np.linalg.norm(np.cross(first, second), axis=1) / np.linalg.norm(first, axis=1) ** 3


def _missed_by_circles(tube: morphfield.Figure, mask: Path) -> float:
    """Returns the scorer's `missed` for the least-squares circle of each of a mask's sections across a tube."""
    surface = read_mask(mask, None)[1]
    centres, areas = surface[0][surface[1]].mean(axis=1), np.linalg.norm(face_vectors(surface), axis=1)
    limit = 0.03 * np.sqrt(np.cov(centres.T, aweights=areas).trace())
    atoms, shares = tube.atoms[1:-1], []
    for hub, frame, radius in zip(atoms.hubs, atoms.frames, atoms.radii, strict=True):
        local = (centres - hub) @ frame
        near = (np.abs(local[:, 2]) < limit) & (np.hypot(local[:, 0], local[:, 1]) < 2 * radius)
        section = local[near, :2]
        centre = np.linalg.lstsq(np.column_stack([2 * section, np.ones(near.sum())]), (section**2).sum(axis=1))[0][:2]
        distances = np.linalg.norm(section - centre, axis=1)
        shares.append(np.average(np.abs(distances - distances.mean()) > limit, weights=areas[near]))
    return 100 * float(np.mean(shares))


def real(data: Path, work: Path) -> None:
    """Prints the branches that are found, and how much of the inputs the two boundaries miss."""
    for name, kind in (("aortic-arches", "meshes"), ("aortas", "labels"), ("tracheas", "labels")):
        inputs = data / name / kind
        study = morphfield.load(folder := built(work / name, inputs, "--medial", "--jobs", 1))
        options = [inputs, "--fit-only", "--subjects", len(study.ids)]
        implied, detailed, points = (
            run_scorer("surfaces", folder / surfaces, *options) for surfaces in ("implied", "detailed", "points")
        )
        counts = study.tubes.reset_index().groupby("figure").id.nunique()
        print_row(
            f"{len(study.ids)} {name}",
            f"branches of figures {[joint.parent for joint in study.medial.mean_tree.joints]}, "
            f"on {counts.tolist()[1:]} subjects; missed {against(implied['missed'], '≤ 2')}, "
            f"{detailed['missed']:.2f} with the displacements and {points['missed']:.2f} by the point model; "
            f"mean distance {implied['distance']:.2f}; "
            f"medial error {study.subjects.medial_error.mean():.3f}; {implied['defects']:.0f} defects",
        )
        if kind == "labels":
            floors = [_missed_by_circles(study.figures[id_], next(inputs.glob(f"{id_}.*"))) for id_ in study.ids]
            print_row("the best circle in each section of their main tube", f"missed {np.mean(floors):.1f}")


def generated(_: Path, __: Path) -> None:
    """Prints the error of the radii, and what the tests make of a planted narrowing and of a planted bend."""
    rng = np.random.default_rng(0)
    vessels = {f"{group}{k}": vessel(rng, **change) for group, change in GROUPS.items() for k in range(IN_A_GROUP)}
    groups = pd.DataFrame({"id": list(vessels), "group": np.repeat(list(GROUPS), IN_A_GROUP)})
    study = _study_of(vessels, table=groups)
    places = {id_: vessels[id_].nearest(tube.atoms.hubs) for id_, tube in study.figures.items()}
    errors = 100 * np.abs([study.figures[id_].atoms.radii / vessels[id_].radii[at] - 1 for id_, at in places.items()])
    print_row(
        f"{len(study.ids)} vessels: radius, %", f"{errors.mean():.2f} on average; worst {against(errors.max(), '≤ 3')}"
    )
    plain = [id_ for id_ in vessels if id_.startswith("plain")]
    bends = 100 * np.abs([study.tubes.curvature[id_] / _curvatures(vessels[id_])[places[id_]] - 1 for id_ in plain])
    print_row(
        f"{len(plain)} plain vessels: curvature, %",
        f"{bends[:, 1:-1].mean():.1f} on average, and {bends[:, [0, -1]].mean():.1f} at the end atoms",
    )
    shares = np.mean(list(places.values()), axis=0) / len(vessels["plain0"].curve)
    for group, other in (("narrowed", "bent"), ("bent", "narrowed")):
        tests = morphfield.compare(study, test="group", reference="plain", where=f"group!={other}").tests
        rows = tests[tests.level == "thickness"]
        found, peak = rows[rows.p_corrected < 0.05], rows.effect.to_numpy().argmin()
        print_row(
            f"{IN_A_GROUP} {group} against {IN_A_GROUP} plain",
            f"thickness: least corrected p {rows.p_corrected.min():.3g}, {len(found)} of {len(rows)} atoms found, "
            f"{(np.abs(shares[found.place.astype(int)] - PLANTED) > 3 * WIDTH).sum()} of them elsewhere; "
            f"most thinned at {shares[peak]:.2f} of the length (planted at {PLANTED}), "
            f"by {-rows.effect.iloc[peak]:.2f}; "
            f"atom level: least corrected p {tests[tests.level == 'atom'].p_corrected.min():.3g}",
        )


def likelihood(data: Path, work: Path) -> None:
    """Prints the held-out log likelihood of the atoms' residues, in nats a subject, on generated vessels and aortas."""
    rng = np.random.default_rng(1)
    vessels = _study_of({f"s{k}": vessel(rng) for k in range(IN_LIKELIHOOD)})
    aortas = morphfield.load(built(work / "aortas", data / "aortas/labels", "--medial", "--jobs", 1))
    for name, study, size in [*(("vessels", vessels, size) for size in (10, 20, 40)), ("aortas", aortas, 10)]:
        found = np.array([held_out(study, rng.permutation(len(study.ids))[:size]) for _ in range(SPLITS)])
        means = "; ".join(f"{method} {value:.0f}" for method, value in zip(METHODS, found.mean(axis=0), strict=True))
        gains = found[:, 0] - found[:, 2]
        print_row(
            f"{size} of {len(study.ids)} {name}",
            f"{means}; gain {gains.mean():.0f} ± {gains.std(ddof=1) / SPLITS**0.5:.0f}",
        )


if __name__ == "__main__":
    run_cases(__doc__, real, generated, likelihood)
