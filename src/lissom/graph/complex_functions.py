"""The elementwise primitives on complex values, spelled with their real and imaginary parts.

The sign of a zero picks the side of a branch cut, as in C. The inverse functions follow Kahan, "Branch Cuts
for Complex Elementary Functions" (1987).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from lissom.graph.node import Node
from lissom.shapes import dtypes


class Parts(NamedTuple):
    real: Node
    imag: Node

    def each(self, change: Callable[[Node], Node]) -> Parts:
        return Parts(change(self.real), change(self.imag))

    def swapped(self) -> Parts:
        return Parts(self.imag, self.real)

    def size(self) -> Node:
        return self.real.call("hypot", self.imag)

    def angle(self) -> Node:
        return self.imag.call("atan2", self.real)

    def is_zero(self) -> Node:
        return self.real.eq(0) & self.imag.eq(0)


def where(condition: Node, a: Parts, b: Parts) -> Parts:
    return Parts(condition.where(a.real, b.real), condition.where(a.imag, b.imag))


def add(a: Parts, b: Parts) -> Parts:
    return Parts(a.real + b.real, a.imag + b.imag)


def multiply(a: Parts, b: Parts, times: Callable[[Node, Node], Node] = Node.__mul__) -> Parts:
    return Parts(times(a.real, b.real) - times(a.imag, b.imag), times(a.real, b.imag) + times(a.imag, b.real))


def divide(a: Parts, b: Parts) -> Parts:
    """Smith's method, which squares nothing and so does not overflow early."""
    flat = abs(b.real).ge(abs(b.imag))
    larger, smaller = where(flat, b, b.swapped())
    x, y = where(flat, a, a.swapped())
    ratio = b.is_zero().where(0, smaller / larger)
    scale = b.is_zero().where(0, larger + smaller * ratio)
    return Parts((x + y * ratio) / scale, flat.where(y - x * ratio, x * ratio - y) / scale)


def _times(size: Node, factor: Node) -> Node:
    """A product in which an exact zero beats an overflow."""
    return factor.eq(0).where(factor * size.constant(1).call("copysign", size), size * factor)


def polar(size: Node, angle: Node) -> Parts:
    return Parts(size * angle.call("cos"), _times(size, angle.call("sin")))


def sqrt(z: Parts) -> Parts:
    x, y = z
    larger = y.call("abs").eq(math.inf).where(math.inf, (abs(x) * 0.5 + z.size() * 0.5).call("sqrt"))
    smaller = larger.eq(0).where(0, abs(y).eq(math.inf).where(math.inf, abs(y) / (larger * 2)))
    real, imag = where(x.ge(0), Parts(larger, smaller), Parts(smaller, larger))
    return Parts(real, imag.call("copysign", y))


def exp(z: Parts) -> Parts:
    return polar(z.real.call("exp"), z.imag)


def expm1(z: Parts) -> Parts:
    half = (z.imag * 0.5).call("sin")
    return Parts(z.real.call("expm1") * z.imag.call("cos") - half * half * 2, exp(z).imag)


def log(z: Parts) -> Parts:
    size = z.size()
    # Near the unit circle, rounding the size would lose the smaller part.
    x, y = where(abs(z.real).lt(abs(z.imag)), z.swapped(), z)
    near = ((x - 1) * (x + 1) + y * y).call("log1p") * 0.5
    return Parts(abs(size - 1).lt(0.25).where(near, size.call("log")), z.angle())


def log1p(z: Parts) -> Parts:
    x, y = z
    plain = log(Parts(x + 1, y))
    small = (abs(x) + abs(y)).lt(0.5)
    return Parts(small.where((x * (x + 2) + y * y).call("log1p") * 0.5, plain.real), plain.imag)


def power(base: Parts, exponent: Parts) -> Parts:
    # exp magnifies the rounding of its argument, so that is worked out in double precision.
    wide = [z.each(lambda part: part.cast(dtypes.float64)) for z in (base, exponent)]
    result = exp(multiply(log(wide[0]), wide[1])).each(lambda part: part.cast(base.real.dtype))
    zero, one = base.real.constant(0), base.real.constant(1)
    result = where(base.is_zero() & exponent.real.gt(0), Parts(zero, zero), result)
    return where(exponent.is_zero(), Parts(one, zero), result)


def sinh(z: Parts) -> Parts:
    x, y = z
    return Parts(x.call("sinh") * y.call("cos"), _times(x.call("cosh"), y.call("sin")))


def cosh(z: Parts) -> Parts:
    x, y = z
    return Parts(x.call("cosh") * y.call("cos"), _times(x.call("sinh"), y.call("sin")))


def tanh(z: Parts) -> Parts:
    """With everything divided by cosh(x)², so that nothing overflows."""
    x, y = z
    steep, sech, sin, cos = x.call("tanh"), 1 / x.call("cosh"), y.call("sin"), y.call("cos")
    scale = steep * steep + (cos * sech) * (cos * sech)
    return Parts(steep / scale, sin * cos * sech * sech / scale)


def _roots(z: Parts) -> tuple[Parts, Parts]:
    return sqrt(Parts(1 - z.real, -z.imag)), sqrt(Parts(z.real + 1, z.imag))


def asin(z: Parts) -> Parts:
    a, b = _roots(z)
    return Parts(z.real.call("atan2", multiply(a, b).real), (a.real * b.imag - a.imag * b.real).call("asinh"))


def acos(z: Parts) -> Parts:
    a, b = _roots(z)
    return Parts(a.real.call("atan2", b.real) * 2, -asin(z).imag)


def acosh(z: Parts) -> Parts:
    angle, growth = acos(z)
    return Parts(abs(growth), angle.call("copysign", z.imag))


def atanh(z: Parts) -> Parts:
    x, y = abs(z.real), z.imag
    real = (x * 4 / ((1 - x) * (1 - x) + y * y)).call("log1p") * 0.25
    return Parts(real.call("copysign", z.real), (y * 2).call("atan2", (1 - x) * (1 + x) - y * y) * 0.5)


def _turned(function: Callable[[Parts], Parts]) -> Callable[[Parts], Parts]:
    """The circular twin of an odd hyperbolic function, or the reverse."""
    return lambda z: function(z.swapped()).swapped()


RULES: dict[str, Callable[..., Parts | Node]] = {
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "complex": Parts,
    "conj": lambda z: Parts(z.real, -z.imag),
    "neg": lambda z: z.each(Node.__neg__),
    "abs": Parts.size,
    "add": add,
    "sub": lambda a, b: Parts(a.real - b.real, a.imag - b.imag),
    "mul": multiply,
    "fma": lambda a, b, c: add(multiply(a, b), c),
    "div": divide,
    "eq": lambda a, b: a.real.eq(b.real) & a.imag.eq(b.imag),
    "ne": lambda a, b: a.real.ne(b.real) | a.imag.ne(b.imag),
    "where": where,
    "rare": lambda seldom, a, b: Parts(*(seldom.call("rare", *pair) for pair in zip(a, b, strict=True))),
    "sqrt": sqrt,
    "pow": power,
    "exp": exp,
    "exp2": lambda z: polar(z.real.call("exp2"), z.imag * math.log(2)),
    "expm1": expm1,
    "log": log,
    "log2": lambda z: log(z).each(lambda part: part / math.log(2)),
    "log10": lambda z: log(z).each(lambda part: part / math.log(10)),
    "log1p": log1p,
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "sin": _turned(sinh),
    "cos": lambda z: cosh(Parts(-z.imag, z.real)),
    "tan": _turned(tanh),
    "asin": asin,
    "acos": acos,
    "atan": _turned(atanh),
    "asinh": _turned(asin),
    "acosh": acosh,
    "atanh": atanh,
}
