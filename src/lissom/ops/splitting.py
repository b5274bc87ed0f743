"""Views of parts of one dimension."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from lissom.handles.tensor import Tensor
from lissom.ops import views
from lissom.ops.indexing import selected, sliced
from lissom.ops.registry import check_tensor, numpy_names, public
from lissom.shapes import sizes
from lissom.shapes.ragged import Ragged


def _check_has_dims(name: str, x: Tensor) -> None:
    check_tensor(name, x)
    if not x._type.shape:
        raise RuntimeError(f"{name}() cannot be applied to a 0-dim tensor.")


@public
@numpy_names
def select(input: Tensor, dim: int, index: int) -> Tensor:
    return views.viewed(input, selected, input._existing(dim), operator.index(index))


@public
@numpy_names
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    _check_has_dims("narrow", input)
    if isinstance(start, Tensor) and (start.ndim or not start.dtype.is_integer):
        raise RuntimeError("narrow(): start must be an 0-dim integral Tensor.")
    dim, start, length = input._existing(dim), sizes.as_size(start), sizes.as_size(length)
    if length < 0:
        raise RuntimeError("narrow(): length must be non-negative.")
    size = input._type.shape[dim]
    room = size.shortest if isinstance(size, Ragged) else size
    if not -room <= start <= room:
        raise IndexError(
            f"start out of range (expected to be in range of [{-room}, {room}], but got {start})"
        )
    if (start + room if start < 0 else start) + length > room:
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
    return int(size)


@public
@numpy_names
def split(input: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    _check_has_dims("split", input)
    size, sections = _dense_size("split", input, dim), split_size_or_sections
    if not isinstance(sections, (list, tuple)):
        sections = operator.index(sections)
        if sections < (size > 0):
            raise RuntimeError(f"split expects a positive size, but got {sections}")
        sections = [min(sections, size - start) for start in range(0, size, sections or 1)] or [0]
    sections = list(map(operator.index, sections))
    if min(sections, default=0) < 0:
        raise RuntimeError(f"split expects sizes that are not negative, but got {sections}")
    if sum(sections) != size:
        raise RuntimeError(
            f"split expects sizes that sum to {size} (the size at dimension {dim}), but got {sections}"
        )
    starts = itertools.accumulate(sections, initial=0)
    return tuple(narrow(input, dim, start, length) for start, length in zip(starts, sections, strict=False))


@public
@numpy_names
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    _check_has_dims("chunk", input)
    if operator.index(chunks) <= 0:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, got: {chunks}")
    size = _dense_size("chunk", input, dim)
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


@public
@numpy_names
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    return split(input, list(split_sizes), dim)
