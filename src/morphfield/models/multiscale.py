"""One model over the scale levels, which it takes to be independent: section 3.2 of Lu, Pizer and Joshi."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from morphfield.errors import InputError
from morphfield.gaussian.graph import Graph
from morphfield.gaussian.markov import MarkovField, ModalField
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.geometry.similarity import Similarity
from morphfield.medial.atoms import COORDINATES
from morphfield.medial.displacement import DEEPEST, without_folds
from morphfield.medial.moves import MOVE_COORDINATES
from morphfield.medial.tree import FigureTree
from morphfield.models.atom_fields import Convergence, ExactField, PaperFields, atom_level
from morphfield.models.boundary_field import BoundaryField, Sections, term_weights
from morphfield.models.legal_fields import held_legal
from morphfield.models.neighbours import Neighbours
from morphfield.models.node_fields import NodeField, NodeGraph, flexible_field
from morphfield.models.residues import OBJECTS, SIZE, Hierarchy, Key, MedialShape, Residues, find_key
from morphfield.options.groups import AtomFieldKind
from morphfield.work import Map

# After this many illegal draws in a row, each further one is drawn a little nearer to the mean.
PATIENCE = 30


@dataclass(frozen=True)
class Draw:
    shapes: dict[str, MedialShape]
    redrawn: int  # how many of its objects needed more than one draw


@dataclass(frozen=True)
class MultiscaleModel:
    hierarchy: Hierarchy
    neighbours: Neighbours
    fields: dict[Key, NodeField]  # of every level but the boundary
    boundaries: dict[str, BoundaryField]

    def log_density(self, residues: Residues) -> dict[str, float]:
        """Returns the log density of each level, summed over all objects, and their sum as "total".

        The complex's position and rotation have no density.
        """
        densities = {key: float(field.log_density(residues[key])) for key, field in self.fields.items()}
        for name, field in self.boundaries.items():
            boundary = self.hierarchy.tree(residues, name).boundary
            densities["boundary", name] = float(field.on(boundary).log_density(residues["boundary", name][:, 0]))
        sums = {level: sum(value for key, value in densities.items() if key[0] == level) for level in residues.levels}
        return sums | {"total": sum(sums.values())}

    def conditional(self, level: str | Key, node: int, residues: Residues) -> tuple[FloatArray, FloatArray]:
        """Returns the mean and covariance of one node's residue, given the rest of its level."""
        key = find_key(residues.values, level)
        if not 0 <= node < len(residues[key]):
            raise InputError(f"the nodes of the {key[0]} level are numbered from 0 to {len(residues[key]) - 1}")
        if key in self.fields:
            return self.fields[key].conditional(node, residues[key])
        field = self.boundaries[key[1]].on(self.hierarchy.tree(residues, key[1]).boundary)
        return field.conditional(np.array([node]), residues[key][:, 0])

    def part(self, name: str) -> MultiscaleModel:
        """Returns the model of one object of a complex, which keeps its fields.

        Its size is the complex's times its own.
        """
        parent, number = self.hierarchy.parents[name], list(self.hierarchy.parents).index(name)
        centring = Similarity.about(self.hierarchy.arrangement.centres[number], 1.0)
        hierarchy = Hierarchy({name: replace(parent, tree=parent.tree.transformed(centring))})
        rng = np.random.default_rng(0)
        sizes = self.fields[SIZE].sample(rng, 4000) + self.fields[OBJECTS].sample(rng, 4000)[:, [number], -1:]
        graph = self.fields[SIZE].level
        size = NodeField(graph, sizes.mean(axis=0), ModalField.of(MarkovField(graph.graph, 1 / sizes.var(axis=0)[0])))
        fields = {SIZE: size} | {key: field for key, field in self.fields.items() if key[1] == name}
        return MultiscaleModel(hierarchy, Neighbours.none(), fields, {name: self.boundaries[name]})

    def kept_legal(self, residues: Sequence[Residues], rng: np.random.Generator) -> MultiscaleModel:
        """Returns the model with holds on the atoms' fields, which keep their draws legal and like `residues`."""
        held = {
            ("atom", name): held_legal(
                self.fields["atom", name], parent.tree, np.array([each["atom", name] for each in residues]), rng
            )
            for name, parent in self.hierarchy.parents.items()
        }
        return replace(self, fields=self.fields | held)

    @property
    def can_sample(self) -> bool:
        return all(parent.tree.is_sound for parent in self.hierarchy.parents.values())

    def sample(self, rng: np.random.Generator) -> Draw:
        """Draws one subject from coarse to fine, in the mean pose.

        Figures are legal, and neighbours are moved out of each other.
        """
        if not self.can_sample:
            raise InputError(
                "the medial models that were given are not legal, so none can be drawn; build from their surfaces"
            )
        coarse = {key: field.sample(rng, 1)[0] for key, field in self.fields.items() if not key[1]}
        still = Similarity.identity(self.hierarchy.arrangement.centres.shape[1])
        if OBJECTS in coarse:
            arrangement = self.hierarchy.arrangement
            coarse[OBJECTS] = arrangement.split(arrangement.joined(still, coarse[OBJECTS]))[1]
        shapes, redrawn = {}, 0
        for name, pose in self.hierarchy.poses(Residues(still, coarse)).items():
            tree, draws = self._legal_tree(name, rng)
            heights = self.boundaries[name].on(tree.boundary).sample(rng, 1)[0]
            heights = np.maximum(self.hierarchy.parents[name].displacements + heights, -DEEPEST)
            shapes[name] = MedialShape(tree.transformed(pose), without_folds(tree.boundary, heights))
            redrawn += draws > 1
        return Draw(self.neighbours.parted_medial(shapes), redrawn)

    def _legal_tree(self, name: str, rng: np.random.Generator) -> tuple[FigureTree, int]:
        """Returns a sound tree for one object, or else its parent's, and the number of draws that it took."""
        parent = self.hierarchy.parents[name]
        for draws in range(1, 4 * PATIENCE):
            share = 0.9 ** max(draws - PATIENCE, 0)
            moves = share * self.fields["figure", name].sample(rng, 1)[0] if parent.tree.joints else np.zeros(0)
            tree = parent.joined(moves, share * self.fields["atom", name].sample(rng, 1)[0]).seated()
            if tree.is_sound:
                return tree.transformed(parent.posing.pose_of(tree.main).inverse()), draws
        return parent.tree, draws


def upper_level(hierarchy: Hierarchy, neighbours: Neighbours, key: Key) -> tuple[NodeGraph, FloatArray]:
    """Returns a level's graph, and the directions (k, nodes, coordinates) that the levels above take out of it."""
    level, name = key
    if level == "atom":
        return atom_level(hierarchy.parents[name].tree), hierarchy.parents[name].taken_out
    if key == OBJECTS:
        slopes = hierarchy.arrangement.slopes
        return NodeGraph.plain(neighbours.edges, len(hierarchy.parents), len(slopes)), slopes
    if level == "figure":
        tree = hierarchy.parents[name].tree
        plain = NodeGraph.plain(_related_subfigures(tree), len(tree.joints), MOVE_COORDINATES)
    else:
        plain = NodeGraph.plain(np.zeros((0, 2), dtype=int), 1, 1)
    return plain, np.zeros((0, *plain.present.shape))


def _related_subfigures(tree: FigureTree) -> IntArray:
    """Returns the pairs of subfigures that have the same parent, or of which one is the other's parent."""
    parents = [joint.parent for joint in tree.joints]
    pairs = [(a, b) for a, b in combinations(range(len(parents)), 2) if parents[b] in (parents[a], a + 1)]
    return np.array(pairs, dtype=int).reshape(-1, 2)


@dataclass(frozen=True)
class LearnedFields:
    model: MultiscaleModel
    residues: list[Residues]
    chains: dict[str, Convergence]  # for each object whose exact field was tried


def learn_multiscale(
    hierarchy: Hierarchy,
    neighbours: Neighbours,
    subjects: Sequence[Mapping[str, MedialShape]],
    kind: AtomFieldKind,
    rng: np.random.Generator,
    map_: Map,
) -> LearnedFields:
    """Fits a field to every level of the subjects' residues.

    An exact field whose chains have not converged gives way to the linear one.
    """
    residues, weights = zip(*map_("Taking residues", partial(_residues_and_weights, hierarchy), subjects), strict=True)
    fields, boundaries, chains = {}, {}, {}
    for key in residues[0].values:
        level, name = key
        values = np.array([subject_residues[key] for subject_residues in residues])
        if level == "boundary":
            tree = hierarchy.parents[name].tree
            sections = Sections(Graph(values.shape[1], tree.vertex_neighbours), tree.sections)
            object_weights = [subject_weights[name] for subject_weights in weights]
            boundaries[name] = BoundaryField.learn(sections, object_weights, values[..., 0], kind == "auto", map_)
            continue
        graph, taken_out = upper_level(hierarchy, neighbours, key)
        if level != "atom" or kind == "auto":
            fields[key] = flexible_field(graph, values, taken_out)
            continue
        paper, mean = PaperFields(hierarchy.parents[name].tree), values.mean(axis=0)
        # In the plane, turns add as numbers do, and equation 8 is equation 9.
        if kind == "exact" and values.shape[2] == COORDINATES[3]:
            parameters, chains[name] = paper.fit_exact(values - mean, rng)
        exact = name in chains and chains[name].converged
        field = paper.linear(parameters if exact else paper.fit_linear(values - mean), mean)
        field = replace(field, field=replace(field.field, unseen=graph.unseen(taken_out)))
        fields[key] = ExactField.of(field) if exact else field
    return LearnedFields(MultiscaleModel(hierarchy, neighbours, fields, boundaries), list(residues), chains)


def _residues_and_weights(
    hierarchy: Hierarchy, shapes: Mapping[str, MedialShape]
) -> tuple[Residues, dict[str, FloatArray]]:
    """Returns one subject's residues, and the `term_weights` of each of its objects."""
    residues = hierarchy.split(shapes)
    trees = {name: hierarchy.tree(residues, name) for name in shapes}
    return residues, {name: term_weights(tree.boundary, tree.vertex_neighbours) for name, tree in trees.items()}
