"""Bisection as a tile program. A task takes each step for a block of values, so that their loads overlap."""

from __future__ import annotations

from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Axis
from lissom.compiler.ir import Kernel, Loop
from lissom.compiler.locals import Local, as_count, assign, bit_length, spanning, variable
from lissom.compiler.lowering import Stage
from lissom.shapes.algebra import Substitution
from lissom.shapes.dtypes import int64

BLOCK = 256


def kernel(stage: Stage, addressing: Addressing) -> Kernel:
    parts, store = stage.search, addressing.flatten(stage.store)
    assert parts
    store = store if store.axes else spanning(store, Axis(1))
    (*outer, last), packing = transforms.pack_rows(store.axes, addressing)
    block, lane, index = transforms.blocks(last.extent, BLOCK)
    low, high, middle, beyond = (Local(int64, BLOCK)(lane.poly) for _ in range(4))
    steps, placing = variable(int64), Substitution({last: index, parts.probe: as_count(middle)})
    store = replace(store, axes=()).substituted(packing).substituted(placing)
    step = (
        assign(middle, (low + high) >> 1, lane),
        assign(beyond, store.value & low.lt(high), lane),
        assign(low, beyond.ne(0).where(middle + 1, low), lane),
        assign(high, beyond.ne(0).where(high, middle), lane),
    )
    body = (
        assign(low, 0, lane),
        assign(high, expr.from_index(placing(packing(parts.length))), lane),
        assign(steps, bit_length(expr.from_index(parts.longest))),
        Loop(Axis(as_count(steps)), step),
        replace(store, axes=(lane,), value=low),
    )
    grid, serial = transforms.independent((*outer, block))
    return Kernel(grid, ir.loops(serial, body), stage.work)
