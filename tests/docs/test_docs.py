"""Every fenced python block of the manual runs: a page's blocks in order, in one namespace.

The line `<!-- needs: gpu torch -->` before a block leaves it out unless there is a real GPU and
each module named can be imported.
"""

import importlib.util
import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(
    r"^(?:<!-- needs: (?P<needs>[^>]*?) -->\n+)?```python\n(?P<code>.*?)^```$", re.M | re.S
)
PAGES = [
    page
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


def program(text, has):
    """The blocks that can run, padded so that each line keeps its number on the page."""
    code = ""
    for block in BLOCK.finditer(text):
        if all(map(has, (block["needs"] or "").split())):
            line = text.count("\n", 0, block.start("code"))
            code += "\n" * (line - code.count("\n")) + block["code"]
    return code


def test_a_block_keeps_its_line_and_is_left_out_if_its_needs_are_not_met():
    text = "Title\n```python\na\n```\n<!-- needs: x y -->\n```python\nb\n```\n```sh\nc\n```\n"
    assert program(text, {"x"}.__contains__) == "\n\na\n"
    assert program(text, {"x", "y"}.__contains__) == "\n\na\n\n\n\nb\n"


@pytest.mark.no_memcheck("checks no child process, and keeps some from finishing")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, run_python, tmp_path):
    def has(need):
        if need == "gpu":
            return os.environ.get("CULET_DRIVER") != "sim"
        return importlib.util.find_spec(need) is not None

    code = program(page.read_text(encoding="utf-8"), has)
    if not code:
        pytest.skip("every block needs something that is absent here")
    script = tmp_path / f"{page.stem}_md.py"
    script.write_text(code, encoding="utf-8")
    run = f"import os, runpy; os.chdir({str(tmp_path)!r}); "
    result = run_python(f"{run}runpy.run_path({str(script)!r}, run_name='__main__')", timeout=180)
    assert result.returncode == 0, result.stderr


@pytest.mark.sim
def test_the_readme_shows_what_its_code_prints(run_python):
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    result = run_python(program(text, lambda need: True), env={"CULET_POOL": None})
    printed = " ".join((result.stdout + result.stderr).split())
    shown = re.findall(r"^```text\n(.*?)^```$", text, re.M | re.S)
    pieces = [" ".join(piece.split()) for output in shown for piece in output.split("...")]
    assert len(shown) == 3
    assert [piece for piece in pieces if piece not in printed] == []
