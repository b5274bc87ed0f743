"""Normalisation layers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import reduce, reduced_shape
from lissom.handles.recording import operand, record, wrap_like
from lissom.handles.tensor import Tensor
from lissom.handles.writes import write
from lissom.ops.activations import check_floating, into
from lissom.ops.creation import parse_shape
from lissom.ops.promotion import common_dtype
from lissom.ops.reductions import average, count, total
from lissom.ops.registry import check_tensor, function
from lissom.ops.sliding import check_channels
from lissom.shapes import sizes
from lissom.shapes.sizes import Shape, wrap_dim


def inverse_root(x: Node, eps: Node) -> Node:
    return 1 / (x + eps.cast(x.dtype)).call("sqrt")


def _scaled(x: Node, dims: tuple[int, ...], eps: Node) -> Node:
    return x * inverse_root(average(x * x, dims), eps)


def _affine(x: Node, given: Sequence[bool], parts: Sequence[Node]) -> Node:
    """`given` says whether `parts` holds a weight, and whether a bias."""
    if given[0]:
        x = x * parts[0].cast(x.dtype)
    return x + parts[-1].cast(x.dtype) if given[1] else x


def _present(weight: Tensor | None, bias: Tensor | None) -> tuple[tuple[bool, bool], list[Tensor]]:
    return (weight is not None, bias is not None), [part for part in (weight, bias) if part is not None]


def _norm_shape(attrs: Any, normalized: Shape, x: Type, eps: Type, *affine: Type) -> Result:
    name, *given = attrs
    if not normalized:
        raise RuntimeError(f"{name}: expected normalized_shape to have at least one element")
    if not (x.dtype.is_floating_point or (x.dtype.is_complex and name == "rms_norm")):
        raise NotImplementedError(f"{name} is not implemented for {x.dtype}")
    for role, part in zip(itertools.compress(("weight", "bias"), given), affine, strict=True):
        if len(part.shape) != len(normalized) or not all(map(sizes.equal, normalized, part.shape)):
            raise RuntimeError(
                f"{name}: expected {role} of shape normalized_shape={list(normalized)}, "
                f"but got {list(part.shape)}"
            )
    first, subject = len(x.shape) - len(normalized), f"{name}: normalized_shape={list(normalized)}"
    for dim in x.ragged:
        known = sizes.hint(x.shape[dim])
        if dim >= first >= 0 and known.shortest != known.longest:
            raise RuntimeError(
                f"{subject} reaches into a ragged dimension, {dim}, of an input of shape {list(x.shape)}, "
                f"whose lengths differ, from {known.shortest} to {known.longest}; normalise over regular "
                "dimensions, or use mean() and var() along that one"
            )
    if x.ragged and first == 0:
        raise RuntimeError(f"{subject} reaches into the batch of a ragged input of shape {list(x.shape)}")
    if first < 0 or any(
        sizes.common(*pair) is None for pair in zip(x.shape[first:], normalized, strict=True)
    ):
        raise RuntimeError(
            f"{subject} does not match the last dimensions of an input of shape {list(x.shape)}"
        )
    return x.dtype, x.shape


def _norm(attrs: Any, normalized: Shape, x: Node, eps: Node, *affine: Node) -> Node:
    value, dims = x.cast(x.dtype.compute), tuple(range(len(x.shape) - len(normalized), len(x.shape)))
    if attrs[0] == "layer_norm":
        value = value - average(value, dims)
    return _affine(_scaled(value, dims, eps), attrs[1:], affine).cast(x.dtype)


# `attrs` is (layer_norm or rms_norm, whether there is a weight, whether there is a bias).
_NORM = Op("norm", _norm_shape, _norm)


@function
def layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Brings the last dimensions to mean 0 and variance 1, then scales and shifts."""
    given, affine = _present(weight, bias)
    return record(_NORM, ("layer_norm", *given), parse_shape((normalized_shape,)), input, float(eps), *affine)


@function
def rms_norm(
    input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Divides by the root mean square of the last dimensions, then scales."""
    if eps is None:
        check_tensor("rms_norm", input)
        eps = float(np.finfo(input.dtype.compute.numpy).eps) if input.dtype.category > 1 else 0
    given, affine = _present(weight, None)
    return record(_NORM, ("rms_norm", *given), parse_shape((normalized_shape,)), input, float(eps), *affine)


def _check_channels(name: str, input: Tensor, **parts: Tensor | None) -> None:
    check_floating(name, input, *(part for part in parts.values() if part is not None))
    if input.ndim < 2:
        raise RuntimeError(f"{name} expects a shape (batch, channels, ...), but got {list(input.shape)}")
    check_channels(name, input._type, 1)
    for role, part in parts.items():
        if part is not None and part.shape != input.shape[1:2]:
            raise RuntimeError(
                f"{name}: {role} should contain {input.shape[1]} elements, but has shape {list(part.shape)}"
            )


def _by_channel(part: Node, x: Node) -> Node:
    """`part` lined up with `x`'s dimensions from 1 on."""
    return layout.arrange(part, (*range(len(part.shape)), *[None] * (len(x.shape) - 1 - len(part.shape))))


def _channels_shape(_: Any, __: Shape, x: Type, eps: Type, *parts: Type) -> Result:
    for part in parts:
        sizes.broadcast("norm", x.shape[1 : 1 + len(part.shape)], part.shape)
    return x.dtype, x.shape


def _group_norm(given: tuple[bool, bool], _: Shape, x: Node, eps: Node, *affine: Node) -> Node:
    value, dims = x.cast(x.dtype.compute), tuple(range(2, len(x.shape)))
    value = _scaled(value - average(value, dims), dims, eps)
    return _affine(value, given, [_by_channel(part, x) for part in affine]).cast(x.dtype)


# The channels come split into groups, so that each group is a row, normalised while it is in cache.
_GROUP_NORM = Op("group_norm", _channels_shape, _group_norm)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each sample's channels in `num_groups` groups, then scales and shifts."""
    _check_channels("group_norm", input, weight=weight, bias=bias)
    if num_groups <= 0 or input.shape[1] % num_groups:
        raise RuntimeError(
            f"group_norm: the channels of shape {list(input.shape)} do not divide into {num_groups} groups"
        )
    split = (num_groups, input.shape[1] // num_groups)
    given, affine = _present(weight, bias)
    affine = [part.view(split) for part in affine]
    return record(_GROUP_NORM, given, (), input.unflatten(1, split), float(eps), *affine).flatten(1, 2)


def _moment(_: None, __: Shape, x: Node, *mean: Node) -> Node:
    value = x.cast(x.dtype.compute)
    if mean:
        value = value - _by_channel(mean[0], x)
        value = value * value
    dims = (0, *range(2, len(x.shape)))  # with no elements, a NaN would reach the weight's gradient
    return layout.arrange(total(value, dims) / count(value, dims).call("maximum", 1), (1,))


def _batch_norm(given: tuple[bool, bool], _: Shape, x: Node, eps: Node, *parts: Node) -> Node:
    mean, variance, *affine = (_by_channel(part.cast(x.dtype.compute), x) for part in parts)
    scale = _affine(inverse_root(variance, eps), (given[0], False), affine)
    return _affine((x.cast(scale.dtype) - mean) * scale, (False, given[1]), affine).cast(x.dtype)


# Each channel's mean or, given that, its variance. The running averages read these nodes too.
_MOMENT = Op("moment", lambda _, __, x, *___: (x.dtype.compute, x.shape[1:2]), _moment)
_BATCH_NORM = Op("batch_norm", _channels_shape, _batch_norm)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """In training it uses the batch's statistics, and moves the running ones towards them."""
    if input.shape == (0,):  # PyTorch lets anything empty through
        return input.clone()
    _check_channels(
        "batch_norm", input, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias
    )
    if eps < 0 or (training and not eps):
        raise ValueError(f"batch_norm eps must be positive in training and never negative, but got {eps}")
    if (running_mean is None) != (running_var is None):
        raise ValueError("running_mean and running_var must either both be None or neither be None")
    mean, variance = running_mean, running_var
    if training:
        number = input.numel() // (input.shape[1] or 1)
        if number == 1:
            raise ValueError(f"Expected more than 1 value per channel when training, got {input.shape}")
        mean = record(_MOMENT, None, (), input)
        variance = record(_MOMENT, None, (), input, mean)
        if running_mean is not None and running_var is not None and number:
            write(running_mean, running_mean * (1 - momentum) + mean.detach() * momentum)
            write(
                running_var,
                running_var * (1 - momentum) + variance.detach() * (momentum * number / (number - 1)),
            )
    elif mean is None:
        raise RuntimeError("running_mean must be defined in evaluation mode")
    given, affine = _present(weight, bias)
    node = _BATCH_NORM(given, (), *map(operand, (input, float(eps), mean, variance, *affine)))
    return wrap_like(node, (input,))


def normalize(
    input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Divides by the `p`-norm along `dim`, or by `eps` if that is larger."""
    check_tensor("normalize", input)
    return into(out, input / input.norm(p, dim, keepdim=True).clamp_min(eps))


def _cosine_shape(dim: int, _: Shape, a: Type, b: Type, eps: Type) -> Result:
    dtype, shape = common_dtype([a, b]), sizes.broadcast("cosine_similarity", a.shape, b.shape)
    if not dtype.is_floating_point:
        raise RuntimeError(f"cosine_similarity: expected a floating point dtype, but got {dtype}")
    return dtype, reduced_shape("cosine_similarity", Type(dtype, shape, None), (dim,))


def _cosine(dim: int, _: Shape, a: Node, b: Node, eps: Node) -> Node:
    dtype, shape = common_dtype([a.type, b.type]), sizes.broadcast("cosine_similarity", a.shape, b.shape)
    a, b, eps = (part.cast(dtype.compute) for part in (a, b, eps))

    def length(x: Node) -> Node:
        # Only the summed dimension is broadcast, so each vector's length is worked out once.
        own = (*[1] * (len(shape) - len(x.shape)), *x.shape)
        x = layout.expand(x, tuple([shape[at] if at == dim else size for at, size in enumerate(own)]))
        return reduce("add", x * x, (dim,)).call("sqrt").call("maximum", eps)

    return (reduce("add", a * b, (dim,)) / length(a) / length(b)).cast(dtype)


_COSINE = Op("cosine_similarity", _cosine_shape, _cosine)


@function
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between two tensors along `dim`."""
    check_tensor("cosine_similarity", x1, x2)
    if eps < 0:
        raise RuntimeError(f"eps must be non-negative, got: {eps}")
    return record(_COSINE, wrap_dim(dim, max(x1.ndim, x2.ndim)), (), x1, x2, float(eps))
