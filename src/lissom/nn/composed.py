"""The functions of `nn.functional` that are a few public operations each."""

from __future__ import annotations

from collections.abc import Sequence

import lissom as ls
from lissom.ops.activations import elu
from lissom.ops.layers import dropout


def _result(input: ls.Tensor, value: ls.Tensor, inplace: bool) -> ls.Tensor:
    return input.copy_(value) if inplace else value


def prelu(input: ls.Tensor, weight: ls.Tensor) -> ls.Tensor:
    """A leaky ReLU whose slope is `weight`: one number, or one for each channel of dimension 1."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(f"prelu: a weight of shape {list(weight.shape)} does not suit {channels} channels")
    slope = weight.view(()) if weight.numel() == 1 else weight.view(-1, *[1] * (input.ndim - 2))
    return ls.where(input > 0, input, input * slope)


def selu(input: ls.Tensor, inplace: bool = False) -> ls.Tensor:
    """An ELU scaled so that it keeps a mean of 0 and a variance of 1."""
    return _result(input, elu(input, 1.6732632423543772) * 1.0507009873554805, inplace)


def hardsigmoid(input: ls.Tensor, inplace: bool = False) -> ls.Tensor:
    """A straight line from 0 at -3 to 1 at 3, and flat outside."""
    return _result(input, (input / 6 + 0.5).masked_fill(input <= -3, 0).masked_fill(input >= 3, 1), inplace)


def softsign(input: ls.Tensor) -> ls.Tensor:
    """`input / (1 + |input|)`."""
    return input / (input.abs() + 1)


def _drop_channels(input: ls.Tensor, inner: int, p: float, training: bool, inplace: bool) -> ls.Tensor:
    if input.ndim - inner not in (1, 2):
        raise RuntimeError(f"dropout{inner}d needs {inner + 1} or {inner + 2} dimensions, not {input.ndim}")
    kept = dropout(input.new_ones((*input.shape[:-inner], *[1] * inner)), p, training)
    return _result(input, input * kept, inplace) if training and p else input


def dropout1d(input: ls.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> ls.Tensor:
    """`dropout` of whole channels of `(batch, channels, length)`."""
    return _drop_channels(input, 1, p, training, inplace)


def dropout2d(input: ls.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> ls.Tensor:
    """`dropout` of whole channels of `(batch, channels, height, width)`."""
    return _drop_channels(input, 2 if input.ndim != 3 else 1, p, training, inplace)


def _adaptive_max(input: ls.Tensor, output_size: int | Sequence[int | None], inner: int) -> ls.Tensor:
    counts = [output_size] * inner if isinstance(output_size, int) else list(output_size)
    if input.ndim - inner not in (1, 2) or len(counts) != inner:
        raise RuntimeError(f"adaptive_max_pool{inner}d cannot take {list(input.shape)} to {output_size}")
    for dim, count in zip(range(-1, -inner - 1, -1), counts[::-1], strict=True):
        if count == 1:
            input = input.max(dim, keepdim=True).values
        elif count is not None:
            size, places = input.shape[dim], ls.arange(count, device=input.device)[:, None]
            steps = ls.arange(size // max(count, 1) + 2, device=input.device)
            # A window that is shorter than the longest repeats its last element.
            windows = ls.minimum(places * size // count + steps, ((places + 1) * size - 1) // count)
            input = input[(..., windows, *[slice(None)] * (-dim - 1))].max(dim).values
    return input


def adaptive_max_pool1d(input: ls.Tensor, output_size: int | Sequence[int | None]) -> ls.Tensor:
    """The maxima of `output_size` windows that cover the last dimension."""
    return _adaptive_max(input, output_size, 1)


def adaptive_max_pool2d(input: ls.Tensor, output_size: int | Sequence[int | None]) -> ls.Tensor:
    """The maxima of `output_size` windows that cover the last two dimensions."""
    return _adaptive_max(input, output_size, 2)


def bilinear(
    input1: ls.Tensor, input2: ls.Tensor, weight: ls.Tensor, bias: ls.Tensor | None = None
) -> ls.Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output `k`."""
    halves = (input1 @ weight.transpose(0, 1).flatten(1)).unflatten(-1, weight.shape[::2])
    result = (halves * input2.unsqueeze(-2)).sum(-1)
    return result if bias is None else result + bias


def pairwise_distance(
    x1: ls.Tensor, x2: ls.Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> ls.Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension."""
    return (x1 - x2 + eps).norm(p, -1, keepdim)


def _reduced(losses: ls.Tensor, reduction: str) -> ls.Tensor:
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f"{reduction} is not a valid value for reduction")
    return losses if reduction == "none" else getattr(losses, reduction)()


def margin_ranking_loss(
    input1: ls.Tensor, input2: ls.Tensor, target: ls.Tensor, margin: float = 0, *, reduction: str = "mean"
) -> ls.Tensor:
    """How far `input1` is from leading `input2` by `margin` where `target` is 1, or trailing it where -1."""
    return _reduced((margin - target * (input1 - input2)).clamp(min=0), reduction)


def triplet_margin_loss(
    anchor: ls.Tensor,
    positive: ls.Tensor,
    negative: ls.Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> ls.Tensor:
    """How far `positive` is from being nearer to `anchor` than `negative` is, by `margin`."""
    near, far = (pairwise_distance(anchor, other, p, eps) for other in (positive, negative))
    if swap:
        far = ls.minimum(far, pairwise_distance(positive, negative, p, eps))
    return _reduced((near - far + margin).clamp(min=0), reduction)
