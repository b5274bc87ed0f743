"""Gives an op its forms: function, method, in-place method and operators."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lissom.handles.tensor import Tensor
from lissom.handles.writes import write
from lissom.shapes import dtypes

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[str, Any] = {}  # what `lissom` exports

_OPERANDS = (Tensor, int, float, np.ndarray, np.generic)
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def function(fn: F) -> F:
    """Exports `fn` as `lissom.<name>`."""
    FUNCTIONS[fn.__name__] = fn
    return fn


def method(fn: F) -> F:
    """Attaches `fn` as `Tensor.<name>`."""
    setattr(Tensor, fn.__name__, fn)
    return fn


def public(fn: F) -> F:
    """Both of the above."""
    return method(function(fn))


def numpy_names(fn: F) -> F:
    """For an op that takes dimensions: it also accepts `axis=`, `keepdims=` and dimension names."""

    @functools.wraps(fn)
    def renaming(*args: Any, **keywords: Any) -> Any:
        if keywords and not keywords.keys().isdisjoint(_NUMPY_NAMES):
            keywords = {_NUMPY_NAMES.get(name, name): value for name, value in keywords.items()}
        if args and getattr(args[0], "_names", None):
            return args[0]._call_with_names(fn, args[1:], keywords)
        return fn(*args, **keywords)

    return renaming  # type: ignore[return-value]


def write_result(target: Tensor, result: Tensor) -> Tensor:
    """Writes an op's result into its first operand."""
    if not dtypes.can_cast(result.dtype, target.dtype):
        raise RuntimeError(
            f"result type {result.dtype} can't be cast to the desired output type {target.dtype}"
        )
    if result._type.shape != target._type.shape:
        raise RuntimeError(
            f"output with shape {list(target.shape)} doesn't match the broadcast shape {list(result.shape)}"
        )
    return write(target, result)


def in_place(fn: F) -> F:
    """Attaches `Tensor.<name>_`."""

    def updating(self: Tensor, *args: Any, **keywords: Any) -> Tensor:
        return write_result(self, fn(self, *args, **keywords))

    updating.__name__ = updating.__qualname__ = f"{fn.__name__}_"
    updating.__doc__ = f"`{fn.__name__}`, in place."
    method(updating)
    return fn


def operator(name: str, fn: Callable[..., Tensor], reflected: bool = True) -> None:
    """Attaches `__name__`, with `__rname__` and `__iname__` if it is `reflected`."""

    def forward(self: Tensor, other: Any) -> Any:
        return fn(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    def backward(self: Tensor, other: Any) -> Any:
        return fn(other, self) if isinstance(other, _OPERANDS) else NotImplemented

    setattr(Tensor, f"__{name}__", forward)
    if reflected:
        setattr(Tensor, f"__r{name}__", backward)
        if hasattr(Tensor, f"{fn.__name__}_"):
            setattr(Tensor, f"__i{name}__", getattr(Tensor, f"{fn.__name__}_"))


def check_tensor(name: str, *values: Any) -> None:
    for value in values:
        if not isinstance(value, Tensor):
            raise TypeError(f"{name}(): expected a Tensor, not {type(value).__name__}")
