"""Makes ragged tensors from rows, or from values and offsets."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.graph import regrouping
from lissom.graph.layout import UNPACK
from lissom.graph.node import MOST_DIMENSIONS, inferred, type_of
from lissom.handles.cell import upload
from lissom.handles.recording import operand, record
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.view import View
from lissom.nested.structure import from_padded, size_behind, size_from
from lissom.ops import indexing, joining, levels, views
from lissom.ops.creation import ARANGE, as_tensor, needing_grad, placement, to_array
from lissom.ops.registry import check_tensor
from lissom.ops.tables import integers
from lissom.shapes import dtypes, formats, sizes
from lissom.shapes.ragged import MOST, Ragged, Table, derive, from_lengths
from lissom.shapes.sizes import Shape
from lissom.shapes.symint import settled
from lissom.shapes.traced import traceable

# PyTorch has two layouts for nested tensors. Both give the same tensor here.
_LAYOUTS = (None, formats.STRIDED, formats.JAGGED)
_LISTS, _ARRAYS = {list, tuple}, {np.ndarray, Tensor}


def nested_tensor(
    rows: Sequence[Any],
    ragged_dims: Sequence[int] | None = None,
    layout: formats.layout | None = None,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    *,
    depth: int = 1,
) -> Tensor:
    """A ragged tensor with a copy of `rows`, which are tensors, arrays or lists.

    Dimension 1 is ragged even if the lengths agree, and so is any other whose lengths differ, unless
    `ragged_dims` names them outright. Rows that are ragged themselves make nested dimensions, and the first
    `depth` after the batch are nested even if they need not be. The rows are computed now, so no program
    depends on their number.
    """
    if layout not in _LAYOUTS:
        raise RuntimeError(f"nested_tensor: layout must be lissom.strided or lissom.jagged, not {layout!r}")
    rows = list(rows)
    _check_depth(rows)
    if device is None:
        device = next((part.device for part in _leaves(rows[:1]) if isinstance(part, Tensor)), None)
    device = placement(device, dtype)[0]
    flat, shape = _gathered(rows, ragged_dims, dtype, operator.index(depth))
    return needing_grad(
        wrap(upload(flat, type_of(dtypes.from_numpy(flat.dtype), shape, device))), requires_grad
    )


def _check_depth(rows: Any) -> None:
    """Follows the first items down, before anything recurses into a list that may hold itself."""
    for _ in range(MOST_DIMENSIONS + 1):
        if type(rows) not in _LISTS or not rows:
            return
        rows = rows[0]
    raise ValueError(
        f"nested_tensor: the lists nest too deep; a tensor has at most {MOST_DIMENSIONS} dimensions"
    )


def _leaves(rows: Sequence[Any]) -> Iterator[Any]:
    """The tensors, arrays and lists of numbers under lists."""
    for row in rows:
        if isinstance(row, (list, tuple)) and any(
            _is_sequence(part) or isinstance(part, Tensor) for part in row[:1]
        ):
            yield from _leaves(row)
        else:
            yield row


def _is_sequence(item: Any) -> bool:
    return isinstance(item, (list, tuple)) or getattr(item, "ndim", 0) > 0


def _counts(rows: Sequence[Any]) -> Ragged:
    return Ragged(np.fromiter(map(len, rows), np.int64, len(rows)))


def _gathered(rows: list[Any], ragged_dims: Any, dtype: Any, depth: int) -> tuple[NDArray[Any], Shape]:
    """The elements in storage order, and the shape. Lists are taken apart a level at a time."""
    kinds = set(map(type, rows))
    if any(issubclass(kind, Tensor) for kind in kinds) and any(getattr(row, "is_nested", 0) for row in rows):
        parts = [
            row if isinstance(row, Tensor) else nested_tensor(row, dtype=dtype)
            for row in rows
            if isinstance(row, Tensor) or len(row)
        ]
        joined = joining.cat([part.detach().cpu() for part in parts])
        return to_array(joined, dtype), levels.divided_shape(joined._type.shape, (len(rows), _counts(rows)))
    if ragged_dims is None and depth < 2 and kinds and kinds <= _ARRAYS:
        rows = rows if kinds == {np.ndarray} else [to_array(row, None) for row in rows]
        if len({(row.ndim, row.shape[1:], row.dtype) for row in rows}) == 1 and rows[0].ndim:
            return to_array(np.concatenate(rows), dtype), (len(rows), _counts(rows), *rows[0].shape[1:])
    if not kinds <= _LISTS and depth < 2:
        return _pack(rows, ragged_dims, dtype)
    lead, items = (len(rows), _counts(rows)), list(itertools.chain.from_iterable(rows))
    if not (depth > 1 or (items and _is_sequence(items[0]))):
        return (to_array(items, dtype), lead) if ragged_dims is None else _pack(rows, ragged_dims, dtype)
    if items and not _is_sequence(items[0]):
        raise RuntimeError("nested_tensor: the rows have fewer dimensions than the depth asks for")
    flat, inner = _gathered(items, None, dtype, depth - 1)
    uneven = [dim for dim in sizes.ragged_dims(inner) if inner[dim].shortest < inner[dim].longest]
    if depth < 2 and sizes.batch_rank(inner) < 2 and not any(_differs(inner[dim], lead[1]) for dim in uneven):
        if uneven or ragged_dims is not None:
            return _pack(rows, ragged_dims, dtypes.from_numpy(flat.dtype))
        return flat, (*lead, *map(sizes.longest, inner[1:]))
    if ragged_dims is not None:
        named = [sizes.wrap_dim(dim, len(inner) + 1) - 1 for dim in ragged_dims]
        if 0 not in named or not {*uneven} <= {*named}:
            raise RuntimeError(
                f"nested_tensor: ragged_dims must name 1 and {[dim + 1 for dim in uneven]}, which differ"
            )
        flat, inner = _gathered(items, [dim for dim in named if dim], dtype, depth - 1)
    return flat, levels.divided_shape(inner, lead)


def _differs(inner: Ragged, outer: Ragged) -> bool:
    """Whether two of the `inner` lengths in one of `outer`'s rows differ."""
    return bool(np.any((np.diff(inner.lengths) != 0) & (np.diff(outer.row_of()) == 0)))


def _pack(rows: list[Any], ragged_dims: Sequence[int] | None, dtype: Any) -> tuple[NDArray[Any], Shape]:
    # An empty list says nothing of dtype or shape, so it follows the other rows.
    arrays = [None if isinstance(row, (list, tuple)) and not row else to_array(row, dtype) for row in rows]
    given = [array for array in arrays if array is not None]
    if given:  # lists of empty lists say nothing of the dimensions below them
        deepest = max(given, key=np.ndim).shape
        given = [array for array in given if array.size or array.ndim == len(deepest)]
        arrays = [
            array if array is None or array.size else array.reshape(array.shape + deepest[array.ndim :])
            for array in arrays
        ]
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
    *,
    depth: int = 1,
) -> Tensor:
    """`nested_tensor`, except that gradients flow back to the rows, and a tensor's rows stay lazy."""
    if isinstance(rows, Tensor) and ragged_dims is None and rows.ndim > 1 and depth == 1:
        ragged = rows if rows.is_nested else from_padded(rows, derive(np.full, *rows._type.shape[:2]))
        return ragged.to(device=device, dtype=dtype)
    rows = list(rows)
    result = nested_tensor(rows, ragged_dims, layout, dtype, device, depth=depth)
    parts = list(_leaves(rows))
    if not any(isinstance(part, Tensor) and part.requires_grad for part in parts):
        return result
    shape, order = result._type.shape, sizes.storage_order(result._type.shape)
    flat = []
    for part in (as_tensor(part, result.dtype, result.device) for part in parts):
        first = len(shape) - part.ndim
        if part.numel() and order[:first] != tuple(range(first)):
            raise RuntimeError("as_nested_tensor: a dimension made of a list of tensors must be ragged")
        if part.numel() or part.requires_grad:
            flat.append(part.permute([dim - first for dim in order if dim >= first]).flatten())
    values = joining.cat(flat).view(views.viewed(result, levels.packed).shape)
    return wrap(operand(views.viewed(values, levels.unpacked, shape)))


def _rows_of(view: View, dim: int, starts: Any, ragged: Ragged) -> View:
    """`starts` is where the first row starts, or if there are gaps, a size with each one's start."""
    is_plain = (
        view.is_whole and type(starts) is int and not (dim or starts or view.type.ragged or ragged.outer)
    )
    if is_plain and ragged.total == view.type.shape[0]:
        return View(view.root, (inferred(UNPACK, None, (ragged,), (view.root,)),))  # the usual case, quickly
    others = [other for other in range(len(view.type.shape)) if other != dim]
    view = views.arranged(view, [dim, *others]) if dim else view
    if not sizes.is_ragged(starts):
        if ragged.total != view.type.shape[0]:
            view = indexing.sliced(view, 0, starts, starts + ragged.total)
        view = levels.divided(view, (ragged.rows, ragged))
    elif view.type.ragged:
        view = levels.picked(view, 0, derive(levels.counted, starts, ragged), ragged.total, False)
        view = levels.divided(view, (ragged.rows, ragged))
    else:
        view = view.then(
            regrouping.RUNS, None, (starts, ragged), (view.strides[0], *view.strides), exact=False
        )
    return views.arranged(view, [0, *range(2, dim + 2), 1, *range(dim + 2, len(others) + 2)]) if dim else view


def _rows_between(starts: Table, room: int) -> tuple[int, Ragged]:
    """The first row's start, and the lengths. Their extremes tell whether each offset needs a look."""
    if not len(starts):
        _checked_offsets(starts, room, True)
    size, first = Ragged(starts, True), int(starts[0])  # from here on, no other thread can change them
    may_wrap = size.longest * size.rows > MOST
    if may_wrap or not (first >= 0 and size.shortest >= 0 and first + size.total <= room):
        _checked_offsets(size.offsets() + first, room, True)
    return first, size


def _checked_offsets(starts: Table, size: int, in_order: bool) -> Table:
    if not len(starts):
        raise ValueError("offsets must hold at least one number: one for each row's start, then the end")
    wrong = (starts < 0) | (starts > size)
    wrong[1:] |= in_order & (starts[1:] < starts[:-1])
    if wrong.any():
        place = int(wrong.argmax())
        raise ValueError(
            f"offsets[{place}] = {starts[place]}, which bounds row {max(place - in_order, 0)}, is invalid: "
            f"offsets must never decrease, and must lie between 0 and the {size} values"
        )
    return starts


def nested_tensor_from_jagged(
    values: Tensor,
    offsets: Any = None,
    lengths: Any = None,
    jagged_dim: int | None = None,
    min_seqlen: int | None = None,
    max_seqlen: int | None = None,
) -> Tensor:
    """A view of `values` whose row `i` is `values[offsets[i]:offsets[i + 1]]`, or given `lengths`, is that
    long. Ragged values make a nested tensor. Offsets and lengths are copied and checked.

    The last two arguments are PyTorch's hints, which nothing here needs.
    """
    check_tensor("nested_tensor_from_jagged", values)
    dim, shape = 0 if jagged_dim is None else jagged_dim - 1, values._type.shape
    if not 0 <= dim < (1 if values._type.ragged else len(shape)):
        raise RuntimeError(
            f"values of shape {list(values.shape)} have no dimension {dim} to divide into rows"
        )
    room = shape[dim]
    if lengths is None and (size := size_behind(offsets)) and size.total <= room:
        return views.viewed(values, _rows_of, dim, 0, size)
    if lengths is None:
        if offsets is None:
            raise RuntimeError("nested_tensor_from_jagged needs offsets or lengths")
        first, size = traceable(_rows_between, integers("offsets", offsets, False), room)
        return views.viewed(values, _rows_of, dim, settled(first), size)
    size = size_from(lengths)
    if size.outer:
        raise ValueError("nested_tensor_from_jagged: lengths must be a vector; add one level at a time")
    if offsets is None and size.total <= room:
        return views.viewed(values, _rows_of, dim, 0, size)
    starts = (
        size.offsets() if offsets is None else _checked_offsets(integers("offsets", offsets), room, False)
    )
    if len(starts) != size.rows + 1:
        raise ValueError(f"{size.rows} lengths need {size.rows + 1} offsets, not {len(starts)}")
    beyond = size.lengths > room - starts[:-1]
    if beyond.any():
        row = beyond.argmax()
        raise ValueError(
            f"row {row} has length {size.lengths[row]} from offset {starts[row]}, but there are {room} values"
        )
    return views.viewed(values, _rows_of, dim, from_lengths(starts[:-1], "offset"), size)


def arange(lengths: Any, *, dtype: Any = None, device: Any = None) -> Tensor:
    """A ragged tensor whose row `i` counts from 0 up to `lengths[i]`."""
    size = size_from(lengths)
    if device is None and isinstance(lengths, Tensor):
        device = lengths.device
    return record(ARANGE, placement(device, dtype, dtypes.int64), sizes.leading(size))
