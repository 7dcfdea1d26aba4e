"""Posture: hip joints whose legs are turned, and the rule of `--posture auto` on generated and real complexes."""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, built, print_row, run_cases
from scipy.spatial.distance import squareform

import morphfield
from morphfield.geometry.arrays import rms_radius, unit
from morphfield.geometry.contact import overlap
from morphfield.geometry.shape import enclosed
from morphfield.geometry.similarity import Similarity, rotations_by
from morphfield.io.shapes.solver_meshes import SolverMesh
from morphfield.models.posture import Posture
from morphfield.synthetic.limbs import limb

SAMPLES = 100


def _hips(data: Path, work: Path, degrees: int, posture: str = "auto") -> morphfield.Study:
    """Returns the study of the hips with both bones of one side, with each leg turned about a random axis."""
    folder, rng, rows = work / f"turned-{degrees}", np.random.default_rng(0), []
    folder.mkdir(exist_ok=True)
    marks = pd.read_csv(data / "femur/landmarks.csv")
    for femur in sorted((data / "femur/meshes").glob("*.ply")):
        if (id_ := femur.stem[:4]) < "z027":
            continue
        if degrees:
            head = marks[(marks.id == femur.stem) & marks.landmark.str.endswith("FH")][["x", "y", "z"]].to_numpy()
            centre = np.linalg.lstsq(np.column_stack([2 * head, np.ones(len(head))]), (head**2).sum(axis=1))[0][:3]
            rotation = rotations_by(np.radians(degrees) * unit(rng.standard_normal(3)))
            mesh = morphfield.read(femur).transformed(Similarity(rotation, 1.0, centre - rotation @ centre))
            femur = folder / femur.name
            SolverMesh.of(mesh).write(femur, mesh.points, "")
        rows.append({"id": id_, "hip": (data / f"hip-bones/meshes/{id_}.ply").resolve(), "femur": femur.resolve()})
    pd.DataFrame(rows).to_csv(folder / "hips.csv", index=False)
    return morphfield.load(built(folder / posture, folder / "hips.csv", "--posture", posture, "--jobs", 1))


def _correlation(first: morphfield.Study, second: morphfield.Study) -> float:
    assert first.ids == second.ids
    distances = [squareform(study.procrustes_distances.to_numpy(), checks=False) for study in (first, second)]
    return float(np.corrcoef(distances)[0, 1])


def turned(data: Path, work: Path) -> None:
    unturned = _hips(data, work, 0)
    for degrees in (15, 45, 90):
        study = _hips(data, work, degrees)
        figure = against(_correlation(unturned, study), "≥ 0.95")
        print_row(f"Legs turned by {degrees}°", f"correlation {figure}, {len(study.verdicts['outliers'])} outliers")


def kept(data: Path, work: Path) -> None:
    studies = [_hips(data, work, degrees, "keep") for degrees in (0, 15)]
    print_row("Legs turned by 15°, posture kept", f"correlation {_correlation(*studies):.3f}")
    _print_volumes(studies[1], "Posture kept")


def modes(data: Path, work: Path) -> None:
    _print_volumes(_hips(data, work, 15), "Posture taken out")


def _extremes(rank: int) -> np.ndarray:
    return 3 * np.vstack([np.eye(rank), -np.eye(rank)])


def _print_volumes(study: morphfield.Study, case: str) -> None:
    """Prints the bones' volumes and overlaps in the joint model, beside those of their own models and of the inputs."""
    extremes = _extremes(study.model.gaussian.rank)
    drawn = {
        "modes at ±3 SD": morphfield.sample(study, scores=extremes),
        f"{SAMPLES} samples": morphfield.sample(study, count=SAMPLES),
    }
    for (kind, shapes), is_random in zip(drawn.items(), (False, True), strict=True):
        complexes = [study.shapes_of(points) for points in shapes]
        cells = []
        for name, item in study.objects.items():
            model = item.model
            alone = model.sample(np.random.default_rng(0), 1000) if is_random else model.instance(extremes)
            ranges = [
                [enclosed(bones[name]) for bones in complexes],
                [enclosed(item.shape(points)) for points in alone],
            ]
            cells.append("{} {:.0f} to {:.0f} cm³ (alone {:.0f} to {:.0f})".format(name, *_ends(ranges) / 1000))
        shared = max(overlap(*bones.values()) for bones in complexes)
        print_row(f"{case}, {kind}", f"{'; '.join(cells)}; overlap up to {shared:.2%}")
    cells = []
    for name, item in study.objects.items():
        size, bones = item.model.size, [study.by_object(points)[name] for points in drawn["modes at ±3 SD"]]
        sizes = np.exp(size.log_mean + np.array([-3, 3]) * np.hypot(size.spread, np.linalg.norm(size.slopes)))
        rescaled = [enclosed(item.shape(bone * rms_radius(item.model.mean) / rms_radius(bone))) for bone in bones]
        by_size = [enclosed(item.shape(item.model.instance(size=radius))) for radius in sizes]
        ends = _ends([rescaled, by_size]) / 1000
        cells.append(
            "{} at its mean radius {:.0f} to {:.0f} cm³ (alone, size at ±3 SD {:.0f} to {:.0f})".format(name, *ends)
        )
    print_row(f"{case}, modes and size", "; ".join(cells))
    inputs = [overlap(*map(morphfield.read, files.split("; "))) for files in study.subjects.file]
    raw = [overlap(*study.shapes_of(points).values()) for points in study.model.instance(extremes)]
    print_row(f"{case}, overlaps", f"inputs up to {max(inputs):.2%}; modes before parting up to {max(raw):.2%}")


def _ends(ranges: list[list[float]]) -> np.ndarray:
    return np.ravel([[min(values), max(values)] for values in ranges])


def rule(data: Path, work: Path) -> None:
    """Prints how often auto acts on generated limbs, and how far a linear mode would swell a segment."""
    rng = np.random.default_rng(0)
    for degrees in (0, 2, 4, 6, 8, 12, 20):
        found, swellings = [], []
        for _ in range(20):
            limbs = [limb(rng, np.radians(rng.normal(0, degrees, (1, 1)))) for _ in range(20)]
            points = np.array([np.vstack([shape.points for shape in shapes]) for shapes in limbs])
            found.append(Posture.of(points, limbs[0]) is not None)
            model, first = morphfield.PointModel.fit(points), limbs[0][0]
            areas = [enclosed(first.moved(model.instance([score])[: len(first.points)])) for score in (-3, 0, 3)]
            swellings.append(max(areas) / areas[1] - 1)
        print_row(
            f"Turns of SD {degrees}°", f"taken out in {sum(found)} of 20; mode 1 swells by {np.mean(swellings):.0%}"
        )


def _print_distortion(case: str, study: morphfield.Study) -> None:
    points = np.array([study.points[id_] @ transform.rotation for id_, transform in study.transforms.items()])
    posture = Posture.of(points, [item.atlas.template for item in study.objects.values()], always=True)
    largest = f"turns of SD up to {np.degrees(posture.spreads.max()):.1f}°, distortion {posture.distortions.max():.2f}"
    print_row(case, f"{largest}; posture {'taken out' if study.posture else 'kept'}")


def organs(data: Path, work: Path) -> None:
    """Prints what auto makes of complexes that have no joint, and of the hips as they were scanned."""
    cohorts = {
        "subcortical": ["caudate=9", "putamen=11", "pallidus=13", "thalamus=16", "hippocampus=20", "amygdala=22"],
        "hearts": ["rv=1", "wall=2", "cavity=3"],
    }
    for name, labels in cohorts.items():
        files = sorted((data / name / "labels").glob("*.nii*"))[:20]
        options = [word for label in labels for word in ("--label", label)]
        _print_distortion(name, morphfield.load(built(work / name, *files, *options, "--points", 300, "--jobs", 1)))
    folders = {"lung": "right-lungs", "heart": "heart-shadows"}
    files = {name: sorted((data / folder / "outlines").resolve().iterdir()) for name, folder in folders.items()}
    pd.DataFrame(files).to_csv(work / "chest.csv", index=False)
    _print_distortion("lung and heart", morphfield.load(built(work / "chest", work / "chest.csv", "--jobs", 1)))
    _print_distortion("hips", _hips(data, work, 0))


if __name__ == "__main__":
    run_cases(__doc__, turned, modes, kept, rule, organs)
