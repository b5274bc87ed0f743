"""Keeps a tensor's edge up to date through ops, views and writes. `Tensor` calls the `_track` methods."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from lissom.autograd import tape
from lissom.autograd.modes import MODE
from lissom.autograd.tape import Accumulate, Edge, absent, tagged
from lissom.graph.node import Node, signature
from lissom.handles.tensor import Tensor
from lissom.handles.view import View
from lissom.handles.writes import written
from lissom.ops.registry import method


def edge_of(x: Tensor) -> Edge | None:
    """A view's edge is derived again whenever a write has given its origin a new one."""
    origin = x._origin
    if origin is not None and x._origin_edge is not origin._edge:
        _follow(x, origin)
    return x._edge


def _in_root(x: Tensor, edge: Edge | None) -> Node:
    """The cell's value, as far as gradients care: `x`, with this edge, in its place."""
    own = tagged(absent(x._type), edge)
    return written(absent(x._view.root), x._view, own) if x._view else own


def _seen_through(view: View | None, root: Node) -> Edge | None:
    return tape.record(view.of(root) if view else root)[1]


def _follow(view: Tensor, parent: Tensor) -> None:
    edge = edge_of(parent)
    old, new = (x._view.steps if x._view else () for x in (parent, view))
    if edge is None:
        view._edge = None
    elif new[: len(old)] == old and parent._layout().flags == view._layout().flags:
        node = tagged(absent(parent._type), edge)
        for step in new[len(old) :] or (signature(tape.ALIAS, None, (), parent._type),):
            node = Node(step, (node,))
        view._edge = tape.record(node)[1]
    else:
        view._edge = _seen_through(view._view, _in_root(parent, edge))
    view._origin_edge = view._origin._edge  # type: ignore[union-attr]


@method
def _track_read(self: Tensor, node: Node) -> Node:
    return tagged(node, edge_of(self)) if MODE.enabled else node


@method
def _track_result(self: Tensor, node: Node) -> Node:
    bare, edge = tape.record(node)
    self._node = bare
    if edge:  # a copy has its source's value, but a history of its own
        self._edge = tape.passed_on(edge, bare.type) if node.sig.op is tape.TAG else edge
        self._storage()
    return bare


class _Transfer(Edge):
    def __init__(self, source: Tensor) -> None:
        super().__init__()
        self.sources, self.device = (edge_of(source),), source.device

    def name(self) -> str:
        return "ToCopyBackward0"

    def backward(self, gradient: Tensor, wanted: Sequence[bool]) -> Sequence[Tensor]:
        return [gradient.to(self.device)]


@method
def _track_transfer(self: Tensor, source: Tensor) -> None:
    if MODE.enabled:
        self._edge = _Transfer(source)
        self._storage()


@method
def _track_becoming(self: Tensor, view: Tensor) -> None:
    """For an op like `transpose_`. Older views derive their edges from this one, so it must lose nothing."""
    if view is self:
        return
    if self._origin is None:
        if isinstance(self._edge, Accumulate):
            raise RuntimeError("a leaf Variable that requires grad is being used in an in-place operation.")
        steps = view._layout().steps[len(self._layout().steps) :]
        if not View(self._type, steps).reversible:
            raise RuntimeError(
                "as_strided_ is not supported on a tensor that requires grad and is no view; use as_strided"
            )
    if self._edge.keeper:
        view._edge.keeper, self._edge.keeper = self._edge.keeper, None
    self._edge, self._origin_edge = view._edge, view._origin_edge


@method
def _track_view(self: Tensor, parent: Tensor) -> None:
    if MODE.enabled:
        _follow(self, parent)
    else:
        self._origin = None


@method
def _track_restriding(self: Tensor) -> None:
    """A new tensor's edge was made for its cell's value, and it has just become a view of that."""
    self._edge = _seen_through(self._view, tagged(absent(self._layout().root), self._edge))


@method
def _track_write(self: Tensor, value: Node) -> Node:
    """Gives the value to write, without its tags."""
    value, edge = tape.record(value)
    origin = self if self._origin is None else self._origin
    if not MODE.enabled or origin._type.dtype.category < 2 or not (edge or origin._edge):
        return value
    if isinstance(origin._edge, Accumulate):
        what = "a leaf Variable" if origin is self else "a view of a leaf Variable"
        raise RuntimeError(f"{what} that requires grad is being used in an in-place operation.")
    new = tagged(absent(value.type), edge) if value.type.device else value
    old = origin._edge
    if origin is self:
        fresh = tape.record(written(absent(self._type), None, new))[1]
    else:
        fresh = _seen_through(origin._view, written(_in_root(origin, old), self._view, new))
    # The tensor still requires a gradient if constants replaced all of it, and it is never its source's leaf.
    origin._edge = tape.passed_on(fresh, origin._type)
    if old and old.keeper:
        origin._edge.keeper, old.keeper = old.keeper, None
    origin._storage()
    return value


def _set_requires_grad(self: Tensor, wanted: bool) -> None:
    edge = edge_of(self)
    if edge and not isinstance(edge, Accumulate):
        if not wanted:
            raise RuntimeError(
                "you can only change requires_grad flags of leaf variables. Use detach() instead."
            )
    elif not wanted:
        self._edge = None
    elif not edge:
        if self.dtype.category < 2:
            raise RuntimeError("only Tensors of floating point and complex dtype can require gradients")
        self._storage()
        self._origin = None
        self._edge = self._accumulate = self._accumulate or Accumulate(self)


def _set_grad(self: Tensor, grad: Tensor | None) -> None:
    if grad is not None:
        if not isinstance(grad, Tensor):
            raise TypeError(
                f"assigned grad expected to be a Tensor or None but got grad of type {type(grad).__name__}"
            )
        if (grad.shape, grad.dtype, grad.device) != (self.shape, self.dtype, self.device):
            raise RuntimeError(
                f"attempting to assign a gradient of shape {list(grad.shape)} and dtype "
                f"{grad.dtype} on {grad.device} "
                f"to a tensor of shape {list(self.shape)} and dtype {self.dtype} on {self.device}"
            )
    self._grad = grad


def _grad_fn(self: Tensor) -> Edge | None:
    edge = edge_of(self)
    return None if isinstance(edge, Accumulate) else edge


for _name, _property in {
    "requires_grad": property(lambda self: edge_of(self) is not None, _set_requires_grad),
    "grad": property(lambda self: self._grad, _set_grad),
    "grad_fn": property(_grad_fn),
    "is_leaf": property(lambda self: _grad_fn(self) is None),
    "output_nr": property(lambda self: edge.output_nr if (edge := edge_of(self)) else 0),
    "retains_grad": property(lambda self: bool((edge := _grad_fn(self)) and edge.keeper)),
}.items():
    setattr(Tensor, _name, _property)


def _needed_edge(x: Tensor, action: str) -> Edge:
    edge = edge_of(x)
    if edge is None:
        raise RuntimeError(f"cannot {action} on a tensor that doesn't require gradient")
    return edge


@method
def retain_grad(self: Tensor) -> None:
    """Makes `backward` fill `grad` although this is not a leaf."""
    _needed_edge(self, "retain_grad").keeper = weakref.ref(self)


class RemovableHandle:
    def __init__(self, hooks: dict[Any, Any], hook: Callable[..., Any]) -> None:
        self._hooks = hooks
        hooks[id(self), hook] = self._hook = hook

    def remove(self) -> None:
        self._hooks.pop((id(self), self._hook), None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


@method
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Calls `hook` with this tensor's gradient. If it returns a tensor, that replaces the gradient."""
    edge = _needed_edge(self, "register a hook")
    if edge.hooks is None:
        edge.hooks = {}
    return RemovableHandle(edge.hooks, hook)


@method
def detach_(self: Tensor) -> Tensor:
    """Drops the tensor's history, which makes it a leaf."""
    if self._base is not None:
        raise RuntimeError("Can't detach views in-place. Use detach() instead.")
    self._edge = self._origin = None
    return self
