"""Sorts short ragged rows. A task takes the rows that begin in one stretch of the packed keys, and all but
the comparisons run along the stretch, with no regard for where rows end."""

from __future__ import annotations

from collections.abc import Sequence

from lissom.compiler import expr, ir
from lissom.compiler.expr import Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement
from lissom.compiler.locals import Local, as_count, assign, variable, when
from lissom.compiler.sort_lines import FEW, WHOLE, in_runs, number, rank_in_run
from lissom.compiler.sort_parts import Sort
from lissom.compiler.stretches import first_row
from lissom.shapes.algebra import Int, Substitution
from lissom.shapes.dtypes import int32, int64

STRETCH = 1024
TINY = 8  # in a row up to this long, a key is compared with its neighbours, whichever rows they are in
THINNED = 40  # from here on, a row of which a few keys are wanted is better off on its own
ROOM = STRETCH + FEW + 3 * WHOLE


class _Stretch:
    """`ranks` count from the stretch's start, and `indices` from the row's."""

    def __init__(self, sort: Sort) -> None:
        assert sort.batch
        self.sort, self.batch, self.ragged = sort, sort.batch, sort.along.ragged
        self.task = Axis(self.ragged.total // STRETCH + 1)
        self.rows = [first_row(self.ragged, STRETCH, self.task.poly + k, sort.addressing) for k in (0, 1)]
        self.first, self.count, self.base, self.span, self.others = (variable(int64) for _ in range(5))
        self.row = Axis(as_count(self.count))
        self.in_row = Substitution({self.batch: as_count(self.first) + self.row.poly})
        self.start = self.start_of(self.batch.poly) - as_count(self.base)
        self._keys = Local(sort.dtype, ROOM)
        self.ranks, self.indices, self.found = (Local(int32, ROOM) for _ in range(3))

    def start_of(self, row: Int) -> Int:
        return self.sort.addressing.start(self.ragged, row)

    def key(self, place: Int) -> Expr:
        return self._keys(place + WHOLE)

    def by_row(self, *body: Statement) -> Loop:
        return Loop(self.row, ir.substituted(body, self.in_row))

    def find(self) -> list[Statement]:
        """Leaves out a last row that there is no room for."""
        first, stop = self.rows
        last = as_count(expr.from_index(stop - 1).call("maximum", 0))
        overlong = expr.from_index(self.start_of(stop) - self.start_of(last)).gt(FEW)
        return [
            assign(self.first, expr.from_index(first)),
            assign(self.others, overlong),
            assign(self.count, (expr.from_index(stop - first) - self.others).call("maximum", 0)),
            assign(self.base, expr.from_index(self.start_of(first))),
            assign(self.span, expr.from_index(self.start_of(first + self.row.extent)) - self.base),
        ]

    def load(self) -> Statement:
        each = Axis(as_count(self.span))
        key = expr.substitute(self.sort.key(self.sort.along.poly), self.packing(self.sort.along, each))
        return assign(self.key(each.poly), key, each)

    def packing(self, axis: Axis, each: Axis) -> Substitution:
        """The batch and a ragged axis, in terms of an axis over these rows' elements."""
        addressing = self.sort.addressing
        position = addressing.start(axis.ragged, as_count(self.first)) + each.poly
        row = addressing.row_of(axis.ragged, position)
        return Substitution({self.batch: row, axis: position - addressing.start(axis.ragged, row)})

    def rank_tiny_rows(self) -> list[Statement]:
        """Ranks the keys that have no rank yet."""
        head, (run, lane, place) = Axis(TINY), in_runs(as_count(self.span))
        rank, key = number(place), self.key(place)
        for step in range(1, TINY):
            rank += (self.indices(place + step).ge(step) & self.key(place + step).lt(key)).cast(int32)
            rank -= (self.indices(place).ge(step) & key.lt(self.key(place - step))).cast(int32)
        return [
            self.by_row(assign(self.indices(self.start + head.poly), number(head.poly), head)),
            assign(self.indices(as_count(self.span) + head.poly), 0, head),
            Loop(
                run,
                (assign(self.ranks(place), self.ranks(place).lt(0).where(rank, self.ranks(place)), lane),),
            ),
        ]

    def rank_row(self, most: Expr) -> list[Statement]:
        """The keys of a row longer than `most` stay where they are, and `others` notes it."""
        start, size, compared = (variable(int64) for _ in range(3))
        run, lane, index = in_runs(as_count(size))
        lower = rank_in_run(lambda at: self.key(as_count(start) + at), as_count(compared), run, lane)
        lower += compared.eq(0).where(number(lane.poly), 0)
        rank = number(index).lt(size.cast(int32)).where(start.cast(int32) + lower, -1)
        place = as_count(start) + index
        writes = assign(self.ranks(place), rank, lane), assign(self.indices(place), number(index), lane)
        return [
            assign(start, expr.from_index(self.start)),
            assign(size, expr.from_index(self.sort.size)),
            assign(compared, size.le(most).where(size, 0)),
            assign(self.others, self.others | size - compared),
            Loop(run, writes),
        ]

    def clear(self) -> Loop:
        run, lane, index = in_runs(as_count(self.span))
        return Loop(run, (assign(self.ranks(index), -1, lane),))

    def place(self) -> Statement:
        i = Axis(as_count(self.span))
        return assign(self.found(self.ranks(i.poly)), self.indices(i.poly), i)

    def write(self) -> list[Statement]:
        sort, entry, first = self.sort, self.sort.entry, as_count(self.first)
        if not entry.ragged:
            found = sort.if_there(entry.poly, self.found(self.start + as_count(sort.first) + entry.poly))
            return [sort.result(entry.poly, found, entry, self.row).substituted(self.in_row)]
        base, stop, start = (
            sort.addressing.start(entry.ragged, row)
            for row in (first, first + self.row.extent, self.batch.poly)
        )
        each, source, target, lane = Axis(stop - base), variable(int64), variable(int64), Axis(WHOLE)

        def copy(first: Int) -> Statement:
            return assign(
                self.ranks(as_count(target) + first + lane.poly),
                self.found(as_count(source) + first + lane.poly),
                lane,
            )

        run, origin = Axis((sort.count - 1) // WHOLE), variable(int64)
        closing = self.by_row(
            assign(source, expr.from_index(self.start)),
            assign(target, expr.from_index(start) - origin),
            copy(0),
            Loop(run, (copy((run.poly + 1) * WHOLE),)),
        )
        packed = self.found if sort.whole else self.ranks  # which by now holds each row's leading entries
        writing = sort.result(entry.poly, packed(each.poly), each).substituted(self.packing(entry, each))
        return [writing] if sort.whole else [assign(origin, expr.from_index(base)), closing, writing]


def kernel(sort: Sort, alone: Sequence[Statement]) -> Kernel:
    """`alone` sorts any row, and gets those that are not short."""
    stretch, size = _Stretch(sort), expr.from_index(sort.size)
    least, most = variable(int64), variable(int64)
    few_wanted = sort.entry.ragged and not sort.whole
    limit = (
        expr.from_index(sort.entry.longest).le(WHOLE).where(most.constant(THINNED), FEW)
        if few_wanted
        else FEW
    )
    longest = expr.reduce("maximum", stretch.row, expr.substitute(size, stretch.in_row))
    together = [
        stretch.load(),
        assign(least, stretch.span.le(stretch.count * (TINY - 2)).where(least.constant(TINY), 0)),
        *when(least.gt(0), stretch.clear()),
        *when(longest.gt(least), stretch.by_row(*when(size.gt(least), *stretch.rank_row(most)))),
        *when(least.gt(0), *stretch.rank_tiny_rows()),
        stretch.place(),
        *stretch.write(),
    ]
    body = [
        *stretch.find(),
        assign(most, limit),
        assign(most, (stretch.span * 4).le(stretch.count * most * 3).where(most, -1)),
        *when(most.ge(0), *together),
        assign(
            stretch.count,
            (most.lt(0) | stretch.others.ne(0)).where(expr.from_index(stretch.rows[1] - stretch.rows[0]), 0),
        ),
        stretch.by_row(*when(size.gt(most), *alone)),
    ]
    return Kernel((stretch.task,), tuple(body), sort.work)
