"""The layout of float32 and float64, and the small steps that every family of functions uses.

"Double-word" values are pairs (high, low) whose exact sum has about twice the type's precision.
"""

from __future__ import annotations

from typing import NamedTuple

from lissom.compiler.expr import Expr, apply
from lissom.compiler.mathlib.coefficients import CONSTANTS, POLYNOMIALS
from lissom.shapes import dtypes


class Format(NamedTuple):
    integer: dtypes.dtype  # of the same width
    fraction: int  # stored bits of the significand
    bias: int  # of the exponent

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that integer in the sum's low bits."""
        return 1.5 * 2.0**self.fraction

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)


_FORMATS = {dtypes.float32: Format(dtypes.int32, 23, 127), dtypes.float64: Format(dtypes.int64, 52, 1023)}


def format_of(x: Expr) -> Format:
    return _FORMATS[x.dtype]


def by_type(x: Expr, single: float, double: float) -> float:
    return single if x.dtype is dtypes.float32 else double


def bits(x: Expr) -> Expr:
    return x.bitcast(format_of(x).integer)


def words(name: str, like: Expr) -> tuple[float, ...]:
    """A constant as a sum of floats of falling size."""
    return CONSTANTS[like.dtype.name][name]


def fma(a: Expr, b: Expr | float, c: Expr | float) -> Expr:
    return a.call("fma", b, c)


def sqrt(x: Expr) -> Expr:
    return x.call("sqrt")


def rare(condition: Expr, value: Expr, otherwise: Expr) -> Expr:
    """`where`, for a `value` that is seldom wanted and worth skipping."""
    return apply("rare", condition, value, otherwise)


def at_most(x: Expr, limit: float) -> Expr:
    """One instruction where `minimum` takes three. NaN stays NaN."""
    return x.gt(limit).where(limit, x)


def at_least(x: Expr, limit: float) -> Expr:
    return x.lt(limit).where(limit, x)


def times_sign(value: Expr, x: Expr) -> Expr:
    """`value`, negated where the sign bit of `x` is set. Cheaper than `copysign`."""
    return (bits(value) ^ (bits(x) & int(format_of(x).integer.lowest))).bitcast(x.dtype)


def polynomial(name: str, x: Expr) -> Expr:
    centre, coefficients = POLYNOMIALS[x.dtype.name][name]
    x = x - centre if centre else x
    total = x.constant(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def odd_polynomial(name: str, x: Expr, square: Expr | None = None) -> Expr:
    """x + x^3 P(x^2). It may lose the sign of a zero."""
    square = square or x * x
    return fma(x * square, polynomial(name, square), x)


def exact_product(a: Expr, b: Expr | float) -> tuple[Expr, Expr]:
    high = a * b
    return high, fma(a, b, -high)


def ordered_sum(large: Expr, small: Expr) -> tuple[Expr, Expr]:
    """The exact sum, provided that `large` is zero or the greater in size."""
    high = large + small
    return high, (large - high) + small


def exact_sum(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)
