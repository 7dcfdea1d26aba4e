"""Centiles of the callosum's controls, with one site held out at a time.

The modes and the norm are fitted without the site, and the correspondence is that of all 1,100 outlines. Controls
are drawn at random, and the site's other individuals are judged. A site takes part if two of them are left.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import against, built, print_row, run_cases

import morphfield
from morphfield.models.point_model import PointModel
from morphfield.new_subjects.centiles import Judge, Newcomers, z_scores
from morphfield.options.commands import FitOptions
from morphfield.study.norms import is_logarithmic
from morphfield.study.study import Study

CONTROLS = (0, 5, 10, 20)
DRAWS = 10


def under(model: PointModel, study: Study) -> Study:
    """The subjects with their scores on another model's modes."""
    ((name, item),) = study.objects.items()
    return replace(study, objects={name: replace(item, model=model, scores=model.project(item.points)[:, :100])})


def planted(study: Study, judge: Judge) -> Study:
    """The subjects with every measure higher by one SD of the norm."""
    ((name, item),), spread = study.objects.items(), judge.norms.of_measures.spread
    is_size = np.array(is_logarithmic(judge.norms.measures))
    (size, area), scores = np.exp(spread[is_size]), item.scores.copy()
    scores[:, : (~is_size).sum()] += spread[~is_size]
    records = tuple(replace(one, size=one.size * size, enclosed=one.enclosed * area) for one in item.records)
    return replace(study, objects={name: replace(item, records=records, scores=scores)})


def sites(data: Path, work: Path) -> None:
    cohort = data / "callosum"
    study = morphfield.load(built(work / "callosa", cohort / "masks", "--table", cohort / "subjects.csv", "--scale", 1))
    table, rng = study.covariates.loc[list(study.ids)], np.random.default_rng(0)
    is_control, is_modelled = table.group == "control", ~table.index.isin(study.outside_modes)
    options = FitOptions(study=study, inputs=[], adjust=("spline(age)", "sex"), site="site")
    outside, left, beyond = {count: [] for count in CONTROLS}, {count: [] for count in CONTROLS}, 0
    for site in sorted(set(table.site)):
        known, new = (
            study.of_subjects(np.flatnonzero(is_control & rows).tolist())
            for rows in ((table.site != site) & is_modelled, table.site == site)
        )
        model = PointModel.fit(known.modelled_points, study.model.cells, False)
        judge, new = Judge.of(under(model, known), options, table), under(model, new)
        newcomers, shifted = Newcomers.of(new, judge.norms, "site", ()), planted(new, judge)
        usable = np.flatnonzero(np.array(newcomers.reasons) == "")
        beyond += len(new.ids) - len(usable)
        for count in (count for count in CONTROLS if count + 2 <= len(usable)):
            for _ in range(DRAWS):
                controls, judged = np.split(rng.permutation(usable), [count])
                z, moved = (
                    z_scores(part, judge.norms, replace(newcomers, controls=controls))[0][judged]
                    for part in (new, shifted)
                )
                outside[count].append(np.abs(z) > 1.96)
                left[count].append(moved)
    for count in CONTROLS:
        share, mean = 100 * np.vstack(outside[count]).mean(), np.vstack(left[count]).mean()
        print_row(
            f"{count} controls, {len(outside[count]) // DRAWS} sites",
            f"outside the 95% range: {share:.1f}% (4 to 6.5){'' if 4 <= share <= 6.5 else ' **missed**'}; "
            "mean z after a shift of 1 SD: " + (against(mean, "≤ 0.35") if count == 20 else f"{mean:.2f}"),
        )
    print_row("no centile", f"{beyond} of {is_control.sum()} are outside the other sites' range of ages")


if __name__ == "__main__":
    run_cases(__doc__, sites)
