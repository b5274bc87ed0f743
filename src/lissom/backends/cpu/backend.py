"""Builds a graph into one native call."""

from __future__ import annotations

import ctypes
import os
import struct
import weakref
from dataclasses import replace
from typing import Any

from lissom.backends import arguments, stopping
from lissom.backends.cpu import kernel, loading, machine, threads
from lissom.backends.host import HostBuffer, HostMemory
from lissom.backends.interface import Executable
from lissom.compiler.expr import Expr
from lissom.compiler.listing import Listing
from lissom.compiler.plan import plan
from lissom.graph.symbolic import Graph

_ARENA_KEPT = 1 << 26


class CpuBackend(HostMemory):
    """The runtime runs one program at a time, so the pool, the arena and the frames need no lock."""

    counts_sizes = True

    def __init__(self) -> None:
        self.thread_count = self._cores = threads.usable_cores()
        self.pool: threads.Pool | None = None
        self.arena = HostBuffer(0)
        self._kernels: weakref.WeakValueDictionary[str, loading.Code] = weakref.WeakValueDictionary()
        os.register_at_fork(
            after_in_child=lambda: setattr(self, "pool", None)
        )  # its workers did not come along

    def set_thread_count(self, count: int) -> None:
        if self.pool and count != self.thread_count:
            self.pool.close()
            self.pool = None
        self.thread_count = count

    def start_pool(self) -> threads.Pool:
        self.pool = threads.Pool(self.thread_count)
        return self.pool

    def larger_arena(self, nbytes: int) -> HostBuffer:
        if nbytes > _ARENA_KEPT:
            return HostBuffer(nbytes)
        self.arena = HostBuffer(nbytes + nbytes // 8)
        return self.arena

    def _code(self, listing: Listing) -> loading.Code:
        code = self._kernels.get(listing.text)
        if code is None:
            code = loading.load(listing.text, lambda: kernel.source(listing, machine.host()), "kernel")
            self._kernels[listing.text] = code
        return code

    def build(self, graph: Graph) -> Executable:
        planned = plan(graph, replace(machine.host().target, busy=6 * self._cores))
        sources = arguments.Arguments(graph, planned, self)
        words: dict[tuple[str, str], int] = {}  # (struct code, source) to its place in the frame

        def word(source: str, code: str = "q") -> int:
            return words.setdefault((code, source), len(threads.HEADER) + len(words))

        rows: list[int] = []
        slot_arrays = []
        scratch_bytes = []
        codes = [self._code(listing) for listing in planned.kernels]
        for listing, code in zip(planned.kernels, codes, strict=True):
            slots = [
                word(
                    sources.source(part),
                    "d" if isinstance(part, Expr) and part.dtype.is_floating_point else "q",
                )
                for part in listing.parameters
            ]
            slot_arrays.append((ctypes.c_int64 * len(slots))(*slots))
            tasks = sources.formula.named(sources.tasks(listing))
            rows += (
                code.addresses[0],
                ctypes.addressof(slot_arrays[-1]),
                word(tasks),
                word(sources.formula(listing.kernel.work), "d"),
            )
            scratch_bytes.append((kernel.scratch_layout(listing)[-1], tasks))
        table = (ctypes.c_int64 * len(rows))(*rows)
        frame = (ctypes.c_int64 * (len(threads.HEADER) + len(words)))()

        # Only as many threads as a kernel has tasks use their scratch.
        users = ", ".join(dict.fromkeys(tasks for nbytes, tasks in scratch_bytes if nbytes != 0))
        brief, final = stopping.point_of_no_return(planned, threads.SLICE_WORK)
        header = f"0, 0, arena + {sources.arena_bytes}, stride, pool.address, "
        header += f"{ctypes.addressof(table)}, {len(planned.kernels)}, {final}"
        finding_memory = [
            f"stride = {sources.formula.largest(nbytes for nbytes, _ in scratch_bytes)}",
            f"nbytes = {sources.arena_bytes}"
            + (f" + stride * min(pool.count, max(1, {users}))" if users else ""),
            "memory = backend.arena if nbytes <= backend.arena.nbytes else backend.larger_arena(nbytes)",
            "arena = memory.ptr",
        ]
        body = [
            "pool = backend.pool or backend.start_pool()",
            *(finding_memory if users or planned.slots else ["arena = stride = 0"]),
            f"fill(frame, 0, {', '.join([header, *(source for _, source in words)])})",
            sources.timed("pool.launches(frame)"),
            "else:",
            f"    while pool.run({ctypes.addressof(frame)}): pass",
        ]
        fill = struct.Struct("=8q" + "".join(code for code, _ in words)).pack_into
        names: dict[str, Any] = {"backend": self, "fill": fill, "frame": frame}
        executable = sources.executable(body, {**names, "kept_alive": (table, slot_arrays, codes)})
        launches = len(planned.kernels)
        executable.stopping = stopping.Stopping(
            frame, brief, lambda: self.pool is not None and self.pool.finish(frame, launches)
        )
        return executable
