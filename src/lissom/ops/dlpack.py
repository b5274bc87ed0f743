"""Memory shared with other libraries through DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np

from lissom.backends.interface import Buffer
from lissom.graph.node import leaf, type_of
from lissom.handles import capsules, reading
from lissom.handles.capsules import Memory
from lissom.handles.cell import is_plain
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.view import View
from lissom.ops.registry import method, utility
from lissom.runtime.devices import BACKENDS
from lissom.shapes import devices, formats, strides
from lissom.shapes.devices import CPU

_OUR_STREAM = 1  # DLPack's number for CUDA's default stream
_UNORDERED = -1
_GPU_ALIGNMENT = 16  # what its kernels assume of every buffer


class _DeviceLoan(Buffer):
    """Another library's memory on a GPU."""

    def __init__(self, memory: Memory, nbytes: int, backend: Any) -> None:
        self.memory, self.ptr, self.nbytes, self.ended = memory, memory.ptr, nbytes, backend.loans
        self.borrowed = not memory.writable  # the runtime writes in place unless this is set

    def __del__(self) -> None:
        self.ended.append(self.memory)


def _check_copy(copy: bool | None, reason: str) -> None:
    if copy is False:
        raise BufferError(f"copy=False, but a copy is needed because {reason}")


def _from_array(array: Any, copy: bool | None) -> Tensor:
    steps = [step for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
    if any(step < 0 or step % array.itemsize for step in steps) or not array.flags.aligned:
        _check_copy(copy, "the strides are negative, or the elements not aligned")
        array = array.copy()
    return reading.from_numpy(array)


def _from_gpu(memory: Memory, device: devices.device, copy: bool | None) -> Tensor:
    if min(memory.steps, default=0) < 0:
        raise BufferError("the strides are negative; make a contiguous copy first")
    type = type_of(memory.dtype, (strides.span(memory.shape, memory.steps),), device)
    buffer: Buffer = _DeviceLoan(memory, type.nbytes, BACKENDS[device])
    shared = memory.writable
    if memory.ptr % _GPU_ALIGNMENT:
        _check_copy(copy, f"the address is not a multiple of {_GPU_ALIGNMENT}")
        buffer, shared = BACKENDS[device].copy(buffer), False
    result = wrap(leaf(type, buffer))
    cell = result._storage()
    cell.shared = cell.pinned = shared
    result._point(cell, View(type).restrided(memory.shape, memory.steps, 0))
    return result


def _capsule_of(source: Any) -> Any:
    if not hasattr(source, "__dlpack__"):
        return source
    options = {} if capsules.device_of(*source.__dlpack_device__()) is CPU else {"stream": _OUR_STREAM}
    try:
        return source.__dlpack__(max_version=capsules.VERSION, **options)
    except TypeError:  # the protocol's way of finding a producer from before version 1
        return source.__dlpack__(**options)


@utility
def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor over the memory of another library's array, or of a DLPack capsule.

    Writable memory is shared, as by `from_numpy`. Read-only memory is borrowed, and a write to the tensor
    leaves it alone. A layout that a tensor cannot have is copied, unless `copy` is False.
    """
    if isinstance(ext_tensor, Tensor):
        result = ext_tensor.detach()
    elif isinstance(ext_tensor, np.ndarray):  # its flags would not tell that its base can be written
        result = _from_array(ext_tensor, copy)
    else:
        if getattr(ext_tensor, "is_neg", bool)():  # PyTorch would export it without its sign
            raise BufferError("can't import a negative view; call resolve_neg() on it first")
        memory, place = capsules.take(_capsule_of(ext_tensor))
        if type(ext_tensor).__module__.startswith("jax"):  # its arrays never change, but do not say so
            memory.writable = False
        result = _from_array(memory.array(), copy) if place is CPU else _from_gpu(memory, place, copy)
    if device is not None and devices.device(device).concrete is not result.device:
        _check_copy(copy, f"the memory is on {result.device}")
        return result.to(device)
    return result.clone() if copy else result


@method
def __dlpack_device__(self: Tensor) -> tuple[int, int]:
    """DLPack's numbers for the tensor's device."""
    return capsules.device_code(self.device)


@method
def __dlpack__(
    self: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule that shares the tensor's memory, for another library's `from_dlpack`."""
    if self.requires_grad:
        raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
    if self.layout is not formats.STRIDED:
        raise BufferError("DLPack holds dense tensors only; export the parts, such as values() and offsets()")
    x, place = self, capsules.device_of(*dl_device or __dlpack_device__(self))
    if place is not x.device:
        _check_copy(copy, f"the tensor is on {x.device}")
        x = x.to(place)
    elif x._view and not is_plain(x._view):
        _check_copy(copy, "strides cannot describe this view")
        x = wrap(x._read())
    elif copy:
        x = x.clone()
    if stream not in (None, _UNORDERED) and place is CPU:
        raise BufferError("a tensor on the CPU takes no stream")
    shape = list(map(int, x.shape))
    steps = [min(int(step), 1 << 56) for step in x.stride()]  # a dimension of size 1 may have any stride
    if place is not CPU:
        memory = Memory(x.data_ptr(), x.dtype, shape, steps, True, x._storage().node.data)
        if stream not in (None, _OUR_STREAM, _UNORDERED):
            BACKENDS[place].precede(stream)  # type: ignore[attr-defined]
    else:
        # Borrowed read-only memory is swapped for a copy that both sides can write, if a copy is allowed.
        cell = x._storage()
        lent = copy is False and getattr(cell.node.data, "borrowed", False) and not cell.is_shared()
        array = reading.frozen(x) if lent else reading.numpy(x)
        owners = (cell.node.data, array)  # a buffer that outlives its arrays gives its memory back for reuse
        memory = Memory(array.ctypes.data, x.dtype, shape, steps, array.flags.writeable, owners)
    return capsules.make(memory, place, max_version)
