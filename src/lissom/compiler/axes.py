"""Changes of loop variables that leave a statement's meaning alone: merging, splitting and blocking axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lissom.compiler import expr
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import REDUCTIONS, Axis, Expr, Rewrite
from lissom.compiler.ir import Store, rebind
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Call, Int, Substitution
from lissom.shapes.sizes import Shape

Axes = tuple[Axis, ...]


def indices_in(roots: Iterable[Expr]) -> list[Int]:
    """Every polynomial under `roots`."""
    found: list[Int] = []
    for part in expr.walk(*roots):
        found += (part.detail[1].extent,) if part.kind in REDUCTIONS else part.index
    return found + [
        arg
        for index in found
        for atom in algebra.atoms(index)
        if isinstance(atom, Call)
        for arg in (atom.a, atom.b)
    ]


def _slope(index: Int, axis: Axis) -> Int:
    """The factor of `axis` in `index`, whatever lies inside other atoms."""
    total: Int = 0
    for monomial, factor in algebra.terms(index):
        if axis in monomial:
            rest = list(monomial)
            rest.remove(axis)
            total += algebra.product(atom.poly for atom in rest) * factor
    return total


def _merging(outer: Axis, inner: Axis, indices: Sequence[Int]) -> tuple[Axis, Substitution] | None:
    """One axis in place of two, if every index steps through them as through one."""
    if outer in algebra.free(inner.extent) or outer.ragged or inner.ragged:
        return None
    for index in indices:
        step = _slope(index, inner)
        if _slope(index, outer) != step * inner.extent or not algebra.free(step).isdisjoint((outer, inner)):
            return None
    both = Axis(outer.extent * inner.extent)
    return both, Substitution({outer: 0, inner: both.poly})


def merge(axes: Axes, stores: Sequence[Store]) -> tuple[Axes, list[Store]]:
    """Merges what neighbours it can among `axes`, which enclose the statements."""
    stores = list(stores)
    for place in range(len(axes) - 2, -1, -1):
        roots = [root for store in stores for root in store.roots()]
        indices = indices_in([*roots, *(expr.from_index(axis.extent) for axis in axes)])
        merging = _merging(axes[place], axes[place + 1], indices)
        if merging:
            axes = (*axes[:place], merging[0], *rebind(axes[place + 2 :], merging[1]))
            stores = [store.substituted(merging[1]) for store in stores]
    return axes, stores


def reads_along(value: Expr, axis: Axis, moving: Axis | None = None) -> bool:
    """Whether one of the largest things that `value` reads is contiguous along `axis`. Given `moving`, only
    those that change along that axis count."""
    found = [part for part in expr.walk(value) if part.kind == "load" and part.index]
    indices = [part.index[-1] for part in found if moving is None or moving in part.free]
    spans = [sum(isinstance(symbol, Axis) for symbol in algebra.free(index)) for index in indices]
    return any(
        span == max(spans) and algebra.stride(index, axis) == 1
        for index, span in zip(indices, spans, strict=True)
    )


def _merge_reductions(part: Expr) -> Expr:
    """Of two like reductions, one inside the other, the contiguous one goes inside; then they may merge."""
    if not (
        part.kind == "reduce" and part.args[0].kind == "reduce" and part.args[0].detail[0] == part.detail[0]
    ):
        return part
    (how, outer), inner, (value,) = part.detail, part.args[0].detail[1], part.args[0].args
    if (
        outer not in algebra.free(inner.extent)
        and reads_along(value, outer)
        and not reads_along(value, inner)
    ):
        return _merge_reductions(expr.reduce(how, inner, _merge_reductions(expr.reduce(how, outer, value))))
    merging = _merging(outer, inner, indices_in([value]))
    return expr.reduce(how, merging[0], expr.substitute(value, merging[1])) if merging else part


def merge_own(store: Store) -> Store:
    """Merges what it can among a statement's own axes, and among those of reductions inside one another."""

    axes, (merged,) = merge(store.axes, [replace(store, axes=())])
    return replace(merged, axes=axes, value=Rewrite(_merge_reductions).expr(merged.value))


def pack_rows(axes: Axes, addressing: Addressing) -> tuple[Axes, Substitution]:
    """Runs over the packed positions instead of a batch and its ragged axis. Indices that treat all rows
    alike lose every trace of them; the others look the row up."""
    if len(axes) < 2 or not axes[1].ragged or axes[0] not in algebra.free(axes[1].extent):
        return axes, Substitution({})
    ragged = axes[1].ragged
    packed = Axis(ragged.total)
    row = addressing.row_of(ragged, packed.poly)
    substitution = Substitution({axes[0]: row, axes[1]: packed.poly - addressing.start(ragged, row)})
    return (packed, *rebind(axes[2:], substitution)), substitution


def shape_of(axes: Sequence[Axis]) -> Shape:
    return tuple([axis.ragged or axis.extent for axis in axes])


def position(axes: Sequence[Axis], outermost: Int = 0) -> Int:
    """The place of a point of dense axes in an array that spans them, after one more dimension."""
    for axis in axes:
        outermost = outermost * axis.extent + axis.poly
    return outermost


def in_line(axes: Axes, addressing: Addressing) -> tuple[Axis, Substitution]:
    """One axis over all the points of axes that are in storage order."""
    shape = shape_of(axes)
    packed = Axis(sizes.numel(shape))
    return packed, Substitution(dict(zip(axes, addressing.unravel(shape, packed.poly), strict=True)))


def undo_divisions(store: Store) -> Store:
    """Splits an axis that indices divide, as after merging dimensions, so that they are linear again."""
    for index in indices_in(store.roots()):
        for atom in algebra.atoms(index):
            axis = algebra.as_atom(atom.a) if isinstance(atom, Call) and atom.kind == "//" else None
            if isinstance(atom, Call) and isinstance(axis, Axis) and axis in store.axes and not axis.ragged:
                sizes_only = not any(isinstance(symbol, Axis) for symbol in algebra.free(atom.b))
                batch = axis is store.axes[0] and any(other.ragged for other in store.axes)
                if sizes_only and not batch and atom.b != 0 and axis.extent % atom.b == 0:
                    outer, inner = Axis(axis.extent // atom.b), Axis(atom.b)
                    place = store.axes.index(axis)
                    store = replace(store, axes=(*store.axes[:place], outer, inner, *store.axes[place + 1 :]))
                    return undo_divisions(
                        store.substituted(Substitution({axis: outer.poly * atom.b + inner.poly}))
                    )
    return store


def blocks(extent: Int, size: Int) -> tuple[Axis, Axis, Int]:
    """An axis over blocks of `size`, one within a block, and the index that they make together."""
    outer = Axis(algebra.ceildiv(extent, size))
    start = outer.poly * size if outer.extent != 1 else 0
    inner = Axis(size if extent % size == 0 else algebra.minimum(size, extent - start))
    return outer, inner, start + inner.poly


def row_blocks(axes: Axes, axis: Axis, size: int, addressing: Addressing) -> tuple[Axes, Axis, Substitution]:
    """Blocks `axis`, which encloses nothing. Gives the axes that then enclose a block, the axis within one,
    and the substitution. The blocks of ragged rows are numbered as one sequence, so that none is empty."""
    others = tuple(other for other in axes if other is not axis)
    if not axis.ragged:
        outer, inner, index = blocks(axis.extent, size)
        return (*others, outer), inner, Substitution({axis: index})
    counts = axis.ragged.blocks(size)
    outer = Axis(counts.total)
    row = addressing.row_of(counts, outer.poly)
    start = (outer.poly - addressing.start(counts, row)) * size
    inner = Axis(algebra.minimum(size, addressing.length(axis.ragged, row) - start))
    substitution = Substitution({axes[0]: row, axis: start + inner.poly})
    return (*rebind(others[1:], substitution), outer), inner, substitution


def independent(axes: Axes) -> tuple[Axes, Axes]:
    """Those of `axes` that can make a grid, and those whose extents depend on them."""
    free = tuple(axis for axis in axes if algebra.free(axis.extent).isdisjoint(axes))
    return free, tuple(axis for axis in axes if axis not in free)
