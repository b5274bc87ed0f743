"""Overlaps a task's waits for memory with its arithmetic.

Statements that share a tile take turns: the first waits for its input, the costly one leaves the memory idle,
and the last waits for its output. So the costly one asks for that output, and for the next tile's input.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lissom.compiler import expr
from lissom.compiler.expr import Array
from lissom.compiler.ir import Statement, Store
from lissom.graph import elementwise

AHEAD = 1 << 15  # bytes, a tile or two
NEAR = 1 << 12  # bytes, enough to cover the wait for memory


class Wanted(NamedTuple):
    """What a statement prefetches: the arrays that it finds in the cache, and what later ones write."""

    inputs: frozenset[Array] = frozenset()
    outputs: tuple[Store, ...] = ()


def wanted(body: Sequence[Statement]) -> dict[int, Wanted]:
    """By the statement's `id`, for the one that has the most mathematical functions to work out."""
    stores = [part for part in body if isinstance(part, Store) and not (part.how or part.mask)]
    parts = [list(expr.walk(store.value)) for store in stores] if len(stores) > 1 else []
    costs = [sum(part.kind in elementwise.LIBRARY for part in own) for own in parts]
    if not any(costs[1:]):
        return {}
    place = costs.index(max(costs[1:]), 1)
    read = [part.detail for own in parts[:place] for part in own if part.kind == "load"]
    later = [x for x in stores[place + 1 :] if x.axes == stores[place].axes and not x.array.local]
    return {id(stores[place]): Wanted(frozenset(array for array in read if not array.local), tuple(later))}
