"""What users read of the measures: their docstrings, and their printed results."""

import inspect
import json
import pickle
import re

import calibre
import pytest

MEASURES = [
    one
    for one in (getattr(calibre, name) for name in calibre.__all__)
    if inspect.isfunction(one) and one.__module__.startswith("calibre.metrics")
]


@pytest.mark.parametrize("measure", MEASURES)
def test_every_argument_is_described(measure):
    words = re.findall(r"\w+", measure.__doc__.partition("Examples")[0])
    assert set(inspect.signature(measure).parameters) <= set(words)


def test_a_dict_prints_as_a_table_and_stays_a_dict():
    parts = calibre.score_decomposition([0, 1, 1, 1], [0.5] * 4)
    assert "\nmiscalibration  0.0625\n" in str(parts)
    assert json.loads(json.dumps(parts)) == parts == pickle.loads(pickle.dumps(parts))
