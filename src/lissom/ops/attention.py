"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any

from lissom.graph import layout, reductions
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops import random
from lissom.ops.products import check_same_dtype
from lissom.ops.registry import check_tensor
from lissom.shapes import dtypes
from lissom.shapes.sizes import Shape

NAME = "scaled_dot_product_attention"


def _shape(attrs: Any, _: Shape, query: Type, key: Type, value: Type, scale: Type, *rest: Type) -> Result:
    check_same_dtype(NAME, query, key, value)
    if not query.dtype.is_floating_point or min(len(part.shape) for part in (query, key, value)) < 2:
        raise RuntimeError(f"{NAME}: query, key and value must be floating point, with at least 2 dimensions")
    scores = reductions.product_shape(NAME, query.shape, (*key.shape[:-2], key.shape[-1], key.shape[-2]))
    if attrs[1]:
        if rest[0].dtype not in (dtypes.bool_, dtypes.float32, query.dtype):
            raise RuntimeError(
                f"{NAME}: attn_mask must be bool, float32 or {query.dtype}, not {rest[0].dtype}"
            )
        layout.expand_rule(None, scores, rest[0])
    return query.dtype, reductions.product_shape(NAME, scores, value.shape)


def _attention(attrs: Any, _: Shape, query: Node, key: Node, value: Node, scale: Node, *rest: Node) -> Node:
    causal, masked, drops = attrs
    scores = reductions.matmul(query, layout.transpose(key))
    real, shape = scores.dtype, scores.shape
    scores = scores * scale.cast(real)
    if masked:
        scores = (
            rest[0].where(scores, -math.inf) if rest[0].dtype is dtypes.bool_ else scores + rest[0].cast(real)
        )
    if causal:
        scores = (
            layout.iota(shape, len(shape) - 1).le(layout.iota(shape, len(shape) - 2)).where(scores, -math.inf)
        )
    weights = [dropout_factor(shape, real, *rest[-2:])] if drops else []
    return reductions.ATTEND(causal, (), scores, value, *weights).cast(query.dtype)


def dropout_factor(shape: Shape, dtype: dtypes.dtype, chance: Node, key: Node) -> Node:
    """0 with the given chance, and otherwise what keeps the mean at 1."""
    kept = random.uniform(key, shape, dtypes.float32).ge(chance.cast(dtypes.float32))
    return kept.where((1 / (1 - chance.cast(dtypes.float64))).cast(dtype), 0.0)


def check_chance(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")


_ATTENTION = Op("attention", _shape, _attention)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Attention over `(batch, ..., length, features)`, where lengths may be ragged. The scores are never
    stored. A query with no key to attend to gives zero."""
    check_tensor(NAME, query, key, value)
    check_chance(dropout_p)
    if enable_gqa:
        key, value = (_repeat_heads(part, query.size(-3)) for part in (key, value))
    if scale is None:
        features = query.opt_size(-1)
        if features is None:
            raise RuntimeError(f"{NAME}: the features of shape {list(query.shape)} are ragged")
        scale = 1 / math.sqrt(features or 1)
    rest: list[Any] = [] if attn_mask is None else [attn_mask]
    if dropout_p:
        rest += float(dropout_p), random.next_key()
    return record(
        _ATTENTION,
        (bool(is_causal), attn_mask is not None, bool(dropout_p)),
        (),
        query,
        key,
        value,
        float(scale),
        *rest,
    )


def _repeat_heads(x: Tensor, heads: int) -> Tensor:
    *batch, own, length, features = x.shape
    if not own or heads % own:
        raise RuntimeError(f"{NAME}: {heads} query heads are not a multiple of {own} key or value heads")
    return x.unsqueeze(-3).expand(*batch, own, heads // own, length, features).flatten(-4, -3)
