"""The form in which a dot reads its operands: as narrow integers, in groups, and from packed weights."""

from __future__ import annotations

from collections.abc import Container

from lissom.compiler import expr
from lissom.compiler.addressing import Packed
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Target
from lissom.graph import panels
from lissom.shapes import algebra
from lissom.shapes.dtypes import int8, int16, int32, uint8

LONGEST_RUN = 512  # the sum of half as many bytes fits int16


def _narrow(value: Expr) -> Expr | None:
    """An equal value of int8 or int16, if the expression is known to fit one."""
    if value.kind == "sub" and value.args[1] is expr.const(128, int32):
        wide = value.args[0]
        if wide.kind == "cast" and wide.args[0].dtype is uint8:
            return (wide.args[0] ^ 128).cast(int8)
    if value.kind == "cast" and value.dtype is int32:
        value = value.args[0]
    return value if value.dtype in (int8, int16) else value.cast(int16) if value.dtype is uint8 else None


def narrowed(dot: Expr) -> Expr:
    """A product of integers as one of the narrowest operands, summed in int32."""
    a, b = map(_narrow, dot.args)
    if not (dot.dtype.is_integer and a and b):
        return dot
    return expr.dot(dot.detail[1], a, b, run=run_of(dot), to=int32).cast(dot.dtype)


def group_of(dot: Expr) -> int:
    return dot.index[0] if dot.index else 1  # type: ignore[return-value]


def run_of(dot: Expr) -> int:
    return dot.index[1] if dot.index else 0  # type: ignore[return-value]


def stored(operand: Expr) -> Expr | None:
    """The load that an operand is, but for casts and the flip of a byte's top bit."""
    if operand.kind == "cast" and operand.args[0].kind == "xor":
        flipped, bit = operand.args[0].args
        operand = flipped if operand.dtype is int8 and bit is expr.const(128, uint8) else operand
    operand = operand.args[0] if operand.kind == "cast" else operand
    return operand if operand.kind == "load" and not operand.args else None


def find_weight(dot: Expr, column: Axis, constants: Container[Array]) -> tuple[Expr, bool] | None:
    """The second operand's load of a whole constant matrix, and whether that is stored transposed."""
    inner, left = dot.detail[1], stored(dot.args[0])
    if left and left.index and inner.bound is None and inner not in algebra.free(left.index[-1]):
        return None  # a sum over the rows of two batches, as in a weight's gradient: neither comes again
    for load in expr.walk(dot.args[1]):
        if load.kind == "load" and load.detail in constants and not load.args:
            for axes in ((inner, column), (column, inner)):
                if [*zip(load.index, load.detail.shape, strict=True)] == [(a.poly, a.extent) for a in axes]:
                    return load, axes[0] is column
    return None


def grouping(dot: Expr, packed: bool, target: Target) -> tuple[int, int]:
    """How many neighbours one instruction multiplies, and the run that the weights are packed in."""
    a, b = (operand.dtype for operand in dot.args)
    if dot.dtype is not int32 or int32 in (a, b):
        return 1, 0
    inner, run = dot.detail[1].extent, run_of(dot)
    if a is b is int8 and target.bytes == "signed":
        return 4, 0
    if a is b is int8 and target.bytes and packed and isinstance(inner, int):
        if target.bytes == "offset":
            run = next((run for run in range(LONGEST_RUN, 31, -16) if inner % run == 0), 0)
        if run:
            return 4, run
    return 2 if target.pairs else 1, 0


def with_packed_weight(dot: Expr, column: Axis, constants: Container[Array], target: Target) -> Expr:
    """The dot in the target's groups, reading from a packed copy if its second operand is a weight."""
    (a, b), inner = dot.args, dot.detail[1]
    found = find_weight(dot, column, constants) if target.packs else None
    if found and not b.dtype.is_floating_point and found[0] is not b and grouping(dot, False, target)[0] > 1:
        found = None  # groups are multiplied as they are stored
    group, run = grouping(dot, bool(found), target)
    sums = []
    if found:
        weight, k = Packed(found[0].detail, found[1], (target.panel, group, run)), inner.poly
        place = (column.poly, weight.shape, weight.panel)
        b = expr.swapped(b, found[0], expr.load(weight, (panels.position(k, *place),)))
        sums = [expr.load(weight, (panels.start_of(k // run, *place),))] if run else []
    return expr.dot(inner, a, b, *sums, run=run, group=group, to=dot.dtype)


def is_packed(operand: Expr) -> bool:
    load = stored(operand)
    return load is not None and isinstance(load.detail, Packed)


def is_ready(dot: Expr) -> bool:
    """Whether the first operand is as good where it lies as in a copy: of the right type, along the dot."""
    operand, inner, group = dot.args[0], dot.detail[1], group_of(dot)
    load = stored(operand)
    if load is None or algebra.stride(load.index[0], inner) != 1 or inner.extent % group != 0:
        return False
    return load.dtype is dot.dtype if group == 1 else load.dtype.itemsize * group == 4
