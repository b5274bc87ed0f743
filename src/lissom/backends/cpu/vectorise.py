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


@dataclass(frozen=True)
class Shape:
    """A statement runs `vectors` vectors along `along` at once, for each of some `rows`."""

    along: Axis | None
    vectors: int = 1
    rows: Axis | None = None
    row_counts: tuple[int, ...] = (1,)  # how many rows at once; the later counts finish what is left


def local_shape(array: Array) -> tuple[Int, ...]:
    *outer, last = array.shape
    return (
        *outer,
        algebra.ceildiv(last, PADDING) * PADDING if outer and last != 1 else last + PADDING * (not outer),
    )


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
            total += _turns(part) * (1 + _cost(part.args, along, lanes))
    return total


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

    def cost(axis: Axis | None) -> float:
        filled = min(axis.bound or lanes, lanes) if axis else 1
        return (_cost(roots, axis, lanes) + _access(store.array, store.index, axis, lanes, False)) / filled

    innermost = [
        axis for axis in store.axes if not any(axis in algebra.free(other.extent) for other in store.axes)
    ]
    reductions = [part for part in expr.walk(store.value, into_reductions=False) if part.kind in REDUCTIONS]
    grouped = any(part.index and part.index[0] != 1 for part in reductions)  # its lanes hold its columns
    along = store.axes[-1] if grouped else min([*reversed(innermost), None], key=cost)
    if along is None:
        return Shape(None)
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
    return Shape(along, min(needed, vectors_at_once([store.value], most)))


def _row_counts(extent: Int, most: int) -> tuple[int, ...]:
    if isinstance(extent, int):
        even = [count for count in range(most, (2 * most - 1) // 3, -1) if extent % count == 0]
        return (even[0],) if even else (most, extent % most)
    return tuple(range(most, 0, -1)) if most <= 6 else (most, 8, 4, 2, 1)
