"""A tensor of any ragged shape as one dense block, in storage order, and back. Neither passes gradients."""

from __future__ import annotations

from lissom.graph.node import leaf, type_of
from lissom.handles.reading import from_numpy, frozen
from lissom.handles.tensor import Tensor, wrap
from lissom.runtime.evaluate import read
from lissom.shapes import sizes
from lissom.shapes.sizes import Shape


def packed_shape(shape: Shape) -> list[int]:
    """The batch and all ragged dimensions as one, then the regular ones."""
    return [sizes.joint(shape).total, *(int(size) for size in shape[1:] if not sizes.is_ragged(size))]


def to_packed(x: Tensor) -> Tensor:
    """The elements in `packed_shape`. With one ragged dimension, it is a view."""
    dim, *others = x._type.ragged
    if others:
        return from_numpy(frozen(x).reshape(packed_shape(x._type.shape))).to(x.device)
    return x.detach().movedim(dim, 1).values()


def from_packed(values: Tensor, shape: Shape) -> Tensor:
    """The ragged tensor with these elements. It takes over their memory."""
    sizes.check_shape("ragged tensor", shape)
    if list(values.shape) != packed_shape(shape):
        raise ValueError(f"the rows need values of shape {packed_shape(shape)}, not {list(values.shape)}")
    return wrap(leaf(type_of(values.dtype, shape, values.device), read(values._read())))
