"""Numbers, tables and lists of ops as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from lissom.backends.timing import Outline
from lissom.graph.origins import Step, in_order

_BOOKKEEPING = ("tag", "alias")  # nodes of the tape, which compute nothing


def op_list(steps: Sequence[Step]) -> str:
    """Such as "linear, add x2". Views are named only where there is nothing else."""
    steps = [step for step in steps if not step.cheap] or steps
    counts = Counter(step.name for step in steps if step.name not in _BOOKKEEPING)
    return ", ".join(name if count == 1 else f"{name} x{count}" for name, count in counts.items()) or "copy"


def kernel_names(outline: Outline) -> list[str]:
    rank = {place: number for number, place in enumerate(in_order(outline.steps))}
    return [
        op_list([outline.steps[place] for place in sorted(kernel.places, key=rank.__getitem__)])
        for kernel in outline.kernels
    ]


def scaled(value: float) -> str:
    """Such as "12.3M"."""
    for power, suffix in ((12, "T"), (9, "G"), (6, "M"), (3, "k")):
        if value >= 10**power:
            return f"{value / 10**power:.1f}{suffix}"
    return f"{value:.0f}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Columns aligned to the right, but for the last."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in rows)
