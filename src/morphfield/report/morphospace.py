"""The report of a morphospace."""

from __future__ import annotations

from typing import Any

import pandas as pd

from morphfield.report.page import model_data, packed, render

DRAWN_AXES, MOST_PAIRS = 6, 100


def divisions_of(subjects: pd.DataFrame) -> dict[str, pd.Categorical]:
    """Returns the ways in which a morphospace's subjects can be coloured, by the name of their column."""
    divisions = {}
    if "group" in subjects:
        divisions["group"] = pd.Categorical(subjects["group"])
    if "cluster" in subjects:
        divisions["cluster"] = pd.Categorical(subjects["cluster"]).rename_categories(lambda k: f"cluster {k}")
    return divisions


def morphospace_page(result: Any) -> str:
    """Returns the HTML of the report on a `Morphospace`. It holds scores and axes, and no subject's points."""
    subjects, nodes = result.subjects, result.nodes
    spaces: dict[str, list[dict[str, Any]]] = {}
    for name, axis in result.axes.groupby("space", sort=False).head(DRAWN_AXES).iterrows():
        spaces.setdefault(axis.space, []).append(
            {
                "title": axis.title,
                "scores": packed(subjects[name].to_numpy()),
                "direction": packed(result.directions[result.axes.index.get_loc(name)]),
                "nodes": packed(nodes[name].to_numpy()) if nodes is not None and name in nodes else None,
            }
        )
    data = model_data(result.canvas) | {
        "origin": packed(result.mean),
        "ids": list(subjects.index),
        "spaces": spaces,
        "divisions": {
            name: {"names": list(values.categories), "codes": packed(values.codes.astype(int) + 1)}
            for name, values in divisions_of(subjects).items()
        },
        "representatives": subjects.index.get_indexer(result.summary.get("representatives", [])).tolist(),
        "tips": [] if nodes is None else list(nodes.index[: result.summary["species"]]),
        "parents": [] if nodes is None else packed(nodes.parent.to_numpy()[:-1]),
    }
    distances = None if result.distances is None else result.distances.nsmallest(MOST_PAIRS, "mahalanobis")
    return render("morphospace.html", data=data, summary=result.summary, distances=distances, clusters=result.clusters)
