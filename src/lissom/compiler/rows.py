"""Kernels for elementwise work, reductions and puts: stages share an outer loop that is cut into tasks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing
from lissom.compiler.axes import Axes, reads_along
from lissom.compiler.expr import Array, Axis, Expr, Rewrite
from lissom.compiler.grouping import loads, shared_depth
from lissom.compiler.ir import Kernel, Statement, Store, Target
from lissom.compiler.tiling import UNKNOWN, Tiling, elements
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Int, Substitution, Symbol

WIDE = 256  # the least block of an axis that a reduction runs beside
NARROW = 32  # the least block of columns in a task of a put
FEW = 8  # the outputs in a task of a split reduction, which may turn out to be short
SQUARE = 64  # the side of a tile that is read along one axis and written along another
SHORT = 4096  # a reduction up to this long is never split

Span = tuple[Int, Int]  # the first of some rows, and their number


def _enclose(axes: Axes, stores: Sequence[Store], addressing: Addressing) -> tuple[Axes, list[Store]]:
    """The fewest axes that cover the same points."""
    axes, substitution = transforms.pack_rows(axes, addressing)
    return transforms.merge(axes, [store.substituted(substitution) for store in stores])


def single(store: Store, work: Int, addressing: Addressing, target: Target) -> list[Kernel]:
    """The kernels of one flattened statement: more than one if it splits a reduction."""
    store = transforms.merge_own(transforms.undo_divisions(store))
    kernels: list[Kernel] = []
    if not any(axis.ragged for axis in store.axes):
        for part in list(expr.walk(store.value, into_reductions=False)):
            if part.kind == "reduce" and _is_long(part):
                partial, total = _split(part, store.axes, target)
                kernels.append(_tiled(partial, work, addressing, target, FEW if len(partial.axes) > 1 else 1))
                store = replace(store, value=expr.swapped(store.value, part, total))
                work = 4 * total.args[0].detail.shape[0]
    return [*kernels, _tiled(store, work, addressing, target)]


def _is_long(reduction: Expr) -> bool:
    axis = reduction.detail[1]
    return not axis.ragged and elements(Store(Array(reduction.dtype, ()), (), (), reduction)) > SHORT


def _split(reduction: Expr, axes: Axes, target: Target) -> tuple[Store, Expr]:
    """A statement that reduces pieces of a long axis, and the expression that combines them. How many pieces
    there are follows from the sizes alone, so the result does not depend on the number of threads."""
    (how, axis), (value,) = reduction.detail, reduction.args
    kept = [other for other in axes if other in reduction.free]
    beside = [kept.pop()] if kept and reads_along(value, kept[-1]) and not reads_along(value, axis) else []
    outer, width = (algebra.product(other.extent for other in part) for part in (kept, beside))
    deeper = value.detail[1].extent if value.kind == "reduce" and not value.detail[1].ragged else 1
    count = algebra.minimum(axis.extent * deeper * width // (4 * target.task), axis.extent * deeper // 64)
    count = algebra.maximum(
        algebra.minimum(algebra.minimum(count, axis.extent), target.splits // algebra.maximum(outer, 1)), 1
    )
    length = algebra.ceildiv(axis.extent, count)
    if not beside and deeper == 1:
        length = algebra.ceildiv(length, 64) * 64  # whole vectors

    piece = Axis(count)
    within = Axis(algebra.minimum(length, axis.extent - piece.poly * length))  # the last few may be empty
    value = expr.substitute(value, Substitution({axis: piece.poly * length + within.poly}))
    position = transforms.position((piece, *kept, *beside))
    array = Array(reduction.dtype, (outer * count * width,))
    partial = Store(array, (piece, *kept, *beside), (position,), expr.reduce(how, within, value))
    return partial, expr.reduce(how, piece, expr.load(array, (position,)))


def _tiled(store: Store, work: Int, addressing: Addressing, target: Target, least: int = 1) -> Kernel:
    axes, (store,) = _enclose(store.axes, [replace(store, axes=())], addressing)
    reductions = [part for part in expr.walk(store.value, into_reductions=False) if part.kind == "reduce"]
    crossing = _crossing_axis(store, axes) if not reductions else None
    if crossing:
        values: dict[Symbol, Int] = {}
        grid, tile = [axis for axis in axes[:-1] if axis is not crossing], []
        for axis in (crossing, axes[-1]):
            outer, inner, values[axis] = transforms.blocks(axis.extent, SQUARE)
            grid.append(outer)
            tile.append(inner)
        return Kernel(
            tuple(grid), (replace(store.substituted(Substitution(values)), axes=tuple(tile)),), work
        )
    tiling = Tiling(axes, [store], target, WIDE if _reduces_beside(axes, [store]) else least)
    return Kernel(tuple(tiling.outer), (tiling.apply(store),), work)


def _reduces_beside(axes: Axes, stores: Sequence[Store]) -> bool:
    """Whether a reduction reads along the last of `axes`, so that vectors should run along that."""
    parts = expr.walk(*(store.value for store in stores if not store.axes), into_reductions=False)
    return bool(axes) and any(
        part.kind == "reduce" and reads_along(part.args[0], axes[-1], part.detail[1]) for part in parts
    )


def _crossing_axis(store: Store, axes: Axes) -> Axis | None:
    """An outer axis along which something is read that is not contiguous along the last: a transpose."""
    if len(axes) > 1 and not transforms.independent(axes)[1]:
        for load in loads(store):
            if algebra.stride(load.index[0], axes[-1]) not in (0, 1, None):
                for axis in axes[:-1]:
                    if algebra.stride(load.index[0], axis) == 1:
                        return axis
    return None


def put(store: Store, ordered: Axes, work: Int, addressing: Addressing, target: Target) -> list[Kernel]:
    """Writes that may collide are made in order, inside each task."""
    if not ordered or (store.how, store.array.dtype) in target.atomics:
        return [_tiled(transforms.merge_own(store), work, addressing, target)]
    last = max(store.axes.index(axis) for axis in ordered) + 1
    inner = transforms.independent(store.axes)[1]
    if (
        last == len(store.axes)
        and algebra.stride(store.index[0], store.axes[-1]) == 1
        and not target.whole_tiles
    ):
        grid = [axis for axis in store.axes if axis not in ordered and axis not in inner]
        serial = [axis for axis in store.axes[:-1] if axis not in grid]
        # One run of neighbours cannot collide with itself, so it is written as vectors.
        return [Kernel(tuple(grid), ir.loops(serial, [replace(store, axes=store.axes[-1:])]), work)]
    last = max([last, *(store.axes.index(axis) + 1 for axis in inner)])
    grid = [axis for axis in store.axes[:last] if axis not in ordered and axis not in inner]
    serial = [axis for axis in store.axes[:last] if axis not in grid]
    # Tasks share the columns, which never collide. Each takes whole cache lines, and reads every index.
    width = math.prod(axis.bound or UNKNOWN for axis in store.axes[last:])
    strip = WIDE if grid else min(max(width // 4, NARROW), WIDE)
    tiling = Tiling(store.axes[last:], [replace(store, axes=())], target, budget=strip)
    body = ir.loops(serial, [tiling.apply(replace(store, axes=()))])
    return [Kernel((*grid, *tiling.outer), body, work)]


class _Level:
    """Statements that share `depth` axes. Results that only they read shrink to one tile."""

    def __init__(self, stores: Sequence[Store], span: Span | None = None) -> None:
        self.depth, self.span = shared_depth(stores), span
        self.axes = stores[0].axes[: self.depth]
        self.place = Symbol("place")  # the position in the tile, until the tile is chosen
        self.locals: list[Array] = []

    def tile(
        self, start: int, stores: Sequence[Store], addressing: Addressing, target: Target
    ) -> tuple[list[Axis], list[Store]]:
        axes, stores = _enclose(self.axes[start:], stores, addressing)
        if self.span:
            (every,), axes = axes, (Axis(self.span[1]),)
            stores = [x.substituted(Substitution({every: self.span[0] + axes[0].poly})) for x in stores]
        tiling = Tiling(axes, stores, target, WIDE if _reduces_beside(axes, stores) else 1)
        place: Int = 0
        count: Int = 1
        for axis in tiling.tile:
            bound = tiling.sizes.get(axis) or axis.bound or axis.longest
            place, count = place * bound + axis.poly, count * bound
        for array in self.locals:
            array.shape = (count, *array.shape[1:])
        tiling.substitution.values[self.place] = place
        return tiling.outer, [tiling.apply(store) for store in stores]


def lie_in_line(stores: Sequence[Store], addressing: Addressing, target: Target) -> bool:
    """Whether the statements' shared rows are short, and are numbered as one sequence."""
    depth = shared_depth(stores)
    own = [addressing.flatten(replace(store, axes=store.axes[depth:])) for store in stores]
    is_short = max(map(elements, own)) <= target.task
    return is_short and len(_enclose(stores[0].axes[:depth], own, addressing)[0]) == 1


def fused(
    stores: Sequence[Store],
    private: set[Array],
    work: Int,
    addressing: Addressing,
    target: Target,
    span: Span | None = None,
) -> Kernel:
    """One kernel for statements that share rows. Only they read the arrays in `private`. Given a `span`,
    for which `lie_in_line` must hold, it covers those rows alone.

    Where a row is long, neighbours that share deeper axes too get an inner loop over blocks of it.
    """
    top = _Level(stores, span)
    runs: list[list[Store]] = []
    long_rows = max(elements(replace(store, axes=store.axes[top.depth :])) for store in stores) > target.task
    for store in stores:
        if runs and long_rows and shared_depth([*runs[-1], store]) > top.depth:
            runs[-1].append(store)
        else:
            runs.append([store])
    levels = [_Level(run) if len(run) > 1 else top for run in runs]

    homes: dict[Array, tuple[_Level, Array]] = {}
    for run, level in zip(runs, levels, strict=True):
        outside = {
            load.detail for other in runs if other is not run for store in other for load in loads(store)
        }
        for array in (store.array for store in run if store.array in private):
            home = top if array in outside else level
            rest = array.shape[home.depth :]
            if len(sizes.ragged_dims(array.shape)) < 2:
                shape = (1, *(size.longest if sizes.is_ragged(size) else size for size in rest))
                home.locals.append(Array(array.dtype, shape, local=True))
                homes[array] = home, home.locals[-1]

    def rehoused(array: Array, index: tuple[Int, ...]) -> tuple[Array, tuple[Int, ...]]:
        if array not in homes:
            return array, index
        home, local = homes[array]
        return local, (home.place.poly, *index[home.depth :])

    rewrite = Rewrite(
        lambda part: (
            expr.load(*rehoused(part.detail, part.index), *part.args) if part.kind == "load" else part
        )
    )

    def prepared(store: Store, level: _Level) -> Store:
        array, index = rehoused(store.array, store.index)
        return transforms.merge_own(
            addressing.flatten(Store(array, store.axes[level.depth :], index, rewrite.expr(store.value)))
        )

    if all(level is top for level in levels):
        grid, tiled = top.tile(0, [prepared(store, top) for store in stores], addressing, target)
        return Kernel(tuple(grid), tuple(tiled), work)
    body: list[Statement] = []
    for run, level in zip(runs, levels, strict=True):
        ready = [prepared(store, level) for store in run]
        body += ready if level is top else ir.loops(*level.tile(top.depth, ready, addressing, target))
    axes, substitution = transforms.pack_rows(top.axes, addressing)
    substitution.values[top.place] = 0
    grid_axes, serial = transforms.independent(axes)
    return Kernel(grid_axes, ir.loops(serial, ir.substituted(body, substitution)), work)
