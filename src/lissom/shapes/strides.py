"""Strides as PyTorch would report them. The compiler never sees these: they describe exported memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lissom.shapes.ragged import Ragged
from lissom.shapes.sizes import Shape, storage_order
from lissom.shapes.symint import surely_equal, sym_max

Strides = tuple[Any, ...]


@dataclass(frozen=True)
class StorageInfo:
    """How a tensor lies in its storage, in elements. The `ori_` fields are those of the root base."""

    shape: Shape
    strides: Strides
    storage_offset: int
    ori_shape: Shape
    ori_strides: Strides
    is_contiguous: bool

    def __repr__(self) -> str:
        fields = (
            f"{name}={list(value) if isinstance(value, tuple) else value}"
            for name, value in vars(self).items()
        )
        return f"StorageInfo({' '.join(fields)})"


def padded(shape: Shape) -> Shape:
    """A ragged tensor has the strides that it would have if padded. Its ragged sizes count as 2 at least,
    so that no answer about aliasing depends on the lengths."""
    return tuple([padded_length(size) if isinstance(size, Ragged) else size for size in shape])


def padded_length(size: Ragged) -> Any:
    most = size.longest
    return (most if most > 2 else 2) if type(most) is int else sym_max(most, 2)


def packed_strides(shape: Shape) -> Strides:
    """The strides of a freshly computed tensor."""
    return dense_strides(shape, storage_order(shape))


def dense_strides(shape: Shape, order: Sequence[int] | None = None, through_empty: bool = False) -> Strides:
    """Strides with no gaps, `order` listing dimensions from the outermost. A size of 0 counts as 1, unless
    the product is taken `through_empty`, as PyTorch takes it for orders other than the usual one."""
    strides: list[Any] = [1] * len(shape)
    step = 1
    for dim in reversed(range(len(shape)) if order is None else order):
        strides[dim], size = step, shape[dim]
        if type(size) is not int:
            size = (
                padded_length(size)
                if isinstance(size, Ragged)
                else size
                if through_empty
                else sym_max(size, 1)
            )
        elif not (size or through_empty):
            size = 1
        step *= size
    return tuple(strides)


def is_packed(shape: Shape, strides: Strides, order: Sequence[int] | None = None) -> bool:
    """Whether the dimensions lie in this order with no gaps."""
    wanted = dense_strides(shape, order, through_empty=True)
    return strides == wanted or all(
        size == 1 or a == b for size, a, b in zip(shape, strides, wanted, strict=True)
    )


def is_contiguous(shape: Shape, strides: Strides) -> bool:
    return is_packed(shape, strides) or 0 in shape


def memory_order(shape: Shape, strides: Strides) -> tuple[int, ...]:
    """The dimensions by falling stride. Those of size 1 keep their places."""
    long = iter(sorted((dim for dim, size in enumerate(shape) if size != 1), key=lambda dim: -strides[dim]))
    return tuple([dim if size == 1 else next(long) for dim, size in enumerate(shape)])


def is_dense(shape: Shape, strides: Strides) -> bool:
    """Whether some permutation of the dimensions is contiguous."""
    return is_contiguous(shape, strides) or is_packed(shape, strides, memory_order(shape, strides))


def may_overlap(shape: Shape, strides: Strides) -> bool:
    """False only if every element has memory of its own."""
    reach = 0
    for stride, size in sorted(zip(strides, padded(shape), strict=True)):
        if size > 1 and stride <= reach:
            return 0 not in shape
        reach += (size - 1) * stride
    return False


def overlaps_itself(shape: Shape, strides: Strides) -> bool:
    """Whether several elements surely share memory. Like PyTorch, this sees expanded dimensions only."""
    return 0 not in shape and any(
        stride == 0 and size != 1 for size, stride in zip(shape, strides, strict=True)
    )


def span(shape: Shape, strides: Strides) -> int:
    """How many elements of storage lie from the first element to the last."""
    return (
        0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    )


def view_strides(shape: Shape, strides: Strides, new_shape: Shape) -> Strides | None:
    """The strides of a reshape that moves no data, or None if it needs a copy."""
    old, new = padded(shape), padded(new_shape)
    # Asking about a batch whose size is not known would compute it, or tie a trace to it.
    if old and new and type(old[0]) is not int and surely_equal(old[0], new[0]):
        rest = view_strides(old[1:], strides[1:], new[1:])
        return None if rest is None else (strides[0], *rest)
    if not old or 0 in old:
        return strides if old == new else dense_strides(new)
    # Runs of dimensions that are contiguous among themselves, innermost first, as [elements, stride].
    runs = [[old[-1], strides[-1]]]
    for size, stride in zip(old[-2::-1], strides[-2::-1], strict=True):
        if size == 1 or stride == runs[-1][0] * runs[-1][1]:
            runs[-1][0] *= size
        else:
            runs.append([size, stride])
    result: list[Any] = []
    left = list(new)
    for elements, stride in runs:
        taken = 1
        while left and (left[-1] == 1 or (taken != elements and elements % (taken * left[-1]) == 0)):
            result.append(taken * stride)
            taken *= left.pop()
        if taken != elements:
            return None
    return None if left else tuple(result[::-1])


def result_order(shape: Shape, operands: Sequence[tuple[Shape, Strides]]) -> tuple[int, ...]:
    """The order in memory, outermost first, of an elementwise result. It follows the operands' strides, and
    the first operand that tells two dimensions apart decides between them."""
    rank = len(shape)
    columns = [
        [0] * (rank - len(sizes))
        + [
            stride if size == shape[dim] else 0
            for dim, size, stride in zip(range(-len(sizes), 0), sizes, strides, strict=True)
        ]
        for sizes, strides in operands
    ]

    def goes_outside(a: int, b: int) -> bool | None:
        for strides in columns:
            if strides[a] and strides[b]:
                if strides[a] != strides[b]:
                    return strides[a] > strides[b]
                if shape[a] > shape[b]:
                    return True
        return None

    inner_first = list(range(rank))[::-1]
    for start in range(1, rank):
        moving = start
        for place in range(start - 1, -1, -1):
            verdict = goes_outside(inner_first[place], inner_first[moving])
            if verdict:
                inner_first[place], inner_first[moving] = inner_first[moving], inner_first[place]
                moving = place
            elif verdict is not None:
                break
    return tuple(inner_first[::-1])
