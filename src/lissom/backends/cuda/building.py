"""Builds a graph into kernels, and the Python that fills their frame of pointers and sizes."""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from lissom.backends import arguments
from lissom.backends.cuda import kernel, streaming
from lissom.backends.cuda.tiling import Tiling
from lissom.backends.interface import PRECISION, Backend, Executable
from lissom.compiler.expr import Expr
from lissom.compiler.ir import Target
from lissom.compiler.listing import Listing
from lissom.compiler.plan import plan
from lissom.graph.symbolic import Graph
from lissom.shapes.algebra import Int, Symbol

TARGET = Target(
    task=4096,
    splits=1024,
    rows=128,
    columns=128,
    panel=128,
    depth=64,
    packs=False,
    queries=64,
    keys=64,
    whole_tiles=True,
    atomics=frozenset(kernel.ATOMICS),
)
MOST_SCRATCH = 1 << 28  # bytes; fewer programs share the tasks rather than take more


class Step(NamedTuple):
    function: Any
    slots: list[int]
    grid: int  # which of a run's counts is its number of programs


class Launcher(Backend, Protocol):
    processors: int

    def load(self, listing: Listing, tiling: Tiling, tf32: bool) -> Any: ...

    def runner(self, steps: Sequence[Step], words: int) -> Callable[[bytes, tuple[int, ...]], None]:
        """A function of a frame and the counts, which runs each step whose count is not zero."""


def build(graph: Graph, backend: Launcher) -> Executable:
    planned = plan(graph, TARGET)
    sources = arguments.Arguments(graph, planned, backend)
    words: dict[tuple[str, str], int] = {}  # (struct code, source) to its place in the frame
    counts: dict[str, int] = {}
    kernels: list[tuple[Listing, Tiling, list[int], int]] = []
    scratch: list[Int] = []

    def word(source: str, code: str = "q") -> int:
        return words.setdefault((code, source), len(words))

    def add(listing: Listing, programs: str) -> None:
        tiling = Tiling(listing.kernel)
        each = kernel.scratch_layout(listing, tiling)[1]
        if each != 0:
            programs = f"min({programs}, {MOST_SCRATCH} // ({each!r}) + 1)"
        count = counts.setdefault(programs, len(counts))
        if each != 0:
            scratch.append(each * Symbol(f"count{count}").poly)
        slots = [word(f"count{count}"), word(f"arena + {sources.arena_bytes}")]
        for part in listing.parameters:
            is_float = isinstance(part, Expr) and part.dtype.is_floating_point
            slots.append(word(sources.source(part), "d" if is_float else "q"))
        kernels.append((listing, tiling, slots, count))

    enough = 2 * backend.processors // 3  # tasks for which large tiles beat small ones
    firsts = []  # where each of the plan's kernels starts among those added
    for listing in planned.kernels:
        firsts.append(len(kernels))
        if (better := streaming.streamed(listing.kernel)) is not listing.kernel:
            listing = Listing(better)
        tasks, finer = arguments.task_count(listing.kernel.grid), listing.kernel.finer
        if finer:
            add(listing, f"({tasks} if {tasks} >= {enough} else 0)")
            add(
                Listing(finer),
                f"({arguments.task_count(finer.grid)} if {tasks} < {enough} else 0)",
            )
        else:
            add(listing, tasks)

    @functools.cache
    def runner(
        precision: str, first: int = 0, stop: int | None = None
    ) -> Callable[[bytes, tuple[int, ...]], None]:
        steps = [
            Step(
                backend.load(listing, tiling, precision != "highest" and tiling.has_float32_dot()),
                slots,
                count,
            )
            for listing, tiling, slots, count in kernels[first:stop]
        ]
        return backend.runner(steps, len(words))

    def launches(frame: bytes, counts: tuple[int, ...]) -> Iterator[Callable[[], None]]:
        """For a profile: functions that each run one kernel and wait for it."""

        def launch(run: Callable[[bytes, tuple[int, ...]], None]) -> None:
            run(frame, counts)
            backend.synchronize()

        backend.synchronize()
        for span in itertools.pairwise([*firsts, len(kernels)]):
            yield functools.partial(launch, runner(PRECISION.float32_matmul, *span))

    runner(PRECISION.float32_matmul)  # compiling may fail, so it comes before any write
    body = [
        *(f"count{number} = {source}" for source, number in counts.items()),
        f"memory = allocate({sources.arena_bytes} + {arguments.largest(scratch)})",
        "arena = memory.ptr",
        f"frame = pack({', '.join(source for _, source in words)})",
        f"counts = ({''.join(f'count{number}, ' for number in counts.values())})",
        sources.timed("launches(frame, counts)"),
        "else: runner(precision.float32_matmul)(frame, counts)",
    ]
    pack = struct.Struct("=" + "".join(code for code, _ in words)).pack
    names = {"allocate": backend.allocate, "pack": pack, "runner": runner, "precision": PRECISION}
    return sources.executable(body, {**names, "launches": launches})
