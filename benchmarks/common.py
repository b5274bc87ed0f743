"""Timing and tables shared by the benchmarks."""

import json
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

#: Seconds for one library's spinning threads to go to sleep. OpenMP's spin the longest, for 0.2 s.
PAUSE = 0.25
SEED = int(os.environ.get("LISSOM_SEED", 0))  # picks the texts, lengths and values
RESULTS = "LISSOM_BENCHMARK_RESULTS"  # the variable that names a file for `report`


@dataclass
class Timing:
    """Seconds for each timed call."""

    samples: list[float] = field(default_factory=list)

    @property
    def best(self) -> float:
        return min(self.samples)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleave(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    calls: int = 1,
    warmups: int = 1,
    pause: float = PAUSE,
) -> dict[str, Timing]:
    """Time the callables in turns, so that a change in the machine's speed falls on all alike.

    A turn is a pause, `warmups` untimed calls (which compile, wake threads and refill caches) and `calls`
    timed ones. Each round starts with a different contender.
    """
    names = list(contenders)
    timings = {name: Timing() for name in names}
    for round_ in range(rounds):
        first = round_ % len(names)
        for name in names[first:] + names[:first]:
            time.sleep(pause)
            for _ in range(warmups):
                contenders[name]()
            timings[name].samples += [seconds(contenders[name]) for _ in range(calls)]
    return timings


def speedup(times: Mapping[str, float], ours: str = "Lissom") -> str:
    """A line that compares `ours` with the fastest of the others."""
    peer = min((name for name in times if name != ours), key=times.__getitem__)
    return f"{ours} runs at {times[peer] / times[ours]:.2f}x the speed of the fastest peer, {peer}"


def report(work: str, times: Mapping[str, float], call: Callable[[], object] | None = None) -> None:
    """Hands a result to everything.py, if that is running. `times` are Lissom's seconds and its peers'; one
    `call` of Lissom's work is profiled for its bytes and operations."""
    if path := os.environ.get(RESULTS):
        import lissom as ls

        with ls.profile() as profile:
            if call:
                call()
        peer = min((name for name in times if name != "Lissom"), key=times.__getitem__)
        kernels = [(event.nbytes, event.operations) for event in profile.events()]
        line = {
            "work": work,
            "ours": times["Lissom"],
            "peer": peer,
            "theirs": times[peer],
            "kernels": kernels,
        }
        with open(path, "a", encoding="utf-8") as file:
            print(json.dumps(line), file=file)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print an aligned Markdown table."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for row in cells:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")
    print(flush=True)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{cores()} cores of {names[0] if names else platform.machine()}"
