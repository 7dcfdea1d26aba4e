"""Handing a study to other programs."""

from pathlib import Path

from morphfield.errors import InputError
from morphfield.io.folder import check_output, replacing
from morphfield.options.commands import ExportOptions
from morphfield.options.declaration import task
from morphfield.samples.sharing import shared_model
from morphfield.storage.exports import EXPORTS
from morphfield.storage.model_file import MODEL_FILE, opened, write_shared_model
from morphfield.storage.results import summary_of, write_annotated_mean


@task(ExportOptions)
def export(options: ExportOptions) -> None:
    """Writes the study in another program's format. m3d and srep need a medial study.

    With `to="model"` it writes a model that holds no subject, for `fit`, `sample` and `segment` elsewhere. With
    `adjust` or `site` that model stores the norm that `fit` needs for centiles.
    """
    study, folder = opened(options.study), Path(options.output).expanduser()
    if options.to == "model":
        # It is a kind of its own, so that it never lands among the files of an export that names subjects.
        check_output(folder, "shared model")
        shared = shared_model(study, options.adjust, options.site, options.categorical)
        with replacing(folder, "shared model", shared.summary) as staging:
            write_shared_model(staging / MODEL_FILE, shared)
            write_annotated_mean(staging, shared)
        return
    if options.adjust or options.site:
        raise InputError("`adjust` and `site` are for the norm of a shared model; drop them, or use `to='model'`")
    with replacing(folder, "export", summary_of({"to": options.to}, **study.verdicts)) as staging:
        EXPORTS[options.to](staging, study)
