"""A ragged tensor's parts, and the way to and from padding."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout, lines
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type, const
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.handles.view import View
from lissom.ops import levels, views
from lissom.ops.creation import parse_shape
from lissom.ops.registry import check_tensor, method
from lissom.ops.tables import integers
from lissom.shapes import limits, sizes
from lissom.shapes.dtypes import bool_, int64
from lissom.shapes.ragged import Ragged, from_lengths
from lissom.shapes.sizes import Shape

_LENGTHS = Op(
    "lengths",
    lambda _, ragged: (int64, sizes.leading(ragged[0])[:-1]),
    lambda _, ragged: layout.length(ragged[0], ragged[0].depth),
    placed=True,
    cheap=True,
)


def _offsets(_: Any, ragged: Shape) -> Node:
    shape, ends = (ragged[0].rows + 1,), lines.scan("add", layout.LENGTHS(None, ragged), 0)
    return layout.gather(ends, shape, [iota(shape, 0) - 1], once=True)


_OFFSETS = Op("offsets", lambda _, ragged: (int64, (ragged[0].rows + 1,)), _offsets, placed=True, cheap=True)


def size_behind(offsets: Any) -> Ragged | None:
    """The size of the tensor whose `offsets()` these still are. Those need neither reading nor checking."""
    node = offsets._node if isinstance(offsets, Tensor) else None
    return node.sig.sizes[0] if node and node.sig.op is _OFFSETS else None


def _ragged_size(name: str, x: Tensor, dim: int | None = None) -> Ragged:
    if not x._type.ragged:
        raise RuntimeError(
            f"{name}() needs a ragged tensor, but this one is dense, with shape {list(x.shape)}"
        )
    size = x._type.shape[x._type.ragged[0] if dim is None else x._existing(dim)]
    if not sizes.is_ragged(size):
        raise RuntimeError(f"{name}(): dimension {dim} of shape {list(x.shape)} is not ragged")
    return size


def size_from(lengths: Any, name: str = "length") -> Ragged:
    """The ragged size with these lengths. Lengths that are themselves ragged make a nested one."""
    if isinstance(lengths, Ragged):
        return lengths
    if isinstance(lengths, Tensor):
        if lengths._node and lengths._node.op is _LENGTHS:
            return lengths._node.sig.sizes[0]
        if lengths.is_nested:
            return size_from(lengths.flatten(), name).within(levels.as_levels(lengths._type.shape)[-1])
    return from_lengths(integers(f"{name}s", lengths), name)


@method
def lengths(self: Tensor, dim: int | None = None) -> Tensor:
    """Each row's length along a ragged dimension, by default the first. Those of a nested one are ragged."""
    return record(_LENGTHS, (self.device,), (_ragged_size("lengths", self, dim),))


@method
def offsets(self: Tensor, dim: int | None = None) -> Tensor:
    """Where each row of a ragged dimension, by default the first, starts when packed; then the total."""
    return record(_OFFSETS, (self.device,), (_ragged_size("offsets", self, dim).flat,))


def _values(view: View) -> View:
    (dim, *others), rank = view.type.ragged, len(view.type.shape)
    if dim == 1:
        return levels.merged(view, 0, 1)
    joined = levels.merged(views.arranged(view, [0, dim, *range(1, dim), *range(dim + 1, rank)]), 0, 1)
    return joined if others else views.arranged(joined, [*range(1, dim), 0, *range(dim, rank - 1)])


@method
def values(self: Tensor) -> Tensor:
    """A view of all rows, joined along the first ragged dimension. If there are others, that one becomes the
    batch of a ragged tensor."""
    _ragged_size("values", self)
    return views.viewed(self, _values)


def _resized_shape(dims: tuple[int, ...], given: Shape, x: Type, *_: Type) -> Result:
    changed = dict(zip(dims, given, strict=True))
    shape = tuple([changed.get(dim, size) for dim, size in enumerate(x.shape)])
    sizes.check_shape("from_padded", shape)
    return x.dtype, shape


def _pad(dims: tuple[int, ...], given: Shape, x: Node, padding: Node) -> Node:
    shape = _resized_shape(dims, given, x.type)[1]
    indices = [iota(shape, dim) for dim in range(len(shape))]
    inside = layout.gather(layout.expand(const(1, bool_), x.shape), shape, indices)
    return inside.where(layout.gather(x, shape, indices, once=True), padding.cast(x.dtype))


def _unpad(dims: tuple[int, ...], given: Shape, x: Node) -> Node:
    shape = _resized_shape(dims, given, x.type)[1]
    return layout.gather_along(x, 0, shape, iota(shape, 0), trusted=True, once=True)


# `attrs` are the dimensions that change, and `sizes` their new sizes.
_PAD = Op("to_padded_tensor", _resized_shape, _pad, linear=True)
_UNPAD = Op("from_padded", _resized_shape, _unpad, linear=True)


@method
def to_padded_tensor(input: Tensor, padding: float, output_size: Any = None) -> Tensor:
    """A dense tensor with each row filled up with `padding`, to the longest row or to `output_size`."""
    check_tensor("to_padded_tensor", input)
    _ragged_size("to_padded_tensor", input)
    limits.check_fits(padding, input.dtype)
    least = tuple(map(sizes.longest, input._type.shape))
    shape = least if output_size is None else parse_shape((output_size,))
    if len(shape) != len(least):
        raise RuntimeError(f"to_padded_tensor: output_size {list(shape)} must have {len(least)} dimensions")
    for size, room, needed in zip(input._type.shape, shape, least, strict=True):
        if room < needed:
            row = (
                f" for {size.row_name(size.lengths.argmax())}" if sizes.is_ragged(size) and size.rows else ""
            )
            raise RuntimeError(
                f"to_padded_tensor: output_size {list(shape)} would cut data, which needs {list(least)}{row}"
            )
    dims = tuple(dim for dim, size in enumerate(shape) if dim in input._type.ragged or size != least[dim])
    return record(_PAD, dims, tuple(shape[dim] for dim in dims), input, padding)


def from_padded(x: Tensor, lengths: Any, dim: int | None = None) -> Tensor:
    """The first `lengths[i]` elements of each row along the dense dimension `dim`, by default 1.

    Ragged lengths, such as `y.lengths(2)`, make a nested dimension and cut those before it too.
    """
    check_tensor("from_padded", x)
    size, shape = size_from(lengths), x._type.shape
    rows, *outer, _ = sizes.leading(size)
    last = size.depth if dim is None else x._existing(dim)
    new = {**dict(enumerate(outer, 1)), last: size}
    if not size.depth <= last < len(shape) or any(sizes.is_ragged(shape[dim]) for dim in new):
        raise RuntimeError(f"from_padded: shape {list(shape)} has no dense dimension {last} to cut rows from")
    if rows != shape[0]:
        raise RuntimeError(f"from_padded: there are {shape[0]} rows, but lengths for {rows}")
    for place, size in new.items():
        if size.longest > shape[place]:
            raise ValueError(
                f"{size.row_name(size.lengths.argmax())} has length {size.longest}, "
                f"but only {shape[place]} are there"
            )
    return record(_UNPAD, tuple(new), tuple(new.values()), x)
