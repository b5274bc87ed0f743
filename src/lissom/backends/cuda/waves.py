"""Sorts a plan's kernels into waves. Those of one need nothing of each other, so they can share a launch."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable

from lissom.compiler import ir
from lissom.compiler.expr import Array
from lissom.compiler.listing import Listing
from lissom.compiler.plan import Plan

_SCRATCH = "scratch"

Use = tuple[int, list[Hashable], list[Hashable]]  # a kernel's number, the memory that it uses, and writes


def waves(plan: Plan, with_scratch: Container[Listing]) -> list[list[int]]:
    """The kernels' numbers. Arrays that may share memory count as one, so no wave needs any more of it.

    Each kernel goes as late as it can. So what only the optimiser needs, from every layer, meets at the end.
    """
    homes: dict[Array, Hashable] = dict(plan.temporaries)
    homes |= {plan.outputs[new]: plan.inputs[old] for new, old in plan.reuses.items()}
    uses: list[Use] = []
    for number, listing in enumerate(plan.kernels):
        written = [homes.get(store.array, store.array) for store in ir.stores(listing.kernel.body)]
        written += [_SCRATCH] if listing in with_scratch else []
        uses.append((number, [homes.get(array, array) for array in listing.arrays], written))
    return [wave[::-1] for wave in reversed(_earliest(reversed(uses)))]


def _earliest(uses: Iterable[Use]) -> list[list[int]]:
    """Waves that keep the order of any two kernels of which one writes what the other uses."""
    readable: dict[Hashable, int] = {}  # from which wave on
    writable: dict[Hashable, int] = {}
    result: list[list[int]] = []
    for number, used, written in uses:
        wave = max([0, *(readable.get(x, 0) for x in used), *(writable.get(x, 0) for x in written)])
        for home in (*used, *written):
            writable[home] = max(writable.get(home, 0), wave + 1)
        readable.update(dict.fromkeys(written, wave + 1))
        if wave == len(result):
            result.append([])
        result[wave].append(number)
    return result
