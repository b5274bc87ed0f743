"""A recurrence as a tile program. A task walks a few rows of like length through time together, with their
states in local arrays, so that each step is a small matmul. A row leaves the tile when it ends."""

from __future__ import annotations

from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement, Store, Target
from lissom.compiler.lowering import Stage
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution

ROWS = 12  # enough to pay for reading the matrices, and few enough to share a small batch among threads


def kernels(stage: Stage, addressing: Addressing, target: Target) -> list[Kernel]:
    walk = _Walk(stage, addressing, target)
    main = walk.kernel()
    return [*walk.packing, main]


class _Walk:
    """Values are expressions of `self.row` and of the stage's column axis. Each statement gives that axis the
    width of what it stores."""

    def __init__(self, stage: Stage, addressing: Addressing, target: Target) -> None:
        parts = stage.recurrence
        assert parts
        self.stage, self.parts, self.addressing, self.panel = stage, parts, addressing, target.panel
        self.batch, self.time, self.inner, self.column = parts.axes
        self.block, present, rank = transforms.blocks(self.batch.extent, ROWS)
        self.present, self.top = present.extent, rank - present.poly
        self.packing: list[Kernel] = []

        # In phase p, the last p rows of the block have ended.
        self.phase = Axis(self.present if self.time.ragged else 1)
        self.row = Axis(self.present - self.phase.poly if self.time.ragged else self.present)
        self.done: Int = 0
        if self.time.ragged:
            ended = algebra.minimum(self.row.extent, self.present - 1)
            self.done = algebra.minimum(self.phase.poly, 1) * self._length(ended)
        self.turn = Axis(self._length(self.row.extent - 1) - self.done)

    def _number(self, place: Int) -> Int:
        """Which row of the batch is at this place of the block."""
        number = self.addressing.flatten_expr(self.parts.inputs[0])
        return expr.to_index(expr.substitute(number, Substitution({self.batch: self.top + place})), low=0)

    def _length(self, place: Int) -> Int:
        return Substitution({self.batch: self._number(place)})(self.time.extent)

    def _now(self, row: Axis) -> Substitution:
        time = self.done + self.turn.poly
        if self.parts.step.reverse:
            time = self._length(row.poly) - 1 - time
        return Substitution({self.batch: self._number(row.poly), self.time: time})

    def _input(self, place: int, row: Axis) -> Expr:
        return expr.substitute(self.addressing.flatten_expr(self.parts.inputs[place]), self._now(row))

    def _local(self, width: Int) -> Expr:
        array = Array(self.stage.store.array.dtype, (ROWS, width), local=True)
        return expr.load(array, (self.row.poly, self.column.poly))

    def _set(self, local: Expr, value: Expr, row: Axis) -> Store:
        lane = Axis(local.detail.shape[1])
        value = expr.substitute(value, Substitution({self.column: lane.poly}))
        return Store(local.detail, (row, lane), (row.poly, lane.poly), value)

    def _product(self, left: Expr, place: int, result: Expr) -> Loop:
        """A kernel before this one copies the matrix panel by panel, which is how each step reads it."""
        depth, width = self.parts.shapes[place]
        inner, (panel, lane, column) = Axis(depth), transforms.blocks(width, self.panel)
        packed = Array(result.dtype, (panel.extent * depth * self.panel,))
        index = ((column - lane.poly) * depth + inner.poly * self.panel + lane.poly,)
        matrix = self.addressing.flatten_expr(self.parts.inputs[place])
        matrix = expr.substitute(matrix, Substitution({self.inner: inner.poly, self.column: column}))
        self.packing.append(
            Kernel((panel,), (Store(packed, (inner, lane), index, matrix),), 8 * depth * width)
        )
        left = expr.substitute(left, Substitution({self.column: inner.poly}))
        value = expr.dot(inner, left, expr.load(packed, index))
        return Loop(panel, (Store(result.detail, (self.row, lane), (self.row.poly, column), value),))

    def _step(self, states: list[Expr]) -> tuple[list[Statement], list[Expr]]:
        """The statements of one step, and the local arrays that then hold the new states."""
        step, shapes = self.parts.step, self.parts.shapes
        widths = {place: state.detail.shape[1] for place, state in zip(step.results, states, strict=True)}
        widths |= {line.args[0]: shapes[line.detail][0] for line in step.lines if line.kind == "product"}
        body: list[Statement] = []
        values: list[Expr] = []
        for place, (kind, detail, args) in enumerate(step.lines):
            if kind == "product":
                value = self._local(shapes[detail][1])
                body.append(self._product(values[args[0]], detail, value))
            elif kind == "elementwise":
                value = expr.apply(detail[0], *[values[arg] for arg in args], to=detail[1])
            else:
                value = states[detail] if kind == "state" else self._input(detail, self.row)
            if kind != "product" and (place in step.results or (place in widths and kind != "state")):
                body.append(self._set(kept := self._local(widths[place]), value, self.row))
                value = kept
            values.append(value)
        return body, [values[place] for place in step.results]

    def kernel(self) -> Kernel:
        states = [self._local(shape[-1]) for shape in self.parts.step.firsts(self.parts.shapes)]
        every = Axis(self.present)
        start = [self._set(state, self._input(place, every), every) for place, state in enumerate(states, 1)]
        body, results = self._step(states)
        output = replace(self.addressing.flatten(self.stage.store), axes=()).substituted(self._now(self.row))
        first: Int = 0
        for state, result in zip(states, results, strict=True):
            body.append(carry := self._set(state, result, self.row))
            index = tuple(map(Substitution({self.column: first + carry.axes[1].poly}), output.index))
            body.append(replace(carry, array=output.array, index=index))
            first += state.detail.shape[1]
        steps = Loop(self.phase, (Loop(self.turn, tuple(body)),))
        return Kernel((self.block,), (*start, steps), self.stage.work)
