"""The medial and multi-scale models, as entries of model.h5."""

import json
from typing import Any

from scipy import sparse

from morphfield.gaussian.graph import Graph
from morphfield.gaussian.markov import MarkovField, ModalField
from morphfield.geometry.mesh import Mesh
from morphfield.io.hdf5 import numbered
from morphfield.medial.atoms import Atoms
from morphfield.medial.cage import SLAB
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
    atom_sets = {"mean": tree.atoms, "subjects": medial.atoms, "reference": medial.reference.mean.atoms}
    return {name: dict(zip(_ATOM_PARTS, atoms.parts, strict=True)) for name, atoms in atom_sets.items()} | {
        "grid": [tree.main.rows, tree.main.columns],
        "kinds": json.dumps([figure.kind for figure in tree.figures]),
        "displacements": medial.displacements,
        "holds_frames": medial.reference.holds_frames,
        "probes": _sparse_entries(medial.reference.carrier) | {"offsets": medial.reference.offsets},
        "subfigures": {
            str(k): {
                "grid": [figure.rows, figure.columns],
                "parent": joint.parent,
                "hinge": joint.hinge,
                "indentation": joint.indentation,
            }
            for k, (figure, joint) in enumerate(zip(tree.figures[1:], tree.joints, strict=True))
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
    """Returns the medial model that `medial_entries` stored, for an object with this many `points`."""
    mean, subjects, frozen = (
        Atoms(*(entries[name][part] for part in _ATOM_PARTS)) for name in ("mean", "subjects", "reference")
    )
    subfigures, probes = numbered(entries.get("subfigures", {})), entries["probes"]
    grids = [figure["grid"].tolist() for figure in (entries, *subfigures)]
    kinds = json.loads(entries["kinds"]) if "kinds" in entries else [SLAB] * len(grids)
    layout = FigureTree(
        tuple(Figure(rows, columns, mean, kind) for (rows, columns), kind in zip(grids, kinds, strict=True)),
        tuple(
            Joint(int(subfigure["parent"]), tuple(subfigure["hinge"].tolist()), bool(subfigure["indentation"]))
            for subfigure in subfigures
        ),
        _skin(entries["skin"]) if subfigures else None,
    )
    reference = MedialReference(
        layout.with_atoms(frozen), _sparse(probes, points), probes["offsets"], bool(entries.get("holds_frames"))
    )
    return MedialModel(layout.with_atoms(mean), subjects, entries["displacements"], reference)


def _skin(entries: dict[str, Any]) -> Skin:
    """Returns the skin that these entries of model.h5 hold."""
    template, figure_points = Template(Mesh.of(entries["points"], entries["faces"])), entries["figure_points"]
    return Skin(
        template,
        figure_points,
        _sparse(entries["carrier"], len(figure_points)),
        entries["owners"],
        entries["coordinates"],
    )


def multiscale_entries(model: MultiscaleModel) -> dict[str, Any]:
    fields = {
        str(number): {
            "key": json.dumps(key),
            "exact": isinstance(node_field, ExactField),
            "edges": node_field.level.edges,
            "present": node_field.level.present,
            "mean": node_field.mean,
            "precisions": node_field.field.markov.precisions,
            "modes": node_field.field.modes,
            "holds": node_field.field.holds,
            "unseen": node_field.field.unseen,
        }
        for number, (key, node_field) in enumerate(model.fields.items())
    }
    boundaries = {
        str(number): {
            "edges": boundary.sections.graph.edges,
            "sections": boundary.sections.of_vertex,
            "parameters": boundary.parameters,
            "whole": boundary.whole,
            "modes": boundary.mode_vectors,
        }
        for number, boundary in enumerate(model.boundaries.values())
    }
    return {"fields": fields, "boundaries": boundaries}


def multiscale_model(entries: dict[str, Any], hierarchy: Hierarchy, neighbours: Neighbours) -> MultiscaleModel:
    """Returns the multi-scale model that `multiscale_entries` stored."""
    fields = {}
    for stored in numbered(entries["fields"]):
        level = NodeGraph(stored["edges"], stored["present"])
        kind, name = json.loads(stored["key"])
        field = ModalField(
            MarkovField(level.graph, stored["precisions"]), stored["modes"], stored["unseen"], stored.get("holds")
        )
        fields[kind, name] = (ExactField if stored["exact"] else NodeField)(level, stored["mean"], field)
    boundaries = {
        name: BoundaryField(
            Sections(Graph(len(stored["sections"]), stored["edges"]), stored["sections"]),
            stored["parameters"],
            stored["whole"],
            stored["modes"],
        )
        for name, stored in zip(hierarchy.parents, numbered(entries["boundaries"]), strict=True)
    }
    return MultiscaleModel(hierarchy, neighbours, fields, boundaries)
