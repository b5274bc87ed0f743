"""Lowers a kernel to the source of a Triton function:

    def kernel(records)

Its parameters are `HEADER`, then the listing's. They are in a record in device memory, so a launch's own
arguments never change and one CUDA graph serves all sizes. A launch may have several records, one for each
row of its grid.

Where kernels overlap, one starts early and reads its record, but touches nothing else until the one before it
has ended. CUDA promises no view of that one's writes without this wait.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Sequence

from lissom.backends.arguments import ALIGNMENT
from lissom.backends.cuda import arithmetic
from lissom.backends.cuda.tiling import Tiling
from lissom.backends.cuda.values import Site, Value, Values
from lissom.compiler import grouping, ir
from lissom.compiler.expr import Array, Expr
from lissom.compiler.ir import Loop, Statement, Store
from lissom.compiler.listing import Listing
from lissom.shapes import algebra
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import dtype, float32, float64, int32, int64

# Only the first `programs` thread blocks work. Each has its own part of `scratch`, for the local arrays that
# are not in registers. Without such arrays there is a program for each task.
HEADER = ("programs", "scratch")

ATOMICS = {
    **{("add", dtype): "add" for dtype in (int32, int64, float32, float64)},
    **{(how, dtype): how[:3] for how in ("maximum", "minimum") for dtype in (int32, int64, float32, float64)},
}


def scratch_layout(arrays: Iterable[Array]) -> tuple[dict[Array, Int], Int]:
    """Where each of these local arrays starts, and the bytes that they take in all."""
    starts: dict[Array, Int] = {}
    end: Int = 0
    for array in arrays:
        starts[array] = end
        end += (algebra.product(array.shape) * array.dtype.itemsize // ALIGNMENT + 1) * ALIGNMENT
    return starts, end


def source(listing: Listing, tiling: Tiling, overlaps: bool, tf32: bool = False) -> str:
    """If it `overlaps`, the kernel may be started before the one before it has ended."""
    writer = _Writer(tiling, tf32)
    writer.write(listing, overlaps)
    return "\n".join([*writer.combiners.values(), "@jit\ndef kernel(records):", *writer.lines, ""])


class _Writer(Values):
    def write(self, listing: Listing, overlaps: bool) -> None:
        # What threads have read and written since they last waited for one another.
        self._read: set[Array] = set()
        self._written: set[Array] = set()
        site = Site({})
        self.say("program = tl.program_id(0)")
        self.say(f"record = records + tl.program_id(1) * {len(HEADER) + len(listing.parameters)}")
        self.say("programs = tl.load(record)")
        for number, parameter in enumerate(listing.parameters, len(HEADER)):
            word = f"tl.load(record + {number})"
            if isinstance(parameter, Array):
                self._point(parameter, word)
            elif isinstance(parameter, Expr):
                held = float64 if parameter.dtype.is_floating_point else int64
                word += f".to({arithmetic.type_name(held)}, bitcast=True)"
                site.known[parameter] = self.let(arithmetic.cast(word, held, parameter.dtype))
            else:
                site.known[parameter] = self.let(word)
        self.say("if program >= programs:")
        self.say("    return")
        if overlaps:
            self.say("gdc_wait()")
            self.say("gdc_launch_dependents()")
        self._tasks(listing, site)

    def _tasks(self, listing: Listing, site: Site) -> None:
        for array in self.tiling.registers:
            zero = f"tl.full({self.tiling.shape(array)}, 0, {arithmetic.type_name(array.dtype)})"
            self.arrays[array] = self.let(zero).name
        starts, nbytes = scratch_layout(x for x in listing.locals if x not in self.tiling.registers)
        if not starts:
            self._task(listing.kernel, "program", site)
            return
        self.say(f"scratch = tl.load(record + 1) + program * {self.index(nbytes, site).name}")
        for array, start in starts.items():
            self._point(array, f"(scratch + {self.index(start, site).name})")
        tasks = self.index(algebra.product(axis.extent for axis in listing.kernel.grid), site)
        with self.loop("program", tasks.name, "programs") as task:
            self._task(listing.kernel, task.name, site)
            self._barrier()

    def _point(self, array: Array, address: str) -> None:
        pointer = f"{address}.to(tl.pointer_type({arithmetic.stored_type(array.dtype)}))"
        self.arrays[array] = self.let(f"tl.multiple_of({pointer}, 16)").name

    def _task(self, kernel: ir.Kernel, number: str, site: Site) -> None:
        for axis in reversed(kernel.grid[1:]):
            extent = f"{self.index(axis.extent, site).name}.to({number}.dtype)"
            site.known[axis] = self.let(f"({number} % {extent}).to(tl.int64)")
            number = self.let(f"{number} // {extent}").name
        for axis in kernel.grid[:1]:
            site.known[axis] = self.let(f"{number}.to(tl.int64)")
        self._block(kernel.body, site)

    def _barrier(self) -> None:
        self.say("tl.debug_barrier()")
        self._read, self._written = set(), set()

    def _block(self, body: Sequence[Statement], site: Site) -> None:
        for statement in body:
            stores = list(ir.stores([statement]))
            written = {store.array for store in stores}.difference(self.tiling.registers)
            read = {load.detail for store in stores for load in grouping.loads(store)}
            if written & self._read or (read | written) & self._written:
                self._barrier()
            if isinstance(statement, Loop):
                before = self._read, self._written  # which still hold if the loop has no turns
                with self.along(statement.axis, site, 1) as inner:
                    self._block(statement.body, inner)
                    if written:
                        self._barrier()
                self._read, self._written = before
            else:
                with contextlib.ExitStack() as stack:
                    inner = Site(dict(site.known), self.tiling.widths[statement])
                    for axis in statement.axes:
                        inner = stack.enter_context(self.along(axis, inner, inner.widths[axis]))
                    (self._store if written else self._assign)(statement, inner)
            self._read, self._written = self._read | read, self._written | written

    def _store(self, store: Store, site: Site) -> None:
        dims, dtype = tuple(site.spans), store.array.dtype
        value = self.value(store.value, site)
        pointer, mask = self.pointer(store.array, store.index, dims, site), self.mask(dims, store.mask, site)
        masked = f", {mask.over(dims)}" if mask else ""
        if store.how and (atomic := ATOMICS.get((store.how, dtype))):
            if dtype.is_floating_point and atomic != "add":
                value = self._keeping_nan(store.how, self.fetch(pointer, dtype, mask), value, dtype, site)
            value = self.spread(value, dims, site)
            self.say(f"tl.atomic_{atomic}({pointer.name}, {value.name}{masked}, sem='relaxed')")
            return
        if store.how:
            value = self.combine(store.how, dtype, (self.fetch(pointer, dtype, mask), value), site)
        stored = f"{value.over(dims)}.to({arithmetic.stored_type(dtype)})"
        self.say(f"tl.store({pointer.name}, {stored}{masked})")

    def _keeping_nan(self, how: str, old: Value, new: Value, dtype: dtype, site: Site) -> Value:
        """Atomic maxima and minima compare floats' bits, so a NaN wins only if it has the right sign."""
        value = self.combine(how, dtype, (old, new), site)
        nan = self.let(arithmetic.constant(math.nan if how == "maximum" else -math.nan, dtype))
        return self.combine(
            "where", dtype, (self.combine("ne", dtype, (value, value), site), nan, value), site
        )

    def _assign(self, store: Store, site: Site) -> None:
        dims, dtype = tuple(site.spans), store.array.dtype
        tile, value = self.held(store.array, store.index, site), self.value(store.value, site)

        def old() -> Value:
            return self.permuted(tile, dims)

        if store.how:
            value = self.combine(store.how, dtype, (old(), value), site)
        if store.mask or self.tiling.keeps_other_lanes(store.array):
            mask = self.mask(dims, store.mask, site)
            value = self.combine("where", dtype, (mask, value, old()), site) if mask else value
        self.say(f"{tile.name} = {self.permuted(self.spread(value, dims, site), tile.dims).name}")
