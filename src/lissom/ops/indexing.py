"""Indexing by ints and slices, which gives views, and by one tensor of rows."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lissom.graph import layout, windows
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.handles.view import View
from lissom.handles.writes import write
from lissom.ops import views
from lissom.ops.creation import tensor
from lissom.ops.registry import method, numpy_names, public
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.ragged import Ragged
from lissom.shapes.sizes import Shape, wrap_dim

_FAR = 1 << 62  # past the end of any dimension


def sliced(view: View, dim: int, start: int | None, stop: int | None, step: int = 1) -> View:
    if step <= 0:
        raise ValueError("step must be greater than zero")
    shape, stride, step = view.type.shape, view.strides[dim], min(step, _FAR)
    steps = (*view.strides[:dim], stride * step, *view.strides[dim + 1 :])
    stepping = (step,) if step != 1 else ()
    if isinstance(shape[dim], Ragged):
        lengths = shape[dim].lengths
        start, stop = (max(-_FAR, min(end, _FAR)) for end in (start or 0, _FAR if stop is None else stop))
        first, last = (np.clip(lengths + end if end < 0 else end, 0, lengths) for end in (start, stop))
        counts = Ragged((np.maximum(last - first, 0) + (step - 1)) // step)
        return view.then(windows.SLICE, (dim, start < 0), (abs(start), counts, *stepping), steps, exact=False)
    chosen = range(shape[dim])[start:stop:step]
    rows = [Ragged(shape[other].lengths[start:stop:step]) for other in view.type.ragged] if dim == 0 else []
    values = (chosen.start, len(chosen), *stepping, *rows)
    return view.then(windows.SLICE, (dim, False), values, steps, chosen.start * stride, exact=not rows)


def selected(view: View, dim: int, index: int) -> View:
    shape, ragged = view.type.shape, view.type.ragged
    steps = view.strides[:dim] + view.strides[dim + 1 :]
    size = shape[dim]
    if isinstance(size, Ragged):
        needed = index + 1 if index >= 0 else -index
        if size.rows and size.shortest < needed:
            row = int(np.argmax(size.lengths < min(needed, _FAR)))
            raise IndexError(
                f"index {index} is out of bounds for dimension {dim} of row {row}, whose length is {size.lengths[row]}"
            )
        return view.then(windows.SELECT, (dim, index < 0), (min(abs(index), _FAR),), steps, exact=False)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {size}")
    index %= size
    if dim or not ragged:
        return view.then(windows.SELECT, (dim, False), (index,), steps, index * view.strides[dim])
    if len(ragged) > 1:
        return view.then(
            windows.SELECT,
            (0, False),
            (index, *(int(shape[other].lengths[index]) for other in ragged)),
            steps,
            exact=False,
        )
    # As a run of the packed values, a row has real strides.
    order = sizes.storage_order(shape)
    start, stop = shape[ragged[0]].offsets()[index : index + 2].tolist()
    row_view = sliced(views.packed(views.arranged(view, order)), 0, start, stop)
    return views.arranged(row_view, [order.index(other) - 1 for other in range(1, len(shape))])


def _index(view: View, key: tuple[Any, ...]) -> View:
    """`key` holds ints, None, Ellipsis, and slices as (start, stop, step)."""
    rank, used = len(view.type.shape), sum(part is not None and part is not ... for part in key)
    if used > rank:
        raise IndexError(f"too many indices for tensor of dimension {rank}")
    dim = 0
    for part in key:
        if part is ...:
            dim, used = dim + rank - used, rank
        elif isinstance(part, int):
            view = selected(view, dim, part)
        else:
            if part != (None, None, 1):
                view = views.with_new_dim(view, dim) if part is None else sliced(view, dim, *part)
            dim += 1
    return view


def _plain(part: Any) -> Any:
    if type(part) is int or part is None or part is ...:
        return part
    if isinstance(part, slice):
        start, stop = (None if end is None else operator.index(end) for end in (part.start, part.stop))
        return start, stop, 1 if part.step is None else operator.index(part.step)
    if isinstance(part, np.integer) or (isinstance(part, Tensor) and not part.ndim and part.dtype.is_integer):
        return operator.index(part)
    raise IndexError(
        "only integers, slices (`:`), ellipsis (`...`) and None are valid indices, or one integer tensor by itself "
        f"for reading (got {type(part).__name__})"
    )


def _view_at(x: Tensor, key: Any) -> Tensor:
    return views.viewed(x, _index, tuple(map(_plain, key)) if isinstance(key, tuple) else (_plain(key),))


@method
def __getitem__(self: Tensor, key: Any) -> Tensor:
    if isinstance(key, (list, np.ndarray)):
        key = tensor(key, dtype=None if len(key) else dtypes.int64)
    if isinstance(key, Tensor) and key.ndim:
        return take_rows("indexing", self, key, True)
    return _view_at(self, key)


@method
def __setitem__(self: Tensor, key: Any, value: Any) -> None:
    target = _view_at(self, key)
    if isinstance(value, (list, tuple)):
        value = tensor(value, dtype=self.dtype, device=self.device)
    if isinstance(value, Tensor):
        if value._cell is target._cell and value._view is target._view:
            return  # the second half of `x[i] += y`
        while value.ndim > target.ndim and len(value) == 1:
            value = value[0]
    write(target, value)


@public
@numpy_names
def select(input: Tensor, dim: int, index: int) -> Tensor:
    return views.viewed(input, selected, input._existing(dim), operator.index(index))


@public
@numpy_names
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    dim, start, length = input._existing(dim), operator.index(start), operator.index(length)
    size = input._type.shape[dim]
    room = size.shortest if isinstance(size, Ragged) else size
    if not -room <= start <= room:
        raise IndexError(
            f"start out of range (expected to be in range of [{-room}, {room}], but got {start})"
        )
    if length < 0 or (start + room if start < 0 else start) + length > room:
        raise RuntimeError(f"start ({start}) + length ({length}) exceeds dimension size ({room}).")
    return views.viewed(
        input, sliced, dim, start, None if start < 0 and start + length == 0 else start + length
    )


@public
@numpy_names
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """The views along a dimension: of a ragged tensor, its rows."""
    return tuple(select(input, dim, index) for index in range(_dense_size("unbind", input, dim)))


def _dense_size(name: str, x: Tensor, dim: int) -> int:
    size = x.size(dim)
    if isinstance(size, Ragged):
        raise RuntimeError(f"{name}: dimension {dim} of shape {list(x.shape)} is ragged; use slices instead")
    return size


@public
@numpy_names
def split(input: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    size, sections = _dense_size("split", input, dim), split_size_or_sections
    if not isinstance(sections, (list, tuple)):
        if sections < (size > 0):
            raise RuntimeError(f"split expects a positive size, but got {sections}")
        sections = [min(sections, size - start) for start in range(0, size, sections or 1)] or [0]
    if sum(sections) != size:
        raise RuntimeError(
            f"split expects sizes that sum to {size} (the size at dimension {dim}), but got {sections}"
        )
    starts = np.cumsum([0, *sections]).tolist()
    return tuple(narrow(input, dim, start, length) for start, length in zip(starts, sections, strict=False))


@public
@numpy_names
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    if chunks <= 0:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, got: {chunks}")
    size = _dense_size("chunk", input, wrap_dim(dim, input.ndim))
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


def _rows_shape(attrs: tuple[str, bool], _: Shape, table: Type, index: Type) -> Result:
    if index.dtype not in (dtypes.int32, dtypes.int64):
        raise (IndexError if attrs[1] else RuntimeError)(
            f"{attrs[0]}: indices must be int64 or int32, not {index.dtype}"
        )
    if table.ragged or not table.shape:
        raise IndexError(f"{attrs[0]}: cannot look up rows of a tensor of shape {list(table.shape)}")
    return table.dtype, (*index.shape, *table.shape[1:])


def _rows(attrs: tuple[str, bool], _: Shape, table: Node, index: Node) -> Node:
    (name, wraps), shape = attrs, _rows_shape(attrs, (), table.type, index.type)[1]
    given, count, rank = index.cast(dtypes.int64), layout.size(table.shape[0]), len(index.shape)
    row = given.lt(0).where(given + count, given) if wraps else given
    spread = layout.arrange(row, (*range(rank), *[None] * (len(shape) - rank)))
    result = layout.gather(table, shape, [spread, *(iota(shape, dim) for dim in range(rank, len(shape)))])
    message = f"{name}: index {{}} is out of bounds for dimension 0 with size {{}}"
    return checked(result, row.lt(0) | row.ge(count), given, IndexError, message, table.shape[0])


_ROWS = Op("rows", _rows_shape, _rows)


def take_rows(name: str, table: Tensor, index: Tensor, wraps: bool) -> Tensor:
    """`table[index]`. Negative indices count from the end if it `wraps`, and are errors otherwise."""
    return record(_ROWS, (name, wraps), (), table, index, site=call_site())
