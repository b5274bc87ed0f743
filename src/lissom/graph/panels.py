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

# (columns, group, run). A panel is a series of steps, each holding `group` neighbours along the inner
# dimension for each of its `columns`. What lies beyond the matrix is zero.
#
# x86 multiplies unsigned bytes by signed ones, so it adds 128 to the first operand, and must take 128 times
# the weights' sum off again. With a `run`, which divides the inner size, each run of weights is led by one
# more step: for each column two int16, minus the sums of the first and of the second halves of its groups.
Panel = tuple[int, int, int]


def steps(inner: Int, panel: Panel) -> Int:
    _, group, run = panel
    return algebra.ceildiv(inner, group) + (inner // run if run else 0)


def position(k: Int, column: Int, inner: Int, panel: Panel) -> Int:
    """Where the element `(k, column)` of a matrix with `inner` rows lies."""
    columns, group, run = panel
    step = column // columns * steps(inner, panel) + k // group + (k // run + 1 if run else 0)
    return (step * columns + column % columns) * group + k % group


def _shape(attrs: tuple[bool, Panel], _: Any, x: Type | Node) -> Result:
    (transposed, panel), (inner, columns) = attrs, x.shape[:: -1 if attrs[0] else 1]
    panel = (panel, 1, 0) if isinstance(panel, int) else panel
    return x.dtype, (algebra.ceildiv(columns, panel[0]), steps(inner, panel), *panel[:2])


def _lay_out(attrs: tuple[bool, Panel], _: Any, x: Node) -> Node:
    attrs = (attrs[0], (attrs[1], 1, 0)) if isinstance(attrs[1], int) else attrs
    (transposed, (columns, group, run)), shape = attrs, _shape(attrs, (), x)[1]
    x = layout.transpose(x) if transposed else x
    column = layout.iota(shape, 0) * columns + layout.iota(shape, 2)
    step, place = layout.iota(shape, 1), layout.iota(shape, 3)
    if not run:
        return layout.gather(x, shape, (step * group + place, column))
    number = step.call("quot", run // group + 1)
    halves = layout.reshape(x, (x.shape[0] // run, run // group, 2, 2, x.shape[1]))
    sums = layout.gather(-reduce("add", halves.cast(int16), (1, 3)), shape, (number, place >> 1, column))
    sum_bytes = (sums >> (place & 1).cast(int16) * 8).cast(int8)
    weights = layout.gather(x, shape, ((step - number - 1) * group + place, column))
    return step.eq(number * (run // group + 1)).where(sum_bytes, weights)


PANELS = Op("panels", _shape, _lay_out)  # `attrs` is (whether the matrix is stored transposed, the panel)
