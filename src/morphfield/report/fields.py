"""The Markov fields of one object beside its residues: Figures 3 and 4 of Lu, Pizer and Joshi."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.medial.atoms import RADIUS
from morphfield.models.atom_fields import PaperFields
from morphfield.models.multiscale import MultiscaleModel
from morphfield.models.residues import Residues
from morphfield.report.page import packed

BINS, CURVE_POINTS = 20, 60
# The fitted densities are those of this many draws.
ATOM_DRAWS, BOUNDARY_DRAWS = 2000, 100
TITLES = (
    "displacement (radii)",
    "displacement less a neighbour's",
    "ln Δr",
    "ln Δr less the neighbours' mean",
    "‖Δx‖ (radii)",
    "‖Δx less the neighbours' mean‖",
)


def field_data(
    model: MultiscaleModel, name: str, cohort: Sequence[Residues], rng: np.random.Generator
) -> dict[str, Any]:
    """Returns histograms of an object's residues beside draws from its fields, and maps of the fields' weights."""
    tree = model.hierarchy.parents[name].tree
    atoms = model.fields["atom", name]
    boundary = model.boundaries[name]
    count = len(tree.atoms.radii)
    edges = boundary.sections.graph.edges
    sections = boundary.sections.of_vertex
    closeness = np.zeros((count, count))
    closeness[tuple(tree.neighbours.T)] = PaperFields(tree).weights[count:]
    closeness += closeness.T
    averaging = closeness / closeness.sum(axis=1, keepdims=True)

    def series(residues: FloatArray, heights: FloatArray) -> list[FloatArray]:
        apart = residues - averaging @ residues
        return [
            heights,
            heights[:, edges[:, 0]] - heights[:, edges[:, 1]],
            *(values[..., RADIUS] for values in (residues, apart)),
            *(lengths(values[..., : tree.atoms.dim]) for values in (residues, apart)),
        ]

    observed = series(
        np.array([subject["atom", name] for subject in cohort]),
        np.array([subject["boundary", name][:, 0] for subject in cohort]),
    )
    sampled = series(atoms.sample(rng, ATOM_DRAWS), boundary.on(tree.boundary).sample(rng, BOUNDARY_DRAWS))
    places = [sections, sections[edges[:, 0]], *[np.arange(count)] * 4]
    # Atom -1 stands for all the atoms together.
    histograms = [
        [
            _histogram(
                *(values[:, (atom_numbers == atom) | (atom < 0)] for values in (observed_values, sampled_values))
            )
            for observed_values, sampled_values, atom_numbers in zip(observed, sampled, places, strict=True)
        ]
        for atom in range(-1, count)
    ]

    nodes, pairs = (np.nanmean(np.log10(table), axis=1) for table in atoms.precisions)
    ends = tree.neighbours.ravel()
    q1, q2 = np.log10(boundary.parameters[boundary.sections.numbers]).T
    maps = {
        "boundary: q1, towards zero": q1,
        "boundary: q2, towards the neighbours": q2,
        "atoms: towards the parent": nodes[sections],
        "atoms: towards the neighbours": (np.bincount(ends, np.repeat(pairs, 2)) / np.bincount(ends))[sections],
    }
    return {
        "titles": TITLES,
        "histograms": histograms,
        "maps": [[title, packed(values)] for title, values in maps.items()],
    }


def _histogram(observed: FloatArray, sampled: FloatArray) -> dict[str, Any] | None:
    """Returns the densities of both as bars and a curve, over a range that holds nearly all of them."""
    if not observed.size:
        return None
    tails = np.array([np.quantile(values, [0.002, 0.998]) for values in (observed, sampled)])
    low, high = float(tails.min()), float(tails.max()) + 1e-9

    def density(values: FloatArray, bins: int) -> FloatArray:
        return np.histogram(values, bins, (low, high))[0] * bins / (values.size * (high - low))

    curve = gaussian_filter1d(density(sampled, CURVE_POINTS), 1.5, mode="nearest")
    return {"range": [low, high], "bars": packed(density(observed, BINS)), "curve": packed(curve)}
