"""Lowers a kernel to an LLVM module with one function:

    void kernel(i64* frame, i64* slots, i64 first_task, i64 stop_task, i8* scratch)

Parameter `n` is `frame[slots[n]]`, and `scratch` is the calling thread's room for local arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from lissom.backends.cpu import streams, vectorise
from lissom.backends.cpu.builder import Carried, Integer, Value, scalar_type
from lissom.backends.cpu.lookups import Lookups
from lissom.backends.cpu.machine import Machine
from lissom.backends.cpu.memory import ZEROS
from lissom.backends.cpu.transposes import Crossing, crossing
from lissom.backends.cpu.values import Site
from lissom.compiler import expr
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Loop, Statement, Store
from lissom.compiler.listing import Listing
from lissom.shapes import algebra
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import bool_, int64, uint8


def scratch_layout(listing: Listing) -> list[Int]:
    """Where each local array starts, then the bytes that they take in all."""
    starts: list[Int] = [0]
    for array in listing.locals:
        nbytes = algebra.product(vectorise.local_shape(array)) * array.dtype.itemsize
        starts.append(starts[-1] + algebra.ceildiv(nbytes, 64) * 64)
    return starts


def source(listing: Listing, machine: Machine) -> str:
    writer = _Writer(machine)
    writer.write(listing)
    head = "void @kernel(ptr %frame, ptr %slots, i64 %first, i64 %stop, ptr %scratch)"
    return "\n".join(
        [ZEROS, writer.definition(head, "void"), *writer.functions.values(), *writer.declarations]
    )


class _Writer(Lookups):
    def write(self, listing: Listing) -> None:
        site = Site({})
        for number, parameter in enumerate(listing.parameters):
            slot = self.op(f"load i64, ptr {self.offset('%slots', int64, number)}")
            where = self.offset("%frame", int64, slot)
            if isinstance(parameter, Array):
                self.pointers[parameter] = self.op(f"load ptr, ptr {where}")
            elif isinstance(parameter, Expr):
                held = int64 if parameter.dtype is bool_ else parameter.dtype
                value = Value(self.op(f"load {scalar_type(held)}, ptr {where}"), held)
                self.scalars[parameter] = self.cast(value, parameter.dtype)
            else:
                site.known[parameter] = self.op(f"load i64, ptr {where}")
        for array, start in zip(listing.locals, scratch_layout(listing), strict=False):
            if array.shape == (1,):  # a variable, which LLVM can then keep in a register
                self.pointers[array] = self.op(f"alloca [{vectorise.local_shape(array)[0]} x i64]", False)
            else:
                self.pointers[array] = self.offset("%scratch", uint8, self.integer(start, site))
        grid = [axis for axis in listing.kernel.grid if axis.extent != 1]
        site.known.update({axis: 0 for axis in listing.kernel.grid if axis not in grid})

        def task(number: Integer, _: Carried) -> Carried:
            inner = site
            for axis in reversed(grid[1:]):
                extent = self.integer(axis.extent, site)
                inner = inner.at(axis, self.op(f"urem i64 {number}, {extent}"))
                number = self.op(f"udiv i64 {number}, {extent}")
            self.block(listing.kernel.body, inner.at(grid[0], number) if grid else inner)
            return []

        self.loop("%first", "%stop", 1, task)

    def block(self, body: Sequence[Statement], site: Site) -> Carried:
        wanted = streams.wanted(body)
        for statement in body:
            self.wanted = wanted.get(id(statement), streams.Wanted())
            with self.scope():  # no load is shared past a store
                fresh = Site(site.known)
                if isinstance(statement, Loop):
                    self._each(statement.axis, fresh, (), partial(self.block, statement.body))
                elif statement.how == "fetch":
                    self._fetch(statement, statement.axes, fresh)
                elif found := crossing(statement):
                    outer = [axis for axis in statement.axes if axis not in (found.along, found.across)]
                    self._crossed_tile(statement, found, outer, fresh)
                else:
                    shape = vectorise.choose(statement, self.machine)
                    outer = [axis for axis in statement.axes if axis not in (shape.along, shape.rows)]
                    self._tile(statement, shape, outer, fresh)
        return []

    def _each(
        self, axis: Axis, site: Site, roots: Sequence[Expr], body: Callable[[Site], Carried]
    ) -> Carried:
        return self.sweep(
            axis, (0, self.integer(axis.extent, site)), site, roots, lambda inner, _: body(inner)
        )[1]

    def _fetch(self, store: Store, axes: Sequence[Axis], site: Site) -> Carried:
        if axes[1:] and isinstance(lines := axes[-1].extent, int) and lines <= 8:
            return self._fetch(store, axes[:-1], site.spread(axes[-1], range(lines)).at(axes[-1], 0))
        if axes:
            roots = [] if axes[1:] else [expr.load(store.array, store.index)]
            return self._each(axes[0], site, roots, partial(self._fetch, store, axes[1:]))
        for place in self.places(store.array, store.index, site):
            self.prefetch(place.pointer, 0)
        return []

    def _crossed_tile(self, store: Store, found: Crossing, outer: Sequence[Axis], site: Site) -> Carried:
        if outer:
            return self._each(outer[0], site, (), partial(self._crossed_tile, store, found, outer[1:]))
        return self.crossed(found, site, partial(self._store, store))

    def _tile(self, store: Store, shape: vectorise.Shape, outer: Sequence[Axis], site: Site) -> Carried:
        roots = [store.value, *([store.mask] if store.mask else []), *expr.computed_in(*store.index)]
        if outer:
            innermost = len(outer) == 1 and not shape.along
            return self._each(
                outer[0], site, roots if innermost else (), partial(self._tile, store, shape, outer[1:])
            )

        def write(site: Site, _: Carried) -> Carried:
            return self._store(store, site)

        def row(site: Site) -> Carried:
            if shape.along is None:
                return self._store(store, site)
            return self.sweep_vectors(shape.along, site, roots, write, shape.vectors)

        if shape.along and shape.rows and shape.inside:
            down = shape.rows

            def rows(site: Site, _: Carried) -> Carried:
                if shape.inside == "abreast":
                    return self.sweep_abreast(down, site, [store.value], write)
                return self._each(down, site, roots, partial(self._store, store))

            return self.sweep_vectors(shape.along, site, (), rows, shape.vectors)
        return self._row_blocks(shape.rows, shape.row_counts, site, row) if shape.rows else row(site)

    def _row_blocks(
        self, axis: Axis, counts: Sequence[int], site: Site, body: Callable[[Site], Carried]
    ) -> Carried:
        """Covers `axis` in blocks of these sizes. Given every size, it makes them as even as it can, since
        a small one waits on its accumulators: 13 rows are 5 + 4 + 4, not 6 + 6 + 1."""

        def block(count: int, first: Integer, _: Carried) -> Carried:
            return body(replace(site.spread(axis, range(count)).at(axis, first), rows=(first, count, stop)))

        position: Integer = 0
        stop, even = self.integer(axis.extent, site), len(counts) == counts[0] > 2
        blocks = self.integer(algebra.ceildiv(axis.extent, counts[0]), site)
        for count in counts:
            limit = self.add(stop, 1 - count)
            if even:
                extra = self.add(self.add(stop, self.mul(position, -1)), self.mul(blocks, 1 - count))
                taken = self.apply("minimum", Value(str(extra), int64), Value(str(blocks), int64))
                taken = self.apply("maximum", taken, Value("0", int64))
                limit, blocks = (
                    self.add(position, self.mul(taken.name, count)),
                    self.add(blocks, self.mul(taken.name, -1)),
                )
            position, _ = self.loop(position, limit, count, partial(block, count))
        return []

    def _store(self, store: Store, site: Site) -> Carried:
        self.fetch_ahead(store.array, store.index, site)
        for later in self.wanted.outputs:
            self.prefetch_lines(later.array, later.index, site, 0)
        values = self.values(store.value, site)
        masks = self.masks(store.array, store.index, store.mask, site, storing=True)
        for place, value, mask in zip(
            self.places(store.array, store.index, site), values, masks, strict=True
        ):
            if store.how:
                wide = value.dtype.compute
                old = self.cast(self.load(place, mask, shared=False), wide)
                value = self.cast(self.apply(store.how, old, self.cast(value, wide)), value.dtype)
            self.store(place, value, mask)
        return []
