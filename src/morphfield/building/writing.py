"""Writing a study's folder."""

from collections.abc import Sequence
from pathlib import Path

from morphfield.building.previews import Previews
from morphfield.geometry.arrays import FloatArray
from morphfield.grooming.subject import Excluded
from morphfield.report.study import study_page
from morphfield.storage.model_file import MODEL_FILE, write_model_file
from morphfield.storage.results import result_folder, write_annotated_mean, write_subjects
from morphfield.study.study import Study


def write_study(
    folder: Path, study: Study, previews: Previews, moved_by_images: FloatArray | None, excluded: Sequence[Excluded]
) -> None:
    """Writes the study's files and its report, which then replace any earlier study's at one stroke."""
    page = study_page(study, previews, moved_by_images, excluded)
    with result_folder(folder, "study", study.summary, page) as staging:
        write_subjects(staging, study)
        write_annotated_mean(staging, study)
        write_model_file(staging / MODEL_FILE, study)
        previews.write(staging)
