"""Sizes that depend on values which have not been computed yet."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from lissom.shapes import algebra, memo
from lissom.shapes.algebra import Int, Substitution, Symbol


class Count:
    """One unknown size. Until it is known it holds `node`, the 0-d value that `fetch` reads it from.

    Counts are told apart by their `source`, so that all selections by one mask have the same size.
    """

    __slots__ = ("__weakref__", "fetch", "node", "source", "symbol", "value")

    def __init__(self, source: Any, node: Any, fetch: Callable[[Any], int], most: int | None = None) -> None:
        self.source, self.node, self.fetch = source, node, fetch
        self.symbol = Symbol("count", None if most is None else most + 1)
        self.value: int | None = None
        key = id(source)
        memo.WAITING[key] = weakref.ref(self, lambda _: memo.WAITING.pop(key, None))

    @staticmethod
    def of(source: Any) -> Count | None:
        """The count of `source`, if one is still unknown."""
        reference = memo.WAITING.get(id(source))
        return reference() if reference else None

    @property
    def size(self) -> Unknown:
        return Unknown(self.symbol.poly, frozenset((self,)))

    def compute(self) -> int:
        node, source = self.node, self.source
        if self.value is None:
            self.value = self.fetch(node)
            memo.WAITING.pop(id(source), None)
            self.node = self.source = None
        return self.value


class SymInt:
    """An integer that may not have been computed yet, such as the length of `x[mask]`.

    `+ - * // %`, `sym_min` and `sym_max` keep it symbolic. Anything else that needs its value computes it.
    """

    __slots__ = ("counts", "formula")

    def __init__(self, formula: Int, counts: frozenset[Count] = frozenset()) -> None:
        self.formula, self.counts = formula, counts

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Code that asks `isinstance(size, int)` must go the same way as if the size were known."""
        return int

    def _reduced(self) -> Int:
        """The formula with the counts that are known by now put in."""
        known = {count.symbol: count.value for count in self.counts if count.value is not None}
        if known:
            counts = frozenset(count for count in self.counts if count.symbol not in known)
            self.formula, self.counts = Substitution(known)(self.formula), counts  # type: ignore[arg-type]
        return self.formula

    def is_symbolic(self) -> bool:
        """Whether the value is still unknown."""
        return not isinstance(self._reduced(), int)

    unsettled = property(is_symbolic)

    def static_value(self) -> int:
        """The value, computed now if need be."""
        if self.is_symbolic():
            for count in self.counts:
                count.compute()
        return self._reduced()  # type: ignore[return-value]

    __int__ = __index__ = static_value

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(self.static_value())

    def __neg__(self) -> Any:
        return _combine(operator.mul, self, -1)

    def __pos__(self) -> Any:
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.static_value(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (self.static_value(),)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(int, name):
            raise AttributeError(f"'SymInt' object has no attribute {name!r}")
        return getattr(self.static_value(), name)


class Unknown(SymInt):
    """A `SymInt` as shapes hold it. Looking a shape up in a table must not compute it."""

    __slots__ = ()

    def __hash__(self) -> int:
        return hash(self._reduced())


_KINDS = (SymInt, Unknown)


def is_unknown(size: Any) -> bool:
    return type(size) in _KINDS and size.is_symbolic()


def settled(size: Any) -> Any:
    """`size` as shapes hold it: a plain int if it is known."""
    if type(size) not in _KINDS:
        return size
    if not size.is_symbolic():
        return size.formula
    return size if type(size) is Unknown else Unknown(size.formula, size.counts)


def shown(size: Any) -> Any:
    """`size` as users get it."""
    if type(size) not in _KINDS:
        return size
    return SymInt(size.formula, size.counts) if size.is_symbolic() else size.formula


def surely_equal(a: Any, b: Any) -> bool:
    """Whether two sizes are known to be equal. It computes nothing, so False means "no or unknown"."""
    return bool(_formula(a) == _formula(b))


def _formula(value: Any) -> Any:
    return value._reduced() if isinstance(value, SymInt) else value


def _plain(value: Any) -> Any:
    return value.static_value() if isinstance(value, SymInt) else value


def _combine(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if hasattr(a, "_type") or hasattr(b, "_type"):  # a tensor takes the size as it is
        return NotImplemented
    if not (isinstance(a, int) and isinstance(b, int)):
        return function(_plain(a), _plain(b))
    if function in (operator.floordiv, operator.mod) and not b:
        raise ZeroDivisionError("integer division or modulo by zero")
    formula = function(_formula(a), _formula(b))
    parts: list[Any] = [part for part in (a, b) if type(part) in _KINDS]
    counts = frozenset(
        count for part in parts for count in part.counts if count.symbol in algebra.free(formula)
    )
    if all(type(part) is Unknown for part in parts):
        return Unknown(formula, counts) if counts else formula
    return SymInt(formula, counts)


def sym_min(a: Any, b: Any) -> Any:
    """The smaller of two numbers, without computing a symbolic one."""
    return _combine(algebra.minimum, a, b) if _any_symbolic(a, b) else min(a, b)


def sym_max(a: Any, b: Any) -> Any:
    """The larger of two numbers, without computing a symbolic one."""
    return _combine(algebra.maximum, a, b) if _any_symbolic(a, b) else max(a, b)


def _any_symbolic(a: Any, b: Any) -> bool:
    return (type(a) in _KINDS and isinstance(b, int)) or (type(b) in _KINDS and isinstance(a, int))


def _comparison(relation: Callable[[Any, Any], bool]) -> Callable[[SymInt, Any], Any]:
    def compare(self: SymInt, other: Any) -> Any:
        if not isinstance(other, int):
            return relation(self.static_value(), other) if isinstance(other, float) else NotImplemented
        gap = _formula(self) - _formula(other)
        low = 1 if algebra.never_negative(gap - 1) else 0 if algebra.never_negative(gap) else -1
        high = -1 if algebra.never_negative(-gap - 1) else 0 if algebra.never_negative(-gap) else 1
        answers = {relation(sign, 0) for sign in range(low, high + 1)}
        return answers.pop() if len(answers) == 1 else relation(self.static_value(), _plain(other))

    return compare


def _computing(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: function(*map(_plain, args))


def _attach(name: str, function: Callable[[Any, Any], Any]) -> None:
    setattr(SymInt, f"__{name}__", lambda self, other: function(self, other))
    setattr(SymInt, f"__r{name}__", lambda self, other: function(other, self))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(SymInt, f"__{_name}__", _comparison(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "floordiv", "mod"):
    _attach(_name, functools.partial(_combine, getattr(operator, _name)))
for _name in ("truediv", "pow", "lshift", "rshift", "and", "or", "xor"):
    _attach(_name, _computing(getattr(operator, f"__{_name}__")))
_attach("divmod", _computing(divmod))
for _name in ("float", "abs", "invert", "round", "floor", "ceil", "trunc", "repr", "format"):
    setattr(SymInt, f"__{_name}__", _computing(getattr(int, f"__{_name}__")))
