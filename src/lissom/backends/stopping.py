"""Where a program that overwrites its inputs can be stopped without harm."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from lissom.compiler import ir
from lissom.compiler.plan import Plan


class Stopping(NamedTuple):
    """A call may stop until it first overwrites an input. After that it has to run to its end."""

    progress: Any  # `progress[0] = -1` says that the next call has not begun
    brief: str  # Python: whether the run from the first update on is short. If not, the updates get copies.
    finish: Callable[[], bool]  # after an exception: ends a call that cannot stop, and says if it has ended


def point_of_no_return(plan: Plan, patience: float) -> tuple[str, str]:
    """Python for `Stopping.brief`, and for the number of the first kernel that overwrites an input.

    Where more work than `patience` follows an update, a copy of the input costs little beside that work.
    """
    end = plan.reused_from if plan.reuses else len(plan.kernels)
    updated = {plan.inputs[number] for number in plan.updates.values()}
    for first, listing in enumerate(plan.kernels[:end] if updated else ()):
        if any(store.array in updated for store in ir.stores(listing.kernel.body)):
            brief = f"({sum(later.kernel.work for later in plan.kernels[first:end])!r} < {int(patience)})"
            return brief, f"({first} if {brief} else {end})"
    return "True", str(end)
