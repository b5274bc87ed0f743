"""How back ends report the times of their kernels while a profile is being taken."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from lissom.graph.origins import Step

if TYPE_CHECKING:  # `import lissom` does without the compiler
    from lissom.compiler.summary import KernelSummary


@dataclass(eq=False)
class Outline:
    """A program as its user sees it. It keeps no tensor alive."""

    steps: list[Step]
    kernels: list[KernelSummary] = field(default_factory=list)
    guards: list[str] = field(default_factory=list)
    cause: str = ""  # why it was compiled
    device: str = "cpu"


class Span(NamedTuple):
    """In seconds. `cpu` is the time for which the calling thread was on a core."""

    start: float
    wall: float
    cpu: float


# Each is called with a program, the values of its symbols, and the span of each kernel.
LISTENERS: list[Callable[[Outline, dict[str, Any], list[Span]], None]] = []


def run_timed(outline: Outline, sizes: dict[str, Any], launches: Iterable[Callable[[], Any]]) -> None:
    """Runs a program a kernel at a time. Each of `launches` returns when its kernel has finished."""
    spans = []
    for launch in launches:
        cpu, start = time.thread_time(), time.perf_counter()
        launch()
        spans.append(Span(start, time.perf_counter() - start, time.thread_time() - cpu))
    for listener in LISTENERS:
        listener(outline, sizes, spans)
