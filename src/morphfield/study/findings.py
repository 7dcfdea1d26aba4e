"""Where a test found something, and whether a subject is unusual: as tables, and in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from morphfield.analysis.quality import FLOATING, LARGE_GAP
from morphfield.cohort.verdict import Departure
from morphfield.correspondence.poses.decision import SURE
from morphfield.correspondence.trust import UNTRUSTED
from morphfield.geometry.arrays import BoolArray
from morphfield.grooming.subject import UNKNOWN_UNIT
from morphfield.study.canvas import Canvas
from morphfield.study.postures import posture_in_words
from morphfield.study.records import GIVEN_COUNTS
from morphfield.study.study import Study
from morphfield.study.unusualness import FEWEST_TO_TELL
from morphfield.wording import counted, joined, listed, percent

ALPHA = 0.05
# On one map, in a page or a figure.
MOST_REGIONS = 30
REGION_COLUMNS = [
    "test",
    "level",
    "object",
    "direction",
    "where",
    "share",
    "effect",
    "low",
    "high",
    "p_corrected",
    "place",
    "contrast",
    "region",
    "vertex",
]


def figure(value: float, digits: int = 3) -> str:
    """Returns a number as text, to about this many significant digits. A missing one is empty."""
    if pd.isna(value):
        return ""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def regions_of(canvas: Canvas, tests: pd.DataFrame, pairs: pd.DataFrame | None = None) -> pd.DataFrame:
    """Returns each connected patch with a corrected p under 0.05 and one sign, and its peak. The surest come first.

    `region` numbers them from 1 on each map. Where a test has several contrasts in `pairs`, a peak has the effect
    and direction of the largest there.
    """
    rows = []
    for test, test_rows in tests.groupby("test", sort=False):
        for level in canvas.maps_in(test_rows):
            surface, values = canvas.surfaces[level], canvas.values_on(level, test_rows)
            effects = values.effect.to_numpy()
            signs = np.where(values.p_corrected < ALPHA, np.sign(effects), 0)
            edges = np.column_stack([surface.cells.ravel(), np.roll(surface.cells, 1, axis=1).ravel()])
            edges = edges[signs[edges[:, 0]] == signs[edges[:, 1]]]
            pieces = connected_components(
                sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), (len(signs),) * 2), directed=False
            )[1]
            regions: list[dict[str, Any]] = []
            for piece in np.unique(pieces[signs != 0]):
                inside = np.flatnonzero(pieces == piece)
                peak = int(inside[np.abs(effects[inside]).argmax()])
                top = _largest_contrast(values.iloc[peak], pairs)
                negative, positive = canvas.ways_of(level)
                direction = positive if top["effect"] > 0 else negative
                regions.append(
                    top
                    | {
                        "test": test,
                        "direction": direction if pd.notna(top["low"]) else "apart",
                        "where": canvas.place_in_words(surface, peak),
                        "share": surface.areas[inside].sum()
                        / surface.areas[surface.objects == surface.objects[peak]].sum(),
                        "p_corrected": values.p_corrected.iloc[inside].min(),
                        "vertex": peak,
                    }
                )
            regions.sort(key=lambda row: (row["p_corrected"], -abs(row["effect"])))
            rows += [row | {"region": number} for number, row in enumerate(regions, 1)]
    return pd.DataFrame(rows, columns=REGION_COLUMNS)


def _largest_contrast(row: pd.Series, pairs: pd.DataFrame | None) -> dict[str, Any]:
    """Returns the row of the largest contrast at the place of a test's row, or that row if the test has only one."""
    if pairs is not None and len(pairs):
        there = pairs[pairs.place == row.place]
        there = there[(there.test == row.test) & (there.level == row.level) & (there.object == row.object)]
        row = there.loc[there.effect.abs().idxmax()] if len(there) else row
    return dict(row)


def peak_of(canvas: Canvas, level: str, rows: pd.DataFrame) -> int:
    """Returns the vertex with the largest effect among those with the smallest corrected p."""
    values = canvas.values_on(level, rows)
    return int(np.lexsort((-values.effect.abs(), values.p_corrected))[0])


def leading_level(canvas: Canvas, rows: pd.DataFrame) -> str:
    """Returns the level to show first: true displacements, unless only another map finds anything."""
    levels = [level for level in canvas.maps_in(rows) if level not in canvas.value_units]
    return next((level for level in levels if rows.p_corrected[rows.level == level].min() < ALPHA), levels[0])


def _region_in_words(canvas: Canvas, region: pd.Series, rows: pd.DataFrame) -> str:
    """Returns where a region lies, with its number on the map if it has one. A landmark goes by its name alone."""
    if "region" not in region or not len(canvas.mean.cells):
        return str(region["where"])
    name = f"{region.level} map" if len(canvas.maps_in(rows)) > 1 else "map"
    return f"in region {region.region} of the {name}, {region['where']}"


def comparison_in_words(canvas: Canvas, rows: pd.DataFrame, regions: pd.DataFrame, contrasts: Sequence[str]) -> str:
    """Returns the finding of one test in words, from its rows and regions."""
    test = rows.test.iloc[0]
    whole = rows.drop_duplicates("level").set_index("level")
    p = whole.p_corrected["shape"]
    level = leading_level(canvas, rows)
    level_regions = regions[(regions.test == test) & (regions.level == level)]
    words = [f"Overall shape {'differs' if p < ALPHA else 'was not found to differ'} by {test} (p = {p:.2g})."]
    if len(level_regions):
        top = level_regions.iloc[0]
        contrast = contrasts[0] if len(contrasts) == 1 else f"{top.contrast}, the largest contrast there"
        interval = (
            f"95% interval {' to '.join(figure(x, 2) for x in sorted(abs(top[['low', 'high']])))}, "
            if top.low * top.high > 0
            else ""
        )
        kind, peak = ("other region", " at its peak") if len(canvas.mean.cells) else ("other landmark", "")
        others = (
            f"; {counted(len(level_regions) - 1, f'{kind} differs', f'{kind}s differ')} too"
            if len(level_regions) > 1
            else ""
        )
        words.append(
            f"The clearest difference is {_region_in_words(canvas, top, rows)}: "
            f"{figure(abs(top.effect), 2)} {canvas.unit} {top.direction}{peak} "
            f"({contrast}; {interval}corrected p = {top.p_corrected:.2g}){others}."
        )
        if p >= ALPHA:
            words.append(
                "A difference in one small place adds little to the overall test, which averages over all places."
            )
    elif p < ALPHA:
        words.append(
            "No single place passes the correction for testing them all, so the difference is spread thinly over many."
        )
    else:
        words.append(
            "Nor does any single place. That does not show that there is no difference, only that these data do "
            "not reveal one."
        )
    size = next((name for name in ("volume", "area", "size") if name in whole.index), "size")
    if size in whole.index and len(canvas.names) == 1 and whole.p_corrected[size] < ALPHA and len(contrasts) == 1:
        row = whole.loc[size]
        words.append(
            f"The {size} is {figure(abs(row.effect))} {row.unit.replace(UNKNOWN_UNIT, canvas.unit)} "
            f"{'larger' if row.effect > 0 else 'smaller'} ({contrasts[0]}; p = {row.p_corrected:.2g})."
        )
    words += [_values_in_words(canvas, name, rows, regions, contrasts) for name in canvas.value_units]
    return " ".join(filter(None, words))


def _values_in_words(
    canvas: Canvas, level: str, rows: pd.DataFrame, regions: pd.DataFrame, contrasts: Sequence[str]
) -> str:
    """Returns a sentence on where one of the stored values differs, or nothing if it was not tested."""
    effects = rows.effect[rows.level == level]
    found = regions[(regions.test == rows.test.iloc[0]) & (regions.level == level)]
    gaps = int(effects.isna().sum())
    untested = f" At {counted(gaps, 'point')}, too few subjects have it for a test." if gaps else ""
    if not len(found):
        return f"The {level} was not found to differ at any place.{untested}" if len(effects) else ""
    top = found.iloc[0]
    amount = f"{figure(abs(top.effect), 2)} {canvas.unit_of(level)}".strip()
    contrast = contrasts[0] if len(contrasts) == 1 else f"{top.contrast}, the largest contrast there"
    return (
        f"The {level} differs most clearly {_region_in_words(canvas, top, rows)}: "
        f"{amount} {top.direction} at its peak "
        f"({contrast}; corrected p = {top.p_corrected:.2g}).{untested}"
    )


def departure_of(study: Study, id_: str) -> int:
    """Returns the point at which a fitted subject departs most."""
    return int(np.abs(study.maps["z"][study.ids.index(id_)]).argmax())


def z_limit_of(study: Study) -> float | None:
    """Returns the absolute `z` beyond which a place stands out on fitted subjects, or None if none can be told."""
    limit = float(study.measures.get("z_limit", [np.nan])[0])
    return None if np.isnan(limit) else limit


def flagged(study: Study) -> dict[str, list[str]]:
    """Returns the fitted subjects that are `unusual`, and those on which a place `stands_out`, least typical first."""
    order = least_usual_first(study)
    marks = {name: pd.Series(study.measures.get(name, False), study.ids)[order] for name in ("unusual", "stands_out")}
    return {name: list(marked.index[marked]) for name, marked in marks.items()}


def predicted_points(study: Study, id_: str) -> BoolArray:
    """Returns which of a completed subject's points lie on no boundary that was given, (points,)."""
    number = study.ids.index(id_)
    from_points = any(study.measures[name][number] for name in GIVEN_COUNTS if name in study.measures)
    return (study.maps["observed"][number] == 0) | from_points


def least_sure_point(study: Study, id_: str) -> int:
    """Returns the point with the largest uncertainty among those of a completed subject that were predicted."""
    return int(np.lexsort((study.maps["uncertainty"][study.ids.index(id_)], predicted_points(study, id_)))[-1])


def _observed_shares(study: Study, id_: str) -> dict[str, float]:
    """Returns for each object of a completed subject the share of its points that were observed."""
    observed = study.maps["observed"][study.ids.index(id_), :, None]
    return {name: float(values.mean()) for name, values in study.by_object(observed).items()}


def given_in_words(study: Study, id_: str) -> str:
    """Returns what a subject was completed from, such as "6 landmarks" or "63% of its boundary"."""
    landmarks, points = (
        int(study.measures[name][study.ids.index(id_)]) if name in study.measures else 0 for name in GIVEN_COUNTS
    )
    if landmarks or points:
        return counted(landmarks, "landmark") if landmarks else f"a cloud of {points:,} points"
    shares = _observed_shares(study, id_)
    if not any(shares.values()):
        return "its other side"
    return joined(
        [f"{share:.0%} of {name if len(shares) > 1 else 'its boundary'}" for name, share in shares.items() if share]
    )


def _absent_in_words(study: Study, id_: str) -> str:
    """Returns a sentence and a space on the objects that are missing where others were given, or else nothing."""
    absent = [name for name, share in _observed_shares(study, id_).items() if not share]
    if not absent or predicted_points(study, id_).all():
        return ""
    return f"None of {joined(absent)} was observed, so all of that is predicted. "


def subject_in_words(canvas: Canvas, study: Study, id_: str) -> str:
    """Returns in words whether a fitted subject is unusual and where, or where a completed one is least sure."""
    if "uncertainty" in study.maps:
        radii = study.maps["uncertainty"][study.ids.index(id_)]
        least_sure = least_sure_point(study, id_)
        return (
            f"{id_} was completed from {given_in_words(study, id_)}. {_absent_in_words(study, id_)}It is least sure "
            f"{canvas.place_in_words(canvas.mean, least_sure)}, to within {figure(radii[least_sure], 2)} {canvas.unit}."
        )
    row = study.subjects.loc[id_]
    number = study.ids.index(id_)
    point = departure_of(study, id_)
    if row.status == "failed":
        return f"{id_} seems an error in the data: it {row.note.partition('; if it')[0].rpartition('; ')[2]}."
    z, height = study.maps["z"][number, point], study.maps["outward"][number, point]
    unusual_measures = [name for name in ("size", "shape") if row.get(f"typicality_{name}", 1) < ALPHA]
    limit, stands_out = z_limit_of(study), row.get("stands_out", False)
    how = ("bulges" if z > 0 else "is dented") if len(canvas.mean.cells) else "lies off its place"
    place = f"{canvas.place_in_words(canvas.mean, point)}, it {how} by {abs(z):.1f} standard deviations"
    if len(canvas.mean.cells):
        side = "outside" if height > 0 else "inside"
        place += f", and lies {figure(abs(height), 2)} {canvas.unit} {side} the mean shape"
    typicality, local = f"typicality {row.typicality:.2g}", f"local typicality {row.typicality_local:.2g}"
    if row.typicality < ALPHA:
        kinds = " and ".join(unusual_measures) or ("one place" if stands_out else "")
        verdict = f"{id_} is unusual{f' in {kinds}' if kinds else ''} ({typicality})."
    elif stands_out:
        return (
            f"{id_} has one place that stands out ({local}): {place}. As a whole it is not unusual ({typicality}), "
            "since that test also allows for its size and overall shape."
        )
    else:
        verdict = f"{id_} is not unusual ({typicality})."
        if unusual_measures:
            kinds = " and ".join(unusual_measures)
            verdict += f" Its {kinds} alone would be, but among several measures one often is by chance."
    if limit is None:
        return (
            f"{verdict} The study is too small to tell whether a place stands out, which takes {FEWEST_TO_TELL} "
            f"individuals, and a typicality under {ALPHA} is extrapolated. Where it departs most, {place}."
        )
    if stands_out:
        return f"{verdict} A place stands out ({local}): {place}."
    return (
        f"{verdict} No place on it stands out ({local}): none is beyond the limit of {limit:.1f} standard deviations."
    )


def departure_in_words(canvas: Canvas, departure: Departure, is_outside_modes: bool) -> str:
    """Returns an outlier's note."""
    if departure.swapped:
        first, second = (canvas.place_in_words(canvas.mean, k).removeprefix("at landmark ") for k in departure.swapped)
        names = f"points {departure.swapped[0] + 1} and {departure.swapped[1] + 1}"
        how = f"its {names if len(canvas.mean.cells) else f'landmarks {first} and {second}'} seem to be swapped"
    elif departure.size_ratio:
        how = f"it is {departure.size_ratio:.3g} times the usual size"
    else:
        how = f"it departs most {canvas.place_in_words(canvas.mean, departure.point)}"
    return f"is an outlier: {how}" + (", and it does not shape the modes" if is_outside_modes else "")


def doubts_in_words(study: Study) -> list[str]:
    """Returns sentences that name any subjects whose pose or hand is in doubt, and any whose match is."""
    chances = dict(zip(study.ids, study.poses_to_check, strict=True))
    doubtful = sorted((id_ for id_, chance in chances.items() if chance < SURE), key=chances.__getitem__)
    unmatched = [id_ for id_, record in zip(study.ids, study.whole.records, strict=True) if UNTRUSTED in record.note]
    words = []
    if doubtful:
        named = listed([f"{id_} (probability {chances[id_]:.2f})" for id_ in doubtful])
        words.append(f"The pose or hand is in doubt for {counted(len(doubtful), 'subject')}: {named}.")
    if unmatched:
        words.append(f"The match of {listed(unmatched)} cannot be trusted, since a part lies too far from the others'.")
    if floating := [id_ for id_, record in zip(study.ids, study.whole.records, strict=True) if FLOATING in record.note]:
        words.append(f"Some points float far off {listed(floating)}, which may lack a part.")
    return words


def worst_first(study: Study) -> list[str]:
    """Returns the ids in the order in which they should be checked.

    Doubtful poses come first. The rest go by the gap to the input or the outlier score, whichever is nearer its limit.
    """
    gaps = np.max([item.gap_scores for item in study.objects.values()], axis=0)
    worst = np.fmax(gaps, study.whole.column("outlier_score"))
    return [study.ids[k] for k in np.lexsort((-worst, np.fmin(study.poses_to_check, SURE)))]


def least_usual_first(study: Study) -> list[str]:
    """Returns the ids of fitted subjects with the least typical first, or the least sure if they were completed."""
    if "uncertainty" in study.maps:
        keys = [-study.maps["uncertainty"].max(axis=1)]
    else:
        typicality = np.minimum(study.measures["typicality"], study.measures["typicality_local"])
        keys = [-np.abs(study.maps["z"]).max(axis=1), typicality]
    return [study.ids[k] for k in np.lexsort(keys)]


def fit_in_words(canvas: Canvas, study: Study) -> str:
    """Returns in words how many fitted subjects are unusual, and what stands out in the least usual."""
    first = " ".join([subject_in_words(canvas, study, least_usual_first(study)[0]), *doubts_in_words(study)])
    if len(study.ids) == 1 or "uncertainty" in study.maps:
        return first
    unusual, with_place = flagged(study).values()
    named = f" ({listed(unusual)}); one in twenty is by chance" if unusual else ""
    words = [f"{len(unusual) or 'None'} of {len(study.ids)} {'is' if len(unusual) < 2 else 'are'} unusual{named}."]
    if with_place:
        words.append(
            f"A place stands out on {len(with_place)} ({listed(with_place)}); on one in twenty it does by chance."
        )
    return " ".join([*words, first])


def study_in_words(canvas: Canvas, study: Study) -> str:
    """Returns in words who was left out, and whether the rest can be trusted."""
    left_out, count = list(study.excluded), len(study.ids)
    words = [
        f"The model holds {count} subjects; "
        + (
            f"{len(left_out)} {'was' if len(left_out) == 1 else 'were'} left out"
            + ("." if study.has_instances else f": {listed(left_out)}.")
            if left_out
            else "nobody was left out."
        )
    ]
    if study.settings.method != "given":
        gap = float(study.whole.column("mean_gap").mean())
        share = gap / study.whole.column("size").mean()
        closely = (
            "follow the inputs closely" if share < LARGE_GAP else "follow the inputs only roughly, so try more points"
        )
        words.append(
            f"The points {closely}: they lie {figure(gap, 2)} {canvas.unit} from them on average, or "
            f"{percent(share)} of the radius."
        )
    words += posture_in_words(study)
    poor = np.max([item.gap_scores for item in study.objects.values()], axis=0) > 1
    doubted = [id_ for id_, is_poor in zip(study.ids, poor, strict=True) if id_ in study.doubted or is_poor]
    if outliers := list(study.verdicts["outliers"]):
        words.append(
            f"{listed(outliers)} {'is an outlier' if len(outliers) == 1 else 'are outliers'}. Every test keeps an "
            "outlier, and is also run without it."
        )
    doubts = doubts_in_words(study)
    words += doubts
    if doubted:
        words.append(
            f"Look at {listed(doubted)} before you rely on the model: "
            f"{'it stands' if len(doubted) == 1 else 'they stand'} out from the rest, and the cards below say why."
        )
    elif not (doubts or outliers):
        pose = "" if study.has_instances else "its pose, "
        words.append(f"No subject stands out from the rest, by {pose}its fit or its shape.")
    return " ".join(words)
