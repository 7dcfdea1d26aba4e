import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from support import fins, write_outlines

import morphfield

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The public cohorts, read in place."""
    folder = Path(os.environ.get("MORPHFIELD_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set MORPHFIELD_DATA to the folder of public cohorts")
    return folder


@pytest.fixture
def outlines(tmp_path):
    """A folder of five outlines."""
    return write_outlines(tmp_path / "outlines", fins(5))


@pytest.fixture(scope="session")
def fin_study(tmp_path_factory):
    """The folder of a study of outlines with covariates. Tests must not change it."""
    root = tmp_path_factory.mktemp("fins")
    table = root / "table.csv"
    table.write_text("id,group,age\n" + "".join(f"s{k:02},{'ab'[k % 2]},{20 + 3 * k}\n" for k in range(10)))
    morphfield.build(write_outlines(root / "in", fins(10)), table=table, output=root / "study")
    return root / "study"


@pytest.fixture(scope="session")
def demo_study(tmp_path_factory):
    """The folder of the demo's study. Tests must not change it."""
    root = tmp_path_factory.mktemp("demo")
    morphfield.demo(root)
    return root / "study"
