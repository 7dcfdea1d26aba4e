"""Whether a subject is unusual or in doubt, and what a study or a fit found of its subjects, in words."""

from __future__ import annotations

import numpy as np
import pandas as pd

from morphfield.analysis.quality import FLOATING, LARGE_GAP
from morphfield.cohort.verdict import Departure
from morphfield.correspondence.poses.decision import SURE
from morphfield.correspondence.trust import UNTRUSTED
from morphfield.geometry.arrays import BoolArray
from morphfield.medial.misses import LARGE_MISS
from morphfield.study.canvas import Canvas
from morphfield.study.findings import ALPHA, figure
from morphfield.study.postures import posture_in_words
from morphfield.study.records import GIVEN_COUNTS
from morphfield.study.study import Study
from morphfield.study.unusualness import FEWEST_TO_TELL
from morphfield.wording import counted, joined, listed, percent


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
    return " ".join(words + _medial_misses_in_words(study))


def _medial_misses_in_words(study: Study) -> list[str]:
    """Returns a sentence that names any subjects of which the medial model misses or overshoots a part."""
    missed = [
        id_
        for id_, *records in zip(study.ids, *(item.records for item in study.objects.values()), strict=True)
        if any(max(record.medial_missed or 0, record.medial_overshot or 0) > LARGE_MISS for record in records)
    ]
    if not missed:
        return []
    return [
        f"The medial model misses or overshoots a part of {counted(len(missed), 'subject')} ({listed(missed)}), so do "
        "not trust the thickness there."
    ]
