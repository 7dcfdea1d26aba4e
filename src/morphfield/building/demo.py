"""The main job on a generated cohort."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from morphfield.building.build import build
from morphfield.geometry.raster import voxelised
from morphfield.geometry.similarity import Similarity, axis_mirrors
from morphfield.geometry.volume import Volume
from morphfield.io.folder import check_output, replacing
from morphfield.io.shapes.volumes import write_volume
from morphfield.io.tables.table import write_table
from morphfield.options.commands import DemoOptions
from morphfield.options.declaration import task
from morphfield.study.study import Study
from morphfield.synthetic.cohorts import bean

SUBJECTS = 16


@task(DemoOptions)
def demo(options: DemoOptions) -> Study:
    """Writes generated segmentations with a table, and scans, under `output`, and builds them into `output`/study."""
    folder = Path(options.output).expanduser()
    cohort = folder / "cohort"
    rng = np.random.default_rng(0)
    masks, table = _cohort(rng)
    check_output(folder / "study", "study")
    with replacing(cohort, "demo cohort", {}) as staging:
        for id_, mask in zip(table.index, masks, strict=True):
            write_volume(staging / f"{id_}.nii.gz", mask)
        write_table(staging / "subjects.csv", table)
    with replacing(folder / "scans", "set of demo scans", {}) as staging:
        for id_, mask in zip(table.index, masks, strict=True):
            write_volume(staging / f"{id_}.nii.gz", _scan(mask, rng))
    files = [cohort / f"{id_}.nii.gz" for id_ in table.index]
    return build(files, table=cohort / "subjects.csv", output=folder / "study", progress=options.progress)


def _scan(mask: Volume, rng: np.random.Generator) -> Volume:
    """Returns a blurred, noisy grey-level image of the mask."""
    values = gaussian_filter(mask.values.astype(float), 1) + rng.normal(0, 0.15, mask.values.shape)
    return replace(mask, values=(100 * values + 50).astype(np.int16))


def _cohort(rng: np.random.Generator) -> tuple[list[Volume], pd.DataFrame]:
    """Returns masks of beans, each a little turned, and their table.

    Patients have a larger knob, all bend and thin with age, and one has an island.
    """
    numbers = np.arange(SUBJECTS)
    patient = numbers % 2 == 1
    right = numbers % 5 == 2
    age = rng.integers(20, 80, SUBJECTS)
    masks = []
    for number in numbers:
        older = (age[number] - 50) / 17
        shape = bean(older, rng.normal(-1.3 * older, 0.5), 2.4 * (patient[number] - 0.5) + rng.normal(0, 0.5))
        hand = Similarity.turning(axis_mirrors(3)[0] if right[number] else np.eye(3))
        pose = Similarity.exp(rng.normal(0, [20, 20, 20, 0.1, 0.1, 0.1, 0.06]))
        masks.append(voxelised(shape.transformed(hand.then(pose)), 0.8))
    masks[3].values[1, 1, 1] = 1
    columns = {"group": np.where(patient, "patient", "control"), "age": age, "side": np.where(right, "right", "left")}
    return masks, pd.DataFrame(columns, pd.Index([f"bean_{number + 1:02}" for number in numbers], name="id"))
