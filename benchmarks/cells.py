"""Instances in label images: areas, false alarms among images, and 20,000 cells."""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from harness import built, cases_in_scratch, run_morphfield
from PIL import Image

import morphfield
from morphfield.synthetic.cells import cell_field

SHUFFLES = 200


def listed_exactly(study: Path, images: list[Path]) -> None:
    """Prints how many of the images' labels have a row, and how many rows have the label's own count of pixels."""
    import tifffile

    counts = {}
    for path in images:
        values = tifffile.imread(path) if path.suffix == ".tif" else np.array(Image.open(path))
        labels, sizes = np.unique(values[values > 0], return_counts=True)
        counts |= {(path.stem, label): size for label, size in zip(labels.tolist(), sizes.tolist(), strict=True)}
    table = pd.read_csv(study / "subjects.csv").set_index(["image", "instance"])
    sizes = table["area" if "area" in table else "volume"].to_dict()
    exact = sum(sizes.get(key) == count for key, count in counts.items())
    used = (table.status != "excluded").sum()
    print(f"{study.name}: {len(counts)} instances, {len(table)} rows, {exact} exact, {used} in the model")


def false_alarms(folder: Path, column: str) -> None:
    """Prints how often a column that is shuffled among images is found at 5%."""
    study = morphfield.load(folder)
    by_image = study.covariates.groupby("image")[column].first()
    rng = np.random.default_rng(0)
    shuffles = {f"shuffle{k}": rng.permutation(by_image.to_numpy()) for k in range(SHUFFLES)}
    table = pd.DataFrame(shuffles | {"id": by_image.index})
    tests = morphfield.compare(study, test=list(shuffles), table=table, permutations=199).tests
    share = (tests[tests.level == "shape"].p <= 0.05).mean()
    print(f"{folder.name}: {share:.1%} false alarms in {SHUFFLES} shuffles")


def real(data: Path, scratch: Path, name: str, column: str) -> None:
    labels = data / name / "labels"
    study = built(scratch / name, labels, "--label", "each", "--table", data / name / "subjects.csv")
    listed_exactly(study, sorted(labels.iterdir()))
    false_alarms(study, column)


def stack(data: Path, scratch: Path) -> None:
    path = data / "nuclei" / "stack.tif"
    listed_exactly(built(scratch / "stack", path, "--label", "each"), [path])


def write_fields(folder: Path, count: int) -> None:
    """Writes `count` images of 100 cells. Each image has its own elongation, and the treated are a little longer."""
    rng = np.random.default_rng(0)
    (folder / "labels").mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({"id": [f"field{k:03}" for k in range(count)], "group": ["control", "treated"] * (count // 2)})
    for id_, group in zip(table.id, table.group, strict=True):
        elongation = rng.normal(0.35 if group == "treated" else 0.3, 0.05)
        Image.fromarray(cell_field(10, 10, rng, elongation)).save(folder / "labels" / f"{id_}.png")
    table.to_csv(folder / "table.csv", index=False)


def many(scratch: Path) -> None:
    inputs, study = scratch / "fields", scratch / "many"
    write_fields(inputs, 200)
    commands = {
        study: ("build", inputs / "labels", "--label", "each", "--table", inputs / "table.csv", "--jobs", 1),
        scratch / "compared": ("compare", study, "--test", "group"),
    }
    for output, command in commands.items():
        usage = run_morphfield(*command, "-o", output)
        megabytes = (output / "report.html").stat().st_size / 1e6
        print(f"{command[0]}: {usage.cpu_seconds:.0f} CPU s, {usage.peak_megabytes:.0f} MB, report {megabytes:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--keep", type=Path, help="a folder in which the studies stay")
    arguments = parser.parse_args()
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    with cases_in_scratch(arguments, ["fibroblasts", "nuclei", "stack", "many"]) as (cases, scratch):
        every = {
            "fibroblasts": lambda: real(arguments.data, scratch, "fibroblasts", "genotype"),
            "nuclei": lambda: real(arguments.data, scratch, "nuclei", "look"),
            "stack": lambda: stack(arguments.data, scratch),
            "many": lambda: many(scratch),
        }
        for case in cases:
            every[case]()


if __name__ == "__main__":
    main()
