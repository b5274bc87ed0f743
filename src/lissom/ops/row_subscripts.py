"""Tensors as subscripts of the dimensions that ragged lengths depend on.

Picking whole rows makes new lengths, so such an index is computed at once. Picking elements of rows is lazy.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.lookups import Lookup, Update
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked
from lissom.handles.reading import peek
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.handles.writes import write
from lissom.ops import levels, masks
from lissom.ops.masks import MASK_DTYPES
from lissom.ops.scattering import Change
from lissom.ops.tables import integers
from lissom.ops.views import viewed
from lissom.runtime.callers import call_site
from lissom.shapes import sizes
from lissom.shapes.dtypes import int64
from lissom.shapes.ragged import Ragged, Table, derive, from_lengths
from lissom.shapes.sizes import Shape
from lissom.shapes.traced import traceable

Picks = list[tuple[int, Tensor]]  # index tensors and masks, each with the first dimension that it indexes


def is_plain_mask(x: Tensor, picks: Picks) -> bool:
    """Whether the picks are one mask over the batch and the only ragged dimension."""
    (dim, mask), *others = picks
    return not (others or dim) and mask.dtype in MASK_DTYPES and x._type.ragged == mask._type.ragged == (1,)


def _place_shape(_: Any, __: Shape, rows: Type, places: Type) -> Result:
    return int64, sizes.broadcast("indexing", rows.shape, places.shape)


def _place(dim: int, extents: Shape, rows: Node, places: Node) -> Node:
    shape, (count, size) = _place_shape(None, (), rows.type, places.type)[1], extents
    rows, places = (layout.expand(index.cast(int64), shape) for index in (rows, places))
    row = rows.lt(0).where(rows + layout.size(count), rows)
    ragged = sizes.is_ragged(size)
    length = layout.gather(layout.length(size, 1), shape, [row]) if ragged else layout.size(size)
    place = places.lt(0).where(places + length, places)
    positions = layout.POSITIONS(None, (size.rows if ragged else count, size))
    result = layout.gather(positions + 1, shape, [row, place]) - 1
    message = f"an index is out of bounds for dimension {dim} of row {{}}"
    outside = row.lt(0) | row.ge(layout.size(count))
    result = checked(result, ~outside & result.lt(0), row, IndexError, message)
    return checked(result, outside, rows, IndexError, "index {} is out of bounds for {} rows", count)


# Two indices as one into both dimensions merged. `sizes` are theirs, and `attrs` is the second's number.
_PLACE = Op("place", _place_shape, _place)


def _reach(table: Table, dim: int) -> tuple[int, str]:
    """The length that these indices need, and how to begin the error if it is lacking."""
    low, high = int(table.min(initial=0)), int(table.max(initial=-1))
    return max(
        -low, high + 1
    ), f"index {low if -low > high + 1 else high} is out of bounds for dimension {dim}"


def _from_front(table: Table, size: int) -> Table:
    needed, message = _reach(table, 0)
    if needed > size:
        raise IndexError(f"{message} with size {size}")
    return table + (table < 0) * size


def _rows(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """A view of the rows that `index` names along `dim`, the same ones for each row above."""
    size, table = x._type.shape[dim], integers("indices", index.flatten())
    if not dim:
        numbers = Ragged(traceable(_from_front, table, size))
        rows = viewed(x, levels.picked, 0, numbers, numbers.rows, False)
        return rows if index.ndim == 1 else viewed(rows, levels.divided, levels.as_levels(index._type.shape))
    if index.ndim > 1:
        raise RuntimeError(f"indexing: dimension {dim} of a nested ragged tensor takes a vector of indices")
    needed, message = _reach(table, dim)
    sizes.check_room(size, needed, IndexError, f"{message} of")
    count = derive(np.full, size.rows, len(table)).within(size.outer)
    table = (table + (table < 0) * size.lengths[:, None]).reshape(-1)
    return viewed(x, levels.picked, dim, from_lengths(table), count, False)


def _without_masks(x: Tensor, picks: Picks) -> Picks:
    result: Picks = []
    for dim, index in picks:
        if index.dtype not in MASK_DTYPES:
            result.append((dim, index))
        elif index.is_nested:
            raise IndexError("a ragged mask must be the only tensor among the subscripts, and come first")
        else:
            masks.check_mask(x, dim, index)
            result += enumerate(masks.coordinates(index), dim)
    return result


def resolved(x: Tensor, picks: Picks) -> tuple[Tensor, Picks]:
    """A view of a ragged tensor, and what remains to pick from it: nothing that its lengths depend on."""
    if picks[0][0] >= sizes.batch_rank(x._type.shape):
        return x, picks
    (dim, mask), *others = picks
    if mask.dtype in MASK_DTYPES and mask.is_nested and not (dim or others):
        masks.check_mask(x, 0, mask)
        x, picks = x.flatten(0, mask.ndim - 1), [(0, mask.flatten())]
        if not x.is_nested:
            return x, picks
    picks = _without_masks(x, picks)
    merges = 0
    while x.is_nested and len(picks) > 1 and not picks[0][0]:
        (_, rows), (dim, places), *others = picks
        if dim > 1 and sizes.batch_rank(x._type.shape) > 1:
            break
        x, merges = x.movedim(dim, 1), merges + 1
        place = record(_PLACE, dim + merges - 1, x._type.shape[:2], rows, places, site=call_site())
        if not x.numel():  # nothing will read the places, which are all wrong
            peek(place)
        x, picks = x.flatten(0, 1), [(0, place), *[(other - 1, index) for other, index in others]]
    if not x.is_nested:
        return x, picks
    if len(picks) > 1:
        raise IndexError(
            f"tensors that index a nested ragged tensor of shape {list(x.shape)} together must start at "
            "dimension 0 and skip no ragged level; index in several steps"
        )
    return _rows(x, *picks[0]), []


def assign(name: str, whole: Tensor, rows: Tensor, value: Any, accumulate: bool) -> None:
    """Writes into the rows that `resolved` has picked from `whole`."""
    if not accumulate:
        write(rows, value)
        return
    # A row that is picked twice must get both terms, so they are added to the elements by position.
    packed = viewed(whole, levels.packed)
    flat = packed.flatten().clone()
    node = layout.POSITIONS(None, whole._type.shape)
    for step in rows._layout().steps[len(whole._layout().steps) :]:
        node = step.op(step.attrs, step.sizes, node)
    places = record(_ON_DEVICE, (whole.device,), (), node)
    Change(Update(Lookup(name, (0,)), "add"), value, [places]).apply(flat)
    write(packed, flat.view(packed.shape))


_ON_DEVICE = Op("positions", lambda _, __, x: (x.dtype, x.shape), lambda _, __, x: x, placed=True, cheap=True)
