"""New tensors with another's elements in other places: repeats, flips, rolls, triangles and diagonals."""

from __future__ import annotations

import functools
import operator
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result, iota
from lissom.graph.lines import line_shape
from lissom.graph.node import Node, Op, Type
from lissom.handles.recording import operand, record, wrap_in_format
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.writes import write
from lissom.ops.creation import parse_shape
from lissom.ops.joining import cat
from lissom.ops.padding import pad
from lissom.ops.registry import in_place, method, numpy_names, public
from lissom.ops.rowwise import batch_rank, flat_rows, moved_rows, shaped_like
from lissom.ops.shaping import diagonal
from lissom.shapes import formats, sizes
from lissom.shapes.ragged import derive, maximum, product
from lissom.shapes.sizes import Shape, wrap_dim

_FAR = 1 << 62  # past the end of any dimension


def _repeat_shape(attrs: tuple[tuple[int, ...], bool], counts: Shape, x: Type) -> Result:
    shape = list(x.shape)
    for dim, count in zip(attrs[0], counts, strict=True):
        shape[dim] *= count
    return x.dtype, tuple(shape)


def _repeat(attrs: tuple[tuple[int, ...], bool], counts: Shape, x: Node) -> Node:
    dims, each = attrs
    for dim, count in zip(dims, counts, strict=True):
        shape, place = x.shape, dim + each
        x = layout.arrange(x, (*range(place), None, *range(place, len(shape))))
        x = layout.expand(x, (*shape[:place], count, *shape[place:]))
        x = layout.RESHAPE(dim, (*shape[:dim], shape[dim] * count, *shape[dim + 1 :]), x)
    return x


# `attrs` is (the dimensions, whether each element repeats rather than the whole run). `sizes` are the counts.
_REPEAT = Op("repeat", _repeat_shape, _repeat, linear=True)


def _stretch_shape(attrs: tuple[int, bool], size: Shape, x: Type, count: Type) -> Result:
    shape = line_shape("repeat", x, attrs[0], size[0])
    sizes.check_shape("repeat", shape)
    return x.dtype, shape


def _stretch(attrs: tuple[int, bool], size: Shape, x: Node, count: Node) -> Node:
    (dim, each), shape = attrs, _stretch_shape(attrs, size, x.type, count.type)[1]
    place = iota(shape, dim)
    source = place.call("quot", count) if each else place.call("rem", layout.length(x.shape[dim], len(shape)))
    return layout.gather_along(x, dim, shape, source, trusted=True)


# The same along one ragged dimension, which no reshape can merge with the repeats. `sizes` is its new size.
_STRETCH = Op("repeat", _stretch_shape, _stretch, linear=True)


def repeated(name: str, x: Tensor, counts: dict[int, int], each: bool) -> Tensor:
    """`x` with dimension `dim` repeated `counts[dim]` times: as a whole, or `each` element in turn."""
    if any(count < 0 for count in counts.values()):
        raise RuntimeError(f"{name}: repeats can not be negative, but got {list(counts.values())}")
    regular = {}
    for dim, count in counts.items():
        if dim < batch_rank(x):
            x = moved_rows(x, dim, functools.partial(repeated, name, counts={dim: count}, each=each))
        elif dim in x._type.ragged:
            x = record(_STRETCH, (dim, each), (derive(product, x._type.shape[dim], count),), x, count)
        else:
            regular[dim] = count
    return record(_REPEAT, (tuple(regular), each), tuple(regular.values()), x)


@method
def repeat(self: Tensor, *sizes: Any, repeats: Any = None) -> Tensor:
    """The tensor repeated so many times along each dimension."""
    counts = parse_shape(sizes if repeats is None else (repeats,))
    if len(counts) < self.ndim:
        raise RuntimeError(
            "Number of dimensions of repeat dims can not be smaller than number of dimensions of tensor"
        )
    x = self[(None,) * (len(counts) - self.ndim)] if len(counts) > self.ndim else self
    return repeated("repeat", x, {dim: count for dim, count in enumerate(counts) if count != 1}, False)


@public
def tile(input: Tensor, *sizes: Any, dims: Any = None) -> Tensor:
    """The tensor repeated along each dimension. Missing counts, for the first dimensions, are 1."""
    counts = parse_shape(sizes if dims is None else (dims,))
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)


def _flip(dims: tuple[int, ...], _: Shape, x: Node) -> Node:
    indices = [iota(x.shape, dim) for dim in range(len(x.shape))]
    for dim in dims:
        indices[dim] = layout.length(x.shape[dim], len(x.shape)) - 1 - indices[dim]
    return layout.gather(x, x.shape, indices, trusted=True, once=True) if dims else x


_FLIP = Op("flip", lambda _, __, x: (x.dtype, x.shape), _flip, linear=True)


@public
@numpy_names
def flip(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """The elements in reverse order along the given dimensions."""
    chosen = sorted(wrap_dim(dim, input.ndim) for dim in parse_shape(order if dims is None else (dims,)))
    if len(set(chosen)) < len(chosen):
        raise RuntimeError(f"flip: a dim appears multiple times in the list of dims {chosen}")
    while chosen and chosen[0] < batch_rank(input):
        input = moved_rows(input, chosen.pop(0), lambda numbers: flip(numbers, -1))
    node = _FLIP(tuple(chosen) if input.ndim else (), (), operand(input))
    return wrap_in_format(node, formats.preserve_format, input) if input._view else wrap(node)


def _wrapped(size: Any, shift: int) -> Any:
    return shift % maximum(size, 1)


def _roll_shape(_: int, shift: Shape, x: Type) -> Result:
    sizes.check_shape("roll", (*x.shape, *shift))
    return x.dtype, x.shape


def _roll(dim: int, shift: Shape, x: Node) -> Node:
    """Either part of a row is a run of neighbours, so it is read in whole vectors."""
    length, distance = (layout.length(size, len(x.shape)) for size in (x.shape[dim], *shift))
    place = iota(x.shape, dim) - distance
    head, tail = (layout.gather_along(x, dim, x.shape, index, once=True) for index in (place + length, place))
    return place.lt(0).where(head, tail)


_ROLL = Op("roll", _roll_shape, _roll)  # `sizes` is the shift within each row


@public
@numpy_names
def roll(input: Tensor, shifts: Any, dims: Any = ()) -> Tensor:
    """The elements shifted along the given dimensions, those that fall off the end coming first."""
    shifts, dims = parse_shape((shifts,)), parse_shape((() if dims is None else dims,))
    if not shifts:
        raise RuntimeError("`shifts` required")
    if not dims and len(shifts) == 1:
        if input.is_nested:
            return shaped_like(roll(flat_rows(input), shifts, -1), input)
        return wrap(layout.reshape(operand(roll(input.flatten(), shifts, 0)), input._type.shape))
    if len(shifts) != len(dims):
        raise RuntimeError(f"shifts and dimensions must align. shifts: {len(shifts)}, dims:{len(dims)}")
    if not (input.numel() or input.is_nested):
        return input.clone()
    for shift, dim in zip(shifts, map(input._existing, dims), strict=True):
        if dim < batch_rank(input):
            input = moved_rows(input, dim, functools.partial(roll, shifts=shift, dims=-1))
        elif input.is_nested:
            input = record(_ROLL, dim, (derive(_wrapped, input._type.shape[dim], shift),), input)
        else:
            head, tail = input.tensor_split([-shift % (input._type.shape[dim] or 1)], dim)
            input = cat([tail, head], dim)
    return input


def _triangle(upper: bool, _: Shape, x: Node, offset: Node) -> Node:
    column, edge = iota(x.shape, len(x.shape) - 1), iota(x.shape, len(x.shape) - 2) + offset
    return (column.ge(edge) if upper else column.le(edge)).where(x, 0)


_TRIANGLE = Op("triangle", lambda _, __, x, ___: (x.dtype, x.shape), _triangle, linear=True)


def _row_rank(x: Tensor) -> int:
    return x.ndim - batch_rank(x)


def _triangle_of(name: str, x: Tensor, offset: int) -> Tensor:
    if _row_rank(x) < 2:
        raise RuntimeError(f"{name}: input tensor must have at least 2 dimensions, a ragged batch aside")
    return record(_TRIANGLE, name == "triu", (), x, max(-_FAR, min(sizes.as_size(offset), _FAR)))


@in_place
@public
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above a diagonal."""
    return _triangle_of("tril", input, diagonal)


@in_place
@public
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below a diagonal."""
    return _triangle_of("triu", input, diagonal)


@public
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices with the last dimension's elements on a diagonal, and zeros elsewhere."""
    if input.is_nested:
        column = pad(input, (max(-offset, 0), max(offset, 0))).unsqueeze(-1)
        square = column.expand(*column.shape[:-1], column.shape[-2])
        return wrap(square.triu(offset).tril(offset).movedim((-2, -1), (dim1, dim2))._read())
    dims = sorted(wrap_dim(dim, input.ndim + 1) for dim in (dim1, dim2))
    *shape, length = input._type.shape
    for dim in dims:
        shape.insert(dim, length + abs(operator.index(offset)))
    result = input.new_zeros(shape)
    write(diagonal(result, offset, dim1, dim2), operand(input))
    return wrap(result._read())


@public
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix with a vector on a diagonal, or a matrix's diagonal as a vector."""
    rank = _row_rank(input)
    if rank not in (1, 2):
        raise RuntimeError(f"diag(): Supports 1D or 2D tensors, or ragged batches of them. Got {input.ndim}D")
    return diag_embed(input, diagonal) if rank == 1 else wrap(input.diagonal(diagonal, -2, -1)._read())


@public
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if _row_rank(input) != 2:
        raise RuntimeError(
            f"trace: expected a matrix, or a ragged batch of them, but got tensor with dim {input.ndim}"
        )
    return diagonal(input, 0, -2, -1).sum(-1)


@method
def sum_to_size(self: Tensor, *wanted: Any, size: Any = None) -> Tensor:
    """Sums over the dimensions along which `size` would broadcast to the tensor's shape."""
    shape, old = parse_shape(wanted if size is None else (size,)), self._type.shape
    extra = len(old) - len(shape)
    if extra < 0 or any(a != 1 and not sizes.equal(a, b) for a, b in zip(shape, old[extra:], strict=True)):
        raise RuntimeError(f"size {list(shape)} is not expandable to size {list(old)}.")
    if not shape:
        return self.sum()
    dims = [dim for dim in range(len(old)) if dim < extra or shape[dim - extra] != old[dim]]
    return self.sum(dims, keepdim=True).view(shape) if dims else self
