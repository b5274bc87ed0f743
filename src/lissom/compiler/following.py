"""Work on whole rows, done by the task of a matmul or attention that has just made them.

Such a task makes only some columns of its rows. Where the rows alone are enough to fill the machine, it makes
all of them in turn, into a local array, and goes on to round them for an integer product. With fewer rows,
the two stay apart. One pair of kernels serves both cases, so that no size compiles anything.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from lissom.compiler import expr, grouping, ir, rows
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Array, Axis, Expr, Rewrite
from lissom.compiler.ir import Kernel, Loop, Statement, Store, Target
from lissom.compiler.lowering import Stage
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Int, Substitution
from lissom.shapes.dtypes import int8, int16, uint8

_NARROW = (int8, uint8, int16)


@dataclass
class Follower:
    """Stages that alone read `array`, each in its own row of `width` elements."""

    array: Array
    width: int
    stages: Sequence[Stage]
    private: set[Array]
    addressing: Addressing
    target: Target
    is_placed: bool = False  # its kernels have been made

    @classmethod
    def of(
        cls,
        array: Array,
        stages: Sequence[Stage],
        private: set[Array],
        addressing: Addressing,
        target: Target,
    ) -> Follower | None:
        """Only rounding to integers is enough of a layer's time to be worth compiling twice."""
        stores = [stage.store for stage in stages]
        if target.whole_tiles or len(stores) < 2 or not any(store.array.dtype in _NARROW for store in stores):
            return None
        if not any(part.kind == "reduce" for part in expr.walk(*(store.value for store in stores))):
            return None  # elementwise work may overwrite an input, which other tasks' products still read
        depth = grouping.shared_depth(stores)
        reads = [load.index for store in stores for load in grouping.loads(store) if load.detail is array]
        width = algebra.product(size for size in array.shape[depth:] if not sizes.is_ragged(size))
        fits = (
            array.shape[:depth] == stores[0].array.shape[:depth]
            and all(index[:depth] == stores[0].index[:depth] for index in reads)
            and not sizes.ragged_dims(array.shape[depth:])
            and rows.lie_in_line(stores, addressing, target)
        )
        if not (reads and fits and isinstance(width, int) and 1 < width <= target.task):
            return None
        return cls(array, width, stages, private, addressing, target)

    def after(self, maker: Kernel, allowed: Int = 1) -> list[Kernel]:
        """The kernels of both, or if `maker` does not make blocks of rows, that alone. Where `allowed` is 0
        they stay apart."""
        writes = [store for store in ir.stores(maker.body) if store.array is self.array and not store.how]
        if len(writes) != 1 or not any(part is writes[0] for part in maker.body):
            return [maker]
        (write,), width = writes, self.width
        steps = {axis: algebra.stride(write.index[0], axis) for axis in (*maker.grid, *write.axes)}
        within = [axis for axis, step in steps.items() if isinstance(step, int) and 0 < step < width]
        downs = [axis for axis in write.axes if axis not in within]
        columns = [axis for axis in maker.grid if axis in within or axis.extent == 1]
        if len(downs) != 1 or steps[downs[0]] != width or not (height := downs[0].bound) or not columns:
            return [maker]
        first = Substitution(dict.fromkeys([*within, *downs], 0))(write.index[0]) // width
        tasks = algebra.product(axis.extent for axis in maker.grid if axis not in columns)
        parts = algebra.product(axis.extent for axis in columns)
        whole = 1 if parts == 1 else algebra.minimum(tasks // self.target.busy, allowed)

        block = Array(self.array.dtype, (height * width,), local=True)
        kept = replace(write, array=block, index=(write.index[0] - first * width,))
        spilled = Loop(Axis(1 - whole), (replace(write, value=expr.load(block, kept.index)),))
        making: list[Statement] = []
        for part in maker.body:
            if part is write:
                making += kept, spilled
            elif not (isinstance(part, Store) and part.array is self.array):  # a hint to fetch it goes too
                making.append(part)
        apart, in_turn = Axis(whole + (1 - whole) * parts), Axis(whole * parts + 1 - whole)
        numbering, number = Substitution({}), apart.poly + in_turn.poly
        for axis in reversed(columns):
            numbering.values[axis] = number if axis is columns[0] else number % axis.extent
            number //= axis.extent

        def from_block(part: Expr) -> Expr:
            is_read = part.kind == "load" and part.detail is self.array
            return expr.load(block, (part.index[0] - first * width,), *part.args) if is_read else part

        inner = self._kernel(whole, (first, downs[0].extent))
        following = _mapped(ir.loops(inner.grid, inner.body), Rewrite(from_block).expr)
        grid = [apart if axis is columns[0] else axis for axis in maker.grid if axis not in columns[1:]]
        body = (Loop(in_turn, ir.substituted(making, numbering)), Loop(Axis(whole), following))
        kernels, self.is_placed = [Kernel(tuple(grid), body, maker.work + inner.work)], True
        if parts != 1:
            alone = self._kernel(1 - whole)
            kernels.append(replace(alone, grid=(Axis(1 - whole), *alone.grid)))
        return kernels

    def _kernel(self, runs: Int, span: rows.Span | None = None) -> Kernel:
        stores, work = [stage.store for stage in self.stages], sum(stage.work for stage in self.stages)
        return rows.fused(stores, self.private, runs * work, self.addressing, self.target, span)


def _mapped(body: Sequence[Statement], change: Callable[[Expr], Expr]) -> tuple[Statement, ...]:
    return tuple(
        Loop(part.axis, _mapped(part.body, change))
        if isinstance(part, Loop)
        else replace(part, value=change(part.value))
        for part in body
    )
