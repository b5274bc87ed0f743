"""The derivative of each elementwise primitive with respect to each operand, given the result `y`."""

from __future__ import annotations

import math
from collections.abc import Callable

from lissom.graph.node import Node

Partial = Callable[..., "Node | float"]

LOG_2, LOG_10, ERF_SLOPE = math.log(2), math.log(10), 2 / math.sqrt(math.pi)


def _over(x: Node, size: Node) -> Node:
    """`x / size`, and zero at the origin."""
    return size.eq(0).where(0.0, x / size.cast(x.dtype))


def sign(x: Node) -> Node:
    return x.gt(0).cast(x.dtype) - x.lt(0).cast(x.dtype)


def _share(mine: Node, other: Node) -> Node:
    """How much of a maximum is this operand's. A tie is split."""
    return mine.eq(other).where(0.5, (~mine.lt(other)).cast(mine.dtype))


def _power_slope(y: Node, base: Node, exponent: Node) -> Node:
    return exponent.eq(0).where(0.0, exponent * base.call("pow", exponent - 1))


def digamma(x: Node) -> Node:
    """By reflection into x >= 1/2, eight steps of the recurrence, and the asymptotic series."""
    z = x.lt(0.5).where(1 - x, x)
    far = z + 8
    square = 1 / (far * far)
    series = square.constant(0)
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) * square
    result = far.call("log") - 0.5 / far - series
    for step in range(8):
        result = result - 1 / (z + step)
    return x.lt(0.5).where(result - math.pi / ((x - x.call("round")) * math.pi).call("tan"), result)


PARTIALS: dict[str, tuple[Partial, ...]] = {
    "add": (lambda y, a, b: 1, lambda y, a, b: 1),
    "sub": (lambda y, a, b: 1, lambda y, a, b: -1),
    "mul": (lambda y, a, b: b, lambda y, a, b: a),
    "div": (lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
    "fma": (lambda y, a, b, c: b, lambda y, a, b, c: a, lambda y, a, b, c: 1),
    "neg": (lambda y, x: -1,),
    "abs": (lambda y, x: _over(x.call("conj"), y) if x.dtype.is_complex else sign(x),),
    "cast": (lambda y, x: 1,),
    "maximum": (lambda y, a, b: _share(a, b), lambda y, a, b: _share(b, a)),
    "minimum": (lambda y, a, b: _share(-a, -b), lambda y, a, b: _share(-b, -a)),
    "copysign": (lambda y, a, b: sign(a) * sign(y), lambda y, a, b: 0),
    "fmod": (lambda y, a, b: 1, lambda y, a, b: -(a / b).call("trunc")),
    "sqrt": (lambda y, x: 0.5 / y,),
    "exp": (lambda y, x: y,),
    "exp2": (lambda y, x: y * LOG_2,),
    "expm1": (lambda y, x: y + 1,),
    "log": (lambda y, x: 1 / x,),
    "log2": (lambda y, x: 1 / (x * LOG_2),),
    "log10": (lambda y, x: 1 / (x * LOG_10),),
    "log1p": (lambda y, x: 1 / (x + 1),),
    "pow": (
        _power_slope,
        lambda y, a, b: (a.eq(0) & b.cast(b.dtype.to_real()).ge(0)).where(0.0, y * a.call("log")),
    ),
    "hypot": (lambda y, a, b: a / y, lambda y, a, b: b / y),
    "sin": (lambda y, x: x.call("cos"),),
    "cos": (lambda y, x: -x.call("sin"),),
    "tan": (lambda y, x: 1 + y * y,),
    "asin": (lambda y, x: 1 / (1 - x * x).call("sqrt"),),
    "acos": (lambda y, x: -1 / (1 - x * x).call("sqrt"),),
    "atan": (lambda y, x: 1 / (1 + x * x),),
    "atan2": (lambda y, a, b: _over(b, a * a + b * b), lambda y, a, b: _over(-a, a * a + b * b)),
    "sinh": (lambda y, x: x.call("cosh"),),
    "cosh": (lambda y, x: x.call("sinh"),),
    "tanh": (lambda y, x: 1 - y * y,),
    "asinh": (lambda y, x: 1 / (x * x + 1).call("sqrt"),),
    "acosh": (lambda y, x: 1 / y.call("sinh"),),
    "atanh": (lambda y, x: 1 / (1 - x * x),),
    "erf": (lambda y, x: (-x * x).call("exp") * ERF_SLOPE,),
    "erfc": (lambda y, x: (-x * x).call("exp") * -ERF_SLOPE,),
    "erfinv": (lambda y, x: (y * y).call("exp") * (1 / ERF_SLOPE),),
    "lgamma": (lambda y, x: digamma(x),),
    **{name: (lambda y, x: 0,) for name in ("floor", "ceil", "trunc", "round")},
}
