"""Shares the sorting of a long line among tasks, one for each piece of it.

The first kernel deals each piece's keys into buckets, by their place in the range of a sample of the line.
The second gives each task the buckets whose ranks begin in its piece, to collect from all pieces and sort.
"""

from __future__ import annotations

from collections.abc import Callable

from lissom.compiler import expr, ir
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement, Store
from lissom.compiler.locals import as_count, assign, variable, when
from lissom.compiler.sort_lines import Line, spread
from lissom.compiler.sort_parts import Sort
from lissom.compiler.stretches import long_row
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution
from lissom.shapes.dtypes import int32, int64
from lissom.shapes.ragged import Table, derive

PIECE = 16400  # sorted within the second-level cache; no power of two, which would crowd one of its sets
BITS = 12
BUCKETS = 1 << BITS
SAMPLE = 128
ENOUGH = 16  # dense lines, to keep the threads busy without cutting any


def _piece_counts(lengths: Table) -> Table:
    return (lengths[lengths > PIECE] + (PIECE - 1)) // PIECE


class Pieces:
    """A task has piece `number` of the `count` in its line. `room` is the longest line that is not cut."""

    def __init__(self, sort: Sort) -> None:
        self.sort, along, addressing = sort, sort.along, sort.addressing
        self.lines, self.in_row = [axis for axis in sort.lines if axis is not sort.batch], Substitution({})
        if any(axis.ragged for axis in self.lines) or (along.bound and along.bound <= PIECE):
            self.piece, self.is_long, self.room = Axis(0), expr.from_index(1).lt(0), along.longest
        elif along.ragged:
            # Tables over the long rows alone, as there may be millions of others.
            counts = derive(_piece_counts, along.ragged)
            self.piece = Axis(counts.total)
            which = addressing.row_of(counts, self.piece.poly)
            self.number = self.piece.poly - addressing.start(counts, which)
            self.count = addressing.length(counts, which)
            if sort.batch:
                self.in_row.values[sort.batch] = long_row(along.ragged, PIECE, which, addressing)
            self.is_long, self.room = (
                expr.from_index(sort.size).gt(PIECE),
                algebra.minimum(along.longest, PIECE),
            )
        else:
            others = algebra.product(axis.extent for axis in self.lines)
            cut = algebra.minimum(algebra.maximum(algebra.minimum(ENOUGH - others, sort.size - PIECE), 0), 1)
            self.piece = Axis(cut * algebra.ceildiv(sort.size, PIECE))
            self.number, self.count = self.piece.poly, self.piece.extent
            self.is_long, self.room = expr.from_index(cut).ne(0), sort.size

    def kernels(self) -> list[Kernel]:
        if self.piece.extent == 0:
            return []
        sort, slots = self.sort, self.piece.extent
        slot: Int = self.piece.poly
        for axis in (*sort.lanes, *self.lines):
            count = (axis.bound or axis.extent) if axis in sort.lanes else axis.extent
            slot, slots = slot + slots * axis.poly, slots * count
        memory = (
            Array(sort.dtype, (slots * PIECE,)),
            Array(int32, (slots * PIECE,)),
            Array(int32, (slots * (BUCKETS + 1),)),
        )
        first_slot, begin = slot - self.number, self.number * PIECE
        bodies = [self._deal(slot, *memory)]
        if sort.lanes and sort.whole:  # so that no task writes one number to each line of the cache
            found, size = Array(int32, (slots * PIECE,)), algebra.minimum(sort.size - begin, PIECE)

            def write(entry: Int, index: Expr, axis: Axis) -> Store:
                return Store(found, (axis,), (first_slot * PIECE + entry,), index)

            bodies.append(self._collect(first_slot, write, *memory))
            bodies.append(
                [sort.results(size, begin, lambda place: expr.load(found, (slot * PIECE + place,)))]
            )
        else:
            bodies.append(self._collect(first_slot, sort.result, *memory))
        axes = (self.piece, *self.lines)
        return [sort.kernel(axes, ir.substituted(body, self.in_row), slots * PIECE * 100) for body in bodies]

    def _deal(self, slot: Int, keys: Array, indices: Array, edges: Array) -> list[Statement]:
        sort, line, begin = self.sort, Line(self.sort.dtype, PIECE, BUCKETS + 1), self.number * PIECE
        size = algebra.minimum(sort.size - begin, PIECE)
        skim = sort.skim(lambda place: sort.key(begin + place), size)
        key, staging = sort.staged(skim.key, size, PIECE)
        sample, i, edge = Axis(SAMPLE), line.each(), Axis(BUCKETS + 1)
        shift = variable(sort.dtype)

        def bucket(key: Expr) -> Expr:
            above = key.call("maximum", line.low) - line.low
            return above.call("lshr", shift).call("minimum", BUCKETS - 1)

        body = [
            *spread(sort.key(sample.poly * (sort.size // SAMPLE)), sample, line.low, line.bits),
            assign(shift, (line.bits - BITS).call("maximum", 1)),  # 1 at least, which clears the sign
            *(line.load(key, size, begin) if sort.whole else skim.load(line, begin)),
            *line.tally(0, bucket, BUCKETS + 1),
            Store(edges, (edge,), (slot * (BUCKETS + 1) + edge.poly,), line.starts(edge.poly)),
            *line.deal(0, line.far),
            Store(keys, (i,), (slot * PIECE + i.poly,), line.keys(line.far + i.poly)),
            Store(indices, (i,), (slot * PIECE + i.poly,), line.indices(line.far + i.poly)),
        ]
        return [*(staging if sort.whole else skim.prepare()), *ir.loops(sort.lanes, body)]

    def _collect(
        self, first_slot: Int, write: Callable[..., Store], keys: Array, indices: Array, edges: Array
    ) -> list[Statement]:
        sort, piece, line = self.sort, Axis(self.count), Line(self.sort.dtype, self.sort.along.longest)
        slot = first_slot + piece.poly

        def edge(bucket: Expr) -> Expr:
            return expr.load(edges, (slot * (BUCKETS + 1) + as_count(bucket),)).cast(int64)

        def rank(bucket: Expr) -> Expr:
            return expr.reduce("add", piece, edge(bucket))

        def first_bucket(found: Expr, number: Int) -> list[Statement]:
            """Bisects for how many buckets begin before a piece."""
            turn, probe = Axis(BITS + 1), variable(int64)
            step = (found + (found.constant(BUCKETS) >> expr.from_index(turn.poly))).call("minimum", BUCKETS)
            before = rank(probe - 1).lt(expr.from_index(number * PIECE))
            return [
                assign(found, 0),
                Loop(turn, (assign(probe, step), assign(found, before.where(probe, found)))),
            ]

        low, high, below, begin, wanted = (variable(int64) for _ in range(5))
        run, entry = Axis(as_count(edge(high) - edge(low))), Axis(as_count(wanted))
        source, target = (slot * PIECE + as_count(edge(low)) + run.poly,), as_count(line.size) + run.poly
        copying = (
            assign(line.keys(target), expr.load(keys, source), run),
            assign(line.indices(target), expr.load(indices, source), run),
            assign(line.size, line.size + expr.from_index(run.extent)),
        )
        body = [
            *first_bucket(low, self.number),
            *first_bucket(high, self.number + 1),
            assign(below, rank(low)),
            assign(begin, below.call("maximum", sort.first)),
            assign(wanted, rank(high).call("minimum", sort.first + expr.from_index(sort.count)) - begin),
            *when(
                wanted.gt(0),
                assign(line.size, 0),
                Loop(piece, copying),
                assign(line.first, begin - below),
                *line.sort(None if sort.whole else wanted),
                write(as_count(begin - sort.first) + entry.poly, line.found(entry.poly), entry),
            ),
        ]
        return list(ir.loops(sort.lanes, body))
