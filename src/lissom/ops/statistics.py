"""Variances, medians and quantiles."""

from __future__ import annotations

import math
from typing import Any

from lissom.graph import layout, lines
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops import return_types
from lissom.ops.reductions import (
    Dims,
    Reduction,
    average,
    count,
    inexact,
    mean,
    parse_dims,
    squared_size,
    total,
    without,
)
from lissom.ops.registry import check_tensor, function, numpy_names, public
from lissom.ops.rowwise import flattened
from lissom.ops.sorting import of_rank, sorted_dim
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.dtypes import int64
from lissom.shapes.sizes import Shape


def _variance(x: Node, dims: Dims, correction: Node, root: bool) -> Node:
    squares = squared_size(x - average(x, dims))
    number = count(squares, dims)
    freedom = number.eq(0).where(0, number - correction.cast(squares.dtype))
    result = total(squares, dims) / freedom.call("maximum", 0)
    return result.call("sqrt") if root else result


_VAR = Reduction("var", _variance)


def _spread(name: str) -> Any:
    def apply(
        input: Tensor,
        dim: Any = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Any:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        if unbiased is not None and correction is not None:
            raise TypeError(f"{name}(): give either unbiased or correction, not both")
        lost, dtype = float(unbiased is not False if correction is None else correction), inexact(name, input)
        root = name.startswith("std")
        result = _VAR.of(input, parse_dims(input, dim), keepdim, dtype, dtype.to_real(), (lost,), (root,))
        return (result, mean(input, dim, keepdim)) if name.endswith("mean") else result

    apply.__name__ = apply.__qualname__ = name
    return numpy_names(apply)


var, std = public(_spread("var")), public(_spread("std"))
var_mean, std_mean = function(_spread("var_mean")), function(_spread("std_mean"))


def _nans(x: Node, dims: Dims) -> Node:
    return total(x.ne(x).cast(int64), dims)


def _middle(x: Node, dims: Dims, skip_nans: bool) -> Node:
    """The rank of the lower median, or of the first NaN."""
    length = count(x.cast(int64), dims)
    if not x.dtype.is_floating_point:
        return layout.expand((length - 1) >> 1, _nans(x, dims).shape)
    numbers = length - _nans(x, dims)
    return (numbers - 1) >> 1 if skip_nans else numbers.lt(length).where(numbers, (length - 1) >> 1)


_MIDDLE = Reduction("median", _middle)
_MEDIAN, _NANMEDIAN = (return_types.define(name, "values", "indices") for name in ("median", "nanmedian"))


def _median(results: Any, x: Tensor, dim: int | None, keepdim: bool) -> Any:
    check_tensor(results.__name__, x)
    if dim is None and not x.numel():
        return x.new_full((), math.nan if x.is_floating_point() else 0)
    if dim is None:
        return _median(results, flattened(x), 0, False).values
    dim = sorted_dim(results.__name__, x, dim)
    rank = _MIDDLE.of(x, (dim,)[: x.ndim], True, None, int64, options=(results is _NANMEDIAN,))
    return of_rank(results, x, dim, keepdim, rank)


@public
@numpy_names
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower median of all the elements, or along `dim` its values and indices."""
    return _median(_MEDIAN, input, dim, keepdim)


@public
@numpy_names
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The median of the elements that are not NaN."""
    return _median(_NANMEDIAN, input, dim, keepdim)


_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "round"}
_INTERPOLATIONS = ("linear", "midpoint", *_ROUNDINGS)
Attrs = tuple[int, bool, str, bool]  # the dimension, keepdim, the interpolation, whether NaN is skipped


def _quantile_shape(attrs: Attrs, _: Shape, x: Type, q: Type) -> Result:
    dim, keepdim = attrs[:2]
    shape = lines.line_shape("quantile", x, dim, 1)
    shape, first = shape if keepdim else shape[:dim] + shape[dim + 1 :], sizes.batch_rank(x.shape)
    return x.dtype, (*shape[:first], *q.shape, *shape[first:])  # a ragged tensor's batch stays first


def _quantile(attrs: Attrs, _: Shape, x: Node, q: Node) -> Node:
    (dim, keepdim, interpolation, skip_nans), rank = attrs, len(x.shape)
    shape = lines.line_shape("quantile", x.type, dim, q.shape[0] if q.shape else 1)
    share = layout.arrange(q, [0 if q.shape and other == dim else None for other in range(rank)])
    nans = _nans(x, (dim,))
    last = count(x.cast(int64), (dim,)) - nans - 1
    # Float32 ranks agree with PyTorch's for as long as they are exact, and it takes no longer lines.
    rough, fine = (share.cast(real) * last.cast(real) for real in (x.dtype, dtypes.float64))
    place = last.lt(1 << 24).where(rough.cast(dtypes.float64), fine)
    if interpolation in _ROUNDINGS:
        place = place.call(_ROUNDINGS[interpolation])
    below, above = place.call("floor").cast(int64), place.call("ceil").cast(int64)
    if q.shape:
        order = lines.order(x, dim)
    else:
        order, below, above = lines.order(x, dim, False, 2, below), below - below, above - below
    low, high = (
        layout.gather_along(x, dim, shape, layout.gather_along(order, dim, shape, entry))
        for entry in (below, above)
    )
    result = low
    if interpolation not in _ROUNDINGS:
        weight = (place - place.call("floor")).cast(x.dtype) if interpolation == "linear" else x.constant(0.5)
        result = weight.lt(0.5).where(low + weight * (high - low), high - (high - low) * (1 - weight))
    result = (last.lt(0) if skip_nans else last.lt(0) | nans.gt(0)).where(math.nan, result)
    if q.shape:
        others = [None if other == dim else other for other in range(rank) if keepdim or other != dim]
        others.insert(sizes.batch_rank(x.shape), dim)
        result = layout.arrange(result, others)
    elif not keepdim:
        result = without(result, (dim,))
    message = "quantile(): q values must be in the range [0, 1]"
    return checked(result, ~(q.ge(0) & q.le(1)), q.ne(0), RuntimeError, message)


_QUANTILE = Op("quantile", _quantile_shape, _quantile)


def _quantiles(name: str, x: Tensor, q: Any, dim: int | None, keepdim: bool, interpolation: str) -> Tensor:
    check_tensor(name, x)
    if x.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(f"{name}(): the input must be float32 or float64, not {x.dtype}")
    if not (x.is_nested or x.numel()):
        raise RuntimeError(f"{name}(): the input must be non-empty")
    if interpolation not in _INTERPOLATIONS:
        raise RuntimeError(f"{name}(): interpolation must be one of {_INTERPOLATIONS}, not {interpolation!r}")
    if not isinstance(q, Tensor):
        q = float(q)
        if not 0 <= q <= 1:
            raise RuntimeError(f"{name}(): q must be in the range [0, 1], but got {q}")
    elif q.ndim > 1 or q.dtype is not x.dtype:
        raise RuntimeError(f"{name}(): q must be a scalar or 1-d tensor of the input's dtype, {x.dtype}")
    whole = dim is None or not x.ndim
    dim = sorted_dim(name, flattened(x) if whole else x, dim or 0)
    attrs = (dim, bool(keepdim) and not whole, interpolation, name == "nanquantile")
    result = record(_QUANTILE, attrs, (), flattened(x) if whole else x, q, site=call_site())
    return result.reshape((*result.shape, *[1] * x.ndim)) if whole and keepdim else result


@public
@numpy_names
def quantile(
    input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The values below which the fractions `q` of the elements lie."""
    return _quantiles("quantile", input, q, dim, keepdim, interpolation)


@public
@numpy_names
def nanquantile(
    input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The quantiles of the elements that are not NaN."""
    return _quantiles("nanquantile", input, q, dim, keepdim, interpolation)
