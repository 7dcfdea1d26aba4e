"""Giving pixels their length. Subjects are scaled as they come in, and their files are written in their own units."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.geometry.similarity import Similarity
from morphfield.io.delimited import is_number
from morphfield.io.shapes import Coordinates
from morphfield.io.tables import listed
from morphfield.study.intake import Cohort
from morphfield.study.reading import Member
from morphfield.study.selection import column_of


def with_scales(cohort: Cohort, scale: str | float | None, covariates: pd.DataFrame) -> Cohort:
    """`scale` is a length in millimetres, or the name of a column of them."""
    members = cohort.members
    if scale is not None:
        if known := [member.source.name for member in members if member.coordinates.unit == "mm"]:
            raise InputError(f"{listed(known, 2)} already gives its own scale; leave out --scale, or that subject")
        scales = scales_of(str(scale), covariates.loc[[member.source.id for member in members]])
        members = [_scaled(member, float(each)) for member, each in zip(members, scales, strict=True)]
    pixels, scaled = ([m.source.name for m in members if m.coordinates.unit == unit] for unit in ("px", "mm"))
    if pixels and scaled:
        raise InputError(
            f"only some subjects have a scale: {listed(scaled, 2)} in millimetres, and {listed(pixels, 2)} in pixels; "
            "give a scale to all of them, or build each kind apart"
        )
    return replace(cohort, members=members)


def scales_of(scale: str, covariates: pd.DataFrame) -> pd.Series:
    if is_number(scale):
        values = pd.Series(float(scale.replace(",", ".")), covariates.index)
    else:
        values = pd.to_numeric(column_of(covariates, scale, "--scale"), errors="coerce")
    if lacking := list(values.index[~((values > 0) & np.isfinite(values))]):
        raise InputError(f"--scale {scale} gives no length above zero for {listed(lacking)}; every subject needs one")
    return values


def _scaled(member: Member, scale: float) -> Member:
    groomed, to_length = member.groomed, Similarity.scaling(member.dim, scale)
    groomed = replace(
        groomed,
        shape=groomed.shape.transformed(to_length),
        resolution=groomed.resolution * scale,
        enclosed=groomed.enclosed * scale**member.dim,
        mask=groomed.mask and groomed.mask.scaled(scale),
    )
    coordinates = Coordinates("mm", member.coordinates.space, scale, member.coordinates.y_down)
    return replace(
        member, groomed=groomed, coordinates=coordinates, tree=member.tree and member.tree.transformed(to_length)
    )
