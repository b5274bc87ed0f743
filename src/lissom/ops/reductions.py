"""Sums, tests, norms and softmax. A formula takes a node and dimensions, and keeps those with size 1."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import reduce, reduced_shape
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.masks import require_elements
from lissom.ops.registry import check_tensor, numpy_names, public, write_out
from lissom.shapes import dtypes, sizes
from lissom.shapes.sizes import Shape, wrap_dim

Dims = tuple[int, ...]


def parse_dims(x: Tensor, dim: Any) -> Dims:
    """Sorted dimensions from the front. None, or an empty list, means all."""
    check_tensor("a reduction", x)
    rank = len(x._type.shape)
    if type(dim) is int and -rank <= dim < rank:
        return (dim % rank,)
    dims = [
        wrap_dim(one, rank)
        for one in (dim if isinstance(dim, (tuple, list)) else () if dim is None else (dim,))
    ]
    if len(set(dims)) != len(dims):
        raise RuntimeError(f"a dimension appears multiple times in the list of dims {dim}")
    return tuple(sorted(dims) or range(rank))[:rank]


def without(x: Node, dims: Dims) -> Node:
    """Drops dimensions of size 1."""
    return layout.arrange(x, [dim for dim in range(len(x.shape)) if dim not in dims])


def refuse_complex(name: str, x: Tensor, error: type[Exception] = NotImplementedError) -> None:
    check_tensor(name, x)
    if x._type.dtype.is_complex:
        raise error(f"{name}() is not implemented for {x.dtype}, which has no order")


def _check_arguments(name: str, x: Tensor, dtype: Any) -> None:
    check_tensor(name, x)
    if not (dtype is None or isinstance(dtype, dtypes.dtype)):
        raise TypeError(f"{name}(): dtype must be a lissom.dtype, not {type(dtype).__name__}")


def inexact(name: str, x: Tensor, dtype: Any = None) -> dtypes.dtype:
    _check_arguments(name, x, dtype)
    dtype = dtype or x._type.dtype
    if dtype.category < 2:
        raise RuntimeError(f"{name}(): the dtype must be floating point or complex, not {dtype}")
    return dtype


def accumulating(name: str, x: Tensor, dtype: Any) -> dtypes.dtype:
    _check_arguments(name, x, dtype)
    return dtype or (dtypes.int64 if x._type.dtype.category < 2 else x._type.dtype)


def promoted_to_float(name: str, x: Tensor) -> dtypes.dtype:
    check_tensor(name, x)
    return dtypes.get_default_dtype() if x._type.dtype.category < 2 else x._type.dtype


def needing_elements(name: str, result: Tensor, x: Tensor, dims: Dims, error: type[Exception]) -> Tensor:
    """`result`, of a reduction that has no identity. An empty dense dimension is an error, unlike a row."""
    if x._type.ragged:
        return result
    message = f"{name}(): cannot reduce a dimension of size zero, as the operation has no identity"
    return require_elements(result, [x._type.shape[dim] for dim in dims], error, message)


class Reduction(Op):
    """`attrs` is (dimensions, keepdim, the dtype to work in, the result's dtype, options...)."""

    def __init__(self, name: str, formula: Callable[..., Node], linear: bool = False) -> None:
        super().__init__(name, self._infer, self._expand, linear=linear)
        self.formula = formula

    def _infer(self, attrs: Any, _: Shape, x: Type, *__: Type) -> Result:
        return attrs[3], reduced_shape(self.name, x, *attrs[:2])

    def _expand(self, attrs: Any, _: Shape, x: Node, *numbers: Node) -> Node:
        dims, keepdim, working, dtype, *options = attrs
        result = self.formula(x.cast(working).cast(working.compute), dims, *numbers, *options).cast(dtype)
        return result if keepdim else without(result, dims)

    def of(
        self,
        x: Tensor,
        dims: Dims,
        keepdim: bool,
        working: Any = None,
        dtype: Any = None,
        numbers: Any = (),
        options: Any = (),
    ) -> Tensor:
        working = working or x._type.dtype
        return record(self, (dims, bool(keepdim), working, dtype or working, *options), (), x, *numbers)


def total(x: Node, dims: Dims) -> Node:
    return reduce("add", x, dims, True)


def count(x: Node, dims: Dims) -> Node:
    """How many elements each result covers, in `x`'s dtype."""
    if x.type.ragged and 0 in dims:
        return layout.size(sizes.numel([x.shape[dim] for dim in dims])).cast(x.dtype)
    result = layout.size(math.prod(x.shape[dim] for dim in dims if dim not in x.type.ragged))
    rank = sizes.batch_rank(x.shape)
    for dim in sorted(set(dims) & set(x.type.ragged) - set(range(rank))):
        result = result * layout.length(x.shape[dim], len(x.shape))
    if dims and dims[0] < rank:  # nested levels: the counts of their rows are added up
        rows = (*x.shape[:rank], *[1] * (len(x.shape) - rank))
        result = total(layout.expand(result, rows), tuple([dim for dim in dims if dim < rank]))
    return result.cast(x.dtype)


def average(x: Node, dims: Dims) -> Node:
    return total(x, dims) / count(x, dims)


def squared_size(x: Node) -> Node:
    return (x * x.call("conj")).cast(x.dtype.to_real()) if x.dtype.is_complex else x * x


def _nansum(x: Node, dims: Dims) -> Node:
    return total(x.ne(x).where(0, x), dims)


def _nanmean(x: Node, dims: Dims) -> Node:
    return _nansum(x, dims) / total(x.eq(x).cast(x.dtype), dims)


def _logsumexp(x: Node, dims: Dims) -> Node:
    peak = reduce("maximum", x.cast(x.dtype.to_real()), dims, True)
    shift = abs(peak).eq(math.inf).where(0.0, peak).cast(x.dtype)
    return total((x - shift).call("exp"), dims).call("log") + shift


def _norm(x: Node, dims: Dims, order: Node, kind: str) -> Node:
    size = abs(x)
    if kind == "2.0":
        return total(squared_size(x), dims).call("sqrt") if dims else size
    if kind == "inf":
        return reduce("maximum", size, dims, True).call("maximum", 0)
    if kind == "-inf":
        return reduce("minimum", size, dims, True)
    if kind in ("0.0", "1.0"):
        return total(size if kind == "1.0" else x.ne(0).cast(size.dtype), dims)
    order = order.cast(size.dtype)
    return total(size.call("pow", order), dims).call("pow", 1 / order)


def plain(name: str, how: str) -> Reduction:
    return Reduction(name, lambda x, dims: reduce(how, x, dims, True), linear=how == "add")


_SUM, _PROD = plain("sum", "add"), plain("prod", "mul")
_ANY, _ALL = plain("any", "maximum"), plain("all", "minimum")
_MEAN, _NANSUM, _NANMEAN = (
    Reduction("mean", average, linear=True),
    Reduction("nansum", _nansum),
    Reduction("nanmean", _nanmean),
)
_LOGSUMEXP, _NORM = Reduction("logsumexp", _logsumexp), Reduction("norm", _norm)
_NONZEROS = Reduction("count_nonzero", lambda x, dims: total(x.cast(dtypes.int64), dims))


@public
@numpy_names
def sum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The sum along the given dimensions, or of everything."""
    return _SUM.of(input, parse_dims(input, dim), keepdim, accumulating("sum", input, dtype))


@public
@numpy_names
def nansum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The sum, with NaN counted as zero."""
    dtype = accumulating("nansum", input, dtype)
    if dtype.category < 2 <= input.dtype.category:  # NaN would not survive the cast
        return sum(input.masked_fill(input != input, 0), dim, keepdim, dtype=dtype)
    return _NANSUM.of(input, parse_dims(input, dim), keepdim, dtype)


@public
@numpy_names
def prod(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The product along a dimension, or of everything."""
    return _PROD.of(input, parse_dims(input, dim), keepdim, accumulating("prod", input, dtype))


@public
@numpy_names
def mean(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The mean along the given dimensions, or of everything."""
    return _MEAN.of(input, parse_dims(input, dim), keepdim, inexact("mean", input, dtype))


@public
@numpy_names
def nanmean(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The mean of the elements that are not NaN."""
    inexact("nanmean", input)
    return _NANMEAN.of(input, parse_dims(input, dim), keepdim, inexact("nanmean", input, dtype))


def _test(op: Reduction, x: Tensor, dim: Any, keepdim: bool) -> Tensor:
    dims = parse_dims(x, dim)
    if isinstance(dim, (tuple, list)) and not dim:
        dims = ()
    return op.of(x, dims, keepdim, dtypes.bool_, dtypes.uint8 if x.dtype is dtypes.uint8 else None)


@public
@numpy_names
def any(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """Whether any element along the given dimensions is true."""
    return _test(_ANY, input, dim, keepdim)


@public
@numpy_names
def all(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """Whether every element along the given dimensions is true."""
    return _test(_ALL, input, dim, keepdim)


@public
@numpy_names
def count_nonzero(input: Tensor, dim: Any = None) -> Tensor:
    """How many elements along the given dimensions are not zero."""
    return _NONZEROS.of(input, parse_dims(input, dim), False, dtypes.bool_, dtypes.int64)


@public
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all the elements are equal. It computes both tensors."""
    check_tensor("equal", input, other)
    return input._type.shape == other._type.shape and bool(all(input.eq(other)))


@public
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for every element."""
    check_tensor("allclose", input, other)
    return bool(all(input.isclose(other, rtol, atol, equal_nan)))


@public
@numpy_names
def logsumexp(input: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    """The logarithm of the sum of exponentials along the given dimensions, without overflow."""
    return _LOGSUMEXP.of(input, parse_dims(input, dim), keepdim, promoted_to_float("logsumexp", input))


@numpy_names
def vector_norm(
    x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """The `ord`-norm of the elements along `dim`, or of all."""
    own, working = inexact("norm", x), inexact("norm", x, dtype)
    if working.is_complex != own.is_complex or dtypes.promote_types(own, working) is not working:
        raise RuntimeError(f"norm(): the dtype {working} must be of the same kind as {own}, and no narrower")
    dims, order = parse_dims(x, dim), float(ord)
    kind = str(order + 0.0) if order in (0, 1, 2, math.inf, -math.inf) else "any"
    result = _NORM.of(x, dims, keepdim, working, working.to_real(), (order,), (kind,))
    return needing_elements("norm", result, x, dims, RuntimeError) if order < 0 or kind == "inf" else result


@public
@numpy_names
def norm(
    input: Tensor, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None, out: Any = None
) -> Tensor:
    """`linalg.vector_norm`, where "fro" means 2. There is no nuclear norm."""
    if p == "nuc":
        raise NotImplementedError("norm(): the nuclear norm needs singular values, which Lissom lacks")
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f"norm(): p must be a number or 'fro', not {p!r}")
    result = vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)
    return result if out is None else write_out(out, result)


def softmax_of(x: Node, dims: Dims, log: bool = False) -> Node:
    shifted = x - reduce("maximum", x, dims, True)
    powers = shifted.call("exp")
    return shifted - total(powers, dims).call("log") if log else powers * (1 / total(powers, dims))


def _softmax_shape(attrs: Any, _: Shape, x: Type) -> Result:
    reduced_shape("softmax", x, attrs[0])
    return attrs[1], x.shape


def _real(name: str, x: Tensor, dtype: Any) -> dtypes.dtype:
    _check_arguments(name, x, dtype)
    dtype = dtype or x._type.dtype
    if not dtype.is_floating_point:
        raise NotImplementedError(f"{name}(): the dtype must be floating point, not {dtype}")
    return dtype


_SOFTMAX = Op(
    "softmax",
    _softmax_shape,
    lambda attrs, _, x: softmax_of(x.cast(attrs[1]).cast(attrs[1].compute), attrs[0], attrs[2]).cast(
        attrs[1]
    ),
)


@public
@numpy_names
def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Exponentials, scaled to add up to 1 along `dim`."""
    return record(_SOFTMAX, (parse_dims(input, dim), _real("softmax", input, dtype), False), (), input)


@public
@numpy_names
def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """The logarithm of the softmax along `dim`, without overflow."""
    return record(_SOFTMAX, (parse_dims(input, dim), _real("log_softmax", input, dtype), True), (), input)
