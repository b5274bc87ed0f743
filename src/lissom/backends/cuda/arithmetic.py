"""The elementwise primitives as Triton source. Operands are names, perhaps subscripted."""

from __future__ import annotations

import math

import numpy as np

from lissom.graph.elementwise import LIBRARY
from lissom.shapes.dtypes import bool_, dtype, float32, int32, int64

_ANY = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "abs": "tl.abs({0})",
}
_FLOATS = {
    **_ANY,
    **{name: f"libdevice.{name}({{0}})" for name in (*LIBRARY, "floor", "ceil", "trunc")},
    **{name: f"libdevice.{name}({{0}}, {{1}})" for name in ("pow", "hypot", "atan2", "fmod", "copysign")},
    "round": "libdevice.rint({0})",
    "neg": "{0} * -1.0",  # Triton's minus subtracts from zero, which loses the sign of a zero
    "div": "{0} / {1}",
    "sqrt": "tl.sqrt({0})",
    "fma": "tl.fma({0}, {1}, {2})",
    "maximum": "tl.maximum({0}, {1}, tl.PropagateNan.ALL)",
    "minimum": "tl.minimum({0}, {1}, tl.PropagateNan.ALL)",
}
_FLOAT32 = {**_FLOATS, "div": "tl.div_rn({0}, {1})", "sqrt": "tl.sqrt_rn({0})"}  # the plain ones approximate
_INTEGERS = {
    **_ANY,
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "neg": "-{0}",
    "shl": "{0} << {1}",
    "shr": "{0} >> {1}",
    "lshr": "({0}.to({unsigned}) >> {1}.to({unsigned})).to({own})",
    "fma": "{0} * {1} + {2}",
    "maximum": "tl.maximum({0}, {1})",
    "minimum": "tl.minimum({0}, {1})",
    "quot": "{0} // ({1} + ({1} == 0).to({own}))",
    "rem": "{0} % ({1} + ({1} == 0).to({own}))",
}
_BOOLS = {
    **_INTEGERS,
    **dict.fromkeys(("add", "maximum"), _INTEGERS["or"]),
    **dict.fromkeys(("mul", "minimum"), _INTEGERS["and"]),
    "sub": _INTEGERS["xor"],
    "not": "{0} == 0",
    "abs": "{0}",
}


def type_name(dtype: dtype) -> str:
    return "tl.int1" if dtype is bool_ else f"tl.{dtype.name}"


def stored_type(dtype: dtype) -> str:
    return "tl.int8" if dtype is bool_ else type_name(dtype)


def constant(value: float, dtype: dtype) -> str:
    if not dtype.is_floating_point:
        return f"tl.full((), {int(value)}, {type_name(dtype)})"
    with np.errstate(over="ignore"):
        rounded = np.array(value).astype(dtype.numpy)
    if math.isfinite(rounded) and repr(float(rounded)) != "-0.0" and dtype.itemsize > 2:
        return f"tl.full((), {float(rounded)!r}, {type_name(dtype)})"
    bits = int(rounded.view(f"i{dtype.itemsize}"))
    return f"tl.full((), {bits}, tl.int{8 * dtype.itemsize}).to({type_name(dtype)}, bitcast=True)"


def cast(x: str, source: dtype, to: dtype) -> str:
    if source is to:
        return x
    if float32 not in (source, to) and (source.compute is not source or to.compute is not to):
        return cast(cast(x, source, float32), float32, to)
    if to is bool_:
        return f"({x} != 0)"
    if source.is_floating_point and to.is_integer and to not in (int32, int64):
        x = cast(x, source, int32)  # so that it wraps around, as on the CPU
    return f"{x}.to({type_name(to)})"


def apply(name: str, operand: dtype, *args: str) -> str:
    """Any primitive but the casts. `operand` is the dtype of its last argument."""
    if name in ("where", "rare"):
        return f"tl.where({', '.join(args)})"
    if operand.compute is not operand:
        wide = apply(name, float32, *[cast(arg, operand, float32) for arg in args])
        return wide if name in ("lt", "le", "eq", "ne") else cast(f"({wide})", float32, operand)
    floats = _FLOAT32 if operand is float32 else _FLOATS
    forms = floats if operand.is_floating_point else _BOOLS if operand is bool_ else _INTEGERS
    return forms[name].format(*args, own=type_name(operand), unsigned=f"tl.uint{8 * operand.itemsize}")
