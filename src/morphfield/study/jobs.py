"""Running per-subject work here or in worker processes, with the same result either way."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Self, TypeAlias, TypeVar

from threadpoolctl import threadpool_limits

from morphfield.errors import InputError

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
        results: list[T] = []
        started = time.perf_counter()
        self._progress(stage, 0, len(rows))
        for batch in self._batches(function, rows):
            results += batch
            self._progress(stage, len(results), len(rows))
        self.timings[stage] += time.perf_counter() - started
        return results

    def _batches(self, function: Callable[..., T], rows: list[tuple[Any, ...]]) -> Iterator[list[T]]:
        quickest = math.inf
        for done, row in enumerate(rows):
            # The first subject also pays for imports, so two are timed.
            left = quickest * (len(rows) - done) if done >= 2 else 0
            worthwhile = left > (WORTH_STARTING if self._pool is None else WORTH_SENDING)
            if (worthwhile or self._jobs is not None) and self._workers() > 1:
                yield from self._in_workers(function, rows[done:])
                return
            started = time.perf_counter()
            result = function(*row)
            quickest = min(quickest, time.perf_counter() - started)
            yield [result]

    def _workers(self) -> int:
        if self._jobs is not None:
            return self._jobs
        import loky

        return int(min(loky.cpu_count(), MOST_AUTOMATIC_JOBS))

    def _in_workers(self, function: Callable[..., T], rows: list[tuple[Any, ...]]) -> Iterator[list[T]]:
        import loky

        workers = self._workers()
        self._pool = self._pool or loky.ProcessPoolExecutor(
            workers, env=ONE_THREAD, initializer=_leave_interrupts_to_parent
        )
        size = math.ceil(len(rows) / (workers * math.ceil(len(rows) / (workers * LARGEST_BATCH))))
        futures = [self._pool.submit(_run_batch, function, rows[at : at + size]) for at in range(0, len(rows), size)]
        try:
            for future in futures:
                yield future.result()
        except loky.BrokenProcessPool as error:
            raise InputError("a worker process died, probably for lack of memory; try again with --jobs 1") from error


def _run_batch(function: Callable[..., T], rows: list[tuple[Any, ...]]) -> list[T]:
    return [function(*row) for row in rows]


def _leave_interrupts_to_parent() -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)
