"""Runs programs on one GPU, as CUDA graphs where they have several kernels. Nothing here waits for it."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lissom.backends.cuda import building, compiling
from lissom.backends.cuda.building import Step
from lissom.backends.cuda.driver import Gpu, check
from lissom.backends.cuda.memory import DeviceMemory
from lissom.backends.cuda.tiling import Tiling
from lissom.backends.interface import Executable
from lissom.compiler.listing import Listing
from lissom.graph.symbolic import Graph

MOST_GRAPHS = 64  # for one program
MOST_BLOCKS = (1 << 31) - 1


class Function(NamedTuple):
    handle: Any
    threads: int
    shared_bytes: int


class CudaBackend(DeviceMemory):
    """The runtime builds and runs one program at a time."""

    def __init__(self, index: int) -> None:
        super().__init__(gpu := Gpu(index))
        self.processors = gpu.attribute("MULTIPROCESSOR_COUNT")
        self.chip = compiling.Chip(gpu.capability, gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"))
        self.capturing = check(gpu.cu.cuStreamCreate(gpu.cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self.retired: list[Any] = []  # graphs that no program will launch again
        self._functions: dict[tuple[str, bool], Function] = {}

    def synchronize(self) -> None:
        self.gpu.synchronize()

    def build(self, graph: Graph) -> Executable:
        return building.build(graph, self)

    def load(self, listing: Listing, tiling: Tiling, tf32: bool) -> Function:
        if (listing.text, tf32) not in self._functions:
            binary, cu = compiling.binary(listing, tiling, self.chip, tf32), self.gpu.enter()
            handle = check(cu.cuModuleGetFunction(check(cu.cuModuleLoadData(binary.cubin)), b"kernel"))
            limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            check(cu.cuFuncSetAttribute(handle, limit, binary.shared_bytes))
            self._functions[listing.text, tf32] = Function(handle, binary.threads, binary.shared_bytes)
        return self._functions[listing.text, tf32]

    def runner(self, steps: Sequence[Step], words: int) -> Callable[[bytes, tuple[int, ...]], None]:
        return _Runner(self, steps, words)


class _Runner:
    """Kernels read their sizes from the frame, and spare thread blocks return at once. So a graph serves all
    runs whose counts round up to the same grids. It is captured when those come up a second time."""

    def __init__(self, backend: CudaBackend, steps: Sequence[Step], words: int) -> None:
        self.backend, self.steps = backend, steps
        self.frame = backend.allocate(8 * words)
        self.graphs: dict[tuple[int, ...], Any] = {}
        weakref.finalize(
            self, lambda graphs, retired: retired.extend(graphs.values()), self.graphs, backend.retired
        )
        # Triton adds two pointers to scratch memory, which these kernels never use.
        self.values = [(ctypes.c_int64 * (len(s.slots) + 3))(self.frame.ptr, *s.slots, 0, 0) for s in steps]
        self.arguments = [
            (ctypes.c_int64 * len(values))(
                *range(start := ctypes.addressof(values), start + 8 * len(values), 8)
            )
            for values in self.values
        ]

    def __call__(self, frame: bytes, counts: tuple[int, ...]) -> None:
        backend, gpu = self.backend, self.backend.gpu
        if max(counts) > MOST_BLOCKS:
            raise RuntimeError(f"a kernel has {max(counts)} tasks, and CUDA allows {MOST_BLOCKS}")
        backend.send(self.frame.ptr, np.frombuffer(frame, np.uint8))
        if len(self.steps) > 2:
            grids = tuple(map(_rounded, counts))
            if grids in self.graphs:
                graph = self.graphs[grids] = self.graphs[grids] or self._capture(grids)
                check(gpu.cu.cuGraphLaunch(graph, gpu.stream))
                return
            if len(self.graphs) >= MOST_GRAPHS:
                backend.retired.append(self.graphs.pop(next(iter(self.graphs))))
            self.graphs[grids] = None
        for step, arguments in zip(self.steps, self.arguments, strict=True):
            if counts[step.grid]:
                handle, threads, shared_bytes = step.function
                shape = (counts[step.grid], 1, 1, threads, 1, 1, shared_bytes)
                check(gpu.cu.cuLaunchKernel(handle, *shape, gpu.stream, ctypes.addressof(arguments), 0))

    def _capture(self, grids: tuple[int, ...]) -> Any:
        backend, cu = self.backend, self.backend.gpu.cu
        while backend.retired:
            if old := backend.retired.pop():
                check(cu.cuGraphExecDestroy(old))
        early = cu.CUlaunchAttribute()
        early.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        early.value.programmaticStreamSerializationAllowed = 1
        launch = cu.CUlaunchConfig()
        launch.gridDimY = launch.gridDimZ = launch.blockDimY = launch.blockDimZ = 1
        launch.hStream, launch.attrs = backend.capturing, [early]
        check(
            cu.cuStreamBeginCapture(backend.capturing, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        )
        try:
            for step, arguments in zip(self.steps, self.arguments, strict=True):
                if grids[step.grid]:
                    launch.gridDimX = grids[step.grid]
                    handle, launch.blockDimX, launch.sharedMemBytes = step.function
                    check(cu.cuLaunchKernelEx(launch, handle, ctypes.addressof(arguments), 0))
                    launch.numAttrs = int(backend.chip.overlaps)
        finally:
            captured = cu.cuStreamEndCapture(backend.capturing)
        graph = check(captured)
        try:
            return check(cu.cuGraphInstantiate(graph, 0))
        finally:
            cu.cuGraphDestroy(graph)


def _rounded(count: int) -> int:
    """Up to a power of two, or to a multiple of a quarter of one where spare blocks would add up."""
    if count <= 512:
        return count and max(1 << (count - 1).bit_length(), 128)
    step = 1 << count.bit_length() - 3
    return min(-(-count // step) * step, MOST_BLOCKS)
