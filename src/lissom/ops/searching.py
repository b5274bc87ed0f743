"""Looking values up in sorted lines."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout, lines
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked
from lissom.handles.recording import operand, record
from lissom.handles.tensor import Tensor
from lissom.ops.promotion import common_dtype
from lissom.ops.registry import check_tensor, function
from lissom.ops.rowwise import flat_rows, flattened, shaped_like
from lissom.ops.sorting import sorted_dim
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.dtypes import dtype
from lissom.shapes.sizes import Shape

Attrs = tuple[
    dtype, bool, dtype
]  # the dtype to compare in, whether to go right of equals, the result's dtype


def _places_shape(attrs: Attrs, _: Shape, sequence: Type, values: Type, *sorter: Type) -> Result:
    if sorter and not (
        len(sorter[0].shape) == len(sequence.shape) and all(map(sizes.equal, sorter[0].shape, sequence.shape))
    ):
        raise RuntimeError(
            f"searchsorted(): the boundaries and the sorter must have the same shape, but have "
            f"{list(sequence.shape)} and {list(sorter[0].shape)}"
        )
    return attrs[2], lines.SEARCH.infer(attrs[1], (), sequence, values)[1]


def _places(attrs: Attrs, _: Shape, sequence: Node, values: Node, sorter: Node | None = None) -> Node:
    (common, right, result_dtype), rank = attrs, len(sequence.shape)
    if sorter:
        sequence = layout.gather_along(sequence, rank - 1, sequence.shape, sorter)
    compared = [part.cast(common).cast(common.compute) for part in (sequence, values)]
    result = lines.SEARCH(right, (), *compared).cast(result_dtype)
    if not sorter:
        return result
    wild = sorter.lt(0) | sorter.ge(layout.length(sequence.shape[-1], rank))
    return checked(result, wild, sorter, RuntimeError, "searchsorted(): sorter index out of range: {}")


_PLACES = Op("searchsorted", _places_shape, _places)


def _compared_in(name: str, *operands: Any) -> dtype:
    common = common_dtype([operand(part).type for part in operands])
    if common.is_complex:
        raise NotImplementedError(f"{name}() is not implemented for {common}, which has no order")
    return common


@function
def searchsorted(
    sorted_sequence: Tensor,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in the last dimension of `sorted_sequence` to keep it in order."""
    sorters = () if sorter is None else (sorter,)
    check_tensor("searchsorted", sorted_sequence, *sorters)
    if side not in (None, "left", "right"):
        raise RuntimeError(f"searchsorted(): side can only be 'left' or 'right' but got {side}")
    if side == "left" and right:
        raise RuntimeError("searchsorted(): side and right can't be set to opposites")
    if not sorted_sequence.ndim:
        raise RuntimeError("searchsorted(): the boundaries must have at least one dimension")
    if sorter is not None and sorter.dtype is not dtypes.int64:
        raise RuntimeError(f"searchsorted(): sorter must be a tensor of int64, not {sorter.dtype}")
    common = _compared_in("searchsorted", sorted_sequence, input)
    attrs = (common, bool(right) or side == "right", dtypes.int32 if out_int32 else dtypes.int64)
    return record(_PLACES, attrs, (), sorted_sequence, input, *sorters, site=call_site() if sorters else None)


@function
def bucketize(input: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """For each element, the number of the gap between sorted `boundaries` that it falls in."""
    check_tensor("bucketize", boundaries)
    if boundaries.ndim != 1:
        raise RuntimeError(
            f"bucketize(): boundaries tensor must be 1 dimension, but got dim({boundaries.ndim})"
        )
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


def _isin(attrs: tuple[dtype, bool], _: Shape, elements: Node, members: Node) -> Node:
    common, invert = attrs
    elements, members = (part.cast(common).cast(common.compute) for part in (elements, members))
    if not members.shape:
        return elements.ne(members) if invert else elements.eq(members)
    last, rank = len(members.shape) - 1, len(elements.shape)
    members = layout.gather_along(members, last, members.shape, lines.order(members, last), trusted=True)
    place = lines.SEARCH(False, (), lines.sort_keys(members), lines.sort_keys(elements))
    there = layout.gather(
        members, place.shape, [*(layout.iota(place.shape, dim) for dim in range(last)), place]
    )
    found = place.lt(layout.length(members.shape[-1], rank)) & there.eq(elements)
    return ~found if invert else found


def _isin_shape(_: Any, __: Shape, elements: Type, members: Type) -> Result:
    if members.ragged and not (
        len(elements.shape) == len(members.shape)
        and all(map(sizes.equal, elements.shape[:-1], members.shape))
    ):
        raise RuntimeError(
            "isin(): two ragged tensors go row by row, so they need as many rows; use values()"
        )
    return dtypes.bool_, elements.shape


_ISIN = Op("isin", _isin_shape, _isin)


@function
def isin(elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Whether each of `elements` is among `test_elements`. One of the two may be a number.
    If both are ragged, each row is looked up in its own."""
    check_tensor("isin", test_elements if isinstance(test_elements, Tensor) else elements)
    common = _compared_in("isin", elements, test_elements)
    if all(isinstance(x, Tensor) and x.is_nested for x in (elements, test_elements)):
        members = flat_rows(test_elements)
        sorted_dim("isin", members, -1)
        return shaped_like(record(_ISIN, (common, bool(invert)), (), flat_rows(elements), members), elements)
    if isinstance(test_elements, Tensor):
        test_elements = flattened(test_elements)
        sorted_dim("isin", test_elements, 0)
    return record(_ISIN, (common, bool(invert)), (), elements, test_elements)
