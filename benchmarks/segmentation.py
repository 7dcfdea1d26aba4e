"""Prints how well images that a study has not seen are segmented, and how well damaged masks are mended.

python benchmarks/segmentation.py DATA [hippocampus-{5,10,40}|lungs|callosum|harder|unseen|masks]...
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, cases_in_scratch, parser_with_cases, print_header, print_row, run_morphfield, run_scorer
from scipy import ndimage
from scipy.spatial.transform import Rotation

import morphfield
from morphfield.geometry.raster import inside
from morphfield.geometry.volume import Volume
from morphfield.imaging.views import values_at
from morphfield.io.image_search import find_images
from morphfield.io.images import read_image
from morphfield.io.shapes.volumes import write_volume
from morphfield.reconstruction.appearance import Frame
from morphfield.study.priors import segmenter_of

# The folder of masks, how many to train on, where the test subjects start, and the limit.
CASES = {
    "hippocampus-5": ("hippocampus/labels", 5, 40, 0.89),
    "hippocampus-10": ("hippocampus/labels", 10, 40, 0.905),
    "hippocampus-40": ("hippocampus/labels", 40, 40, 0.912),
    "lungs": ("right-lungs/masks", 30, 30, 0.95),
    "callosum": ("callosum/masks", 50, 50, 0.90),
}


def dice(one: np.ndarray, other: np.ndarray) -> float:
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def baselines(study: morphfield.Study, image: morphfield.Volume, truth: np.ndarray) -> list[float]:
    """The mean shape where the object is found, and the network's own answer from there, with no fitting."""
    appearance, model = study.appearance, segmenter_of(study).model
    pose = appearance.localiser.pose_in(image, None, None, model.prior.free_size)
    logits = Frame(model.shapes, appearance.voxel).looked_at(image, pose, model.shapes).logits(appearance.network, 1)
    voxels = pose.inverse()(image.to_world(np.moveaxis(np.indices(truth.shape), 0, -1)))
    return [
        dice(inside(model.shapes[0].transformed(pose), image), truth),
        dice(values_at(logits.views[0], voxels) > 0, truth),
    ]


def images_case(data: Path, name: str, work: Path) -> None:
    folder, training, start, limit = CASES[name]
    images, masks = find_images((data / folder).with_name("images")), find_images(data / folder)
    ids, solid = list(images), name.startswith("hippocampus")
    tested, options = ids[start:], ["--images", images[ids[0]].parent, "--appearance", *["--medial"] * solid]
    run_morphfield("build", *(masks[id_] for id_ in ids[:training]), "-o", work / "study", *options)
    study, truths = morphfield.load(work / "study"), {id_: read_image(masks[id_]).values > 0 for id_ in tested}
    alone = np.mean([baselines(study, read_image(images[id_]), truths[id_]) for id_ in tested], axis=0)
    print_row(name, "the mean shape alone, and the appearance alone", f"dice {alone[0]:.3f} and {alone[1]:.3f}")

    usage = run_morphfield("segment", work / "study", *(images[id_] for id_ in tested), "-o", work / "out", "--jobs", 1)
    results = {"multi-scale prior" if solid else "point prior": work / "out"}
    if solid:
        plain = replace(study, objects={key: replace(item, medial=None) for key, item in study.objects.items()})
        morphfield.segment(plain, [images[id_] for id_ in tested], output=work / "plain")
        results["point prior"] = work / "plain"
    for prior, output in results.items():
        score = run_scorer("masks", output / "masks", data / folder, "--subjects", len(tested))
        found = {id_: read_image(path).values > 0 for id_, path in find_images(output / "masks").items()}
        pieces = max(ndimage.label(mask, np.ones((3,) * mask.ndim))[1] for mask in found.values())
        table = pd.read_csv(output / "subjects.csv", dtype={"id": str}).set_index("id")
        ranks = table.confidence.corr(pd.Series({id_: dice(found[id_], truths[id_]) for id_ in found}), "spearman")
        figures = f"dice {against(score['dice'], f'≥ {limit}')}, dice_min {score['dice_min']:.3f}"
        print_row(name, prior, f"{figures}, {score['defects']:.0f} defects, {pieces} piece, confidence ρ {ranks:.2f}")
    print_row(name, "CPU seconds an image", against(round(usage.cpu_seconds / len(tested), 2), "≤ 3"))


def turned(image: Volume, truth: np.ndarray, rng: np.random.Generator) -> tuple[Volume, np.ndarray]:
    """Resampled after a random rotation, with zeros around it."""
    matrix = Rotation.random(rng=rng).as_matrix()
    offset = (np.array(truth.shape) - 1) / 2 - matrix @ np.full(3, 31.5)
    values, mask = (
        ndimage.affine_transform(1.0 * own, matrix, offset, (64,) * 3, order=1) for own in (image.values, truth)
    )
    return replace(image, values=values), mask > 0.5


def shrunk(image: Volume, truth: np.ndarray, fluid: bool) -> tuple[Volume, np.ndarray]:
    """By a third of its volume. Its surroundings follow it, or else dark fluid fills the gap."""
    voxels = np.indices(truth.shape)
    near = 1 if fluid else np.exp(-((ndimage.distance_transform_edt(~truth) / 6) ** 2) / 2)
    sources = voxels + (1.5 ** (1 / 3) - 1) * (voxels - np.argwhere(truth).mean(axis=0)[:, None, None, None]) * near
    values, mask = (
        ndimage.map_coordinates(1.0 * own, sources, order=1, mode="nearest") for own in (image.values, truth)
    )
    if fluid:
        values = ndimage.gaussian_filter(
            np.select([mask > 0.5, truth], [values, np.quantile(values, 0.02)], image.values), 0.4
        )
    return replace(image, values=values), mask > 0.5


def noise(image: Volume, truth: np.ndarray, rng: np.random.Generator) -> tuple[Volume, np.ndarray]:
    return replace(image, values=ndimage.gaussian_filter(rng.normal(size=truth.shape), rng.uniform(0, 4))), truth


def other_anatomy(data: Path) -> dict[str, tuple[Volume, np.ndarray]]:
    """Each CT of a vertebra at its own size, and shrunk to the size of a hippocampus's scan."""
    scans = {id_: read_image(path) for id_, path in find_images(data / "spine-ct/images").items()}
    scans |= {f"{id_} small": image.scaled(0.5) for id_, image in scans.items()}
    return {id_: (image, np.zeros(image.values.shape, bool)) for id_, image in scans.items()}


def changed_scans(data: Path, case: str) -> None:
    """With ten scans to learn from: all 90 test scans and images without the object, or 30 scans made harder."""
    images, masks = find_images(data / "hippocampus/images"), find_images(data / "hippocampus/labels")
    rng, ids = np.random.default_rng(0), list(images)
    study = morphfield.build([masks[id_] for id_ in ids[:10]], images=images[ids[0]].parent, appearance=True, jobs=1)
    print_row(case, "the ranking", str(study.appearance.ranking))

    def scans(change: Callable, step: int = 1) -> dict[str, tuple[Volume, np.ndarray]]:
        return {id_: change(read_image(images[id_]), read_image(masks[id_]).values > 0) for id_ in ids[40::step]}

    sets = {
        "unseen": {
            "as they are": partial(scans, lambda *scan: scan),
            "turned at random": partial(scans, partial(turned, rng=rng)),
            "noise": partial(scans, partial(noise, rng=rng), 8),
            "other anatomy": partial(other_anatomy, data),
        },
        "harder": {
            "shrunk": partial(scans, partial(shrunk, fluid=False), 3),
            "shrunk, in dark fluid": partial(scans, partial(shrunk, fluid=True), 3),
        },
    }
    for name, make in sets[case].items():
        changed, started = make(), time.process_time()
        found = morphfield.segment(study, {id_: image for id_, (image, _) in changed.items()}, jobs=1)
        ok, seconds = found.subjects.status == "ok", (time.process_time() - started) / len(changed)
        scores = pd.Series(
            {id_: dice(found.mask(id_).values > 0, mask) if ok[id_] else 0 for id_, (_, mask) in changed.items()}
        )
        doubtful = found.subjects.doubtful
        print_row(
            case,
            name,
            f"dice {scores.mean():.3f}, least {scores.min():.3f}, least unflagged {scores[ok & ~doubtful].min():.3f}, "
            f"{(~ok).sum()} of {len(ok)} refused, {doubtful.sum()} doubtful, {seconds:.2f} CPU s each",
        )


def damaged(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With three holes, three islands, and a slab of 6 voxels missing across its length."""
    voxels, mask = np.moveaxis(np.indices(mask.shape), 0, -1), mask.copy()
    within, beyond = np.argwhere(mask), np.argwhere(ndimage.distance_transform_edt(~mask) > 5)
    for places, value in ((within, False), (beyond, True)):
        for centre in rng.choice(places, 3):
            mask[np.linalg.norm(voxels - centre, axis=-1) < rng.uniform(2, 3)] = value
    axis = np.linalg.eigh(np.cov(within.T))[1][:, -1]
    mask[np.abs(voxels @ axis - np.quantile(within @ axis, rng.uniform(0.2, 0.8))) < 3] = False
    return mask


def closed(mask: np.ndarray, radius: float) -> np.ndarray:
    """Specks go, then a closing by a ball, and then all but the largest piece."""
    pieces = ndimage.label(np.pad(mask, 12))[0]
    sizes = np.bincount(pieces.ravel())[1:]
    mask = np.append(False, sizes > 0.05 * sizes.sum())[pieces]
    pieces = ndimage.label(ndimage.distance_transform_edt(ndimage.distance_transform_edt(~mask) <= radius) > radius)[0]
    return (pieces == np.bincount(pieces.ravel())[1:].argmax() + 1)[12:-12, 12:-12, 12:-12]


def masks_case(data: Path, work: Path) -> None:
    files, rng = find_images(data / "hippocampus/labels"), np.random.default_rng(0)
    paths, rows = list(files.values()), []
    run_morphfield("build", *paths[:40], "-o", work / "study")
    (work / "damaged").mkdir()
    for path in paths[40:]:
        truth = read_image(path)
        mask = damaged(truth.values > 0, rng)
        write_volume(work / "damaged" / path.name, replace(truth, values=mask.astype(np.uint8)))
        rows.append([dice(each, truth.values > 0) for each in (mask, *(closed(mask, r) for r in (3, 4, 5, 6, 8, 10)))])
    given, *closings = np.mean(rows, axis=0)
    print_row("damaged masks", "as given, and after the best closing", f"dice {given:.3f} and {max(closings):.3f}")
    for name, inputs, limit in (("damaged masks", [work / "damaged"], 0.95), ("whole masks", paths[40:], 0.96)):
        run_morphfield("segment", work / "study", *inputs, "--probabilities", "-o", work / name)
        score = run_scorer("masks", work / name / "masks", paths[0].parent, "--subjects", len(paths) - 40)
        print_row(
            name, "--probabilities", f"dice {against(score['dice'], f'≥ {limit}')}, dice_min {score['dice_min']:.3f}"
        )


def main() -> None:
    arguments = parser_with_cases(__doc__).parse_args()
    print_header("Case", "Method", "Figures (target)")
    with cases_in_scratch(arguments, [*CASES, "harder", "unseen", "masks"]) as (cases, work):
        for name in cases:
            if name == "masks":
                masks_case(arguments.data, work / name)
            elif name in {"harder", "unseen"}:
                changed_scans(arguments.data, name)
            else:
                images_case(arguments.data, name, work / name)


if __name__ == "__main__":
    main()
