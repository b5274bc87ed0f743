"""How a weight is laid out for matmul: a few columns at a time, in the order that a dot reads them."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import reduce
from lissom.shapes import algebra
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import int8, int16
from lissom.shapes.sizes import Shape

# (columns, group, run). A panel is a series of steps, each holding `group` neighbours along the inner
# dimension for each of its `columns`. What lies beyond the matrix is zero.
#
# x86 multiplies unsigned bytes by signed ones, so it adds 128 to the first operand, and must take 128 times
# the weights' sum off again. With a `run`, which divides the inner size, a panel is led by one more step for
# each run: for each column two int16, minus the sums of the first and of the second halves of its groups.
Panel = tuple[int, int, int]

# The steps are dealt out to this many parts of the array, because a processor reads a few streams from
# memory a third faster than one.
STREAMS = 4


def leading(inner: Int, panel: Panel) -> Int:
    """How many steps of sums each stream has in a panel."""
    return algebra.ceildiv(inner // panel[2], STREAMS) if panel[2] else 0


def length(inner: Int, panel: Panel) -> Int:
    """How many steps each stream has in a panel."""
    return leading(inner, panel) + algebra.ceildiv(inner, STREAMS * panel[1])


def start_of(step: Int, column: Int, shape: Shape, panel: Panel) -> Int:
    """Where a column's group in some step lies, counting the steps of sums. `shape` is (inner, columns)."""
    columns, group, _ = panel
    number = step % STREAMS * algebra.ceildiv(shape[1], columns) + column // columns
    return ((number * length(shape[0], panel) + step // STREAMS) * columns + column % columns) * group


def position(k: Int, column: Int, shape: Shape, panel: Panel) -> Int:
    """Where the element `(k, column)` lies."""
    return start_of(STREAMS * leading(shape[0], panel) + k // panel[1], column, shape, panel) + k % panel[1]


def _shape(attrs: tuple[bool, Panel], _: Any, x: Type | Node) -> Result:
    panel, (inner, columns) = attrs[1], x.shape[:: -1 if attrs[0] else 1]
    return x.dtype, (STREAMS, algebra.ceildiv(columns, panel[0]), length(inner, panel), *panel[:2])


def _lay_out(attrs: tuple[bool, Panel], _: Any, x: Node) -> Node:
    (columns, group, run), shape = attrs[1], _shape(attrs, (), x)[1]
    x = layout.transpose(x) if attrs[0] else x
    stream, number, turn, lane, place = (layout.iota(shape, dim) for dim in range(5))
    step, column = turn * STREAMS + stream, number * columns + lane
    k = (step - layout.size(leading(x.shape[0], attrs[1])) * STREAMS) * group + place
    weights = layout.gather(x, shape, (k, column))
    if not run:
        return weights
    halves = layout.reshape(x, (x.shape[0] // run, run // group, 2, 2, x.shape[1]))
    sums = layout.gather(-reduce("add", halves.cast(int16), (1, 3)), shape, (step, place >> 1, column))
    return k.lt(0).where((sums >> (place & 1).cast(int16) * 8).cast(int8), weights)


PANELS = Op("panels", _shape, _lay_out)  # `attrs` is (whether the matrix is stored transposed, the panel)
