"""Makes ragged tensors from rows, or from values and offsets."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.graph.node import type_of
from lissom.handles.cell import upload
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.view import View
from lissom.nested.structure import from_padded, integers, size_from
from lissom.ops import indexing, joining, views
from lissom.ops.creation import ARANGE, needing_grad, placement, to_array
from lissom.ops.registry import check_tensor
from lissom.shapes import dtypes, formats, sizes
from lissom.shapes.ragged import Ragged
from lissom.shapes.sizes import Shape

# PyTorch has two layouts for nested tensors. Both give the same tensor here.
_LAYOUTS = (None, formats.STRIDED, formats.JAGGED)


def nested_tensor(
    rows: Sequence[Any],
    ragged_dims: Sequence[int] | None = None,
    layout: formats.layout | None = None,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """A ragged tensor with a copy of `rows`, which are tensors, arrays or lists.

    Dimension 1 is ragged even if the lengths agree, and so is any other whose lengths differ, unless
    `ragged_dims` names them outright. The rows are computed now, so no program depends on their number.
    """
    if layout not in _LAYOUTS:
        raise RuntimeError(f"nested_tensor: layout must be lissom.strided or lissom.jagged, not {layout!r}")
    rows = list(rows)
    if device is None:
        device = rows[0].device if rows and isinstance(rows[0], Tensor) else None
    device = placement(device, dtype)[0]
    if ragged_dims is None and all(
        type(row) is list and not (row and hasattr(row[0], "__len__")) for row in rows
    ):
        flat = to_array(list(itertools.chain.from_iterable(rows)), dtype)
        shape: Shape = (len(rows), Ragged(np.array(list(map(len, rows)), np.int64)))
    else:
        flat, shape = _pack(rows, ragged_dims, dtype)
    return needing_grad(
        wrap(upload(flat, type_of(dtypes.from_numpy(flat.dtype), shape, device))), requires_grad
    )


def _pack(rows: list[Any], ragged_dims: Sequence[int] | None, dtype: Any) -> tuple[NDArray[Any], Shape]:
    if any(isinstance(row, Tensor) and row.is_nested for row in rows):
        raise RuntimeError("nested_tensor: each row must be dense")
    # An empty list says nothing of dtype or shape, so it follows the other rows.
    arrays = [None if isinstance(row, (list, tuple)) and not row else to_array(row, dtype) for row in rows]
    given = [array for array in arrays if array is not None]
    found = {dtypes.from_numpy(kind) for kind in {array.dtype for array in given}} or {
        placement(None, dtype)[1]
    }
    kind = functools.reduce(dtypes.promote_types, found).numpy
    rank = given[0].ndim if given else max(ragged_dims or (1,))
    for number, array in enumerate(arrays):
        if array is not None and (array.ndim != rank or not rank):
            raise RuntimeError(
                f"nested_tensor: row {number} has {array.ndim} dimensions, "
                f"but every row needs {rank or 'at least 1'}"
            )
    wanted = {1} if ragged_dims is None else {sizes.wrap_dim(dim, rank + 1) for dim in ragged_dims}
    if not wanted or 0 in wanted:
        raise RuntimeError(
            f"nested_tensor: ragged_dims must name dimensions after the batch, not {ragged_dims}"
        )
    blank = list(given[0].shape if given else [0] * rank)
    blank[min(wanted) - 1] = 0
    filled = [np.zeros(blank, kind) if array is None else array for array in arrays]
    table = np.array([array.shape for array in filled], np.int64).reshape(len(filled), rank)
    shape: list[Any] = [len(filled)]
    for dim, column in enumerate(table.T, 1):
        differing = np.flatnonzero(column != column[:1])
        if len(differing) and ragged_dims is not None and dim not in wanted:
            raise RuntimeError(
                f"nested_tensor: row {differing[0]} differs from row 0 in dimension {dim}, "
                "which is not in ragged_dims"
            )
        shape.append(Ragged(column) if len(differing) or dim in wanted else blank[dim - 1])
    order = [dim - 1 for dim in sizes.storage_order(shape)[1:]]
    parts = [array.transpose(order).reshape(-1) for array in filled]
    return np.concatenate([np.zeros(0, kind), *parts], dtype=kind, casting="unsafe"), tuple(shape)


def as_nested_tensor(
    rows: Any,
    ragged_dims: Sequence[int] | None = None,
    layout: formats.layout | None = None,
    dtype: Any = None,
    device: Any = None,
) -> Tensor:
    """`nested_tensor`, except that gradients flow back to the rows, and a tensor's rows stay lazy."""
    if isinstance(rows, Tensor) and ragged_dims is None and rows.ndim > 1:
        ragged = rows if rows.is_nested else from_padded(rows, np.full(len(rows), rows.shape[1]))
        return ragged.to(device=device, dtype=dtype)
    rows = list(rows)
    result = nested_tensor(rows, ragged_dims, layout, dtype, device)
    if not any(isinstance(row, Tensor) and row.requires_grad for row in rows):
        return result
    dim, *others = result._type.ragged
    if others:
        raise NotImplementedError("as_nested_tensor passes gradients to rows with one ragged dimension only")
    values = joining.cat(rows, dim - 1).to(result)
    return views.viewed(values, _rows_of, dim - 1, 0, result.shape[dim])


def _rows_of(view: View, dim: int, start: int, ragged: Ragged) -> View:
    others = [other for other in range(len(view.type.shape)) if other != dim]
    view = views.arranged(view, [dim, *others]) if dim else view
    if ragged.total != view.type.shape[0]:
        view = indexing.sliced(view, 0, start, start + ragged.total)
    view = views.unpacked(view, ragged)
    return views.arranged(view, [0, *range(2, dim + 2), 1, *range(dim + 2, len(others) + 2)]) if dim else view


def nested_tensor_from_jagged(values: Tensor, offsets: Any, jagged_dim: int | None = None) -> Tensor:
    """A view of `values` whose row `i` is `values[offsets[i]:offsets[i + 1]]`.

    The offsets are copied and checked.
    """
    check_tensor("nested_tensor_from_jagged", values)
    dim = 0 if jagged_dim is None else jagged_dim - 1
    if values.is_nested or not 0 <= dim < values.ndim:
        raise RuntimeError(
            f"values of shape {list(values.shape)} have no dense dimension {dim} to divide into rows"
        )
    starts, size = integers("offsets", offsets), values.shape[dim]
    if not len(starts):
        raise ValueError("offsets must hold at least one number: one for each row's start, then the end")
    wrong = (starts < 0) | (starts > size)
    wrong[1:] |= starts[1:] < starts[:-1]
    if wrong.any():
        place = int(wrong.argmax())
        raise ValueError(
            f"offsets[{place}] = {starts[place]}, which bounds row {max(place - 1, 0)}, is invalid: "
            f"offsets must never decrease, and must lie between 0 and the {size} values"
        )
    return views.viewed(values, _rows_of, dim, int(starts[0]), Ragged(starts[1:] - starts[:-1]))


def arange(lengths: Any, *, dtype: Any = None, device: Any = None) -> Tensor:
    """A ragged tensor whose row `i` counts from 0 up to `lengths[i]`."""
    size = size_from(lengths)
    if device is None and isinstance(lengths, Tensor):
        device = lengths.device
    return record(ARANGE, placement(device, dtype, dtypes.int64), (size.rows, size))
