"""The Python blocks of the README and of each page run, and print what the page shows."""

import re
import sys
import textwrap
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
#: The indent, the code, and the output if a text block follows at once.
BLOCK = re.compile(
    r"^( *)```python *\n(.*?)^\1```\n(?:\n\1```text *\n(.*?)^\1```)?", re.MULTILINE | re.DOTALL
)


@pytest.mark.filterwarnings("ignore:.*non-interactive")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    text = page.read_text(encoding="utf-8")
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == len(re.findall(r"^ *```python", text, re.MULTILINE))
    # A real module, so that the classes that a page defines can be pickled.
    module = types.ModuleType("documentation_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    try:
        for block in blocks:
            # Blank lines in front make a traceback give the page's own line numbers.
            source = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
            exec(compile(source, str(page), "exec"), vars(module))
            assert capsys.readouterr().out == textwrap.dedent(block[3] or ""), block[2]
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")
