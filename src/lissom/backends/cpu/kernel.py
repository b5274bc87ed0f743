"""Lowers a kernel to an LLVM module with one function:

    void kernel(i64* frame, i64* slots, i64 first_task, i64 stop_task, i8* scratch)

Parameter `n` is `frame[slots[n]]`, and `scratch` is the calling thread's room for local arrays.
"""

from __future__ import annotations

from collections.abc import Sequence

from lissom.backends.cpu import vectorise
from lissom.backends.cpu.builder import Carried, Integer, Value, scalar_type
from lissom.backends.cpu.machine import Machine
from lissom.backends.cpu.memory import ZEROS
from lissom.backends.cpu.values import Site, Values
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
    width = f'"min-legal-vector-width"="{32 * machine.lanes}" "prefer-vector-width"="{32 * machine.lanes}"'
    head = f"define void @kernel(ptr %frame, ptr %slots, i64 %first, i64 %stop, ptr %scratch) nounwind {width} {{"
    return "\n".join([ZEROS, head, "entry:", *writer.lines, "ret void", "}", *writer.declarations])


class _Writer(Values):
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
        for statement in body:
            with self.scope():  # no load is shared past a store
                fresh = Site(site.known)
                if isinstance(statement, Loop):
                    span = (0, self.integer(statement.axis.extent, fresh))
                    self.sweep(
                        statement.axis,
                        span,
                        fresh,
                        (),
                        lambda inner, _, loop=statement: self.block(loop.body, inner),
                    )  # type: ignore[misc]
                else:
                    shape = vectorise.choose(statement, self.machine)
                    outer = [axis for axis in statement.axes if axis not in (shape.along, shape.rows)]
                    self._tile(statement, shape, outer, fresh)
        return []

    def _tile(self, store: Store, shape: vectorise.Shape, outer: Sequence[Axis], site: Site) -> Carried:
        roots = [store.value, *([store.mask] if store.mask else []), *expr.computed_in(*store.index)]
        if outer:
            innermost = len(outer) == 1 and not shape.along
            span = (0, self.integer(outer[0].extent, site))
            return self.sweep(
                outer[0],
                span,
                site,
                roots if innermost else (),
                lambda inner, _: self._tile(store, shape, outer[1:], inner),
            )[1]

        def row(site: Site) -> Carried:
            if shape.along is None:
                return self._store(store, site)
            return self.sweep_vectors(
                shape.along, site, roots, lambda inner, _: self._store(store, inner), shape.vectors
            )

        if shape.rows is None:
            return row(site)
        rows, position, stop = shape.rows, 0, self.integer(shape.rows.extent, site)
        for count in shape.row_counts:
            spread = site.spread(rows, range(count))
            position, _ = self.loop(
                position, self.add(stop, 1 - count), count, lambda i, _, at=spread.at: row(at(rows, i))
            )  # type: ignore[misc,assignment]
        return []

    def _store(self, store: Store, site: Site) -> Carried:
        values = self.values(store.value, site)
        masks = self.masks(store.array, store.index, store.mask, site)
        for place, value, mask in zip(
            self.places(store.array, store.index, site), values, masks, strict=True
        ):
            if store.how:
                wide = value.dtype.compute
                old = self.cast(self.load(place, mask, shared=False), wide)
                value = self.cast(self.apply(store.how, old, self.cast(value, wide)), value.dtype)
            self.store(place, value, mask)
        return []
