"""Sorting, and picking elements by their rank. Equal elements keep their order, and NaN is greatest."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lissom.graph import layout, lines
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type, const
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops import return_types
from lissom.ops.reductions import needing_elements, refuse_complex, without
from lissom.ops.registry import numpy_names, public
from lissom.shapes import sizes
from lissom.shapes.dtypes import int64
from lissom.shapes.ragged import Ragged, derive
from lissom.shapes.sizes import Dim, Shape, wrap_dim

Attrs = tuple[str, int, bool, bool]  # the op's name, the dimension, whether descending, whether it is kept


def sorted_dim(name: str, x: Tensor, dim: int) -> int:
    """The number of a dimension that `x` can be sorted along."""
    refuse_complex(name, x, RuntimeError)
    dim = wrap_dim(dim, x.ndim)
    size = _size(x, dim)
    if sizes.longest(size) > lines.LONGEST_SORTED:
        raise RuntimeError(f"{name}(): cannot sort a dimension of more than {lines.LONGEST_SORTED} elements")
    return dim


def _size(x: Tensor, dim: int) -> Dim:
    return x._type.shape[dim] if x._type.shape else 1


def _ranked_shape(attrs: Attrs, count: Shape, x: Type, *first: Type) -> Result:
    name, dim, _, keepdim = attrs
    shape = lines.line_shape(name, x, dim, 1 if first else count[0] if count else None)
    sizes.check_shape(name, shape)
    return int64, shape if keepdim else shape[:dim] + shape[dim + 1 :]


def _ranked(attrs: Attrs, count: Shape, x: Node, first: Node | None = None) -> Node:
    """All the indices in order, or the leading `count`, or the one of rank `first`."""
    _, dim, descending, keepdim = attrs
    if not x.shape:
        return const(0, int64)
    result = lines.order(x, dim, descending, 1 if first else count[0] if count else None, first)
    return result if keepdim else without(result, (dim,))


def _picked(attrs: tuple[int, bool, bool], _: Shape, x: Node, indices: Node) -> Node:
    """The elements that `_ranked` names. If they may be `lacking`, an empty row gives NaN, or else zero."""
    (dim, keepdim, lacking), rank = attrs, len(x.shape)
    if not rank:
        return x
    if not keepdim:
        indices = layout.arrange(indices, [*range(dim), None, *range(dim, rank - 1)])
    result = layout.gather_along(x, dim, indices.shape, indices, trusted=not lacking)
    if lacking and x.dtype.is_floating_point:
        result = indices.lt(0).where(np.nan, result)
    return result if keepdim else without(result, (dim,))


_RANKED = Op("ranked", _ranked_shape, _ranked)
_PICKED = Op("picked", lambda _, __, x, indices: (x.dtype, indices.shape), _picked, linear=True)
_SORT, _TOPK, _KTHVALUE = (
    return_types.define(name, "values", "indices") for name in ("sort", "topk", "kthvalue")
)


def _with_values(results: Any, x: Tensor, dim: int, indices: Tensor) -> Any:
    return results(record(_PICKED, (dim, True, False), (), x, indices), indices)


def of_rank(results: Any, x: Tensor, dim: int, keepdim: bool, rank: Tensor | int) -> Any:
    """The values and indices of one rank, which may differ from line to line."""
    name, keepdim = results.__name__, bool(keepdim)
    indices = record(_RANKED, (name, dim, False, keepdim), (), x, rank)
    indices = needing_elements(name, indices, x, (dim,)[: x.ndim], IndexError)
    return results(record(_PICKED, (dim, keepdim, True), (), x, indices), indices)


@public
@numpy_names
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = False) -> Tensor:
    """The indices that sort the elements along `dim`, with equal ones in their order."""
    return record(_RANKED, ("sort", sorted_dim("sort", input, dim), bool(descending), True), (), input)


@public
@numpy_names
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = False) -> Any:
    """The elements in order along `dim`, and where each came from. Equal ones keep their order."""
    indices = argsort(input, dim, descending)
    return _with_values(_SORT, input, wrap_dim(dim, input.ndim), indices)


@public
@numpy_names
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """The `k` greatest or least elements, always in order. A shorter ragged row gives all that it has."""
    dim, k = sorted_dim("topk", input, dim), sizes.as_size(k)
    size = _size(input, dim)
    if k < 0 or not (isinstance(size, Ragged) or k <= size):
        raise RuntimeError(f"topk(): selected index k out of range: {k} for a dimension of size {size}")
    count = derive(np.minimum, size, min(k, lines.LONGEST_SORTED)) if isinstance(size, Ragged) else k
    indices = record(_RANKED, ("topk", dim, bool(largest), True), (count,), input)
    return _with_values(_TOPK, input, dim, indices)


@public
@numpy_names
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    """The `k`th least element, counting from 1."""
    dim, k = sorted_dim("kthvalue", input, dim), operator.index(k)
    result, size = of_rank(_KTHVALUE, input, dim, keepdim, k - 1), _size(input, dim)
    problem = f"kthvalue(): selected number k out of range for dimension {dim}: {k} of"
    if k < 1 or not (isinstance(size, Ragged) or k <= size):
        raise RuntimeError(f"{problem} {size}")
    sizes.check_room(size, k, RuntimeError, problem)
    return result
