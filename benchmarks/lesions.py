"""Prints how often unseen hippocampi are called unusual, with and without a lump, and how much of a lump is kept.

python benchmarks/lesions.py DATA [typicality|repeats|height]...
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
from morphfield.io.formats import read_subject, without_extension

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
    point = int(lengths(study.model.mean - [0, 0, 4]).argmin())
    places = {id_: (study.points[id_][point], study.shape(id_).vertex_normals[point]) for id_ in list(known)[1::2]}

    def bulged(surface: Mesh, id_: str) -> Mesh:
        centre, normal = places[id_]
        heights = np.exp(-(lengths(surface.points - centre) ** 2) / 32) * np.clip(
            2 * surface.vertex_normals @ normal + 1, 0, 1
        )
        return surface.moved(surface.points + heights[:, None] * surface.vertex_normals)

    cohort = {
        f"{id_}_{k}": own
        for id_ in places
        for k, own in {"plain": known[id_], "bulged": bulged(known[id_], id_)}.items()
    }
    table = pd.DataFrame(
        {"id": list(cohort), "person": np.arange(len(cohort)) // 2, "group": ["control", "bulged"] * 20}
    )
    study = morphfield.build(cohort, table=table)
    # The same bulge on points whose correspondence is known. Alignment takes some of its height there too.
    exact = {
        f"{id_}_{kind}": bulged(study.shape(f"{id_}_plain"), id_) if kind == "bulged" else study.shape(f"{id_}_plain")
        for id_ in places
        for kind in ("plain", "bulged")
    }
    found, true = (
        morphfield.compare(own, test="group", permutations=19).tests.query("level == 'displacement'").effect.max()
        for own in (study, morphfield.build(exact, table=table, method="given"))
    )
    print_row("a bulge's height in compare", f"{against(found / true, '≥ 0.95')}: {found:.2f} mm of {true:.2f}")


if __name__ == "__main__":
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    run_cases(__doc__, typicality, repeats, height)
