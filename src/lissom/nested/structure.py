"""A ragged tensor's parts, and the way to and from padding."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from lissom.graph import layout
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type
from lissom.handles.reading import peek
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.handles.view import View
from lissom.ops import views
from lissom.ops.creation import parse_shape, tensor
from lissom.ops.registry import check_tensor, method
from lissom.shapes import sizes
from lissom.shapes.ragged import Ragged, Table, from_lengths
from lissom.shapes.sizes import Shape

_LENGTHS = Op(
    "lengths", layout.LENGTHS.infer, lambda _, ragged: layout.LENGTHS(None, ragged), placed=True, cheap=True
)


def _ragged_size(name: str, x: Tensor) -> Ragged:
    if not x._type.ragged:
        raise RuntimeError(
            f"{name}() needs a ragged tensor, but this one is dense, with shape {list(x.shape)}"
        )
    return x._type.shape[x._type.ragged[0]]


def integers(name: str, data: Any) -> Table:
    """A copy of one-dimensional integers, which no later write can change."""
    array = peek(data) if isinstance(data, Tensor) and not data.is_nested else np.asarray(data)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(
            f"{name} must be integers in one dimension, not {array.dtype} of shape {list(array.shape)}"
        )
    return array.astype(np.int64)


def size_from(lengths: Any, name: str = "length") -> Ragged:
    """The ragged size with these lengths."""
    if isinstance(lengths, Ragged):
        return lengths
    if isinstance(lengths, Tensor) and lengths._node and lengths._node.op is _LENGTHS:
        return lengths._node.sig.sizes[0]
    return from_lengths(integers(f"{name}s", lengths), name)


@method
def lengths(self: Tensor) -> Tensor:
    """Each row's length along the first ragged dimension."""
    return record(_LENGTHS, (self.device,), (_ragged_size("lengths", self),))


@method
def offsets(self: Tensor) -> Tensor:
    """Where each row starts in `values()`, then the total."""
    return tensor(_ragged_size("offsets", self).offsets(), device=self.device)


def _values(view: View) -> View:
    order = sizes.storage_order(view.type.shape)
    packed = views.packed(views.arranged(view, order))
    return views.arranged(packed, [order.index(dim) - 1 for dim in range(1, len(order))])


@method
def values(self: Tensor) -> Tensor:
    """A view of all rows, joined along the ragged dimension."""
    _ragged_size("values", self)
    return views.viewed(self, _values)


def _padded_shape(dims: tuple[int, ...], given: Shape, x: Type, padding: Type) -> Result:
    grown = dict(zip(dims, given, strict=True))
    return x.dtype, tuple([grown.get(dim, size) for dim, size in enumerate(x.shape)])


def _pad(dims: tuple[int, ...], given: Shape, x: Node, padding: Node) -> Node:
    shape = _padded_shape(dims, given, x.type, padding.type)[1]
    indices = [iota(shape, dim) for dim in range(len(shape))]
    inside = []
    for dim in dims:
        extent = layout.length(x.shape[dim], len(shape))
        if extent.shape:  # the batch may have grown too
            extent = layout.gather_along(
                extent, 0, (shape[0], *extent.shape[1:]), iota((shape[0], *extent.shape[1:]), 0)
            )
        inside.append(indices[dim].lt(extent))
    return functools.reduce(operator.and_, inside).where(
        layout.gather(x, shape, indices, once=True), padding.cast(x.dtype)
    )


_PAD = Op("to_padded_tensor", _padded_shape, _pad)


@method
def to_padded_tensor(input: Tensor, padding: float, output_size: Any = None) -> Tensor:
    """A dense tensor with each row filled up with `padding`, to the longest row or to `output_size`."""
    check_tensor("to_padded_tensor", input)
    _ragged_size("to_padded_tensor", input)
    least = tuple(map(sizes.longest, input._type.shape))
    shape = least if output_size is None else parse_shape((output_size,))
    if len(shape) != len(least) or any(map(operator.lt, shape, least)):
        raise RuntimeError(
            f"to_padded_tensor: output_size {list(shape)} would cut data, which needs {list(least)}"
        )
    dims = tuple(dim for dim, size in enumerate(shape) if dim in input._type.ragged or size != least[dim])
    return record(_PAD, dims, tuple(shape[dim] for dim in dims), input, padding)


def _unpadded_shape(_: None, ragged: Shape, x: Type) -> Result:
    shape = (x.shape[0], *ragged, *x.shape[2:])
    sizes.check_shape("from_padded", shape)
    return x.dtype, shape


def _unpad(_: None, ragged: Shape, x: Node) -> Node:
    shape = _unpadded_shape(None, ragged, x.type)[1]
    return layout.gather_along(x, 1, shape, iota(shape, 1), trusted=True, once=True)


_UNPAD = Op("from_padded", _unpadded_shape, _unpad)


def from_padded(x: Tensor, lengths: Any) -> Tensor:
    """The first `lengths[i]` elements of each row of a dense `(batch, length, ...)` tensor."""
    check_tensor("from_padded", x)
    size = size_from(lengths)
    if x.is_nested or x.ndim < 2:
        raise RuntimeError(
            f"from_padded needs a dense tensor of at least 2 dimensions, not shape {list(x.shape)}"
        )
    if size.longest > x.shape[1]:
        raise ValueError(
            f"row {size.lengths.argmax()} has length {size.longest}, but only {x.shape[1]} are there"
        )
    return record(_UNPAD, None, (size,), x)
