"""Builds a graph into launches of kernels, and the Python that works out their parameters."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from lissom.backends import arguments
from lissom.backends.cuda import kernel
from lissom.backends.cuda.frames import Frame, Layout, Link
from lissom.backends.cuda.tiling import Tiling
from lissom.backends.cuda.waves import waves
from lissom.backends.interface import PRECISION, Backend, Buffer, Executable
from lissom.compiler.expr import Expr
from lissom.compiler.ir import TWINS, Target
from lissom.compiler.listing import Listing
from lissom.compiler.plan import plan
from lissom.graph.symbolic import Graph
from lissom.shapes.algebra import Int, Substitution, Symbol

TARGET = Target(
    task=1024,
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
MOST_COPIES = 1024

Run = Callable[[tuple[int, ...]], None]


class Step(NamedTuple):
    function: Any
    record: int  # the place of its first record in the frame
    copies: int  # how many records follow one another there, each for a grid of its own
    grid: int  # which of a run's counts is the number of programs in one grid


class Launcher(Backend, Link, Protocol):
    processors: int

    def report(self) -> Buffer: ...

    def load(self, kernels: Sequence[tuple[Listing, Tiling, bool]]) -> list[Any]:
        """A function for each of these kernels, which come with whether they may use TF32."""

    def runner(self, steps: Sequence[Step], frame: Buffer) -> Run:
        """A function of the counts, which runs each step whose count is not zero."""


class _Launches:
    """The steps of a plan. Equal kernels in one wave, such as an optimiser's, are one step."""

    def __init__(self, sources: arguments.Arguments) -> None:
        self.sources, self.layout, kernels = sources, Layout(), sources.plan.kernels
        self.counts: dict[str, int] = {}
        self.scratch: list[Int] = []
        self.tilings: dict[str, tuple[Listing, Tiling]] = {}  # by their texts, which stand for the functions
        self.steps: list[Step] = []
        self.by_kernel: list[list[Step]] = [[] for _ in kernels]
        self._bytes = {form: self._scratch_bytes(form) for listing in kernels for form in listing.forms}
        with_scratch = {x for x in kernels if any(self._bytes[form] != 0 for form in x.forms)}
        for numbers in waves(sources.plan, with_scratch):
            alike = defaultdict(list)
            for number in numbers:
                listing = kernels[number]
                conditions = tuple(when for when, _ in listing.kernel.rather)
                tasks = tuple((form.text, self.sources.tasks(form)) for form in listing.forms)
                alike[conditions, tasks].append(number)
            for members in alike.values():
                for first in range(0, len(members), MOST_COPIES):
                    self._add(members[first : first + MOST_COPIES])

    def _scratch_bytes(self, listing: Listing) -> Int:
        if listing.text not in self.tilings:
            self.tilings[listing.text] = listing, Tiling(listing.kernel)
        first, tiling = self.tilings[listing.text]
        kept = [
            x for x, twin in zip(listing.locals, first.locals, strict=True) if twin not in tiling.registers
        ]
        return kernel.scratch_layout(kept)[1]

    def _add(self, numbers: list[int]) -> None:
        listings = [self.sources.plan.kernels[number] for number in numbers]
        batched = Substitution({TWINS: len(numbers) - 1})
        holds = [f"{self.sources.formula(batched(when))} > 0" for when, _ in listings[0].kernel.rather]
        for place, form in enumerate(listings[0].forms):
            programs, each = self.sources.tasks(form), self._bytes[form]
            if each != 0:
                programs = f"min({programs}, {MOST_SCRATCH} // ({self.sources.formula(each)}) + 1)"
            if tests := [*(f"not {earlier}" for earlier in holds[:place]), *holds[place : place + 1]]:
                programs = f"{programs} if {' and '.join(tests)} else 0"
            count = self.counts.setdefault(programs, len(self.counts))
            if each != 0:
                self.scratch.append(each * Symbol(f"count{count}").poly)
            records = [self._record(listing.forms[place], count) for listing in listings]
            self.steps.append(Step(form.text, records[0], len(records), count))
            for number, record in zip(numbers, records, strict=True):
                self.by_kernel[number].append(Step(form.text, record, 1, count))

    def _record(self, listing: Listing, count: int) -> int:
        words = [("q", f"count{count}"), ("q", f"arena + {self.sources.arena_bytes}")]
        for part in listing.parameters:
            is_float = isinstance(part, Expr) and part.dtype.is_floating_point
            words.append(("d" if is_float else "q", self.sources.source(part)))
        return self.layout.record(words)


def build(graph: Graph, backend: Launcher) -> Executable:
    sources = arguments.Arguments(graph, plan(graph, replace(TARGET, busy=backend.processors)), backend)
    launches = _Launches(sources)
    frame, tilings = Frame(launches.layout, backend, sources.table), launches.tilings

    @functools.cache
    def runner(precision: str, number: int | None = None) -> Run:
        kernels = [(*pair, precision != "highest" and pair[1].has_float32_dot()) for pair in tilings.values()]
        functions = dict(zip(tilings, backend.load(kernels), strict=True))
        steps = launches.steps if number is None else launches.by_kernel[number]
        return backend.runner([x._replace(function=functions[x.function]) for x in steps], frame.memory)

    def one_by_one(counts: tuple[int, ...]) -> Iterator[Callable[[], None]]:
        """For a profile: functions that each run one kernel and wait for it."""

        def launch(run: Run) -> None:
            run(counts)
            backend.synchronize()

        backend.synchronize()
        for number in range(len(launches.by_kernel)):
            yield functools.partial(launch, runner(PRECISION.float32_matmul, number))

    runner(PRECISION.float32_matmul)  # compiling may fail, so it comes before any write
    body = [
        *(f"count{number} = {source}" for source, number in launches.counts.items()),
        f"memory = allocate({sources.arena_bytes} + {sources.formula.largest(launches.scratch)})",
        "arena = memory.ptr",
        f"send({', '.join(source for _, source in launches.layout.words)})",
        f"counts = ({''.join(f'count{number}, ' for number in launches.counts.values())})",
        sources.timed("one_by_one(counts)"),
        "else: runner(precision.float32_matmul)(counts)",
    ]
    names = {"allocate": backend.allocate, "send": frame.send, "table": frame.table, "runner": runner}
    executable = sources.executable(body, {**names, "precision": PRECISION, "one_by_one": one_by_one})
    executable.report = backend.report
    return executable
