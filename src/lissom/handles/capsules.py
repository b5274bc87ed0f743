"""DLPack's capsules: reading one that another library made, and making one.

NumPy makes ours, as a deleter written in Python could be called when Python cannot run. What NumPy cannot
say (bfloat16, a GPU) is then written into the capsule.
"""

from __future__ import annotations

import ctypes
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.shapes import devices, dtypes, strides

VERSION = (1, 0)
_CPU, _CUDA, _PINNED = 1, 2, 3
_READ_ONLY = 1
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_OWNERSHIP = (("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p))
_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _Unversioned(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), *_OWNERSHIP)
    major, flags = VERSION[0], 0
    # A capsule keeps a bare pointer to its name, so these must live for ever.
    fresh, used = b"dltensor", b"used_dltensor"


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        *_OWNERSHIP,
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )
    fresh, used = b"dltensor_versioned", b"used_dltensor_versioned"


def _capsule_function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_is_named = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_pointer = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p)
_rename = _capsule_function("PyCapsule_SetName", ctypes.c_int)


def _contents(capsule: Any) -> Any:
    for kind in (_Versioned, _Unversioned):
        if _is_named(capsule, kind.fresh):
            return kind.from_address(_pointer(capsule, kind.fresh))
    if type(capsule).__name__ == "PyCapsule":
        raise RuntimeError("this capsule is not DLPack's, or has been used: each can be imported only once")
    raise TypeError(f"expected a DLPack capsule or an object with __dlpack__, not {type(capsule).__name__}")


def _code(dtype: dtypes.dtype) -> int:
    return _BFLOAT if dtype is dtypes.bfloat16 else _CODES[dtype.kind]


_DTYPES = {(_code(dtype), 8 * dtype.itemsize, 1): dtype for dtype in dtypes.BY_NAME.values()}


def device_code(device: devices.device) -> tuple[int, int]:
    if device is devices.META:
        raise BufferError("a tensor on the meta device has no data")
    return (_CPU, 0) if device is devices.CPU else (_CUDA, device.index or 0)


def device_of(kind: int, index: int) -> devices.device:
    if kind not in (_CPU, _CUDA, _PINNED):
        raise BufferError(f"DLPack device type {kind} is neither the CPU nor a CUDA GPU")
    return devices.device("cuda", index) if kind == _CUDA else devices.CPU


class Memory:
    """Strided elements at an address, which stays valid as long as `owner` lives."""

    def __init__(
        self, ptr: int, dtype: dtypes.dtype, shape: Any, steps: Any, writable: bool, owner: Any = None
    ) -> None:
        self.ptr, self.dtype, self.shape, self.steps = ptr, dtype, tuple(shape), tuple(steps)
        self.writable, self.owner = writable, owner

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self.ptr, not self.writable),
            "typestr": "=u2" if self.dtype is dtypes.bfloat16 else self.dtype.numpy.str,
            "shape": self.shape,
            "strides": tuple([step * self.dtype.itemsize for step in self.steps]),
        }

    def array(self) -> NDArray[Any]:
        if 0 in self.shape:  # the address may be null
            return np.empty(self.shape, self.dtype.numpy)
        return np.asarray(self).view(self.dtype.numpy)


def take(capsule: Any) -> tuple[Memory, devices.device]:
    """Takes over what a capsule holds. One that is refused stays its maker's to free."""
    managed = _contents(capsule)
    if managed.major != VERSION[0]:
        raise BufferError(f"DLPack version {managed.major} is not supported, only {VERSION[0]}")
    tensor = managed.tensor
    device = device_of(tensor.device_type, tensor.device_id)
    dtype = _DTYPES.get((tensor.code, tensor.bits, tensor.lanes))
    if dtype is None:
        kind = {0: "int", 1: "uint", 2: "float", 5: "complex"}.get(tensor.code, f"type {tensor.code} of ")
        names = ", ".join(known.name for known in _DTYPES.values())
        raise BufferError(f"can't import {kind}{tensor.bits} values; the supported types are {names}")
    shape = tuple(tensor.shape[: tensor.ndim])
    steps = tensor.strides[: tensor.ndim] if tensor.strides else strides.dense_strides(shape)
    memory = Memory(tensor.data + tensor.byte_offset, dtype, shape, steps, not managed.flags & _READ_ONLY)
    _rename(capsule, managed.used)
    if managed.deleter:
        weakref.finalize(memory, _Deleter(managed.deleter), ctypes.addressof(managed)).atexit = False
    return memory, device


def make(memory: Memory, device: devices.device, max_version: tuple[int, int] | None) -> Any:
    """A capsule that keeps `memory` alive until its consumer lets go."""
    capsule = np.asarray(memory).__dlpack__(max_version=max_version)
    tensor = _contents(capsule).tensor
    tensor.code = _code(memory.dtype)
    tensor.device_type, tensor.device_id = device_code(device)
    return capsule
