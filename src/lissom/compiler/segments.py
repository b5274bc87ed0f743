"""Kernels for ragged rows of single numbers, which may be far shorter than a vector.

A task takes a block of rows. Work on elements runs over the block's packed range, whatever the rows' lengths.
Only what ties elements to rows goes row by row, and its first `HEAD` elements cost no branch.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence, Set
from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing, Table
from lissom.compiler.expr import REDUCTIONS, Array, Axis, Expr, Rewrite
from lissom.compiler.grouping import shared_depth
from lissom.compiler.ir import Kernel, Loop, Statement, Store
from lissom.compiler.listing import subscript
from lissom.compiler.locals import Local, as_count, assign, variable, when
from lissom.graph import elementwise
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Int, Substitution
from lissom.shapes.dtypes import int32, int64

HEAD = 16
ELEMENTS = 1024  # in a block of average rows
MOST_ROWS = 256


def _reductions(value: Expr) -> list[Expr]:
    return [part for part in expr.walk(value, into_reductions=False) if part.kind in REDUCTIONS]


def _is_thin(reduction: Expr, own: Sequence[Axis]) -> bool:
    """Whether it reduces a row to one number, and reads one number for each element."""
    along = reduction.detail[1]
    return bool(along.ragged) and reduction.free.isdisjoint(own) and not _reductions(reduction.args[0])


def _looks_up(reduction: Expr) -> bool:
    """Whether its terms are read at loaded indices. A whole head of those costs more than a plain loop."""
    found = (subscript(*part.index) for part in expr.walk(*reduction.args) if part.kind == "load")
    return any(part and reduction.detail[1] in part.free for part in found)


def _is_costly(value: Expr, along: Axis) -> bool:
    parts = [part for part in expr.walk(value) if along in part.free]
    strided = any(part.kind == "load" and algebra.stride(part.index[-1], along) != 1 for part in parts)
    return strided or sum(elementwise.cost(part.kind) for part in parts if part.kind != "load") > HEAD


def guarded(value: Expr, lanes: Set[Axis | None], inside: Expr | None, filled: Expr) -> Expr:
    """`value`, made safe to compute for a row that is not `filled`, and for lanes not `inside` it."""

    def guard(part: Expr) -> Expr:
        if part.kind != "load":
            return part
        moves = not lanes.isdisjoint(part.free)
        if not moves and (isinstance(part.detail, Table) or not expr.computed_in(*part.index)):
            return part
        return expr.load(
            part.detail, part.index, expr.both(inside if moves else filled, *part.args or [None])
        )

    return Rewrite(guard).expr(value)


class _Block:
    def __init__(self, batch: Axis, along: Axis, addressing: Addressing) -> None:
        self.batch, self.addressing, self.ragged, self.length = batch, addressing, along.ragged, along.extent
        average = ELEMENTS * batch.extent // algebra.maximum(self.ragged.total, 1)
        count = algebra.maximum(algebra.minimum(average, MOST_ROWS), 1)
        self.task = Axis(algebra.ceildiv(batch.extent, count))
        self.first = self.task.poly * count
        self.row = Axis(algebra.minimum(algebra.minimum(count, batch.extent - self.first), MOST_ROWS))
        self.base = addressing.start(self.ragged, self.first)
        self.element = Axis(addressing.start(self.ragged, self.first + self.row.extent) - self.base)
        self.room = algebra.minimum(self.ragged.total, count * self.ragged.longest) + HEAD
        self.start = addressing.start(self.ragged, batch.poly) - self.base  # of a row, within the block
        self.body: list[Statement] = []
        self.spreads: dict[Expr, Array] = {}
        self.gains = False

    @functools.cached_property
    def long_rows(self) -> tuple[Axis, Int]:
        """An axis over the rows that are longer than their heads, and each one's number. Listing them first
        spares every later loop a branch that the processor would often guess wrong."""
        rows, count = Local(int64, MOST_ROWS + 1), variable(int64)
        length = expr.substitute(expr.from_index(self.length), self.to_row())
        noting = (
            assign(rows(count), expr.from_index(self.first + self.row.poly)),
            assign(count, count + length.gt(HEAD).cast(int64)),
        )
        any_long = expr.reduce("maximum", self.row, length).gt(HEAD)
        self.body += [assign(count, 0), *when(any_long, Loop(self.row, noting))]
        axis = Axis(as_count(count))
        return axis, as_count(rows(axis.poly))

    def by_long_row(self, *body: Statement) -> None:
        axis, row = self.long_rows
        self.body.append(Loop(axis, ir.substituted(body, Substitution({self.batch: row}))))

    def to_row(self) -> Substitution:
        return Substitution({self.batch: self.first + self.row.poly})

    def guarded(self, value: Expr, lane: Axis | None = None, inside: Expr | None = None) -> Expr:
        return guarded(value, {lane}, inside, expr.from_index(self.length).gt(0))

    def reduced(self, reduction: Expr) -> Expr:
        (how, along), (value,), lane = reduction.detail, reduction.args, Axis(HEAD)
        if _is_costly(value, along):  # over the packed range, no lane is wasted on it
            terms, place = Array(value.dtype, (self.room,), local=True), (self.start + along.poly,)
            self.for_elements(Store(terms, (along,), place, value))
            value = expr.load(terms, place)
        count = expr.from_index(algebra.minimum(along.extent, HEAD)).cast(int32)
        inside = expr.from_index(lane.poly).cast(int32).lt(count)
        head = self.guarded(expr.substitute(value, Substitution({along: lane.poly})), lane, inside)
        head = expr.reduce(how, lane, inside.where(head, expr.identity(how, value.dtype)))
        more = Axis(along.extent - HEAD)
        rest = expr.reduce(how, more, expr.substitute(value, Substitution({along: more.poly + HEAD})))
        array, index = Array(value.dtype, (MOST_ROWS,), local=True), (self.batch.poly - self.first,)
        result = expr.load(array, index)
        self.for_rows(Store(array, (), index, head))
        self.by_long_row(Store(array, (), index, result.call(how, rest)))
        self.gains = True
        return result

    def spread(self, value: Expr, array: Array) -> None:
        """Writes a row's value for each of its elements. What runs past the row, a later head overwrites."""
        piece, lane = Axis((self.length - 1) // HEAD), Axis(HEAD)
        each, index = Array(value.dtype, (MOST_ROWS,), local=True), (self.batch.poly - self.first,)
        self.for_rows(Store(each, (), index, self.guarded(value)))
        head = Store(array, (lane,), (self.start + lane.poly,), expr.load(each, index))
        self.by_long_row(Loop(piece, (replace(head, index=(head.index[0] + (piece.poly + 1) * HEAD,)),)))
        self.body.append(Loop(self.row, (head.substituted(self.to_row()),)))
        self.spreads[value], self.gains = array, True

    def for_rows(self, store: Store) -> None:
        store = store.substituted(self.to_row())
        self.body.append(replace(store, axes=(self.row, *store.axes)))

    def for_elements(self, store: Store) -> None:
        (along,) = store.axes
        rewrite, pending, wanted = Rewrite(lambda part: part), [store.value], {}
        for part in pending:
            if along in part.free and part.kind not in (*REDUCTIONS, "load"):
                pending += [arg for arg in part.args if arg not in pending]
            elif along not in part.free and self.batch in part.free and not _reductions(part):
                wanted[part] = self.spreads.get(part) or Array(part.dtype, (self.room,), local=True)
                rewrite.done[part] = expr.load(wanted[part], (self.start + along.poly,))
        packed = replace(store, axes=(), value=rewrite.expr(store.value))
        packed = packed.substituted(Substitution({along: self.element.poly - self.start}))
        if any(self.batch in root.free for root in packed.roots()):
            self.for_rows(store)
            return
        for value, array in wanted.items():
            if value not in self.spreads:
                self.spread(value, array)
        self.body.append(replace(packed, axes=(self.element,)))


def _ragged_axis(stores: Sequence[Store], addressing: Addressing) -> Axis | None:
    """An axis along the statements' one ragged size, if they write at most a number for each element."""
    batch = stores[0].axes[0]
    found = [axis for store in stores for axis in store.axes if axis.ragged]
    deep = [store for store in stores if any(axis.ragged for axis in store.axes) and _reductions(store.value)]
    if len(deep) > 1 or any(len(x.axes) > 2 and any(axis.ragged for axis in x.axes) for x in stores):
        return None
    parts = expr.walk(*[store.value for store in stores])
    found += [part.detail[1] for part in parts if part.kind in REDUCTIONS and part.detail[1].ragged]
    plain = bool(found) and found[0].ragged.rows == batch.extent and not batch.ragged
    length = addressing.length(found[0].ragged, batch.poly) if plain else None
    return found[0] if plain and all(axis.extent == length for axis in found) else None


def kernel(stores: Sequence[Store], private: set[Array], work: Int, addressing: Addressing) -> Kernel | None:
    """One kernel for statements that share rows, if they are of this kind. Only they read `private`."""
    along = shared_depth(stores) and stores[0].axes and _ragged_axis(stores, addressing)
    if not along:
        return None
    batch = stores[0].axes[0]
    block = _Block(batch, along, addressing)
    homes = {
        array: Array(
            array.dtype,
            (block.room,) if sizes.ragged_dims(array.shape) else (MOST_ROWS, *array.shape[1:]),
            True,
        )
        for array in (store.array for store in stores)
        if array in private
    }

    def rehoused(array: Array, index: tuple[Int, ...]) -> tuple[Array, tuple[Int, ...]]:
        if array not in homes:
            return array, index
        if sizes.ragged_dims(array.shape):
            return homes[array], (block.start + index[1],)
        return homes[array], (batch.poly - block.first, *index[1:])

    moving = Rewrite(lambda x: expr.load(*rehoused(x.detail, x.index), *x.args) if x.kind == "load" else x)
    for store in stores:
        array, index = rehoused(store.array, store.index)
        store = addressing.flatten(Store(array, store.axes[1:], index, moving.expr(store.value)))
        for part in _reductions(store.value):
            if _is_thin(part, store.axes) and not _looks_up(part):
                store = replace(store, value=expr.swapped(store.value, part, block.reduced(part)))
        if store.axes and store.axes[0].ragged:
            block.for_elements(store)
        else:
            block.for_rows(transforms.merge_own(store))
    return Kernel((block.task,), tuple(block.body), work) if block.gains else None
