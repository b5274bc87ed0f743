"""Powers, the hypotenuse and the remainder."""

from __future__ import annotations

import math

from lissom.compiler.expr import Expr
from lissom.compiler.mathlib.exponential import long_exp
from lissom.compiler.mathlib.floats import by_type, exact_product, fma, format_of, rare, sqrt, times_sign
from lissom.compiler.mathlib.logarithm import is_unusual, long_log


def power(x: Expr, y: Expr) -> Expr:
    # exp turns the absolute error of y log(x) into a relative one, so that product needs two words.
    log_high, log_low = long_log(abs(x))
    high, low = exact_product(y, log_high)
    size = long_exp(high, fma(y, log_low, low))
    return rare(is_unusual(x) | ~abs(y).lt(math.inf), _special_power(x, y, size), size)


def _special_power(x: Expr, y: Expr, size: Expr) -> Expr:
    """C's table of cases, given |x|^y for finite operands and a non-zero x."""
    a = abs(x)
    extreme = a.eq(0) | a.eq(math.inf) | abs(y).eq(math.inf)
    size = extreme.where((a.lt(1) ^ y.lt(0)).where(0, x.constant(math.inf)), size)
    size = (a.eq(1) | y.eq(0)).where(1, size)
    whole, half = y.call("floor").eq(y), y * 0.5
    result = (whole & half.call("floor").ne(half)).where(times_sign(size, x), size)
    undefined = (x.lt(0) & a.lt(math.inf) & ~whole) | x.ne(x) | y.ne(y)
    return (undefined & x.ne(1) & y.ne(0)).where(math.nan, result)


def hypot(x: Expr, y: Expr) -> Expr:
    a, b = abs(x), abs(y)
    larger = a.lt(b).where(b, a)
    # Scaling by a power of two keeps the larger square from overflowing or underflowing.
    limit, factor = by_type(x, 2.0**40, 2.0**400), by_type(x, 2.0**90, 2.0**600)

    def scale(if_huge: float) -> Expr:
        return larger.gt(limit).where(if_huge, larger.lt(1 / limit).where(1 / if_huge, x.constant(1)))

    u, v = a * scale(1 / factor), b * scale(1 / factor)
    result = sqrt(fma(u, u, v * v)) * scale(factor)
    return (a.eq(math.inf) | b.eq(math.inf)).where(math.inf, result)  # even if the other is NaN


def fmod(x: Expr, y: Expr) -> Expr:
    """Exact while the quotient is a whole number that the type holds: it is at most one too large, and the
    fused step loses nothing. Beyond that, and for special values, `rem` calls the C library lane by lane."""
    a, b = abs(x), abs(y)
    quotient = (a / b).call("trunc")
    rest = fma(-quotient, b, a)
    rest = rest.lt(0).where(rest + b, rest)
    usual = quotient.lt(2.0 ** (format_of(x).fraction - 1)) & rest.eq(rest)
    return rare(~usual, x.call("rem", y), rest.call("copysign", x))
