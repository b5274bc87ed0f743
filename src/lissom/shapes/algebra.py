"""Integer polynomials in normal form: the one spelling of symbolic sizes and of loop indices.

A polynomial's variables are atoms: symbols, or floor divisions, minima and maxima of other polynomials.
`a % b` is spelled `a - b * (a // b)`, so an index that is split and then recombined cancels by itself.
A polynomial with no atoms is always a plain `int`.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any

type Int = int | Poly
type Monomial = tuple[Atom, ...]
NOTHING: frozenset[Symbol] = frozenset()

_serials = itertools.count()


class Atom:
    """A factor that the algebra does not look into. `low` and `high` bound its value."""

    __slots__ = ("__weakref__", "free", "high", "low", "serial")

    def __init__(self, free: frozenset[Symbol], low: float, high: float) -> None:
        self.serial = next(_serials)
        self.free = free
        self.low = low
        self.high = high

    def __lt__(self, other: Atom) -> bool:
        return self.serial < other.serial

    @property
    def poly(self) -> Poly:
        return Poly((((self,), 1),))

    def replaced(self, substitution: Substitution) -> Int:
        raise NotImplementedError

    def render(self, name: Callable[[Any], str]) -> str:
        return name(self)


class Symbol(Atom):
    """A non-negative variable. A loop index stays below `extent`; a size's `owner` knows its value."""

    __slots__ = ("extent", "name", "owner")

    def __init__(self, name: str, extent: Int | None = None, owner: Any = None) -> None:
        super().__init__(NOTHING, 0, math.inf if extent is None else max(bounds(extent)[1] - 1, 0))
        self.free = frozenset((self,))
        self.name = name
        self.extent = extent
        self.owner = owner

    def replaced(self, substitution: Substitution) -> Int:
        return substitution.values[self]

    def __repr__(self) -> str:
        return self.name


class Call(Atom):
    """`a // b`, `min(a, b)` or `max(a, b)` that could not be simplified. Equal calls are the same object."""

    __slots__ = ("a", "b", "inner", "kind")

    def __init__(self, kind: str, a: Int, b: Int) -> None:
        (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
        if kind != "//":
            pick = min if kind == "min" else max
            low, high = pick(a_low, b_low), pick(a_high, b_high)
        elif a_low >= 0 and b_low >= 0:
            low, high = 0, a_high if a_high == math.inf else a_high // max(b_low, 1)
        else:
            low, high = -math.inf, math.inf
        super().__init__(free(a) | free(b), low, high)
        self.kind, self.a, self.b = kind, a, b
        self.inner = tuple(dict.fromkeys((*atoms(a), *atoms(b))))

    def replaced(self, substitution: Substitution) -> Int:
        function = {"//": floordiv, "min": minimum, "max": maximum}[self.kind]
        return function(substitution(self.a), substitution(self.b))

    def render(self, name: Callable[[Any], str]) -> str:
        a, b = render(self.a, name), render(self.b, name)
        if self.kind != "//":
            return f"{self.kind}({a}, {b})"
        return f"(({a}) // {b})" if isinstance(self.b, int) else f"(({a}) // (({b}) or 1))"


_calls: weakref.WeakValueDictionary[tuple[str, Int, Int], Call] = weakref.WeakValueDictionary()


def _call(kind: str, a: Int, b: Int) -> Poly:
    found = _calls.get((kind, a, b))
    if found is None:
        found = _calls[kind, a, b] = Call(kind, a, b)
    return found.poly


class Poly:
    """A sum of integer multiples of products of atoms. `==` compares spellings and assumes nothing."""

    __slots__ = ("_hash", "free", "terms")

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms = terms
        self._hash = hash(terms)
        symbols = NOTHING
        for monomial, _ in terms:
            for atom in monomial:
                symbols = symbols | atom.free if symbols else atom.free
        self.free = symbols

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __add__(self, other: Int) -> Int:
        if other == 0:
            return self
        total = dict(self.terms)
        for monomial, factor in terms(other):
            total[monomial] = total.get(monomial, 0) + factor
        return _normal(total)

    def __mul__(self, other: Int) -> Int:
        if isinstance(other, int):
            if other in (0, 1):
                return self if other else 0
            return Poly(tuple([(monomial, factor * other) for monomial, factor in self.terms]))
        total: dict[Monomial, int] = {}
        for left, a in self.terms:
            for right, b in other.terms:
                monomial = tuple(sorted(left + right))
                total[monomial] = total.get(monomial, 0) + a * b
        return _normal(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Int:
        return self * -1

    def __sub__(self, other: Int) -> Int:
        return self + other * -1

    def __rsub__(self, other: Int) -> Int:
        return self * -1 + other

    def __floordiv__(self, other: Int) -> Int:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Int) -> Int:
        return floordiv(other, self)

    def __mod__(self, other: Int) -> Int:
        return self - other * floordiv(self, other)

    def __rmod__(self, other: Int) -> Int:
        return other - self * floordiv(other, self)

    def __repr__(self) -> str:
        return render(self, repr)


def _normal(total: dict[Monomial, int]) -> Int:
    kept = [term for term in total.items() if term[1]]
    if len(kept) > 1:
        kept.sort()
    elif not kept or not kept[0][0]:
        return kept[0][1] if kept else 0
    return Poly(tuple(kept))


def terms(value: Int) -> tuple[tuple[Monomial, int], ...]:
    return value.terms if isinstance(value, Poly) else (((), value),)


def free(value: Int) -> frozenset[Symbol]:
    return value.free if isinstance(value, Poly) else NOTHING


def atoms(value: Int) -> Iterator[Atom]:
    """Every atom in `value`, those inside divisions, minima and maxima included."""
    for monomial, _ in terms(value):
        for atom in monomial:
            yield atom
            if isinstance(atom, Call):
                yield from atom.inner


def as_atom(value: Int) -> Atom | None:
    (monomial, factor), *rest = terms(value)
    return monomial[0] if not rest and factor == 1 and len(monomial) == 1 else None


def product(values: Any) -> Int:
    return math.prod(values)


def render(value: Int, name: Callable[[Any], str]) -> str:
    """`value` as a Python expression, with `name` naming its symbols. Division by zero counts as by one."""
    return spell(value, lambda atom: atom.render(name))


def spell(value: Int, name: Callable[[Any], str]) -> str:
    """`render`, with `name` naming all of the polynomial's atoms."""
    parts = []
    for monomial, factor in terms(value):
        factors = list(map(name, monomial))
        parts.append("*".join(factors if factor == 1 and factors else [str(factor), *factors]))
    return " + ".join(parts)


def stride(value: Int, atom: Atom) -> Int | None:
    """How much `value` grows when `atom` grows by one, or None if that depends on `atom`."""
    total: dict[Monomial, int] = {}
    for monomial, factor in terms(value):
        for other in monomial:
            if other is not atom and atom in other.free:
                return None
        if atom in monomial:
            if monomial.count(atom) > 1:
                return None
            total[tuple([other for other in monomial if other is not atom])] = factor
    return _normal(total)


class Substitution:
    """Replaces symbols by values, and remembers what it has already rewritten."""

    def __init__(self, values: dict[Symbol, Int]) -> None:
        self.values = values
        self.done: dict[Any, Any] = {}

    def touches(self, symbols: frozenset[Symbol]) -> bool:
        return not self.values.keys().isdisjoint(symbols)

    def __call__(self, value: Int) -> Int:
        if isinstance(value, int) or not self.touches(value.free):
            return value
        total: dict[Monomial, int] = {}
        for monomial, factor in value.terms:
            kept = tuple([atom for atom in monomial if not self.touches(atom.free)])
            term: Int = Poly(((kept, factor),)) if kept else factor
            for atom in monomial:
                if atom not in kept:
                    if atom not in self.done:
                        self.done[atom] = atom.replaced(self)
                    term = term * self.done[atom]
            for part, count in terms(term):
                total[part] = total.get(part, 0) + count
        return _normal(total)


def bounds(value: Int) -> tuple[float, float]:
    """The least and greatest value that the bounds of the atoms allow."""
    if isinstance(value, int):
        return value, value
    low: float = 0
    high: float = 0
    for monomial, factor in value.terms:
        ends: list[float] = [factor]
        for atom in monomial:
            ends = [a * b if a and b else 0 for a in (min(ends), max(ends)) for b in (atom.low, atom.high)]
        low, high = low + min(ends), high + max(ends)
    return low, high


def never_negative(value: Int, effort: int = 6) -> bool:
    """True if `value >= 0` can be proved. False means "no or unknown"."""
    low, high = bounds(value)
    if low >= 0 or high < 0 or not effort:
        return low >= 0
    # Replace one atom by a bound that can only lower the value. The newest goes first, as its bounds may
    # mention older atoms that then cancel.
    for atom in sorted({atom for monomial, _ in terms(value) for atom in monomial}, reverse=True):
        slope = stride(value, atom)
        if slope is None:
            continue
        falls, rises = bounds(slope)[1] <= 0, bounds(slope)[0] >= 0
        if isinstance(atom, Symbol) and atom.extent is not None and falls:
            limits = [atom.extent - 1]
        elif isinstance(atom, Call) and ((atom.kind == "min" and falls) or (atom.kind == "max" and rises)):
            limits = [atom.a, atom.b]
        else:
            continue
        return any(never_negative(value + slope * (limit - atom.poly), effort - 1) for limit in limits)
    return False


def within(index: Int, size: Int) -> bool:
    """True if `0 <= index < size` can be proved."""
    return never_negative(index) and never_negative(size - 1 - index)


def _divide(a: Int, b: Int) -> tuple[Int, Int]:
    """A quotient and a rest with `a == quotient * b + rest`, taking out what b's leading term divides."""
    lead, scale = max(terms(b), key=lambda term: len(term[0]))
    total: dict[Monomial, int] = {}
    for monomial, factor in terms(a):
        rest = list(monomial)
        if all(rest.count(atom) >= lead.count(atom) for atom in lead) and (
            not monomial or factor % scale == 0
        ):
            for atom in lead:
                rest.remove(atom)
            total[tuple(rest)] = factor // scale
    quotient = _normal(total)
    return quotient, a - quotient * b


def floordiv(a: Int, b: Int) -> Int:
    """`a // b` as Python rounds it. Index arithmetic only divides by zero in loops that never run, so any
    value will do there."""
    if isinstance(b, int):
        if b < 0:
            return floordiv(-a, -b)
        if isinstance(a, int) or b <= 1:
            return a // (b or 1) if isinstance(a, int) else a
    quotient, rest = _divide(a, b)
    if rest == 0 or within(rest, b):
        return quotient
    if len(terms(b)) > 1:
        return _call("//", a, b)
    if isinstance(b, int):
        for common in sorted({math.gcd(factor, b) for _, factor in terms(rest)} - {1, b}, reverse=True):
            coarse, fine = _divide(rest, common)  # (32*h + d) // 64 is h // 2 when d < 32
            if within(fine, common):
                return quotient + floordiv(coarse, b // common)
    return quotient + _call("//", rest, b)


def ceildiv(a: Int, b: Int) -> Int:
    return floordiv(a + b - 1, b)


def minimum(a: Int, b: Int) -> Int:
    if never_negative(b - a):
        return a
    return b if never_negative(a - b) else _call("min", a, b)


def maximum(a: Int, b: Int) -> Int:
    if never_negative(a - b):
        return a
    return b if never_negative(b - a) else _call("max", a, b)
