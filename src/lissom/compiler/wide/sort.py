"""Stable sorting, in which every key finds its own place, so tasks are even however uneven the lines are.

A key is ranked in its short run by comparing it with the others. Each later pass merges `WAYS` runs: a key
bisects the other runs for how many of theirs go before it. A pass that no line needs has no tasks.
"""

from __future__ import annotations

from lissom.compiler import axes as transforms
from lissom.compiler import expr, rows
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement, Store, Target
from lissom.compiler.locals import Local, as_count, assign
from lissom.compiler.lowering import Stage
from lissom.compiler.sort_parts import Sort
from lissom.graph.lines import LONGEST_SORTED
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution, Symbol
from lissom.shapes.dtypes import dtype, int32

RUN = 32
WAYS = 4
BLOCK = 256  # keys in a task


def _argument(number: int) -> Int:
    """A number that a kernel is given as it runs, so that all the passes are one kernel."""
    return Symbol(str(number)).poly


class _Lines:
    """The keys and their indices have two sides, which the passes go back and forth between."""

    def __init__(self, sort: Sort) -> None:
        self.sort, self.addressing, along = sort, sort.addressing, sort.along
        self.along = Axis(along.ragged.total) if along.ragged and not sort.batch else along  # the only row
        first, *rest = (*sort.lines, self.along)
        self.axes = (first, *sorted(rest, key=lambda axis: not axis.ragged))
        packed, laying = transforms.in_line(self.axes, self.addressing)
        self.count = packed.extent
        self.keys, self.indices = (Array(kind, (2 * self.count,)) for kind in (sort.dtype, int32))
        self.block, self.lane, position = transforms.blocks(self.count, BLOCK)
        self.in_task = Substitution({x: Substitution({packed: position})(laying(x.poly)) for x in self.axes})

    def position(self, side: Int, place: Int) -> tuple[Int, ...]:
        index = [place if axis is self.along else axis.poly for axis in self.axes]
        return (side * self.count + self.addressing.position(transforms.shape_of(self.axes), index),)

    def local(self, kind: dtype) -> Expr:
        return Local(kind, BLOCK)(self.lane.poly)

    def set(self, place: Expr, value: Expr | int) -> Store:
        return assign(place, expr.substitute(place.lift(value), self.in_task), self.lane)

    def goes_first(self, side: Int, place: Expr, inside: Expr, own: Expr, on_ties: Expr) -> Expr:
        other = expr.load(self.keys, self.position(side, as_count(place)), inside)
        return inside & (other.lt(own) | (other.eq(own) & on_ties))

    def moves(self, side: Int, place: Expr, key: Expr, index: Expr) -> list[Store]:
        return [
            Store(array, (self.lane,), self.position(side, as_count(place)), value).substituted(self.in_task)
            for array, value in ((self.keys, key), (self.indices, index))
        ]

    def kernel(self, body: list[Statement], runs: Int = 1) -> Kernel:
        return Kernel((Axis(runs), self.block), tuple(body), runs * self.sort.work // 8)

    def narrow(self) -> tuple[Expr, Expr]:
        """A key's place in its line, and the line's length. Both fit int32, which is quicker."""
        place, size = (expr.from_index(x).cast(int32) for x in (self.along.poly, self.along.extent))
        return place, size

    def ranking(self) -> Kernel:
        """From side 1 to side 0."""
        (place, size), step, rank = self.narrow(), Axis(RUN), self.local(int32)
        own, first = self.local(self.sort.dtype), place & -RUN
        other = first + expr.from_index(step.poly).cast(int32)
        ahead = self.goes_first(1, other, other.lt(size), own, other.lt(place))
        body: list[Statement] = [
            self.set(own, expr.load(self.keys, self.position(1, self.along.poly))),
            self.set(rank, first),
            Loop(step, (self.set(rank, rank + ahead.cast(int32)),)),
        ]
        return self.kernel([*body, *self.moves(0, rank, own, place)])

    def merging(self, run: int, side: int) -> Kernel:
        bits, source, runs = _argument(run.bit_length() - 1), _argument(side), _argument(run)
        (place, size), shift, step = self.narrow(), expr.from_index(bits).cast(int32), Axis(bits + 1)
        own, index = self.local(self.sort.dtype), self.local(int32)
        here, number = self.position(source, self.along.poly), place >> shift
        body: list[Statement] = [self.set(own, expr.load(self.keys, here))]
        body.append(self.set(index, expr.load(self.indices, here)))
        stride = place.constant(1) << shift - expr.from_index(step.poly).cast(int32)
        target, turn = place - ((number & WAYS - 1) << shift), []
        for way in range(1, WAYS):
            other, found, room = number ^ way, self.local(int32), self.local(int32)
            exists = other.le((size - 1) >> shift)
            length = (size - (other << shift)).call("minimum", place.constant(1) << shift)
            body += self.set(found, 0), self.set(room, exists.where(length, 0))
            probe = (other << shift) + found + stride - 1
            ahead = self.goes_first(source, probe, stride.le(room - found), own, other.lt(number))
            turn.append(self.set(found, ahead.where(found + stride, found)))
            target += found
        body += Loop(step, tuple(turn)), *self.moves(1 - source, target, own, index)
        return self.kernel(body, _exceeds(self.along.longest, runs))


def _exceeds(a: Int, b: Int) -> Int:
    return algebra.minimum(algebra.maximum(a - b, 0), 1)


def kernels(stage: Stage, addressing: Addressing, target: Target) -> list[Kernel]:
    sort = Sort(stage, addressing, side_by_side=False)
    lines = _Lines(sort)
    along = lines.along
    copy = Store(lines.keys, lines.axes, lines.position(1, along.poly), sort.key(along.poly))
    result, run = [*rows.single(copy, 4 * lines.count, addressing, target), lines.ranking()], RUN
    passes: Int = 0
    while run < (along.bound or LONGEST_SORTED):
        result.append(lines.merging(run, len(result) % 2))
        passes, run = passes + _exceeds(along.longest, run), run * WAYS
    index = lines.position(passes % 2, as_count(sort.first) + sort.entry.poly)
    found = sort.if_there(sort.entry.poly, expr.load(lines.indices, index))
    store = sort.result(sort.entry.poly, found, *sort.axes)
    return [*result, *rows.single(store, 4 * lines.count, addressing, target)]
