"""The hooks that run before and after a module's `forward`, and when its gradients are known."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import lissom as ls


@dataclass(eq=False)  # by identity: one function may be registered twice
class Hook:
    function: Callable[..., Any]
    with_kwargs: bool
    always_call: bool = False


class RemovableHandle:
    """Takes a hook off its module, on `remove()` or at the end of a `with` block."""

    def __init__(self, hooks: list[Hook], hook: Hook) -> None:
        self._hooks = hooks
        self._hook = hook

    def remove(self) -> None:
        if self._hook in self._hooks:
            self._hooks.remove(self._hook)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def register(hooks: list[Hook], hook: Hook, prepend: bool) -> RemovableHandle:
    hooks.insert(0 if prepend else len(hooks), hook)
    return RemovableHandle(hooks, hook)


Grads = tuple[ls.Tensor | None, ...]


class BackwardHook(ls.autograd.Function):
    @staticmethod
    def forward(ctx: Any, seen: Callable[[Grads], Grads], *tensors: ls.Tensor) -> Any:
        ctx.seen = seen
        return tuple([x.clone() for x in tensors])

    @staticmethod
    def backward(ctx: Any, *grads: ls.Tensor) -> Any:
        return None, *ctx.seen(grads)


def _tracked(values: tuple[Any, ...]) -> list[int]:
    return [place for place, x in enumerate(values) if isinstance(x, ls.Tensor) and x.requires_grad]


def _watched(values: tuple[Any, ...], seen: Callable[[Grads], Grads]) -> tuple[Any, ...]:
    """`values`, whose gradients will pass through `seen` together, with None for those that have none."""
    places, count = _tracked(values), len(values)
    if not places:
        return values

    def spread(grads: Grads) -> Grads:
        result = seen(tuple(map(dict(zip(places, grads, strict=True)).get, range(count))))
        return tuple([result[place] for place in places])

    copies = dict(zip(places, BackwardHook.apply(spread, *[values[place] for place in places]), strict=True))
    return tuple([copies.get(place, value) for place, value in enumerate(values)])


def _replaced(grads: Grads, given: Any, what: str) -> Grads:
    if given is not None and len(given) != len(grads):
        raise RuntimeError(f"a backward hook gave {len(given)} gradients for {len(grads)} {what}")
    return grads if given is None else tuple(given)


def _forward_watched(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`module.forward`, arranged so that its backward hooks will run."""
    hooks, count, reaches_inputs = list(module._backward_hooks), len(args), bool(_tracked(args))
    pre_hooks = list(module._backward_pre_hooks)
    grad_output: Grads = ()

    def at_inputs(grads: Grads) -> Grads:
        nonlocal grad_output
        for hook in hooks:
            grads = _replaced(grads, hook.function(module, grads, grad_output), "inputs")
        grad_output = ()
        return grads

    def at_outputs(grads: Grads) -> Grads:
        nonlocal grad_output
        for hook in pre_hooks:
            grads = _replaced(grads, hook.function(module, grads), "outputs")
        grad_output = grads
        if not reaches_inputs:
            at_inputs((None,) * count)
        return grads

    output = module.forward(*_watched(args, at_inputs), **kwargs)
    if isinstance(output, tuple):
        return getattr(output, "_make", tuple)(_watched(output, at_outputs))
    return _watched((output,), at_outputs)[0]


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run `module.forward` between its hooks, each of which may replace the inputs or the output."""

    def run_after(hook: Hook) -> Any:
        inputs = (args, kwargs) if hook.with_kwargs else (args,)
        return hook.function(module, *inputs, output)

    output = None
    waiting = list(module._forward_hooks)  # copies, because a hook may remove itself
    try:
        for hook in list(module._forward_pre_hooks):
            if hook.with_kwargs:
                if (replaced := hook.function(module, args, kwargs)) is not None:
                    args, kwargs = replaced
            elif (replaced := hook.function(module, args)) is not None:
                args = replaced if isinstance(replaced, tuple) else (replaced,)
        if (module._backward_hooks or module._backward_pre_hooks) and ls.is_grad_enabled():
            output = _forward_watched(module, args, kwargs)
        else:
            output = module.forward(*args, **kwargs)
        while waiting:
            if (replaced := run_after(waiting.pop(0))) is not None:
                output = replaced
    except Exception:
        for hook in waiting:
            if hook.always_call:
                run_after(hook)
        raise
    return output
