"""Variables, assignments and conditions, spelled with the IR's local arrays and loops."""

from __future__ import annotations

from dataclasses import replace

from lissom.compiler import expr
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Loop, Statement, Store
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import dtype, int32, int64


class Local:
    """A local array. Calling it with indices gives an element, to read or to `assign`."""

    def __init__(self, dtype: dtype, *shape: Int) -> None:
        self.array = Array(dtype, shape, local=True)

    def __call__(self, *index: Int | Expr) -> Expr:
        return expr.load(self.array, tuple([as_count(part) for part in index]))


def as_count(value: Int | Expr) -> Int:
    """A value that is never negative, as an index."""
    return expr.to_index(value.cast(int64), low=0) if isinstance(value, Expr) else value


def variable(dtype: dtype) -> Expr:
    return Local(dtype, 1)(0)


def assign(place: Expr, value: Expr | int, *axes: Axis) -> Store:
    return Store(place.detail, axes, place.index, place.lift(value).cast(place.dtype))


def when(condition: Expr, *body: Statement) -> list[Statement]:
    taken = variable(int64)  # a loop's bound must not be read from what its body changes
    return [assign(taken, condition), Loop(Axis(as_count(taken)), body)]


def spanning(store: Store, axis: Axis) -> Store:
    """A flattened statement that runs along `axis`, which it may lack only if the extent is 1."""
    if axis in store.axes:
        return store
    return replace(store, axes=(*store.axes, axis), index=(store.index[0] + axis.poly,))


def bit_length(value: Expr) -> Expr:
    """How many bits an integer takes, read as unsigned."""
    bit = Axis(8 * value.dtype.itemsize)
    higher = value.call("lshr", expr.from_index(bit.poly).cast(value.dtype))
    return expr.reduce("add", bit, higher.ne(0).cast(int32))
