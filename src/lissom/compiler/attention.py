"""Attention as a tile program: a block of queries meets the keys a block at a time, with a running softmax.

Tiles hold the queries in their last dimension, so that the softmax never combines across a vector. With
`Target.whole_tiles` they come first, so that the weights stay in registers from one dot to the next.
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
from lissom.compiler.matmul import find_dot, swapped
from lissom.shapes import algebra
from lissom.shapes.algebra import Substitution
from lissom.shapes.dtypes import dtype


class _Tile:
    """A local array that is always indexed by the same axes."""

    def __init__(self, dtype: dtype, *axes: Axis) -> None:
        self.axes = axes
        self.index = tuple(axis.poly for axis in axes)
        shape = tuple(axis.bound or (axis.ragged.longest if axis.ragged else axis.extent) for axis in axes)
        self.array = Array(dtype, shape, local=True)
        self.value = expr.load(self.array, self.index)

    def set(self, value: Expr | float) -> Store:
        return Store(self.array, self.axes, self.index, self.value.lift(value))


def kernel(stage: Stage, addressing: Addressing, target: Target) -> Kernel:
    parts = stage.attention
    assert parts
    axes = tuple(axis for axis in stage.store.axes if axis is not parts.feature)
    outer, present, substitution = transforms.row_blocks(axes, parts.query, target.queries, addressing)
    all_keys, feature = ir.rebind([parts.key, parts.feature], substitution)
    count = all_keys.extent
    if parts.causal:
        count = algebra.minimum(count, substitution(parts.query.poly) - present.poly + target.queries)
    key_block, key, key_index = transforms.blocks(count, target.keys)
    place_keys = Substitution({all_keys: key_index})

    def placed(value: Expr) -> Expr:
        return expr.substitute(expr.substitute(addressing.flatten_expr(value), substitution), place_keys)

    # Local tiles always span a whole block of queries. Memory is read for the `present` ones only.
    query = Axis(target.queries)
    real = parts.scores.dtype
    hooked, values = placed(parts.scores), placed(parts.values)

    def tile(dtype: dtype, axis: Axis) -> _Tile:
        return _Tile(dtype, query, axis) if target.whole_tiles else _Tile(dtype, axis, query)

    scores, weights = tile(real, key), tile(values.dtype, key)
    if weights.array.dtype is real:
        weights = scores
    peak, new_peak, fade, total = (_Tile(real, query) for _ in range(4))
    result = tile(real, feature)

    def for_present(store: Store) -> Store:
        axes = tuple(present if axis is query else axis for axis in store.axes)
        return replace(store, axes=axes).substituted(Substitution({query: present.poly}))

    def for_block(store: Store) -> Store:
        """Over the whole block if nothing is read for a particular query, which needs no masks."""
        if any(part.kind == "load" and present in part.free for part in expr.walk(store.value)):
            return for_present(store)
        return store.substituted(Substitution({present: query.poly}))

    start: list[Statement] = [peak.set(-math.inf), total.set(0), result.set(0)]
    step: list[Statement] = []
    dot = find_dot(hooked)
    if dot and key not in dot.args[0].free and present not in dot.args[1].free:
        queries = tile(dot.args[0].dtype, dot.detail[1])
        start += [queries.set(0), for_present(queries.set(dot.args[0]))]
        step.append(scores.set(expr.dot(dot.detail[1], dot.args[1], queries.value)))
        hooked = swapped(hooked, dot, scores.value)
    step.append(for_block(scores.set(hooked)))

    def shift(value: Expr) -> Expr:
        return value.eq(-math.inf).where(0.0, value)  # a query that has seen no key yet

    step += [
        new_peak.set(expr.reduce("maximum", key, scores.value).call("maximum", peak.value)),
        fade.set((peak.value - shift(new_peak.value)).call("exp")),
        peak.set(new_peak.value),
        scores.set((scores.value - shift(peak.value)).call("exp")),
        total.set(total.value * fade.value + expr.reduce("add", key, scores.value)),
    ]
    if parts.weights:
        step.append(for_block(scores.set(scores.value * placed(parts.weights))))
    if weights is not scores:
        step.append(weights.set(scores.value.cast(values.dtype)))
    step.append(result.set(result.value * fade.value + expr.dot(key, values, weights.value)))

    finish = replace(addressing.flatten(stage.store), axes=()).substituted(substitution)
    scale = total.value.eq(0).where(0.0, 1 / total.value)
    finish = replace(finish, axes=(query, feature), value=result.value * total.value)
    body = (*start, Loop(key_block, tuple(step)), total.set(scale), for_present(finish))
    grid, serial = transforms.independent(outer)
    return Kernel(grid, ir.loops(serial, body), stage.work)
