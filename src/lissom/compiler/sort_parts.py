"""What the kernels of a sort share: its lines, their keys, and where their results go."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing
from lissom.compiler.axes import Axes
from lissom.compiler.expr import Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement, Store
from lissom.compiler.locals import Local, assign, spanning
from lissom.compiler.lowering import Stage
from lissom.compiler.sort_lines import WHOLE, Keys, Skim
from lissom.graph.lines import LONGEST_SORTED
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution

LANES = 32  # lines that a task takes when they lie side by side
TURNED = 64  # and the elements of each that are transposed at once


class Sort:
    """Expressions here are in terms of `lines`, one point of which is a line. Where neighbouring lines lie
    side by side in memory, the last of them is cut into blocks, and `lanes` has the axis in one."""

    def __init__(self, stage: Stage, addressing: Addressing, side_by_side: bool = True) -> None:
        parts = stage.order
        assert parts
        self.addressing, self.work, self.dtype = addressing, stage.work, parts.keys.dtype
        self.along, self.entry = parts.along, parts.entry
        self.size, self.count = parts.along.extent, parts.entry.extent
        self.whole = self.size == self.count
        store = spanning(addressing.flatten(stage.store), self.entry)
        keys, first = addressing.flatten_expr(parts.keys), addressing.flatten_expr(parts.first)
        self.axes = store.axes
        self.lines: Axes = tuple(axis for axis in store.axes if axis is not self.entry)
        self.batch = next((axis for axis in self.lines if axis in algebra.free(self.size)), None)
        self.lanes: Axes = ()
        blocking = Substitution({})
        last = self.lines[-1] if self.lines and side_by_side else None
        if last and not last.ragged and last is not self.batch and self._reads_beside(keys, last):
            block, lane, blocking.values[last] = transforms.blocks(last.extent, LANES)
            self.lines, self.lanes = (*self.lines[:-1], block), (lane,)
        self._store = replace(store, axes=()).substituted(blocking)
        self._keys = expr.substitute(keys, blocking)
        self.first = expr.substitute(first, blocking).call("maximum", 0).call("minimum", LONGEST_SORTED)
        self.needed = self.first + expr.from_index(self.count)  # no greater rank matters
        for lane in self.lanes:
            self.needed = (
                expr.reduce("maximum", lane, self.needed) if lane in self.needed.free else self.needed
            )

    def _reads_beside(self, keys: Expr, axis: Axis) -> bool:
        is_batch = any(axis in algebra.free(other.extent) for other in (*self.lines, self.entry))
        return (
            not is_batch
            and transforms.reads_along(keys, axis)
            and not transforms.reads_along(keys, self.along)
        )

    def key(self, place: Int) -> Expr:
        return expr.substitute(self._keys, Substitution({self.along: place}))

    def skim(self, key: Keys, size: Int) -> Skim:
        return Skim(key, self.dtype, size, self.lanes, self.needed)

    def staged(self, key: Keys, size: Int, room: Int) -> tuple[Keys, list[Statement]]:
        """The same keys, and what first turns lines that lie side by side into runs of local memory."""
        if not self.lanes:
            return key, []
        turned, (lane,) = Local(self.dtype, LANES, room + WHOLE), self.lanes
        blocks, within, place = transforms.blocks(size, TURNED)
        return functools.partial(turned, lane.poly), [
            Loop(blocks, (assign(turned(lane.poly, place), key(place), lane, within),))
        ]

    def if_there(self, entry: Int, load: Expr) -> Expr:
        """An entry's index, or -1 past the line's end, where nothing is loaded."""
        if self.whole:
            return load
        inside = (self.first + expr.from_index(entry)).lt(expr.from_index(self.size))
        return inside.where(expr.load(load.detail, load.index, expr.both(inside, None)), -1)

    def result(self, entry: Int, index: Expr, *axes: Axis) -> Store:
        store = self._store.substituted(Substitution({self.entry: entry}))
        return replace(store, axes=axes, value=index.cast(store.array.dtype))

    def results(self, size: Int, begin: Int, index: Keys) -> Loop:
        """Writes a run of entries for all lanes, from lines that do not lie side by side."""
        blocks, within, place = transforms.blocks(size, TURNED)
        return Loop(blocks, (self.result(begin + place, index(place), within, *self.lanes),))

    def kernel(self, axes: Axes, body: Sequence[Statement], work: Int) -> Kernel:
        lines, packing = transforms.pack_rows(axes, self.addressing)
        grid, serial = transforms.independent(lines)
        return Kernel(grid, ir.loops(serial, ir.substituted(body, packing)), work)
