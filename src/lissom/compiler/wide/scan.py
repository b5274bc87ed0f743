"""Scans. All the lines are laid end to end and cut into equal blocks, however long or short each is.

One kernel totals the last line's part of each block, a second scans those totals, and a third scans within
the blocks.
"""

from __future__ import annotations

from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, scan
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Store, Target
from lissom.compiler.locals import assign, variable
from lissom.compiler.lowering import Stage
from lissom.graph.lines import combined
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution
from lissom.shapes.dtypes import int32

COLUMNS = 16  # lines that lie side by side in a task


def _running(how: str, value: Expr, earlier: Int, lane: Axis, before: Expr | None) -> Expr:
    """The running totals in a tile. Each element has `earlier` ones in its line, and `before` is the total
    just before the tile."""
    count, place = expr.from_index(earlier), expr.from_index(lane.poly)
    totals = expr.scan(how, lane, value, count.eq(0))
    return count.gt(place).where(combined(how, before, totals), totals) if before else totals


def kernels(stage: Stage, addressing: Addressing, target: Target) -> list[Kernel]:
    assert stage.scan
    (how, along), store = stage.scan, addressing.flatten(stage.store)
    place = store.axes.index(along) + 1
    if any(axis.ragged for axis in store.axes[place:]):  # then the lines are many
        return scan.kernels(stage, addressing)
    packed, laying = transforms.in_line(store.axes[:place], addressing)
    inner, (store,) = transforms.merge(store.axes[place:], [replace(store, axes=()).substituted(laying)])
    wide = scan.total_dtype(how, store.value.dtype).compute
    wide = int32 if wide.itemsize < 4 else wide

    def at(position: Int) -> tuple[Store, Int]:
        moving = Substitution({packed: position})
        return store.substituted(moving), moving(laying(along.poly))

    beside, columns = Substitution({}), inner
    tile: transforms.Axes = ()
    if inner:
        strip, column, beside.values[inner[-1]] = transforms.blocks(inner[-1].extent, COLUMNS)
        columns, tile = (*inner[:-1], strip), (column,)
    size = target.task >> sum(((axis.bound or 1) - 1).bit_length() for axis in tile)
    whole_lines = isinstance(along.extent, int) and 0 < along.extent <= size
    size -= size % along.extent if whole_lines else 0  # type: ignore[assignment]

    full = Axis(packed.extent // size)
    width = algebra.product(axis.extent for axis in inner)
    sums, totals = (Array(wide, (full.extent * width,)) for _ in range(2))

    def slot(block: Int) -> tuple[Int, ...]:
        return (transforms.position(inner, block),)

    def before(block: Int) -> Expr:
        return expr.load(totals, slot(block - 1), expr.from_index(block).gt(0))

    block, lane, position = transforms.blocks(packed.extent, size)
    own, earlier = at(position)
    value = _running(how, own.value.cast(wide), earlier, lane, None if whole_lines else before(block.poly))
    own = replace(own, value=value.cast(own.value.dtype)).substituted(beside)
    finishing = Kernel((block, *columns), (replace(own, axes=(lane, *tile)),), stage.work)
    if whole_lines:
        return [finishing]

    end = (full.poly + 1) * size
    count = algebra.minimum(at(end - 1)[1] + 1, size)
    tail = scan.total(how, lambda within: at(end - count + within.poly)[0].value.cast(wide), count)
    totalling = replace(Store(sums, (), slot(full.poly), tail).substituted(beside), axes=tile)

    turn, lane, number = transforms.blocks(full.extent, target.task)
    carried, earlier = variable(wide), at((number + 1) * size - 1)[1] // size
    value = _running(how, expr.load(sums, slot(number)), earlier, lane, carried)
    carrying = assign(carried, before(number - lane.poly)), Store(totals, (lane,), slot(number), value)
    return [
        Kernel((full, *columns), (totalling,), stage.work),
        Kernel(inner, (Loop(turn, carrying),), full.extent * width),
        finishing,
    ]
