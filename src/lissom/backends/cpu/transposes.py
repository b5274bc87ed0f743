"""Statements that write along one axis what they read along another, which is turned in registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from lissom.backends.cpu import vectorise
from lissom.backends.cpu.builder import Carried, Integer, Value
from lissom.backends.cpu.memory import Place
from lissom.backends.cpu.narrow import Narrow
from lissom.backends.cpu.values import Site
from lissom.compiler import expr
from lissom.compiler.expr import REDUCTIONS, Array, Axis, Expr
from lissom.compiler.ir import Store
from lissom.shapes import algebra
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import int64

ROWS = 4  # the shuffles of every processor work on groups of four lanes


class Crossing(NamedTuple):
    along: Axis  # the store is contiguous along this axis,
    across: Axis  # and the loads along this one
    loads: list[Expr]


def crossing(store: Store) -> Crossing | None:
    parts = list(expr.walk(store.value))
    if len(store.axes) < 2 or store.mask or any(part.kind in REDUCTIONS for part in parts):
        return None

    def step(array: Array, index: tuple[Int, ...], axis: Axis) -> Int | None:
        return algebra.stride(vectorise.flat_index(array, index), axis)

    usable = [
        axis
        for axis in store.axes
        if (axis.bound or ROWS) >= ROWS and not any(axis in algebra.free(x.extent) for x in store.axes)
    ]
    along = next((axis for axis in usable if step(store.array, store.index, axis) == 1), None)
    strided = [
        part
        for part in parts
        if along
        and part.kind == "load"
        and not part.args
        and step(part.detail, part.index, along) not in (0, 1)
    ]
    for across in usable:
        loads = [load for load in strided if step(load.detail, load.index, across) == 1]
        if along and loads:
            return Crossing(along, across, loads)
    return None


class Transposes(Narrow):
    def crossed(self, found: Crossing, site: Site, store: Callable[[Site], Carried]) -> Carried:
        along, across, loads = found
        stop, last = (
            self.integer(across.extent, site),
            Value(str(self.integer(along.extent - 1, site)), int64),
        )

        def strip(inner: Site, _: Carried) -> Carried:
            starts: dict[Expr, list[str]] = {load: [] for load in loads}
            for lane in range(self.lanes):
                position = self.add(inner.known[along], lane)
                if inner.tail:  # lanes past the end read the last row again
                    position = self.apply("minimum", Value(str(position), int64), last).name
                one = Site({**inner.known, along: position, across: 0})
                for load in loads:
                    starts[load].append(self.places(load.detail, load.index, one)[0].pointer)

            def block(first: Integer, _: Carried) -> Carried:
                here = replace(inner.spread(across, range(ROWS)).at(across, first), turning=across)
                here.values.update({load: self._turned(load, starts[load], first) for load in loads})
                return store(here)

            done, _ = self.loop(0, self.add(stop, 1 - ROWS), ROWS, block)
            return self.loop(done, stop, 1, lambda row, _: store(inner.at(across, row)))[1]

        return self.sweep_vectors(along, site, (), strip, 1)

    def _turned(self, load: Expr, starts: Sequence[str], first: Integer) -> list[Value]:
        pieces = [
            self.load(Place(self.offset(start, load.dtype, first), load.dtype, ROWS, 1), None)
            for start in starts
        ]
        while len(pieces) > ROWS:  # vector n gathers the pieces n, n + 4, n + 8 and so on
            pieces = [
                self.shuffle(pieces[low], pieces[low + ROWS], range(2 * pieces[0].lanes))
                for group in range(0, len(pieces), 2 * ROWS)
                for low in range(group, group + ROWS)
            ]

        def mixed(a: Value, b: Value, *order: int) -> Value:
            """In each group of four lanes: `order`, where 0 to 3 are from `a` and 4 to 7 from `b`."""
            groups = range(0, self.lanes, ROWS)
            return self.shuffle(
                a, b, [start + n % 4 + n // 4 * self.lanes for start in groups for n in order]
            )

        halves = [
            [mixed(pieces[pair], pieces[pair + 1], *order) for pair in (0, 2)]
            for order in ((0, 4, 1, 5), (2, 6, 3, 7))
        ]
        return [mixed(a, b, *order) for a, b in halves for order in ((0, 1, 4, 5), (2, 3, 6, 7))]
