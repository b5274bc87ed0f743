"""`ls.profile`: the time, bytes and operations of each kernel that runs inside a block."""

from __future__ import annotations

import functools
import json
import os
import threading
import time
from dataclasses import dataclass, replace
from typing import Any

from lissom.backends.timing import LISTENERS, Outline, Span
from lissom.counting import counters
from lissom.inspection import wording


@dataclass
class KernelEvent:
    """One launch of a kernel, or the sum of several. Times are in seconds.

    `nbytes` counts each array that the kernel reads or writes once. `operations` counts an elementwise
    function as one and a multiply-add as two. `cpu_time` is that of the thread that launched the kernel.
    """

    name: str  # the ops that it holds
    code: str
    start: float
    time: float
    cpu_time: float
    nbytes: int
    operations: int
    thread: int
    calls: int = 1


class Profile:
    """The kernels that ran inside a `with ls.profile()` block, on any thread. It prints as a table."""

    def __init__(self) -> None:
        self._runs: list[tuple[Outline, dict[str, Any], list[Span], int]] = []
        self._start = time.perf_counter()
        self.time = 0.0  # of the whole block
        self.programs = self.compiles = 0  # how far these counters moved

    def __enter__(self) -> Profile:
        self._counts, self._entered = counters(), time.perf_counter()
        LISTENERS.append(self._note)
        return self

    def __exit__(self, *_: object) -> None:
        LISTENERS.remove(self._note)
        self.time += time.perf_counter() - self._entered
        self.programs += counters().programs - self._counts.programs
        self.compiles += counters().compiles - self._counts.compiles

    def _note(self, outline: Outline, sizes: dict[str, Any], spans: list[Span]) -> None:
        self._runs.append((outline, sizes, spans, threading.get_native_id()))

    def events(self) -> list[KernelEvent]:
        """Every launch, in order."""
        code = functools.cache(lambda terms: compile(f"sum([{', '.join(terms)}])", "<lissom count>", "eval"))
        names = functools.cache(wording.kernel_names)
        return [
            KernelEvent(
                name,
                kernel.text,
                span.start - self._start,
                span.wall,
                span.cpu,
                eval(code(kernel.nbytes), {}, sizes),
                eval(code(kernel.operations), {}, sizes),
                thread,
            )
            for outline, sizes, spans, thread in self._runs
            for name, kernel, span in zip(names(outline), outline.kernels, spans, strict=True)
        ]

    def kernels(self, sort_by: str = "time") -> list[KernelEvent]:
        """The totals of each distinct kernel, greatest first by that field."""
        if sort_by not in ("time", "cpu_time", "nbytes", "operations", "calls"):
            raise ValueError(
                f"cannot sort by {sort_by!r}; choose time, cpu_time, nbytes, operations or calls"
            )
        totals: dict[tuple[str, str], KernelEvent] = {}
        for event in self.events():
            total = totals.setdefault((event.name, event.code), event)
            if total is not event:
                totals[event.name, event.code] = replace(
                    total,
                    time=total.time + event.time,
                    cpu_time=total.cpu_time + event.cpu_time,
                    nbytes=total.nbytes + event.nbytes,
                    operations=total.operations + event.operations,
                    calls=total.calls + 1,
                )
        return sorted(totals.values(), key=lambda total: -getattr(total, sort_by))

    def table(self, sort_by: str = "time", row_limit: int | None = 30) -> str:
        """A row for each of `kernels(sort_by)`. Shares and rates go by CPU time if the rows do."""
        kernels = self.kernels(sort_by)
        clock = "cpu_time" if sort_by == "cpu_time" else "time"
        whole = sum(getattr(kernel, clock) for kernel in kernels)
        rows = [["#", "ms", "cpu ms", "share", "calls", "bytes", "GB/s", "operations", "Gop/s", "ops held"]]
        for number, kernel in enumerate(kernels[:row_limit]):
            seconds = max(getattr(kernel, clock), 1e-9)
            rows.append(
                [
                    str(number),
                    f"{kernel.time * 1e3:.3f}",
                    f"{kernel.cpu_time * 1e3:.3f}",
                    f"{seconds / max(whole, 1e-9):.1%}",
                    str(kernel.calls),
                    wording.scaled(kernel.nbytes),
                    f"{kernel.nbytes / seconds / 1e9:.1f}",
                    wording.scaled(kernel.operations),
                    f"{kernel.operations / seconds / 1e9:.1f}",
                    kernel.name,
                ]
            )
        hidden = len(kernels) + 1 - len(rows)
        return (
            wording.table(rows)
            + (f"\n... and {hidden} more" if hidden else "")
            + f"\nkernels: {whole * 1e3:.3f} ms, block: {self.time * 1e3:.3f} ms, "
            f"launches: {sum(kernel.calls for kernel in kernels)}, programs run: {len(self._runs)}, "
            f"planned: {self.programs}, kernels compiled: {self.compiles}"
        )

    def __repr__(self) -> str:
        return self.table()

    def chrome_trace(self) -> dict[str, Any]:
        """The launches in the Trace Event Format, which Perfetto and chrome://tracing read."""
        events = [
            {
                "name": event.name,
                "cat": "kernel",
                "ph": "X",
                "ts": event.start * 1e6,
                "dur": event.time * 1e6,
                "pid": os.getpid(),
                "tid": event.thread,
                "args": {"bytes": event.nbytes, "operations": event.operations},
            }
            for event in self.events()
        ]
        return {"traceEvents": events, "displayTimeUnit": "ms"}

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes `chrome_trace()` as JSON."""
        with open(path, "w") as file:
            json.dump(self.chrome_trace(), file)


def profile() -> Profile:
    """A context that times each kernel which runs inside it. Work runs when it is read, so read or `ls.sync`
    the results inside the block."""
    return Profile()
