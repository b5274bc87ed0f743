"""Sums, products, quotients and powers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lissom.graph.node import Node
from lissom.graph.reductions import checked
from lissom.handles.tensor import Tensor
from lissom.ops.pointwise.forms import ALL, binary, primitive, unary
from lissom.ops.promotion import Formula, result_type
from lissom.ops.registry import (
    also_named,
    attach,
    attach_operator,
    check_tensor,
    function,
    in_place,
    method,
    operator,
    public,
)
from lissom.shapes import dtypes
from lissom.shapes.memo import TRACES
from lissom.shapes.traced import script_among, traceable

attach("__neg__", unary("neg", primitive("neg"), kinds="uifc", linear=True))
attach("__abs__", unary("abs", abs, False, kinds="uifc", result=dtypes.dtype.to_real))
binary("mul", primitive("mul"), symbol="mul", kinds=ALL, numbers="all")
true_divide = binary(
    "true_divide", primitive("div"), symbol="truediv", to_float=True, kinds=ALL, numbers="all"
)


@method
def abs_(self: Tensor) -> Tensor:
    """`abs`, in place."""
    if self.dtype.is_complex:
        raise RuntimeError("In-place abs is not supported for complex tensors.")
    return self.copy_(abs(self))


@public
def positive(input: Tensor) -> Tensor:
    """The tensor itself."""
    if input.dtype is dtypes.bool_:
        raise RuntimeError("The `+` operator, on a bool tensor is not supported.")
    return input


attach("__pos__", positive)


def _check_factor(name: str, factor: Any, dtype: dtypes.dtype) -> None:
    if isinstance(factor, bool) and dtype is not dtypes.bool_:
        raise RuntimeError(f"Boolean {name} only supported for Boolean results.")
    if isinstance(factor, float) and dtype.category < 2:
        raise RuntimeError(
            f"For integral input tensors, argument {name} must not be a floating point number."
        )
    if isinstance(factor, complex) and not dtype.is_complex:
        raise RuntimeError(f"For non-complex input tensors, argument {name} must not be a complex number.")


def _sum_or_difference(name: str, **traits: Any) -> Callable[..., Tensor]:
    op = Formula(name, primitive(name), kinds=ALL, numbers="all", **traits, linear=True)
    plain = op.binary()
    scaled = Formula(
        name,
        lambda a, b, alpha: a.call(name, b * alpha.cast(b.dtype)),
        kinds=ALL,
        numbers="all",
        parameters=1,
        **traits,
        linear=2,
    )

    def apply(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
        if type(alpha) is int and alpha == 1:
            return plain(input, other)
        result = scaled.of(input, other, alpha)
        _check_factor("alpha", alpha, result._type.dtype)
        return result

    apply.__name__ = apply.__qualname__ = name
    in_place(public(apply))
    attach_operator(name, name, op.binary(operator=True))
    return apply


add = _sum_or_difference("add")
sub = _sum_or_difference("sub", without_bools="use `^`, `~` or logical_xor() instead")


@function
def rsub(input: Tensor, other: Any, alpha: Any = 1) -> Tensor:
    """`other - alpha * input`."""
    check_tensor("rsub", input)
    return sub(other, input, alpha=alpha)


_ADDCMUL = Formula("addcmul", lambda x, a, b, k: x + k.cast(x.dtype) * a * b, kinds="uifc", parameters=1)
_ADDCDIV = Formula("addcdiv", lambda x, a, b, k: x + k.cast(x.dtype) * a / b, kinds="fc", parameters=1)


@in_place
@public
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return _ADDCMUL.of(input, tensor1, tensor2, value)


@in_place
@public
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    if result_type(tensor1, tensor2).category < 2:
        raise RuntimeError("Integer division with addcdiv is not supported; cast an operand to a float type")
    return _ADDCDIV.of(input, tensor1, tensor2, value)


def _lerp(start: Node, end: Node, weight: Node) -> Node:
    """Steps from the nearer end, so that both ends are met exactly."""
    weight = weight.cast(start.dtype)
    near = abs(weight).lt(0.5)
    return near.where(weight, weight - 1).call("fma", end - start, near.where(start, end))


_LERP = Formula("lerp", _lerp, kinds="fc", parameters=1)


@in_place
@public
def lerp(input: Tensor, end: Tensor, weight: Any) -> Tensor:
    """The point that lies the fraction `weight` of the way from `input` to `end`."""
    check_tensor("lerp", input, end)
    for name, other in (("end", end), ("weight", weight)):
        if isinstance(other, Tensor) and other.dtype is not input.dtype and (other is end or other.ndim):
            raise RuntimeError(f"expected dtype {input.dtype} for `{name}` but got dtype {other.dtype}")
    return _LERP.of(input, end, weight)


def _fmod(a: Node, b: Node) -> Node:
    """The remainder with the dividend's sign."""
    return a.call("fmod", b) if a.dtype.is_floating_point else a - a.call("quot", b) * b


def _overshoots(a: Node, b: Node) -> Node:
    """Whether the quotient rounded towards zero is above the one rounded down."""
    rest = _fmod(a, b)
    return rest.ne(0) & (rest.lt(0) ^ b.lt(0))


def _floor_divide(a: Node, b: Node) -> Node:
    if not a.dtype.is_floating_point:
        return a.call("quot", b) - _overshoots(a, b).cast(a.dtype)
    quotient = ((a - _fmod(a, b)) / b - _overshoots(a, b).cast(a.dtype)).call("round")
    return b.eq(0).where(a / b, quotient.eq(0).where(quotient.call("copysign", a / b), quotient))


def _trunc_divide(a: Node, b: Node) -> Node:
    return (a / b).call("trunc") if a.dtype.is_floating_point else a.call("quot", b)


def _remainder(a: Node, b: Node) -> Node:
    return _overshoots(a, b).where(_fmod(a, b) + b, _fmod(a, b))


def _is_zero(number: float, dtype: dtypes.dtype) -> bool:
    return not dtypes.wrap_around(number, dtype)


def _division(name: str, formula: Callable[[Node, Node], Node], numbers: Any) -> Callable[[Any, Any], Tensor]:
    """An op for which an integer divisor of zero is an error."""

    def unless_by_zero(a: Node, b: Node) -> Node:
        if a.dtype.is_floating_point:
            return formula(a, b)
        return checked(formula(a, b), b.eq(0), b, RuntimeError, f"ZeroDivisionError in {name}")

    plain = Formula(name, formula, kinds="uif", numbers=numbers).binary()
    checking = Formula(name, unless_by_zero, kinds="uif", numbers=numbers, checks=True)

    def apply(input: Any, other: Any) -> Tensor:
        if type(other) not in (int, float) and not (TRACES and script_among(other)):
            return checking.of(input, other)
        result = plain(input, other)
        if result._type.dtype.is_integer and traceable(_is_zero, other, result._type.dtype):
            raise RuntimeError(f"ZeroDivisionError in {name}")
        return result

    apply.__name__ = apply.__qualname__ = name
    return apply


floor_divide = in_place(public(_division("floor_divide", _floor_divide, "all")))
operator("floordiv", floor_divide)
operator("mod", in_place(public(_division("remainder", _remainder, "some"))))
in_place(public(_division("fmod", _fmod, "right")))
_DIVISIONS = {None: true_divide, "floor": floor_divide, "trunc": _division("div", _trunc_divide, "all")}


@in_place
@public
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """The quotient: exact, or rounded by "floor" or "trunc"."""
    if rounding_mode not in _DIVISIONS:
        raise RuntimeError(
            f"div expected rounding_mode to be one of None, 'trunc', or 'floor' but found {rounding_mode!r}"
        )
    return _DIVISIONS[rounding_mode](input, other)


def _power(base: Node, exponent: Node) -> Node:
    if base.dtype is dtypes.bool_:
        return base | ~exponent
    if not base.dtype.is_integer:
        return base.call("pow", exponent)
    # Square and multiply. Past 63, an even base overflows to 0, and for 1 or -1 parity decides.
    bits = exponent.gt(63).where((exponent & 1) | 62, exponent) if base.dtype.itemsize > 1 else exponent
    result, factor = base.constant(1), base
    for bit in range(6 if base.dtype.itemsize > 1 else 8):
        result, factor = (bits & (1 << bit)).ne(0).where(result * factor, result), factor * factor
    result = (exponent.gt(63) & (base & 1).eq(0)).where(0, result)
    return exponent.ge(0).where(result, abs(base).eq(1).where((exponent & 1).eq(0).where(1, base), 0))


_POWERS: dict[float, Callable[[Node], Node]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: x.call("sqrt"),
    -0.5: lambda x: 1 / x.call("sqrt"),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}
_POW = Formula("pow", _power, kinds=ALL)
_SIMPLE_POW = Formula("pow", lambda x, _, exponent: _POWERS[exponent](x), kinds="uifc")


@in_place
@public
def pow(input: Any, exponent: Any) -> Tensor:
    """Each element raised to a power."""
    if isinstance(exponent, int) and exponent < 0 and isinstance(input, Tensor) and input.dtype.category < 2:
        raise RuntimeError("Integers to negative integer powers are not allowed.")
    if isinstance(exponent, (int, float)) and exponent in _POWERS:
        return _SIMPLE_POW.of(input, exponent, options=(float(exponent),))
    return _POW.of(input, exponent)


operator("pow", pow)
_square = Formula("square", lambda x: x * x, kinds="uifc").unary()


@in_place
@public
def square(input: Tensor) -> Tensor:
    """Each element times itself."""
    return _square(input.long() if getattr(input, "dtype", None) is dtypes.bool_ else input)


for _name, _other in {
    "abs": "absolute",
    "neg": "negative",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
}.items():
    also_named(_name, _other)
