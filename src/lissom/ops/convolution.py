"""Convolution, as a matmul whose second operand reads the input in place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lissom.graph import layout, reductions
from lissom.graph.layout import Result, iota, size
from lissom.graph.node import Node, Op, Type
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.products import check_same_dtype
from lissom.ops.registry import check_tensor, function
from lissom.ops.sliding import (
    Tap,
    Window,
    check_channels,
    check_rank,
    over_windows,
    per_dimension,
    positions,
)
from lissom.shapes import algebra, sizes
from lissom.shapes.sizes import Dim, Shape

_POINT = Window(1, 1, 1, 0, 0)


def _shape(attrs: Any, _: Shape, x: Type, weight: Type, *bias: Type) -> Result:
    name, windows, groups, per_group = attrs
    *batch, channels = x.shape[: -len(windows)]
    check_same_dtype(name, x, weight, *bias)
    check_channels(name, x, len(batch))
    if not sizes.equal(channels, weight.shape[1] * groups):
        raise RuntimeError(
            f"{name}: given groups={groups} and a weight of shape {list(weight.shape)}, expected "
            f"{weight.shape[1] * groups} channels, but got {channels}"
        )
    wanted = (per_group[0] * groups, per_group[1], *(w.taps for w in windows))
    if not all(map(sizes.equal, weight.shape, wanted)):
        raise RuntimeError(f"{name}: a weight's {weight.shape[0]} filters do not divide into {groups} groups")
    if bias and not (len(bias[0].shape) == 1 and sizes.equal(bias[0].shape[0], wanted[0])):
        raise RuntimeError(f"{name}: expected a bias of shape [{wanted[0]}], but got {list(bias[0].shape)}")
    return x.dtype, (*batch, wanted[0], *positions(name, x, windows))


def _depthwise(x: Node, weight: Node, shape: Shape, windows: Sequence[Window]) -> Node:
    """Each channel has one filter of its own, which leaves a matmul nothing to reuse."""

    def term(tap: Tap) -> Node:
        places = [tap.leading[-1], size(0), *tap.offsets]
        factor = layout.gather(weight, tap.shape, places, trusted=True)
        return tap.read(x).cast(x.dtype.compute) * factor.cast(x.dtype.compute)

    return over_windows("add", shape, windows, term)


def _phases(x: Node, windows: Sequence[Window], extents: Shape) -> Node:
    """The padded input, dealt out by the remainders of its places under the strides, as
    (batch, channels, phases..., places). Under any one tap, neighbouring outputs then read neighbours."""
    count = len(windows)
    shape = (*x.shape[:2], *(min(w.stride, w.reach + 1) for w in windows), *extents)
    if all(w.stride == 1 and not w.before and not w.after for w in windows):
        x = layout.arrange(x, (0, 1, *[None] * count, *range(2, 2 + count)))
    else:
        places = [
            iota(shape, 2 + count + dim) * w.stride + iota(shape, 2 + dim) - w.before
            for dim, w in enumerate(windows)
        ]
        x = layout.gather(x, shape, [iota(shape, 0), iota(shape, 1), *places], once=True)
    return layout.reshape(x, (*shape[: 2 + count], algebra.product(extents)))


def _move_and_phase(window: Window, tap: Node) -> tuple[Node, Node]:
    """The quotient and the remainder of a tap's distance under the stride. As places in a reshaped grid they
    stay index arithmetic, in which the compiler can see that a read is contiguous."""
    grid = (window.reach // window.stride + 1, window.stride)
    move, phase = (
        layout.gather(
            layout.reshape(iota(grid, dim), (grid[0] * grid[1],)),
            tap.shape,
            [tap * window.dilation],
            trusted=True,
        )
        for dim in range(2)
    )
    return move, phase


def _flat(places: Sequence[Any], extents: Sequence[Any]) -> Any:
    position = places[0]
    for place, extent in zip(places[1:], extents[1:], strict=True):
        position = position * extent + place
    return position


def _of_patches(
    x: Node, weight: Node, shape: Shape, windows: Sequence[Window], groups: int, per_group: Dim
) -> Node:
    """A ragged input's result, packed. Its channels lie innermost, so a patch is a few runs of memory, and
    the patches of all rows meet the filters in one matmul."""
    first, (channels, *taps) = len(shape) - len(windows) - 1, weight.shape[1:]
    whole = (*shape[:first], *shape[first + 1 :], groups, *taps, channels)
    *places, channel = (iota(whole, dim) for dim in range(len(whole)))
    starts, group, offsets = places[first : len(shape) - 1], places[len(shape) - 1], places[len(shape) :]
    places[first:] = [
        start * w.stride + offset * w.dilation - w.before
        for start, offset, w in zip(starts, offsets, windows, strict=True)
    ]
    places.insert(first, group * size(channels) + channel)
    patches = layout.as_dense(layout.gather(x, whole, places))
    outer, depth = patches.shape[: -len(weight.shape)], algebra.product(weight.shape[1:])
    patches = layout.arrange(layout.reshape(patches, (algebra.product(outer), groups, depth)), (1, 0, 2))
    filters = layout.reshape(
        layout.arrange(weight, (0, *range(2, len(weight.shape)), 1)), (groups, per_group, depth)
    )
    result = reductions.matmul(patches, layout.transpose(filters))
    return layout.reshape(layout.arrange(result, (1, 0, 2)), (*outer, shape[first]))


def _convolve(attrs: Any, values: Shape, x: Node, weight: Node, *bias: Node) -> Node:
    (_, windows, groups, per_group), dtype = attrs, x.dtype
    shape = _shape(attrs, values, x.type, weight.type, *[part.type for part in bias])[1]

    def finished(result: Node, after_filters: int) -> Node:
        if bias:
            result = result + layout.arrange(bias[0], (0, *[None] * after_filters)).cast(result.dtype)
        return result.cast(dtype)

    if groups > 1 and per_group == (1, 1):
        return finished(_depthwise(x, weight, shape, windows), len(windows))
    if x.type.ragged:
        first, last = len(shape) - len(windows) - 1, len(shape) - 1
        result = finished(_of_patches(x, weight, shape, windows, groups, per_group[0]), 0)
        result = layout.from_dense(result, (*shape[:first], *shape[first + 1 :], shape[first]))
        return layout.arrange(result, (*range(first), last, *range(first, last)))

    # Outputs are numbered as the padded input's places are, so that a tap moves them all by one distance and
    # each row of patches is a run of memory. The few that fall between rows are computed and then left out.
    extents = tuple([count + w.reach // w.stride for w, count in zip(windows, shape[2:], strict=True)])
    steps = [size(extent) for extent in extents]
    kernel, depth = weight.shape[1:], algebra.product(weight.shape[1:])
    channel, *taps = (layout.reshape(iota(kernel, dim), (depth, 1)) for dim in range(len(kernel)))
    grouping = (groups,) * (groups > 1)
    patches = (shape[0], *grouping, depth, _flat([count - 1 for count in shape[2:]], extents) + 1)
    if grouping:
        channel = iota(patches, 1) * size(kernel[0]) + channel
    moves, phases = zip(*map(_move_and_phase, windows, taps), strict=True)
    places = [iota(patches, 0), channel, *phases, _flat(moves, steps) + iota(patches, len(patches) - 1)]
    result = reductions.matmul(
        layout.reshape(weight, (*grouping, per_group[0], depth)),
        layout.gather(_phases(x, windows, extents), patches, places, trusted=True),
    )
    result = finished(layout.reshape(result, (*shape[:2], patches[-1])), 1)
    if len(windows) == 1:
        return result
    place = _flat([iota(shape, dim) for dim in range(2, len(shape))], steps)
    return layout.gather(result, shape, [iota(shape, 0), iota(shape, 1), place], trusted=True, once=True)


# `attrs` is (the op's name, the windows, the groups, the filters and the channels in each).
_CONVOLVE = Op("convolution", _shape, _convolve)


def _paddings(name: str, padding: Any, reaches: Sequence[int], strides: Shape) -> tuple[Shape, Shape]:
    if padding == "same":
        if max(strides) > 1:
            raise RuntimeError(f"{name}: padding='same' is not supported for strided convolutions")
        return tuple([reach // 2 for reach in reaches]), tuple([reach - reach // 2 for reach in reaches])
    if isinstance(padding, str) and padding != "valid":
        raise RuntimeError(f"{name}: invalid padding string {padding!r}; it is 'valid' or 'same'")
    pads = per_dimension(name, "padding", 0 if padding == "valid" else padding, len(reaches), 0)
    return pads, pads


def _convolution(count: int) -> Any:
    name = f"conv{count}d"

    def apply(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        rest = () if bias is None else (bias,)
        check_tensor(name, input, weight, *rest)
        check_rank(name, input._type, count)
        if weight.ndim != count + 2 or weight.is_nested or 0 in weight.shape[2:]:
            raise RuntimeError(
                f"{name}: a weight of shape {list(weight.shape)} is not a bank of {count}-D filters"
            )
        if not 0 < groups <= len(weight):
            raise RuntimeError(
                f"{name}: groups must be from 1 to the {len(weight)} filters, but got {groups}"
            )
        strides = per_dimension(name, "stride", stride, count, 1)
        dilations = per_dimension(name, "dilation", dilation, count, 1)
        taps = [int(size) for size in weight.shape[2:]]
        reaches = [(size - 1) * step for size, step in zip(taps, dilations, strict=True)]
        windows = tuple(map(Window, taps, strides, dilations, *_paddings(name, padding, reaches, strides)))
        attrs = (name, windows, int(groups), (len(weight) // int(groups), int(weight.shape[1])))
        batched = input.ndim >= count + 2 or input.is_nested
        x = input if batched else input.unsqueeze(0)
        if (
            windows == (_POINT, _POINT) and not x.is_nested and x.numel()
        ):  # over flat images, the matmul's result is final
            result = record(
                _CONVOLVE, (name, (_POINT,), *attrs[2:]), (), x.flatten(2), weight.flatten(2), *rest
            )
            result = result.unflatten(2, x.shape[2:])
        else:
            result = record(_CONVOLVE, attrs, (), x, weight, *rest)
        return result if batched else result.squeeze(0)

    apply.__name__ = apply.__qualname__ = name
    return function(apply)


conv1d, conv2d = _convolution(1), _convolution(2)
