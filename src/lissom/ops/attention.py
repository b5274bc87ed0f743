"""Scaled dot-product attention."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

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


_FAR = 1 << 40  # a side of a window that no sequence reaches


class Form(NamedTuple):
    causal: bool
    masked: bool  # the first operand after the scale is a mask or a bias
    drops: bool  # the last two are dropout's chance and key


def _shape(form: Form, _: Shape, query: Type, key: Type, value: Type, scale: Type, *rest: Type) -> Result:
    check_same_dtype(NAME, query, key, value)
    if not query.dtype.is_floating_point or min(len(part.shape) for part in (query, key, value)) < 2:
        raise RuntimeError(f"{NAME}: query, key and value must be floating point, with at least 2 dimensions")
    scores = reductions.product_shape(NAME, query.shape, (*key.shape[:-2], key.shape[-1], key.shape[-2]))
    if form.masked:
        if rest[0].dtype not in (dtypes.bool_, dtypes.float32, query.dtype):
            raise RuntimeError(
                f"{NAME}: attn_mask must be bool, float32 or {query.dtype}, not {rest[0].dtype}"
            )
        layout.expand_rule(None, scores, rest[0])
    return query.dtype, reductions.product_shape(NAME, scores, value.shape)


def _attention(
    form: Form, window: Shape, query: Node, key: Node, value: Node, scale: Node, *rest: Node
) -> Node:
    scores = reductions.matmul(query, layout.transpose(key))
    real, shape = scores.dtype, scores.shape
    scores = scores * scale.cast(real)
    if form.masked:
        scores = (
            rest[0].where(scores, -math.inf) if rest[0].dtype is dtypes.bool_ else scores + rest[0].cast(real)
        )
    asking, asked = layout.iota(shape, len(shape) - 2), layout.iota(shape, len(shape) - 1)
    if form.causal:
        scores = asked.le(asking).where(scores, -math.inf)
    if window:
        before, after = map(layout.size, window)
        scores = (asked.ge(asking - before) & asked.le(asking + after)).where(scores, -math.inf)
    weights = [dropout_factor(shape, real, *rest[-2:])] if form.drops else []
    return reductions.ATTEND(form.causal, (), scores, value, *weights).cast(query.dtype)


def dropout_factor(shape: Shape, dtype: dtypes.dtype, chance: Node, key: Node) -> Node:
    """0 with the given chance, and otherwise what keeps the mean at 1."""
    position, first, second = (x.cast(dtypes.int32) for x in (layout.POSITIONS(None, shape), key, key >> 32))
    # A mask needs one good bit for each element, so a keyed multiply-and-shift hash is enough.
    bits = position + first
    bits = (bits ^ bits.call("lshr", 17)) * 0xED5AD4BB
    bits = (bits ^ bits.call("lshr", 11) ^ second) * 0xAC4C1B51
    bits = (bits ^ bits.call("lshr", 15)) * 0x31848BAB
    kept = bits.call("lshr", 8).ge((chance.cast(dtypes.float64) * 2.0**24).call("ceil").cast(dtypes.int32))
    return kept.where((1 / (1 - chance.cast(dtypes.float64))).cast(dtype), 0.0)


def check_chance(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")


_ATTENTION = Op("attention", _shape, _attention)  # `sizes` are the sides of the window, if there is one


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    window_size: tuple[int, int] | None = None,
) -> Tensor:
    """Attention over `(batch, ..., length, features)`, where lengths may be ragged. The scores are never
    stored. A query with no key to attend to gives zero.

    With `window_size=(before, after)`, query `i` sees keys `i - before` to `i + after`; -1 is no limit.
    """
    check_tensor(NAME, query, key, value, *([] if attn_mask is None else [attn_mask]))
    check_chance(dropout_p)
    if scale is None:
        features = query.opt_size(-1)
        if features is None:
            raise RuntimeError(f"{NAME}: the features of shape {list(query.shape)} are ragged")
        scale = 1 / math.sqrt(features or 1)
    if enable_gqa:
        query, key, value, attn_mask = _grouped(query, key, value, attn_mask)
    rest: list[Any] = [] if attn_mask is None else [attn_mask]
    if dropout_p:
        rest += float(dropout_p), random.next_key()
    form = Form(bool(is_causal), attn_mask is not None, bool(dropout_p))
    window = () if window_size is None else _sides(window_size)
    result = record(_ATTENTION, form, window, query, key, value, float(scale), *rest)
    return result.flatten(-4, -3) if enable_gqa else result


def _sides(window_size: Any) -> Shape:
    sides = tuple(map(operator.index, window_size)) if isinstance(window_size, (tuple, list)) else ()
    if len(sides) != 2 or min(sides) < -1:
        raise ValueError(f"{NAME}: window_size must be (before, after), each -1 or more, not {window_size!r}")
    return tuple([_FAR if side < 0 else min(side, _FAR) for side in sides])


def _grouped(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> tuple[Any, ...]:
    """The operands with their heads as (group, head in the group). Keys and values broadcast over a group,
    so they are not copied."""
    if min(query.ndim, key.ndim, value.ndim) < 3 + (query.is_nested or key.is_nested):
        raise RuntimeError(f"{NAME}: enable_gqa needs a dimension of heads before the length")
    heads, counts = query.size(-3), (key.size(-3), value.size(-3))
    for count in counts:
        if not count or heads % count:
            raise RuntimeError(
                f"{NAME}: {heads} query heads are not a multiple of {count} key or value heads"
            )
    groups = counts[0]
    if counts[1] != groups:
        groups = math.lcm(*counts)
        key, value = (part.repeat_interleave(groups // part.size(-3), -3) for part in (key, value))
    split = (groups, heads // groups)
    if mask is not None and mask.ndim > 2:
        mask = mask.unsqueeze(-3) if mask.size(-3) == 1 else mask.unflatten(-3, split)
    return query.unflatten(-3, split), key.unsqueeze(-3), value.unsqueeze(-3), mask
