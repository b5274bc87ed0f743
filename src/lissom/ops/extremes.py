"""The greatest and least elements, and where they are."""

from __future__ import annotations

import operator
from typing import Any

from lissom.graph import layout
from lissom.graph.node import Node
from lissom.graph.reductions import reduce
from lissom.handles.tensor import Tensor
from lissom.ops import return_types
from lissom.ops.reductions import Dims, Reduction, needing_elements, parse_dims, plain, refuse_complex
from lissom.ops.registry import FUNCTIONS, numpy_names, public
from lissom.shapes.dtypes import int64


def position_of(x: Node, dims: Dims, how: str) -> Node:
    """The first place of the extreme, or of a NaN; -1 where there are no elements."""
    index = layout.iota(x.shape, dims[0]) if len(dims) == 1 else layout.POSITIONS(None, x.shape)
    found = x.eq(reduce(how, x, dims, True)) | x.ne(x)
    first = reduce("minimum", found.where(index, int64.highest), dims, True)
    return first.eq(int64.highest).where(-1, first)


_VALUE = {"maximum": plain("amax", "maximum"), "minimum": plain("amin", "minimum")}
# The same values. A gradient is shared between ties by the ops above, and goes to one index by these.
_CHOSEN = {"maximum": plain("max", "maximum"), "minimum": plain("min", "minimum")}
_POSITION = Reduction("argmax", position_of)
_MAX, _MIN = (return_types.define(name, "values", "indices") for name in ("max", "min"))
_AMINMAX = return_types.define("aminmax", "min", "max")


def _value(name: str, how: str, x: Tensor, dim: Any, keepdim: bool) -> Tensor:
    refuse_complex(name, x)
    dims = parse_dims(x, dim)
    error = RuntimeError if dim in (None, (), []) else IndexError
    op = (_CHOSEN if dim is not None and name in ("max", "min") else _VALUE)[how]
    return needing_elements(name, op.of(x, dims, keepdim), x, dims, error)


def _position(name: str, how: str, x: Tensor, dim: Any, keepdim: bool) -> Tensor:
    refuse_complex(name, x)
    if dim is None and len(x._type.ragged) == 1 and x._type.ragged != (1,):  # not stored as `values()` is
        place = _position(name, how, x.values(), None, keepdim)
        return place.unsqueeze(0) if keepdim else place
    dims = parse_dims(x, None if dim is None else operator.index(dim))
    return needing_elements(
        name, _POSITION.of(x, dims, keepdim, None, int64, options=(how,)), x, dims, IndexError
    )


@public
@numpy_names
def amax(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The largest elements along the given dimensions."""
    return _value("amax", "maximum", input, dim, keepdim)


@public
@numpy_names
def amin(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The smallest elements along the given dimensions."""
    return _value("amin", "minimum", input, dim, keepdim)


@public
@numpy_names
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    """The smallest elements and the largest."""
    return _AMINMAX(*(_value("aminmax", how, input, dim, keepdim) for how in ("minimum", "maximum")))


@public
@numpy_names
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first largest element; -1 in an empty ragged row."""
    return _position("argmax", "maximum", input, dim, keepdim)


@public
@numpy_names
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest element; -1 in an empty ragged row."""
    return _position("argmin", "minimum", input, dim, keepdim)


def _extreme(results: Any, how: str, x: Tensor, dim: Any, keepdim: bool, other: Any) -> Any:
    if isinstance(dim, Tensor) or other is not None:
        return FUNCTIONS[how](x, dim if other is None else other)
    values = _value(results.__name__, how, x, dim, keepdim)
    return values if dim is None else results(values, _position(results.__name__, how, x, dim, keepdim))


@public
@numpy_names
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The greatest element; along `dim`, the values and their indices; with a second tensor, `maximum`."""
    return _extreme(_MAX, "maximum", input, dim, keepdim, other)


@public
@numpy_names
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The least element; along `dim`, the values and their indices; with a second tensor, `minimum`."""
    return _extreme(_MIN, "minimum", input, dim, keepdim, other)
