"""Medial models of tubes: generated vessels, aortic arches and tracheas, and their likelihood beside PCA's."""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, built, print_row, run_cases, run_scorer
from multiscale import METHODS, held_out

import morphfield
from morphfield.synthetic.vessels import PLANTED, WIDTH, Vessel, vessel

SPLITS = 5
GROUPS = {"plain": {}, "narrowed": {"narrowing": 0.2}, "bent": {"bend": 8.0}}
IN_A_GROUP, IN_LIKELIHOOD = 12, 60


def _study_of(vessels: dict[str, Vessel], **options: object) -> morphfield.Study:
    meshes = {id_: drawn.mesh for id_, drawn in vessels.items()}
    return morphfield.build(meshes, medial=True, points=800, jobs=1, **options)


def real(data: Path, work: Path) -> None:
    """Prints the branches that are found, and how much of the inputs the two boundaries miss."""
    for name, inputs in (("aortic-arches", data / "aortic-arches/meshes"), ("tracheas", data / "tracheas/labels")):
        study = morphfield.load(folder := built(work / name, inputs, "--medial", "--jobs", 1))
        implied, detailed = (run_scorer("surfaces", folder / k, inputs, "--fit-only") for k in ("implied", "detailed"))
        counts = study.tubes.reset_index().groupby("figure").id.nunique()
        print_row(
            f"{len(study.ids)} {name}",
            f"branches of figures {[joint.parent for joint in study.medial.mean_tree.joints]}, "
            f"on {counts.tolist()[1:]} subjects; missed {against(implied['missed'], '≤ 2')}, "
            f"and {detailed['missed']:.2f} with the displacements; mean distance {implied['distance']:.2f}; "
            f"{implied['defects']:.0f} defects",
        )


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


def likelihood(_: Path, __: Path) -> None:
    """Prints the held-out log likelihood of the atoms' residues, in nats a subject, on generated vessels."""
    rng = np.random.default_rng(1)
    study = _study_of({f"s{k}": vessel(rng) for k in range(IN_LIKELIHOOD)})
    for size in (10, 20, 40):
        found = np.array([held_out(study, rng.permutation(len(study.ids))[:size]) for _ in range(SPLITS)])
        means = "; ".join(f"{name} {value:.0f}" for name, value in zip(METHODS, found.mean(axis=0), strict=True))
        gains = found[:, 0] - found[:, 2]
        print_row(
            f"{size} of {len(study.ids)}", f"{means}; gain {gains.mean():.0f} ± {gains.std(ddof=1) / SPLITS**0.5:.0f}"
        )


if __name__ == "__main__":
    run_cases(__doc__, real, generated, likelihood)
