"""Prints the time and memory of whole commands. Nothing else should be running.

python benchmarks/speed.py DATA [CASE...]

The case `before` needs the source of version 0.3.0 on BEFORE, such as BEFORE=/path/to/checkout/src.
"""

from __future__ import annotations

import logging
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
import venv
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import Usage, built, print_row, run_cases, run_measured, run_morphfield

import morphfield


def before(data: Path, work: Path) -> None:
    hippocampi, one = sorted((data / "hippocampus/labels").iterdir()), ("--jobs", 1)
    cases = {
        "130 hippocampi": (*hippocampi, *one),
        "1,100 callosum masks": (data / "callosum/masks", *one),
    }
    for name, arguments in cases.items():
        earlier = ("env", f"PYTHONPATH={os.environ['BEFORE']}", sys.executable, "-m", "morphfield")
        then = run_measured(*earlier, "build", *arguments, "-o", work / "then")
        now = run_morphfield("build", *arguments, "-o", work / "now")
        print_row(name, f"{_spent(now)}; 0.3.0 {_spent(then)}; ratio {now.cpu_seconds / then.cpu_seconds:.2f}")


def _spent(usage: Usage) -> str:
    return f"{usage.cpu_seconds:.1f} s, {usage.peak_megabytes:.0f} MB"


def _commands(
    files: list[Path], table: pd.DataFrame, work: Path, **more: Any
) -> dict[str, tuple[list[Any], dict[str, Any]]]:
    """Each command's arguments and options, as Python takes them."""
    study, count, few = work / "study", len(files), files[: max(len(files) // 10, 2)]
    table = table.assign(
        number=np.arange(len(table)) % 7 + 0.5, pair=np.arange(len(table)) // 2, side=np.arange(len(table)) % 2
    )
    table.iloc[: count - count % 2].to_csv(work / "table.csv", index=False)
    joined = {"table": work / "table.csv"}
    return {
        "check": ([files], {"jobs": 1}),
        "build": ([files], {"jobs": 1, "output": study, **more}),
        "fit": ([study, few], {"jobs": 1}),
        "compare": ([study], {"test": "group", **joined}),
        "classify": ([study], {"target": "group", "jobs": 1, **joined}),
        "covary": ([study], {"against": "number", **joined}),
        "asymmetry": ([study], {"side": "side", "within": "pair", **joined}),
        "morphospace": ([study], {"groups": "group", "clusters": "auto", **joined}),
        "update": ([study], {"jobs": 1, "exclude": files[0].stem}),
        "sample": ([study], {"count": count}),
        "transfer": ([study, work / "marks.csv"], {"subject": "mean"}),
        "export": ([study], {"to": "shapeworks"}),
        "plot": ([study], {}),
    } | ({"segment": ([study, few], {"probabilities": True, "jobs": 1})} if files[0].suffix != ".ply" else {})


def _timed(name: str, arguments: list[Any], options: dict[str, Any], work: Path) -> tuple[Usage, float]:
    """From the command line, and then from Python once it has been imported."""
    options = options if name == "check" else {"output": work / name} | options
    flags = {"subject": "--from"}
    words = [word for each in arguments for word in (each if isinstance(each, list) else [each])]
    for key, value in options.items():
        words += [flags.get(key, f"--{key}"), *[value] * (value is not True)]
    usage = run_morphfield(name, *words)
    # Each call gets a fresh process, so that none profits from what an earlier one loaded.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return usage, pool.submit(_from_python, name, arguments, options, work).result()


def _from_python(name: str, arguments: list[Any], options: dict[str, Any], work: Path) -> float:
    logging.getLogger("morphfield").setLevel(logging.ERROR)
    function, started = morphfield.plot.save if name == "plot" else getattr(morphfield, name), sum(os.times()[:4])
    result, seconds = function(*arguments, **options), sum(os.times()[:4]) - started
    if name == "build":
        marks = pd.DataFrame(result.model.mean[:: len(result.model.mean) // 4], columns=list("xyz"[: result.dim]))
        marks.rename_axis("landmark").to_csv(work / "marks.csv")
    return seconds


def _growth(title: str, sizes: list[dict[str, tuple[list[Any], dict[str, Any]]]], folders: list[Path]) -> None:
    for name in sizes[0]:
        (small, within), (large, beyond) = (
            _timed(name, *own[name], folder) for own, folder in zip(sizes, folders, strict=True)
        )
        ratio = f"{large.cpu_seconds / small.cpu_seconds:.1f} times"
        print_row(
            f"{title}: {name}",
            f"{_spent(small)}; {_spent(large)}; {ratio}; in Python {within:.1f} s and {beyond:.1f} s",
        )


def _cohorts(folder: Path, work: Path, *sizes: tuple[int, dict[str, Any]]) -> tuple[list[Any], list[Path]]:
    table = pd.read_csv(folder.parent / "subjects.csv", dtype=str).sample(frac=1, random_state=0)
    table, files = (
        table.iloc[table.groupby("group").cumcount().argsort(kind="stable")],
        {path.stem: path for path in folder.iterdir()},
    )
    folders = [work / f"{folder.parent.name}-{count}-{len(more) and more['points']}" for count, more in sizes]
    for own in folders:
        own.mkdir(exist_ok=True)
    rows = zip(sizes, folders, strict=True)
    return [
        _commands([files[id_] for id_ in table.id[:count]], table, own, **more) for (count, more), own in rows
    ], folders


def outlines(data: Path, work: Path) -> None:
    _growth("110 and 1,100 callosa", *_cohorts(data / "callosum/masks", work, (110, {}), (1100, {})))


def surfaces(data: Path, work: Path) -> None:
    _growth("19 and 190 meshes", *_cohorts(data / "epilepsy/meshes", work, (19, {}), (190, {})))


def points(data: Path, work: Path) -> None:
    _growth(
        "500 and 5,000 points", *_cohorts(data / "epilepsy/meshes", work, (19, {"points": 500}), (19, {"points": 5000}))
    )


def jobs(data: Path, work: Path) -> None:
    loop = (sys.executable, "-c", "import numpy as n\nx = n.random.rand(3000, 3)\nfor _ in range(40000): n.cross(x, x)")
    alone, started = run_measured(*loop).seconds, time.perf_counter()
    for process in [subprocess.Popen(loop) for _ in range(2)]:
        process.wait()
    print_row("two processes that share nothing", f"{2 * alone / (time.perf_counter() - started):.2f} times as fast")
    for folder in ("callosum/masks", "molars/meshes"):
        one, two = (run_morphfield("build", data / folder, "-o", work / "study", "--jobs", k).seconds for k in (1, 2))
        print_row(folder, f"{one:.1f} s and {two:.1f} s of wall time: {one / two:.2f} times as fast")


def first_run(data: Path, work: Path) -> None:
    venv.create(work / "fresh", with_pip=True)
    subprocess.run([work / "fresh/bin/pip", "install", "--quiet", Path(__file__).parents[1]], check=True)
    runs = [run_measured(work / "fresh/bin/morphfield", "demo", "-o", work / f"demo-{k}").seconds for k in (1, 2)]
    print_row("the demo, after a fresh install", "{:.1f} s, and then {:.1f} s".format(*runs))


def reports(data: Path, work: Path) -> None:
    """A page is usable once its scripts have run and what is in sight has been drawn."""
    from playwright.sync_api import sync_playwright

    studies = [built(work / name.split("/")[0], data / name) for name in ("mouse-skulls/meshes", "callosum/masks")]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        browser.new_page().evaluate("document.createElement('canvas').getContext('webgl') && 1")
        for study in studies:
            page, started = browser.new_page(), time.perf_counter()
            page.goto((study / "report.html").absolute().as_uri())
            page.wait_for_function("plotsInSight.size && [...plotsInSight].every((chart) => chart._fullLayout)")
            size = (study / "report.html").stat().st_size / 1e6
            print_row(f"the report of {study.name}", f"{size:.1f} MB, usable in {time.perf_counter() - started:.1f} s")
            page.close()
    skulls = morphfield.load(studies[0])
    for draw in (morphfield.plot.mean, morphfield.plot.modes):
        started = time.process_time()
        draw(skulls).savefig(work / "figure.png", dpi=300)
        print_row(f"plot.{draw.__name__} of the skulls, saved", f"{time.process_time() - started:.1f} s")


if __name__ == "__main__":
    run_cases(__doc__, before, outlines, surfaces, points, jobs, first_run, reports)
