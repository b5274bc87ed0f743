"""Elementwise operations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lissom.graph.elementwise import LIBRARY
from lissom.graph.node import Node
from lissom.graph.reductions import checked
from lissom.handles.tensor import Tensor
from lissom.ops.promotion import Formula
from lissom.ops.registry import function, in_place, method, operator, public
from lissom.shapes import dtypes


def unary(name: str, formula: Callable[[Node], Node], **traits: Any) -> Callable[[Tensor], Tensor]:
    return in_place(public(Formula(name, formula, **traits).unary()))


def binary(name: str, formula: Callable[[Node, Node], Node], **traits: Any) -> Callable[[Any, Any], Tensor]:
    return in_place(public(Formula(name, formula, **traits).binary()))


def primitive(name: str) -> Callable[..., Node]:
    return lambda x, *others: x.call(name, *others)


def _rounding(name: str) -> Callable[[Node], Node]:
    return lambda x: x.call(name) if x.dtype.is_floating_point else x


def sigmoid_of(x: Node) -> Node:
    return 1 / (1 + (-x).call("exp"))


for _name in sorted(LIBRARY - {"pow", "atan2", "hypot"} | {"sqrt"}):
    unary(_name, primitive(_name), to_float=True)
for _name in ("floor", "ceil", "trunc", "round"):
    unary(_name, _rounding(_name), kinds="uif")

abs = unary("abs", primitive("abs"), kinds="uif")
neg = unary("neg", primitive("neg"), kinds="uif")
square = unary("square", lambda x: x * x)
reciprocal = unary("reciprocal", lambda x: 1 / x, to_float=True)
rsqrt = unary("rsqrt", lambda x: 1 / x.call("sqrt"), to_float=True)
sigmoid = unary("sigmoid", sigmoid_of, to_float=True)
relu = unary("relu", lambda x: x.call("maximum", 0), kinds="uif")
sign = unary(
    "sign", lambda x: x if x.dtype is dtypes.bool_ else x.gt(0).cast(x.dtype) - x.lt(0).cast(x.dtype)
)
isnan = unary("isnan", lambda x: x.ne(x), to_bool=True)
bitwise_not = unary("bitwise_not", primitive("not"), kinds="bui")
logical_not = unary("logical_not", lambda x: x.eq(0), to_bool=True)

mul = binary("mul", primitive("mul"))
true_divide = binary("true_divide", primitive("div"), to_float=True)
maximum = binary("maximum", primitive("maximum"))
minimum = binary("minimum", primitive("minimum"))
atan2 = binary("atan2", primitive("atan2"), to_float=True)
hypot = binary("hypot", primitive("hypot"), kinds="f")
for _name in ("and", "or", "xor"):
    operator(_name, binary(f"bitwise_{_name}", primitive(_name), kinds="bui"))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    operator(_name, binary(_name, getattr(Node, _name), to_bool=True), reflected=False)

_add = Formula("add", primitive("add")).binary()
_sub = Formula("sub", primitive("sub"), kinds="uif").binary()


@in_place
@public
def add(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    return _add(input, other if alpha == 1 else other * alpha)


@in_place
@public
def sub(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    return _sub(input, other if alpha == 1 else other * alpha)


def _unless_by_zero(result: Node, divisor: Node, name: str) -> Node:
    if result.dtype.is_floating_point:
        return result
    return checked(result, divisor.eq(0), divisor, RuntimeError, f"ZeroDivisionError in {name}")


def _truncated(a: Node, b: Node) -> tuple[Node, Node]:
    """The remainder with the dividend's sign, and whether rounding down gives a different one."""
    rest = a.call("fmod" if a.dtype.is_floating_point else "rem", b)
    return rest, rest.ne(0) & (rest.lt(0) ^ b.lt(0))


def _floor_divide(a: Node, b: Node) -> Node:
    rest, overshoots = _truncated(a, b)
    if not a.dtype.is_floating_point:
        return _unless_by_zero(a.call("quot", b) - overshoots.cast(a.dtype), b, "floor_divide")
    quotient = ((a - rest) / b - overshoots.cast(a.dtype)).call("round")
    return b.eq(0).where(a / b, quotient.eq(0).where(quotient.call("copysign", a / b), quotient))


def _remainder(a: Node, b: Node) -> Node:
    rest, overshoots = _truncated(a, b)
    return _unless_by_zero(overshoots.where(rest + b, rest), b, "remainder")


def _trunc_divide(a: Node, b: Node) -> Node:
    return (
        (a / b).call("trunc") if a.dtype.is_floating_point else _unless_by_zero(a.call("quot", b), b, "div")
    )


floor_divide = binary("floor_divide", _floor_divide, kinds="uif", checks=True)
remainder = binary("remainder", _remainder, kinds="uif", checks=True)
_DIVISIONS = {
    None: true_divide,
    "floor": floor_divide,
    "trunc": Formula("div", _trunc_divide, kinds="uif", checks=True).binary(),
}


@in_place
@public
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode not in _DIVISIONS:
        raise RuntimeError(
            f"div expected rounding_mode to be one of None, 'trunc', or 'floor' but found {rounding_mode!r}"
        )
    return _DIVISIONS[rounding_mode](input, other)


def _power(base: Node, exponent: Node) -> Node:
    if base.dtype.is_floating_point:
        return base.call("pow", exponent)
    # Square and multiply. Past six bits only a base of 0, 1 or -1 does not overflow, and there parity decides.
    bits = exponent.gt(63).where((exponent & 1) | 62, exponent)
    result, factor = base.constant(1), base
    for bit in range(6):
        result, factor = (bits & (1 << bit)).ne(0).where(result * factor, result), factor * factor
    return exponent.ge(0).where(result, base.call("abs").eq(1).where((exponent & 1).eq(0).where(1, base), 0))


_POWERS: dict[float, Callable[[Node], Node]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: x.call("sqrt"),
    -0.5: lambda x: 1 / x.call("sqrt"),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}
_POW = Formula("pow", _power, kinds="uif")
_SIMPLE_POW = Formula("pow", lambda x, _, exponent: _POWERS[exponent](x), kinds="uif")


@in_place
@public
def pow(input: Any, exponent: Any) -> Tensor:
    if isinstance(exponent, int) and exponent < 0 and isinstance(input, Tensor) and input.dtype.category < 2:
        raise RuntimeError("Integers to negative integer powers are not allowed.")
    if isinstance(exponent, (int, float)) and exponent in _POWERS:
        return _SIMPLE_POW.of(input, exponent, options=(float(exponent),))
    return _POW.of(input, exponent)


_WHERE = Formula("where", lambda condition, a, b: condition.where(a, b), conditions=1)


@function
def where(condition: Tensor, input: Any, other: Any) -> Tensor:
    return _WHERE.of(condition, input, other)


Tensor.where = lambda self, condition, other: where(condition, self, other)  # type: ignore[attr-defined]


@in_place
@public
def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    return where(
        mask,
        value.to(input.dtype) if isinstance(value, Tensor) else dtypes.wrap_around(value, input.dtype),
        input,
    )


@in_place
@public
def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if min is None and max is None:
        raise RuntimeError("clamp: At least one of 'min' or 'max' must not be None")
    result = input if min is None else maximum(input, min)
    return result if max is None else minimum(result, max)


@method
def __pos__(self: Tensor) -> Tensor:
    return self


for _name, _function in {"add": add, "sub": sub, "mul": mul, "truediv": true_divide}.items():
    operator(_name, _function)
for _name, _function in {"floordiv": floor_divide, "mod": remainder, "pow": pow}.items():
    operator(_name, _function)
for _name, _single in {"neg": neg, "abs": abs, "invert": bitwise_not}.items():
    setattr(Tensor, f"__{_name}__", _single)
