"""Loops along an axis, and the reductions made of them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from lissom.backends.cpu import vectorise
from lissom.backends.cpu.arithmetic import constant, lane_numbers
from lissom.backends.cpu.builder import Carried, Integer, Value
from lissom.backends.cpu.values import Site, Values
from lissom.compiler import axes, expr
from lissom.compiler.addressing import Packed
from lissom.compiler.expr import REDUCTIONS, Axis, Expr
from lissom.shapes import algebra
from lissom.shapes.algebra import Substitution
from lissom.shapes.dtypes import float32, float64, int32, int64, uint8

UNROLL = 4


class Loops(Values):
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
        unroll: int = 1,
        prepare: Callable[[Site], None] = lambda _: None,
    ) -> tuple[Integer, Carried]:
        """A loop along `axis` over as much of `span` as whole steps of `vectors` vectors cover. With none it
        steps by `unroll`; with -1 it finishes the span in single, masked vectors."""
        start, stop = span
        step = self.lanes * abs(vectors) or unroll
        if vectors:
            site = replace(site.spread(axis, range(0, step, self.lanes)), along=axis, tail=None, turning=axis)
        else:
            site = replace(site, values=dict(site.values), turning=axis)

        def turn(position: Integer, values: Carried) -> Carried:
            for extra in range(unroll - 1):
                values = body(site.at(axis, self.add(position, extra)), values)
            inner = site.at(axis, self.add(position, unroll - 1))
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

    def reduce(self, value: Expr, site: Site) -> list[Value]:
        how, axis = value.detail
        beside = site.along in value.free
        along_itself = not beside and vectorise.runs_along_itself(value, self.lanes)
        block = 1024 if along_itself else 256
        if (
            value.kind == "reduce"
            and how == "add"
            and value.dtype is float32
            and (axis.bound or 1 << 20) > 2 * block
        ):
            return self.values(_in_blocks(value, block), site)
        operands = [arg.cast(value.dtype) for arg in value.args]
        if how == "add" and len(operands) == 1 and operands[0].kind == "mul":
            operands = list(operands[0].args)
        count = len(site.points)

        turns: Iterator[int] = itertools.repeat(0)

        def accumulate(inner: Site, totals: Carried) -> Carried:
            # A dot is written point by point, so that each operand is used as soon as it is loaded.
            parts = (
                [replace(inner, points=[point], values={}) for point in inner.points]
                if value.kind == "dot"
                else [inner]
            )
            terms = (
                term
                for part in parts
                for term in zip(*[self.values(operand, part) for operand in operands], strict=True)
            )
            totals, step = (
                list(totals),
                len(totals) // len(inner.points),
            )  # a tail adds to each point's first total
            for place, term in zip(range(0, len(totals), step), terms, strict=True):
                old = totals[place]
                new = self.apply("fma", *term, old) if len(term) == 2 else self.apply(how, old, *term)
                totals[place] = (
                    self.apply("where", inner.tail, new, old) if along_itself and inner.tail else new
                )
            if next(turns) % 2 == 0:  # in unrolled code, every other turn is enough
                self._look_ahead(value, inner)
            return totals

        start = constant(
            expr.identity(how, value.dtype).detail, value.dtype, self.lanes if beside or along_itself else 1
        )
        if not along_itself:
            inner = site if beside else replace(site, along=None, tail=None, values={})
            stop, prepare = self.integer(axis.extent, site), functools.partial(self._look_ahead, value)
            position: Integer = 0
            totals = [start] * count
            # A full block of a dot is bound by instructions when a core is shared, so its loop is unrolled.
            for unroll in (UNROLL, 1) if value.kind == "dot" and count >= 8 else (1,):
                turns = itertools.cycle(range(unroll))
                position, totals = self.sweep(
                    axis, (position, stop), inner, operands, accumulate, totals, 0, unroll, prepare
                )
            return totals
        vectors = max(min(vectorise.vectors_at_once(operands, 4), (axis.bound or 1 << 20) // self.lanes), 1)
        totals = self.sweep_vectors(axis, site, operands, accumulate, vectors, [start] * (count * vectors))
        return [
            self.across(how, self._fold(how, totals[point * vectors :][:vectors])) for point in range(count)
        ]

    def _look_ahead(self, reduction: Expr, site: Site) -> None:
        """Prefetches for a reduction beside the vectors, whose reads the processor cannot foresee."""
        axis = reduction.detail[1]
        for load in expr.walk(*reduction.args, into_reductions=False) if site.along in reduction.free else ():
            if load.kind != "load" or load.detail.local or site.along not in load.free:
                continue
            steps = [algebra.stride(load.index[0], other) for other in (site.along, axis) if other]
            if steps[0] != 1 or steps[1] is None:
                continue
            size = load.dtype.itemsize
            if isinstance(load.detail, Packed) and site.rows:
                # The next panel, spread evenly over all the blocks of rows that read this one.
                (first, count, total), line = site.rows, load.detail.panel * size
                share = self.op(f"udiv i64 {line * 256}, {total}")  # bytes for each row and turn, times 256
                start = self.mul(self.mul(share, first), self.integer(axis.extent, site))
                pace = self.op(f"lshr i64 {self.add(self.mul(share, count), 255)}, 8")
                ahead = self.add(
                    self.op(f"lshr i64 {start}, 8"), self.integer(load.detail.shape[0] * line, site)
                )
                pointer = self.offset(
                    self.places(load.detail, load.index, site.at(axis, 0))[0].pointer, uint8, ahead
                )
                pointer = self.offset(
                    self.op(f"freeze ptr {pointer}"), uint8, self.mul(site.known[axis], pace)
                )
                for distance in range(0, line, 128):
                    self.prefetch(pointer, distance // 2)
            elif reduction.kind == "reduce" and not (
                isinstance(steps[1], int) and abs(steps[1]) * size <= 512
            ):
                # The same row of the next strip of columns.
                strip = len(site.points) * self.lanes * size
                for distance in range(strip, 2 * strip, 64):
                    self.prefetch(self.places(load.detail, load.index, site)[0].pointer, distance)


def _in_blocks(total: Expr, size: int) -> Expr:
    """A long float32 sum as a float64 sum of short ones, whose error does not grow with the length."""
    block, within, index = axes.blocks(total.detail[1].extent, size)
    part = expr.reduce("add", within, expr.substitute(total.args[0], Substitution({total.detail[1]: index})))
    return expr.reduce("add", block, part.cast(float64)).cast(float32)
