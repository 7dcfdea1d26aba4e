"""Prints how often poses and hands are right, and whether their probabilities can be believed.

python benchmarks/poses.py DATA [generated|molars|organs|limbs]...
"""

import logging
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, print_row, run_cases

import morphfield
from morphfield.geometry.similarity import Similarity, axis_mirrors, best_rotation
from morphfield.io.formats import read_subject
from morphfield.synthetic.awkward import figure_with_limbs, random_cohort, rightly_posed
from morphfield.synthetic.cohorts import random_pose
from morphfield.synthetic.truth import transfer_errors

# The defaults were chosen on seeds under 10,000.
SEEDS = range(100_008, 100_208)
SURE = 0.9


def posed(shapes: list) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's rotation to the model, and its probability. Neither depends on the method or the points."""
    named = {f"s{number:02}": shape for number, shape in enumerate(shapes)}
    study = morphfield.build(named, method="equal", points=300, include="all", region="whole", jobs=1)
    return np.array([study.transforms[id_].rotation.T for id_ in named]), study.subjects.pose_probability.to_numpy()


def outcome(seed: int) -> pd.DataFrame:
    cohort = random_cohort(seed)
    rotations, probabilities = posed(cohort.shapes)
    columns = {"told": cohort.can_be_told, "right": rightly_posed(rotations, cohort.rotations)}
    return pd.DataFrame(columns | {"sure": probabilities >= SURE, "dim": rotations.shape[1], "family": cohort.family})


def generated(data: Path, work: Path) -> None:
    with ProcessPoolExecutor() as pool:
        every = pd.concat(pool.map(outcome, SEEDS))
    for name, rows in [(f"{len(SEEDS)} cohorts", every), *every.groupby("dim"), *every.groupby("family")]:
        print_row(
            f"{name}D" if name in {2, 3} else name,
            f"{len(rows)} subjects, {rows.told.mean():.0%} can be told; in per cent: "
            f"right of those {against(100 * rows.right[rows.told].mean(), '≥ 99')}, "
            f"right of the sure {against(100 * rows.right[rows.sure].mean(), '≥ 97')}, "
            f"doubted of the {(~rows.right).sum()} wrong {against(100 * (~rows.sure[~rows.right]).mean(), '≥ 80')}, "
            f"doubted of those that can be told {100 * (~rows.sure[rows.told]).mean():.1f}",
        )


def molars(data: Path, work: Path) -> None:
    """A tooth's true pose and hand are those in which its landmarks match the first's."""
    files = sorted((data / "molars/meshes").iterdir())
    table = pd.read_csv(data / "molars/landmarks.csv", dtype={"id": str}).sort_values("landmark")
    marks = np.array([table[table.id == file.stem][list("xyz")].to_numpy() for file in files])
    marks, meshes = marks - marks.mean(axis=1, keepdims=True), [read_subject(file)[0] for file in files]
    for seed in range(11, 16):
        rng = np.random.default_rng(seed)
        hands = [axis_mirrors(3)[0] if rng.random() < 0.5 else np.eye(3) for _ in files]
        turns = np.array([random_pose(rng, 3).rotation @ hand for hand in hands])
        found, probabilities = posed([m.transformed(Similarity.turning(t)) for m, t in zip(meshes, turns, strict=True)])
        wrong = ~rightly_posed(found, turns @ best_rotation(marks[0], marks, None))
        print_row(
            f"{len(files)} molars turned and mirrored, seed {seed}",
            f"{against(wrong.sum(), '≤ 0')} wrong, {against((probabilities < SURE).sum(), '≤ 5')} doubted",
        )


def organs(data: Path, work: Path) -> None:
    """All of these lie alike, and are of one hand."""
    for name in ("aortas", "pancreases", "stomachs"):
        subjects = morphfield.build(data / name / "labels").subjects
        turned, of_hand = (subjects.note.str.contains(words).sum() for words in ("another pose", "other hand"))
        print_row(
            name,
            f"{against(turned, '≤ 0')} turned, {against(of_hand + subjects.mirrored.sum(), '≤ 0')} of the other hand, "
            f"{(subjects.pose_probability < SURE).sum()} doubted, {(subjects.status == 'excluded').sum()} left out",
        )


def limbs(data: Path, work: Path) -> None:
    """A match is right if the ends of the limbs are carried to within 15% of the radius, or else it must be doubted."""
    for swing in (0.3, 0.6, 0.9, 1.3):
        outcomes = []
        for seed in SEEDS[:6]:
            rng = np.random.default_rng(seed)
            figures, ends = zip(*(figure_with_limbs(rng.uniform(-swing, swing, (4, 2))) for _ in range(8)), strict=True)
            try:
                study = morphfield.build(list(figures), points=1024)
            except morphfield.InputError:
                outcomes.append("refused")
                continue
            errors = transfer_errors([study.shape(id_) for id_ in study.ids], [ends[int(id_)] for id_ in study.ids])
            named = study.subjects.note[list(study.ids)].str.contains("trusted|doubt|hand").to_numpy()
            outcomes.append("right" if errors.max() < 0.15 else "named" if named[errors.argmax()] else "wrong")
        counts = ", ".join(f"{outcomes.count(kind)} {kind}" for kind in ("right", "refused", "named"))
        print_row(f"limbs that swing by {swing} radians", f"{counts}, {against(outcomes.count('wrong'), '≤ 0')} wrong")


if __name__ == "__main__":
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    run_cases(__doc__, generated, molars, organs, limbs)
