"""One GPU: its memory, and the kernels that are loaded on it."""

from __future__ import annotations

from collections.abc import Sequence

from lissom.backends.cuda import building, compiling
from lissom.backends.cuda.building import Run, Step
from lissom.backends.cuda.driver import Gpu, check
from lissom.backends.cuda.launching import Function, Graphs, Runner
from lissom.backends.cuda.memory import DeviceMemory
from lissom.backends.cuda.tiling import Tiling
from lissom.backends.interface import Buffer, Executable
from lissom.compiler.listing import Listing
from lissom.graph.symbolic import Graph


class CudaBackend(DeviceMemory):
    """The runtime builds and runs one program at a time."""

    counts_sizes = True

    def __init__(self, index: int) -> None:
        super().__init__(gpu := Gpu(index))
        self.processors = gpu.attribute("MULTIPROCESSOR_COUNT")
        self.chip = compiling.Chip(gpu.capability, gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"))
        self._graphs = Graphs(gpu, self.chip.overlaps)
        self._functions: dict[tuple[str, bool], Function] = {}

    def build(self, graph: Graph) -> Executable:
        return building.build(graph, self)

    def load(self, kernels: Sequence[tuple[Listing, Tiling, bool]]) -> list[Function]:
        new = [part for part in kernels if (part[0].text, part[2]) not in self._functions]
        for (listing, _, tf32), binary in zip(new, compiling.binaries(new, self.chip), strict=True):
            cu = self.gpu.enter()
            handle = check(cu.cuModuleGetFunction(check(cu.cuModuleLoadData(binary.cubin)), b"kernel"))
            limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            check(cu.cuFuncSetAttribute(handle, limit, binary.shared_bytes))
            self._functions[listing.text, tf32] = Function(handle, binary.threads, binary.shared_bytes)
        return [self._functions[listing.text, tf32] for listing, _, tf32 in kernels]

    def runner(self, steps: Sequence[Step], frame: Buffer) -> Run:
        return Runner(self._graphs, steps, frame)
