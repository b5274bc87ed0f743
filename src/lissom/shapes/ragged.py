"""Ragged sizes: a dimension whose length depends on the index along dimension 0, or for a nested one, on the
indices along the first few dimensions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.shapes import algebra, memo
from lissom.shapes.algebra import Poly, Symbol
from lissom.shapes.symint import settled
from lissom.shapes.traced import script_among

Table = NDArray[np.int64]

MOST = 1 << 62  # elements
_SHORT = 6  # on rows of fewer elements, a loop over each row is slower than a running sum

_depth = operator.attrgetter("depth")
_RULES: list[Callable[..., Any]] = []  # those that symbols have been derived by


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

    def times(self, other: Any) -> Any:
        """The size whose lengths are the products of both sizes' lengths."""
        return derive(product, self, other)

    def repeated(self, counts: Any) -> Any:
        """The size that has each of these lengths `counts` times."""
        return derive(np.repeat, self, counts)

    def blocks(self, size: int) -> Any:
        """The size that counts each row's blocks of `size` elements."""
        return derive(_blocks, self, size)

    def within(self, outer: Any) -> Any:
        """These lengths as one for each element of `outer`, or for each row of the batch given None."""
        raise NotImplementedError


class Ragged(RaggedSize):
    """Known row lengths. Two ragged sizes are equal when their lengths are."""

    __slots__ = ("_bytes", "_hash", "_offsets", "lengths", "on_device", "shortest")

    def __new__(cls, *args: Any) -> Any:
        script = memo.TRACES and script_among(*args)
        return script.apply(cls, *args) if script else object.__new__(cls)

    def __init__(self, table: Table, are_offsets: bool = False) -> None:
        """From a copy of the lengths, or of the offsets between which the rows lie."""
        self._offsets: Table | None = None
        if are_offsets:
            self._offsets = offsets = np.empty(len(table) + 1, np.int64)
            offsets[:-1] = table
            if first := offsets.item(0):
                offsets[:-1] -= first
            offsets[-1] = total = offsets.item(-2)
        self.lengths = lengths = offsets[1:-1] - offsets[:-2] if are_offsets else table.copy()
        self.rows = rows = len(lengths)
        if rows <= 24:  # NumPy's reductions cost a microsecond each
            few = sorted(lengths.tolist()) or [0]
            self.total, self.longest, self.shortest = sum(few), few[-1], few[0]
        else:
            self.total = total if are_offsets else int(np.add.reduce(lengths))
            self.longest, self.shortest = lengths.item(lengths.argmax()), lengths.item(lengths.argmin())
        lengths.setflags(write=False)  # not before: `argmax` copies a read-only array
        head = (lengths if rows <= 64 else lengths[:64]).tobytes()
        self._hash = hash((head, rows, self.total))
        self._bytes = head if rows <= 64 else None
        self.on_device: dict[Any, Any] = {}  # the tables below, as back ends hold them
        memo.charge(self.rows)

    def offsets(self) -> Table:
        """Where each row starts when packed, then the total."""
        return self.table("offsets")[:-1]

    def row_of(self) -> Table:
        """The row of each packed position."""
        return self.table("row_of")[:-1]

    def table(self, kind: str) -> Table:
        """`offsets` or `row_of` as kernels read it, with one entry to spare."""
        if kind == "offsets":
            if self._offsets is None:
                offsets = np.empty(self.rows + 2, np.int64)
                offsets[0], offsets[-1] = 0, self.total
                np.add.accumulate(self.lengths, out=offsets[1:-1])
                self._offsets = offsets
            return self._offsets
        memo.charge(self.total // 8)
        if self.total > _SHORT * self.rows:
            counts = self.lengths.copy()
            counts[-1] += 1
            return np.arange(self.rows).repeat(counts)
        beginning = np.bincount(self.offsets()[1:-1], minlength=self.total + 1)
        return np.add.accumulate(beginning, out=beginning)

    def row_name(self, row: int) -> str:
        """A row as messages name it: by its number, or if it is nested, by its indices."""
        size, path = self, []
        while size := size.outer:
            above = int(np.searchsorted(size.offsets(), row, "right")) - 1
            path.append(int(row - size.offsets()[above]))
            row = above
        return f"row {(int(row), *path[::-1]) if path else row}"

    def derived(self, rule: int, *args: Any) -> Ragged:
        """How a derived symbol's name spells `derive`."""
        return derive(_RULES[rule], *args)

    def within(self, outer: Ragged | None) -> Ragged:
        return self.flat if outer is None else Nested(outer, self.flat)

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Ragged):
            return self is other
        return other.outer is None and self._hash == other._hash and self._spelled() == other._spelled()

    def _spelled(self) -> bytes:
        if self._bytes is None:
            self._bytes = self.lengths.tobytes()
        return self._bytes

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return (Nested, (self.outer, self.flat)) if self.outer else (from_lengths, (self.lengths,))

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


_NO_ROWS = Ragged(np.zeros(0, np.int64))  # programs ask for the long rows of every batch
PLAIN = frozenset((int, Ragged))  # the classes of the usual sizes, which hot paths spell out


def derive(rule: Callable[..., Any], *args: Any) -> Any:
    """The size that `rule` makes of other sizes and ints. It gets a ragged size as its array of lengths, and
    an array that it gives becomes a ragged size, so one formula can serve dense and ragged dimensions.

    This is the only way from one ragged size to another, so that programs and traces can work them out again.
    It runs on symbols too. `rule` must be a function that lives as long as its module. Rules that take a
    nested size work row by row; give the others its `flat`.
    """
    if script := memo.TRACES and script_among(*args):
        return settled(script.apply(derive, rule, *args))
    key = (derive, rule, args)
    found = memo.MEMO.get(key)
    if found is not None:
        return found
    ragged = () if PLAIN.issuperset(map(type, args)) else [x for x in args if isinstance(x, RaggedSize)]
    if outer := ragged and max(ragged, key=_depth).outer:
        flat = [spread(arg, outer) if isinstance(arg, RaggedSize) else arg for arg in args]
        result = derive(rule, *flat)
        return result.within(outer) if isinstance(result, RaggedSize) else result
    if ragged and isinstance(ragged[0], RaggedSymbol):
        return ragged[0].derived(rule, args)
    result = rule(*[arg.lengths if isinstance(arg, Ragged) else arg for arg in args])
    if not isinstance(result, np.ndarray):
        return int(result) if isinstance(result, np.integer) else result
    return memo.remember(key, from_lengths(result)) if len(result) else _NO_ROWS


def minimum(a: Any, b: Any) -> Any:
    """For rules: it takes arrays of lengths, ints and symbols alike."""
    return np.minimum(a, b) if np.ndarray in (type(a), type(b)) else algebra.minimum(a, b)


def maximum(a: Any, b: Any) -> Any:
    return np.maximum(a, b) if np.ndarray in (type(a), type(b)) else algebra.maximum(a, b)


def from_lengths(lengths: NDArray[Any], name: str = "length") -> Ragged:
    """The size with these lengths, which are checked."""
    if script := memo.TRACES and script_among(lengths):  # which takes any `Ragged` to have passed the checks
        return script.apply(from_lengths, lengths, name)
    size = Ragged(lengths.astype(np.int64, copy=False))
    if size.shortest < 0:
        raise ValueError(f"row {lengths.argmin()} has the negative {name} {size.shortest}")
    if size.longest * size.rows > MOST and lengths.sum(dtype=np.float64) > MOST:
        raise ValueError(f"the sum of the {name}s overflows")
    return size


def product(a: Any, b: Any) -> Any:
    """A rule for `a * b` that cannot wrap around."""
    if np.ndarray in (type(a), type(b)) and np.multiply(a, b, dtype=np.float64).sum() > MOST:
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

    __slots__ = ("_derived", "generation", "name", "owner")

    def __init__(self, name: str, owner: Any) -> None:
        self.name = name
        self.owner = owner
        self._derived: dict[str, RaggedSymbol] = {}
        self.generation = 0  # how many derivations lie between it and the program's arguments
        self.rows, self.total, self.longest = (
            Symbol(f"{name}.{field}", owner=owner).poly for field in ("rows", "total", "longest")
        )

    def derived(self, rule: Callable[..., Any], args: tuple[Any, ...]) -> RaggedSymbol:
        owner = self.owner
        args = tuple(map(owner.resolve, args))
        if rule not in _RULES:
            _RULES.append(rule)
        parents = [arg for arg in args if isinstance(arg, RaggedSymbol)]
        name = f"{parents[0]}.derived({_RULES.index(rule)}, {', '.join(map(repr, args))})"
        size = parents[0]._derived.get(name)
        if size is None:
            size = parents[0]._derived[name] = owner.fresh(name, derive(rule, *map(owner.hint, args)))
            size.generation = 1 + max(parent.generation for parent in parents)
            for arg in args:
                if isinstance(arg, Poly):
                    owner.mentioned |= arg.free
            # The compiler asks for these when the guards are final, so no shape rule ties their rows.
            if rule in (product, _blocks, np.repeat):
                size.rows = args[1].total if rule is np.repeat else parents[0].rows
        return owner.resolve(size)

    def within(self, outer: RaggedSymbol | None) -> RaggedSymbol:
        return self.flat if outer is None else NestedSymbol(outer, self.flat)

    def __repr__(self) -> str:
        return self.name


class NestedSymbol(_Nesting, RaggedSymbol):
    """Shape rules run on these, but no back end meets one: see `graph/nesting.py`."""

    __slots__ = ("depth", "flat", "outer")
