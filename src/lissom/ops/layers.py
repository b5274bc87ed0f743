"""The functions behind neural-network layers: activations, norms, dropout and embedding."""

from __future__ import annotations

import math
from typing import Any

from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops import attention, indexing, pointwise, random, reductions
from lissom.ops.creation import parse_shape
from lissom.ops.promotion import Formula
from lissom.ops.registry import check_tensor, write_result
from lissom.shapes import sizes
from lissom.shapes.sizes import Shape


def _gelu(x: Node) -> Node:
    half = x * 0.5
    return half.call("fma", (x * math.sqrt(0.5)).call("erf"), half)


def _gelu_tanh(x: Node) -> Node:
    # (1 + tanh(u)) / 2 is sigmoid(2u)
    return x * pointwise.sigmoid_of(x * (x * x).call("fma", 0.044715, 1) * math.sqrt(8 / math.pi))


_GELUS = {
    "none": Formula("gelu", _gelu, kinds="f").unary(),
    "tanh": Formula("gelu", _gelu_tanh, kinds="f").unary(),
}
_silu = Formula("silu", lambda x: x * pointwise.sigmoid_of(x), kinds="f").unary()


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in _GELUS:
        raise RuntimeError("approximate argument must be either none or tanh.")
    return _GELUS[approximate](input)


def _maybe_in_place(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    return write_result(input, result) if inplace else result


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return _maybe_in_place(input, pointwise.relu(input), inplace)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _maybe_in_place(input, _silu(input), inplace)


_DROPOUT = Op(
    "dropout",
    lambda _, __, x, *___: (x.dtype, x.shape),
    lambda _, __, x, *rest: (
        x.cast(x.dtype.compute) * attention.dropout_factor(x.shape, x.dtype.compute, *rest)
    ).cast(x.dtype),
)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    attention.check_chance(p)
    if not training or not p:
        return input
    if not input.is_floating_point():
        raise RuntimeError(f"dropout needs a floating point input, not {input.dtype}")
    return _maybe_in_place(
        input, record(_DROPOUT, None, (), input, float(p), random.default_generator.next_key()), inplace
    )


def _norm_shape(attrs: tuple[bool, bool], normalized: Shape, x: Type, eps: Type, *affine: Type) -> Result:
    if not normalized:
        raise RuntimeError("layer_norm: expected normalized_shape to have at least one element")
    if not x.dtype.is_floating_point:
        raise NotImplementedError(f"layer_norm is not implemented for {x.dtype}")
    first = len(x.shape) - len(normalized)
    if first < 0 or (x.ragged and first == 0):
        raise RuntimeError(
            f"layer_norm: normalized_shape={list(normalized)} is too long for an input of shape {list(x.shape)}"
        )
    for size, wanted in zip(x.shape[first:], normalized, strict=True):
        if sizes.common(size, wanted) is None:
            problem = (
                "reaches into a ragged dimension"
                if sizes.is_ragged(size)
                else "does not match the last dimensions"
            )
            raise RuntimeError(
                f"layer_norm: normalized_shape={list(normalized)} {problem} of an input of shape {list(x.shape)}: "
                f"{sizes.mismatch(size, wanted)}"
            )
    for name, part in zip(
        [name for name, given in zip(("weight", "bias"), attrs, strict=True) if given], affine, strict=True
    ):
        if len(part.shape) != len(normalized) or not all(map(sizes.equal, normalized, part.shape)):
            raise RuntimeError(
                f"layer_norm: expected {name} of shape normalized_shape={list(normalized)}, but got {list(part.shape)}"
            )
    return x.dtype, x.shape


def _layer_norm(attrs: tuple[bool, bool], normalized: Shape, x: Node, eps: Node, *affine: Node) -> Node:
    real, dims = x.dtype.compute, tuple(range(len(x.shape) - len(normalized), len(x.shape)))
    centred = x.cast(real) - reductions.average(x.cast(real), dims)
    result = centred * (1 / (reductions.average(centred * centred, dims) + eps.cast(real)).call("sqrt"))
    if attrs[0]:
        result = result * affine[0].cast(real)
    return (result + affine[-1].cast(real) if attrs[1] else result).cast(x.dtype)


_LAYER_NORM = Op("layer_norm", _norm_shape, _layer_norm)


def layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    affine = [part for part in (weight, bias) if part is not None]
    return record(
        _LAYER_NORM,
        (weight is not None, bias is not None),
        parse_shape((normalized_shape,)),
        input,
        float(eps),
        *affine,
    )


def normalize(input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Tensor:
    return input / pointwise.maximum(reductions.norm(input, p, dim, keepdim=True), eps)


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `input` names. `padding_idx` matters to gradients only."""
    check_tensor("embedding", input, weight)
    if weight.ndim != 2:
        raise RuntimeError("'weight' must be 2-D")
    return indexing.take_rows("embedding", weight, input, False)
