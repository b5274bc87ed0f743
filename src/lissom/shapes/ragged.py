"""Ragged sizes: a dimension whose length depends on the index along dimension 0, or for a nested one, on the
indices along the first few dimensions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.shapes import memo
from lissom.shapes.algebra import Int, Symbol

Table = NDArray[np.int64]

MOST = 1 << 62  # elements


class RaggedSize:
    """What shape rules and the compiler need of a ragged size, known or symbolic."""

    __slots__ = ("longest", "rows", "total")
    rows: Any
    total: Any
    longest: Any
    outer: Any = None  # of a nested size: the ragged size that it has a length for each element of
    depth = 1  # how many leading dimensions the length depends on

    @property
    def flat(self) -> Any:
        """The same lengths as the rows of one batch."""
        return self

    def times(self, other: Any) -> RaggedSize:
        """The size whose lengths are the products of both sizes' lengths."""
        raise NotImplementedError

    def repeated(self, counts: Any) -> RaggedSize:
        """The size that has each of these lengths `counts` times."""
        raise NotImplementedError

    def within(self, outer: Any) -> Any:
        """These lengths as one for each element of `outer`, or for each row of the batch given None."""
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

    def row_name(self, row: int) -> str:
        """A row as messages name it: by its number, or if it is nested, by its indices."""
        size, path = self, []
        while size := size.outer:
            above = int(np.searchsorted(size.offsets(), row, "right")) - 1
            path.append(int(row - size.offsets()[above]))
            row = above
        return f"row {(int(row), *path[::-1]) if path else row}"

    def times(self, other: Ragged) -> Ragged:
        return derive(product, self, other)

    def repeated(self, counts: Ragged) -> Ragged:
        return derive(np.repeat, self, counts)

    def blocks(self, size: int) -> Ragged:
        """The size that counts each row's blocks of `size` elements."""
        return derive(_blocks, self, size)

    def within(self, outer: Ragged | None) -> Ragged:
        return self.flat if outer is None else Nested(outer, self.flat)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Ragged) and self._bytes == other._bytes and other.outer is None
        )

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return "ragged"


class _Nesting:
    """A pair of sizes that answers for the inner one. Its `rows` are the elements of `outer`."""

    __slots__ = ()
    outer: Any
    flat: Any

    def __init__(self, outer: Any, flat: Any) -> None:
        self.outer, self.flat, self.depth = outer, flat, outer.depth + 1  # type: ignore[misc]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "flat"), name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Nesting) and (self.outer, self.flat) == (other.outer, other.flat)

    def __hash__(self) -> int:
        return hash((self.outer, self.flat))


class Nested(_Nesting, Ragged):
    """Known lengths, one for each element of another ragged size: the tokens of a document's sentences."""

    __slots__ = ("depth", "flat", "outer")


def derive(rule: Callable[..., Any], *args: Any) -> Any:
    """The size that `rule` makes of other sizes and ints. It gets a ragged size as its array of lengths, and
    an array that it gives becomes a ragged size, so one formula can serve dense and ragged dimensions.

    This is the only way from one ragged size to another, so that a trace can work them out again. An op calls
    it as it is recorded, with a function that lives as long as its module, and puts the result in its
    `sizes`. Rules that take a nested size work row by row; give the others its `flat`.
    """
    key = (derive, rule, args)
    found = memo.MEMO.get(key)
    if found is not None:
        return found
    nested = max((arg for arg in args if isinstance(arg, Nested)), key=lambda arg: arg.depth, default=None)
    if nested:
        flat = [spread(arg, nested.outer) if isinstance(arg, Ragged) else arg for arg in args]
        return derive(rule, *flat).within(nested.outer)
    result = rule(*[arg.lengths if isinstance(arg, Ragged) else arg for arg in args])
    if not isinstance(result, np.ndarray):
        return int(result) if isinstance(result, np.integer) else result
    return memo.remember(key, from_lengths(result))


def from_lengths(lengths: NDArray[Any], name: str = "length") -> Ragged:
    """The size with these lengths, which are checked."""
    size = Ragged(lengths.astype(np.int64, copy=False))
    if size.shortest < 0:
        raise ValueError(f"row {lengths.argmin()} has the negative {name} {size.shortest}")
    if size.longest * size.rows > MOST and lengths.sum(dtype=np.float64) > MOST:
        raise ValueError(f"the sum of the {name}s overflows")
    return size


def product(a: Any, b: Any) -> Any:
    """A rule for `a * b` that cannot wrap around."""
    if np.multiply(a, b, dtype=np.float64).sum() > MOST:
        raise RuntimeError("the number of elements overflows")
    return a * b


def _blocks(lengths: Table, size: int) -> Table:
    return (lengths + (size - 1)) // size


def levels(size: Any) -> tuple[Any, ...]:
    """`size` and those that it is nested in, from the outermost, each flat. None has none."""
    return (*levels(size.outer), size.flat) if size else ()


def spread(size: Any, outer: Any) -> Any:
    """`size` as a flat one with a length for each element of `outer`, which is no less deep than its own."""
    result = size.flat
    for level in levels(outer)[size.depth - 1 :]:
        result = result.repeated(level)
    return result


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

    def _derive(self, method: str, arg: Any, rows: Int) -> RaggedSymbol:
        name = f"{self.name}.{method}({arg})"
        if name not in self._derived:
            if self.owner and not isinstance(arg, int):  # shape rules may ask about its total
                value = getattr(self.owner.hint(self), method)(self.owner.hint(arg))
                self._derived[name] = self.owner.fresh(name, value)
            else:
                self._derived[name] = RaggedSymbol(name)
        size = self._derived[name]
        size.rows = rows
        return size.owner.resolve(size) if size.owner else size

    def times(self, other: RaggedSymbol) -> RaggedSymbol:
        return self._derive("times", other, self.rows)

    def repeated(self, counts: RaggedSymbol) -> RaggedSymbol:
        return self._derive("repeated", counts, counts.total)

    def blocks(self, size: int) -> RaggedSymbol:
        return self._derive("blocks", size, self.rows)

    def within(self, outer: RaggedSymbol | None) -> RaggedSymbol:
        return self.flat if outer is None else NestedSymbol(outer, self.flat)

    def __repr__(self) -> str:
        return self.name


class NestedSymbol(_Nesting, RaggedSymbol):
    """Shape rules run on these, but no back end meets one: see `graph/nesting.py`."""

    __slots__ = ("depth", "flat", "outer")
