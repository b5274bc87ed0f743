"""Stable sorting as tile programs. How a line is sorted follows from its length, as the kernel runs.

- Short ragged rows go many at a time, in their packed order (`sort_short.py`).
- Short lines that lie side by side are compared in the lanes of vectors (here).
- A very long line is shared among tasks (`sort_long.py`).
- Any other is sorted on its own (`sort_lines.py`).
"""

from __future__ import annotations

import functools

from lissom.compiler import expr, ir, sort_long, sort_short
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement
from lissom.compiler.locals import Local, as_count, assign, variable, when
from lissom.compiler.lowering import Stage
from lissom.compiler.sort_lines import FEW, WHOLE, Line
from lissom.compiler.sort_parts import LANES, Sort
from lissom.shapes import algebra
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import int32, int64


class _Tile:
    """The keys of up to `FEW` elements of lines that lie side by side, and the indices of their ranks."""

    def __init__(self, sort: Sort) -> None:
        self.sort, (self.lane,), self.i = sort, sort.lanes, Axis(sort.size)
        self.keys, self.found = Local(sort.dtype, FEW, LANES), Local(int32, FEW, LANES)

    def key(self, place: Int | Expr) -> Expr:
        return self.keys(place, self.lane.poly)

    def compare_pairs(self) -> Loop:
        i, lane = self.i, self.lane
        before, after, key = Axis(i.poly), Axis(self.sort.size - i.poly - 1), self.key(i.poly)
        passed = expr.reduce("add", before, key.lt(self.key(before.poly)).cast(int32))
        passing = expr.reduce("add", after, self.key(i.poly + 1 + after.poly).lt(key).cast(int32))
        index, rank = expr.from_index(i.poly).cast(int32), Local(int32, LANES)(lane.poly)
        placing = assign(self.found(rank, lane.poly), index, lane)
        return Loop(i, (assign(rank, index - passed + passing, lane), placing))

    def pick(self) -> list[Statement]:
        """Finds the least key again and again. One that is taken becomes the greatest, with no index."""
        sort, i, lane, indices = self.sort, self.i, self.lane, Local(int32, FEW, LANES)
        turn, least = Axis(as_count(sort.needed)), Local(sort.dtype, LANES)(lane.poly)
        index, found = indices(i.poly, lane.poly), self.found(turn.poly, lane.poly)
        taking = (
            assign(self.key(found), int(sort.dtype.highest)),
            assign(indices(found, lane.poly), int(int32.highest)),
        )
        picking = (
            assign(least, expr.reduce("minimum", i, self.key(i.poly)), lane),
            assign(
                found, expr.reduce("minimum", i, self.key(i.poly).eq(least).where(index, int32.highest)), lane
            ),
            Loop(lane, taking),
        )
        return [assign(index, expr.from_index(i.poly), i, lane), Loop(turn, picking)]

    def body(self) -> list[Statement]:
        sort, entry, ranking = self.sort, Axis(self.sort.count), [self.compare_pairs()]
        found = sort.if_there(entry.poly, self.found(as_count(sort.first) + entry.poly, self.lane.poly))
        picks = expr.from_index(sort.size).gt(sort.needed * 4)
        return [
            assign(self.key(self.i.poly), sort.key(self.i.poly), self.i, self.lane),
            *(ranking if sort.whole else (*when(picks, *self.pick()), *when(~picks, *ranking))),
            sort.result(entry.poly, found, entry, self.lane),
        ]


def _all_of_each(sort: Sort, line: Line, room: Int) -> list[Statement]:
    i, (key, staging) = Axis(sort.size), sort.staged(sort.key, sort.size, room)
    body = [*line.load(key, sort.size), assign(line.first, 0), *line.sort(None, sort.along.bound)]
    if not sort.lanes:
        return [*body, sort.result(i.poly, line.found(i.poly), i)]
    found = functools.partial(Local(int32, LANES, room + WHOLE), sort.lanes[0].poly)
    each = ir.loops(sort.lanes, [*body, assign(found(i.poly), line.found(i.poly), i)])
    return [*staging, *each, sort.results(sort.size, 0, found)]


def _one_by_one(sort: Sort, is_long: Expr, room: Int) -> list[Statement]:
    line = Line(sort.dtype, room)
    if sort.whole:
        return when(~is_long, *_all_of_each(sort, line, room))
    skim, wanted, count = sort.skim(sort.key, sort.size), variable(int64), expr.from_index(sort.count)
    counting = assign(
        wanted, (expr.from_index(sort.size) - sort.first).call("minimum", count).call("maximum", 0)
    )
    entry, lacking = Axis(as_count(wanted)), Axis(sort.count - as_count(wanted))
    body = [
        counting,
        *skim.load(line),
        assign(line.first, sort.first.call("minimum", line.size)),
        *line.sort(wanted, sort.along.bound),
        sort.result(entry.poly, line.found(entry.poly), entry),
    ]
    beyond = sort.result(as_count(wanted) + lacking.poly, expr.const(-1, int64), lacking)
    return [
        *ir.loops(sort.lanes, [counting, beyond]),
        *when(~is_long, *skim.prepare(), *ir.loops(sort.lanes, body)),
    ]


def kernels(stage: Stage, addressing: Addressing) -> list[Kernel]:
    sort = Sort(stage, addressing)
    pieces, few = sort_long.Pieces(sort), expr.from_index(sort.size).le(FEW)
    body = _one_by_one(sort, pieces.is_long, pieces.room)
    if sort.lanes and algebra.never_negative(FEW - sort.size):
        body = _Tile(sort).body()
    elif sort.lanes:
        body = [*when(few, *_Tile(sort).body()), *when(~few, *body)]
    elif sort.lines == (sort.batch,):
        return [sort_short.kernel(sort, body), *pieces.kernels()]
    return [sort.kernel(sort.lines, body, sort.work), *pieces.kernels()]
