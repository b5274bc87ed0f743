"""asin, acos, atan and atan2."""

from __future__ import annotations

import math

from lissom.compiler.expr import Expr
from lissom.compiler.mathlib.floats import bits, fma, odd_polynomial, sqrt, times_sign, words


def _from_right_angles(count: int, angle: Expr) -> Expr:
    """count pi/2 - angle."""
    high, low, _ = words("pi/2", angle)
    return count * high - (angle - count * low)


def _small_arcsine(x: Expr) -> tuple[Expr, Expr]:
    """Whether |x| > 1/2; and acos|x| / 2 if so, else asin|x|."""
    a = abs(x)
    steep = a.gt(0.5)
    square = steep.where(fma(a, -0.5, 0.5), a * a)
    return steep, odd_polynomial("asin", steep.where(sqrt(square), a), square)


def asin(x: Expr) -> Expr:
    steep, angle = _small_arcsine(x)
    return times_sign(steep.where(_from_right_angles(1, angle * 2), angle), x)


def acos(x: Expr) -> Expr:
    steep, angle = _small_arcsine(x)
    near_ends = x.lt(0).where(_from_right_angles(2, angle * 2), angle * 2)
    return steep.where(near_ends, _from_right_angles(1, times_sign(angle, x)))


def _first_quadrant(rise: Expr, run: Expr) -> Expr:
    steep = rise.gt(run)
    angle = odd_polynomial("atan", steep.where(run, rise) / steep.where(rise, run))
    return steep.where(_from_right_angles(1, angle), angle)


def atan(x: Expr) -> Expr:
    return times_sign(_first_quadrant(abs(x), x.constant(1)), x)


def atan2(y: Expr, x: Expr) -> Expr:
    rise, run = abs(y), abs(x)
    # Equal sizes include 0/0 and inf/inf.
    diagonal = rise.eq(0).where(0, x.constant(math.pi / 4))
    angle = rise.eq(run).where(diagonal, _first_quadrant(rise, run))
    return times_sign(bits(x).lt(0).where(_from_right_angles(2, angle), angle), y)
