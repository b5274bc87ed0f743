"""Concatenation."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.registry import check_tensor, function, numpy_names
from lissom.shapes import dtypes, sizes
from lissom.shapes.sizes import Shape, wrap_dim

_MOST_PARTS = 4  # every part is read, under a mask, for every element


def _cat_shape(dim: int, _: Shape, *parts: Type) -> Result:
    first = parts[0].shape
    for part in parts:
        if len(part.shape) != len(first):
            raise RuntimeError(
                f"Tensors must have same number of dimensions: got {len(first)} and {len(part.shape)}"
            )
        if dim in part.ragged or (part.ragged and dim == 0):
            raise NotImplementedError("cat joins ragged tensors along their regular dimensions only")
        for other, (a, b) in enumerate(zip(first, part.shape, strict=True)):
            if other != dim and not sizes.equal(a, b):
                raise RuntimeError(
                    f"Sizes of tensors must match except in dimension {dim}: {sizes.mismatch(a, b)}"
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


@function
@numpy_names
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    check_tensor("cat", *tensors)
    if not len(tensors) or any(not x.ndim for x in tensors):
        raise (RuntimeError if len(tensors) else ValueError)(
            "cat expects a non-empty list of tensors that have dimensions"
        )
    if len(tensors) > _MOST_PARTS:
        size = -(-len(tensors) // _MOST_PARTS)
        tensors = [cat(tensors[start : start + size], dim) for start in range(0, len(tensors), size)]
    return record(_CAT, wrap_dim(dim, tensors[0].ndim), (), *tensors)


@function
@numpy_names
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    check_tensor("stack", *tensors)
    return cat([x.unsqueeze(dim) for x in tensors], dim)
