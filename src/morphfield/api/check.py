"""What a build would read, repair or leave out, before any long run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from morphfield.api.arguments import PathName, TableLike, subjects_with_rows, table_of
from morphfield.correspondence.settings import Method
from morphfield.execution.runner import Progress, Runner
from morphfield.grooming.groomed import Finding, Piece
from morphfield.grooming.tunnels import commonest_genus
from morphfield.study.building import prepared
from morphfield.study.complexes import joint_table
from morphfield.study.evidence import anchoring_landmarks, images_by_id
from morphfield.study.intake import Cohort, gather
from morphfield.study.options import BuildOptions, Labels, check_at_least, parse_objects
from morphfield.study.selection import Conditions
from morphfield.study.subjects import found_row, with_excluded
from morphfield.wording import counted


def check(
    inputs: Any,
    *,
    match: str | None = None,
    table: TableLike = None,
    id_column: str | None = None,
    where: Conditions = (),
    exclude: str | Sequence[str] = (),
    scale: str | float | None = None,
    images: PathName | Mapping[str, Any] | None = None,
    landmarks: TableLike = None,
    label: Labels = None,
    pair: Labels = None,
    piece: Piece | None = None,
    open: bool = False,
    method: Method = "mdl",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """A row for each subject, with its status and what was found. The arguments are those of `build`."""
    check_at_least("--jobs", jobs, 1)
    options = BuildOptions(piece=piece, method=method, open=open, scale=None if scale is None else str(scale))
    sources, covariates = subjects_with_rows(inputs, match, table, id_column, bool(pair), where, exclude, landmarks)
    groomings = {name: options.grooming(each) for name, each in parse_objects(label, pair, sources.objects).items()}
    images = sources.images if images is None else images_by_id(images, sources.folders, match)
    with Runner(jobs, progress) as runner:
        cohorts = prepared(gather(sources, groomings, False, runner, fewest=1), covariates, images, options, runner)
    anchoring_landmarks(cohorts, table_of(landmarks))
    return joint_table({name: _table(cohort) for name, cohort in cohorts.items()})


def _table(cohort: Cohort) -> pd.DataFrame:
    usual, rows = commonest_genus(member.groomed for member in cohort.members), {}
    for member in cohort.members:
        groomed = member.groomed
        if groomed.genus not in {None, usual}:
            groomed = groomed.noting(Finding(f"has {counted(groomed.genus or 0, 'tunnel')} where most have {usual}"))
        rows[member.source.id] = found_row(member, groomed.findings, []) | {
            "points": len(groomed.shape.points),
            "unit": member.coordinates.unit,
            "area" if member.dim == 2 else "volume": groomed.enclosed,
        }
    return with_excluded(rows, cohort).drop(columns="mirrored", errors="ignore")
