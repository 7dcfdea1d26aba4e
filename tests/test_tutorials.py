import re
import shlex
from pathlib import Path

import pandas as pd
import SimpleITK as sitk
from support import run

from morphfield.reconstruction import training


def test_the_tutorials_run_and_show_what_they_say(tmp_path, monkeypatch):
    text = (Path(__file__).parents[1] / "docs/tutorials.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training, "VIEWS", 45)
    for command in re.findall(r"^morphfield (.*)$", text, re.M):
        result = run(*shlex.split(command))
        assert result.exit_code == 0, result.stderr

    assert pd.read_csv("study/subjects.csv").mirrored.sum() == 3
    groups, ageing = (pd.read_csv(f"{name}/tests.csv").query("p_corrected < 0.05") for name in ("groups", "ageing"))
    assert groups.query("level == 'point'").effect.max() > 0.3
    thinning = ageing.query("level == 'thickness'").effect
    assert "atom" in set(ageing.level) and len(thinning) >= 3 and thinning.max() < 0
    found, true = (
        sitk.GetArrayFromImage(sitk.ReadImage(f"{f}/bean_16.nii.gz")) for f in ("found/masks", "demo/cohort")
    )
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.93
