"""Sizes that a program counts for itself, so that it need not end where one is first needed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from lissom.graph.node import Node
from lissom.shapes import algebra
from lissom.shapes.algebra import Atom, Call, Int, Symbol

MODEST = 64 << 20  # bytes; a value that could need more is given room by a guess, not by its bound
SOME = 7919  # stands for a count while a program is built. No guard may rest on it


class NeedsCount(Exception):
    """The program cannot be built, or run, before one of its counts is known."""


class Unknowns(NamedTuple):
    """How the unknown sizes of a recorded graph follow from its counts."""

    counts: dict[str, Node]  # by name, the oldest first. Each is one of the outputs
    numbers: dict[str, Any]  # the other variables' present values, which become arguments
    formulas: dict[tuple[int, int], str]  # Python in those names, for each slot that mentions a count
    guesses: bool = False  # whether each count has a `room`, which is one of the numbers


class Count(NamedTuple):
    """If `most` is a guess, a program that counts more does nothing else, and must be given more room."""

    output: int
    most: Int
    is_guess: bool


def room(name: str) -> str:
    return f"room_{name}"


def ceiling(size: Int, counts: Mapping[Symbol, Count]) -> Int:
    """A size that mentions no count, and that this one never exceeds."""
    return _extreme(size, counts, True)


def _extreme(size: Int, counts: Mapping[Symbol, Count], high: bool) -> Int:
    if counts.keys().isdisjoint(algebra.free(size)):
        return size
    total: Int = 0
    for monomial, factor in algebra.terms(size):
        moves = any(not counts.keys().isdisjoint(atom.free) for atom in monomial)
        if moves and len(monomial) > 1 and any(atom.low < 0 for atom in monomial):
            raise NeedsCount
        total += algebra.product(_of_atom(atom, counts, high == (factor > 0)) for atom in monomial) * factor
    return total


def _of_atom(atom: Atom, counts: Mapping[Any, Count], high: bool) -> Int:
    if counts.keys().isdisjoint(atom.free):
        return atom.poly
    if atom in counts:
        return ceiling(counts[atom].most, counts) if high else 0
    if not isinstance(atom, Call):
        raise NeedsCount
    a = _extreme(atom.a, counts, high)
    if atom.kind != "//":
        return (algebra.minimum if atom.kind == "min" else algebra.maximum)(a, _extreme(atom.b, counts, high))
    if not algebra.never_negative(atom.b):
        raise NeedsCount
    if counts.keys().isdisjoint(algebra.free(atom.b)):
        return a // atom.b
    return algebra.maximum(a, 0) if high else algebra.minimum(a, 0)
