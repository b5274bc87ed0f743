"""The primitives that combine many values: reduce, matmul and attend; and the check of values for errors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.shapes import sizes
from lissom.shapes.dtypes import int64
from lissom.shapes.sizes import Shape


def reduced_shape(name: str, x: Type, dims: tuple[int, ...], keepdim: bool = False) -> Shape:
    if x.ragged and 0 in dims and not set(x.ragged) <= set(dims):
        raise RuntimeError(
            f"{name}: rows of shape {x.shape} differ in length, so the batch cannot be reduced alone; "
            "reduce the ragged dimension too, or use to_padded_tensor() first"
        )
    for dim in x.ragged:
        if dims and dims[0] < x.shape[dim].depth and dim not in dims:
            raise RuntimeError(
                f"{name}: the lengths of dimension {dim} of shape {x.shape} depend on dimension {dims[0]}, "
                "so that cannot be reduced alone; reduce both, or use to_padded_tensor() first"
            )
    shape = x.shape
    if len(dims) == 1:
        return shape[: dims[0]] + (1,) * keepdim + shape[dims[0] + 1 :]
    if keepdim:
        return tuple([1 if dim in dims else size for dim, size in enumerate(shape)])
    return tuple([size for dim, size in enumerate(shape) if dim not in dims])


# `attrs` is (add, mul, maximum or minimum; the dimensions). The batch of a ragged tensor is never among them.
REDUCE = Op("reduce", lambda attrs, _, x: (x.dtype, reduced_shape(attrs[0], x, attrs[1])))


def reduce(how: str, x: Node, dims: Iterable[int], keepdim: bool = False) -> Node:
    rank = len(x.shape)
    dims = tuple(sorted(dim % rank for dim in dims)) if rank else ()
    if not dims:
        return x
    kept = [dim for dim in range(rank) if dim not in dims]
    if x.type.ragged and 0 in dims:
        if len(x.type.ragged) == sizes.batch_rank(x.shape):
            order = sizes.storage_order(x.shape)[len(x.type.ragged) :]
            result = reduce(
                how, layout.as_dense(x), [place for place, dim in enumerate(order) if dim in dims]
            )
        else:
            result = reduce(how, reduce(how, x, dims[1:]), (0,))
    else:
        result = REDUCE((how, dims), (), x)
    if keepdim:
        return layout.arrange(result, [kept.index(dim) if dim in kept else None for dim in range(rank)])
    return result


def product_shape(name: str, a: Shape, b: Shape) -> Shape:
    """The shape of a product of batches of matrices."""
    if sizes.common(a[-1], b[-2]) is None:
        raise RuntimeError(f"{name}: shapes {a} and {b} cannot be multiplied: {sizes.mismatch(a[-1], b[-2])}")
    if any(sizes.ragged_dims(x) and len(x) < max(len(a), len(b), 3) for x in (a, b)):
        raise RuntimeError(
            f"{name}: in shapes {a} and {b}, a ragged operand's batch must be the result's dimension 0"
        )
    shape = (*sizes.broadcast(name, (*a[:-2], 1), (*b[:-2], 1))[:-1], a[-2], b[-1])
    sizes.check_shape(name, shape)
    return shape


# Operands of one dtype and at least two dimensions. Half types give float32.
MATMUL = Op("matmul", lambda _, __, a, b: (a.dtype.compute, product_shape("matmul", a.shape, b.shape)))


def matmul(a: Node, b: Node) -> Node:
    return MATMUL(None, (), a, b)


def _attend(_: Any, __: Shape, scores: Type, values: Type, *weights: Type) -> Result:
    return scores.dtype, product_shape("attention", scores.shape, values.shape)


# `(softmax(scores, -1) * weights) @ values`, where a row with no finite score gives zero. `weights` is
# optional. The scores are computed a tile at a time, so whatever elementwise work made them (scaling, masks,
# biases) is the hook on each score. `attrs` promises that every score above the diagonal is -inf, so tiles
# can be skipped.
ATTEND = Op("attend", _attend)


def _mix(attrs: tuple[bool, bool], _: Shape, weights: Type, values: Type) -> Result:
    *batch, rows, columns = weights.shape
    shape = (*batch, columns, rows) if attrs[1] else weights.shape
    return weights.dtype, product_shape("attention", shape, values.shape)


# For attention's backward pass: each row's logsumexp (zero where no score is finite), and `weights @ values`.
# Their first operand is computed a tile at a time too. `attrs` is (whether tiles above its diagonal can be
# skipped, whether it is transposed).
LOG_TOTAL = Op("log_total", lambda _, __, scores: (scores.dtype, (*scores.shape[:-1], 1)))
MIX = Op("mix", _mix)
TILED = (ATTEND, LOG_TOTAL, MIX)

NO_FAULT = -(1 << 63)

# Passes its first input through. The second is 0-d: `NO_FAULT`, or the value to put in the message.
# `attrs` is (exception type, message), and the message is formatted with that value and then `sizes`.
CHECKED = Op("checked", lambda _, __, x, fault: (x.dtype, x.shape))


def checked_rows(result: Node, bad: Node, error: type[Exception], message: str) -> Node:
    """`checked`, where the message takes the first row in which `bad` holds."""
    row = reduce("minimum", bad.where(layout.iota(bad.shape, 0), int64.highest), range(len(bad.shape)))
    return checked(result, row.lt(int64.highest), row, error, message)


def checked(
    result: Node, bad: Node, culprit: Node, error: type[Exception], message: str, *values: Any
) -> Node:
    """`result`, except that reading anything computed from it raises `error` if `bad` holds anywhere."""
    faults = bad.where(culprit.cast(int64).call("maximum", NO_FAULT + 1), NO_FAULT)
    return CHECKED((error, message), values, result, reduce("maximum", faults, range(len(faults.shape))))
