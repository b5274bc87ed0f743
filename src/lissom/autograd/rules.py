"""Gradients stated outright, for ops whose expansion has another slope at a kink than PyTorch chooses, would
overflow, or would do needless work."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from lissom.graph import layout, windows
from lissom.graph.derivatives import LENGTHS, RULES, attend_gradient, conjugate, pull_back, zeros
from lissom.graph.layout import iota
from lissom.graph.node import Node, Op, const
from lissom.graph.partials import sign
from lissom.graph.reductions import ATTEND, MIX
from lissom.ops import extremes, joining, losses, normalization, pooling
from lissom.ops.pointwise import sigmoid_of
from lissom.ops.promotion import Formula
from lissom.ops.reductions import Reduction, average, softmax_of, total
from lissom.shapes.dtypes import int64
from lissom.shapes.sizes import Shape

Rule = Callable[..., Node | None]

LENGTHS |= {(Reduction, "norm"), (Reduction, "var"), (Op, "cosine_similarity")}


def _rule(kind: type[Op], *names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update({(kind, name): rule for name in names})
        return rule

    return register


def _pointwise(name: str, *rules: Callable[..., Node]) -> None:
    """Each rule takes the result's gradient and the operands, in the dtype that the op computes in."""

    @_rule(Formula, name)
    def gradient(op: Op, attrs: Any, _: Shape, which: int, *nodes: Node) -> Node | None:
        g, *values = (node.cast(attrs[0].compute) for node in nodes)
        return rules[which](g, *map(conjugate, values)) if which < len(rules) else None


def _sigmoid(g: Node, x: Node) -> Node:
    return g * (y := sigmoid_of(x)) * (1 - y)


_pointwise("relu", lambda g, x: x.le(0).where(0.0, g))
_pointwise("sigmoid", _sigmoid)
_pointwise("silu", lambda g, x: g * sigmoid_of(x) + _sigmoid(g, x) * x)
_pointwise("glu", lambda g, x, gate: g * sigmoid_of(gate), lambda g, x, gate: _sigmoid(g, gate) * x)
_pointwise("logsigmoid", lambda g, x: g * sigmoid_of(-x))
_pointwise("hardtanh", lambda g, x, low, high: (x.le(low) | x.ge(high)).where(0.0, g))
_pointwise("hardswish", lambda g, x: x.le(-3).where(0.0, x.lt(3).where(g * (x / 3 + 0.5), g)))
_pointwise("logaddexp", lambda g, a, b: g * sigmoid_of(a - b), lambda g, a, b: g * sigmoid_of(b - a))
_pointwise("floor_divide", *[lambda g, a, b: g.constant(0)] * 2)
_pointwise("xlogy", lambda g, x, y: (x.eq(0) & y.le(0)).where(0.0, g * y.call("log")))


@_rule(Formula, "clamp")
def _clamp(op: Formula, attrs: Any, _: Shape, which: int, *nodes: Node) -> Node:
    """An input that lies on a bound takes the whole gradient."""
    g, x, *bounds = (node.cast(attrs[0]).cast(attrs[0].compute) for node in nodes)
    if len(bounds) == 1:
        y = op.formula(x, *bounds)
        return (x.ne(y) & y.eq(y) if which else x.eq(y)).where(g, 0.0)
    low, high = bounds
    takes = (x.ge(low) & x.le(high), x.lt(low) & low.lt(high), x.gt(high) | high.lt(low))
    return takes[which].where(g, 0.0)


@_rule(Op, "softmax")
def _softmax(op: Op, attrs: Any, _: Shape, which: int, g: Node, x: Node) -> Node:
    dims, dtype, log = attrs
    g, y = g.cast(dtype.compute), softmax_of(x.cast(dtype).cast(dtype.compute), dims)
    return g - y * total(g, dims) if log else y * (g - total(g * y, dims))


def _with_dims(x: Node, dims: tuple[int, ...]) -> Node:
    """`x` with new dimensions of size 1 at these places."""
    old = iter(range(len(x.shape)))
    return layout.arrange(x, [None if dim in dims else next(old) for dim in range(len(x.shape) + len(dims))])


@_rule(Reduction, "logsumexp")
def _logsumexp(op: Reduction, attrs: Any, _: Shape, which: int, g: Node, x: Node) -> Node:
    dims, keepdim, working = attrs[:3]
    g, x = (g if keepdim else _with_dims(g, dims)).cast(working.compute), x.cast(working.compute)
    return g * conjugate(x - op.formula(x, dims)).call("exp")


@_rule(Op, "running")
def _running(op: Any, attrs: Any, _: Shape, which: int, g: Node, x: Node) -> Node | None:
    """A complex logcumsumexp splits its terms by sign, which loses the slope of a real one. Turning them all
    by one angle moves them off that edge, and changes no derivative."""
    if attrs[1] != "logaddexp" or not x.dtype.is_complex:
        return None
    turned = x.call("real").call("complex", x.call("imag") + math.log(math.pi))
    return pull_back(op.expand(attrs, (), turned), g, [x], 0)


@_rule(Reduction, "max", "min")
def _extreme(op: Op, attrs: Any, _: Shape, which: int, g: Node, x: Node) -> Node:
    """The gradient goes to the place that is returned beside the value."""
    dims, keepdim = attrs[:2]
    if not dims:
        return g
    place = extremes.position_of(x.cast(x.dtype.compute), dims, f"{op.name}imum")
    return iota(x.shape, dims[0]).eq(place).where(g if keepdim else _with_dims(g, dims), 0.0)


@_rule(Op, "max_pool")
def _max_pool(op: Op, attrs: Any, _: Shape, which: int, g: Node, x: Node) -> Node:
    return pooling.maximum_gradient(attrs, g, x)


# The gradients of windows are read where they are needed, rather than written into zeros.


@_rule(Op, "select")
def _select(op: Op, attrs: Any, values: Shape, which: int, g: Node, x: Node) -> Node | None:
    dim, from_end = attrs
    place = windows.window_start(x, dim, values[0], from_end, len(x.shape))
    return iota(x.shape, dim).eq(place).where(_with_dims(g, (dim,)), 0.0)


@_rule(Op, "slice")
def _slice(op: Op, attrs: Any, values: Shape, which: int, g: Node, x: Node) -> Node | None:
    dim, from_end = attrs
    if len(values) > 2:
        return None
    index = iota(x.shape, dim) - windows.window_start(x, dim, values[0], from_end, len(x.shape))
    return layout.gather_along(g, dim, x.shape, index, once=True)


@_rule(Op, "cat")
def _cat(op: Op, dim: int, _: Shape, which: int, g: Node, *parts: Node) -> Node:
    shape = (*g.shape[:dim], parts[which].shape[dim], *g.shape[dim + 1 :])
    start = joining.starts(parts, dim)[which]
    return layout.gather_along(g, dim, shape, iota(shape, dim) + start, trusted=True, once=True)


@_rule(Op, "table")
def _table(op: Op, by_frequency: bool, _: Shape, which: int, g: Node, *inputs: Node) -> Node:
    table, index, padding = inputs
    if by_frequency:
        uses = layout.put(
            zeros(int64, table.shape[:1]), index.shape, [index.cast(int64)], const(1, int64), "add"
        )
        g = g.cast(g.dtype.compute) / _with_dims(uses.call("maximum", 1), (1,)).cast(g.dtype.compute)
    return iota(table.shape, 0).eq(padding).where(0.0, g)


@_rule(Op, "norm")
def _norm(op: Op, attrs: Any, normalized: Shape, which: int, g: Node, x: Node, *rest: Node) -> Node | None:
    if which or x.dtype.is_complex:
        return None
    real, dims = x.dtype.compute, tuple(range(len(x.shape) - len(normalized), len(x.shape)))
    x, g = x.cast(real), g.cast(real) * rest[1].cast(real) if attrs[1] else g.cast(real)
    if attrs[0] == "layer_norm":
        x = x - average(x, dims)
    scale = normalization.inverse_root(average(x * x, dims), rest[0])
    result = g - x * (average(g * x, dims) * scale * scale)
    return (result - average(g, dims) if attrs[0] == "layer_norm" else result) * scale


@_rule(Op, "attention")
def _attention(op: Any, attrs: Any, window: Shape, which: int, g: Node, *inputs: Node) -> Node | None:
    """A masked score has no gradient, so of all the work on the scores only their scale matters."""
    if which > 1:
        return None
    result = op.expand(attrs, window, *inputs)
    attended = result if result.op is ATTEND else result.inputs[0]
    scores = attend_gradient(attended, 0, g.cast(attended.dtype)) * inputs[3].cast(attended.dtype)
    return MIX((attrs[0], which == 1), (), scores, inputs[1 - which])


@_rule(Op, "convolution")
def _convolution(op: Any, attrs: Any, _: Shape, which: int, g: Node, x: Node, *rest: Node) -> Node | None:
    """With strides of one, the input's gradient is a convolution with the filters turned round."""
    (name, windows, groups, (filters, channels)), weight = attrs, rest[0]
    if which or x.type.ragged or any(w.stride > 1 or max(w.before, w.after) > w.reach for w in windows):
        return None
    taps = weight.shape[2:]
    shape = (groups, channels, filters, *taps)
    group, channel, own, *places = (iota(shape, dim) for dim in range(len(shape)))
    places = [w.taps - 1 - place for w, place in zip(windows, places, strict=True)]
    places = [group * layout.size(filters) + own, channel, *places]
    turned = layout.gather(weight, shape, places, trusted=True, once=True)
    turned = layout.reshape(conjugate(turned), (groups * channels, filters, *taps))
    windows = tuple([w._replace(before=w.reach - w.before, after=w.reach - w.after) for w in windows])
    return op.expand((name, windows, groups, (channels, filters)), (), g, turned)


def _loss(name: str, *slopes: Callable[..., Node]) -> None:
    """The slopes by the input and by the target, which take the operands other than a weight."""

    @_rule(losses.Loss, name)
    def gradient(op: Op, attrs: Any, _: Shape, which: int, g: Node, *inputs: Node) -> Node | None:
        if which >= len(slopes):
            return None
        g, *values = (node.cast(g.dtype.compute) for node in (g, *inputs))
        slope = slopes[which](*values[:-1]) * values[-1] if attrs[1] else slopes[which](*values)
        return slope * (g / layout.size(slope.type.numel).cast(g.dtype) if attrs[0] == "mean" else g)


def _huber_slope(x: Node, y: Node, delta: Node) -> Node:
    return abs(x - y).gt(delta).where(sign(x - y) * delta, x - y)


def _smooth_l1_slope(x: Node, y: Node, beta: Node) -> Node:
    return abs(x - y).ge(beta).where(sign(x - y), (x - y) / beta)


def _logit_slope(x: Node, y: Node, *positive: Node) -> Node:
    hits = y * positive[0] if positive else y
    return (hits + 1 - y) * sigmoid_of(x) - hits


_loss("huber_loss", _huber_slope, lambda x, y, delta: _huber_slope(y, x, delta))
_loss("smooth_l1_loss", _smooth_l1_slope, lambda x, y, beta: _smooth_l1_slope(y, x, beta))
_loss("binary_cross_entropy", lambda x, y: (x - y) / ((1 - x) * x).call("maximum", 1e-12))
_loss("binary_cross_entropy_with_logits", _logit_slope)


@_rule(Op, "class_loss")
def _classes(op: Op, attrs: Any, _: Shape, which: int, g: Node, x: Node, *rest: Node) -> Node | None:
    (name, reduction, smooths), (target, ignored, __, *weight) = attrs, rest
    if which or smooths or target.dtype.is_floating_point:
        return None
    dim, real = losses.class_dim(x.type), x.dtype.compute
    chosen = _with_dims(target.cast(int64), (dim,))
    counts = chosen.ne(ignored)
    share = layout.gather(weight[0], chosen.shape, [chosen]).cast(real) if weight else counts.cast(real)
    if reduction == "mean":
        share = share / total(counts.where(share, 0.0), tuple(range(len(x.shape))))
    g = counts.where((_with_dims(g, (dim,)) if reduction == "none" else g).cast(real) * share, 0.0)
    hit = iota(x.shape, dim).eq(chosen)
    if name == "nll_loss":
        return hit.where(-g, 0.0)
    return (softmax_of(x.cast(real), (dim,)) - hit.cast(real)) * g
