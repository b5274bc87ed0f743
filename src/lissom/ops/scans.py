"""Running totals and differences along a dimension."""

from __future__ import annotations

import math
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.lines import line_shape, scan
from lissom.graph.node import Node, Op, Type, const
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops import return_types
from lissom.ops.reductions import accumulating, promoted_to_float, refuse_complex
from lissom.ops.registry import FUNCTIONS, check_tensor, method, numpy_names, public, write_result
from lissom.shapes import dtypes
from lissom.shapes.sizes import Shape, longest, wrap_dim

Attrs = tuple[str, str, int, dtypes.dtype]  # the op's name, the scan, its dimension and the result's dtype


def _running_shape(attrs: Attrs, _: Shape, x: Type, *__: Type) -> Result:
    return attrs[3], line_shape(attrs[0], x, attrs[2])


def _complex_logcumsumexp(z: Node, dim: int) -> Node:
    """Each part's positive and negative terms are summed apart, so that each sum has a real logarithm."""
    real, angle = z.call("real"), z.call("imag")
    peak = scan("maximum", real, dim)
    shift = abs(peak).eq(math.inf).where(0.0, peak)

    def positive(factor: Node) -> Node:
        terms = factor.le(0).where(-math.inf, real + factor.call("log"))
        return (scan("logaddexp", terms, dim) - shift).call("exp")

    x, y = (positive(factor) - positive(-factor) for factor in (angle.call("cos"), angle.call("sin")))
    phase = y.call("atan2", x)
    # The logarithm's branch is that of the largest term.
    anchor = layout.gather_along(angle, dim, z.shape, _latest(real, peak, dim)) if z.shape else angle
    phase = phase + ((anchor - phase) / math.tau).call("round") * math.tau
    return (x.call("hypot", y).call("log") + shift).call("complex", phase)


def _running(attrs: Attrs, _: Shape, x: Node) -> Node:
    how, dim, dtype = attrs[1:]
    if how == "logaddexp" and dtype.is_complex:
        return _complex_logcumsumexp(x.cast(dtypes.complex128), dim).cast(dtype)
    return scan(how, x.cast(dtype).cast(dtype.compute), dim).cast(dtype)


def _latest(x: Node, extremes: Node, dim: int) -> Node:
    """The last place so far at which `x` met its running extreme, or was NaN."""
    if not x.shape:
        return const(0, dtypes.int64)
    x, extremes = x.cast(x.dtype.compute), extremes.cast(x.dtype.compute)
    return scan("maximum", (x.eq(extremes) | x.ne(x)).where(layout.iota(x.shape, dim), 0), dim)


_RUNNING = Op("running", _running_shape, _running)
_LATEST = Op("latest", _running_shape, lambda attrs, _, x, extremes: _latest(x, extremes, attrs[2]))
_CUMMAX, _CUMMIN = (return_types.define(name, "values", "indices") for name in ("cummax", "cummin"))


def _scanned(name: str, how: str, x: Tensor, dim: int, dtype: dtypes.dtype) -> Tensor:
    return record(_RUNNING, (name, how, wrap_dim(dim, x.ndim), dtype), (), x)


@public
@numpy_names
def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """The running sum along `dim`."""
    return _scanned("cumsum", "add", input, dim, accumulating("cumsum", input, dtype))


@public
@numpy_names
def cumprod(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """The running product along `dim`."""
    return _scanned("cumprod", "mul", input, dim, accumulating("cumprod", input, dtype))


def _own_dtype(name: str, x: Tensor, dtype: Any) -> dtypes.dtype:
    if dtype not in (None, x.dtype):
        raise RuntimeError(f"{name}(): the tensor's dtype is {x.dtype}, so the result's cannot be {dtype}")
    return x.dtype


@method
@numpy_names
def cumsum_(self: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """`cumsum`, in place."""
    return write_result(self, cumsum(self, dim, dtype=_own_dtype("cumsum_", self, dtype)))


@method
@numpy_names
def cumprod_(self: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """`cumprod`, in place."""
    return write_result(self, cumprod(self, dim, dtype=_own_dtype("cumprod_", self, dtype)))


@public
@numpy_names
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """The logarithm of the running sum of exponentials along `dim`."""
    return _scanned("logcumsumexp", "logaddexp", input, dim, promoted_to_float("logcumsumexp", input))


def _running_extreme(results: Any, how: str, x: Tensor, dim: int) -> Any:
    name = results.__name__
    refuse_complex(name, x)
    values = _scanned(name, how, x, dim, x.dtype)
    return results(values, record(_LATEST, (name, how, wrap_dim(dim, x.ndim), dtypes.int64), (), x, values))


@public
@numpy_names
def cummax(input: Tensor, dim: int) -> Any:
    """The largest element so far along `dim`, and its index."""
    return _running_extreme(_CUMMAX, "maximum", input, dim)


@public
@numpy_names
def cummin(input: Tensor, dim: int) -> Any:
    """The smallest element so far along `dim`, and its index."""
    return _running_extreme(_CUMMIN, "minimum", input, dim)


@public
@numpy_names
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """The differences between neighbours, taken `n` times."""
    parts = [part for part in (prepend, input, append) if part is not None]
    check_tensor("diff", input, *parts)
    if not input.ndim:
        raise RuntimeError("diff expects input to be at least one-dimensional")
    if n < 0:
        raise RuntimeError(f"diff: the order must be non-negative but got {n}")
    dim = wrap_dim(dim, input.ndim)
    line_shape("diff", input._type, dim)
    others = input.shape[:dim] + input.shape[dim + 1 :]
    for part in parts:
        if part.ndim != input.ndim or part.shape[:dim] + part.shape[dim + 1 :] != others:
            raise RuntimeError(
                f"diff expects what is prepended or appended to match the input's shape {list(input.shape)} "
                f"except along dimension {dim}, but got {list(part.shape)}"
            )
    if not n:
        return input.clone()
    result = FUNCTIONS["cat"](parts, dim) if len(parts) > 1 else input
    size, before = result.shape[dim], (slice(None),) * dim
    for _ in range(n if n == 1 else min(n, longest(size) + 1)):
        later, earlier = result[(*before, slice(1, None))], result[(*before, slice(None, -1))]
        result = later ^ earlier if result.dtype is dtypes.bool_ else later - earlier
    return result
