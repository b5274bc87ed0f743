"""Sums and softmax over the dimensions of a sparse tensor."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from lissom.graph import layout
from lissom.handles.recording import operand
from lissom.handles.tensor import Tensor, wrap
from lissom.ops.reductions import accumulating, inexact, parse_dims
from lissom.ops.registry import numpy_names
from lissom.shapes.formats import COO, CSR
from lissom.shapes.sizes import wrap_dim
from lissom.sparse.tensor import SparseTensor, assemble, check_sparse, sparse_form


def _total(input: SparseTensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    dims = parse_dims(input, dim)
    x = input.to(accumulating("sum", input, dtype))
    pattern, values, count = x._pattern, x._entries, x.sparse_dim()
    dense = [dim - count + 1 for dim in dims if dim >= count]
    kept = [dim for dim in range(count) if dim not in dims]
    if not (kept or keepdim):
        return values.sum([0, *dense], dtype=x.dtype)
    if dense:
        values = values.sum(dense, keepdim, dtype=x.dtype)
    if len(kept) == count:
        return assemble(pattern, values).coalesce()
    if keepdim:
        first = pattern.coordinates[0].new_zeros(x._nnz())
        sizes = [size if dim in kept else 1 for dim, size in enumerate(pattern.sizes)]
        coordinates = [index if dim in kept else first for dim, index in enumerate(pattern.coordinates)]
        flattened = replace(pattern.along(range(count)), sizes=tuple(sizes), coordinates=tuple(coordinates))
        merging = flattened.merging(x.layout)
    else:
        merging = pattern.along(kept).merging(COO)
    return assemble(merging.pattern, merging.merged(values))


_total.__name__ = "sum"
sparse_form(numpy_names(_total))


def sum(input: Tensor, dim: Any = None, dtype: Any = None) -> Tensor:
    """The sum over `dim`. It is dense if no sparse dimension is left."""
    return _total(check_sparse("sparse.sum", input), dim, dtype=dtype)


def _normalised(name: str, input: Tensor, dim: int, dtype: Any) -> Tensor:
    x = check_sparse(f"sparse.{name}", input)
    x = x.to(inexact(name, x, dtype)).coalesce()
    dim, pattern, values, count = wrap_dim(dim, x.ndim), x._pattern, x._entries, x.sparse_dim()
    if dim >= count or count == 1:
        return x._with(getattr(values, name)(dim - count + 1))
    if pattern.lines and dim == (pattern.layout is CSR):
        lines = wrap(layout.UNPACK(None, (pattern.lines,), operand(values)))
        return x._with(getattr(lines, name)(1).values())
    # Each entry is in one of the groups that share all other indices.
    groups, group = (
        pattern.along([other for other in range(count) if other != dim]).keys().unique(return_inverse=True)
    )
    values = values.to(x.dtype.compute)
    blank = values.new_zeros((groups.shape[0], *values.shape[1:]))
    peaks = blank.new_full(blank.shape, -math.inf).index_reduce(0, group, values.detach(), "amax")
    shifted = values - peaks[group]
    totals = blank.index_add(0, group, shifted.exp())[group]
    return x._with((shifted.exp() / totals if name == "softmax" else shifted - totals.log()).to(x.dtype))


def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """The softmax of the entries along `dim`. Places with no entry count as -inf, and stay empty."""
    return _normalised("softmax", input, dim, dtype)


def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """The logarithm of each entry of `softmax`."""
    return _normalised("log_softmax", input, dim, dtype)
