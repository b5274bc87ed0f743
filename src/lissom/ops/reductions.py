"""Reductions and softmax. A formula takes a node and the dimensions, and keeps the reduced ones with size 1."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import reduce, reduced_shape
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops import pointwise
from lissom.ops.registry import check_tensor, numpy_names, public
from lissom.shapes import dtypes, sizes
from lissom.shapes.sizes import Shape, wrap_dim

Dims = tuple[int, ...]


def parse_dims(x: Tensor, dim: Any) -> Dims:
    rank = len(x._type.shape)
    if type(dim) is int:
        return (wrap_dim(dim, rank),)[:rank]
    dims = [
        wrap_dim(one, rank)
        for one in (dim if isinstance(dim, (tuple, list)) else () if dim is None else (dim,))
    ]
    if len(set(dims)) != len(dims):
        raise RuntimeError(f"a dimension appears more than once in {dim}")
    return tuple(sorted(dims) or range(rank))[:rank]


class Reduction(Op):
    """`attrs` is (dimensions, keepdim, the dtype to work in, the result's dtype, options...)."""

    def __init__(self, name: str, formula: Callable[..., Node], needs_elements: bool = False) -> None:
        super().__init__(name, self._infer, self._expand)
        self.formula = formula
        self.needs_elements = needs_elements  # an empty dense dimension is an error; an empty row is not

    def _infer(self, attrs: Any, _: Shape, x: Type, *__: Type) -> Result:
        return attrs[3], reduced_shape(self.name, x, *attrs[:2])

    def _expand(self, attrs: Any, _: Shape, x: Node, *numbers: Node) -> Node:
        dims, keepdim, working, dtype, *options = attrs
        result = self.formula(x.cast(working).cast(working.compute), dims, *numbers, *options).cast(dtype)
        return (
            result
            if keepdim
            else layout.arrange(result, [dim for dim in range(len(x.shape)) if dim not in dims])
        )

    def of(
        self,
        x: Tensor,
        dim: Any,
        keepdim: bool,
        working: Any = None,
        dtype: Any = None,
        numbers: Any = (),
        options: Any = (),
    ) -> Tensor:
        check_tensor(self.name, x)
        dims, working = parse_dims(x, dim), working or x._type.dtype
        if (
            self.needs_elements
            and not x._type.ragged
            and builtins.any(x._type.shape[one] == 0 for one in dims)
        ):
            raise (RuntimeError if dim is None else IndexError)(
                f"{self.name}(): cannot reduce a dimension of size zero"
            )
        return record(self, (dims, bool(keepdim), working, dtype or working, *options), (), x, *numbers)


def total(x: Node, dims: Dims) -> Node:
    return reduce("add", x, dims, True)


def count(x: Node, dims: Dims) -> Node:
    """How many elements each result covers, in `x`'s dtype."""
    if x.type.ragged and 0 in dims:
        return layout.size(sizes.numel([x.shape[dim] for dim in dims])).cast(x.dtype)
    dense = layout.size(math.prod(x.shape[dim] for dim in dims if dim not in x.type.ragged))
    return math.prod(
        (layout.length(x.shape[dim], len(x.shape)) for dim in dims if dim in x.type.ragged), start=dense
    ).cast(x.dtype)  # type: ignore[arg-type,union-attr]


def average(x: Node, dims: Dims) -> Node:
    return total(x, dims) / count(x, dims)


def _variance(x: Node, dims: Dims, correction: Node, root: bool) -> Node:
    centred = x - average(x, dims)
    result = total(centred * centred, dims) / (count(x, dims) - correction.cast(x.dtype)).call("maximum", 0)
    return result.call("sqrt") if root else result


def _logsumexp(x: Node, dims: Dims) -> Node:
    peak = reduce("maximum", x, dims, True)
    shift = abs(peak).eq(math.inf).where(0.0, peak)
    return total((x - shift).call("exp"), dims).call("log") + shift


def _position_of(x: Node, dims: Dims, how: str) -> Node:
    """The first place of the extreme, or of a NaN; -1 where there are no elements."""
    index = layout.iota(x.shape, dims[0]) if len(dims) == 1 else layout.POSITIONS(None, x.shape)
    found = x.eq(reduce(how, x, dims, True)) | x.ne(x)
    first = reduce("minimum", found.where(index, dtypes.int64.highest), dims, True)
    return first.eq(dtypes.int64.highest).where(-1, first)


def _norm(x: Node, dims: Dims, order: Node, kind: str) -> Node:
    size, order = abs(x), order.cast(x.dtype)
    if kind == "2.0":
        return total(x * x, dims).call("sqrt")
    if kind in ("inf", "-inf"):
        return (
            reduce("maximum", size, dims, True).call("maximum", 0)
            if kind == "inf"
            else reduce("minimum", size, dims, True)
        )
    if kind in ("0.0", "1.0"):
        return total(size if kind == "1.0" else x.ne(0).cast(x.dtype), dims)
    return total(size.call("pow", order), dims).call("pow", 1 / order)


def _plain(name: str, how: str, needs_elements: bool = False) -> Reduction:
    return Reduction(name, lambda x, dims: reduce(how, x, dims, True), needs_elements)


_SUM, _PROD = _plain("sum", "add"), _plain("prod", "mul")
_AMAX, _AMIN = _plain("amax", "maximum", True), _plain("amin", "minimum", True)
_ANY, _ALL = _plain("any", "maximum"), _plain("all", "minimum")
_MEAN, _VAR = Reduction("mean", average), Reduction("var", _variance)
_LOGSUMEXP, _NORM = Reduction("logsumexp", _logsumexp), Reduction("norm", _norm)
_POSITION = Reduction("argmax", _position_of, True)


def _accumulating(x: Tensor, dtype: Any) -> Any:
    check_tensor("a reduction", x)
    return dtype or (dtypes.int64 if x._type.dtype.category < 2 else x._type.dtype)


def _floating(name: str, x: Tensor, dtype: Any = None) -> dtypes.dtype:
    check_tensor(name, x)
    dtype = dtype or x._type.dtype
    if not dtype.is_floating_point:
        raise RuntimeError(f"{name}(): the dtype must be floating point, not {dtype}")
    return dtype


@public
@numpy_names
def sum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return _SUM.of(input, dim, keepdim, _accumulating(input, dtype))


@public
@numpy_names
def prod(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return _PROD.of(input, dim, keepdim, _accumulating(input, dtype))


@public
@numpy_names
def mean(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return _MEAN.of(input, dim, keepdim, _floating("mean", input, dtype))


def _simple(op: Reduction, name: str, working: Any = None, dtype: Any = None, options: Any = ()) -> Any:
    def apply(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
        return op.of(input, dim, keepdim, working, dtype, options=options)

    apply.__name__ = apply.__qualname__ = name
    return public(numpy_names(apply))


amax, amin = _simple(_AMAX, "amax"), _simple(_AMIN, "amin")
any, all = _simple(_ANY, "any", dtypes.bool_), _simple(_ALL, "all", dtypes.bool_)
argmax = _simple(_POSITION, "argmax", None, dtypes.int64, ("maximum",))
argmin = _simple(_POSITION, "argmin", None, dtypes.int64, ("minimum",))


class Extremes(NamedTuple):
    values: Tensor
    indices: Tensor


def _extreme(name: str, value: Any, position: Any, of_two: Any) -> Any:
    def apply(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
        if isinstance(dim, Tensor) or other is not None:
            return of_two(input, dim if other is None else other)
        return (
            value(input)
            if dim is None
            else Extremes(value(input, dim, keepdim), position(input, dim, keepdim))
        )

    apply.__name__ = apply.__qualname__ = name
    return public(numpy_names(apply))


max = _extreme("max", amax, argmax, pointwise.maximum)
min = _extreme("min", amin, argmin, pointwise.minimum)


def _spread(name: str) -> Any:
    def apply(
        input: Tensor,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        lost = float(unbiased if correction is None else correction)
        return _VAR.of(input, dim, keepdim, _floating(name, input), numbers=(lost,), options=(name == "std",))

    apply.__name__ = apply.__qualname__ = name
    return public(numpy_names(apply))


var, std = _spread("var"), _spread("std")


@public
@numpy_names
def logsumexp(input: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    return _LOGSUMEXP.of(
        input, dim, keepdim, None if input.is_floating_point() else dtypes.get_default_dtype()
    )


@public
@numpy_names
def norm(input: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    order = 2.0 if p in ("fro", None) else float(p)
    kind = str(order) if order in (0, 1, 2, math.inf, -math.inf) else "any"
    return _NORM.of(input, dim, keepdim, _floating("norm", input, dtype), numbers=(order,), options=(kind,))


def softmax_of(x: Node, dims: Dims, log: bool = False) -> Node:
    shifted = x - reduce("maximum", x, dims, True)
    powers = shifted.call("exp")
    return shifted - total(powers, dims).call("log") if log else powers * (1 / total(powers, dims))


def _softmax_shape(attrs: Any, _: Shape, x: Type) -> Result:
    reduced_shape("softmax", x, attrs[0])
    return attrs[1], x.shape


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
    return record(_SOFTMAX, (parse_dims(input, dim), _floating("softmax", input, dtype), False), (), input)


@public
@numpy_names
def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return record(_SOFTMAX, (parse_dims(input, dim), _floating("log_softmax", input, dtype), True), (), input)
