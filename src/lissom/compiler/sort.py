"""Stable sorting as a tile program. A task copies one line of keys, with their indices, into local arrays.

If only some ranks are wanted, it first drops keys that cannot have them. A few keys are then ranked by
comparing all pairs, and many by one counting pass for each byte in which they differ.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement
from lissom.compiler.locals import Local, as_count, assign, bit_length, spanning, variable, when
from lissom.compiler.lowering import Stage
from lissom.shapes import algebra
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import dtype, int32, int64

BITS = 8
DIGITS = 1 << BITS
NARROWINGS = 3  # each costs about as much as a counting pass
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

    def keep(self, place: Int, kept: Expr, test: Callable[[Expr], Expr]) -> tuple[Statement, ...]:
        """Moves a key up behind the `kept` ones, and counts it if it passes. It takes no branch."""
        key = variable(self.dtype)
        return (
            assign(key, self.keys(0, place)),
            assign(self.keys(0, kept), key),
            assign(self.indices(0, kept), self.indices(0, place)),
            assign(kept, kept + test(key).cast(int64)),
        )

    def skim(self, wanted: Expr) -> list[Statement]:
        """Where only the lowest few keys matter, bounds them by blocks' minima and skips most blocks."""
        needed, bound = self.first + wanted, variable(self.dtype)
        count, length, kept = (variable(int64) for _ in range(3))
        minima, at_most = Local(self.dtype, FEW), Local(int32, FEW)
        block, other = Axis(as_count(count)), Axis(as_count(count))
        start = block.poly * as_count(length)
        within = Axis(algebra.minimum(as_count(length), as_count(self.size) - start))  # the last may be empty
        least = minima(block.poly)
        enough = at_most(block.poly).ge(needed.cast(int32))
        filtering = Loop(within, self.keep(start + within.poly, kept, lambda key: key.le(bound)))
        return when(
            self.size.gt(FEW) & needed.gt(0) & needed.le(FEW // 2),
            assign(count, (needed * 6).call("minimum", FEW)),
            assign(length, (self.size + count - 1).call("quot", count)),
            Loop(block, (assign(least, expr.reduce("minimum", within, self.keys(0, start + within.poly))),)),
            assign(
                at_most(block.poly),
                expr.reduce("add", other, minima(other.poly).le(least).cast(int32)),
                block,
            ),
            assign(bound, expr.reduce("minimum", block, enough.where(least, self.dtype.highest))),
            assign(kept, 0),
            Loop(block, tuple(when(least.le(bound), filtering))),
            assign(self.size, kept),
        )

    def narrow(self, wanted: Expr) -> Loop:
        """Keeps only the keys that share a leading digit with one of the `wanted` ranks from `first`."""
        shift, lowest, highest, kept = (variable(int64) for _ in range(4))
        i, digit = self.each(), Axis(DIGITS)

        def digit_of_rank(rank: Expr) -> Expr:
            begun = self.starts(digit.poly).le(rank.call("minimum", self.size).cast(int32))
            return expr.reduce("add", digit, begun.cast(int32)) - 1

        def between(key: Expr) -> Expr:
            leading = self.digit(key, shift).cast(int64)
            return leading.ge(lowest) & leading.le(highest)

        once = when(
            self.size.gt(FEW) & self.size.gt(wanted * 2) & self.bits.gt(BITS),
            *self.measure(),
            assign(shift, (self.bits - BITS).call("maximum", 0)),
            *self.tally(0, shift),
            assign(lowest, digit_of_rank(self.first)),
            assign(highest, digit_of_rank(self.first + wanted - 1)),
            assign(self.first, self.first - self.starts(lowest).cast(int64)),
            assign(kept, 0),
            Loop(i, self.keep(i.poly, kept, between)),
            assign(self.size, kept),
        )
        return Loop(Axis(NARROWINGS), tuple(once))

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
    line = _Line(parts.keys.dtype, along.longest)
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
            wanted = expr.from_index(entry.extent)
            body += [*line.skim(wanted), assign(line.bits, 64), line.narrow(wanted)]
        body += when(line.size.le(FEW), *line.compare_pairs())
        body += when(line.size.gt(FEW), *line.count_digits())

    store, rank = spanning(addressing.flatten(stage.store), entry), line.first + expr.from_index(entry.poly)
    found = line.indices(line.side, as_count(line.first) + entry.poly)
    found = expr.load(found.detail, found.index, rank.lt(line.size))
    body.append(replace(store, axes=(entry,), value=rank.lt(line.size).where(found, -1).cast(int64)))

    lines, packing = transforms.pack_rows(tuple(axis for axis in store.axes if axis is not entry), addressing)
    grid, serial = transforms.independent(lines)
    return Kernel(grid, ir.loops(serial, ir.substituted(body, packing)), stage.work)


def kernels(stage: Stage, addressing: Addressing, target: ir.Target) -> list[Kernel]:
    return [kernel(stage, addressing)]
