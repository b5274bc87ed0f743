"""Which back end serves each device."""

from __future__ import annotations

import contextlib
import operator
import os
import threading
from collections.abc import Iterator
from typing import Any

from lissom.backends.interface import Backend
from lissom.shapes.devices import CPU, device

# Held while a graph is walked, built or run. Recording needs no lock.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK._at_fork_reinit)  # type: ignore[attr-defined]

MOST_THREADS = 1024

_made: dict[str, Any] = {}


def _named(name: str) -> Any:
    with LOCK:
        if name not in _made:
            # Imported on first use, as LLVM is slow to load.
            if name == "llvm":
                from lissom.backends.cpu.backend import CpuBackend

                _made[name] = CpuBackend()
            elif name == "reference":
                from lissom.backends.reference.backend import ReferenceBackend

                _made[name] = ReferenceBackend()
            else:
                raise ValueError(f"unknown back end {name!r}; choose 'llvm' or 'reference'")
        return _made[name]


class _Backends(dict[Any, Backend]):
    def __missing__(self, key: device) -> Backend:
        if key.type == "meta":
            raise NotImplementedError("a tensor on the meta device has no data")
        if key is CPU:
            return self.setdefault(key, _named(os.environ.get("LISSOM_BACKEND", "llvm")))
        from lissom.backends.cuda.backend import CudaBackend

        with LOCK:
            return self.get(key) or self.setdefault(key, CudaBackend(key.index or 0))


BACKENDS = _Backends()


@contextlib.contextmanager
def backend(name: str) -> Iterator[None]:
    """Runs CPU work that is read inside the block, by any thread, on "reference" (NumPy) or "llvm"."""
    previous, BACKENDS[CPU] = BACKENDS[CPU], _named(name)
    try:
        yield
    finally:
        BACKENDS[CPU] = previous


def get_num_threads() -> int:
    """How many threads run CPU kernels. At first, all the cores that the process may use."""
    return _named("llvm").thread_count


def set_num_threads(count: int) -> None:
    """Sets how many threads run CPU kernels. Results do not depend on it."""
    if not 1 <= operator.index(count) <= MOST_THREADS:
        raise RuntimeError(f"set_num_threads expects a positive integer up to {MOST_THREADS}, not {count}")
    with LOCK:
        _named("llvm").set_thread_count(operator.index(count))
