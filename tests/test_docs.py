"""The manual's examples run as written, and its chart shows its figures."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from test_distributed import LOCAL

ROOT = Path(__file__).parent.parent
# Their examples need a GPU or a large model, and other tests make the same calls.
NOT_RUN = {"cuda.md", "generation.md"}
EXAMPLES = {
    page.name: examples
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if page.name not in NOT_RUN
    and (examples := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples(page, tmp_path, monkeypatch):
    """A page's examples run in order, as one script."""
    monkeypatch.chdir(tmp_path)
    Path("example.py").write_text("\n".join(EXAMPLES[page]))
    if page == "distributed.md":  # MPI cannot be stopped once it has started
        subprocess.run([sys.executable, "example.py"], env=os.environ | LOCAL, check=True)
        assert Path("model.safetensors").exists()
    else:
        assert any(name[0] != "_" for name in runpy.run_path("example.py"))


def test_the_chart_is_drawn_from_a_table():
    tool = runpy.run_path(ROOT / "tools" / "draw_speed.py")
    rows = list(
        tool["figures"]("| work | speed |\n|---|---|\n| `a` < b | 1.9x to 2.5x |\n| c | 0.5x |\n\n| d | 3x |")
    )
    assert rows == [("a < b", 1.9, 2.5), ("c", 0.5, 0.5)]
    assert {"a < b", "1.9x to 2.5x", "0.5x"} <= {
        part.text for part in ElementTree.fromstring(tool["chart"](rows))
    }
