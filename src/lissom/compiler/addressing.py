"""Where an element lies in memory, and the tables that ragged sizes need for that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lissom.compiler import expr
from lissom.compiler.expr import Array, Axis, Expr, Rewrite
from lissom.compiler.ir import Store
from lissom.graph.panels import Panel
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import int64
from lissom.shapes.ragged import RaggedSymbol
from lissom.shapes.sizes import Dim, Shape


class Table(Array):
    """The `offsets` or `row_of` of a ragged size, with one entry to spare so that a clamped index is safe.
    The host supplies it, unless a kernel does: then it has a shape."""

    __slots__ = ("kind", "ragged")

    def __init__(self, kind: str, ragged: RaggedSymbol) -> None:
        super().__init__(int64, ())
        self.kind = kind
        self.ragged = ragged


class Packed(Array):
    """A copy of the input matrix `source`, laid out as `graph.panels` describes."""

    __slots__ = ("panel", "source", "transposed")

    def __init__(self, source: Array, transposed: bool, panel: Panel) -> None:
        super().__init__(source.dtype, source.shape[::-1] if transposed else source.shape)
        self.source, self.transposed, self.panel = source, transposed, panel


def as_index(value: Expr) -> Int:
    """An entry of a table gets one spelling however it was come by, so that it cancels."""
    from_table = value.kind == "load" and isinstance(value.detail, Table)
    return expr.to_index(value, low=0) if from_table else expr.to_index(value)


class Addressing:
    """Index arithmetic for one program. Under a mask an index may be out of range, so `masked` clamps it
    before it is looked up in a table."""

    def __init__(self) -> None:
        self._tables: dict[tuple[str, RaggedSymbol], Table] = {}
        self._axes: dict[Shape, Axis] = {}

    def _look_up(self, kind: str, ragged: RaggedSymbol, index: Int) -> Int:
        table = self._tables.setdefault((kind, ragged), Table(kind, ragged))
        return as_index(expr.load(table, (index,)))

    def start(self, ragged: RaggedSymbol, row: Int, masked: bool = False) -> Int:
        return self._look_up("offsets", ragged, _clamp(row, ragged.rows, masked))

    def row_of(self, ragged: RaggedSymbol, position: Int, masked: bool = False) -> Int:
        return self._look_up("row_of", ragged, _clamp(position, ragged.total, masked))

    def length(self, size: Dim, row: Int, masked: bool = False) -> Int:
        """The extent of a dimension in the given row."""
        if not isinstance(size, RaggedSymbol):
            return size
        row = _clamp(row, size.rows, masked)
        return self.start(size, row + 1) - self.start(size, row)

    def axis(self, size: Dim, row: Int) -> Axis:
        return Axis(self.length(size, row), size if sizes.is_ragged(size) else None)

    def axes(self, shape: Shape) -> tuple[Axis, ...]:
        """Axes over a shape in storage order. Shapes that begin alike get the same first axes."""
        result: list[Axis] = []
        for count in range(1, len(shape) + 1):
            if shape[:count] not in self._axes:
                self._axes[shape[:count]] = self.axis(shape[count - 1], result[0].poly if result else 0)
            result.append(self._axes[shape[:count]])
        return tuple(result)

    def position(self, shape: Shape, index: Sequence[Int], masked: bool = False) -> Int:
        """The packed position of an element, given its shape and index in storage order."""
        ragged = len(sizes.ragged_dims(shape))
        position: Int = 0
        for dim in range(1 if ragged else 0, len(shape)):
            position = position * self.length(shape[dim], index[0], masked) + index[dim]
            if ragged and dim == ragged:
                position += self.start(sizes.joint(shape), index[0], masked)
        return position

    def unravel(self, shape: Shape, position: Int, masked: bool = False) -> tuple[Int, ...]:
        """The inverse of `position`."""
        ragged, index = len(sizes.ragged_dims(shape)), list[Int]()
        row: Int = 0
        for dim in range(len(shape) - 1, 0, -1):
            if dim == ragged:
                row = self.row_of(sizes.joint(shape), position, masked)
                position -= self.start(sizes.joint(shape), row, masked)
            if ragged and dim == 1:
                return (row, position, *index)
            length = self.length(shape[dim], row, masked)
            position, index = position // length, [position % length, *index]
        return (position, *index)

    def flat(self, array: Array, index: tuple[Int, ...], masked: bool = False) -> tuple[Int, ...]:
        if array.local or len(index) == 1:
            return index
        return (self.position(array.shape, index, masked),)

    def flatten_expr(self, value: Expr) -> Expr:
        def flatten_load(part: Expr) -> Expr:
            if part.kind != "load":
                return part
            return expr.load(part.detail, self.flat(part.detail, part.index, bool(part.args)), *part.args)

        return Rewrite(flatten_load).expr(value)

    def flatten(self, store: Store) -> Store:
        """The statement with one index for each array that is not local."""
        index: Any = self.flat(store.array, store.index, store.mask is not None)
        index = [
            expr.to_index(self.flatten_expr(expr.from_index(part))) if expr.computed_in(part) else part
            for part in index
        ]
        mask = store.mask and self.flatten_expr(store.mask)
        return replace(store, index=tuple(index), value=self.flatten_expr(store.value), mask=mask)


def _clamp(index: Int, highest: Int, needed: bool) -> Int:
    return algebra.minimum(algebra.maximum(index, 0), highest) if needed else index
