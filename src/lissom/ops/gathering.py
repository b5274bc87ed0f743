"""Reading by tensors of indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lissom.graph.lookups import READ_AT, Lookup
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.registry import check_tensor, numpy_names, public
from lissom.ops.rowwise import batch_rank, flat_rows, flattened, moved_rows, shaped_like
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.ragged import derive
from lissom.shapes.sizes import wrap_dim

INDEX_DTYPES = (dtypes.int64, dtypes.int32)


def read_at(lookup: Lookup, x: Tensor, indices: Sequence[Tensor]) -> Tensor:
    return record(READ_AT, lookup, (), x, *indices, site=call_site())


def check_index(name: str, index: Tensor, error: type[Exception] = RuntimeError, wide: bool = False) -> None:
    check_tensor(name, index)
    if index._type.dtype not in INDEX_DTYPES[: 1 if wide else 2]:
        raise error(f"{name}(): indices must be int64{'' if wide else ' or int32'}, not {index.dtype}")


def at_least_vector(x: Tensor) -> Tensor:
    return x if x._type.shape else x.unsqueeze(0)


def _first_greater(a: Any, b: Any) -> int:
    """The first row in which `a` exceeds `b`, or -1."""
    rows = np.flatnonzero(np.greater(a, b))
    return int(rows[0]) if len(rows) else -1


def check_covers(name: str, what: str, x: Tensor, index: Tensor, apart_from: int | None = None) -> None:
    """Refuses an index that reaches past `x` in some dimension."""
    have, wanted = x._type.shape, index._type.shape
    if len(have) != len(wanted):
        raise RuntimeError(f"{name}(): Index tensor must have the same number of dimensions as {what} tensor")
    if apart_from is not None and apart_from < sizes.batch_rank(have):
        raise RuntimeError(
            f"{name}(): elements cannot move between the rows of a ragged tensor of shape {list(have)}, "
            "as they differ; use index_select() for whole rows, or to_padded_tensor() first"
        )
    if x._type.ragged and have[0] != wanted[0]:
        raise RuntimeError(f"{name}(): the index needs a row for each row of the ragged {what} tensor")
    for dim, (a, b) in enumerate(zip(wanted, have, strict=True)):
        ragged = sizes.is_ragged(a) or sizes.is_ragged(b)
        if dim == apart_from or a is b:
            continue
        if derive(_first_greater, a, b) >= 0 if ragged else a > b:
            raise RuntimeError(
                f"{name}(): Size does not match at dimension {dim}: expected index {list(wanted)} to be no "
                f"larger than {what} {list(have)}"
                + ("" if apart_from is None else f" apart from dimension {apart_from}")
                + (f", but row {derive(_first_greater, a, b)} is" if ragged else "")
            )


def holds_nothing(x: Tensor) -> bool:
    """Whether a dense tensor is known to be empty. PyTorch checks little of such an index."""
    return not x._type.ragged and not x._type.unsettled and not x._type.numel


def _gather(name: str, input: Tensor, dim: int, index: Tensor, wraps: bool) -> Tensor:
    if holds_nothing(index):
        return input.reshape(-1)[:0].reshape(index.shape).clone()  # from the input, for gradients
    check_index(name, index)
    source, places = at_least_vector(input), at_least_vector(index)
    check_covers(name, "input", source, places, dim)
    result = read_at(Lookup(name, (dim,), wraps, True, RuntimeError), source, [places])
    return result if index._type.shape else result.squeeze(0).clone()


@public
@numpy_names
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """`result[i][j] = input[index[i][j]][j]` for `dim=0`, and likewise for others."""
    check_tensor("gather", input, index)
    return _gather("gather", input, wrap_dim(dim, input.ndim), index, False)


@public
@numpy_names
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with both tensors broadcast in the other dimensions, or flattened given no `dim`."""
    check_tensor("take_along_dim", input)
    check_index("take_along_dim", indices, wide=True)
    if dim is None:
        return _gather("take_along_dim", flattened(input), 0, flattened(indices), True)
    if input.ndim != indices.ndim:
        raise RuntimeError(
            f"take_along_dim(): input and indices should have the same number of dimensions, but got "
            f"{input.ndim} and {indices.ndim}"
        )
    dim, shapes = wrap_dim(dim, input.ndim), (input._type.shape, indices._type.shape)
    if dim < max(map(sizes.batch_rank, shapes)):  # no shape has a 1 in place of its batch
        return _gather("take_along_dim", input, dim, indices, True)
    others = [(*shape[:dim], 1, *shape[dim + 1 :]) for shape in shapes]
    if not sizes.same_shape(*others):
        joint = sizes.broadcast("take_along_dim", *others)
        input, indices = (x.expand(*joint[:dim], -1, *joint[dim + 1 :]) for x in (input, indices))
    return _gather("take_along_dim", input, dim, indices, True)


def spread_index(name: str, x: Tensor, dim: int, index: Tensor) -> Tensor:
    """A ragged batch of vectors of indices, as the index with which `gather` takes whole slices of `x`."""
    shape, first = x._type.shape, index.ndim - 1
    if first != batch_rank(index) or dim < first or shape[:first] != index._type.shape[:-1]:
        raise IndexError(
            f"{name}(): a ragged index needs a vector for each row of the input, of shape {list(shape)}, but "
            f"its shape is {list(index.shape)}"
        )
    index = index[(..., *[None] * (dim - first), slice(None), *[None] * (x.ndim - dim - 1))]
    return index.expand(*shape[:dim], -1, *shape[dim + 1 :])


@public
@numpy_names
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that a vector of indices names. A ragged index has a vector for each row."""
    check_tensor("index_select", input)
    check_index("index_select", index)
    dim = wrap_dim(dim, input.ndim)
    if index.is_nested and dim:
        return _gather("index_select", input, dim, spread_index("index_select", input, dim, index), False)
    if index.ndim > 1 and not index.is_nested:
        raise IndexError("index_select(): Index is supposed to be a vector")
    if dim < batch_rank(input):
        return moved_rows(input, dim, lambda numbers: index_select(numbers, dim, index))
    if input.ndim:
        return read_at(Lookup("index_select", (dim,)), input, [at_least_vector(index)])
    if index.numel() != 1:
        raise RuntimeError(f"index_select(): Index to scalar can have only 1 value, got {index.numel()}")
    return read_at(Lookup("index_select", (0,)), input.unsqueeze(0), [index.reshape(())])


@public
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at these positions of the flattened tensor. If both are ragged, of each flattened row."""
    check_tensor("take", input)
    check_index("take", index, wide=True)
    if holds_nothing(input) and index.numel():
        raise IndexError("take(): tried to take from an empty tensor")
    if input.is_nested and index.is_nested:
        rows = flat_rows(input)
        return shaped_like(_gather("take", rows, rows.ndim - 1, flat_rows(index), True), index)
    return read_at(Lookup("take", (0,), True), input if input.ndim == 1 else flattened(input), [index])
