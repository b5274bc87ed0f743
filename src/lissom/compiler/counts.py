"""A size that depends on values, as one kernel writes it and later ones read it. Memory and grids are as
large as it could need, and a task that turns out to have no work returns at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lissom.compiler import expr, grouping, ir
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Kernel, Loop
from lissom.compiler.locals import as_count
from lissom.compiler.lowering import Stage
from lissom.graph.counted import Count, NeedsCount, ceiling
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution, Symbol


def in_order(stages: Sequence[Stage], arrays: Mapping[Symbol, Array]) -> list[Stage]:
    """Tells each stage the arrays of the counts that it needs. One that comes before them is put off, and so
    is whatever must follow it."""
    result, pending, unknown = list[Stage](), list(stages), set(arrays.values())
    for stage in stages:
        stage.counts = frozenset(arrays[symbol] for symbol in stage.symbols & arrays.keys())
    while pending:
        later, written, read = list[Stage](), set[Array](), set[Array]()
        for stage in pending:
            own, array = grouping.arrays_read(stage), stage.store.array
            if own & (unknown | written) or array in written or array in read:
                later.append(stage)
                written.add(array)
                read |= own - stage.counts
            else:
                result.append(stage)
                unknown.discard(array)
        if len(later) == len(pending):
            raise NeedsCount
        pending = later
    return result


def loading(
    kernels: Sequence[Kernel], arrays: Mapping[Symbol, Array], counts: Mapping[Symbol, Count]
) -> list[Kernel]:
    """The kernels, reading their counts from memory. None runs after a count that has outgrown its guess."""
    last = {store.array: kernel for kernel in kernels for store in ir.stores(kernel.body)}
    result, fits = [], None
    for kernel in kernels:
        result.append(_loading(kernel, arrays, counts, fits))
        for symbol, count in counts.items():
            if count.is_guess and last[arrays[symbol]] is kernel:
                most = expr.from_index(ceiling(count.most, counts))
                fits = expr.both(fits, expr.load(arrays[symbol], (0,)).le(most))
    return result


def _loading(
    kernel: Kernel, arrays: Mapping[Symbol, Array], counts: Mapping[Symbol, Count], fits: Expr | None
) -> Kernel:
    loaded: dict[Symbol, Int] = {symbol: as_count(expr.load(array, (0,))) for symbol, array in arrays.items()}
    reading, grid, has_work = Substitution(loaded), list[Axis](), fits
    for axis in kernel.grid:
        extent, most = reading(axis.extent), ceiling(axis.extent, counts)
        grid.append(axis if extent == axis.extent else Axis(algebra.maximum(most, 0)))
        if grid[-1] is not axis:
            reading.values[axis] = grid[-1].poly
            has_work = expr.both(has_work, expr.from_index(grid[-1].poly).lt(expr.from_index(extent)))
    body = ir.substituted(kernel.body, reading)
    for store in ir.stores(body):
        _bound(store.array, counts)
    # Tile sizes must be chosen before the counts are known, and the last form serves any size.
    rather = [(when, other) for when, other in kernel.rather if counts.keys().isdisjoint(algebra.free(when))]
    return Kernel(
        tuple(grid),
        (Loop(Axis(as_count(has_work)), body),) if has_work else body,
        ceiling(kernel.work, counts),
        tuple([(when, _loading(other, arrays, counts, fits)) for when, other in rather]),
    )


def _bound(array: Array, counts: Mapping[Symbol, Count]) -> None:
    array.shape = tuple(
        [ceiling(size, counts) if isinstance(size, algebra.Poly) else size for size in array.shape]
    )
