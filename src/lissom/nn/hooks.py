"""The hooks that run before and after a module's `forward`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self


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


def call_with_hooks(
    module: Any, before: list[Hook], after: list[Hook], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Run `module.forward` between its hooks, each of which may replace the inputs or the output."""

    def run_after(hook: Hook) -> Any:
        inputs = (args, kwargs) if hook.with_kwargs else (args,)
        return hook.function(module, *inputs, output)

    output = None
    waiting = list(after)  # copies, because a hook may remove itself
    try:
        for hook in list(before):
            if hook.with_kwargs:
                if (replaced := hook.function(module, args, kwargs)) is not None:
                    args, kwargs = replaced
            elif (replaced := hook.function(module, args)) is not None:
                args = replaced if isinstance(replaced, tuple) else (replaced,)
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
