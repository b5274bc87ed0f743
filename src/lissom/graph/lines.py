"""The primitives that work through each line along one dimension: scan, order and search."""

from __future__ import annotations

import math

from lissom.graph.elementwise import Arithmetic
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type, const
from lissom.shapes import dtypes, sizes
from lissom.shapes.dtypes import int32, int64
from lissom.shapes.sizes import Dim, Shape


def line_shape(name: str, x: Type, dim: int, size: Dim | None = None) -> Shape:
    """The shape of `x`, with `size` along `dim` if it is given."""
    if dim < sizes.batch_rank(x.shape):
        raise RuntimeError(
            f"{name}: rows of shape {x.shape} differ in length, so it cannot run along the batch; "
            "use to_padded_tensor() or values() first"
        )
    return x.shape if size is None or not x.shape else (*x.shape[:dim], size, *x.shape[dim + 1 :])


def combined[A: Arithmetic](how: str, a: A, b: A) -> A:
    """One step of a scan."""
    if how != "logaddexp":
        return a.call(how, b)
    high = a.call("maximum", b)
    rest = (-(a - b).call("abs")).call("exp").call("log1p")
    return high + high.call("abs").eq(math.inf).where(0.0, rest)


# Running totals. `attrs` is (add, mul, maximum, minimum or logaddexp; the dimension).
# Floats are accumulated in float64.
SCAN = Op("scan", lambda attrs, _, x: (x.dtype, line_shape("scan", x, attrs[1])))


def scan(how: str, x: Node, dim: int) -> Node:
    return SCAN((how, dim), (), x) if x.shape and x.shape[dim] != 1 else x


def _order(dim: int, count: Shape, keys: Type, _: Type) -> Result:
    return int64, line_shape("sort", keys, dim, count[0])


LONGEST_SORTED = (1 << 31) - 1

# Part of the permutation that sorts each line of int32 or int64 keys, keeping equal ones in their order.
# `attrs` is the dimension, and `sizes` how many entries to give. The second input says from which one on, and
# broadcasts over the lines. Entries past a line's end are -1. No line is longer than `LONGEST_SORTED`.
# A ragged count starts from the first entry, and is no longer than the line.
ORDER = Op("order", _order)


def _search(_: bool, __: Shape, lines: Type, values: Type) -> Result:
    leading = len(lines.shape) == 1 or (
        len(lines.shape) == len(values.shape) and all(map(sizes.equal, lines.shape[:-1], values.shape[:-1]))
    )
    if not leading:
        raise RuntimeError(
            f"searchsorted(): the boundaries must have one dimension, or all but their last must match the "
            f"input's, but the shapes are {list(lines.shape)} and {list(values.shape)}"
        )
    return int64, values.shape


# Where each value falls in a sorted line, by bisection: before its equals, or after them if `attrs`.
# The lines lie along the last dimension. There is one for all values, or one for each line of values.
SEARCH = Op("search", _search)


def sort_keys(x: Node) -> Node:
    """Integers that compare as `x` does, with NaN above everything and both zeros equal."""
    if not x.dtype.is_floating_point:
        return x if x.dtype is int64 else x.cast(int32)
    x = x.cast(x.dtype.compute)
    whole = int64 if x.dtype is dtypes.float64 else int32
    size = abs(x).bitcast(whole)
    return x.ne(x).where(whole.highest, x.lt(0).where(-size, size))


def order(
    x: Node, dim: int, descending: bool = False, count: Dim | None = None, first: Node | None = None
) -> Node:
    """The indices that sort `x` along `dim`: `count` of them, from rank `first` on."""
    keys = sort_keys(x)
    count = x.shape[dim] if count is None else count
    sizes.check_shape("sort", line_shape("sort", x.type, dim, count))
    return ORDER(dim, (count,), ~keys if descending else keys, first or const(0, int64))
