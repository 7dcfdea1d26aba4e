"""Starting the workers before the heavy imports, where the inputs will need them anyway."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Any

# The commonest kinds that are read in a worker. It is only a guess, and a wrong one costs only time.
_NATIVE = (".nii", ".nii.gz", ".nrrd", ".mha", ".ply", ".stl", ".obj", ".vtk", ".vtp")
_LOOKED_AT = 5


def head_start(inputs: Iterable[Path], options: Mapping[str, Any]) -> AbstractContextManager[None]:
    paths, jobs = [], options["jobs"]
    with suppress(OSError):
        paths = [path for each in islice(inputs, _LOOKED_AT) for path in (each, *islice(each.glob("*"), _LOOKED_AT))]
    if options.get("scheduler") or (jobs or 0) < 0 or not any(path.name.lower().endswith(_NATIVE) for path in paths):
        return nullcontext()
    from morphfield.execution.workers import Processes, process_count

    return Processes.started_early(process_count(jobs))
