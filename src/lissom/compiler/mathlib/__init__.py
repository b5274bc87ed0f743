"""The functions of `graph.elementwise.LIBRARY`, and `fmod`, as branch-free expressions that vectorise.

They take float32 or float64, follow C in special cases, and rely on `fma` being fused, on integers
wrapping around, and on float arithmetic not being reordered.
"""

from __future__ import annotations

from collections.abc import Callable

from lissom.compiler.expr import Expr
from lissom.compiler.mathlib.exponential import exp, exp2, expm1
from lissom.compiler.mathlib.hyperbolic import acosh, asinh, atanh, cosh, sinh, tanh
from lissom.compiler.mathlib.inverse_trigonometric import acos, asin, atan, atan2
from lissom.compiler.mathlib.logarithm import log, log1p, log2, log10
from lissom.compiler.mathlib.power import fmod, hypot, power
from lissom.compiler.mathlib.special import erf, erfc, erfinv, lgamma
from lissom.compiler.mathlib.trigonometric import cos, sin, tan

DEFINITIONS: dict[str, Callable[..., Expr]] = {
    "exp": exp,
    "exp2": exp2,
    "expm1": expm1,
    "log": log,
    "log2": log2,
    "log10": log10,
    "log1p": log1p,
    "pow": power,
    "hypot": hypot,
    "fmod": fmod,
    "sin": sin,
    "cos": cos,
    "tan": tan,
    "asin": asin,
    "acos": acos,
    "atan": atan,
    "atan2": atan2,
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "asinh": asinh,
    "acosh": acosh,
    "atanh": atanh,
    "erf": erf,
    "erfc": erfc,
    "erfinv": erfinv,
    "lgamma": lgamma,
}
