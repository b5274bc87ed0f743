"""Gives an op its forms: function, `out=`, method, in-place method, operators and other names."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from lissom.handles.diverting import NotDense, divert_function
from lissom.handles.tensor import Tensor
from lissom.handles.writes import check_overlap, write
from lissom.shapes import dtypes

FUNCTIONS: dict[str, Any] = {}  # what `lissom` exports

_OPERANDS = (Tensor, int, float, complex, np.ndarray, np.generic)
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def utility[F: Callable[..., Any]](value: F) -> F:
    """Exports a class, or a function that makes no tensor, as `lissom.<name>`."""
    FUNCTIONS[value.__name__] = value
    return value


def function[F: Callable[..., Any]](fn: F) -> F:
    """Exports `fn` as `lissom.<name>`, which also takes `out=` unless `fn` has that parameter itself."""
    code = getattr(inspect.unwrap(fn), "__code__", None)
    if code is None or "out" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        return utility(fn)

    @functools.wraps(fn)
    def exported(*args: Any, **keywords: Any) -> Any:
        out = None
        try:
            if not keywords:
                return fn(*args)
            out = keywords.pop("out", None)
            return fn(*args, **keywords) if out is None else _call_into(out, fn, args, keywords)
        except NotDense:
            result = divert_function(fn.__name__, args, keywords)
            return result if out is None else write_out(out, result)

    exported.__module__, exported.__qualname__ = "lissom", fn.__name__  # where pickle looks for it
    utility(exported)
    return fn


def _call_into(out: Any, fn: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if isinstance(out, Tensor):
        for other in args:
            if isinstance(other, Tensor) and other._type.shape == out._type.shape:
                check_overlap(out, other)
        # Factories, and reductions that take a dtype, work in that of `out`.
        parameters = inspect.signature(fn).parameters
        for name in ("dtype", "device"):
            taken = name in list(parameters)[len(args) :] or "options" in parameters
            if taken and keywords.get(name) is None:
                keywords[name] = getattr(out, name)
    return write_out(out, fn(*args, **keywords))


def write_out(out: Any, result: Any) -> Any:
    """Writes a result, or a tuple of them, into `out`, which is resized to fit."""
    if isinstance(result, (tuple, list)):
        if not isinstance(out, (tuple, list)) or len(out) != len(result):
            raise TypeError(f"out must be a tuple of {len(result)} tensors")
        written = tuple(map(write_out, out, result))
        return type(result)(*written) if hasattr(result, "_fields") else written
    if not isinstance(out, Tensor) or not isinstance(result, Tensor):
        raise TypeError(f"out must be a Tensor and so must the result, but out is a {type(out).__name__}")
    if out.device is not result.device:
        raise RuntimeError(
            f"Expected out tensor to have device {result.device}, but got {out.device} instead"
        )
    _check_cast(result, out)
    if out._type.shape != result._type.shape:
        if out.numel():
            warnings.warn(
                f"An output with one or more elements was resized since it had shape {list(out.shape)}, "
                f"which does not match the required output shape {list(result.shape)}.",
                stacklevel=4,
            )
        out.resize_(result.shape)
    return write(out, result)


def attach(name: str, value: Any) -> None:
    setattr(Tensor, name, value)


def method[F: Callable[..., Any]](fn: F) -> F:
    """Attaches `fn` as `Tensor.<name>`."""
    attach(fn.__name__, fn)
    return fn


def public[F: Callable[..., Any]](fn: F) -> F:
    """Both of the above."""
    return method(function(fn))


def numpy_names[F: Callable[..., Any]](fn: F) -> F:
    """For an op that takes dimensions: it also accepts `axis=`, `keepdims=` and dimension names."""

    @functools.wraps(fn)
    def renaming(*args: Any, **keywords: Any) -> Any:
        if keywords and not keywords.keys().isdisjoint(_NUMPY_NAMES):
            keywords = {_NUMPY_NAMES.get(name, name): value for name, value in keywords.items()}
        if args and getattr(args[0], "_names", None):
            return args[0]._call_with_names(fn, args[1:], keywords)
        return fn(*args, **keywords)

    return renaming  # type: ignore[return-value]


def _check_cast(result: Tensor, target: Tensor) -> None:
    if not dtypes.can_cast(result.dtype, target.dtype):
        raise RuntimeError(
            f"result type {result.dtype} can't be cast to the desired output type {target.dtype}"
        )


def write_result(target: Tensor, result: Tensor) -> Tensor:
    """Writes an op's result into its first operand."""
    _check_cast(result, target)
    if result._type.shape != target._type.shape:
        raise RuntimeError(
            f"output with shape {list(target.shape)} doesn't match the broadcast shape {list(result.shape)}"
        )
    return write(target, result)


def in_place[F: Callable[..., Any]](fn: F) -> F:
    """Attaches `Tensor.<name>_`."""

    def updating(self: Tensor, *args: Any, **keywords: Any) -> Tensor:
        for other in args:
            check_overlap(self, other)
        return write_result(self, fn(self, *args, **keywords))

    updating.__name__ = updating.__qualname__ = f"{fn.__name__}_"
    updating.__doc__ = f"`{fn.__name__}`, in place."
    method(updating)
    return fn


def also_named(name: str, *others: str) -> None:
    """Gives every form that the op `name` has these other names too."""
    for other in others:
        if name in FUNCTIONS:
            FUNCTIONS[other] = FUNCTIONS[name]
        for suffix in ("", "_"):
            if hasattr(Tensor, name + suffix):
                attach(other + suffix, getattr(Tensor, name + suffix))


def operator(symbol: str, fn: Callable[..., Tensor], reflected: bool = True) -> None:
    """Attaches `fn` as `__symbol__`, with `__rsymbol__` and `__isymbol__` if it is `reflected`."""

    def forward(a: Any, b: Any) -> Any:
        known = type(a) is type(b) is Tensor or (is_operand(a) and is_operand(b))
        return fn(a, b) if known else NotImplemented

    attach_operator(symbol, fn.__name__, forward, reflected)


def attach_operator(
    symbol: str, name: str, forward: Callable[[Any, Any], Any], reflected: bool = True
) -> None:
    """The same for the op `name`, given a function that answers `NotImplemented` by itself."""
    attach(f"__{symbol}__", forward)
    if reflected:
        attach(f"__r{symbol}__", lambda self, other: forward(other, self))
        if hasattr(Tensor, f"{name}_"):
            attach(f"__i{symbol}__", getattr(Tensor, f"{name}_"))


def is_operand(value: Any) -> bool:
    return isinstance(value, _OPERANDS) or hasattr(type(value), "__index__")


def check_tensor(name: str, *values: Any) -> None:
    for value in values:
        if not isinstance(value, Tensor):
            raise TypeError(f"{name}(): expected a Tensor, not {type(value).__name__}")
