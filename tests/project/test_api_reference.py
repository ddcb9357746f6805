"""The API reference is complete, and says what the docstrings say now."""

import importlib
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"
MAKER = runpy.run_path(str(DOCS / "make_api.py"))
TEXT = (DOCS / "api.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("path", MAKER["MODULES"])
def test_every_public_name_is_there(path):
    module = importlib.import_module(path)
    for name in module.__all__:
        is_callable = callable(getattr(module, name))
        assert (f"### `{name}`\n\n```text\n{path}.{name}" if is_callable else f"{name}`") in TEXT


def test_the_page_is_up_to_date():
    assert MAKER["render"]() == TEXT, "run `python docs/make_api.py`"
