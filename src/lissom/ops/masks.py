"""Selection by masks. How much is selected is a size that later ops use without computing it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from lissom.graph import layout, masking
from lissom.graph.layout import Result, iota, size
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked
from lissom.handles.cell import read_count
from lissom.handles.recording import operand, record
from lissom.handles.tensor import Tensor, wrap
from lissom.ops import row_masks
from lissom.ops.registry import check_tensor, in_place, public
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.sizes import Dim, Shape
from lissom.shapes.symint import Count, is_counted, surely_equal
from lissom.shapes.traced import script_among

MASK_DTYPES = (dtypes.bool_, dtypes.uint8)

_MODEST = 1 << 30


def unknown_size(node: Node, source: Node | None = None, most: Dim = None) -> Dim:
    """The value of a 0-d int64 node, which is never negative, as a size."""
    bound = most if type(most) is int else None
    if script_among(most) and most <= _MODEST:  # one guard, which spares later checks the count
        bound = _MODEST
    return Count(source or node, node, read_count, bound).size


def _count(mask: Node) -> Dim:
    count = Count.of(mask)
    return count.size if count else unknown_size(masking.COUNT(None, (), mask), mask, mask.type.numel)


def mask_node(mask: Tensor) -> Node:
    """The mask as bools."""
    return operand(mask if mask._type.dtype is dtypes.bool_ else mask != 0)


def check_mask(x: Tensor, dim: int, mask: Tensor) -> None:
    """Refuses a mask that does not have `x`'s sizes from `dim` on."""
    for place, (a, b) in enumerate(zip(mask._type.shape, x._type.shape[dim:], strict=False)):
        if a != b:
            error = masking.mask_mismatch(mask._type.shape, place, x._type.shape, dim + place)
            raise IndexError(f"{error}: {sizes.mismatch(a, b)}") if sizes.ragged_dims((a, b)) else error


def compact(values: Tensor, mask: Tensor, dim: int = 0) -> Tensor:
    """The parts of `values` where `mask` holds. The mask's dimensions, which start at `dim`, become one."""
    node, source = mask_node(mask), operand(values)
    if source.type.ragged or node.type.ragged:
        check_mask(values, dim, mask)
    return wrap(masking.COMPACT(dim, (_count(node),), node, source))


def _coordinates_shape(dim: int | None, count: Shape, mask: Type) -> Result:
    return dtypes.int64, (*count, len(mask.shape)) if dim is None else count


def _coordinates(dim: int | None, count: Shape, mask: Node) -> Node:
    rest, columns = masking.true_positions(mask, count[0]), []
    for extent in mask.shape[:0:-1]:
        outer = rest.call("quot", size(extent))
        columns.append(rest - outer * size(extent))
        rest = outer
    columns = [rest, *columns[::-1]]
    if dim is not None:
        return columns[dim]
    shape = (*count, len(mask.shape))
    result = masking.along(columns[0], 0, 2)
    for place, column in enumerate(columns[1:], 1):
        result = iota(shape, 1).eq(place).where(masking.along(column, 0, 2), result)
    return layout.expand(result, shape) if mask.shape else iota(shape, 0)


# Where a mask holds: along dimension `attrs`, or along all as the columns of a matrix.
_COORDINATES = Op("nonzero", _coordinates_shape, _coordinates)


def coordinates(mask: Tensor) -> tuple[Tensor, ...]:
    node = mask_node(mask)
    count = (_count(node),)
    return tuple([wrap(_COORDINATES(dim, count, node)) for dim in range(len(node.shape) or 1)])


@public
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the non-zero elements: a row for each, or with `as_tuple` a vector a dimension.

    A ragged tensor gives those of each of its rows, without the batch's index.
    """
    check_tensor("nonzero", input)
    if input.is_nested:
        return row_masks.nonzero(input.bool(), as_tuple)
    if as_tuple:
        return coordinates(input)
    node = mask_node(input)
    return wrap(_COORDINATES(None, (_count(node),), node))


@public
def argwhere(input: Tensor) -> Tensor:
    """The indices of the elements that are not zero, a row for each."""
    return nonzero(input)


def _broadcast(name: str, input: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    check_tensor(name, input, mask)
    if mask.dtype is not dtypes.bool_:
        raise RuntimeError(f"{name}: expected a boolean mask, but got one of dtype {mask.dtype}")
    shape = sizes.broadcast(name, input._type.shape, mask._type.shape)
    input, mask = (x if sizes.same_shape(x._type.shape, shape) else x.expand(shape) for x in (input, mask))
    return input, mask


@public
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where `mask` holds, as a vector. A ragged tensor keeps its rows."""
    input, mask = _broadcast("masked_select", input, mask)
    return row_masks.select(input, mask) if input.is_nested else compact(input, mask)


def _scatter_shape(_: None, __: Shape, x: Type, mask: Type, source: Type) -> Result:
    return x.dtype, sizes.broadcast("masked_scatter", x.shape, mask.shape)


def _masked_scatter(_: None, __: Shape, x: Node, mask: Node, source: Node) -> Node:
    ranks = layout.reshape(masking.ranks_in(mask), mask.shape)
    result = mask.where(layout.gather(masking.flat(source), mask.shape, [ranks], once=True), x)
    count, room = masking.count_of(mask), source.type.numel
    message = "masked_scatter: the mask selects {} elements, but the source has only {}"
    return checked(result, count.gt(size(room)), count, RuntimeError, message, room)


_MASKED_SCATTER = Op("masked_scatter", _scatter_shape, _masked_scatter, linear=True)


@in_place
@public
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """`input` with the elements of `source`, in order, where `mask` holds. A ragged `source` has a row for
    each row of a ragged `input`, while a dense one serves all rows in turn."""
    check_tensor("masked_scatter", source)
    input, mask = _broadcast("masked_scatter", input, mask)
    if source.dtype is not input.dtype:
        raise RuntimeError(
            "masked_scatter: expected self and source to have same dtypes but got "
            f"{input.dtype} and {source.dtype}"
        )
    if source.is_nested:
        return row_masks.scatter(input, mask, source)
    if input.is_nested:
        return row_masks.unflattened(masked_scatter(input.flatten(), mask.flatten(), source), input)
    return record(_MASKED_SCATTER, None, (), input, mask, source, site=call_site())


_REQUIRE = Op(
    "require",
    lambda _, __, x, count: (x.dtype, x.shape),
    lambda attrs, _, x, count: checked(x, count.eq(0), count, *attrs),
)


def require_elements(result: Tensor, extents: Iterable[Dim], error: type[Exception], message: str) -> Tensor:
    """`result`, or `error` if one of `extents` is zero: now if that is known, else when it is read."""
    for extent in extents:
        if is_counted(extent):
            counts = [count.node for count in extent.counts if surely_equal(count.size, extent)]
            inputs = (operand(result), counts[0] if counts else size(extent))
            node = _REQUIRE((error, message), (), *inputs)
            result = wrap(Node(node.sig, inputs, call_site()))
        elif extent == 0:
            raise error(message)
    return result
