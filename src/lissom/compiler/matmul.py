"""Matmul as a tile program. Whatever elementwise work reads the product is its epilogue."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir, operands, rows
from lissom.compiler.addressing import Addressing
from lissom.compiler.axes import Axes
from lissom.compiler.expr import Array, Axis, Expr, swapped
from lissom.compiler.ir import Kernel, Store, Target
from lissom.compiler.matmul_task import Task, at_most, even
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution

FEW_TILES = 8  # with fewer than this, a long inner dimension is split
SHORT = 1024  # an inner dimension known to be no longer is never split


def find_dot(value: Expr) -> Expr | None:
    return next((part for part in expr.walk(value, into_reductions=False) if part.kind == "dot"), None)


def sides(dot: Expr, axes: Axes) -> tuple[Axis, Axis] | None:
    """The row and the column axis: the last that the second operand, and the first, does not depend on."""
    a, b = (operand.free | algebra.free(dot.detail[1].extent) for operand in dot.args[:2])
    # An axis that another's extent depends on is a batch.
    usable = [
        axis for axis in reversed(axes) if not any(axis in algebra.free(other.extent) for other in axes)
    ]
    column = next((axis for axis in usable if axis not in a), None)
    row = next((axis for axis in usable if axis not in b and axis is not column), None)
    return (row, column) if row and column else None


def as_sum(dot: Expr) -> Expr:
    """A dot with a vector for an operand gains nothing from tiles."""
    a, b = (operand.cast(dot.dtype) for operand in dot.args)
    return expr.reduce("add", dot.detail[1], a * b)


def kernels(
    store: Store, work: Int, constants: Container[Array], addressing: Addressing, target: Target
) -> list[Kernel]:
    """`constants` are the input matrices that the program never writes."""
    store = _with_dot(store, operands.narrowed(_dot_of(store)))
    found = sides(_dot_of(store), store.axes)
    assert found
    if operands.find_weight(_dot_of(store), found[1], constants):
        target = _fitted(target, found[1])
    store = _with_dot(store, operands.with_packed_weight(_dot_of(store), found[1], constants, target))
    axes, store = _fewest_axes(addressing.flatten(store), addressing)
    dot = _dot_of(store)
    found = sides(dot, axes)
    assert found
    if target.whole_tiles:
        tile: tuple[Int, int] = (target.rows // 2, target.columns // 2)
    else:
        if _better_swapped(dot, *found, target):
            dot, found = expr.rebuild(dot, dot.args[::-1], dot.index, dot.detail), found[::-1]
            store = _with_dot(store, dot)
        target = target if operands.is_packed(dot.args[1]) else _fitted(target, found[1])
        tile = _tile(dot, *found, target)

    def lowered(store: Store, axes: Axes) -> Kernel:
        if target.whole_tiles:
            return _in_whole_tiles(store, axes, found, work, addressing, target)
        return _in_panels(store, axes, found, tile, work, addressing, target)

    pieces = _pieces(dot, axes, found, tile, target)
    if pieces == 1:
        return [lowered(store, axes)]
    piece, within, index = transforms.blocks(dot.detail[1].extent, even(dot.detail[1].extent, pieces, 16))
    place = transforms.position((piece, *axes))
    count = algebra.product(axis.extent for axis in axes)
    parts = Array(dot.dtype, (piece.extent * count,))
    sides_within = tuple(expr.substitute(side, Substitution({dot.detail[1]: index})) for side in dot.args)
    partial = Store(parts, (), (place,), expr.rebuild(dot, sides_within, dot.index, ("add", within)))
    total = replace(_with_dot(store, expr.reduce("add", piece, expr.load(parts, (place,)))), axes=axes)
    return [
        lowered(partial, (piece, *axes)),
        *rows.single(total, 4 * piece.extent * count, addressing, target),
    ]


def _fitted(target: Target, column: Axis) -> Target:
    """With panels no wider than the columns need: 80 are two of 48, not two of 64."""
    if target.whole_tiles or not isinstance(column.extent, int):
        return target
    panel: int = at_most(target.panel, column.extent, target.lanes)  # type: ignore[assignment]
    return replace(target, panel=panel, columns=target.columns // panel * panel)


def _fewest_axes(store: Store, addressing: Addressing) -> tuple[Axes, Store]:
    """Makes one axis of the batch and the rows where it can. Gives the axes apart from the statement."""
    dot, axes, store = _dot_of(store), store.axes, replace(store, axes=())
    if len(axes) > 1 and axes[1].ragged:
        parts = [*(operand.free for operand in dot.args), algebra.free(dot.detail[1].extent)]
        if all(axes[1] in free for free in parts if axes[0] in free) and not any(
            axis.ragged for axis in axes[2:]
        ):
            axes, substitution = transforms.pack_rows(axes, addressing)
            store = store.substituted(substitution)
    merged_axes, (merged,) = transforms.merge(axes, [store])
    return (merged_axes, merged) if sides(_dot_of(merged), merged_axes) else (axes, store)


def _better_swapped(dot: Expr, row: Axis, column: Axis, target: Target) -> bool:
    """Only the first operand is transposed as it is copied, so it should be the narrower."""
    if dot.index or not (isinstance(row.extent, int) and isinstance(column.extent, int)):
        return False
    left = operands.stored(dot.args[0])
    lies_alike = left and algebra.stride(left.index[0], row) == 1 and not operands.is_packed(dot.args[1])
    return bool(lies_alike) and column.extent < min(row.extent, 3 * target.columns)


def _tile(dot: Expr, row: Axis, column: Axis, target: Target) -> tuple[Int, int]:
    """A task's rows and columns. An operand that each task copies is worth meeting more of the other."""
    packed, columns = operands.is_packed(dot.args[1]), target.columns
    if not (packed or operands.is_ready(dot)):
        known = isinstance(column.extent, int)
        columns = at_most(3 * columns, column.extent, target.panel) if known else 2 * columns  # type: ignore[assignment]
    many = isinstance(row.extent, int) or (column.bound or 1 << 20) >= 4 * columns
    most = target.rows * (2 if many and not packed else 1)
    return most if row.ragged else at_most(most, row.extent, 6), columns


def _pieces(dot: Expr, axes: Axes, found: tuple[Axis, Axis], tile: tuple[Int, int], target: Target) -> Int:
    """How many pieces a long inner dimension is summed in, which follows from the sizes alone."""
    inner, sizes = dot.detail[1], dict(zip(found, tile, strict=True))
    tiles = algebra.product(algebra.ceildiv(axis.extent, sizes.get(axis, 1)) for axis in axes)
    few = target.busy // 2 if target.whole_tiles else FEW_TILES
    if not (isinstance(tiles, int) and 0 < tiles < few) or (inner.bound or 1 << 20) <= SHORT:
        return 1
    if operands.is_packed(dot.args[1]) or not algebra.free(inner.extent).isdisjoint(axes):
        return 1
    if target.whole_tiles:
        return algebra.maximum(algebra.minimum(inner.extent // (SHORT // 2), 2 * target.busy // tiles), 1)
    # An even number, so that two threads finish together.
    pairs = algebra.minimum(inner.extent // 256, -(-FEW_TILES // (2 * tiles)) + inner.extent // 4096)
    return algebra.maximum(2 * algebra.minimum(pairs, target.splits // (2 * tiles)), 1)


def _in_panels(
    store: Store,
    axes: Axes,
    found: tuple[Axis, Axis],
    tile: tuple[Int, int],
    work: Int,
    addressing: Addressing,
    target: Target,
) -> Kernel:
    axes, row, substitution = transforms.row_blocks(axes, found[0], tile[0], addressing)  # type: ignore[arg-type]
    store, (all_columns,) = store.substituted(substitution), ir.rebind([found[1]], substitution)
    task = Task(_dot_of(store), row, all_columns, tile[1], target)
    finish = _with_dot(store, task.result).substituted(Substitution({all_columns: task.column_index}))
    body = (*task.statements(), replace(finish, axes=(row, task.column)))
    outer = (*(axis for axis in axes if axis is not all_columns), task.column_block)
    grid, serial = transforms.independent(outer)
    return Kernel(grid, ir.loops(serial, body), work)


def _in_whole_tiles(
    store: Store, axes: Axes, found: tuple[Axis, Axis], work: Int, addressing: Addressing, target: Target
) -> Kernel:
    """The largest tiles of which there are enough to keep most of the machine busy."""
    row, column = found
    others = algebra.product(axis.longest for axis in axes if axis not in found) * (ir.TWINS.poly + 1)

    def option(rows: int, columns: int) -> tuple[Int, Callable[[], Kernel]]:
        tasks = others * algebra.ceildiv(row.longest, rows) * algebra.ceildiv(column.longest, columns)
        is_filled = algebra.minimum(row.longest - rows // 2, column.longest - columns // 2)
        when = algebra.minimum(tasks - 2 * target.busy // 3, is_filled)
        return when, lambda: _one_statement(store, axes, found, (rows, columns), work, addressing)

    large, half = (option(rows, target.columns) for rows in (target.rows, target.rows // 2))
    return ir.choice([large, half], option(target.rows // 2, target.columns // 2)[1])


def _one_statement(
    store: Store,
    axes: Axes,
    found: tuple[Axis, Axis],
    tile: tuple[int, int],
    work: Int,
    addressing: Addressing,
) -> Kernel:
    """A task for each tile of the result, with a dot over the whole inner dimension."""
    axes, row, substitution = transforms.row_blocks(axes, found[0], tile[0], addressing)
    store, (all_columns,) = store.substituted(substitution), ir.rebind([found[1]], substitution)
    column_block, column, column_index = transforms.blocks(all_columns.extent, tile[1])
    store = replace(store.substituted(Substitution({all_columns: column_index})), axes=(row, column))
    grid, serial = transforms.independent((*(axis for axis in axes if axis is not all_columns), column_block))
    return Kernel(grid, ir.loops(serial, [store]), work)


def _dot_of(store: Store) -> Expr:
    dot = find_dot(store.value)
    assert dot
    return dot


def _with_dot(store: Store, new: Expr) -> Store:
    return replace(store, value=swapped(store.value, _dot_of(store), new))
