"""Gradients stated outright, for ops whose expansion has another slope at a kink than PyTorch chooses, would
overflow, or would do needless work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lissom.graph.derivatives import RULES
from lissom.graph.node import Node
from lissom.ops.pointwise import sigmoid_of
from lissom.ops.reductions import softmax_of, total
from lissom.shapes.sizes import Shape


def _pointwise(name: str, *rules: Callable[..., Node]) -> None:
    """Each rule takes the result's gradient and the operands, in the dtype that the op computes in."""

    def gradient(attrs: Any, _: Shape, which: int, *nodes: Node) -> Node | None:
        return rules[which](*[node.cast(attrs[0].compute) for node in nodes]) if which < len(rules) else None

    RULES[name] = gradient


def _sigmoid(g: Node, x: Node) -> Node:
    return g * (y := sigmoid_of(x)) * (1 - y)


_pointwise("relu", lambda g, x: x.le(0).where(0.0, g))
_pointwise("sigmoid", _sigmoid)
_pointwise("silu", lambda g, x: g * sigmoid_of(x) + _sigmoid(g, x) * x)
_pointwise("logsigmoid", lambda g, x: g * sigmoid_of(-x))
_pointwise("hardtanh", lambda g, x, low, high: (x.le(low) | x.ge(high)).where(0.0, g))


def _softmax(attrs: Any, _: Shape, which: int, g: Node, x: Node) -> Node:
    dims, dtype, log = attrs
    g, y = g.cast(dtype.compute), softmax_of(x.cast(dtype).cast(dtype.compute), dims)
    return g - y * total(g, dims) if log else y * (g - total(g * y, dims))


RULES["softmax"] = _softmax
