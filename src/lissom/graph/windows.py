"""The steps of a view that pick out part of a tensor. Each is a gather with computed indices."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result, iota, size
from lissom.graph.node import Node, Op, Type
from lissom.shapes import sizes
from lissom.shapes.sizes import Shape


def _first(x: Node, dim: int, start: Any, from_end: bool, rank: int) -> Node:
    """Where a window begins. One counted from the end of a short row begins at the row's start."""
    return (layout.length(x.shape[dim], rank) - size(start)).call("maximum", 0) if from_end else size(start)


def _slice_shape(attrs: tuple[int, bool], values: Shape, x: Type) -> Result:
    dim, (_, count, *rest) = attrs[0], values
    shape = [*x.shape[:dim], count, *x.shape[dim + 1 :]]
    if dim == 0 and x.ragged:
        for place, ragged in zip(x.ragged, rest[-len(x.ragged) :], strict=True):
            shape[place] = ragged
    sizes.check_shape("slice", tuple(shape))
    return x.dtype, tuple(shape)


def _slice(attrs: tuple[int, bool], values: Shape, x: Node) -> Node:
    (dim, from_end), shape = attrs, _slice_shape(attrs, values, x.type)[1]
    index = iota(shape, dim)
    if len(values) > 2 and not sizes.is_ragged(values[2]):
        index = index * size(values[2])
    return layout.gather_along(
        x, dim, shape, index + _first(x, dim, values[0], from_end, len(shape)), trusted=True, once=True
    )


# `attrs` is (dimension, whether the start counts from the end). `sizes` are the start and the count, the step
# unless it is 1, and when rows of a ragged tensor are sliced, their ragged sizes.
SLICE = Op("slice", _slice_shape, _slice, cheap=True)


def _select_shape(attrs: tuple[int, bool], values: Shape, x: Type) -> Result:
    lengths = dict(zip(x.ragged, values[1:], strict=False))
    return x.dtype, tuple([lengths.get(dim, value) for dim, value in enumerate(x.shape) if dim != attrs[0]])


def _select(attrs: tuple[int, bool], values: Shape, x: Node) -> Node:
    (dim, from_end), shape = attrs, _select_shape(attrs, values, x.type)[1]
    indices = [iota(shape, other) for other in range(len(shape))]
    indices.insert(dim, _first(x, dim, values[0], from_end, len(shape)))
    return layout.gather(x, shape, indices, trusted=True, once=True)


# As above. `sizes` are the index and, when a row of a ragged tensor is selected, its lengths.
SELECT = Op("select", _select_shape, _select, cheap=True)


def _strided(kinds: tuple[int | None, ...], values: Shape, x: Node) -> Node:
    shape, (offset, *strides) = values[: len(kinds)], values[len(kinds) :]
    position = size(offset)
    for dim, kind in enumerate(kinds):
        position = position + iota(shape, dim) * size(strides.pop(0) if kind is None else kind)
    if x.type.ragged:
        x = layout.pack(layout.arrange(x, sizes.storage_order(x.shape)))
    return layout.gather(layout.reshape(x, (x.type.numel,)), shape, [position], trusted=True)


# Any strided view of the packed elements. `attrs` holds each stride that is 0 or 1, and None for the others.
# `sizes` are the shape, the offset and those other strides.
STRIDED = Op("strided", lambda kinds, values, x: (x.dtype, values[: len(kinds)]), _strided, cheap=True)
