"""Cuts the loops around some statements into a grid of tasks, and a tile for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.axes import Axes
from lissom.compiler.expr import Axis, Expr
from lissom.compiler.ir import Store, Target
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution

UNKNOWN = 1 << 30  # stands for an extent that has no bound


def elements(store: Store) -> int:
    """The most elements that the statement visits."""

    def inside(value: Expr) -> int:
        reductions = [part for part in expr.walk(value, into_reductions=False) if part.kind == "reduce"]
        return max([1, *((part.detail[1].bound or UNKNOWN) * inside(part.args[0]) for part in reductions)])

    return algebra.product(axis.bound or UNKNOWN for axis in store.axes) * inside(store.value)  # type: ignore[return-value]


def _width(stores: Sequence[Store], axes: Sequence[Axis]) -> Int | None:
    """About how many elements the statements visit over `axes`, or None if that varies from row to row."""
    widest: Int = 1
    for store in stores:
        loops = [part.detail[1] for part in expr.walk(store.value) if part.kind == "reduce"]
        for inner in [(), *((loop,) for loop in loops)]:
            count = algebra.product(axis.bound or axis.extent for axis in (*axes, *store.axes, *inner))
            widest = algebra.maximum(widest, count)
    return None if _varies(widest) else widest


def _varies(extent: Int) -> bool:
    return any(isinstance(symbol, Axis) for symbol in algebra.free(extent))


class Tiling:
    """Cuts the axes that enclose some statements into tiles of about `budget` elements."""

    def __init__(
        self, axes: Axes, stores: Sequence[Store], target: Target, least: int = 1, budget: int = 0
    ) -> None:
        whole, budget = transforms.independent(axes)[1], budget or target.task
        self.tile = list(axes[axes.index(whole[0]) :] if whole else ())
        self.outer = list(axes[: len(axes) - len(self.tile)])
        self.sizes: dict[Axis, Int] = {}  # of the blocks in the tile
        self.substitution = Substitution({})
        room = budget // (max(map(elements, stores)) * (UNKNOWN if whole else 1))
        rows = len(self.outer)  # those before this place are not in the tile
        while rows and max(room, least) > 1:
            rows, room = rows - 1, max(room, least)
            bound = self.outer[rows].bound
            if bound is None or bound > room:
                self._block(rows, 1 << (room.bit_length() - 1))
                break
            self.tile.insert(0, self.outer.pop())
            room, least = room // bound, 1
        width = _width(stores, axes[rows:]) if rows and not (whole or target.whole_tiles) else None
        if width is not None and not isinstance(width, int):
            # The rows' width is a run-time size. Where it turns out small, a tile takes a vector of rows.
            vectors = algebra.minimum(budget // target.lanes // algebra.maximum(width, 1), target.lanes)
            self._block(rows - 1, algebra.maximum(target.lanes * vectors, 1))
        else:
            self.sizes.clear()  # the axes' own bounds will do, and keep the local arrays' sizes fixed
        self.tile = list(ir.rebind(self.tile, self.substitution))

    def _block(self, place: int, size: Int) -> None:
        axis = self.outer[place]
        self.outer[place], inner, self.substitution.values[axis] = transforms.blocks(axis.extent, size)
        self.tile.insert(0, inner)
        self.sizes[inner] = size if _varies(axis.extent) else algebra.minimum(size, axis.extent)

    def apply(self, store: Store) -> Store:
        store = store.substituted(self.substitution)
        return replace(store, axes=(*self.tile, *store.axes))
