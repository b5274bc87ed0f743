"""Masks that select within each row of a ragged tensor. The rows' new lengths are computed at once."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout, lines, masking, regrouping
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked, reduce
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops import levels
from lissom.ops.creation import ARANGE
from lissom.ops.rowwise import flat_rows, measured, shaped_like
from lissom.ops.views import viewed
from lissom.runtime.callers import call_site
from lissom.shapes import sizes
from lissom.shapes.dtypes import int64
from lissom.shapes.sizes import Shape


def _row_dim(x: Tensor) -> int:
    """The first dimension of the innermost rows."""
    return sizes.batch_rank(x._type.shape)


def unflattened(flat: Tensor, like: Tensor) -> Tensor:
    """The converse of `like.flatten()`."""
    return shaped_like(viewed(flat, levels.divided, levels.as_levels(flat_rows(like)._type.shape)), like)


def select(x: Tensor, mask: Tensor) -> Tensor:
    """Each innermost row as a vector of the elements where `mask`, of the same shape, holds."""
    first = _row_dim(x)
    lead = x._type.shape[:first]
    size = measured(mask.sum(tuple(range(first, x.ndim))).flatten()).within(lead[-1] if first > 1 else None)
    chosen = record(masking.COMPACT, 0, (size.total,), mask.flatten(), x.flatten())
    return record(layout.UNPACK, None, (*lead[1:], size), chosen)


def _coordinates_shape(dim: int | None, extents: Shape, places: Type) -> Result:
    sizes.check_shape("nonzero", (*places.shape[:-1], *extents))
    return int64, (*places.shape, len(extents)) if dim is None else places.shape


def _coordinates(dim: int | None, extents: Shape, places: Node) -> Node:
    rank = len(places.shape)
    columns = regrouping.split_place(places, extents, rank)
    if dim is not None:
        return columns[dim]
    shape = (*places.shape, len(extents))
    result, *others = (layout.arrange(column, (*range(rank), None)) for column in columns)
    for number, column in enumerate(others, 1):
        result = iota(shape, rank).eq(number).where(column, result)
    return result


# Places in flattened rows as indices along `sizes`: along the one numbered `attrs`, or along all, as columns.
_COORDINATES = Op("nonzero", _coordinates_shape, _coordinates)


def nonzero(mask: Tensor, as_tuple: bool) -> Any:
    flat, extents = flat_rows(mask), mask._type.shape[_row_dim(mask) :]
    places = select(record(ARANGE, (mask.device, int64), flat._type.shape), flat)
    if as_tuple:
        return tuple([record(_COORDINATES, dim, extents, places) for dim in range(len(extents))])
    return record(_COORDINATES, None, extents, places)


def _scatter_shape(_: None, __: Shape, x: Type, mask: Type, source: Type) -> Result:
    shape = sizes.broadcast("masked_scatter", x.shape, mask.shape)
    if len(shape) != len(source.shape) or not all(map(sizes.equal, shape[:-1], source.shape[:-1])):
        raise RuntimeError("masked_scatter: a ragged source needs a row for each row of a ragged input")
    return x.dtype, shape


def _scatter(_: None, __: Shape, x: Node, mask: Node, source: Node) -> Node:
    rank, ones = len(x.shape), mask.cast(int64)
    ranks = lines.scan("add", ones, rank - 1) - 1
    result = mask.where(layout.gather_along(source, rank - 1, mask.shape, ranks, once=True), x)
    short = reduce("add", ones, (-1,), True).gt(layout.length(source.shape[-1], rank))
    message = "masked_scatter: the mask selects more elements of row {} than the source has"
    return checked(result, short, iota(short.shape, 0), RuntimeError, message)


_SCATTER = Op("masked_scatter", _scatter_shape, _scatter, linear=True)


def scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    if not x.is_nested:
        raise RuntimeError("masked_scatter: a ragged source needs a ragged input; use the source's values()")
    rows = map(flat_rows, (x, mask, source))
    return shaped_like(record(_SCATTER, None, (), *rows, site=call_site()), x)
