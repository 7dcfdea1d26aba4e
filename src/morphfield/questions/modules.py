"""The modules of one object, and the tests of their modularity and integration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from morphfield.analysis.linear_model import basis_of
from morphfield.analysis.modularity import Layout, ModularityTest, covariance_ratios, without_pose
from morphfield.analysis.partial_least_squares import Covariation
from morphfield.annotations.hosts import marked_subjects
from morphfield.annotations.storing import with_markings
from morphfield.covariates.selection import several
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, IntArray, lengths
from morphfield.geometry.similarity import Similarity
from morphfield.io.ids import id_key, subjects_named
from morphfield.io.landmarks.groupings import landmark_labels, read_modules
from morphfield.io.tables.table import TABLE_EXTENSIONS
from morphfield.models.places import Patch
from morphfield.options.commands import CovaryOptions
from morphfield.report.constructs import painted_share
from morphfield.study.canvas import Canvas, Surface
from morphfield.study.findings import ALPHA
from morphfield.study.study import Study
from morphfield.wording import listed

MOST_MODULES = 20
# The test of modularity sees about this many points, and draws at most this many partitions.
MOST_POINTS, MOST_PARTITIONS = 300, 999
REST = "the rest"


@dataclass(frozen=True)
class Modules:
    """The division of a study's points into modules."""

    names: list[str]
    numbers: IntArray  # (points,): the place of each one's module among the names

    @classmethod
    def of(cls, study: Study, options: CovaryOptions) -> Modules:
        """Returns the modules that `options.modules` gives, as a table, painted files or stored regions."""
        if len(study.objects) > 1:
            raise InputError(
                f"`modules` divides one object, and the study has {listed(list(study.objects))}; relate those with "
                "`against`, or build the one by itself"
            )
        canvas, sources = Canvas.of(study), sources_of(options.modules)
        count = len(canvas.mean.points)
        if len(sources) == 1 and _is_table(sources[0]):
            by_point = read_modules(sources[0], canvas.landmarks, count)
        else:
            by_point = _painted_modules(study, canvas, sources, options)
        numbers, names = pd.factorize(by_point, sort=by_point.dtype == "category")
        where = listed([str(source) for source in sources if isinstance(source, str | PathLike)]) or "`modules`"
        if not 2 <= len(names) <= MOST_MODULES:
            found = f"only the module '{names[0]}'" if len(names) == 1 else f"{len(names)} modules"
            raise InputError(f"{where} has {found}; divide the shape into 2 to {MOST_MODULES}")
        labels = landmark_labels(canvas.landmarks, count)
        if lone := [
            f"the module '{name}' has only landmark {labels[np.argmax(numbers == k)]}"
            for k, name in enumerate(names)
            if (numbers == k).sum() == 1
        ]:
            raise InputError(f"{where}: {listed(lone)}; a module needs two or more, so merge it with another")
        return cls(list(names), numbers)

    def table(self, canvas: Canvas) -> pd.DataFrame:
        """Returns each point's module, as modules.csv has it."""
        labels = pd.Index(landmark_labels(canvas.landmarks, len(self.numbers)), name="landmark")
        return pd.DataFrame({"module": [self.names[k] for k in self.numbers]}, labels)


def sources_of(modules: Any) -> list[Any]:
    """Returns the files, names or tables that the option holds. A list of rows is one table."""
    if isinstance(modules, list | tuple) and all(isinstance(item, str | PathLike) for item in modules):
        return list(modules)
    return [] if modules is None else [modules]


def _is_table(source: Any) -> bool:
    return not isinstance(source, str | PathLike) or Path(source).suffix.lower() in TABLE_EXTENSIONS


def _painted_modules(study: Study, canvas: Canvas, sources: Sequence[Any], options: CovaryOptions) -> pd.Series:
    """Returns the name of the region that holds each point. Points that are in none make one more module."""
    if not len(canvas.mean.cells) or any(map(_is_table, sources)):
        raise InputError(
            "`modules` takes one table with the columns landmark and module, or for outlines and surfaces, regions"
        )
    regions: dict[str, Patch] = {}
    for source in sources:
        found = _regions_of(study, source, options)
        regions |= {f"{source} {name}" if name in regions else name: patch for name, patch in found.items()}
    shares = np.array([painted_share(patch, canvas) for patch in regions.values()])
    names = list(regions)
    is_inside = shares > 0.9
    for first, second in combinations(range(len(names)), 2):
        if (is_inside[first] & is_inside[second]).any():
            raise InputError(f"the regions '{names[first]}' and '{names[second]}' overlap; modules share no points")
    numbers = np.where(shares.sum(axis=0) >= 0.5, shares.argmax(axis=0), len(names))
    if empty := [name for k, name in enumerate(names) if k not in numbers]:
        raise InputError(f"the region '{empty[0]}' holds none of the study's points; paint it larger")
    # Where regions were painted over the whole shape, stray points at their seams are no module.
    is_bare = numbers == len(names)
    if len(names) > 1 and shares.sum(axis=0).min() > 0:
        numbers[is_bare] = shares.argmax(axis=0)[is_bare]
    return pd.Series(pd.Categorical.from_codes(numbers, [*names, REST]))


def _regions_of(study: Study, source: Any, options: CovaryOptions) -> Mapping[str, Patch]:
    """Returns the stored regions of this name, or else those that are painted in this file."""
    stored, key = study.annotations.regions, id_key(str(source))
    named = {name: patch for name, patch in stored.items() if id_key(name) == key} or {
        name: patch for name, patch in stored.items() if id_key(name.rstrip("0123456789").rstrip()) == key
    }
    path = Path(source).expanduser()
    if named:
        return named
    if not path.is_file():
        have = f"its regions are {listed(list(stored), 20)}" if stored else "it stores none"
        raise InputError(f"`modules` is '{source}', which is neither a file nor a region of the study; {have}")
    subject = several(options.subject) or [subjects_named([path.name], study.ids, own_endings=True)[0] or "mean"]
    with Runner(progress=options.progress) as runner:
        marked = marked_subjects(study, path, subject, runner)
    try:
        painted, names = with_markings(study, marked)
    except InputError as error:
        raise InputError(f"{error}. If it was painted on another subject, name that with `subject`") from None
    if not (regions := {name: patch for name, patch in painted.annotations.regions.items() if name in names}):
        raise InputError(f"{source} has no painted region; save an array that holds a whole number for each module")
    return regions


@dataclass(frozen=True)
class Integration:
    """How the modules of one object go together."""

    pairs: pd.DataFrame  # as module_pairs.csv
    closest: tuple[int, int]  # the pair of modules that correlate most
    covariation: Covariation  # of that pair
    summary: dict[str, Any]

    @classmethod
    def of(
        cls,
        study: Study,
        modules: Modules,
        coordinates: FloatArray,
        nuisance: FloatArray,
        rng: np.random.Generator,
        permutations: int,
    ) -> Integration:
        """Returns the tests on tangent coordinates (rows, points · dim), less what `nuisance` (rows, k) explains."""
        surface, count = Canvas.of(study).mean, len(coordinates)
        columns = np.column_stack([np.ones(count), nuisance])
        basis = basis_of(columns, np.linalg.norm(columns, axis=0))
        mean = coordinates.mean(axis=0).reshape(surface.points.shape)
        residuals = (coordinates - basis @ (basis.T @ coordinates)).reshape(count, *mean.shape)
        blocks = [residuals[:, modules.numbers == k].reshape(count, -1) for k in range(len(modules.names))]
        alone = [without_pose(block, mean[modules.numbers == k]) for k, block in enumerate(blocks)]
        # Two landmarks have no shape of their own.
        alone = [
            shape if np.linalg.norm(shape) > 1e-6 * np.linalg.norm(block) else block
            for shape, block in zip(alone, blocks, strict=True)
        ]
        if still := [name for name, block in zip(modules.names, blocks, strict=True) if np.abs(block).max() < 1e-10]:
            raise InputError(f"nothing is left to vary in the module '{still[0]}'; select more, or adjust for less")
        numbers = list(combinations(range(len(blocks)), 2))
        draws = min(permutations, MOST_PARTITIONS)
        joint = [Covariation.of(blocks[a], blocks[b], nuisance, rng, permutations) for a, b in numbers]
        pairs = pd.DataFrame(
            {
                "covariance_ratio": covariance_ratios(residuals, mean, modules.numbers),
                "correlation": [covariation.correlations[0] for covariation in joint],
                "p": [covariation.p for covariation in joint],
                "p_aligned_apart": [Covariation.of(alone[a], alone[b], nuisance, rng, draws).p for a, b in numbers],
            },
            pd.MultiIndex.from_tuples(list(combinations(modules.names, 2)), names=["module", "other_module"]),
        )
        chosen = _tested_points(study, modules, rng)
        layout = _layout(surface, mean, chosen)
        test = ModularityTest.of(
            residuals[:, chosen], count - basis.shape[1], layout, modules.numbers[chosen], rng, draws
        )
        closest = int(pairs.correlation.argmax())
        summary = {
            "modules": dict(zip(modules.names, np.bincount(modules.numbers).tolist(), strict=True)),
            "covariance_ratio": float(pairs.covariance_ratio.mean()),
            "p_modularity": test.p,
            "p_modularity_scattered": test.p_scattered,
            "partitions": test.partitions,
            "correlation": float(pairs.correlation.mean()),
            "p": _simes(pairs.p.to_numpy()),
            "p_aligned_apart": _simes(pairs.p_aligned_apart.to_numpy()),
            "drawn_modules": [modules.names[k] for k in numbers[closest]],
        }
        return cls(pairs, numbers[closest], joint[closest], summary)


def _simes(p_values: FloatArray) -> float:
    """Returns Simes's p for the hypothesis that all of these hypotheses are true."""
    return float((np.sort(p_values) * len(p_values) / np.arange(1, len(p_values) + 1)).min())


def _tested_points(study: Study, modules: Modules, rng: np.random.Generator) -> IntArray:
    """Returns the points that the test of modularity sees: of a dense shape a sample, and of a symmetric one a side.

    Mirror images covary fully, so partitions that part them would make any bilateral modules seem distinct.
    """
    (item,) = study.objects.values()
    is_seen = np.ones(len(modules.numbers), dtype=bool)
    if item.partners is not None:
        across = item.points[0] - item.partners[0]
        is_seen = across @ np.linalg.svd(across, full_matrices=False)[2][0] >= -1e-9 * lengths(across).max()
    share, chosen = min(1, MOST_POINTS / is_seen.sum()), []
    for k, name in enumerate(modules.names):
        members = np.flatnonzero(is_seen & (modules.numbers == k))
        if not len(members):
            raise InputError(
                f"the module '{name}' lies on one side of a study whose sides are averaged; give it both sides, or "
                "build without `symmetry`"
            )
        chosen.append(rng.permutation(members)[: max(4, round(share * len(members)))])
    return np.sort(np.concatenate(chosen))


def _layout(surface: Surface, mean: FloatArray, chosen: IntArray) -> Layout:
    """Returns the layout of the `chosen` points, where the surface has been moved onto the points `mean`."""
    straight = cdist(mean[chosen], mean[chosen])
    if not len(surface.cells):
        return Layout(mean[chosen], [straight])
    starts, ends = surface.cells.ravel(), np.roll(surface.cells, 1, axis=1).ravel()
    graph = sparse.csr_array((lengths(mean[starts] - mean[ends]) + 1e-12, (starts, ends)), (len(mean), len(mean)))
    along = dijkstra(graph, directed=False, indices=chosen)[:, chosen]
    along = np.where(np.isfinite(along), along, straight + straight.max())
    move = Similarity.between(surface.points, mean)
    normals = move(surface.points + surface.normals) - move(surface.points)
    return Layout(mean[chosen], [straight, along], (normals / lengths(normals).max())[chosen])


def modules_in_words(summary: Mapping[str, Any]) -> str:
    """Returns the finding: whether the modules are distinct, and whether they covary."""
    modules = f"The modules ({listed(list(summary['modules']), MOST_MODULES)})"
    figures = f"covariance ratio {summary['covariance_ratio']:.2f}, p = {summary['p_modularity']:.2g}"
    if summary["p_modularity"] < ALPHA:
        words = [f"{modules} are more independent than others that are as compact ({figures})."]
    else:
        words = [f"{modules} were not found to be more independent than others that are as compact ({figures})."]
    if summary["partitions"] + 1 <= 1 / ALPHA:
        words.append(f"So few landmarks give only {summary['partitions']} other partitions, so p cannot be small.")
    r = f"{'mean ' if len(summary['modules']) > 2 else ''}r = {summary['correlation']:.2f}, p = {summary['p']:.2g}"
    apart = f"each is aligned by itself (p = {summary['p_aligned_apart']:.2g})"
    if summary["p"] >= ALPHA:
        words.append(f"They were not found to covary ({r}).")
    elif summary["p_aligned_apart"] < ALPHA:
        words.append(f"{'Some of them' if len(summary['modules']) > 2 else 'They'} covary ({r}), also when {apart}.")
    else:
        words.append(
            f"They covary in one alignment ({r}), but not when {apart}. So that may come from the alignment, or from "
            "their relative size and position."
        )
    return " ".join(words)
