"""The error functions and the logarithm of the gamma function."""

from __future__ import annotations

import math

from lissom.compiler.expr import Expr
from lissom.compiler.mathlib.exponential import long_exp, one_minus_exp
from lissom.compiler.mathlib.floats import (
    at_most,
    by_type,
    exact_product,
    exact_sum,
    fma,
    polynomial,
    rare,
    sqrt,
    times_sign,
)
from lissom.compiler.mathlib.logarithm import log, long_log
from lissom.compiler.mathlib.trigonometric import abs_sin_pi


def erf(x: Expr) -> Expr:
    # log(erfc) is smooth enough for one polynomial to serve the whole range, tiny arguments included.
    a = at_most(abs(x), by_type(x, 4, 6))
    return times_sign(one_minus_exp(fma(a, polynomial("erf", a), -a)), x)


def erfc(x: Expr) -> Expr:
    a = at_most(abs(x), by_type(x, 10.2, 27.5))
    v = a / (a + 2)
    square, square_low = exact_product(a, a)
    high, low = exact_sum(v * polynomial("erfc", fma(v, 2, -1)), -square)
    tail = long_exp(high, low - square_low) / fma(a, 2, 1)
    return x.lt(0).where(2 - tail, tail)


def erfinv(x: Expr) -> Expr:
    w = -log(fma(-x, x, 1))
    tail = w.eq(math.inf).where(w, polynomial("erfinv_tail", sqrt(w)))
    return x * rare(w.gt(6), tail, polynomial("erfinv", w))


def _lgamma_above(x: Expr) -> Expr:
    """lgamma for a finite, non-zero x > -1/2."""
    t = x - x.call("round")
    # Up to 4.5, gamma(x + 1) = x gamma(x) leads to a polynomial about one of the zeros, 1 and 2.
    near_zero = x.lt(1.5).where(polynomial("lgamma1", t), polynomial("lgamma2", t))
    steps = x.lt(3.5).where(x.le(2.5).where(1, x - 1), (x - 1) * (x - 2))
    near_origin, large = x.le(0.5), x.gt(4.5)
    high, low = long_log((near_origin | large).where(abs(x), steps))
    sign = near_origin.where(-1, x.constant(1))
    small = fma(high, sign, fma(t, near_zero, low * sign))
    inverse = 1 / x
    rest = fma(inverse, polynomial("stirling", inverse * inverse), (math.log(2 * math.pi) - 1) / 2)
    return large.where(fma(x - 0.5, high - 1, fma(x - 0.5, low, rest)), small)


def lgamma(x: Expr) -> Expr:
    a, reflect = abs(x), x.le(-0.5)
    direct = _lgamma_above(reflect.where(a, x))
    # gamma(x) gamma(-x) = -pi / (x sin(pi x)). At the poles the sine is zero.
    sine = abs_sin_pi(a)
    reflected = sine.eq(0).where(math.inf, -log(a * sine * (1 / math.pi)) - direct)
    return (a.eq(0) | a.eq(math.inf)).where(math.inf, rare(reflect, reflected, direct))
