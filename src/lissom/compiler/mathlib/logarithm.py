"""Logarithms. With x = 2^e (1 + f) and s = f / (2 + f), log(x) = e log(2) + 2 atanh(s)."""

from __future__ import annotations

import math
from collections.abc import Callable

from lissom.compiler.expr import Expr
from lissom.compiler.mathlib.floats import (
    bits,
    exact_product,
    fma,
    format_of,
    ordered_sum,
    polynomial,
    rare,
    words,
)
from lissom.shapes import dtypes


def is_unusual(x: Expr) -> Expr:
    """Whether x is anything but positive, normal and finite."""
    unit = 1 << format_of(x).fraction
    return (bits(x) + unit).lt(2 * unit)  # the highest exponent carries into the sign


def _split_normal(x: Expr) -> tuple[Expr, Expr]:
    """e and f, with 1 + f between sqrt(1/2) and sqrt(2)."""
    form = format_of(x)
    unit = 1 << form.fraction
    one, lowest = form.bias * unit, (form.bias - 2) * unit + round(math.sqrt(2) * unit)
    moved = bits(x) - lowest
    f = ((moved & (unit - 1)) + lowest).bitcast(x.dtype) - 1
    if x.dtype is dtypes.float32:
        return (moved >> form.fraction).cast(x.dtype), f
    # AVX2 can neither shift an int64 with its sign nor convert it.
    biased = (moved + one).call("lshr", form.fraction)
    return (biased | bits(x.constant(form.rounder))).bitcast(x.dtype) - (form.rounder + form.bias), f


def _split(x: Expr) -> tuple[Expr, Expr]:
    """The same for subnormal numbers too."""
    form = format_of(x)
    subnormal = x.lt(form.smallest_normal)
    e, f = _split_normal(subnormal.where(x * 2.0**form.fraction, x))
    return subnormal.where(e - form.fraction, e), f


def _logarithm(x: Expr, finish: Callable[[Expr, Expr], Expr]) -> Expr:
    """`finish(e, f)`, with the special cases that all logarithms share."""
    special = x.eq(0).where(-math.inf, x.lt(0).where(math.nan, x))
    careful = (x.gt(0) & x.lt(math.inf)).where(finish(*_split(x)), special)
    return rare(is_unusual(x), careful, finish(*_split_normal(x)))


def _excess(f: Expr) -> tuple[Expr, Expr]:
    """Two factors of log(1 + f) - f. Keeping the exact f apart makes the rounding of s matter little."""
    s = f / (f + 2)
    square = s * s
    return s, fma(square, polynomial("log", square), -f)


def _natural(e: Expr, f: Expr) -> Expr:
    return fma(e, words("log(2)", e)[0], fma(*_excess(f), f))


def _rebased(f: Expr, factor: str, addend: Expr | float) -> Expr:
    """log(1 + f) times the named constant, plus a small `addend`."""
    high, low = words(factor, f)
    s, rest = _excess(f)
    return fma(f, high, fma(s * rest, high, fma(f, low, addend)))


def log(x: Expr) -> Expr:
    return _logarithm(x, _natural)


def log2(x: Expr) -> Expr:
    return _logarithm(x, lambda e, f: e + _rebased(f, "log2(e)", 0))


def log10(x: Expr) -> Expr:
    high, low = words("log10(2)", x)
    return _logarithm(x, lambda e, f: fma(e, high, _rebased(f, "log10(e)", e * low)))


def log1p(x: Expr) -> Expr:
    total = x + 1
    lost = (x - (total - 1)) / total

    def finish(e: Expr, f: Expr) -> Expr:
        return fma(e, words("log(2)", x)[0], fma(*_excess(f), lost) + f)

    return x.eq(0).where(x, _logarithm(total, finish))


def long_log(x: Expr) -> tuple[Expr, Expr]:
    """The log of a positive finite x as a double-word value, with about ten more bits than the type has."""
    e, f = _split(x)
    inverse = 1 / (f + 2)
    s = f * inverse
    s_low = fma(-s, f, fma(s, -2, f)) * inverse
    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    third, third_low = words("1/3", x)
    term, low = exact_product(cube, third)
    low = fma(fma(square_low, s, cube_low), third, low)
    low = fma(cube, fma(square, polynomial("long_log", square), third_low), low)
    low = low + fma(s_low, fma(square, square, square), s_low)  # atanh's slope is 1 / (1 - s^2)
    # Half of the logarithm is summed, smallest parts first.
    log_high, log_low = words("log(2)", x)
    whole, whole_low = exact_product(e, log_high / 2)
    high, first_error = ordered_sum(s, term)
    high, second_error = ordered_sum(whole, high)
    high, low = ordered_sum(high, (low + first_error) + (second_error + fma(e, log_low / 2, whole_low)))
    return high * 2, low * 2
