"""Canonical variates and ancestors beside R's, groups and clusters with known answers, and a large cohort."""

from __future__ import annotations

import json
import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, built, print_row, run_cases
from morphometrics import classic, configurations

import morphfield
from morphfield.analysis.ancestors import Ancestry
from morphfield.analysis.phylogeny import Phylogeny
from morphfield.geometry.arrays import lengths, rms_radius
from morphfield.geometry.procrustes import preshapes
from morphfield.geometry.similarity import Similarity

RANDOM_GROUPINGS, COHORTS, RANDOM_FIVES = 60, 40, 12
ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
RING = np.column_stack([2 * np.cos(ANGLES), np.sin(ANGLES)])


def off(found: object, expected: object) -> str:
    """The largest error, in per cent."""
    return against(100 * np.abs(np.array(found, float) / np.array(expected, float) - 1).max(), "≤ 0.5")


def geomorph(data: Path, _: Path) -> None:
    folder = data / "geomorph"
    study = classic(data, "plethodon")[0]
    expected = json.loads((folder / "plethodon/expected_morphospace.json").read_text(encoding="utf-8"))["cva"]
    for modes in (3, 5, 10, 15, 20):
        found, wanted = morphfield.morphospace(study, groups=["species", "site"], modes=modes), expected[f"pcs_{modes}"]
        print_row(
            f"plethodon, {modes} modes",
            f"% off: shares {off(found.summary['canonical_shares'], wanted['shares'])}, Mahalanobis distances "
            f"{off(found.distances.mahalanobis, list(wanted['mahalanobis'].values()))}; accuracy "
            f"{found.summary['accuracy']:.3f} ({wanted['loo_refitted_pcs']})",
        )
    folder /= "plethspecies"
    found = morphfield.morphospace(classic(data, "plethspecies")[0], tree=folder / "tree.nwk")
    table = pd.read_csv(folder / "ancestors.csv")
    wanted = np.array([table[table.node == node][["x", "y"]] for node in found.ancestors.index.unique("node")])
    mean = np.mean(list(configurations(folder / "aligned.csv").values()), axis=0)
    errors = Similarity.between(found.mean, mean)(found.ancestor_shapes) - wanted
    worst = 100 * (np.linalg.norm(errors, axis=(1, 2)) / np.linalg.norm(wanted - mean, axis=(1, 2))).max()
    print_row("plethspecies", f"ancestors are off by {against(worst, '≤ 0.5')}% of their distance from the mean")


def molars(data: Path, work: Path) -> morphfield.Study:
    return morphfield.load(built(work / "molars", data / "molars/meshes", "--open"))


def random_groups(data: Path, work: Path) -> None:
    study, rng, summaries = molars(data, work), np.random.default_rng(0), []
    for _ in range(RANDOM_GROUPINGS):
        ids = rng.permutation(study.ids)
        table = pd.DataFrame({"id": ids, "lot": [*"abc" * 10, *["none"] * (len(ids) - 30)]})
        summaries.append(morphfield.morphospace(study, table=table, groups="lot", exclude=list(ids[30:])).summary)
    found = pd.DataFrame(summaries)
    print_row(
        f"30 molars in three random groups, {len(found)} times",
        f"accuracy {found.accuracy.mean():.3f} ± {found.accuracy.sem():.3f} (chance is 0.333); "
        f"variates drawn {found.separated.sum()} times",
    )


def cohort(rng: np.random.Generator, count: int, apart: float = 0, spreads: tuple = (1, 1, 1)) -> morphfield.Study:
    """Landmarks whose mode k has a deviation of 1/k, in three species that are `apart` by so many of the first's."""
    species, size = np.arange(count) % 3, RING.size
    modes, centres = (np.linalg.qr(rng.normal(size=(size, size))).Q for _ in range(2))
    departures = (rng.normal(size=(count, size)) / np.arange(1, size + 1)) @ modes * np.array(spreads)[species, None]
    departures += apart / np.sqrt(2) * centres[species]
    shapes = {f"s{k:05}": RING + 0.1 * step.reshape(RING.shape) for k, step in enumerate(departures)}
    table = pd.DataFrame({"id": list(shapes), "species": [f"species {k}" for k in species]})
    return morphfield.build(shapes, table=table, kind="landmarks", include="all", jobs=1)


def clusters(_: Path, __: Path) -> None:
    from sklearn.metrics import adjusted_rand_score

    rng = np.random.default_rng(36)
    for count in (15, 30, 100):
        found = [morphfield.morphospace(cohort(rng, count), clusters="auto").summary for _ in range(COHORTS)]
        share = 100 * np.mean([summary["clusters"] == 1 for summary in found])
        print_row(f"{COHORTS} Gaussian cohorts of {count}", f"one cluster in {against(share, '≥ 90')}%")
    for name, apart, spreads in (("5 SD apart", 5, (1, 1, 1)), ("10 SD apart, spreads 0.5, 1 and 2", 10, (0.5, 1, 2))):
        found = [morphfield.morphospace(cohort(rng, 45, apart, spreads), clusters="auto") for _ in range(COHORTS // 2)]
        agreement = np.mean([adjusted_rand_score(np.arange(45) % 3, result.subjects.cluster) for result in found])
        print_row(
            f"Three species of 15, {name}",
            f"three clusters in {sum(len(result.clusters) == 3 for result in found)} of {len(found)}; "
            f"adjusted Rand index {agreement:.3f}",
        )


def representatives(data: Path, work: Path) -> None:
    study, rng = molars(data, work), np.random.default_rng(0)
    table = pd.read_csv(data / "molars/landmarks.csv", dtype={"id": str})
    truth = table.set_index(["id", "landmark"])

    def error(five: list[str]) -> float:
        """The mean error on the other molars, as a share of the radius of each one's landmarks."""
        found = morphfield.transfer(study, table[table.id.isin(five)], subject=five).landmarks[[*"xyz"]]
        others = [id_ for id_ in study.ids if id_ not in five]
        pairs = [(found.loc[id_].loc[truth.loc[id_].index].to_numpy(), truth.loc[id_].to_numpy()) for id_ in others]
        return float(np.mean([lengths(placed - true).mean() / rms_radius(true) for placed, true in pairs]))

    chosen = [error(morphfield.morphospace(study, clusters=5, seed=k).summary["representatives"]) for k in range(3)]
    by_lot = pd.Series([error(list(rng.choice(study.ids, 5, replace=False))) for _ in range(RANDOM_FIVES)])
    print_row(
        "Molars landmarked from five",
        f"error {np.mean(chosen):.4f} from representatives ({min(chosen):.4f} to {max(chosen):.4f} over three seeds); "
        f"{by_lot.mean():.4f} ± {by_lot.sem():.4f} from {len(by_lot)} random fives",
    )


def speed(_: Path, work: Path) -> None:
    rng, tips = np.random.default_rng(0), 2000
    # A ladder is the deepest tree.
    parents = np.concatenate([[tips], np.arange(tips, 2 * tips - 1), np.arange(tips + 1, 2 * tips - 1)])
    tree, started = Phylogeny(parents, rng.exponential(size=len(parents)), {}), time.process_time()
    Ancestry.of(tree, range(tips), preshapes(rng.normal(size=(tips, 50, 2))).reshape(tips, -1))
    print_row("Ancestors of 2,000 tips", f"{time.process_time() - started:.2f} CPU seconds")
    study, started = cohort(rng, 20_000, 5), time.process_time()
    morphfield.morphospace(study, groups="species", clusters="auto", output=work / "large")
    print_row(
        "20,000 subjects of 12 landmarks, with groups and clusters",
        f"{time.process_time() - started:.0f} CPU seconds; the page has "
        f"{(work / 'large/report.html').stat().st_size / 1e6:.1f} MB",
    )


if __name__ == "__main__":
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    run_cases(__doc__, geomorph, random_groups, clusters, representatives, speed)
