"""Padding and cropping of the last dimensions."""

from __future__ import annotations

import functools
import operator
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.creation import parse_shape
from lissom.ops.registry import check_tensor
from lissom.ops.rowwise import batch_rank
from lissom.shapes import dtypes, sizes
from lissom.shapes.ragged import Ragged, derive
from lissom.shapes.sizes import Shape

# Where a place outside a dimension of `size` elements takes its value from.
_SOURCES = {
    "reflect": lambda place, size: size - 1 - abs(size - 1 - abs(place)),
    "replicate": lambda place, size: place.call("minimum", size - 1).call("maximum", 0),
    "circular": lambda place, size: place.lt(0).where(
        place + size, place.ge(size).where(place - size, place)
    ),
}


def _pad_shape(attrs: tuple[str, tuple[int, ...]], values: Shape, x: Type, *_: Type) -> Result:
    new = dict(zip(attrs[1], values[::3], strict=True))
    shape = tuple([new.get(dim, size) for dim, size in enumerate(x.shape)])
    sizes.check_shape("pad", shape)
    return x.dtype, shape


def _pad(attrs: tuple[str, tuple[int, ...]], values: Shape, x: Node, value: Node) -> Node:
    (mode, dims), shape = attrs, _pad_shape(attrs, values, x.type)[1]
    places = [iota(shape, dim) for dim in range(len(shape))]
    sources, outside = list(places), []
    for dim, added, cut in zip(dims, values[1::3], values[2::3], strict=True):
        place = places[dim] = places[dim] + layout.size(cut - added)
        size = layout.length(x.shape[dim], len(shape))
        outside.append(place.lt(0) | place.ge(size))
        sources[dim] = _SOURCES[mode](place, size) if mode != "constant" else place
    # The inside is read on its own, as whole vectors.
    border = value.cast(x.dtype) if mode == "constant" else layout.gather(x, shape, sources)
    inside = layout.gather(x, shape, places, once=True)
    return Node.combine(
        "where" if x.dtype.is_complex else "rare", functools.reduce(Node.__or__, outside), border, inside
    )


# `attrs` is (mode, dimensions). For each, `sizes` has its new size, and what is added and cut at its start.
_PAD = Op("pad", _pad_shape, _pad, linear=True)


def _check_mode(x: Tensor, count: int, mode: str, value: Any) -> None:
    if mode not in _SOURCES:
        raise NotImplementedError(f"pad: unrecognised padding mode {mode!r}")
    if value:
        raise RuntimeError(f"pad: the mode {mode!r} does not take a value")
    if not 1 <= count <= 3 or not 1 <= x.ndim - count <= 2 + batch_rank(x):
        raise NotImplementedError(f"pad: the mode {mode!r} pads 1 to 3 dimensions that follow 1 or 2 others")


def pad(input: Tensor, pad: Any, mode: str = "constant", value: Any = None) -> Tensor:
    """`pad` holds what to add before and after each dimension, from the last. Negative amounts are cut."""
    check_tensor("pad", input)
    amounts = parse_shape((pad,))
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise RuntimeError(f"pad: {list(amounts)} is not two amounts each for up to {input.ndim} dimensions")
    if mode != "constant":
        _check_mode(input, len(amounts) // 2, mode, value)
    dims: list[int] = []
    values: list[Any] = []
    for dim, before, after in zip(range(input.ndim - 1, -1, -1), amounts[::2], amounts[1::2], strict=False):
        size = input.shape[dim]
        if dim < batch_rank(input):
            if before or after:
                raise RuntimeError(
                    "pad: the batch of a ragged tensor cannot be padded, as new rows would have no lengths; "
                    "use cat() to add rows"
                )
            continue
        if mode == "circular" and min(before, after) < 0:  # what is cut off does not come round
            input = _cropped(input, dim, max(-before, 0), max(-after, 0))
            size, before, after = input.shape[dim], max(before, 0), max(after, 0)
        cut = -min(before, 0) - min(after, 0) if mode == "constant" else -before - after
        added = max(before, after)
        needed = max(cut, {"reflect": added + 1, "circular": added, "replicate": 1}.get(mode, 0))
        if added > 1 << 40 or needed > (size.shortest if isinstance(size, Ragged) else size):
            problem = f"cannot take {(before, after)} as {mode}"
            sizes.check_room(size, needed, RuntimeError, f"pad: dimension {dim} {problem} in")
            if added > 1 << 40 or not isinstance(size, Ragged):
                raise RuntimeError(f"pad: dimension {dim}, of size {size}, {problem}")
        dims.append(dim)
        values += (
            derive(operator.add, size, before + after) if isinstance(size, Ragged) else size + before + after,
            max(before, 0),
            max(-before, 0),
        )
    if not dims:
        return input.clone()
    value = value if input.dtype.is_complex and value else dtypes.wrap_around(value or 0, input.dtype)
    return record(_PAD, (mode, tuple(dims)), parse_shape(values), input, value)


def _cropped(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    return x[(*[slice(None)] * dim, slice(before, -after or None))]
