"""From a user's operands to a new node and its tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from lissom.graph import layout
from lissom.graph.node import NEVER, SCALAR, Node, Op, signature, type_of
from lissom.handles.cell import upload
from lissom.handles.tensor import Tensor, alias, wrap
from lissom.handles.view import View
from lissom.shapes import dtypes, strides
from lissom.shapes.devices import CPU
from lissom.shapes.memo import MEMO, remember
from lissom.shapes.sizes import Shape

_SCALARS = {
    kind: signature(SCALAR, dtype, ())
    for kind, dtype in ((bool, dtypes.bool_), (int, dtypes.int64), (float, dtypes.float64))
}


def operand(value: Any) -> Node:
    """The node of a tensor or of a number. Numbers are arguments of a program, never built into it."""
    if isinstance(value, Tensor):
        return value._node or value._read()
    sig = _SCALARS.get(type(value))
    if sig is None:
        if isinstance(value, np.ndarray):
            return upload(value, type_of(dtypes.from_numpy(value.dtype), value.shape, CPU))
        plain = value.item() if isinstance(value, np.generic) else value
        kind = next((kind for kind in _SCALARS if isinstance(plain, kind)), None)
        if kind is None:
            raise TypeError(f"expected a tensor or a number, got {type(value).__name__}")
        return operand(kind(plain))
    if type(value) is int and not -(1 << 63) <= value < 1 << 63:
        raise OverflowError(f"{value} does not fit in int64")
    node = Node(sig, (), value)
    node.born = NEVER
    return node


def record(op: Op, attrs: Any, sizes: Shape, *operands: Any, site: Any = None) -> Tensor:
    """The result of `op`. An op that checks values passes the user's `call_site()` for its errors to name."""
    nodes = tuple(map(operand, operands))
    types = tuple([node.type for node in nodes])
    sig = MEMO.get((op, attrs, sizes, types)) or signature(op, attrs, sizes, *types)
    return wrap(Node(sig, nodes, site))


def wrap_like(node: Node, operands: tuple[Any, ...]) -> Tensor:
    """The tensor of an elementwise result, laid out in memory as its operands are."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if node.type.ragged or all(x._view is None or x._view.contiguous for x in tensors):
        return wrap(node)
    key = (wrap_like, node.type, *(x._view or x._type for x in tensors))
    order = MEMO.get(key)
    if order is None:
        order = remember(
            key, strides.result_order(node.shape, [(x._type.shape, x.stride()) for x in tensors])
        )
    return wrap_in_order(node, order)


def wrap_in_order(node: Node, order: tuple[int, ...]) -> Tensor:
    """A new tensor whose dimensions lie in memory in this order, outermost first."""
    if order == tuple(range(len(order))):
        return wrap(node)
    stored = wrap(layout.ARRANGE(order, (), node))
    key = (wrap_in_order, stored._type, order)
    view = MEMO.get(key)
    if view is None:
        back = tuple(map(order.index, range(len(order))))
        view = remember(
            key, View(stored._type).then(layout.ARRANGE, back, (), strides.dense_strides(node.shape, order))
        )
    result = alias(stored, view)
    result._base = None
    return result
