"""The formulas that optimisers are made of. Each records one node, whose settings are run-time arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type, leaf
from lissom.handles.recording import operand
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.writes import write
from lissom.runtime.devices import BACKENDS
from lissom.shapes import sizes
from lissom.shapes.sizes import Shape
from lissom.shapes.traced import traceable
from lissom.sparse.pattern import added, places, updated_shape


class Formula:
    """An elementwise function of numbers and equally shaped tensors, typed as its first operand."""

    def __init__(self, name: str, function: Callable[..., Node]) -> None:
        def infer(_: None, __: Shape, first: Type, *others: Type) -> Result:
            for other in others:
                if other.device and not (
                    len(other.shape) == len(first.shape) and all(map(sizes.equal, first.shape, other.shape))
                ):
                    raise RuntimeError(
                        f"a parameter, its gradient and its optimiser state must have one shape, "
                        f"not {list(first.shape)} and {list(other.shape)}"
                    )
            return first.dtype, first.shape

        def expand(_: None, __: Shape, *nodes: Node) -> Node:
            dtype = nodes[0].dtype
            return function(*[node.cast(dtype.compute) for node in nodes]).cast(dtype)

        self._op = Op(name, infer, expand)

    def __call__(self, *nodes: Node) -> Node:
        return self._op(None, (), *nodes)

    def into(self, target: Tensor, *others: Node) -> Node:
        """Replaces `target`, which is also the first operand, and gives its new value."""
        node = self._op(None, (), operand(target), *others)
        write(target, node)
        return node


def numbers(*values: Any) -> list[Node]:
    return [operand(traceable(float, value)) for value in values]


def filled_like(parameter: Tensor, value: float = 0.0) -> Tensor:
    """New state that is in memory already, which makes the first step the same program as later ones."""
    type = parameter._type
    return wrap(leaf(type, BACKENDS[type.device].upload(np.full(type.numel, value, type.dtype.numpy))))


BLEND = Formula("blend", lambda x, new, keep, take: x * keep + new * take)
BLEND_SQUARE = Formula("blend_square", lambda x, new, keep, take: x * keep + new * new * take)
MAXIMUM = Formula("running_maximum", lambda x, new: x.call("maximum", new))
DESCEND = Formula("descend", lambda x, direction, rate: x - direction * rate)


def _replaced(_: None, __: Shape, base: Node, rows: Node, *coordinates: Node) -> Node:
    return layout.put(base, *places(coordinates, rows.shape[1:]), rows, distinct=True)


REPLACE_ROWS = Op("replace_rows", updated_shape, _replaced)


def _descended(_: None, __: Shape, base: Node, direction: Node, rate: Node, *coordinates: Node) -> Node:
    real = base.dtype.compute
    return added(base, coordinates, direction.cast(real) * -rate.cast(real))


DESCEND_ROWS = Op(
    "descend_rows",
    lambda _, __, base, direction, rate, *rest: updated_shape(_, __, base, direction, *rest),
    _descended,
)
