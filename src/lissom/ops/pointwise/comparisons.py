"""Comparisons, tests of one value, and logic on truth values and on bits."""

from __future__ import annotations

import math
from collections.abc import Callable

from lissom.graph.node import Node
from lissom.handles.tensor import Tensor
from lissom.ops.pointwise.forms import ALL, binary, primitive, unary
from lissom.ops.promotion import Formula
from lissom.ops.registry import also_named, attach, check_tensor, public
from lissom.shapes import dtypes

for _name in ("eq", "ne"):
    binary(_name, getattr(Node, _name), symbol=_name, to_bool=True, kinds=ALL, numbers="right")
for _name, _long in {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}.items():
    binary(_name, getattr(Node, _name), symbol=_name, to_bool=True, numbers="right")
    also_named(_name, _long)
also_named("ne", "not_equal")


def _is_infinite(x: Node, value: Callable[[Node], Node] = abs) -> Node:
    if x.dtype.is_complex:
        return _is_infinite(x.call("real")) | _is_infinite(x.call("imag"))
    return value(x).eq(math.inf) if x.dtype.is_floating_point else x.ne(x)


def _is_finite(x: Node) -> Node:
    if x.dtype.is_complex:
        return _is_finite(x.call("real")) & _is_finite(x.call("imag"))
    return abs(x).lt(math.inf) if x.dtype.is_floating_point else x.eq(x)


def _predicate(name: str, formula: Callable[[Node], Node], kinds: str = ALL) -> None:
    unary(name, formula, updates=False, to_bool=True, kinds=kinds)


_predicate("isnan", lambda x: x.ne(x))
_predicate("isinf", _is_infinite)
_predicate("isposinf", lambda x: _is_infinite(x, lambda x: x), "buif")
_predicate("isneginf", lambda x: _is_infinite(x, lambda x: -x), "buif")
_predicate("isfinite", _is_finite)
_predicate("isreal", lambda x: x.call("imag").eq(0) if x.dtype.is_complex else x.eq(x) | x.ne(x))
_predicate(
    "signbit", lambda x: (x.constant(1).call("copysign", x) if x.dtype.is_floating_point else x).lt(0), "buif"
)


def _is_close(a: Node, b: Node, rtol: Node, atol: Node, equal_nan: bool, inexact: dtypes.dtype) -> Node:
    same = a.eq(b) | (a.ne(a) & b.ne(b)) if equal_nan else a.eq(b)
    if a.dtype.category < 2:
        a, b = a.cast(inexact), b.cast(inexact)
    error = abs(a - b)
    allowed = atol.cast(error.dtype) + rtol.cast(error.dtype) * abs(b)
    return same | (_is_finite(error) & error.le(allowed))


_IS_CLOSE = Formula("isclose", _is_close, to_bool=True, kinds=ALL, parameters=2)


@public
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Tensor:
    """Whether each difference is within `atol + rtol * abs(other)`."""
    check_tensor("isclose", input, other)
    if input.dtype is not other.dtype:
        raise RuntimeError(f"isclose: {input.dtype} did not match {other.dtype}")
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if not tolerance >= 0:
            raise RuntimeError(f"{name} must be greater than or equal to zero, but got {tolerance}")
    return _IS_CLOSE.of(input, other, rtol, atol, options=(equal_nan, dtypes.get_default_dtype().compute))


def _on_truth(name: str) -> Callable[[Node, Node], Node]:
    return lambda a, b: a.cast(dtypes.bool_).call(name, b.cast(dtypes.bool_))


for _name in ("and", "or", "xor"):
    binary(f"bitwise_{_name}", primitive(_name), symbol=_name, kinds="bui")
    binary(f"logical_{_name}", _on_truth(_name), to_bool=True, kinds=ALL, numbers="none")
unary("logical_not", lambda x: x.eq(0), to_bool=True, kinds=ALL)
attach("__invert__", unary("bitwise_not", primitive("not"), kinds="bui"))


def _shift(name: str) -> Callable[[Node, Node], Node]:
    def formula(x: Node, amount: Node) -> Node:
        """An amount that is negative, or not below the width, shifts every bit out."""
        top = 8 * x.dtype.itemsize - 1
        emptied = x >> top if name == "shr" and x.dtype.is_signed else 0
        return (amount & top).eq(amount).where(x.call(name, amount & top), emptied)

    return formula


binary("bitwise_left_shift", _shift("shl"), symbol="lshift", kinds="ui")
binary("bitwise_right_shift", _shift("shr"), symbol="rshift", kinds="ui")
