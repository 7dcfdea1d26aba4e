"""One shape at a time: reading it, and fitting a medial model to it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from threadpoolctl import threadpool_limits

from morphfield.building.medial import check_slabs
from morphfield.building.settings import checked_settings, parse_grid, rules_for
from morphfield.cohort.norms import Norm
from morphfield.cohort.prepare import conformed, prepare
from morphfield.cohort.sources import Sources
from morphfield.errors import InputError
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.remesh import simplified
from morphfield.geometry.shape import Solid
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Excluded
from morphfield.medial.cohort import fit_cohort
from morphfield.medial.subject_fit import CorrespondedSurface
from morphfield.medial.tree import FigureTree
from morphfield.options.commands import ModelOptions
from morphfield.options.groups import Labels, Piece
from morphfield.wording import log
from morphfield.work import serial_map

# Of the even boundary on which a first figure is laid out.
COARSE_POINTS = {2: 256, 3: 1024}


def read(path: Any, label: Labels = None, piece: Piece | None = None, open: bool = False) -> Solid:
    """Returns one subject as a `Mesh` or an `Outline`, read and repaired as `build` would.

    What was repaired goes to the logger.

    Parameters
    ----------
    path
        A file of one subject, or a mask, a cloud or a mesh in memory.
    label
        The labels or segment names that make up the object. By default all that are not zero.
    piece
        Which piece to keep, if there are several large ones: "left", "right" or "largest".
    open
        An outline is an open curve, and a surface keeps even small openings.
    """
    rules, sources = (
        rules_for(ModelOptions(label=label, piece=piece, open=open), (), False),
        Sources.of([path]).subjects,
    )
    if len(sources) != 1 or len(rules.groomings) != 1:
        raise InputError("`read` gives one shape, and these are several subjects or objects; use `build` for a cohort")
    subject = prepare(sources[0], rules)
    if not isinstance(subject, Excluded):
        norms = {name: Norm.of_cohort([groomed], False) for name, groomed in subject.objects.items()}
        subject = conformed(replace(rules, norms=norms), subject)
    if isinstance(subject, Excluded):
        raise InputError(f"{subject.file or 'the shape'}: {subject.cause}")
    (groomed,) = subject.objects.values()
    for finding in groomed.findings:
        log.warning("%s: %s", subject.name, finding.text)
    assert isinstance(groomed.shape, Mesh | Outline)
    return groomed.shape


def fit_medial(shape: Any, grid: str | Sequence[int] = "auto", figures: int | Literal["auto"] = "auto") -> FigureTree:
    """Returns the medial model of one closed shape, in its own space, fitted as `build` fits a cohort's.

    Its atoms do not correspond to those of another shape. For that, use `build` with `medial`.

    Parameters
    ----------
    shape
        A `Mesh`, an `Outline`, or anything that `read` takes.
    grid
        Rows and columns of atoms, such as "3x8"; an outline has one row. By default, enough to fit well.
    figures
        The most figures, for a shape with parts. By default as many as it needs.
    """
    settings, boundary = checked_settings(ModelOptions(medial=True, grid=grid, figures=figures)), read(shape)
    check_slabs([boundary], settings)
    to_unit = Similarity.about(*boundary.centre_and_radius())
    unit_shape = boundary.transformed(to_unit)
    coarse = (
        simplified(unit_shape, COARSE_POINTS[3])
        if isinstance(unit_shape, Mesh)
        else unit_shape.resampled(COARSE_POINTS[2])
    )
    most_figures = None if settings.figures == "auto" else int(settings.figures)
    subject = CorrespondedSurface(unit_shape, coarse.points)
    # Threads cost far more than they save on matrices this small.
    with threadpool_limits(1):
        (fit,) = fit_cohort(coarse, [subject], parse_grid(settings.grid), most_figures, serial_map).fits
    return fit.tree.transformed(to_unit.inverse())
