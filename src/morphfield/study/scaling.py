"""Giving pixels their length. Subjects are scaled as they come in, and their files are written in their own units."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.io.delimited import is_number
from morphfield.study.intake import Cohort
from morphfield.study.reading import Member
from morphfield.study.selection import column_of
from morphfield.study.study import Study
from morphfield.wording import listed


def with_scales(cohort: Cohort, scale: str | float | None, covariates: pd.DataFrame) -> Cohort:
    """`scale` is a length in millimetres, or the name of a column of them."""
    members = cohort.members
    if scale is not None:
        members = list(map(scaled, members, scales_of(str(scale), covariates.loc[[m.source.id for m in members]])))
    check_scales(members)
    return replace(cohort, members=members)


def scaled(member: Member, scale: float | None) -> Member:
    if scale is None:
        return member
    if _has_scale(member):
        raise InputError(f"{member.source.name} already gives its own scale; leave out --scale, or that subject")
    return member.scaled(replace(member.coordinates, unit="mm", scale=float(scale), scaled=True))


def check_scales(members: list[Member]) -> None:
    pixels = [member.source.name for member in members if member.coordinates.unit == "px"]
    if pixels and (others := [member.source.name for member in members if _has_scale(member)]):
        raise InputError(
            f"only some subjects have a scale: {listed(others, 2)} has one, and {listed(pixels, 2)} is in pixels; "
            "give a scale to all of them, or build each kind apart"
        )


def _has_scale(member: Member) -> bool:
    return member.coordinates.scaled or member.coordinates.unit == "mm"


def scales_of(scale: str, covariates: pd.DataFrame) -> pd.Series:
    if is_number(scale):
        values = pd.Series(float(scale.replace(",", ".")), covariates.index)
    else:
        values = pd.to_numeric(column_of(covariates, scale, "--scale"), errors="coerce")
    if lacking := list(values.index[~((values > 0) & np.isfinite(values))]):
        raise InputError(f"--scale {scale} gives no length above zero for {listed(lacking)}; every subject needs one")
    return values


def inherited_scale(study: Study, covariates: pd.DataFrame) -> str | None:
    """For new subjects that give none of their own."""
    scale = study.summary["settings"].get("scale")
    if scale is None or is_number(scale) or scale.casefold() in covariates.columns.map(str.casefold):
        return scale
    raise InputError(f"the study took its scales from the column '{scale}'; give --table with that column, or --scale")


def with_scales_like(study: Study, cohort: Cohort, scale: str | float | None, covariates: pd.DataFrame) -> Cohort:
    if scale is None and not any(map(_has_scale, cohort.members)):
        scale = inherited_scale(study, covariates)
    cohort, is_scaled = with_scales(cohort, scale, covariates), set(study.scales.values()) != {1}
    if (first := cohort.members[0]).coordinates.unit == "px" and (is_scaled or study.summary["unit"] == "mm"):
        raise InputError(f"{first.source.name} is in pixels and the study is not; give --scale")
    return cohort
