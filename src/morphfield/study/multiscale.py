"""The stage of a build that learns the multi-scale model."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from morphfield.analysis.levels import dependences, variation_shares
from morphfield.geometry.arrays import FloatArray
from morphfield.models.atom_fields import AtomFieldKind, ExactField
from morphfield.models.multiscale import Learned, learn
from morphfield.models.neighbours import Neighbours
from morphfield.models.node_fields import NOISE_FLOOR
from morphfield.models.residues import Key, MedialShape
from morphfield.study.pipeline import Built
from morphfield.study.study import Study
from morphfield.wording import counted, log
from morphfield.work import Map

FEW_SUBJECTS = 10


def with_multiscale(built: Built, kind: AtomFieldKind, seed: int, map_: Map) -> Built:
    study, rng = _with_neighbours_apart(built.study, map_), np.random.default_rng(seed)
    learned = learn(study.hierarchy, study.neighbours, list(map(study.medial_shapes, study.ids)), kind, rng, map_)
    summary: dict[str, Any] = {
        "fields": [_field_summary(learned, key, kind) for key in learned.residues[0].values],
        "variation_shares": variation_shares(study.hierarchy, learned.residues, map_),
        "dependences": dependences(learned.residues, rng),
        "notes": _notes(learned),
    }
    for note in summary["notes"]:
        log.warning("%s", note)
    return replace(built, study=study).changed({"multiscale": summary}, stored_multiscale=learned.model)


def _with_neighbours_apart(study: Study, map_: Map) -> Study:
    if not len(study.neighbours.exclusive):
        return study
    heights = map_("Parting neighbours", partial(_parted, study.neighbours), list(map(study.medial_shapes, study.ids)))
    objects = {
        name: replace(study.objects[name], medial=replace(medial, displacements=np.array([h[name] for h in heights])))
        for name, medial in study.medial_models.items()
    }
    return replace(study, objects=objects)


def _parted(neighbours: Neighbours, shapes: dict[str, MedialShape]) -> dict[str, FloatArray]:
    return {name: shape.displacements for name, shape in neighbours.parted_medial(shapes).items()}


def _field_summary(learned: Learned, key: Key, kind: AtomFieldKind) -> dict[str, Any]:
    (level, name), model = key, learned.model
    entry: dict[str, Any] = {"level": level, "object": name, "nodes": len(learned.residues[0][key])}
    if level == "boundary":
        return entry | {"modes": model.boundaries[name].modes, "whole": model.boundaries[name].whole.tolist()}
    if level == "atom":
        entry["kind"] = "exact" if isinstance(model.fields[key], ExactField) else "auto" if kind == "auto" else "linear"
        if chains := learned.chains.get(name):
            entry["chains"] = asdict(chains) | {"converged": chains.converged}
    return entry | {"modes": model.fields[key].modes}


def _notes(learned: Learned) -> list[str]:
    def of(name: str) -> str:
        return f" of {name}" if name and len(learned.model.boundaries) > 1 else ""

    notes = []
    if (count := len(learned.residues)) < FEW_SUBJECTS:
        notes.append(
            f"with {count} subjects, the fields' precisions are mostly drawn together, and say little of places"
        )
    for level, name in learned.residues[0].values:
        spreads = np.std([each[level, name] for each in learned.residues], axis=0).max(axis=1)
        if still := int((spreads < NOISE_FLOOR / 10).sum()):
            nodes = f"{counted(still, 'node')} of the {level} level{of(name)}"
            notes.append(f"{nodes} never varied, and got the highest precision that is allowed")
    for name, chains in learned.chains.items():
        if not chains.converged:
            found = f"R-hat {chains.r_hat:.2f}, {chains.effective_draws:.0f} effective draws, drift {chains.drift:.1%}"
            notes.append(f"the exact atom field{of(name)} did not converge ({found}), so the linear field was kept")
    return notes
