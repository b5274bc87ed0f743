"""Makes sparse tensors, and converts between layouts, dtypes and devices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lissom.graph.node import Op
from lissom.handles.diverting import FUNCTION_FORMS
from lissom.handles.reading import peek, sync
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.creation import parse_shape, tensor, zeros
from lissom.ops.registry import check_tensor, method, utility
from lissom.shapes import dtypes, formats, sizes
from lissom.shapes.formats import COO, CSC, CSR
from lissom.shapes.ragged import Ragged
from lissom.shapes.symint import surely_equal
from lissom.shapes.traced import current_trace
from lissom.sparse.pattern import Pattern, bounded, index_dtype, summed, summed_shape
from lissom.sparse.tensor import SparseTensor, assemble, check_sparse, sparse_form, values_at


def _given(data: Any, dtype: Any, device: Any) -> Tensor:
    if not isinstance(data, Tensor):
        return tensor(data, dtype=dtype, device=device)
    if data.layout is not formats.STRIDED:
        raise RuntimeError(f"the indices and values of a sparse tensor must be dense, not {data.layout}")
    return data.to(device=device, dtype=dtype)


def _integers(name: str, what: str, data: Any, rank: int, device: Any) -> Tensor:
    index = _given(data, None, device)
    if index.ndim != rank or not (index.dtype.is_integer or index.numel() == 0):
        raise RuntimeError(
            f"{name}: {what} must be integers in {rank} dimension(s), not {index.dtype} of shape "
            f"{list(index.shape)}"
        )
    return index


def _sparse_sizes(name: str, size: Any, vectors: Sequence[Tensor], values: Tensor) -> list[Any]:
    """The sizes of the sparse dimensions, with None for those that the indices have to tell."""
    count = vectors[0]._type.shape[0]
    if not values.ndim or not (surely_equal(values._type.shape[0], count) or values._type.shape[0] == count):
        raise RuntimeError(
            f"{name}: there are {count} indices, but the values' shape is {list(values.shape)}"
        )
    if size is None:
        return [None] * len(vectors)
    shape = tuple(map(int, parse_shape((size,))))
    sizes.check_shape(name, shape)
    if len(shape) < len(vectors) or shape[len(vectors) :] != values._type.shape[1:]:
        raise RuntimeError(
            f"{name}: the size {list(shape)} must be {len(vectors)} sparse dimensions followed by the "
            f"values' dense ones, {list(values.shape[1:])}"
        )
    return list(shape[: len(vectors)])


def _reach(index: Tensor) -> int:
    return max(int(index.max()) + 1, 1) if len(index) else 0


def _finished(pattern: Pattern, values: Tensor, check_now: bool, requires_grad: bool) -> Tensor:
    result = assemble(pattern, values)
    if check_now:
        sync(*pattern.stored)
    return result.requires_grad_() if requires_grad else result


def _at_hand(index: Tensor) -> bool:
    """Whether checking these indices now makes nothing else run or wait."""
    return index.is_cpu and not current_trace() and not index.is_lazy


def _empty(size: Any, **options: Any) -> Tensor:
    shape = parse_shape((size,))
    return sparse_coo_tensor(np.zeros((len(shape), 0), np.int64), [], shape, is_coalesced=True, **options)


@utility
def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Any = None,
    *,
    dtype: Any = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """The tensor with `values[k]` at `indices[:, k]`; given only a size, one with no entries.

    The indices are copied and checked, whatever `check_invariants` says. If they are still pending or on
    another device, a bad one is reported when a result is read, unless `check_invariants` is true.
    """
    name = "sparse_coo_tensor"
    if values is None:
        if (indices is None) == (size is None):
            raise TypeError(f"{name}() takes indices and values, or only a size")
        shape = size if indices is None else indices
        return _empty(shape, dtype=dtype, device=device, requires_grad=requires_grad)
    values = _given(values, dtype, device)
    given = _integers(name, "indices, a row for each sparse dimension,", indices, 2, values.device)
    if not len(given):
        raise RuntimeError(f"{name}: a sparse tensor needs at least one sparse dimension")
    vectors = given.unbind()
    known = _sparse_sizes(name, size, vectors, values)
    shape = tuple([_reach(index) if n is None else n for n, index in zip(known, vectors, strict=True)])
    pattern = Pattern(shape, tuple([bounded(name, x, dim, shape[dim]) for dim, x in enumerate(vectors)]))
    if is_coalesced and not pattern.is_in_order:
        raise RuntimeError(f"{name}: is_coalesced is set, but the indices are unsorted or repeat")
    if is_coalesced or surely_equal(pattern.count, 0) or surely_equal(pattern.count, 1):
        pattern = replace(pattern, ordered=True)
    return _finished(pattern, values, check_invariants or _at_hand(given), requires_grad)


@utility
def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Any = None,
    *,
    layout: formats.layout,
    dtype: Any = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """`sparse_csr_tensor` or `sparse_csc_tensor`, as `layout` says."""
    if layout not in (CSR, CSC):
        raise RuntimeError(f"sparse_compressed_tensor: the layout must be {CSR} or {CSC}, not {layout!r}")
    name, major = f"{layout.name}_tensor", int(layout is CSC)
    outer, inner = ("ccol_indices", "row_indices") if major else ("crow_indices", "col_indices")
    values = _given(values, dtype, device)
    starts = peek(_integers(name, outer, compressed_indices, 1, None)).astype(np.int64)
    within = _integers(name, inner, plain_indices, 1, values.device)
    shape = _sparse_sizes(name, size, (within, within), values)
    if size is None:
        shape[major], shape[1 - major] = max(len(starts) - 1, 0), _reach(within)
    if len(starts) != shape[major] + 1:
        raise RuntimeError(f"{name}: size {shape} needs {shape[major] + 1} {outer}, not {len(starts)}")
    if starts[0] or starts[-1] != len(within) or (starts[1:] < starts[:-1]).any():
        raise RuntimeError(
            f"{name}: {outer} must run from 0 to the {len(within)} entries, and never decrease"
        )
    checked = bounded(name, within, 1 - major, shape[1 - major])
    shown = dtypes.int32 if within.dtype is dtypes.int32 else dtypes.int64
    pattern = Pattern.of(tuple(shape), (checked,), False, layout, Ragged(np.diff(starts)), shown)
    return _finished(pattern, values, check_invariants or _at_hand(within), requires_grad)


@utility
def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Any = None, **options: Any
) -> Tensor:
    """The matrix whose row `i` has the entries from `crow_indices[i]` up to `crow_indices[i + 1]`.

    A row's columns may be unsorted, and may repeat. The options are those of `sparse_coo_tensor`.
    """
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, layout=CSR, **options)


@utility
def sparse_csc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: Any = None, **options: Any
) -> Tensor:
    """`sparse_csr_tensor`, column by column."""
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, layout=CSC, **options)


def in_layout(x: SparseTensor, layout: formats.layout) -> SparseTensor:
    pattern = x._pattern
    if layout is pattern.layout:
        return x
    if layout is not COO and len(pattern.sizes) != 2:
        raise RuntimeError(
            f"the layout {layout} is for two sparse dimensions, not {len(pattern.sizes)}; use {COO}, "
            "or dense_dim for the trailing ones"
        )
    if CSC not in (layout, pattern.layout) and pattern.is_coalesced:
        return assemble(replace(pattern, ordered=True).relabelled(layout), x._entries.clone())
    merging = pattern.merging(layout)
    return assemble(merging.pattern, merging.merged(x._entries))


def _from_dense(x: Tensor, sparse_dim: int) -> SparseTensor:
    if x.is_nested:
        raise RuntimeError("a ragged tensor has no sparse form; use to_padded_tensor() first")
    if not 1 <= sparse_dim <= x.ndim:
        raise RuntimeError(f"a tensor of shape {list(x.shape)} cannot have {sparse_dim} sparse dimensions")
    shape, present = tuple(map(int, x.shape[:sparse_dim])), x.detach().ne(0)
    if sparse_dim < x.ndim:
        present = present.flatten(sparse_dim).any(-1)
    found = zip(present.nonzero(as_tuple=True), shape, strict=True)
    pattern = Pattern(shape, tuple([index.to(index_dtype(size)) for index, size in found]), ordered=True)
    return assemble(pattern, values_at(x, pattern))


@method
def to_sparse(
    self: Tensor,
    sparse_dim: int | None = None,
    *,
    layout: formats.layout | None = None,
    blocksize: None = None,
    dense_dim: int | None = None,
) -> Tensor:
    """The tensor in a sparse layout, COO by default. Its last `dense_dim` dimensions stay dense."""
    if layout not in (None, COO, CSR, CSC) or blocksize is not None:
        raise RuntimeError(f"to_sparse: the layouts are {COO}, {CSR} and {CSC}, and none has a blocksize")
    if dense_dim is not None:
        sparse_dim = self.ndim - dense_dim
    if not isinstance(self, SparseTensor):
        self = _from_dense(self, self.ndim if sparse_dim is None else sparse_dim)
    elif sparse_dim not in (None, self.sparse_dim()):
        raise RuntimeError(f"to_sparse: cannot turn {self.sparse_dim()} sparse dimensions into {sparse_dim}")
    return in_layout(self, layout or COO)


@method
def to_sparse_coo(self: Tensor) -> Tensor:
    """The tensor in the COO layout."""
    return to_sparse(self)


@method
def to_sparse_csr(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """The matrix in the CSR layout."""
    return to_sparse(self, layout=CSR, dense_dim=dense_dim)


@method
def to_sparse_csc(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """The matrix in the CSC layout."""
    return to_sparse(self, layout=CSC, dense_dim=dense_dim)


_TO_DENSE = Op(
    "to_dense",
    summed_shape,
    lambda _, shape, values, *coordinates: summed(shape, coordinates, values),
)


@method
def to_dense(self: Tensor, dtype: Any = None, *, masked_grad: bool = True) -> Tensor:
    """The tensor with every element stored. A dense one is returned as it is."""
    if isinstance(self, SparseTensor):
        self = record(_TO_DENSE, None, self._pattern.sizes, self._entries, *self._pattern.coordinates)
    return self.to(dtype=dtype)


@method
def sparse_mask(self: Tensor, mask: Tensor) -> Tensor:
    """The elements at the places where the sparse `mask` has entries, in its layout."""
    pattern = check_sparse("sparse_mask", mask).coalesce()._pattern
    if self.shape != mask.shape:
        raise RuntimeError(f"sparse_mask: the shapes {list(self.shape)} and {list(mask.shape)} differ")
    return assemble(pattern, values_at(self, pattern).clone())


@method
def sparse_dim(self: Tensor) -> int:
    """How many dimensions are sparse: none, in a dense tensor."""
    return 0


@method
def dense_dim(self: Tensor) -> int:
    """How many dimensions are dense."""
    return self.ndim


def zeros_like(
    input: SparseTensor, *, layout: Any = None, requires_grad: bool = False, **options: Any
) -> Tensor:
    options = {name: options.get(name) or getattr(input, name) for name in ("dtype", "device")}
    if layout is formats.STRIDED:
        return zeros(input.shape, requires_grad=requires_grad, **options)
    none = zeros(0, dtype=dtypes.int32, device=options["device"])
    pattern = Pattern(input._pattern.sizes, (none,) * input.sparse_dim(), ordered=True)
    result = assemble(pattern, zeros((0, *input._entries.shape[1:]), **options))
    return in_layout(result, layout or input.layout).requires_grad_(requires_grad)


@sparse_form
def zero_(input: SparseTensor) -> Tensor:
    """Drops every entry."""
    return input._become(zeros_like(input))


@sparse_form
def copy_(self: SparseTensor, other: Tensor, non_blocking: bool = False) -> Tensor:
    """Writes `other` into the tensor, cast and broadcast."""
    check_tensor("copy_", other)
    if (other.layout, other.shape) != (self.layout, self.shape):
        raise RuntimeError(
            f"copy_: a {self.layout} tensor of shape {list(self.shape)} cannot take a {other.layout} one of "
            f"shape {list(other.shape)}; convert one with to_sparse() or to_dense()"
        )
    return self._become(other.to(self.device, self.dtype, copy=True))


def _conversion(name: str) -> None:
    """Gives sparse tensors a method that is short for `to`."""

    def convert(self: SparseTensor, *args: Any, **options: Any) -> Tensor:
        return self.to(getattr(self._entries, name)(*args, **options))

    setattr(SparseTensor, name, convert)


for _name in ("bool", "bfloat16", "byte", "char", "cpu", "cuda", "type_as", *dtypes.SHORT_NAMES):
    _conversion(_name)
FUNCTION_FORMS.update(zeros_like=zeros_like, empty_like=zeros_like, clone=SparseTensor.clone)
