"""The groups and the clusters of a morphospace, as tables and in words."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from morphfield.analysis.canonical import PERMUTATIONS, HeldOut, Variates, modes_for
from morphfield.analysis.clusters import Clusters
from morphfield.analysis.linear_model import person_means
from morphfield.analysis.ordination import principal_axes
from morphfield.covariates.selection import as_text, column_of, several
from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray
from morphfield.options.commands import MorphospaceOptions
from morphfield.study.findings import ALPHA
from morphfield.wording import counted, listed, log

MOST_GROUPS, MOST_CLUSTERS, DRAWN_VARIATES = 200, 100, 6
# Under this mean Jaccard index a cluster is not to be trusted (Hennig 2007).
STABLE = 0.75


class Axis(NamedTuple):
    name: str
    space: str  # axes are drawn against others of the same space
    title: str
    direction: FloatArray  # (modes,): what a unit along it adds to the principal scores


@dataclass
class Part:
    """What one option adds to a morphospace."""

    finding: str
    summary: dict[str, Any]
    columns: dict[str, Any] = field(default_factory=dict)  # of subjects.csv
    fields: dict[str, Any] = field(default_factory=dict)  # of the result
    axes: list[Axis] = field(default_factory=list)

    def add_axis(self, name: str, space: str, title: str, scores: FloatArray, direction: FloatArray) -> None:
        """Adds a column of scores that can be drawn."""
        self.columns[name] = scores
        self.axes.append(Axis(name, space, title, direction))


def groups_part(
    rows: pd.DataFrame, scores: FloatArray, persons: IntArray, options: MorphospaceOptions, with_size: bool
) -> Part:
    """Returns the canonical variates of principal scores. They get axes only if held-out rows bear them out."""
    labels = _group_labels(rows, several(options.groups), persons)
    known = labels.notna().to_numpy()
    groups, names = pd.factorize(labels[known], sort=True)
    grouped, persons = scores[known], pd.factorize(persons[known])[0]
    modes = modes_for(grouped, groups, persons, options.modes)
    variates = Variates.of(grouped[:, :modes], groups)
    held_out = HeldOut.of(grouped, groups, persons, variates, np.random.default_rng(options.seed))
    predicted, sizes = held_out.distances.argmin(axis=1), np.bincount(groups)
    recalls = np.bincount(groups, predicted == groups) / sizes
    summary = {
        "groups": dict(zip(names, sizes.tolist(), strict=True)),
        "modes": modes,
        "canonical_shares": variates.shares.tolist(),
        "accuracy": float(np.mean(predicted == groups)),
        "balanced_accuracy": float(recalls.mean()),
        "accuracy_by_group": dict(zip(names, recalls.tolist(), strict=True)),
        "chance": 1 / len(names),
        "p": held_out.p,
        "separated": bool(held_out.p < ALPHA and recalls.mean() > 1 / len(names)),
        "folds": held_out.folds,
        "permutations": PERMUTATIONS,
        "without_value": list(rows.index[~known]),
    }
    pairs, means = list(combinations(range(len(names)), 2)), person_means(grouped, groups)
    distances = pd.DataFrame(
        {
            "mahalanobis": [np.linalg.norm(variates.means[one] - variates.means[other]) for one, other in pairs],
            "distance": [np.linalg.norm(means[one] - means[other]) for one, other in pairs],
            "accuracy": [held_out.pair_accuracy(groups, *pair) for pair in pairs],
        },
        pd.MultiIndex.from_tuples(list(combinations(names, 2)), names=["group_1", "group_2"]),
    )
    canonical = variates(scores)
    assigned = ((canonical[:, None] - variates.means) ** 2).sum(axis=2).argmin(axis=1)
    placed = canonical.copy()
    assigned[known], placed[known] = predicted, held_out.scores
    columns = {"group": labels, "predicted": names.to_numpy()[assigned]}
    columns |= {f"canonical_{k + 1}": values for k, values in enumerate(canonical.T)}
    part = Part(_groups_in_words(summary, distances, options, with_size), summary, columns, {"distances": distances})
    if summary["separated"]:
        _add_canonical_axes(part, scores, canonical, placed, known, groups)
    return part


def _group_labels(rows: pd.DataFrame, asked: list[str], persons: IntArray) -> pd.Series:
    """Returns each row's group, with the columns crossed, or NaN if it lacks a value. A group of one is refused."""
    columns = [column_of(rows, name, "`groups`") for name in dict.fromkeys(asked)]
    texts = pd.concat([as_text(values) for values in columns], axis=1).dropna()
    labels = pd.Series([":".join(row) for row in texts.to_numpy()], texts.index, object).reindex(rows.index)
    what = " and ".join(f"'{values.name}'" for values in columns)
    members = pd.Series(persons, rows.index).groupby(labels).nunique()
    if not 2 <= len(members) <= MOST_GROUPS:
        raise InputError(
            f"the subjects are in {counted(len(members), 'group')} by {what}; give `groups` a column with from 2 to "
            f"{MOST_GROUPS}, or test a number with compare"
        )
    if lone := [f"{name} ({listed(list(labels.index[labels == name]), 2)})" for name in members.index[members < 2]]:
        raise InputError(
            f"by {what}, {counted(len(lone), 'group has', 'groups have')} only one individual, which is too few: "
            f"{listed(lone, 20)}; merge groups, leave those out with `exclude` or `where`, or empty their cells"
        )
    return labels


def _add_canonical_axes(
    part: Part, scores: FloatArray, canonical: FloatArray, placed: FloatArray, known: BoolArray, groups: IntArray
) -> None:
    """Adds the held-out scores as axes. A lone variate is drawn against the main variation that it leaves."""
    centred = canonical - canonical.mean(axis=0)
    directions = np.linalg.lstsq(centred, scores, rcond=None)[0]
    for k, share in enumerate(part.summary["canonical_shares"][:DRAWN_VARIATES]):
        title = f"CV {k + 1}, {share:.0%} (held out; SD within groups)"
        part.add_axis(f"held_out_{k + 1}", "canonical", title, placed[:, k], directions[k])
    if len(directions) == 1:
        residuals = scores - centred @ directions
        direction = principal_axes(residuals)[0]
        along = residuals @ direction
        spread = (along[known] - person_means(along[known, None], groups)[groups, 0]).std() or 1.0
        title = "main other variation (SD within groups)"
        part.add_axis("residual_1", "canonical", title, along / spread, spread * direction)


def _groups_in_words(
    summary: dict[str, Any], distances: pd.DataFrame, options: MorphospaceOptions, with_size: bool
) -> str:
    """Returns the finding on groups, whose scores are of shape alone or else `with_size`."""
    scored = "Shape with size" if with_size else "Shape"
    what = f"the {len(summary['groups'])} groups of {' and '.join(several(options.groups))}"
    figures = (
        f"{summary['balanced_accuracy']:.0%} of held-out subjects are assigned rightly, with groups weighed alike, "
        f"where chance gives {summary['chance']:.0%} (p = {summary['p']:.2g}, on {counted(summary['modes'], 'mode')})"
    )
    if not summary["separated"]:
        words = [f"{scored} was not found to tell {what} apart: {figures}. So no canonical variates are drawn."]
    else:
        words = [f"{scored} tells {what} apart: {figures}."]
        if len(distances) > 1 and distances.accuracy.min() < 1:
            one, other = distances.accuracy.idxmin()
            words.append(f"The hardest pair is {one} and {other}, at {distances.accuracy.min():.0%} against 50%.")
    if options.modes and summary["modes"] < options.modes:
        words.append(f"These subjects can bear only {summary['modes']} of the {options.modes} modes asked for.")
    if lacking := summary["without_value"]:
        words.append(f"{counted(len(lacking), 'subject has', 'subjects have')} no group ({listed(lacking)}).")
    return " ".join(words)


def cluster_count(asked: int | str | None) -> int | None:
    """Returns the number of clusters that is asked for, or None if it is left to the data."""
    text = str(asked).strip().casefold()
    if asked is None or text == "auto":
        return None
    if not (text.isdecimal() and len(text) < 9 and 1 <= int(text) <= MOST_CLUSTERS):
        raise InputError(f"`clusters` is {asked}; use auto, or a whole number from 1 to {MOST_CLUSTERS}")
    return int(text)


def clusters_part(
    ids: pd.Index, scores: FloatArray, persons: IntArray, count: int | None, options: MorphospaceOptions
) -> Part:
    """Returns each subject's cluster, counting from one, and each cluster's stability and representative."""
    if count and count > len(ids):
        raise InputError(f"`clusters` is {count}, but there are {len(ids)} subjects; ask for fewer")
    found = Clusters.of(scores, persons, count, options.modes, np.random.default_rng(options.seed))
    table = pd.DataFrame(
        {
            "subjects": np.bincount(found.labels),
            "stability": found.stabilities,
            "representative": ids[found.representatives],
        },
        pd.RangeIndex(1, len(found.stabilities) + 1, name="cluster"),
    )
    if count and len(table) < count:
        log.warning("the subjects fill only %d of the %d clusters, since some have one shape", len(table), count)
    shown = "no distinct clusters" if found.distinct == 1 else f"{found.distinct} distinct clusters"
    if len(table) != found.distinct:
        words = f"The subjects were divided into {counted(len(table), 'cluster')} as asked, though they show {shown}."
    else:
        words = "The subjects form one cluster." if len(table) == 1 else f"The subjects form {shown}."
    words += f" The most representative {'is' if len(table) == 1 else 'are'} {listed(list(table.representative), 10)}."
    if unstable := [str(number) for number in table.index[table.stability < STABLE]]:
        named = f"Cluster {unstable[0]} changes" if len(unstable) == 1 else f"Clusters {listed(unstable, 10)} change"
        words += f" {named} much when the individuals are resampled."
    return Part(
        words,
        {
            "clusters": len(table),
            "distinct_clusters": found.distinct,
            "stability": found.stabilities.tolist(),
            "representatives": list(table.representative),
        },
        {"cluster": found.labels + 1, "representative": ids.isin(table.representative)},
        {"clusters": table},
    )
