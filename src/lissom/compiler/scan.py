"""Scans as tile programs: a task walks along several lines at once, with their totals in a local array.

Where the lines are few and long, each is cut into equal pieces. One kernel totals the pieces, a second scans
those totals and the elements left over, and a third walks along all the pieces at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing
from lissom.compiler.axes import Axes
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement, Store
from lissom.compiler.lowering import Stage
from lissom.graph.lines import combined
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution
from lissom.shapes.dtypes import dtype, float64

APART = 16  # lines that a task takes when each is contiguous: enough to hide the latency of a step
BESIDE = 512  # and when they lie side by side
PIECE = 1040  # the longest piece; no power of two, which would put all of them in one set of the cache


def kernels(stage: Stage, addressing: Addressing) -> list[Kernel]:
    assert stage.scan
    (how, along), store = stage.scan, addressing.flatten(stage.store)
    place = store.axes.index(along)
    outer, packing = transforms.pack_rows(store.axes[:place], addressing)
    along, *rest = ir.rebind(store.axes[place:], packing)
    inner, (store,) = transforms.merge(tuple(rest), [replace(store, axes=()).substituted(packing)])
    ragged = any(axis.ragged for axis in (along, *inner))
    if not ragged:
        outer, (store,) = transforms.merge(outer, [store])
    wide = store.value.dtype
    if wide.is_floating_point and how not in ("maximum", "minimum"):
        wide = float64
    empty = expr.const(-math.inf, wide) if how == "logaddexp" else expr.identity(how, wide)
    width = BESIDE if inner else 1 if ragged else APART

    def walk(first: Int, count: Int, tiles: Tiles) -> Loop:
        step, total = Axis(count), tiles.total
        at = replace(store, value=store.value.cast(wide)).substituted(
            Substitution({along: first + step.poly})
        )
        return Loop(
            step,
            (tiles.assign(combined(how, total, at.value)), replace(at, value=total.cast(store.value.dtype))),
        )

    lines = (*outer, *inner)
    count = 0 if ragged else _piece_count(along, outer, inner)
    if count == 0:
        tiles = Tiles(lines, width, wide)
        body: list[Statement] = [tiles.assign(empty), walk(0, along.extent, tiles)]
        return [tiles.kernel(body, stage.work)]

    piece, length = Axis(count), along.extent // algebra.maximum(count, 1)
    pieces = (*outer, piece, *inner)
    position: Int = 0
    for axis in pieces:
        position = position * axis.extent + axis.poly
    sums, starts = (Array(wide, (algebra.product(axis.extent for axis in pieces),)) for _ in range(2))

    def element(within: Axis) -> Expr:
        return expr.substitute(store.value, Substitution({along: piece.poly * length + within.poly})).cast(
            wide
        )

    tiles = Tiles(pieces, width, wide)
    totalling = tiles.kernel([Store(sums, (), (position,), _total(how, element, length))], stage.work)
    finishing = tiles.kernel(
        [
            tiles.assign(expr.load(starts, (position,))),
            walk(piece.poly * length, length, tiles),
        ],
        stage.work,
    )
    tiles = Tiles(lines, width, wide)
    done = count * length
    passing = (
        Store(starts, (), (position,), tiles.total),
        tiles.assign(combined(how, tiles.total, expr.load(sums, (position,)))),
    )
    body = [
        tiles.assign(empty),
        Loop(piece, passing),
        walk(done, along.extent - done, tiles),
    ]
    return [totalling, tiles.kernel(body, stage.work), finishing]


def _piece_count(along: Axis, outer: Axes, inner: Axes) -> Int:
    """Zero where the lines are short, or many enough to fill the tasks."""
    if along.bound and along.bound <= PIECE:
        return 0
    apart, beside = (algebra.product(axis.extent for axis in part) for part in (outer, inner))
    tasks = apart * algebra.ceildiv(beside, BESIDE)
    few = algebra.minimum(algebra.maximum((2 if inner else APART) - tasks, 0), 1)
    return few * APART * ((along.extent + (APART - 1) * PIECE) // (APART * PIECE))


def _total(how: str, element: Callable[[Axis], Expr], length: Int) -> Expr:
    within = Axis(length)
    if how != "logaddexp":
        return expr.reduce(how, within, element(within))
    peak = _total("maximum", element, length)
    shift = abs(peak).eq(math.inf).where(0.0, peak)
    return expr.reduce("add", within, (element(within) - shift).call("exp")).call("log") + shift


class Tiles:
    """Gives each task up to `width` neighbours along the last of `lines`, and a running total for each."""

    def __init__(self, lines: Axes, width: int, dtype: dtype) -> None:
        self.outer, self.substitution = lines, Substitution({})
        self.tile: Axes = ()
        if lines and width > 1:
            block, lane, index = transforms.blocks(lines[-1].extent, width)
            self.outer, self.tile = (*lines[:-1], block), (lane,)
            self.substitution.values[lines[-1]] = index
        self.index = (self.tile[0].poly if self.tile else 0,)
        self.total = expr.load(Array(dtype, (width,), local=True), self.index)

    def assign(self, value: Expr) -> Store:
        return Store(self.total.detail, (), self.index, value)

    def _spread(self, part: Statement) -> Statement:
        if isinstance(part, Loop):
            return Loop(part.axis, tuple(map(self._spread, part.body)))
        return replace(part.substituted(self.substitution), axes=self.tile)

    def kernel(self, body: Sequence[Statement], work: Int) -> Kernel:
        """`body` is written for one line."""
        grid, serial = transforms.independent(self.outer)
        return Kernel(grid, ir.loops(serial, [self._spread(part) for part in body]), work)
