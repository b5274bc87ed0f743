"""A dot beside the vectors: a block of totals in registers, fed a step of the inner axis at a time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from lissom.backends.cpu.arithmetic import constant
from lissom.backends.cpu.builder import Carried, Integer, Value
from lissom.backends.cpu.memory import Place
from lissom.backends.cpu.sweeps import Sweeps
from lissom.backends.cpu.values import Site
from lissom.compiler import expr, operands
from lissom.compiler.addressing import Packed
from lissom.compiler.expr import Axis, Expr
from lissom.graph import panels
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution
from lissom.shapes.dtypes import int8, int16, int32, uint8

UNROLL = panels.STREAMS
MANY_ROWS = 24
BLOCKS_AHEAD = 3
LINE = 64  # bytes in a cache line

# x86's instructions, by the lanes of their int32 results.
_PAIRS = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}
_BYTE_PAIRS = {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}

Step = Callable[[Expr, Expr, Site, Value], Value]  # a point's total after one more step of two operands
Prefetch = Callable[[Integer], object]  # given the number of the turn


class Dots(Sweeps):
    def dot(self, value: Expr, site: Site) -> list[Value]:
        for hint in value.args[2 + bool(operands.run_of(value)) :]:
            for pointer in dict.fromkeys(
                place.pointer for place in self.places(hint.detail, hint.index, site)
            ):
                self.prefetch(pointer, 0)
        if operands.group_of(value) > 1:
            return self._in_groups(value, site)

        def step(a: Expr, b: Expr, point: Site, total: Value) -> Value:
            return self.apply("fma", *self.values(a, point), *self.values(b, point), total)

        sides = [operand.cast(value.dtype) for operand in value.args[:2]]
        start = [constant(0, value.dtype, self.lanes)] * len(site.points)
        return self._feed(value.detail[1], sides, step, start, site, self._prefetcher(value, site))

    def _feed(
        self,
        axis: Axis,
        sides: Sequence[Expr],
        step: Step,
        start: Carried,
        site: Site,
        fetch: Prefetch | None,
    ) -> Carried:
        """The totals after every step along `axis`."""
        count = len(start)
        # A few totals would each wait on their own last step, so steps take turns among several copies.
        copies = (UNROLL if count <= 2 else 2 if count <= 4 else 1) if fetch else 1
        totals = start + [constant(0, start[0].dtype, start[0].lanes)] * (count * (copies - 1))

        next_rows = self._row_prefetcher(axis, sides, site)

        def turns(turn: Axis, first: Int, unroll: int, totals: Carried) -> Carried:
            places = (Substitution({axis: first + turn.poly * unroll + extra}) for extra in range(unroll))
            steps = [[expr.substitute(side, place) for side in sides] for place in places]

            def body(inner: Site, totals: Carried) -> Carried:
                totals = list(totals)
                for number, (a, b) in enumerate(steps):
                    # Point by point, so that each operand is used as soon as it is loaded.
                    for place, point in enumerate(inner.points, number % copies * count):
                        totals[place] = step(a, b, replace(inner, points=[point], values={}), totals[place])
                for ask in (fetch, next_rows) if unroll > 1 else ():
                    if ask:
                        ask(inner.known[turn])
                return totals

            roots = [side for pair in steps for side in pair]
            return self.sweep(turn, (0, self.integer(turn.extent, site)), site, roots, body, totals)[1]

        done: Int = 0
        if count >= 8 or fetch:  # a full block is bound by instructions when a core is shared
            whole = algebra.maximum(axis.extent // UNROLL, 0)
            totals, done = turns(Axis(whole), 0, UNROLL, totals), whole * UNROLL
        totals = turns(Axis(axis.extent - done), done, 1, totals)
        return [self._fold("add", totals[point::count]) for point in range(count)]

    def _row_prefetcher(self, axis: Axis, sides: Sequence[Expr], site: Site) -> Prefetch | None:
        """Fetches rows of the first operand that lie end to end, some blocks ahead: the processor does not
        foresee so many short streams. Rows that meet many columns are nearly always in the cache."""
        load, other = map(operands.stored, sides)
        if not (load and site.rows and site.rows[1] > 3) or load.detail.local:
            return None
        if other and isinstance(other.detail, Packed):
            columns = other.detail.shape[1]
            if not isinstance(columns, int) or columns > 2 * other.detail.panel[0]:
                return None
        row, count = next(iter(site.points[0])), site.rows[1]
        apart, along = (algebra.stride(load.index[0], part) for part in (row, axis))
        if not isinstance(along, int) or apart != along * axis.extent:
            return None
        origin = self.places(load.detail, expr.substitute(load, Substitution({axis: 0})).index, site)[0]
        ahead = self.offset(origin.pointer, load.dtype, self.integer(apart * count * BLOCKS_AHEAD, site))
        ahead, pace = self.op(f"freeze ptr {ahead}"), UNROLL * count * along * load.dtype.itemsize

        def fetch(turn: Integer) -> None:
            at = self.offset(ahead, uint8, self.mul(turn, pace))
            for line in range(0, pace, LINE):
                self.prefetch(at, line)

        return fetch

    def _prefetcher(self, dot: Expr, site: Site) -> Prefetch | None:
        """Fetches the next panel of a packed weight, a share with each block of rows that reads this one.
        A small share is asked for at once, and a large one turn by turn. A lone block needs no help."""
        load, axis = operands.stored(dot.args[1]), dot.detail[1]
        if not (load and isinstance(load.detail, Packed) and site.rows):
            return None
        (first, count, total), panel, shape = site.rows, load.detail.panel, load.detail.shape
        if count <= 3:  # beside a fuller block, it would have been evened out
            return lambda _: None
        size = load.dtype.itemsize
        width = panel[0] * panel[1] * size  # of a step, in bytes
        share = self.op(f"udiv i64 {width * 256}, {total}")  # bytes for each row and turn, times 256
        turns = self.integer(axis.extent // (UNROLL * panel[1]), site)
        start, stop = (
            self.op(f"lshr i64 {self.mul(self.mul(share, row), turns)}, 8")
            for row in (first, self.add(first, count))
        )
        origin = self.places(load.detail, expr.substitute(load, Substitution({axis: 0})).index, site)[0]
        pointer = self.offset(
            origin.pointer, uint8, self.integer(panels.length(shape[0], panel) * width, site)
        )
        pointer = self.op(f"freeze ptr {pointer}")
        apart = self.integer(panels.start_of(1, 0, shape, panel) * size, site)

        def lines(distance: Integer, span: int = LINE) -> Carried:
            at = self.offset(pointer, uint8, distance)
            for stream, line in itertools.product(range(UNROLL), range(0, span, LINE)):
                self.prefetch(at, self.add(self.mul(apart, stream), line))
            return []

        many = self.op(f"icmp sgt i64 {total}, {MANY_ROWS}")
        self.when(many, lambda: self.loop(start, stop, LINE, lambda distance, _: lines(distance))[1])
        few = self.op(f"icmp ult i64 {self.add(total, -count - 1)}, {MANY_ROWS - count}")
        pace = self.op(f"lshr i64 {self.add(self.mul(share, count), 255)}, 8")
        return lambda turn: self.when(few, lambda: lines(self.add(start, self.mul(turn, pace)), width))

    # Integers, in groups that fill 32 bits

    def _in_groups(self, dot: Expr, site: Site) -> Carried:
        axis, group, run = dot.detail[1], operands.group_of(dot), operands.run_of(dot)
        runs, steps = Axis(axis.extent // run if run else 1), Axis((run or axis.extent) // group)
        numbering = Substitution({axis: runs.poly * run + steps.poly * group})
        sides = [
            expr.substitute(operands.stored(side) or side, numbering) for side in dot.args[: 2 + bool(run)]
        ]
        kind, fetch = int16 if group == 2 else int8, self._prefetcher(dot, site)
        zeros = [constant(0, int32, self.lanes)] * len(site.points)

        def columns(load: Expr, point: Site) -> Value:
            (place,) = self.places(load.detail, load.index, point)
            return self.cast(self.load(Place(place.pointer, load.dtype, self.lanes * group, 1), None), kind)

        def step(a: Expr, b: Expr, point: Site, total: Value) -> Value:
            (place,) = self.places(a.detail, a.index, point)
            word = self.widen(self.load(Place(place.pointer, int32, 1, 0), None, aligned=False), self.lanes)
            if group == 4 and (a.dtype is uint8) != bool(run):
                word = self.apply("xor", word, constant(0x80808080, int32))
            return self._settled(self._multiply_add(self.bitcast(word, kind), columns(b, point), total))

        if not run:
            return self._feed(steps, sides, step, zeros, site, fetch)
        short, sums_load = self.machine.byte_dots == "short", sides.pop()

        def one_run(inner: Site, totals: Carried) -> Carried:
            start = []
            for point, total in zip(inner.points, totals, strict=True):
                sums = self.bitcast(columns(sums_load, replace(inner, points=[point], values={})), int16)
                start.append(
                    self.apply("shl", sums, constant(7, int16))  # this may wrap, and the run wrap back
                    if short
                    else self._multiply_add(sums, constant(128, int16, sums.lanes), total)
                )
            before = self.mul(inner.known[runs], run // (group * UNROLL))
            later = fetch and (lambda turn: fetch(self.add(before, turn)))
            results = self._feed(steps, sides, step, start, inner, later)
            if not short:
                return results
            ones = constant(1, int16, 2 * self.lanes)
            return [
                self._multiply_add(part, ones, total) for part, total in zip(results, totals, strict=True)
            ]

        return self.sweep(runs, (0, self.integer(runs.extent, site)), site, (), one_run, zeros)[1]

    def _settled(self, total: Value) -> Value:
        """Hides a total from LLVM, which would regroup integer sums into trees and run out of registers."""
        register = "v" if self.lanes == 16 else "x" if self.machine.triple.startswith("x86") else "w"
        return total._replace(
            name=self.op(f'call {total.type} asm sideeffect "", "={register},0"({total})', False)
        )

    def _multiply_add(self, a: Value, b: Value, total: Value) -> Value:
        """`total`, plus in each of its lanes the products of the lanes of `a` and `b` that lie there."""
        if self.machine.byte_dots == "signed":
            return total._replace(
                name=self.call(total.type, "llvm.aarch64.neon.sdot.v4i32.v16i8", total, a, b)
            )
        if self.machine.byte_dots == "offset":
            name = f"llvm.x86.avx512.{'vpdpwssd' if a.dtype is int16 else 'vpdpbusd'}.{32 * self.lanes}"
            return total._replace(
                name=self.call(total.type, name, total, self.bitcast(a, int32), self.bitcast(b, int32))
            )
        name = (_PAIRS if a.dtype is int16 else _BYTE_PAIRS)[self.lanes]
        return self.apply("add", total, total._replace(name=self.call(total.type, f"llvm.x86.{name}", a, b)))
