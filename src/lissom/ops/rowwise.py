"""What ops share to treat each row of a ragged tensor as the dense op treats a whole one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lissom.graph import layout
from lissom.graph.regrouping import REGROUP
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.creation import ARANGE, arange
from lissom.ops.tables import values_of
from lissom.shapes import sizes
from lissom.shapes.dtypes import int64
from lissom.shapes.ragged import Ragged, from_lengths
from lissom.shapes.sizes import Shape
from lissom.shapes.symint import settled


def batch_rank(x: Tensor) -> int:
    """How many leading dimensions hold the rows: none if `x` is dense, and several if it is nested."""
    return sizes.batch_rank(x._type.shape)


def as_one_batch(op: Callable[..., Any], *operands: Any) -> Any:
    """`op` of the innermost rows of nested tensors, with its results nested as the first operand is."""
    rank, levels = batch_rank(operands[0]), operands[0].shape
    result = op(*[x.flatten(0, rank - 1) if isinstance(x, Tensor) and x.is_nested else x for x in operands])
    results = [x.unflatten(0, levels[:rank]) for x in (result if isinstance(result, tuple) else [result])]
    return tuple(results) if isinstance(result, tuple) else results[0]


def flattened(x: Tensor) -> Tensor:
    """All the elements along one dimension."""
    return x.reshape(-1)


def flat_rows(x: Tensor, first: int | None = None) -> Tensor:
    """Each row as a vector, or with its dimensions from `first` on merged."""
    return x.flatten(batch_rank(x) if first is None else first)


def shaped_like(flat: Tensor, like: Tensor) -> Tensor:
    """The converse of `flat_rows(like)`."""
    first, shape = flat.ndim - 1, like._type.shape
    return flat if flat._type.shape == shape else record(REGROUP, (first, first + 1), shape[first:], flat)


def positions(x: Tensor, shape: Shape) -> Tensor:
    """The index along the last dimension of `shape`, on `x`'s device."""
    return record(ARANGE, (x.device, int64), tuple(map(settled, shape)))


def in_rows(values: Tensor, size: Ragged) -> Tensor:
    """A dense tensor's dimension 0, divided into rows."""
    return record(layout.UNPACK, None, (size,), values)


def measured(lengths: Tensor) -> Ragged:
    """The size whose lengths a vector holds. They are computed now."""
    return from_lengths(values_of(lengths))


def moved_rows(x: Tensor, dim: int, move: Callable[[Tensor], Tensor]) -> Tensor:
    """The rows of a ragged tensor that `move` picks from a tensor of their numbers. Rows lie along
    `dim`, which is 0 unless the raggedness is nested."""
    rows = x.flatten(0, dim)
    numbers = arange(len(rows), device=x.device)
    return rows[move(numbers.view(x.shape[: dim + 1]) if dim else numbers)]
