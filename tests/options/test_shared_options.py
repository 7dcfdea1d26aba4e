"""The command line, Python and the transformer take the same options."""

import inspect
import re
from pathlib import Path

import pandas as pd
import pytest
from support import fins, mirror, run, write_outlines

import morphfield
from morphfield.cli.main import app
from morphfield.errors import InputError


@pytest.mark.parametrize("name", app.commands)
def test_the_command_line_and_python_have_the_same_options_and_defaults(name):
    def plain(value):
        return None if value is None or value == () else str(value)

    arguments = dict(
        inspect.signature(morphfield.plot.save if name == "plot" else getattr(morphfield, name)).parameters
    )
    arguments.pop("progress", None)
    command = app.commands[name]
    parsed = command.make_context(name, [], resilient_parsing=True).params
    assert set(parsed) == set(arguments)
    for option in command.params:
        if not option.required:
            assert plain(parsed[option.name]) == plain(arguments[option.name].default), option.name


def test_the_transformer_takes_every_option_of_a_build(tmp_path):
    wanted = set(inspect.signature(morphfield.build).parameters) - {"inputs", "output"}
    assert set(morphfield.ShapeModel().get_params()) == wanted | {"n_modes", "size"}
    paths = sorted(write_outlines(tmp_path, [*fins(5), mirror(fins(1, seed=1)[0])]).iterdir())
    table = pd.DataFrame({"id": [path.stem for path in paths], "side": list("LLLLLR")})
    model = morphfield.ShapeModel(2, table=table, mirror="side=R", keep_size=True, exclude="s00", points=32)
    assert model.fit_transform(paths).shape == (6, 3) and model.study_.mirrored.tolist() == [False] * 4 + [True]


def test_a_message_names_an_argument_in_python_and_a_flag_on_the_command_line(outlines, tmp_path):
    with pytest.raises(InputError, match="`method='given'` keeps the points that the files have; leave out `points`"):
        morphfield.build(outlines, method="given", points=9)
    said = run("build", outlines, "--method", "given", "--points", 9, "-o", tmp_path / "study").stderr
    assert "--method given keeps the points that the files have; leave out --points" in said


def test_no_message_in_the_library_names_a_flag():
    for path in Path(morphfield.__file__).parent.rglob("*.py"):
        if path.parent.name not in {"cli", "options"}:
            assert not re.search(r"(?<![\w-])--[a-z]", path.read_text(encoding="utf-8")), path
