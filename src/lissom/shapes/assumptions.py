"""What a program takes for granted about its sizes."""

from __future__ import annotations

from typing import Any

from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Poly, Substitution, Symbol
from lissom.shapes.ragged import NestedSymbol, Ragged, RaggedSymbol


class Assumptions:
    """Owns a program's symbols. It answers questions about them from the sizes seen when the program was
    built, and keeps each answer as a guard: a line of Python that later sizes must satisfy."""

    def __init__(self) -> None:
        self.guards: dict[str, None] = {}
        self.seen: dict[Any, Any] = {}
        self.mentioned: set[Symbol] = set()  # in a derived size's name, so passed on even if tied
        self.counts: set[Symbol] = set()  # known only as the program runs, so no guard can mention them
        self.hopes: list[Int] = []  # what must not be negative, whatever those come to
        self._solved: dict[Symbol, Int] = {}
        self._same_ragged: dict[RaggedSymbol, RaggedSymbol] = {}

    @property
    def ties(self) -> int:
        return len(self._solved) + len(self._same_ragged)

    def fresh(self, name: str, value: int | Ragged) -> Poly | RaggedSymbol:
        if isinstance(value, int):
            symbol = Symbol(name, owner=self)
            self.seen[symbol] = value
            return symbol.poly
        if value.outer:
            outer, flat = (self.fresh(f"{name}.{part}", getattr(value, part)) for part in ("outer", "flat"))
            self.equate(outer.total, flat.rows)  # type: ignore[union-attr]
            return NestedSymbol(outer, flat)
        ragged = RaggedSymbol(name, self)
        self.seen[ragged] = value
        for field in ("rows", "total", "longest"):
            self.seen[algebra.as_atom(getattr(ragged, field))] = getattr(value, field)
        return ragged

    def hint(self, size: Any) -> Any:
        """The value that `size` has now. A choice that rests on it needs a guard of its own."""
        if isinstance(size, NestedSymbol):
            return self.hint(size.flat).within(self.hint(size.outer))
        return self.seen[size] if isinstance(size, RaggedSymbol) else Substitution(self.seen)(size)

    def resolve(self, size: Any) -> Any:
        """`size` in terms of the symbols that are still free."""
        if isinstance(size, NestedSymbol):
            return NestedSymbol(self.resolve(size.outer), self.resolve(size.flat))
        if isinstance(size, RaggedSymbol):
            while size in self._same_ragged:
                size = self._same_ragged[size]
            size.rows, size.total, size.longest = map(self.resolve, (size.rows, size.total, size.longest))
            return size
        while not self._solved.keys().isdisjoint(algebra.free(size)):
            size = Substitution(self._solved)(size)
        return size

    def equate(self, a: Any, b: Any) -> bool:
        """Ties `a` to `b` if they are equal now. A no adds no guard."""
        a, b = self.resolve(a), self.resolve(b)
        if a == b:
            return True
        if self.hint(a) != self.hint(b):
            return False
        if isinstance(a, NestedSymbol):
            return self.equate(a.outer, b.outer) and self.equate(a.flat, b.flat)
        if isinstance(a, RaggedSymbol):
            a, b = (b, a) if a.generation > b.generation else (a, b)
            self.guards[f"({a} is {b} or {a} == {b})"] = None
            self._same_ragged[b] = a
            return all(
                self.equate(getattr(a, field), getattr(b, field)) for field in ("rows", "total", "longest")
            )
        difference = a - b
        for count in sorted(self.counts & algebra.free(difference)):
            if (slope := algebra.stride(difference, count)) is not None:
                return self.equate(slope, 0) and self.equate(difference - slope * count.poly, 0)
        self.guards[f"{a} == {b}"] = None
        for symbol in sorted(algebra.free(difference), reverse=True):
            slope = algebra.stride(difference, symbol)
            if slope in (1, -1):
                self._solved[symbol] = symbol.poly - difference * slope
                return True
        if 1 in (a, b):  # broadcasting is known by a plain 1
            for symbol in sorted(algebra.free(difference)):
                self.equate(symbol.poly, self.seen[symbol])
        return True

    def decide(self, value: Int, relation: str) -> bool:
        """Whether `value >= 0` or `value == 0`, with a guard for either answer."""
        value = self.resolve(value)
        answer = self.hint(value) >= 0 if relation == ">=" else self.hint(value) == 0
        if relation == ">=" and not self.counts.isdisjoint(algebra.free(value)):
            self.hopes.append(value if answer else -value - 1)
        elif isinstance(value, Poly):
            self.guards[f"{'' if answer else 'not '}{value} {relation} 0"] = None
        return answer
