"""sin, cos and tan. Each writes |x| as q pi/2 + r, with q an integer and |r| at most about pi/4."""

from __future__ import annotations

import math
from collections.abc import Callable

from lissom.compiler.expr import Expr
from lissom.compiler.mathlib.coefficients import TWO_OVER_PI
from lissom.compiler.mathlib.floats import (
    bits,
    by_type,
    exact_product,
    exact_sum,
    fma,
    format_of,
    odd_polynomial,
    polynomial,
    rare,
    times_sign,
    words,
)

_WINDOW = 5  # digits of 2/pi that suffice for the floats closest to a multiple of pi/2


def _reduce(a: Expr) -> tuple[Expr, Expr]:
    """q, in the low bits of an integer, and r, for an `a` of moderate size."""
    rounder = format_of(a).rounder
    shifted = fma(a, 2 / math.pi, rounder)
    q = shifted - rounder
    for word in words("pi/2", a):
        a = fma(q, -word, a)
    return bits(shifted), a


def _window(a: Expr) -> tuple[Expr, list[Expr]]:
    """`a` scaled down and digits of 2/pi scaled up, without those that add only multiples of 4 to a 2/pi.

    A digit is as wide as the significand. Comparisons choose them, because vectors load from tables slowly.
    """
    form = format_of(a)
    width = form.fraction + 1

    def digits(skipped: int) -> list[float]:
        ends = [4 * len(TWO_OVER_PI) - width * (skipped + k + 1) for k in range(_WINDOW)]
        whole = int(TWO_OVER_PI, 16)
        return [math.ldexp((whole >> end) % (1 << width), -width * (k + 1)) for k, end in enumerate(ends)]

    chosen = [a.constant(value) for value in (1, *digits(0))]
    for skipped in range(1, (form.bias - width - 1) // width + 1):
        beyond = a.ge(2.0 ** (width * (skipped + 1) + 1))
        values = (2.0 ** (-width * skipped), *digits(skipped))
        chosen = [beyond.where(new, old) for new, old in zip(values, chosen, strict=True)]
    return a * chosen[0], chosen[1:]


def _reduce_huge(a: Expr) -> tuple[Expr, Expr]:
    """The same for any size, by Payne and Hanek's method: a 2/pi modulo 4, as a sum of exact products."""
    scaled, digits = _window(a)
    terms = [word for digit in digits for word in exact_product(scaled, digit)]
    large = [fma((term * 0.25).call("round"), -4, term) for term in terms[:3]]
    q, high, low = a.constant(format_of(a).rounder), large[0], a.constant(0)
    for term in large[1:] + terms[3:5]:
        # Whole numbers leave at each step, so that the two words are all spent on the fraction.
        high, error = exact_sum(high, term)
        whole = high.call("round")
        q = q + whole
        high, low = exact_sum(high - whole, low + error)
    for term in terms[5:7]:
        high, error = exact_sum(high, term)
        low = low + error
    low = low + (terms[7] + terms[8])
    first, second, _ = words("pi/2", a)
    return bits(q), fma(high, first, fma(high, second, low * first))


def _small_cos(r: Expr) -> Expr:
    return fma(r * r, polynomial("cos", r * r), 1)


def _periodic(x: Expr, finish: Callable[[Expr, Expr, Expr], Expr]) -> Expr:
    """`finish(q, sin(r), cos(r))`."""

    def after(q: Expr, r: Expr) -> Expr:
        return finish(q, odd_polynomial("sin", r), _small_cos(r))

    a = abs(x)
    return rare(a.gt(by_type(x, 2.0**18, 2.0**40)), after(*_reduce_huge(a)), after(*_reduce(a)))


def _bit_as_sign(q: Expr, bit: int) -> Expr:
    return q << (8 * q.dtype.itemsize - 1 - bit)


def _is_odd(q: Expr) -> Expr:
    return _bit_as_sign(q, 0).lt(0)  # x86 selects on the sign bit, so the comparison is free


def sin(x: Expr) -> Expr:
    def finish(q: Expr, sine: Expr, cosine: Expr) -> Expr:
        return times_sign(_is_odd(q).where(cosine, sine), (_bit_as_sign(q, 1) ^ bits(x)).bitcast(x.dtype))

    return _periodic(x, finish)


def cos(x: Expr) -> Expr:
    def finish(q: Expr, sine: Expr, cosine: Expr) -> Expr:
        return times_sign(_is_odd(q).where(sine, cosine), _bit_as_sign(q + 1, 1).bitcast(x.dtype))

    return _periodic(x, finish)


def tan(x: Expr) -> Expr:
    def finish(q: Expr, sine: Expr, cosine: Expr) -> Expr:
        return times_sign(_is_odd(q).where(-cosine, sine) / _is_odd(q).where(sine, cosine), x)

    return _periodic(x, finish)


def abs_sin_pi(x: Expr) -> Expr:
    """|sin(pi x)|, whose argument reduces exactly."""
    t = abs(x - x.call("round"))
    return t.gt(0.25).where(_small_cos((0.5 - t) * math.pi), odd_polynomial("sin", t * math.pi))
