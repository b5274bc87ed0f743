"""How a quantized tensor's integers stand for floats: `float = (integer - zero_point) * scale`.

The order and precision of each step are those of PyTorch on x86, so results are equal bit for bit.
"""

from __future__ import annotations

import enum
import operator
from dataclasses import dataclass
from typing import Any

from lissom.graph import layout
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.registry import FUNCTIONS, check_tensor, utility
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.dtypes import QuantizedType, float32, float64, int32, int64
from lissom.shapes.sizes import Shape


@utility
class qscheme(enum.Enum):
    """The kinds of quantizer. As in PyTorch, tensors have only the affine ones."""

    per_tensor_affine = enum.auto()
    per_channel_affine = enum.auto()
    per_tensor_symmetric = enum.auto()
    per_channel_symmetric = enum.auto()
    per_channel_affine_float_qparams = enum.auto()

    def __repr__(self) -> str:
        return f"lissom.{self.name}"

    __str__ = __repr__


FUNCTIONS.update({**qscheme.__members__, **dtypes.QUANTIZED})


@utility
@dataclass(frozen=True, eq=False)
class Quantizer:
    """A scheme and its parameters. With an `axis`, `scale` and `zero_point` are tensors with an element
    for each index along it; without one they are numbers."""

    dtype: QuantizedType
    scale: Any
    zero_point: Any
    axis: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.dtype, QuantizedType):
            raise RuntimeError(f"expected qint8, quint8 or qint32, not {self.dtype}")
        scale, zero, held = self.scale, self.zero_point, self.dtype.held
        if self.axis is None:
            scale, zero = (x.item() if isinstance(x, Tensor) else x for x in (scale, zero))
            if isinstance(scale, str):
                raise TypeError("the scale must be a number, not str")
            scale, zero = float(scale), operator.index(zero)
            if not held.lowest <= zero <= held.highest:
                raise RuntimeError(f"zero_point {zero} is outside the range of {self.dtype}")
        else:
            check_tensor("quantize_per_channel", scale, zero)
            if scale.ndim != 1 or scale.shape != zero.shape or not scale.dtype.is_floating_point:
                raise RuntimeError(
                    "scales must be a 1-D tensor of floats, with as many zero_points, "
                    f"not {scale.dtype} of shape {list(scale.shape)} with {list(zero.shape)}"
                )
            floats = zero.dtype.is_floating_point
            scale = scale.detach().to(
                float64 if scale.dtype is float64 and not floats else float32, copy=True
            )
            zero = zero.detach().to(float32 if floats else int64)
            scale, zero = scale.contiguous(), record(_IN_RANGE, held, (), zero, site=call_site())
            vars(self)["axis"] = operator.index(self.axis)
        vars(self).update(scale=scale, zero_point=zero)

    @property
    def qscheme(self) -> qscheme:
        if self.axis is None:
            return qscheme.per_tensor_affine
        floats = self.zero_point.dtype.is_floating_point
        return qscheme.per_channel_affine_float_qparams if floats else qscheme.per_channel_affine

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Quantizer):
            return NotImplemented
        if (self.dtype, self.qscheme, self.axis) != (other.dtype, other.qscheme, other.axis):
            return False
        pairs = (self.scale, other.scale), (self.zero_point, other.zero_point)
        return all(a == b if self.axis is None else a.tolist() == b.tolist() for a, b in pairs)

    def __hash__(self) -> int:
        return hash((self.dtype, self.axis))

    def _record(self, op: Op, x: Tensor) -> Tensor:
        return record(op, (self.dtype.held, self.axis), (), x.detach(), self.scale, self.zero_point)

    def integers(self, x: Tensor) -> Tensor:
        """The integers that stand for a float32 tensor. Values beyond their range get the nearest end."""
        check_tensor("quantize", x)
        return self._record(_QUANTIZE, x)

    def floats(self, integers: Tensor) -> Tensor:
        """The float32 values that these integers stand for."""
        return self._record(_DEQUANTIZE, integers)

    def quantize(self, x: Tensor) -> Tensor:
        """A quantized tensor with this scheme and these parameters."""
        return x._quantized_by(self) if isinstance(x, Tensor) else self.integers(x)


Attrs = tuple[dtypes.dtype, int | None]  # the integers' type, and the axis


def _check_channels(axis: int | None, x: Type, scale: Type, zero: Type) -> Shape:
    if axis is not None:
        if not 0 <= axis < len(x.shape):
            raise RuntimeError(
                f"channel axis {axis} is out of range for a tensor of {len(x.shape)} dimensions"
            )
        if sizes.is_ragged(x.shape[axis]) or not all(
            sizes.equal(x.shape[axis], p.shape[0]) for p in (scale, zero)
        ):
            raise RuntimeError(f"{scale.shape[0]} scales do not fit axis {axis} of shape {list(x.shape)}")
    return x.shape


def _quantized_shape(attrs: Attrs, _: Shape, x: Type, *parameters: Type) -> layout.Result:
    if x.dtype is not float32:
        raise RuntimeError(f"only float32 tensors can be quantized, not {x.dtype}")
    return attrs[0], _check_channels(attrs[1], x, *parameters)


def _float_shape(attrs: Attrs, _: Shape, x: Type, *parameters: Type) -> layout.Result:
    if x.dtype is not attrs[0]:
        raise RuntimeError(f"expected integers of {attrs[0]}, not {x.dtype}")
    return float32, _check_channels(attrs[1], x, *parameters)


def _spread(axis: int | None, x: Node, *parameters: Node) -> list[Node]:
    order = [0 if dim == axis else None for dim in range(len(x.shape))]
    return [part if axis is None else layout.arrange(part, order) for part in parameters]


def _quantize(attrs: Attrs, _: Shape, x: Node, *parameters: Node) -> Node:
    (held, axis), (scale, zero) = attrs, (part.cast(float32) for part in _spread(attrs[1], x, *parameters))
    if parameters[1].dtype.is_floating_point:
        scale = scale.eq(0).where(1.0, scale)
    fused = axis is None and held is not int32
    value = (x.call("fma", 1 / scale, zero) if fused else x * (1 / scale) + zero).call("round")
    for_nan = held.highest if fused else held.lowest if held is int32 else 0
    value = value.ne(value).where(for_nan, value).cast(float64 if held is int32 else float32)
    return value.call("maximum", held.lowest).call("minimum", held.highest).cast(held)


def _dequantize(attrs: Attrs, _: Shape, x: Node, *parameters: Node) -> Node:
    (held, axis), (scale, zero) = attrs, _spread(attrs[1], x, *parameters)
    if axis is None and held is int32:
        return (x.cast(int64) - zero).cast(float32) * scale.cast(float32)
    wide = float32 if axis is None else scale.dtype
    return ((x.cast(float32) - zero.cast(float32)).cast(wide) * scale.cast(wide)).cast(float32)


def _in_range(held: dtypes.dtype, _: Shape, zero: Node) -> Node:
    inside = zero.ge(held.lowest) & zero.le(held.highest)
    return checked(zero, ~inside, zero, RuntimeError, f"zero_point {{}} is outside the range of {held}")


_QUANTIZE = Op("quantize", _quantized_shape, _quantize)
_DEQUANTIZE = Op("dequantize", _float_shape, _dequantize)
_IN_RANGE = Op("quantize_per_channel", lambda _, __, zero: (zero.dtype, zero.shape), _in_range)
