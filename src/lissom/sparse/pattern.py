"""Where a sparse tensor's entries lie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from lissom.graph import layout, masking
from lissom.graph.derivatives import zeros
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked
from lissom.handles.reading import peek
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.creation import arange
from lissom.ops.searching import searchsorted
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, formats, sizes
from lissom.shapes.dtypes import bool_, int32, int64
from lissom.shapes.formats import COO, CSC, CSR
from lissom.shapes.ragged import Ragged
from lissom.shapes.sizes import Dim, Shape
from lissom.shapes.symint import surely_equal


def index_dtype(count: int) -> dtypes.dtype:
    """The narrowest dtype for indices below `count`. Products and sorts are bound by reading them."""
    return int32 if count <= int32.highest else int64


def _bounded(attrs: tuple[str, int, dtypes.dtype], size: Shape, index: Node) -> Node:
    (name, dim, dtype), index = attrs, masking.flat(layout.as_dense(index)).cast(int64)
    bad = index.lt(0) | index.ge(layout.size(size[0]))
    message = f"{name}: index {{}} is out of bounds for dimension {dim} with size {{}}"
    return checked(bad.where(0, index).cast(dtype), bad, index, RuntimeError, message, *size)


_BOUNDED = Op("sparse_indices", lambda attrs, _, index: (attrs[2], (index.numel,)), _bounded)


def bounded(name: str, index: Tensor, dim: int, size: int) -> Tensor:
    """A checked copy of indices, as a vector. Even if the check fails, the copy lies within `size`."""
    if not size and index.numel():
        raise RuntimeError(f"{name}: dimension {dim} has size 0, so no index is in bounds")
    return record(_BOUNDED, (name, dim, index_dtype(size)), (size,), index, site=call_site())


def entry_count(*parts: Type) -> Dim:
    """For shape rules: the first size of indices and values, which is the same for all."""
    count, *others = (part.shape[0] for part in parts)
    if not all(surely_equal(count, other) or sizes.equal(count, other) for other in others):
        raise RuntimeError("the indices and values of a sparse tensor differ in number")
    return count


def summed_shape(_: Any, leading: Shape, values: Type, *indices: Type) -> Result:
    entry_count(values, *indices)
    return values.dtype, (*leading, *values.shape[1:])


def updated_shape(_: Any, __: Shape, base: Type, values: Type, *coordinates: Type) -> Result:
    entry_count(values, *coordinates)
    if not all(map(sizes.equal, base.shape[len(coordinates) :], values.shape[1:])):
        raise RuntimeError(f"entries of shape {list(values.shape[1:])} do not fit shape {list(base.shape)}")
    return base.dtype, base.shape


def places(coordinates: Sequence[Node], features: Shape) -> tuple[Shape, list[Node]]:
    """The shape of the entries at `coordinates`, and the index of their elements in a dense tensor."""
    shape = (*coordinates[0].shape, *features)
    own = range(len(coordinates[0].shape))
    lifted = [layout.arrange(index.cast(int64), (*own, *[None] * len(features))) for index in coordinates]
    return shape, [*lifted, *(iota(shape, dim) for dim in range(len(own), len(shape)))]


def picked(x: Node, coordinates: Sequence[Node], once: bool = False) -> Node:
    """`x[coordinates]`, which are in range."""
    return layout.gather(x, *places(coordinates, x.shape[len(coordinates) :]), trusted=True, once=once)


def added(base: Node, coordinates: Sequence[Node], values: Node) -> Node:
    """`base` with `values` added at `coordinates`, which may repeat."""
    how = "maximum" if base.dtype is bool_ else "add"
    return layout.put(base, *places(coordinates, values.shape[1:]), values.cast(base.dtype), how)


def summed(leading: Shape, coordinates: Sequence[Node], values: Node) -> Node:
    """`added`, to zeros."""
    start = zeros(values.dtype.compute, (*leading, *values.shape[1:]))
    return added(start, coordinates, values).cast(values.dtype)


def matches(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Every pair of positions at which two vectors of indices are equal."""
    keys, order = right.long().sort()
    first, stop = (searchsorted(keys, left.long(), right=side) for side in (False, True))
    counts = stop - first
    chosen = arange(left.shape[0], device=left.device).repeat_interleave(counts)
    return chosen, order[arange(chosen.shape[0], device=left.device) + (stop - counts.cumsum(0))[chosen]]


def _line_numbers(_: Any, lines: Shape) -> Node:
    return layout.pack(iota((lines[0].rows, lines[0]), 0))


_LINE_NUMBERS = Op(
    "line_numbers", lambda _, lines: (int64, (lines[0].total,)), _line_numbers, placed=True, cheap=True
)
_MERGED = Op(
    "coalesce",
    summed_shape,
    lambda _, count, values, order, runs: summed(count, [runs], picked(values, [order], once=True)),
)


class Merging(NamedTuple):
    """How entries become those of a coalesced `pattern`: entry `order[i]` is added to its entry `runs[i]`."""

    pattern: Pattern
    order: Tensor
    runs: Tensor

    def merged(self, values: Tensor) -> Tensor:
        return record(_MERGED, None, (self.pattern.count,), values, self.order, self.runs)

    def averaged(self, values: Tensor) -> Tensor:
        return self.merged(values) / self.merged(values.new_ones((values.shape[0], *[1] * (values.ndim - 1))))


@dataclass(frozen=True, eq=False)
class Pattern:
    """A vector of indices for each sparse dimension. They are in range, and nothing ever writes to them.

    A compressed layout holds its entries line by line: the rows of CSR, or the columns of CSC. The ragged
    size `lines` counts them. `ordered` says that the entries are known to be sorted, with no place twice.
    """

    sizes: tuple[int, ...]
    coordinates: tuple[Tensor, ...]
    ordered: bool = False
    layout: formats.layout = COO
    lines: Ragged | None = None
    shown_dtype: dtypes.dtype = int64  # of the indices, as the accessors give them

    @property
    def stored(self) -> tuple[Tensor, ...]:
        """The coordinates that do not follow from `lines`."""
        return self.coordinates if self.lines is None else (self.coordinates[self.layout is CSR],)

    def fields(self) -> tuple[Any, ...]:
        """What `of` makes an equal pattern from."""
        ordered = self.ordered or (self.layout is not COO and vars(self).get("is_in_order", False))
        return self.sizes, self.stored, ordered, self.layout, self.lines, self.shown_dtype

    @staticmethod
    def of(
        sizes: tuple[int, ...],
        stored: tuple[Tensor, ...],
        ordered: bool,
        layout: formats.layout,
        lines: Ragged | None,
        shown_dtype: dtypes.dtype,
    ) -> Pattern:
        if lines is not None:
            numbers = record(_LINE_NUMBERS, (stored[0].device,), (lines,))
            stored = (numbers, *stored) if layout is CSR else (*stored, numbers)
        return Pattern(sizes, stored, ordered, layout, lines, shown_dtype)

    @property
    def count(self) -> Dim:
        return self.stored[0]._type.shape[0]

    def keys(self, by_columns: bool = False) -> Tensor:
        """Each entry's position among all places, counted along rows or along columns."""
        (_, keys), *others = list(zip(self.sizes, self.coordinates, strict=True))[:: -1 if by_columns else 1]
        dtype = index_dtype(math.prod(self.sizes))
        keys = keys.to(dtype)
        for size, index in others:
            keys = keys * size + index.to(dtype)
        return keys

    @cached_property
    def is_in_order(self) -> bool:
        """Whether the entries are sorted with no place twice. Unless that is known, it reads the indices."""
        if self.ordered:
            return True
        keys = self.keys(self.layout is CSC)
        return bool((keys[1:] > keys[:-1]).all())

    @property
    def is_coalesced(self) -> bool:
        """A COO pattern counts as coalesced only once it is known to be, as in PyTorch."""
        return self.ordered or (self.layout is not COO and self.is_in_order)

    def merging(self, layout: formats.layout) -> Merging:
        """Sorts the entries for `layout`. Their number stays unknown, unless it has to be counted by line."""
        keys, order = self.keys(layout is CSC).sort()
        keys, runs = keys.unique_consecutive(return_inverse=True)
        inner = []
        for size in self.sizes[:-1] if layout is CSC else self.sizes[:0:-1]:
            keys, whole = keys // max(size, 1), keys
            inner.append((whole - keys * size).to(index_dtype(size)))
        coordinates = (*inner, keys) if layout is CSC else (keys, *inner[::-1])
        return Merging(replace(self, coordinates=coordinates, ordered=True).relabelled(layout), order, runs)

    @cached_property
    def coalescing(self) -> Merging:
        return self.merging(self.layout)

    def relabelled(self, layout: formats.layout) -> Pattern:
        """The same entries, in the same order, in `layout`. For a compressed one they lie line by line."""
        if layout is COO:
            return Pattern(self.sizes, self.coordinates, self.ordered and self.layout is not CSC)
        major = int(layout is CSC)
        numbers = self.coordinates[major]
        counts = numbers.new_zeros(self.sizes[major], dtype=int64)
        lines = Ragged(peek(counts.index_add(0, numbers, numbers.new_ones(len(numbers), dtype=int64))))
        within = (self.coordinates[1 - major],)
        return Pattern.of(self.sizes, within, self.ordered, layout, lines, self.shown_dtype)

    @cached_property
    def transposed(self) -> Pattern:
        """Of a matrix. The entries keep their order, so CSR becomes CSC."""
        return replace(
            self,
            sizes=self.sizes[::-1],
            coordinates=self.coordinates[::-1],
            ordered=self.ordered and self.layout is not COO,
            layout={COO: COO, CSR: CSC, CSC: CSR}[self.layout],
        )

    def along(self, dims: Sequence[int]) -> Pattern:
        """The COO pattern of these dimensions."""
        return Pattern(
            tuple([self.sizes[dim] for dim in dims]), tuple([self.coordinates[dim] for dim in dims])
        )

    def where(self, kept: Tensor) -> Pattern:
        """The COO pattern of the entries where `kept` holds."""
        plain = self.relabelled(COO)
        return replace(plain, coordinates=tuple([index[kept] for index in self.coordinates]))

    def to(self, device: Any) -> Pattern:
        moved = tuple([index.to(device) for index in self.coordinates])
        return self if moved[0] is self.coordinates[0] else replace(self, coordinates=moved)
