"""Activation functions of `nn.functional`."""

from __future__ import annotations

import math
from typing import Any

from lissom.graph.node import Node
from lissom.handles.tensor import Tensor
from lissom.ops import pointwise
from lissom.ops.indexing import windowed
from lissom.ops.promotion import Formula
from lissom.ops.registry import check_tensor, write_out, write_result
from lissom.ops.rowwise import batch_rank
from lissom.ops.views import viewed
from lissom.shapes import sizes
from lissom.shapes.ragged import Table, derive


def check_floating(name: str, *tensors: Tensor) -> None:
    check_tensor(name, *tensors)
    for x in tensors:
        if not x._type.dtype.is_floating_point:
            raise NotImplementedError(f"{name} is not implemented for {x.dtype}")


def into(out: Tensor | None, result: Tensor) -> Tensor:
    return result if out is None else write_out(out, result)


def maybe_in_place(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    return write_result(input, result) if inplace else result


def _gelu(x: Node) -> Node:
    half = x * 0.5
    return half.call("fma", (x * math.sqrt(0.5)).call("erf"), half)


def _gelu_tanh(x: Node) -> Node:
    # (1 + tanh(u)) / 2 is sigmoid(2u)
    return x * pointwise.sigmoid_of(x * (x * x).call("fma", 0.044715, 1) * math.sqrt(8 / math.pi))


def log_sigmoid_of(x: Node) -> Node:
    return x.call("minimum", 0) - (-abs(x)).call("exp").call("log1p")


def _mish(x: Node) -> Node:
    # tanh(log(1 + e)) is n / (n + 2) for n = e (e + 2), and rounds to 1 long before e overflows
    e = x.call("minimum", 30).call("exp")
    n = e * (e + 2)
    return x * (n / (n + 2))


def _softplus(x: Node, beta: Node, threshold: Node) -> Node:
    return (x * beta).gt(threshold).where(x, (x * beta).call("exp").call("log1p") * (1 / beta))


def _clamped(x: Node, low: Node | float, high: Node | float) -> Node:
    return x.call("maximum", low).call("minimum", high)


_GELUS = {
    "none": Formula("gelu", _gelu, kinds="f").unary(),
    "tanh": Formula("gelu", _gelu_tanh, kinds="f").unary(),
}
_silu = Formula("silu", lambda x: x * pointwise.sigmoid_of(x), kinds="fc").unary()
_logsigmoid = Formula("logsigmoid", log_sigmoid_of, kinds="f").unary()
_mished = Formula("mish", _mish, kinds="f").unary()
_hardswish = Formula("hardswish", lambda x: x * _clamped(x + 3, 0, 6) * (1 / 6), kinds="f").unary()
_elu = Formula("elu", lambda x, alpha: x.gt(0).where(x, x.call("expm1") * alpha)).binary()
_leaky_relu = Formula("leaky_relu", lambda x, slope: x.gt(0).where(x, x * slope)).binary()
_gate = Formula("glu", lambda x, gate: x * pointwise.sigmoid_of(gate), kinds="f").binary()
_HARDTANH = Formula("hardtanh", _clamped, kinds="uif")
_SOFTPLUS = Formula("softplus", _softplus)


def gelu(input: Tensor, approximate: str = "none", *, out: Tensor | None = None) -> Tensor:
    """`input` times the normal distribution's probability of less than it, exactly or by "tanh"."""
    if approximate not in _GELUS:
        raise RuntimeError("approximate argument must be either none or tanh.")
    return into(out, _GELUS[approximate](input))


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Replaces negative elements by zero."""
    return maybe_in_place(input, pointwise.relu(input), inplace)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`."""
    return maybe_in_place(input, _silu(input), inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * tanh(softplus(input))`."""
    return maybe_in_place(input, _mished(input), inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * relu6(input + 3) / 6`."""
    return maybe_in_place(input, _hardswish(input), inplace)


def logsigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of the sigmoid, without overflow."""
    return into(out, _logsigmoid(input))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """The identity above zero, and `alpha * (exp(input) - 1)` below."""
    check_floating("elu", input)
    return maybe_in_place(input, _elu(input, float(alpha)), inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """The identity above zero, and `negative_slope * input` below."""
    check_floating("leaky_relu", input)
    return maybe_in_place(input, _leaky_relu(input, float(negative_slope)), inplace)


def softplus(
    input: Tensor, beta: float = 1.0, threshold: float = 20.0, *, out: Tensor | None = None
) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, which is `input` itself beyond `threshold`."""
    check_floating("softplus", input)
    return into(out, _SOFTPLUS.of(input, float(beta), float(threshold)))


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Clamps to `[min_val, max_val]`."""
    check_tensor("hardtanh", input)
    if min_val > max_val:
        raise ValueError(f"min_val ({min_val}) cannot be greater than max_val ({max_val})")
    dtype = input.dtype
    if dtype.category in (0, 3) or (min_val < 0 and not dtype.is_signed):
        raise RuntimeError(f"hardtanh cannot hold {dtype} between {min_val} and {max_val}")
    number: Any = int if dtype.is_integer else float
    bounds = [number(min(max(bound, dtype.lowest), dtype.highest)) for bound in (min_val, max_val)]
    return maybe_in_place(input, _HARDTANH.of(input, *bounds), inplace)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Clamps to `[0, 6]`."""
    return hardtanh(input, 0, 6, inplace)


def _half(lengths: Table) -> Table:
    if (lengths & 1).any():
        row = (lengths & 1).argmax()
        raise RuntimeError(f"Halving dimension must be even, but row {row} has length {lengths[row]}")
    return lengths // 2


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of a dimension, gated by the sigmoid of the second."""
    check_tensor("glu", input)
    if not input.ndim:
        raise RuntimeError("glu does not support scalars because halving size must be even")
    size = input.size(dim)
    if input._existing(dim) < batch_rank(input):
        raise RuntimeError(
            "glu cannot halve the batch of a ragged tensor, whose rows differ; use values() first"
        )
    if sizes.is_ragged(size):
        half = derive(_half, size)
        return _gate(*(viewed(input, windowed, input._existing(dim), start, half) for start in (0, half)))
    if size % 2:
        raise RuntimeError(f"Halving dimension must be even, but dimension {dim} is size {size}")
    return _gate(input.narrow(dim, 0, size // 2), input.narrow(dim, size // 2, size // 2))
