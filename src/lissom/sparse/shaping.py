"""Transposes, joins and selections of sparse tensors."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lissom.handles.diverting import FUNCTION_FORMS, NotDense
from lissom.handles.tensor import Tensor
from lissom.ops import joining
from lissom.ops.creation import parse_shape
from lissom.ops.gathering import check_index
from lissom.shapes import dtypes
from lissom.shapes.formats import COO
from lissom.shapes.sizes import wrap_dim
from lissom.sparse.building import in_layout
from lissom.sparse.pattern import Pattern, bounded, index_dtype, matches
from lissom.sparse.tensor import SparseTensor, assemble, sparse_form


@sparse_form
def permute(input: SparseTensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    """The result shares the values. A transposed CSR matrix is CSC, and the other way round."""
    dims = [wrap_dim(dim, input.ndim) for dim in parse_shape(order or (dims,))]
    pattern, count = input._pattern, input.sparse_dim()
    if sorted(dims) != list(range(input.ndim)):
        raise RuntimeError(f"permute: {dims} is not an order of the {input.ndim} dimensions")
    if max(dims[:count]) >= count:
        raise NotDense("exchanging a sparse dimension with a dense one")
    if dims[:count] != list(range(count)):
        pattern = pattern.transposed if count == 2 else pattern.along(dims[:count])
    return assemble(pattern, input._entries.permute(0, *(dim - count + 1 for dim in dims[count:])))


@sparse_form
def transpose(input: SparseTensor, dim0: int, dim1: int) -> Tensor:
    dims, a, b = list(range(input.ndim)), wrap_dim(dim0, input.ndim), wrap_dim(dim1, input.ndim)
    dims[a], dims[b] = b, a
    return permute(input, dims)


@sparse_form
def t(input: SparseTensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with at most 2 dimensions, but this has {input.ndim}")
    return transpose(input, 0, -1)


for _name in ("swapaxes", "swapdims"):
    setattr(SparseTensor, _name, transpose)
SparseTensor.T = property(lambda self: permute(self, *range(self.ndim)[::-1]))  # type: ignore[attr-defined]
SparseTensor.mT = property(lambda self: transpose(self, -2, -1))  # type: ignore[attr-defined]


@sparse_form
def unsqueeze(input: SparseTensor, dim: int) -> Tensor:
    """The result is COO."""
    dim, count = wrap_dim(dim, input.ndim + 1), input.sparse_dim()
    pattern = input._pattern.relabelled(COO)
    if dim > count:
        return assemble(pattern, input._entries.unsqueeze(dim - count + 1))
    sizes, coordinates = list(pattern.sizes), list(pattern.coordinates)
    sizes.insert(dim, 1)
    coordinates.insert(dim, coordinates[0].new_zeros(input._nnz(), dtype=dtypes.int32))
    return assemble(replace(pattern, sizes=tuple(sizes), coordinates=tuple(coordinates)), input._entries)


@sparse_form
def narrow_copy(input: SparseTensor, dim: int, start: int, length: int) -> Tensor:
    """A copy of `length` slices along `dim`."""
    dim, count = wrap_dim(dim, input.ndim), input.sparse_dim()
    if dim >= count:
        return input._with(input._entries.narrow(dim - count + 1, start, length).clone())
    if not 0 <= start <= start + length <= input.shape[dim]:
        raise RuntimeError(f"narrow_copy: {length} slices from {start} do not fit in size {input.shape[dim]}")
    index = input._pattern.coordinates[dim]
    kept = (index >= start) & (index < start + length)
    pattern = input._pattern.where(kept)
    sizes, coordinates = list(pattern.sizes), list(pattern.coordinates)
    sizes[dim], coordinates[dim] = length, coordinates[dim] - start
    pattern = replace(pattern, sizes=tuple(sizes), coordinates=tuple(coordinates))
    return in_layout(assemble(pattern, input._entries[kept]), input.layout)


@sparse_form
def select(input: SparseTensor, dim: int, index: int) -> Tensor:
    """A copy of one slice. It is COO, or dense if no sparse dimension is left."""
    dim, index = wrap_dim(dim, input.ndim), operator.index(index)
    if not -input.shape[dim] <= index < input.shape[dim]:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {input.shape[dim]}")
    plain = assemble(input._pattern.relabelled(COO), input._entries)
    return narrow_copy(plain, dim, index % input.shape[dim], 1).sum(dim, dtype=input.dtype)


@sparse_form
def index_select(input: SparseTensor, dim: int, index: Tensor) -> Tensor:
    """A copy of the slices along `dim` that a vector of indices names."""
    check_index("index_select", index)
    dim, count = wrap_dim(dim, input.ndim), input.sparse_dim()
    if dim >= count:
        return input._with(input._entries.index_select(dim - count + 1, index))
    if index.ndim != 1:
        raise IndexError("index_select(): Index is supposed to be a vector")
    old = input._pattern
    slices, entries = matches(bounded("index_select", index, dim, old.sizes[dim]), old.coordinates[dim])
    coordinates = [slices if own == dim else x[entries] for own, x in enumerate(old.coordinates)]
    pattern = Pattern((*old.sizes[:dim], len(index), *old.sizes[dim + 1 :]), tuple(coordinates))
    return in_layout(assemble(pattern, input._entries[entries]), input.layout)


@sparse_form
def __getitem__(self: SparseTensor, key: Any) -> Tensor:
    result: Tensor = self
    for index in key if isinstance(key, tuple) else (key,):
        if isinstance(index, (bool, Tensor)) or not hasattr(index, "__index__"):
            raise NotDense("indexing by anything but ints")
        result = result.select(0, index)
    return result


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins sparse tensors along a sparse dimension. The result has the first one's layout."""
    parts = [x for x in tensors if isinstance(x, SparseTensor)]
    first, dim = parts[0], wrap_dim(dim, parts[0].ndim)
    if len(parts) != len(tensors) or dim >= first.sparse_dim():
        raise NotDense("cat() with dense tensors, or along a dense dimension,")
    if len({(x.sparse_dim(), *x.shape[:dim], *x.shape[dim + 1 :]) for x in parts}) > 1:
        shapes = [list(x.shape) for x in parts]
        raise RuntimeError(
            f"cat: sparse dimensions, and sizes apart from dimension {dim}, must match: {shapes}"
        )
    dtype = functools.reduce(dtypes.promote_types, [x.dtype for x in parts])
    parts = [x.to(dtype) for x in parts]
    *starts, total = itertools.accumulate([x.shape[dim] for x in parts], initial=0)
    columns = [[x._pattern.coordinates[own] for x in parts] for own in range(first.sparse_dim())]
    columns[dim] = [x.to(index_dtype(total)) + start for x, start in zip(columns[dim], starts, strict=True)]
    sizes = (*first._pattern.sizes[:dim], total, *first._pattern.sizes[dim + 1 :])
    pattern = Pattern(sizes, tuple(map(joining.cat, columns)))
    return in_layout(assemble(pattern, joining.cat([x._entries for x in parts])), first.layout)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return cat([x.unsqueeze(dim) for x in tensors], dim)


FUNCTION_FORMS.update(cat=cat, stack=stack)
