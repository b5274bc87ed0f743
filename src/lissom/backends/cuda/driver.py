"""The CUDA driver, through `cuda-bindings`. All work goes in order to each GPU's default stream."""

from __future__ import annotations

import functools
import os
from typing import Any


class OutOfMemoryError(RuntimeError, MemoryError):
    """The GPU has no room for a tensor. Whatever was computed before is intact."""


_owners: list[int] = []  # the process that started the driver


@functools.cache
def api() -> Any:
    """The driver's functions, once it is known to have a GPU."""
    try:
        from cuda.bindings import driver
    except ImportError:
        raise RuntimeError("CUDA needs cuda-bindings: install Lissom with its [cuda] extra") from None
    try:
        (status,) = driver.cuInit(0)
    except Exception as error:  # the type differs between releases of the bindings
        raise RuntimeError(
            "CUDA is not available: no NVIDIA driver was found (libcuda is missing)"
        ) from error
    if status == driver.CUresult.CUDA_ERROR_NO_DEVICE:
        raise RuntimeError("CUDA is not available: the NVIDIA driver is installed, but it finds no GPU")
    if status:
        raise RuntimeError(f"CUDA is not available: the NVIDIA driver failed to start ({status.name})")
    _owners.append(os.getpid())
    return driver


def check(reply: tuple[Any, ...]) -> Any:
    """What a driver function returned, if it succeeded."""
    status = reply[0]
    if status:
        if _owners != [os.getpid()]:
            raise RuntimeError("CUDA cannot be used in a forked process; start it with the 'spawn' method")
        error = OutOfMemoryError if status == api().CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
        raise error(f"CUDA error: {api().cuGetErrorString(status)[1].decode()} ({status.name})")
    return reply[-1]


def device_count() -> int:
    return check(api().cuDeviceGetCount())


class Gpu:
    def __init__(self, index: int) -> None:
        self.cu, self.index = api(), index
        if not 0 <= index < device_count():
            raise RuntimeError(f"there is no cuda:{index}; the number of GPUs is {device_count()}")
        self._device = check(self.cu.cuDeviceGet(index))
        self.name = check(self.cu.cuDeviceGetName(256, self._device)).partition(b"\0")[0].decode()
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.capability = 10 * major + minor
        if self.capability < 80:
            raise RuntimeError(
                f"{self.name} has compute capability {major}.{minor}; Lissom needs 8.0 or later"
            )
        self._context = check(self.cu.cuDevicePrimaryCtxRetain(self._device))  # which other libraries share
        self.stream = self.cu.CUstream(0)
        self.enter()

    def attribute(self, name: str) -> int:
        which = getattr(self.cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return check(self.cu.cuDeviceGetAttribute(which, self._device))

    def enter(self) -> Any:
        """Makes this the calling thread's GPU, and gives the driver's functions."""
        check(self.cu.cuCtxSetCurrent(self._context))
        return self.cu

    def synchronize(self) -> None:
        check(self.enter().cuStreamSynchronize(self.stream))
