"""Runs the tape backwards. It only records more lazy ops, so the backward pass fuses like any other code."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

from lissom.autograd.modes import set_grad_enabled
from lissom.autograd.tape import Edge
from lissom.autograd.tracking import edge_of
from lissom.handles.tensor import Tensor
from lissom.ops.registry import FUNCTIONS, method

Tensors = Tensor | Sequence[Tensor]


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, Tensor) else list(values)


def _edges(what: str, tensors: Sequence[Tensor]) -> list[Edge]:
    edges = list(map(edge_of, tensors))
    if None in edges:
        raise RuntimeError(
            f"element {edges.index(None)} of {what} does not require grad and does not have a grad_fn"
        )
    return edges  # type: ignore[return-value]


def _seed(output: Tensor, given: Tensor | None) -> Tensor:
    if given is None:
        if output.numel() != 1 or not output.is_floating_point():
            raise RuntimeError("grad can be implicitly created only for real scalar outputs")
        return FUNCTIONS["ones_like"](output)
    if given.shape != output.shape:
        raise RuntimeError(
            f"Mismatch in shape: a gradient has shape {list(given.shape)} and its output {list(output.shape)}"
        )
    return given.to(output.dtype)


def reachable(roots: Sequence[Edge]) -> list[Edge]:
    """Oldest first."""
    edges, seen = list(dict.fromkeys(roots)), {*roots, None}
    for edge in edges:
        for source in edge.sources:
            if source not in seen:
                seen.add(source)
                edges.append(source)  # type: ignore[arg-type]
    return sorted(edges, key=operator.attrgetter("number"))


def _hooked(edge: Edge, gradient: Tensor) -> Tensor:
    for hook in list((edge.hooks or {}).values()):
        changed = hook(gradient)
        if changed is not None:
            if (changed.shape, changed.dtype) != (gradient.shape, gradient.dtype):
                raise RuntimeError(
                    f"hook {getattr(hook, '__name__', hook)!r} has changed the size or type of its gradient"
                )
            gradient = changed
    return gradient


def _run(
    outputs: Tensors, seeds: Any, targets: set[Edge] | None, retain: bool | None, create: bool
) -> dict[Edge, Tensor]:
    """The gradients of `targets`; given none, of every edge that keeps its gradient."""
    outputs = _listed(outputs)
    seeds = [None] * len(outputs) if seeds is None else _listed(seeds)
    if len(seeds) != len(outputs):
        raise RuntimeError(f"got {len(outputs)} tensors and {len(seeds)} gradients")
    roots = _edges("tensors", outputs)
    edges = reachable(roots)
    needed = set(edges) if targets is None else set(targets)
    for edge in edges if targets else ():
        if not needed.isdisjoint(edge.sources):
            needed.add(edge)

    pending: dict[Any, Any] = {}
    found: dict[Edge, Tensor] = {}

    def send(edge: Edge | None, gradient: Any) -> None:
        if gradient is not None:
            pending[edge] = pending[edge] + gradient if edge in pending else gradient

    with set_grad_enabled(create):
        for root, output, seed in zip(roots, outputs, seeds, strict=True):
            send(root, _seed(output, seed))
        for edge in reversed(edges):
            if edge in pending and edge in needed:
                gradient = _hooked(edge, pending.pop(edge)) if edge.hooks else pending.pop(edge)
                if edge.keeper if targets is None else edge in targets:
                    found[edge] = gradient
                wanted = [source in needed for source in edge.sources]
                if any(wanted):
                    for source, part in zip(edge.sources, edge.backward(gradient, wanted), strict=True):
                        send(source, part)
                    if not (create if retain is None else retain):
                        edge.release()
    return found


class _Pass(threading.local):
    callbacks: dict[Callable[[], None], None] | None = None  # of the outermost `backward` that is running


_PASS = _Pass()


def after_backward(callback: Callable[[], None]) -> None:
    """For hooks: has `callback` called once, when the running `backward` has filled every `grad`."""
    if _PASS.callbacks is not None:
        _PASS.callbacks[callback] = None


def backward(
    tensors: Tensors,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradients of `tensors` to the `grad` of each leaf, or of `inputs` alone."""
    outer = _PASS.callbacks
    callbacks = _PASS.callbacks = {} if outer is None else outer
    try:
        _accumulate(tensors, grad_tensors, retain_graph, create_graph, inputs)
    finally:
        _PASS.callbacks = outer
    for callback in callbacks if outer is None else ():
        callback()


def _accumulate(
    tensors: Tensors, grad_tensors: Any, retain_graph: bool | None, create_graph: bool, inputs: Tensors | None
) -> None:
    for x in () if inputs is None else _listed(inputs):
        x.retain_grad()
    targets = None if inputs is None else set(_edges("inputs", _listed(inputs)))
    found = _run(tensors, grad_tensors, targets, retain_graph, create_graph)
    with set_grad_enabled(create_graph):
        for edge, gradient in found.items():
            x = edge.keeper() if edge.keeper else None
            if x is not None and x.requires_grad:
                if x._grad is None:
                    x._grad = gradient.clone()  # it may be the user's tensor, or another leaf's gradient
                else:
                    anew = create_graph or (x._grad.is_sparse and not gradient.is_sparse)
                    x._grad = x._grad + gradient if anew else x._grad.add_(gradient)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` with respect to `inputs`. No `grad` attribute changes."""
    inputs = _listed(inputs)
    edges = _edges("inputs", inputs)
    found = _run(outputs, grad_outputs, set(edges), retain_graph, create_graph)
    if not (allow_unused or materialize_grads or all(edge in found for edge in edges)):
        raise RuntimeError(
            "One of the differentiated Tensors appears to not have been used in the graph. "
            "Set allow_unused=True if this is the desired behavior."
        )
    return tuple(
        found[edge] if edge in found else FUNCTIONS["zeros_like"](x) if materialize_grads else None
        for edge, x in zip(edges, inputs, strict=True)
    )


def _backward_method(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    backward(self, gradient, retain_graph, create_graph, inputs)


_backward_method.__name__, _backward_method.__doc__ = "backward", backward.__doc__
method(_backward_method)
