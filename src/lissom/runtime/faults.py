"""Errors that depend on values. A failed check marks the results that depend on it, and nothing else."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from lissom.backends.interface import Backend, Buffer
from lissom.graph.node import LEAF, Node, topological
from lissom.graph.reductions import NO_FAULT
from lissom.graph.symbolic import Check, Graph
from lissom.runtime import callers

# The flags that have not passed. It is usually empty, and then inputs need no look.
SPOILED: set[weakref.ref[Flag]] = set()
MOST_FLAGS = 64  # a value that depends on more waits for them, so that a long loop does not pile them up
MOST_PATTERNS = 16


def integer_in(backend: Backend, buffer: Buffer) -> int:
    """The one int64 that a check or a count gives."""
    return backend.download(buffer).view(np.int64).item(0)


class Flag:
    """The result of a check, which a GPU may not have reached yet. A call gives a failed one's error."""

    def __init__(self, backend: Backend, buffer: Buffer, check: Check, sizes: dict[str, Any], site: Any):
        self.backend, self.buffer, self.check, self.sizes, self.site = backend, buffer, check, sizes, site
        self.fault: int | None = None
        SPOILED.add(weakref.ref(self, SPOILED.discard))

    def has_failed(self, wait: bool) -> bool:
        if self.fault is None and (wait or self.buffer.is_ready()):
            self.fault = integer_in(self.backend, self.buffer)
            if self.fault == NO_FAULT:
                SPOILED.discard(weakref.ref(self))
        return self.fault not in (None, NO_FAULT)

    def __call__(self) -> Exception:
        told = [eval(repr(size), {}, self.sizes) for size in self.check.sizes]  # a size prints as Python
        where = f"\n  {callers.describe(self.site)}" if self.site else ""
        return self.check.error(self.check.message.format(self.fault, *told) + where)


def settle(buffer: Buffer) -> None:
    """Waits for the buffer's flags. The first cause is the one reported."""
    buffer.error = buffer.error or next((flag for flag in buffer.flags if flag.has_failed(True)), None)
    buffer.flags = ()


def has_failed(*buffers: Buffer) -> bool:
    for buffer in buffers:
        settle(buffer)
    return any(buffer.error for buffer in buffers)


def _merged(states: Sequence[Any]) -> tuple[Any, tuple[Flag, ...]]:
    """The error and the flags of a value that depends on these errors and tuples of flags."""
    error = next((state for state in states if type(state) is not tuple), None)
    flags = {} if error else {flag: None for state in states for flag in state}
    waiting: list[Flag] = []
    for flag in flags:
        if flag.has_failed(len(flags) > MOST_FLAGS) and not waiting:
            return flag, ()
        if flag.fault != NO_FAULT:
            waiting.append(flag)
    return error, tuple(waiting)


class Tracker:
    """Passes errors from the inputs and checks of one program on to the outputs that depend on them.

    Outputs that have the same causes share one tuple of flags. So a training step, in which every weight
    depends on every check, costs little more than a look at each buffer.
    """

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[int], graph: Graph, backend: Backend) -> None:
        self.checks, self.names, self.backend = graph.checks, [*graph.names, *map(str, graph.counts)], backend
        suspects = [node for node in nodes if node.op is LEAF]
        self._clean = [()] * len(suspects)
        numbers: dict[Node, list[int]] = defaultdict(list)
        for number, node in enumerate([*suspects, *(nodes[check.place] for check in self.checks)]):
            numbers[node].append(number)
        self._order: list[int] = []  # the numbers of the inputs and then the checks, earliest first
        bits: dict[Node, int] = {}
        for node in topological(nodes[place] for place in outputs):
            own = numbers.get(node, ())
            bits[node] = (1 << len(own)) - 1 << len(self._order)
            self._order += own
            for source in node.inputs:
                bits[node] |= bits[source]
        self._reach = [bits[nodes[place]] for place in outputs]  # a bit for each place in that order
        self._groups: dict[tuple[int, ...], dict[tuple[int, ...], list[int]]] = {}

    def is_checked(self, output: int) -> bool:
        """Whether an output depends on one of the program's own checks."""
        reach = self._reach[output]
        return any(
            number >= len(self._clean) and reach >> place & 1 for place, number in enumerate(self._order)
        )

    def _grouped(self, pattern: tuple[int, ...]) -> dict[tuple[int, ...], list[int]]:
        """The outputs, by the states that reach them. `pattern` numbers each suspect's, with 0 for none."""
        masks: dict[int, int] = defaultdict(int)
        for place, number in enumerate(self._order):
            masks[pattern[number]] |= 1 << place
        masks.pop(0, None)
        groups = defaultdict(list)
        for output, reach in enumerate(self._reach):
            firsts = [(hit & -hit, state) for state, mask in masks.items() if (hit := reach & mask)]
            groups[tuple([state for _, state in sorted(firsts)])].append(output)
        if len(self._groups) >= MOST_PATTERNS:
            self._groups.clear()
        return self._groups.setdefault(pattern, groups)

    def mark(
        self, walk: Sequence[Node], inputs: Sequence[Buffer], outputs: Sequence[Buffer], sizes: Sequence[Any]
    ) -> None:
        """`outputs` end with the results of the checks, whose user's lines are in `walk`."""
        states: list[Any] = [x.error or x.flags for x in inputs] if inputs else self._clean.copy()
        for check, result in zip(self.checks, outputs[len(self._reach) :], strict=False):
            if result.is_ready() and integer_in(self.backend, result) == NO_FAULT:
                states.append(())
            else:
                known = dict(zip(self.names, sizes, strict=True))
                states.append((Flag(self.backend, result, check, known, walk[check.place].data),))
        if not any(states):
            return
        distinct = list(dict.fromkeys([(), *filter(None, states)]))
        pattern = tuple(map({state: number for number, state in enumerate(distinct)}.__getitem__, states))
        for numbers, members in (self._groups.get(pattern) or self._grouped(pattern)).items():
            error, flags = _merged([distinct[number] for number in numbers])
            for member in members:
                outputs[member].error, outputs[member].flags = error, flags
