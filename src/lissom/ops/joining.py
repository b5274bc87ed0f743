"""Concatenation."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type, signature, type_of
from lissom.handles.cell import unfilled
from lissom.handles.recording import operand, record, wrap_in_format
from lissom.handles.tensor import TAGGED, Tensor, wrap
from lissom.ops import levels, shaping
from lissom.ops.registry import also_named, check_tensor, function, numpy_names
from lissom.ops.views import unsqueeze, viewed
from lissom.runtime.evaluate import evaluate
from lissom.shapes import devices, dtypes, formats, names, sizes
from lissom.shapes.ragged import Table, derive
from lissom.shapes.sizes import Dim, Shape, wrap_dim

_MOST_FUSED = 3  # a fused join reads every part, under a mask, for every element
_MOST_AT_ONCE = 16  # more parts are copied so many at a time, so that no program depends on their number


def _shared_shape(dim: int, parts: Sequence[Type]) -> Shape:
    """The sizes that all parts have, but for `dim`. A dense size matches ragged rows of that length."""
    shape = list(parts[0].shape)
    for number, part in enumerate(parts):
        if len(part.shape) != len(shape):
            raise RuntimeError(
                f"Tensors must have same number of dimensions: got {len(shape)} and {len(part.shape)}"
            )
        for other, (a, b) in enumerate(zip(shape, part.shape, strict=True)):
            shape[other] = a if other == dim else sizes.common(a, b)
            if shape[other] is None:
                raise RuntimeError(
                    f"Sizes of tensors must match except in dimension {dim}. For tensor number {number} "
                    f"in the list, {sizes.mismatch(a, b)}"
                )
    return tuple(shape)


def _sum(*lengths: Any) -> Any:
    return sum(lengths)


def _joined_size(extents: Sequence[Dim]) -> Dim:
    return derive(_sum, *extents) if sizes.ragged_dims(extents) else sum(extents)


def _cat_shape(dim: int, _: Shape, *parts: Type) -> Result:
    shape = _shared_shape(dim, parts)
    shape = (*shape[:dim], _joined_size([part.shape[dim] for part in parts]), *shape[dim + 1 :])
    sizes.check_shape("cat", shape)
    return functools.reduce(dtypes.promote_types, [part.dtype for part in parts]), shape


def starts(parts: Sequence[Node], dim: int, first: Dim = 0) -> list[Node]:
    """Where each part begins along `dim` when they are joined."""
    rank, extents = len(parts[0].shape), [first, *(part.shape[dim] for part in parts[:-1])]
    if not sizes.ragged_dims(extents):
        return list(map(layout.size, itertools.accumulate(extents)))
    return list(itertools.accumulate(layout.length(extent, rank) for extent in extents))


def _cat(dim: int, _: Shape, *parts: Node) -> Node:
    dtype, shape = _cat_shape(dim, (), *[part.type for part in parts])
    index, result = layout.iota(shape, dim), None
    for part, start in zip(parts, starts(parts, dim), strict=True):
        value = layout.gather_along(part.cast(dtype), dim, shape, index - start, once=True)
        result = index.lt(start).where(result, value) if result else value
    assert result
    return result


_CAT = Op("cat", _cat_shape, _cat, linear=True)


def _insert_shape(dim: int, _: Shape, *types: Type) -> Result:
    _shared_shape(dim, types)  # ties the other dimensions together
    return types[0].dtype, types[0].shape


def _insert(dim: int, values: Shape, base: Node, *parts: Node) -> Node:
    for part, start in zip(parts, starts(parts, dim, *values), strict=True):
        shape = (*base.shape[:dim], part.shape[dim], *base.shape[dim + 1 :])
        indices = [layout.iota(shape, other) for other in range(len(shape))]
        indices[dim] += start
        base = layout.put(base, shape, indices, part.cast(base.dtype), distinct=True)
    return base


# Copies parts end to end into a base, from a start in `sizes`.
_INSERT = Op("insert", _insert_shape, _insert, linear=True)


def _joined(parts: Sequence[Node], dim: int) -> Node:
    sig = signature(_CAT, dim, (), *[part.type for part in parts])
    if len(parts) <= _MOST_FUSED or sig.type.device is devices.META:
        return Node(sig, tuple(parts))
    result, start = unfilled(sig.type), 0
    for first in range(0, len(parts), _MOST_AT_ONCE):
        group = parts[first : first + _MOST_AT_ONCE]
        result = _INSERT(dim, (start,), result, *group)
        if len(parts) > _MOST_AT_ONCE:
            start = _joined_size([start, *(part.shape[dim] for part in group)])
            if result.born != TAGGED:  # the tape has yet to see a tagged node
                evaluate(result)
    return result


def _in_turn(*lengths: Table) -> Table:
    return np.concatenate(lengths)


def _interleaved(*counts: Table) -> Table:
    """The order that takes `counts[0][0]` rows of the first part, `counts[1][0]` of the second, and so on."""
    lengths = np.stack(counts)
    starts = lengths.cumsum().reshape(lengths.shape) - lengths
    return levels.counted(starts.T.reshape(-1), lengths.T.reshape(-1))


def _joined_rows(tensors: Sequence[Tensor]) -> Tensor:
    """Ragged tensors joined along the batch. A dimension that is ragged in one is ragged in the result."""
    shapes = [x._type.shape for x in tensors]
    if len({len(shape) for shape in shapes}) > 1:
        _shared_shape(0, [x._type for x in tensors])
    depths = list(map(max, zip(*map(sizes.depths, shapes), strict=True)))
    own = [levels.as_deep_as(shape, depths) for shape in shapes]
    shape = [sum(shape[0] for shape in shapes)]
    for dim, depth in enumerate(depths[1:], 1):
        column = [sizes_of[dim] for sizes_of in own]
        if depth:
            joined = derive(_in_turn, *[size.flat for size in column])
            shape.append(joined.within(shape[depth - 1] if depth > 1 else None))
        elif any(size != column[0] for size in column):
            raise RuntimeError(
                f"Sizes of tensors must match except in dimension 0, but dimension {dim} has {column}"
            )
        else:
            shape.append(column[0])
    parts = [
        viewed(_with_sizes(x, sizes_of), levels.packed) for x, sizes_of in zip(tensors, own, strict=True)
    ]
    joined = viewed(cat(parts), levels.unpacked, tuple(shape))
    return wrap(operand(joined))


def _respelled(_: None, shape: Shape, x: Node) -> Node:
    return layout.gather_along(x, 0, shape, layout.iota(shape, 0), trusted=True, once=True)


_RESPELLED = Op("rows", lambda _, shape, x: (x.dtype, shape), _respelled, linear=True)


def _with_sizes(x: Tensor, shape: Shape) -> Tensor:
    return x if x._type.shape == shape else record(_RESPELLED, None, shape, x)


def _joined_levels(tensors: Sequence[Tensor], dim: int) -> Tensor:
    """Nested ragged tensors joined along a dimension that their lengths depend on."""
    if len({x.ndim for x in tensors}) > 1:
        _shared_shape(dim, [x._type for x in tensors])
    depths = list(map(max, zip(*[sizes.depths(x.shape) for x in tensors], strict=True)))
    tensors = [_with_sizes(x, levels.as_deep_as(x._type.shape, depths)) for x in tensors]
    heads = [type_of(x.dtype, x._type.shape[: dim + 1], None) for x in tensors]
    lead = _cat_shape(dim, (), *heads)[1]
    order = derive(_interleaved, *[head.shape[dim].flat for head in heads])
    rows = viewed(
        _joined_rows([x.flatten(0, dim) for x in tensors]), levels.picked, 0, order, order.rows, True
    )
    return wrap(operand(viewed(rows, levels.divided, lead)))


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
    if any(part.type.ragged for part in parts) and dim < max(sizes.batch_rank(part.shape) for part in parts):
        kept = [x for x in tensors if x.ndim > 1 or len(x)]
        result = _joined_levels(kept, dim) if dim else _joined_rows(kept)
        return result.to(dtypes.promote_types(result.dtype, parts[0].dtype))
    format = tensors[0].suggest_memory_format() if tensors[0]._view else formats.contiguous_format
    if (
        format.order
        and not any(x.is_nested for x in tensors)
        and all(x.suggest_memory_format() is format for x in tensors)
    ):
        stored = _joined([layout.arrange(part, format.order) for part in parts], format.order.index(dim))
        result = wrap_in_format(layout.arrange(stored, list(map(format.order.index, range(rank)))), format)
    else:
        result = wrap(_joined(parts, dim))
    return result._named(labels) if labels else result


also_named("cat", "concat", "concatenate")


@function
@numpy_names
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors of one shape along a new dimension."""
    _check_list("stack", tensors)
    for number, x in enumerate(tensors):
        if x._type.shape != tensors[0]._type.shape and not (x.is_nested or tensors[0].is_nested):
            raise RuntimeError(
                f"stack expects each tensor to be equal size, but got {list(tensors[0].shape)} at entry 0 "
                f"and {list(x.shape)} at entry {number}"
            )
    if any(x.is_nested for x in tensors):
        _shared_shape(-1, [x._type for x in tensors])
        if wrap_dim(dim, tensors[0].ndim + 1) < sizes.batch_rank(tensors[0].shape):
            raise RuntimeError(
                f"stack: a new dimension {dim} would come before one that the lengths of shape "
                f"{list(tensors[0].shape)} depend on; use cat() to join batches, "
                "or nested_tensor() to nest them"
            )
    return cat([unsqueeze(x, dim) for x in tensors], dim)


@function
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins matrices side by side, or vectors end to end."""
    _check_list("hstack", tensors)
    return cat(shaping.atleast_1d(tensors), int(tensors[0].ndim > 1))


@function
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins tensors along dimension 0, with vectors as rows."""
    _check_list("vstack", tensors)
    return cat(shaping.atleast_2d(tensors), 0)


@function
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins tensors along dimension 2, after giving each at least three."""
    _check_list("dstack", tensors)
    return cat(shaping.atleast_3d(tensors), 2)


also_named("vstack", "row_stack")
