"""Copies, casts and whole-tensor writes, and what can be asked of dtypes."""

from __future__ import annotations

import warnings
from typing import Any

from lissom.graph.node import Node, Op
from lissom.handles.recording import wrap_in_format
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.writes import write
from lissom.ops.promotion import check_fill_value
from lissom.ops.registry import check_tensor, function, method, public, utility
from lissom.ops.transfer import transfer
from lissom.shapes import devices, dtypes, limits, memo
from lissom.shapes.formats import contiguous_format, memory_format, preserve_format

CAST = Op("cast", lambda dtype, _, x: (dtype, x.shape), lambda dtype, _, x: x.cast(dtype), linear=True)

for _export in (dtypes.get_default_dtype, dtypes.promote_types, dtypes.can_cast, limits.finfo, limits.iinfo):
    utility(_export)


@utility
def set_default_dtype(dtype: dtypes.dtype) -> None:
    """Sets the dtype of Python floats and of factories such as `zeros`."""
    dtypes.set_default(dtype)
    memo.forget()


@utility
def is_tensor(value: Any) -> bool:
    """Whether the value is a `Tensor`."""
    return isinstance(value, Tensor)


def _device(name: Any) -> devices.device:
    """A bare number names a GPU."""
    return (devices.device("cuda", name) if isinstance(name, int) else devices.device(name)).concrete


def _laid_out(node: Node, like: Tensor, format: memory_format | None) -> Tensor:
    if like._node and format in (None, preserve_format, contiguous_format):
        return wrap(node)
    return wrap_in_format(node, format or preserve_format, like)._named(like._names)


@public
def clone(input: Tensor, *, memory_format: memory_format | None = None) -> Tensor:
    """The same values in storage of their own. Nothing is copied until one of the two is written."""
    check_tensor("clone", input)
    return _laid_out(input._read(), input, memory_format)


@method
def contiguous(self: Tensor, memory_format: memory_format = contiguous_format) -> Tensor:
    """The tensor itself if it has no gaps and lies in this format, or else a copy that does."""
    if self.is_contiguous(memory_format):
        return self
    if memory_format is preserve_format:
        raise RuntimeError("preserve memory format is unsupported by the contiguous operator")
    return _laid_out(self._read(), self, memory_format)


@method
def to(
    self: Tensor,
    *args: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: memory_format | None = None,
) -> Tensor:
    """Takes a dtype, a device and perhaps a dtype, or a tensor to match; then `non_blocking` and `copy`."""
    flags = 0
    for arg in args:
        if isinstance(arg, Tensor):
            device, dtype = arg.device, arg.dtype
        elif isinstance(arg, (dtypes.dtype, type)):
            dtype = arg
        elif isinstance(arg, bool):
            copy, flags = arg if flags else copy, flags + 1
        elif arg is not None:
            device = arg
    source = self._type
    dtype = source.dtype if dtype is None else dtypes.from_python(dtype)
    place = self.device if device is None else _device(device)
    if place is not source.device:
        return to(transfer(to(self, dtype), place), memory_format=memory_format)
    if dtype is source.dtype:
        suits = memory_format in (None, preserve_format) or memory_format is self.suggest_memory_format()
        return self if suits and not copy else clone(self, memory_format=memory_format)
    if source.dtype.is_complex and not (dtype.is_complex or dtype is dtypes.bool_):
        warnings.warn("Casting complex values to real discards the imaginary part", stacklevel=2)
    return _laid_out(CAST(dtype, (), self._read()), self, memory_format)


@method
def type_as(self: Tensor, other: Tensor) -> Tensor:
    """The tensor with the dtype and device of `other`."""
    check_tensor("type_as", other)
    return to(self, other)


@method
def cpu(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor in main memory."""
    return to(self, device=devices.CPU, memory_format=memory_format)


@method
def cuda(
    self: Tensor, device: Any = None, non_blocking: bool = False, memory_format: memory_format | None = None
) -> Tensor:
    """The tensor on a GPU."""
    place = _device("cuda" if device is None else device)
    if place.type != "cuda":
        raise RuntimeError(f"cuda(): expected a CUDA device, not {place}")
    return to(self, device=place, memory_format=memory_format)


def _cast_method(name: str, dtype: dtypes.dtype) -> None:
    def cast(self: Tensor, *, memory_format: memory_format | None = None) -> Tensor:
        if self._type.dtype is dtype and memory_format is None:
            return self
        return to(self, dtype=dtype, memory_format=memory_format)

    cast.__name__ = cast.__qualname__ = name
    cast.__doc__ = f"The tensor as {dtype.name}."
    method(cast)


for _name in ("bool", "bfloat16"):
    _cast_method(_name, dtypes.named(_name))
for _name, _dtype in {"byte": dtypes.uint8, "char": dtypes.int8, **dtypes.SHORT_NAMES}.items():
    _cast_method(_name, _dtype)


@method
def copy_(self: Tensor, other: Any, non_blocking: bool = False) -> Tensor:
    """Writes `other` into the tensor, cast and broadcast."""
    return write(self, other)


@method
def fill_(self: Tensor, value: Any) -> Tensor:
    """Sets every element to `value`."""
    check_fill_value("fill_", value, self._type.dtype)
    if isinstance(value, Tensor) and self._view and 0 in self._view.strides:
        # Elements that share memory may be filled, as they all get the same value.
        once = tuple([slice(1 if stride == 0 else None) for stride in self._view.strides])
        write(self[once], value)
        return self
    return write(self, value)


@function
def fill(input: Tensor, value: Any) -> Tensor:
    """A tensor like `input`, with `value` in every place."""
    return fill_(clone(input), value)


@public
def zero_(input: Tensor) -> Tensor:
    """Sets every element to zero."""
    return write(input, 0)
