"""Copies, casts, whole-tensor writes, and conversions to Python's and NumPy's types."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lissom.graph.node import Node, Op
from lissom.handles import printing, reading
from lissom.handles.recording import operand, wrap_like
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.writes import write
from lissom.ops.creation import placement
from lissom.ops.registry import method, public, utility
from lissom.ops.transfer import transfer
from lissom.shapes import devices, dtypes, memo

CAST = Op("cast", lambda dtype, _, x: (dtype, x.shape), lambda dtype, _, x: x.cast(dtype))

for _reader in (reading.tolist, reading.item, reading.numpy, reading.data_ptr):
    method(_reader)
utility(reading.from_numpy)
utility(reading.sync)
utility(dtypes.get_default_dtype)
utility(dtypes.promote_types)


@utility
def set_default_dtype(dtype: dtypes.dtype) -> None:
    dtypes.set_default(dtype)
    memo.forget()


@utility
def is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor)


@public
def clone(input: Tensor) -> Tensor:
    """A tensor with the same values and storage of its own. Nothing is copied until one of them is written."""
    return wrap_like(operand(input), (input,))


@method
def contiguous(self: Tensor) -> Tensor:
    return self if self.is_contiguous() else wrap(self._read())


@method
def to(
    self: Tensor,
    *args: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tensor:
    for arg in args:
        if isinstance(arg, Tensor):
            device, dtype = arg.device, arg.dtype
        elif isinstance(arg, dtypes.dtype):
            dtype = arg
        elif not isinstance(arg, bool) and arg is not None:
            device = arg
    if device is not None and placement(device, None)[0] is not self._type.device:
        return transfer(to(self, dtype=dtype), placement(device, None)[0])
    if dtype is None or dtype is self._type.dtype:
        return clone(self) if copy else self
    if not isinstance(dtype, dtypes.dtype):
        raise TypeError(f"to(): dtype must be a lissom.dtype, not {type(dtype).__name__}")
    node: Node = CAST(dtype, (), operand(self))
    return wrap_like(node, (self,))


@method
def type_as(self: Tensor, other: Tensor) -> Tensor:
    return to(self, other)


@method
def cpu(self: Tensor) -> Tensor:
    return self if self._type.device is devices.CPU else to(self, devices.CPU)


def _cast_method(name: str, dtype: dtypes.dtype) -> None:
    setattr(Tensor, name, lambda self: self if self._type.dtype is dtype else to(self, dtype))


for _name, _dtype in {
    "bool": "bool",
    "byte": "uint8",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "float": "float32",
    "double": "float64",
}.items():
    _cast_method(_name, dtypes.named(_dtype))


@method
def copy_(self: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
    return write(self, source)


@method
def fill_(self: Tensor, value: Any) -> Tensor:
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(
            f"fill_ only supports 0-dimension value tensor but got tensor with {value.ndim} dimensions."
        )
    return write(self, value)


@method
def zero_(self: Tensor) -> Tensor:
    return write(self, 0)


@method
def __bool__(self: Tensor) -> bool:
    if self._type.numel != 1:
        amount = "more than one value" if self._type.numel else "no values"
        raise RuntimeError(f"Boolean value of Tensor with {amount} is ambiguous")
    return bool(reading.item(self))


@method
def __index__(self: Tensor) -> int:
    if self._type.numel != 1 or self.dtype.category > 1:
        raise TypeError("only integer tensors of a single element can be converted to an index")
    return int(reading.item(self))


@method
def __int__(self: Tensor) -> int:
    return int(reading.item(self))


@method
def __float__(self: Tensor) -> float:
    return float(reading.item(self))


@method
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    array = reading.numpy(self)
    return array.astype(dtype or array.dtype, copy=bool(copy))


@method
def __repr__(self: Tensor) -> str:
    return printing.describe(self)


@method
def __format__(self: Tensor, spec: str) -> str:
    return format(printing.describe(self) if self._type.shape else reading.item(self), spec)


@method
def __iter__(self: Tensor) -> Iterator[Tensor]:
    if not self._type.shape:
        raise TypeError("iteration over a 0-d tensor")
    return (self[row] for row in range(len(self)))


@method
def __deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
    result = clone(self)
    result.__class__ = type(self)
    result._requires_grad = self._requires_grad
    return result


@method
def __copy__(self: Tensor) -> Tensor:
    result = object.__new__(type(self))
    result._adopt(self)
    result._requires_grad = self._requires_grad
    return result
