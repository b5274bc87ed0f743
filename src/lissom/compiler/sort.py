"""Stable sorting as a tile program. A task copies one line of keys, with their indices, into local arrays.

If only some ranks are wanted, it first drops the keys whose leading digit rules them out. A few keys are then
ranked by comparing all pairs, and many by one counting pass for each byte in which they differ.
"""

from __future__ import annotations

from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement
from lissom.compiler.locals import Local, as_count, assign, bit_length, variable, when
from lissom.compiler.lowering import Stage
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import dtype, int32, int64

BITS = 8
DIGITS = 1 << BITS
FEW = 192  # up to here, comparing all pairs in vectors beats counting


class _Line:
    """The `size` keys still in play and their indices. Both have two sides, which passes go back and forth
    between; `side` says which holds the sorted indices at the end."""

    def __init__(self, dtype: dtype, room: Int) -> None:
        self.dtype = dtype
        self.keys, self.indices = Local(dtype, 2, room), Local(int32, 2, room)
        self.counts, self.starts = Local(int32, DIGITS), Local(int32, DIGITS)
        self.size, self.first, self.side, self.bits = (variable(int64) for _ in range(4))
        self.low, self.span = variable(dtype), variable(dtype)

    def each(self) -> Axis:
        return Axis(as_count(self.size))

    def measure(self) -> list[Statement]:
        """Finds the lowest key, and how many bits the others' distances from it take."""
        i = self.each()
        return [
            assign(self.low, expr.reduce("minimum", i, self.keys(0, i.poly))),
            assign(self.span, expr.reduce("maximum", i, self.keys(0, i.poly)) - self.low),
            assign(self.bits, bit_length(self.span)),
        ]

    def digit(self, key: Expr, shift: Expr) -> Expr:
        return (key - self.low).call("lshr", shift.cast(self.dtype)) & (DIGITS - 1)

    def tally(self, side: Int, shift: Expr) -> list[Statement]:
        """Finds where the keys with each digit would start."""
        i, digit, total = self.each(), Axis(DIGITS), variable(int32)
        count = self.counts(self.digit(self.keys(side, i.poly), shift))
        return [
            assign(self.counts(digit.poly), 0, digit),
            Loop(i, (assign(count, count + 1),)),
            assign(total, 0),
            Loop(
                digit,
                (assign(self.starts(digit.poly), total), assign(total, total + self.counts(digit.poly))),
            ),
        ]

    def narrow(self, wanted: Expr) -> Loop:
        """Keeps only the keys that share a leading digit with one of the `wanted` ranks from `first`."""
        shift, lowest, highest, kept = (variable(int64) for _ in range(4))
        i, digit, key = self.each(), Axis(DIGITS), variable(self.dtype)

        def digit_of_rank(rank: Expr) -> Expr:
            begun = self.starts(digit.poly).le(rank.call("minimum", self.size).cast(int32))
            return expr.reduce("add", digit, begun.cast(int32)) - 1

        leading = self.digit(key, shift).cast(int64)
        keep = (
            assign(key, self.keys(0, i.poly)),
            assign(self.keys(0, kept), key),
            assign(self.indices(0, kept), self.indices(0, i.poly)),
            assign(kept, kept + (leading.ge(lowest) & leading.le(highest)).cast(int64)),
        )
        once = when(
            self.size.gt(FEW) & self.size.gt(wanted * 2) & self.bits.gt(BITS),
            *self.measure(),
            assign(shift, (self.bits - BITS).call("maximum", 0)),
            *self.tally(0, shift),
            assign(lowest, digit_of_rank(self.first)),
            assign(highest, digit_of_rank(self.first + wanted - 1)),
            assign(self.first, self.first - self.starts(lowest).cast(int64)),
            assign(kept, 0),
            Loop(i, keep),
            assign(self.size, kept),
        )
        return Loop(Axis(3), tuple(once))

    def compare_pairs(self) -> list[Statement]:
        i, j = self.each(), self.each()
        (key, index), (other, other_index) = (
            (self.keys(0, axis.poly), self.indices(0, axis.poly)) for axis in (i, j)
        )
        before = other.lt(key) | (other.eq(key) & other_index.lt(index))
        rank = Local(int32, FEW)(i.poly)
        return [
            assign(rank, expr.reduce("add", j, before.cast(int32)), i),
            Loop(i, (assign(self.indices(1, rank), index),)),
            assign(self.side, 1),
        ]

    def count_digits(self) -> list[Statement]:
        passes = (self.bits + (BITS - 1)) >> BITS.bit_length() - 1
        turn, i = Axis(as_count(passes)), self.each()
        side, shift = turn.poly % 2, expr.from_index(turn.poly * BITS)
        start = self.starts(self.digit(self.keys(side, i.poly), shift))
        place = variable(int64)
        move = (
            assign(place, start),
            assign(start, place + 1),
            assign(self.keys(1 - side, place), self.keys(side, i.poly)),
            assign(self.indices(1 - side, place), self.indices(side, i.poly)),
        )
        return [
            *self.measure(),
            Loop(turn, (*self.tally(side, shift), Loop(i, move))),
            assign(self.side, passes & 1),
        ]


def kernel(stage: Stage, addressing: Addressing) -> Kernel:
    parts = stage.order
    assert parts
    along, entry = parts.along, parts.entry
    line = _Line(parts.keys.dtype, along.ragged.longest if along.ragged else along.extent)
    body: list[Statement] = [
        assign(line.keys(0, along.poly), addressing.flatten_expr(parts.keys), along),
        assign(line.indices(0, along.poly), expr.from_index(along.poly), along),
        assign(line.size, expr.from_index(along.extent)),
        assign(
            line.first, addressing.flatten_expr(parts.first).call("maximum", 0).call("minimum", line.size)
        ),
    ]
    if along.bound and along.bound <= FEW:
        body += line.compare_pairs()
    else:
        if entry.extent != along.extent:
            body += [assign(line.bits, 64), line.narrow(expr.from_index(entry.extent))]
        body += when(line.size.le(FEW), *line.compare_pairs())
        body += when(line.size.gt(FEW), *line.count_digits())

    store, rank = addressing.flatten(stage.store), line.first + expr.from_index(entry.poly)
    found = line.indices(line.side, as_count(line.first) + entry.poly)
    found = expr.load(found.detail, found.index, rank.lt(line.size))
    body.append(replace(store, axes=(entry,), value=rank.lt(line.size).where(found, -1).cast(int64)))

    lines, packing = transforms.pack_rows(tuple(axis for axis in store.axes if axis is not entry), addressing)
    grid, serial = transforms.independent(lines)
    return Kernel(grid, ir.loops(serial, ir.substituted(body, packing)), stage.work)
