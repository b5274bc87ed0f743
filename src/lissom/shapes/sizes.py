"""Questions that shape rules ask of sizes. The same rule runs on ints and on symbols by asking them here."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lissom.shapes import algebra, memo
from lissom.shapes.algebra import Int, Poly
from lissom.shapes.ragged import MOST, PLAIN, Ragged, RaggedSize, RaggedSymbol, spread
from lissom.shapes.symint import SymInt, Unknown, settled, surely_equal

type Dim = Any  # an int, a Poly, a RaggedSize, or an Unknown, which acts as an int
type Shape = tuple[Dim, ...]


def as_size(value: Any) -> Dim:
    """A size that a user gave, as shapes hold it."""
    if type(value) is int or isinstance(value, Ragged):
        return value
    return settled(value) if isinstance(value, SymInt) else operator.index(value)


def same_shape(a: Shape, b: Shape) -> bool:
    """Whether two shapes are spelled alike. Unlike `==`, this never computes an unknown size."""
    if not memo.WAITING:
        return a == b
    return len(a) == len(b) and all(map(surely_equal, a, b))


def _owner(*sizes: Dim) -> Any:
    for size in sizes:
        if isinstance(size, RaggedSymbol):
            return size.owner
        if isinstance(size, Poly):
            return min(size.free).owner
    return None


def hint(size: Dim) -> Any:
    """The present value of a size, for checks and messages. Choices go through the other functions."""
    owner = _owner(size)
    return owner.hint(size) if owner else size


def equal(a: Dim, b: Dim) -> bool:
    """Whether two sizes are equal. A yes ties symbols together, so ask only where an op demands it."""
    if a == b:
        return True
    owner = _owner(a, b)
    return bool(owner) and is_ragged(a) == is_ragged(b) and owner.equate(a, b)


def at_least(a: Int, b: Int) -> bool:
    difference = a - b
    if isinstance(difference, int):
        return difference >= 0
    return algebra.never_negative(difference) or _owner(difference).decide(difference, ">=")


def is_ragged(size: Dim) -> bool:
    return isinstance(size, RaggedSize)


def longest(size: Dim) -> Any:
    """The greatest extent that a dimension has in any row."""
    return size.longest if isinstance(size, RaggedSize) else size


def check_room(size: Dim, needed: int, error: type[Exception], message: str) -> None:
    """Refuses a known ragged size with a row shorter than `needed`. The row's name is added to `message`."""
    if isinstance(size, Ragged) and size.rows and size.shortest < needed:
        row = int(np.argmax(size.lengths < min(needed, MOST)))
        raise error(f"{message} {size.row_name(row)}, whose length is {size.lengths[row]}")


def batch_rank(shape: Sequence[Dim]) -> int:
    """How many leading dimensions ragged lengths depend on: 0 if dense, 1 if ragged, more if nested. No op
    can run along one of these alone, as the rows that it would meet differ in shape."""
    rank = 0
    for size in shape:  # these loops are quicker than comprehensions, and each new batch runs them often
        if type(size) is not int and isinstance(size, RaggedSize) and size.depth > rank:
            rank = size.depth
    return rank


def ragged_dims(shape: Sequence[Dim]) -> tuple[int, ...]:
    dims: tuple[int, ...] = ()
    for dim, size in enumerate(shape):
        if type(size) is not int and isinstance(size, RaggedSize):
            dims += (dim,)
    return dims


def depths(values: Sequence[Dim]) -> tuple[int, ...]:
    """How many dimensions each size depends on."""
    found: tuple[int, ...] = ()
    for size in values:
        found += (size.depth,) if type(size) is not int and isinstance(size, RaggedSize) else (0,)
    return found


def nesting(shape: Sequence[Dim]) -> Any:
    """The innermost ragged size that another in `shape` is nested in, or None."""
    found = None
    for size in shape:
        if isinstance(size, RaggedSize) and size.depth > (found.depth + 1 if found else 1):
            found = size.outer
    return found


def leading(outer: Any) -> Shape:
    """The batch, the sizes that `outer` is nested in, and itself."""
    return (*leading(outer.outer), outer) if outer.outer else (outer.rows, outer)


def flattened(shape: Sequence[Dim], outer: Any) -> Shape:
    """`shape` with the elements of `outer` as its batch. Ones keep the other dimensions in their places."""
    if outer is None:
        return tuple(shape)
    rest = [spread(size, outer) if is_ragged(size) else size for size in shape[outer.depth + 1 :]]
    return (outer.total, *[1] * outer.depth, *rest)


def _check_nested(name: str, shape: Sequence[Dim]) -> None:
    for dim, size in enumerate(shape):
        if (
            is_ragged(size)
            and size.outer
            and not (dim >= size.depth and equal(shape[size.depth - 1], size.outer))
        ):
            raise RuntimeError(
                f"{name}a nested ragged dimension's lengths depend on the first {size.depth} dimensions, "
                f"which must stay whole and in their places, unlike in shape {tuple(shape)}; use values(), "
                "flatten() or to_padded_tensor() first"
            )


def joint(shape: Sequence[Dim]) -> Any:
    """The flat ragged size whose lengths are the products of the innermost ones in `shape`."""
    outer = nesting(shape)
    if outer:
        _check_nested("", shape)
        shape = flattened(shape, outer)
    result, *others = (size for size in shape if isinstance(size, RaggedSize))
    for other in others:
        result = result.times(other)
    return result


def numel(shape: Sequence[Dim]) -> Any:
    if not ragged_dims(shape):
        return algebra.product(shape)
    return joint(shape).total * algebra.product(size for size in shape[1:] if not is_ragged(size))


def storage_order(shape: Sequence[Dim]) -> tuple[int, ...]:
    """The dimensions from outermost to innermost in memory. Ragged ones come straight after the batch, so
    that both together act as one dense dimension."""
    ragged = ragged_dims(shape)
    if not ragged:
        return tuple(range(len(shape)))
    return (0, *ragged, *(dim for dim in range(1, len(shape)) if dim not in ragged))


def wrap_dim(dim: Any, rank: int) -> int:
    """A dimension's number from the front. A 0-d tensor accepts 0 and -1."""
    dim, limit = operator.index(dim), rank or 1
    if not -limit <= dim < limit:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-limit}, {limit - 1}], but got {dim})"
        )
    return dim % limit


def mismatch(a: Dim, b: Dim) -> str:
    """How two sizes differ, naming the first row that does if either is ragged."""
    a, b = hint(a), hint(b)
    if not (isinstance(a, Ragged) or isinstance(b, Ragged)):
        return f"sizes {a} and {b} differ"
    if isinstance(a, Ragged) and isinstance(b, Ragged):
        if a.depth != b.depth:
            return f"the lengths of one depend on {a.depth} dimensions, and those of the other on {b.depth}"
        if a.outer != b.outer:
            return mismatch(a.outer, b.outer)
        if a.rows != b.rows:
            return f"one has {a.rows} rows and the other {b.rows}"
    left, right = np.broadcast_arrays(
        *(size.lengths if isinstance(size, Ragged) else size for size in (a, b))
    )
    row = int(np.argmax(left != right))
    name = (a if isinstance(a, Ragged) else b).row_name(row)
    return f"{name} has length {left[row]} in one and {right[row]} in the other"


def common(a: Dim, b: Dim) -> Dim | None:
    """The size that both have, or None. A dense size matches a ragged one whose rows all have that length,
    and likewise a ragged size matches one that is nested deeper."""
    if a is b:
        return a
    if is_ragged(a) and is_ragged(b) and a.depth != b.depth:
        deep, shallow = (a, b) if a.depth > b.depth else (b, a)
        alike = all(map(equal, leading(shallow)[:-1], leading(deep)))
        return deep if alike and equal(spread(shallow, deep.outer), deep.flat) else None
    if is_ragged(a) == is_ragged(b):
        return a if equal(a, b) else None
    ragged, dense = (a, b) if is_ragged(a) else (b, a)
    known, length = hint(ragged), hint(dense)
    if known.rows and not known.shortest == known.longest == length:
        return None
    if isinstance(ragged, RaggedSymbol):
        ragged.owner.guards[f"(not {ragged}.rows or {ragged}.shortest == {ragged}.longest == {dense})"] = None
    return ragged


def _broadcast_size(a: Dim, b: Dim) -> Dim | None:
    if type(a) is Unknown or type(b) is Unknown:
        if surely_equal(a, 1):
            return b
        if surely_equal(b, 1) or surely_equal(a, b):
            return a
        if memo.TRACES and is_ragged(a) == is_ragged(b) and a == b:  # the guard that most sizes will pass
            return a
    if a == 1 or b == 1:
        return b if a == 1 else a
    if is_ragged(a) == is_ragged(b) and equal(a, b):
        return a
    if equal(a, 1):
        return b
    return a if equal(b, 1) else common(a, b)


def broadcast(name: str, *shapes: Shape) -> Shape:
    """The shape that `shapes` broadcast to. `name` is the op's, for errors."""
    result = shapes[0]
    for shape in shapes[1:]:
        if not shape or shape is result:
            continue
        if not result or same_shape(shape, result):
            result = result or shape
            continue
        long, short = (result, shape) if len(result) >= len(shape) else (shape, result)
        extra = len(long) - len(short)
        if extra and ragged_dims(short):
            raise RuntimeError(
                f"{name}: the ragged shape {short} cannot broadcast to the rank of {long}, as its batch must "
                "stay dimension 0; unsqueeze it after that dimension"
            )
        sizes = list(long)
        for dim in range(extra, len(long)):
            a, b = result[dim - len(long)], shape[dim - len(long)]
            if a is b or (type(b) is int and b == 1):
                sizes[dim] = a
                continue
            if type(a) is int and a == 1 and type(b) in PLAIN:
                sizes[dim] = b
                continue
            sizes[dim] = _broadcast_size(a, b)
            if sizes[dim] is None:
                raise RuntimeError(
                    f"{name}: shapes {result} and {shape} do not broadcast at dimension {dim}: "
                    f"{mismatch(a, b)}"
                )
        if all(map(operator.is_, sizes, long)):
            result = long
        elif not extra and all(map(operator.is_, sizes, short)):
            result = short
        else:
            result = tuple(sizes)
            check_shape(name, result)
    return result


def check_shape(name: str, shape: Shape) -> None:
    """Refuses negative sizes, and ragged sizes that do not belong to dimension 0."""
    for dim, size in enumerate(shape):
        if isinstance(size, RaggedSize):
            if size.outer:
                _check_nested(f"{name}: ", shape)
            elif dim == 0 or not equal(shape[0], size.rows):
                raise RuntimeError(
                    f"{name}: shape {shape} needs its batch of {hint(size.rows)} rows as dimension 0, "
                    "which ragged lengths depend on"
                )
        elif isinstance(size, int) and size < 0:
            raise RuntimeError(
                f"{name}: trying to create a tensor with negative dimension {size}: {list(shape)}"
            )


def reshape_groups(old: Shape, new: Shape, free: int | None = None) -> list[tuple[range, range]]:
    """Pairs runs of `old` and `new` dimensions that hold equally many elements, as finely as it can.

    Runs are taken from both ends towards `free`, the dimension given as -1, since sizes of 0 and 1 fit
    anywhere and are best left to the dimension that is expected to absorb them.
    """
    product = algebra.product
    low, high = [0, 0], [len(old), len(new)]
    groups = []
    for from_left in (True, False) if free is not None else (False,):
        while True:
            spare = high[1] - low[1] - 1
            most = spare if free is None else free - low[1] if from_left else high[1] - 1 - free
            counts = [(i, j) for j in range(1, most + 1) for i in range(1, high[0] - low[0])]
            for i, j in sorted(counts, key=sum):
                a, b = (low[0] + i, low[1] + j) if from_left else (high[0] - i, high[1] - j)
                before = product(old[low[0] : a]) == product(new[low[1] : b])
                if before and product(old[a : high[0]]) == product(new[b : high[1]]):
                    break
            else:
                break
            if from_left:
                groups.append((range(low[0], a), range(low[1], b)))
                low = [a, b]
            else:
                groups.append((range(a, high[0]), range(b, high[1])))
                high = [a, b]
    return [*groups, (range(low[0], high[0]), range(low[1], high[1]))]
