"""Reads and writes at places that are themselves read from memory, and sums over bags of such reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from lissom.backends.cpu import streams
from lissom.backends.cpu.arithmetic import constant
from lissom.backends.cpu.builder import Carried, Integer, Value
from lissom.backends.cpu.narrow import SHORT
from lissom.backends.cpu.transposes import Transposes
from lissom.backends.cpu.values import Site
from lissom.compiler import expr
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.listing import subscript
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import int64

AHEAD = 16  # lookups whose memory is on its way
LINE = 64  # bytes
CACHED = 1 << 15  # an array of a fixed size up to this many bytes stays in the cache
FEW = 64  # up to this many looked-up numbers are added one by one, as gathering a vector costs more


class Lookups(Transposes):
    wanted = streams.Wanted()  # by the statement that is being written

    def _compute(self, value: Expr, site: Site) -> list[Value]:
        if value.kind == "load":
            self.fetch_ahead(value.detail, value.index, site)
            if value.detail in self.wanted.inputs and not subscript(*value.index):
                self.prefetch_lines(value.detail, value.index, site, streams.AHEAD)
            elif self._is_uneven_stream(value, site):
                self.prefetch_lines(value.detail, value.index, site, streams.NEAR)
        return super()._compute(value, site)

    def _is_uneven_stream(self, load: Expr, site: Site) -> bool:
        """Whether it reads rows that may end in a masked vector, which the processor foresees badly."""
        along = site.along
        if not along or site.rows or load.detail.local or subscript(*load.index):
            return False
        has_rows = any(isinstance(symbol, Axis) and symbol is not along for symbol in load.free)
        return has_rows and not (isinstance(along.extent, int) and along.extent % self.lanes == 0)

    def fetch_ahead(self, array: Array, index: tuple[Int, ...], site: Site) -> None:
        """For a run of elements at `subscripts[i]`, prefetches that of a later `i`, in whichever bag."""
        if array.local or not site.along:
            return
        found = subscript(*index)
        if not found or site.along in found.free:
            return
        (place,), count = found.index, sizes.numel(array.shape)
        moves = any(isinstance(axis, Axis) and algebra.stride(place, axis) == 1 for axis in found.free)
        if not moves or (isinstance(count, int) and count * array.dtype.itemsize <= CACHED):
            return
        last = sizes.numel(found.detail.shape) - 1
        later = expr.load(found.detail, (algebra.minimum(place + AHEAD, last),))
        ahead = expr.to_index(expr.swapped(expr.from_index(index[0]), found, later))
        self.prefetch_lines(array, (ahead,), site, 0)

    def prefetch_lines(self, array: Array, index: tuple[Int, ...], site: Site, distance: int) -> None:
        """Once for each cache line that the points' vectors cover, if they are runs of memory."""
        if not site.along or algebra.stride(index[0], site.along) != 1:
            return
        step = max(LINE // (self.lanes * array.dtype.itemsize), 1)
        for place in self.places(array, index, site)[::step]:
            self.prefetch(place.pointer, distance)

    def sweep_vectors(
        self,
        axis: Axis,
        site: Site,
        roots: Sequence[Expr],
        body: Callable[[Site, Carried], Carried],
        vectors: int,
        carried: Sequence[Value] = (),
    ) -> Carried:
        """Each step along the features walks a bag again, and a masked one is slow to store. So where
        their number is a run-time size, the steps halve until less than a vector is left."""
        walks = any(map(_is_bag, expr.walk(*roots, into_reductions=False)))
        if isinstance(axis.extent, int) or carried or not walks:
            return super().sweep_vectors(axis, site, roots, body, vectors, carried)
        position: Integer = 0
        stop = self.integer(axis.extent, site)
        for count in (*(count for count in (8, 4, 2, 1) if count <= 2 * vectors), -1):
            position, _ = self.sweep(axis, (position, stop), site, roots, body, (), count)
        return []

    def reduce(self, value: Expr, site: Site) -> list[Value]:
        """Most ragged rows are short. Their sums take a plain loop, and skip what only pays on a long one."""
        beside = value.kind == "reduce" and value.detail[1].ragged and site.along in value.free
        if not ((beside or _is_bag(value)) and value.detail[0] == "add"):
            return super().reduce(value, site)
        most = SHORT if site.along in value.free else FEW
        extent = Value(str(self.integer(value.detail[1].extent, site)), int64)
        long, whole = self.apply("lt", constant(most, int64), extent), super().reduce
        short = self.apply("not", long)
        blank = [constant(0, value.dtype, self.lanes if site.along in value.free else 1)] * len(site.points)
        totals = self.when(short.name, lambda: self.accumulate(value, _fork(site), False), blank)
        return self.when(long.name, lambda: whole(value, _fork(site)), totals)


def _fork(site: Site) -> Site:
    """The site inside a branch, whose values must not be used after it."""
    return replace(site, values=dict(site.values))


def _is_bag(value: Expr) -> bool:
    """Whether this reduces a ragged row of looked-up values."""
    if value.kind != "reduce" or not value.detail[1].ragged:
        return False
    loads = [part for part in expr.walk(*value.args, into_reductions=False) if part.kind == "load"]
    return any(value.detail[1] in found.free for load in loads if (found := subscript(*load.index)))
