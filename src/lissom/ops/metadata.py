"""What a tensor can say about itself beyond its shape. Nothing here computes a value, `accessor` aside."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from lissom.handles import printing
from lissom.handles.reading import data_ptr
from lissom.handles.tensor import Tensor
from lissom.ops.legacy import TensorType
from lissom.ops.registry import method, utility
from lissom.shapes import devices, dtypes, formats, strides

utility(printing.set_printoptions)

_PROPERTIES: dict[str, Callable[[Tensor], Any]] = {
    "nbytes": lambda x: x._type.nbytes,
    "layout": lambda x: formats.JAGGED if x._type.ragged else formats.STRIDED,
    "is_cpu": lambda x: x.device.type == "cpu",
    "is_cuda": lambda x: x.device.type == "cuda",
    "is_meta": lambda x: x.device.type == "meta",
}
for _name, _getter in _PROPERTIES.items():
    setattr(Tensor, _name, property(_getter))
for _name in ("sparse", "sparse_csr", "quantized", "mkldnn", "mps", "xpu", "xla", "ipu", "mtia", "vulkan"):
    setattr(Tensor, f"is_{_name}", False)
Tensor.name = None  # type: ignore[attr-defined]
Tensor.ndimension, Tensor.nelement = Tensor.dim, Tensor.numel  # type: ignore[attr-defined]


@utility
@method
def is_complex(input: Tensor) -> bool:
    """Whether the dtype is a complex one."""
    return input.dtype.is_complex


@utility
@method
def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return input.dtype.is_signed


@utility
@method
def get_device(input: Tensor) -> int:
    """The device's index, or -1 if it has none."""
    return -1 if input.device.index is None else input.device.index


@utility
@method
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether both tensors have one shape."""
    return input._type.shape == other._type.shape


utility(Tensor.is_floating_point)
utility(Tensor.numel)

_TYPE_NAMES = {
    "bool": "Bool",
    "uint8": "Byte",
    "int8": "Char",
    "int16": "Short",
    "int32": "Int",
    "int64": "Long",
    "float16": "Half",
    "bfloat16": "BFloat16",
    "float32": "Float",
    "float64": "Double",
    "complex64": "ComplexFloat",
    "complex128": "ComplexDouble",
}


def _type_name(kind: str, dtype: str) -> str:
    return f"{'' if kind == 'cpu' else kind + '.'}{_TYPE_NAMES[dtype]}Tensor"


@method
def type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The type's name, such as "lissom.FloatTensor"; or the tensor cast to a dtype or to a named type."""
    if dtype is None:
        return f"lissom.{_type_name(self.device.type, self.dtype.name)}"
    if not isinstance(dtype, str):
        return self.to("cpu", dtype.dtype) if isinstance(dtype, TensorType) else self.to(dtype=dtype)
    for kind in devices.KINDS:
        for name in _TYPE_NAMES:
            if dtype in (f"{package}.{_type_name(kind, name)}" for package in ("lissom", "torch")):
                return self.to(self.device if kind == self.device.type else kind, dtypes.named(name))
    raise ValueError(f"invalid type: {dtype!r}")


@method
def options(self: Tensor) -> dict[str, Any]:
    """Keywords that make a factory give a tensor like this one: `zeros(3, **t.options())`."""
    return {"dtype": self.dtype, "device": self.device, "layout": self.layout}


@method
def has_storage(self: Tensor) -> bool:
    """Whether the elements lie in a storage, as those of a sparse tensor do not."""
    return self.layout in (formats.STRIDED, formats.JAGGED)


@method
def _is_view(self: Tensor) -> bool:
    return self._base is not None


@method
def is_same(self: Tensor, other: Tensor) -> bool:
    """Whether both are the same tensor."""
    return self is other


@method
def is_alias_of(self: Tensor, other: Tensor) -> bool:
    """Whether both use one storage, be it different parts of it."""
    return self is other or (self._cell is not None and self._cell is other._cell)


@method
def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether both show the same part of one storage in the same way."""
    a, b = ((x._type.shape, x.stride(), x.storage_offset()) for x in (self, tensor))
    return is_alias_of(self, tensor) and a == b


@method
def is_strides_like(self: Tensor, memory_format: formats.memory_format) -> bool:
    """Whether the strides are ordered as in this format, gaps allowed."""
    return formats.is_like(memory_format, self._type.shape, self.stride())


@method
def is_non_overlapping_and_dense(self: Tensor) -> bool:
    """Whether some permutation of the dimensions is contiguous."""
    return self._view is None or (self._view.exact and strides.is_dense(self._type.shape, self.stride()))


class Accessor(NamedTuple):
    """Element `(i, j, ...)` lies `i * strides[0] + j * strides[1] + ...` elements past the address `data`.
    The accessor keeps that memory alive, through `owner`."""

    data: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    owner: Tensor


@method
def accessor(self: Tensor, dtype: dtypes.dtype, ndim: int, index_bits: int = 64) -> Accessor:
    """What a user's own kernel needs, checked against what it expects. See `data_ptr` on sharing."""
    if index_bits not in (32, 64):
        raise ValueError(f"accessor: index_bits must be 32 or 64, not {index_bits}")
    if self.is_nested or self._layout().flags:
        raise RuntimeError("accessor: strides cannot describe a ragged, conjugate or negative tensor")
    if (dtype, ndim) != (self.dtype, self.ndim):
        raise RuntimeError(
            f"accessor: expected {dtype} in {ndim} dimensions, but the tensor is {self.dtype} in {self.ndim}"
        )
    shape, steps = tuple(map(int, self._type.shape)), tuple(map(int, self.stride()))
    if max(self.numel(), strides.span(shape, steps), *shape, *steps) >> index_bits - 1:
        raise RuntimeError(f"accessor: shape {list(shape)} is too large for {index_bits}-bit indices")
    return Accessor(data_ptr(self), shape, steps, self.detach())
