"""Matrix products."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout, reductions
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.activations import into
from lissom.ops.registry import check_tensor, in_place, operator, public
from lissom.ops.rowwise import batch_rank
from lissom.shapes import dtypes, sizes
from lissom.shapes.sizes import Shape


def check_same_dtype(name: str, *types: Type) -> None:
    for other in types:
        if other.dtype is not types[0].dtype:
            raise RuntimeError(
                f"{name}: operands must have the same dtype, but got {types[0].dtype} and {other.dtype}"
            )
    if types[0].dtype is dtypes.bool_:
        raise NotImplementedError(f"{name} is not implemented for {dtypes.bool_}")


def _is_vector(x: Type) -> bool:
    """Whether `x` is a vector, or a ragged batch of them."""
    return len(x.shape) == 1 + (sizes.batch_rank(x.shape) if x.ragged else 0)


def _matmul_shape(_: None, __: Shape, a: Type, b: Type) -> Result:
    if not a.shape or not b.shape:
        raise RuntimeError(
            f"both arguments to matmul need to be at least 1D, not {len(a.shape)}D and {len(b.shape)}D"
        )
    check_same_dtype("matmul", a, b)
    if len(b.shape) == 2 and not b.ragged and type(a.shape[-1]) is int and a.shape[-1] == b.shape[0]:
        return a.dtype, (*a.shape[:-1], b.shape[1])  # times a weight, which is most products
    left = (*a.shape[:-1], 1, a.shape[-1]) if _is_vector(a) else a.shape
    right = (*b.shape, 1) if _is_vector(b) else b.shape
    *batch, rows, columns = reductions.product_shape("matmul", left, right)
    return a.dtype, (*batch, *[rows][: not _is_vector(a)], *[columns][: not _is_vector(b)])


def product(a: Node, b: Node) -> Node:
    """`a @ b` as PyTorch treats vectors, not yet rounded to a half type."""
    *lead, last = range(len(a.shape))
    left = layout.arrange(a, (*lead, None, last)) if _is_vector(a.type) else a
    right = layout.arrange(b, (*range(len(b.shape)), None)) if _is_vector(b.type) else b
    result = reductions.matmul(left, right)
    *batch, row, column = range(len(result.shape))
    return layout.arrange(result, (*batch, *[row][: left is a], *[column][: right is b]))


_MATMUL = Op("matmul", _matmul_shape, lambda _, __, a, b: product(a, b).cast(a.dtype))


@public
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product over the last two dimensions, broadcast over the others. It takes vectors too."""
    check_tensor("matmul", input, other)
    return record(_MATMUL, None, (), input, other)


operator("matmul", matmul)


def _check_ranks(name: str, ranks: tuple[int, int], a: Tensor, b: Tensor) -> None:
    """Of a ragged operand, it is each row that must be a vector or a matrix."""
    check_tensor(name, a, b)
    left, right = (x.shape[batch_rank(x) :] if max(ranks) < 3 else x.shape for x in (a, b))
    if (len(left), len(right)) != ranks or left[:-2] != right[:-2]:
        rows = ", a ragged batch aside" if (a.is_nested or b.is_nested) and max(ranks) < 3 else ""
        raise RuntimeError(
            f"{name} expects a {ranks[0]}-D and a {ranks[1]}-D tensor with equal batches{rows}, "
            f"not {a.shape} and {b.shape}"
        )


@public
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The sum of the products of two vectors' elements."""
    _check_ranks("dot", (1, 1), input, tensor)
    return matmul(input, tensor)


@public
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    _check_ranks("mv", (2, 1), input, vec)
    return matmul(input, vec)


@public
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    _check_ranks("mm", (2, 2), input, mat2)
    return matmul(input, mat2)


@public
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two batches of matrices."""
    _check_ranks("bmm", (3, 3), input, mat2)
    return matmul(input, mat2)


def _added_shape(attrs: tuple[str, bool], _: Shape, x: Type, a: Type, b: Type, *__: Type) -> Result:
    check_same_dtype(attrs[0], x, a, b)
    return layout.expand_rule(None, _matmul_shape(None, (), a, b)[1], x)


def _added(attrs: tuple[str, bool], _: Shape, x: Node, a: Node, b: Node, beta: Node, alpha: Node) -> Node:
    result = product(a, b)
    result = result * alpha.cast(result.dtype)
    return (result + x.cast(result.dtype) * beta.cast(result.dtype) if attrs[1] else result).cast(x.dtype)


# `attrs` is (the op's name, whether the first operand counts). Under a zero `beta` even its NaNs do not.
_ADDED = Op("addmm", _added_shape, _added)


@in_place
@public
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`."""
    _check_ranks("addmm", (2, 2), mat1, mat2)
    return record(_ADDED, ("addmm", bool(beta)), (), input, mat1, mat2, beta, alpha)


@in_place
@public
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`addmm` for batches of matrices."""
    _check_ranks("baddbmm", (3, 3), batch1, batch2)
    return record(_ADDED, ("baddbmm", bool(beta)), (), input, batch1, batch2, beta, alpha)


@public
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
    _check_ranks("outer", (1, 1), input, vec2)
    return input.unsqueeze(-1) * (vec2.unsqueeze(-2) if vec2.is_nested else vec2)


def _cross_shape(dim: int, _: Shape, a: Type, b: Type) -> Result:
    check_same_dtype("cross", a, b)
    if any(x.ragged and (dim == 0 or dim in x.ragged) for x in (a, b)):
        raise RuntimeError(
            f"cross: dimension {dim} of shapes {a.shape} and {b.shape} is the batch or ragged, so it holds "
            "no vectors of 3; use a regular dimension"
        )
    if len(a.shape) != len(b.shape) or not a.shape or not all(sizes.equal(x.shape[dim], 3) for x in (a, b)):
        raise RuntimeError(
            f"cross: shapes {a.shape} and {b.shape} need one rank, and size 3 at dimension {dim}"
        )
    return a.dtype, sizes.broadcast("cross", a.shape, b.shape)


def _cross(dim: int, _: Shape, a: Node, b: Node) -> Node:
    def turned(x: Node, by: int) -> Node:
        place = layout.iota(x.shape, dim) + by
        place = place.lt(3).where(place, place - 3)
        return layout.gather_along(x, dim, x.shape, place, trusted=True).cast(x.dtype.compute)

    return (turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)).cast(a.dtype)


_CROSS = Op("cross", _cross_shape, _cross)


@public
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Without `dim`, along the first dimension of size 3."""
    check_tensor("cross", input, other)
    if dim is None:
        if 3 not in input.shape[input.is_nested :]:
            raise RuntimeError(f"cross: no dimension of size 3 in an input of shape {list(input.shape)}")
        dim = input.shape.index(3, input.is_nested)
    return record(_CROSS, sizes.wrap_dim(dim, input.ndim), (), input, other)


def _linear_shape(_: None, __: Shape, x: Type, weight: Type, *bias: Type) -> Result:
    if not x.shape or len(weight.shape) not in (1, 2) or weight.ragged:
        raise RuntimeError(
            f"linear: an input of shape {list(x.shape)} cannot take a weight of shape {list(weight.shape)}"
        )
    check_same_dtype("linear", x, weight, *bias)
    if sizes.common(x.shape[-1], weight.shape[-1]) is None:
        mismatch = sizes.mismatch(x.shape[-1], weight.shape[-1])
        raise RuntimeError(
            f"linear: an input of shape {list(x.shape)} does not fit a weight of shape "
            f"{list(weight.shape)}: {mismatch}"
        )
    shape = (*x.shape[:-1], *weight.shape[:-1])
    for part in bias:
        layout.expand_rule(None, shape, part)
    return x.dtype, shape


def _linear(_: None, __: Shape, x: Node, weight: Node, *bias: Node) -> Node:
    result = product(x, layout.transpose(weight) if len(weight.shape) == 2 else weight)
    return (result + bias[0].cast(result.dtype) if bias else result).cast(x.dtype)


_LINEAR = Op("linear", _linear_shape, _linear, featured=True)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`. On a ragged batch it is one matmul over the packed values."""
    operands = (input, weight) if bias is None else (input, weight, bias)
    return into(out, record(_LINEAR, None, (), *operands))
