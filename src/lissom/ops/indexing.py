"""Subscripts. Ints, slices, None and `...` give views; tensors, lists and bools among them pick elements."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lissom.graph import windows
from lissom.graph.lookups import Lookup, Update
from lissom.handles.tensor import Tensor
from lissom.handles.view import View
from lissom.handles.writes import write
from lissom.ops import levels, masks, row_subscripts, views
from lissom.ops.creation import tensor
from lissom.ops.gathering import INDEX_DTYPES, check_index, read_at
from lissom.ops.masks import MASK_DTYPES
from lissom.ops.registry import check_tensor, method, public
from lissom.ops.row_subscripts import Picks
from lissom.ops.scattering import Change, check_same_dtype
from lissom.shapes import dtypes, sizes
from lissom.shapes.memo import WAITING
from lissom.shapes.ragged import Ragged, Table, derive
from lissom.shapes.sizes import Dim, as_size
from lissom.shapes.strides import padded
from lissom.shapes.symint import is_unknown, surely_equal, sym_max, sym_min

_FAR = 1 << 62  # past the end of any dimension
_LONG_STEP = 1 << 24
_WHOLE = (None, None, 1)


def _window(size: Dim, start: Dim, stop: Dim, step: int) -> tuple[Dim, Dim]:
    """Where a slice begins and how many elements it takes. Unknown sizes stay unknown."""
    if not (WAITING and any(map(is_unknown, (size, start, stop)))):
        chosen = range(size)[start:stop:step]
        return chosen.start, len(chosen)
    first, last = (
        sym_max(size + end, 0) if end < 0 else sym_min(end, size)
        for end in (0 if start is None else start, size if stop is None else stop)
    )
    return first, (sym_max(last - first, 0) + (step - 1)) // step


def _taken(lengths: Table, start: int, stop: int, step: int) -> Table:
    """How many elements a slice takes of each row."""
    if start >= 0 and stop >= 0:  # the usual slices take one pass over the lengths
        count = (lengths - start if start else lengths).clip(0, max(stop - start, 0))
    elif start < 0 and stop == _FAR:
        count = np.minimum(lengths, -start)
    else:
        count = np.maximum(_first_taken(lengths, stop) - _first_taken(lengths, start), 0)
    return count if step == 1 else (count + (step - 1)) // step


def _first_taken(lengths: Table, start: int) -> Table:
    return np.maximum(lengths + start, 0) if start < 0 else np.minimum(lengths, start)


def _part(lengths: Table, start: int, stop: int) -> Table:
    return lengths[start:stop]


def _stepping(first: int, count: int, step: int) -> Table:
    return first + np.arange(count) * step


def windowed(view: View, dim: int, start: Dim, count: Ragged, step: int = 1) -> View:
    """`count` elements of each row from `start` on, which the caller has checked to lie inside."""
    if dim < sizes.batch_rank(view.type.shape):
        starts = start.flat if isinstance(start, Ragged) else start
        return levels.picked(view, dim, derive(levels.counted, starts, count.flat, step), count, True)
    return view.then(windows.SLICE, (dim, False), (start, count), view.strides, exact=False)


def _run_of_rows(view: View, start: Dim, stop: Dim) -> View:
    """Neighbouring rows of a ragged tensor are a run of its packed values."""
    old = view.type.shape
    shape, bounds = [stop - start], [(start, stop)]

    def inside(size: Ragged) -> tuple[Dim, ...]:
        return tuple([as_size(size.offsets()[end]) for end in bounds[-1]])

    for size in old[1 : sizes.batch_rank(old)]:
        bounds.append(inside(size.flat))
    for size in old[1:]:
        if isinstance(size, Ragged):
            outer = shape[size.depth - 1] if size.outer else None
            size = derive(_part, size.flat, *bounds[size.depth - 1]).within(outer)
        shape.append(size)
    return levels.unpacked(sliced(levels.packed(view), 0, *inside(sizes.joint(old))), tuple(shape))


def sliced(view: View, dim: int, start: int | None, stop: int | None, step: int = 1) -> View:
    if step <= 0:
        raise ValueError("step must be greater than zero")
    shape, stride = view.type.shape, view.strides[dim]
    if step > _LONG_STEP:  # any step past the end takes the same, and the stride must fit in a machine word
        step = min(step, max(padded(shape)[dim], _LONG_STEP))
    steps = (*view.strides[:dim], stride * step, *view.strides[dim + 1 :])
    stepping = (step,) if step != 1 else ()
    if isinstance(shape[dim], Ragged):
        start, stop = (max(-_FAR, min(end, _FAR)) for end in (start or 0, _FAR if stop is None else stop))
        counts = derive(_taken, shape[dim], start, stop, step)
        if dim < sizes.batch_rank(shape):
            return windowed(view, dim, derive(_first_taken, shape[dim], start), counts, step)
        return view.then(windows.SLICE, (dim, start < 0), (abs(start), counts, *stepping), steps, exact=False)
    first, count = _window(shape[dim], start, stop, step)
    if dim or not view.type.ragged:
        return view.then(windows.SLICE, (dim, False), (first, count, *stepping), steps, first * stride)
    if step == 1:
        return _run_of_rows(view, first, first + count)
    return levels.picked(view, 0, derive(_stepping, first, count, step), count, True)


def selected(view: View, dim: int, index: int) -> View:
    shape, ragged = view.type.shape, view.type.ragged
    steps = view.strides[:dim] + view.strides[dim + 1 :]
    size = shape[dim]
    if isinstance(size, Ragged):
        if size.shortest < (needed := index + 1 if index >= 0 else -index):
            message = f"index {index} is out of bounds for dimension {dim} of"
            sizes.check_room(size, needed, IndexError, message)
        index = max(-_FAR, min(index, _FAR))
        if dim < sizes.batch_rank(shape):
            return levels.picked(view, dim, derive(_first_taken, size.flat, index), None, True)
        return view.then(windows.SELECT, (dim, index < 0), (abs(index),), steps, exact=False)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {size}")
    index = index + size if index < 0 else index
    if dim or not ragged:
        return view.then(windows.SELECT, (dim, False), (index,), steps, index * view.strides[dim])
    if len(ragged) > 1:
        row = _run_of_rows(view, index, index + 1)
        if ragged[0] == 1 and all(shape[other].outer for other in ragged[1:]):
            return levels.merged(row, 0, 1)
        return levels.picked(row, 0, derive(_stepping, 0, 1, 1), None, True)
    # As a run of the packed values, a row has real strides.
    offsets, order = shape[ragged[0]].offsets(), sizes.storage_order(shape)
    row = sliced(levels.packed(view), 0, as_size(offsets[index]), as_size(offsets[index + 1]))
    return views.arranged(row, [order.index(other) - 1 for other in range(1, len(shape))])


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
            if part != _WHOLE:
                view = views.with_new_dim(view, dim) if part is None else sliced(view, dim, *part)
            dim += 1
    return view


def _bounds(part: slice) -> tuple[Any, Any, int]:
    start, stop, step = part.start, part.stop, part.step
    return (
        start if start is None or type(start) is int else as_size(start),
        stop if stop is None or type(stop) is int else as_size(stop),
        1 if step is None else operator.index(step),
    )


def _unusual(part: Any, x: Tensor) -> Tensor | int:
    """A subscript as an int, or as a tensor of indices or a mask on `x`'s device."""
    if isinstance(part, (list, tuple, range, np.ndarray, bool, np.bool_)):
        array = np.asarray(part)
        untyped = not array.size and array is not part
        whole = array.dtype.kind in "ui" and (array.dtype != np.uint8 or array is not part)
        part = tensor(array, dtype=dtypes.int64 if untyped or whole else None)
    if isinstance(part, Tensor):
        if part.dtype in MASK_DTYPES or (part.ndim and part.dtype in INDEX_DTYPES):
            return part if part._type.device is x._type.device else part.to(x.device)
        if part.ndim or not part.dtype.is_integer:
            raise IndexError(
                f"tensors used as indices must be long, int, byte or bool tensors, not {part.dtype}"
            )
    if not hasattr(part, "__index__"):
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean tensors are valid "
            f"indices (got {type(part).__name__})"
        )
    return as_size(part)


def _is_tuple_in_disguise(key: list[Any]) -> bool:
    """PyTorch still takes a short list of slices or sequences as one subscript a dimension."""
    several = (Tensor, list, tuple, slice, np.ndarray, type(None), type(...))
    return len(key) < 32 and any(isinstance(part, several) for part in key)


def _ints_as_picks(x: Tensor, plain: list[Any], picks: Picks) -> None:
    """An int on a ragged dimension need only lie inside the rows that are picked."""
    for dim, part in enumerate(plain[: x.ndim]):
        if isinstance(part, int) and dim in x._type.ragged:
            plain[dim] = _WHOLE
            picks.append((dim, tensor([part], device=x.device)))
        elif part != _WHOLE:
            break
    picks.sort(key=lambda pick: pick[0])


def _resolve(x: Tensor, key: Any) -> tuple[Tensor, Picks]:
    """The view that the plain subscripts give, and the tensors that then index it."""
    if not isinstance(key, tuple):
        key = key if type(key) is list and _is_tuple_in_disguise(key) else (key,)
    plain: list[Any] = []
    picks: Picks = []
    for part in key:
        if type(part) is slice:
            part = _bounds(part)
        elif not (type(part) is int or part is None or part is ...):
            part = _unusual(part, x)
            if isinstance(part, Tensor):
                picks.append((len(plain), part if part.ndim else part.unsqueeze(0)))
                plain += [_WHOLE] * part.ndim or [None] if part.dtype in MASK_DTYPES else [_WHOLE]
                continue
        plain.append(part)
    if not picks:
        return views.viewed(x, _index, tuple(plain)), picks
    if x._type.ragged and picks[0][0] == 0:
        _ints_as_picks(x, plain, picks)
    if plain != [_WHOLE] * len(plain) or len(plain) > x.ndim:
        x = views.viewed(x, _index, tuple(plain))
    dims, skipped = [0], x.ndim - sum(part is None or type(part) is tuple for part in plain)
    for part in plain:
        dims.append(dims[-1] + (skipped if part is ... else not isinstance(part, int)))
        skipped *= part is not ...
    return x, [(dims[place], index) for place, index in picks]


def _lookup(name: str, x: Tensor, picks: Picks) -> tuple[Lookup, list[Tensor]]:
    """The same picks with each mask spelled as indices."""
    dims: list[int] = []
    indices: list[Tensor] = []
    for dim, index in picks:
        parts: Sequence[Tensor] = [index]
        if index._type.dtype in MASK_DTYPES:
            masks.check_mask(x, dim, index)
            parts = masks.coordinates(index)
        dims += range(dim, dim + len(parts))
        indices += parts
    return Lookup(name, tuple(dims), True), indices


def _is_one_mask(picks: Picks) -> bool:
    return len(picks) == 1 and picks[0][1]._type.dtype in MASK_DTYPES


@method
def __getitem__(self: Tensor, key: Any) -> Tensor:
    if type(key) is int:
        return views.viewed(self, _index, (key,))
    x, picks = _resolve(self, key)
    if not picks:
        return x
    if x._type.ragged and not row_subscripts.is_plain_mask(x, picks):
        x, picks = row_subscripts.resolved(x, picks)
        if not picks:
            return x.clone()
    if _is_one_mask(picks) and not (x._type.ragged and picks[0][0]):
        return masks.compact(x, picks[0][1], picks[0][0])
    lookup, indices = _lookup("indexing", x, picks)
    return read_at(lookup, x, indices)


def _without_leading_ones(value: Tensor, rank: int) -> Tensor:
    while value.ndim > rank and surely_equal(value._type.shape[0], 1):
        value = value[0]
    return value


def _assign(name: str, x: Tensor, picks: Picks, value: Any, accumulate: bool = False) -> None:
    if isinstance(value, Tensor):
        if not value.ndim:
            value = value.to(x.device)
        check_same_dtype(name, x, value)
    if _is_one_mask(picks):
        dim, mask = picks[0]
        after = x.ndim - dim - mask.ndim
        alike = _without_leading_ones(value, after) if isinstance(value, Tensor) else x.new_full((), value)
        masks.check_mask(x, dim, mask)
        if (
            alike.ndim <= after and not alike.is_nested
        ):  # every selected place gets the same, so nothing needs counting
            spread = mask.bool()[(*[None] * dim, ..., *[None] * after)] if dim or after else mask.bool()
            write(x, (x + alike if accumulate else alike).where(spread, x))
            return
    if x._type.ragged:
        whole, (x, picks) = x, row_subscripts.resolved(x, picks)
        if not picks:
            row_subscripts.assign(name, whole, x, value, accumulate)
            return
    lookup, indices = _lookup(name, x, picks)
    if isinstance(value, Tensor):
        value = _without_leading_ones(value, len(lookup.shape(x._type.shape, [i._type for i in indices])))
    Change(Update(lookup, "add" if accumulate else None), value, indices).apply(x)


@method
def __setitem__(self: Tensor, key: Any, value: Any) -> None:
    target, picks = _resolve(self, key)
    if isinstance(value, (list, tuple, np.ndarray)):
        value = tensor(value, dtype=self.dtype, device=self.device)
    if picks:
        lone = isinstance(value, Tensor) and all(surely_equal(size, 1) for size in value._type.shape)
        _assign("indexing", target, picks, value.to(self.dtype) if lone else value)
    elif not isinstance(value, Tensor):
        write(target, value)
    elif value._cell is not target._cell or value._view is not target._view:  # else the end of `x[i] += y`
        write(target, _without_leading_ones(value, target.ndim))


@method
def index_put_(self: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """`self[indices] = values`, or with `accumulate` a sum in which repeated indices all count."""
    if not isinstance(indices, (tuple, list)) or not indices:
        raise TypeError("index_put(): indices must be a non-empty tuple of tensors")
    check_tensor("index_put", values, *indices)
    target, picks = _resolve(self, tuple(indices))
    if picks:
        _assign("index_put", target, picks, values, accumulate)
    else:
        check_same_dtype("index_put", self, values)
        values = _without_leading_ones(values, target.ndim)
        write(target, target + values if accumulate else values)
    return self


@public
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with `values` written, or added, at the places that index tensors give."""
    check_tensor("index_put", input)
    return index_put_(input.clone(), indices, values, accumulate)


def take_rows(name: str, table: Tensor, index: Tensor, wraps: bool) -> Tensor:
    """`table[index]`. Negative indices count from the end if it `wraps`, and are errors otherwise."""
    check_index(name, index)
    if not table._type.shape:
        raise IndexError(f"{name}: cannot look up rows of a 0-d tensor")
    return read_at(Lookup(name, (0,), wraps), table, [index])
