"""Writes each stored node as one statement over its whole shape, with the nodes that it inlines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lissom.compiler import expr
from lissom.compiler.addressing import Addressing, as_index
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.fusion import Fusion
from lissom.compiler.ir import Store
from lissom.compiler.products import SWEEPS
from lissom.graph import elementwise, layout
from lissom.graph.lines import ORDER, SCAN, SEARCH
from lissom.graph.node import ELEMENTWISE, Node, const_value
from lissom.graph.recurrence import RECUR, Step
from lissom.graph.reductions import MATMUL, REDUCE
from lissom.graph.symbolic import Graph
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Int, Symbol
from lissom.shapes.sizes import Shape

Index = tuple[Int, ...]


@dataclass
class Attention:
    """The parts of an attention stage, over its axes and `key`. Its statement gives the destination."""

    node: Node
    batch: Index
    query: Axis
    key: Axis
    feature: Axis
    scores: Expr
    values: Expr
    weights: Expr | None
    causal: bool
    kind: str = "attend"  # the primitive
    transposed: bool = False  # `query` runs along the scores' columns, and `key` along their rows


@dataclass
class Order:
    """The parts of a sort. The keys run `along` a line, and its statement has `entry` in that place."""

    along: Axis
    entry: Axis
    keys: Expr
    first: Expr


@dataclass
class Search:
    """The parts of a search. Its statement's value tells whether the answer lies beyond the place `probe`."""

    probe: Symbol
    length: Int
    longest: Int


@dataclass
class Recurrence:
    """The parts of a recurrence. Inputs are read at `axes`: batch, time, a matrix's row, and column."""

    step: Step
    axes: tuple[Axis, ...]
    inputs: list[Expr]
    shapes: list[Shape]


@dataclass
class Stage:
    """The computation of one stored node. Loads still have one index a dimension, in storage order."""

    store: Store
    work: Int
    ordered: tuple[Axis, ...] | None = None  # of a put: the axes along which writes may collide
    attention: Attention | None = None
    scan: tuple[str, Axis] | None = None  # how and along what the statement's values are accumulated
    order: Order | None = None
    search: Search | None = None
    recurrence: Recurrence | None = None
    columnwise: bool = False  # it reduces the outermost dimension, so it shares no rows with its neighbours
    symbols: frozenset[Symbol] = frozenset()  # of its sizes, if the program works some out
    counts: frozenset[Array] = frozenset()  # where those are


class Lowering:
    def __init__(self, graph: Graph, fusion: Fusion, addressing: Addressing) -> None:
        self.fusion, self._has_counts = fusion, bool(graph.counts)
        self.addressing = addressing
        self.arrays = {node: self._new_array(node) for node in graph.inputs}
        self._values: dict[tuple[Node, Index, Expr | None], Expr] = {}
        self._inlined: dict[Node, None] = {}

    def _dims(self, shape: Shape, order: Sequence[int] | None = None) -> list[int]:
        """The dimensions that an array has, in storage order: all but those of size 1."""
        batched = bool(sizes.ragged_dims(shape))
        return [
            dim for dim in order or sizes.storage_order(shape) if shape[dim] != 1 or (batched and dim == 0)
        ]

    def _stored(self, node: Node, index: Sequence[Int]) -> Index:
        return tuple([index[dim] for dim in self._dims(node.shape, self.fusion.layouts.get(node))])

    def _new_array(self, node: Node) -> Array:
        return Array(node.dtype, self._stored(node, node.shape))

    def _loop_over(self, shape: Shape, order: Sequence[int] | None = None) -> tuple[tuple[Axis, ...], Index]:
        dims = self._dims(shape, order)
        axes = self.addressing.axes(tuple([shape[dim] for dim in dims]))
        return axes, tuple([axes[dims.index(dim)].poly if dim in dims else 0 for dim in range(len(shape))])

    def stage(self, node: Node) -> Stage:
        self._values.clear()
        self._inlined.clear()
        if node.op is layout.PUT:
            stage = self._put(node)
        else:
            array = self._new_array(node)
            axes, index = self._loop_over(node.shape, self.fusion.layouts.get(node))
            if node.op in (*SWEEPS, SCAN, ORDER, SEARCH, RECUR):
                stage = getattr(self, f"_{node.op.name}")(node, array, axes, index)
            else:
                stage = Stage(
                    Store(array, axes, self._stored(node, index), self._compute(node, index, None)), 0
                )
            stage.work += 4 * node.type.numel
        stage.work += sum(map(_work, self._inlined))
        stage.columnwise = any(
            part.op is REDUCE and dim in part.sig.attrs[1]
            for part in self._inlined
            for source in part.inputs[:1]
            for dim in self._dims(source.shape)[:1]
        )
        if self._has_counts:
            nodes = [part for own in (node, *self._inlined) for part in (own, *own.inputs)]
            stage.symbols = algebra.NOTHING.union(
                *[algebra.free(size) for x in nodes for size in (*x.shape, *x.sig.sizes)]
            )
        self.arrays[node] = stage.store.array
        return stage

    def _put(self, node: Node) -> Stage:
        (base, values, *indices), shape, (how, distinct) = node.inputs, node.sig.sizes, node.sig.attrs
        axes, index = self._loop_over(shape)
        places = [as_index(self._broadcast(part, index, None)) for part in indices]
        packed = len(places) == 1
        mask = (
            None if distinct is True else self._in_range((base.type.numel,) if packed else base.shape, places)
        )
        target = tuple(places) if packed else self._stored(base, places)
        store = Store(self.arrays[base], axes, target, self._broadcast(values, index, None), mask, how)
        ordered = () if distinct else tuple(axis for axis in axes if axis.poly not in places)
        return Stage(store, 4 * sizes.numel(shape), ordered)

    def _attend(self, node: Node, array: Array, axes: tuple[Axis, ...], index: Index) -> Stage:
        scores, values, *weights = node.inputs
        query, feature = map(_axis_of, index[-2:])
        key = self.addressing.axis(sizes.common(scores.shape[-1], values.shape[-2]), index[0])
        pair = (*index[:-1], key.poly)
        attention = Attention(
            node,
            index[:-2],
            query,
            key,
            feature,
            self._broadcast(scores, pair, None),
            self._broadcast(values, (*index[:-2], key.poly, index[-1]), None),
            self._broadcast(weights[0], pair, None) if weights else None,
            node.sig.attrs,
        )
        store = Store(array, axes, self._stored(node, index), expr.const(0, node.dtype))
        return Stage(store, scores.type.numel * (30 + sizes.longest(node.shape[-1])), attention=attention)

    def _mix(self, node: Node, array: Array, axes: tuple[Axis, ...], index: Index) -> Stage:
        (scores, *values), (causal, transposed, *_) = node.inputs, node.sig.attrs
        size = scores.shape[-2 if transposed else -1]
        other = self.addressing.axis(sizes.common(size, values[0].shape[-2]) if values else size, index[0])
        pair = (other.poly, index[-2]) if transposed else (index[-2], other.poly)
        tile = self._broadcast(scores, (*index[:-2], *pair), None)
        mixed = self._broadcast(values[0], (*index[:-2], other.poly, index[-1]), None) if values else tile
        row, feature = map(_axis_of, index[-2:])
        parts = Attention(
            node, index[:-2], row, other, feature, tile, mixed, None, causal, node.op.name, transposed
        )
        store = Store(array, axes, self._stored(node, index), expr.const(0, node.dtype))
        return Stage(store, scores.type.numel * (30 + sizes.longest(node.shape[-1])), attention=parts)

    _log_total = _fold = _mix

    def _scan(self, node: Node, array: Array, axes: tuple[Axis, ...], index: Index) -> Stage:
        how, dim = node.sig.attrs
        store = Store(array, axes, self._stored(node, index), self.value(node.inputs[0], index, None))
        work = node.type.numel * (100 if how == "logaddexp" else 8)
        return Stage(store, work, scan=(how, _axis_of(index[dim])))

    def _order(self, node: Node, array: Array, axes: tuple[Axis, ...], index: Index) -> Stage:
        (keys, first), dim = node.inputs, node.sig.attrs
        along = self.addressing.axis(keys.shape[dim], index[0])
        line, start = ((*index[:dim], place, *index[dim + 1 :]) for place in (along.poly, 0))
        order = Order(
            along,
            _axis_of(index[dim]),
            self._broadcast(keys, line, None),
            self._broadcast(first, start, None),
        )
        store = Store(array, axes, self._stored(node, index), expr.const(0, node.dtype))
        return Stage(store, 200 * keys.type.numel, order=order)

    def _search(self, node: Node, array: Array, axes: tuple[Axis, ...], index: Index) -> Stage:
        (lines, values), probe = node.inputs, Symbol("probe")
        length = self.addressing.length(lines.shape[-1], index[0] if index else 0)
        place = (*index[: len(lines.shape) - 1], probe.poly)
        element = self._broadcast(lines, place, expr.from_index(probe.poly).lt(expr.from_index(length)))
        value = self.value(values, index, None)
        beyond = ~(element.gt(value) if node.sig.attrs else element.ge(value))
        search = Search(probe, length, sizes.longest(lines.shape[-1]))
        return Stage(
            Store(array, axes, self._stored(node, index), beyond), 100 * node.type.numel, search=search
        )

    def _recur(self, node: Node, array: Array, axes: tuple[Axis, ...], index: Index) -> Stage:
        step, inner = node.sig.attrs, Axis(node.shape[-1])
        matrices = {line.detail for line in step.lines if line.kind == "product"}
        places = {0: index[:1], **dict.fromkeys(matrices, (inner.poly, index[2]))}
        inputs = [self._broadcast(x, places.get(place, index), None) for place, x in enumerate(node.inputs)]
        batch, time, column = map(_axis_of, index)
        parts = Recurrence(step, (batch, time, inner, column), inputs, [x.shape for x in node.inputs])
        store = Store(array, axes, self._stored(node, index), expr.const(0, node.dtype))
        work = sizes.numel(node.shape[:2]) * sum(node.inputs[place].type.numel for place in matrices)
        return Stage(store, work + 50 * node.type.numel, recurrence=parts)

    def _in_range(self, shape: Shape, index: Sequence[Int]) -> Expr | None:
        mask = None
        for size, place in zip(shape, index, strict=True):
            mask = expr.both(
                mask, expr.in_range(place, self.addressing.length(size, index[0], mask is not None))
            )
        return mask

    def _broadcast(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        """The node's value at the index of a shape that it broadcasts to."""
        own = index[len(index) - len(node.shape) :]
        return self.value(
            node, tuple([0 if size == 1 else i for size, i in zip(node.shape, own, strict=True)]), mask
        )

    def value(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        """The node's value at `index`. Where `mask` is false the index may be wild, and nothing is read."""
        result = self._values.get((node, index, mask))
        if result is None:
            array = self.arrays.get(node)
            result = (
                expr.load(array, self._stored(node, index), mask)
                if array
                else self._compute(node, index, mask)
            )
            self._values[node, index, mask] = result
        return result

    def _compute(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        self._inlined[node] = None
        if node.op is ELEMENTWISE:
            name, dtype = node.sig.attrs
            return expr.apply(
                name, *[self._broadcast(source, index, mask) for source in node.inputs], to=dtype
            )
        return getattr(self, f"_at_{node.op.name}")(node, index, mask)

    def _at_const(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        return expr.const(const_value(node), node.dtype)

    def _at_scalar(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        return expr.scalar(node.data, node.dtype)

    def _at_size(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        return expr.from_index(node.sig.sizes[0])

    def _at_lengths(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        return expr.from_index(self.addressing.length(node.sig.sizes[0], index[0], mask is not None))

    def _at_iota(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        return expr.from_index(index[node.sig.attrs])

    def _at_positions(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        order = sizes.storage_order(node.shape)
        shape, index = (tuple(part[dim] for dim in order) for part in (node.shape, index))
        return expr.from_index(self.addressing.position(shape, index, mask is not None))

    def _at_expand(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        return self._broadcast(node.inputs[0], index, mask)

    def _at_arrange(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        places = dict(zip(node.sig.attrs, index, strict=True))
        (source,) = node.inputs
        return self.value(source, tuple([places.get(dim, 0) for dim in range(len(source.shape))]), mask)

    def _at_reshape(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        (source,) = node.inputs
        old: list[Int] = [0] * len(source.shape)
        if source.type.ragged:
            for a, b in zip((0, *source.type.ragged), (0, *node.type.ragged), strict=True):
                old[a] = index[b]
        for old_run, new_run in zip(
            layout.dense_runs(source.shape), layout.dense_runs(node.shape), strict=True
        ):
            shapes = source.shape[old_run.start : old_run.stop], node.shape[new_run.start : new_run.stop]
            for olds, news in sizes.reshape_groups(*shapes):
                flat: Int = 0
                for dim in news:
                    flat = flat * shapes[1][dim] + index[new_run[dim]]
                for dim in reversed(olds):
                    size = shapes[0][dim]
                    flat, old[old_run[dim]] = (flat // size, flat % size) if dim != olds[0] else (0, flat)
        return self._broadcast(source, tuple(old), mask)

    def _at_pack(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        (source,) = node.inputs
        shape = source.shape[: len(source.type.ragged) + 1]
        return self.value(
            source, (*self.addressing.unravel(shape, index[0], mask is not None), *index[1:]), mask
        )

    def _at_unpack(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        count = len(node.type.ragged) + 1
        position = self.addressing.position(node.shape[:count], index, mask is not None)
        return self.value(node.inputs[0], (position, *index[count:]), mask)

    def _at_gather(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        source, *indices = node.inputs
        places = tuple([as_index(self._broadcast(part, index, mask)) for part in indices])
        inside = None if node.sig.attrs[0] else self._in_range(source.shape, places)
        mask = expr.both(mask, inside)
        value = self._broadcast(source, places, mask)
        return (
            value
            if inside is None or (value.kind == "load" and value.args == (mask,))
            else inside.where(value, 0)
        )

    def _at_reduce(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        (source,), (how, dims) = node.inputs, node.sig.attrs
        row = index[0] if index else 0
        axes = {
            dim: self.addressing.axis(source.shape[dim], row)
            for dim in self._dims(source.shape)
            if dim in dims
        }
        kept = iter(index)
        inner = [
            axes[dim].poly if dim in axes else 0 if dim in dims else next(kept)
            for dim in range(len(source.shape))
        ]
        value = self.value(source, tuple(inner), mask)
        for axis in reversed(axes.values()):
            value = expr.reduce(how, axis, value)
        return value

    def _at_matmul(self, node: Node, index: Index, mask: Expr | None) -> Expr:
        a, b = node.inputs
        inner = self.addressing.axis(sizes.common(a.shape[-1], b.shape[-2]), index[0])
        left = self._broadcast(a, (*index[:-1], inner.poly), mask)
        right = self._broadcast(b, (*index[:-2], inner.poly, index[-1]), mask)
        return expr.dot(inner, left, right, run=node.sig.attrs)


def _axis_of(index: Int) -> Axis:
    axis = algebra.as_atom(index)
    return axis if isinstance(axis, Axis) else Axis(1)


def _work(node: Node) -> Int:
    if node.op is ELEMENTWISE:
        return elementwise.cost(node.sig.attrs[0]) * node.type.numel
    if node.op is MATMUL:
        return node.type.numel * sizes.longest(node.inputs[0].shape[-1]) + 4 * node.inputs[1].type.numel
    if node.op is layout.GATHER and any(index.op is not layout.IOTA for index in node.inputs[1:]):
        return 4 * node.type.numel  # reading the index, and then out of order
    return 3 * node.inputs[0].type.numel if node.op is REDUCE else 0
