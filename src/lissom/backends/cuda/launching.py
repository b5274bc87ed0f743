"""Starts a program's kernels, as a CUDA graph where there are several. Nothing here waits for the GPU."""

from __future__ import annotations

import ctypes
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from lissom.backends.cuda.building import Step
from lissom.backends.cuda.driver import Gpu, check
from lissom.backends.interface import Buffer

MOST_GRAPHS = 64  # for one program
MOST_BLOCKS = (1 << 31) - 1
FEW_STEPS = 2  # are launched as quickly one by one
PATIENCE = 32  # runs on a roomier graph, after which a graph of their own is worth its making

Grids = tuple[int, ...]


class Function(NamedTuple):
    handle: Any
    threads: int
    shared_bytes: int


class Graphs:
    """What the runners of one GPU share."""

    def __init__(self, gpu: Gpu, overlaps: bool) -> None:
        self.gpu, self.overlaps = gpu, overlaps
        self.capturing = check(gpu.cu.cuStreamCreate(gpu.cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self.retired: list[Any] = []  # graphs that no program will launch again


class Runner:
    """Kernels read their sizes from the frame, and spare thread blocks return at once. So a graph serves any
    run that needs the same kernels, and no more blocks of them than it has."""

    has_run = False  # a program that runs once is not worth a graph

    def __init__(self, shared: Graphs, steps: Sequence[Step], frame: Buffer) -> None:
        self.shared, self.steps, self.frame = shared, steps, frame
        self.graphs: dict[Grids, Any] = {}
        self.misses: Counter[Grids] = Counter()
        self.uses = Counter(step.grid for step in steps)
        weakref.finalize(
            self, lambda graphs, retired: retired.extend(graphs.values()), self.graphs, shared.retired
        )
        # The driver copies a launch's arguments. Triton adds two pointers that these kernels never use.
        self.values = (ctypes.c_int64 * 3)()
        start = ctypes.addressof(self.values)
        self.arguments = (ctypes.c_int64 * 3)(*range(start, start + 24, 8))

    def __call__(self, counts: Grids) -> None:
        gpu = self.shared.gpu
        if max(counts, default=0) > MOST_BLOCKS:
            raise RuntimeError(f"a kernel has {max(counts)} tasks, and CUDA allows {MOST_BLOCKS}")
        if self.has_run and sum([uses for grid, uses in self.uses.items() if counts[grid]]) > FEW_STEPS:
            grids = tuple(map(_rounded, counts))
            check(gpu.cu.cuGraphLaunch(self.graphs.get(grids) or self._graph_for(grids), gpu.stream))
            return
        self.has_run, arguments = True, ctypes.addressof(self.arguments)
        for (handle, threads, shared_bytes), record, copies, grid in self.steps:
            if counts[grid]:
                self.values[0] = self.frame.ptr + 8 * record
                shape = (counts[grid], copies, 1, threads, 1, 1, shared_bytes)
                check(gpu.cu.cuLaunchKernel(handle, *shape, gpu.stream, arguments, 0))

    def _graph_for(self, grids: Grids) -> Any:
        if len(self.misses) > 16 * MOST_GRAPHS:
            self.misses.clear()
        self.misses[grids] += 1
        if self.misses[grids] <= PATIENCE:
            if roomier := [have for have in self.graphs if all(map(_serves, have, grids))]:
                return self.graphs[min(roomier, key=sum)]
            grids = tuple([_rounded(count + count // 4) for count in grids])  # for the sizes to come
        if len(self.graphs) >= MOST_GRAPHS:
            self.shared.retired.append(self.graphs.pop(next(iter(self.graphs))))
        graph = self.graphs[grids] = self._capture(grids)
        return graph

    def _capture(self, grids: Grids) -> Any:
        shared, cu = self.shared, self.shared.gpu.cu
        while shared.retired:
            check(cu.cuGraphExecDestroy(shared.retired.pop()))
        early = cu.CUlaunchAttribute()
        early.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        early.value.programmaticStreamSerializationAllowed = 1
        launch = cu.CUlaunchConfig()
        launch.gridDimZ = launch.blockDimY = launch.blockDimZ = 1
        launch.hStream, launch.attrs = shared.capturing, [early]
        relaxed = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        check(cu.cuStreamBeginCapture(shared.capturing, relaxed))
        try:
            for function, record, copies, grid in self.steps:
                if grids[grid]:
                    self.values[0] = self.frame.ptr + 8 * record
                    launch.gridDimX, launch.gridDimY = grids[grid], copies
                    handle, launch.blockDimX, launch.sharedMemBytes = function
                    check(cu.cuLaunchKernelEx(launch, handle, ctypes.addressof(self.arguments), 0))
                    launch.numAttrs = int(shared.overlaps)  # the first waits for the frame's upload
        finally:
            captured = cu.cuStreamEndCapture(shared.capturing)
        graph = check(captured)
        try:
            return check(cu.cuGraphInstantiate(graph, 0))
        finally:
            cu.cuGraphDestroy(graph)


def _rounded(count: int) -> int:
    """Up to one of eight sizes for each doubling."""
    step = max(1 << count.bit_length() >> 4, 64)
    return min(-(-count // step) * step, MOST_BLOCKS)


def _serves(have: int, need: int) -> bool:
    return need <= have <= (2 * need + 128 if need else 0)
