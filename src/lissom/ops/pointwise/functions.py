"""Functions of one value, and the transcendental ones of two."""

from __future__ import annotations

import math
from typing import Any

from lissom.graph import complex_functions
from lissom.graph.elementwise import LIBRARY
from lissom.graph.node import Node
from lissom.handles.tensor import Tensor
from lissom.ops.pointwise.forms import ALL, binary, primitive, unary
from lissom.ops.promotion import Formula
from lissom.ops.registry import also_named, check_tensor, function, in_place, public, write_out
from lissom.shapes import dtypes

for _name in sorted(LIBRARY - {"pow", "atan2", "hypot"} | {"sqrt"}):
    unary(_name, primitive(_name), to_float=True, kinds="fc" if _name in complex_functions.RULES else "f")
binary("atan2", primitive("atan2"), to_float=True, numbers="none")
binary("hypot", primitive("hypot"), kinds="f", numbers="none")
binary("copysign", primitive("copysign"), to_float=True, numbers="right")
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"):
    also_named(f"a{_name}", f"arc{_name}")


def sigmoid_of(x: Node) -> Node:
    return 1 / (1 + (-x).call("exp"))


sigmoid = unary("sigmoid", sigmoid_of, to_float=True, kinds=ALL)
unary("reciprocal", lambda x: 1 / x, to_float=True, kinds=ALL)
unary("rsqrt", lambda x: 1 / x.call("sqrt"), to_float=True, kinds=ALL)
unary("deg2rad", lambda x: x * (math.pi / 180), to_float=True)
unary("rad2deg", lambda x: x * (180 / math.pi), to_float=True)


def _logit(x: Node, *eps: Node) -> Node:
    for bound in eps:
        low = bound.cast(x.dtype)
        x = x.lt(low).where(low, x.call("minimum", 1 - low))
    return (x / (1 - x)).call("log")


_LOGIT = Formula("logit", _logit, to_float=True)
_BOUNDED_LOGIT = Formula("logit", _logit, to_float=True, parameters=1)


@in_place
@public
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of the sigmoid, after clamping to `[eps, 1 - eps]` if `eps` is given."""
    return _LOGIT.of(input) if eps is None or eps < 0 else _BOUNDED_LOGIT.of(input, eps)


def _logaddexp(a: Node, b: Node) -> Node:
    left, right = (x.cast(x.dtype.to_real()) for x in (a, b))
    larger, smaller = left.lt(right).where(b, a), left.lt(right).where(a, b)
    # Equal infinities have no difference.
    return larger + a.eq(b).where(0, smaller - larger).call("exp").call("log1p")


binary("logaddexp", _logaddexp, updates=False, kinds="fc", numbers="none")
binary("xlogy", lambda x, y: (x.eq(0) & y.eq(y)).where(0, x * y.call("log")), to_float=True)


def _rounding(name: str) -> Any:
    return lambda x: x.call(name) if x.dtype.is_floating_point else x


def _round_to(x: Node, scale: Node, to_tens: bool) -> Node:
    scale = scale.cast(x.dtype)
    return (x / scale).call("round") * scale if to_tens else (x * scale).call("round") / scale


for _name in ("floor", "ceil", "trunc"):
    unary(_name, _rounding(_name), kinds="uif")
also_named("trunc", "fix")
unary("frac", lambda x: x - x.call("trunc"), kinds="f")
_round = Formula("round", _rounding("round"), kinds="uif").unary()
_ROUND_TO = Formula("round", _round_to, kinds="f", parameters=1)


@in_place
@public
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Rounds halves to even."""
    if not decimals:
        return _round(input)
    return _ROUND_TO.of(input, float(f"1e{abs(decimals)}"), options=(decimals < 0,))


def _sign(x: Node) -> Node:
    if x.dtype.is_complex:
        size = abs(x)
        return size.eq(0).where(0, (x.call("real") / size).call("complex", x.call("imag") / size))
    return x if x.dtype is dtypes.bool_ else x.gt(0).cast(x.dtype) - x.lt(0).cast(x.dtype)


def _angle(x: Node) -> Node:
    if x.dtype.is_complex:
        return x.call("imag").call("atan2", x.call("real"))
    return x.lt(0).where(math.pi, x.eq(x).where(0, x))


unary("sign", _sign)
unary("sgn", _sign, kinds=ALL)
unary("angle", _angle, updates=False, to_float=True, kinds=ALL, result=dtypes.dtype.to_real)
_conj = Formula("conj_physical", primitive("conj"), kinds="c").unary()


@in_place
@public
def conj_physical(input: Tensor) -> Tensor:
    """The complex conjugate, as a new tensor."""
    check_tensor("conj_physical", input)
    return _conj(input) if input.dtype.is_complex else input


def _polar(size: Node, angle: Node) -> Node:
    return (size * angle.call("cos")).call("complex", size * angle.call("sin"))


_COMPLEX = Formula("complex", primitive("complex"), result=dtypes.dtype.to_complex)
_POLAR = Formula("polar", _polar, result=dtypes.dtype.to_complex)


def _from_parts(op: Formula, a: Tensor, b: Tensor, out: Tensor | None) -> Tensor:
    check_tensor(op.name, a, b)
    if a.dtype is not b.dtype or a.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(f"{op}: expected both inputs float32 or both float64, not {a.dtype} and {b.dtype}")
    if isinstance(out, Tensor) and out.dtype is not a.dtype.to_complex():
        raise RuntimeError(f"{op}: expected out to be {a.dtype.to_complex()}, not {out.dtype}")
    return op.of(a, b) if out is None else write_out(out, op.of(a, b))


@function
def complex(real: Tensor, imag: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Complex numbers from their real and imaginary parts."""
    return _from_parts(_COMPLEX, real, imag, out)


@function
def polar(abs: Tensor, angle: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Complex numbers from their magnitudes and angles."""
    return _from_parts(_POLAR, abs, angle, out)
