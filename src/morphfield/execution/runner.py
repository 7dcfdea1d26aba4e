"""Running per-subject work here, in worker processes or on a cluster, with the same result each way."""

import math
import statistics
import time
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

from threadpoolctl import threadpool_limits

from morphfield.errors import Crashed, InputError
from morphfield.execution.cache import Cache
from morphfield.execution.digest import Undigestible, digest
from morphfield.execution.workers import Cluster, Lost, Processes, Workers, process_count
from morphfield.io.folder import CACHE, claimed
from morphfield.io.formats import needs_native_reader
from morphfield.options.groups import Progress

S = TypeVar("S")
T = TypeVar("T")
Row: TypeAlias = tuple[Any, ...]

# Seconds of work in one stage that repay starting the workers, and that repay using them once they run.
WORTH_STARTING = 2.5
WORTH_SENDING = 0.3
# Seconds of work on one subject that repay keeping its result.
WORTH_KEEPING = 0.05
# A batch has this many rows, or as many more as take this many seconds, since its function is sent with it each time.
USUAL_BATCH, BATCH_SECONDS = 8, 0.5


class Runner:
    """A `Map` that reports progress and times its stages. With `jobs` None, workers start only if the work is long.

    With an `output` folder, no other run may write there meanwhile, and finished work is kept there until the end.
    """

    def __init__(
        self,
        jobs: int | None = None,
        progress: Progress | None = None,
        scheduler: str | None = None,
        output: Path | None = None,
    ) -> None:
        self.timings: dict[str, float] = defaultdict(float)
        self._jobs, self._scheduler, self._output = jobs, scheduler, output
        self._progress = progress or (lambda stage, done, total: None)
        self._started: Workers | None = None
        self._cache: Cache | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(threadpool_limits(1))
            if self._output is not None:
                stack.enter_context(claimed(self._output))
                self._cache = Cache(self._output / CACHE)
            if self._scheduler is not None:
                self._started = Cluster(self._scheduler)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *error: Any) -> None:
        if self._started is not None:
            self._started.close(at_once=error_type is not None)
        self._cleanup.__exit__(error_type, *error)

    def __call__(self, stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
        return self._run(stage, function, list(zip(*columns, strict=True)), may_crash=False, isolated=False)

    def guarded(self, stage: str, function: Callable[[S], T], items: Sequence[S], risky: bool) -> list[T | None]:
        """Returns the result for each item, or None for one that brings its process down.

        If the work is `risky`, as a native reader is with a damaged file, it is always done in another process.
        """
        return list(self._run(stage, function, [(item,) for item in items], may_crash=True, isolated=risky))

    def alone(self, stage: str, function: Callable[..., T], path: Path, *arguments: Any) -> T:
        """Reads one file, in another process if a native reader does that."""
        try:
            return self._run(
                stage, function, [(path, *arguments)], may_crash=False, isolated=needs_native_reader(path)
            )[0]
        except Crashed:
            raise InputError(f"{path} is damaged or too large, and crashed its reader; export it again") from None

    def _run(self, stage: str, function: Callable[..., T], rows: list[Row], may_crash: bool, isolated: bool) -> list[T]:
        """Returns the result for each row, from the cache where it is there.

        With `isolated`, no work is done in this process. With `may_crash`, a row that crashes gives None.
        """
        started = time.perf_counter()
        key_of = self._keys(function)
        results: dict[int, Any] = {}
        if self._cache and self._cache.resumed:
            for number, row in enumerate(rows):
                key = key_of(row)
                if key and (cached := self._cache.get(key)):
                    results[number] = cached[0]
            # The earlier run may have died of one subject, which must not bring this one down too.
            isolated = isolated or len(rows) > 1
        self._progress(stage, len(results), len(rows))
        waiting = deque(number for number in range(len(rows)) if number not in results)
        for number, outcome in self._outcomes(function, rows, waiting, isolated):
            if outcome is None and not may_crash:
                raise Crashed(stage, number)
            results[number], seconds = outcome or (None, 0)
            if self._cache and seconds > WORTH_KEEPING and (key := key_of(rows[number])):
                self._cache.put(key, results[number])
            self._progress(stage, len(results), len(rows))
        self.timings[stage] += time.perf_counter() - started
        return [results[number] for number in range(len(rows))]

    @staticmethod
    def _keys(function: Callable[..., Any]) -> Callable[[Row], str]:
        """Returns a function that gives a row's key in the cache, which is empty if it has no digest."""
        function_digest = ""

        def key_of(row: Row) -> str:
            nonlocal function_digest
            try:
                function_digest = function_digest or digest(function)
                return digest((function_digest, row))
            except Undigestible:
                return ""

        return key_of

    def _outcomes(
        self, function: Callable[..., T], rows: list[Row], waiting: deque[int], isolated: bool
    ) -> Iterator[tuple[int, tuple[T, float] | None]]:
        """Yields each row's number, with its result and its seconds, or with None if it crashes even alone."""
        quickest, done = math.inf, 0
        while waiting and not (isolated or self._worth_sending(len(waiting), quickest if done >= 2 else 0)):
            (outcome,) = _run_batch(function, [rows[waiting[0]]])
            # The first subject also pays for imports, so two are timed.
            quickest, done = min(quickest, outcome[1]), done + 1
            yield waiting.popleft(), outcome
        suspects, largest_batch = 0, USUAL_BATCH
        while waiting:
            workers = self._workers()
            count = workers.count
            in_flight: deque[tuple[list[int], Any]] = deque()
            try:
                while waiting or in_flight:
                    # A crash fails everything in flight, so those rows are then tried one at a time.
                    while waiting and len(in_flight) < (1 if suspects > 0 else 2 * count):
                        size = 1 if suspects > 0 else min(largest_batch, math.ceil(len(waiting) / (2 * count)))
                        batch = [waiting.popleft() for _ in range(size)]
                        # It is listed before it is sent, so that its rows are tried again if sending fails.
                        in_flight.append((batch, None))
                        with warnings.catch_warnings(action="ignore"):
                            in_flight[-1] = (
                                batch,
                                workers.submit(_run_batch, function, [rows[number] for number in batch]),
                            )
                    outcomes = workers.result(in_flight[0][1])
                    seconds_each = statistics.median(seconds for _, seconds in outcomes)
                    largest_batch = max(USUAL_BATCH, int(BATCH_SECONDS / max(seconds_each, 1e-3)))
                    yield from zip(in_flight[0][0], outcomes, strict=True)
                    suspects -= len(in_flight.popleft()[0])
            except Lost:
                lost = [number for batch, _ in in_flight for number in batch]
                if suspects > 0:
                    suspects -= 1
                    yield lost[0], None
                else:
                    waiting.extendleft(reversed(lost))
                    suspects = len(lost)

    def _worth_sending(self, rows: int, seconds_each: float) -> bool:
        if rows < 2 or (self._scheduler is None and process_count(self._jobs) < 2):
            return False
        asked = self._jobs is not None or self._scheduler is not None
        return asked or rows * seconds_each > (WORTH_SENDING if self._started else WORTH_STARTING)

    def _workers(self) -> Workers:
        self._started = self._started or Processes(process_count(self._jobs))
        return self._started


def _run_batch(function: Callable[..., T], rows: list[Row]) -> list[tuple[T, float]]:
    """Returns each row's result and the seconds that it took."""
    outcomes = []
    for row in rows:
        started = time.perf_counter()
        outcomes.append((function(*row), time.perf_counter() - started))
    return outcomes
