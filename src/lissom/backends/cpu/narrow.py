"""Rows that are short beside a vector: several share one, and several are reduced together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from lissom.backends.cpu import vectorise
from lissom.backends.cpu.arithmetic import constant, lane_numbers
from lissom.backends.cpu.builder import Carried, Integer, Value
from lissom.backends.cpu.loops import Loops
from lissom.backends.cpu.values import Point, Site
from lissom.compiler import expr
from lissom.compiler.expr import Axis, Expr
from lissom.shapes.dtypes import int32, int64

SHORT = 256  # a float32 sum up to this long needs no blocks


class Narrow(Loops):
    # Several rows in a vector

    def sweep_abreast(
        self,
        rows: Axis,
        site: Site,
        roots: Sequence[Expr],
        body: Callable[[Site, Carried], Carried],
        carried: Sequence[Value] = (),
    ) -> Carried:
        """A loop along `rows`, as many at a time as a vector holds. `site` is one whole row, as a vector.

        What changes along both axes is contiguous, so it is read as if the row were longer. What changes
        along only one is read as a shorter vector, and shuffled into place.
        """
        along, lanes = site.along, range(self.lanes)
        assert along and isinstance(along.extent, int)
        width, stop = along.extent, self.integer(rows.extent, site)
        count, parts = self.lanes // width, vectorise.operands_under(roots, rows)
        fixed: dict[Expr, list[Value]] = {}

        def before() -> None:
            outer = replace(site, values=dict(site.values))
            for part in (part for part in parts if rows not in part.free):
                (value,) = self.values(part, outer)
                tiled = value.lanes > 1 and self.shuffle(value, value, [lane % width for lane in lanes])
                fixed[part] = [tiled or value]

        def turn(first: Integer, values: Carried) -> Carried:
            left = Value(str(self.add(stop, self.mul(first, -1))), int64)
            taken = self.cast(self.apply("minimum", left, constant(count, int64)), int32)
            numbers, known = lane_numbers(int32, self.lanes), {**site.known, rows: first}
            tail = self.apply("lt", numbers, self.apply("mul", taken, constant(width, int32)))
            inner, down = Site(known, along=along, tail=tail, values=dict(fixed)), Site(known, along=rows)
            for part in parts:
                if part.kind in ("load", "index") and rows in part.free and along not in part.free:
                    if part.kind == "load":
                        (place,) = self.places(part.detail, part.index, down)
                        value = self.load(place, self.apply("lt", numbers, taken))
                    else:
                        (value,) = self.values(part, down)
                    inner.values[part] = [self.shuffle(value, value, [lane // width for lane in lanes])]
            return body(inner, values)

        return self.loop(0, stop, count, turn, carried, before)[1]

    def accumulate(self, value: Expr, site: Site, along_itself: bool) -> list[Value]:
        (how, axis), along = value.detail, site.along
        is_plain = value.kind == "reduce" and along in value.free and len(site.points) == 1
        if not (along and is_plain and vectorise.rows_abreast(value.args, along, axis, self.lanes) > 1):
            return super().accumulate(value, site, along_itself)
        assert isinstance(along.extent, int)
        start = constant(expr.identity(how, value.dtype).detail, value.dtype, self.lanes)

        def step(inner: Site, totals: Carried) -> Carried:
            assert inner.tail
            new = self.apply(how, *totals, *self.values(value.args[0], inner))
            return [self.apply("where", inner.tail, new, *totals)]

        (total,) = self.sweep_abreast(axis, site, value.args, step, [start])
        width, count = along.extent, self.lanes // along.extent
        while count > 1:
            kept = (count + 1) // 2
            later = range(kept * width, kept * width + self.lanes)
            order = [lane if lane < count * width else self.lanes for lane in later]
            total, count = self.apply(how, total, self.shuffle(total, start, order)), kept
        return [total]

    # Several rows reduced together

    def reduce(self, value: Expr, site: Site) -> list[Value]:
        if not (site.along and vectorise.folds_together(value, site.along, self.lanes)):
            return super().reduce(value, site)
        return [self._by_lane(value, site, point) for point in site.points]

    def _by_lane(self, value: Expr, site: Site, point: Point) -> Value:
        """Each lane's row is reduced along itself: all together if they are whole and short, else in turn."""
        along, axis = site.along, value.detail[1]
        known = {symbol: self.add(number, point.get(symbol, 0)) for symbol, number in site.known.items()}
        assert along
        left = self.add(self.integer(along.extent, Site(known)), self.mul(known[along], -1))
        is_partial, blank = site.tail and not isinstance(left, int), constant(0, value.dtype, self.lanes)
        count = min(left, self.lanes) if isinstance(left, int) else left if is_partial else self.lanes

        def one_row(lane: Integer, results: Carried) -> Carried:
            (total,) = self.values(value, Site({**known, along: self.add(known[along], lane)}))
            here = self.apply(
                "eq", lane_numbers(int32, self.lanes), self.cast(Value(str(lane), int64), int32)
            )
            return [self.apply("where", here, total, *results)]

        def in_turn() -> Carried:
            return self.loop(0, count, 1, one_row, [blank])[1]

        def together() -> Carried:
            return [self._together(value, Site(known).spread(along, range(int(count))))]

        if is_partial or axis.bound:
            return (in_turn if is_partial else together)()[0]
        extent = Value(str(self.integer(axis.extent, Site(known))), int64)
        is_long = self.apply("lt", constant(SHORT, int64), extent)
        totals = self.when(self.apply("not", is_long).name, together, [blank])
        return self.when(is_long.name, in_turn, totals)[0]

    def _together(self, value: Expr, site: Site) -> Value:
        """Folding the points' vectors in pairs takes a third of the shuffles that folding each alone does."""
        totals = self.partial_totals(value, site, 1)
        (how, axis), size = value.detail, self.lanes  # each row has `size` lanes
        while size > 1:
            size //= 2
            low = [lane for lane in range(2 * self.lanes) if not lane & size]
            merged = []
            for a, b in zip(totals[::2], [*totals[1::2], totals[-1]], strict=False):
                total = self.shuffle(a, b, low)
                if (axis.bound or self.lanes) > size:  # else the upper halves hold nothing
                    total = self.apply(how, total, self.shuffle(a, b, [lane + size for lane in low]))
                merged.append(total)
            totals = merged
        return totals[0]
