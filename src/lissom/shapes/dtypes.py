"""Element types, and PyTorch's rules for mixing them."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NoReturn

import numpy as np


class dtype:
    """An element type. `kind` is NumPy's letter: b(ool), u(nsigned), i(nteger), f(loat) or c(omplex)."""

    def __init__(self, name: str, kind: str, itemsize: int) -> None:
        self.name = name
        self.kind = kind
        self.itemsize = itemsize
        self.is_floating_point = kind == "f"
        self.is_complex = kind == "c"
        self.is_integer = kind in "ui"
        self.is_signed = kind in "ifc"
        self.category = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}[kind]
        BY_NAME[name] = self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self is bfloat16:
            import ml_dtypes  # few programs need it, and start-up time counts

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(self.name)

    @property
    def lowest(self) -> float:
        if self.is_floating_point:
            return -math.inf
        return -(1 << (8 * self.itemsize - 1)) if self.is_signed else 0

    @property
    def highest(self) -> float:
        if self.is_floating_point:
            return math.inf
        return 1 if self is bool_ else (1 << (8 * self.itemsize - self.is_signed)) - 1

    @property
    def compute(self) -> dtype:
        """The type that arithmetic is done in: half types only store."""
        return float32 if self.is_floating_point and self.itemsize == 2 else self

    def to_real(self) -> dtype:
        """The type of each part of a complex type. Any other type gives itself."""
        return (float32 if self is complex64 else float64) if self.is_complex else self

    def to_complex(self) -> dtype:
        """The smallest complex type that holds this one's values."""
        return promote_types(self, complex64)

    def __repr__(self) -> str:
        return f"lissom.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)


BY_NAME: dict[str, dtype] = {}

bool_ = dtype("bool", "b", 1)
uint8 = dtype("uint8", "u", 1)
int8 = dtype("int8", "i", 1)
int16 = dtype("int16", "i", 2)
int32 = dtype("int32", "i", 4)
int64 = dtype("int64", "i", 8)
float16 = dtype("float16", "f", 2)
bfloat16 = dtype("bfloat16", "f", 2)
float32 = dtype("float32", "f", 4)
float64 = dtype("float64", "f", 8)
complex64 = dtype("complex64", "c", 8)
complex128 = dtype("complex128", "c", 16)


class QuantizedType(dtype):
    """The element type of a quantized tensor, whose integers are of type `held`. Nothing computes in it."""

    def __init__(self, name: str, held: dtype) -> None:
        self.name, self.kind, self.itemsize, self.held = name, "q", held.itemsize, held
        self.is_floating_point = self.is_complex = self.is_integer = self.is_signed = False

    def refuse(self) -> NoReturn:
        raise NotImplementedError(
            f"this operation does not take {self}; quantize_per_tensor() leads to it, and dequantize() back"
        )

    category = numpy = compute = lowest = highest = property(refuse)


QUANTIZED = {f"q{held.name}": QuantizedType(f"q{held.name}", held) for held in (int8, uint8, int32)}

SHORT_NAMES = {
    "short": int16,
    "int": int32,
    "long": int64,
    "half": float16,
    "float": float32,
    "double": float64,
    "cfloat": complex64,
    "cdouble": complex128,
}

_default = float32


def named(name: str) -> dtype:
    return QUANTIZED.get(name) or BY_NAME[name]


def from_python(value: Any) -> dtype:
    """A dtype given as itself, or as one of Python's number types."""
    if isinstance(value, dtype):
        return value.refuse() if isinstance(value, QuantizedType) else value
    for kind, found in ((bool, bool_), (int, int64), (float, float64), (complex, complex128)):
        if value is kind:
            return found
    raise TypeError(f"expected a lissom.dtype, not {type(value).__name__}")


def from_numpy(source: np.dtype[Any]) -> dtype:
    found = _FROM_NUMPY.get(source)
    if found is None:
        if source.name not in BY_NAME:
            raise TypeError(
                f"can't convert values of type {source}; the supported types are {', '.join(BY_NAME)}"
            )
        found = _FROM_NUMPY[source] = BY_NAME[source.name]
    return found


_FROM_NUMPY: dict[np.dtype[Any], dtype] = {}  # reading a NumPy dtype's name takes microseconds


def get_default_dtype() -> dtype:
    """The dtype of Python floats and of factories such as `zeros`."""
    return _default


def set_default(new: dtype) -> None:
    global _default
    if not (isinstance(new, dtype) and new.is_floating_point):
        raise TypeError("only floating-point types are supported as the default type")
    _default = new


def promote_types(a: dtype, b: dtype) -> dtype:
    """The smallest dtype that holds the values of both."""
    if a is b:
        return a
    if {a, b} == {complex64, float64}:
        return complex128
    if a.category != b.category:
        return a if a.category > b.category else b
    if a.itemsize == b.itemsize:
        return int16 if a.is_integer else float32  # uint8 with int8, or float16 with bfloat16
    return a if a.itemsize > b.itemsize else b


def can_cast(source: dtype, target: dtype) -> bool:
    """Whether a result of type `source` may be written into a tensor of type `target`."""
    return source.category <= target.category


def wrap_around(value: Any, target: dtype) -> Any:
    """The Python number as `target` holds it, except that floats keep their precision."""
    if target is bool_:
        return bool(value)
    if target.is_complex:
        return complex(value)
    if target.is_integer:
        low = int(target.lowest)
        return (int(value) - low) % (1 << 8 * target.itemsize) + low
    return float(value)
