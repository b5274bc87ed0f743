"""Bisection as a tile program. A task takes each step for a block of values, so that their loads overlap."""

from __future__ import annotations

from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Axis
from lissom.compiler.ir import Kernel, Loop, Statement, Store
from lissom.compiler.locals import Local, as_count, assign, bit_length, spanning, variable
from lissom.compiler.lowering import Stage
from lissom.shapes.algebra import Int, Substitution, Symbol
from lissom.shapes.dtypes import int64

BLOCK = 256


def bisection(store: Store, probe: Symbol, length: Int, longest: Int) -> tuple[Statement, ...]:
    """The statement spans one block, and its value tells whether the answer lies beyond the place `probe`."""
    (lane,), steps = store.axes, variable(int64)
    low, high, middle, beyond = (Local(int64, BLOCK)(lane.poly) for _ in range(4))
    test = expr.substitute(store.value, Substitution({probe: as_count(middle)}))
    step = (
        assign(middle, (low + high) >> 1, lane),
        assign(beyond, test & low.lt(high), lane),
        assign(low, beyond.ne(0).where(middle + 1, low), lane),
        assign(high, beyond.ne(0).where(high, middle), lane),
    )
    return (
        assign(low, 0, lane),
        assign(high, expr.from_index(length), lane),
        assign(steps, bit_length(expr.from_index(longest))),
        Loop(Axis(as_count(steps)), step),
        replace(store, value=low),
    )


def kernel(stage: Stage, addressing: Addressing) -> Kernel:
    parts, store = stage.search, addressing.flatten(stage.store)
    assert parts
    store = store if store.axes else spanning(store, Axis(1))
    (*outer, last), packing = transforms.pack_rows(store.axes, addressing)
    block, lane, index = transforms.blocks(last.extent, BLOCK)
    placing = Substitution({last: index})
    store = replace(replace(store, axes=()).substituted(packing).substituted(placing), axes=(lane,))
    body = bisection(store, parts.probe, placing(packing(parts.length)), parts.longest)
    grid, serial = transforms.independent((*outer, block))
    return Kernel(grid, ir.loops(serial, body), stage.work)
