"""Finds the band of keys that a block of queries can see, from masks that are worked out from positions."""

from __future__ import annotations

import math
from collections.abc import Iterator

from lissom.compiler import expr
from lissom.compiler.expr import Axis, Expr
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution
from lissom.shapes.dtypes import int64

_FAR = 1 << 58  # a wider window is no different, and sums of these cannot overflow


def limits(value: Expr, nothing: float) -> Iterator[Int]:
    """Polynomials such that `value` is `nothing`, which is -inf or 0, wherever one is negative."""
    if value.kind == "where":
        condition, yes, no = value.args
        for holds, kept, hidden in ((True, yes, no), (False, no, yes)):
            if hidden.kind == "const" and hidden.detail == nothing:
                yield from _implied(condition, holds)
                yield from limits(kept, nothing)
    elif value.kind == "exp" and nothing == 0:
        yield from limits(value.args[0], -math.inf)
    elif value.kind == "add" and nothing != 0:
        for term in value.args:
            yield from limits(term, nothing)
    elif value.kind in ("cast", "mul" if nothing == 0 else "sub"):
        yield from limits(value.args[0], nothing)


def _implied(condition: Expr, holds: bool) -> Iterator[Int]:
    """Polynomials that are not negative where `condition` is `holds`."""
    kind = condition.kind
    if kind == "not":
        yield from _implied(condition.args[0], not holds)
    elif kind == ("and" if holds else "or"):
        for part in condition.args:
            yield from _implied(part, holds)
    elif kind in ("lt", "le") and condition.args[0].dtype is int64:
        low, high = condition.args if holds else condition.args[::-1]
        below = [_linear(low.args[0]), -_linear(low.args[0])] if low.kind == "abs" else [_linear(low)]
        yield from (_linear(high) - part - ((kind == "lt") == holds) for part in below)


def _linear(value: Expr) -> Int:
    if value.kind in ("add", "sub"):
        a, b = map(_linear, value.args)
        return a + b if value.kind == "add" else a - b
    if value.kind == "neg":
        return -_linear(value.args[0])
    if value.kind == "index":
        return value.index[0]
    return algebra.maximum(algebra.minimum(expr.to_index(value), _FAR), -_FAR)


def band(bounds: list[Int], row: Axis, other: Axis) -> tuple[Int, Int]:
    """The first place along `other` at which no bound is negative for some `row`, and how many follow."""
    first: Int = 0
    stop = other.extent
    for bound in bounds:
        slope, lean = (algebra.stride(bound, axis) for axis in (other, row))
        if slope in (1, -1) and lean in (1, 0, -1):
            room = Substitution({other: 0, row: row.extent - 1 if lean == 1 else 0})(bound)
            if slope == 1:
                first = algebra.maximum(first, -room)
            else:
                stop = algebra.minimum(stop, room + 1)
    return first, stop if (first, stop) == (0, other.extent) else algebra.maximum(stop - first, 0)
