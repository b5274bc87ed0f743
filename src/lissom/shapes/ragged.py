"""Ragged sizes: a dimension whose length depends on the index along dimension 0."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.shapes import memo
from lissom.shapes.algebra import Int, Symbol

Table = NDArray[np.int64]


class RaggedSize:
    """What shape rules and the compiler need of a ragged size, known or symbolic."""

    __slots__ = ("longest", "rows", "total")
    rows: Any
    total: Any
    longest: Any

    def times(self, other: Any) -> RaggedSize:
        """The size whose lengths are the products of both sizes' lengths."""
        raise NotImplementedError


class Ragged(RaggedSize):
    """Known row lengths. Two ragged sizes are equal when their lengths are."""

    __slots__ = ("_bytes", "_hash", "_offsets", "lengths", "on_device", "shortest")

    def __init__(self, lengths: Table) -> None:
        self._bytes = lengths.tobytes()
        self.lengths: Table = np.frombuffer(self._bytes, np.int64)
        self.rows = len(lengths)
        if self.rows <= 64:  # NumPy's reductions cost microseconds each
            few = lengths.tolist()
            self.total, self.longest, self.shortest = sum(few), max(few, default=0), min(few, default=0)
        else:
            self.total, self.longest, self.shortest = (
                int(lengths.sum()),
                int(lengths.max()),
                int(lengths.min()),
            )
        self._hash = hash((self._bytes[:512], self.rows, self.total))
        self._offsets: Table | None = None
        self.on_device: dict[Any, Any] = {}  # the tables below, as back ends hold them
        memo.charge(self.rows + self.total // 8)

    def offsets(self) -> Table:
        """Where each row starts when packed, then the total."""
        if self._offsets is None:
            offsets = np.zeros(self.rows + 1, np.int64)
            np.add.accumulate(self.lengths, out=offsets[1:])
            self._offsets = offsets
        return self._offsets

    def row_of(self) -> Table:
        """The row of each packed position."""
        return np.arange(self.rows).repeat(self.lengths)

    def times(self, other: Ragged) -> Ragged:
        key = ("times", self, other)
        if key not in memo.MEMO and np.dot(self.lengths.astype(float), other.lengths.astype(float)) > 2.0**62:
            raise RuntimeError("the number of elements overflows")
        return memo.MEMO.get(key) or memo.remember(key, Ragged(self.lengths * other.lengths))

    def blocks(self, size: int) -> Ragged:
        """The size that counts each row's blocks of `size` elements."""
        key = ("blocks", self, size)
        return memo.MEMO.get(key) or memo.remember(key, Ragged((self.lengths + (size - 1)) // size))

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Ragged) and self._bytes == other._bytes)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return "ragged"


class RaggedSymbol(RaggedSize):
    """A ragged size of a program. Its name, like those of its symbols, is Python that gives its value."""

    __slots__ = ("_derived", "name", "owner")

    def __init__(self, name: str, owner: Any = None, rows: Int | None = None) -> None:
        self.name = name
        self.owner = owner
        self.rows = Symbol(f"{name}.rows", owner=owner).poly if rows is None else rows
        self.total = Symbol(f"{name}.total", owner=owner).poly
        self.longest = Symbol(f"{name}.longest", owner=owner).poly
        self._derived: dict[str, RaggedSymbol] = {}

    def _derive(self, call: str) -> RaggedSymbol:
        if call not in self._derived:
            self._derived[call] = RaggedSymbol(f"{self.name}.{call}", rows=self.rows)
        return self._derived[call]

    def times(self, other: RaggedSymbol) -> RaggedSymbol:
        return self._derive(f"times({other.name})")

    def blocks(self, size: int) -> RaggedSymbol:
        return self._derive(f"blocks({size})")

    def __repr__(self) -> str:
        return self.name
