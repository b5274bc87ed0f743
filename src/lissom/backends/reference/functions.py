"""The elementwise primitives in NumPy."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np


def _each(function: Callable[[float], float]) -> Callable[[Any], Any]:
    return np.vectorize(function, otypes=[np.float64])


def _erfinv(x: float) -> float:
    if not abs(x) < 1:
        return math.copysign(math.inf, x) if abs(x) == 1 else math.nan
    if abs(x) < 1e-4:  # the normal distribution's argument would lose these digits
        return math.sqrt(math.pi) / 2 * x * (1 + math.pi / 12 * x * x)
    return math.copysign(statistics.NormalDist().inv_cdf((1 - abs(x)) / 2) / math.sqrt(2), x)


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except ValueError, OverflowError:  # a pole, or too large
        return math.inf


def _quot(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def _lshr(a: Any, b: Any) -> Any:
    unsigned = f"u{a.dtype.itemsize}"
    return a.astype(unsigned) >> b.astype(unsigned)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "fma": lambda a, b, c: a.astype(np.longdouble) * b + c if a.dtype.kind == "f" else a * b + c,
    "round": np.rint,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "lshr": _lshr,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "rare": np.where,
    "cast": lambda x: x,
    "quot": _quot,
    "rem": np.fmod,
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "erfinv": _each(_erfinv),
    "lgamma": _each(_lgamma),
}


def apply(name: str, dtype: np.dtype[Any], *args: Any) -> Any:
    if name == "bitcast":
        return np.array(args[0]).view(dtype)
    function = FUNCTIONS.get(name) or getattr(np, name)  # the rest have NumPy's names
    return np.asarray(function(*args)).astype(dtype)
