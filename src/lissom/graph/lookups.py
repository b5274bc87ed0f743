"""Reads and writes at places that tensors of indices name. An index out of range is an error when the result
is read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from lissom.graph import layout
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type, const
from lissom.graph.reductions import checked, checked_rows
from lissom.shapes import dtypes, sizes
from lissom.shapes.sizes import Shape


class Lookup(NamedTuple):
    """How index tensors, one for each of `dims`, pick elements.

    As subscripts they broadcast together and the other dimensions are taken whole. An `aligned` index has the
    shape of the result instead, and each of its elements moves along one dimension only.
    """

    name: str
    dims: tuple[int, ...]
    wraps: bool = False  # negative indices count from the end
    aligned: bool = False
    error: type[Exception] = IndexError

    @property
    def start(self) -> int:
        """Where the subscripts' dimensions go: in their own place if they are neighbours, else first."""
        return self.dims[0] if self.dims[-1] - self.dims[0] < len(self.dims) else 0

    def shape(self, source: Shape, indices: Sequence[Type | Node]) -> Shape:
        """The shape of what is picked."""
        shapes = [index.shape for index in indices]
        ragged = sizes.ragged_dims(source)
        if ragged and (0 in self.dims or not self.start):
            raise RuntimeError(
                f"{self.name}: the batch of a ragged tensor of shape {list(source)} must stay dimension 0, "
                "and its rows move only whole; use x[rows], or to_padded_tensor() first"
            )
        if self.aligned:
            if ragged and not sizes.equal(source[0], shapes[0][0]):
                raise RuntimeError(f"{self.name}: the index needs a row for each row of the ragged tensor")
            return shapes[0]
        if self.start and any(map(sizes.ragged_dims, shapes)):
            raise RuntimeError(f"{self.name}: a ragged index can only index dimension 0 of a dense tensor")
        try:
            joint = sizes.broadcast(self.name, *shapes)
        except RuntimeError:
            raise IndexError(
                "shape mismatch: indexing tensors could not be broadcast together with shapes "
                + ", ".join(str(list(shape)) for shape in shapes)
            ) from None
        rest = [size for dim, size in enumerate(source) if dim not in self.dims]
        return (*rest[: self.start], *joint, *rest[self.start :])

    def locate(self, source: Shape, indices: Sequence[Node]) -> tuple[Shape, list[Node], list[Any]]:
        """The picked shape, an index over it for each dimension of `source`, and the checks to make."""
        shape = self.shape(source, indices)
        rank, start = len(shape), self.start
        stop = start + rank - len(source) + len(self.dims)
        whole = [dim for dim in range(rank) if not start <= dim < stop]
        places = [iota(shape, dim) for dim in whole]
        checks: list[Any] = []
        for dim, index in zip(self.dims, indices, strict=True):
            given, own = index.cast(dtypes.int64), len(index.shape)
            if not self.aligned:
                given = layout.arrange(given, (*[None] * (stop - own), *range(own), *[None] * (rank - stop)))
            count = layout.length(source[dim], rank)
            place = given.lt(0).where(given + count, given) if self.wraps else given
            places.insert(dim, place)
            bad, problem = place.lt(0) | place.ge(count), f"is out of bounds for dimension {dim}"
            if sizes.is_ragged(source[dim]):
                checks.append((checked_rows, bad, self.error, f"{self.name}: an index {problem} of row {{}}"))
            else:
                message = f"{self.name}: index {{}} {problem} with size {{}}"
                checks.append((checked, bad, given, self.error, message, source[dim]))
        return shape, places, checks


def _with_checks(result: Node, checks: list[Any]) -> Node:
    for check, *args in reversed(checks):
        result = check(result, *args)
    return result


def _read(lookup: Lookup, _: Shape, x: Node, *indices: Node) -> Node:
    shape, places, checks = lookup.locate(x.shape, indices)
    return _with_checks(layout.gather(x, shape, places), checks)


# (x, *indices), with a Lookup as `attrs`.
READ_AT = Op(
    "read_at", lambda lookup, _, x, *indices: (x.dtype, lookup.shape(x.shape, indices)), _read, linear=True
)


class Update(NamedTuple):
    """A write at a lookup. `how` combines old and new values; a `fresh` one forgets the old ones first.
    One `through` a view has the view's positions in the base as its first index."""

    lookup: Lookup
    how: str | None = None
    fresh: bool = False
    through: bool = False


def _write_shape(update: Update, _: Shape, base: Type, values: Type, *indices: Type) -> Result:
    target, *indices = indices if update.through else (base, *indices)  # type: ignore[assignment]
    shape = update.lookup.shape(target.shape, indices)
    if not update.lookup.aligned:
        try:
            layout.expand_rule(None, shape, values)
        except RuntimeError:
            raise RuntimeError(
                f"{update.lookup.name}: shape mismatch: value tensor of shape {list(values.shape)} cannot be "
                f"broadcast to indexing result of shape {list(shape)}"
            ) from None
    return base.dtype, base.shape


_ON_BOOLS = {"add": "maximum", "mul": "minimum"}


def _write(update: Update, _: Shape, base: Node, values: Node, *indices: Node) -> Node:
    target, *indices = indices if update.through else (base, *indices)  # type: ignore[assignment]
    shape, places, checks = update.lookup.locate(target.shape, indices)
    if update.through:  # an index out of range gives -1, where nothing is written
        places = [layout.gather(target + 1, shape, places, once=True) - 1]
    if (
        update.lookup.aligned and values.shape
    ):  # the caller has checked that they are no smaller than the index
        corner = [iota(shape, dim) for dim in range(len(shape))]
        values = layout.gather(values, shape, corner, trusted=True, once=True)
    how = _ON_BOOLS.get(update.how or "", update.how) if base.dtype is dtypes.bool_ else update.how
    if how and update.fresh:
        base = layout.put(base, shape, places, const(layout.neutral(how, base.dtype), base.dtype))
    return _with_checks(layout.put(base, shape, places, values.cast(base.dtype), how), checks)


WRITE_AT = Op("write_at", _write_shape, _write)  # (base, values, *indices), with an Update as `attrs`
