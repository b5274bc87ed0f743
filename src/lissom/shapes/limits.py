"""The ranges of the element types."""

from __future__ import annotations

import math
from typing import Any

from lissom.shapes import dtypes

# The bits of the fraction, and the largest exponent.
_FORMATS = {
    dtypes.float16: (10, 15),
    dtypes.bfloat16: (7, 127),
    dtypes.float32: (23, 127),
    dtypes.float64: (52, 1023),
}
_LARGEST = {dtype: (2 - 2.0**-fraction) * 2.0**top for dtype, (fraction, top) in _FORMATS.items()}


class _Info:
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = (
            f"{name}={value:{'' if isinstance(value, str) else 'g'}}"
            for name, value in vars(self).items()
            if name != "bits"
        )
        return f"{type(self).__name__}({', '.join(fields)})"


class finfo(_Info):
    """The limits of a floating-point type, or of the parts of a complex one."""

    def __init__(self, type: dtypes.dtype | None = None) -> None:
        dtype = dtypes.get_default_dtype() if type is None else dtypes.from_python(type)
        if dtype.category < 2:
            raise TypeError(f"finfo() requires a floating point type; use iinfo for {dtype}")
        dtype = dtype.to_real()
        fraction, top = _FORMATS[dtype]
        self.bits = 8 * dtype.itemsize
        self.resolution = 10.0 ** -int(fraction * math.log10(2))
        self.min, self.max = -_LARGEST[dtype], _LARGEST[dtype]
        self.eps = 2.0**-fraction
        self.smallest_normal = self.tiny = 2.0 ** (1 - top)
        self.dtype = dtype.name


class iinfo(_Info):
    """The limits of an integer type."""

    def __init__(self, type: dtypes.dtype) -> None:
        dtype = dtypes.from_python(type)
        if not dtype.is_integer:
            raise TypeError(f"iinfo() requires an integer type, not {dtype}")
        self.bits = 8 * dtype.itemsize
        self.min, self.max = dtype.lowest, dtype.highest
        self.dtype = dtype.name


def check_fits(value: Any, dtype: dtypes.dtype) -> None:
    """Refuses a Python number that `dtype` cannot hold. As in PyTorch, unsigned types let negatives wrap."""
    if not isinstance(value, (int, float, complex)) or dtype is dtypes.bool_:
        return
    if dtype.is_integer:
        wraps = not dtype.is_signed and isinstance(value, int)
        fits = (-dtype.highest if wraps else dtype.lowest) <= value.real <= dtype.highest
    else:
        largest = _LARGEST[dtype.to_real()]
        fits = not (largest < abs(value.real) < math.inf or largest < abs(value.imag) < math.inf)
    if not fits or (value.imag and not dtype.is_complex):
        raise RuntimeError(f"value {value} cannot be converted to type {dtype} without overflow")
