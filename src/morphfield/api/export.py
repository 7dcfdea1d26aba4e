"""Handing a study to other programs."""

from __future__ import annotations

from pathlib import Path

from morphfield.api.arguments import PathName, opened
from morphfield.study.exporting import EXPORTS, write_export
from morphfield.study.options import check_choice
from morphfield.study.study import Study


def export(study: Study | PathName, *, to: str, output: PathName) -> None:
    """`to` is csv, shapeworks, statismo or tps; or for a medial study, m3d or srep."""
    check_choice("--to", to, list(EXPORTS))
    write_export(Path(output).expanduser(), opened(study), to)
