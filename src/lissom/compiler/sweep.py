"""The loops of a tile program over a matrix of scores that is never stored.

A task takes a block of the result's rows and meets the other side a block at a time. Tiles hold the rows in
their last dimension, so that a softmax never combines across a vector. With `Target.whole_tiles` they come
first, so that the weights stay in registers from one dot to the next.

Several stages can share a sweep, and so its tiles. If some sum along the rows and others along the columns, a
task takes all the blocks of one matrix in turn.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import bands, expr, ir
from lissom.compiler.addressing import Addressing
from lissom.compiler.axes import Axes
from lissom.compiler.expr import Array, Axis, Expr, Rewrite
from lissom.compiler.ir import Kernel, Loop, Statement, Store, Target
from lissom.compiler.lowering import Attention, Stage
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution
from lissom.shapes.dtypes import dtype, int64

FEW = 3  # up to this many rows, a dot's vectors run along its inner size instead
AHEAD = 32  # rows; a head's share of each is too short a run of memory for the processor to foresee
NARROWEST = 16  # a block of more rows than this is cut to the vectors that have any
LINE = 64  # bytes


class Tile:
    """A local array that is always indexed by the same axes."""

    def __init__(self, dtype: dtype, *axes: Axis) -> None:
        self.axes = axes
        self.index = tuple(axis.poly for axis in axes)
        shape = tuple(axis.bound or axis.longest for axis in axes)
        self.array = Array(dtype, shape, local=True)
        self.value = expr.load(self.array, self.index)

    def set(self, value: Expr | float) -> Store:
        return Store(self.array, self.axes, self.index, self.value.lift(value))


def parts_of(stage: Stage) -> Attention:
    assert stage.attention
    return stage.attention


class Sweep:
    """For each block of rows: `start`, then `step` for each block of the other side, then `end`. `before` and
    `after` enclose all of a task's blocks."""

    def __init__(
        self, stages: Sequence[Stage], nothing: float | None, addressing: Addressing, target: Target
    ):
        """Scores that equal `nothing` may be left out."""
        self.stages, self.addressing, self.target = stages, addressing, target
        first = min(stages, key=lambda stage: parts_of(stage).transposed)
        self.lead = lead = parts_of(first)
        axes = tuple(axis for axis in first.store.axes if axis is not lead.feature)
        self.turns: Axes = ()
        keys = target.keys
        # Local tiles always span a whole block of rows. Memory is read for the `present` ones only.
        if any(map(self.crosses, stages)):
            turn, self.present, index = transforms.blocks(lead.query.extent, target.queries)
            self.outer = tuple(axis for axis in axes if axis is not lead.query)
            self.turns, self.rows, keys = (turn,), Substitution({lead.query: index}), keys // 2
        else:
            self.outer, self.present, self.rows = transforms.row_blocks(
                axes, lead.query, target.queries, addressing
            )
        vectors = algebra.ceildiv(self.present.extent, target.lanes)
        narrows = target.queries > max(target.lanes, NARROWEST) and not target.whole_tiles
        self.row = Axis(
            algebra.minimum(vectors * target.lanes, target.queries) if narrows else target.queries
        )
        (self.all_others,) = ir.rebind([lead.key], self.rows)
        self.others = Substitution({})
        self._inner: dict[Int, Axis] = {}
        found = [self._limits(stage, nothing) for stage in stages]
        shared = [limit for limit in found[0] if all(limit in other for other in found)]
        skipped, count = bands.band(shared, self.present, self.all_others)
        self.block, self.other, index = transforms.blocks(count, keys)
        self.others = Substitution({self.all_others: index + skipped})
        self.before: list[Statement] = []
        self.start: list[Statement] = []
        self.step: list[Statement] = []
        self.end: list[Statement] = []
        self.after: list[Statement] = []
        self._held: dict[Expr, Tile] = {}
        self._fetched: set[tuple[Array, Int]] = set()

    def crosses(self, stage: Stage) -> bool:
        """Whether the rows of a stage's result run along the other side."""
        return parts_of(stage).transposed != self.lead.transposed

    def _limits(self, stage: Stage, nothing: float | None) -> list[Int]:
        found = (
            [] if nothing is None else list(bands.limits(self.placed(stage, parts_of(stage).scores), nothing))
        )
        lag = self.rows(self.lead.query.poly) - self.all_others.poly
        return [*found, -lag if self.lead.transposed else lag] if parts_of(stage).causal else found

    def aligned(self, stage: Stage) -> Substitution:
        """From a stage's own axes to those that all share."""
        parts, lead = parts_of(stage), self.lead
        pair = (lead.key, lead.query) if self.crosses(stage) else (lead.query, lead.key)
        values = {parts.query: pair[0].poly, parts.key: pair[1].poly}
        values |= {algebra.as_atom(a): b for a, b in zip(parts.batch, lead.batch, strict=True) if a != 0}  # type: ignore[misc]
        return Substitution({axis: value for axis, value in values.items() if axis.poly != value})

    def feature(self, stage: Stage) -> Axis:
        return ir.rebind(ir.rebind([parts_of(stage).feature], self.aligned(stage)), self.rows)[0]

    def placed(self, stage: Stage, value: Expr, feature: Axis | None = None) -> Expr:
        """One of a stage's expressions, at a point of the present tile. Equal dots become one expression."""
        value = self.addressing.flatten_expr(value)
        if feature and feature is not parts_of(stage).feature:
            value = expr.substitute(value, Substitution({parts_of(stage).feature: feature.poly}))
        for substitution in (self.aligned(stage), self.rows, self.others):
            value = expr.substitute(value, substitution)
        return Rewrite(self._same_inner).expr(value)

    def _same_inner(self, part: Expr) -> Expr:
        if part.kind != "dot":
            return part
        own = part.detail[1]
        inner = self._inner.setdefault(own.extent, own)
        a, b = (expr.substitute(operand, Substitution({own: inner.poly})) for operand in part.args)
        return expr.rebuild(part, (a, b), part.index, ("add", inner))

    def tile(self, dtype: dtype, axis: Axis) -> Tile:
        return Tile(dtype, self.row, axis) if self.target.whole_tiles else Tile(dtype, axis, self.row)

    def for_present(self, store: Store) -> Store:
        axes = tuple(self.present if axis is self.row else axis for axis in store.axes)
        return replace(store, axes=axes).substituted(Substitution({self.row: self.present.poly}))

    def for_block(self, store: Store) -> Store:
        """Over the whole block if nothing is read for a particular row, which needs no masks."""
        if any(part.kind == "load" and self.present in part.free for part in expr.walk(store.value)):
            return self.for_present(store)
        return store.substituted(Substitution({self.present: self.row.poly}))

    def held(self, value: Expr, into: Tile | None = None) -> Tile:
        """A tile that the step fills with `value`, unless one holds it already."""
        if value not in self._held:
            computed = self.from_tiles(value)
            if value.kind == "dot" and value in self._held:
                return self._held[value]
            if into is None and len({parts_of(stage).node.inputs[0] for stage in self.stages}) == 1:
                # Nothing else will read the product, so its tile can serve again.
                dots = [self._held.pop(part) for part in list(self._held) if part.kind == "dot"]
                into = next((tile for tile in dots if tile.value.dtype is value.dtype), None)
            self._held[value] = into = into or self.tile(value.dtype, self.other)
            self.step.append(self.for_block(into.set(computed)))
        return self._held[value]

    def from_tiles(self, value: Expr) -> Expr:
        """`value`, reading whatever is in a tile. Products, and what is loaded for each row, get one now."""
        rewrite = Rewrite(lambda part: part)
        pending, seen = [value], {value}
        for part in pending:
            if part not in self._held:
                if part.kind == "dot":
                    self._multiply(part)
                elif self._is_for_row(part):
                    self._held[part] = tile = Tile(part.dtype, self.row)
                    self.start += [tile.set(0), self.for_present(tile.set(part))]
            if part in self._held:
                rewrite.done[part] = self._held[part].value
            elif part.kind not in expr.REDUCTIONS:
                pending += [arg for arg in part.args if arg not in seen]
                seen.update(part.args)
        return rewrite.expr(value)

    def _is_for_row(self, part: Expr) -> bool:
        constant = self.other not in part.free and self.block not in part.free
        return part.kind == "load" and constant and self.present in part.free and not self.target.whole_tiles

    def _multiply(self, dot: Expr) -> None:
        inner, (ours, theirs) = dot.detail[1], dot.args[:: -1 if self.other in dot.args[0].free else 1]
        if self.other in ours.free or self.present in theirs.free:
            return
        self.fetch(ours, inner)
        self.fetch(theirs, inner)
        copy = self.tile(ours.dtype, inner)
        self._held[dot] = product = self.tile(dot.dtype, self.other)
        start = [copy.set(0), self.for_present(copy.set(ours))]
        step = [product.set(expr.dot(inner, theirs, copy.value))]
        if self.target.whole_tiles or self.turns:
            self.start += start
            self.step += step
            return
        many = algebra.minimum(algebra.maximum(self.present.extent - FEW, 0), 1)
        total = expr.reduce("add", inner, ours.cast(dot.dtype) * theirs.cast(dot.dtype))
        self.start.append(Loop(Axis(many), tuple(start)))
        self.step.append(Loop(Axis(many), tuple(step)))
        self.step.append(Loop(Axis(1 - many), (product.set(0), self.for_present(product.set(total)))))

    def fetch(self, load: Expr, feature: Axis) -> None:
        """Asks for what `load` will read some rows on, taking the other side to move as the rows do."""
        load = load.args[0] if load.kind == "cast" else load
        token = self.present if self.present in load.free else self.other
        if self.target.whole_tiles or load.kind != "load" or load.detail.local:
            return
        (index,), count = load.index, LINE // load.dtype.itemsize
        step = algebra.stride(index, token)
        if step in (None, feature.extent) or algebra.stride(index, feature) != 1:
            return
        line = Axis(algebra.ceildiv(feature.extent, count))
        if token is self.other:
            top = self.rows(self.lead.query.poly) - self.others(self.all_others.poly)
            index += top * step
        index = Substitution({feature: line.poly * count, self.block: 0})(index) + AHEAD * step
        hint = Store(load.detail, (self.present, line), (index,), load.constant(0), how="fetch")
        if (load.detail, index) not in self._fetched:
            self._fetched.add((load.detail, index))
            self.start.append(hint)

    def finish(self, stage: Stage, value: Expr, feature: Axis | None = None) -> None:
        """Stores a stage's result."""
        store = replace(self.addressing.flatten(stage.store), axes=())
        if feature and feature is not parts_of(stage).feature:
            store = store.substituted(Substitution({parts_of(stage).feature: feature.poly}))
        store, axes = store.substituted(self.aligned(stage)), (feature,) if feature else ()
        value = value.cast(store.array.dtype)
        if self.crosses(stage):
            self.after.append(replace(store, axes=(self.all_others, *axes), value=value))
        else:
            store = replace(store.substituted(self.rows), axes=(self.row, *axes), value=value)
            self.end.append(store := self.for_present(store))
            if feature:
                self.fetch(expr.load(store.array, store.index), feature)

    def kernel(self) -> Kernel:
        block = (*self.start, Loop(self.block, tuple(self.step)), *self.end)
        grid, serial = transforms.independent(self.outer)
        body = ir.loops(serial, (*self.before, *ir.loops(self.turns, block), *self.after))
        return Kernel(grid, body, sum(stage.work for stage in self.stages))

    def row_by_row(self, kernel: Kernel) -> Kernel:
        """Numbers the tasks by batch row, then head, then block, so that memory is read once and in order."""
        is_serial = self.turns or transforms.independent(self.outer)[1]
        if not self.lead.query.ragged or is_serial or len(kernel.grid) < 2:
            return kernel
        (*heads, block), counts = kernel.grid, self.lead.query.ragged.blocks(self.target.queries)
        width = algebra.product(axis.extent for axis in heads)
        task = Axis(block.extent * width)
        row = self.addressing.row_of(counts, task.poly // width)
        first, count = self.addressing.start(counts, row), self.addressing.length(counts, row)
        place = task.poly - first * width
        values, place = {block: first + place % count}, place // count
        for axis in reversed(heads):
            values[axis], place = place if axis is heads[0] else place % axis.extent, place // axis.extent
        # A task works these out once. As indices in its statements, they would be worked out in each.
        known = Array(int64, (len(values),), local=True)
        setting = [Store(known, (), (n,), expr.from_index(value)) for n, value in enumerate(values.values())]
        loaded = {axis: expr.to_index(expr.load(known, (n,)), low=0) for n, axis in enumerate(values)}
        body = ir.substituted(kernel.body, Substitution(loaded))  # type: ignore[arg-type]
        return Kernel((task,), (*setting, *body), kernel.work)
