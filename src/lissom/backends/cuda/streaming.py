"""Moves a reduction over a long row into the loop that makes the row, a block at a time.

A CPU keeps such a row in its cache. A GPU would write it to memory and read it back; this way it stays in
registers.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lissom.compiler import expr, grouping, ir
from lissom.compiler.expr import Array, Axis, Expr, Rewrite
from lissom.compiler.ir import Kernel, Loop, Statement, Store
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution


def streamed(kernel: Kernel) -> Kernel:
    body = list(kernel.body)
    for place in range(len(body) - 2, -1, -1):
        loop, store = body[place : place + 2]
        if isinstance(loop, Loop) and isinstance(store, Store):
            for part in expr.walk(store.value, into_reductions=False):
                others = [*body[:place], *body[place + 2 :]]
                if part.kind == "reduce" and (moved := _moved(loop, store, part, others)):
                    body[place : place + 2] = moved
                    break
    return kernel if tuple(body) == kernel.body else replace(kernel, body=tuple(body))


def _moved(loop: Loop, store: Store, reduction: Expr, others: Sequence[Statement]) -> list[Statement] | None:
    makers = [part for part in loop.body if isinstance(part, Store) and part.axes]
    if not makers or len(makers) < len(loop.body):
        return None
    (how, along), within = reduction.detail, makers[0].axes[0]
    if not (size := within.bound):
        return None
    position = loop.axis.poly * size + within.poly
    same_blocks = loop.axis.extent == algebra.ceildiv(along.extent, size) and within.extent in (
        algebra.minimum(size, along.extent - loop.axis.poly * size),
        size if along.extent % size == 0 else None,
    )
    axes = tuple(axis for axis in store.axes if axis in reduction.free)
    if not (same_blocks and all(isinstance(axis.extent, int) for axis in axes)):
        return None

    total = expr.load(
        Array(reduction.dtype, tuple(axis.extent for axis in axes) or (1,), local=True),
        tuple(axis.poly for axis in axes) or (0,),
    )
    lane = Axis(within.extent)
    term = expr.substitute(reduction.args[0], Substitution({along: position - within.poly + lane.poly}))
    adding = Store(total.detail, axes, total.index, total.call(how, expr.reduce(how, lane, term)))
    finish = replace(store, value=expr.swapped(store.value, reduction, total))

    # Whatever the reduction takes from the loop must be a row's present block, which nothing later reads.
    rows = {part.array for part in makers} & {load.detail for load in grouping.loads(adding)}
    later = {load.detail for part in ir.stores([*others, finish]) for load in grouping.loads(part)}
    if not any(len(row.shape) > 2 for row in rows) or any(not row.local or row in later for row in rows):
        return None
    start = position - within.poly
    places = [(part.array, part.index) for part in makers]
    places += [(load.detail, load.index) for part in (*makers, adding) for load in grouping.loads(part)]
    for array, index in places:
        if array in rows and (index[:1] != (0,) or index[1:2] not in ((position,), (start + lane.poly,))):
            return None
    blocks = {row: Array(row.dtype, (size, *row.shape[2:]), local=True) for row in rows}

    def in_block(array: Array, index: tuple[Int, ...]) -> tuple[Array, tuple[Int, ...]]:
        return (blocks[array], (index[1] - start, *index[2:])) if array in rows else (array, index)

    rewrite = Rewrite(
        lambda part: (
            expr.load(*in_block(part.detail, part.index), *part.args) if part.kind == "load" else part
        )
    )
    body = []
    for part in (*makers, adding):
        array, index = in_block(part.array, part.index)
        body.append(replace(part, array=array, index=index, value=rewrite.expr(part.value)))
    return [replace(adding, value=expr.identity(how, total.dtype)), Loop(loop.axis, tuple(body)), finish]
