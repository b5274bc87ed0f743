"""Concatenation."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type, signature
from lissom.handles.cell import unfilled
from lissom.handles.recording import operand, wrap_in_format
from lissom.handles.tensor import TAGGED, Tensor, wrap
from lissom.ops import shaping
from lissom.ops.registry import also_named, check_tensor, function, numpy_names
from lissom.ops.views import unsqueeze
from lissom.runtime.evaluate import evaluate
from lissom.shapes import devices, dtypes, formats, names, sizes
from lissom.shapes.sizes import Shape, wrap_dim

_MOST_FUSED = 3  # a fused join reads every part, under a mask, for every element
_MOST_AT_ONCE = 16  # more parts are copied so many at a time, so that no program depends on their number


def _cat_shape(dim: int, _: Shape, *parts: Type) -> Result:
    first = parts[0].shape
    for number, part in enumerate(parts):
        if len(part.shape) != len(first):
            raise RuntimeError(
                f"Tensors must have same number of dimensions: got {len(first)} and {len(part.shape)}"
            )
        if dim in part.ragged or (part.ragged and dim == 0):
            raise NotImplementedError("cat joins ragged tensors along their regular dimensions only")
        for other, (a, b) in enumerate(zip(first, part.shape, strict=True)):
            if other != dim and not sizes.equal(a, b):
                raise RuntimeError(
                    f"Sizes of tensors must match except in dimension {dim}. For tensor number {number} "
                    f"in the list, {sizes.mismatch(a, b)}"
                )
    dtype = functools.reduce(dtypes.promote_types, [part.dtype for part in parts])
    return dtype, (*first[:dim], sum(part.shape[dim] for part in parts), *first[dim + 1 :])


def _cat(dim: int, _: Shape, *parts: Node) -> Node:
    dtype, shape = _cat_shape(dim, (), *[part.type for part in parts])
    index, start, result = layout.iota(shape, dim), 0, None
    for part in parts:
        value = layout.gather_along(part.cast(dtype), dim, shape, index - layout.size(start), once=True)
        result = index.lt(layout.size(start)).where(result, value) if result else value
        start += part.shape[dim]
    assert result
    return result


_CAT = Op("cat", _cat_shape, _cat)


def _insert_shape(dim: int, _: Shape, *types: Type) -> Result:
    _cat_shape(dim, (), *types)  # ties the other dimensions together
    return types[0].dtype, types[0].shape


def _insert(dim: int, values: Shape, base: Node, *parts: Node) -> Node:
    (start,) = values
    for part in parts:
        indices = [layout.iota(part.shape, other) for other in range(len(part.shape))]
        indices[dim] += layout.size(start)
        base = layout.put(base, part.shape, indices, part.cast(base.dtype), distinct=True)
        start += part.shape[dim]
    return base


_INSERT = Op("insert", _insert_shape, _insert)  # copies parts end to end into a base, from a start in `sizes`


def _joined(parts: Sequence[Node], dim: int) -> Node:
    sig = signature(_CAT, dim, (), *[part.type for part in parts])
    if len(parts) <= _MOST_FUSED or sig.type.device is devices.META:
        return Node(sig, tuple(parts))
    result, start = unfilled(sig.type), 0
    for first in range(0, len(parts), _MOST_AT_ONCE):
        group = parts[first : first + _MOST_AT_ONCE]
        result = _INSERT(dim, (start,), result, *group)
        start += sum(part.shape[dim] for part in group)
        if len(parts) > _MOST_AT_ONCE and result.born != TAGGED:  # the tape has yet to see a tagged node
            evaluate(result)
    return result


def _check_list(name: str, tensors: Any, error: type[Exception] = RuntimeError) -> None:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"{name}(): expected a tuple or list of Tensors, not {type(tensors).__name__}")
    if not tensors:
        raise error(f"{name} expects a non-empty TensorList")
    check_tensor(name, *tensors)


@function
@numpy_names
def cat(tensors: Sequence[Tensor], dim: Any = 0) -> Tensor:
    """Joins tensors along a dimension. One of shape (0,) counts only towards the dtype and memory format."""
    _check_list("cat", tensors, ValueError)
    for number, x in enumerate(tensors):
        if not x._type.shape:
            raise RuntimeError(f"zero-dimensional tensor (at position {number}) cannot be concatenated")
    flat = dim in (0, -1) and all(x.ndim == 1 for x in tensors)  # then no unknown size need be compared
    parts = [operand(x) for x in tensors if flat or x.ndim > 1 or len(x)]
    if len(parts) < len(tensors):
        dtype = functools.reduce(dtypes.promote_types, [x.dtype for x in tensors])
        if not parts:
            return cat(tensors, 0)
        parts[0] = parts[0].cast(dtype)
    rank, named = len(parts[0].shape), [x._names for x in tensors if x._names]
    labels = names.unify(rank, named) if named else None
    dim = names.place_of(dim, labels) if isinstance(dim, str) else wrap_dim(dim, rank)
    format = tensors[0].suggest_memory_format() if tensors[0]._view else formats.contiguous_format
    if format.order and all(x.suggest_memory_format() is format for x in tensors):
        stored = _joined([layout.arrange(part, format.order) for part in parts], format.order.index(dim))
        result = wrap_in_format(layout.arrange(stored, list(map(format.order.index, range(rank)))), format)
    else:
        result = wrap(_joined(parts, dim))
    return result._named(labels) if labels else result


also_named("cat", "concat", "concatenate")


@function
@numpy_names
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    _check_list("stack", tensors)
    for number, x in enumerate(tensors):
        if x._type.shape != tensors[0]._type.shape:
            raise RuntimeError(
                f"stack expects each tensor to be equal size, but got {list(tensors[0].shape)} at entry 0 "
                f"and {list(x.shape)} at entry {number}"
            )
    return cat([unsqueeze(x, dim) for x in tensors], dim)


@function
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    _check_list("hstack", tensors)
    return cat(shaping.atleast_1d(tensors), int(tensors[0].ndim > 1))


@function
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    _check_list("vstack", tensors)
    return cat(shaping.atleast_2d(tensors), 0)


@function
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    _check_list("dstack", tensors)
    return cat(shaping.atleast_3d(tensors), 2)


also_named("vstack", "row_stack")
