"""The stage of a build that learns the multi-scale model."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from morphfield.analysis.levels import dependences, variation_shares
from morphfield.models.atom_fields import ExactField
from morphfield.models.multiscale import LearnedFields, learn_multiscale
from morphfield.models.node_fields import NOISE_FLOOR
from morphfield.models.residues import Key
from morphfield.options.groups import AtomFieldKind
from morphfield.study.study import Study
from morphfield.wording import counted, log
from morphfield.work import Map

FEW_SUBJECTS = 10


def with_multiscale(study: Study, map_: Map) -> Study:
    """Returns the medial study with its multi-scale model, and a summary of that in its provenance."""
    kind = study.settings.atom_field
    rng = np.random.default_rng(study.settings.seed)
    subjects = list(map(study.modelled_medial_shapes, study.modelled_subjects.ids))
    learned = learn_multiscale(study.hierarchy, study.neighbours, subjects, kind, rng, map_)
    summary: dict[str, Any] = {
        "fields": [_field_summary(learned, key, kind) for key in learned.residues[0].values],
        "variation_shares": variation_shares(study.hierarchy, learned.residues, map_),
        "dependences": dependences(learned.residues, rng),
        "notes": _notes(learned),
    }
    for note in summary["notes"]:
        log.warning("%s", note)
    # The paper's own fields are left as it has them.
    rng = np.random.default_rng(study.settings.seed)
    model = (
        learned.model.kept_legal(learned.residues, rng)
        if kind == "auto" and learned.model.can_sample
        else learned.model
    )
    return replace(study, stored_multiscale=model, provenance=replace(study.provenance, multiscale=summary))


def _field_summary(learned: LearnedFields, key: Key, kind: AtomFieldKind) -> dict[str, Any]:
    """Returns the summary's entry for the field of one level of one object."""
    level, name = key
    model = learned.model
    entry: dict[str, Any] = {"level": level, "object": name, "nodes": len(learned.residues[0][key])}
    if level == "boundary":
        return entry | {"modes": model.boundaries[name].modes, "whole": model.boundaries[name].whole.tolist()}
    if level == "atom":
        if isinstance(model.fields[key], ExactField):
            entry["kind"] = "exact"
        else:
            entry["kind"] = "auto" if kind == "auto" else "linear"
        if chains := learned.chains.get(name):
            entry["chains"] = asdict(chains) | {"converged": chains.converged}
    return entry | {"modes": model.fields[key].modes}


def _notes(learned: LearnedFields) -> list[str]:
    """Returns warnings about too few subjects, nodes that never varied, and chains that did not converge."""

    def of(name: str) -> str:
        return f" of {name}" if name and len(learned.model.boundaries) > 1 else ""

    notes = []
    if (count := len(learned.residues)) < FEW_SUBJECTS:
        notes.append(
            f"with {count} subjects, the fields' precisions are mostly drawn together, and say little of places"
        )
    for level, name in learned.residues[0].values:
        spreads = np.std([residues[level, name] for residues in learned.residues], axis=0).max(axis=1)
        if still := int((spreads < NOISE_FLOOR / 10).sum()):
            nodes = f"{counted(still, 'node')} of the {level} level{of(name)}"
            notes.append(f"{nodes} never varied, and got the highest precision that is allowed")
    for name, chains in learned.chains.items():
        if not chains.converged:
            diagnostics = (
                f"R-hat {chains.r_hat:.2f}, {chains.effective_draws:.0f} effective draws, drift {chains.drift:.1%}"
            )
            notes.append(
                f"the exact atom field{of(name)} did not converge ({diagnostics}), so the linear field was kept"
            )
    return notes
