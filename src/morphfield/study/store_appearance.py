"""The appearance model, as entries of model.h5."""

from __future__ import annotations

from typing import Any

from morphfield.fitting.appearance import Appearance
from morphfield.fitting.finding import Finder
from morphfield.geometry.volume import Volume
from morphfield.imaging.network import Network
from morphfield.study.store_medial import numbered


def appearance_entries(appearance: Appearance) -> dict[str, Any]:
    finder, layers = appearance.finder, zip(appearance.network.weights, appearance.network.biases, strict=True)
    return {
        "voxel": appearance.voxel,
        "profiles": appearance.profiles,
        "usual_likeness": appearance.usual_likeness,
        "usual_agreement": appearance.usual_agreement,
        "balances": [appearance.balance, appearance.medial_balance],
        "layers": {str(number): {"weights": w, "biases": b} for number, (w, b) in enumerate(layers)},
        "finder": {
            "template": finder.template.values,
            "axes": finder.template.axes,
            "origin": finder.template.origin,
            "turns": finder.turns,
            "places": finder.places,
            "scatters": finder.scatters,
            "rarities": finder.rarities,
            "lengths": [finder.radius, finder.scale, finder.breadth],
        },
    }


def appearance_model(entries: dict[str, Any]) -> Appearance:
    found, layers = entries["finder"], numbered(entries["layers"])
    template, (radius, scale, breadth) = Volume(found["template"], found["axes"], found["origin"]), found["lengths"]
    return Appearance(
        float(entries["voxel"]),
        Finder(template, radius, found["turns"], found["places"], found["scatters"], found["rarities"], scale, breadth),
        Network(tuple(layer["weights"] for layer in layers), tuple(layer["biases"] for layer in layers)),
        entries["profiles"],
        float(entries["usual_likeness"]),
        float(entries["usual_agreement"]),
        *entries["balances"].tolist(),
    )
