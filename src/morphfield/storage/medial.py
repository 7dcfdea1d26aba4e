"""The medial and multi-scale models, as entries of model.h5."""

import json
from typing import Any

from scipy import sparse

from morphfield.gaussian.graph import Graph
from morphfield.gaussian.markov import MarkovField, ModalField
from morphfield.geometry.mesh import Mesh
from morphfield.io.hdf5 import numbered
from morphfield.medial.atoms import Atoms
from morphfield.medial.figure import Figure
from morphfield.medial.reference import MedialReference
from morphfield.medial.skin import Skin
from morphfield.medial.tree import FigureTree, Joint
from morphfield.models.atom_fields import ExactField
from morphfield.models.boundary_field import BoundaryField, Sections
from morphfield.models.medial_model import MedialModel
from morphfield.models.multiscale import MultiscaleModel
from morphfield.models.neighbours import Neighbours
from morphfield.models.node_fields import NodeField, NodeGraph
from morphfield.models.residues import Hierarchy
from morphfield.registration.template import Template

_ATOM_PARTS = ("hubs", "frames", "radii", "angles", "elongations")


def _sparse_entries(matrix: sparse.csr_array) -> dict[str, Any]:
    return {"points": matrix.indices, "weights": matrix.data, "starts": matrix.indptr}


def _sparse(entries: dict[str, Any], columns: int) -> sparse.csr_array:
    parts = entries["weights"], entries["points"], entries["starts"]
    return sparse.csr_array(parts, shape=(len(entries["starts"]) - 1, columns))


def medial_entries(medial: MedialModel) -> dict[str, Any]:
    tree, skin = medial.mean_tree, medial.mean_tree.skin
    sets = {"mean": tree.atoms, "subjects": medial.atoms, "reference": medial.reference.mean.atoms}
    return {name: dict(zip(_ATOM_PARTS, atoms.parts, strict=True)) for name, atoms in sets.items()} | {
        "grid": [tree.main.rows, tree.main.columns],
        "displacements": medial.displacements,
        "probes": _sparse_entries(medial.reference.carrier) | {"offsets": medial.reference.offsets},
        "subfigures": {
            str(k): {"grid": [f.rows, f.columns], "parent": j.parent, "hinge": j.hinge, "indentation": j.indentation}
            for k, (f, j) in enumerate(zip(tree.figures[1:], tree.joints, strict=True))
        },
        "skin": skin
        and {
            "points": skin.template.mesh.points,
            "faces": skin.template.mesh.faces,
            "figure_points": skin.figure_points,
            "carrier": _sparse_entries(skin.carrier),
            "owners": skin.owners,
            "coordinates": skin.coordinates,
        },
    }


def medial_model(entries: dict[str, Any], points: int) -> MedialModel:
    mean, subjects, frozen = (
        Atoms(*(entries[name][part] for part in _ATOM_PARTS)) for name in ("mean", "subjects", "reference")
    )
    subfigures, probes = numbered(entries.get("subfigures", {})), entries["probes"]
    layout = FigureTree(
        tuple(Figure(int(each["grid"][0]), int(each["grid"][1]), mean) for each in (entries, *subfigures)),
        tuple(Joint(int(s["parent"]), tuple(s["hinge"].tolist()), bool(s["indentation"])) for s in subfigures),
        _skin(entries["skin"]) if subfigures else None,
    )
    reference = MedialReference(layout.with_atoms(frozen), _sparse(probes, points), probes["offsets"])
    return MedialModel(layout.with_atoms(mean), subjects, entries["displacements"], reference)


def _skin(entries: dict[str, Any]) -> Skin:
    template, under = Template(Mesh.of(entries["points"], entries["faces"])), entries["figure_points"]
    return Skin(template, under, _sparse(entries["carrier"], len(under)), entries["owners"], entries["coordinates"])


def multiscale_entries(model: MultiscaleModel) -> dict[str, Any]:
    fields = {
        str(number): {
            "key": json.dumps(key),
            "exact": isinstance(each, ExactField),
            "edges": each.level.edges,
            "present": each.level.present,
            "mean": each.mean,
            "precisions": each.field.markov.precisions,
            "modes": each.field.modes,
            "holds": each.field.holds,
            "unseen": each.field.unseen,
        }
        for number, (key, each) in enumerate(model.fields.items())
    }
    boundaries = {
        str(number): {
            "edges": each.sections.graph.edges,
            "sections": each.sections.of_vertex,
            "parameters": each.parameters,
            "whole": each.whole,
            "modes": each.mode_vectors,
        }
        for number, each in enumerate(model.boundaries.values())
    }
    return {"fields": fields, "boundaries": boundaries}


def multiscale_model(entries: dict[str, Any], hierarchy: Hierarchy, neighbours: Neighbours) -> MultiscaleModel:
    fields = {}
    for each in numbered(entries["fields"]):
        level, (kind, name) = NodeGraph(each["edges"], each["present"]), json.loads(each["key"])
        field = ModalField(
            MarkovField(level.graph, each["precisions"]), each["modes"], each["unseen"], each.get("holds")
        )
        fields[kind, name] = (ExactField if each["exact"] else NodeField)(level, each["mean"], field)
    boundaries = {
        name: BoundaryField(
            Sections(Graph(len(each["sections"]), each["edges"]), each["sections"]),
            each["parameters"],
            each["whole"],
            each["modes"],
        )
        for name, each in zip(hierarchy.parents, numbered(entries["boundaries"]), strict=True)
    }
    return MultiscaleModel(hierarchy, neighbours, fields, boundaries)
