"""Chooses, for each statement, the axis that vectors run along and how many of them stay in registers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lissom.backends.cpu.machine import Machine
from lissom.backends.cpu.memory import is_near
from lissom.compiler import expr
from lissom.compiler.expr import REDUCTIONS, Array, Axis, Expr
from lissom.compiler.ir import Store
from lissom.graph import elementwise
from lissom.shapes import algebra
from lissom.shapes.algebra import Int

PADDING = 16  # the last dimension of a local array is padded to a multiple of this
TOGETHER = 4  # rows of up to this many vectors may be reduced together,
CHEAP = 16  # if an element costs no more than this, as each has its own copy of the code


@dataclass(frozen=True)
class Shape:
    """A statement runs `vectors` vectors along `along` at once, for each of some `rows`."""

    along: Axis | None
    vectors: int = 1
    rows: Axis | None = None
    row_counts: tuple[int, ...] = (1,)  # how many rows at once; the later counts finish what is left
    inside: str = ""  # if the loop over rows is the inner one: "singly", or "abreast" in one vector


def is_padded(array: Array) -> bool:
    """Narrow rows lie end to end, so that several can share a vector."""
    *outer, last = array.shape
    is_narrow = isinstance(last, int) and last <= PADDING // 2
    return last != 1 and not (is_narrow and any(size != 1 for size in outer))


def local_shape(array: Array) -> tuple[Int, ...]:
    *outer, last = array.shape
    if not outer:
        return (last + PADDING,)
    return (*outer, algebra.ceildiv(last, PADDING) * PADDING if is_padded(array) else last)


def flat_index(array: Array, index: tuple[Int, ...]) -> Int:
    if not array.local:
        return index[0]
    position: Int = 0
    for size, part in zip(local_shape(array), index, strict=True):
        position = position * size + part
    return position


def _access(array: Array, index: tuple[Int, ...], along: Axis | None, lanes: int, loads: bool) -> float:
    step = algebra.stride(flat_index(array, index), along) if along else 0
    if loads and is_near(step, array.dtype, lanes):
        return 2 * step
    return 1 if step in (0, 1) else lanes * (2.5 if step is None else 1.5)


def _cost(roots: Sequence[Expr], along: Axis | None, lanes: int) -> float:
    """About how many instructions one evaluation takes."""
    total = 0.0
    for part in expr.walk(*roots, into_reductions=False):
        if part.kind == "load":
            total += _access(part.detail, part.index, along, lanes, True)
        elif part.kind not in REDUCTIONS:
            total += elementwise.cost(part.kind) if part.args else 0
        elif along not in part.free:
            total += min(_reduction_costs(part, lanes))
        elif along in algebra.free(part.detail[1].extent):
            return math.inf
        else:
            assert along
            total += min(_beside_costs(part, along, lanes))
    return total


def _beside_costs(reduction: Expr, along: Axis, lanes: int) -> tuple[float, float]:
    """With vectors along another axis, and with each lane's row reduced along itself."""
    turns, axis = _turns(reduction), reduction.detail[1]
    plain = turns * (1 + _cost(reduction.args, along, lanes))
    if reduction.kind != "reduce":
        return plain, math.inf
    plain /= rows_abreast(reduction.args, along, axis, lanes)
    may_be_short = 1 < axis.bound <= TOGETHER * lanes if axis.bound else not axis.ragged
    if not may_be_short or reduction.dtype.itemsize < 4:
        return plain, math.inf
    each = _cost(reduction.args, axis, lanes)
    rows = min(along.bound or lanes, lanes)
    return plain, 4 + rows * (2 + -(-turns // lanes) * (1 + each)) if each <= CHEAP else math.inf


def folds_together(value: Expr, along: Axis, lanes: int) -> bool:
    if value.kind != "reduce" or along not in value.free or along in algebra.free(value.detail[1].extent):
        return False
    plain, together = _beside_costs(value, along, lanes)
    return together < plain


def operands_under(roots: Sequence[Expr], axis: Axis) -> list[Expr]:
    """The values that `roots` are computed from, without those in indices or in other loops."""
    parts = list(dict.fromkeys(roots))
    for part in parts:
        if part.kind not in REDUCTIONS and (part.kind != "load" or axis in part.free):
            parts += [arg for arg in dict.fromkeys(part.args) if arg not in parts]
    return parts


def _steps(array: Array, index: tuple[Int, ...], *axes: Axis) -> list[Int | None]:
    return [algebra.stride(flat_index(array, index), axis) for axis in axes]


def rows_abreast(roots: Sequence[Expr], along: Axis, rows: Axis, lanes: int) -> int:
    """How many of `rows` can share a vector: one, unless they are narrow and lie end to end."""
    width = along.extent
    if not (isinstance(width, int) and 1 < width <= lanes // 2) or along in algebra.free(rows.extent):
        return 1
    for part in operands_under(roots, rows):
        if rows in part.free and part.kind == "load":
            wanted = [1, width] if along in part.free else None if part.args else [0, 1]
            if _steps(part.detail, part.index, along, rows) != wanted:
                return 1
        elif rows in part.free and part.kind == "index":
            if along in part.free or algebra.stride(part.index[0], rows) is None:
                return 1
        elif rows in part.free and part.kind in (*REDUCTIONS, "rare"):
            return 1
    return lanes // width


def _turns(reduction: Expr) -> int:
    return min(reduction.detail[1].bound or 64, 4096)


def _reduction_costs(reduction: Expr, lanes: int) -> tuple[float, float]:
    """One element at a time, and with vectors along the reduction's own axis."""
    turns, axis = _turns(reduction), reduction.detail[1]
    return turns * (2 + _cost(reduction.args, None, lanes)), 8 + -(-turns // lanes) * (
        1 + _cost(reduction.args, axis, lanes)
    )


def runs_along_itself(reduction: Expr, lanes: int) -> bool:
    scalar, vector = _reduction_costs(reduction, lanes)
    return vector < scalar


def vectors_at_once(roots: Sequence[Expr], most: int) -> int:
    """Independent vectors hide latency, but long expressions and wide types would run out of registers."""
    parts = list(expr.walk(*roots))
    work = sum(elementwise.cost(part.kind) for part in parts if part.args and part.kind not in REDUCTIONS)
    wide = any(root.dtype.itemsize == 8 and root.kind != "index" for root in roots)
    return max((1 if work > 120 else min(most, 2) if work > 12 else most) // (1 + wide), 1)


def choose(store: Store, machine: Machine) -> Shape:
    lanes, roots = (
        machine.lanes,
        [store.value, *([store.mask] if store.mask else []), *expr.computed_in(*store.index)],
    )

    def abreast(axis: Axis) -> int:
        if store.mask or store.how or len(store.axes) < 2 or axis is not store.axes[-1]:
            return 1
        rows = store.axes[-2]
        end_to_end = _steps(store.array, store.index, axis, rows) == [1, axis.extent]
        return rows_abreast([store.value], axis, rows, lanes) if end_to_end else 1

    def cost(axis: Axis | None) -> float:
        filled = min(axis.bound or lanes, lanes) * abreast(axis) if axis else 1
        return (_cost(roots, axis, lanes) + _access(store.array, store.index, axis, lanes, False)) / filled

    innermost = [
        axis for axis in store.axes if not any(axis in algebra.free(other.extent) for other in store.axes)
    ]
    reductions = [part for part in expr.walk(store.value, into_reductions=False) if part.kind in REDUCTIONS]
    grouped = any(part.index and part.index[0] != 1 for part in reductions)  # its lanes hold its columns
    along = store.axes[-1] if grouped else min([*reversed(innermost), None], key=cost)
    if along is None:
        return Shape(None)
    if abreast(along) > 1:
        return Shape(along, 1, store.axes[-2], inside="abreast")
    if any(folds_together(part, along, lanes) for part in reductions):
        return Shape(along)
    needed = -(-(along.bound or 1 << 20) // lanes)
    for dot in (part for part in reductions if part.kind == "dot"):
        fixed = [operand for operand in dot.args if along not in operand.free]
        rows = [axis for axis in innermost if axis is not along and fixed and axis in fixed[0].free]
        if rows and rows[-1] not in algebra.free(dot.detail[1].extent):
            width = dot.dtype.itemsize // 4 or 1
            vectors = max(min(needed, machine.dot_vectors // width), 1)
            most = min(machine.registers * 3 // 4 // (vectors * width), 12)
            return Shape(along, vectors, rows[-1], _row_counts(rows[-1].extent, most))
    most = (8 if isinstance(along.extent, int) and needed % 8 == 0 else 4) if reductions else 2
    vectors = min(needed, vectors_at_once([store.value], most))
    others = [axis for axis in innermost if axis is not along]
    if needed <= 2 and not isinstance(along.extent, int) and others and not reductions:
        return Shape(along, vectors, others[-1], inside="singly")  # how many vectors there are is asked once
    return Shape(along, vectors)


def _row_counts(extent: Int, most: int) -> tuple[int, ...]:
    if isinstance(extent, int):
        even = [count for count in range(most, (2 * most - 1) // 3, -1) if extent % count == 0]
        return (even[0],) if even else (most, extent % most)
    return tuple(range(most, 0, -1)) if most <= 6 else (most, 8, 4, 2, 1)
