"""Running per-subject work here or in worker processes, with the same result either way."""

from __future__ import annotations

import math
import os
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Self, TypeAlias, TypeVar

import loky
from threadpoolctl import threadpool_limits

from morphfield.errors import InputError

S = TypeVar("S")
T = TypeVar("T")
Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with the stage, the subjects done and their total."""

MOST_AUTOMATIC_JOBS = 8
# Seconds of work in one stage that repay starting the workers, and that repay using them once they run.
WORTH_STARTING = 2.5
WORTH_SENDING = 0.3
LARGEST_BATCH = 16
# Sums split over threads round differently, and small matrices gain nothing from them.
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)


class Runner:
    """A `Map` that reports progress and times its stages. With `jobs` None, workers start only if the work is long."""

    def __init__(self, jobs: int | None = None, progress: Progress | None = None) -> None:
        self.timings: dict[str, float] = defaultdict(float)
        self._jobs = jobs
        self._progress = progress or (lambda stage, done, total: None)
        self._pool: Any = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._cleanup.enter_context(threadpool_limits(1))
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=error_type is not None)
        self._cleanup.close()

    def __call__(self, stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
        rows = list(zip(*columns, strict=True))
        return self._collect(stage, len(rows), self._batches(function, rows))

    def guarded(self, stage: str, function: Callable[[S], T], items: Sequence[S], crashed: Callable[[S], T]) -> list[T]:
        """Always works in another process, since a damaged file can crash a native reader.

        The result for an item that brings its process down is `crashed(item)`.
        """
        return self._collect(stage, len(items), self._surviving(function, items, crashed))

    def _collect(self, stage: str, total: int, batches: Iterator[list[T]]) -> list[T]:
        results: list[T] = []
        started = time.perf_counter()
        self._progress(stage, 0, total)
        for batch in batches:
            results += batch
            self._progress(stage, len(results), total)
        self.timings[stage] += time.perf_counter() - started
        return results

    def _batches(self, function: Callable[..., T], rows: list[tuple[Any, ...]]) -> Iterator[list[T]]:
        quickest = math.inf
        for done, row in enumerate(rows):
            # The first subject also pays for imports, so two are timed.
            left = quickest * (len(rows) - done) if done >= 2 else 0
            worthwhile = left > (WORTH_STARTING if self._pool is None else WORTH_SENDING)
            if (worthwhile or self._jobs is not None) and self._workers > 1:
                yield from self._in_workers(function, rows[done:])
                return
            started = time.perf_counter()
            result = function(*row)
            quickest = min(quickest, time.perf_counter() - started)
            yield [result]

    @cached_property
    def _workers(self) -> int:
        return self._jobs or int(min(loky.cpu_count(), MOST_AUTOMATIC_JOBS))

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._pool = self._pool or loky.ProcessPoolExecutor(self._workers, env=ONE_THREAD, initializer=_prepare_worker)
        return self._pool.submit(function, *arguments)

    def _in_workers(self, function: Callable[..., T], rows: list[tuple[Any, ...]]) -> Iterator[list[T]]:
        size = math.ceil(len(rows) / (self._workers * math.ceil(len(rows) / (self._workers * LARGEST_BATCH))))
        try:
            for future in [
                self._submit(_run_batch, function, rows[at : at + size]) for at in range(0, len(rows), size)
            ]:
                yield future.result()
        except loky.BrokenProcessPool as error:
            raise InputError("a worker process died, probably for lack of memory; try again with --jobs 1") from error

    def _surviving(
        self, function: Callable[[S], T], items: Sequence[S], crashed: Callable[[S], T]
    ) -> Iterator[list[T]]:
        done, suspects_end = 0, 0
        while done < len(items):
            # A crash fails everything in flight, so those items are then tried one at a time.
            group = items[done : done + (1 if done < suspects_end else 4 * self._workers)]
            try:
                for future in [self._submit(function, item) for item in group]:
                    yield [future.result()]
                    done += 1
            except loky.BrokenProcessPool:
                self._pool.shutdown(kill_workers=True)
                self._pool, suspects_end = None, done + len(group)
                if len(group) == 1:
                    yield [crashed(group[0])]
                    done += 1


def _run_batch(function: Callable[..., T], rows: list[tuple[Any, ...]]) -> list[T]:
    return [function(*row) for row in rows]


def _prepare_worker() -> None:
    """The parent handles Ctrl-C, and names the file that a native reader would complain about here."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
