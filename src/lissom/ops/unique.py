"""The distinct elements or slices of a tensor. How many there are is a size that need not be computed."""

from __future__ import annotations

from typing import Any

import numpy as np

from lissom.graph import layout, lines
from lissom.graph.layout import iota, size
from lissom.graph.lines import line_shape
from lissom.graph.node import Node, Op
from lissom.graph.reductions import reduce
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.masks import compact
from lissom.ops.registry import check_tensor, numpy_names, public
from lissom.ops.rowwise import as_one_batch, batch_rank, flat_rows, in_rows, positions, shaped_like
from lissom.ops.searching import searchsorted
from lissom.ops.sorting import argsort, sort
from lissom.shapes.dtypes import bool_, int64
from lissom.shapes.ragged import derive
from lissom.shapes.sizes import Shape, wrap_dim


def _begins_run(_: None, __: Shape, x: Node) -> Node:
    """Whether each slice along dimension 0 differs from the one before."""
    earlier = layout.gather_along(x, 0, x.shape, (iota(x.shape, 0) - 1).call("maximum", 0), trusted=True)
    differs = x.cast(x.dtype.compute).ne(earlier.cast(x.dtype.compute))
    return reduce("maximum", differs, range(1, len(x.shape))) | iota(x.shape[:1], 0).eq(0)


def _run_numbers(_: None, __: Shape, begins: Node, order: Node | None = None) -> Node:
    """The run that each slice is in. `order` says where the slices were before they were sorted."""
    numbers = lines.scan("add", begins.cast(int64), 0) - 1
    return layout.put(numbers * 0, order.shape, [order], numbers, distinct=True) if order else numbers


def _run_lengths(_: None, total: Shape, starts: Node) -> Node:
    following = iota(starts.shape, 0) + 1
    ends = following.lt(size(starts.shape[0])).where(
        layout.gather(starts, starts.shape, [following]), size(total[0])
    )
    return ends - starts


def _paired(_: None, __: Shape, ranks: Node) -> Node:
    """One key for each two columns of ranks, which orders them as a pair."""
    shape = (ranks.shape[0], (ranks.shape[1] + 1) // 2)
    left, right = (layout.gather_along(ranks, 1, shape, iota(shape, 1) * 2 + side) for side in (0, 1))
    return left << 32 | right


_BEGINS_RUN = Op("unique", lambda _, __, x: (bool_, x.shape[:1]), _begins_run)
_RUN_NUMBERS = Op("unique", lambda _, __, begins, *___: (int64, begins.shape), _run_numbers)
_RUN_LENGTHS = Op("unique", lambda _, __, starts: (int64, starts.shape), _run_lengths)
_PAIRED = Op("unique", lambda _, __, x: (int64, (x.shape[0], (x.shape[1] + 1) // 2)), _paired)
_KEYS = Op("unique", lambda _, __, x: (int64, x.shape), lambda _, __, x: lines.sort_keys(x).cast(int64))


def _slice_order(x: Tensor) -> Tensor:
    """Sorts the slices along dimension 0 like words. Each round halves the number of their letters."""
    keys = x.reshape(len(x), x.shape[1:].numel())
    while keys.shape[1] > 1:
        keys = record(_KEYS, None, (), keys)
        keys = record(_PAIRED, None, (), searchsorted(sort(keys.reshape(-1)).values, keys))
    return argsort(keys[:, 0])


def _slice_keys(name: str, x: Tensor) -> Tensor:
    """A ragged batch of numbers that compare as the slices along dimension 1 do."""
    size = x.shape[1]
    if x._type.ragged == (1,):
        return in_rows(_distinct(name, x.values(), 0, True, False)[1], size)
    # Slices whose lengths differ from row to row are ranked by where each pair first differs.
    words = record(_KEYS, None, (), flat_rows(x, 2))
    a, b, place = words.unsqueeze(2), words.unsqueeze(1), positions(x, words.shape).unsqueeze(1)
    above, below = (place.where(differs, int64.highest).amin(-1) for differs in (a > b, a < b))
    keys = (above < below).sum(-1)
    return keys if keys.is_nested else in_rows(keys.reshape(-1), derive(np.full_like, words.shape[2], size))


def _distinct_in_rows(name: str, x: Tensor, dim: int | None, with_inverse: bool, with_counts: bool) -> Any:
    if dim is not None:
        line_shape(name, x._type, wrap_dim(dim, x.ndim))
    if batch_rank(x) > 1:
        from_end = None if dim is None else wrap_dim(dim, x.ndim) - x.ndim
        return as_one_batch(lambda rows: _distinct(name, rows, from_end, with_inverse, with_counts), x)
    source, along = (flat_rows(x), 1) if dim is None else (x, dim)
    keys = source if source.ndim == 2 else _slice_keys(name, source.movedim(along, 1))
    place = positions(x, keys.shape)
    keys, order = sort(keys, 1) if name == "unique" else (keys, place)
    begins = (keys != keys.roll(1, 1)) | (place == 0)
    firsts, numbers = order.masked_select(begins), begins.cumsum(1) - 1
    results = [source.index_select(along, firsts)]
    if with_inverse:
        inverse = numbers.scatter(1, order, numbers)
        results.append(shaped_like(inverse, x) if dim is None else inverse)
    if with_counts:
        results.append(firsts.new_zeros(firsts.shape).scatter(1, numbers, 1, reduce="add"))
    return tuple(results) if len(results) > 1 else results[0]


def _distinct(name: str, x: Tensor, dim: int | None, with_inverse: bool, with_counts: bool) -> Any:
    check_tensor(name, x)
    if x.is_nested:
        return _distinct_in_rows(name, x, dim, with_inverse, with_counts)
    if dim is not None:
        dim = x._existing(wrap_dim(dim, x.ndim))
        if 0 in x.shape[:dim] + x.shape[dim + 1 :]:
            raise RuntimeError(
                f"{name}(): the slices along dimension {dim} of shape {list(x.shape)} are empty"
            )
    moved = sorted(range(x.ndim), key=lambda other: other != dim)
    slices, order = x.reshape(-1) if dim is None else x.permute(moved), []
    if name == "unique" and slices.ndim == 1:
        slices, *order = sort(slices)
    elif name == "unique":
        order = [_slice_order(slices)]
        slices = slices[order[0]]
    begins = record(_BEGINS_RUN, None, (), slices)
    kept = compact(slices, begins)
    results = [kept.permute([moved.index(other) for other in range(x.ndim)]) if dim else kept]
    if with_inverse:
        inverse = record(_RUN_NUMBERS, None, (), begins, *order)
        results.append(inverse.reshape(x.shape) if dim is None else inverse)
    if with_counts:
        results.append(record(_RUN_LENGTHS, None, begins._type.shape, begins.nonzero(as_tuple=True)[0]))
    return tuple(results) if len(results) > 1 else results[0]


@public
@numpy_names
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always in order. Each NaN is distinct.
    A ragged tensor gives those of each row."""
    return _distinct("unique", input, dim, return_inverse, return_counts)


@public
@numpy_names
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The first of each run of equal elements, or of equal slices along `dim`."""
    return _distinct("unique_consecutive", input, dim, return_inverse, return_counts)
