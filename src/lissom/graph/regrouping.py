"""The steps of a view that rearrange ragged rows, or the dimensions within them."""

from __future__ import annotations

from collections.abc import Sequence

from lissom.graph import layout
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type
from lissom.shapes import sizes
from lissom.shapes.sizes import Shape


def merged_place(places: Sequence[Node], extents: Shape, rank: int) -> Node:
    """Several indices as one, which counts through `extents` in order."""
    position = places[0]
    for place, extent in zip(places[1:], extents[1:], strict=True):
        position = position * layout.length(extent, rank) + place
    return position


def split_place(position: Node, extents: Shape, rank: int) -> list[Node]:
    """The converse of `merged_place`."""
    places: list[Node] = []
    for extent in extents[:0:-1]:
        count = layout.length(extent, rank)
        outer = position.call("quot", count)
        places.insert(0, position - outer * count)
        position = outer
    return [position, *places]


def dependents(shape: Shape, dim: int) -> list[int]:
    """The dimensions whose lengths depend on the index along `dim`."""
    return [other for other in sizes.ragged_dims(shape) if shape[other].depth > dim]


def _replaced(x: Type, start: int, stop: int, values: Shape) -> Result:
    """`values` are the sizes in place of dimensions `start` to `stop`, then those of their dependents."""
    later = [dim for dim in dependents(x.shape, start) if dim >= stop]
    count = len(values) - len(later)
    changed = dict(zip(later, values[count:], strict=True))
    rest = [changed.get(dim, x.shape[dim]) for dim in range(stop, len(x.shape))]
    shape = (*x.shape[:start], *values[:count], *rest)
    sizes.check_shape("ragged rows", shape)
    return x.dtype, shape


def _regroup_shape(attrs: tuple[int, int], values: Shape, x: Type) -> Result:
    return _replaced(x, attrs[0], attrs[1], values)


def _regroup(attrs: tuple[int, int], values: Shape, x: Node) -> Node:
    (start, stop), shape = attrs, _regroup_shape(attrs, values, x.type)[1]
    rank, end = len(shape), stop + len(shape) - len(x.shape)
    places = [iota(shape, dim) for dim in range(rank)]
    places[start:end] = split_place(
        merged_place(places[start:end], shape[start:end], rank), x.shape[start:stop], rank
    )
    return layout.gather(x, shape, places, trusted=True, once=True)


# A reshape of each row. `attrs` is the range of dimensions to replace, and `_replaced` reads `sizes`.
REGROUP = Op("regroup", _regroup_shape, _regroup, cheap=True)


def _pick_shape(attrs: tuple[int, bool], values: Shape, x: Type) -> Result:
    return _replaced(x, attrs[0], attrs[0] + 1, values[1:])


def _pick(attrs: tuple[int, bool], values: Shape, x: Node) -> Node:
    (dim, distinct), shape = attrs, _pick_shape(attrs, values, x.type)[1]
    places = [iota(shape, other) for other in range(len(shape))]
    places[dim : dim + (len(shape) == len(x.shape))] = [layout.length(values[0], len(shape))]
    return layout.gather(x, shape, places, trusted=True, once=distinct)


# Rows along a dimension that lengths depend on. `attrs` is (that dimension, whether no row repeats). `sizes`
# are the rows' indices, held as the lengths of a ragged size; their count, unless the dimension is dropped;
# and the new sizes of its dependents.
PICK = Op("pick", _pick_shape, _pick, cheap=True)


def _runs_shape(_: None, values: Shape, x: Type) -> Result:
    return x.dtype, (values[1].rows, values[1], *x.shape[1:])


def _runs(_: None, values: Shape, x: Node) -> Node:
    shape = _runs_shape(None, values, x.type)[1]
    within, *rest = (iota(shape, dim) for dim in range(1, len(shape)))
    return layout.gather(x, shape, [layout.length(values[0], len(shape)) + within, *rest], trusted=True)


# Rows that start anywhere along dimension 0 of a dense tensor, and may overlap. `sizes` are their starts and
# their lengths.
RUNS = Op("runs", _runs_shape, _runs, cheap=True)
