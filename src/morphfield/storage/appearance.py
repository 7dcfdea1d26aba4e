"""The appearance model, as entries of model.h5."""

from dataclasses import astuple
from typing import Any

from morphfield.geometry.volume import Volume
from morphfield.imaging.network import Network
from morphfield.io.hdf5 import numbered
from morphfield.reconstruction.appearance import Appearance
from morphfield.reconstruction.localiser import Localiser
from morphfield.reconstruction.ranking import Ranking


def appearance_entries(appearance: Appearance) -> dict[str, Any]:
    localiser = appearance.localiser
    layers = zip(appearance.network.weights, appearance.network.biases, strict=True)
    return {
        "voxel": appearance.voxel,
        "profiles": appearance.profiles,
        "usual_likeness": appearance.usual_correlation,
        "ranking": astuple(appearance.ranking),
        "balances": [appearance.balance, appearance.medial_balance],
        "layers": {
            str(number): {"weights": weights, "biases": biases} for number, (weights, biases) in enumerate(layers)
        },
        "finder": {
            "template": localiser.template.values,
            "axes": localiser.template.axes,
            "origin": localiser.template.origin,
            "turns": localiser.turns,
            "places": localiser.places,
            "scatters": localiser.scatters,
            "rarities": localiser.rarities,
            "lengths": [localiser.radius, localiser.scale, localiser.breadth],
        },
    }


def appearance_model(entries: dict[str, Any]) -> Appearance:
    """Returns the appearance model that `appearance_entries` stored."""
    finder, layers = entries["finder"], numbered(entries["layers"])
    template = Volume(finder["template"], finder["axes"], finder["origin"])
    radius, scale, breadth = finder["lengths"]
    true_floor, decoy_ceiling, scans, decoys = entries["ranking"].tolist()
    return Appearance(
        float(entries["voxel"]),
        Localiser(
            template, radius, finder["turns"], finder["places"], finder["scatters"], finder["rarities"], scale, breadth
        ),
        Network(tuple(layer["weights"] for layer in layers), tuple(layer["biases"] for layer in layers)),
        entries["profiles"],
        float(entries["usual_likeness"]),
        Ranking(true_floor, decoy_ceiling, int(scans), int(decoys)),
        *entries["balances"].tolist(),
    )
