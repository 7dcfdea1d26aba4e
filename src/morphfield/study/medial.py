"""The medial stage of a build."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import rms_radius
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.similarity import Similarity
from morphfield.io.tables import listed
from morphfield.medial.atoms import Atoms
from morphfield.medial.cohort import TOLERANCE, MedialCohort, MedialFit, Subject, fit_cohort
from morphfield.medial.figure import Figure
from morphfield.medial.reference import MedialReference
from morphfield.models.medial_model import MedialModel
from morphfield.study.intake import Cohort
from morphfield.study.pipeline import Built
from morphfield.work import Map

# A subject is flagged from this error on, which is a Dice overlap of about 0.88.
POOR_FIT = 0.12

log = logging.getLogger("morphfield")


def check_slabs(cohort: Cohort) -> None:
    """Before the long work, refuses what no figure could describe."""
    if cohort.members[0].dim == 2:
        raise InputError("--medial is for solids, and these are outlines; build them without it")
    shapes = [member.groomed.shape.bare() for member in cohort.members if isinstance(member.groomed.shape, Mesh)]
    if len(shapes[0].topology.border):
        raise InputError("--medial needs closed surfaces, and these have a border; build them without it")
    if np.median([shape.topology.genus for shape in shapes[:: len(shapes) // 20 + 1]]) >= 1:
        raise InputError("these shapes have a tunnel, which no medial slab can describe; build them without --medial")


def with_medial(built: Built, grid: tuple[int, int] | None, map_: Map) -> Built:
    study, members = built.study, built.cohort.members
    radius = float(rms_radius(study.model.mean))
    mean_shape = Mesh.of(study.model.mean / radius, study.model.cells)
    to_unit = [
        Similarity.between(own, mean_shape.points, study.transforms[id_].mirrored) for id_, own in study.points.items()
    ]
    given = [member.figure.transformed(t) for member, t in zip(members, to_unit, strict=True) if member.figure]
    if len(given) == len(members) and study.summary["settings"]["method"] == "given":
        if grid:
            raise InputError("--method given keeps the models' own grid; leave out --grid")
        hands = np.array([figure.hand for figure in given])
        if (odd := hands != (1 if hands.sum() >= 0 else -1)).any():
            raise InputError(
                f"the top and bottom spokes of {listed(np.array(study.ids)[odd].tolist())} are the other way round "
                "than the rest's; swap them, or if those subjects are of the other hand, say so with --mirror"
            )
        found = _as_given(given, mean_shape)
    else:
        rows = zip(members, to_unit, study.points.values(), strict=True)
        subjects = [
            Subject(m.groomed.shape.transformed(t), t(own)) for m, t, own in rows if isinstance(m.groomed.shape, Mesh)
        ]
        found = fit_cohort(mean_shape, subjects, grid, map_)

    figures = [fit.figure for fit in found.fits]
    mean = Figure.mean_of(figures)
    medial = MedialModel(
        mean.transformed(Similarity(np.eye(3), radius, np.zeros(3))),
        Atoms.stack([figure.atoms.transformed(t.inverse()) for figure, t in zip(figures, to_unit, strict=True)]),
        np.array([fit.displacements for fit in found.fits]),
        found.reference,
    )
    table, errors = study.subjects.copy(), [fit.error for fit in found.fits]
    table = table.rename(columns={"medial_error": "medial_error (table)"})
    table.insert(
        table.columns.get_loc("mode_1"), "medial_error", table.index.map(dict(zip(study.ids, errors, strict=True)))
    )
    for id_, member, fit in zip(study.ids, members, found.fits, strict=True):
        if note := _note(fit):
            log.warning("%s: %s", member.source.name, note)
            table.loc[id_, "note"] = "; ".join(filter(None, [table.note[id_], note]))
    summary = {
        "rows": mean.rows,
        "columns": mean.columns,
        "mean_error": float(np.mean(errors)),
        "tolerance": TOLERANCE,
        "grids_tried": [{"rows": r, "columns": c, "error": error} for (r, c), error in found.grid_errors.items()],
    }
    settings = study.summary["settings"] | {"medial": True, "grid": "{}x{}".format(*grid) if grid else "auto"}
    objects = {name: replace(item, medial=medial) for name, item in study.objects.items()}
    study = replace(
        study, objects=objects, subjects=table, summary=study.summary | {"settings": settings, "medial": summary}
    )
    covariates = [f"{name} (table)" if name == "medial_error" else name for name in built.covariates]
    return replace(built, study=study, covariates=covariates)


def _as_given(figures: list[Figure], mean_shape: Mesh) -> MedialCohort:
    mean = Figure.mean_of(figures)
    fits = [MedialFit(figure, 0.0, np.zeros(len(mean_shape.points))) for figure in figures]
    return MedialCohort(MedialReference.of(mean, mean_shape), fits, {})


def _note(fit: MedialFit) -> str:
    if not fit.figure.is_legal:
        return (
            "its medial figure has a folded sheet or crossing spokes; to refit it, use --medial without --method given"
        )
    return f"one medial figure fits it badly (error {fit.error:.2f})" if fit.error > POOR_FIT else ""
