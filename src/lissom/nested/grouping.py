"""Rows made of parts of another tensor: windows, groups by key, and what a function makes of the values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lissom.graph import layout
from lissom.graph.node import Node, Op
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.nested.structure import size_from
from lissom.ops import indexing, levels, views
from lissom.ops.creation import tensor
from lissom.ops.registry import check_tensor
from lissom.ops.tables import integers
from lissom.shapes import formats, sizes
from lissom.shapes.ragged import MOST, Ragged, Table, derive
from lissom.shapes.sizes import Dim, Shape
from lissom.shapes.traced import traceable


def _per_row(name: str, value: Any, rows: int) -> Dim:
    """One number for all rows, or a ragged size with one for each."""
    if not isinstance(value, Ragged) and (value.ndim if isinstance(value, Tensor) else np.ndim(value)) == 0:
        number = sizes.as_size(value)
        if not 0 <= number <= MOST:
            raise ValueError(f"narrow: the {name} is negative or too large: {number}")
        return number
    size = size_from(value, name)
    if size.rows == rows:
        return size
    if size.rows != 1:
        raise RuntimeError(f"narrow: there are {rows} rows, but {size.rows} values of {name}")
    return size.longest


def _fitting(rows: int, start: Any, length: Any, room: Any) -> Table:
    length = length if isinstance(length, np.ndarray) else np.full(rows, length)
    if (beyond := length > room - start).any():
        row, start, room = beyond.argmax(), np.broadcast_to(start, rows), np.broadcast_to(room, rows)
        raise IndexError(
            f"narrow: start ({start[row]}) + length ({length[row]}) exceeds row {row}, "
            f"whose length is {room[row]}"
        )
    return length


def narrow(tensor: Tensor, dim: int, start: Any, length: Any, layout: formats.layout | None = None) -> Tensor:
    """A ragged view whose row `i` is `length[i]` elements of row `i` along `dim`, from `start[i]` on.

    Either may be one int for all rows. What lies between the windows is neither read nor written.
    """
    check_tensor("narrow", tensor)
    dim, shape = tensor._existing(dim), tensor._type.shape
    if dim == 0 or sizes.depths(shape)[dim] > 1:
        raise RuntimeError(
            f"narrow: dimension {dim} of shape {list(shape)} has no window for each row: it must follow the "
            "batch, and not be nested in another ragged one"
        )
    start, length = _per_row("start", start, shape[0]), _per_row("length", length, shape[0])
    count = derive(_fitting, shape[0], start, length, shape[dim])
    return views.viewed(tensor, indexing.windowed, dim, start, count)


def _permuted(_: None, __: Shape, x: Node, order: Node) -> Node:
    order = layout.arrange(order, (0, *[None] * (len(x.shape) - 1)))
    return layout.gather_along(x, 0, x.shape, order, trusted=True, once=True)


def _permuted_shape(_: None, __: Shape, x: Any, order: Any) -> layout.Result:
    if not sizes.equal(x.shape[0], order.shape[0]):
        raise RuntimeError(f"group_by: there are {x.shape[0]} values, but {order.shape[0]} keys")
    return x.dtype, x.shape


_PERMUTED = Op("rows", _permuted_shape, _permuted, linear=True)


def _stable_order(keys: Table, count: int) -> Table:
    """A radix sort, 16 bits at a time: on keys that short, NumPy counts rather than compares."""
    order = np.argsort(keys.astype(np.uint16), kind="stable")
    for shift in range(16, (count - 1).bit_length(), 16):
        order = order[np.argsort((keys >> shift).astype(np.uint16)[order], kind="stable")]
    return order


def _group_sizes(keys: Table, count: int | None) -> Table:
    if count is not None and count < 0:
        raise ValueError(f"group_by: count cannot be negative, but is {count}")
    low, high = int(keys.min(initial=0)), int(keys.max(initial=-1))
    count = high + 1 if count is None else count
    if low < 0 or high >= count:
        place = ((keys < 0) | (keys >= count)).argmax()
        raise IndexError(f"group_by: keys[{place}] names row {keys[place]}, but there are {count} rows")
    return np.bincount(keys, minlength=count)


def group_by(values: Tensor, keys: Any, count: int | None = None) -> Tensor:
    """`count` rows, of which row `k` holds the `values[i]` with `keys[i] == k`, in their order.

    The keys decide the shape, so they are computed now, as offsets are. The time is linear in their number.
    Without `count`, there are rows up to the greatest key.
    """
    check_tensor("group_by", values)
    if values.is_nested or not values.ndim:
        raise RuntimeError(
            f"group_by needs a dense tensor with a dimension 0, not shape {list(values.shape)}"
        )
    table = integers("keys", keys)
    size = Ragged(traceable(_group_sizes, table, count if count is None else sizes.as_size(count)))
    order = tensor(traceable(_stable_order, table, size.rows), device=values.device)
    return record(layout.UNPACK, None, (size,), record(_PERMUTED, None, (), values, order))


def map(function: Callable[..., Any], *tensors: Tensor) -> Any:
    """Calls `function` once, on the packed values of ragged tensors whose lengths agree, and divides what it
    gives, a tensor or a tuple of them, into the same rows. In the values, the batch and the ragged
    dimensions are dimension 0, and the regular ones follow."""
    check_tensor("map", *tensors)
    if not tensors or not all(x.is_nested for x in tensors):
        raise RuntimeError("map needs one or more tensors, all ragged; close over any dense operand")
    shape, dims = tensors[0]._type.shape, tensors[0]._type.ragged
    for x in tensors[1:]:
        if len(x._type.ragged) != len(dims):
            raise RuntimeError(
                f"map: shapes {list(shape)} and {list(x.shape)} differ in their ragged dimensions"
            )
        for ours, theirs in zip(dims, x._type.ragged, strict=True):
            if shape[ours] != x._type.shape[theirs]:
                raise RuntimeError(
                    f"map: the lengths must agree, but {sizes.mismatch(shape[ours], x.size(theirs))}"
                )
    values = [views.viewed(x, levels.packed) for x in tensors]

    def in_rows(result: Any) -> Tensor:
        check_tensor("map", result)
        if result.is_nested or not result.ndim or len(result) != len(values[0]):
            raise RuntimeError(
                f"map: the function must keep the {len(values[0])} values as dimension 0, "
                f"but gave shape {list(result.shape)}"
            )
        same_rank = result.ndim == values[0].ndim  # then the ragged dimensions go back to their places
        places = shape if same_rank else (shape[0], *[shape[dim] for dim in dims], *result.shape[1:])
        return views.viewed(result, levels.unpacked, places)

    result = function(*values)
    return tuple([in_rows(part) for part in result]) if isinstance(result, (tuple, list)) else in_rows(result)
