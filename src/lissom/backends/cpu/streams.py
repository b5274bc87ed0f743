"""Overlaps a task's waits for memory with its arithmetic.

Statements that share a tile take turns: the first waits for its input, the costly one leaves the memory idle,
and the last waits for its output. So the costly one asks for that output, and for the next tile's input.
"""

from __future__ import annotations

from collections.abc import Sequence

from lissom.compiler import expr
from lissom.compiler.expr import REDUCTIONS, Array
from lissom.compiler.ir import Statement, Store
from lissom.compiler.listing import subscript
from lissom.graph import elementwise
from lissom.shapes.algebra import Int

AHEAD = 1 << 15  # bytes, a tile or two
COSTLY = 20  # instructions for each element

Hint = tuple[Array, tuple[Int, ...], int]  # a place, and how many bytes beyond it are wanted


def hints(body: Sequence[Statement]) -> tuple[Store | None, list[Hint]]:
    """The statement that should prefetch, and what."""
    stores = [part for part in body if isinstance(part, Store) and not (part.how or part.mask)]
    parts = {store: list(expr.walk(store.value)) for store in stores}
    plain = [x for x in stores[1:] if x.axes and not any(part.kind in REDUCTIONS for part in parts[x])]
    costs = {x: sum(elementwise.cost(part.kind) for part in parts[x] if part.args) for x in plain}
    costly = max(plain, key=costs.__getitem__, default=None)
    if costly is None or costs[costly] < COSTLY:
        return None, []
    place = stores.index(costly)
    read = {part.detail for store in stores[:place] for part in parts[store] if part.kind == "load"}
    loads = [part for part in parts[costly] if part.kind == "load" and part.detail in read]
    found = [(load.detail, load.index, AHEAD) for load in loads]
    found += [(x.array, x.index, 0) for x in stores[place + 1 :] if x.axes == costly.axes]
    return costly, [hint for hint in found if not (hint[0].local or subscript(*hint[1]))]
