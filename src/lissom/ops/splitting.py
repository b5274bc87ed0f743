"""Views of parts of one dimension."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from lissom.handles.tensor import Tensor
from lissom.ops import views
from lissom.ops.indexing import selected, sliced, windowed
from lissom.ops.registry import check_tensor, numpy_names, public
from lissom.shapes import sizes
from lissom.shapes.ragged import MOST, Ragged, derive, minimum
from lissom.shapes.symint import SymInt


def _check_has_dims(name: str, x: Tensor) -> None:
    check_tensor(name, x)
    if not x._type.shape:
        raise RuntimeError(f"{name}() cannot be applied to a 0-dim tensor.")


@public
@numpy_names
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """A view at one index of a dimension, without that dimension."""
    return views.viewed(input, selected, input._existing(dim), sizes.as_size(index))


@public
@numpy_names
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A view of `length` elements along `dim`, from `start`."""
    _check_has_dims("narrow", input)
    if isinstance(start, Tensor) and (start.ndim or not start.dtype.is_integer):
        raise RuntimeError("narrow(): start must be an 0-dim integral Tensor.")
    dim, start, length = input._existing(dim), sizes.as_size(start), sizes.as_size(length)
    if length < 0:
        raise RuntimeError("narrow(): length must be non-negative.")
    size = input._type.shape[dim]
    if isinstance(size, Ragged):
        sizes.check_room(size, abs(start), IndexError, f"narrow(): start {start} is out of range for")
        needed = start + length if start >= 0 else MOST * (start + length > 0)
        sizes.check_room(size, needed, RuntimeError, f"narrow(): start ({start}) + length ({length}) exceeds")
    elif not -size <= start <= size:
        raise IndexError(
            f"start out of range (expected to be in range of [{-size}, {size}], but got {start})"
        )
    elif (start + size if start < 0 else start) + length > size:
        raise RuntimeError(f"start ({start}) + length ({length}) exceeds dimension size ({size}).")
    return views.viewed(
        input, sliced, dim, start, None if start < 0 and start + length == 0 else start + length
    )


@public
@numpy_names
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """The views along a dimension: of a ragged tensor, its rows."""
    size = input.size(dim)
    if isinstance(size, Ragged):
        raise RuntimeError(
            f"unbind: dimension {dim} of shape {list(input.shape)} is ragged; use slices instead"
        )
    return tuple(select(input, dim, index) for index in range(size))


@public
@numpy_names
def split(input: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views that divide a dimension into parts of one size, or of the given sizes."""
    _check_has_dims("split", input)
    dim, sections = input._existing(dim), split_size_or_sections
    extent = input._type.shape[dim]
    size = sizes.longest(extent)
    if not isinstance(sections, (list, tuple)):
        sections = sizes.as_size(sections)
        if sections < (size > 0):
            raise RuntimeError(f"split expects a positive size, but got {sections}")
        whole = max(operator.index(-(-size // (sections or 1))) - 1, 0)
        sections = [*[sections] * whole, size - sections * whole]
    sections = [part if isinstance(part, SymInt) else operator.index(part) for part in sections]
    if any(part < 0 for part in sections):
        raise RuntimeError(f"split expects sizes that are not negative, but got {sections}")
    if isinstance(extent, Ragged) and isinstance(split_size_or_sections, (list, tuple)):
        if sizes.common(extent, sum(sections)) is None:
            raise RuntimeError(
                f"split: the sizes {sections} must sum to each row's length, "
                f"but {sizes.mismatch(sum(sections), extent)}"
            )
    elif sum(sections) != size:
        raise RuntimeError(
            f"split expects sizes that sum to {size} (the size at dimension {dim}), but got {sections}"
        )
    bounds = itertools.pairwise(map(sizes.as_size, itertools.accumulate(sections, initial=0)))
    return tuple(views.viewed(input, sliced, dim, start, stop) for start, stop in bounds)


def pieces(x: Tensor, dim: int, start_of: Callable[..., Any], count: int) -> tuple[Tensor, ...]:
    """`count` views of a ragged dimension, each from `start_of(lengths, number, count)` to the next."""
    starts = [derive(start_of, x._type.shape[dim], number, count) for number in range(count + 1)]
    return tuple(
        views.viewed(x, windowed, dim, start, derive(operator.sub, stop, start))
        for start, stop in itertools.pairwise(starts)
    )


def _chunk_start(lengths: Any, number: int, count: int) -> Any:
    return minimum(-(-lengths // count) * number, lengths)


@public
@numpy_names
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Views that divide a dimension into at most `chunks` parts of one size, the last perhaps smaller."""
    _check_has_dims("chunk", input)
    if operator.index(chunks) <= 0:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, got: {chunks}")
    if input._existing(dim) in input._type.ragged:  # a short row's last chunks are empty
        return pieces(input, input._existing(dim), _chunk_start, operator.index(chunks))
    size = input.size(dim)
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


@public
@numpy_names
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views that divide a dimension into parts of the given sizes."""
    return split(input, list(split_sizes), dim)
