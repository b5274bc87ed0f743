"""Interprets a graph of primitives. A ragged value is a list of dense rows, each with a batch of one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lissom.backends.host import HostMemory
from lissom.backends.interface import Executable
from lissom.backends.reference import functions
from lissom.compiler.expr import identity
from lissom.graph.node import Node, const_value, topological
from lissom.graph.symbolic import Graph
from lissom.shapes import sizes
from lissom.shapes.ragged import Ragged
from lissom.shapes.sizes import Shape


class ReferenceBackend(HostMemory):
    def build(self, graph: Graph) -> Executable:
        order = topological(graph.outputs)

        def call(*args: Any) -> None:
            given = iter(args)
            run = _Run({name: next(given) for name in graph.names})
            for node in graph.inputs:
                run.values[node] = unpacked(
                    self.download(next(given)).view(node.dtype.numpy), run.sizes(node.shape)
                )
            for node in graph.scalars:
                run.values[node] = np.array(next(given), node.dtype.numpy)
            with np.errstate(all="ignore"):
                for node in order:
                    if node not in run.values:
                        run.values[node] = run.compute(node)
            for node, buffer in zip(graph.outputs, given, strict=True):
                self.download(buffer).view(node.dtype.numpy)[:] = packed(
                    run.values[node], run.sizes(node.shape)
                )

        return Executable(call, [node.type.nbytes for node in graph.outputs])


def row_shapes(shape: Shape) -> list[Shape]:
    return [
        (1, *(int(size.lengths[row]) if isinstance(size, Ragged) else size for size in shape[1:]))
        for row in range(shape[0])
    ]


def packed(value: Any, shape: Shape) -> Any:
    if not isinstance(value, list):
        return value.reshape(-1)
    rows = [row.transpose(sizes.storage_order(shape)).reshape(-1) for row in value]
    return np.concatenate(rows) if rows else np.zeros(0, bool)


def unpacked(flat: Any, shape: Shape) -> Any:
    if not sizes.ragged_dims(shape):
        return flat.reshape(shape)
    order, rows, start = sizes.storage_order(shape), [], 0
    for row in row_shapes(shape):
        stop = start + math.prod(row)
        rows.append(flat[start:stop].reshape([row[dim] for dim in order]).transpose(np.argsort(order)))
        start = stop
    return rows


class _Run:
    def __init__(self, known: dict[str, Any]) -> None:
        self.known = known
        self.values: dict[Node, Any] = {}

    def sizes(self, shape: Shape) -> Shape:
        return tuple(eval(repr(size), {}, self.known) for size in shape)  # a size prints as Python

    def compute(self, node: Node) -> Any:
        shape, inputs = self.sizes(node.shape), [self.values[source] for source in node.inputs]
        whole = getattr(self, f"whole_{node.op.name}", None)
        if whole:
            return whole(node, shape, *inputs)
        dense = getattr(self, f"dense_{node.op.name}")
        if not any(part.type.ragged for part in (node, *node.inputs)):
            return dense(node, shape, *inputs)
        # The one rule: the result is what the dense op gives on each row.
        rank = max(len(part.shape) for part in (node, *node.inputs))
        rows = [
            dense(node, row_shape, *(self.row(value, row, rank) for value in inputs))
            for row, row_shape in enumerate(row_shapes(shape))
        ]
        return (
            rows if node.type.ragged else np.concatenate([np.zeros((0, *shape[1:]), node.dtype.numpy), *rows])
        )

    def row(self, value: Any, row: int, rank: int) -> Any:
        if isinstance(value, list):
            return value[row]
        return value[row : row + 1] if value.ndim == rank and len(value) != 1 else value

    def dense_const(self, node: Node, shape: Shape) -> Any:
        return np.array(const_value(node)).astype(node.dtype.numpy)

    def dense_size(self, node: Node, shape: Shape) -> Any:
        return np.array(self.sizes(node.sig.sizes)[0], np.int64)

    def dense_lengths(self, node: Node, shape: Shape) -> Any:
        return self.sizes(node.sig.sizes)[0].lengths

    def dense_elementwise(self, node: Node, shape: Shape, *args: Any) -> Any:
        return np.broadcast_to(functions.apply(node.sig.attrs[0], node.dtype.numpy, *args), shape)

    def dense_expand(self, node: Node, shape: Shape, x: Any) -> Any:
        return np.broadcast_to(x, shape)

    def dense_arrange(self, node: Node, shape: Shape, x: Any) -> Any:
        kept = [dim for dim in node.sig.attrs if dim is not None]
        return x.transpose([*kept, *(dim for dim in range(x.ndim) if dim not in kept)]).reshape(shape)

    def dense_reshape(self, node: Node, shape: Shape, x: Any) -> Any:
        return x.reshape(shape)

    def dense_reduce(self, node: Node, shape: Shape, x: Any) -> Any:
        how, dims = node.sig.attrs
        combine: Any = functions.FUNCTIONS.get(how) or getattr(np, how)
        exact = x.astype(np.float64) if node.dtype.is_floating_point else x
        return np.asarray(combine.reduce(exact, dims, initial=identity(how, node.dtype).detail)).astype(
            x.dtype
        )

    def dense_scan(self, node: Node, shape: Shape, x: Any) -> Any:
        how, dim = node.sig.attrs
        exact = x.astype(np.float64) if node.dtype.is_floating_point else x
        return getattr(np, "multiply" if how == "mul" else how).accumulate(exact, dim).astype(x.dtype)

    def dense_recur(self, node: Node, shape: Shape, *inputs: Any) -> Any:
        step, result = node.sig.attrs, np.zeros(shape, node.dtype.numpy)
        states = firsts = step.firsts(inputs)
        for time in range(shape[1])[:: -1 if step.reverse else 1]:
            now = [x[:, time : time + 1] if x.ndim == 3 and x.shape[1] != 1 else x for x in inputs]
            new = step.run(
                states, now, np.matmul, lambda to, *args: functions.apply(to[0], to[1].numpy, *args)
            )
            states = [np.broadcast_to(state, first.shape) for state, first in zip(new, firsts, strict=True)]
            result[:, time : time + 1] = np.concatenate(states, -1)
        return result

    def dense_order(self, node: Node, shape: Shape, keys: Any, first: Any) -> Any:
        dim = node.sig.attrs
        end = np.full((*shape[:dim], 1, *shape[dim + 1 :]), -1)
        ranks = np.clip(first, 0, keys.shape[dim]) + np.indices(shape)[dim]
        then_end = np.concatenate([np.argsort(keys, dim, kind="stable"), end], dim)
        return np.take_along_axis(then_end, np.minimum(ranks, keys.shape[dim]), dim)

    def dense_search(self, node: Node, shape: Shape, lines: Any, values: Any) -> Any:
        length = lines.shape[-1]
        low, high = np.zeros(shape, np.int64), np.full(shape, length)
        while (low < high).any():
            middle = (low + high) // 2
            place = np.minimum(middle, length - 1)
            element = lines[place] if lines.ndim == 1 else np.take_along_axis(lines, place, -1)
            beyond = ~(element > values if node.sig.attrs else element >= values) & (low < high)
            low, high = np.where(beyond, middle + 1, low), np.where(beyond, high, middle)
        return low

    def dense_matmul(self, node: Node, shape: Shape, a: Any, b: Any) -> Any:
        exact = np.float64 if node.dtype.is_floating_point else a.dtype
        return (a.astype(exact) @ b.astype(exact)).astype(node.dtype.numpy)

    def dense_log_total(self, node: Node, shape: Shape, scores: Any) -> Any:
        total = np.logaddexp.reduce(scores, -1, keepdims=True, initial=-np.inf)
        return np.where(total == -np.inf, 0, total)

    def dense_mix(self, node: Node, shape: Shape, weights: Any, values: Any) -> Any:
        return (weights.swapaxes(-1, -2) if node.sig.attrs[1] else weights) @ values.astype(weights.dtype)

    def dense_attend(self, node: Node, shape: Shape, scores: Any, values: Any, weights: Any = 1) -> Any:
        peak = scores.max(-1, keepdims=True, initial=-np.inf)
        powers = np.exp(scores.astype(np.float64) - np.where(peak == -np.inf, 0, peak))
        total = powers.sum(-1, keepdims=True)
        return self.dense_matmul(node, shape, powers / np.where(total == 0, 1, total) * weights, values)

    def whole_iota(self, node: Node, shape: Shape) -> Any:
        def count(sizes: Shape, first: int) -> Any:
            return np.indices(sizes, np.int64)[node.sig.attrs] + (first if node.sig.attrs == 0 else 0)

        return (
            [count(row, first) for first, row in enumerate(row_shapes(shape))]
            if node.type.ragged
            else count(shape, 0)
        )

    def whole_positions(self, node: Node, shape: Shape) -> Any:
        return unpacked(np.arange(sizes.numel(shape)), shape)

    def whole_pack(self, node: Node, shape: Shape, rows: Any) -> Any:
        return packed(rows, self.sizes(node.inputs[0].shape)).astype(node.dtype.numpy).reshape(shape)

    def whole_unpack(self, node: Node, shape: Shape, values: Any) -> Any:
        return unpacked(values.reshape(-1), shape)

    def _spread(self, value: Any, shape: Shape) -> Any:
        """`value` broadcast to `shape`, then packed."""
        if not sizes.ragged_dims(shape):  # a ragged value fits if its rows are equally long
            whole = np.concatenate(value or [np.zeros(shape)]) if isinstance(value, list) else value
            return np.broadcast_to(whole, shape).reshape(-1)
        rows = enumerate(row_shapes(shape))
        return packed(
            [np.broadcast_to(self.row(value, row, len(shape)), sizes) for row, sizes in rows], shape
        )

    def _positions(self, source: Shape, indices: Sequence[Any], shape: Shape) -> Any:
        """The packed position in `source` that each element of `shape` indexes, or -1 if there is none."""
        columns = [self._spread(index, shape).astype(np.int64) for index in indices]
        if not source:
            return np.zeros(sizes.numel(shape), np.int64)
        if len(columns) == 1:
            return np.where((columns[0] >= 0) & (columns[0] < sizes.numel(source)), columns[0], -1)
        table = unpacked(np.arange(sizes.numel(source)), source)
        result = np.full(len(columns[0]), -1)
        for first, part in enumerate(table) if isinstance(table, list) else [(0, table)]:
            local = [columns[0] - first, *columns[1:]]
            inside = np.all(
                [(index >= 0) & (index < size) for index, size in zip(local, part.shape, strict=True)], 0
            )
            result[inside] = part[tuple(index[inside] for index in local)]
        return result

    def whole_gather(self, node: Node, shape: Shape, x: Any, *indices: Any) -> Any:
        source = self.sizes(node.inputs[0].shape)
        then_zero = np.concatenate(
            [packed(x, source).astype(node.dtype.numpy), np.zeros(1, node.dtype.numpy)]
        )
        return unpacked(then_zero[self._positions(source, indices, shape)], shape)

    def whole_put(self, node: Node, shape: Shape, base: Any, values: Any, *indices: Any) -> Any:
        over, how = self.sizes(node.sig.sizes), node.sig.attrs[0]
        positions, values = self._positions(shape, indices, over), self._spread(values, over)
        result, inside = packed(base, shape).astype(node.dtype.numpy), positions >= 0
        if how:
            combine: Any = functions.FUNCTIONS.get(how) or getattr(np, how)
            combine.at(result, positions[inside], values[inside])
        else:
            result[positions[inside]] = values[inside]
        return unpacked(result, shape)
