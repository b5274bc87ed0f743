"""Matrix products."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout, reductions
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.registry import check_tensor, operator, public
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


def _matmul_shape(_: None, __: Shape, a: Type, b: Type) -> Result:
    if not a.shape or not b.shape:
        raise RuntimeError(
            f"both arguments to matmul need to be at least 1D, but they are {len(a.shape)}D and {len(b.shape)}D"
        )
    check_same_dtype("matmul", a, b)
    left, right = (
        (1, *a.shape) if len(a.shape) == 1 else a.shape,
        (*b.shape, 1) if len(b.shape) == 1 else b.shape,
    )
    *batch, rows, columns = reductions.product_shape("matmul", left, right)
    return a.dtype, (*batch, *[rows][: len(a.shape) > 1], *[columns][: len(b.shape) > 1])


def product(a: Node, b: Node) -> Node:
    """`a @ b` as PyTorch treats vectors, not yet rounded to a half type."""
    left = layout.arrange(a, (None, 0)) if len(a.shape) == 1 else a
    right = layout.arrange(b, (0, None)) if len(b.shape) == 1 else b
    result = reductions.matmul(left, right)
    *batch, row, column = range(len(result.shape))
    return layout.arrange(result, (*batch, *[row][: left is a], *[column][: right is b]))


_MATMUL = Op("matmul", _matmul_shape, lambda _, __, a, b: product(a, b).cast(a.dtype))


@public
def matmul(input: Tensor, other: Tensor) -> Tensor:
    check_tensor("matmul", input, other)
    return record(_MATMUL, None, (), input, other)


operator("matmul", matmul)


def _of_rank(name: str, rank: int) -> Any:
    def apply(input: Tensor, mat2: Tensor) -> Tensor:
        check_tensor(name, input, mat2)
        if input.ndim != rank or mat2.ndim != rank or input.shape[:-2] != mat2.shape[:-2]:
            raise RuntimeError(
                f"{name} expects {rank}-D tensors with equal batches, not {input.shape} and {mat2.shape}"
            )
        return matmul(input, mat2)

    apply.__name__ = apply.__qualname__ = name
    return public(apply)


dot, mm, bmm = _of_rank("dot", 1), _of_rank("mm", 2), _of_rank("bmm", 3)


def _linear_shape(_: None, __: Shape, x: Type, weight: Type, *bias: Type) -> Result:
    if not x.shape or len(weight.shape) not in (1, 2) or weight.ragged:
        raise RuntimeError(
            f"linear: an input of shape {list(x.shape)} cannot take a weight of shape {list(weight.shape)}"
        )
    check_same_dtype("linear", x, weight, *bias)
    if sizes.common(x.shape[-1], weight.shape[-1]) is None:
        mismatch = sizes.mismatch(x.shape[-1], weight.shape[-1])
        raise RuntimeError(
            f"linear: an input of shape {list(x.shape)} does not fit a weight of shape {list(weight.shape)}: {mismatch}"
        )
    shape = (*x.shape[:-1], *weight.shape[:-1])
    for part in bias:
        layout.expand_rule(None, shape, part)
    return x.dtype, shape


def _linear(_: None, __: Shape, x: Node, weight: Node, *bias: Node) -> Node:
    result = product(x, layout.transpose(weight) if len(weight.shape) == 2 else weight)
    return (result + bias[0].cast(result.dtype) if bias else result).cast(x.dtype)


_LINEAR = Op("linear", _linear_shape, _linear, featured=True)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`. On a ragged batch it is one matmul over the packed values."""
    return (
        record(_LINEAR, None, (), input, weight)
        if bias is None
        else record(_LINEAR, None, (), input, weight, bias)
    )
