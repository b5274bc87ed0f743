"""Chooses how many points of each axis a Triton tile spans, and which local arrays are such tiles."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lissom.compiler import expr, ir
from lissom.compiler.expr import REDUCTIONS, Array, Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement, Store
from lissom.shapes import algebra
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import float32, int32

TILE = 4096  # elements that a tile should have,
LARGEST = 16384  # and may have if that keeps a local array in registers
LEAST_DOT = 16  # the tensor cores' shortest side

Axes = tuple[Axis, ...]


class Access(NamedTuple):
    """A load or store of a local array."""

    store: Store
    body: Sequence[Statement]  # the block that holds the statement
    axes: dict[int, Axis] | None  # by falling stride, if the index is a sum of the tile's axes


def flat_index(array: Array, index: tuple[Int, ...]) -> Int:
    if not array.local:
        return index[0]
    position: Int = 0
    for size, part in zip(array.shape, index, strict=True):
        position = position * size + part
    return position


def _power_of_two(bound: int | None) -> int:
    return 1 << ((bound or 1 << 40) - 1).bit_length()


def _scoped(roots: Sequence[Expr], scope: Axes) -> Iterator[tuple[Expr, Axes]]:
    """Each expression with the tile axes around it, to which a reduction adds its own."""
    for part in expr.walk(*roots, into_reductions=False):
        yield part, scope
        if part.kind in REDUCTIONS:
            axis = part.detail[1]
            yield from _scoped(expr.computed_in(axis.extent), scope)
            yield from _scoped(part.args, (*scope, axis))


class Tiling:
    def __init__(self, kernel: Kernel) -> None:
        self._parts = {store: list(_scoped(store.roots(), store.axes)) for store in ir.stores(kernel.body)}
        every = {axis for parts in self._parts.values() for _, scope in parts for axis in scope}
        # A tile is a box, so an axis that another's extent depends on is walked one point at a time.
        self._serial = {axis for axis in every if axis.bound == 1}
        self._serial |= every & {symbol for axis in every for symbol in algebra.free(axis.extent)}
        self.sides: dict[Expr, tuple[Axis, Axis]] = {}  # the row and column of each dot that is a `tl.dot`
        for parts in self._parts.values():
            for part, scope in parts:
                if part.kind == "dot":
                    self._find_sides(part, scope)
        self.sides = {
            dot: sides
            for dot, sides in self.sides.items()
            if self._serial.isdisjoint((*sides, dot.detail[1]))
        }

        self._accesses: dict[Array, list[Access]] = defaultdict(list)
        self._loop_axes: set[Axis] = set()
        self._find_accesses(kernel.body)
        self.registers = [array for array, uses in self._accesses.items() if _is_one_tile(uses)]
        while True:
            self._whole = self._whole_axes()
            crowded = self._crowded_axes()
            if not crowded:
                break
            culprits = [array for array in self.registers if not crowded.isdisjoint(self._axes_of(array))]
            self.registers.remove(max(culprits, key=lambda array: math.prod(self.shape(array))))
        self.widths = {store: self._choose(store) for store in self._parts}

    def _find_sides(self, dot: Expr, scope: Axes) -> None:
        a, b = dot.args
        usable = [axis for axis in reversed(scope) if axis not in self._serial and axis in dot.free]
        row = next((axis for axis in usable if axis not in b.free), None)
        column = next((axis for axis in usable if axis not in a.free), None)
        narrow = dot.dtype is int32 and max(a.dtype.itemsize, b.dtype.itemsize) <= 2
        if row and column and (dot.dtype is float32 or narrow):
            self.sides[dot] = row, column
            self._serial.update(axis for axis in usable if axis not in (row, column))

    def _find_accesses(self, body: Sequence[Statement]) -> None:
        for store in body:
            if isinstance(store, Loop):
                self._loop_axes.add(store.axis)
                self._find_accesses(store.body)
                continue
            for part, scope in self._parts[store]:
                if part.kind == "load" and part.detail.local:
                    axes = self.indexing(part.detail, part.index, scope)
                    self._accesses[part.detail].append(Access(store, body, axes))
            if store.array.local:
                axes = self.indexing(store.array, store.index, store.axes)
                spans = axes is not None and len(axes) == sum(axis.bound != 1 for axis in store.axes)
                self._accesses[store.array].append(Access(store, body, axes if spans else None))

    def indexing(self, array: Array, index: tuple[Int, ...], scope: Sequence[Axis]) -> dict[int, Axis] | None:
        axes: dict[int, Axis] = {}
        for monomial, stride in algebra.terms(flat_index(array, index)):
            if not stride or any(isinstance(atom, Axis) and atom.bound == 1 for atom in monomial):
                continue
            axis = monomial[0] if len(monomial) == 1 else None
            if not (isinstance(axis, Axis) and axis.bound and axis in scope) or axis in self._serial:
                return None
            if stride < 0 or axes.setdefault(stride, axis) is not axis:
                return None
        return dict(sorted(axes.items(), reverse=True))

    def _dimensions(self, array: Array) -> list[Axes]:
        """For each dimension of a register tile, the axes that index it."""
        return list(zip(*[(use.axes or {}).values() for use in self._accesses[array]], strict=True))

    def _axes_of(self, array: Array) -> list[Axis]:
        return [axis for axes in self._dimensions(array) for axis in axes]

    def shape(self, array: Array) -> tuple[int, ...]:
        return tuple(self._whole[axes[0]] for axes in self._dimensions(array))

    def keeps_other_lanes(self, array: Array) -> bool:
        """Whether something may read what a register tile held beyond the extents of a store to it."""
        uses, dimensions = self._accesses[array], self._dimensions(array)
        if any(axis.extent != axes[0].extent for axes in dimensions for axis in axes):
            return True
        if all(self._loop_axes.isdisjoint(algebra.free(axes[0].extent)) for axes in dimensions):
            return False
        first = uses[0].store
        fresh = first.array is array and not (first.mask or first.how)
        fresh = fresh and not any(use.store is first for use in uses[1:])
        return not (fresh and all(use.body is uses[0].body for use in uses))

    def _whole_axes(self) -> dict[Axis, int]:
        """The widths of the axes that index register tiles. Those that index one dimension agree."""
        in_dots = {axis for dot, sides in self.sides.items() for axis in (*sides, dot.detail[1])}
        groups = [axes for array in self.registers for axes in self._dimensions(array)]
        widths = {
            axis: max(_power_of_two(axis.bound), LEAST_DOT * (axis in in_dots))
            for axes in groups
            for axis in axes
        }
        while uneven := [axes for axes in groups if len({widths[axis] for axis in axes}) > 1]:
            for axes in uneven:
                widths.update(dict.fromkeys(axes, max(widths[axis] for axis in axes)))
        return widths

    def _tiles(self, store: Store) -> set[Axes]:
        """The sets of axes that some value of the statement spans. A `tl.dot` never spans all its three."""
        tiles = {store.axes}
        for part, scope in self._parts[store]:
            spanned = {*part.free, *([part.detail[1]] if part.kind in REDUCTIONS else [])}
            if part.kind in REDUCTIONS and part not in self.sides:
                scope = (*scope, part.detail[1])
            tiles.add(tuple(axis for axis in scope if axis in spanned))
        return tiles

    def _crowded_axes(self) -> set[Axis]:
        for store in self._parts:
            for tile in sorted(self._tiles(store)):
                if math.prod(self._whole.get(axis, 1) for axis in tile) > LARGEST:
                    return set(tile)
        return set()

    def _choose(self, store: Store) -> dict[Axis, int]:
        parts, tiles = self._parts[store], self._tiles(store)
        axes = list(dict.fromkeys(axis for _, scope in parts for axis in scope))
        widths = {
            axis: self._whole.get(axis, 1) for axis in axes if axis in self._whole or axis in self._serial
        }
        for scan in (part for part, _ in parts if part.kind.startswith(expr.RUNNING)):
            widths |= {axis: _power_of_two(axis.bound) for axis in axes if axis in scan.args[2].free}
        for dot in (part for part, _ in parts if part in self.sides):
            for axis in self.sides[dot]:  # one tile covers what the tile program has blocked
                blocked = _power_of_two(axis.bound) <= 256 and not store.array.local
                widths.setdefault(
                    axis, max(min(_power_of_two(axis.bound), 256 if blocked else 64), LEAST_DOT)
                )
            depth = self.depth(dot, math.prod(widths[axis] for axis in self.sides[dot]))
            least = LEAST_DOT * (1 + dot.dtype.is_integer)
            widths.setdefault(dot.detail[1], max(min(_power_of_two(dot.detail[1].bound), depth), least))
        # The axes along which memory is contiguous get their room first.
        places = [flat_index(part.detail, part.index) for part, _ in parts if part.kind == "load"]
        places = places or [flat_index(store.array, store.index)]

        def contiguity(axis: Axis) -> int:
            runs = [place for place in places if algebra.stride(place, axis) == 1]
            return max((len(algebra.free(place).intersection(axes)) for place in runs), default=0)

        for axis in sorted(reversed(axes), key=contiguity, reverse=True):
            if axis not in widths:
                taken = max(
                    math.prod(widths.get(other, 1) for other in tile) for tile in tiles if axis in tile
                )
                most = _power_of_two(axis.bound) if axis.bound else 256 if axis.ragged else TILE
                widths[axis] = max(min(most, TILE // taken), 1)
        return widths

    def depth(self, dot: Expr, area: int) -> int:
        """How far one turn of a dot's loop runs. A small tile waits for memory, so it asks for more."""
        return 32 if dot.args[0].dtype.itemsize == 4 else 128 if area <= TILE and not self._accesses else 64

    def has_float32_dot(self) -> bool:
        return any(operand.dtype.itemsize == 4 for dot in self.sides for operand in dot.args)

    def stages(self) -> int:
        """How many turns of a dot's loop have their loads in flight. Scratch must not be read ahead."""
        if not self.sides or len(self.registers) < len(self._accesses):
            return 1
        return 2 if self._loop_axes else 3 if self.warps() == 8 else 4

    def warps(self) -> int:
        largest = max(
            (
                math.prod(widths[axis] for axis in tile)
                for store, widths in self.widths.items()
                for tile in self._tiles(store)
            ),
            default=1,
        )
        if self.sides:
            return 8 if largest > 8192 else 4 if largest > 1024 else 2
        reduced = [
            (part.detail[1].bound or math.inf) <= self.widths[store][part.detail[1]]
            for store, parts in self._parts.items()
            for part, _ in parts
            if part.kind == "reduce"
        ]
        if reduced and all(reduced):  # within one warp, they need no shared memory and no barrier
            return min(max(largest // 1024, 1), 8)
        is_long = any(width >= TILE for widths in self.widths.values() for width in widths.values())
        return 8 if is_long else min(max(largest // 128, 1), 4)

    def most_registers(self) -> int | None:
        """For a thread. With two thread blocks on a processor, one multiplies while the other finishes."""
        return 128 if self.warps() == 8 and len(self.sides) == 1 and not self.has_float32_dot() else None


def _is_one_tile(uses: Sequence[Access]) -> bool:
    """Whether all the accesses lay their axes over the array alike, each element under one point."""
    strides = list(uses[0].axes or {})
    if any(use.axes is None or list(use.axes) != strides for use in uses):
        return False
    reach = 0
    for stride in reversed(strides):
        if stride <= reach:
            return False
        reach += stride * max(int(use.axes[stride].high) for use in uses if use.axes)
    return True
