"""A CUDA driver in main memory, whose kernels run in Triton's interpreter.

Work is queued and done only when the host waits, as late as a GPU might do it. So memory that is reused too
soon, or a result that is read too soon, shows as a wrong value.
"""

import ctypes
import os
import threading
from collections import deque

import stand_ins
from cuda.bindings import driver as real

from lissom.backends.cuda import compiling, driver, kernel

OK = real.CUresult.CUDA_SUCCESS
ROOM = 1 << 32
ATTRIBUTES = {"MAJOR": 9, "MINOR": 0, "COUNT": 4, "OPTIN": 1 << 17}


def _copy(target, source, nbytes):
    ctypes.memmove(int(target), int(source), nbytes)


def _launch(source, grid, arguments):
    """The function that runs a kernel with these arguments as they are now."""
    pointers = (ctypes.c_int64 * 2).from_address(arguments)
    records = ctypes.c_int64.from_address(pointers[0]).value
    return lambda: stand_ins.interpret(source, grid, records)


class Driver:
    """Each method gives what the real one gives after its status."""

    def __init__(self):
        self.queue, self.blocks, self.captured = deque(), {}, None
        self.lock = threading.RLock()

    def __getattribute__(self, name):
        if not name.startswith("cu"):
            return getattr(real, name) if name.startswith("CU") else object.__getattribute__(self, name)
        getattr(real, name)  # it must exist
        method = getattr(Driver, name, lambda *_: None)

        def call(*args):
            with self.lock:
                result = method(self, *args)
            return result if isinstance(result, tuple) else (OK, result)

        return call

    def cuDeviceGetCount(self):
        return 1

    def cuDeviceGetName(self, *_):
        return b"Simulated"

    def cuDeviceGetAttribute(self, which, _):
        return ATTRIBUTES[which.name.rpartition("_")[2]]

    def cuStreamCreate(self, _):
        return real.CUstream(7)

    def cuMemGetInfo(self):
        return OK, ROOM, ROOM

    def cuMemAlloc(self, nbytes, *_):
        if nbytes > ROOM:
            return real.CUresult.CUDA_ERROR_OUT_OF_MEMORY, 0
        block = ctypes.create_string_buffer(b"\xff" * nbytes, nbytes)
        self.blocks[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    cuMemHostAlloc = cuMemAlloc

    def cuMemFree(self, ptr):
        del self.blocks[ptr]

    def cuStreamSynchronize(self, *_):
        while self.queue:
            self.queue.popleft()()

    def cuEventCreate(self, _):
        return []  # it holds something while it is awaited

    def cuEventRecord(self, event, _):
        event.append(None)
        self.queue.append(event.pop)

    def cuEventQuery(self, event):
        return (real.CUresult.CUDA_ERROR_NOT_READY if event else OK,)

    def cuEventSynchronize(self, event):
        while event:
            self.queue.popleft()()

    def cuMemcpyHtoDAsync(self, *args):
        self.queue.append(lambda: _copy(*args[:3]))

    cuMemcpyDtoDAsync = cuMemcpyHtoDAsync

    def cuMemcpyDtoH(self, *args):
        self.cuStreamSynchronize()
        _copy(*args)

    def cuModuleLoadData(self, cubin):
        return cubin.decode()

    def cuModuleGetFunction(self, source, _):
        return source

    def cuLaunchKernel(self, source, x, y, *rest):
        self.queue.append(_launch(source, (x, y), rest[-2]))

    def cuStreamBeginCapture(self, *_):
        self.captured = []

    def cuLaunchKernelEx(self, config, source, arguments, _):
        self.captured.append(_launch(source, (config.gridDimX, config.gridDimY), arguments))

    def cuStreamEndCapture(self, _):
        return self.captured

    def cuGraphInstantiate(self, graph, _):
        return graph

    def cuGraphLaunch(self, graph, _):
        self.queue += graph


def install():
    os.environ["TRITON_INTERPRET"] = "1"
    simulated = Driver()
    driver.api = lambda: simulated
    driver._owners.append(os.getpid())
    compiling.binaries = lambda kernels, chip: [
        compiling.Binary(32, 0, kernel.source(listing, tiling, False).encode())
        for listing, tiling, _ in kernels
    ]
