"""Whether this thread records gradients."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from lissom.handles.tensor import INFERRING


class _Mode(threading.local):
    enabled = True
    transposing = False  # a backward pass is being recorded only to be differentiated, for the forward mode

    @property
    def inference(self) -> bool:
        return threading.get_ident() in INFERRING

    @inference.setter
    def inference(self, value: bool) -> None:
        (INFERRING.add if value else INFERRING.discard)(threading.get_ident())


MODE = _Mode()


def is_grad_enabled() -> bool:
    """Whether this thread records gradients."""
    return MODE.enabled


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return MODE.inference


class _Setting:
    """A context, or a decorator with or without parentheses."""

    enabled: bool
    inference: bool | None = None

    def __new__(cls, *args: Any, **_: Any) -> Any:
        return cls()(args[0]) if args and callable(args[0]) else super().__new__(cls)

    def __enter__(self) -> None:
        self._previous = MODE.enabled, MODE.inference
        MODE.enabled = self.enabled
        if self.inference is not None:
            MODE.inference = self.inference

    def __exit__(self, *_: object) -> None:
        MODE.enabled, MODE.inference = self._previous

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def within(*args: Any, **keywords: Any) -> Any:
            setting = _Setting()  # one for each call, as calls may nest or run in several threads
            setting.enabled, setting.inference = self.enabled, self.inference
            with setting:
                return function(*args, **keywords)

        return within


class no_grad(_Setting):
    """Records no gradients."""

    enabled = False


class enable_grad(_Setting):
    """Records gradients, inside `no_grad` too."""

    enabled = True


class inference_mode(_Setting):
    """Records no gradients. Tensors made inside say `is_inference()`, and are otherwise ordinary."""

    def __init__(self, mode: bool = True) -> None:
        self.enabled, self.inference = not mode, mode


class set_grad_enabled(_Setting):
    """Takes effect at once, and as a context puts the old setting back."""

    def __init__(self, mode: bool) -> None:
        self.enabled = bool(mode)
        super().__enter__()

    def __enter__(self) -> None:
        pass

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)
