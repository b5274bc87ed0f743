"""Loops along an axis, a point or some vectors at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from lissom.backends.cpu import vectorise
from lissom.backends.cpu.arithmetic import constant, lane_numbers
from lissom.backends.cpu.builder import Carried, Integer, Value
from lissom.backends.cpu.values import Site, Values
from lissom.compiler.expr import REDUCTIONS, Axis, Expr
from lissom.shapes import algebra
from lissom.shapes.dtypes import int32, int64


class Sweeps(Values):
    def hoist(self, roots: Iterable[Expr], axis: Axis, site: Site) -> None:
        """Computes now whatever under `roots` does not change along `axis`."""
        pending = list(roots)
        seen = set(pending)
        while pending:
            part = pending.pop()
            if axis not in part.free:
                self.values(part, site)
                continue
            if (
                part.kind == "load"
                and algebra.stride(vectorise.flat_index(part.detail, part.index), axis) is not None
            ):
                self.places(part.detail, part.index, site.at(axis, 0))  # shared with the loop's own
            if part.kind not in REDUCTIONS:  # its loop may not run, and then its loads must not either
                fresh = [child for child in part.children if child not in seen]
                seen.update(fresh)
                pending += fresh

    def sweep(
        self,
        axis: Axis,
        span: tuple[Integer, Integer],
        site: Site,
        roots: Sequence[Expr],
        body: Callable[[Site, Carried], Carried],
        carried: Sequence[Value] = (),
        vectors: int = 0,
        prepare: Callable[[Site], None] = lambda _: None,
    ) -> tuple[Integer, Carried]:
        """A loop along `axis` over as much of `span` as whole steps of `vectors` vectors cover. With none it
        steps by one; with -1 it finishes the span in single, masked vectors."""
        start, stop = span
        step = self.lanes * abs(vectors) or 1
        if vectors:
            site = replace(site.spread(axis, range(0, step, self.lanes)), along=axis, tail=None, turning=axis)
        else:
            site = replace(site, values=dict(site.values), turning=axis)

        def turn(position: Integer, values: Carried) -> Carried:
            inner = site.at(axis, position)
            left = self.add(stop, self.mul(position, -1))
            if vectors < 0 and not (isinstance(left, int) and left >= step):
                count = self.cast(
                    self.apply("minimum", Value(str(left), int64), constant(step, int64)), int32
                )
                inner.tail = self.apply("lt", lane_numbers(int32, step), count)
            return body(inner, values)

        def before() -> None:
            self.hoist(roots, axis, site)
            prepare(site.at(axis, 0))

        limit = stop if vectors < 0 else self.add(stop, 1 - step)
        return self.loop(start, limit, step, turn, carried, before)

    def sweep_vectors(
        self,
        axis: Axis,
        site: Site,
        roots: Sequence[Expr],
        body: Callable[[Site, Carried], Carried],
        vectors: int,
        carried: Sequence[Value] = (),
    ) -> Carried:
        """Covers `axis` in vectors, `vectors` at a time while they last."""
        stop = self.integer(axis.extent, site)
        position: Integer = 0
        if not axis.bound or axis.bound >= vectors * self.lanes:
            position, carried = self.sweep(axis, (0, stop), site, roots, body, carried, vectors)
        if isinstance(stop, int) and isinstance(position, int) and stop - position >= 2 * self.lanes:
            position, carried = self.sweep(axis, (position, stop), site, roots, body, carried, 1)
        return self.sweep(axis, (position, stop), site, roots, body, carried, -1)[1]
