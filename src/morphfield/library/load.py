"""Opening any result."""

from __future__ import annotations

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from morphfield.io.folder import finish_pending, read_summary
from morphfield.options.groups import PathName
from morphfield.storage.model_file import MODEL_FILE, read_study
from morphfield.storage.result_file import read_result_file

# Their modules are imported only when one is opened.
_RESULTS = {
    "comparison": "questions.compare:Comparison",
    "classification": "questions.classify:Classification",
    "asymmetry": "questions.asymmetry:Asymmetry",
    "covariance": "questions.covary:Covariance",
    "morphospace": "questions.morphospace:Morphospace",
    "transfer": "annotations.transfer:Transfer",
    "set of samples": "samples.files:Samples",
    "segmentation": "new_subjects.segment:Segmentation",
}


def load(study: PathName) -> Any:
    """Opens a study, or any other result, and returns what the function that wrote it returned.

    Parameters
    ----------
    study
        The result's folder, or a study's model.h5. The folder of `sample` gives `Samples`.
    """
    folder = Path(study).expanduser()
    finish_pending(folder)
    summary = read_summary(folder)
    if (kind := summary.get("kind")) not in _RESULTS:
        return read_study(folder)
    result_class = resolve_name(f"morphfield.{_RESULTS[kind]}")
    summary = {key: value for key, value in summary.items() if key not in {"program", "kind", "files"}}
    if kind != "segmentation":
        return result_class(**read_result_file(folder), summary=summary)
    fitted = read_study(folder) if (folder / MODEL_FILE).exists() else None
    return result_class(**read_result_file(folder), summary=summary, fitted=fitted, folder=folder)
