"""The steps of a view that pick out part of a tensor, by a gather of computed indices, or retype it."""

from __future__ import annotations

import functools
import operator
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result, iota, size
from lissom.graph.node import Node, Op, Type
from lissom.shapes import dtypes, sizes
from lissom.shapes.dtypes import dtype
from lissom.shapes.sizes import Shape


def window_start(x: Node, dim: int, start: Any, from_end: bool, rank: int) -> Node:
    """Where a window begins. One counted from the end of a short row begins at the row's start."""
    begin = layout.length(start, rank)
    return (layout.length(x.shape[dim], rank) - begin).call("maximum", 0) if from_end else begin


def _slice_shape(attrs: tuple[int, bool], values: Shape, x: Type) -> Result:
    shape = (*x.shape[: attrs[0]], values[1], *x.shape[attrs[0] + 1 :])
    sizes.check_shape("slice", shape)
    return x.dtype, shape


def _slice(attrs: tuple[int, bool], values: Shape, x: Node) -> Node:
    (dim, from_end), shape = attrs, _slice_shape(attrs, values, x.type)[1]
    index = iota(shape, dim)
    if len(values) > 2:
        index = index * size(values[2])
    return layout.gather_along(
        x, dim, shape, index + window_start(x, dim, values[0], from_end, len(shape)), trusted=True, once=True
    )


# `attrs` is (dimension, whether the start counts from the end). `sizes` are the start and the count, the step
# unless it is 1. A start that differs from row to row is held as the lengths of a ragged size. No lengths
# depend on the dimension.
SLICE = Op("slice", _slice_shape, _slice, cheap=True)


def _select_shape(attrs: tuple[int, bool], _: Shape, x: Type) -> Result:
    return x.dtype, x.shape[: attrs[0]] + x.shape[attrs[0] + 1 :]


def _select(attrs: tuple[int, bool], values: Shape, x: Node) -> Node:
    (dim, from_end), shape = attrs, _select_shape(attrs, values, x.type)[1]
    indices = [iota(shape, other) for other in range(len(shape))]
    indices.insert(dim, window_start(x, dim, values[0], from_end, len(shape)))
    return layout.gather(x, shape, indices, trusted=True, once=True)


# As above. `sizes` holds the index.
SELECT = Op("select", _select_shape, _select, cheap=True)


def _strided(kinds: tuple[int | None, ...], values: Shape, x: Node) -> Node:
    shape, (offset, *strides) = values[: len(kinds)], values[len(kinds) :]
    position = size(offset)
    for dim, kind in enumerate(kinds):
        position = position + iota(shape, dim) * size(strides.pop(0) if kind is None else kind)
    x = layout.as_dense(x)
    return layout.gather(layout.reshape(x, (x.type.numel,)), shape, [position], trusted=True)


# Any strided view of the packed elements. `attrs` holds each stride that is 0 or 1, and None for the others.
# `sizes` are the shape, the offset and those other strides.
STRIDED = Op("strided", lambda kinds, values, x: (x.dtype, values[: len(kinds)]), _strided, cheap=True)


def _diagonal_shape(dims: tuple[int, int], values: Shape, x: Type) -> Result:
    shape = (*(value for dim, value in enumerate(x.shape) if dim not in dims), values[0])
    sizes.check_shape("diagonal", shape)
    return x.dtype, shape


def _diagonal(dims: tuple[int, int], values: Shape, x: Node) -> Node:
    shape = _diagonal_shape(dims, values, x.type)[1]
    *indices, along = (iota(shape, dim) for dim in range(len(shape)))
    for dim, start in sorted(zip(dims, values[1:], strict=True)):
        indices.insert(dim, along + size(start))
    return layout.gather(x, shape, indices, trusted=True, once=True)


# `attrs` are the two dimensions. `sizes` are the diagonal's length and its start along each.
DIAGONAL = Op("diagonal", _diagonal_shape, _diagonal, cheap=True)


def _unfold_shape(attrs: tuple[int, bool], values: Shape, x: Type) -> Result:
    shape = (*x.shape[: attrs[0]], values[0], *x.shape[attrs[0] + 1 :], values[1])
    sizes.check_shape("unfold", shape)
    return x.dtype, shape


def _unfold(attrs: tuple[int, bool], values: Shape, x: Node) -> Node:
    (dim, apart), shape = attrs, _unfold_shape(attrs, values, x.type)[1]
    *indices, within = (iota(shape, other) for other in range(len(shape)))
    indices[dim] = indices[dim] * size(values[2] if len(values) > 2 else 1) + within
    return layout.gather(x, shape, indices, trusted=True, once=apart)


# `attrs` is (dimension, whether the windows lie apart). `sizes` are their count, their length, and the step
# unless it is 1.
UNFOLD = Op("unfold", _unfold_shape, _unfold, cheap=True)

_WORDS = {1: dtypes.uint8, 2: dtypes.int16, 4: dtypes.int32, 8: dtypes.int64}


def _retyped_shape(to: dtype, _: Shape, x: Type) -> Result:
    if to.itemsize == x.dtype.itemsize:
        return to, x.shape
    return to, (*x.shape[:-1], x.shape[-1] * x.dtype.itemsize // to.itemsize)


def _split(x: Node, count: int) -> list[Node]:
    """Every `count`th element along the last dimension, from each start."""
    shape, last = (*x.shape[:-1], x.shape[-1] // count), len(x.shape) - 1
    first = iota(shape, last) * count
    return [layout.gather_along(x, last, shape, first + k, trusted=True, once=True) for k in range(count)]


def _spread(x: Node, count: int) -> tuple[Node, Node]:
    """`x` with a new last dimension, and an index that counts along it."""
    return layout.arrange(x, (*range(len(x.shape)), None)), iota((count,), 0)


def _retyped(to: dtype, _: Shape, x: Node) -> Node:
    shape = _retyped_shape(to, (), x.type)[1]
    if x.dtype is to:
        return x
    if not x.shape and to.itemsize == x.dtype.itemsize and (to.is_complex or x.dtype.is_complex):
        return layout.arrange(_retyped(to, (), layout.arrange(x, (None,))), ())
    if x.dtype.is_complex:
        x, part = _spread(x, 2)
        parts = part.eq(0).where(x.cast(x.dtype.to_real()), x.call("imag"))
        return _retyped(to, (), layout.reshape(parts, (*x.shape[:-2], 2 * x.shape[-2])))
    if to.is_complex:
        real, imaginary = _split(_retyped(to.to_real(), (), x), 2)
        return real.call("complex", imaginary)
    old, new = _WORDS[x.dtype.itemsize], _WORDS[to.itemsize]
    words = x.cast(old) if x.dtype is dtypes.bool_ else x.bitcast(old)
    if new.itemsize < old.itemsize:
        words, part = _spread(words, old.itemsize // new.itemsize)
        words = layout.reshape(words.call("lshr", part.cast(old) * (8 * new.itemsize)).cast(new), shape)
    elif new.itemsize > old.itemsize:
        bits, pieces = 8 * old.itemsize, _split(words, new.itemsize // old.itemsize)
        words = functools.reduce(
            operator.or_, [(piece.cast(new) & (1 << bits) - 1) << k * bits for k, piece in enumerate(pieces)]
        )
    return words.ne(0) if to is dtypes.bool_ else words.bitcast(to)


# The same bytes as the dtype `attrs`, the last dimension growing or shrinking to fit. It is its own reverse.
RETYPE = Op("retype", _retyped_shape, _retyped, cheap=True)
