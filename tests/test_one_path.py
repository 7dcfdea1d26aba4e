"""However a subject comes in, it is read and registered in one way."""

import inspect

import numpy as np
import pytest
from support import beans, by_id, fins, mirror

import morphfield
from morphfield.cli.main import app
from morphfield.geometry.arrays import lengths, rms_radius


def two_objects(count):
    rows = zip(fins(count), fins(count, seed=1), strict=True)
    return [{"upper": one, "lower": other.moved(0.7 * other.points + np.array([10, 70]))} for one, other in rows]


@pytest.mark.parametrize(
    ("subjects", "options"),
    [
        (fins(12), {}),
        ([fin.points[:200] for fin in fins(12)], {"open": True}),
        ([*fins(9), *map(mirror, fins(3, seed=1))], {}),
        (fins(12), {"method": "given"}),
        (two_objects(8), {}),
        ([*beans(7), mirror(beans(1, seed=1)[0])], {"points": 300}),
    ],
    ids=["outlines", "open", "both hands", "given", "complex", "surfaces"],
)
def test_a_subject_registered_later_gets_the_points_it_had_in_the_build(subjects, options):
    study = morphfield.build(by_id(subjects), **options)
    later = morphfield.fit(study, by_id(subjects))
    assert later.subjects.mirrored.tolist() == study.subjects.mirrored.tolist()
    for id_, points in study.points.items():
        assert lengths(later.points[id_] - points).mean() < 0.01 * rms_radius(points)


@pytest.mark.parametrize("name", app.commands)
def test_the_command_line_and_python_have_the_same_options_and_defaults(name):
    def plain(value):
        return None if value is None or value == () else str(value)

    arguments = dict(inspect.signature(getattr(morphfield, name)).parameters)
    arguments.pop("progress", None)
    command = app.commands[name]
    parsed = command.make_context(name, [], resilient_parsing=True).params
    assert set(parsed) == set(arguments)
    for option in command.params:
        if not option.required:
            assert plain(parsed[option.name]) == plain(arguments[option.name].default), option.name
