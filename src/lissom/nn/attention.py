"""Multi-head attention, on dense batches with masks and on ragged ones without."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import lissom as ls
from lissom.nn import functional as F
from lissom.nn import init
from lissom.nn.layers import Linear, empty_parameter
from lissom.nn.module import Module


def _additive(name: str, mask: ls.Tensor, dtype: ls.dtype, *shapes: tuple[int, ...]) -> ls.Tensor:
    """What a mask adds to the scores. In a bool mask, True forbids."""
    if tuple(mask.shape) not in shapes:
        raise RuntimeError(f"{name} must have shape {' or '.join(map(str, shapes))}, not {tuple(mask.shape)}")
    if mask.dtype is ls.bool:
        return ls.zeros_like(mask, dtype=dtype).masked_fill(mask, -math.inf)
    if not mask.is_floating_point():
        raise TypeError(f"{name} must hold bools or floats, not {mask.dtype}")
    return mask.to(dtype)


class MultiheadAttention(Module):
    """Attention in `num_heads` heads. A ragged batch needs `batch_first=True`, and each row attends within
    itself, so it needs no masks; `is_causal` works without one. Its `key_padding_mask` is ragged like the
    keys, and its `attn_mask` is (batch, queries, keys) or (batch, heads, queries, keys)."""

    in_proj_weight: Any
    in_proj_bias: Any
    bias_k: Any
    bias_v: Any
    _SEPARATE = ("q_proj_weight", "k_proj_weight", "v_proj_weight")

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"embed_dim and num_heads must be positive, not {embed_dim} and {num_heads}")
        if embed_dim % num_heads:  # the exception's type is PyTorch's
            raise AssertionError(f"embed_dim {embed_dim} is not divisible by num_heads {num_heads}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn

        def add(name: str, wanted: bool, *shape: int) -> None:
            self.register_parameter(name, empty_parameter(shape, device, dtype) if wanted else None)

        joint = self.kdim == self.vdim == embed_dim
        for name, width in zip(self._SEPARATE, (embed_dim, self.kdim, self.vdim), strict=True):
            add(name, not joint, embed_dim, width)
        add("in_proj_weight", joint, 3 * embed_dim, embed_dim)
        add("in_proj_bias", bias, 3 * embed_dim)
        add("bias_k", add_bias_kv, 1, 1, embed_dim)
        add("bias_v", add_bias_kv, 1, 1, embed_dim)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                init.zeros_(parameter)
            elif name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name.startswith("bias_"):
                init.xavier_normal_(parameter)

    def forward(
        self,
        query: ls.Tensor,
        key: ls.Tensor,
        value: ls.Tensor,
        key_padding_mask: ls.Tensor | None = None,
        need_weights: bool = True,
        attn_mask: ls.Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[ls.Tensor, ls.Tensor | None]:
        """The output and, with `need_weights`, the weights, which are computed only if they are used."""
        batched = query.ndim == 3
        if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
            raise RuntimeError("query, key and value must all have 3 dimensions, or all 2 for one sequence")
        extended = self.bias_k is not None or self.add_zero_attn
        if query.is_nested or key.is_nested:
            if not (self.batch_first and batched):
                raise RuntimeError("a ragged batch is (batch, length, features), and needs batch_first=True")
            if extended:
                raise RuntimeError("a ragged batch takes no add_bias_kv or add_zero_attn")
        q, k, v = self._heads(query, key, value)
        causal = is_causal and attn_mask is None  # beside a mask, `is_causal` only describes it
        if causal and extended:  # the extra keys come last, and every query sees them
            attn_mask, causal = ls.ones(q.shape[2], k.shape[2], dtype=ls.bool, device=q.device).triu(1), False
        mask = self._mask(q, k, attn_mask, key_padding_mask, batched)
        if extended:
            k, v, mask = self._extend(k, v, mask)

        dropout = self.dropout if self.training else 0.0
        weights = F.dropout(self._weights(q, k, mask, causal), dropout) if need_weights else None
        if weights is not None and dropout:  # the weights that are returned must be those that were used
            attended = weights @ v
        else:
            attended = F.scaled_dot_product_attention(q, k, v, mask, dropout, causal)
        output = self.out_proj(attended.transpose(1, 2).flatten(2))
        if weights is not None and average_attn_weights:
            weights = weights.mean(1)
        if not batched:
            return output[0], None if weights is None else weights[0]
        return output if self.batch_first else output.transpose(0, 1), weights

    def _heads(self, *inputs: ls.Tensor) -> Sequence[ls.Tensor]:
        """The projected query, key and value, each as (batch, heads, length, head width)."""

        def project(x: ls.Tensor, weight: ls.Tensor, bias: ls.Tensor | None, *parts: int) -> ls.Tensor:
            x = x.unsqueeze(0) if x.ndim == 2 else x if self.batch_first else x.transpose(0, 1)
            return F.linear(x, weight, bias).unflatten(-1, (*parts, self.num_heads, self.head_dim))

        joint, bias = self.in_proj_weight, self.in_proj_bias
        if joint is not None and inputs[0] is inputs[1] is inputs[2]:
            return project(inputs[0], joint, bias, 3).transpose(1, 3).unbind(2)
        weights = [getattr(self, name) for name in self._SEPARATE] if joint is None else joint.chunk(3)
        biases = (None,) * 3 if bias is None else bias.chunk(3)
        return [project(*each).transpose(1, 2) for each in zip(inputs, weights, biases, strict=True)]

    def _mask(
        self, q: ls.Tensor, k: ls.Tensor, pairs: ls.Tensor | None, keys: ls.Tensor | None, batched: bool
    ) -> ls.Tensor | None:
        (batch, heads, queries, _), count = q.shape, k.shape[2]
        if pairs is not None and (q.is_nested or k.is_nested):
            pairs = _additive(
                "attn_mask", pairs, q.dtype, (batch, queries, count), (batch, heads, queries, count)
            )
            pairs = pairs.unsqueeze(1) if pairs.ndim == 3 else pairs
        elif pairs is not None:
            pairs = _additive("attn_mask", pairs, q.dtype, (queries, count), (batch * heads, queries, count))
            pairs = pairs.unflatten(0, (batch, heads)) if pairs.ndim == 3 else pairs
        if keys is None:
            return pairs
        keys = _additive("key_padding_mask", keys, q.dtype, (batch, count) if batched else (count,))
        keys = keys[..., None, None, :]
        return keys if pairs is None else pairs + keys

    def _extend(self, k: ls.Tensor, v: ls.Tensor, mask: ls.Tensor | None) -> tuple[Any, ...]:
        """Appends the learned key and value, and the zero ones."""
        if self.bias_k is not None:
            k, v = (
                ls.cat([x, extra.view(1, self.num_heads, 1, -1).expand(len(x), -1, -1, -1)], 2)
                for x, extra in ((k, self.bias_k), (v, self.bias_v))
            )
        if self.add_zero_attn:
            k, v = F.pad(k, (0, 0, 0, 1)), F.pad(v, (0, 0, 0, 1))
        return k, v, None if mask is None else F.pad(mask, (0, k.shape[2] - mask.shape[-1]))

    def _weights(self, q: ls.Tensor, k: ls.Tensor, mask: ls.Tensor | None, causal: bool) -> ls.Tensor:
        scores = (q * self.head_dim**-0.5) @ k.transpose(2, 3)
        if causal:
            scores = scores.masked_fill(_positions(k).transpose(-1, -2) > _positions(q), -math.inf)
        return (scores if mask is None else scores + mask).softmax(-1)


def _positions(x: ls.Tensor) -> ls.Tensor:
    """Each token's position, in a shape that broadcasts against (batch, heads, length, 1)."""
    if x.is_nested:
        return ls.nested.arange(x.lengths()).unsqueeze(1).unsqueeze(-1)
    return ls.arange(x.shape[2], device=x.device).unsqueeze(-1)
