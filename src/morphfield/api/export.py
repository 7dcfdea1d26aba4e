"""Handing a study to other programs."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from morphfield.api.build import PathName, opened
from morphfield.errors import InputError
from morphfield.study.output import write_medial_models
from morphfield.study.study import Study


def export(study: Study | PathName, *, to: Literal["m3d", "srep"], output: PathName) -> None:
    """Writes each subject's medial model in its own space, for Pablo (`m3d`) or SlicerSALT (`srep`)."""
    if to not in {"m3d", "srep"}:
        raise InputError(f"--to is '{to}'; use m3d or srep")
    write_medial_models(Path(output).expanduser(), opened(study), to)
