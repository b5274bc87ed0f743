"""Writes the table in docs/ragged_ops.md from `ragged_cases.py`: python tests/ragged_table.py"""

import collections
from pathlib import Path

from operator_table import OPS
from ragged_cases import CASES, NO_TENSOR

PAGE = Path(__file__).parent.parent / "docs" / "ragged_ops.md"
MARK = "<!-- The rest is written by tests/ragged_table.py. -->\n"
KINDS = ("ragged", "regular", "batch")


def answer(cases):
    if not cases:
        return "-"
    return "no" if all(case.oracle == "refused" for case in cases) else "yes"


def table():
    groups = collections.defaultdict(list)
    for name in OPS:
        cases = [case for case in CASES if case.op == name]
        if name not in NO_TENSOR:
            answers = (
                answer(cases),
                *(answer([case for case in cases if case.along == kind]) for kind in KINDS),
            )
            groups[answers].append(f"`{name.replace('nn.functional', 'F')}`")
    header = [
        "ops",
        "take ragged tensors",
        "along a ragged dimension",
        "along a regular one",
        "along the batch alone",
    ]
    rows = [[", ".join(names), *answers] for answers, names in sorted(groups.items(), reverse=True)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def page():
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n" + table()


if __name__ == "__main__":
    PAGE.write_text(page())
