import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from support import beans, by_id, fins, mirror, write_outlines

import morphfield
from morphfield.synthetic.cohorts import random_pose

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
# The key that signs the cache must not land in the home folder.
os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(prefix="morphfield-tests-")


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


@pytest.fixture(scope="session")
def medial_study(tmp_path_factory):
    """The folder of a medial study of twelve beans, of which group b is the thicker. Tests must not change it."""
    folder, ids = tmp_path_factory.mktemp("medial"), list(by_id(range(12)))
    shapes = [mesh.moved(mesh.points * [1, 1, 1 + 0.3 * (k % 2)]) for k, mesh in enumerate(beans(12))]
    table = pd.DataFrame({"id": ids, "group": list("ab" * 6)})
    morphfield.build(by_id(shapes), table=table, points=300, medial=True, grid="3x5", output=folder)
    return folder


@pytest.fixture(scope="module")
def posed():
    """A study of beans in random poses, one of them mirrored, and those beans."""
    rng = np.random.default_rng(0)
    shapes = by_id((mirror(b) if k == 1 else b).transformed(random_pose(rng, 3)) for k, b in enumerate(beans(6)))
    return morphfield.build(
        shapes, points=500, mirror="id2=x", table=pd.DataFrame({"id": list(shapes), "id2": list("oxoooo")})
    ), shapes
