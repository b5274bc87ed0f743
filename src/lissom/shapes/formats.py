"""Memory formats and layouts: names for the ways in which a tensor can lie in memory."""

from __future__ import annotations

import itertools
from typing import Any

from lissom.shapes import strides as strided
from lissom.shapes.sizes import Shape, ragged_dims, storage_order
from lissom.shapes.strides import Strides

BY_NAME: dict[str, Any] = {}


class _Named:
    def __init__(self, name: str) -> None:
        self.name = name
        BY_NAME[name] = self

    def __repr__(self) -> str:
        return f"lissom.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)


def named(name: str) -> Any:
    return BY_NAME[name]


class layout(_Named):
    """`strided` for a dense tensor, `jagged` for a ragged one, and the three `sparse_` ones."""


class memory_format(_Named):
    """An order of dimensions in memory. `order` lists them from the outermost, if it is for one rank only."""

    def __init__(self, name: str, order: tuple[int, ...] | None = None) -> None:
        super().__init__(name)
        self.order = order


STRIDED = layout("strided")
JAGGED = layout("jagged")
COO, CSR, CSC = (layout(f"sparse_{name}") for name in ("coo", "csr", "csc"))

contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last", (0, 2, 3, 1))
channels_last_3d = memory_format("channels_last_3d", (0, 2, 3, 4, 1))

_BY_RANK = {4: channels_last, 5: channels_last_3d}


def _order(format: memory_format) -> tuple[int, ...] | None:
    if not isinstance(format, memory_format):
        raise TypeError(f"memory_format must be a lissom.memory_format, not {type(format).__name__}")
    return format.order


def order_for(format: memory_format, shape: Shape, strides: Strides | None = None) -> tuple[int, ...]:
    """The dimensions of a new tensor from the outermost. `preserve_format` follows `strides`."""
    order = _order(format)
    if order and (len(shape) != len(order) or ragged_dims(shape)):
        raise RuntimeError(f"required a dense rank {len(order)} tensor to use {format.name} format")
    if format is not preserve_format or ragged_dims(shape):
        return order or storage_order(shape)
    if strides is None:
        raise RuntimeError("preserve_format is unsupported here, as there is no tensor to follow")
    return strided.result_order(shape, [(shape, strides)])


def strides_for(format: memory_format, shape: Shape, strides: Strides | None = None) -> Strides:
    """The strides that go with `order_for`. Those of a tensor without gaps are preserved as they are."""
    order = order_for(format, shape, strides)
    if format is preserve_format and strides and not ragged_dims(shape) and strided.is_dense(shape, strides):
        return strides
    return strided.dense_strides(shape, order, through_empty=format.order is not None)


def is_contiguous(format: memory_format, shape: Shape, strides: Strides) -> bool:
    order = _order(format)
    if order is None:
        return strided.is_contiguous(shape, strides)
    return len(shape) == len(order) and not ragged_dims(shape) and strided.is_packed(shape, strides, order)


def is_like(format: memory_format, shape: Shape, strides: Strides) -> bool:
    """Whether the strides are ordered as in `format`, gaps allowed."""
    order, sizes = _order(format), strided.padded(shape)
    if format is preserve_format:
        raise RuntimeError("preserve_format has no order of its own")
    if order is None:
        steps = [(size, stride) for size, stride in zip(sizes, strides, strict=True) if size != 1]
        return all(a >= size * b for (_, a), (size, b) in itertools.pairwise(steps))
    if len(shape) != len(order) or 0 in sizes or not strides[1]:
        return False
    reach = strides[1]
    for dim in reversed(order):
        # With every other size 1, either format would fit, and the usual one is meant.
        if strides[dim] < reach or (dim == 0 and reach == strides[1]):
            return False
        reach = strides[dim] * sizes[dim]
    return True


def suggest(shape: Shape, strides: Strides, exact_match: bool = False) -> memory_format:
    format = _BY_RANK.get(len(shape))
    if format is None or ragged_dims(shape) or not is_like(format, shape, strides):
        return contiguous_format
    return contiguous_format if exact_match and strides != strides_for(format, shape) else format


def result_strides(shape: Shape, operands: list[tuple[Shape, Strides]]) -> Strides:
    """The strides of an elementwise result, given the shapes and strides of its operands."""
    if all(sizes == shape for sizes, _ in operands):
        for format in (contiguous_format, channels_last):
            if all(is_contiguous(format, *operand) for operand in operands):
                return strides_for(format, shape)
        if len(set(operands)) == 1 and strided.is_dense(*operands[0]):
            return operands[0][1]
    order = strided.result_order(shape, operands)
    return strided.dense_strides(shape, order, through_empty=order != tuple(range(len(shape))))
