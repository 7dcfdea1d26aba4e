"""The links that are drawn between a study's landmarks."""

from __future__ import annotations

from collections.abc import Sequence

from morphfield.io.landmarks.groupings import landmark_labels, read_links
from morphfield.options.groups import TableLike
from morphfield.study.parts import StudyObject
from morphfield.wording import log


def named_links(table: TableLike, objects: Sequence[StudyObject]) -> list[list[str]] | None:
    """Returns the names of the landmarks at the ends of each link, as a study stores them.

    A study of any other kind has none, and is not lost for the sake of a drawing.
    """
    if len(objects) > 1 or len(objects[0].model.cells):
        log.warning("`wireframe` links the landmarks of one object, and this study is of another kind; it is not used")
        return None
    names, count = objects[0].grooming.names, len(objects[0].model.mean)
    labels = landmark_labels(names, count)
    return [[labels[k] for k in link] for link in read_links(table, names, count).tolist()]
