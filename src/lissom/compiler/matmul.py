"""Matmul as a tile program. Whatever elementwise work reads the product is its epilogue."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing, Packed
from lissom.compiler.axes import Axes
from lissom.compiler.expr import Array, Axis, Expr, swapped
from lissom.compiler.ir import Kernel, Loop, Statement, Store, Target
from lissom.graph import panels
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution


def find_dot(value: Expr) -> Expr | None:
    return next((part for part in expr.walk(value, into_reductions=False) if part.kind == "dot"), None)


def sides(dot: Expr, axes: Axes) -> tuple[Axis, Axis] | None:
    """The row and the column axis: the last that the second operand, and the first, does not depend on."""
    a, b = (operand.free | algebra.free(dot.detail[1].extent) for operand in dot.args)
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


def _with_packed_weight(store: Store, dot: Expr, constants: Container[Array], target: Target) -> Store:
    """Reads the second operand from a packed copy, if it is a whole input matrix."""
    found = sides(dot, store.axes)
    load = dot.args[1].args[0] if dot.args[1].kind == "cast" else dot.args[1]
    if not (found and target.packs and load.kind == "load" and load.detail in constants and not load.args):
        return store
    inner, column = dot.detail[1], found[1]
    for transposed in (False, True):
        axes = (column, inner) if transposed else (inner, column)
        if load.index == tuple(axis.poly for axis in axes) and load.detail.shape == tuple(
            axis.extent for axis in axes
        ):
            packed = expr.load(Packed(load.detail, transposed, target.panel), (panels.position(inner.poly, column.poly, inner.extent, (target.panel, 1, 0)),))
            new = expr.dot(inner, dot.args[0], swapped(dot.args[1], load, packed))
            return replace(store, value=swapped(store.value, dot, new))
    return store


def kernels(*args):
    return [kernel(*args)]


def kernel(
    store: Store, work: Int, constants: Container[Array], addressing: Addressing, target: Target
) -> Kernel:
    """`constants` are the input matrices that the program never writes."""
    dot = find_dot(store.value)
    assert dot
    store = addressing.flatten(_with_packed_weight(store, dot, constants, target))
    axes, store = store.axes, replace(store, axes=())
    if len(axes) > 1 and axes[1].ragged:
        parts = [*(operand.free for operand in _dot_of(store).args), algebra.free(dot.detail[1].extent)]
        if all(axes[1] in free for free in parts if axes[0] in free) and not any(
            axis.ragged for axis in axes[2:]
        ):
            axes, substitution = transforms.pack_rows(axes, addressing)
            store = store.substituted(substitution)
    merged_axes, (merged,) = transforms.merge(axes, [store])
    if sides(_dot_of(merged), merged_axes):
        axes, store = merged_axes, merged
    found = sides(_dot_of(store), axes)
    assert found
    if target.whole_tiles:
        coarse, fine = (
            _one_statement(
                store, axes, found, (target.rows // part, target.columns // part), work, addressing
            )
            for part in (1, 2)
        )
        return replace(coarse, finer=fine)
    axes, row, substitution = transforms.row_blocks(axes, found[0], target.rows, addressing)
    store, (all_columns,) = store.substituted(substitution), ir.rebind([found[1]], substitution)
    dot = _dot_of(store)
    (a, b), inner = dot.args, dot.detail[1]

    column_block, column, column_index = transforms.blocks(all_columns.extent, target.columns)
    panel, clipped, _ = transforms.blocks(column.extent, target.panel)
    lane = Axis(target.panel)
    in_block = (panel.poly if panel.extent != 1 else 0) * target.panel
    depth_block, depth, depth_index = transforms.blocks(inner.extent, _even_depth(inner.extent, target.depth))

    def right(within: Axis) -> Expr:
        index = column_index - column.poly + in_block + within.poly
        return expr.substitute(b, Substitution({all_columns: index, inner: depth_index}))

    total = Array(dot.dtype, (target.rows, target.columns), local=True)
    start: list[Statement] = []
    step: list[Statement] = []
    if any(part.kind == "load" and isinstance(part.detail, Packed) for part in expr.walk(b)):
        tile = right(lane)
    else:
        copy = Array(b.dtype, (depth.bound, target.panel), local=True)
        if clipped.extent != target.panel:  # stale lanes could be denormal, which is slow
            start.append(
                Store(
                    copy,
                    (depth_all := Axis(copy.shape[0]), lane),
                    (depth_all.poly, lane.poly),
                    expr.const(0, b.dtype),
                )
            )
        step.append(Store(copy, (depth, clipped), (depth.poly, clipped.poly), right(clipped)))
        tile = expr.load(copy, (depth.poly, lane.poly))
    product = expr.dot(depth, expr.substitute(a, Substitution({inner: depth_index})), tile)
    index = (row.poly, in_block + lane.poly)
    if depth_block.extent != 1:
        every = Axis(target.columns)
        start.append(Store(total, (row, every), (row.poly, every.poly), expr.const(0, dot.dtype)))
        product = expr.load(total, index) + product
    step.append(Store(total, (row, lane), index, product))

    finish = replace(store, value=swapped(store.value, dot, expr.load(total, (row.poly, column.poly))))
    finish = replace(finish.substituted(Substitution({all_columns: column_index})), axes=(row, column))
    body = (*start, Loop(depth_block, (Loop(panel, tuple(step)),)), finish)
    grid, serial = transforms.independent((*(axis for axis in axes if axis is not all_columns), column_block))
    return Kernel(grid, ir.loops(serial, body), work)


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


def _even_depth(extent: Int, most: int) -> int:
    """A block of the inner dimension that leaves no short last block, if the dimension is known."""
    if not (isinstance(extent, int) and extent):
        return most
    return math.ceil(extent / math.ceil(extent / most))
