"""The space of a study's shapes, with groups, clusters and a tree in it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from morphfield.analysis.ancestors import Ancestry
from morphfield.analysis.linear_model import person_means
from morphfield.analysis.ordination import principal_axes
from morphfield.covariates.persons import persons_in
from morphfield.covariates.selection import comparisons, several
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, centred
from morphfield.geometry.procrustes import tangent_coordinates
from morphfield.io.folder import checked_output
from morphfield.io.notebook import Displayed
from morphfield.io.tables.table import write_table
from morphfield.options.commands import MorphospaceOptions, QuestionOptions
from morphfield.options.declaration import task
from morphfield.questions.morphospace_groups import Part, cluster_count, clusters_part, groups_part
from morphfield.report.morphospace import morphospace_page
from morphfield.storage.model_file import opened
from morphfield.storage.result_file import write_result_file
from morphfield.storage.results import result_folder, summary_of
from morphfield.study.canvas import Canvas
from morphfield.study.decisions import WITHOUT, WithoutOutliers
from morphfield.study.levels import aligned_points
from morphfield.study.messages import verdicts_of
from morphfield.study.selection import Selection
from morphfield.study.species import Species, check_enough_species
from morphfield.study.study import Study
from morphfield.wording import counted

LISTED_MODES = 10
MOST_ANCESTOR_BYTES = 2e9


@dataclass(frozen=True, repr=False)
class Morphospace(Displayed):
    """The result of `morphospace`. A table is None unless its option was given."""

    subjects: pd.DataFrame  # as subjects.csv, indexed by id
    axes: pd.DataFrame  # the `space` and the `title` of each column of `subjects` that can be drawn
    mean: FloatArray  # (points, dim): the shape at the origin, in the model's frame
    directions: FloatArray  # (axes, points, dim): how a unit along each axis changes it
    summary: dict[str, Any]
    canvas: Canvas
    distances: pd.DataFrame | None = None  # as distances.csv, indexed by two groups
    clusters: pd.DataFrame | None = None  # as clusters.csv, indexed by cluster
    nodes: pd.DataFrame | None = None  # the tree's tips and then its forks: the row of each `parent`, and the scores
    ancestor_shapes: FloatArray | None = None  # (forks, points, dim), in the model's frame

    def __repr__(self) -> str:
        return f"<Morphospace of {counted(len(self.subjects), 'subject')}>"

    def _shown(self) -> pd.DataFrame:
        return self.subjects

    @property
    def ancestors(self) -> pd.DataFrame | None:
        """Returns the table of ancestors.csv, indexed by node and landmark, or None if there is no tree."""
        if self.nodes is None or self.ancestor_shapes is None:
            return None
        forks, points, dim = self.ancestor_shapes.shape
        names = self.canvas.landmarks
        landmarks = names if len(names) == points else range(1, points + 1)
        index = pd.MultiIndex.from_product([self.nodes.index[-forks:], landmarks], names=["node", "landmark"])
        return pd.DataFrame(self.ancestor_shapes.reshape(-1, dim), index, [*"xyz"[:dim]])

    def shape_at(self, **scores: float) -> FloatArray:
        """Returns the points (points, dim) of the shape at a place, such as `shape_at(pc_1=0.1, pc_2=-0.05)`."""
        if unknown := set(scores) - set(self.axes.index):
            raise InputError(f"there is no axis '{min(unknown)}'; use {', '.join(self.axes.index)}")
        return self.mean + np.tensordot([scores.get(name, 0.0) for name in self.axes.index], self.directions, 1)


@dataclass(frozen=True)
class Ordination:
    """The selected subjects on their own principal components."""

    selection: Selection
    scores: FloatArray  # (subjects, modes), in `unit`
    mean: FloatArray  # (points, dim), in the model's frame
    modes: FloatArray  # (modes, points, dim): the change of shape for one `unit`
    unit: str

    @classmethod
    def of(cls, study: Study, aligned: FloatArray, options: MorphospaceOptions) -> Ordination:
        """Returns the ordination of those of a study's `aligned` subjects that the options select."""
        question = QuestionOptions(
            study,
            table=options.table,
            id_column=options.id_column,
            where=options.where,
            exclude=options.exclude,
            within=options.within,
        )
        selection = Selection.of(study, question, several(options.groups))
        points = aligned[pd.Index(study.ids).get_indexer(selection.rows.index)]
        if len(points) < 3:
            raise InputError(f"a morphospace needs 3 subjects, and {len(points)} are selected; select more")
        if _keeps_size(study):
            scale, unit = np.sqrt(points.shape[1]), f"root mean square, {Canvas.of(study).unit}"
            values = points.reshape(len(points), -1) / scale
        else:
            scale, unit = np.linalg.norm(centred(study.model.mean)), "Procrustes distance"
            values = tangent_coordinates(points)
        axes, mean = principal_axes(values), values.mean(axis=0)
        if len(axes) < 2:
            raise InputError("these shapes vary in fewer than two ways, so they span no plane; select more subjects")
        size = points.shape[1:]
        return cls(
            selection, (values - mean) @ axes.T, scale * mean.reshape(size), scale * axes.reshape(-1, *size), unit
        )

    @property
    def persons(self) -> IntArray:
        return persons_in(self.selection.rows, self.selection.person)

    def groups(self, options: MorphospaceOptions) -> Part:
        return groups_part(self.selection.rows, self.scores, self.persons, options, _keeps_size(self.selection.study))


def _keeps_size(study: Study) -> bool:
    """Returns whether the study's points, and so the scores, hold size as well as shape."""
    return study.has_size and study.model.size is None


@task(MorphospaceOptions)
def morphospace(options: MorphospaceOptions) -> Morphospace:
    """Places the subjects on their principal components, with any groups, clusters and ancestors.

    Groups get canonical variates, which are judged on individuals that are held out.
    """
    folder, study = checked_output(options.output, "morphospace"), opened(options.study)
    # The matrices are small, so further threads would only spin.
    with threadpool_limits(1):
        count, aligned = cluster_count(options.clusters), aligned_points(study)
        ordination = Ordination.of(study, aligned, options)
        selection, scores = ordination.selection, ordination.scores
        parts = [_principal_part(ordination, max(LISTED_MODES, options.modes or 0))]
        if several(options.groups):
            parts.append(_with_and_without_outliers(ordination, aligned, options))
        if options.clusters is not None:
            parts.append(clusters_part(selection.rows.index, scores, ordination.persons, count, options))
        if options.tree:
            parts.append(_tree_part(ordination, options, list(parts[0].columns)))
    axes = [axis for part in parts for axis in part.axes]
    settings = {
        "groups": several(options.groups),
        "modes": options.modes and int(options.modes),
        "clusters": count or (None if options.clusters is None else "auto"),
        "within": selection.person,
        "where": ["".join(comparison) for comparison in comparisons(options.where, list(selection.rows))],
        "exclude": several(options.exclude),
        "seed": int(options.seed),
    }
    decisions = selection.decisions(selection.terms(options.groups))
    result = Morphospace(
        pd.DataFrame(
            {name: values for part in parts[::-1] for name, values in part.columns.items()}, selection.rows.index
        ).rename_axis("id"),
        pd.DataFrame([axis[:3] for axis in axes], columns=["axis", "space", "title"]).set_index("axis"),
        ordination.mean,
        np.tensordot([axis.direction for axis in axes], ordination.modes, 1),
        summary_of(
            settings,
            **verdicts_of(study),
            **{name: value for part in parts for name, value in part.summary.items()},
            finding=decisions.after(*(part.finding for part in parts)),
        ),
        Canvas.of(study),
        **{name: value for part in parts for name, value in part.fields.items()},
    )
    if folder is not None:
        _check_size_of_ancestors(result)
        with result_folder(folder, "morphospace", result.summary, morphospace_page(result)) as staging:
            for name in ("subjects", "distances", "clusters", "ancestors"):
                if (table := getattr(result, name)) is not None:
                    write_table(staging / f"{name}.csv", table)
            write_result_file(staging, result)
    return result


def _principal_part(ordination: Ordination, most: int) -> Part:
    """Returns the scores on the leading principal components."""
    scores = ordination.scores
    shares = scores.var(axis=0) / scores.var(axis=0).sum()
    part = Part(
        f"PC 1 and PC 2 hold {shares[0]:.0%} and {shares[1]:.0%} of the variation of {len(scores):,} subjects.",
        {"subjects": len(scores), "people": int(ordination.persons.max()) + 1, "shares": shares[:most].tolist()},
    )
    for k, share in enumerate(shares[:most]):
        title = f"PC {k + 1}, {share:.0%} ({ordination.unit})"
        part.add_axis(f"pc_{k + 1}", "principal", title, scores[:, k], np.eye(1, len(shares), k)[0])
    return part


def _with_and_without_outliers(ordination: Ordination, aligned: FloatArray, options: MorphospaceOptions) -> Part:
    """Returns the groups' part, whose finding says whether the study's outliers decide it."""
    study, part = ordination.selection.study, ordination.groups(options)
    without = WithoutOutliers.of(
        study, ordination.selection.rows.index, options, lambda rest: Ordination.of(study, aligned, rest).groups(rest)
    )
    other_finding = ""
    if without.result:
        part.summary.update({name + WITHOUT: without.result.summary[name] for name in ("accuracy", "p")})
        if without.result.summary["separated"] != part.summary["separated"]:
            other_finding = without.result.finding
    return replace(part, finding=f"{part.finding} {without.in_words(other_finding)}".strip())


def _tree_part(ordination: Ordination, options: MorphospaceOptions, components: list[str]) -> Part:
    """Returns the ancestors, and every node's scores on these `components`. A tip is the mean of its individuals."""
    assert options.tree is not None
    selection, persons = ordination.selection, ordination.persons
    rows = selection.rows
    species = Species.of(options.tree, pd.concat([rows, selection.left_out]), rows.index)
    numbers, tips = pd.factorize(species.tips)
    check_enough_species(len(tips))
    _, first, individuals = np.unique(persons * len(tips) + numbers, return_index=True, return_inverse=True)
    means = person_means(person_means(ordination.scores, individuals), numbers[first])
    ancestry = Ancestry.of(species.tree, tips.tolist(), means)
    names = pd.Index(ancestry.names([species.tree.tips[tip] for tip in tips]), name="node")
    nodes = pd.DataFrame(ancestry.values[:, : len(components)], names, components)
    shapes = ordination.mean + np.tensordot(ancestry.values[len(tips) :], ordination.modes, 1)
    return Part(
        f"The tree joins {len(tips):,} species through {counted(len(shapes), 'ancestor')}.",
        {"species": len(tips)},
        fields={"nodes": nodes.assign(parent=[*ancestry.parents, -1]), "ancestor_shapes": shapes},
    )


def _check_size_of_ancestors(result: Morphospace) -> None:
    """Refuses an ancestors.csv that would fill a disk. Each of its rows repeats the names of a node's tips."""
    if result.nodes is None:
        return
    size = len(result.mean) * sum(len(name) + 60 for name in result.nodes.index[result.summary["species"] :])
    if size > MOST_ANCESTOR_BYTES:
        raise InputError(
            f"ancestors.csv would take {size / 1e9:.0f} GB; select fewer species, build with fewer `points`, or call "
            "morphospace from Python with no output folder"
        )
