"""Prints how often unseen hippocampi are called unusual, with and without a lump, and how much of a lump is kept.

python benchmarks/lesions.py DATA SCORER [typicality|repeats|height]...
"""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, print_row, run_cases

import morphfield
from morphfield.geometry.arrays import lengths, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.raster import voxelised
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.grooming.tunnels import with_genus
from morphfield.io.shapes import read_subject, without_extension

HEIGHT, WIDTH = 3.0, 2.0


def surfaces(data: Path) -> dict[str, Mesh]:
    files = sorted((data / "hippocampus/labels").iterdir())
    return {
        without_extension(f.name): with_genus(0, groom(read_subject(f)[0], GroomingSettings())).shape for f in files
    }


def lumped(
    surface: Mesh, rng: np.random.Generator, height: float = HEIGHT, width: float = WIDTH
) -> tuple[Mesh, np.ndarray, np.ndarray]:
    """With a Gaussian lump at a random place; its foot, and its direction."""
    vertex = rng.integers(len(surface.points))
    heights = np.exp(-(lengths(surface.points - surface.points[vertex]) ** 2) / (2 * width**2))
    heights *= np.clip(2 * surface.vertex_normals @ surface.vertex_normals[vertex] + 1, 0, 1)
    normal = unit(heights @ surface.vertex_normals)
    return surface.moved(surface.points + height * heights[:, None] * normal), surface.points[vertex], normal


def halves(data: Path) -> tuple[dict[str, Mesh], dict[str, Mesh]]:
    """Every other subject by name, so that neither is of another site or rater."""
    every = list(surfaces(data).items())
    return dict(every[::2]), dict(every[1::2])


def top(surface: Mesh, foot: np.ndarray, normal: np.ndarray) -> float:
    """How far the surface reaches along the lump's axis, within a millimetre of it."""
    points = surface.spread_points(60_000)[0] - foot
    along = points @ normal
    near = (lengths(points - along[:, None] * normal) < 1) & (np.abs(along) < HEIGHT + 1.5)
    return float(along[near].max(initial=0))


def print_unseen(name: str, study: morphfield.Study, unseen: dict[str, Mesh]) -> None:
    rng, plain = np.random.default_rng(0), morphfield.fit(study, unseen).subjects.typicality
    print_row(
        f"{name}: unseen, under 0.05", f"{(plain < 0.05).mean():.1%} (2% to 10%); the median is {plain.median():.2f}"
    )
    lumps = {id_: lumped(surface, rng) for id_, surface in unseen.items()}
    found = morphfield.fit(study, {id_: each[0] for id_, each in lumps.items()})
    peaks = [found.points[id_][np.abs(z).argmax()] for id_, z in zip(found.ids, found.maps["z"], strict=True)]
    near = np.array(
        [
            lengths(peak - foot - HEIGHT * normal / 2) < 5
            for peak, (_, foot, normal) in zip(peaks, lumps.values(), strict=True)
        ]
    )
    noticed = (found.subjects.typicality < 0.05).to_numpy()
    kept = np.mean([top(found.shape(id_), *own[1:]) for id_, own in lumps.items()]) / np.mean(
        [top(*own) for own in lumps.values()]
    )
    print_row(
        "with a lump",
        f"{against(100 * noticed.mean(), '≥ 50')}% noticed; the peak is at it in {near.mean():.0%}, "
        f"and in {near[noticed].mean():.0%} of those",
    )
    print_row("its height through fit", against(kept, "≥ 0.88"))


def typicality(data: Path, work: Path) -> None:
    known, unseen = halves(data)
    print_unseen("one scan each", morphfield.build(known), unseen)


def repeats(data: Path, work: Path) -> None:
    """A scan is the person's surface, turned a little and put on a grid again."""
    (known, unseen), rng = halves(data), np.random.default_rng(0)

    def scan(surface: Mesh) -> Mesh:
        return groom(
            voxelised(surface.transformed(Similarity.exp(rng.normal(0, [1, 1, 1, 0.05, 0.05, 0.05, 0.005])))),
            GroomingSettings(),
        ).shape

    scans = {f"{id_}_{k}": scan(known[id_]) for id_ in list(known)[:40] for k in range(3)}
    table = pd.DataFrame({"id": list(scans), "person": [id_[:-2] for id_ in scans]})
    print_unseen(
        "three scans each", morphfield.build(scans, table=table), {id_: scan(own) for id_, own in unseen.items()}
    )


def height(data: Path, work: Path) -> None:
    """A lump on every fifth subject of a build; and a bulge of 1 mm, σ 4 mm, at one place on half of a cohort."""
    known, rng = dict(list(halves(data)[0].items())[:40]), np.random.default_rng(0)
    lumps = {id_: lumped(known[id_], rng) for id_ in list(known)[::5]}
    study = morphfield.build(known | {id_: each[0] for id_, each in lumps.items()})
    kept = np.mean([top(study.shape(id_), *own[1:]) for id_, own in lumps.items()]) / np.mean(
        [top(*own) for own in lumps.values()]
    )
    print_row("a lump's height through build", against(kept, "≥ 0.88"))
    point, cohort = int(lengths(study.model.mean - [0, 0, 4]).argmin()), {}
    for id_, surface in list(known.items())[1::2]:
        normal = study.shape(id_).vertex_normals[point]
        heights = np.exp(-(lengths(surface.points - study.points[id_][point]) ** 2) / 32) * np.clip(
            2 * surface.vertex_normals @ normal + 1, 0, 1
        )
        cohort |= {
            f"{id_}_plain": surface,
            f"{id_}_bulged": surface.moved(surface.points + heights[:, None] * surface.vertex_normals),
        }
    table = pd.DataFrame(
        {"id": list(cohort), "person": np.arange(len(cohort)) // 2, "group": ["control", "bulged"] * 20}
    )
    study = morphfield.build(cohort, table=table)
    tests = morphfield.compare(study, test="group", permutations=19).tests.query("level == 'displacement'")
    gaps = [
        np.mean(
            [
                cohort[id_.replace("bulged", "plain")].distances(shape.points).max()
                for id_ in study.ids
                if "bulged" in id_
                for shape in [own(id_)]
            ]
        )
        for own in (study.shape, cohort.get)
    ]
    print_row(
        "a bulge's height",
        f"{against(gaps[0] / gaps[1], '≥ 0.95')} on the subjects; the largest effect is {tests.effect.max():.2f} mm",
    )


if __name__ == "__main__":
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    run_cases(__doc__, typicality, repeats, height)
