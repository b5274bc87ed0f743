"""What ops share to treat each row of a ragged tensor as the dense op treats a whole one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from lissom.graph import layout
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type
from lissom.handles.cell import host_array
from lissom.handles.recording import operand, record
from lissom.handles.tensor import Tensor
from lissom.ops.creation import ARANGE, arange
from lissom.shapes import sizes
from lissom.shapes.dtypes import int64
from lissom.shapes.ragged import Ragged, derive, from_lengths, product
from lissom.shapes.sizes import Dim, Shape


def merged_size(shape: Shape) -> Dim:
    """How many elements these dimensions hold in each row."""
    return functools.reduce(functools.partial(derive, product), shape)


def merged_place(places: Sequence[Node], extents: Shape, rank: int) -> Node:
    """Several indices as one, which counts through `extents` in order."""
    position = places[0]
    for place, extent in zip(places[1:], extents[1:], strict=True):
        position = position * layout.length(extent, rank) + place
    return position


def split_place(position: Node, extents: Shape, rank: int) -> list[Node]:
    """The converse of `merged_place`."""
    places: list[Node] = []
    for extent in extents[:0:-1]:
        count = layout.length(extent, rank)
        outer = position.call("quot", count)
        places.insert(0, position - outer * count)
        position = outer
    return [position, *places]


def _regrouped_shape(first: int, new: Shape, x: Type) -> Result:
    sizes.check_shape("reshape", (*x.shape[:first], *new))
    return x.dtype, (*x.shape[:first], *new)


def regrouped(first: int, new: Shape, x: Node) -> Node:
    """`x` with `new` in place of its dimensions from `first` on, which hold as many elements in each row."""
    shape = _regrouped_shape(first, new, x.type)[1]
    places = [iota(shape, dim) for dim in range(len(shape))]
    inner = split_place(merged_place(places[first:], new, len(shape)), x.shape[first:], len(shape))
    return layout.gather(x, shape, [*places[:first], *inner], trusted=True, once=True)


_REGROUP = Op("regroup", _regrouped_shape, regrouped)


def flattened(x: Tensor) -> Tensor:
    """All the elements along one dimension."""
    while x.is_nested:
        x = (x if len(x._type.ragged) == 1 else flat_rows(x)).values()
    return x.reshape(-1)


def flat_rows(x: Tensor, first: int | None = None) -> Tensor:
    """Each row as a vector, or with its dimensions from `first` on merged."""
    shape = x._type.shape
    first = sizes.batch_rank(shape) if first is None else first
    return x if len(shape) == first + 1 else record(_REGROUP, first, (merged_size(shape[first:]),), x)


def shaped_like(flat: Tensor, like: Tensor) -> Tensor:
    """The converse of `flat_rows(like)`."""
    first = flat.ndim - 1
    return flat if flat.ndim == like.ndim else record(_REGROUP, first, like._type.shape[first:], flat)


def positions(x: Tensor, shape: Shape) -> Tensor:
    """The index along the last dimension of `shape`, on `x`'s device."""
    return record(ARANGE, (x.device, int64), shape)


def in_rows(values: Tensor, size: Ragged) -> Tensor:
    """A dense tensor's dimension 0, divided into rows."""
    return record(layout.UNPACK, None, (size,), values)


def measured(lengths: Tensor) -> Ragged:
    """The size whose lengths a vector holds. They are computed now."""
    return from_lengths(host_array(operand(lengths)))


def moved_rows(x: Tensor, dim: int, move: Callable[[Tensor], Tensor]) -> Tensor:
    """The rows of a ragged tensor that `move` picks from a tensor of their numbers. Rows lie along
    `dim`, which is 0 unless the raggedness is nested."""
    rows = x.flatten(0, dim)
    numbers = arange(len(rows), device=x.device)
    return rows[move(numbers.view(x.shape[: dim + 1]) if dim else numbers)]
