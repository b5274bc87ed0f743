"""Ops whose every element is one of their operands'."""

from __future__ import annotations

from typing import Any

from lissom.graph.node import Node
from lissom.handles.tensor import Tensor
from lissom.ops.pointwise.forms import ALL, binary, primitive, unary
from lissom.ops.promotion import Formula, check_fill_value, result_type
from lissom.ops.registry import also_named, check_tensor, function, in_place, public
from lissom.shapes import dtypes
from lissom.shapes.limits import check_fits, finfo
from lissom.shapes.traced import traceable

maximum = binary("maximum", primitive("maximum"), updates=False, numbers="none")
minimum = binary("minimum", primitive("minimum"), updates=False, numbers="none")
binary("fmax", lambda a, b: (a.lt(b) | a.ne(a)).where(b, a), updates=False, numbers="none")
binary("fmin", lambda a, b: (b.lt(a) | a.ne(a)).where(b, a), updates=False, numbers="none")
relu = unary("relu", lambda x: x.call("maximum", 0), kinds="uif")

_WHERE = Formula("where", Node.where, conditions=1, kinds=ALL, linear=True)


@function
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where the condition holds and `other` elsewhere. Given neither, the indices where it holds."""
    check_tensor("where", condition)
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    return _WHERE.of(condition.bool() if condition._type.dtype is dtypes.uint8 else condition, input, other)


Tensor.where = lambda self, condition, other: where(condition, self, other)  # type: ignore[attr-defined]

_MASKED_FILL = Formula(
    "masked_fill",
    lambda mask, x, value: mask.where(value.cast(x.dtype), x),
    conditions=1,
    parameters=1,
    kinds=ALL,
    linear=True,
)


@in_place
@public
def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    """A copy with `value` wherever `mask` is true."""
    check_tensor("masked_fill", input, mask)
    check_fill_value("masked_fill_", value, input.dtype)
    if isinstance(value, Tensor) and value.dtype.is_complex and not input.dtype.is_complex:
        raise RuntimeError(f"masked_fill: a complex value cannot be converted to type {input.dtype}")
    return _MASKED_FILL.of(mask, input, value).contiguous()


_CLAMP_MIN = Formula("clamp", primitive("maximum"))
_CLAMP_MAX = Formula("clamp", primitive("minimum"))
_CLAMP = Formula("clamp", lambda x, low, high: x.call("maximum", low).call("minimum", high), kinds="uif")


def _clamped(op: Formula, input: Tensor, *bounds: Any) -> Tensor:
    check_tensor("clamp", input)
    result = op.of(input, *bounds)
    if result._type.dtype.is_integer:  # a bound that wrapped around would give nonsense
        for bound in bounds:
            traceable(check_fits, bound, result_type(input, bound))
    return result


@in_place
@public
def clamp_min(input: Tensor, min: Any) -> Tensor:
    """Limits each element to at least `min`."""
    return _clamped(_CLAMP_MIN, input, min)


@in_place
@public
def clamp_max(input: Tensor, max: Any) -> Tensor:
    """Limits each element to at most `max`."""
    return _clamped(_CLAMP_MAX, input, max)


@in_place
@public
def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """Limits each element to `[min, max]`. Either bound may be left out."""
    if min is None and max is None:
        raise RuntimeError("clamp: At least one of 'min' or 'max' must not be None")
    if min is None or max is None:
        return clamp_min(input, min) if max is None else clamp_max(input, max)
    return _clamped(_CLAMP, input, min, max)


also_named("clamp", "clip")


def _nan_to_num(x: Node, *substitutes: Node) -> Node:
    if x.dtype.is_complex:
        real, imag = (_nan_to_num(x.call(part), *substitutes) for part in ("real", "imag"))
        return real.call("complex", imag)
    nan, high, low = (value.cast(x.dtype) for value in substitutes)
    return x.ne(x).where(nan, x.eq(x.dtype.highest).where(high, x.eq(x.dtype.lowest).where(low, x)))


_NAN_TO_NUM = Formula("nan_to_num", _nan_to_num, parameters=3, kinds="fc")


@in_place
@public
def nan_to_num(
    input: Tensor, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replaces NaN and the infinities by numbers."""
    check_tensor("nan_to_num", input)
    if input.dtype.category < 2:
        return input.clone()
    most = finfo(input.dtype).max
    return _NAN_TO_NUM.of(
        input, nan or 0.0, most if posinf is None else posinf, -most if neginf is None else neginf
    )
