"""Statements and kernels of the tile IR, which every compiled back end lowers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from lissom.compiler import expr
from lissom.compiler.expr import Array, Axis, Expr
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution, Symbol
from lissom.shapes.dtypes import dtype


@dataclass(frozen=True)
class Store:
    """`array[index] = value` at every point of the tile that `axes` span, in any order, where `mask` holds.

    An axis's extent may depend on those before it. `value` reads `array` at `index` only, if at all.
    With `how`, the old and the new value are combined by that primitive. If that is "fetch", nothing is
    written: it is a hint that these places, which need not exist, will be wanted soon.
    """

    array: Array
    axes: tuple[Axis, ...]
    index: tuple[Int, ...]
    value: Expr
    mask: Expr | None = None
    how: str | None = None

    def roots(self) -> list[Expr]:
        """Every expression that the statement evaluates, its indices and extents included."""
        indices = [*self.index, *(axis.extent for axis in self.axes)]
        return [self.value, *([self.mask] if self.mask else []), *map(expr.from_index, indices)]

    def substituted(self, substitution: Substitution) -> Store:
        axes = rebind(self.axes, substitution)
        index = tuple(map(substitution, self.index))
        mask = self.mask and expr.both(None, expr.substitute(self.mask, substitution))
        return Store(self.array, axes, index, expr.substitute(self.value, substitution), mask, self.how)


@dataclass(frozen=True)
class Loop:
    """Runs `body` for each value of `axis`, in order. Local arrays carry values from one turn to the next."""

    axis: Axis
    body: tuple[Statement, ...]


Statement = Store | Loop


@dataclass(frozen=True)
class Kernel:
    """One task for each point of `grid`, whose extents depend on sizes alone. Tasks share no local arrays,
    and may run in any order. `work` is about the number of arithmetic operations in all."""

    grid: tuple[Axis, ...]
    body: tuple[Statement, ...]
    work: Int
    # The same work in other tiles. The first whose number is positive runs instead.
    rather: tuple[tuple[Int, Kernel], ...] = ()


# In those numbers: how many other kernels like this one run at the same time.
TWINS = Symbol("twins")


def choice(options: Sequence[tuple[Int, Callable[[], Kernel]]], otherwise: Callable[[], Kernel]) -> Kernel:
    """A kernel that has the options as `rather`. Those that can never run are not made."""
    rather = []
    for when, make in options:
        if algebra.never_negative(when - 1):
            otherwise = make
            break
        if not algebra.never_negative(-when):
            rather.append((when, make()))
    return replace(otherwise(), rather=tuple(rather))


@dataclass(frozen=True)
class Target:
    """The tile sizes that suit a back end. They change speed, never meaning."""

    task: int  # elements that a task of a plain kernel should cover
    splits: int  # tasks to aim for when a long reduction has few outputs
    rows: int  # a matmul task's rows,
    columns: int  # its columns,
    panel: int  # how many of them one dot covers,
    depth: int  # and how far one dot runs along the inner dimension
    packs: bool  # whether weights are stored panel by panel
    queries: int  # an attention tile's queries and keys
    keys: int
    lanes: int = 1  # a narrower panel, or block of queries, is a multiple of this
    busy: int = 1  # tasks that keep the whole machine busy to the end
    # Whether the back end works on whole tiles at once, and itself feeds a dot along its inner dimension.
    whole_tiles: bool = False
    pairs: bool = False  # whether one instruction multiplies pairs of int16 and adds each pair up in int32
    # The same for groups of four bytes. "signed": as they are. "offset": the first operand's must be made
    # unsigned. "short": that too, and they are added up in int16, which needs a dot's promise of a `run`.
    bytes: str | None = None
    atomics: frozenset[tuple[str, dtype]] = (
        frozenset()
    )  # the `how` and dtype of stores whose points may collide


def rebind(axes: Iterable[Axis], substitution: Substitution) -> tuple[Axis, ...]:
    """`axes`, with new ones for those whose extents change. The substitution learns of them."""
    result = []
    for axis in axes:
        if axis not in substitution.values and substitution.touches(algebra.free(axis.extent)):
            substitution.values[axis] = Axis(substitution(axis.extent), axis.ragged).poly
        result.append(algebra.as_atom(substitution(axis.poly)))
    return tuple(result)  # type: ignore[arg-type]


def stores(body: Sequence[Statement]) -> Iterator[Store]:
    for statement in body:
        if isinstance(statement, Loop):
            yield from stores(statement.body)
        else:
            yield statement


def substituted(body: Sequence[Statement], substitution: Substitution) -> tuple[Statement, ...]:
    return tuple(
        Loop(rebind([part.axis], substitution)[0], substituted(part.body, substitution))
        if isinstance(part, Loop)
        else part.substituted(substitution)
        for part in body
    )


def loops(axes: Sequence[Axis], body: Sequence[Statement]) -> tuple[Statement, ...]:
    result = tuple(body)
    for axis in reversed(axes):
        result = (Loop(axis, result),)
    return result
