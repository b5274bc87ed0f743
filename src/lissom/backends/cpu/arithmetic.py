"""The elementwise primitives as LLVM instructions, on scalars and vectors alike."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from lissom.backends.cpu.builder import Builder, Value, scalar_type, vector_of
from lissom.shapes import dtypes
from lissom.shapes.dtypes import bfloat16, bool_, dtype, float16, float32, int16, int32, int64

_FLOAT = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "rem": "frem"}
_INTEGER = {name: name for name in ("add", "sub", "mul", "and", "or", "xor", "shl", "lshr")}
_ON_BOOLS = {"add": "or", "mul": "and", "maximum": "or", "minimum": "and"}
_INTRINSICS = {"abs": "fabs", "round": "roundeven"} | {
    name: name for name in ("sqrt", "floor", "ceil", "trunc", "fma", "copysign")
}
_FLOAT_TESTS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}


def suffix(dtype: dtype, lanes: int) -> str:
    """How an intrinsic's name spells a type."""
    scalar = {"float": "f32", "double": "f64"}.get(scalar_type(dtype), scalar_type(dtype))
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


def constant(value: float, dtype: dtype, lanes: int = 1) -> Value:
    if dtype.is_floating_point:
        with np.errstate(over="ignore"):
            rounded = np.array(value).astype(dtype.numpy)
        text = str(rounded.view(np.int16)) if dtype.itemsize == 2 else f"0x{struct.pack('>d', rounded).hex()}"
    else:
        text = str(int(dtypes.wrap_around(value, dtype)))
    return Value(text if lanes == 1 else f"splat ({scalar_type(dtype)} {text})", dtype, lanes)


def lane_numbers(dtype: dtype, lanes: int) -> Value:
    return Value(f"<{', '.join(f'{scalar_type(dtype)} {lane}' for lane in range(lanes))}>", dtype, lanes)


class Arithmetic(Builder):
    def widen(self, value: Value, lanes: int) -> Value:
        """`value` in every lane."""
        if value.lanes == lanes:
            return value
        wide = value._replace(lanes=lanes)
        if value.name[0] != "%":
            return wide._replace(name=f"splat ({value})")
        first = self.op(f"insertelement {wide.type} poison, {value}, i64 0")
        mask = f"<{lanes} x i32> zeroinitializer"
        return wide._replace(name=self.op(f"shufflevector {wide.type} {first}, {wide.type} poison, {mask}"))

    def apply(self, name: str, *args: Value) -> Value:
        """Any primitive but the casts and those of the library."""
        lanes = max(arg.lanes for arg in args)
        if name == "where":
            condition, a, b = args[0], *(self.widen(arg, lanes) for arg in args[1:])
            return a._replace(name=self.op(f"select {self.widen(condition, lanes)}, {a}, {b}"))
        x, *rest = (self.widen(arg, lanes) for arg in args)
        if name in _FLOAT_TESTS:
            if x.dtype.is_floating_point:
                test = f"fcmp {_FLOAT_TESTS[name]}"
            else:
                test = f"icmp {'' if name in ('eq', 'ne') else 's' if x.dtype.is_signed else 'u'}{name}"
            return Value(self.op(f"{test} {x}, {rest[0].name}"), bool_, lanes)
        return (self._on_floats if x.dtype.is_floating_point else self._on_integers)(name, x, *rest)

    def _intrinsic(self, name: str, x: Value, *rest: object) -> Value:
        return x._replace(name=self.call(x.type, f"llvm.{name}.{suffix(x.dtype, x.lanes)}", x, *rest))

    def _on_floats(self, name: str, x: Value, *rest: Value) -> Value:
        if name in _INTRINSICS:
            return self._intrinsic(_INTRINSICS[name], x, *rest)
        if name == "neg":
            return x._replace(name=self.op(f"fneg {x}"))
        (y,) = rest
        if name in _FLOAT:
            return x._replace(name=self.op(f"{_FLOAT[name]} {x}, {y.name}"))
        # One max or min instruction keeps a NaN in x. That for y stays off a reduction's chain through x.
        beats = self.apply("lt", x, y) if name == "maximum" else self.apply("lt", y, x)
        picked = self.apply("where", beats, y, x)
        if y.name[0] != "%" and "0x7ff8" not in y.name:
            return picked
        return self.apply("where", self.apply("ne", y, y), y, picked)

    def _on_integers(self, name: str, x: Value, *rest: Value) -> Value:
        def number(value: int) -> Value:
            return constant(value, x.dtype, x.lanes)

        sign = "s" if x.dtype.is_signed else "u"
        name = _ON_BOOLS.get(name, name) if x.dtype is bool_ else name
        if name in _INTEGER or name == "shr":
            instruction = _INTEGER.get(name, "ashr" if x.dtype.is_signed else "lshr")
            return x._replace(name=self.op(f"{instruction} {x}, {rest[0].name}"))
        if name in ("maximum", "minimum"):
            return self._intrinsic(sign + name[:3], x, *rest)
        if name == "abs":
            return self._intrinsic("abs", x, "i1 false") if x.dtype.is_signed else x
        if name in ("neg", "not"):
            return self.apply("sub", number(0), x) if name == "neg" else self.apply("xor", x, number(-1))
        if name == "fma":
            return self.apply("add", self.apply("mul", x, rest[0]), rest[1])
        # The processor traps on a zero divisor, and on the lowest value divided by -1.
        (y,) = rest
        negates = self.apply("eq", y, number(-1 if x.dtype.is_signed else 0))
        safe = self.apply("where", self.apply("or", negates, self.apply("eq", y, number(0))), number(1), y)
        result = x._replace(name=self.op(f"{sign}{ {'quot': 'div', 'rem': 'rem'}[name] } {x}, {safe.name}"))
        return self.apply("where", negates, self.apply("neg", x), result) if name == "quot" else result

    def _convert(self, instruction: str, x: Value, to: dtype) -> Value:
        return Value(self.op(f"{instruction} {x} to {vector_of(scalar_type(to), x.lanes)}"), to, x.lanes)

    def bitcast(self, x: Value, to: dtype) -> Value:
        result = Value(x.name, to, x.lanes * x.dtype.itemsize // to.itemsize)
        return (
            result
            if result.type == x.type
            else result._replace(name=self.op(f"bitcast {x} to {result.type}"))
        )

    def cast(self, x: Value, to: dtype) -> Value:
        source = x.dtype
        if source is to:
            return x
        if source.compute is not source:
            return self.cast(self._from_half(x), to)
        if to.compute is not to:
            return self._to_half(self.cast(x, float32), to)
        if to is bool_:
            return self.apply("ne", x, constant(0, source))
        if source.is_floating_point and to.is_floating_point:
            return self._convert("fpext" if to.itemsize == 8 else "fptrunc", x, to)
        if source.is_floating_point:
            # Out of range is poison, which could then pass a bounds check; freezing makes it a number.
            whole = self._convert("fptosi", x, int64 if to is int64 else int32)
            return self.cast(whole._replace(name=self.op(f"freeze {whole}")), to)
        if to.is_floating_point:
            return self._convert("sitofp" if source.is_signed else "uitofp", x, to)
        if source is bool_ or to.itemsize > source.itemsize:
            return self._convert("sext" if source.is_signed else "zext", x, to)
        return self._convert("trunc", x, to) if to.itemsize < source.itemsize else x._replace(dtype=to)

    def _from_half(self, x: Value) -> Value:
        if x.dtype is bfloat16:
            return self.bitcast(
                self.apply("shl", self._convert("zext", x, int32), constant(16, int32)), float32
            )
        half = vector_of("half", x.lanes)
        bits = self.op(f"bitcast {x} to {half}")
        return Value(self.op(f"fpext {half} {bits} to {vector_of('float', x.lanes)}"), float32, x.lanes)

    def _to_half(self, x: Value, to: dtype) -> Value:
        if to is float16:
            half = vector_of("half", x.lanes)
            rounded = self.op(f"fptrunc {x} to {half}")
            return Value(self.op(f"bitcast {half} {rounded} to {vector_of('i16', x.lanes)}"), to, x.lanes)
        bits, sixteen = self.bitcast(x, int32), constant(16, int32)
        odd = self.apply("and", self.apply("lshr", bits, sixteen), constant(1, int32))
        nearest = self.apply(
            "lshr", self.apply("add", self.apply("add", bits, odd), constant(0x7FFF, int32)), sixteen
        )
        nearest = self.apply("where", self.apply("ne", x, x), constant(0x7FC0, int32), nearest)
        return self.cast(nearest, int16)._replace(dtype=to)

    def shuffle(self, a: Value, b: Value, order: Sequence[int]) -> Value:
        mask = f"<{len(order)} x i32> <{', '.join(f'i32 {lane}' for lane in order)}>"
        return Value(self.op(f"shufflevector {a}, {b}, {mask}"), a.dtype, len(order))

    def across(self, how: str, x: Value) -> Value:
        """The lanes of `x` combined into one, as a tree."""
        while x.lanes > 1:
            half = x.lanes // 2
            if half > 1:
                parts = [self.shuffle(x, x, range(first, first + half)) for first in (0, half)]
            else:
                parts = [Value(self.op(f"extractelement {x}, i64 {lane}"), x.dtype) for lane in (0, 1)]
            x = self.apply(how, *parts)
        return x

    def any_lane(self, condition: Value) -> str:
        if condition.lanes == 1:
            return condition.name
        return self.op(
            f"icmp ne i{condition.lanes} {self.op(f'bitcast {condition} to i{condition.lanes}')}, 0"
        )
