"""What stands for a float, a ragged size or an array of lengths while `lissom.compile` traces."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np


class Traced:
    """It passes for its value. Arithmetic, attributes and NumPy's functions give more of its kind, which
    `shapes/traced.py` writes into the script. Whatever needs the value itself adds a guard."""

    __slots__ = ("_name", "_script", "_value")

    def __init__(self, script: Any, name: str, value: Any) -> None:
        self._script, self._name, self._value = script, name, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    @property
    def unsettled(self) -> bool:
        return self._script.open

    @property
    def _is_size(self) -> bool:
        return not isinstance(self._value, (float, np.ndarray))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._script.attribute(self, name)

    def __eq__(self, other: object) -> Any:
        if self._is_size and (self is other or not hasattr(other.__class__, "longest")):
            return self is other
        return _forward(operator.eq)(self, other)

    def __ne__(self, other: object) -> Any:
        return not self == other if self._is_size else _forward(operator.ne)(self, other)

    def __hash__(self) -> int:
        """Looking a shape up in a table must not tie it to its present lengths."""
        return id(self) if self._is_size and self._script.open else hash(self._script.pinned(self))

    def __bool__(self) -> bool:
        return self._is_size or self._script.apply(bool, self)

    def __len__(self) -> int:
        return operator.index(self._script.apply(len, self))

    def __iter__(self) -> Any:
        return iter(self._script.pinned(self))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._script.change(self, key, value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._script.pinned(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        if "out" in keywords or method == "at":  # it writes into an array that no replay has
            plain = [self._script.pinned(x) if type(x) is Traced else x for x in args]
            return getattr(ufunc, method)(*plain, **keywords)
        return self._script.apply(
            ufunc if method == "__call__" else getattr(ufunc, method), *args, **keywords
        )

    def __array_function__(self, function: Any, _: Any, args: Any, keywords: Any) -> Any:
        return self._script.apply(function, *args, **keywords)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return copy.copy, (self._script.pinned(self),)

    def __str__(self) -> str:
        return str(self._value if self._is_size else self._script.pinned(self))

    def __repr__(self) -> str:
        return repr(self._value if self._is_size else self._script.pinned(self))

    def __format__(self, spec: str) -> str:
        return format(self._value if self._is_size else self._script.pinned(self), spec)


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Traced, *args: Any) -> Any:
        if args and hasattr(args[0].__class__, "_read"):  # a tensor takes the number as it is
            return NotImplemented
        return self._script.apply(function, self, *args)

    return method


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: self._script.apply(function, other, self)


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self._script.pinned(self), *args)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(Traced, f"__{_name}__", _forward(getattr(operator, f"__{_name}__")))
    setattr(Traced, f"__r{_name}__", _reflected(getattr(operator, f"__{_name}__")))
for _name in ("lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "getitem"):
    setattr(Traced, f"__{_name}__", _forward(getattr(operator, _name)))
for _function in (round, divmod):
    setattr(Traced, f"__{_function.__name__}__", _forward(_function))
for _pin in (float, int, complex, math.floor, math.ceil, math.trunc):
    setattr(Traced, f"__{_pin.__name__}__", _pinning(_pin))
setattr(Traced, "__rdivmod__", _reflected(divmod))  # noqa: B010
