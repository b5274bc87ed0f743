"""The sparse gradient of a table whose rows are looked up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lissom.autograd.modes import MODE
from lissom.autograd.tape import Accumulate, Edge
from lissom.autograd.tracking import edge_of
from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import reduce
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.registry import method
from lissom.shapes import sizes
from lissom.shapes.dtypes import int64
from lissom.shapes.sizes import Shape
from lissom.sparse.pattern import Pattern, bounded, entry_count
from lissom.sparse.tensor import assemble


def _rows_shape(_: None, __: Shape, x: Type) -> Result:
    return x.dtype, (sizes.numel(x.shape[:-1]), x.shape[-1])


def _rows(_: None, __: Shape, x: Node) -> Node:
    return layout.reshape(layout.as_dense(x), _rows_shape(None, (), x.type)[1])


_ROWS = Op("embedding_gradient", _rows_shape, _rows, cheap=True)  # a row for each index, in storage order


def _shares_shape(_: Any, __: Shape, gradient: Type, index: Type, *___: Type) -> Result:
    entry_count(gradient, index)
    return gradient.dtype, (index.numel, gradient.shape[1])


def _shares(
    attrs: tuple[bool, bool], _: Shape, gradient: Node, index: Node, padding: Node, *weights: Node
) -> Node:
    (averages, pads), real = attrs, gradient.dtype.compute
    result = layout.arrange(gradient, (0, None, 1)).cast(real)
    if averages:
        count = (
            reduce("add", index.ne(padding).cast(int64), (1,), True)
            if pads
            else layout.length(index.shape[1], 2)
        )
        count = layout.arrange(count, (0, 1, None)) if count.shape else count
        result = result * (1 / count.call("maximum", 1).cast(real))
    if weights:
        result = result * layout.arrange(weights[0], (0, 1, None)).cast(real)
    return _rows(None, (), layout.expand(result.cast(gradient.dtype), (*index.shape, gradient.shape[1])))


# The gradient of each row in each bag. `attrs` is (whether bags are averaged, whether a row is padding).
# It is `cheap`, so `grad` holding it does not get it stored: an update reads the bags' gradients directly.
_SHARES = Op("bag_gradient", _shares_shape, _shares, cheap=True)


class _Lookup(Edge):
    """Its sources are the table, and the same result as computed from the detached table."""

    def __init__(
        self,
        table: Tensor,
        result: Tensor,
        index: Tensor,
        padding: int | None,
        by_frequency: bool,
        *bags: Any,
    ) -> None:
        super().__init__()
        self.sources = (edge_of(table), edge_of(result))
        self.rows, self.index, self.padding = len(table), index.clone(), padding
        self.by_frequency = by_frequency
        self.bags = (*bags[:1], *(weights.clone() for weights in bags[1:]))

    def name(self) -> str:
        return "EmbeddingBagBackward0" if self.bags else "EmbeddingBackward0"

    def backward(self, gradient: Tensor, wanted: Sequence[bool]) -> Sequence[Tensor | None]:
        return [self._of_table(gradient) if wanted[0] else None, gradient if wanted[1] else None]

    def _of_table(self, gradient: Tensor) -> Tensor:
        index, padding = self.index, self.padding
        if self.bags:
            mode, *weights = self.bags
            attrs = (mode == "mean", padding is not None)
            values = record(_SHARES, attrs, (), gradient, index, padding or 0, *weights)
        else:
            values = record(_ROWS, None, (), gradient)
        pattern = Pattern((self.rows,), (bounded("embedding", index, 0, self.rows),))
        if padding is not None:
            counts = pattern.coordinates[0].ne(padding)
            pattern, values = pattern.where(counts), values[counts]
        if self.by_frequency:
            return assemble(pattern.coalescing.pattern, pattern.coalescing.averaged(values))
        return assemble(pattern, values)


@method
def _takes_sparse_gradient(self: Tensor) -> bool:
    """Only a leaf does. A table that is itself computed passes its gradient on to dense ops."""
    return MODE.enabled and isinstance(edge_of(self), Accumulate)


@method
def _track_lookup(
    self: Tensor, table: Tensor, index: Tensor, padding: int | None, by_frequency: bool, *bags: Any
) -> Tensor:
    """Notes that this is made of the rows of `table` at `index`. `bags` are the mode and any weights."""
    self._edge = _Lookup(table, self, index, padding, by_frequency, *bags)
    table._storage().note(self._storage().node)  # left pending, it would keep the old table alive
    return self
