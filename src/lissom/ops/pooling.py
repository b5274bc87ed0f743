"""Pooling."""

from __future__ import annotations

import math
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type, const
from lissom.graph.reductions import reduce
from lissom.graph.regrouping import merged_place, split_place
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.activations import check_floating, into
from lissom.ops.reductions import average
from lissom.ops.registry import check_tensor
from lissom.ops.sliding import Tap, Window, check_rank, over_windows, per_dimension, positions
from lissom.shapes import sizes
from lissom.shapes.dtypes import int64
from lissom.shapes.ragged import derive, minimum
from lissom.shapes.sizes import Shape


def _windows(
    name: str, count: int, input: Tensor, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool
) -> tuple[Window, ...]:
    check_tensor(name, input)
    check_rank(name, input._type, count)
    if 0 in input.shape[input.is_nested :][-count - 1 :]:
        raise RuntimeError(f"{name}: only the batch may be empty, but the shape is {list(input.shape)}")
    if input.dtype.kind in "bc":
        raise NotImplementedError(f"{name} is not implemented for {input.dtype}")
    taps = per_dimension(name, "kernel_size", kernel, count, 1)
    strides = taps if stride in (None, (), []) else per_dimension(name, "stride", stride, count, 1)
    pads = per_dimension(name, "padding", padding, count, 0)
    if any(pad > size // 2 for pad, size in zip(pads, taps, strict=True)):
        raise RuntimeError(f"{name}: padding {padding} should be at most half of the kernel size, {kernel}")
    dilations = per_dimension(name, "dilation", dilation, count, 1)
    return tuple(map(Window, taps, strides, dilations, pads, pads, [bool(ceil)] * count))


def _pooled_shape(attrs: Any, _: Shape, x: Type, *__: Type) -> Result:
    name, windows, *___ = attrs
    return x.dtype, (*x.shape[: -len(windows)], *positions(name, x, windows))


def _maximum(attrs: Any, _: Shape, x: Node) -> Node:
    def term(tap: Tap) -> Node:
        return tap.unless_padding(x, tap.read(x).cast(x.dtype.compute), x.dtype.lowest)

    return over_windows("maximum", _pooled_shape(attrs, (), x.type)[1], attrs[1], term).cast(x.dtype)


def _places_shape(attrs: Any, _: Shape, x: Type, peak: Type) -> Result:
    return int64, sizes.broadcast(attrs[0], _pooled_shape(attrs, (), x)[1], peak.shape)


def place_of_maximum(attrs: Any, _: Shape, x: Node, peak: Node) -> Node:
    """The first place that holds the maximum, or the last that holds a NaN, as in PyTorch."""

    def term(tap: Tap) -> Node:
        value = tap.read(x).cast(x.dtype.compute)
        place = merged_place(tap.places, x.shape[-len(tap.windows) :], len(tap.shape))
        wanted = layout.arrange(peak, (*range(tap.rank), *[None] * (len(tap.shape) - tap.rank)))
        rank = value.ne(value).where(~place, value.eq(wanted.cast(value.dtype)).where(place, int64.highest))
        return tap.unless_padding(x, rank, int64.highest)

    best = over_windows("minimum", peak.shape, attrs[1], term)
    return best.lt(0).where(~best, best)


def maximum_gradient(attrs: Any, g: Node, x: Node) -> Node:
    """All of a window's gradient goes to the place that holds its maximum."""
    kept = len(x.shape) - len(attrs[1])
    place = place_of_maximum(attrs, (), x, _maximum(attrs, (), x))
    shape, places = x.shape, split_place(place, x.shape[kept:], len(x.shape))
    if not x.type.ragged:  # one index needs no division
        shape, places = (*x.shape[:kept], math.prod(x.shape[kept:])), [place]
    start = layout.expand(const(0, g.dtype.compute), shape)
    places = [*(iota(g.shape, dim) for dim in range(kept)), *places]
    overlap = any(w.stride <= w.reach for w in attrs[1])
    how, distinct = ("add", False) if overlap else (None, "masked")
    return layout.reshape(layout.put(start, g.shape, places, g.cast(start.dtype), how, distinct), x.shape)


def _mean(attrs: Any, _: Shape, x: Node, *divisor: Node) -> Node:
    (__, windows, counts_padding), shape = attrs, _pooled_shape(attrs, (), x.type)[1]
    total = over_windows("add", shape, windows, lambda tap: tap.read(x).cast(x.dtype.compute))
    counts = []
    for dim, w in enumerate(windows, len(shape) - len(windows)):
        start, size = iota(shape, dim) * w.stride - w.before, layout.length(x.shape[dim], len(shape))
        if w.before and not counts_padding:
            counts.append((start + w.taps).call("minimum", size) - start.call("maximum", 0))
        else:
            counts.append(
                (size + w.after - start).call("minimum", w.taps) if w.overhangs else layout.size(w.taps)
            )
    count = divisor[0] if divisor else math.prod(counts[1:], start=counts[0])
    return total.call("div" if total.dtype.is_floating_point else "quot", count.cast(total.dtype)).cast(
        x.dtype
    )


# `attrs` is (the op's name, the windows), and for a mean whether padding counts.
_MAXIMUM, _MEAN = Op("max_pool", _pooled_shape, _maximum), Op("avg_pool", _pooled_shape, _mean, linear=True)
_PLACE = Op("max_pool_indices", _places_shape, place_of_maximum)


def _max_pool(count: int) -> Any:
    name = f"max_pool{count}d"

    def apply(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        attrs = (name, _windows(name, count, input, kernel_size, stride, padding, dilation, ceil_mode))
        result = record(_MAXIMUM, attrs, (), input)
        return (result, record(_PLACE, attrs, (), input, result)) if return_indices else result

    apply.__name__ = apply.__qualname__ = name
    return apply


def _avg_pool(count: int) -> Any:
    name = f"avg_pool{count}d"

    def apply(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        windows = _windows(name, count, input, kernel_size, stride, padding, 1, ceil_mode)
        if input.dtype is not int64:
            check_floating(name, input)
        if divisor_override == 0:
            raise RuntimeError(f"{name}: divisor must be not zero")
        divisor = () if divisor_override is None else (int(divisor_override),)
        return into(out, record(_MEAN, (name, windows, bool(count_include_pad)), (), input, *divisor))

    apply.__name__ = apply.__qualname__ = name
    return apply


def _adaptive_shape(wanted: tuple[int | None, ...], _: Shape, x: Type) -> Result:
    first = len(x.shape) - len(wanted)
    counts = [x.shape[dim] if count is None else count for dim, count in enumerate(wanted, first)]
    return x.dtype, (*x.shape[:first], *counts)


def _longest_run(size: Any, count: int) -> Any:
    return (size + (count - 1)) // count + minimum(size % count, 1)


def _means_of_runs(x: Node, dim: int, count: int) -> Node:
    """The means of `count` runs that cover a dimension as evenly as they can."""
    rank, longest = len(x.shape), derive(_longest_run, x.shape[dim], count)
    shape, size = (*x.shape[:dim], count, longest, *x.shape[dim + 1 :]), layout.length(x.shape[dim], rank + 1)
    run = layout.arrange(iota((count,), 0), (*[None] * dim, 0, *[None] * (rank - dim)))
    start, stop = (run * size).call("quot", count), ((run + 1) * size + (count - 1)).call("quot", count)
    places = [iota(shape, other) for other in range(rank + 1) if other != dim]
    places[dim] = places[dim] + start
    values = places[dim].lt(stop).where(layout.gather(x, shape, places), 0.0)
    return reduce("add", values, (dim + 1,)) / reduce("add", stop - start, (dim + 1,)).cast(x.dtype)


def _adaptive(wanted: tuple[int | None, ...], _: Shape, x: Node) -> Node:
    counts = dict(enumerate(wanted, len(x.shape) - len(wanted)))
    if 0 in wanted:
        return layout.expand(x.constant(0), _adaptive_shape(wanted, (), x.type)[1])
    result = average(x.cast(x.dtype.compute), tuple([dim for dim, count in counts.items() if count == 1]))
    for dim, count in counts.items():
        if count and count > 1:
            result = _means_of_runs(result, dim, count)
    return result.cast(x.dtype)


# `attrs` is each new size, or None to keep it.
_ADAPTIVE = Op("adaptive_avg_pool", _adaptive_shape, _adaptive, linear=True)


def _adaptive_pool(count: int) -> Any:
    name = f"adaptive_avg_pool{count}d"

    def apply(input: Tensor, output_size: Any) -> Tensor:
        check_floating(name, input)
        wanted = tuple(output_size) if isinstance(output_size, (tuple, list)) else (output_size,) * count
        if len(wanted) != count:
            raise RuntimeError(f"{name}: output_size must have {count} sizes, but got {output_size}")
        if input.ndim <= count > 1:
            raise ValueError(f"{name}: the input's dimensions should be at least {count + 1}")
        check_rank(name, input._type, count)
        if 0 in input.shape[-count:]:
            raise RuntimeError(f"{name}: cannot pool the empty dimensions of shape {list(input.shape)}")
        counts = [
            None if size is None else per_dimension(name, "output_size", size, 1, 0)[0] for size in wanted
        ]
        return record(_ADAPTIVE, tuple(counts), (), input)

    apply.__name__ = apply.__qualname__ = name
    return apply


max_pool1d, max_pool2d = _max_pool(1), _max_pool(2)
avg_pool1d, avg_pool2d = _avg_pool(1), _avg_pool(2)
adaptive_avg_pool1d, adaptive_avg_pool2d = _adaptive_pool(1), _adaptive_pool(2)
