"""Running the command and the scorer as a user would, and printing figures beside their targets."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

# A command's peak memory counts that of the process that started it, so a small one starts it.
MEASURER = """
import os, sys
pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, outcome, usage = os.wait4(pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(outcome))
"""


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float  # user and system, of the command and its workers
    peak_megabytes: float  # of its largest process
    seconds: float


@contextmanager
def cases_in_scratch(arguments: argparse.Namespace, every: Iterable[str]) -> Iterator[tuple[list[str], Path]]:
    """The cases that were asked for, and a folder for their studies."""
    with tempfile.TemporaryDirectory() as scratch:
        yield arguments.cases or list(every), arguments.keep or Path(scratch)


def built(study: Path, *arguments: object) -> Path:
    """A study that was kept from an earlier run is used again."""
    if not (study / "model.h5").exists():
        run_morphfield("build", *arguments, "-o", study)
    return study


def run_morphfield(*arguments: object, status: int = 0) -> Usage:
    return run_measured(sys.executable, "-m", "morphfield", *arguments, status=status)


def second_run(*arguments: object) -> Usage:
    run_morphfield(*arguments)
    return run_morphfield(*arguments)


def run_measured(*command: object, status: int = 0) -> Usage:
    """`status` is the exit status that is expected."""
    started = time.perf_counter()
    run = subprocess.run([sys.executable, "-S", "-c", MEASURER, *map(str, command)], capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if run.returncode != status:
        raise SystemExit(run.stderr)
    cpu_seconds, peak = map(float, run.stdout.split())
    return Usage(cpu_seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), seconds)


def run_scorer(*arguments: object) -> dict[str, float]:
    return json.loads(
        subprocess.check_output([sys.executable, Path(__file__).with_name("score.py"), *map(str, arguments)])
    )


def parser_with_data(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of cohorts that docs/benchmarks/building.md describes")
    return parser


def parser_with_cases(description: str | None) -> argparse.ArgumentParser:
    parser = parser_with_data(description)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default all")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the studies")
    return parser


def run_cases(description: str | None, *every: Callable[[Path, Path], None]) -> None:
    """A whole command, whose cases are functions of the data's folder and a scratch one."""
    arguments, named = parser_with_cases(description).parse_args(), {case.__name__: case for case in every}
    print_header("Case", "Figures (target)")
    with threadpool_limits(1), cases_in_scratch(arguments, named) as (cases, work):
        work.mkdir(parents=True, exist_ok=True)
        for case in cases:
            named[case](arguments.data, work)


def print_header(*columns: str) -> None:
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def against(value: float, limit: str) -> str:
    """The value beside a limit such as "≤ 3.0", marked if it misses."""
    sign, bound = limit.split()
    met = value <= float(bound) if sign == "≤" else value >= float(bound)
    return f"{value:.4g} ({limit})" + ("" if met else " **missed**")
