"""Sorts one line of keys, held with their indices in local arrays.

If only some ranks are wanted, keys that cannot have them are dropped first. A few keys are then ranked by
comparing all pairs, and many by one counting pass for each byte in which they differ.
"""

from __future__ import annotations

from collections.abc import Callable

from lissom.compiler import expr
from lissom.compiler.expr import Axis, Expr
from lissom.compiler.ir import Loop, Statement
from lissom.compiler.locals import Local, as_count, assign, bit_length, variable, when
from lissom.shapes import algebra
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import dtype, int16, int32, int64

BITS = 8
DIGITS = 1 << BITS
WIDEST = 11  # the bits of a digit, in a line long enough to pay for that many counts
NARROWINGS = 3  # each costs about as much as a counting pass
FEW = 320  # up to here, comparing all pairs in vectors beats counting
WHOLE = 16  # a run of this many elements is whole vectors on any processor, so it needs no mask
BLOCKS = 192

Keys = Callable[[Int], Expr]  # the key at a place of the line


def of_rank(key: Keys, axis: Axis, needed: Expr, bound: Expr) -> list[Statement]:
    """Sets `bound` to the greatest of the lowest `needed` keys along an axis."""
    below, other = Local(int32, BLOCKS)(axis.poly), Axis(axis.extent)
    among = below.lt(needed.cast(int32)).where(key(axis.poly), bound.dtype.lowest)
    return [
        assign(below, expr.reduce("add", other, key(other.poly).lt(key(axis.poly)).cast(int32)), axis),
        assign(bound, expr.reduce("maximum", axis, among)),
    ]


def in_runs(count: Int) -> tuple[Axis, Axis, Int]:
    """Axes over runs of `WHOLE` and within one, which together reach `count` or a little further."""
    run, lane = Axis(algebra.ceildiv(count, WHOLE)), Axis(WHOLE)
    return run, lane, run.poly * WHOLE + lane.poly


def number(index: Int) -> Expr:
    return expr.from_index(index).cast(int32)


def rank_in_run(key: Keys, count: Int, run: Axis, lane: Axis) -> Expr:
    """The rank of a key among the first `count`. Only within its own run do equal keys need their places
    compared."""
    first = run.poly * WHOLE
    before, near, after = (
        Axis(algebra.minimum(first, count)),
        Axis(algebra.minimum(count - first, WHOLE)),
        Axis(count - first - WHOLE),
    )
    own, other = key(first + lane.poly), key(first + near.poly)
    ahead = other.lt(own) | (other.eq(own) & number(near.poly).lt(number(lane.poly)))
    tests = (
        (before, own.lt(key(before.poly))),
        (near, ahead),
        (after, key(first + WHOLE + after.poly).lt(own)),
    )
    passed, close, passing = (expr.reduce("add", axis, test.cast(int32)) for axis, test in tests)
    return number(first) - passed + close + passing


class Skim:
    """Where only the lowest few keys of a long line matter, the minima of its blocks bound them, so that most
    blocks are read just once, in vectors. Lines that lie side by side along `lanes` are read together."""

    def __init__(self, key: Keys, dtype: dtype, size: Int, lanes: tuple[Axis, ...], needed: Expr) -> None:
        self.key, self.size, self.lanes, self.needed = key, size, lanes, needed
        self.applies = expr.from_index(size).gt(FEW) & needed.gt(0) & needed.le(BLOCKS // 2)
        self.minima = Local(dtype, *(lane.bound or 1 for lane in lanes), BLOCKS)
        self.count, self.length = variable(int64), variable(int64)
        self.block = Axis(as_count(self.count))
        self.start = self.block.poly * as_count(self.length)
        self.within = Axis(algebra.minimum(as_count(self.length), size - self.start))  # the last may be empty

    def least(self, block: Int) -> Expr:
        return self.minima(*(lane.poly for lane in self.lanes), block)

    def prepare(self) -> list[Statement]:
        lowest = expr.reduce("minimum", self.within, self.key(self.start + self.within.poly))
        return when(
            self.applies,
            assign(self.count, (self.needed * 6).call("minimum", BLOCKS)),
            assign(self.length, (expr.from_index(self.size) + self.count - 1).call("quot", self.count)),
            Loop(self.block, (assign(self.least(self.block.poly), lowest, *self.lanes),)),
        )

    def load(self, line: Line, offset: Int = 0) -> list[Statement]:
        """Copies the keys that may matter of one of the lines. Their indices count from `offset`."""
        bound, least, place = variable(line.dtype), self.least(self.block.poly), self.start + self.within.poly
        keeping = line.keep(
            self.key(place), expr.from_index(place + offset), line.size, lambda key: key.le(bound)
        )
        skimming = when(
            self.applies,
            *of_rank(self.least, self.block, self.needed, bound),
            assign(line.size, 0),
            Loop(self.block, tuple(when(least.le(bound), Loop(self.within, keeping)))),
        )
        return [
            *skimming,
            *when(~self.applies, *line.load(self.key, self.size, offset), *line.thin(self.needed)),
        ]


class Line:
    """The `size` keys still in play and their indices. Both have two sides, which passes go back and forth
    between; `side` says where the sorted indices start at the end, the wanted ones from `first` on."""

    def __init__(self, dtype: dtype, room: Int, digits: int = 1 << WIDEST) -> None:
        self.dtype = dtype
        self.far = room + WHOLE  # where the second side starts
        self.keys, self.indices = Local(dtype, 2 * self.far), Local(int32, 2 * self.far)
        self.digits, self.places = Local(int16, self.far), Local(int32, self.far)
        self.starts = Local(int32, digits)
        self.size, self.first, self.side, self.bits = (variable(int64) for _ in range(4))
        self.low = variable(dtype)

    def each(self) -> Axis:
        return Axis(as_count(self.size))

    def load(self, key: Keys, size: Int, offset: Int = 0) -> list[Statement]:
        i = Axis(size)
        run, lane, place = in_runs(size)
        return [
            assign(self.keys(i.poly), key(i.poly), i),
            Loop(run, (assign(self.indices(place), expr.from_index(place + offset), lane),)),
            assign(self.size, expr.from_index(size)),
        ]

    def measure(self) -> list[Statement]:
        i = self.each()
        return spread(self.keys(i.poly), i, self.low, self.bits)

    def digit(self, key: Expr, shift: Expr, count: Expr | int = DIGITS) -> Expr:
        return (key - self.low).call("lshr", shift.cast(self.dtype)) & key.lift(count).cast(self.dtype) - 1

    def tally(self, side: Int, digit: Callable[[Expr], Expr], count: Int) -> list[Statement]:
        """Notes each key's digit and its place among those that share it, and where each digit starts."""
        i, each, total, own = self.each(), Axis(count), variable(int32), variable(int32)
        tally, start, (run, lane, place) = (
            self.starts(self.digits(i.poly)),
            self.starts(each.poly),
            in_runs(i.extent),
        )
        return [
            Loop(run, (assign(self.digits(place), digit(self.keys(place + side)), lane),)),
            assign(start, 0, each),
            Loop(i, (assign(own, tally), assign(tally, own + 1), assign(self.places(i.poly), own))),
            assign(total, 0),
            Loop(each, (assign(own, start), assign(start, total), assign(total, total + own))),
        ]

    def deal(self, side: Int, other: Int) -> list[Statement]:
        """Moves the keys to the other side, in the order of their digits."""
        i = self.each()
        place = self.places(i.poly)
        moves = [
            assign(array(other + as_count(place)), array(side + i.poly), i)
            for array in (self.keys, self.indices)
        ]
        return [assign(place, place + self.starts(self.digits(i.poly)), i), *moves]

    def keep(self, key: Expr, index: Expr, kept: Expr, test: Callable[[Expr], Expr]) -> tuple[Statement, ...]:
        """Puts a key behind the `kept` ones, and counts it if it passes. It takes no branch."""
        held = variable(self.dtype)
        return (
            assign(held, key),
            assign(self.keys(kept), held),
            assign(self.indices(kept), index),
            assign(kept, kept + test(held).cast(int64)),
        )

    def thin(self, needed: Expr) -> list[Statement]:
        """`Skim` for a line too short to skip parts of. Its blocks are the lanes of a vector."""
        run, lane, i = Axis(as_count(self.size) // WHOLE), Axis(WHOLE), self.each()
        minima, bound, kept = Local(self.dtype, WHOLE), variable(self.dtype), variable(int64)
        least = expr.reduce("minimum", run, self.keys(run.poly * WHOLE + lane.poly))
        return when(
            self.size.ge(2 * WHOLE) & needed.le(WHOLE),
            assign(minima(lane.poly), least, lane),
            *of_rank(minima, lane, needed, bound),
            assign(kept, 0),
            Loop(i, self.keep(self.keys(i.poly), self.indices(i.poly), kept, lambda key: key.le(bound))),
            assign(self.size, kept),
        )

    def narrow(self, wanted: Expr) -> list[Statement]:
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
            self.size.gt(FEW // 2) & self.size.gt(wanted * 2) & self.bits.gt(BITS),
            *self.measure(),
            assign(shift, (self.bits - BITS).call("maximum", 0)),
            *self.tally(0, lambda key: self.digit(key, shift), DIGITS),
            assign(lowest, digit_of_rank(self.first)),
            assign(highest, digit_of_rank(self.first + wanted - 1)),
            assign(self.first, self.first - self.starts(lowest).cast(int64)),
            assign(kept, 0),
            Loop(i, self.keep(self.keys(i.poly), self.indices(i.poly), kept, between)),
            assign(self.size, kept),
        )
        return [assign(self.bits, 64), Loop(Axis(NARROWINGS), tuple(once))]

    def compare_pairs(self) -> list[Statement]:
        i, (run, lane, index) = self.each(), in_runs(as_count(self.size))
        return [
            Loop(run, (assign(self.places(index), rank_in_run(self.keys, i.extent, run, lane), lane),)),
            assign(self.indices(self.far + as_count(self.places(i.poly))), self.indices(i.poly), i),
            assign(self.side, expr.from_index(self.far)),
        ]

    def count_digits(self) -> list[Statement]:
        passes, width, count, other = (variable(int64) for _ in range(4))
        turn, widest = (
            Axis(as_count(passes)),
            self.size.lt(1 << WIDEST + 1).where(passes.constant(BITS), WIDEST),
        )

        def digit(key: Expr) -> Expr:
            return self.digit(key, expr.from_index(turn.poly) * width, count)

        return [
            *self.measure(),
            assign(passes, (self.bits + widest - 1).call("quot", widest)),
            assign(
                width, (self.bits + passes - 1).call("quot", passes.call("maximum", 1)).call("maximum", 0)
            ),
            assign(count, count.constant(1) << width),
            assign(self.side, 0),
            Loop(
                turn,
                (
                    assign(other, expr.from_index(self.far) - self.side),
                    *self.tally(as_count(self.side), digit, as_count(count)),
                    *self.deal(as_count(self.side), as_count(other)),
                    assign(self.side, other),
                ),
            ),
        ]

    def sort(self, wanted: Expr | None, bound: int | None = None) -> list[Statement]:
        """Sorts all the keys, of which there are at most `bound`, or enough to give `wanted` ranks."""
        if bound and bound <= FEW:
            return self.compare_pairs()
        return [
            *(self.narrow(wanted) if wanted else ()),
            *when(self.size.le(FEW), *self.compare_pairs()),
            *when(self.size.gt(FEW), *self.count_digits()),
        ]

    def found(self, entry: Int) -> Expr:
        return self.indices(as_count(self.side) + as_count(self.first) + entry)


def spread(key: Expr, axis: Axis, low: Expr, bits: Expr) -> list[Statement]:
    """Finds the lowest key along an axis, and how many bits the others' distances from it take."""
    span = variable(key.dtype)
    return [
        assign(low, expr.reduce("minimum", axis, key)),
        assign(span, expr.reduce("maximum", axis, key) - low),
        assign(bits, bit_length(span)),
    ]
