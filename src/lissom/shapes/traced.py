"""Numbers and ragged sizes while `lissom.compile` traces. Each has a present value, which answers questions,
and a name in a script, whose lines work it out again for the next call and check that the answers hold."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from lissom.shapes import algebra, memo
from lissom.shapes.algebra import Int, Substitution, Symbol
from lissom.shapes.proxy import Traced
from lissom.shapes.symint import SymInt, Unknown, settled, shown

_LITERALS = (bool, int, type(None))


def current_trace() -> Any:
    """The trace that this thread is making, if any. Hot paths test `memo.TRACES` first."""
    return memo.TRACES.get(threading.get_ident())


def same(a: Any, b: Any) -> bool:
    """Whether one plain value can stand for another. `==` would confuse 1 with 1.0, and 0.0 with -0.0."""
    if type(a) is not type(b):
        return False
    if isinstance(a, (np.ndarray, np.generic)):
        return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    return repr(a) == repr(b) if isinstance(a, (float, complex, range)) else bool(a == b)


class Variable:
    """An integer of a script, which a `SymInt` holds as it holds a `Count`. It gets a `value`, in terms of
    the variables in `tied`, once a guard leaves it no choice, and at the latest when the trace ends."""

    __slots__ = ("script", "symbol", "tied", "value")

    def __init__(self, script: Script, name: str, signed: bool) -> None:
        self.script, self.symbol = script, Symbol(name)
        self.value: Int | None = None
        self.tied: frozenset[Any] = frozenset()
        if signed:
            self.symbol.low = -math.inf

    @property
    def size(self) -> Unknown:
        return Unknown(self.symbol.poly, frozenset((self,)))

    def compute(self) -> None:
        self.script.pinned(self.size)


class Script:
    """Straight-line Python. A line that returns or raises is a guard, and `about` says what it asked for."""

    def __init__(self, on_text: Callable[[], None]) -> None:
        self.open = True
        self.on_text = on_text  # called when a size is printed as its expression
        self.lines: list[str] = []
        self.about: list[str] = []
        self.names: dict[str, Any] = {"same": same}
        self.guards: dict[str, None] = {}  # those on sizes and numbers
        self.meanings: dict[str, str] = {}  # where each number comes from, in the user's terms
        self.hints: dict[Symbol, Any] = {}
        self.values: dict[str, Any] = {}  # the present ones, by the variables' names
        self._variables: dict[Symbol, Variable] = {}
        self._required: set[str] = set()
        self._constants: dict[int, str] = {}
        self._results: dict[str, Any] = {}
        self._numbers = itertools.count()
        self._sizes = itertools.count()

    def close(self) -> None:
        """From now on every number is just its present value."""
        self.open, self.on_text = False, lambda: None
        for symbol, variable in self._variables.items():
            variable.value, variable.tied = self.hints[symbol], frozenset()
        self._variables, self._results, self.values = {}, {}, {}

    # Writing lines

    def fresh(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self._sizes if prefix == 's' else self._numbers)}"

    def add(self, line: str, about: str = "") -> None:
        self.lines.append(line)
        self.about.append(about)

    def assign(self, expression: str, about: str = "") -> str:
        name = self.fresh()
        self.add(f"{name} = {expression}", about)
        return name

    def require(self, condition: str, about: str = "") -> None:
        if not about:
            self.guards[condition] = None
        if condition in self._required:
            return
        self._required.add(condition)
        self.add(f"if not ({condition}): return misses[{len(self.lines)}]", about or condition)

    def constant(self, value: Any) -> str:
        """Only numbers are spelled out, so that no text of the user's becomes code."""
        if type(value) in _LITERALS and (value is None or abs(value) < 1 << 64):
            return repr(value)
        if id(value) not in self._constants:
            self._constants[id(value)] = name = self.fresh("k")
            self.names[name] = value
        return self._constants[id(value)]

    def source(self, value: Any) -> str:
        """An expression that gives `value` in each replay."""
        kind = type(value)
        if kind is Traced:
            return value._name if value._script is self else self.constant(value._value)
        if kind is SymInt or kind is Unknown:
            return f"({value._reduced()!r})"
        if kind is tuple or kind is list:
            parts = "".join(f"{self.source(part)}, " for part in value)
            return f"({parts})" if kind is tuple else f"[{parts}]"
        if kind is slice:
            return f"slice{self.source((value.start, value.stop, value.step))}"
        if type(getattr(value, "outer", None)) is Traced:
            return f"{self.source(value.flat)}.within({self.source(value.outer)})"
        return self.constant(value.copy() if kind is np.ndarray else value)

    # Making and using traced values

    def variable(self, expression: str, value: Any, about: str = "", signed: bool = True) -> Any:
        """A stand-in for an int, a float, a ragged size or an array of lengths."""
        name = self.fresh("s" if type(value) is int else "v")
        self.add(f"{name} = {expression}", about or expression)
        self.meanings[name] = about or expression.removesuffix(".__index__()")
        self.values[name] = value
        if type(value) is not int:
            return Traced(self, name, value)
        variable = Variable(self, name, signed)
        self._variables[variable.symbol], self.hints[variable.symbol] = variable, value
        return variable.size

    def present(self, value: Any) -> Any:
        """The present value, with no guard."""
        kind = type(value)
        if kind is Traced:
            return value._value
        if kind is SymInt or kind is Unknown:
            if value.is_symbolic() and value.script is not self:
                return value if value.script else value.static_value()  # a later trace looks after its own
            return Substitution(self.hints)(value._reduced())
        if kind is slice:
            return slice(*self.present((value.start, value.stop, value.step)))
        return kind(map(self.present, value)) if kind is tuple or kind is list else value

    def pinned(self, value: Any) -> Any:
        """The present value, with a guard that it stays so."""
        present = self.present(value)
        if self.open and type(value) is Traced:
            self.require(f"same({value._name}, {self.constant(present)})")
        elif self.open:
            self.decide(value._reduced(), "==", present)
        return present

    def _pin_all(self, values: Any) -> None:
        for value in values:
            if type(value) in (tuple, list):
                self._pin_all(value)
            elif script_among(value):
                self.pinned(value)

    def decide(self, a: Int, relation: str, b: Int) -> bool:
        """Compares two formulas as they are now, and keeps the answer as a guard."""
        gap = a - b
        now = Substitution(self.hints)(gap)
        answer = now == 0 if relation == "==" else now < 0  # type: ignore[operator]
        if not isinstance(gap, int):
            self.require(f"{a!r} {relation if answer else '!=' if relation == '==' else '>='} {b!r}")
        if answer and relation == "==":
            for symbol in sorted(algebra.free(gap), key=lambda symbol: (symbol.low == 0, -symbol.serial)):
                slope = algebra.stride(gap, symbol)
                if slope in (1, -1):
                    variable = self._variables[symbol]
                    variable.value = symbol.poly - gap * slope
                    variable.tied = frozenset(map(self._variables.get, algebra.free(variable.value)))
                    break
        return answer

    def apply(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        """The result of a function that has no effects, which each replay will call again."""
        try:
            result = function(*self.present(args), **{key: self.present(x) for key, x in keywords.items()})
        except Exception:  # the caller may catch it, and then relies on its being raised
            self._pin_all((*args, *keywords.values()))
            raise
        if not self.open:
            return result
        parts = [*map(self.source, args), *(f"{key}={self.source(x)}" for key, x in keywords.items())]
        return self.traced(f"{self.constant(function)}({', '.join(parts)})", result)

    def traced(self, expression: str, value: Any, signed: bool = True) -> Any:
        """What stands for `value`, the result of `expression`."""
        if expression not in self._results:
            self._results[expression] = self._stand_in(expression, value, signed)
        return shown(settled(self._results[expression]))

    def _stand_in(self, expression: str, value: Any, signed: bool) -> Any:
        if type(value) is int or isinstance(value, np.integer):
            return self.variable(f"{expression}.__index__()", int(value), signed=signed)
        if isinstance(value, (float, np.ndarray)) or hasattr(value, "longest"):
            result = self.variable(expression, value)
            self.require(f"type({result._name}) is {self.constant(type(value))}", f"the type of {expression}")
            return result
        name = self.assign(expression, expression)
        if type(value) in (tuple, list):
            self.require(f"len({name}) == {len(value)}")
            return type(value)(
                [self.traced(f"{name}[{place}]", part, signed) for place, part in enumerate(value)]
            )
        test = f"{name} is None" if value is None else f"same({name}, {self.constant(value)})"
        self.require(test, f"{expression} is {value!r}")
        return value

    def attribute(self, owner: Traced, name: str) -> Any:
        value, expression = getattr(owner._value, name), f"{owner._name}.{name}"
        if not self.open:
            return value
        if callable(value):
            return functools.partial(self.apply, getattr(type(owner._value), name), owner)
        if value is owner._value:
            self.require(f"{expression} is {owner._name}", f"the depth of {owner._name}")
            return owner
        if name == "shape":
            return tuple(map(settled, self.traced(expression, value, signed=False)))
        if name in ("depth", "ndim"):
            self.require(f"{expression} == {value}", f"the depth of {owner._name}")
            return value
        return settled(self.traced(expression, value, signed=False))

    def change(self, owner: Traced, key: Any, value: Any) -> None:
        """`owner[key] = value`, for an array."""
        operator.setitem(*self.present((owner, key, value)))
        if self.open:
            self.add(f"{owner._name}[{self.source(key)}] = {self.source(value)}", "a write to lengths")
            self._results = {text: x for text, x in self._results.items() if owner._name not in text}


def script_among(*values: Any) -> Script | None:
    """The script that any of these, or of their parts, belongs to."""
    for value in values:
        kind = type(value)
        if kind is Traced:
            script = value._script if value._script.open else None
        elif kind is SymInt or kind is Unknown:
            script = value.script
        else:
            script = script_among(*value) if kind is tuple or kind is list else None
        if script:
            return script
    return None


def traceable(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, which has no effects. If an argument is traced, each replay calls it again."""
    script = memo.TRACES and script_among(*args)
    return script.apply(function, *args) if script else function(*args)
