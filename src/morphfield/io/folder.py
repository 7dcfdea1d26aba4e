"""Writing an output folder so that an earlier result stays whole until the new one is.

Files are written to a hidden folder inside the output. Renaming that to `_READY` is the one step that commits them;
they are then moved into place, and whoever opens the folder next finishes the move if it was cut short. summary.json
lists the files that the result owns, so those of the user are never touched.
"""

import json
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from morphfield.errors import InputError
from morphfield.options.groups import PathName

SUMMARY = "summary.json"
_HIDDEN_PREFIX = ".morphfield-"
CACHE = ".morphfield-cache"
_LOCK = ".morphfield-lock"
_UNFINISHED = ".morphfield-unfinished-"
_READY = ".morphfield-ready"
# What file browsers leave in a folder that the user sees as empty.
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def read_summary(folder: Path) -> dict[str, Any]:
    """Returns the summary of the morphfield result in this folder, or an empty dictionary if there is none."""
    try:
        summary = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    return summary if isinstance(summary, dict) and summary.get("program") == "morphfield" else {}


def check_output(folder: Path, kind: str, inputs: Iterable[Path] = ()) -> None:
    """Refuses a folder that is neither new, nor empty, nor an earlier result of this kind."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so the output cannot go there; choose a new folder with `output`")
    with _errors_named(folder):
        tempfile.TemporaryFile(dir=nearest).close()
        if not folder.exists():
            return
        finish_pending(folder)
        summary = read_summary(folder)
        in_use = any(
            entry.name not in _CLUTTER and not entry.name.startswith(_HIDDEN_PREFIX) for entry in folder.iterdir()
        )
    if in_use and summary.get("kind") != kind:
        holds = f"holds a morphfield {summary['kind']}, which" if summary.get("kind") else "is not empty and"
        raise InputError(f"{folder} {holds} is not a morphfield {kind}; choose a new folder with `output`")
    owned = {path.resolve() for path in _owned_files(folder, summary)}
    for path in inputs:
        if path.resolve() in owned:
            raise InputError(
                f"the input {path} is part of the {kind} that would be replaced; choose another folder with `output`"
            )


@contextmanager
def claimed(folder: Path, patience: float = 0) -> Iterator[None]:
    """Keeps other runs out of the folder, after waiting up to `patience` seconds for one that is there.

    The system releases the lock of a run that is killed, and its cache stays for the next.
    """
    is_new = not folder.exists()
    resumable = False
    lock = FileLock(folder.absolute() / _LOCK, is_singleton=True)
    with _errors_named(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(patience)
        except Timeout:
            raise InputError(
                f"another run is writing to {folder}; wait for it, or choose another folder with `output`"
            ) from None
    try:
        yield
    except BaseException as error:
        # Bad input will be changed before the next run. A full disk, a lost cluster or Ctrl-C will not change the work.
        resumable = not isinstance(error, InputError) or isinstance(error.__cause__, OSError | CancelledError)
        raise
    finally:
        is_outermost = lock.lock_counter == 1
        if is_outermost:
            leftovers = list(folder.glob(f"{_UNFINISHED}*"))
            if not resumable and not patience:
                leftovers.append(folder / CACHE)
            for leftover in leftovers:
                shutil.rmtree(leftover, ignore_errors=True)
            with suppress(OSError):
                (folder / _LOCK).unlink()
        lock.release()
        if is_outermost:
            # These are removed only if they are empty.
            with suppress(OSError):
                (folder / CACHE).rmdir()
            if is_new:
                with suppress(OSError):
                    folder.rmdir()


@contextmanager
def replacing(folder: Path, kind: str, summary: dict[str, Any]) -> Iterator[Path]:
    """Yields a folder to write into. If the block succeeds, its files replace the earlier result's."""
    check_output(folder, kind)
    with claimed(folder), _errors_named(folder):
        # A temporary folder would be its owner's alone, and on Windows its files would keep that when they move.
        staging = folder / f"{_UNFINISHED}{secrets.token_hex(4)}"
        staging.mkdir()
        yield staging
        files = sorted(path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file())
        _check_nothing_in_the_way(folder, files)
        text = json.dumps({"program": "morphfield", "kind": kind, **summary, "files": files}, indent=2, allow_nan=False)
        (staging / SUMMARY).write_text(text + "\n", encoding="utf-8")
        staging.rename(folder / _READY)
        try:
            finish_pending(folder)
        except KeyboardInterrupt:
            finish_pending(folder)
            raise


def _check_nothing_in_the_way(folder: Path, files: list[str]) -> None:
    """Refuses to replace a file that the earlier result does not own."""
    owned = {str(path).casefold() for path in _owned_files(folder, read_summary(folder))}
    for path in (folder / name for name in files):
        if path.exists() and str(path).casefold() not in owned:
            raise InputError(f"{path} was not written by morphfield and would be replaced; move it, or change `output`")


def finish_pending(folder: Path) -> None:
    """Moves committed files into place. It can be stopped and run again at any point."""
    if not (ready := folder / _READY).is_dir():
        return
    with claimed(folder, patience=60):
        if summary := read_summary(ready):
            new = _owned_files(folder, summary)
            for stale in set(_owned_files(folder, read_summary(folder))) - set(new):
                stale.unlink(missing_ok=True)
            for target in new:
                source = ready / target.relative_to(folder)
                if source.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    source.replace(target)
        shutil.rmtree(ready, ignore_errors=True)


def _owned_files(folder: Path, summary: dict[str, Any]) -> list[Path]:
    """Returns a result's files, with summary.json last. A name that leads out of the folder is not believed."""
    names = [Path(name) for name in (*summary.get("files", ()), SUMMARY)] if summary else []
    return [folder / name for name in names if not name.anchor and ".." not in name.parts]


@contextmanager
def _errors_named(folder: Path) -> Iterator[None]:
    """Turns an `OSError` into an `InputError` that names the folder."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot write to {folder} ({cause}); check its permissions and the free space") from error


def checked_output(output: PathName | None, kind: str, inputs: Iterable[Path] = ()) -> Path | None:
    """Returns the output folder as a path, or None. An unfit one is refused here, before the work."""
    if output is None:
        return None
    check_output(Path(output).expanduser(), kind, inputs)
    return Path(output).expanduser()
