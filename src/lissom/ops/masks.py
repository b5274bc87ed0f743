"""Selection by masks. How much is selected is a size that later ops use without computing it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from lissom.graph import layout, masking
from lissom.graph.layout import Result, iota, size
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked
from lissom.handles.cell import host_array
from lissom.handles.recording import operand, record
from lissom.handles.tensor import Tensor, wrap
from lissom.ops.registry import check_tensor, in_place, public
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.ragged import Ragged
from lissom.shapes.sizes import Dim, Shape
from lissom.shapes.symint import Count, is_unknown, surely_equal


def unknown_size(node: Node, source: Node | None = None, most: Dim = None) -> Dim:
    """The value of a 0-d int64 node, which is never negative, as a size."""
    bound = most if type(most) is int else None
    return Count(source or node, node, lambda count: int(host_array(count)), bound).size


def _count(mask: Node) -> Dim:
    if mask.type.ragged not in ((), (1,)):
        raise RuntimeError(f"a ragged mask may be ragged in dimension 1 only, but its shape is {mask.shape}")
    count = Count.of(mask)
    return count.size if count else unknown_size(masking.COUNT(None, (), mask), mask, mask.type.numel)


def mask_node(mask: Tensor) -> Node:
    """The mask as bools."""
    return operand(mask if mask._type.dtype is dtypes.bool_ else mask != 0)


def compact(values: Tensor, mask: Tensor, dim: int = 0) -> Tensor:
    """The parts of `values` where `mask` holds. The mask's dimensions, which start at `dim`, become one."""
    node, source = mask_node(mask), operand(values)
    if source.type.ragged and (dim or source.type.ragged != node.type.ragged):
        raise RuntimeError(
            f"a mask selects from a ragged tensor of shape {list(values.shape)} only if it has the same "
            f"batch and ragged dimension, but its shape is {list(mask.shape)}"
        )
    return wrap(masking.COMPACT(dim, (_count(node),), node, source))


def _coordinates_shape(dim: int | None, count: Shape, mask: Type) -> Result:
    if mask.ragged:
        raise RuntimeError("nonzero takes a dense tensor; use values() or to_padded_tensor() first")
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
    """The indices of the non-zero elements: a row for each, or with `as_tuple` a vector a dimension."""
    check_tensor("nonzero", input)
    if as_tuple:
        return coordinates(input)
    node = mask_node(input)
    return wrap(_COORDINATES(None, (_count(node),), node))


@public
def argwhere(input: Tensor) -> Tensor:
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
    chosen = compact(input, mask)
    if not input.is_nested:
        return chosen
    lengths = host_array(operand(mask.sum(tuple(range(1, mask.ndim)))))
    return wrap(layout.UNPACK(None, (Ragged(lengths),), operand(chosen)))


def _scatter_shape(_: None, __: Shape, x: Type, mask: Type, source: Type) -> Result:
    if x.ragged or source.ragged:
        raise RuntimeError("masked_scatter takes dense tensors; use values() first")
    return x.dtype, sizes.broadcast("masked_scatter", x.shape, mask.shape)


def _masked_scatter(_: None, __: Shape, x: Node, mask: Node, source: Node) -> Node:
    ranks = layout.reshape(masking.ranks_in(mask), mask.shape)
    result = mask.where(layout.gather(masking.flat(source), mask.shape, [ranks], once=True), x)
    count, room = masking.count_of(mask), source.type.numel
    message = "masked_scatter: the mask selects {} elements, but the source has only {}"
    return checked(result, count.gt(size(room)), count, RuntimeError, message, room)


_MASKED_SCATTER = Op("masked_scatter", _scatter_shape, _masked_scatter)


@in_place
@public
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """`input` with the elements of `source`, in order, where `mask` holds."""
    check_tensor("masked_scatter", source)
    input, mask = _broadcast("masked_scatter", input, mask)
    if source.dtype is not input.dtype:
        raise RuntimeError(
            "masked_scatter: expected self and source to have same dtypes but got "
            f"{input.dtype} and {source.dtype}"
        )
    return record(_MASKED_SCATTER, None, (), input, mask, source, site=call_site())


_REQUIRE = Op(
    "require",
    lambda _, __, x, count: (x.dtype, x.shape),
    lambda attrs, _, x, count: checked(x, count.eq(0), count, *attrs),
)


def require_elements(result: Tensor, extents: Iterable[Dim], error: type[Exception], message: str) -> Tensor:
    """`result`, or `error` if one of `extents` is zero: now if that is known, else when it is read."""
    for extent in extents:
        if is_unknown(extent):
            counts = [count.node for count in extent.counts if surely_equal(count.size, extent)]
            inputs = (operand(result), counts[0] if counts else size(extent))
            node = _REQUIRE((error, message), (), *inputs)
            result = wrap(Node(node.sig, inputs, call_site()))
        elif extent == 0:
            raise error(message)
    return result
