"""Products of narrow integers, and the linear layer that rounds its rows to them.

Nothing here can overflow. By Cauchy and Schwarz, no part of a dot product exceeds the product of the two
vectors' lengths, so rows and weights are scaled to lengths whose product fits.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from lissom.graph import layout
from lissom.graph.derivatives import RULES
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import MATMUL, checked, matmul, product_shape, reduce
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.products import product
from lissom.ops.registry import check_tensor, function
from lissom.runtime.callers import call_site
from lissom.shapes import algebra, sizes
from lissom.shapes.dtypes import dtype, float32, int8, int16, int32, int64, uint8
from lissom.shapes.sizes import Shape

MODES = ("int16", "int8", "int8-weights")
MOST_FEATURES = 1 << 20
TINY = 2.0**-126  # the least peak that is divided by

# The lengths of a row and of a weight, after rounding. For int8 they hold in each run of neighbours, whose
# products are then added up in int16 (see `compiler.expr.dot`).
_LENGTHS = {"int16": (32_000, 67_000), "int8": (196, 166)}


class Scheme(NamedTuple):
    """How a layer with `features` inputs multiplies."""

    mode: str
    features: int

    @property
    def run(self) -> int:
        """The neighbours whose length is bounded together. Short runs are slow, and long ones coarse."""
        if self.mode != "int8":
            return self.features + (self.features % 2 if self.mode == "int16" else 0)
        count = max(-(-self.features // 128), 1)
        whole = (run for run in range(128, 63, -16) if self.features % run == 0)
        return next(whole, 16 * -(-self.features // (16 * count)))

    @property
    def width(self) -> int:
        """The features, padded to whole runs."""
        return -(-self.features // self.run) * self.run

    @property
    def dtype(self) -> dtype:
        return int16 if self.mode == "int16" else int8

    def length(self, of_weight: bool) -> float:
        """The length before rounding, which moves each of the elements in one sum by up to a half."""
        return _LENGTHS[self.mode][of_weight] - math.sqrt(self.run / (2 if self.mode == "int8" else 1)) / 2


def _fitted(x: Node, width: int) -> Node:
    """`x` with its last dimension cut, or padded with zeros."""
    shape, last = (*x.shape[:-1], width), len(x.shape) - 1
    return layout.gather_along(x, last, shape, layout.iota(shape, last), once=True)


def _rounded_rows(x: Node, scheme: Scheme) -> tuple[Node, Node]:
    """Each row as integers, and its scale, which is NaN if the row is not finite."""
    x = (x if scheme.width == scheme.features else _fitted(x, scheme.width)).cast(float32)
    # Magnitudes sort as their bits do, with NaN on top. Dividing by the greatest keeps the squares in range.
    peak = (
        reduce("maximum", x.bitcast(int32) & 0x7FFFFFFF, (-1,), True).bitcast(float32).call("maximum", TINY)
    )
    unit = x * (1 / peak)
    if scheme.mode == "int8":
        runs = layout.reshape(unit, (*x.shape[:-1], scheme.width // scheme.run, scheme.run))
        squares = reduce("maximum", reduce("add", runs * runs, (-1,)), (-1,), True)
    else:
        squares = reduce("add", unit * unit, (-1,), True)
    factor = scheme.length(False) / squares.call("maximum", 1.0).call("sqrt")
    if scheme.mode == "int8":
        factor = factor.call("minimum", 127.0)
    # Adding 1.5 * 2**23 leaves the nearest integer in the low bits. Bytes are stored unsigned, as x86 wants.
    offset = 128 * (scheme.mode == "int8")
    bits = unit.call("fma", factor, 1.5 * 2**23 + offset).bitcast(int32)
    return bits.cast(uint8).cast(int32) - offset if offset else bits.cast(int16).cast(int32), peak / factor


def _linear_shape(scheme: Scheme, _: Shape, x: Type, weight: Type, scales: Type, *bias: Type) -> Result:
    if not x.dtype.is_floating_point:
        raise RuntimeError(f"a quantized linear layer takes floats, not {x.dtype}")
    if not x.shape or sizes.is_ragged(x.shape[-1]) or sizes.hint(x.shape[-1]) != scheme.features:
        raise RuntimeError(f"linear: an input of shape {list(x.shape)} lacks {scheme.features} features")
    rows, width = weight.shape[:1], x.shape[-1] + (scheme.width - scheme.features)
    for part, shape in [(weight, (*rows, width)), (scales, rows), *((part, rows) for part in bias)]:
        if len(part.shape) != len(shape) or not all(map(sizes.equal, part.shape, shape)):
            raise RuntimeError(f"a quantized linear layer needs shape {list(shape)}, not {list(part.shape)}")
    if weight.dtype is not scheme.dtype or scales.dtype is not int32:
        raise RuntimeError(f"weights of {weight.dtype} and scales of {scales.dtype} are not {scheme.mode}")
    return x.dtype, (*x.shape[:-1], *rows)


def _linear(scheme: Scheme, _: Shape, x: Node, weight: Node, scales: Node, *bias: Node) -> Node:
    for factor in sorted(algebra.free(x.shape[-1])):  # the scheme is for one width, so build it in
        sizes.equal(factor.poly, sizes.hint(factor.poly))
    wide, shape = x.dtype.compute, (*x.shape[:-1], weight.shape[0])
    rows, scales = (
        layout.arrange(x, (None, 0)) if len(x.shape) == 1 else x,
        scales.bitcast(float32).cast(wide),
    )
    if scheme.mode == "int8-weights":
        result = matmul(rows, layout.transpose(weight).cast(x.dtype)) * scales
    else:
        rows, row_scales = _rounded_rows(rows, scheme)
        run = scheme.run if scheme.mode == "int8" else None
        result = MATMUL(run, (), rows, layout.transpose(weight).cast(int32))
        result = result.cast(wide) * scales * row_scales.cast(wide)
    return layout.reshape((result + bias[0].cast(wide) if bias else result).cast(x.dtype), shape)


def _linear_gradient(
    _: Op, scheme: Scheme, __: Shape, which: int, g: Node, x: Node, weight: Node, scales: Node, *bias: Node
) -> Node:
    """That of a layer with the rounded weights, as if the rows were not rounded."""
    if which:
        return g
    g = g.cast(g.dtype.compute) * scales.bitcast(float32).cast(g.dtype.compute)
    result = product(g, weight.cast(g.dtype))
    return result if scheme.width == scheme.features else _fitted(result, scheme.features)


# (x, weight, scales, *bias). The scales are the bits of float32 numbers.
QUANTIZED_LINEAR = Op("quantized_linear", _linear_shape, _linear, featured=True)
RULES[Op, QUANTIZED_LINEAR.name] = _linear_gradient


def rounded_weight(weight: Tensor, scheme: Scheme) -> tuple[Tensor, Tensor]:
    """A weight's integers and the bits of its rows' scales, for `QUANTIZED_LINEAR`."""
    padded = weight.new_zeros((weight.shape[0], scheme.width), dtype=float32)
    padded[:, : scheme.features] = weight.detach()
    peak = padded.abs().amax(1, keepdim=True).clamp_min(TINY)
    unit = padded / peak
    if scheme.mode == "int16":
        steps = (unit.square().sum(1, keepdim=True).sqrt() / scheme.length(True)).clamp_min(1 / 32_760)
    elif scheme.mode == "int8":
        halves = unit.unflatten(1, (-1, scheme.run // 4, 2, 2)).square().sum((2, 4)).amax((1, 2)).sqrt()
        pairs = unit.abs().unflatten(1, (-1, 2)).sum(2).amax(1)  # 255 times two weights must fit int16
        steps = (halves / scheme.length(True)).maximum(pairs.clamp_min(1) / 127).unsqueeze(1)
    else:
        steps = peak.new_full((), 1 / 127)
    return (unit / steps).nan_to_num(0).round().to(scheme.dtype), (peak * steps).squeeze(1).view(int32)


def _int_mm_shape(_: bool, __: Shape, a: Type, b: Type) -> Result:
    if len(a.shape) != 2 or len(b.shape) != 2 or a.ragged or b.ragged:
        raise RuntimeError(f"_int_mm expects two matrices, not shapes {list(a.shape)} and {list(b.shape)}")
    if a.dtype not in (int8, uint8) or b.dtype is not int8:
        raise RuntimeError(f"_int_mm expects int8 or uint8 times int8, not {a.dtype} and {b.dtype}")
    return int32, product_shape("_int_mm", a.shape, b.shape)


def _int_product(long: bool, _: Shape, a: Node, b: Node) -> Node:
    if not long:
        return matmul(a.cast(int32), b.cast(int32))
    exact = matmul(a.cast(int64), b.cast(int64))
    result = exact.cast(int32)
    return checked(
        result, result.cast(int64).ne(exact), exact, OverflowError, "a sum of {} does not fit int32"
    )


_INT_MM = Op("_int_mm", _int_mm_shape, _int_product)


@function
def _int_mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The exact product of two matrices of bytes, as int32. A sum that does not fit raises when read."""
    check_tensor("_int_mm", input, mat2)
    long = mat2.ndim > 0 and mat2.shape[0] > 1 << 16  # shorter sums always fit
    return record(_INT_MM, bool(long), (), input, mat2, site=call_site())
