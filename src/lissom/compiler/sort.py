"""Stable sorting as a tile program. A task copies one line of keys, with their indices, into local arrays.

If only some ranks are wanted, it first drops the keys whose leading digit rules them out. A few keys are then
ranked by comparing all pairs, and many by one counting pass for each byte in which they differ.
"""

from __future__ import annotations

from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement, Store
from lissom.compiler.lowering import Stage
from lissom.shapes import algebra
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import dtype, int32, int64

BITS = 8
DIGITS = 1 << BITS
FEW = 192  # up to here, comparing all pairs in vectors beats counting


class _Local:
    def __init__(self, dtype: dtype, *shape: Int) -> None:
        self.array = Array(dtype, shape, local=True)

    def __call__(self, *index: Int | Expr) -> Expr:
        return expr.load(self.array, tuple([_count(part) for part in index]))


def _count(value: Int | Expr) -> Int:
    """A value that is never negative, as an index."""
    return expr.to_index(value.cast(int64), low=0) if isinstance(value, Expr) else value


def _variable(dtype: dtype) -> Expr:
    return _Local(dtype, 1)(0)


def _set(place: Expr, value: Expr | int, *axes: Axis) -> Store:
    return Store(place.detail, axes, place.index, place.lift(value).cast(place.dtype))


def _when(condition: Expr, *body: Statement) -> list[Statement]:
    taken = _variable(int64)  # a loop's bound must not be read from what its body changes
    return [_set(taken, condition), Loop(Axis(_count(taken)), body)]


class _Line:
    """The `size` keys still in play and their indices. Both have two sides, which passes go back and forth
    between; `side` says which holds the sorted indices at the end."""

    def __init__(self, dtype: dtype, room: Int) -> None:
        self.dtype = dtype
        self.keys, self.indices = _Local(dtype, 2, room), _Local(int32, 2, room)
        self.counts, self.starts = _Local(int32, DIGITS), _Local(int32, DIGITS)
        self.size, self.first, self.side, self.bits = (_variable(int64) for _ in range(4))
        self.low, self.span = _variable(dtype), _variable(dtype)

    def each(self) -> Axis:
        return Axis(_count(self.size))

    def measure(self) -> list[Statement]:
        """Finds the lowest key, and how many bits the others' distances from it take."""
        i, bit = self.each(), Axis(8 * self.dtype.itemsize)
        higher = self.span.call("lshr", expr.from_index(bit.poly).cast(self.dtype))
        return [
            _set(self.low, expr.reduce("minimum", i, self.keys(0, i.poly))),
            _set(self.span, expr.reduce("maximum", i, self.keys(0, i.poly)) - self.low),
            _set(self.bits, expr.reduce("add", bit, higher.ne(0).cast(int32))),
        ]

    def digit(self, key: Expr, shift: Expr) -> Expr:
        return (key - self.low).call("lshr", shift.cast(self.dtype)) & (DIGITS - 1)

    def tally(self, side: Int, shift: Expr) -> list[Statement]:
        """Finds where the keys with each digit would start."""
        i, digit, total = self.each(), Axis(DIGITS), _variable(int32)
        count = self.counts(self.digit(self.keys(side, i.poly), shift))
        return [
            _set(self.counts(digit.poly), 0, digit),
            Loop(i, (_set(count, count + 1),)),
            _set(total, 0),
            Loop(digit, (_set(self.starts(digit.poly), total), _set(total, total + self.counts(digit.poly)))),
        ]

    def narrow(self, wanted: Expr) -> Loop:
        """Keeps the keys whose leading digit is that of one of the `wanted` ranks from `first`, repeatedly."""
        shift, lowest, highest, kept = (_variable(int64) for _ in range(4))
        i, digit, key = self.each(), Axis(DIGITS), _variable(self.dtype)

        def digit_of_rank(rank: Expr) -> Expr:
            begun = self.starts(digit.poly).le(rank.call("minimum", self.size).cast(int32))
            return expr.reduce("add", digit, begun.cast(int32)) - 1

        leading = self.digit(key, shift).cast(int64)
        keep = (
            _set(key, self.keys(0, i.poly)),
            _set(self.keys(0, kept), key),
            _set(self.indices(0, kept), self.indices(0, i.poly)),
            _set(kept, kept + (leading.ge(lowest) & leading.le(highest)).cast(int64)),
        )
        once = _when(
            self.size.gt(FEW) & self.size.gt(wanted * 2) & self.bits.gt(BITS),
            *self.measure(),
            _set(shift, (self.bits - BITS).call("maximum", 0)),
            *self.tally(0, shift),
            _set(lowest, digit_of_rank(self.first)),
            _set(highest, digit_of_rank(self.first + wanted - 1)),
            _set(self.first, self.first - self.starts(lowest).cast(int64)),
            _set(kept, 0),
            Loop(i, keep),
            _set(self.size, kept),
        )
        return Loop(Axis(3), tuple(once))

    def compare_pairs(self) -> list[Statement]:
        i, j = self.each(), self.each()
        (key, index), (other, other_index) = (
            (self.keys(0, axis.poly), self.indices(0, axis.poly)) for axis in (i, j)
        )
        before = other.lt(key) | (other.eq(key) & other_index.lt(index))
        rank = _Local(int32, FEW)(i.poly)
        return [
            _set(rank, expr.reduce("add", j, before.cast(int32)), i),
            Loop(i, (_set(self.indices(1, rank), index),)),
            _set(self.side, 1),
        ]

    def count_digits(self) -> list[Statement]:
        passes = (self.bits + (BITS - 1)) >> BITS.bit_length() - 1
        turn, i = Axis(_count(passes)), self.each()
        side, shift = turn.poly % 2, expr.from_index(turn.poly * BITS)
        start = self.starts(self.digit(self.keys(side, i.poly), shift))
        place = _variable(int64)
        move = (
            _set(place, start),
            _set(start, place + 1),
            _set(self.keys(1 - side, place), self.keys(side, i.poly)),
            _set(self.indices(1 - side, place), self.indices(side, i.poly)),
        )
        return [
            *self.measure(),
            Loop(turn, (*self.tally(side, shift), Loop(i, move))),
            _set(self.side, passes & 1),
        ]


def kernel(stage: Stage, addressing: Addressing) -> Kernel:
    parts = stage.order
    assert parts
    along, entry = parts.along, parts.entry
    line = _Line(parts.keys.dtype, along.ragged.longest if along.ragged else along.extent)
    body: list[Statement] = [
        _set(line.keys(0, along.poly), addressing.flatten_expr(parts.keys), along),
        _set(line.indices(0, along.poly), expr.from_index(along.poly), along),
        _set(line.size, expr.from_index(along.extent)),
        _set(line.first, addressing.flatten_expr(parts.first).call("maximum", 0).call("minimum", line.size)),
    ]
    if along.bound and along.bound <= FEW:
        body += line.compare_pairs()
    else:
        if entry.extent != along.extent:
            body += [_set(line.bits, 64), line.narrow(expr.from_index(entry.extent))]
        body += _when(line.size.le(FEW), *line.compare_pairs())
        body += _when(line.size.gt(FEW), *line.count_digits())

    found, store = _variable(int64), addressing.flatten(stage.store)
    body.append(_set(found, (line.size - line.first).call("minimum", expr.from_index(entry.extent))))
    present, missing = Axis(_count(found)), Axis(entry.extent - _count(found))
    sorted_index = line.indices(line.side, _count(line.first) + present.poly).cast(int64)
    for axis, place, value in (
        (present, present.poly, sorted_index),
        (missing, _count(found) + missing.poly, expr.const(-1, int64)),
    ):
        at = replace(store, axes=()).substituted(algebra.Substitution({entry: place}))
        body.append(replace(at, axes=(axis,), value=value))

    lines, packing = transforms.pack_rows(tuple(axis for axis in store.axes if axis is not entry), addressing)
    grid, serial = transforms.independent(lines)
    return Kernel(grid, ir.loops(serial, ir.substituted(body, packing)), stage.work)
