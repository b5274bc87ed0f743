"""From a user's operands to a new node and its tensor."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lissom.graph import layout, windows
from lissom.graph.complex import NUMBER
from lissom.graph.node import NEVER, SCALAR, Node, Op, Signature, Type, inferred, signature, type_of
from lissom.handles.casting import CASTING, cast_operands
from lissom.handles.cell import upload
from lissom.handles.diverting import NotDense, divert_op
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.view import View
from lissom.shapes import dtypes, formats, names, strides
from lissom.shapes.devices import CPU
from lissom.shapes.memo import MEMO, TRACES, remember
from lissom.shapes.sizes import Shape, same_shape
from lissom.shapes.strides import Strides
from lissom.shapes.symint import is_unknown, settled
from lissom.shapes.traced import current_trace

_new = object.__new__
_SCALARS = {
    kind: signature(SCALAR, dtype, ())
    for kind, dtype in ((bool, dtypes.bool_), (int, dtypes.int64), (float, dtypes.float64))
}


def operand(value: Any) -> Node:
    """The node of a tensor or of a number. Numbers are arguments of a program, never built into it."""
    if isinstance(value, Tensor):
        return value._node or value._read()
    if type(value) is Node:
        return value
    sig = _SCALARS.get(type(value))
    if sig is None:
        if TRACES and (trace := current_trace()) and (node := trace.scalar(value)):
            return node
        if isinstance(value, np.ndarray):
            return upload(value, type_of(dtypes.from_numpy(value.dtype), value.shape, CPU))
        if is_unknown(value) and value >= 0:
            return layout.size(settled(value))
        plain = value.item() if isinstance(value, np.generic) else value
        if isinstance(plain, complex):
            return NUMBER(None, (), operand(plain.real), operand(plain.imag))
        kind = next((kind for kind in _SCALARS if isinstance(plain, kind)), None)
        if kind is None:
            raise TypeError(f"expected a tensor or a number, got {type(value).__name__}")
        return operand(kind(plain))
    if type(value) is int and not -(1 << 63) <= value < 1 << 63:
        raise OverflowError(f"{value} does not fit in int64")
    node = _new(Node)
    node.sig, node.type, node.data = sig, sig.type, value
    node.inputs, node.born = (), NEVER
    return node


def operands_of(values: tuple[Any, ...]) -> tuple[tuple[Node, ...], tuple[Type, ...]]:
    """Their nodes, and those nodes' types."""
    nodes: tuple[Node, ...] = ()
    types: tuple[Type, ...] = ()
    for x in values:  # for a few operands, this is quicker than any comprehension
        node = (x._node or x._read()) if isinstance(x, Tensor) else operand(x)
        nodes += (node,)
        types += (node.type,)
    return nodes, types


def record(op: Op, attrs: Any, sizes: Shape, *operands: Any, site: Any = None) -> Tensor:
    """The result of `op`. An op that checks values passes the user's `call_site()` for its errors to name."""
    if CASTING:
        attrs, operands = cast_operands(op.name, attrs, operands)
    try:
        nodes, types = operands_of(operands)
    except NotDense:
        return divert_op(op, attrs, operands)
    key = (op, attrs, sizes, types)
    return wrap(Node(MEMO.get(key) or remember(key, inferred(op, attrs, sizes, types)), nodes, site))


def _in_usual_order(x: Tensor, falls: Any) -> bool:
    """Whether the strides fall. Asking this, unlike comparing sizes, seldom computes an unknown one."""
    view = x._view
    if view is None:
        return True
    if TRACES and any(step.op in (windows.STRIDED, windows.UNFOLD) for step in view.steps):
        return False  # two strides may be equal, and then the sizes decide
    return all(map(falls, view.strides, view.strides[1:]))


def wrap_like(node: Node, operands: tuple[Any, ...]) -> Tensor:
    """The tensor of an elementwise result, laid out in memory and named as its operands are."""
    for x in operands:
        if isinstance(x, Tensor) and x._cell and (x._names or (x._view and not x._view.usual)):
            break
    else:
        return wrap(node)
    tensors = [x for x in operands if isinstance(x, Tensor)]
    # Only at a tie, or along a dimension of size 0 or 1, do operands in the usual order give unusual strides.
    falls = operator.ge if node.type.unsettled else operator.gt
    is_clear = node.type.unsettled or (not TRACES and 0 not in node.shape and 1 not in node.shape)
    if node.type.ragged or (is_clear and all(_in_usual_order(x, falls) for x in tensors)):
        result = wrap(node)
    else:
        key = (wrap_like, node.type, len(operands), *[x._view or x._type for x in tensors])
        steps = MEMO.get(key)
        if steps is None:
            numbers = [((), ())] * (len(operands) - len(tensors))
            layouts = [(x._type.shape, x.stride()) for x in tensors]
            steps = remember(key, formats.result_strides(node.shape, layouts + numbers))
        result = wrap_strided(node, steps)
    named = [x._names for x in tensors if x._names]
    return result._named(names.unify(len(node.shape), named)) if named else result


def wrap_in_format(node: Node, format: formats.memory_format, like: Tensor | None = None) -> Tensor:
    """A new tensor in this memory format. `preserve_format` follows `like`, which has the node's shape."""
    view = None if like is None else like._layout()
    if format is formats.preserve_format and view and view.usual and (node.type.unsettled or not view.steps):
        return wrap(node)
    key = (wrap_in_format, node.type, format, view)
    steps = MEMO.get(key)
    if steps is None:
        steps = remember(
            key, formats.strides_for(format, node.shape, None if like is None else like.stride())
        )
    return wrap(node) if node.type.ragged else wrap_strided(node, steps)


def wrap_strided(node: Node, steps: Strides) -> Tensor:
    """A new dense tensor with these strides, which leave no gaps."""
    if node.type.unsettled and same_shape(steps, strides.dense_strides(node.shape)):
        return wrap(node)
    key = (wrap_strided, node.type, steps)
    store, view = MEMO.get(key) or remember(key, _storing(node.type, steps))
    result = wrap(Node(store, (node,)) if store else node)
    if view:
        result._storage()
        result._view, result._type = view, view.type
        if result._edge:
            result._track_restriding()
    return result


def _storing(type: Type, steps: Strides) -> tuple[Signature | None, View | None]:
    """The step from a value to its storage, and the view that leads back."""
    order = strides.memory_order(type.shape, steps)
    if order == tuple(range(len(order))):
        return None, None if steps == strides.dense_strides(type.shape) else View(type, (), steps)
    store = signature(layout.ARRANGE, order, (), type)
    return store, View(store.type).then(layout.ARRANGE, tuple(map(order.index, range(len(order)))), (), steps)
