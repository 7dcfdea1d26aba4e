"""Where work can be sent: processes on this machine, or a dask cluster."""

import os
import pickle
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import psutil
from threadpoolctl import threadpool_limits

from morphfield.errors import InputError
from morphfield.version import __version__
from morphfield.wording import log
from morphfield.work import collect_garbage_rarely

MOST_AUTOMATIC_JOBS = 8
SECONDS_TO_CONNECT = 4
# Sums split over threads round differently, and small matrices gain nothing from them.
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "IGL_NUM_THREADS"], "1"
)


class Lost(Exception):
    """The process that had a piece of work died."""


class Workers(Protocol):
    @property
    def count(self) -> int: ...

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any: ...

    def result(self, future: Any) -> Any: ...

    def close(self, at_once: bool) -> None: ...


def process_count(jobs: int | None) -> int:
    """Returns `jobs`, or by default one process for each core, up to `MOST_AUTOMATIC_JOBS`."""
    import loky

    return jobs or int(min(loky.cpu_count(), MOST_AUTOMATIC_JOBS))


class Processes:
    """A pool of processes on this machine, which starts on first use and again after a crash."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool: Any = None

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        import loky

        # By default loky takes a worker that has grown by 300 MB for a leak, and warns. Medial fits grow that much.
        env = ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}
        self._pool = self._pool or loky.ProcessPoolExecutor(self.count, env=env, initializer=_prepare_process)
        try:
            return self._pool.submit(function, *arguments)
        except loky.BrokenProcessPool:
            self.close(at_once=True)
            raise Lost from None

    def result(self, future: Any) -> Any:
        import loky

        try:
            return future.result()
        except loky.BrokenProcessPool:
            self.close(at_once=True)
            raise Lost from None

    def close(self, at_once: bool) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=at_once)
        self._pool = None


def _prepare_process() -> None:
    """Makes a worker ignore Ctrl-C, write no errors, and end with its parent.

    The parent handles Ctrl-C, and names the file that a native reader would complain about here.
    """
    collect_garbage_rarely()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()


def _end_with_parent(parent: int) -> None:
    """Waits until the parent has ended, and then ends this process.

    On Windows a process keeps its parent's number after that has ended, so the number alone does not tell.
    """
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while os.getppid() == parent and process.is_running():
            time.sleep(1)
    os._exit(1)


class Cluster:
    """A dask cluster. It gives a lost worker's tasks to another, and gives up on a task that keeps killing them."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("`scheduler` needs dask; install it with: pip install 'morphfield[cluster]'") from None
        self._address = address
        try:
            self._client = Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"no dask scheduler answers at {address}; check that it runs, and its address, such as tcp://host:8786"
            ) from error
        if not self._client.nthreads():
            log.warning("the scheduler has no workers yet; waiting for some")

    @property
    def count(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # As bytes, so that dask does not look inside the arguments for tasks of its own.
        return self._client.submit(_on_cluster, __version__, pickle.dumps((function, arguments)), pure=False)

    def result(self, future: Any) -> Any:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            raise Lost from None
        except (CancelledError, ConnectionError, TimeoutError) as error:
            raise InputError(f"the scheduler at {self._address} was lost; run the command again to resume") from error

    def close(self, at_once: bool) -> None:
        self._client.close()


def _on_cluster(version: str, work: bytes) -> Any:
    """Runs pickled work on a cluster's worker, which must have the same version of morphfield."""
    if version != __version__:
        raise InputError(f"a worker has morphfield {__version__} and this is {version}; install the same on both")
    function, arguments = pickle.loads(work)
    with threadpool_limits(1):
        return function(*arguments)
