"""Geometric morphometrics beside geomorph's results, on dense surfaces, and on null data."""

from __future__ import annotations

import json
import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, print_row, run_cases, run_morphfield
from scipy.spatial.distance import cdist, pdist, squareform

import morphfield
from morphfield.analysis.modularity import Layout, ModularityTest
from morphfield.correspondence.semilandmarks import Semilandmarks, tangent_planes
from morphfield.correspondence.symmetry import mirror_pairing
from morphfield.geometry.arrays import lengths, rms_radius, sum_by, unit
from morphfield.geometry.procrustes import preshapes, turned_onto
from morphfield.geometry.shape import weights_at
from morphfield.grooming.tracings import usual_configuration
from morphfield.io.landmarks.point_sets import read_sliders

RUNS = 300


def classic(data: Path, name: str, **options: object) -> tuple[morphfield.Study, dict]:
    folder = data / "geomorph" / name
    study = morphfield.build(folder / "landmarks.csv", table=folder / "subjects.csv", method="given", jobs=1, **options)
    return study, json.loads((folder / "expected.json").read_text(encoding="utf-8"))


def off(found: object, expected: object, limit: float = 1) -> str:
    """The largest error, in per cent."""
    return against(100 * np.nanmax(np.abs(np.array(found, float) / np.array(expected, float) - 1)), f"≤ {limit}")


def configurations(path: Path) -> dict[str, np.ndarray]:
    table = pd.read_csv(path, dtype={"id": str})
    return {id_: rows.filter(["x", "y", "z"]).to_numpy(float) for id_, rows in table.groupby("id", sort=False)}


def asymmetry(data: Path, _: Path) -> None:
    for name in ("lizards", "scallops", "mosquito"):
        pairs = data / "geomorph" / name / "pairs.csv"
        study, expected = classic(data, name, person="ind", symmetry=pairs if pairs.exists() else None)
        found, expected = morphfield.asymmetry(study), expected["symmetry"].get("none", expected["symmetry"])
        table, scores = pd.DataFrame(expected["shape_anova"]["value"][:-1]), expected["unsigned_asymmetry"]["value"]
        print_row(
            name,
            f"% off: sums of squares {off(found.anova.sum_of_squares, table.SS)}, F {off(found.anova.f, table.F)}, "
            f"scores {off(found.individuals.asymmetry[list(scores)], list(scores.values()))}",
        )


def covariation(data: Path, _: Path) -> None:
    study, expected = classic(data, "plethShapeFood")
    found, expected = morphfield.covary(study, against=list(study.covariates)).summary, expected["pls"]
    values = expected["singular_values"]["value"]
    print_row(
        "plethShapeFood",
        f"% off: r-PLS {off(found['correlation'], expected['r_pls']['value'])}, singular values "
        f"{off(found['singular_values'][: len(values)], values)}; p {found['p']:.2g}",
    )
    study, expected = classic(data, "plethspecies")
    found = morphfield.compare(study, test="log(size)", tree=data / "geomorph/plethspecies/tree.nwk")
    table = pd.DataFrame(expected["pgls"]["value"])[["Df", "SS", "Rsq", "F"]]
    print_row(
        "plethspecies",
        f"% off: Kmult {off(found.summary['phylogenetic_signal'], expected['kmult']['value'])}, PGLS table "
        f"{off(found.anova[['df', 'sum_of_squares', 'r_squared', 'f']], table)}",
    )
    study, expected = classic(data, "plethodon")
    found, table = morphfield.compare(study, test="species:site"), pd.DataFrame(expected["anova"]["value"])
    both = [list(expected[f"disparity_about_{name}"]["value"].values()) for name in ("group_means", "grand_mean")]
    print_row(
        "plethodon",
        f"% off: ANOVA {off(found.anova[['sum_of_squares', 'f']], table[['SS', 'F']])}, disparities "
        f"{off(found.disparity[['procrustes_variance', 'about_grand_mean']].T, both)}",
    )


def one_pass(shapes: np.ndarray, curves: np.ndarray, surface: np.ndarray, rule: str) -> np.ndarray:
    """As geomorph takes it: all are turned onto the first, and slid along their tangents towards that mean.

    They are not centred or scaled again.
    """
    aligned = turned_onto(preshapes(shapes), preshapes(shapes[0]))
    sliding, slid = Semilandmarks(curves, surface, rule, aligned.mean(axis=0)), []
    for own in aligned:
        directions = np.vstack([sliding.chords(own), tangent_planes(own, surface)[:, :2].reshape(-1, own.shape[1])])
        steps = sliding.one_pass(own - sliding.reference, directions)
        slid.append(own + sum_by(sliding.movers, steps[:, None] * directions, len(own)))
    rows = turned_onto(np.array(slid), sliding.reference).reshape(len(slid), -1)
    pole = preshapes(rows.mean(axis=0).reshape(shapes.shape[1:])).ravel()
    return rows - np.outer(rows @ pole, pole)


def sliding(data: Path, _: Path) -> None:
    for name in ("hummingbirds", "scallops"):
        folder = data / "geomorph" / name
        files = [path for path in (folder / "sliders.csv", folder / "surface.csv") if path.exists()]
        shapes = np.array(list(configurations(folder / "landmarks.csv").values()))
        for rule, theirs in (("bending", "bending_energy"), ("procrustes", "procrustes_distance")):
            study, expected = classic(data, name, sliders=files, slide=rule)
            ours, expected = study.procrustes_distances, expected["gpa"][theirs]["one_pass"]
            distances = pd.read_csv(folder / f"distances_{theirs}.csv", index_col=0).loc[ours.index, ours.index]
            # geomorph keeps the centroid and the size that a specimen had before it slid.
            raw = np.array([configurations(folder / "landmarks.csv")[id_] for id_ in study.ids])
            kept = (study.modelled_points - raw.mean(axis=1, keepdims=True)) / rms_radius(raw)[:, None, None]
            kept = turned_onto(kept, study.model.mean).reshape(len(raw), -1)
            kept -= np.outer(kept @ unit(kept.mean(axis=0)), unit(kept.mean(axis=0)))
            _, alike, as_theirs = np.corrcoef(
                [*(squareform(own.to_numpy(), checks=False) for own in (distances, ours)), pdist(kept)]
            )[0]
            rows = one_pass(shapes, *read_sliders(files, (), shapes.shape[1]), rule)
            variances = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False) ** 2 / len(rows)
            shares = (variances / variances.sum())[: len(expected["pc_shares"])]
            print_row(
                f"{name}, {rule}",
                f"correlation {against(alike, '≥ 0.98')}, and in geomorph's frame {against(as_theirs, '≥ 0.98')}; "
                "one pass, % off: variance "
                f"{off(variances.sum(), expected['procrustes_variance'])}, shares {off(shares, expected['pc_shares'])}",
            )


def skulls(data: Path, work: Path) -> None:
    meshes, marks = data / "mouse-skulls/meshes", configurations(data / "mouse-skulls/landmarks.csv")
    plain, both = (
        run_morphfield("build", meshes, "--jobs", 1, "-o", work / f"skulls-{len(more)}", *more).cpu_seconds
        for more in ([], ["--symmetry", "auto"])
    )
    study, partners = morphfield.load(work / "skulls-2"), mirror_pairing(usual_configuration(list(marks.values())))
    paired, (item,) = partners != np.arange(len(partners)), study.objects.values()
    misses = [
        lengths(weights_at(study.shape(id_), marks[id_]) @ own - marks[id_][partners])[paired]
        for id_, own in zip(study.ids, item.partners, strict=True)
    ]
    print_row(
        f"{len(misses)} skulls, {paired.sum() // 2} pairs",
        f"mirror from partner {against(np.mean(misses), '≤ 0.25')} mm; time over plain {against(both / plain, '≤ 2')}",
    )


def vertebrae(data: Path, _: Path) -> None:
    import pyvista

    marks, meshes = configurations(data / "vertebrae/landmarks.csv"), {}
    partners = mirror_pairing(usual_configuration(list(marks.values())))
    bends = np.random.default_rng(0).permutation(np.linspace(0, 0.15, len(marks)))
    for path, bend in zip(sorted((data / "vertebrae/meshes").iterdir()), bends, strict=True):
        mesh, own = pyvista.read(path), marks[path.stem]
        across = np.linalg.svd(own - own[partners])[2][0]
        across *= np.sign(across @ (own - own[partners])[np.argmax(partners != np.arange(len(own)))])
        flat = (mesh.points - mesh.points.mean(axis=0)) @ (np.eye(3) - np.outer(across, across))
        along = flat @ np.linalg.eigh(flat.T @ flat)[1][:, -1]
        mesh.points = mesh.points + np.outer(bend * along**2 / along.std(), across)
        meshes[path.stem] = mesh
    scores = morphfield.asymmetry(morphfield.build(meshes, symmetry="auto")).individuals.asymmetry[list(meshes)]
    print_row("vertebrae, bent", f"correlation {against(np.corrcoef(scores, bends)[0, 1], '≥ 0.8')}")


def random_tree(rng: np.random.Generator, count: int) -> tuple[str, np.ndarray]:
    """A coalescent in Newick format, and a matrix that makes Brownian motion on it from white noise."""
    nodes, height, branches = [(f"s{k:02}", 0.0, [k]) for k in range(count)], 0.0, []
    while len(nodes) > 1:
        height += rng.exponential(1 / len(nodes))
        pair = [nodes.pop(rng.integers(len(nodes))) for _ in range(2)]
        branches += [np.sqrt(height - own) * np.isin(np.arange(count), tips) for _, own, tips in pair]
        nodes.append(
            (f"({','.join(f'{name}:{height - own}' for name, own, _ in pair)})", height, pair[0][2] + pair[1][2])
        )
    return nodes[0][0] + ";", np.transpose(branches) / np.sqrt(height)


def nulls(_: Path, work: Path) -> None:
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    rng, found, count, quick = np.random.default_rng(0), {}, 30, {"permutations": 199}
    half = rng.normal(size=(5, 2)) + np.array([2, 0])
    base, pairs = np.vstack([half, half * [-1, 1], [[0, 2], [0, -2]]]), [(k + 1, k + 6) for k in range(5)]
    partners = np.array([5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 10, 11])

    def built(departures: np.ndarray, symmetry: object = None, **columns: object) -> morphfield.Study:
        shapes = {f"s{k:02}": base + 0.05 * own.reshape(base.shape) for k, own in enumerate(departures)}
        table = pd.DataFrame(columns, pd.Index(shapes, name="id"))
        return morphfield.build(shapes, table=table, kind="landmarks", symmetry=symmetry, include="all", jobs=1)

    def noise(rows: int = count) -> np.ndarray:
        return rng.normal(size=(rows, *base.shape))

    def shape_p(result: object) -> float:
        return result.tests.p[result.tests.level == "shape"].item()

    for run in range(RUNS):
        quick["seed"], dose, p = run, rng.lognormal(size=count), {}
        study = built(noise() * np.sqrt(dose)[:, None, None], pairs, dose=dose, other=rng.normal(size=count))
        p["individual, with unequal spread"], p["side, likewise"], _ = morphfield.asymmetry(study, **quick).anova.p
        p["covary, with spread that grows with a skewed dose"] = morphfield.covary(
            study, against="dose", **quick
        ).summary["p"]
        p["asymmetry by an unrelated column"] = (
            morphfield.compare(study, test="other", **quick).tests.query("level == 'asymmetry'").p.item()
        )
        age, own = rng.normal(size=count), noise()
        study = built(noise() + age[:, None, None] * noise(1), age=age, a=age + rng.normal(size=count), b=dose)
        p["covary, adjusted for a confounder"] = morphfield.covary(
            study, against=["a", "b"], adjust="age", **quick
        ).summary["p"]
        symmetric = np.repeat(own + own[:, partners] * [-1, 1], 2, axis=0)
        study = built(symmetric + noise(1) + noise(2 * count), pairs, ind=np.repeat(np.arange(count), 2))
        p["individual:side, with directional asymmetry"] = morphfield.asymmetry(study, **quick).anova.p.iloc[2]
        text, mixing = random_tree(rng, count)
        (tree := work / "tree.nwk").write_text(text, encoding="utf-8")
        study = built(np.tensordot(mixing, noise(mixing.shape[1]), 1), x=mixing @ rng.normal(size=mixing.shape[1]))
        p["tree, Brownian motion"] = shape_p(morphfield.compare(study, test="x", tree=tree, **quick))
        p["the same without the tree"] = shape_p(morphfield.compare(study, test="x", **quick))
        result = morphfield.compare(built(noise(), x=rng.normal(size=count)), test="x", tree=tree, **quick)
        p["tree, with no phylogenetic signal"], p["Kmult, likewise"] = (
            shape_p(result),
            result.summary["phylogenetic_signal_p"],
        )
        for name, value in p.items():
            found.setdefault(name, []).append(value)
    for name, values in found.items():
        print_row(name, f"{100 * np.mean(np.less_equal(values, 0.05)):.1f}% of {len(values)} have p ≤ 0.05 (2 to 8)")


def modules(data: Path, _: Path) -> None:
    for name in ("hummingbirds", "plethodon", "plethspecies", "scallops"):
        folder, study = data / "geomorph" / name, classic(data, name)[0]
        cases = json.loads((folder / "expected_morphospace.json").read_text(encoding="utf-8"))
        for key in [key for key in cases if key.startswith("modules")]:
            for tree, expected in {None: cases[key], folder / "tree.nwk": cases[key].get("phylo")}.items():
                if expected:
                    found = morphfield.covary(study, modules=folder / f"{key}.csv", tree=tree, permutations=999).summary
                    ratio = expected["CR_mean_over_turns" if study.dim == 2 else "CR_unrotated"]
                    print_row(
                        f"{name}, {key}{', tree' if tree else ''}",
                        f"% off: covariance ratio {off(found['covariance_ratio'], ratio, 0.5)}, r-PLS "
                        f"{off(found['correlation'], expected['r_pls'], 0.5)}; p of scattered modules "
                        f"{found['p_modularity_scattered']:.3f} (geomorph {expected['CR_p']}), of compact ones "
                        f"{found['p_modularity']:.3f}; p of r in one alignment {found['p']:.3f} "
                        f"(geomorph {expected['r_pls_p']}), aligned apart {found['p_aligned_apart']:.3f}",
                    )


def smooth_fields(_: Path, __: Path) -> None:
    """Compact modules on 40 smooth random fields, and then with an independent field on each module."""
    rng, turns, heights = np.random.default_rng(1), np.arange(100) * np.pi * (3 - 5**0.5), np.linspace(-0.99, 0.99, 100)
    sphere = np.column_stack([heights, np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(turns), np.sin(turns)]])
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    layouts = {
        "sphere": sphere,
        "long ellipsoid": sphere * [2, 0.8, 0.6],
        "ellipse": np.column_stack([1.5 * np.cos(angles), np.sin(angles)]),
        "long ellipsoid, moving along its normals": sphere * [2, 0.8, 0.6],
        "20 landmarks": rng.uniform(-1, 1, (20, 2)),
    }
    for name, points in layouts.items():
        gaps, count, found = cdist(points, points), len(points), {"null": [], "apart": []}
        for run in range(RUNS + 60):
            values, vectors = np.linalg.eigh(np.exp(-((gaps / rng.uniform(0.4, 1.2)) ** 2)))
            fields = vectors * np.sqrt(values.clip(0)) @ rng.normal(size=(3, 40, *points.shape))
            # A cut across the length, a cut in any direction, a cap, or three bands.
            measures = points[:, 0], points @ rng.normal(size=points.shape[1]), gaps[rng.integers(count)], points[:, 0]
            cuts = [1 / 3, 2 / 3] if run % 4 == 3 else [rng.uniform(0.25, 0.5)]
            numbers = np.digitize(measures[run % 4].argsort().argsort() / count, cuts)
            field = fields[0] if run < RUNS else fields[numbers, :, np.arange(count)].swapaxes(0, 1)
            if "normals" in name:
                field = field[..., :1] * unit(points / points.var(axis=0))
            field = field + 0.05 * rng.normal(size=field.shape)
            test = ModularityTest.of(field - field.mean(axis=0), 39, Layout(points, [gaps]), numbers, rng, 499)
            found["null" if run < RUNS else "apart"].append((test.p, test.p_scattered))
        (compact, scattered), (power, _) = (100 * np.less_equal(p, 0.05).mean(axis=0) for p in found.values())
        print_row(
            name,
            f"{compact:.1f}% of {RUNS} false alarms (2 to 8), and {scattered:.0f}% among scattered modules; "
            f"{power:.0f}% of 60 independent modules are found",
        )


def tree_speed(_: Path, work: Path) -> None:
    rng, seconds = np.random.default_rng(0), {}
    for count in (500, 2000):
        (tree := work / "tree.nwk").write_text(random_tree(rng, count)[0], encoding="utf-8")
        base = rng.normal(size=(12, 2))
        shapes = {f"s{k:02}": base + 0.05 * rng.normal(size=base.shape) for k in range(count)}
        table = pd.DataFrame({"x": rng.normal(size=count)}, pd.Index(shapes, name="id"))
        study = morphfield.build(shapes, table=table, kind="landmarks", include="all", jobs=1)
        halves = {"front": range(1, 7), "back": range(7, 13)}
        for task, options in {morphfield.compare: {"test": "x"}, morphfield.covary: {"modules": halves}}.items():
            started = time.process_time()
            task(study, tree=tree, **options)
            seconds.setdefault(task.__name__, []).append(time.process_time() - started)
    for name, (few, many) in seconds.items():
        print_row(f"{name} on 500 and 2,000 tips", f"{few:.2f} and {many:.2f} s, ratio {against(many / few, '≤ 6')}")


if __name__ == "__main__":
    run_cases(__doc__, asymmetry, covariation, sliding, skulls, vertebrae, nulls, modules, smooth_fields, tree_speed)
