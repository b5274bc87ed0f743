"""One task of a matmul, for a back end that keeps a block of totals in registers.

It takes the inner dimension a block at a time, and in each block a panel of columns at a time. An operand
that does not lie as the dot wants it is first copied into a local array.
"""

from __future__ import annotations

from lissom.compiler import axes as transforms
from lissom.compiler import expr, operands
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Loop, Statement, Store, Target
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution, Symbol
from lissom.shapes.dtypes import int8, int16

SPARE = 16  # elements after each copied row, as rows a power of two apart would collide in the cache


def even(extent: Int, count: Int, multiple: int) -> Int:
    """The size of `count` blocks that cover `extent`, as equal as multiples of `multiple` can be."""
    return algebra.maximum(algebra.ceildiv(extent, count * multiple), 1) * multiple


def at_most(most: int, extent: Int, multiple: int) -> Int:
    """The size of the fewest even blocks, up to `most`, that cover `extent`."""
    return algebra.minimum(even(extent, algebra.ceildiv(extent, most), multiple), most)


class Task:
    """After `statements()`, `result` is the dot at each `row` and `column`."""

    def __init__(self, dot: Expr, row: Axis, all_columns: Axis, columns: int, target: Target) -> None:
        self.dot, self.row, self.all_columns, self.inner = dot, row, all_columns, dot.detail[1]
        self.height, self.group = row.bound or 1, operands.group_of(dot)
        self.kind = {1: dot.dtype, 2: int16, 4: int8}[self.group]
        self.ready, self.packed = operands.is_ready(dot), operands.is_packed(dot.args[1])

        self.column_block, self.column, self.column_index = transforms.blocks(all_columns.extent, columns)
        self.panel, self.clipped, _ = transforms.blocks(self.column.extent, target.panel)
        self.lane = Axis(target.panel)
        self.in_block = (self.panel.poly if self.panel.extent != 1 else 0) * target.panel
        self.left_edge = self.column_index - self.column.poly + self.in_block
        self.total = Array(dot.dtype, (self.height, columns), local=True)
        self.result = expr.load(self.total, (row.poly, self.column.poly))

        extent, unit = self.inner.extent, operands.run_of(dot) or 8 * self.group
        share = 1 if self.ready or self.packed else 3  # copies of both operands need room in the cache
        self.deepest = max(target.depth * self.group // share // unit, 1) * unit
        self.size = at_most(self.deepest, extent, unit) if isinstance(extent, int) else self.deepest
        self.room = self.height * (self.size + SPARE)
        if self.packed and not algebra.never_negative(self.size - extent):
            # A few rows stay in cache whole, and then the weights are read straight through.
            self.size = even(extent, algebra.ceildiv(extent * row.extent, self.deepest * target.rows), unit)
            self.room = self.deepest * target.rows + self.height * (unit + SPARE)
        self.block, self.depth, index = transforms.blocks(extent, self.size)
        self.top = index - self.depth.poly
        padded = algebra.ceildiv(self.depth.extent, self.group) * self.group
        self.whole = self.depth if extent % self.group == 0 else Axis(padded)  # the depth, in whole groups

        self.start: list[Statement] = []
        self.each_block: list[Statement] = []
        self.each_panel: list[Statement] = []

    def statements(self) -> list[Statement]:
        args = (self._left(), *self._right(), *self._wanted_soon())
        product = expr.rebuild(self.dot, args, self.dot.index, ("add", self.whole))
        index = (self.row.poly, self.in_block + self.lane.poly)
        if self.block.extent != 1:
            every = Axis(self.total.shape[1])
            self.start.append(
                Store(self.total, (self.row, every), (index[0], every.poly), product.constant(0))
            )
            product = expr.load(self.total, index) + product
        self.each_panel.append(Store(self.total, (self.row, self.lane), index, product))
        return [*self.start, Loop(self.block, (*self.each_block, Loop(self.panel, tuple(self.each_panel))))]

    def _at(self, operand: Expr, k: Int, column: Int = 0) -> Expr:
        """An operand at a place in this block and panel."""
        place = {self.inner: self.top + k, self.all_columns: self.left_edge + column}
        return expr.substitute(operand, Substitution(place))

    def _left(self) -> Expr:
        row, depth, value = self.row, self.depth, self._at(self.dot.args[0], self.depth.poly)
        if self.ready:
            return value
        copy, first = Array(self.kind, (self.room,), local=True), row.poly * (self.size + SPARE)
        self.each_block.append(Store(copy, (row, depth), (first + depth.poly,), value.cast(self.kind)))
        if self.whole is not depth:
            rest = Axis(self.group)
            zero = expr.const(0, self.kind)
            self.each_block.append(Store(copy, (row, rest), (first + depth.extent + rest.poly,), zero))
        return expr.load(copy, (first + self.whole.poly,))

    def _right(self) -> list[Expr]:
        group, lane, clipped = self.group, self.lane, self.clipped
        if self.packed:
            return [self._at(operand, self.whole.poly, lane.poly) for operand in self.dot.args[1:]]
        copy = Array(self.kind, (algebra.ceildiv(self.size, group), lane.extent * group), local=True)
        if (
            clipped.extent != lane.extent and self.kind.is_floating_point
        ):  # stale lanes could be denormal: slow
            every = Axis(self.size)
            self.start.append(Store(copy, (every, lane), (every.poly, lane.poly), expr.const(0, self.kind)))
        for place in range(group):
            step = Axis(algebra.ceildiv(self.depth.extent - place, group))
            value = self._at(self.dot.args[1], step.poly * group + place, clipped.poly).cast(self.kind)
            self.each_panel.append(
                Store(copy, (step, clipped), (step.poly, clipped.poly * group + place), value)
            )
        return [expr.load(copy, (self.whole.poly // group, lane.poly * group + self.whole.poly % group))]

    def _wanted_soon(self) -> list[Expr]:
        """Each row of each panel asks for a line of what will be copied next, which spreads the wait thin."""
        (a, b, *_), soon = self.dot.args, []
        alone = algebra.never_negative(self.lane.extent - self.all_columns.extent)  # no panel follows
        for down in range(0, self.deepest, max(self.height, self.deepest // 8)):
            k = self.top + down + self.row.poly
            if not self.packed and not alone:
                soon += self._lines(b, self.all_columns, self.left_edge + self.lane.extent, k)
            elif not self.packed and self.block.extent != 1:
                soon += self._lines(b, self.all_columns, self.lane.poly, k + self.size)
            if not self.ready:
                soon += self._lines(a, self.row, self.in_block, k + self.size)
        return soon

    def _lines(self, operand: Expr, along: Axis, first: Int, k: Int) -> list[Expr]:
        """The operand's loads that run along this axis, at a place which need not exist."""
        place: dict[Symbol, Int] = {along: first, self.inner: k}
        return [
            expr.substitute(load, Substitution(place))
            for load in expr.walk(operand, into_reductions=False)
            if load.kind == "load" and not load.children and self.inner in load.free
            if algebra.stride(load.index[0], along) == 1
        ]
