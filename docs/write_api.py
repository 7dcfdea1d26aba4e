"""Writes reference/api.md from the docstrings: python docs/write_api.py"""

import inspect
from pathlib import Path

import morphfield

GROUPS = {
    "Commands": "demo check build update compare classify asymmetry covary morphospace fit segment sample transfer "
    "export load predict",
    "Figures": " ".join(f"plot.{name}" for name in morphfield.plot.__all__),
    "Pieces": "read register procrustes fit_medial Similarity Similarity.between",
    "Models": "ShapeModel PointModel PointModel.fit PointModel.augment PointModel.log_density "
    + " ".join(
        f"PointModel.{name}"
        for name in ("instance", "project", "superimpose", "sample", "truncate", "marginal", "posterior")
    ),
    "Images": "jet invariants",
}


def entry(name: str) -> str:
    item = morphfield
    for part in name.split("."):
        item = getattr(item, part)
    text, _, listed = inspect.getdoc(item).partition("\n\nParameters\n----------\n")
    known, lines = inspect.signature(item).parameters, listed.splitlines()

    def row(parameter: str, meaning: str) -> str:
        default = known[parameter.split(",")[0]].default
        shown = "required" if default is inspect.Parameter.empty else f"`{default!r}`"
        return f"| `{parameter}` | {shown} | {meaning.strip().replace('|', ' or ')} |\n"

    rows = "".join(map(row, lines[::2], lines[1::2]))
    return f"### {name}\n\n{text}\n" + f"\n| Parameter | Default | Meaning |\n|---|---|---|\n{rows}" * bool(rows)


def page() -> str:
    start = (
        "# API reference\n\nEach name is in `morphfield`. [Python](python.md) describes `Study` and data in memory. "
        "`python docs/write_api.py` writes this page from the docstrings.\n"
    )
    return "\n".join(
        [start, *(f"## {title}\n\n" + "\n".join(map(entry, names.split())) for title, names in GROUPS.items())]
    )


if __name__ == "__main__":
    Path(__file__).with_name("reference").joinpath("api.md").write_text(page(), encoding="utf-8")
