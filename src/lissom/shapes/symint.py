"""Sizes that are not known yet: those that depend on values, and those that `lissom.compile` traces."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from lissom.shapes import algebra, memo
from lissom.shapes.algebra import Int, Substitution, Symbol
from lissom.shapes.proxy import Traced


class Count:
    """One unknown size. Until it is known it holds `node`, the 0-d value that `fetch` reads it from.

    Counts are told apart by their `source`, so that all selections by one mask have the same size.
    """

    __slots__ = ("__weakref__", "fetch", "node", "source", "symbol", "tied", "value")
    script = None

    def __init__(self, source: Any, node: Any, fetch: Callable[[Any], int], most: int | None = None) -> None:
        self.source, self.node, self.fetch = source, node, fetch
        self.symbol = Symbol("count", None if most is None else most + 1)
        self.value: int | None = None
        self.tied: frozenset[Any] = frozenset()  # a trace may give it a value in terms of these variables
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
        node = self.node  # another thread may resolve it at any moment
        return self.resolve(self.fetch(node)) if self.value is None else self.value

    def resolve(self, value: int) -> int:
        self.value = value
        memo.WAITING.pop(id(self.source), None)
        self.node = self.source = None
        return value


class SymInt:
    """An integer that may not be known yet: the length of `x[mask]`, or a size inside `lissom.compile`.

    `+ - * // %`, `sym_min` and `sym_max` keep it symbolic. Anything else that needs its value computes it, or
    inside `lissom.compile` adds a guard.
    """

    __slots__ = ("counts", "formula")

    def __init__(self, formula: Int, counts: frozenset[Any] = frozenset()) -> None:
        self.formula, self.counts = formula, counts

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Code that asks `isinstance(size, int)` must go the same way as if the size were known."""
        return int

    def _reduced(self) -> Int:
        """The formula with the counts that are known by now put in."""
        for count in self.counts:
            if count.value is not None:
                formula = Substitution({count.symbol: count.value})(self.formula)
                self.formula, self.counts = formula, _used(self.counts | count.tied, formula)
                return self._reduced()
        return self.formula

    @property
    def script(self) -> Any:
        """The trace's script, if the value is symbolic and depends on no tensor's values."""
        self._reduced()
        scripts = {count.script for count in self.counts}
        return scripts.pop() if len(scripts) == 1 else None

    @property
    def is_size(self) -> bool:
        """False if it stands for a number that Python gave, which must behave as that number in every way."""
        return all(count.symbol.low == 0 for count in self.counts)

    def is_symbolic(self) -> bool:
        """Whether the value is still unknown."""
        return not isinstance(self._reduced(), int)

    unsettled = property(is_symbolic)

    def static_value(self) -> int:
        """The value, computed now if need be. Inside `lissom.compile` this adds a guard."""
        if self.is_symbolic():
            if self.script:
                return self.script.pinned(self)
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

    def __abs__(self) -> Any:
        return sym_max(self, -self)

    def __invert__(self) -> Any:
        return -self - 1

    def __repr__(self) -> str:
        if not (self.script and self.is_size):
            return repr(self.static_value())
        self.script.on_text()
        return repr(self.formula)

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


def _used(counts: frozenset[Count], formula: Int) -> frozenset[Count]:
    symbols = algebra.free(formula)
    return frozenset([count for count in counts if count.symbol in symbols])


def is_unknown(size: Any) -> bool:
    return type(size) in _KINDS and type(size._reduced()) is not int


def is_counted(size: Any) -> bool:
    """Whether a size depends on values that have not been computed. Asking of a traced one costs a guard."""
    return is_unknown(size) and not size.script


def is_unsettled(size: Any) -> bool:
    """`is_unknown`, for a size that may be ragged."""
    return type(size) is not int and (size._script.open if type(size) is Traced else is_unknown(size))


def settled(size: Any) -> Any:
    """`size` as shapes hold it: a plain int if it is known."""
    if type(size) not in _KINDS:
        return size._value if type(size) is Traced and not size._script.open else size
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
    return a is b or bool(_formula(a) == _formula(b))


def _formula(value: Any) -> Any:
    return value._reduced() if isinstance(value, SymInt) else value


def _plain(value: Any) -> Any:
    return value.static_value() if isinstance(value, SymInt) else value


def _beyond_algebra(function: Callable[..., Any], *args: Any) -> Any:
    """A trace notes the call for its replays. Any other size is computed."""
    if any(hasattr(type(arg), "_read") for arg in args):  # a tensor takes the size as it is
        return NotImplemented
    args = tuple([arg if type(arg) in _KINDS and arg.script else _plain(arg) for arg in args])
    script = next((arg.script for arg in args if type(arg) in _KINDS), None)
    if script and all(isinstance(arg, (int, float, complex, np.ndarray, np.generic)) for arg in args):
        return script.apply(function, *args)
    return function(*map(_plain, args))


def _combine(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if not (isinstance(a, int) and isinstance(b, int)):
        return _beyond_algebra(function, a, b)
    if function in (operator.floordiv, operator.mod) and not b:
        raise ZeroDivisionError("integer division or modulo by zero")
    formula = function(_formula(a), _formula(b))
    parts: list[Any] = [part for part in (a, b) if type(part) in _KINDS]
    counts = _used(parts[0].counts | parts[-1].counts, formula)
    if all(type(part) is Unknown for part in parts):
        return Unknown(formula, counts) if counts else formula
    return SymInt(formula, counts)


def sym_min(a: Any, b: Any) -> Any:
    """The smaller of two numbers, without computing a symbolic one."""
    return _combine(algebra.minimum, a, b) if _any_symbolic(a, b) else min(a, b)


def sym_max(a: Any, b: Any) -> Any:
    """The larger of two numbers, without computing a symbolic one."""
    if type(a) is type(b) is int:  # strides ask this of every size
        return a if a >= b else b
    return _combine(algebra.maximum, a, b) if _any_symbolic(a, b) else max(a, b)


def _any_symbolic(a: Any, b: Any) -> bool:
    return (type(a) in _KINDS and isinstance(b, int)) or (type(b) in _KINDS and isinstance(a, int))


def _comparison(relation: Callable[[Any, Any], bool]) -> Callable[[SymInt, Any], Any]:
    def compare(self: SymInt, other: Any) -> Any:
        if not isinstance(other, int):
            return _beyond_algebra(relation, self, other) if isinstance(other, float) else NotImplemented
        a, b = self._reduced(), _formula(other)
        gap = a - b
        if isinstance(gap, int):
            return relation(gap, 0)
        low = 1 if algebra.never_negative(gap - 1) else 0 if algebra.never_negative(gap) else -1
        high = -1 if algebra.never_negative(-gap - 1) else 0 if algebra.never_negative(-gap) else 1
        answers = {relation(sign, 0) for sign in range(low, high + 1)}
        if len(answers) == 1:
            return answers.pop()
        script = SymInt(a, self.counts | getattr(other, "counts", self.counts)).script
        if not script:
            return relation(self.static_value(), _plain(other))
        if relation(-1, 0) == relation(1, 0):
            return script.decide(a, "==", b) == relation(0, 0)
        if relation(0, 0) == relation(1, 0):
            return script.decide(a, "<", b) == relation(-1, 0)
        return script.decide(b, "<", a) == relation(1, 0)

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
    _attach(_name, functools.partial(_beyond_algebra, getattr(operator, f"__{_name}__")))
_attach("divmod", functools.partial(_beyond_algebra, divmod))
for _name in ("float", "round", "floor", "ceil", "trunc", "format"):
    setattr(SymInt, f"__{_name}__", _computing(getattr(int, f"__{_name}__")))
