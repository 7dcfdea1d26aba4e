"""The medial stage of a build."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.geometry.arrays import rms_radius
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.similarity import Similarity
from morphfield.medial.atoms import Atoms
from morphfield.medial.cohort import TOLERANCE, MedialCohort, MedialFit, Subject, fit_cohort
from morphfield.medial.reference import MedialReference
from morphfield.medial.tree import FigureTree
from morphfield.models.medial_model import MedialModel
from morphfield.study.intake import Cohort
from morphfield.study.options import MedialOptions
from morphfield.study.pipeline import Built
from morphfield.study.subjects import add_note
from morphfield.wording import counted, listed, log
from morphfield.work import Map

# A subject is flagged from this error on, which is a Dice overlap of about 0.88.
POOR_FIT = 0.12


def check_slabs(cohort: Cohort) -> None:
    """Before the long work, refuses what no figure could describe."""
    if cohort.members[0].dim == 2:
        raise InputError("--medial is for solids, and these are outlines; build them without it")
    shapes = [member.groomed.shape.bare() for member in cohort.members if isinstance(member.groomed.shape, Mesh)]
    if not shapes or len(shapes[0].topology.border):
        raise InputError(
            "--medial needs closed surfaces, and these are landmarks or have a border; build them without it"
        )
    if np.median([shape.topology.genus for shape in shapes[:: len(shapes) // 20 + 1]]) >= 1:
        raise InputError("these shapes have a tunnel, which no medial slab can describe; build them without --medial")


def with_medial(built: Built, options: MedialOptions, map_: Map) -> Built:
    """For a study of one object."""
    study, ((name, cohort),) = built.study, built.cohorts.items()
    members, radius = cohort.members, float(rms_radius(study.model.mean))
    mean_shape = Mesh.of(study.model.mean / radius, study.model.cells)
    to_unit = [
        Similarity.between(own, mean_shape.points, study.transforms[id_].mirrored) for id_, own in study.points.items()
    ]
    given = [member.tree.transformed(t) for member, t in zip(members, to_unit, strict=True) if member.tree]
    if len(given) == len(members) and study.summary["settings"]["method"] == "given":
        if options.grid or options.figures != 1:
            raise InputError("--method given keeps the models' own grid and figures; leave out --grid and --figures")
        hands = np.array([tree.main.hand for tree in given])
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
        found = fit_cohort(mean_shape, subjects, options.grid, options.figures, map_)

    trees = [fit.tree for fit in found.fits]
    mean = FigureTree.mean_of(trees)
    medial = MedialModel(
        mean.transformed(Similarity.scaling(3, radius)),
        Atoms.stack([tree.atoms.transformed(t.inverse()) for tree, t in zip(trees, to_unit, strict=True)]),
        np.array([fit.displacements for fit in found.fits]),
        found.reference,
    )
    table, errors = study.subjects.copy(), pd.Series([fit.error for fit in found.fits], study.ids)
    table.insert(table.columns.get_loc("mode_1"), "medial_error", errors)
    for id_, member, fit in zip(study.ids, members, found.fits, strict=True):
        if note := medial_note(fit):
            add_note(table, id_, member.source.name, note)
    summary = {
        "rows": mean.main.rows,
        "columns": mean.main.columns,
        "subfigures": [
            {"rows": figure.rows, "columns": figure.columns, "parent": joint.parent, "indentation": joint.indentation}
            for figure, joint in zip(mean.figures[1:], mean.joints, strict=True)
        ],
        "mean_error": float(errors.mean()),
        "tolerance": TOLERANCE,
        "grids_tried": [{"rows": r, "columns": c, "error": error} for (r, c), error in found.grid_errors.items()],
    }
    if len(mean.figures) < (options.figures or 0):
        summary["note"] = (
            f"the data supports {counted(len(mean.figures), 'figure')}, not {options.figures}: "
            "a further one brought the fit hardly any closer"
        )
        log.warning("%s: %s", name, summary["note"])
    return built.changed(
        {"settings": study.summary["settings"] | options.settings, "medial": summary},
        objects={name: replace(study.objects[name], medial=medial)},
        subjects=table,
    )


def _as_given(trees: list[FigureTree], mean_shape: Mesh) -> MedialCohort:
    fits = [MedialFit(tree, 0.0, np.zeros(len(mean_shape.points))) for tree in trees]
    return MedialCohort(MedialReference.of(FigureTree.mean_of(trees), mean_shape), fits, {})


def medial_note(fit: MedialFit) -> str:
    if not fit.tree.is_legal:
        return (
            "its medial figure has a folded sheet or crossing spokes; to refit it, use --medial without --method given"
        )
    return f"its medial model fits it badly (error {fit.error:.2f})" if fit.error > POOR_FIT else ""
