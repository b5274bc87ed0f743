"""Reductions along ragged rows, which keep all lanes busy however short or long the rows are.

A task takes one or several short rows through all their passes. A long row is cut into pieces: for each pass
one kernel totals the pieces, and the next combines them. How a row is summed follows from its own length.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lissom.compiler import axes as transforms
from lissom.compiler import expr, grouping, ir, stretches
from lissom.compiler.addressing import Addressing
from lissom.compiler.attention import shifted
from lissom.compiler.axes import Axes
from lissom.compiler.expr import Array, Axis, Expr, Rewrite
from lissom.compiler.ir import Kernel, Loop, Statement, Store, Target
from lissom.compiler.locals import as_count, assign, variable
from lissom.compiler.segments import guarded
from lissom.compiler.tiling import elements
from lissom.compiler.wide.passes import Passes, Total
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution
from lissom.shapes.dtypes import bool_, int64
from lissom.shapes.ragged import Table, derive

WIDEST = 8192  # numbers for one element of a row, which a task holds at once
COLUMNS = 256  # in a task, where there are more than that and they do not depend on one another
NARROW = 16  # the most rows that a task takes, and then how many elements of each at a time
TURNS = 32  # of a task along a short row
PIECE_TURNS = 8  # the fewest that are worth a piece

Index = tuple[Int, ...]


def _piece_counts(lengths: Table, short: int, piece: int) -> Table:
    """No more pieces than keep their combining as brief as a piece."""
    long = lengths[lengths > short]
    return np.minimum((long + (piece - 1)) // piece, (2 * np.sqrt(long)).astype(np.int64))


class _Task:
    """Writes the statements of one kernel. `rows` is the tile's axis over rows, if it has several."""

    def __init__(self, program: _Program, rows: Axes = ()) -> None:
        self.program, self.passes, self.rows = program, program.passes, rows
        self.homes: dict[Array, Callable[[Index], Expr]] = {}
        self.body: list[Statement] = []

    def local(self, like: Expr, axes: Axes, lanes: Axes = ()) -> Callable[[Index], Expr]:
        """A local array over these dense axes, as a function of their indices."""
        outer, own = (*self.rows, *lanes), self.program.in_tile(axes)
        array = Array(like.dtype, tuple(axis.bound for axis in (*outer, *own)) or (1,), local=True)

        def element(index: Index) -> Expr:
            inner = [axis.poly for axis in own] if self.program.grid else index[len(index) - len(axes) :]
            return expr.load(array, (*(axis.poly for axis in outer), *inner) or (0,))

        return element

    def housed(self, value: Expr) -> Expr:
        def moved(part: Expr) -> Expr:
            if part.kind != "load" or part.detail not in self.homes:
                return part
            new = self.homes[part.detail](part.index)
            return expr.load(new.detail, new.index, *part.args) if part.args else new

        return self.program.addressing.flatten_expr(Rewrite(moved).expr(value))

    def assign(self, place: Expr, value: Expr, axes: Axes, lanes: Axes = ()) -> Store:
        """`place` and `value` are housed."""
        return Store(place.detail, (*self.rows, *lanes, *self.program.in_tile(axes)), place.index, value)

    def run(self, store: Store) -> Store:
        return self.assign(
            self.housed(expr.load(store.array, store.index)), self.housed(store.value), store.axes
        )

    def walk(self, level: int, first: Int, count: Int, most: Int, width: int) -> dict[Total, Expr]:
        """One pass over `count` elements of each row, `width` at a time. Gives the totals' local arrays."""
        passes, turn = self.passes, Axis(algebra.ceildiv(most, width))
        lanes = (Axis(width),) if width > 1 else ()
        offset = turn.poly * width + sum(lane.poly for lane in lanes)
        inside, filled = expr.from_index(offset).lt(expr.from_index(count)), expr.from_index(count).gt(0)
        inside = expr.const(True, bool_) if turn.extent == count else inside
        moving, placing = {passes.along, *lanes}, Substitution({passes.along: first + offset})

        def at(value: Expr) -> Expr:
            return expr.substitute(guarded(self.housed(value), moving, inside, filled), placing)

        def reduced(how: str, term: Expr) -> Expr:
            term = inside.where(term, expr.identity(how, term.dtype))
            return expr.reduce(how, lanes[0], term) if lanes else term

        step: list[Statement] = []
        for array, store in passes.for_elements.items():
            if passes.levels[array] == level:
                if array not in passes.lasting:
                    self.homes[array] = self.local(store.value, store.axes, lanes)
                place = expr.substitute(self.housed(expr.load(array, store.index)), placing)
                own = self.assign(place, at(store.value), store.axes, lanes)
                step.append(own if place.detail.local else replace(own, mask=expr.both(inside, None)))

        totals = [total for total in passes.totals if total.level == level]
        held = {total: self.local(total.term, total.axes)(total.result.index) for total in totals}
        peaks = [total.peak for total in totals if total.peak]
        fades = {peak: self.local(peak.term, peak.axes)(peak.result.index) for peak in peaks}
        for total in totals:
            so_far, term = held[total], at(total.term)
            self.body.append(self.assign(so_far, expr.identity(total.how, so_far.dtype), total.axes))
            earlier = so_far
            if total.peak and total.score:
                peak, fade = total.at_peak(held[total.peak]), total.at_peak(fades[total.peak])
                weight = (at(total.score) - shifted(peak)).call("exp")
                earlier, term = so_far * fade, weight if term is term.constant(1) else weight * term
            update = [self.assign(so_far, earlier.call(total.how, reduced(total.how, term)), total.axes)]
            if total in fades:
                fade = fades[total]
                fading = self.assign(fade, (fade - shifted(so_far)).call("exp"), total.axes)
                update = [self.assign(fade, so_far, total.axes), *update, fading]
            step += update
        self.body += [Loop(turn, tuple(step))] if step else []
        return held

    def keep(self, total: Total, value: Expr) -> None:
        self.homes[total.result.detail] = lambda _: value

    def kernel(self, grid: Axis, row: Int, work: Int) -> Kernel:
        body = ir.substituted(self.body, Substitution({self.passes.batch: row}))
        return Kernel((grid, *self.program.grid), body, work)


class _Program:
    """With a `grid`, tasks share the dense axes too, and each has one block of columns in its tile."""

    def __init__(
        self,
        passes: Passes,
        private: set[Array],
        width: int,
        grid: Axes,
        addressing: Addressing,
        target: Target,
    ) -> None:
        self.passes, self.private, self.addressing = passes, private, addressing
        self.grid = grid
        self.lanes = max(target.task // (1 << (width - 1).bit_length()), 1)
        self.short = TURNS * min(self.lanes, NARROW)

    def in_tile(self, axes: Axes) -> Axes:
        return tuple(axis for axis in axes if axis not in self.grid)

    def short_rows(self, work: Int) -> Kernel:
        """Long rows count as empty here. What that writes for them is overwritten."""
        passes, width = self.passes, min(self.lanes, NARROW)
        height = min(self.lanes // width, NARROW)
        block, row, index = transforms.blocks(passes.batch.extent, height)
        length = expr.from_index(passes.along.extent)
        count = most = as_count(length.le(self.short).where(length, 0))
        task = _Task(self, (row,) if height > 1 else ())
        if height > 1:
            each = Substitution({passes.batch: index - row.poly + (other := Axis(row.extent)).poly})
            longest = variable(int64)
            task.body.append(assign(longest, expr.reduce("maximum", other, expr.from_index(each(count)))))
            most = as_count(longest)
        for store in passes.for_rows:
            if store.array in self.private:
                task.homes[store.array] = task.local(store.value, store.axes)
        for level in range(max(passes.levels.values()) + 1):
            task.body += [task.run(x) for x in passes.for_rows if passes.levels[x.array] == level]
            for total, value in task.walk(level, 0, count, most, width).items():
                if total.final_peak:  # 1, unless the peak is not finite
                    value *= (task.housed(total.final_peak - total.final_peak)).call("exp")
                task.keep(total, value)
        return task.kernel(block, index if height > 1 else block.poly, work)

    def long_rows(self, work: Int) -> list[Kernel]:
        passes, addressing, ragged = self.passes, self.addressing, self.passes.along.ragged
        counts = derive(_piece_counts, ragged, self.short, max(PIECE_TURNS * self.lanes, self.short))
        piece, long = Axis(counts.total), Axis(counts.rows)
        which = addressing.row_of(counts, piece.poly)
        size = algebra.ceildiv(passes.along.extent, addressing.length(counts, which))
        first = (piece.poly - addressing.start(counts, which)) * size
        count = algebra.minimum(size, passes.along.extent - first)

        def row(number: Int) -> Int:
            return stretches.long_row(ragged, self.short, number, addressing)

        result, combining = [], _Task(self)
        for level in range(max(passes.levels.values()) + 1):
            combining.body = [combining.run(x) for x in passes.for_rows if passes.levels[x.array] == level]
            if combining.body:
                result.append(combining.kernel(long, row(long.poly), counts.total))
            task, each = _Task(self), addressing.axis(counts, long.poly)
            to_each = Substitution({piece: addressing.start(counts, long.poly) + each.poly})
            parts: dict[Total, Expr] = {}
            for total, value in task.walk(level, first, count, count, self.lanes).items():
                saved = self._partial(total, piece)
                task.body.append(task.assign(saved, value, total.axes))
                term = parts[total] = expr.substitute(saved, to_each)
                if total.peak and total.final_peak:
                    rise = total.at_peak(parts[total.peak]) - combining.housed(total.final_peak)
                    term *= rise.call("exp")
                combining.keep(total, expr.reduce(total.how, each, term))
            if task.body:
                result.append(task.kernel(piece, row(which), work))
        return result

    def _partial(self, total: Total, piece: Axis) -> Expr:
        """A load of one piece's part of a total, from a new array."""
        place: Int = piece.poly
        count = piece.extent
        for axis in total.axes:
            extent = axis.extent if axis in self.grid else axis.bound or 1
            place, count = place * extent + axis.poly, count * extent
        return expr.load(Array(total.term.dtype, (count,)), (place,))


def _by_columns(stores: Sequence[Store]) -> tuple[list[Store], Axes] | None:
    """If no column needs another: the statements over one block of columns, and the axes of the blocks."""
    dense = [tuple(axis for axis in store.axes[1:] if not axis.ragged) for store in stores]
    written = {store.array for store in stores}
    if not dense[0] or len({tuple(axis.extent for axis in axes) for axes in dense}) > 1:
        return None
    block, column, index = transforms.blocks(dense[0][-1].extent, COLUMNS)
    grid, result = (*dense[0][:-1], block), []
    for store, axes in zip(stores, dense, strict=True):
        own = tuple(axis.poly for axis in axes)
        if any(load.detail in written and load.index[-len(own) :] != own for load in grouping.loads(store)):
            return None
        places = dict(zip(axes, (*(axis.poly for axis in grid[:-1]), index), strict=True))
        moved = replace(store, axes=()).substituted(
            Substitution({x: y for x, y in places.items() if x.poly != y})
        )
        result.append(replace(moved, axes=(*store.axes[: -len(axes)], *grid, column)))
    return result, grid


def _width(passes: Passes) -> int:
    """The most numbers that a statement visits for one element."""
    terms = [Store(x.result.detail, x.axes, (), x.term) for x in passes.totals]
    return max(1, *map(elements, [*passes.for_elements.values(), *passes.for_rows, *terms]))


def kernels(
    stores: Sequence[Store], private: set[Array], work: Int, addressing: Addressing, target: Target
) -> list[Kernel]:
    """None at all if the statements are not of this kind. Only they read the arrays in `private`."""
    passes = Passes.of(stores, private, addressing)
    if not passes:
        return []
    width = _width(passes)
    grid: Axes = ()
    if width > target.task and (split := _by_columns(stores)):
        width, grid, passes = COLUMNS, split[1], Passes(split[0], private, passes.along)
    if width > WIDEST:
        return []
    program = _Program(passes, private, width, grid, addressing, target)
    return [program.short_rows(work), *program.long_rows(work)]
