"""Attention as tile programs, forward and backward. Each works out the scores a tile at a time.

A task takes a block of the result's rows: queries, or for the gradients of keys and values, keys. It meets
the other side a block at a time. Tiles hold the rows in their last dimension, so that the softmax never
combines across a vector. With `Target.whole_tiles` they come first, so that the weights stay in registers
from one dot to the next.
"""

from __future__ import annotations

import math
from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Kernel, Loop, Statement, Store, Target
from lissom.compiler.lowering import Stage
from lissom.shapes import algebra
from lissom.shapes.algebra import Substitution
from lissom.shapes.dtypes import dtype


class _Tile:
    """A local array that is always indexed by the same axes."""

    def __init__(self, dtype: dtype, *axes: Axis) -> None:
        self.axes = axes
        self.index = tuple(axis.poly for axis in axes)
        shape = tuple(axis.bound or axis.longest for axis in axes)
        self.array = Array(dtype, shape, local=True)
        self.value = expr.load(self.array, self.index)

    def set(self, value: Expr | float) -> Store:
        return Store(self.array, self.axes, self.index, self.value.lift(value))


class Sweep:
    """A task's loop. Between `start` and `end`, `step` puts each tile in `scores` and works on it."""

    def __init__(self, stage: Stage, addressing: Addressing, target: Target) -> None:
        parts = stage.attention
        assert parts
        self.stage, self.parts, self.addressing, self.target = stage, parts, addressing, target
        axes = tuple(axis for axis in stage.store.axes if axis is not parts.feature)
        # Local tiles always span a whole block of rows. Memory is read for the `present` ones only.
        self.outer, self.present, self.rows = transforms.row_blocks(
            axes, parts.query, target.queries, addressing
        )
        self.row = Axis(target.queries)
        others, self.feature = ir.rebind([parts.key, parts.feature], self.rows)
        first: algebra.Int = 0
        count, top = others.extent, self.rows(parts.query.poly) - self.present.poly
        if parts.causal and parts.transposed:
            first, count = top, algebra.maximum(count - top, 0)
        elif parts.causal:
            count = algebra.minimum(count, top + target.queries)
        self.block, self.other, index = transforms.blocks(count, target.keys)
        self.others = Substitution({others: index + first})
        self.start: list[Statement] = []
        self.step: list[Statement] = []
        self.end: list[Statement] = []
        self.scores = self.tile(parts.scores.dtype, self.other)
        self.step.append(self.for_block(self.scores.set(self._without_dots(self.placed(parts.scores)))))

    def _without_dots(self, value: Expr) -> Expr:
        """Gives each dot of a row with the other side a statement and a tile of its own."""
        dots = [part for part in expr.walk(value, into_reductions=False) if part.kind == "dot"]
        for number, dot in enumerate(dots):
            inner, (ours, theirs) = dot.detail[1], dot.args[:: -1 if self.other in dot.args[0].free else 1]
            if self.other not in ours.free and self.present not in theirs.free:
                copy = self.tile(ours.dtype, inner)
                product = self.tile(dot.dtype, self.other) if number else self.scores
                self.start += [copy.set(0), self.for_present(copy.set(ours))]
                self.step.append(product.set(expr.dot(inner, theirs, copy.value)))
                value = expr.swapped(value, dot, product.value)
        return value

    def placed(self, value: Expr) -> Expr:
        return expr.substitute(expr.substitute(self.addressing.flatten_expr(value), self.rows), self.others)

    def tile(self, dtype: dtype, axis: Axis) -> _Tile:
        return _Tile(dtype, self.row, axis) if self.target.whole_tiles else _Tile(dtype, axis, self.row)

    def for_present(self, store: Store) -> Store:
        axes = tuple(self.present if axis is self.row else axis for axis in store.axes)
        return replace(store, axes=axes).substituted(Substitution({self.row: self.present.poly}))

    def for_block(self, store: Store) -> Store:
        """Over the whole block if nothing is read for a particular row, which needs no masks."""
        if any(part.kind == "load" and self.present in part.free for part in expr.walk(store.value)):
            return self.for_present(store)
        return store.substituted(Substitution({self.present: self.row.poly}))

    def kernel(self, value: Expr, *axes: Axis) -> Kernel:
        """The whole program, which ends by storing `value` over the rows and `axes`."""
        finish = replace(self.addressing.flatten(self.stage.store), axes=()).substituted(self.rows)
        finish = self.for_present(replace(finish, axes=(self.row, *axes), value=value))
        grid, serial = transforms.independent(self.outer)
        body = (*self.start, Loop(self.block, tuple(self.step)), *self.end, finish)
        return Kernel(grid, ir.loops(serial, body), self.stage.work)


def _running_softmax(sweep: Sweep) -> tuple[_Tile, _Tile, _Tile]:
    """Turns each tile of scores into exponentials, relative to the highest score so far. Gives that
    score, the sum of the exponentials, and the factor by which this tile fades what came before."""
    scores = sweep.scores.value
    peak, new_peak, fade, total = (_Tile(scores.dtype, sweep.row) for _ in range(4))

    def shift(value: Expr) -> Expr:
        return value.eq(-math.inf).where(0.0, value)  # a query that has seen no key yet

    sweep.start += [peak.set(-math.inf), total.set(0)]
    sweep.step += [
        new_peak.set(expr.reduce("maximum", sweep.other, scores).call("maximum", peak.value)),
        fade.set((peak.value - shift(new_peak.value)).call("exp")),
        peak.set(new_peak.value),
        sweep.scores.set((scores - shift(peak.value)).call("exp")),
        total.set(total.value * fade.value + expr.reduce("add", sweep.other, scores)),
    ]
    return peak, total, fade


def _mixed(sweep: Sweep, fade: _Tile | None = None) -> Expr:
    """The values, weighted by the tiles of scores and summed."""
    values, weights = sweep.placed(sweep.parts.values), sweep.scores
    result = sweep.tile(weights.value.dtype, sweep.feature)
    if values.dtype is not weights.value.dtype:
        weights = sweep.tile(values.dtype, sweep.other)
        sweep.step.append(weights.set(sweep.scores.value.cast(values.dtype)))
    earlier = result.value * fade.value if fade else result.value
    sweep.start.append(result.set(0))
    sweep.step.append(result.set(earlier + expr.dot(sweep.other, values, weights.value)))
    return result.value


def attend(sweep: Sweep) -> Kernel:
    _, total, fade = _running_softmax(sweep)
    if sweep.parts.weights:
        dropped = sweep.scores.value * sweep.placed(sweep.parts.weights)
        sweep.step.append(sweep.for_block(sweep.scores.set(dropped)))
    result = _mixed(sweep, fade)
    sweep.end.append(total.set(total.value.eq(0).where(0.0, 1 / total.value)))
    return sweep.kernel(result * total.value, sweep.feature)


def log_total(sweep: Sweep) -> Kernel:
    peak, total, _ = _running_softmax(sweep)
    return sweep.kernel(total.value.eq(0).where(0.0, total.value.call("log") + peak.value))


def mix(sweep: Sweep) -> Kernel:
    return sweep.kernel(_mixed(sweep), sweep.feature)


def kernel(stage: Stage, addressing: Addressing, target: Target) -> Kernel:
    sweep = Sweep(stage, addressing, target)
    return {"attend": attend, "mix": mix, "log_total": log_total}[sweep.parts.kind](sweep)


def shared_work(stage: Stage) -> None:
    return None
