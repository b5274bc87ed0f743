"""Exponentials. Each splits off a power of two, built from bits, and fits a polynomial to the rest."""

from __future__ import annotations

import math

from lissom.compiler.expr import Expr
from lissom.compiler.mathlib.floats import (
    at_least,
    at_most,
    bits,
    by_type,
    fma,
    format_of,
    ordered_sum,
    polynomial,
    words,
)


def saturation(x: Expr) -> float:
    """A size of argument beyond which exp is certainly zero or infinite."""
    return by_type(x, 105.0, 747.0)


def _clamp(x: Expr, limit: float) -> Expr:
    return at_most(at_least(x, -limit), limit)


def _nearest(x: Expr, step: float, offset: int) -> tuple[Expr, Expr]:
    """The integer nearest to x / step: as a float, and, plus `offset`, in the low bits of an integer."""
    rounder = format_of(x).rounder + offset
    shifted = fma(x, 1 / step, rounder)
    return shifted - rounder, bits(shifted)


def _power_of_two(biased: Expr, like: Expr) -> Expr:
    return (biased << format_of(like).fraction).bitcast(like.dtype)


def _scale(x: Expr, twice_biased: Expr) -> Expr:
    """x times a power of two, in two steps because that power may be too large or small for a float."""
    half = twice_biased.call("lshr", 1)
    return x * _power_of_two(half, x) * _power_of_two(twice_biased - half, x)


def exp(x: Expr, halved: bool = False) -> Expr:
    """With `halved`, exp(x) / 2, which overflows later than exp(x) does."""
    # Splitting off 4^n costs one more term than 2^n would, but 2^n is then always a normal float,
    # so overflow and subnormal results need no further work.
    x = _clamp(x, saturation(x))
    high, low = words("log(2)", x)
    n, biased = _nearest(x, 2 * high, format_of(x).bias)
    r = fma(n, -2 * low, fma(n, -2 * high, x))
    root = _power_of_two(biased, x)
    return fma(polynomial("exp", r), r, 1) * root * (root * 0.5 if halved else root)


def exp2(x: Expr) -> Expr:
    x = _clamp(x, saturation(x) / math.log(2))
    n, biased = _nearest(x, 1, 2 * format_of(x).bias)
    r = x - n
    return _scale(fma(polynomial("exp2", r), r, 1), biased)


def long_exp(high: Expr, low: Expr) -> Expr:
    """exp of a double-word value, to little more than half an ulp."""
    low = abs(high).lt(saturation(high)).where(low, 0)
    high = _clamp(high, saturation(high))
    log_high, log_low = words("log(2)", high)
    n, biased = _nearest(high, log_high, 2 * format_of(high).bias)
    r = fma(n, -log_high, high)
    head, tail = ordered_sum(r.constant(1), r)
    tail = fma(r * r, polynomial("expm1", r), tail)
    tail = fma(head + tail, fma(n, -log_low, low), tail)
    return _scale(head + tail, biased)


def _reduced_expm1(r: Expr) -> Expr:
    return fma(r * r, polynomial("expm1", r), r)


def one_minus_exp(x: Expr) -> Expr:
    """1 - exp(x) for an x <= 0 whose exp is normal. The result hides the error of a one-word log(2)."""
    high, _ = words("log(2)", x)
    n, biased = _nearest(x, high, format_of(x).bias)
    power = _power_of_two(biased, x)
    return fma(-power, _reduced_expm1(fma(n, -high, x)), 1 - power)


def expm1(x: Expr) -> Expr:
    form = format_of(x)
    high, low = words("log(2)", x)
    bounded = at_most(at_least(x, -40), (form.bias + 2) * high)
    n, biased = _nearest(bounded, high, form.bias - 2)
    r = fma(n, -low, fma(n, -high, bounded))
    quarter = _power_of_two(biased, x)  # of 2^n, which may overflow where the result does not
    result = fma(quarter, _reduced_expm1(r), quarter - 0.25) * 4
    return abs(x).lt(4 * form.smallest_normal).where(x, result)
