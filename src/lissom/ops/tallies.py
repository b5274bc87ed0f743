"""Ops that turn values into counts, and counts into sizes."""

from __future__ import annotations

import operator
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import size
from lissom.graph.lines import scan
from lissom.graph.lookups import Lookup
from lissom.graph.node import Node, Op, const
from lissom.graph.reductions import checked, reduce
from lissom.handles.recording import operand, record
from lissom.handles.tensor import Tensor, wrap
from lissom.ops.gathering import check_index, holds_nothing, read_at
from lissom.ops.masks import unknown_size
from lissom.ops.rearranging import repeated
from lissom.ops.registry import check_tensor, numpy_names, public
from lissom.ops.rowwise import as_one_batch, batch_rank, flat_rows, in_rows, measured, moved_rows, positions
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.dtypes import int64
from lissom.shapes.sizes import Dim, Shape, wrap_dim
from lissom.shapes.symint import surely_equal, sym_max

_LARGEST = float(1 << 62)


def _unless(bad: Node, count: Node) -> Node:
    """No room is enough for the count of bad values, so no kernel goes on to use them as indices."""
    return bad.where(int64.highest, count)


def _bins_needed(_: None, __: Shape, x: Node) -> Node:
    x = x.cast(int64)
    count = reduce("maximum", x, (0,)).call("maximum", -1) + 1
    message, bad = "bincount takes values from 0 to 2**62, not {}", x.lt(0) | x.ge(int(_LARGEST))
    return checked(_unless(reduce("maximum", bad, (0,)), count), bad, x, RuntimeError, message)


def _total_repeats(_: None, __: Shape, repeats: Node) -> Node:
    total, rough = (reduce("add", repeats.cast(dtype), (0,)) for dtype in (int64, dtypes.float64))
    size = _unless(rough.ge(_LARGEST) | reduce("maximum", repeats.lt(0), (0,)), total)
    total = checked(size, rough.ge(_LARGEST), total, RuntimeError, "repeat_interleave: the size overflows")
    return checked(total, repeats.lt(0), repeats, RuntimeError, "repeats can not be negative, but one is {}")


_BINS_NEEDED = Op("bins_needed", lambda *_: (int64, ()), _bins_needed)
_TOTAL_REPEATS = Op("total_repeats", lambda *_: (int64, ()), _total_repeats)


def _measured(op: Op, x: Tensor) -> Node:
    node = op(None, (), operand(x))
    node.data = call_site()
    return node


def _tally(bins: Shape, x: Node, weights: Node) -> Node:
    blank = layout.expand(const(0, weights.dtype), bins)
    return layout.put(
        blank, sizes.broadcast("bincount", x.shape, weights.shape), [x.cast(int64)], weights, "add"
    )


def _bincount_shape(dtype: dtypes.dtype, bins: Shape, *types: Any) -> layout.Result:
    sizes.broadcast("bincount", *[type.shape for type in types])
    return dtype, bins


_BINCOUNT = Op(
    "bincount", _bincount_shape, lambda dtype, bins, x, weights: _tally(bins, x, weights.cast(dtype))
)


@public
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each value occurs, or the sum of its weights. Each ragged row gets the bins that it needs."""
    check_tensor("bincount", input, input if weights is None else weights)
    if not input.dtype.is_integer:
        raise NotImplementedError(f"bincount is not implemented for {input.dtype}")
    if batch_rank(input) > 1:
        return as_one_batch(bincount, input, weights, minlength)
    if input.ndim != 1 + input.is_nested:
        raise RuntimeError("bincount only supports 1-d non-negative integral inputs.")
    if operator.index(minlength) < 0:
        raise RuntimeError("minlength should be >= 0")
    if weights is not None and weights._type.shape != input._type.shape:
        raise RuntimeError("weights should be 1-d and have the same length as input")
    dtype = int64
    if weights is not None and (input._type.unsettled or input.numel()):
        dtype = dtypes.float32 if weights.dtype is dtypes.float32 else dtypes.float64
    if input.is_nested:
        size = measured((input.long().amax(1) + 1).clamp_min(minlength))
        terms = input.new_ones(input.shape, dtype=dtype) if weights is None else weights.to(dtype)
        return terms.new_zeros((len(input), size)).scatter_add(1, input.long(), terms)
    bins = sym_max(unknown_size(_measured(_BINS_NEEDED, input)), operator.index(minlength))
    return record(_BINCOUNT, dtype, (bins,), input, 1 if weights is None else weights)


def _sources(_: None, total: Shape, repeats: Node, summed: Node) -> Node:
    ends = scan("add", repeats.cast(int64), 0)
    result = scan("add", _tally(total, ends, const(1, int64)), 0).cast(repeats.dtype)
    message = "repeat_interleave: the repeats add up to {}, but output_size is {}"
    return checked(result, summed.ne(size(total[0])), summed, RuntimeError, message, *total)


# For each place of the result, how many runs have ended by then.
_SOURCES = Op("sources", lambda _, total, repeats, __: (repeats.dtype, total), _sources)


def _run_sources(repeats: Tensor, output_size: Dim) -> Tensor:
    check_index("repeat_interleave", repeats, NotImplementedError)
    if holds_nothing(repeats):
        return repeats.clone()
    if batch_rank(repeats) > 1:
        return as_one_batch(_run_sources, repeats, output_size)
    if repeats.is_nested:
        counts = measured(repeats.sum(1))
        sources = _run_sources(repeats.values(), counts.total if output_size is None else output_size)
        return in_rows(positions(repeats, repeats.shape).values()[sources].to(repeats.dtype), counts)
    summed = _measured(_TOTAL_REPEATS, repeats)
    total = unknown_size(summed) if output_size is None else sizes.as_size(output_size)
    sizes.check_shape("repeat_interleave", (total,))
    node = _SOURCES(None, (total,), operand(repeats), summed)
    node.data = call_site()
    return wrap(node)


@public
@numpy_names
def repeat_interleave(
    input: Tensor, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each slice along `dim`, or each element, `repeats` times over. Given the repeats alone, it repeats
    0, 1, 2 and so on."""
    check_tensor("repeat_interleave", input)
    if repeats is None:
        if input.ndim != 1 + batch_rank(input):
            raise RuntimeError("repeat_interleave only accept 1D vector as repeat")
        return _run_sources(input, output_size)
    if dim is None:
        input, dim = (
            flat_rows(input) if input.is_nested else input if input.ndim == 1 else input.reshape(-1),
            -1,
        )
    length, dim = input.size(dim), wrap_dim(dim, input.ndim)
    if isinstance(repeats, Tensor):
        if dim < batch_rank(input):
            return moved_rows(
                input, dim, lambda rows: repeat_interleave(rows, repeats, dim, output_size=output_size)
            )
        if repeats.is_nested or sizes.is_ragged(length):
            repeats = repeats.expand(*input.shape[: max(batch_rank(input), 1)], length)
            return input.index_select(dim, _run_sources(repeats, output_size))
        if repeats.ndim > 1:
            raise RuntimeError("repeats must be 0-dim or 1-dim tensor")
        if not repeats.ndim or not surely_equal(repeats.size(0), length):
            if repeats.numel() not in (1, length):
                raise RuntimeError(
                    "repeats must have the same size as input along dim, but got "
                    f"{repeats.numel()} and {length}"
                )
            repeats = repeats.expand(length)
        return read_at(Lookup("repeat_interleave", (dim,)), input, [_run_sources(repeats, output_size)])
    count = sizes.as_size(repeats)
    total = (length.total if sizes.is_ragged(length) else length) * count
    if output_size is not None and output_size != total:
        raise RuntimeError(f"repeat_interleave: Invalid output_size, expected {total} but got {output_size}")
    return repeated("repeat_interleave", input, {dim: count}, each=True)
