"""The loops of reductions."""

from __future__ import annotations

import functools
from dataclasses import replace

from lissom.backends.cpu import vectorise
from lissom.backends.cpu.arithmetic import constant
from lissom.backends.cpu.builder import Carried, Value
from lissom.backends.cpu.dots import Dots
from lissom.backends.cpu.values import Site
from lissom.compiler import axes, expr
from lissom.compiler.expr import Expr
from lissom.shapes import algebra
from lissom.shapes.algebra import Substitution
from lissom.shapes.dtypes import float32, float64


class Loops(Dots):
    def reduce(self, value: Expr, site: Site) -> list[Value]:
        how, axis = value.detail
        beside = site.along in value.free
        if beside and value.kind == "dot":
            return self.dot(value, site)
        along_itself = not beside and vectorise.runs_along_itself(value, self.lanes)
        block = 1024 if along_itself else 256
        if (
            value.kind == "reduce"
            and how == "add"
            and value.dtype is float32
            and (axis.bound or 1 << 20) > 2 * block
        ):
            return self.values(_in_blocks(value, block), site)
        return self.accumulate(value, site, along_itself)

    def accumulate(self, value: Expr, site: Site, along_itself: bool) -> list[Value]:
        """The reduction as one loop."""
        (how, axis), beside = value.detail, site.along in value.free
        if along_itself:
            vectors = min(vectorise.vectors_at_once(_terms(value), 4), (axis.bound or 1 << 20) // self.lanes)
            is_short = (axis.bound or 1 << 20) <= vectorise.TOGETHER * self.lanes
            totals = self.partial_totals(value, site, 1 if is_short else vectors)
            return [self.across(how, total) for total in totals]
        start = constant(expr.identity(how, value.dtype).detail, value.dtype, self.lanes if beside else 1)
        inner = site if beside else replace(site, along=None, tail=None, values={})
        span, starts = (0, self.integer(axis.extent, site)), [start] * len(site.points)
        step = functools.partial(self._step, value, False)
        prepare = functools.partial(self._look_ahead, value)
        return self.sweep(axis, span, inner, _terms(value), step, starts, 0, prepare)[1]

    def partial_totals(self, value: Expr, site: Site, vectors: int) -> list[Value]:
        """For each point, a vector whose lanes remain to be combined. Vectors run along the reduction."""
        (how, axis), terms, count = value.detail, _terms(value), len(site.points)
        starts = [constant(expr.identity(how, value.dtype).detail, value.dtype, self.lanes)] * count * vectors
        step = functools.partial(self._step, value, True)
        totals = self.sweep_vectors(axis, site, terms, step, vectors, starts)
        return [self._fold(how, totals[point * vectors :][:vectors]) for point in range(count)]

    def _step(self, value: Expr, along_itself: bool, site: Site, totals: Carried) -> Carried:
        terms = zip(*[self.values(operand, site) for operand in _terms(value)], strict=True)
        totals, apart = list(totals), len(totals) // len(site.points)  # a tail adds to each point's first
        for place, term in zip(range(0, len(totals), apart), terms, strict=True):
            old = totals[place]
            new = self.apply("fma", *term, old) if len(term) == 2 else self.apply(value.detail[0], old, *term)
            totals[place] = self.apply("where", site.tail, new, old) if along_itself and site.tail else new
        self._look_ahead(value, site)
        return totals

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
            if not (isinstance(steps[1], int) and abs(steps[1]) * size <= 512):
                # The same row of the next strip of columns.
                strip = len(site.points) * self.lanes * size
                for distance in range(strip, 2 * strip, 64):
                    self.prefetch(self.places(load.detail, load.index, site)[0].pointer, distance)


def _terms(reduction: Expr) -> list[Expr]:
    """What is reduced, or the two factors of a sum of products."""
    terms = [arg.cast(reduction.dtype) for arg in reduction.args[:2]]
    is_product = reduction.detail[0] == "add" and len(terms) == 1 and terms[0].kind == "mul"
    return list(terms[0].args) if is_product else terms


def _in_blocks(total: Expr, size: int) -> Expr:
    """A long float32 sum as a float64 sum of short ones, whose error does not grow with the length."""
    block, within, index = axes.blocks(total.detail[1].extent, size)
    part = expr.reduce("add", within, expr.substitute(total.args[0], Substitution({total.detail[1]: index})))
    return expr.reduce("add", block, part.cast(float64)).cast(float32)
