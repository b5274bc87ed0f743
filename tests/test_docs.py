"""The manual's examples run as written."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    f"{page}-{number}": code
    for page in ("README.md", "docs/laziness.md", "docs/ragged.md", "docs/training.md")
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name):
    names = {}
    exec(EXAMPLES[name], names)
    assert "ls" in names
