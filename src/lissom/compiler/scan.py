"""Scans as tile programs: a task walks along several lines at once, with their totals in a local array.

Where the lines are few and long, each is cut into equal pieces. One kernel totals the pieces, a second scans
those totals and the elements left over, and a third walks along all the pieces at once. Ragged rows are
scanned in that way as one packed line, whose total is forgotten where a row begins.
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
from lissom.compiler.locals import Local, as_count, assign, variable
from lissom.compiler.lowering import Stage
from lissom.compiler.stretches import first_row
from lissom.graph.lines import combined
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution
from lissom.shapes.dtypes import dtype, float64, int8, int64

APART = 16  # lines that a task takes when each is contiguous: enough to hide the latency of a step
BESIDE = 512  # and when they lie side by side
PIECE = 1040  # the longest piece; no power of two, which would put all of them in one set of the cache
STRETCH = 528  # a piece of packed rows


def kernels(stage: Stage, addressing: Addressing) -> list[Kernel]:
    assert stage.scan
    (how, along), store = stage.scan, addressing.flatten(stage.store)
    place = store.axes.index(along)
    if place == 1 and [axis for axis in store.axes if axis.ragged] == [along]:
        return _packed(how, store, stage.work, addressing)
    outer, packing = transforms.pack_rows(store.axes[:place], addressing)
    along, *rest = ir.rebind(store.axes[place:], packing)
    inner, (store,) = transforms.merge(tuple(rest), [replace(store, axes=()).substituted(packing)])
    ragged = any(axis.ragged for axis in (*outer, along, *inner))
    if not ragged:
        outer, (store,) = transforms.merge(outer, [store])
    empty = _empty(how, store.value.dtype)
    wide = empty.dtype
    width = BESIDE if inner else 1 if along.ragged else APART

    def walk(first: Int, count: Int, tiles: Tiles) -> Loop:
        step = Axis(count)
        return Loop(step, tiles.step(how, store.substituted(Substitution({along: first + step.poly}))))

    lines = (*outer, *inner)
    count = 0 if ragged else _piece_count(along, outer, inner)
    if count == 0:
        tiles = Tiles(lines, width, wide)
        body: list[Statement] = [tiles.assign(empty), walk(0, along.extent, tiles)]
        return [tiles.kernel(body, stage.work)]

    piece, length = Axis(count), along.extent // algebra.maximum(count, 1)
    pieces = (*outer, piece, *inner)
    position = transforms.position(pieces)
    sums, starts = (Array(wide, (algebra.product(axis.extent for axis in pieces),)) for _ in range(2))

    def element(within: Axis) -> Expr:
        return expr.substitute(store.value, Substitution({along: piece.poly * length + within.poly})).cast(
            wide
        )

    tiles = Tiles(pieces, width, wide)
    totalling = tiles.kernel([Store(sums, (), (position,), total(how, element, length))], stage.work)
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


def total_dtype(how: str, dtype: dtype) -> dtype:
    return float64 if dtype.is_floating_point and how not in ("maximum", "minimum") else dtype


def _empty(how: str, dtype: dtype) -> Expr:
    """The total of nothing."""
    wide = total_dtype(how, dtype)
    return expr.const(-math.inf, wide) if how == "logaddexp" else expr.identity(how, wide)


def _packed(how: str, store: Store, work: Int, addressing: Addressing) -> list[Kernel]:
    ragged, empty = store.axes[1].ragged, _empty(how, store.value.dtype)
    (along, *rest), packing = transforms.pack_rows(store.axes, addressing)
    inner, (store,) = transforms.merge(tuple(rest), [replace(store, axes=()).substituted(packing)])
    width, piece = BESIDE if inner else APART, Axis(ragged.total // STRETCH)
    position = transforms.position((piece, *inner))
    sums, starts = (
        Array(empty.dtype, (algebra.product(x.extent for x in (piece, *inner)),)) for _ in range(2)
    )

    def row(stretch: Int) -> Int:
        return first_row(ragged, STRETCH, stretch, addressing)

    def at(place: Int) -> Store:
        return store.substituted(Substitution({along: place}))

    def walk(
        tiles: Tiles, stretch: Int, count: Int, first: Int, stop: Int, lanes: int
    ) -> tuple[list[Statement], Loop]:
        """What marks where rows begin in the stretches from `first` to `stop`, and the walk along one."""
        marks, step, lane, each = (
            Local(int8, STRETCH * lanes),
            Axis(count),
            Axis(STRETCH * lanes),
            Axis(row(stop) - row(first)),
        )
        place = variable(int64)
        offset = as_count(place)
        noting = (
            assign(
                place, expr.from_index(addressing.start(ragged, row(first) + each.poly) - first * STRETCH)
            ),
            assign(marks(offset % STRETCH * lanes + offset // STRETCH), 1),
        )
        marking: list[Statement] = [assign(marks(lane.poly), 0, lane), Loop(each, noting)]
        begins = marks(step.poly * lanes + stretch - first).ne(0)
        before = begins.where(empty, tiles.total)
        return marking, Loop(step, tiles.step(how, at(stretch * STRETCH + step.poly), before))

    # Of each stretch, only the last row's part is carried on.
    end = (piece.poly + 1) * STRETCH
    begin = algebra.maximum(addressing.start(ragged, row(piece.poly + 1) - 1), end - STRETCH)
    tail = total(how, lambda within: at(begin + within.poly).value.cast(empty.dtype), end - begin)
    totalling = Tiles((piece, *inner), BESIDE if inner else 1, empty.dtype)

    passing = Tiles(inner, width, empty.dtype)
    unbroken = expr.from_index(row(piece.poly + 1) - row(piece.poly)).eq(0)
    carried = combined(how, unbroken.where(passing.total, empty), expr.load(sums, (position,)))
    carrying = Loop(piece, (Store(starts, (), (position,), passing.total), passing.assign(carried)))
    last = piece.extent
    marking, leftover = walk(passing, last, ragged.total % STRETCH, last, last + 1, 1)
    kernels = [
        totalling.kernel([Store(sums, (), (position,), tail)], work // 4),
        passing.kernel([passing.assign(empty), carrying, leftover], work // APART, marking),
    ]

    tiles = Tiles((piece, *inner), width, empty.dtype)
    first, count = (piece.poly, 1) if inner else (tiles.outer[0].poly * APART, tiles.tile[0].extent)
    marking, walking = walk(tiles, piece.poly, STRETCH, first, first + count, 1 if inner else APART)
    return [*kernels, tiles.kernel([tiles.assign(expr.load(starts, (position,))), walking], work, marking)]


def _piece_count(along: Axis, outer: Axes, inner: Axes) -> Int:
    """Zero where the lines are short, or many enough to fill the tasks."""
    if along.bound and along.bound <= PIECE:
        return 0
    apart, beside = (algebra.product(axis.extent for axis in part) for part in (outer, inner))
    tasks = apart * algebra.ceildiv(beside, BESIDE)
    few = algebra.minimum(algebra.maximum((2 if inner else APART) - tasks, 0), 1)
    return few * APART * ((along.extent + (APART - 1) * PIECE) // (APART * PIECE))


def total(how: str, element: Callable[[Axis], Expr], length: Int) -> Expr:
    within = Axis(length)
    if how != "logaddexp":
        return expr.reduce(how, within, element(within))
    peak = total("maximum", element, length)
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

    def step(self, how: str, store: Store, before: Expr | None = None) -> tuple[Store, Store]:
        """Takes a statement's value into the total, which is `before` so far, and stores that instead."""
        total = combined(how, before or self.total, store.value.cast(self.total.dtype))
        return self.assign(total), replace(store, value=self.total.cast(store.value.dtype))

    def _spread(self, part: Statement) -> Statement:
        if isinstance(part, Loop):
            return Loop(part.axis, tuple(map(self._spread, part.body)))
        return replace(part.substituted(self.substitution), axes=self.tile)

    def kernel(self, body: Sequence[Statement], work: Int, shared: Sequence[Statement] = ()) -> Kernel:
        """`body` is written for one line. What the lines of a task have `shared` comes before it."""
        grid, serial = transforms.independent(self.outer)
        return Kernel(grid, ir.loops(serial, [*shared, *map(self._spread, body)]), work)
