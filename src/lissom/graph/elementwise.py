"""The elementwise primitives, and the operators that spell them on graph nodes and IR expressions.

Operands share one dtype (the condition of `where` aside) and nothing is promoted here.
"""

from __future__ import annotations

from typing import Any, Self

from lissom.shapes import dtypes
from lissom.shapes.dtypes import dtype

# About one instruction each.
#   maximum, minimum  give NaN if either operand is NaN; on bools they are `or` and `and`
#   round             rounds halves to even
#   shl, shr, lshr    shift left, right with the sign, right with zeros; the amount must be below the width
#   fma               a * b + c, rounded once where the machine can
#   rare              `where`, for a condition that seldom holds: its first value may go uncomputed
#   cast, bitcast     name their result's dtype
SIMPLE = frozenset(
    {"add", "sub", "mul", "neg", "abs", "fma", "maximum", "minimum", "copysign"}
    | {"floor", "ceil", "trunc", "round", "and", "or", "xor", "not", "shl", "shr", "lshr"}
    | {"lt", "le", "eq", "ne", "where", "rare", "cast", "bitcast"}
)
# Slow instructions.
#   div        floats only
#   quot, rem  integer division towards zero and its remainder; never trap, and mean nothing if dividing by 0
#   fmod       the exact remainder of floats, with the dividend's sign
SLOW = frozenset({"div", "sqrt", "quot", "rem", "fmod"})
# Functions of float32 or float64 that `compiler.mathlib` can spell with the primitives above.
LIBRARY = frozenset(
    {"exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "hypot"}
    | {"sin", "cos", "tan", "asin", "acos", "atan", "atan2"}
    | {"sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "erfinv", "lgamma"}
)
# On complex values, which `graph.complex` removes, there are also real, imag, conj, and complex(real, imag).


def cost(name: str) -> int:
    """Roughly how many instructions the primitive takes."""
    return 1 if name in SIMPLE else 6 if name in SLOW else 20


def result_dtype(name: str, operand: dtype) -> dtype:
    if name in ("abs", "real", "imag", "complex"):
        return operand.to_complex() if name == "complex" else operand.to_real()
    return dtypes.bool_ if name in ("lt", "le", "eq", "ne") else operand


class Arithmetic:
    """Operators for a value with a `dtype`. A Python number becomes a constant of the other operand's dtype.

    Comparisons are methods, because `==` must keep comparing identities.
    """

    __slots__ = ()
    dtype: dtype

    def constant(self, value: float) -> Self:
        raise NotImplementedError

    @staticmethod
    def combine(name: str, *args: Any, to: Any = None) -> Any:
        raise NotImplementedError

    def lift(self, value: Self | float) -> Self:
        return self.constant(value) if isinstance(value, (int, float)) else value

    def call(self, name: str, *others: Self | float) -> Self:
        """The primitive `name` of this value and `others`."""
        return self.combine(name, self, *map(self.lift, others))

    def cast(self, to: dtypes.dtype) -> Self:
        return self if self.dtype is to else self.combine("cast", self, to=to)

    def bitcast(self, to: dtypes.dtype) -> Self:
        return self if self.dtype is to else self.combine("bitcast", self, to=to)

    def where(self, then: Self | float, otherwise: Self | float) -> Self:
        """`then` where this condition holds. At most one of the two may be a Python number."""
        typed: Any = otherwise if isinstance(then, (int, float)) else then
        return self.combine("where", self, typed.lift(then), typed.lift(otherwise))

    def __add__(self, other: Self | float) -> Self:
        return self.call("add", other)

    def __sub__(self, other: Self | float) -> Self:
        return self.call("sub", other)

    def __mul__(self, other: Self | float) -> Self:
        return self.call("mul", other)

    def __truediv__(self, other: Self | float) -> Self:
        return self.call("div", other)

    def __and__(self, other: Self | int) -> Self:
        return self.call("and", other)

    def __or__(self, other: Self | int) -> Self:
        return self.call("or", other)

    def __xor__(self, other: Self | int) -> Self:
        return self.call("xor", other)

    def __lshift__(self, other: Self | int) -> Self:
        return self.call("shl", other)

    def __rshift__(self, other: Self | int) -> Self:
        return self.call("shr", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Self:
        return self.lift(other) - self

    def __rtruediv__(self, other: float) -> Self:
        return self.lift(other) / self

    def __neg__(self) -> Self:
        return self.call("neg")

    def __invert__(self) -> Self:
        return self.call("not")

    def __abs__(self) -> Self:
        return self.call("abs")

    def lt(self, other: Self | float) -> Self:
        return self.call("lt", other)

    def le(self, other: Self | float) -> Self:
        return self.call("le", other)

    def gt(self, other: Self | float) -> Self:
        return self.lift(other).lt(self)

    def ge(self, other: Self | float) -> Self:
        return self.lift(other).le(self)

    def eq(self, other: Self | float) -> Self:
        return self.call("eq", other)

    def ne(self, other: Self | float) -> Self:
        return self.call("ne", other)
