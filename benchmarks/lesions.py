"""Prints how often unseen hippocampi are called unusual, with and without a lump, and how much of a lump is kept.

python benchmarks/lesions.py DATA [typicality|by_name|epilepsy|shared|repeats|height]...
"""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, print_row, run_cases

import morphfield
from morphfield.geometry.arrays import lengths, rms_radius, unit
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


def print_unseen(
    name: str,
    study: morphfield.Study | Path,
    unseen: dict[str, Mesh],
    shares: tuple[float, float] | None = None,
    target: str = "≥ 70",
) -> None:
    """`shares` are a lump's height and width over the subject's radius; without them it has the size in millimetres."""
    rng, plain = np.random.default_rng(0), morphfield.fit(study, unseen, jobs=1).subjects
    print_row(
        f"{name}: false alarms, %",
        f"a place stands out {against(100 * plain.stands_out.mean(), '≤ 7')}; unusual {100 * plain.unusual.mean():.1f}",
    )
    sizes = {id_: np.multiply(shares, rms_radius(unseen[id_].points)) if shares else (HEIGHT, WIDTH) for id_ in unseen}
    lumps = {id_: lumped(surface, rng, *sizes[id_]) for id_, surface in unseen.items()}
    found = morphfield.fit(study, {id_: lump[0] for id_, lump in lumps.items()}, jobs=1)
    near, far = [], []
    for id_, z, chances in zip(found.ids, found.maps["z"], found.maps["p_local"], strict=True):
        (_, foot, normal), (rise, width) = lumps[id_], sizes[id_]
        distances = lengths(found.points[id_] - foot - rise * normal / 2) / width
        near.append(distances[np.abs(z).argmax()] < 2.5)
        far.append((distances[chances < 0.05] > 5).any())
    noticed = found.measures["stands_out"]
    print_row(
        "with a lump, %",
        f"a place stands out {against(100 * noticed.sum() / len(unseen), target)}, {noticed.sum()} of {len(unseen)}; "
        f"unusual {100 * found.measures['unusual'].sum() / len(unseen):.1f}; the peak is at the lump in "
        f"{np.array(near)[noticed].mean():.0%} of the first; a place far from it stands out in {np.mean(far):.1%}",
    )
    if not shares:
        kept = np.mean([top(found.shape(id_), *lump[1:]) for id_, lump in lumps.items()])
        print_row("its height through fit", against(kept / np.mean([top(*lump) for lump in lumps.values()]), "≥ 0.88"))


def typicality(data: Path, work: Path) -> None:
    known, unseen = halves(data)
    print_unseen("every other one", morphfield.build(known, jobs=1), unseen)


def by_name(data: Path, work: Path) -> None:
    every = list(surfaces(data).items())
    print_unseen("split by name", morphfield.build(dict(every[:65]), jobs=1), dict(every[65:]))


def epilepsy(data: Path, work: Path) -> None:
    """The first 44 controls, and the next 14 with lumps of the hippocampi's proportions and with broader ones."""
    ids = pd.read_csv(data / "epilepsy/subjects.csv").query("group == 'control'").id[:58]
    meshes = [(id_, morphfield.read(data / f"epilepsy/meshes/{id_}.ply")) for id_ in ids]
    study = morphfield.build(dict(meshes[:44]), jobs=1)
    for width in (0.1, 0.15):
        print_unseen(f"epilepsy, σ {width:.0%}", study, dict(meshes[44:]), (0.15, width), "≥ 85.7")


def shared(data: Path, work: Path) -> None:
    known, unseen = halves(data)
    morphfield.export(morphfield.build(known, jobs=1), to="model", output=work / "shared")
    print_unseen("a shared model", work / "shared", unseen)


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
    run_cases(__doc__, typicality, by_name, epilepsy, shared, repeats, height)
