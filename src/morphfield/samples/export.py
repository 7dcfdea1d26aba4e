"""Handing a study to other programs."""

from pathlib import Path

from morphfield.io.folder import replacing
from morphfield.options.declaration import task
from morphfield.options.groups import ExportOptions
from morphfield.storage.exports import EXPORTS
from morphfield.storage.model_file import opened
from morphfield.storage.results import summary_of


@task(ExportOptions)
def export(options: ExportOptions) -> None:
    """Writes the study in another program's format. m3d and srep need a medial study."""
    study = opened(options.study)
    with replacing(
        Path(options.output).expanduser(), "export", summary_of({"to": options.to}, **study.verdicts)
    ) as staging:
        EXPORTS[options.to](staging, study)
