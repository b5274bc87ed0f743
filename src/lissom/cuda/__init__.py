"""NVIDIA GPUs. Nothing of CUDA is loaded until a GPU is asked for."""

from __future__ import annotations

from typing import Any

from lissom.backends.cuda import driver
from lissom.backends.cuda.driver import OutOfMemoryError
from lissom.cuda import amp as amp
from lissom.handles import reading
from lissom.handles.tensor import Tensor
from lissom.runtime.devices import BACKENDS
from lissom.shapes import devices

__all__ = [
    "OutOfMemoryError",
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "is_available",
    "launch",
    "max_memory_allocated",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "synchronize",
]

Device = devices.device | str | int | None


def _backend(device: Device) -> Any:
    named = (
        devices.device("cuda", device)
        if device is None or isinstance(device, int)
        else devices.device(device)
    )
    if named.type != "cuda":
        raise ValueError(f"Expected a cuda device, but got: {named}")
    backend: Any = BACKENDS[named.concrete]
    backend.tidy()
    return backend


def device_count() -> int:
    """How many GPUs there are: none without a driver, or without the `[cuda]` extra."""
    try:
        return driver.device_count()
    except RuntimeError:
        return 0


def is_available() -> bool:
    """Whether there is a GPU that Lissom can use."""
    return device_count() > 0


def current_device() -> int:
    """The index that "cuda" stands for, which is always 0."""
    return _backend(None).gpu.index


def get_device_name(device: Device = None) -> str:
    """A GPU's product name."""
    return _backend(device).gpu.name


def get_device_capability(device: Device = None) -> tuple[int, int]:
    """A GPU's compute capability, as (major, minor)."""
    return divmod(_backend(device).gpu.capability, 10)


def synchronize(device: Device = None) -> None:
    """Runs all pending work, and waits for the GPU. `lissom.sync(*tensors)` need not search for it."""
    gpu = _backend(device).gpu
    reading.sync()
    gpu.synchronize()


def launch(*tensors: Tensor) -> None:
    """Starts computing these tensors, together, and does not wait for the GPU."""
    reading.launch(tensors)


def memory_allocated(device: Device = None) -> int:
    """The bytes that computed tensors and programs hold."""
    return _backend(device).allocated


def max_memory_allocated(device: Device = None) -> int:
    """The most bytes that tensors have held on a GPU since the last reset."""
    return _backend(device).peak


def reset_peak_memory_stats(device: Device = None) -> None:
    """Starts `max_memory_allocated` again from the present use."""
    backend = _backend(device)
    backend.peak = backend.allocated


def memory_reserved(device: Device = None) -> int:
    """The bytes taken from the driver: those allocated, and those kept for reuse."""
    return _backend(device).reserved


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The GPU's free and total bytes."""
    status, free, total = _backend(device).gpu.enter().cuMemGetInfo()
    driver.check((status,))
    return free, total


def empty_cache() -> None:
    """Gives the memory kept for reuse back to the driver."""
    for device in [device for device in BACKENDS if device.type == "cuda"]:
        _backend(device).empty_cache()
