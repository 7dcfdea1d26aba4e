"""A local change stays local in the map."""

import numpy as np
import pandas as pd
import pytest
from support import by_id

import morphfield
from morphfield import Outline

TURNS = np.linspace(0, 2 * np.pi, 60, endpoint=False)
DENT = np.exp((np.cos(TURNS - 1.2) - 1) / 0.06)


def compared(rng, change, **options):
    waves = np.arange(2, 8)[:, None]
    radii = 1 + 0.15 * np.cos(3 * TURNS) + np.outer(np.arange(30) % 2, change)
    radii += (rng.normal(0, 0.005, (30, 6, 1)) * np.cos(waves * TURNS + rng.uniform(0, 7, (30, 6, 1)))).sum(axis=1)
    shapes = by_id(Outline(own[:, None] * np.column_stack([30 * np.cos(TURNS), 20 * np.sin(TURNS)])) for own in radii)
    table = pd.DataFrame({"id": list(shapes), "group": list("ab" * 15)})
    study = morphfield.build(shapes, table=table, method="given", **options)
    return morphfield.compare(study, test="group", permutations=199)


@pytest.mark.parametrize("options", [{}, {"keep_size": True}, {"kind": "landmarks"}])
def test_one_dent_gives_one_region(rng, options):
    result = compared(rng, -0.2 * DENT, **options)
    for level in ("point", "displacement"):
        rows = result.tests[result.tests.level == level]
        assert not (rows.p_corrected[DENT < 0.001] < 0.05).any() and (rows.p_corrected[DENT > 0.5] < 0.05).all()
    assert "aligned on the part that does not change" in result.summary["finding"]


def test_a_change_of_the_whole_keeps_its_alignment(rng):
    result = compared(rng, 0.05 * np.cos(2 * TURNS))
    assert result.summary["aligned_on_unchanged"] == [] and len(result.regions) >= 4
