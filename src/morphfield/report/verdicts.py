"""Pictures of the subjects that were left out, and the report of a build that stored no model."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from morphfield.correspondence.atlas import Registered
from morphfield.geometry.arrays import IntArray
from morphfield.geometry.drawing import svg_row
from morphfield.geometry.shape import Shape, shape_from_cells
from morphfield.grooming.subject import Excluded
from morphfield.report.drawn import light_copy
from morphfield.report.page import render
from morphfield.study.study import Study
from morphfield.wording import spelled

MOST_PICTURES = 24
PICTURED_VERTICES = 500


def _picture(shapes: Sequence[Shape], caption: str) -> Markup:
    """Returns a small SVG of the shapes, which needs no script and no model."""
    points, cells = light_copy(shapes, PICTURED_VERTICES)
    return Markup(svg_row({caption: points - points.mean(axis=0)}, cells))


def errors_drawn(study: Study, excluded: Sequence[Excluded]) -> list[dict[str, Any]]:
    """Returns the cause for each excluded subject that has shapes, with pictures of it and of the mean."""
    drawn = [subject for subject in excluded if subject.shapes][:MOST_PICTURES]
    usual = _picture([*study.shapes_of(study.model.mean).values()], "the mean") if drawn else ""
    return [
        {"id": subject.id, "cause": spelled(subject.cause), "pictures": [_picture(subject.shapes, "as given"), usual]}
        for subject in drawn
    ]


def failure_page(message: str, failed: Sequence[tuple[Registered, str]], cells: Mapping[str, IntArray]) -> str:
    """Returns the HTML of the report of a build that stored no model, with each failed subject and its cause."""

    def pictures(registration: Registered) -> list[Markup]:
        fitted = [shape_from_cells(match.points, cells[name]) for name, match in registration.objects.items()]
        return [_picture([*registration.subject.shapes.values()], "as given"), _picture(fitted, "as fitted")]

    errors = [
        {"id": registration.subject.id, "cause": cause, "pictures": pictures(registration)}
        for registration, cause in failed[:MOST_PICTURES]
    ]
    files = [file for registration, _ in failed for file in registration.subject.files.values()]
    return render("failure.html", files, data={}, message=message, errors=errors)
