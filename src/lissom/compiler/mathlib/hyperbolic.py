"""Hyperbolic functions and their inverses, in forms that neither cancel near zero nor overflow early."""

from __future__ import annotations

import math

from lissom.compiler.expr import Expr
from lissom.compiler.mathlib.exponential import exp, one_minus_exp
from lissom.compiler.mathlib.floats import at_most, fma, odd_polynomial, sqrt, times_sign
from lissom.compiler.mathlib.logarithm import log1p

_HUGE = 2.0**60  # one is negligible beside this, and its square is still finite


def sinh(x: Expr) -> Expr:
    a = abs(x)
    half = exp(a, halved=True)
    return times_sign(a.lt(1).where(odd_polynomial("sinh", a), half - 0.25 / half), x)


def cosh(x: Expr) -> Expr:
    half = exp(abs(x), halved=True)
    return half + 0.25 / half


def tanh(x: Expr) -> Expr:
    rise = one_minus_exp(at_most(abs(x), 20) * -2)
    return times_sign(rise / (2 - rise), x)


def _log1p_or_doubled(a: Expr, moderate: Expr) -> Expr:
    """log1p(moderate), or log(2a) for a huge `a`."""
    huge = a.gt(_HUGE)
    return log1p(huge.where(a, moderate)) + huge.where(math.log(2), a.constant(0))


def asinh(x: Expr) -> Expr:
    a = abs(x)
    return times_sign(_log1p_or_doubled(a, fma(a, a / (1 + sqrt(fma(a, a, 1))), a)), x)


def acosh(x: Expr) -> Expr:
    t = x - 1
    return x.lt(1).where(math.nan, _log1p_or_doubled(x, t + sqrt(fma(t, t, t + t))))


def atanh(x: Expr) -> Expr:
    a = abs(x)
    return times_sign(log1p((a + a) / (1 - a)) * 0.5, x)
